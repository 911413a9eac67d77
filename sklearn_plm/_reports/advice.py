"""What needs attention in a fit, in words. Each function gives None, or nothing, if all is well."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklearn_plm._inference.fit import Fit
from sklearn_plm._inference.views import predictor_views
from sklearn_plm._likelihoods.tweedie import POWERS
from sklearn_plm._reports.facts import SELECTED, Facts
from sklearn_plm._reports.summary import quoted
from sklearn_plm._reports.tables import each_coefficient
from sklearn_plm._terms.spline import Spline
from sklearn_plm.exceptions import CollinearityWarning, SeparationWarning

_FEW_GROUPS = 30
# Below this, the t law of a sandwich is itself in doubt (Tipton, 2015).
_FEW_DOF = 4
_POISSON_THETA = 1e4


def _collinearity(fit: Fit, facts: Facts) -> str | None:
    """Name the terms that the rows cannot tell apart."""
    aliasing = fit.aliasing
    if not aliasing.dropped and not aliasing.curves:
        return None
    flagged = [name for name, flag in zip(fit.names, aliasing.involved, strict=True) if flag]
    names = [name for name in flagged if name != "Intercept"] + list(aliasing.curves)
    n_terms = len(fit.names) + len(fit.layout.curve_labels)
    cause = "A column may be constant, repeated, a level with no rows, or also inside s()."
    if facts.n_observed < n_terms:
        cause = f"There are fewer rows ({facts.n_observed}) than terms ({n_terms})."
    return (
        f"These terms are collinear, and have no estimates of their own: {quoted(names)}. "
        f"{cause} Predictions that depend on them are guesses."
    )


def _separation(fit: Fit) -> str | None:
    """Name the terms that predict some outcomes perfectly."""
    if not (fit.separated.any() or fit.separating):
        return None
    result = "have no finite estimate and their intervals are infinite"
    if fit.is_bias_reduced:
        result = "are finite only by Firth's adjustment, and their size is poorly known"
    return (
        f"Separation: {quoted(fit.separating) or 'the intercept'} can predict the outcome "
        f"perfectly for some rows, so the coefficients concerned {result}. Consider merging "
        "rare levels, or removing the term or those rows."
    )


def _non_convergence(fit: Fit) -> str | None:
    """Say that the iteration was cut short."""
    if fit.converged:
        return None
    return f"The fit did not converge in {fit.n_iter} steps. Raise max_iter, or simplify the model."


def _wrong_offset(fit: Fit) -> str | None:
    """Name an offset that the outcome contradicts."""
    if fit.offset_misfit <= 2:
        return None
    hint = " An exposure enters as offset(np.log(exposure))." * (fit.likelihood.link.name == "log")
    return (
        f"With its offset, the model has {fit.offset_misfit:.3g} times the deviance of a constant "
        f"with none, so the offset is likely on the wrong scale.{hint}"
    )


def _wrong_order(fit: Fit, facts: Facts) -> str | None:
    """Name two classes whose order the rows contradict."""
    if not fit.reversed_classes:
        return None
    lower, higher = fit.reversed_classes
    return (
        f"The classes of {facts.outcome!r} seem to be out of order: {higher!r} is taken to lie "
        f"above {lower!r}, but its rows have clearly lower predictions. Check the order, or use "
        "ordinal=False. scikit-learn's cross_val_predict and ensembles number text labels "
        "alphabetically, so give them numbers."
    )


def troubles(fit: Fit, facts: Facts) -> list[tuple[str, type[Warning]]]:
    """Return what calls for a warning, with its category."""
    found = [
        (_collinearity(fit, facts), CollinearityWarning),
        (_separation(fit), SeparationWarning),
        (_non_convergence(fit), ConvergenceWarning),
        (_wrong_offset(fit), UserWarning),
        (_wrong_order(fit, facts), UserWarning),
    ]
    return [(message, category) for message, category in found if message]


def notes(fit: Fit, facts: Facts) -> tuple[str, ...]:
    """Return everything that needs attention."""
    found: list[str | None] = [message for message, _ in troubles(fit, facts)]
    if facts.is_selected:
        found.append(
            f"A search chose the terms on these rows. The {SELECTED}, nor do the intervals."
        )
    if fit.is_shrunken:
        found.append(
            "Every term is shrunk towards zero, for prediction, so there are no p-values. The "
            "intervals are Bayesian, and need not cover any one coefficient."
        )
    elif fit.curves is not None and not fit.is_infinite.all():
        for label, part in predictor_views(fit).items():
            prefix = "" if label is None else f"For the class {label!r}, "
            found += [prefix + note for note in _curves(part, facts)]
        found.append(_nearly_determined(fit))
    found += [*_variances(fit, facts), *_sampling(fit, facts), *_law(fit, facts)]
    return tuple(filter(None, found))


def _curves(fit: Fit, facts: Facts) -> Iterator[str]:
    assert fit.curves is not None
    smooths = [(smooth, label) for smooth in fit.layout.smooths for label in smooth.labels]
    tests = {test.label: test for test in fit.curves.tests.value}
    for curve, (smooth, label) in enumerate(smooths):
        edf, size, request = fit.curves.edf[curve], fit.curves.sizes[curve], smooth.request
        test, is_spline = tests[label], isinstance(smooth, Spline)
        is_straight = edf < 1.1 + request.has_constant and len(request.keys) == 1
        may_grow = smooth.most_cells and smooth.refined([0], facts.n_effective).size > smooth.size
        if test.residual_pvalue < 0.002 and not request.monotone:
            setting = "smoothing is too heavy" if is_spline else "bandwidth is too wide"
            yield f"{label} leaves a pattern in the residuals: the {setting} for these data."
        elif is_straight and test.most_bend < 0.5 and not test.nonlinear_pvalue < 0.05:
            yield (
                f"{label} is close to a straight line (edf {edf:.2f}), and the data rule out a "
                "bend of half its size; a linear term would do."
            )
        elif is_spline and size > 1 and edf > 0.85 * size and not may_grow:
            yield (
                f"{label} uses {edf:.1f} of its {size} degrees of freedom, so its basis may be "
                "too small. Raise k in s(), or n_basis."
            )


def _variances(fit: Fit, facts: Facts) -> Iterator[str]:
    """Say where a sandwich has little or nothing to go on, or the model's variance is wrong."""
    if fit.variance_pvalue < 0.01:
        yield (
            f"The errors' variance changes with the covariates (p = {fit.variance_pvalue:.2g}), "
            'which this model rules out. Its intervals may be wrong; use cov_type="sandwich".'
        )
    if fit.support is None:
        return
    dof, names = each_coefficient(fit).dof, np.array(fit.names, object)
    is_known, unit = ~fit.aliasing.involved, "group" if facts.n_groups else "row"
    if (is_blind := np.isnan(dof) & is_known).any():
        cure = (
            "Covariates that vary within groups are not affected."
            if facts.n_groups
            else 'Merge rare levels, or assume one variance with cov_type="model".'
        )
        yield (
            f"No standard error can be given for {quoted(names[is_blind])}: a single {unit} "
            f"determines each, so no residual shows its variance. {cure}"
        )
    if (is_thin := (dof < _FEW_DOF) & is_known).any():
        yield (
            f"Few {unit}s determine {quoted(names[is_thin])}, so the intervals are wide: they "
            f"have as few as {dof[is_thin].min():.1f} degrees of freedom."
        )


def _nearly_determined(fit: Fit) -> str | None:
    assert fit.curves is not None
    flags = (fit.curves.unexplained < 0.1) & ~(fit.aliasing.involved | fit.separated)[fit.slopes]
    if not flags.any():
        return None
    names = quoted(np.array(fit.names, object)[fit.slopes][flags])
    return (
        f"The smooth covariates nearly determine {names}: they explain over 90% of the variation, "
        "so the slope rests on the little that is left."
    )


def _sampling(fit: Fit, facts: Facts) -> Iterator[str]:
    is_sampled = facts.weight_type in (None, "sampling")
    share = facts.largest_weight / facts.n_observed
    is_dominated = facts.n_effective < 0.25 * facts.n_observed or (
        share > 0.1 and facts.largest_weight > 5
    )
    if is_sampled and is_dominated:
        yield (
            f"A few weights dominate: {facts.n_observed:,} rows count as {facts.n_effective:,.0f}, "
            f"and one holds {share:.0%} of the weight. The intervals may be too narrow."
        )
    if 0 < facts.n_groups < _FEW_GROUPS and (facts.cov_type == "cr1" or fit.support is None):
        yield f"With only {facts.n_groups} groups, cluster-robust intervals may be too narrow."


def _law(fit: Fit, facts: Facts) -> Iterator[str]:
    """Say where another family would do, or the counts vary more than this one allows."""
    if fit.likelihood.reported_shape.get("theta", 0) > _POISSON_THETA:
        yield 'The counts vary no more than Poisson counts, so family="poisson" would do.'
    if fit.likelihood.reported_shape.get("power", 2) <= POWERS[0]:
        yield (
            "The power is at its lower limit, as happens with whole numbers. Counts suit "
            'family="poisson" or "negative_binomial".'
        )
    if facts.n_trials and fit.scale != 1:
        yield (
            f"The counts vary {fit.scale:.1f} times as much as independent trials allow. The "
            "standard errors take that into account."
        )
    if fit.likelihood.may_overdisperse and fit.scale > 1.5:
        yield (
            f"The counts vary {fit.scale:.1f} times as much as a Poisson law allows. The standard "
            "errors take that into account."
        )
