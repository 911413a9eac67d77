from typing import NamedTuple

import numpy as np
import pandas as pd
import patsy
import pytest

TERMS = [
    "center(number)",
    "I(small ** 2)",
    "flag",
    "text",
    "C(long)",
    "I(day.dt.month)",
    "I(time.dt.hour)",
    "I(wait.dt.days)",
]
DECLARED_TERMS = ["grade", "key:I(grade > 'mid')"]


class Case(NamedTuple):
    """A table, a formula, and the weighted least squares fit by patsy and numpy."""

    table: pd.DataFrame
    formula: str
    fitted: pd.Series


def draw_case(seed, declares_levels, n=160):
    rng = np.random.default_rng(seed)
    hours = pd.to_timedelta(rng.integers(8000, size=n), "h")
    table = pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "number": rng.normal(size=n),
            "small": rng.integers(250, size=n).astype("uint8"),
            "flag": rng.random(n) < 0.5,
            "text": rng.choice(["né", "b c", "Z"], n).astype(object),
            "long": 10**18 + rng.integers(3, size=n),
            "day": pd.Timestamp("2020-01-01") + hours.floor("D"),
            "time": pd.Timestamp("2020-01-01", tz="Europe/Paris") + hours,
            "wait": rng.permutation(hours),
            "weight": rng.uniform(0.5, 2, n),
            "cluster": 10**18 + np.arange(n) % 20,
            "key": rng.integers(12, size=n),
        }
    )
    table["y"] += 2 * table.number
    terms = [TERMS[0], *rng.choice(TERMS[1:], 5, replace=False)]
    if declares_levels:
        table["grade"] = pd.Categorical.from_codes(
            rng.integers(3, size=n), ["low", "mid", "high"], True
        )
        terms += DECLARED_TERMS
    right = " + ".join(terms)
    complete = table[3:].astype({"small": float})  # patsy would let it overflow
    design, root = patsy.dmatrix(right, complete), np.sqrt(complete.weight.to_numpy())
    coef = np.linalg.lstsq(design * root[:, None], complete.y * root)[0]
    fitted = pd.Series(design @ coef, complete.index).reindex(table.index)
    # The first rows lack everything but their weights, clusters and keys.
    table = table.astype({"small": "UInt8", "flag": "boolean", "long": "Int64"})
    for name in table.columns.drop(["weight", "cluster", "key"]):
        table[name] = table[name].mask(table.index < 3)
    return Case(table, f"y ~ {right}", fitted)


@pytest.fixture(scope="session")
def mixed_table():
    return draw_case
