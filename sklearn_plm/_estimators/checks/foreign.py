"""The predictions of any scikit-learn classifier or regressor, as the tests need them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.linear_model import PoissonRegressor

from sklearn_plm._checks.examination import PREDICTOR, Examination
from sklearn_plm._checks.study import NoDesign
from sklearn_plm._data.chunks import Request, split, usable_rows
from sklearn_plm._data.outcome import encode_outcome
from sklearn_plm._likelihoods import Binomial, ExponentialFamily, Gaussian, Poisson
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.rows import Expander, Rows, in_chunks
from sklearn_plm._tables.columns import Column
from sklearn_plm._tables.table import Table
from sklearn_plm._typing import Array

ROW = "<row>"
_INPUTS = "<inputs>"


@dataclass(frozen=True)
class LinearDesign:
    """The columns that a linear model was given, and perhaps a constant."""

    has_constant: bool

    def expand(self, rows: Rows) -> DesignMatrix:
        """Return the design matrix."""
        constant = np.ones((int(self.has_constant), len(rows)))
        return DesignMatrix.from_dense(np.vstack([constant, rows.features[_INPUTS].T]))


def densify(X: Any) -> Any:
    """Return `X`, as an array if it is sparse."""
    return X.toarray() if sparse.issparse(X) else X


def likelihood_of(model: Any) -> ExponentialFamily:
    """Return the distribution that the model's predictions stand for."""
    if not is_classifier(model):
        return Poisson("log") if isinstance(model, PoissonRegressor) else Gaussian("identity")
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
    stand_in = Table(np.arange(len(predictor))[:, None], (ROW,), False)
    chunks = split(stand_in, Request([ROW], has_outcome=True), y, sample_weight, groups)
    chunks = [usable_rows(chunk, "drop") for chunk in chunks]
    index = np.concatenate([chunk.columns[ROW].values for chunk in chunks])
    if not len(index):
        raise ValueError("No row has both an outcome and a positive weight.")

    def joined(field: str) -> Column:
        parts = [getattr(chunk, field) for chunk in chunks]
        return parts[0]._replace(values=np.concatenate([part.values for part in parts]))

    outcome, _ = encode_outcome(joined("y"), model.classes_ if is_classifier(model) else None)
    weights = np.ones(len(index))
    if sample_weight is not None:
        weights = np.concatenate([chunk.weights for chunk in chunks])
    codes = None if groups is None else np.unique(joined("groups").values, return_inverse=True)[1]
    features = {ROW: index, PREDICTOR: predictor[index]}
    if inputs is not None:
        features[_INPUTS] = inputs[index]
    rows = Rows(features, outcome, weights, groups=codes)
    return Examination(
        in_chunks(rows),
        layout,
        likelihood_of(model),
        {},
        len(rows),
        "none" if sample_weight is None else "sampling",
        0 if codes is None else int(codes.max()) + 1,
    )


def _design(model: Any, X: Any, predictor: Array) -> tuple[Expander, Array | None]:
    """Recognise a linear model by its predictions, which its coefficients must reproduce."""
    coef = np.ravel(getattr(model, "coef_", ()))
    if len(coef) != getattr(model, "n_features_in_", None):
        return NoDesign(), None
    inputs = np.asarray(densify(X), dtype=float)
    gaps = np.abs(inputs @ coef + np.ravel(getattr(model, "intercept_", 0.0)) - predictor)
    # Extreme probabilities have lost the digits of their logits.
    precise = np.abs(predictor) < (5 if is_classifier(model) else np.inf)
    if (gaps[precise] > 1e-4 * (1 + np.abs(predictor[precise]).max(initial=0))).any():
        return NoDesign(), None
    return LinearDesign(getattr(model, "fit_intercept", True)), inputs
