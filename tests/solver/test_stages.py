import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning

from sklearn_plm import HomoscedasticLinearRegressor, PartiallyLinearRegressor
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm.datasets import make_confounded, make_logistic
from sklearn_plm.exceptions import CollinearityWarning, PositivityWarning, SeparationWarning

pytestmark = pytest.mark.usefixtures("strict")
FORMULA = "y ~ x1 + x2 + s(w)"
INVERSE_LINKS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda predictor: -np.expm1(-np.exp(predictor)),
}


def draw(rng, predictor):
    return 1 * (rng.random(len(predictor)) < special.expit(predictor))


@pytest.mark.parametrize("link", INVERSE_LINKS)
def test_firths_slopes_maximise_the_penalised_likelihood(link):
    rows, inverse = make_logistic(50, "base", 1), INVERSE_LINKS[link]
    design = np.c_[np.ones(50), rows.x1, rows.x2]

    def objective(coef):
        p, above, below = (inverse(design @ coef + step) for step in (0, 1e-5, -1e-5))
        weights = ((above - below) / 2e-5) ** 2 / (p * (1 - p) + 1e-30)
        penalty = np.linalg.slogdet(design.T * weights @ design)[1]
        return -2 * np.log(np.where(rows.y, p, 1 - p) + 1e-30).sum() - penalty

    best = optimize.minimize(objective, np.zeros(3), method="Nelder-Mead", tol=1e-9).x
    assert_allclose(Logistic("y ~ x1 + x2", link=link).fit(rows).coef_, best[1:], atol=1e-4)


@given(st.tuples(*[st.integers(1, 30)] * 4))
def test_in_a_table_the_adjustment_adds_half_to_each_cell(counts):
    cells = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1]})
    model = Logistic("y ~ x", weight_type="frequency").fit(cells, sample_weight=counts)
    assert_allclose(model.coef_, np.log(np.add(counts, 0.5)) @ [1, -1, -1, 1], atol=1e-5)


def test_the_mean_prediction_is_the_event_rate(backend):
    rows = make_logistic(300, "rare", 0)
    model = Logistic(FORMULA, backend=backend).fit(rows)
    assert model.predict_proba(rows)[:, 1].mean() == pytest.approx(rows.y.mean(), rel=0.005)


def test_auto_adjusts_unless_the_fit_is_to_be_mgcvs(base):
    def slopes(**options):
        return Logistic(FORMULA, **options).fit(base).coef_

    assert_allclose(slopes(), slopes(bias_reduction=True))
    assert_allclose(slopes(partial_out=False), slopes(partial_out=False, bias_reduction=False))
    assert (abs(slopes()) < abs(slopes(bias_reduction=False))).all()
    with pytest.raises(ValueError, match="bias_reduction"):
        slopes(bias_reduction="firth")


@pytest.mark.compiled
def test_many_slopes_are_unbiased_and_cover():
    rng, tables = np.random.default_rng(0), []
    for _ in range(40):
        X = rng.normal(size=(500, 51))
        tables.append(Logistic().fit(X, draw(rng, 0.3 * X[:, :50].sum(1))).coef_table()[1:])
    table = pd.concat(tables)
    assert table.coef.mean() == pytest.approx(0.3, abs=0.015)
    assert 0.935 < np.mean((table.lower < 0.3) & (table.upper > 0.3)) < 0.97


@pytest.mark.compiled
def test_many_smooths_take_few_steps_and_only_the_curves_bend():
    rng = np.random.default_rng(0)
    W = rng.random((3000, 30))
    model = Logistic(smooth_features=list(range(30)))
    edf = model.fit(W, draw(rng, np.sin(6 * W[:, :3]).sum(1))).smooth_table().edf
    assert model.n_iter_ <= 12
    assert edf[:3].min() > 4 > 2 > edf[3:].mean()


@pytest.mark.parametrize("seed", range(3))
def test_targeting_lowers_the_deviance(backend, seed):
    rows = make_confounded(500, 6, 0.5, 0.7, seed)
    plain, targeted = (
        Logistic(FORMULA, backend=backend, partial_out=flag, bias_reduction=False).fit(rows)
        for flag in (False, True)
    )
    assert targeted.deviance_ < plain.deviance_
    squares = np.sum(targeted.residuals(rows, kind="deviance") ** 2)
    assert targeted.deviance_ == pytest.approx(squares, abs=0.1)


@pytest.mark.compiled
@pytest.mark.parametrize("backend", ["spline", "kernel"])
@given(st.integers(0, 10**6))
def test_no_fit_ends_above_its_start(backend, seed):
    for category in CollinearityWarning, SeparationWarning:
        warnings.simplefilter("ignore", category)
    rng = np.random.default_rng(seed)
    a, b, c = rng.lognormal(0, rng.uniform(0.1, 3), (3, 150))
    X = np.c_[a + b + 0.01 * c, rng.random(150) < 0.05, a, (5 * b).round(), np.sqrt(a + b)]
    y = draw(rng, rng.choice([1, 5, 100]) * np.sin(np.log(a) * rng.uniform(0.5, 3)))
    model = Logistic(smooth_features=[2, 3, 4], backend=backend).fit(X, y)
    assert model.deviance_ < 1.02 * 300 * special.entr([y.mean(), 1 - y.mean()]).sum()


def test_a_fit_cut_short_has_one_set_of_coefficients(base):
    with pytest.warns(ConvergenceWarning, match="did not converge in 1 "):
        model = Logistic(FORMULA, max_iter=1).fit(base)
    rise = model.decision_function(base.assign(x1=base.x1 + 1)) - model.decision_function(base)
    assert_allclose(rise, model.coef_[0])


class TestOffsets:
    @pytest.fixture
    def rows(self):
        rng = np.random.default_rng(0)
        rows = make_logistic(1000, "base", 0).assign(t=np.exp(5 * rng.normal(size=1000)))
        return rows.assign(y=rng.poisson(rows.t * np.exp(0.3 * rows.x1)))

    def test_widely_spread_exposures(self, rows):
        model = PartiallyLinearRegressor(FORMULA + " + offset(np.log(t))", family="poisson")
        assert_allclose(model.fit(rows).coef_, [0.3, 0], atol=0.005)

    @pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
    def test_one_without_its_log_is_named(self, rows):
        rows = rows.assign(t=1 + rows.index % 20, y=(1 + rows.index % 20) * (1 + rows.index % 3))
        with pytest.warns(UserWarning, match=r"offset\(np.log\(exposure\)\)"):
            PartiallyLinearRegressor(FORMULA + " + offset(t)", family="poisson").fit(rows)


class TestScaleOfInformation:
    @pytest.mark.compiled
    def test_case_control_weights_keep_the_curve(self, backend):
        rng, found = np.random.default_rng(0), []
        for _ in range(30):
            w = rng.uniform(-2, 2, 30_000)
            y = draw(rng, 0.35 * w**2 - 4.5)
            kept = (y == 1) | (rng.random(len(y)) < 0.02)
            model = Logistic(backend=backend).fit(w[kept, None], y[kept], np.where(y, 1, 50)[kept])
            found.append(model.smooth_effect("x0", at=1.8, reference=0).effect.item())
        assert np.mean(found) == pytest.approx(0.35 * 1.8**2, abs=0.12)

    def test_short_spells_invent_no_dispersion(self):
        rng = np.random.default_rng(0)
        rows = pd.DataFrame({"w": rng.random(4000), "t": rng.exponential(10, 4000).clip(0, 0.5)})
        rows.loc[0, "t"] = 1e-7
        rows["y"] = 1 * (rows.t < 0.5)
        model = PartiallyLinearRegressor("y ~ s(w) + offset(np.log(t))", family="poisson")
        assert model.fit(rows).scale_ == pytest.approx(1, abs=0.05)

    def test_rates_weighted_by_exposure_keep_the_curve(self):
        rng = np.random.default_rng(0)
        w, exposure = rng.random((5000, 1)), rng.beta(0.5, 1, 5000) + 1e-4
        rate = 0.2 * np.exp(np.sin(9 * w[:, 0]))
        y = rng.poisson(rate * exposure) / exposure
        model = PartiallyLinearRegressor(family="poisson").fit(w, y, exposure)
        assert np.std(np.log(model.predict(w) / rate)) < 0.25

    def test_copies_within_clusters_are_no_evidence_of_a_curve(self, base, backend):
        model, copied = Logistic(FORMULA, backend=backend), base.loc[base.index.repeat(10)]
        expected = model.fit(base).smooth_table().edf.item()
        assert model.fit(copied, groups=copied.index).smooth_table().edf.item() < expected + 1
        assert model.fit(copied).smooth_table().edf.item() > expected + 4

    def test_the_scale_of_precision_weights_leaves_the_aic(self, base):
        weights = np.exp(base.x2.to_numpy())
        model = HomoscedasticLinearRegressor("w ~ x1", weight_type="precision")
        errors = model.fit(base, sample_weight=100 * weights).residuals(base)
        variances = np.mean(weights * errors**2) / weights
        expected = np.sum(np.log(2 * np.pi * variances) + errors**2 / variances) + 6
        assert model.aic_ == pytest.approx(expected)


def test_curves_by_group_keep_the_group_adjusted(backend):
    rng = np.random.default_rng(0)
    g = rng.integers(2, size=4000)
    rows = pd.DataFrame({"g": g, "age": rng.normal(55 + 8 * g, 10)})
    model = Logistic("C(g) + s(age, by=C(g))", backend=backend)
    row = model.fit(rows, draw(rng, (rows.age - 60) / 10)).coef_table().iloc[1]
    assert row.lower < 0 < row.upper < 0.3
    gap = model.decision_function(rows.assign(g=1)) - model.decision_function(rows.assign(g=0))
    assert gap.mean() == pytest.approx(row.coef)


@pytest.mark.compiled
def test_aipw_stays_bounded_under_a_steep_propensity():
    for category in PositivityWarning, SeparationWarning:
        warnings.simplefilter("ignore", category)
    rng, model = np.random.default_rng(0), Logistic(FORMULA, missing="aipw")
    for _ in range(150):
        rows = make_logistic(300, "base", rng)
        rows["y"] = rows.y.where(draw(rng, 2.5 * rows.x1) == 1)
        assert abs(model.fit(rows).coef_[0] - 1) < 3
