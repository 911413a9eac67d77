"""Tables of estimates and tests."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from sklearn_plm._inference.fit import Fit
from sklearn_plm._inference.profile import reach_of, root_at
from sklearn_plm._inference.smooth_tests import effect_test, wald_pvalue
from sklearn_plm._numerics.options import check_between
from sklearn_plm._typing import Array

# What the exponential of a slope is, by link.
RATIO_NAMES = {"logit": "Odds ratio", "log": "Rate ratio"}


def critical_value(confidence_level: float, dof: float) -> float:
    """Return the multiple of the standard error that gives a two-sided interval."""
    check_between("confidence_level", confidence_level, 0, 1)
    tail = (1 + confidence_level) / 2
    return float(special.ndtri(tail) if np.isinf(dof) else special.stdtrit(dof, tail))


def wald(
    names: Sequence[str], estimates: Array, errors: Array, dof: float, confidence_level: float
) -> pd.DataFrame:
    """Return estimates with Wald tests and intervals. An infinite error gives no test."""
    margin = critical_value(confidence_level, dof) * errors
    with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has errors of zero
        statistic = np.where(np.isinf(errors), np.nan, estimates / errors)
    pvalue = wald_pvalue(statistic**2, 1, dof)
    return pd.DataFrame(
        np.column_stack(
            [estimates, errors, statistic, pvalue, estimates - margin, estimates + margin]
        ),
        list(names),
        ["coef", "se", "statistic", "pvalue", "lower", "upper"],
    )


def coefficients(fit: Fit, confidence_level: float) -> pd.DataFrame:
    """Return the table of the intercept and the linear columns."""
    errors = np.where(fit.is_infinite, np.inf, np.sqrt(fit.covariance.diagonal().clip(0)))
    estimates, errors = np.where(fit.aliasing.involved, np.nan, [fit.coef, errors])
    table = wald(fit.names, estimates, errors, fit.dof, confidence_level)
    if fit.skewness is not None and (is_skewed := fit.skewness != 0).any():
        # On the flat side, the limit and the test come from the profile.
        skewness, (estimate, error, statistic, _, *limits) = (
            fit.skewness[is_skewed],
            table.to_numpy()[is_skewed].T,
        )
        reach = error * reach_of(skewness, critical_value(confidence_level, fit.dof))
        limits = np.where(
            [skewness > 0, skewness < 0], [estimate - reach, estimate + reach], limits
        )
        statistic = np.sign(statistic) * root_at(skewness, -statistic)
        test = statistic, wald_pvalue(statistic**2, 1, fit.dof)
        table.iloc[is_skewed, 2:] = np.column_stack([*test, *limits])
    return table


def ratios(coefficient_table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Exponentiate the slopes and their intervals."""
    slopes = coefficient_table.iloc[1:]
    with np.errstate(over="ignore"):
        table = np.exp(slopes[["coef", "lower", "upper"]])
    return table.rename(columns={"coef": name}).assign(pvalue=slopes["pvalue"].to_numpy())


def wald_tests(fit: Fit, term: str | list[str] | None) -> pd.DataFrame:
    """Return a joint test of each linear term, or one test of the given terms or columns."""
    members = {name: [position] for position, name in enumerate(fit.names)}
    terms: dict[str, list[int]] = {}
    for linear in fit.layout.linear:
        terms.setdefault(linear.label, []).extend(members[name][0] for name in linear.names)
    if term is not None:
        listed = [term] if isinstance(term, str) else list(term)
        members |= {label[2:-1]: own for label, own in terms.items() if label.startswith("C(")}
        members |= terms
        if not listed or any(name not in members for name in listed):
            raise ValueError(f"term must be among {list(terms)} or their columns; got {term!r}.")
        terms = {" + ".join(listed): sorted({i for name in listed for i in members[name]})}
    rows = [_joint_test(fit, positions) for positions in terms.values()]
    return pd.DataFrame(rows, list(terms), ["statistic", "df", "pvalue"])


def _joint_test(fit: Fit, positions: list[int]) -> tuple[float, int, float]:
    # A level with no rows is held at zero, and takes nothing from the test of the others.
    kept = [position for position in positions if position not in fit.aliasing.dropped]
    covariance = fit.covariance[kept][:, kept]
    errors = np.sqrt(covariance.diagonal().clip(0))
    is_unknown = fit.is_infinite[kept] | fit.aliasing.involved[kept] | ~(errors > 0)
    if not kept or is_unknown.any() or len(kept) > fit.dof:
        return np.nan, len(kept), np.nan
    scores = fit.coef[kept] / errors
    statistic = scores @ np.linalg.lstsq(covariance / np.outer(errors, errors), scores)[0]
    return statistic, len(kept), float(wald_pvalue(statistic, len(kept), fit.dof))


def smooths(fit: Fit) -> pd.DataFrame:
    """Return each curve's degrees of freedom and its test."""
    assert fit.curves is not None
    curves = zip(fit.curves.edf, fit.curves.components.value, strict=True)
    rows = [(edf, *effect_test(components[0], fit.dof)) for edf, components in curves]
    return pd.DataFrame(rows, fit.layout.curve_labels, ["edf", "statistic", "pvalue"])
