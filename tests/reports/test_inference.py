import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logit

from sklearn_plm import HomoscedasticLinearRegressor, PartiallyLinearRegressor
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic

pytestmark = pytest.mark.usefixtures("strict")


@pytest.fixture
def model(heart, backend):
    heart["sex"] = 3 + 4 * heart.sex
    return Logistic(
        "target ~ np.log(age) + C(sex) + cp + s(chol) + s(thalach)", backend=backend
    ).fit(heart)


def test_curve_is_that_term_alone_and_centred(heart, model):
    curve = model.smooth_effect("s(chol)", at=heart)
    assert abs(curve.effect.mean()) < 1e-9
    one_patient = heart.iloc[[0] * 303].assign(chol=heart.chol.to_numpy())
    assert np.ptp(model.decision_function(one_patient) - curve.effect) < 1e-9
    linear = np.c_[heart.sex == 7, pd.get_dummies(heart.cp, drop_first=True), np.log(heart.age)]
    assert_allclose(
        model.decision_function(heart).mean(), model.intercept_ + linear.mean(0) @ model.coef_
    )


def test_contrast_of_a_straight_curve_is_the_slopes(heart):
    line = (
        Logistic("target ~ sex + thalach", partial_out=False)
        .fit(heart)
        .odds_ratios(0.9)
        .loc["thalach"]
    )
    curve = Logistic("target ~ sex + s(thalach)", smoothing=1e12, partial_out=False, tol=1e-5).fit(
        heart
    )
    ratios = curve.smooth_odds_ratios("thalach", at=[150, 151], reference=150, confidence_level=0.9)
    assert_allclose(ratios.iloc[:, 1:], [[1, 1, 1], line[:3]], rtol=1e-5)
    # Along a line there is only one direction to be wrong in.
    bands = [curve.smooth_effect("thalach", simultaneous=flag).upper for flag in (False, True)]
    assert_allclose(*bands, atol=0.02)


def test_joint_smooth_takes_points_in_any_form(heart, backend):
    model = Logistic("target ~ s(age, thalach)", backend=backend).fit(heart)
    expected = np.diff(
        model.decision_function(pd.DataFrame({"age": [50, 60], "thalach": [150, 120]}))
    )
    for at in [60, 120], [[60, 120]], {"thalach": 120, "age": 60}:
        assert_allclose(
            model.smooth_effect("s(age, thalach)", at, reference=[50, 150]).effect, expected
        )
    assert len(model.smooth_effect("age")) == 900


def test_interval_of_the_reference_row_is_the_intercepts(base):
    model = Logistic("y ~ x1 + x2").fit(base)
    found = model.predict_interval(pd.DataFrame({"x1": [0], "x2": [0]}, index=["me"]), 0.8)
    assert_allclose(
        logit(found.loc["me"]), model.coef_table(0.8).loc["Intercept", ["coef", "lower", "upper"]]
    )


def test_wald_test_of_a_factor_is_the_analysis_of_variance(heart):
    expected = stats.f_oneway(*(group for _, group in heart.groupby("cp").thalach))
    model = HomoscedasticLinearRegressor("thalach ~ C(cp)").fit(heart)
    for term in None, "cp", list(model.coef_table().index[1:]):
        assert_allclose(model.wald_test(term).iloc[0], [3 * expected.statistic, 3, expected.pvalue])


def test_marginal_effects_by_moving_the_rows(heart, model):
    weights = heart.oldpeak + 1

    def average(**changes):
        return np.average(model.predict_proba(heart.assign(**changes))[:, 1], weights=weights)

    effects = model.marginal_effects(heart, weights).effect
    assert_allclose(effects["sex[T.7]"], average(sex=7) - average(sex=3))
    assert_allclose(effects["cp[T.typical]"], average(cp="typical") - average(cp="asymptomatic"))
    for name in "age", "thalach":
        slope = (
            average(**{name: heart[name] + 1e-3}) - average(**{name: heart[name] - 1e-3})
        ) / 2e-3
        assert_allclose(effects[name], slope, rtol=1e-3)


def test_marginal_effects_of_a_linear_model_are_its_coefficients(heart):
    model = HomoscedasticLinearRegressor("thalach ~ cp + age").fit(heart)
    for rows in heart, heart[:1]:
        effects = model.marginal_effects(rows).drop(columns="kind")
        assert_allclose(effects, model.coef_table()[1:], rtol=1e-6)


def test_residuals(base):
    model = Logistic("y ~ x1 + x2 + s(w)").fit(base)
    p = model.predict_proba(base)[:, 1]
    assert_allclose(model.residuals(base, kind="pearson"), (base.y - p) / np.sqrt(p * (1 - p)))
    quantile = model.residuals(base, kind="quantile")
    assert ((stats.norm.cdf(quantile) > 1 - p) == base.y).all()
    assert stats.kstest(quantile, "norm").pvalue > 0.05
    gaussian = PartiallyLinearRegressor("p ~ x1 + s(w)").fit(base)
    assert_allclose(
        gaussian.residuals(base, kind="quantile") ** 2 * gaussian.scale_,
        gaussian.residuals(base) ** 2,
    )


def notes(formula, data, weights=None, groups=None, **options):
    model = PartiallyLinearRegressor(formula, **options).fit(data, None, weights, groups)
    return " ".join(model.summary().notes)


def test_summary_says_what_needs_attention(base):
    base["y"] = np.sin(15 * base.w) + 0.3 * base.x2
    assert notes("y ~ x1 + s(w)", base) == notes("y ~ x1 + s(w)", base, backend="kernel") == ""
    assert "basis may be too small" in notes("y ~ s(w, k=7)", base)
    assert "bandwidth is too wide" in notes("y ~ s(w)", base, backend="kernel", bandwidth=0.3)
    assert "smoothing is too heavy" in notes("y ~ s(w)", base, smoothing=10)
    assert "s(x2) is close to a straight line" in notes(
        "y ~ s(w) + s(x2)", base.assign(y=base.y + 0.3 * base.x1)
    )
    assert "nearly determine 'near'" in notes(
        "y ~ near + s(w)", base.assign(near=base.w**2 + 0.03 * base.x1)
    )
    assert "A few weights dominate" in notes("y ~ s(w)", base, np.exp(2 * base.x1))
    assert "only 8 groups" in notes("y ~ s(w)", base, groups=base.index % 8, cov_type="cr1")


def test_summary_shows_the_tables_as_text_and_html(model):
    summary, ratio = model.summary(), model.odds_ratios().odds_ratio["C(sex)[T.7]"]
    for text in str(summary), summary._repr_html_():
        assert f"{ratio:.4g}" in text
        assert "s(thalach)" in text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, d: m.coef_table(95), "confidence_level"),
        (lambda m, d: m.smooth_effect("age"), r"one of \['s\(chol\)'"),
        (lambda m, d: m.smooth_effect("chol", at=[[1, 2]]), "at needs a value"),
        (lambda m, d: m.smooth_effect("chol", at=["high"]), "holds text"),
        (lambda m, d: m.smooth_effect("chol", at=np.nan), "NaN"),
        (lambda m, d: m.smooth_effect("chol", reference=[200, 300]), "one point"),
        (lambda m, d: m.wald_test("chol"), "term must be among"),
        (lambda m, d: m.residuals(d, kind="raw"), "kind must be"),
        (lambda m, d: m.score(d.assign(target=2)), "the classes are"),
        (lambda m, d: m.marginal_effects(d, 0), "no complete row"),
        (lambda m, d: m.set_params(link="probit").fit(d).odds_ratios(), "marginal_effects"),
        (lambda m, d: Logistic("target ~ I(age > 50)").fit(d).marginal_effects(d), "'age' enters"),
    ],
)
def test_bad_requests(heart, call, message):
    with pytest.raises(ValueError, match=message):
        call(Logistic("target ~ age + s(chol)").fit(heart), heart)


@pytest.mark.parametrize(
    ("weights", "message"),
    [(np.ones(5), "each of the 303 rows"), (np.arange(303) - 1, "not negative; got -1")],
)
def test_a_score_refuses_bad_weights(heart, weights, message):
    model = Logistic("target ~ age").fit(heart)
    with pytest.raises(ValueError, match=message):
        model.score(heart, sample_weight=weights)
