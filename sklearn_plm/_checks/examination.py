"""What a fitted model hands to a test."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sklearn_plm._likelihoods.categorical import Categorical
from sklearn_plm._likelihoods.conditional import Conditional, SetRows
from sklearn_plm._likelihoods.exponential import ExponentialFamily, Working
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Expander, Rows
from sklearn_plm._typing import Array

# The variables in a block: one, or a pair.
Members = tuple[str, ...]
# Cosines of the quantile residual that are set against a variable, and against a pair.
DEPTH, PAIR_DEPTH = 3, 2


@dataclass(frozen=True, kw_only=True)
class ExaminedRows(Rows):
    """Rows beside a model's predictions for them. The last four attributes are a pilot's own.

    Attributes
    ----------
    predictor : array
        The linear predictor, offset included. For three or more classes, a column for each.
    fitted : array
        The variable "fitted": the predictor, less any log exposure.
    positions : int array or None
        Each row's place in the user's table.
    marks : array or None
        A number that identical rows share, and others do not.
    scale : array or None
        The roots of the precision weights of additive errors, which then leave `weights`.
    codes : mapping of str to array
        The bin of each variable.
    loadings : mapping of str to array
        For a stage of three or more classes, columns that multiply its residual: see `in_stages`.
    """

    predictor: Array
    fitted: Array
    positions: Array | None = None
    marks: Array | None = None
    scale: Array | None = None
    codes: Mapping[str, Array] = field(default_factory=dict)
    loadings: Mapping[str, Array] = field(default_factory=dict)

    def scaled(self, columns: Array) -> Array:
        """Multiply columns by the `scale`."""
        return columns if self.scale is None else columns * self.scale

    def along_predictor(self, column: Array) -> Array:
        """Return what adding `column` to the model's first predictor does to these rows'."""
        return column * self.loadings["mean"][:, 0] if self.loadings else self.scaled(column)

    def working(self, likelihood: ExponentialFamily) -> Working:
        """Linearise the likelihood of each row, at weight one."""
        return likelihood.on(self).working(self.predictor, self.y, np.ones(len(self)))


@dataclass(frozen=True)
class Covariate:
    """A covariate to test against.

    Attributes
    ----------
    key : str
        Its entry in ``Rows.features``.
    levels : tuple or None
        The labels of a categorical covariate, whose feature holds integer codes.
    is_smoothed : bool
        Whether the model has a smooth of it.
    """

    key: str
    levels: tuple[object, ...] | None = None
    is_smoothed: bool = False


class Conditioning(NamedTuple):
    """A conditional likelihood with its own rows, and each one's predictor and examined row."""

    likelihood: Conditional
    rows: SetRows
    predictor: Array
    order: Array


class NoDesign:
    """The design of a fixed predictor, or of a learner that has none."""

    def expand(self, rows: Rows) -> DesignMatrix:
        """Return a matrix with no columns."""
        return DesignMatrix.from_dense(np.empty((0, len(rows))))


@dataclass(frozen=True)
class Examination:
    """A fitted model and the rows to test it on.

    Attributes
    ----------
    rows : Partitions of ExaminedRows
        A row whose outcome is missing has weight zero, and stays only for the propensity model's
        sake; the observed rows then carry inverse probability weights.
    layout : Expander
        Builds the model's whole unpenalised design, with a spline basis for each smooth under
        either backend. Its columns are not scaled, and may be linearly dependent.
    likelihood : ExponentialFamily or Categorical
        The distribution of the outcome, with the link.
    covariates : mapping of str to Covariate
        By the user's names.
    n_rows : int
        The number of rows with a positive weight.
    weighting : {"none", "frequency", "precision", "sampling"}
        What the weights mean. Inverse probability weights are sampling weights.
    n_groups : int
        The number of clusters; zero for independent rows.
    influences : tuple of array
        For `score_covariance`, one for each of the rows' nuisances.
    has_exposure : bool
        Whether the mean is a rate times an exposure. Follow-up that ends with an event makes the
        exposure depend on the outcome, so that only the likelihood's score keeps its mean of zero.
    parameters : array
        The likelihood's own, such as cut points.
    classes : Categorical or None
        The model's likelihood, once its rows have been split into yes/no stages.
    conditioning : Conditioning or None
        For Cox's model or matched sets. `likelihood` and the predictors then only give the means.
    unadjust : callable or None
        Undoes Firth's adjustment of the predictors. That draws chances towards one half, which
        overstates their variances and would cost a test power.
    """

    rows: Partitions[ExaminedRows]
    layout: Expander
    likelihood: Any
    covariates: Mapping[str, Covariate]
    n_rows: int
    weighting: str = "none"
    n_groups: int = 0
    influences: tuple[Array, ...] = ()
    has_exposure: bool = False
    parameters: Array = field(default_factory=lambda: np.empty(0))
    classes: Categorical | None = None
    conditioning: Conditioning | None = None
    unadjust: Callable[["Examination"], "Examination"] | None = None

    def mean_of(self, rows: ExaminedRows) -> Array:
        """Return the rows' fitted means, or a row of chances for each of three or more classes."""
        if isinstance(self.likelihood, Categorical):
            return self.likelihood.probabilities(rows.predictor.T, self.parameters)
        return self.likelihood.link.mean(rows.predictor)

    @property
    def is_additive(self) -> bool:
        """Whether the outcome is its predictor plus an error, whose law the tests leave open."""
        return self.likelihood.is_quadratic

    @property
    def needs_sandwich(self) -> bool:
        """Whether sampling weights or clusters make the model's own variances wrong."""
        return self.weighting == "sampling" or self.n_groups > 0
