import pickle

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import cross_val_score
from statsmodels.api import PHReg

from sklearn_plm import PartiallyLinearCoxRegressor as Cox
from sklearn_plm.exceptions import CollinearityWarning, SeparationWarning
from sklearn_plm.plot import CoefficientDisplay, ResidualDisplay, SmoothDisplay

pytestmark = pytest.mark.usefixtures("strict")
LINE, CURVE = "Surv(time, event) ~ x + z", "Surv(time, event) ~ x + z + s(w)"


def make_lives(seed, n=200):
    rng = np.random.default_rng(seed)
    w, z = rng.random(n), rng.normal(size=n)
    x = np.sin(6 * w) + rng.normal(size=n)
    time, end = rng.exponential(np.exp(-0.5 * x - np.sin(6 * w))), rng.exponential(3, n)
    rows = {"x": x, "z": z, "w": w, "site": rng.choice(["a", "b"], n)}
    return pd.DataFrame({**rows, "time": np.minimum(time, end), "event": time < end})


@pytest.fixture
def lives():
    return make_lives(0)


@pytest.fixture
def tied(lives):
    time = np.ceil(10 * lives.time)
    return lives.assign(time=time, start=np.floor(time * lives.z.abs().clip(0, 0.9)) - 0.5)


def test_ties_entry_and_strata_match_statsmodels(tied):
    model = Cox("Surv(start, time, event) ~ x + z + strata(site)").fit(tied)
    options = {"entry": tied.start + 0.5, "strata": tied.site, "ties": "efron"}
    peer = PHReg(tied.time, tied[["x", "z"]], tied.event, **options).fit()
    assert_allclose(model.coef_table()[["coef", "se"]].T, [peer.params, peer.bse], rtol=1e-6)
    assert_allclose([model.deviance_, model.aic_], -2 * peer.llf + np.array([0, 4]))
    assert_allclose(model.hazard_ratios()[["lower", "upper"]], np.exp(peer.conf_int()), rtol=1e-6)
    assert_allclose(pd.Series(model.residuals(tied)).groupby(tied.site).sum(), 0, atol=1e-9)


@pytest.mark.compiled
def test_the_sandwich_is_the_infinitesimal_jackknife(tied):
    groups, model = np.arange(200) // 25, Cox("Surv(start, time, event) ~ x + z", tol=1e-4)
    weights = np.random.default_rng(0).uniform(1, 3, 200)
    centre = model.fit(tied, sample_weight=weights).coef_
    moved = [model.fit(tied, None, weights * (1 + 1e-5 * (groups == g))).coef_ for g in range(8)]
    expected = np.sqrt(np.sum(((moved - centre) / 1e-5) ** 2, axis=0) * 8 / 7 * 199 / 198)
    model.set_params(cov_type="cr1").fit(tied, None, weights, groups)
    assert_allclose(model.coef_table().se, expected, rtol=1e-3)


def test_splitting_rows_or_counting_copies_changes_nothing(tied):
    expected, counts = Cox(LINE).fit(tied), np.arange(200) % 3
    halves = tied.assign(start=0, time=tied.time / 2, event=False), tied.assign(start=tied.time / 2)
    split = Cox("Surv(start, time, event) ~ x + z").fit(pd.concat(halves))
    assert_allclose(split.coef_table(), expected.coef_table(), rtol=1e-6)
    assert_allclose(split.score(pd.concat(halves)), expected.score(tied))
    rounded = tied.assign(time=(tied.time / 10 + 50 * tied.w) - 50 * tied.w)
    assert_allclose(Cox(LINE).fit(rounded).coef_, expected.coef_)

    counted = Cox(LINE, weight_type="frequency").fit(tied, sample_weight=counts)
    repeated = Cox(LINE).fit(tied.loc[tied.index.repeat(counts)])
    assert_allclose(counted.coef_table(), repeated.coef_table(), rtol=1e-6)
    assert_allclose(counted.predict_survival(tied, [3]), repeated.predict_survival(tied, [3]))


def test_survival_curves_are_breslows_without_ties(lives):
    model = Cox(f"{LINE} + strata(site)").fit(lives)
    risk, times = np.exp(model.predict(lives)), [0, *lives.time[:3], 99]
    is_peer = lives.site.to_numpy()[:, None] == lives.site.to_numpy()
    rises = lives.event / ((is_peer & (lives.time.values >= lives.time.values[:, None])) @ risk)
    hazards = is_peer @ (rises.to_numpy()[:, None] * (lives.time.to_numpy()[:, None] <= times))
    model = pickle.loads(pickle.dumps(model))
    assert_allclose(model.predict_survival(lives, times), np.exp(-risk[:, None] * hazards))
    assert_allclose(model.predict(lives.drop(columns="site")).mean(), 0, atol=1e-9)
    centre = lives[["x", "z"]].mean().to_frame().T
    assert_allclose(model.predict_interval(centre), 0, atol=1e-6)
    lazy = model.predict_survival(dd.from_pandas(lives, 2), times)
    assert_allclose(lazy.compute(), model.predict_survival(lives, times))


def test_curves_tables_and_plots(lives, backend):
    model = Cox(CURVE, backend=backend).fit(lives)
    ratio = model.smooth_hazard_ratios("w", [0.26], 0.79).iloc[0]
    assert 1 < ratio.lower < np.exp(2) < ratio.upper
    assert stats.kstest(model.residuals(lives, kind="quantile"), "norm").pvalue > 0.05
    compared = model.compare(lives, "x", [0, 1], scale="ratio")
    assert_allclose(compared[["estimate", "lower", "upper"]], model.hazard_ratios().iloc[:1, :3])
    assert "Hazard ratios" in str(model.summary())
    plt.switch_backend("agg")
    SmoothDisplay.from_estimator(model, lives, reference=0.5)
    assert "Hazard ratio" in plt.gcf().axes[0].get_ylabel()
    CoefficientDisplay.from_estimator(model)
    assert "Hazard ratio" in plt.gcf().axes[0].get_xlabel()
    assert ResidualDisplay.from_estimator(model, lives).against == "Log hazard ratio"
    plt.close("all")


@pytest.mark.compiled
@pytest.mark.parametrize(
    "options",
    [{"smoothing": "cv"}, {"smoothing": "gcv"}, {"backend": "kernel", "bandwidth": "loo"}],
)
def test_other_criteria_find_the_curve(options):
    curve = Cox(CURVE, **options).fit(make_lives(1, 1500)).smooth_effect("w")
    assert np.std(curve.effect - np.sin(6 * curve.w)) < 0.15


@pytest.mark.compiled
def test_one_early_event_in_a_tail_makes_no_curve(lives):
    first = lives.time[lives.event].idxmin()
    lives["v"] = np.where(lives.index == first, 1.3, np.random.default_rng(1).random(200))
    table = Cox(f"{CURVE} + s(v)").fit(lives).smooth_table()
    assert table.pvalue["s(v)"] > 0.01 > 1e-4 > table.pvalue["s(w)"]


@pytest.mark.compiled
def test_arrays_and_scikit_survivals_outcome(lives):
    X, y = lives[["x", "z", "w"]].to_numpy(), lives[["event", "time"]].to_records(index=False)
    assert_allclose(Cox().fit(X, y).coef_, Cox(CURVE).fit(lives).coef_)
    scores = cross_val_score(Cox(), X, y, cv=2)
    assert_allclose(scores, cross_val_score(Cox(CURVE), lives, cv=2))
    assert (scores > 0.7).all()


def test_dropped_rows(lives):
    gaps = lives.assign(
        site=lives.site.mask(lives.index == 0), time=lives.time.mask(lives.index == 1)
    )
    model = Cox(f"{LINE} + strata(site)", missing="drop").fit(gaps)
    assert_allclose(model.coef_, Cox(model.formula).fit(lives[2:]).coef_)
    assert model.score(gaps) == model.score(lives[2:])
    assert np.isnan(model.residuals(gaps)).nonzero()[0].tolist() == [0, 1]
    assert np.isnan(model.predict_survival(gaps, 1)).nonzero()[0].tolist() == [0]


def test_a_level_with_no_events_gets_firths_estimate(lives):
    lives["spared"] = 1 * (~lives.event & (lives.z > 0))
    with pytest.warns(SeparationWarning, match="spared"):
        model = Cox("Surv(time, event) ~ spared + x").fit(lives)
    peer = PHReg(lives.time, lives[["spared", "x"]], lives.event)

    def penalised(coef):
        return peer.loglike(coef) + np.linalg.slogdet(-peer.hessian(coef))[1] / 2

    steps = 0.01 * np.vstack([np.eye(2), -np.eye(2)])
    assert penalised(model.coef_) > max(map(penalised, model.coef_ + steps))


def test_a_covariate_of_the_stratum_has_no_slope(lives):
    lives["size"] = lives.site.map({"a": 0.1, "b": 0.7})
    with pytest.warns(CollinearityWarning, match="size"):
        table = Cox(f"{CURVE} + size + strata(site)").fit(lives).coef_table()
    assert table.loc["size"].isna().all()
    assert_allclose(table[:2], Cox(f"{CURVE} + strata(site)").fit(lives).coef_table(), rtol=0.02)


def test_refusals(lives):
    model = Cox(f"{LINE} + strata(site, z > 0)").fit(lives[(lives.site == "a") | (lives.z > 0)])
    for call, message in [
        (lambda: model.predict_survival(lives, [1]), "No fitted row has site = b and z > 0 = F"),
        (lambda: model.predict_survival(lives, [np.nan]), "times must be"),
        (lambda: model.score(lives.assign(site=None)), "missing values"),
        (lambda: model.score(lives[lives.event][:1]), "concordance is not defined"),
        (lambda: Cox(LINE).fit(dd.from_pandas(lives, 2)), "over Dask partitions"),
        (lambda: Cox(f"{LINE} + re(site)").fit(lives), "cannot take re"),
        (lambda: Cox(LINE, missing="ipw").fit(lives), 'missing="ipw" is not available'),
        (lambda: Cox(LINE, weight_type="precision").fit(lives), "weight_type must be"),
        (lambda: Cox(LINE).fit(lives.assign(event=0)), "no events"),
        (lambda: Cox(f"{LINE} + matched(site)").fit(lives), "is for PartiallyLinearLogistic"),
        (lambda: Cox(f"{LINE} + s(time)").fit(lives), "'time' is also used as a covariate"),
        (lambda: Cox("Surv(time, time * (1 + 1e-14), event) ~ x").fit(lives), "rounding"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.compiled
def test_intervals_cover_when_x_follows_w():
    slopes = pd.DataFrame(Cox(CURVE).fit(make_lives(s)).coef_table().loc["x"] for s in range(300))
    assert 0.92 < ((slopes.lower < 0.5) & (slopes.upper > 0.5)).mean() < 0.98
    assert slopes.se.mean() == pytest.approx(slopes.coef.std(), rel=0.12)


@pytest.mark.compiled
def test_a_warm_start_reaches_the_same_fit():
    lives = make_lives(0, 60_000)
    lives = lives.assign(time=np.ceil(50 * lives.time))
    model, counts = Cox(LINE).fit(lives), np.ones(len(lives))
    assert abs(model.residuals(lives) @ lives[["x", "z"]]).max() < 1e-3
    assert_allclose(Cox(LINE, weight_type="frequency").fit(lives, None, counts).coef_, model.coef_)


@pytest.mark.parametrize("seed", range(4))
def test_a_few_early_events_do_not_throw_the_start_far_off(seed):
    rng = np.random.default_rng(seed)
    weeks = 41 - rng.lognormal(0.3, 1.0, 1000).clip(max=20)
    rows = pd.DataFrame({"w": weeks, "x": rng.normal(size=1000)})
    rows["time"] = weeks + 2 * rng.normal(size=1000)
    assert Cox("Surv(time, time < 36) ~ x + s(w)").fit(rows).n_iter_ < 15
