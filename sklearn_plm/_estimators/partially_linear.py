"""What the partially linear models share: their options, their fit, and their smooths."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from sklearn_plm._estimators.columns import FEWEST_VALUES, selected
from sklearn_plm._estimators.curves.table import curve_table
from sklearn_plm._estimators.random_effects import MixedModel, random_table
from sklearn_plm._estimators.recipe import Prepared, Recipe
from sklearn_plm._estimators.reporting import ReportingModel
from sklearn_plm._estimators.sets import with_sets_as_groups
from sklearn_plm._formula.terms import MOST_BASIS_FUNCTIONS, Terms, terms_of_columns
from sklearn_plm._inference.estimation import infer
from sklearn_plm._inference.fit import Fit
from sklearn_plm._inference.shrunken import report_shrunken
from sklearn_plm._likelihoods.matched import Matched
from sklearn_plm._numerics.options import check_between, check_flag, check_option
from sklearn_plm._reports import tables
from sklearn_plm._reports.facts import Facts
from sklearn_plm._solver.overdispersion import is_overdispersed
from sklearn_plm._solver.penalised import minimise_penalised
from sklearn_plm._solver.problem import Problem
from sklearn_plm._solver.sample import Sample
from sklearn_plm._solver.separation import find_separation
from sklearn_plm._solver.stages import solve
from sklearn_plm._tables.table import Table
from sklearn_plm._terms.kernel import KernelBackend
from sklearn_plm._terms.layout import Layout, check_width
from sklearn_plm._terms.neighbourhoods import KERNELS
from sklearn_plm._terms.ranked import RankedBackend
from sklearn_plm._terms.smooth import Backend
from sklearn_plm._terms.spline import SplineBackend
from sklearn_plm._typing import Array

_BACKEND_DEFAULTS: dict[str, dict[str, Any]] = {
    "spline": {"n_basis": "auto", "smoothing": "reml"},
    "kernel": {"bandwidth": "auto", "kernel": "gaussian", "degree": 1, "adaptive_bandwidth": False},
}
_WITH_SHRINKAGE: dict[str, tuple[Any, ...]] = {
    "backend": ("spline",),
    "smoothing": ("reml",),
    "bias_reduction": ("auto", False),
    "cov_type": ("auto", "model"),
    "missing": ("raise", "drop", "indicator", "ipw"),
}
_CRITERIA = {"spline": ("reml", "gcv", "cv"), "kernel": ("auto", "loo", "cv", "gcv", "plugin")}


class PartiallyLinearModel(ReportingModel):
    """A generalised linear model with smooth terms, on either backend."""

    smooth_features: Any
    backend: str
    shrinkage: bool = False
    partial_out: bool
    bias_reduction: bool | str
    n_basis: int | str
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
            ``statistic`` and ``df`` of the most telling of those tests, the combined ``pvalue``,
            and the ``nonlinear_pvalue`` for a straight line.
        """
        return tables.smooths(self._fitted.fit).rename_axis(columns=self._state.facts.caption())

    def smooth_effect(
        self,
        term: str,
        at: Any = None,
        reference: Any = None,
        simultaneous: bool = False,
        confidence_level: float = 0.95,
        given: dict[Any, Any] | None = None,
    ) -> pd.DataFrame:
        """Return a smooth covariate's curve on the scale of the link, with a confidence band.

        Every term that holds the covariate counts, so ``s(age) + age:bmi`` has a curve for each
        value of ``bmi``. For ``s(w, by=x)`` with a number x, the curve is that term's effect of
        one unit of x, unless x is `given`.

        Parameters
        ----------
        term : str
            The term, as in `smooth_table`, or the name of its covariate or column.
        at : array-like, dict or frame, optional
            Values of the covariates as `term` names them, a column for each. So for
            ``s(np.log(w))`` they are logarithms, but with ``term="w"`` or ``at={"w": [1, 10]}``
            they are in the column's own units. By default, a grid over the fitted range.
        reference : scalar, sequence or dict, optional
            Give the contrast against this point. By default the smooth is centred, and the other
            terms are taken from the covariate's mean.
        simultaneous : bool, default=False
            Make the band cover the whole curve at once, rather than each point.
        confidence_level : float, default=0.95
            The coverage of the band.
        given : dict, optional
            A value for the other columns of those terms. By default a number is at its fitted
            mean, and a factor's levels are averaged by their fitted shares.

        Returns
        -------
        DataFrame
            The covariates, the level of a ``by`` factor and the other columns' values, then
            ``effect, se, lower, upper``.
        """
        options = at, reference, given, simultaneous, confidence_level
        return curve_table(self._fitted, term, *options)

    def _ratios(self, name: str, confidence_level: float) -> pd.DataFrame:
        slopes = self.coef_table(confidence_level).iloc[self._fitted.fit.slopes]
        facts = self._state.facts
        return tables.ratios(slopes, name).rename_axis(columns=facts.caption(facts.target))

    def _smooth_ratios(
        self, name: str, term: str, at: Any, reference: Any, confidence_level: float, given: Any
    ) -> pd.DataFrame:
        """Exponentiate a curve's contrasts, and call them `name`."""
        if reference is None:
            raise ValueError("reference must be the value that the ratios are against; got None.")
        table = self.smooth_effect(term, at, reference, False, confidence_level, given)
        with np.errstate(over="ignore"):
            ratios = np.exp(table.iloc[:, [-4, -2, -1]]).rename(columns={"effect": name})
        table = pd.concat([table.iloc[:, :-4], ratios], axis=1)
        return table.rename_axis(columns=self._fitted.facts.target)

    def random_effects(
        self, term: str | None = None, confidence_level: float = 0.95
    ) -> pd.DataFrame:
        """Return the spread of each ``re()`` term, or the effect of each level of one.

        Parameters
        ----------
        term : str, optional
            A term, such as ``"re(clinic, by=x)"``. An intercept's factor will do: ``"clinic"``.
        confidence_level : float, default=0.95
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            A row for each term, with ``sd, lower, upper, n_levels``. Given a `term`, a row for
            each level, with ``effect, se, lower, upper, n_rows``. All are on the link's scale.
        """
        return random_table(self._fitted.fit, self._state.encoder, term, confidence_level)

    def _check_parameters(self, groups: Any) -> None:
        super()._check_parameters(groups)
        if self.formula is not None and self.smooth_features is not None:
            raise ValueError("Give either formula or smooth_features, not both.")
        check_flag("partial_out", self.partial_out)
        if not isinstance(self.bias_reduction, np.bool_):
            check_option("bias_reduction", self.bias_reduction, ("auto", True, False))
        check_flag("shrinkage", self.shrinkage)
        if self.shrinkage:
            self._check_shrinkage()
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

    def _check_shrinkage(self) -> None:
        for name, allowed in _WITH_SHRINKAGE.items():
            if not np.isscalar(value := getattr(self, name)) or value not in allowed:
                raise ValueError(
                    f"{name}={value!r} cannot go with shrinkage=True, which takes "
                    f"{' or '.join(map(repr, allowed))}."
                )

    def _backend(self) -> Backend:
        if self.backend == "spline":
            smoothing = _criterion_or_values("smoothing", self.smoothing, _CRITERIA["spline"])
            kind = RankedBackend if self.shrinkage else SplineBackend
            if isinstance(self.n_basis, str):
                check_option("n_basis", self.n_basis, ("auto",))
                return kind(None, smoothing)
            check_scalar(self.n_basis, "n_basis", Integral, min_val=3, max_val=MOST_BASIS_FUNCTIONS)
            return kind(int(self.n_basis), smoothing)
        check_option("kernel", self.kernel, KERNELS)
        check_scalar(self.degree, "degree", Integral, min_val=0, max_val=3)
        check_flag("adaptive_bandwidth", self.adaptive_bandwidth)
        bandwidth = _criterion_or_values("bandwidth", self.bandwidth, _CRITERIA["kernel"])
        if not isinstance(bandwidth, str) and not ((bandwidth > 0) & (bandwidth < np.inf)).all():
            raise ValueError(f"bandwidth must be positive and finite; got {self.bandwidth!r}.")
        return KernelBackend(
            bandwidth, self.kernel, int(self.degree), bool(self.adaptive_bandwidth)
        )

    def _terms_of_columns(self, table: Table, left_out: Sequence[str]) -> Terms:
        features = self.smooth_features
        if features is None:
            features = [name for name in table.names if name not in left_out][-1:]
        elif table.data is None:  # the choice was made in the fit
            features = [smooth.request.names for smooth in self._fitted.fit.layout.smooths]
        elif self._fewest_smoothed:
            features = []
        return terms_of_columns(table, selected(table, features), left_out)

    @property
    def _fewest_smoothed(self) -> int | None:
        is_auto = isinstance(self.smooth_features, str) and self.smooth_features == "auto"
        return FEWEST_VALUES[bool(self.shrinkage)] if is_auto else None

    def _settled(self, recipe: Recipe, prepared: Prepared) -> Recipe:
        if not isinstance(backend := recipe.backend, RankedBackend):
            return recipe
        return replace(
            recipe, backend=replace(backend, n_predictors=recipe.likelihood.n_predictors)
        )

    def _check_terms(self, terms: Terms) -> Terms:
        if not terms.has_intercept:
            raise ValueError(
                "The formula removes the intercept, but smooths are centred and need one. "
                "Take out the '0 +' or '- 1'."
            )
        if self.shrinkage and terms.random:
            raise ValueError(
                f"{terms.random[0].label} cannot go with shrinkage=True, under which every factor "
                "has random effects already. Write C(g) for re(g), and x:C(g) for re(g, by=x)."
            )
        return terms

    def _method(self) -> str:
        if self.shrinkage:
            return "every term shrunk, by REML"
        equation = "Robinson partialling-out" if self.partial_out else "no partialling-out"
        choice = self.smoothing if self.backend == "spline" else self.bandwidth
        tuning = f'"{choice}"' if isinstance(choice, str) else "fixed"
        return f"{self.backend} backend, {tuning} smoothing, {equation}"

    def _n_jobs(self) -> int | None:
        return self.n_jobs

    def _estimate(self, sample: Sample, layout: Layout, facts: Facts, recipe: Recipe) -> Fit:
        likelihood, is_auto = recipe.likelihood, self.bias_reduction == "auto"
        may_adjust = bool(self.partial_out if is_auto else self.bias_reduction)
        has_scale = likelihood.has_scale or (
            likelihood.may_overdisperse and facts.cov_type != "model"
        )
        check_width(likelihood.n_predictors * layout.width)
        if isinstance(likelihood, Matched) and facts.cov_type != "model" and not sample.n_groups:
            sample = with_sets_as_groups(sample)
        problem = Problem(
            sample,
            layout,
            likelihood,
            recipe.backend.criterion,
            is_scale_known=not has_scale,
            partial_out=bool(self.partial_out),
            reduces_bias=may_adjust and (likelihood.has_classes or not is_auto),
            max_iter=self.max_iter,
            # With nothing to tune, the last steps are cheap and the estimate is defined exactly.
            tol=self.tol if layout.penalised else self.tol**3,
            seed=recipe.seed,
            fits_shape=not sample.has_stand_ins,
            report=_print_step if self.verbose else None,
        )
        if self.shrinkage:
            problem = replace(problem, partial_out=False, reduces_bias=False, tol=self.tol)
            law = likelihood.for_solver(sample.mean_outcome, sample.mean_precision, True)
            return report_shrunken(minimise_penalised(problem.under(law)))
        mixed = MixedModel.of(problem, may_adjust, self.cov_type) if layout.random else None
        problem = mixed.problem if mixed else problem
        solution, cov_type = solve(problem), facts.cov_type
        may_vary = facts.n_trials and self.cov_type != "model" and not mixed
        if may_vary and is_overdispersed(solution.penalised):
            solution = solve(problem := replace(problem, is_scale_known=False))
            cov_type = "sandwich" if cov_type == "model" else cov_type
        separation = find_separation(solution.penalised)
        if separation and may_adjust and not problem.reduces_bias:
            solution = solve(replace(problem, reduces_bias=True))
        return (
            mixed.report(solution, separation) if mixed else infer(solution, separation, cov_type)
        )

    def _publish(self, fit: Fit, classes: Any) -> None:
        super()._publish(fit, classes)
        assert fit.curves is not None
        chosen = "smoothing_" if self.backend == "spline" else "bandwidth_"
        setattr(self, chosen, fit.curves.parameters.copy())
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
