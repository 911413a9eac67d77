"""The tables of a model's random terms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from sklearn_plm._numerics.options import check_between
from sklearn_plm._reports.tables import critical_value
from sklearn_plm._terms.random import RandomTerm

# Two levels give one degree of freedom. With far less, the rows cannot tell terms apart.
_LEAST_DOF = 0.1


def spreads(terms: Sequence[RandomTerm], confidence_level: float) -> pd.DataFrame:
    """Tabulate the standard deviations.

    A variance plus its noise is taken as a mean square, which it is in a balanced design.
    """
    check_between("confidence_level", confidence_level, 0, 1)
    variance, noise, dof = np.reshape([term.fitted[:3] for term in terms], (-1, 3)).T
    tails = np.array([[1 - confidence_level], [1 + confidence_level]]) / 2
    limits = (variance + noise) * dof / special.chdtri(dof, tails).clip(1e-300) - noise
    limits[:, dof < _LEAST_DOF] = [[0.0], [np.inf]]
    lower, upper = np.sqrt([limits[0].clip(0, variance), np.maximum(limits[1], variance)])
    counts = [len(term.grouping) for term in terms]
    columns = {"sd": np.sqrt(variance), "lower": lower, "upper": upper, "n_levels": counts}
    return pd.DataFrame(columns, pd.Index([term.label for term in terms], name="term"))


def levels(term: RandomTerm, index: Any, confidence_level: float) -> pd.DataFrame:
    """Tabulate one term's effects, under the `index` of its levels."""
    _, _, dof, effects, errors, sizes, *_ = term.fitted
    margins = critical_value(confidence_level, max(dof, 1.0)) * errors
    columns = {"effect": effects, "se": errors, "lower": effects - margins}
    return pd.DataFrame({**columns, "upper": effects + margins, "n_rows": sizes}, index)
