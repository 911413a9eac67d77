"""The test that a model's residuals are independent of its covariates."""

from typing import Any

from sklearn_plm._checks.examination import Examination
from sklearn_plm._checks.findings import Findings
from sklearn_plm._checks.independence.check import check_independence, dependence_score
from sklearn_plm._checks.independence.exact import measure_dependence
from sklearn_plm._checks.independence.spectra import SPECTRA
from sklearn_plm._checks.proportional import with_proportional_odds
from sklearn_plm._checks.scores.totals import RawScores
from sklearn_plm._estimators.checks.base import BaseCheck
from sklearn_plm._numerics.options import check_flag, check_option
from sklearn_plm.dependence._registry import STATISTICS


class ResidualIndependenceTest(BaseCheck):
    """Test that a model's residuals are independent of the covariates.

    Under a true model the quantile residual is uniform, whatever the covariates. The test sets it
    against each covariate, the fitted value and each pair of covariates, corrects for the fit, and
    combines the p-values of these blocks. With the default settings it uses no random numbers.

    The object is also a scorer, for ``scoring=``, and a step for a Pipeline.

    Parameters
    ----------
    estimator : classifier, regressor or Pipeline, optional
        The model to test. By default, the linear model for a continuous outcome and the linear
        logistic model for a binary one.
    covariates : list of str or int, optional
        Columns of X to test against, which the model need not use. By default, the model's own
        in `fit`, less any exposure, and all columns of X but the outcome as a scorer.
    statistic : {"tau_star", "dcor", "hsic", "hoeffding"}, default="tau_star"
        The measure of dependence. Unless `residuals` or `joint` is changed, the test uses the
        leading terms of its expansion about independence, in which tau* and Hoeffding's D differ
        by a constant factor.
    residuals : {"quantile", "raw"}, default="quantile"
        "raw" takes y minus its fitted mean, as Das and Ruidas do. Those of a discrete outcome
        depend on the covariates even if the model is true, so they need the bootstrap.
    joint : bool, default=False
        Whether to take all covariates as one vector, as Das and Ruidas do. It needs resampling.
    calibration : {"auto", "asymptotic", "bootstrap", "permutation"}, default="auto"
        "auto" takes the statistic's weighted chi-squared law where that holds, and otherwise a
        bootstrap that draws outcomes from the fitted model and fits it again. "permutation"
        shuffles the residuals of a continuous outcome instead.
    n_resamples : int, default=999
        For the bootstrap and for permutation.
    on_reject : {"ignore", "warn", "raise"}, default="ignore"
        Whether `fit` gives a ``ModelRejectedWarning``, or a ``ModelRejectedError``.
    level : float, default=0.05
        The p-value at or below which the model is rejected.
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
        The sum of the blocks' statistics.
    pvalue_ : float
        For the whole model. It is NaN, with a warning, if nothing could be tested.
    table_ : DataFrame
        The ``statistic``, ``pvalue`` and ``adjusted_pvalue`` of each block. The statistic is
        multiplied by the number of rows, unless `residuals` or `joint` is changed. A block that
        the model already spans has NaN.
    calibration_ : str
        The calibration that was used.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    See Also
    --------
    DataDrivenScoreTest : Says whether the mean or the variance failed, and can repair the mean.

    References
    ----------
    Das and Ruidas, on a tau* diagnostic for partially linear logistic models.

    Examples
    --------
    >>> from sklearn_plm import PartiallyLinearLogisticRegressor, ResidualIndependenceTest
    >>> from sklearn_plm.datasets import load_heart
    >>> model = PartiallyLinearLogisticRegressor("target ~ age + C(sex) + chol + s(thalach)")
    >>> check = ResidualIndependenceTest(model).fit(load_heart())
    >>> check.pvalue_ < 0.05
    True
    >>> check.table_["pvalue"].idxmin()
    'age:thalach'
    """

    __module__ = "sklearn_plm"
    _title = "Residual independence test"
    statistic: str
    residuals: str
    joint: bool

    def __init__(
        self,
        estimator: Any = None,
        *,
        covariates: Any = None,
        statistic: str = "tau_star",
        residuals: str = "quantile",
        joint: bool = False,
        calibration: str = "auto",
        n_resamples: int = 999,
        on_reject: str = "ignore",
        level: float = 0.05,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def _check_own_parameters(self) -> None:
        check_option("statistic", self.statistic, STATISTICS)
        check_option("residuals", self.residuals, ["quantile", "raw"])
        check_flag("joint", self.joint)
        if self.joint and self.statistic == "hoeffding":
            raise ValueError(
                "Hoeffding's D is for one covariate at a time, so joint must be False."
            )

    def _lacks_law(self) -> str | None:
        if self.residuals == "raw":
            return "raw residuals depend on the covariates, or on the fit, even under a true model"
        if self.joint or self.statistic not in SPECTRA:
            return "this statistic has no known law after a fit"
        return None

    def _find(self, examination: Examination) -> Findings:
        if self._lacks_law():
            return measure_dependence(examination, self.statistic, self.residuals, self.joint)
        return super()._find(examination)

    def _analyse(self, examination: Examination) -> tuple[Findings, RawScores, dict[str, Any]]:
        if self._lacks_law():
            return self._find(examination), check_independence(examination, "tau_star")[1], {}
        return *with_proportional_odds(*check_independence(examination, self.statistic)), {}

    def _held_out_statistic(self, examination: Examination) -> float:
        if self._lacks_law():
            return self._find(examination).statistic
        return dependence_score(examination, self.statistic)

    def _method(self) -> str:
        return f"{self.statistic} on {self.residuals} residuals" + ", joint" * self.joint
