"""The predictions of any scikit-learn classifier or regressor, as the tests need them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor

from sklearn_plm._checks.examination import Examination, ExaminedRows, NoDesign
from sklearn_plm._data.chunks import Request, split, usable_rows
from sklearn_plm._data.outcome import encode_outcome
from sklearn_plm._likelihoods import Binomial, ExponentialFamily, Gamma, Gaussian, Poisson, Tweedie
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.rows import Expander, Rows, in_chunks
from sklearn_plm._tables.columns import Column
from sklearn_plm._tables.table import Table, densified
from sklearn_plm._typing import Array

# The power of the mean in the variance, by the name of a tree's criterion or a booster's loss.
_POWERS = {"poisson": 1, "gamma": 2}


@dataclass(frozen=True)
class LinearDesign:
    """The columns that a linear model was given, and perhaps a constant."""

    has_constant: bool

    def expand(self, rows: Rows) -> DesignMatrix:
        """Return the design matrix."""
        constant = np.ones((int(self.has_constant), len(rows)))
        return DesignMatrix.from_dense(np.vstack([constant, rows.features["inputs"].T]))


def in_sorted_levels(column: Column) -> Column:
    """Recode text, whose levels come in the order of the rows."""
    if column.kind != "text" or not column.levels:
        return column
    order = np.argsort([str(level) for level in column.levels])
    codes = np.append(np.argsort(order), -1)[column.values]
    return column._replace(values=codes, levels=tuple(column.levels[at] for at in order))


def likelihood_of(model: Any) -> ExponentialFamily:
    """Return the distribution that the model's predictions stand for."""
    if not is_classifier(model):
        return _law_of_regressor(model)
    name = type(model).__name__
    if len(model.classes_) != 2:
        raise ValueError(
            f"Only binary classification is supported, and this {name} has {len(model.classes_)} "
            "classes. Test each class against the rest."
        )
    if not hasattr(model, "predict_proba"):
        raise ValueError(
            f"A test needs probabilities, and this {name} has no predict_proba. Wrap it in "
            "CalibratedClassifierCV."
        )
    return Binomial("logit")


def _law_of_regressor(model: Any) -> ExponentialFamily:
    loss = getattr(model, "loss", None) or getattr(model, "criterion", None)
    power, link = _POWERS.get(str(loss), 0), "auto"
    if isinstance(model, PoissonRegressor | GammaRegressor):
        power = 1 if isinstance(model, PoissonRegressor) else 2
    elif isinstance(model, TweedieRegressor):
        power, link = model.power, model.link
    if link == "auto":
        link = "log" if power > 0 else "identity"
    named: dict[float, Any] = {0: Gaussian, 1: Poisson, 2: Gamma}
    return named[power](link) if power in named else Tweedie(link, power)


def linear_predictor(model: Any, X: Any) -> Array:
    """Return the model's predictions, on the scale of its likelihood's link."""
    link = likelihood_of(model).link
    mean = model.predict_proba(X)[:, 1] if is_classifier(model) else np.asarray(model.predict(X))
    if mean.size != len(mean):
        raise ValueError(f"A test needs one outcome, but the predictions have shape {mean.shape}.")
    # A model that is certain, as a tree can be, gets the link's most extreme value.
    with np.errstate(divide="ignore"):
        return link.forward(mean.ravel().astype(float)).clip(*link.bounds)


def examine_foreign(model: Any, X: Any, y: Any, sample_weight: Any, groups: Any) -> Examination:
    """Examine the rows with an outcome and a positive weight. They have no covariates yet."""
    predictor = linear_predictor(model, X)
    layout, inputs = _design(model, X, predictor)
    stand_in = Table(np.arange(len(predictor))[:, None], ("row",), False)
    chunks = split(stand_in, Request(["row"], has_outcome=True), y, sample_weight, groups)
    chunks = [usable_rows(chunk, "drop") for chunk in chunks]
    index = np.concatenate([chunk.columns["row"].values for chunk in chunks]).astype(np.intp)
    if not len(index):
        raise ValueError("No row has both an outcome and a positive weight.")

    def joined(field: str) -> Column:
        parts = [getattr(chunk, field) for chunk in chunks]
        return parts[0]._replace(values=np.concatenate([part.values for part in parts]))

    outcome, _ = encode_outcome(joined("y"), model.classes_ if is_classifier(model) else None)
    weights = np.ones(len(index))
    if sample_weight is not None:
        weights = np.concatenate([chunk.weights for chunk in chunks])
    codes = None
    if groups is not None:
        codes = np.unique(in_sorted_levels(joined("groups")).values, return_inverse=True)[1]
    predictor = predictor[index]
    rows = ExaminedRows(
        {"inputs": inputs[index]},
        outcome,
        weights,
        groups=codes,
        predictor=predictor,
        fitted=predictor,
        positions=index,
    )
    return Examination(
        in_chunks(rows),
        layout,
        likelihood_of(model),
        {},
        len(rows),
        "none" if sample_weight is None else "sampling",
        0 if codes is None else int(codes.max()) + 1,
    )


def _design(model: Any, X: Any, predictor: Array) -> tuple[Expander, Array]:
    """Recognise a linear model by its predictions, which its coefficients must reproduce.

    The array holds what the predictions depend on: the columns, or else the predictions alone.
    """
    coef = np.ravel(getattr(model, "coef_", ()))
    if len(coef) != getattr(model, "n_features_in_", None):
        return NoDesign(), predictor
    inputs = np.asarray(densified(X), dtype=float)
    gaps = np.abs(inputs @ coef + np.ravel(getattr(model, "intercept_", 0.0)) - predictor)
    # Extreme probabilities have lost the digits of their logits.
    precise = np.abs(predictor) < (5 if is_classifier(model) else np.inf)
    if (gaps[precise] > 1e-4 * (1 + np.abs(predictor[precise]).max(initial=0))).any():
        return NoDesign(), predictor
    has_constant = getattr(model, "fit_intercept", True)
    return LinearDesign(has_constant), inputs - inputs.mean(axis=0) if has_constant else inputs
