"""Tables of estimates and tests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from sklearn_plm._inference.contrasts import Contrasts, JointTest, limits_of, wald_pvalue
from sklearn_plm._inference.fit import Fit
from sklearn_plm._inference.profile import reach_of, root_at
from sklearn_plm._numerics.options import check_between
from sklearn_plm._typing import Array

# What the exponential of a slope is, by link.
RATIO_NAMES = {"logit": "Odds ratio", "log": "Rate ratio"}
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
    names: Sequence[str],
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
    if fit.skewness is not None and (is_skewed := fit.skewness != 0).any():
        # On the flat side, the limit and the test come from the profile.
        skewness, (estimate, error, statistic, _, *limits) = (
            fit.skewness[is_skewed],
            table.to_numpy()[is_skewed].T,
        )
        dof = contrasts.dof[is_skewed]
        reach = error * reach_of(skewness, critical_value(confidence_level, dof))
        limits = np.where(
            [skewness > 0, skewness < 0], [estimate - reach, estimate + reach], limits
        )
        statistic = np.sign(statistic) * root_at(skewness, -statistic)
        test = statistic, wald_pvalue(statistic**2, 1, dof)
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


def _joint_test(fit: Fit, positions: list[int]) -> JointTest:
    contrasts = Contrasts.of_coefficients(fit, np.eye(len(fit.coef))[positions])
    test = contrasts.joint_test(fit.coef[positions])
    is_infinite = (fit.is_infinite & ~fit.aliasing.involved)[positions].any()
    return JointTest(np.nan, test.df, np.nan) if is_infinite else test


def smooths(fit: Fit) -> pd.DataFrame:
    """Return each curve's degrees of freedom and its tests."""
    assert fit.curves is not None
    tests, edf = (
        fit.curves.tests.value,
        dict(zip(fit.layout.curve_labels, fit.curves.edf, strict=True)),
    )
    rows = [(edf.get(test.label, np.nan), *test[1:5]) for test in tests]
    columns = ["edf", "statistic", "df", "pvalue", "nonlinear_pvalue"]
    return pd.DataFrame(rows, [test.label for test in tests], columns)
