"""Tables of estimates and tests."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from sklearn_plm._inference.contrasts import Contrasts, limits_of, wald_pvalue
from sklearn_plm._inference.fit import Fit
from sklearn_plm._inference.profile import reach_of, root_at
from sklearn_plm._inference.views import predictor_views
from sklearn_plm._numerics.options import check_between
from sklearn_plm._typing import Array

_N_NODES = 2048


def critical_value(confidence_level: float, dof: Any) -> Any:
    """Return the multiple of the standard error that gives a two-sided interval, for each `dof`."""
    check_between("confidence_level", confidence_level, 0, 1)
    tail = (1 + confidence_level) / 2
    if np.size(dof) <= _N_NODES:
        return special.stdtrit(dof, tail)
    # Its logarithm is nearly a line in 1 / dof, and each exact quantile takes a search.
    inverses = 1 / dof
    nodes = np.linspace(0, np.nanmax(inverses, initial=1e-9), _N_NODES)
    quantiles = special.stdtrit(np.append(np.inf, 1 / nodes[1:]), tail)
    return np.exp(np.interp(inverses, nodes, np.log(quantiles)))


def wald(
    names: Sequence[Any],
    estimates: Array,
    contrasts: Contrasts,
    confidence_level: float,
    errors: Array | None = None,
) -> pd.DataFrame:
    """Return estimates with Wald tests and intervals. An infinite error gives no test."""
    errors = contrasts.errors if errors is None else errors
    margins = critical_value(confidence_level, contrasts.dof) * errors
    limits = limits_of(estimates, contrasts.shifts, margins)
    with np.errstate(all="ignore"):  # a perfect fit has errors of zero
        statistic = np.where(np.isinf(errors), np.nan, (estimates + contrasts.shifts) / errors)
        pvalue = wald_pvalue(statistic**2, 1, contrasts.dof)
    if contrasts.fit.is_shrunken:
        statistic = pvalue = np.full(len(estimates), np.nan)
    return pd.DataFrame(
        np.column_stack([estimates, errors, statistic, pvalue, *limits]),
        list(names),
        ["coef", "se", "statistic", "pvalue", "lower", "upper"],
    )


def each_coefficient(fit: Fit) -> Contrasts:
    """Return the entries of `Fit.coef`."""
    return Contrasts.of_coefficients(fit, sparse.eye_array(len(fit.coef), format="csr"))


def coefficients(fit: Fit, confidence_level: float) -> pd.DataFrame:
    """Return the table of the intercept and the linear columns."""
    contrasts = each_coefficient(fit)
    errors = np.where(fit.is_infinite, np.inf, contrasts.errors)
    estimates, errors = np.where(fit.aliasing.involved, np.nan, [fit.coef, errors])
    table = wald(fit.names, estimates, contrasts, confidence_level, errors)
    if fit.skewness is not None:
        follow_profiles(table, fit.skewness, contrasts, confidence_level)
    return table.set_axis(index_of(fit)) if fit.likelihood.predictor_labels else table


def follow_profiles(
    table: pd.DataFrame, skewness: Array, contrasts: Contrasts, confidence_level: float
) -> None:
    """Take the test, and the limit on the flat side, from the profile of each skewed row."""
    if not (is_skewed := abs(skewness) > 1e-3).any():
        return
    skewness, dof = skewness[is_skewed], contrasts.dof[is_skewed]
    estimate, error, statistic, _, *limits = table.to_numpy()[is_skewed].T
    reach = error * reach_of(skewness, critical_value(confidence_level, dof))
    limits = np.where([skewness > 0, skewness < 0], [estimate - reach, estimate + reach], limits)
    statistic = np.sign(statistic) * root_at(skewness, -statistic)
    test = statistic, wald_pvalue(statistic**2, 1, dof)
    table.iloc[is_skewed, 2:] = np.column_stack([*test, *limits])


def index_of(fit: Fit) -> pd.Index:
    """Return the labels of the entries of `Fit.coef`."""
    if not (classes := fit.likelihood.predictor_labels):
        return pd.Index(fit.names)
    return _by_class(classes, pd.Index(fit.reported.terms, name="term"))


def stacked(tables: Mapping[Any, pd.DataFrame], inner: str | None = None) -> pd.DataFrame:
    """Join a table for each class under the levels "class" and `inner`, unless it has no label."""
    if None in tables:
        return tables[None]
    rows = next(iter(tables.values())).index
    whole = pd.concat(tables.values(), ignore_index=True)
    return whole.set_axis(_by_class(list(tables), rows.rename(inner) if inner else rows))


def _by_class(classes: Sequence[Any], rows: pd.Index) -> pd.MultiIndex:
    """Keep the levels in this order, or pandas would warn that look-ups are slow."""
    codes, levels = [np.arange(len(classes)).repeat(len(rows))], [classes]
    for level in range(rows.nlevels):
        own, distinct = pd.factorize(rows.get_level_values(level))
        codes, levels = [*codes, np.tile(own, len(classes))], [*levels, distinct]
    return pd.MultiIndex(levels, codes, names=["class", *rows.names])


def ratios(slopes: pd.DataFrame, name: str) -> pd.DataFrame:
    """Exponentiate the rows of the table of `coefficients` that `Fit.slopes` gives."""
    with np.errstate(over="ignore"):
        table = np.exp(slopes[["coef", "lower", "upper"]])
    return table.rename(columns={"coef": name}).assign(pvalue=slopes["pvalue"].to_numpy())


def smooths(fit: Fit) -> pd.DataFrame:
    """Return each curve's degrees of freedom and its tests."""
    return stacked({label: _smooths(part) for label, part in predictor_views(fit).items()}, "term")


def _smooths(fit: Fit) -> pd.DataFrame:
    assert fit.curves is not None
    tests = fit.curves.tests.value
    edf = dict(zip(fit.layout.curve_labels, fit.curves.edf, strict=True))
    rows = [(edf.get(test.label, np.nan), *test[1:5]) for test in tests]
    columns = ["edf", "statistic", "df", "pvalue", "nonlinear_pvalue"]
    return pd.DataFrame(rows, [test.label for test in tests], columns)
