"""The data-driven efficient score test."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from sklearn_plm._checks.data_driven.check import ScoreSettings, check_scores, component_score
from sklearn_plm._checks.data_driven.directions import BASES, Directions
from sklearn_plm._checks.data_driven.repair import Repair
from sklearn_plm._checks.examination import Examination, Members
from sklearn_plm._checks.findings import Findings, smallest
from sklearn_plm._checks.proportional import with_proportional_odds
from sklearn_plm._checks.scores.totals import RawScores
from sklearn_plm._estimators.checks.base import BaseCheck
from sklearn_plm._estimators.checks.covariates import covariate_values
from sklearn_plm._estimators.checks.passage import append_columns
from sklearn_plm._estimators.checks.subject import Subject
from sklearn_plm._estimators.pickling import register
from sklearn_plm._numerics.options import check_between, check_flag, check_option
from sklearn_plm._tables.table import is_dask
from sklearn_plm._typing import Array

_LARGEST_DIMENSION = 50

register(Repair)


class DataDrivenScoreTest(BaseCheck):
    """Test a model by efficient scores, along as many basis functions as the data call for.

    This is the test of Inglot and Ledwina, extended to several covariates and to binary outcomes
    and counts. For a continuous outcome its null hypothesis is that the mean is right *and* the
    errors are independent of the covariates. Two narrower tests, of the mean and of the variance,
    say which of these failed. With the default settings it uses no random numbers.

    The object is also a scorer, for ``scoring=``, and a step for a Pipeline.

    Parameters
    ----------
    estimator : classifier, regressor or Pipeline, optional
        The model to test. By default, the linear model for a continuous outcome and the linear
        logistic model for a binary one.
    covariates : list of str or int, optional
        Columns of X to test against, which the model need not use. By default, the model's own
        in `fit`, less any exposure, and all columns of X but the outcome as a scorer.
    selection : {"T1", "S1", "A1"}, default="T1"
        The rule for the number of basis functions. "S1" charges log n for each and "A1" charges 2.
        "T1" switches from the first to the second when one component is large.
    max_dimension : int, default=10
        The most basis functions for a covariate, up to 50.
    threshold : float, default=2.4
        A squared component is large, for "T1", above this multiple of log n.
    basis : {"cosine", "legendre"}, default="cosine"
        The basis on [0, 1].
    rescale : bool, default=True
        Whether to map each covariate to [0, 1], halfway between its ranks and its values. If not,
        it must lie there already, as in Inglot and Ledwina's setting.
    error_score : {"adaptive", "gaussian"}, default="adaptive"
        For a continuous outcome, whether to estimate the errors' score function, which gains power
        unless they are normal. A coarsely rounded outcome gets the Gaussian score regardless.
    calibration : {"auto", "asymptotic", "bootstrap", "permutation"}, default="auto"
        "auto" takes the law of the selected statistic for normal components, unless the estimator
        has no design matrix. Then it takes a bootstrap that draws outcomes from the fitted model
        and fits it again. "permutation" shuffles the residuals of a continuous outcome instead.
    n_resamples : int, default=999
        For the bootstrap and for permutation.
    on_reject : {"ignore", "warn", "raise"}, default="ignore"
        Whether `fit` gives a ``ModelRejectedWarning``, or a ``ModelRejectedError``.
    level : float, default=0.05
        The p-value at or below which the model is rejected.
    augment : bool, default=False
        Whether `transform` appends the basis functions that a rejected model was found to lack.
    n_jobs : int, optional
        The number of joblib workers for resampling. It does not change the result.
    verbose : int, default=0
        Whether resampling shows a progress bar.
    random_state : int or RandomState, optional
        Seeds the resampling.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model.
    statistic_ : float
        That of the most significant block. The scorer sums all the covariates' components instead.
    pvalue_ : float
        For the whole model. It is NaN, with a warning, if nothing could be tested.
    mean_pvalue_, variance_pvalue_ : float
        For a continuous outcome only. The first allows for unequal variances, and the second for
        a wrong mean.
    table_ : DataFrame
        The ``statistic``, ``pvalue``, ``adjusted_pvalue`` and ``dimension`` of each block. A block
        that the model already spans has dimension zero, and NaN otherwise.
    calibration_ : str
        The calibration that was used.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    See Also
    --------
    ResidualIndependenceTest : Looks for dependence of any kind, by a rank statistic.

    References
    ----------
    Inglot and Ledwina, "Data driven tests for homoscedastic linear regression model".

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_plm import DataDrivenScoreTest
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(300, 1))
    >>> y = np.exp(2 * X[:, 0]) + rng.laplace(scale=0.5, size=300)
    >>> check = DataDrivenScoreTest().fit(X, y)
    >>> check.mean_pvalue_ < 0.05, check.variance_pvalue_ < 0.05
    (True, False)
    """

    __module__ = "sklearn_plm"
    _title = "Data-driven score test"
    selection: str
    max_dimension: int
    threshold: float
    basis: str
    rescale: bool
    error_score: str
    augment: bool
    _repair: Repair | None

    def __init__(
        self,
        estimator: Any = None,
        *,
        covariates: Any = None,
        selection: str = "T1",
        max_dimension: int = 10,
        threshold: float = 2.4,
        basis: str = "cosine",
        rescale: bool = True,
        error_score: str = "adaptive",
        calibration: str = "auto",
        n_resamples: int = 999,
        on_reject: str = "ignore",
        level: float = 0.05,
        augment: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())

    @property
    def mean_pvalue_(self) -> float:
        """The p-value of the mean, allowing for unequal variances."""
        return self._aspect("mean")

    @property
    def variance_pvalue_(self) -> float:
        """The p-value of a constant variance, allowing for a wrong mean."""
        return self._aspect("variance")

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of str, optional
            The names of the columns of X, if it had none in `fit`.

        Returns
        -------
        array of str
            Those names, then any such as ``age_cosine2`` or ``age_thalach_product0``.
        """
        names = super().get_feature_names_out(input_features)
        added = [] if self._repair is None else self._repair.names(self._significant_blocks())
        return np.array([*names, *added], dtype=object)

    def _significant_blocks(self) -> list[Members]:
        pairs = zip(self._findings.blocks, self._findings.adjusted, strict=True)
        terms = self._repair.terms if self._repair else ()
        return [members for members, pvalue in pairs if pvalue <= self.level and members in terms]

    def _extend(self, X: Any) -> Any:
        blocks, repair = self._significant_blocks(), self._repair
        if repair is None or not blocks:
            return X
        if is_dask(X):
            raise ValueError("augment=True needs X in memory, so it cannot take Dask input.")
        subject, values = Subject.of(self.estimator_), {}
        table = subject.covariate_table(X, self.covariates is not None)
        for name in {name for members in blocks for name in members}:
            if name == self._findings.fitted_name:
                values[name] = subject.fitted(X)
            else:
                values[name] = covariate_values(table.column(name), repair.levels_of(name))
        return append_columns(X, repair.names(blocks), repair.columns(blocks, values))

    def _aspect(self, name: str) -> float:
        check_is_fitted(self)
        if name not in self._findings.aspects:
            raise AttributeError(f"{name}_pvalue_ exists only for a continuous outcome.")
        return smallest(self._findings.aspects[name])

    def _check_own_parameters(self) -> None:
        check_option("selection", self.selection, ["T1", "S1", "A1"])
        check_option("basis", self.basis, BASES)
        check_option("error_score", self.error_score, ["adaptive", "gaussian"])
        check_flag("rescale", self.rescale)
        check_flag("augment", self.augment)
        check_scalar(
            self.max_dimension, "max_dimension", Integral, min_val=1, max_val=_LARGEST_DIMENSION
        )
        check_between("threshold", self.threshold, 0)

    @property
    def _directions(self) -> Directions:
        return Directions(self.basis, self.max_dimension, self.rescale)

    def _analyse(self, examination: Examination) -> tuple[Findings, RawScores, dict[str, Any]]:
        is_adaptive = self.error_score == "adaptive"
        settings = ScoreSettings(
            self._directions, self.selection, self.threshold, is_adaptive, self.augment
        )
        findings, raw_scores, repair = check_scores(examination, settings)
        return *with_proportional_odds(findings, raw_scores), {"_repair": repair}

    def _held_out_statistic(self, examination: Examination) -> float:
        return component_score(examination, self._directions)

    def _method(self) -> str:
        return f"rule {self.selection}, up to {self.max_dimension} {self.basis} terms"
