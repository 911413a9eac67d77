import numpy as np
import pytest
from scipy import stats

from sklearn_plm._checks.data_driven.order_selection import Selection


@pytest.mark.parametrize("rule", ["S1", "A1", "T1"])
def test_the_law_matches_simulated_normal_components(rule):
    squares, log_n = np.random.default_rng(0).normal(size=(300_000, 6)) ** 2, np.log(40)
    is_large = (rule == "A1") | (rule == "T1") & (squares.max(axis=1) > 2.4 * log_n)
    sums = squares.cumsum(axis=1)
    best = np.argmax(sums - np.where(is_large, 2, log_n)[:, None] * np.arange(6), axis=1)
    statistics = sums[np.arange(len(sums)), best]

    selection = Selection(rule, 2.4, 40)
    for row in range(200):
        assert selection.choose(np.sqrt(squares[row])) == (
            best[row] + 1,
            pytest.approx(statistics[row]),
        )
    for point in 1, 5, 10, 20:
        share = np.mean(statistics > point)
        assert selection.pvalue(point, 6) == pytest.approx(
            share, abs=4 * np.sqrt(share / len(sums))
        )


@pytest.mark.parametrize(
    ("rule", "n", "statistic", "pvalue"),
    [
        ("T1", 300, 6, 0.03331),
        ("T1", 300, 40, 7.53e-6),
        ("T1", 50, 6.82, 0.05),
        ("S1", 50, 6.10, 0.05),
        ("S1", 300, 4.60, 0.05),
        ("T1", 2000, 4.05, 0.05),
        ("A1", 300, 13.67, 0.05),
    ],
)
def test_values_from_direct_convolution(rule, n, statistic, pvalue):
    assert Selection(rule, 2.4, n).pvalue(statistic, 10) == pytest.approx(pvalue, rel=5e-3)


@pytest.mark.parametrize("statistic", [0, 3.0, 200.0])
def test_one_component_is_chi_squared(statistic):
    expected = stats.chi2.sf(statistic, 1)
    assert Selection("T1", 2.4, 300).pvalue(statistic, 1) == pytest.approx(expected, rel=1e-9)


def test_far_tails_approach_that_of_all_the_components():
    selection = Selection("A1", 2.4, 300)
    assert 0.9 < selection.pvalue(200, 10) / stats.chi2.sf(200, 10) < 1.05
    assert selection.pvalue(1e9, 10) == 0
