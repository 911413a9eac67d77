"""Contrasts, joint tests, terms' contributions and propensities."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

from sklearn_plm import HomoscedasticLinearRegressor as Linear
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm import PartiallyLinearRegressor as Regressor
from sklearn_plm.datasets import make_confounded
from sklearn_plm.exceptions import CollinearityWarning, SeparationWarning

pytestmark = pytest.mark.usefixtures("strict")


def test_covariance_contrasts_and_constraints_are_statsmodels(heart):
    formula = "thalach ~ cp + age + chol"
    model, reference = Linear(formula).fit(heart), smf.ols(formula, heart).fit()
    pd.testing.assert_frame_equal(model.covariance(), reference.cov_params())
    written = ["cp[T.typical] - cp[T.atypical]", "10 * age + chol = -5"]
    expected = reference.t_test(written).summary_frame(alpha=0.1)
    found = model.contrast(written, 0.9)
    assert_allclose(found, expected)
    assert list(found.index) == written
    assert list(model.contrast(", ".join(written)).index) == [
        "-cp[T.atypical] + cp[T.typical]",
        written[1],
    ]
    assert_allclose(model.contrast(np.eye(6)), model.coef_table())
    test = reference.f_test([*written, "chol"])
    assert_allclose(model.wald_test([*written, "chol"]), [[3 * test.fvalue, 3, test.pvalue]])


def test_a_contrast_of_one_rare_level_is_its_row_of_the_table(heart):
    heart["sure"] = heart.target * (heart.age > 68)
    with pytest.warns(SeparationWarning, match="'sure' can.*Firth"):
        model = Logistic("target ~ sure + sex + s(chol)").fit(heart)
    assert_allclose(model.contrast(["sure", "sex"]), model.coef_table()[1:])
    assert_allclose(model.contrast("-2 * sure").lower, -2 * model.coef_table().upper["sure"])
    with pytest.warns(SeparationWarning, match="'sure' can.*infinite"):
        model.set_params(bias_reduction=False).fit(heart)
    with pytest.warns(SeparationWarning, match="no interval for 'sure - sex'"):
        assert model.contrast("sure - sex").se.iloc[0] == np.inf


def test_collinear_columns_have_only_some_contrasts(heart):
    with pytest.warns(CollinearityWarning, match="collinear.*'age', 'months'"):
        model = Linear("thalach ~ age + months + sex").fit(heart.assign(months=12 * heart.age))
    expected = Linear("thalach ~ age + sex").fit(heart)
    assert_allclose(model.contrast("age + 12 * months"), expected.contrast("age"))
    with pytest.warns(CollinearityWarning, match="do not determine 'age'.*'months'"):
        assert model.contrast("age").isna().all(axis=None)
    assert model.covariance().notna().sum().tolist() == [2, 0, 0, 2]


def test_smooths_alone_and_with_slopes(heart, backend):
    model = Logistic("target ~ sex + s(age, by=C(exang)) + s(thalach)", backend=backend).fit(heart)
    model, table = pickle.loads(pickle.dumps(model)), model.smooth_table()
    assert_allclose(model.wald_test("s(thalach)").pvalue, table.pvalue["s(thalach)"])
    both = model.wald_test(["s(thalach)", "sex"]).iloc[0]
    assert both.pvalue < min(table.pvalue["s(thalach)"], model.wald_test("sex").pvalue["sex"])
    assert model.wald_test("s(age, by=C(exang))").df.iloc[0] % 2 == 0


def test_smooths_of_three_values_get_the_analysis_of_variance():
    rng = np.random.default_rng(0)
    w, v = rng.integers(3, size=(2, 200))
    x, z = w + rng.normal(size=(2, 200))
    rows = pd.DataFrame({"w": w, "v": v, "x": x, "z": z, "y": x + (w == 1) + rng.normal(size=200)})
    model = Regressor("y ~ x + z + s(w) + s(v)", cov_type="model", smoothing=0).fit(rows)
    reference = smf.ols("y ~ x + z + C(w) + C(v)", rows).fit()
    dummies = [name for name in reference.params.index if name.startswith("C(")]
    found = model.wald_test(["s(w)", "s(v)", "x - z = 1"]).iloc[0]
    assert_allclose(
        found[:2], [stats.chi2.isf(reference.f_test([*dummies, "x - z = 1"]).pvalue, 5), 5], 1e-4
    )


@pytest.mark.compiled
def test_a_mixed_test_holds_its_level_and_sees_what_the_parts_miss(assert_level):
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(400):
        w, v = rng.random((2, 200))
        x, noise = w + 0.03 * rng.normal(size=200), np.sin(6 * v) + rng.normal(size=200)
        rows = pd.DataFrame({"w": w, "v": v, "x": x, "y": noise + x})
        model = Regressor("y ~ x + s(w) + s(v)").fit(rows)
        tests = ["x = 1", "s(w)"], ["x", "s(w)"], "x"
        pvalues.append([model.wald_test(test).pvalue.iloc[0] for test in tests])
    true, false, alone = np.less(pvalues, 0.05).T
    assert_level(true)
    assert false.mean() > 0.75 > 0.2 > alone.mean()


@pytest.mark.compiled
def test_a_slope_that_can_stand_in_for_a_curve_misleads_no_test_or_band(assert_level):
    rng, found = np.random.default_rng(0), []
    for _ in range(400):
        rows = make_confounded(500, frequency=6, random_state=rng).assign(z=rng.normal(size=500))
        model = Logistic("y ~ x1 + x2 + s(z) + s(w)").fit(rows)
        band = model.smooth_effect("w", at=1 / 12, reference=1 / 4).iloc[0]
        pvalue = model.wald_test(["x1 = 0.5", "s(z)"]).pvalue.iloc[0]
        found.append([not pvalue > 0.05, not band.lower < 2 < band.upper])
    for errors in np.transpose(found):
        assert_level(errors, may_be_lower=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.contrast("age - years"), "Cannot read 'age - years'"),
        (lambda m: m.contrast([1, 2]), "Cannot read"),
        (lambda m: m.contrast("age * sex"), "Cannot read"),
        (lambda m: m.contrast([0, np.nan, 1]), "finite weights"),
        (lambda m: m.wald_test(["age = 1", "age = 2"]), "contradict"),
        (lambda m: m.wald_test([]), "term must be among"),
        (lambda m: m.wald_test(3), "term must be among"),
        (lambda m: m.predict_propensity([[1]]), "no propensity model"),
    ],
)
def test_bad_requests(heart, call, message):
    with pytest.raises(ValueError, match=message):
        call(Linear("chol ~ age + sex").fit(heart))


def test_terms_sum_to_the_predictor(heart, backend):
    heart = heart.assign(band=heart.age // 3, ca=heart.ca.where(heart.index != 1))[::-1]
    formula = "chol ~ ca * sex + C(band) + s(thalach) + offset(np.log(trestbps))"
    model = Regressor(formula, family="poisson", backend=backend, missing="drop").fit(heart)
    terms, slopes = model.predict_terms(heart), model.coef_table().coef
    assert_allclose(np.exp(terms.sum(axis=1, skipna=False)), model.predict(heart))
    terms, heart = terms.dropna(), heart.dropna(subset="ca")
    assert_allclose(terms["ca:sex"], heart.ca * heart.sex * slopes["ca:sex"], atol=1e-12)
    assert_allclose(terms.Intercept, model.intercept_)
    assert_allclose(terms["s(thalach)"], model.smooth_effect("thalach", heart).effect)
    assert_allclose(terms["offset(np.log(trestbps))"], np.log(heart.trestbps))


@pytest.fixture
def gappy(base):
    rng = np.random.default_rng(1)
    base["z"] = rng.normal(size=len(base))
    return base.assign(y=base.y.where(rng.random(len(base)) < special.expit(1 + base.z)))


def test_propensities_are_the_logistic_models(gappy):
    model = Logistic("y ~ x1 + s(w)", missing="aipw", auxiliary_features=["z"]).fit(gappy)
    expected = smf.logit("seen ~ x1 + w + z", gappy.assign(seen=1 * gappy.y.notna())).fit(disp=0)
    found = pickle.loads(pickle.dumps(model)).predict_propensity(gappy[["z", "w", "x1"]])
    assert_allclose(found, expected.predict(), atol=1e-3)
    model.set_params(propensity=LogisticRegression(C=1e6)).fit(gappy)
    assert_allclose(model.predict_propensity(gappy), expected.predict(), atol=0.01)
    assert (model.fit(gappy.dropna()).predict_propensity(gappy) == 1).all()


@pytest.mark.compiled
def test_dask_gives_the_same_answers(gappy):
    gappy["g"] = np.where(gappy.index < 150, "a", "b")
    parts = dd.from_pandas(gappy, npartitions=3)
    model = Logistic("y ~ x1 + s(w) + x1:w", missing="ipw", propensity="s(z)").fit(parts)
    for ask in (
        lambda X: model.compare(X, "x1", [0, 1], by="g", sample_weight=X.p),
        lambda X: model.marginal_effects(X).iloc[:, :-1],
        model.predict_terms,
        model.predict_propensity,
    ):
        assert_allclose(np.asarray(ask(parts)), ask(gappy))
    assert_allclose(model.smooth_effect("w").x1, gappy.x1.mean())
