"""Forward selection of curves and interactions, led by a test of the model."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, check_scalar, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from sklearn_plm._checks.findings import blamed_block
from sklearn_plm._checks.residuals.errors import PerfectFitError
from sklearn_plm._estimators.checks.base import BaseCheck
from sklearn_plm._estimators.checks.independence import ResidualIndependenceTest
from sklearn_plm._estimators.checks.subject import Data, fit_clone
from sklearn_plm._estimators.partially_linear import PartiallyLinearModel
from sklearn_plm._estimators.proposals import Proposal, formula_of, proposals, terms_of
from sklearn_plm._formula.parsing import Product
from sklearn_plm._inference.fit import Fit
from sklearn_plm._reports.facts import SELECTED
from sklearn_plm._reports.summary import Summary
from sklearn_plm._tables.table import as_frame
from sklearn_plm._typing import Array

# In one step. A term that a test names and that does not help is rare, so few are worth a fit.
_MOST_TRIALS = 5
# In the AIC. For one coefficient, that is about a test at the 5% level.
_LEAST_GAIN = 2.0
_PATH = ["term", "pvalue", "edf", "aic", "model_pvalue"]


class _Tested(NamedTuple):
    """A fitted model, its `check` unless it fits perfectly, and the warnings that they gave."""

    model: Any
    check: BaseCheck | None
    warned: list[warnings.WarningMessage]


class _Step(NamedTuple):
    """A larger model, its new term, and the p-value that called for that."""

    tested: _Tested
    proposal: Proposal
    pvalue: float


def _has(name: str) -> Callable[[Any], bool]:
    return lambda search: hasattr(search.estimator, name)


class SpecificationSearch(MetaEstimatorMixin, BaseEstimator):
    """Fit a model, test it, add the term that the test points at, and go on while that helps.

    A column that the test blames becomes a curve. A pair becomes a product, a curve for each level
    or a surface. A term stays if it lowers the AIC by more than two. The search ends when the test
    passes, or nothing that it names helps. So it leaves a true model alone, unless the test errs.

    Parameters
    ----------
    estimator : partially linear model
        The model to start from, with a formula or `smooth_features`.
    check : ResidualIndependenceTest or DataDrivenScoreTest, optional
        The test, with no estimator of its own. Its ``level`` decides when to stop. By default,
        ``ResidualIndependenceTest()``.
    max_terms : int, default=10
        The most terms to add.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    best_estimator_ : estimator
        The final model, fitted. Its p-values and intervals do not allow for the selection.
    formula_ : str
        Its formula.
    path_ : DataFrame
        A row for the first model and for each added ``term``, with the adjusted ``pvalue`` of the
        block that named it; then that model's ``edf`` and ``aic``, and its test's
        ``model_pvalue``. Only the first test's p-values hold their level.
    classes_, n_features_in_, feature_names_in_
        Those of the model.

    Examples
    --------
    >>> from sklearn_plm import PartiallyLinearLogisticRegressor
    >>> from sklearn_plm.datasets import load_heart
    >>> from sklearn_plm.model_selection import SpecificationSearch
    >>> model = PartiallyLinearLogisticRegressor("target ~ age + C(sex) + chol + s(thalach)")
    >>> SpecificationSearch(model).fit(load_heart()).formula_
    'target ~ age + C(sex) + chol + s(thalach) + age:thalach'
    """

    __module__ = "sklearn_plm.model_selection"

    def __init__(
        self, estimator: Any, check: Any = None, max_terms: int = 10, *, verbose: int = 0
    ) -> None:
        self.estimator = estimator
        self.check = check
        self.max_terms = max_terms
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search for the terms.

        Parameters
        ----------
        X, y, sample_weight, groups
            As for the test's ``fit``.

        Returns
        -------
        self
        """
        self._check_parameters()
        data = Data(as_frame(X), y, sample_weight, groups)
        best, useless = self._tested(self.estimator, data), set[Product]()
        terms, path = terms_of(best.model._fitted), [_row(best, "", np.nan)]
        with tqdm(total=self.max_terms, unit="term", disable=not self.verbose) as progress:
            while len(path) <= self.max_terms and (step := self._step(best, terms, useless, data)):
                best, proposal, pvalue = step
                terms = proposal.applied(terms)
                path.append(_row(best, proposal.label, pvalue))
                progress.set_postfix_str(proposal.label, refresh=False)
                progress.update()
        for each in best.warned:
            warnings.warn(each.message, stacklevel=2)

        model, state = best.model, best.model._fitted
        if len(path) > 1:
            model._state = replace(state, facts=replace(state.facts, is_selected=True))
        self.best_estimator_, self.formula_ = model, formula_of(state, terms)
        self.path_ = pd.DataFrame(path, columns=_PATH).rename_axis(index="step", columns=SELECTED)
        return self

    def _check_parameters(self) -> None:
        if not isinstance(self.estimator, PartiallyLinearModel):
            raise TypeError(
                f"estimator must be one of the partially linear models; got {self.estimator!r}. "
                "In a Pipeline, make the search the last step."
            )
        if not isinstance(self.check, BaseCheck | None):
            raise TypeError(
                "check must be a ResidualIndependenceTest or a DataDrivenScoreTest; got "
                f"{self.check!r}."
            )
        if self.check is not None and self.check.estimator is not None:
            raise ValueError("check has an estimator of its own, which the search would ignore.")
        if getattr(self.check, "joint", False):
            raise ValueError("A test with joint=True does not say which term is missing.")
        check_scalar(self.max_terms, "max_terms", Integral, min_val=0)

    def _tested(self, estimator: Any, data: Data) -> _Tested:
        """Fit and test. Only the warnings about the model that is kept concern the user."""
        check = ResidualIndependenceTest() if self.check is None else clone(self.check)
        check.set_params(estimator=clone(estimator), on_reject="ignore")
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            try:
                return _Tested(check.fit(*data).estimator_, check, warned)
            except PerfectFitError:
                warned.clear()
                return _Tested(fit_clone(estimator, data), None, warned)

    def _step(
        self, current: _Tested, terms: list[Product], useless: set[Product], data: Data
    ) -> _Step | None:
        """Return a better model, and note the terms that turn out `useless`.

        A missing interaction also shows in its columns' own blocks. So a term for one column must
        beat the others that are named, up to the first pair that helps.
        """
        state, found = current.model._fitted, list[_Step]()
        trials = (
            (proposal, block, pvalue)
            for block, pvalue in _blamed(current.check)
            for proposal in proposals(state, terms, block)
            if proposal.term not in useless
        )
        for proposal, block, pvalue in islice(trials, _MOST_TRIALS):
            formula = formula_of(state, proposal.applied(terms))
            larger = clone(self.estimator).set_params(formula=formula, smooth_features=None)
            tested = self._tested(larger, data)
            if not _is_better(tested.model._fitted.fit, state.fit):
                useless.add(proposal.term)
                continue
            found.append(_Step(tested, proposal, pvalue))
            if len(block) > 1:
                break
        return min(found, key=lambda step: step.tested.model.aic_, default=None)

    def predict(self, X: Any) -> Array:
        """Return the predictions of `best_estimator_`.

        Parameters
        ----------
        X : array or frame
            The covariates.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._best.predict(X)

    @available_if(_has("predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        """Return its probability of each class.

        Parameters
        ----------
        X : array or frame
            The covariates.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._best.predict_proba(X)

    @available_if(_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithms of those.

        Parameters
        ----------
        X : array or frame
            The covariates.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._best.predict_log_proba(X)

    @available_if(_has("decision_function"))
    def decision_function(self, X: Any) -> Array:
        """Return its linear predictor.

        Parameters
        ----------
        X : array or frame
            The covariates.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        return self._best.decision_function(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return its score: the accuracy, R² or concordance.

        Parameters
        ----------
        X, y, sample_weight
            As for the model's ``score``.

        Returns
        -------
        float
        """
        return self._best.score(X, y, sample_weight)

    def summary(self, confidence_level: float = 0.95) -> Summary:
        """Return its summary, with the path of the search.

        Parameters
        ----------
        confidence_level : float, default=0.95
            The coverage of the intervals.

        Returns
        -------
        Summary
        """
        own = self._best.summary(confidence_level)
        return replace(own, tables={"Search": self.path_, **own.tables})

    @property
    def classes_(self) -> Array:
        """The labels of a classifier's classes."""
        return self._best.classes_

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return self._best.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """Their names, if they have any."""
        return self._best.feature_names_in_

    @property
    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self.estimator))


def _blamed(check: BaseCheck | None) -> Iterator[tuple[dict[str, Array], float]]:
    """Yield the columns of each block that a rejection rests on, from the most to blame."""
    if check is None or not (findings := check._findings).pvalue <= check.level:
        return
    first = blamed_block(findings, check.level)
    for at in dict.fromkeys([first, *np.argsort(findings.pvalues).tolist()]):
        block, pvalue = findings.blocks[at], float(findings.adjusted[at])
        is_named = set(block) <= set(check._passage.names) and findings.fitted_name not in block
        if is_named and (at == first or pvalue <= check.level):
            yield {name: check._shapes.grids[name] for name in block}, pvalue


def _is_better(new: Fit, old: Fit) -> bool:
    is_sound = new.converged and len(new.aliasing.combinations) <= len(old.aliasing.combinations)
    return is_sound and new.aic < old.aic - _LEAST_GAIN


def _row(tested: _Tested, term: str, pvalue: float) -> tuple[Any, ...]:
    model, check, _ = tested
    return term, pvalue, model.edf_, model.aic_, check.pvalue_ if check else np.nan
