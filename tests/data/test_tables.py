"""Tables as people really have them."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_plm import HomoscedasticLinearRegressor, PartiallyLinearRegressor
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm.exceptions import CollinearityWarning

pytestmark = pytest.mark.usefixtures("strict")
FORMULA = "target ~ age + C(sex) + cp + oldpeak + s(thalach)"


@pytest.fixture(params=[Logistic, PartiallyLinearRegressor, HomoscedasticLinearRegressor])
def model(request):
    is_linear = request.param is HomoscedasticLinearRegressor
    return request.param(FORMULA.replace("s(thalach)", "thalach") if is_linear else FORMULA)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("oldpeak", "1,5", "'oldpeak' holds text such as '1,5'"),
        ("age", "12 ", "'age' holds text such as '12 '"),
        ("age", "n/a", "'age' holds text such as 'n/a'"),
        ("thalach", "?", r"'thalach' holds text such as '\?'"),
        ("sex", "?", r"C\(sex\).*'\?'.*missing value"),
        ("cp", "Typical ", "'Typical ' and 'typical'"),
        ("cp", "ｔypical.", "'typical' and 'ｔypical.'"),
        ("cp", " ", "missing value"),
        ("target", "?", r"'target'.*'\?'"),
        ("age", np.inf, "'age' contains infinity"),
        ("target", -np.inf, "'target' contains infinity"),
        ("age", None, r"missing values \(NaN\) in 'age'"),
    ],
)
def test_one_bad_cell_is_named_and_the_table_untouched(heart, model, column, value, message):
    heart[column] = heart[column].astype(object)
    heart.loc[5, column] = value
    before = heart.copy()
    with pytest.raises(ValueError, match=message):
        model.fit(heart)
    pd.testing.assert_frame_equal(heart, before)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["Yes", "no", "yes "], "'Yes' and 'yes '"),
        ([1, 1, 1], "one class only"),
        ([0.1, 0.5, 0.7], "continuous"),
        ([np.nan] * 3, "No row has an observed outcome"),
    ],
)
def test_bad_outcomes(heart, y, message):
    with pytest.raises(ValueError, match=message):
        Logistic("age", missing="drop").fit(heart, y * 101)


@pytest.mark.parametrize(("title", "separator"), [("", ";"), ("Heart data" + "," * 13 + "\n", ",")])
def test_a_file_read_the_wrong_way_says_so(heart, model, title, separator):
    misread = pd.read_csv(io.StringIO(title + heart.to_csv(index=False, sep=separator)))
    with pytest.raises(ValueError, match="wrong separator or header row"):
        model.fit(misread)


def test_y_and_the_formula_must_agree(heart, model):
    with pytest.raises(ValueError, match="y differs from 'target'"):
        model.fit(heart, 1 - heart.target)


def test_empty_rows_and_repeated_index_labels(heart, model):
    expected = model.fit(heart).coef_table().to_numpy()
    untidy = pd.read_csv(io.StringIO(heart.to_csv(index=False) + ("," * 13 + "\n") * 3))
    untidy.index = untidy.index % 7
    with pytest.raises(ValueError, match="wholly empty rows"):
        model.fit(untidy)
    for missing in "drop", "ipw":
        assert_allclose(
            model.set_params(missing=missing).fit(untidy).coef_table(), expected, atol=1e-9
        )


@pytest.mark.parametrize(
    "convert",
    [
        lambda days: pd.Timestamp("2020-01-01") + days,
        lambda days: pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + days,
        lambda days: (pd.Timestamp("2020-01-01") + days).dt.date,
        lambda days: days,
        lambda days: days.astype(object),
    ],
)
def test_time_is_smoothed_as_time(heart, backend, convert):
    model = Logistic(FORMULA, backend=backend)
    expected = model.fit(heart).predict_proba(heart)
    timed = heart.assign(thalach=convert(pd.to_timedelta(heart.thalach, unit="D")))
    assert_allclose(model.fit(timed).predict_proba(timed), expected, atol=1e-7)
    curve = model.smooth_effect("thalach")
    assert curve.thalach.max() - curve.thalach.min() == pd.Timedelta(days=131)
    assert_allclose(
        model.smooth_effect("thalach", at=curve.thalach).effect, curve.effect, atol=1e-6
    )
    with pytest.raises(ValueError, match="now holds integer"):
        model.predict(heart)


def test_collinear_columns_are_named_and_get_no_estimate(heart, model):
    expected = model.fit(heart).predict_interval(heart)
    heart = heart.assign(months=12 * heart.age + 6, constant=0.1)
    with pytest.warns(CollinearityWarning, match="'age', 'months', 'constant'"):
        model.set_params(formula=model.formula + " + months + constant").fit(heart)
    table = model.coef_table()
    assert table.loc[["age", "months", "constant"]].isna().all(axis=None)
    assert table.loc["oldpeak"].notna().all()
    assert model.wald_test("age").pvalue.isna().all()
    assert_allclose(model.predict_interval(heart), expected, atol=1e-3)


@pytest.mark.parametrize("term", ["thalach", "I(thalach ** 2)", "np.log(thalach)"])
def test_linear_term_inside_a_smooth(heart, backend, term):
    with pytest.warns(CollinearityWarning, match=r"thalach.*'s\(thalach\)'"):
        model = Logistic(f"{FORMULA} + {term}", backend=backend).fit(heart)
    assert np.isnan(model.coef_table().se[term])


def test_fewer_rows_than_terms(heart):
    for model in PartiallyLinearRegressor(), HomoscedasticLinearRegressor():
        with pytest.warns(CollinearityWarning, match=r"fewer rows \(4\) than terms \(7\)"):
            model.fit(np.random.default_rng(0).random((4, 6)), [1, 3, 2, 5])
        assert not (model.coef_table().pvalue < 0.05).any()


def test_levels_and_columns_at_predict(heart, model):
    heart = heart.assign(id=[np.nan, {}, "x"] * 101, thalach=heart.thalach.clip(96))
    train = heart[heart.cp != "asymptomatic"]
    expected = model.fit(train).predict(train)
    assert_allclose(model.predict(train[["thalach", "oldpeak", "cp", "sex", "age"]]), expected)
    with pytest.raises(ValueError, match="cp holds the level 'asymptomatic'"):
        model.predict(heart)
    with pytest.raises(ValueError, match="There is 'typical', which differs"):
        model.predict(train.assign(cp="Typical"))
    with pytest.raises(ValueError, match="no column named 'age'"):
        model.predict(train.drop(columns="age"))
    with pytest.raises(ValueError, match="2 columns named 'age'"):
        model.predict(pd.concat([train, train.age], axis=1))
    with pytest.raises(ValueError, match="'age' holds text"):
        model.predict(train.assign(age="old"))
    with pytest.raises(ValueError, match=r"NaN\) in 'age'"):
        model.predict(train.assign(age=np.nan))

    declared = heart.astype({"cp": "category"})
    with pytest.warns(CollinearityWarning, match=r"own: 'cp\[T.asymptomatic\]'\."):
        model.fit(declared.loc[train.index])
    with pytest.warns(CollinearityWarning, match="predictions for 144 of these rows"):
        assert_allclose(model.predict(declared)[train.index], expected, atol=1e-3)
    assert model.wald_test("cp").df.item() == 2


def test_an_array_in_place_of_a_frame_warns(heart):
    model = Logistic().fit(heart[["age", "chol"]], heart.target)
    with pytest.warns(UserWarning, match="valid feature names"):
        found = model.predict_proba(heart[["age", "chol"]].to_numpy())
    assert_allclose(found, model.predict_proba(heart))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sample_weight": -np.ones(303)}, "not negative"),
        ({"sample_weight": np.full(303, np.nan)}, "finite"),
        ({"sample_weight": 0}, "zero for every row"),
        ({"sample_weight": ["1"] * 303}, "must hold numbers"),
        ({"sample_weight": np.ones(5)}, "303 rows"),
        ({"groups": [None, 1, 2] * 101}, "groups has missing"),
        ({"groups": [1] * 303}, "single group"),
        ({"groups": ["a", "a ", "b"] * 101}, "'a' and 'a '"),
    ],
)
def test_bad_weights_and_groups(heart, model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(heart, **arguments)


def test_an_identifier_is_refused_at_once():
    data = pd.DataFrame({"id": [f"patient {i}" for i in range(5000)], "w": np.arange(5000)})
    with pytest.raises(ValueError, match="id has 5,000 levels"):
        Logistic().fit(data, np.arange(5000) % 2)
