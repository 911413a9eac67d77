"""Both tests on Cox's model and on matched sets, and the test of proportional hazards."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.frozen import FrozenEstimator
from statsmodels.api import PHReg

from sklearn_plm import DataDrivenScoreTest, ResidualIndependenceTest
from sklearn_plm import PartiallyLinearCoxRegressor as Cox
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic

CHECKS = [ResidualIndependenceTest, DataDrivenScoreTest]
MODELS = [Cox("Surv(time, event) ~ x + z + strata(site)"), Logistic("y ~ x + z + matched(g)")]
DRIFT = "proportional hazards:b"


def make_rows(seed, n=200, product=0.0, drift=0.0):
    rng = np.random.default_rng(seed)
    x, z, b = *rng.normal(size=(2, n)), rng.integers(2, size=n)
    time = (wait := rng.exponential(np.exp(-x - product * x * z))) ** (1 + drift * b)
    end, is_first = rng.exponential(3, n), wait.reshape(-1, 4).argmin(1)[:, None] == range(4)
    rows = {"x": x, "z": z, "b": b, "g": np.arange(n) // 4, "site": np.arange(n) % 3}
    outcomes = {"time": np.minimum(time, end), "event": time < end, "y": is_first.ravel()}
    return pd.DataFrame(rows | outcomes)


def test_a_drift_is_the_score_test_of_a_covariate_that_changes_with_time():
    rows = make_rows(0, 60, drift=2)
    table = DataDrivenScoreTest(model := Cox("Surv(time, event) ~ b + x")).fit(rows).table_
    ends = np.sort(rows.time[rows.event])
    long = rows.merge(pd.DataFrame({"stop": ends, "rank": range(len(ends))}), how="cross")
    long = long[long.stop <= long.time].eval("drift = b * rank")
    is_event = long.event & (long.stop == long.time)
    peer = PHReg(long.stop, long[["b", "x", "drift"]], is_event, strata=long["rank"])
    null = np.append(model.fit(rows).coef_, 0)
    # Its variance is two parts the information, and one part the events' own squares.
    information, columns = -peer.hessian(null), long[["b", "x", "drift"]]
    line = np.append(-np.linalg.solve(information[:2, :2], information[:2, 2]), 1)
    values, risk = columns @ line, np.exp(columns @ null)
    means = (values * risk).groupby(long.stop).sum() / risk.groupby(long.stop).sum()
    seen = np.sum((values[is_event] - long.stop[is_event].map(means)) ** 2)
    expected = (peer.score(null) @ line) ** 2 / ((2 * line @ information @ line + seen) / 3)
    assert table.dimension[DRIFT] == 1
    assert_allclose(table.statistic[DRIFT], expected, rtol=1e-6)


@pytest.mark.parametrize("check", CHECKS)
def test_the_covariate_that_drifts_is_named(check):
    found = check(Cox("Surv(time, event) ~ b + x + s(z)")).fit(make_rows(0, drift=1))
    assert "the effect of b changes with time" in " ".join(found.summary().notes)
    misfit = found.misfit().query("b == 1").misfit
    assert misfit.iloc[0] > 0 > misfit.iloc[-1]


@pytest.mark.parametrize("model", MODELS, ids=["cox", "matched"])
@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.compiled
def test_a_missing_interaction_is_named_in_any_order_of_rows(check, model):
    rows = make_rows(1, product=1.5)
    found = check(model).fit(rows)
    assert "interaction between x and z" in " ".join(found.summary().notes)
    assert_allclose(check(model).fit(rows[::-1]).table_.pvalue, found.table_.pvalue, rtol=1e-4)


@pytest.mark.parametrize("model", MODELS, ids=["cox", "matched"])
@pytest.mark.compiled
def test_held_out_rows(model):
    right = type(model)(model.formula + " + x:z").fit(make_rows(0, product=1.5))
    wrong, new = type(model)(model.formula).fit(make_rows(0, product=1.5)), make_rows(1, 200, 1.5)
    for check in CHECKS:
        assert check(covariates=["x", "z"])(right, new) > check(covariates=["x", "z"])(wrong, new)
        assert check()(right, new) > check()(wrong, new)
    assert DataDrivenScoreTest(FrozenEstimator(wrong)).fit(new).pvalue_ < 0.01
    with pytest.raises(ValueError, match="not drawn"):
        DataDrivenScoreTest(model, calibration="bootstrap").fit(new)


@pytest.mark.parametrize("model", MODELS, ids=["cox", "matched"])
def test_copies_in_a_cluster_or_a_weight_add_no_evidence(model):
    rows = make_rows(2, product=0.7)
    copies = pd.concat([rows.assign(g=rows.g + 50 * k, site=rows.site + 3 * k) for k in range(3)])
    plain = DataDrivenScoreTest(model).fit(rows).table_.statistic["x:z"]
    grouped = DataDrivenScoreTest(model).fit(copies, groups=copies.g % 50)
    weighted = DataDrivenScoreTest(model).fit(rows, sample_weight=10 + rows.g % 2)
    for found in grouped, weighted:
        assert 0.4 < found.table_.statistic["x:z"] / plain < 1.4


@pytest.mark.compiled
@pytest.mark.parametrize("model", MODELS, ids=["cox", "matched"])
def test_pvalues_are_uniform_under_the_model(model):
    tables = [ResidualIndependenceTest(model).fit(make_rows(seed)).table_ for seed in range(100)]
    pvalues = np.array([table.pvalue for table in tables])
    assert min(stats.kstest(block, "uniform").pvalue for block in pvalues.T) > 0.002
    assert 0.02 < np.mean(pvalues < 0.05) < 0.08
