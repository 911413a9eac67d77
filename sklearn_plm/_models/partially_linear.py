"""What the partially linear models share: their options, their fit, and their smooths."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Sequence
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from sklearn_plm._design.table import Table
from sklearn_plm._design.terms import MOST_BASIS_FUNCTIONS, Terms, terms_of_columns
from sklearn_plm._fitting.inference import estimate
from sklearn_plm._fitting.layout import Layout
from sklearn_plm._fitting.problem import Problem
from sklearn_plm._fitting.record import Fit
from sklearn_plm._fitting.sample import Sample
from sklearn_plm._models.curves import curve_table
from sklearn_plm._models.recipe import Recipe
from sklearn_plm._models.reporting import ReportingModel
from sklearn_plm._numerics.options import check_between, check_flag, check_option
from sklearn_plm._numerics.typing import Array
from sklearn_plm._reports import tables
from sklearn_plm._reports.facts import Facts
from sklearn_plm._smoothers import bandwidths, spline_tuning
from sklearn_plm._smoothers.kernel import KernelBackend
from sklearn_plm._smoothers.neighbourhoods import KERNELS
from sklearn_plm._smoothers.protocol import Backend
from sklearn_plm._smoothers.spline import SplineBackend

Model = TypeVar("Model", bound=type)

_BACKEND_DEFAULTS: dict[str, dict[str, Any]] = {
    "spline": {"n_basis": 20, "smoothing": "reml"},
    "kernel": {"bandwidth": "auto", "kernel": "gaussian", "degree": 1, "adaptive_bandwidth": False},
}

_PARAMETERS = """formula : str, optional
        A patsy formula, in which ``s(w)`` is a smooth, ``s(w1, w2)`` a joint smooth and
        ``offset(x)`` a term with coefficient one. ``s()`` takes ``k``, ``degree``, ``penalty``,
        ``by``, ``period`` and ``monotone``. A formula is Python code, so use only trusted ones.
    smooth_features : list, optional
        Without a formula, the names or positions of the smooth columns; a tuple among them is a
        joint smooth. All other columns are linear. By default the last column is smooth.
    backend : {"spline", "kernel"}, default="spline"
        Penalised B-splines, or local polynomials.
    {family}
    partial_out : bool, default=True
        Solve Robinson's equation, with each linear column smoothed by its own parameters, which
        keeps smoothing bias out of the slopes. False gives the plain penalised likelihood.
    n_basis : int, default=20
        The number of B-splines in each smooth.
    smoothing : {"reml", "gcv", "cv"}, float or list of float, default="reml"
        How to choose the splines' penalties, or their weights: one for all, or one per smooth.
    bandwidth : {"auto", "loo", "cv", "gcv", "plugin"}, float or list of float, default="auto"
        How to choose the kernels' bandwidths, or their values in each covariate's units.
    kernel : {"gaussian", "epanechnikov", "tricube"}, default="gaussian"
        The bandwidth is the Gaussian's standard deviation, and the half-width of the others.
    degree : {0, 1, 2, 3}, default=1
        The degree of the local polynomial; 0 is the Nadaraya-Watson estimator.
    adaptive_bandwidth : bool, default=False
        Widen the kernel where rows are sparse, and narrow it where they are dense.
    missing : {"raise", "drop", "ipw", "aipw", "impute"}, default="raise"
        What to do about missing outcomes. Only "drop" also accepts missing covariates.
    propensity : str or classifier, optional
        The model for whether an outcome is observed: a right-hand formula, or a classifier to
        cross-fit. By default it is a logistic model, linear in this model's covariates.
    auxiliary_features : list, optional
        Names or positions of further columns for the propensity and imputation models alone.
    weight_type : {"sampling", "frequency"}, default="sampling"
        Whether weights are inverse probabilities, of any scale, or counts of identical rows.
    cov_type : {"auto", "model", "sandwich"}, default="auto"
        "auto" is the sandwich under uneven sampling weights, groups, modelled missing outcomes,
        and for counts.
    max_iter : int, default=100
        The most scoring steps.
    tol : float, default=0.01
        Stop within about this many standard errors of the solution; its cube if nothing is smooth.
    n_jobs : int, optional
        The number of threads for fitting. The result does not depend on it.
    verbose : int, default=0
        If positive, print each step.
    random_state : int or RandomState, optional
        Seeds cross-validation folds and quantile residuals. None acts as 0."""

_ATTRIBUTES = """coef_ : ndarray of shape (n_linear_columns,)
        The linear coefficients, in the order of `coef_table`.
    intercept_ : float
        The intercept. Each smooth has mean zero over the fitted rows.
    smoothing_ : ndarray
        With splines, the weight of each penalty.
    bandwidth_ : ndarray
        With kernels, the bandwidth of each smooth covariate.
    edf_ : float
        The effective degrees of freedom of the whole model.
    deviance_, aic_ : float
        The deviance, and Akaike's criterion with the effective degrees of freedom.
    n_iter_ : int
        The number of scoring steps over all rows.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if they have any."""


def documented(family: str) -> Callable[[Model], Model]:
    """Fill in the shared parts of a model's docstring, given its parameter for the family."""

    def fill(model: Model) -> Model:
        shared = {"parameters": _PARAMETERS.replace("{family}", family), "attributes": _ATTRIBUTES}
        # Newer Pythons strip a docstring's indentation, so both parts are brought to the margin.
        parts = {name: inspect.cleandoc(f"\n    {text}") for name, text in shared.items()}
        model.__doc__ = inspect.cleandoc(model.__doc__ or "").format(**parts)
        return model

    return fill


class PartiallyLinearModel(ReportingModel):
    """A generalised linear model with smooth terms, on either backend."""

    smooth_features: Any
    backend: str
    partial_out: bool
    n_basis: int
    smoothing: Any
    bandwidth: Any
    kernel: str
    degree: int
    adaptive_bandwidth: bool
    max_iter: int
    tol: float
    n_jobs: int | None
    verbose: int

    def smooth_table(self) -> pd.DataFrame:
        """Test whether each smooth has any effect.

        The test combines Wald tests of the 1, 2, 4, 8 and 16 smoothest directions of the curve,
        none of them penalised, so its level does not depend on the smoothing that was chosen.

        Returns
        -------
        DataFrame
            A row for each curve, with its ``edf`` (a straight line has 1), the chi-squared
            ``statistic`` of the most telling of those tests, and the combined ``pvalue``.
        """
        return tables.smooths(self._fitted.fit)

    def smooth_effect(
        self,
        term: str,
        at: Any = None,
        reference: Any = None,
        simultaneous: bool = False,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:
        """Return one smooth term on the scale of the link, with a confidence band.

        Parameters
        ----------
        term : str
            The term, as in `smooth_table`, or the name of its covariate.
        at : array-like or frame, optional
            Values of the covariates as ``s()`` has them, a column for each. By default, a grid
            over their range.
        reference : scalar or sequence, optional
            Give the contrast against this point, instead of the centred curve.
        simultaneous : bool, default=False
            Make the band cover the whole curve at once, rather than each point.
        confidence_level : float, default=0.95
            The coverage of the band.

        Returns
        -------
        DataFrame
            The covariates, and the level of a ``by`` factor, then ``effect, se, lower, upper``.
        """
        return curve_table(self._fitted, term, at, reference, simultaneous, confidence_level)

    def _check_parameters(self, groups: Any) -> None:
        super()._check_parameters(groups)
        if self.formula is not None and self.smooth_features is not None:
            raise ValueError("Give either formula or smooth_features, not both.")
        check_flag("partial_out", self.partial_out)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_between("tol", self.tol, 0)
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise ValueError(
                f"n_jobs must be None or an integer other than 0; got {self.n_jobs!r}."
            )
        check_option("backend", self.backend, _BACKEND_DEFAULTS)
        for backend, defaults in _BACKEND_DEFAULTS.items():
            for name, default in defaults.items() if backend != self.backend else ():
                if not np.isscalar(value := getattr(self, name)) or value != default:
                    raise ValueError(
                        f'{name}={value!r} applies to backend="{backend}", and would have no '
                        f'effect with backend="{self.backend}".'
                    )

    def _backend(self) -> Backend:
        if self.backend == "spline":
            check_scalar(self.n_basis, "n_basis", Integral, min_val=3, max_val=MOST_BASIS_FUNCTIONS)
            smoothing = _criterion_or_values("smoothing", self.smoothing, spline_tuning.CRITERIA)
            return SplineBackend(int(self.n_basis), smoothing)
        check_option("kernel", self.kernel, KERNELS)
        check_scalar(self.degree, "degree", Integral, min_val=0, max_val=3)
        check_flag("adaptive_bandwidth", self.adaptive_bandwidth)
        bandwidth = _criterion_or_values("bandwidth", self.bandwidth, bandwidths.CRITERIA)
        if not isinstance(bandwidth, str) and not ((bandwidth > 0) & (bandwidth < np.inf)).all():
            raise ValueError(f"bandwidth must be positive and finite; got {self.bandwidth!r}.")
        return KernelBackend(
            bandwidth, self.kernel, int(self.degree), bool(self.adaptive_bandwidth)
        )

    def _terms_of_columns(self, table: Table, left_out: Sequence[str]) -> Terms:
        features = self.smooth_features
        if features is None:
            features = [name for name in table.names if name not in left_out][-1:]
        return terms_of_columns(table, features, left_out)

    def _check_terms(self, terms: Terms) -> Terms:
        if not terms.has_intercept:
            raise ValueError(
                "The formula removes the intercept, but smooths are centred and need one. "
                "Take out the '0 +' or '- 1'."
            )
        return terms

    def _method(self) -> str:
        equation = "Robinson partialling-out" if self.partial_out else "no partialling-out"
        choice = self.smoothing if self.backend == "spline" else self.bandwidth
        tuning = f'"{choice}"' if isinstance(choice, str) else "fixed"
        return f"{self.backend} backend, {tuning} smoothing, {equation}"

    def _n_jobs(self) -> int | None:
        return self.n_jobs

    def _estimate(self, sample: Sample, layout: Layout, facts: Facts, recipe: Recipe) -> Fit:
        family = recipe.family
        is_scale_known = family.name == "binomial" or (
            family.name == "poisson" and not facts.is_sandwich
        )
        problem = Problem(
            sample,
            layout,
            family,
            recipe.backend,
            scale=1.0 if is_scale_known else None,
            partial_out=bool(self.partial_out),
            max_iter=self.max_iter,
            tol=self.tol,
            seed=recipe.seed,
            report=_print_step if self.verbose else None,
        )
        return estimate(problem, facts.is_sandwich)

    def _publish(self, fit: Fit, classes: Any) -> None:
        super()._publish(fit, classes)
        assert fit.smoothing is not None
        chosen = "smoothing_" if self.backend == "spline" else "bandwidth_"
        setattr(self, chosen, fit.smoothing.parameters.copy())
        self.n_iter_ = fit.n_iter


def _criterion_or_values(name: str, value: Any, criteria: Collection[str]) -> str | Array:
    if isinstance(value, str):
        check_option(name, value, criteria)
        return value
    values = np.ravel(value)
    if values.dtype.kind not in "fiu" or not len(values) or not (values >= 0).all():
        listed = ", ".join(map(repr, criteria))
        raise ValueError(f"{name} must be one of {listed}, or positive numbers; got {value!r}.")
    return values.astype(float)


def _print_step(number: int, loss: float, length: float) -> None:
    print(f"step {number}: loss {loss:.8g}, then moved {length:.3g} standard errors")
