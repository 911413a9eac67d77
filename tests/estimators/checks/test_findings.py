"""Where a rejection puts the blame, and the shape that it shows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_plm import PartiallyLinearRegressor, ResidualIndependenceTest

RNG = np.random.default_rng
X = RNG(0).normal(size=(2_000, 2))


def test_a_factor_with_many_levels_that_the_model_left_out(Test, sample):
    model, data = sample("gaussian", 1_500)
    codes = RNG(4).integers(0, 150, 1_500)
    data = data.assign(
        g=[f"site {code}" for code in codes], y=data["y"] + RNG(5).normal(size=150)[codes]
    )
    check = Test(model, covariates=["g", "x1"]).fit(data)
    assert check.table_.loc["g", "pvalue"] < 1e-6
    assert "pooled into 100 sets" in check.summary().notes[-1]
    assert set(check.misfit("g")["g"]) == set(data["g"])


def test_pairs_are_formed_among_the_covariates_that_matter(Test):
    rng = RNG(6)
    data = (
        pd.DataFrame(rng.normal(size=(500, 14)))
        .add_prefix("v")
        .assign(g=rng.choice(["a", "b", "c"], 500))
    )
    check = Test().fit(data, rng.normal(data["v12"] + data["v13"] + data["v12"] * data["v13"]))
    assert len(check.table_) == 16 + 45
    assert list(check.misfit()) == ["v12", "v13", "misfit"]
    assert "among the 10 covariates" in str(check.summary())


def test_the_misfit_has_the_shape_and_size_of_the_missing_term(Test):
    rng = RNG(7)
    data = pd.DataFrame(rng.random((3_000, 2)), columns=["a", "b"]).assign(
        rare=rng.random(3_000) < 0.5
    )
    curve = Test().fit(data, rng.normal(0.5 * np.cos(2 * np.pi * data["a"]))).misfit()
    assert_allclose(curve["misfit"], 0.5 * np.cos(2 * np.pi * curve["a"]), atol=0.25)
    check = Test().fit(data, rng.normal(3 * (data["a"] - 0.5) * (data["b"] - 0.5)))
    surface = check.misfit()
    assert np.corrcoef(surface["misfit"], (surface["a"] - 0.5) * (surface["b"] - 0.5))[0, 1] > 0.9
    with pytest.raises(ValueError, match="block must be one of"):
        check.misfit("c")


def test_dates_and_a_column_named_fitted(Test, sample):
    _, data = sample("gaussian")
    data = data.assign(
        day=pd.Timestamp("2020") + pd.to_timedelta(300 * data["w"], "D"), fitted=data["x1"]
    )
    check = Test(PartiallyLinearRegressor("y ~ fitted + s(day)")).fit(data)
    assert check.misfit("day")["day"].dt.year.eq(2020).all()
    assert {"fitted", "<fitted>"} <= set(check.table_.index)


def test_a_wrong_link_is_blamed_on_the_fitted_value(Test):
    X = RNG(8).normal(size=(500, 6))
    check = Test().fit(X, RNG(9).normal(np.exp(X.sum(axis=1) / 4), 0.3))
    assert "wrong link" in check.summary().notes[0]


def test_a_small_basis_is_blamed_and_not_the_link(Test):
    rng = RNG(8)
    data = pd.DataFrame({"w": rng.random(2_000), "x": X[:, 0]})
    data["y"] = rng.normal(data["x"] + 2 * np.sin(25 * data["w"]))
    model = PartiallyLinearRegressor("y ~ x + s(w)", n_basis=6)
    text = Test(model).fit(data).summary().notes[0]
    assert "along w more finely" in text
    assert "link" not in text
    data["y"] = rng.normal(np.exp(data["x"] / 2 + data["w"]))
    assert "basis" not in Test(model).fit(data).summary().notes[0]


def test_a_wild_outcome_does_not_hide_a_misfit_from_the_ranks():
    y = RNG(11).normal(X[:, 0] + 0.3 * X[:, 1] ** 2)
    y[0] = 1e6
    assert ResidualIndependenceTest().fit(X, y).pvalue_ < 1e-6
