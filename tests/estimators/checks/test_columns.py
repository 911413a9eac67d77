"""The columns that a test scores on, and those that it passes on."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline

from sklearn_plm import HomoscedasticLinearRegressor as Linear
from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(400, 3)), columns=["x", "z", "w"])
Y = pd.Series(RNG.logistic(2 * X["x"] + 2 * X["z"]), name="y")
DATA = X.assign(y=Y)


@pytest.mark.parametrize("gaps", [False, True])
def test_leaving_a_covariate_out_does_not_win_a_search_over_formulas(Test, gaps):
    formulas = ["1", "w", "x + w", "x + z + w"]
    table = X.assign(note=np.where(X["w"] > 1, None, "seen"), v=X["w"].mask(X["w"] > 1))
    search = GridSearchCV(Logistic(), {"formula": formulas}, scoring=Test(), cv=2)
    search.set_params(error_score="raise").fit(table if gaps else X, Y > 0)
    assert search.best_params_["formula"] == formulas[-1]


def test_nor_a_search_over_pipelines(Test):
    choices = [make_column_transformer(("passthrough", list(names))) for names in ("w", "xz")]
    pipeline = Pipeline([("select", choices[0]), ("model", LinearRegression())])
    search = GridSearchCV(pipeline, {"select": choices}, scoring=Test(), cv=2).fit(X, Y)
    assert search.best_index_ == 1


@pytest.mark.parametrize("is_binary", [False, True])
def test_the_outcome_and_its_recodings_are_no_covariates(Test, is_binary):
    y = Y > 0 if is_binary else Y
    model = (Logistic if is_binary else Linear)("x + z").fit(X, y)
    recoded = X.assign(
        y=Y,
        exp=np.exp(-Y),
        square=(y - 0.3) ** 2,
        label=np.where(Y > 0, "yes", "no"),
        date=X["w"].where(Y > 0),
        id=[f"case {row}" for row in range(400)],
        lists=[[row] for row in range(400)],
    )
    if not is_binary:
        recoded["band"] = pd.cut(Y, [-99, -1, 1, 99], labels=["low", "middle", "high"]).astype(str)
    assert Test()(model, recoded, y) == pytest.approx(Test(covariates=list(X))(model, X, y))


def test_nor_are_the_left_of_a_formula_and_auxiliary_features(Test):
    data = X.assign(after=Y + X["w"], a=Y + X["w"] ** 2, before=X["w"])
    model = Linear("I(after - before) ~ x + z", missing="ipw", auxiliary_features=["a"]).fit(data)
    assert Test()(model, data) == pytest.approx(Test(covariates=list(X))(model, data))
    with pytest.raises(ValueError, match="holds the outcome, 'y'"):
        Test(Linear("np.exp(y / 9) ~ x"), covariates=["x", "y"]).fit(DATA)


def test_dask_input_is_scored_on_the_same_columns(Test):
    frames = pytest.importorskip("dask.dataframe")
    model, data = Linear("y ~ x").fit(DATA), DATA.assign(exp=np.exp(Y))
    assert Test()(model, frames.from_pandas(data, 2)) == pytest.approx(Test()(model, data))


def test_texts_are_scored_on_what_the_model_sees(Test):
    texts = ["good " * (row % 3) + "bad " * (row % 5) for row in range(400)]
    model = make_pipeline(CountVectorizer(), LinearRegression()).fit(texts, Y)
    assert Test()(model, texts, Y) == pytest.approx(Test()(model[1], model[0].transform(texts), Y))


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_names_stay_with_their_columns(Test, output):
    frame = (
        (lambda data: pl.DataFrame(data.to_dict("list"))) if output == "polars" else pd.DataFrame
    )
    step = Test(Linear("y ~ x + z")).set_output(transform=output).fit(frame(DATA[list("xyzw")]))
    for names in "yxzw", "xzw":
        given = frame(DATA[list(names)])
        found = step.transform(given)
        assert list(given.columns) == list(names)
        assert "".join(found.columns) == (
            "xzw" if (names, output) == ("xzw", "default") else "xyzw"
        )
        assert all(np.array_equal(found[name], DATA[name]) for name in names)


def test_set_output_does_not_rename_the_callers_columns(Test):
    unnamed = pd.DataFrame(X.to_numpy())
    Test().set_output(transform="pandas").fit_transform(unnamed, Y)
    assert list(unnamed) == [0, 1, 2]
