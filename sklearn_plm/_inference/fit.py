"""A fitted model as plain numbers: the same for every backend, likelihood and estimator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sklearn_plm._inference.reported import Reported, constant_places
from sklearn_plm._inference.support import Support
from sklearn_plm._likelihoods.categorical import Categorical
from sklearn_plm._likelihoods.conditional import Conditional
from sklearn_plm._likelihoods.likelihood import Likelihood
from sklearn_plm._likelihoods.links import LINKS, Link
from sklearn_plm._likelihoods.matched import Matched
from sklearn_plm._numerics.deferred import Deferred
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.linalg import solve
from sklearn_plm._terms.layout import Layout
from sklearn_plm._typing import Array

if TYPE_CHECKING:
    from sklearn_plm._inference.joint_tests import JointEvidence

# Of a sum's terms: what rounding leaves of zero, and what a near dependence does.
EXACT_SLACK, ROUGH_SLACK = 1e-5, 0.1


@dataclass(frozen=True)
class Aliasing:
    """Terms that the rows cannot tell apart.

    Attributes
    ----------
    involved : bool array
        For each reported coefficient, whether it has no estimate of its own.
    dropped : tuple of int
        The reported coefficients that are held at zero.
    curves : tuple of str
        The curves involved.
    combinations : array
        Each row is a change that the rows cannot see: in the reported coefficients, and then in
        the curves' raw ones.
    slack : array
        For each, the share of its terms below which a gradient's product with it counts as zero.
    """

    involved: Array
    dropped: tuple[int, ...]
    curves: tuple[str, ...]
    combinations: Array
    slack: Array

    @classmethod
    def of(
        cls,
        readout: Array,
        combinations: Sequence[Array],
        dropped: Sequence[int],
        curves: Sequence[str] = (),
        to_curves: Any = None,
        n_rough: int = 0,
    ) -> Aliasing:
        """Convert the solver's `combinations`, of which the first may hold only roughly."""
        n_rigid = readout.shape[1]
        if not combinations:
            return cls(
                np.zeros(len(readout), bool), (), (), np.empty((0, len(readout))), np.empty(0)
            )
        whole = np.array(combinations)
        rigid = whole[:, :n_rigid]
        changes = rigid @ readout.T
        changes *= abs(changes) > EXACT_SLACK * (abs(rigid) @ abs(readout).T)
        constant = [at for at in dropped if not changes[:, at].any()]  # such a column has no unit
        changes = np.vstack([changes, np.eye(len(readout))[constant]])
        involved = np.count_nonzero(changes, axis=0) > 0
        if to_curves is not None:
            changes = np.hstack(
                [changes, np.pad((to_curves @ whole.T).T, [(0, len(constant)), (0, 0)])]
            )
        slack = np.where(np.arange(len(changes)) < n_rough, ROUGH_SLACK, EXACT_SLACK)
        return cls(involved, tuple(map(int, dropped)), tuple(curves), changes, slack)


class CurveTest(NamedTuple):
    """The test of one curve, or of whether several differ.

    Attributes
    ----------
    nonlinear_pvalue, residual_pvalue : float
        For a straight line, and for no pattern left in the residuals.
    most_bend : float
        An upper limit for the curve's bends, as a share of its straight part.
    """

    label: str
    statistic: float
    df: float
    pvalue: float
    nonlinear_pvalue: float = np.nan
    residual_pvalue: float = np.nan
    most_bend: float = np.nan


@dataclass(frozen=True)
class CurveFindings:
    """What the fit found out about its curves.

    Attributes
    ----------
    parameters : array
        The penalty weights or the bandwidths.
    edf, sizes : array
        Each curve's effective degrees of freedom, and the most that it could have.
    unexplained : array
        The share of each linear column's variance that the smooth covariates leave.
    tests : Deferred list of CurveTest
        In the order of the table.
    joint : Deferred JointEvidence or None
        For tests of several terms at once.
    """

    parameters: Array
    edf: Array
    sizes: Array
    unexplained: Array
    tests: Deferred[list[CurveTest]]
    joint: Deferred[JointEvidence] | None = None


@dataclass(frozen=True)
class Fit:
    """Estimates and their uncertainty.

    Attributes
    ----------
    raw_coef, raw_covariance : array, Deferred array
        For the columns of `layout` in each predictor, and then the likelihood's own parameters.
    whitening : array or None
        If given, `raw_covariance` is for the design times this matrix, which keeps the digits
        of an ill-conditioned one.
    coef, covariance : array
        For the constants, and the linear columns as the user named them: see `Reported`.
    separated : bool array
        Which of those have no finite maximum of the likelihood.
    separating : tuple of str
        The columns and curves that cause it.
    dof : float
        The degrees of freedom for t intervals, or the most that a sandwich can have; infinite
        for normal ones.
    scale, edf, deviance, aic : float
        The dispersion, the total effective degrees of freedom, and two measures of fit.
    skewness : array or None
        If Firth's adjustment was made, the `skewness_of` each entry of `coef`.
    offset_misfit : float
        The deviance, over that of an intercept with no offset. Zero if there is no offset.
    support : Deferred Support or None
        What a sandwich rests on, in the coordinates of `raw_covariance`.
    raw_shift : Deferred array or None
        From `raw_coef` to the centre of the intervals, which is a rougher fit.
    raw_adjustment : array or None
        The part of `raw_coef` that is due to Firth's adjustment.
    reversed_classes : tuple
        Two neighbouring classes whose order the rows contradict, if there are any.
    variance_pvalue : float
        For errors of one variance, if the covariance assumes that.
    focus : int or None
        Of three or more classes, the one whose chance counts as the mean.
    is_shrunken : bool
        Whether every term has a penalty. The covariances are then posterior, and give no tests.
    """

    layout: Layout
    likelihood: Likelihood
    raw_coef: Array
    raw_covariance: Deferred[Array]
    whitening: Array | None
    coef: Array
    covariance: Array
    aliasing: Aliasing
    separated: Array
    separating: tuple[str, ...]
    dof: float
    scale: float
    edf: float
    deviance: float
    aic: float
    curves: CurveFindings | None = None
    n_iter: int = 1
    converged: bool = True
    skewness: Array | None = None
    offset_misfit: float = 0.0
    support: Deferred[Support] | None = None
    raw_shift: Deferred[Array] | None = None
    raw_adjustment: Array | None = None
    reversed_classes: tuple[Any, ...] = ()
    variance_pvalue: float = np.nan
    focus: int | None = None
    is_shrunken: bool = False

    @cached_property
    def reported(self) -> Reported:
        """What the entries of `coef` are."""
        return Reported.of(self.layout, self.likelihood)

    @property
    def names(self) -> list[str]:
        """Their names, which begin with the class if there are several predictors."""
        prefixes = [f"{label}:" for label in self.likelihood.predictor_labels] or [""]
        return [prefix + term for prefix in prefixes for term in self.reported.terms]

    @property
    def terms(self) -> list[str]:
        """Their names without the class."""
        return self.reported.terms * self.likelihood.n_predictors

    @property
    def slopes(self) -> Array:
        """The positions of the slopes among them."""
        return self.reported.slopes

    @property
    def link(self) -> Link:
        """The link between the mean and what `linearised` gives."""
        if isinstance(self.likelihood, Matched):
            raise ValueError(
                "With matched(), each set's own odds are not estimated, so there are no chances "
                "to average or to bound. Use odds_ratios or smooth_odds_ratios."
            )
        return self.likelihood.link if self.focus is None else LINKS["logit"]

    @property
    def family(self) -> Any:
        """The law of one row's outcome about its mean."""
        law = self.likelihood
        return law.family if isinstance(law, Conditional) else law

    @property
    def is_bias_reduced(self) -> bool:
        """Whether Firth's adjustment was made."""
        return self.skewness is not None

    @property
    def is_infinite(self) -> Array:
        """Which entries of `coef` only mark where the iteration stopped."""
        return self.separated & (not self.is_bias_reduced)

    def _across_predictors(self, intercept: Array, slopes: Array) -> Array:
        """Lay out rows for one predictor's raw coefficients, for all constants and all slopes."""
        each, constants = np.eye(self.likelihood.n_predictors), self._constant_places
        rows = np.zeros((len(constants) + len(each) * len(slopes), len(self.raw_coef)))
        rows[range(len(constants)), constants] = 1.0
        stop = len(each) * self.layout.width
        rows[: len(each) * bool(constants), :stop] += np.kron(each, intercept)
        rows[len(constants) :, :stop] = np.kron(each, slopes)
        return rows

    @property
    def _constant_places(self) -> list[int]:
        return constant_places(self.layout, self.likelihood)

    @cached_property
    def _to_raw(self) -> Array:
        """The map from `coef` to the raw coefficients."""
        slopes, centres = self.layout.slope_map()
        slopes[0] += centres * self.layout.has_intercept
        rows = self._across_predictors(np.zeros(len(slopes)), slopes.T)
        return rows.T @ self.reported.restore(np.eye(len(self.coef)))

    @cached_property
    def readout(self) -> Array:
        """The gradient of each entry of `coef` by the raw coefficients."""
        slopes, centres = self.layout.slope_map()
        rows = solve(slopes.T @ slopes, slopes.T)
        return self.reported.arrange(self._across_predictors(-centres @ rows, rows))

    @cached_property
    def invisible(self) -> Array:
        """The `Aliasing.combinations`, in the raw coefficients."""
        if not len(self.aliasing.combinations):
            return np.empty((0, len(self.raw_coef)))
        reported, curves = np.hsplit(self.aliasing.combinations, [len(self.coef)])
        raw = reported @ self._to_raw.T
        raw *= abs(raw) > 1e-9 * (abs(reported) @ abs(self._to_raw).T)
        raw[:, raw.shape[1] - curves.shape[1] :] += curves
        return raw

    @property
    def parameters(self) -> Array:
        """The likelihood's own, as it takes them."""
        return self.raw_coef[self.likelihood.n_predictors * self.layout.width :]

    def predictors(self, design: DesignMatrix, offset: Array | float) -> Array:
        """Return a row for each predictor."""
        each = self.raw_coef[: self.likelihood.n_predictors * design.width]
        return np.array([design.dot(own) + offset for own in each.reshape(-1, design.width)])

    def linearised(self, features: Mapping[str, Array], size: int) -> tuple[Array, DesignMatrix]:
        """Return each row's mean on the scale of the `link`, and its raw gradient."""
        return self.linearised_at(self.layout.design(features, size), self.layout.offset(features))

    def linearised_at(
        self, design: DesignMatrix, offset: Array | float
    ) -> tuple[Array, DesignMatrix]:
        """Do so for the rows of a `design`."""
        if self.focus is None:
            return design.dot(self.raw_coef) + offset, design
        assert isinstance(self.likelihood, Categorical)
        predictors = self.predictors(design, offset)
        log_odds, local = self.likelihood.log_odds(predictors, self.parameters, self.focus)
        codes = np.full(len(log_odds), self.focus)
        return log_odds, self.likelihood.gradients(design, codes, local)

    def standard_errors(self, whitened: DesignMatrix) -> Array:
        """Return the standard error of each row times the coefficients of `raw_covariance`."""
        return np.sqrt(whitened.quadratic_form(self.raw_covariance.value).clip(0))
