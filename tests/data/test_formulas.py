import pickle

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone

from sklearn_plm import HomoscedasticLinearRegressor as Linear
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm import PartiallyLinearRegressor
from sklearn_plm.datasets import make_logistic

pytestmark = pytest.mark.usefixtures("strict")


@pytest.mark.parametrize(
    "right",
    [
        "age + C(sex) + cp",
        "0 + cp + age",
        "age * cp * C(sex)",
        "cp:slope:age + cp:C(sex)",
        "C(cp, Sum) + C(slope, Treatment('flat')) + C(restecg, Poly)",
        "C(cp, levels=['typical', 'atypical', 'nonanginal', 'asymptomatic'])",
        "C(slope, [[1, 0], [0, 2], [-1, 1]])",
        "C(age // 3) + C(age > 50):chol",
        "center(age) + standardize(np.log(chol))",
        "bs(center(age), df=5):C(sex)",
        "cr(age, df=4, constraints='center') + cc(chol, df=3, constraints='center')",
        "0 + te(cr(age, df=3), cr(chol, df=3))",
        "I(age > 50) + I(cp == 'typical') + I(abs(oldpeak) ** 2) + Q('chol') + old",
        "I((age - 50).abs()) + chol.clip(upper=300) + I(cp.str.len() > 9) + I(cp > 'b')",
        "I(cp.isin(['typical', 'atypical'])) + I(slope.map({'flat': 1}).fillna(0))",
        "(age + chol + oldpeak) ** 2 - age:chol",
        "(cp + slope) / age + (chol + oldpeak) : (sex + fbs) + 0 + 1",
        "-1 + age * (chol + oldpeak) + age",
        "1",
    ],
)
def test_columns_are_patsys_and_survive_a_pickle(heart, right):
    heart["old"] = heart.age > 60
    design = patsy.dmatrix(right, heart, return_type="dataframe")
    coef = np.linalg.lstsq(design, heart.thalach)[0]
    model = pickle.loads(pickle.dumps(Linear(f"thalach ~ {right}").fit(heart)))
    assert list(model.coef_table().index) == list(design)
    assert_allclose(model.coef_table().coef, coef, rtol=1e-6)
    assert_allclose(model.predict(heart.iloc[[7]]), design.iloc[[7]] @ coef)


def test_every_container_gives_the_same_model(heart, backend):
    columns = ["age", "sex", "chol", "thalach"]
    formula = "target ~ age + C(sex) + chol + s(thalach)"
    expected = Logistic(formula, backend=backend).fit(heart).predict_proba(heart)
    as_dict = heart[[*columns, "target"]].to_dict("list")
    cases = [
        ({"formula": formula}, pl.DataFrame(as_dict), None),
        ({"formula": formula}, as_dict, None),
        ({"formula": formula}, heart, heart.target.astype(bool)),
        ({"formula": "x0 + x1 + x2 + s(x3)"}, heart[columns].to_numpy(), heart.target),
        ({}, heart[columns].to_numpy().tolist(), heart.target.tolist()),
        ({}, pd.DataFrame(heart[columns].to_numpy()), pl.Series(as_dict["target"])),
        ({}, heart[columns].astype(object), heart.target),
        ({"smooth_features": "thalach"}, heart[columns[::-1]], heart.target),
        (
            {"smooth_features": [-1]},
            heart[columns].assign(sex=heart.sex.map(["f", "m"].__getitem__)),
            heart.target,
        ),
    ]
    for options, X, y in cases:
        assert_allclose(
            Logistic(backend=backend, **options).fit(X, y).predict_proba(X), expected, atol=1e-7
        )


@pytest.mark.parametrize(
    "dtype", [pl.String, pl.Categorical, pl.Enum(["downsloping", "flat", "upsloping"])]
)
def test_polars_text(heart, dtype):
    frame = pl.DataFrame(heart[["slope", "thalach"]].to_dict("list")).cast({"slope": dtype})
    tables = [Linear("thalach ~ slope").fit(data).coef_table() for data in (frame, heart)]
    pd.testing.assert_frame_equal(*tables)


def test_without_a_formula_coefficients_follow_the_columns(heart):
    model = Linear().fit(heart[["age", "slope", "chol"]], heart.thalach)
    assert list(model.coef_table().index[1:]) == [
        "age",
        "slope[T.flat]",
        "slope[T.upsloping]",
        "chol",
    ]


def test_outcome_may_be_an_expression(heart):
    heart.loc[:9, "chol"] = np.nan
    logged = Linear("np.log(chol) ~ age", missing="drop").fit(heart)
    assert_allclose(logged.coef_, np.polyfit(heart.age[10:], np.log(heart.chol[10:]), 1)[0])
    high = Logistic("I(chol > 240) ~ age", missing="drop").fit(heart)
    assert_allclose(high.coef_, Logistic("age").fit(heart[10:], heart.chol[10:] > 240).coef_)


@pytest.mark.parametrize("name", ["max hr", "âge.1", "C", "s", "np", "a'b\")", "<b>$x$"])
def test_awkward_names_stay_text(heart, name):
    data = heart.rename(columns={"thalach": name})
    expected = Logistic("target ~ C(sex) + np.log(age) + s(thalach)").fit(heart)
    model = Logistic(f"target ~ C(sex) + np.log(age) + s(Q({name!r}))").fit(data)
    assert_allclose(model.coef_, expected.coef_)
    assert model.smooth_effect(name).columns[0] == name
    direct = Logistic(smooth_features=[name]).fit(data[[name, "age"]], data.target)
    assert list(direct.smooth_table().index) == [f"s({name})"]
    assert "<b>" not in direct.summary()._repr_html_()


def test_by_factor_is_a_curve_for_each_level(base, backend):
    base["g"] = np.where(base.index % 2, "a", "b")
    truth = np.where(base.g == "a", np.sin(6 * base.w), 2 + base.w)
    base["y"] = truth + 0.1 * base.x1
    model = PartiallyLinearRegressor("y ~ s(w, by=g)", backend=backend).fit(base)
    assert np.std(model.predict(base) - truth) < 0.035
    assert list(model.coef_table().index) == ["Intercept", "g[T.b]"]
    gap = model.predict(base.assign(g="b")) - model.predict(base.assign(g="a"))
    assert_allclose(model.coef_, gap.mean())
    assert list(model.smooth_table().edf[:2] > 4) == [True, False]
    assert list(model.smooth_effect("w", at=[0.5]).g) == ["a", "b"]
    assert list(model.smooth_effect("s(w, by=g)[b]", at=[0.5]).g) == ["b"]


@pytest.mark.parametrize("linear", ["", "x1 +"])
def test_by_number_is_a_varying_coefficient(base, backend, linear):
    base["y"] = base.x1 * (2 + np.sin(5 * base.w)) + 0.1 * base.x2
    model = PartiallyLinearRegressor(f"y ~ {linear} s(w, by=x1)", backend=backend).fit(base)
    curve = model.smooth_effect("w", at=np.linspace(0.1, 0.9, 9))
    assert_allclose(curve.effect + model.coef_.sum(), 2 + np.sin(5 * curve.w), atol=0.06)
    expected, tiny = model.predict(base), base.assign(x1=base.x1 * 1e-8)
    assert_allclose(model.fit(tiny).predict(tiny), expected, atol=1e-6)


def test_cyclic_smooth_wraps_around(base, backend):
    base["y"] = np.sin(2 * np.pi * base.w) + 0.1 * base.x1
    options = {"backend": backend, "adaptive_bandwidth": backend == "kernel"}
    model = PartiallyLinearRegressor("y ~ s(hour, period=24)", **options).fit(
        base.assign(hour=24 * base.w)
    )
    hours = np.array([1e-9, -1e-9, 6, 30, -18])
    found = model.predict(pd.DataFrame({"hour": hours}))
    assert_allclose(found, np.sin(np.pi * hours / 12), atol=0.06)
    assert_allclose(found[[0, 2, 2]], found[[1, 3, 4]], atol=1e-6)
    assert model.smooth_effect("hour").hour.max() == 24


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("target ~ Age", "There is 'age', which differs by letter case"),
        ("target ~ weight", "no such column"),
        ("outcome ~ age", "'outcome'"),
        ("target ~ .", "List each term"),
        ("target ~ . - age", "dot does not stand for"),
        ("target ~ age + age**2", r"I\(x\*\*2\)"),
        ("target ~ age + age^2", r"I\(x\*\*2\)"),
        ("target ~ I(age^2 + 1)", r"I\(x\*\*2\)"),
        ("target ~ (age + chol)^2", r"\(a \+ b \+ c\)\*\*2"),
        ("target ~ age*age", r"age\*age is just age"),
        ("target ~ age - chol", r"removes chol.*I\(a - b\)"),
        ("target ~ age/10", r"I\(age/10\)"),
        ("target ~ age + 2", "2 is a number"),
        ("target ~ age ~ chol", "only one ~"),
        ("1 ~ age", "one outcome"),
        ("target ~ age + (1|cp)", "random effect.*Write re"),
        ("target ~ (1 + age || cp)", "random effect"),
        ("cbind(target, 1 - target) ~ age", "counts out of trials"),
        ("target ~ factor(sex)", r"Write C\(g\)"),
        ("target ~ as.factor(sex)", r"Write C\(g\)"),
        ("target ~ I(sex == TRUE)", "Write True"),
        ("target ~ mine(age)", "namespace="),
        ("target ~ I(age > limit)", "namespace="),
        ("target ~ I(cp.dt.month)", "pandas.to_datetime"),
        ("target ~ I(age.rank())", "depends on the other rows"),
        ("target ~ pd.cut(age, 3)", "depends on the other rows"),
        ("target ~ age.where(age != 50, age.mean())", "depends on the other rows"),
        ("target ~ age +", "Cannot read the formula"),
        ("target + sex + cp ~ age", "at most one outcome"),
        ("center(target) ~ age", "differ between folds"),
        ("age + chol", "requires y"),
        ("target ~ target + age", "also used as a covariate"),
        ("target ~ 0 + age + s(chol)", "intercept"),
        ("target ~ s(age):sex", "by=g"),
        ("target ~ I(s(age))", "a term of its own"),
        ("target ~ log(age)", "np.log"),
        ("target ~ np.log(oldpeak)", "infinite where oldpeak = 0.0"),
        ("target ~ np.log(cp)", "'cp' holds text"),
        ("target ~ np.nothing(age)", "Cannot evaluate"),
        ("target ~ bs(age, df=1)", "Cannot evaluate"),
        ("target ~ I(age - age.mean())", "depends on the other rows"),
        ("target ~ I(age > np.median(age))", "depends on the other rows"),
        ("target ~ I(age / age.std())", "depends on the other rows"),
        ("target ~ I(age.sum())", "one value for each row"),
        ("target ~ C(np.log(oldpeak - 1))", "is NaN for some rows"),
        ("target ~ C(cp, Treatment('other'))", "Cannot code"),
        ("target ~ C(cp, levels=['typical'])", "level 'asymptomatic'"),
        ("target ~ C(0 * age)", "single level"),
        ("target ~ C(chol):C(age)", "limit is 4,000"),
        ("target ~ s(cp)", "'cp' holds text"),
        ("target ~ s(C(sex))", "is categorical"),
        ("target ~ s(bs(age, df=4))", "several columns"),
        ("target ~ s(chol, by=bs(age, df=4))", "several columns"),
        ("target ~ s()", "needs one covariate"),
        ("target ~ s(age) + s(age, k=5)", "more than once"),
        ("target ~ s(age, chol, thalach, oldpeak)", "at most 3"),
        ("target ~ s(age, bs='cr')", "no option bs"),
        ("target ~ s(age, knots=3)", "An option of s"),
        ("target ~ s(age, k=size)", "Cannot read k=size"),
        ("target ~ s(age, k=10**6)", r"k in s\(age\)"),
        ("target ~ s(age, degree=1, penalty=2)", r"penalty in s\(age\)"),
        ("target ~ s(age, period=0)", "period in"),
        ("target ~ s(age, monotone='up')", "monotone in"),
        ("target ~ s(age, chol, period=3)", "only in one covariate"),
    ],
)
def test_bad_formulas_name_the_cause(heart, formula, message):
    with pytest.raises(ValueError, match=message):
        Logistic(formula).fit(heart)


def test_a_formula_of_many_terms():
    names = [f"v{i}" for i in range(500)]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(520, 500)), columns=names)
    y, total = X @ np.arange(500), " + ".join(names)
    assert_allclose(Linear(total).fit(X, y).coef_, np.arange(500), atol=1e-6)
    assert_allclose(Linear(f"I({total})").fit(X, X.sum(axis=1)).coef_, 1)


def test_namespace_is_cloned_and_pickled(heart):
    namespace = {"knot": 55, "limit": 240, "size": 5, "squash": expit, "age": "a column wins"}
    written = "I(chol > {}) ~ np.maximum(age - {}, 0) + center({}) + s(thalach, k={})"
    model = Logistic(
        written.format("limit", "knot", "squash(oldpeak)", "size"), namespace=namespace
    )
    model = pickle.loads(pickle.dumps(clone(model).fit(heart)))
    expected = Logistic(written.format(240, 55, "1 / (1 + np.exp(-oldpeak))", 5)).fit(heart)
    model.namespace["limit"] = model.namespace["knot"] = 0
    assert_allclose(model.predict_proba(heart), expected.predict_proba(heart))
    assert model.score(heart) == expected.score(heart)


@pytest.mark.parametrize(
    ("namespace", "message"),
    [
        ({"lib": np}, "the module 'lib'"),
        ({"s": 1}, "cannot use as a name"),
        (["z"], "must be a dict"),
        ({"z": np.arange(303)}, "depends on the other rows"),
    ],
)
def test_bad_namespaces(heart, namespace, message):
    with pytest.raises(ValueError, match=message):
        Logistic("target ~ I(age + z)", namespace=namespace).fit(heart)


def test_an_ordered_factor_keeps_its_order_on_new_rows(heart):
    order = ["upsloping", "flat", "downsloping"]
    graded = heart.astype({"slope": pd.CategoricalDtype(order, ordered=True)})
    model = Linear("chol ~ I(slope > 'flat')").fit(graded)
    means = heart.chol.groupby(heart.slope == "downsloping").transform("mean")
    for table in graded, heart, heart.astype({"slope": "category"}):
        assert_allclose(model.predict(table), means)
    with pytest.raises(ValueError, match="categories must be ordered"):
        model.fit(table)


def test_dates_are_days_in_arithmetic_and_dates_elsewhere(heart):
    heart["day"] = pd.Timestamp("1970-01-01") + pd.to_timedelta(heart.age, "D")
    heart["start"] = pd.Timestamp("1970-01-11")
    for timed, counted in [
        ("np.log(day)", "np.log(age)"),
        ("I((day - start).dt.days)", "age"),
        ("I(day - pd.Timestamp('1970-01-05'))", "age"),
        ("I(day > '1970-02-20')", "I(age > 50)"),
    ]:
        assert_allclose(*(Linear(f"chol ~ {term}").fit(heart).coef_ for term in (timed, counted)))


def test_names_from_r_and_in_any_unicode_form(heart):
    renamed = heart.rename(columns={"age": "Patient.Age", "sex": "se\u0301x"})
    found = Linear("chol ~ Patient.Age + séx").fit(renamed)
    assert_allclose(found.coef_, Linear("chol ~ age + sex").fit(heart).coef_)


def test_clip_takes_numpys_keywords_too(heart):
    hinges = (
        Linear(f"chol ~ I((age - 50).clip({name}=0))").fit(heart) for name in ("min", "lower")
    )
    assert_allclose(*(model.coef_ for model in hinges))


def test_te_of_plain_columns_is_not_taken_for_a_joint_smooth(base):
    with pytest.raises(ValueError, match=r"te\(x1, w\) would be a plain product"):
        Logistic("y ~ te(x1, w)").fit(base)
    assert len(Linear("y ~ te(cr(x1, df=3), cr(w, df=3)) - 1").fit(base).coef_) == 9


@pytest.mark.parametrize("name", ["groups", "sample_weight"])
def test_a_column_name_is_not_taken_for_its_values(base, name):
    with pytest.raises(ValueError, match=rf"{name} takes a value for each row, such as X\['w'\]"):
        Logistic("y ~ x1").fit(base, **{name: "w"})


@pytest.mark.compiled
def test_the_slope_beside_a_varying_one_is_its_average_weighted_by_the_square(backend):
    data = make_logistic(70_000, "scale", 0)
    model = Logistic("y ~ x1 + x2 + s(w) + s(w, by=x1)", backend=backend).fit(data)
    departure = model.smooth_effect("s(w, by=x1)", at=data.w).effect
    assert np.average(departure, weights=data.x1**2) == pytest.approx(0, abs=1e-6)
    assert np.ptp(departure) > 1
