"""Outcomes of several columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sklearn_plm import PartiallyLinearRegressor
from sklearn_plm._data.outcome import read_outcome
from sklearn_plm._formula.parsing import split_formula
from sklearn_plm._tables.table import read_table

ROWS = pd.DataFrame(
    {"a": [1, 2, 4], "b": [3.0, np.nan, 5.0], "e": [True, False, False], "g": list("xyx")}
).assign(day=pd.to_datetime(["2020-01-01"] * 3))
NAN = [np.nan] * 2


def read(left, form, y=None):
    code = left and split_formula(f"{left} ~ 1")[0]
    return read_outcome(read_table(ROWS), y, code, None, form).values


def test_the_ways_to_give_counts():
    expected = [[1, 3], NAN, [4, 5]]
    assert_array_equal(read("a + b", "counts"), expected)
    assert_array_equal(read("a + I(b - a)", "counts"), [[1, 2], NAN, [4, 1]])
    for y in ROWS[["a", "b"]], expected, np.array(expected):
        assert_array_equal(read(None, "counts", y), expected)
        assert_array_equal(read("a + b", "counts", y), expected)


def test_the_ways_to_give_times():
    expected = [[1, 1], [2, 0], [4, 0]]
    assert_array_equal(read("Surv(a, e)", "times"), expected)
    assert_array_equal(read("Surv(a, b < 4)", "times"), [[1, 1], NAN, [4, 0]])
    assert_array_equal(read("Surv(a, b, g == 'x')", "times"), [[1, 3, 1], [np.nan] * 3, [4, 5, 1]])
    assert_array_equal(read("a", "times"), [[1, 1], [2, 1], [4, 1]])
    for y in ROWS[["a", "e"]], ROWS[["e", "a"]].to_records(index=False), expected:
        assert_array_equal(read("Surv(a, e)", "times", y), expected)


@pytest.mark.parametrize(
    ("left", "form", "y", "message"),
    [
        ("a + I(-a)", "counts", None, "is a count, but holds -1"),
        ("a + g", "counts", None, "'g'"),
        ("a + b", "counts", ROWS[["b", "a"]], "y differs"),
        ("a + b", "counts", ROWS.a, "y has one column"),
        (None, "counts", np.ones((3, 3)), "has 3 columns"),
        (None, "counts", np.ones((4, 2)), "inconsistent numbers"),
        ("a + b", "times", None, "for PartiallyLinearLogisticRegressor"),
        ("Surv(b, a)", "times", None, "'a' must be 0 or 1, but holds 4"),
        ("Surv(a, g)", "times", None, "g == 'x'"),
        ("Surv(-a, e)", "times", None, "a duration, but holds -1"),
        ("Surv(b, a, e)", "times", None, "must come after its 'b', but 2 do not"),
        ("Surv(day, e)", "times", None, "holds dates"),
        ("Surv(a, event=e)", "times", None, "Write Surv"),
    ],
)
def test_refusals(left, form, y, message):
    with pytest.raises(ValueError, match=message):
        read(left, form, y)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(a, e) ~ g", "for PartiallyLinearCoxRegressor"),
        ("a + e ~ g", r"I\(a \+ b\)"),
        ("a ~ e + strata(g)", r"strata\(\)"),
        ("a ~ e:matched(g)", "multiplies"),
        ("a ~ e + matched()", "Write matched"),
    ],
)
def test_a_model_refuses_what_is_for_another(formula, message):
    with pytest.raises(ValueError, match=message):
        PartiallyLinearRegressor(formula).fit(ROWS)
