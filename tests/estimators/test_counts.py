"""Trials, exposures, and the families whose shape is estimated."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from sklearn_plm import DataDrivenScoreTest, ResidualIndependenceTest
from sklearn_plm import PartiallyLinearLogisticRegressor as Classifier
from sklearn_plm import PartiallyLinearRegressor as Regressor
from sklearn_plm._likelihoods import Gamma, NegativeBinomial, Tweedie
from sklearn_plm.exceptions import SeparationWarning
from sklearn_plm.model_selection import observed_scorer
from sklearn_plm.plot import ResidualDisplay

OUTCOMES = {"negative_binomial": "rate", "gamma": "cost", "tweedie": "claims"}
TESTS = [ResidualIndependenceTest, DataDrivenScoreTest]
LOG = sm.families.links.Log()


def make(n, seed=0, interaction=0.0):
    rng = np.random.default_rng(seed)
    w, z, size = rng.random(n), rng.normal(size=n), rng.integers(1, 9, n)
    x = np.sin(6 * w) + rng.normal(size=n)
    mean = np.exp(0.3 * x + 0.5 * np.sin(6 * w) + interaction * x * z)
    count = NegativeBinomial("log", 2.0).draw(mean * size, 1.0, rng)
    cases = rng.binomial(size, mean / (1 + mean))
    outcomes = {
        "count": count,
        "rate": count / size,
        "cases": cases,
        "controls": size - cases,
        "share": cases / size,
        "cost": 500 * Gamma("log").draw(mean, 1.2 / size, rng),
        "claims": 500 * Tweedie("log", 1.4).draw(mean, 4 / size, rng),
    }
    return pd.DataFrame({"x": x, "z": z, "w": w, "size": size, **outcomes})


@pytest.fixture(scope="module")
def rows():
    return make(250)


def precise(family, terms="x + s(w)", **options):
    if family == "binomial":
        return Classifier(f"share ~ {terms}", weight_type="precision", **options)
    outcome = OUTCOMES.get(family, "rate")
    return Regressor(f"{outcome} ~ {terms}", family=family, weight_type="precision", **options)


def assert_same(model, other, rtol=1e-6):
    assert_allclose(model.coef_table(), other.coef_table(), rtol=rtol, atol=1e-9)
    assert_allclose([model.deviance_, model.aic_], [other.deviance_, other.aic_], rtol=rtol)


def assert_like_statsmodels(model, peer):
    table = model.coef_table()
    assert_allclose([table.coef, table.se], [peer.params, peer.bse], rtol=1e-5)
    assert model.deviance_ == pytest.approx(peer.deviance)


class TestTrials:
    @pytest.mark.parametrize("link", ["logit", "cloglog"])
    def test_statsmodels_agrees(self, rows, link):
        formula, options = (
            "cases + controls ~ x + w",
            {"bias_reduction": False, "cov_type": "model"},
        )
        family = sm.families.Binomial(sm.families.links.CLogLog() if link == "cloglog" else None)
        peer = smf.glm(formula, rows, family=family).fit(tol=1e-12)
        assert_like_statsmodels(model := Classifier(formula, link=link, **options).fit(rows), peer)
        assert model.aic_ == pytest.approx(peer.aic)
        assert_allclose(model.residuals(rows, kind="pearson"), peer.resid_pearson, atol=1e-5)
        assert_allclose(model.residuals(rows, kind="deviance"), peer.resid_deviance, atol=1e-5)

    def test_they_are_the_yes_no_rows_that_they_count(self, rows):
        long = rows.loc[rows.index.repeat(rows["size"])]
        long = long.assign(y=long.groupby(level=0).cumcount() < long.cases)
        short = Classifier("cases + controls ~ x + np.sin(6 * w)").fit(rows)
        model = Classifier("y ~ x + np.sin(6 * w)").fit(long)
        assert_allclose(short.coef_table(), model.coef_table(), rtol=1e-4)
        assert short.score(rows) == pytest.approx(model.score(long))

    def test_every_way_to_give_them_is_the_same(self, rows, backend):
        model = Classifier("cases + controls ~ x + s(w)", backend=backend).fit(rows)
        assert_same(precise("binomial", backend=backend).fit(rows, None, rows["size"]), model)
        X, y = rows[["x", "w"]].to_numpy(), rows[["cases", "controls"]].to_numpy()
        assert_same(Classifier(backend=backend).fit(X, y), model)
        assert f" {rows['size'].sum():,}\n" in str(model.summary())

    def test_a_row_with_no_trials_takes_no_part(self, rows):
        model = Classifier("cases + controls ~ x + w")
        padded = pd.concat([rows, rows[:9].assign(cases=0, controls=0)], ignore_index=True)
        assert_same(Classifier(model.formula).fit(padded), model.fit(rows))
        assert np.isnan(model.residuals(padded, kind="quantile")).sum() == 9

    def test_frequency_weights_copy_whole_rows(self, rows):
        copies, formula = 1 + rows.index % 3, "cases + controls ~ x + w"
        model = Classifier(formula, weight_type="frequency").fit(rows, None, copies)
        assert_same(model, Classifier(formula).fit(rows.loc[rows.index.repeat(copies)]), 1e-4)

    def test_dependent_trials_widen_the_intervals(self, rows):
        copied = rows.assign(cases=4 * rows.cases, controls=4 * rows.controls)
        formula = "cases + controls ~ x + s(w)"
        model, plain = Classifier(formula).fit(copied), Classifier(formula).fit(rows)
        assert model.coef_table().se.x == pytest.approx(plain.coef_table().se.x, rel=0.15)
        assert "as much as independent trials allow" in " ".join(str(model.summary()).split())
        assert "independent trials" not in str(plain.summary())
        test = ResidualIndependenceTest(model).fit(copied)
        assert test.pvalue_ > 0.05
        with pytest.raises(ValueError, match="draws independent trials"):
            test.set_params(calibration="bootstrap").fit(copied)

    def test_a_saturated_table_keeps_its_errors(self):
        table = pd.DataFrame({"x": [0, 1], "a": [20, 45], "b": [80, 55]})
        se = Classifier("a + b ~ x", bias_reduction=False).fit(table).coef_table().se.x
        assert se == pytest.approx(np.sqrt(1 / 20 + 1 / 45 + 1 / 80 + 1 / 55))

    def test_cross_validation_and_gaps(self, rows):
        gappy = rows.assign(cases=rows.cases.where(rows.index % 7 > 0))
        model = Classifier("cases + controls ~ x + w", missing="ipw")
        scorer = observed_scorer(lambda model, X, y: model.score(X, y))
        assert (cross_val_score(model, gappy, cv=2, scoring=scorer) > 0.5).all()
        with pytest.raises(ValueError, match="needs the trials of the rows that lack"):
            model.set_params(missing="aipw").fit(gappy)

    def test_outcomes_that_do_not_suit_are_named(self, rows):
        with pytest.raises(ValueError, match=r"'share' is a proportion, but holds 1\.5"):
            precise("binomial").fit(rows.assign(share=1.5), None, rows["size"])
        with pytest.raises(ValueError, match="has no cases"):
            Classifier("cases + controls ~ x").fit(rows.assign(cases=0))


class TestPrecisions:
    @pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
    def test_rates_equal_the_offset_model(self, rows, family, backend):
        model = precise(family, backend=backend).fit(rows, None, rows["size"])
        offset = Regressor(
            "count ~ x + s(w) + offset(np.log(size))", family=family, backend=backend
        )
        assert_same(model, offset.fit(rows), 1e-3 if backend == "kernel" else 1e-6)
        for kind in "pearson", "deviance", "quantile":
            own = model.residuals(rows, None, kind, rows["size"])
            assert_allclose(own, offset.residuals(rows, None, kind), atol=1e-4)

    @pytest.mark.parametrize("family", ["gaussian", "gamma"])
    def test_statsmodels_agrees(self, rows, family):
        law = sm.families.Gamma(LOG) if family == "gamma" else sm.families.Gaussian()
        model = precise(family, "x + w", cov_type="model").fit(rows, None, rows["size"])
        peer = smf.glm(model.formula, rows, family=law, var_weights=rows["size"]).fit(tol=1e-12)
        assert_like_statsmodels(model, peer)
        assert model.scale_ == pytest.approx(peer.scale, rel=1e-5)

    @pytest.mark.compiled
    @pytest.mark.parametrize("family", ["gaussian", "gamma", "tweedie"])
    def test_their_unit_moves_only_the_scale(self, rows, family):
        model, small = (precise(family).fit(rows, None, rows["size"] * c) for c in (1, 1e-9))
        assert_allclose(small.coef_table(), model.coef_table(), rtol=1e-6)
        assert_allclose([small.aic_, small.scale_ * 1e9], [model.aic_, model.scale_])

    @pytest.mark.parametrize("family", ["binomial", *OUTCOMES])
    def test_quantile_residuals_are_normal_and_plotted(self, rows, family):
        model = precise(family).fit(rows, None, rows["size"])
        residuals = model.residuals(rows, None, "quantile", rows["size"])
        assert stats.kstest(residuals, "norm").pvalue > 0.01
        bins = ResidualDisplay.from_estimator(model, rows, sample_weight=rows["size"]).binned
        assert 0.4 < np.std(1.96 * bins.residual / bins.upper) < 1.6
        assert str(pickle.loads(pickle.dumps(model)).summary()) == str(model.summary())

    @pytest.mark.filterwarnings("error")
    @pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
    def test_follow_up_that_ends_with_the_event_is_no_wrong_offset(self, rows, family):
        wait = np.random.default_rng(0).exponential(2 * np.exp(-rows.x / 2))
        lives = rows.assign(event=1 * (wait < 5), years=wait.clip(0, 5))
        Regressor("event ~ x + offset(np.log(years))", family=family).fit(lives)
        with pytest.warns(UserWarning, match="offset is likely on the wrong scale"):
            Regressor("count ~ x + offset(size)", family=family).fit(rows)


class TestShapes:
    def test_theta_is_statsmodels(self, rows):
        model = Regressor("count ~ x + w", family="negative_binomial", cov_type="model").fit(rows)
        peer = smf.negativebinomial(model.formula, rows).fit(disp=0, method="newton")
        assert_allclose([*model.coef_table().coef, 1 / model.theta_], peer.params, rtol=1e-5)
        assert model.aic_ == pytest.approx(peer.aic)
        law = sm.families.NegativeBinomial(alpha=1 / model.theta_)
        assert_like_statsmodels(model, smf.glm(model.formula, rows, family=law).fit(tol=1e-12))
        assert f" {model.theta_:.4g}\n" in str(model.summary())

    def test_the_power_and_scale_maximise_the_likelihood(self, rows):
        model = precise("tweedie", "x + w").fit(rows, None, rows["size"])
        y, mean, claims = rows.claims.to_numpy(), model.predict(rows), np.arange(1, 200)[:, None]

        def log_likelihood(power, scale):
            rate = rows["size"].to_numpy() * mean ** (2 - power) / (scale * (2 - power))
            shape = (2 - power) / (power - 1)
            sums = stats.gamma.logpdf(y + (y == 0), claims * shape, scale=mean / rate / shape)
            logs = special.logsumexp(stats.poisson.logpmf(claims, rate) + sums, axis=0)
            return np.where(y > 0, logs, -rate).sum()

        best = log_likelihood(model.power_, model.scale_)
        assert model.aic_ == pytest.approx(2 * 5 - 2 * best)
        for move, factor in (1e-4, 1), (-1e-4, 1), (0, 1.001), (0, 0.999), (1e-3, 0.994):
            assert log_likelihood(model.power_ + move, model.scale_ * factor) < best

    def test_the_gamma_aic_is_at_the_likeliest_scale(self, rows):
        model = Regressor("cost ~ x + w", family="gamma").fit(rows)
        shape = stats.gamma.fit(rows.cost / model.predict(rows), floc=0)[0]
        best = stats.gamma.logpdf(rows.cost, shape, scale=model.predict(rows) / shape).sum()
        assert model.aic_ == pytest.approx(2 * 4 - 2 * best)

    def test_given_shapes_stay(self, rows):
        laws = sm.families.NegativeBinomial(alpha=0.25), sm.families.Tweedie(LOG, 1.7)
        given = {"family": "negative_binomial", "theta": 4}, {"family": "tweedie", "power": 1.7}
        for law, options in zip(laws, given, strict=True):
            model = Regressor("count ~ x + w", **options).fit(rows)
            peer = smf.glm(model.formula, rows, family=law).fit(tol=1e-12)
            assert_allclose(model.coef_table().coef, peer.params, rtol=1e-5)
        assert model.power_ == 1.7

    @pytest.mark.compiled
    @pytest.mark.parametrize("family", ["gamma", "tweedie"])
    def test_the_outcomes_unit_moves_only_the_intercept(self, rows, family):
        model = Regressor(f"{OUTCOMES[family]} ~ x + s(w)", family=family).fit(rows)
        tiny = Regressor(f"I({OUTCOMES[family]} * 1e-12) ~ x + s(w)", family=family).fit(rows)
        assert_allclose(tiny.coef_table()[1:], model.coef_table()[1:], rtol=1e-5)

    def test_huge_counts_have_the_theta_of_a_gamma_law(self, rows):
        model = Regressor("I(np.round(1e8 * cost)) ~ x + w", family="negative_binomial").fit(rows)
        shape = stats.gamma.fit(1e8 * rows.cost / model.predict(rows), floc=0)[0]
        assert model.theta_ == pytest.approx(shape, rel=1e-4)

    def test_the_theta_of_underdispersed_counts_can_be_passed_back(self, rows):
        model = Regressor("size ~ 1", family="negative_binomial").fit(rows[rows["size"] > 5])
        assert model.theta_ == pytest.approx(1e8)
        assert model.set_params(theta=model.theta_).fit(rows).theta_ == pytest.approx(1e8)

    def test_labels_with_trials_name_their_event(self, rows):
        model = Classifier("I(z > 0) ~ x", weight_type="precision").fit(rows, None, rows["size"])
        assert "I(z > 0) = True (binomial" in str(model.summary())

    def test_poisson_counts_give_the_poisson_fit(self, rows):
        model = Regressor("cases ~ x + size", family="negative_binomial").fit(rows)
        assert_allclose(
            model.coef_, Regressor(model.formula, family="poisson").fit(rows).coef_, 1e-5
        )
        assert 'family="poisson" would do' in str(model.summary())

    @pytest.mark.parametrize("family", ["negative_binomial", "tweedie"])
    def test_a_level_of_zeros_has_a_finite_estimate(self, rows, family):
        rows = rows.assign(g=rows.index < 8, y=rows[OUTCOMES[family]] * (rows.index >= 8))
        with pytest.warns(SeparationWarning, match="'g"):
            assert -9 < Regressor("y ~ g + s(w)", family=family).fit(rows).coef_[0] < -1

    @pytest.mark.compiled
    @pytest.mark.parametrize("missing", ["ipw", "aipw", "impute"])
    @pytest.mark.parametrize("family", OUTCOMES)
    def test_missing_outcomes_leave_the_shape(self, rows, family, missing):
        gappy = rows.assign(
            **{name: rows[name].where(rows.index % 3 > 0) for name in OUTCOMES.values()}
        )
        model = precise(family, missing=missing).fit(gappy, None, rows["size"])
        seen = precise(family, missing="drop").fit(gappy, None, rows["size"])
        assert_allclose(model.coef_table().loc["x"][:2], seen.coef_table().loc["x"][:2], rtol=0.2)
        for name in {"theta_", "power_"} & set(vars(seen)):
            assert getattr(model, name) == pytest.approx(getattr(seen, name), rel=0.1)

    @pytest.mark.parametrize(
        ("options", "outcome", "message"),
        [
            ({"family": "gamma"}, "claims", "'claims' is a positive amount, but holds 0"),
            ({"family": "tweedie"}, "z", "'z' is an amount, but holds -"),
            ({"family": "negative_binomial"}, "z", "'z' is a count, but holds -"),
            ({"family": "gamma", "theta": 2}, "cost", 'theta has no use with family="gamma"'),
            ({"family": "tweedie", "power": 2}, "cost", "power == 2, must be <= 1.99"),
            ({"family": "poisson"}, "cases + controls", "for PartiallyLinearLogisticRegressor"),
        ],
    )
    def test_bad_input_is_named(self, rows, options, outcome, message):
        with pytest.raises(ValueError, match=message):
            Regressor(f"{outcome} ~ x", **options).fit(rows)

    @pytest.mark.parametrize("family", ["poisson", "negative_binomial", "tweedie"])
    def test_an_outcome_that_is_all_zero_is_refused(self, rows, family):
        model, is_zero = Regressor("count ~ x", family=family), rows["count"] == 0
        zeros, gaps = rows[is_zero], rows.assign(count=rows["count"].where(is_zero))
        cases = [
            (zeros, None, "raise"),
            (dd.from_pandas(zeros, 2), None, "raise"),
            (rows, 1.0 * is_zero, "raise"),
            (gaps, None, "aipw"),
        ]
        for X, weights, missing in cases:
            with pytest.raises(ValueError, match=r"'count' is .*, but is zero in every row"):
                model.set_params(missing=missing).fit(X, sample_weight=weights)
        assert (model.fit(rows).residuals(zeros) < 0).all()

    def test_counts_are_no_tweedie_amounts(self, rows):
        counts, amounts = (Regressor(f"{y} ~ x", family="tweedie") for y in ("cases", "claims"))
        assert "lower limit" in str(counts.fit(rows).summary())
        assert "lower limit" not in str(amounts.fit(rows).summary())


@pytest.mark.compiled
@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("family", ["binomial", "poisson", *OUTCOMES])
def test_the_checks_find_a_missing_interaction(family, test):
    for interaction in 0.0, 0.5:
        rows = make(600, 1, interaction)
        found = test(precise(family, "x + z + s(w)")).fit(rows, sample_weight=rows["size"])
        assert found.pvalue_ < 0.001 if interaction else found.pvalue_ > 0.01


@pytest.mark.compiled
@pytest.mark.parametrize("family", OUTCOMES)
def test_the_residual_test_holds_its_level_under_a_fitted_law(family):
    test = ResidualIndependenceTest(precise(family, "x + z + np.sin(6 * w)"))
    samples = (make(200, seed) for seed in range(50))
    blocks = np.array([test.fit(r, sample_weight=r["size"]).table_.pvalue for r in samples]).ravel()
    assert 0.02 < np.mean(blocks < 0.05) < 0.08
    assert stats.kstest(blocks, "uniform").statistic < 0.1


@pytest.mark.parametrize("family", ["binomial", "negative_binomial", "tweedie"])
def test_the_residual_test_uses_a_true_laws_quantiles(rows, family):
    test = ResidualIndependenceTest(precise(family, "x + np.sin(6 * w)"))
    summary = str(test.fit(rows, sample_weight=rows["size"]).summary())
    assert "not rejected" in summary
    assert "mean" not in summary


def test_a_wrong_law_is_not_blamed_on_a_covariate():
    rows = make(1000)
    rows["cost"] = np.exp(0.3 * rows.x + np.random.default_rng(0).normal(0, 1.2, 1000))
    test = ResidualIndependenceTest(Regressor("cost ~ x + w", family="gamma")).fit(rows)
    assert test.pvalue_ > 0.01
    assert "does not follow the model's law" in " ".join(str(test.summary()).split())


@pytest.mark.compiled
@pytest.mark.parametrize("family", ["binomial", "counts", *OUTCOMES])
def test_the_bootstrap_draws_each_row_at_its_precision(rows, family):
    model, weights = Classifier("cases + controls ~ x + np.sin(6 * w)"), None
    if family != "counts":
        model, weights = precise(family, "x + np.sin(6 * w)"), rows["size"]
    test = DataDrivenScoreTest(model, calibration="bootstrap", n_resamples=39, random_state=0)
    plain = DataDrivenScoreTest(model).fit(rows, sample_weight=weights)
    gaps = test.fit(rows, sample_weight=weights).table_.pvalue - plain.table_.pvalue
    assert abs(gaps).mean() < 0.12  # 39 draws err by 0.05, and unrelated p-values by 0.33


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "model", [Regressor("y ~ x", family="poisson"), Classifier("y + size ~ x"), Classifier("y ~ x")]
)
def test_the_bootstrap_survives_draws_with_no_event(rows, model):
    rare = rows.assign(y=1 * (rows.index == 3))  # a third of the draws then have none
    test = DataDrivenScoreTest(model, calibration="bootstrap", n_resamples=19, random_state=0)
    assert test.fit(rare).pvalue_ > 0.05


@pytest.mark.compiled
@pytest.mark.parametrize("family", ["binomial", *OUTCOMES])
def test_intervals_cover(family):
    models = (precise(family).fit(r, None, r["size"]) for r in map(make, [200] * 200, range(200)))
    slopes = pd.DataFrame([model.coef_table().loc["x"] for model in models])
    assert 0.915 <= np.mean((slopes.lower < 0.3) & (slopes.upper > 0.3)) <= 0.985
    assert np.sqrt(np.mean(((slopes.coef - 0.3) / slopes.se) ** 2)) == pytest.approx(1, abs=0.13)


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie"])
def test_a_constant_outcome_converges_to_itself(rows, family):
    model = Regressor("y ~ x + s(w)", family=family).fit(rows.assign(y=1.0))
    assert_allclose(model.predict(rows), 1, rtol=1e-6)


@pytest.mark.compiled
@pytest.mark.parametrize("family", ["binomial", *OUTCOMES])
def test_many_rows_reach_the_exact_fit(family):
    rows = make(50_000)
    model, exact = (precise(family, tol=tol).fit(rows, None, rows["size"]) for tol in (0.01, 1e-5))
    assert abs(model.coef_ - exact.coef_) < 0.02 * exact.coef_table().se.x
    for name, truth in {"theta_": 2, "power_": 1.4}.items():
        assert getattr(model, name, truth) == pytest.approx(truth, rel=0.03)


@pytest.mark.compiled
@pytest.mark.parametrize("family", ["binomial", "tweedie"])
def test_dask_gives_the_same(rows, family):
    lazy = dd.from_pandas(rows, npartitions=2)
    model = precise(family).fit(lazy, None, lazy["size"])
    table = precise(family).fit(rows, None, rows["size"]).coef_table()[["coef", "se"]]
    assert_allclose(model.coef_table()[["coef", "se"]], table, atol=model.tol * table.se.min())


@pytest.mark.compiled
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("family", OUTCOMES)
def test_scikit_learn_accepts_the_family(family):
    check_estimator(Regressor(family=family, weight_type="frequency"))
