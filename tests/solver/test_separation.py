import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import expit

from sklearn_plm import PartiallyLinearLogisticRegressor as Logistic
from sklearn_plm import PartiallyLinearRegressor
from sklearn_plm.datasets import make_logistic
from sklearn_plm.exceptions import CollinearityWarning, SeparationWarning

pytestmark = pytest.mark.usefixtures("strict")
FORMULA = "y ~ x1 + x2 + s(w)"


@pytest.fixture
def model(backend):
    return Logistic(FORMULA, backend=backend)


@pytest.fixture
def rare(base):
    return base.assign(rare=1 * base.index.isin(base.index[base.y == 1][:6]))


@pytest.mark.parametrize("weighted", [False, True])
def test_a_separated_dummy_is_finite_and_named(rare, model, weighted):
    with pytest.warns(SeparationWarning, match="Separation: 'rare' can.*Firth"):
        model.set_params(formula=FORMULA + " + rare").fit(rare, None, 1 + weighted * rare.w)
    row = model.coef_table().loc["rare"]
    assert 1 < row.coef < 4
    assert 1.2 < row.se < (4 if weighted else 2)
    assert row.upper - row.coef > 1.5 * (row.coef - row.lower)
    assert "Firth's adjustment" in model.summary().facts["Method"]


def test_without_the_adjustment_its_interval_is_infinite(rare, model):
    with pytest.warns(SeparationWarning, match="'rare' can.*infinite"):
        model.set_params(formula=FORMULA + " + rare", bias_reduction=False).fit(rare)
    table = model.coef_table()
    assert list(table.loc["rare", ["lower", "upper"]]) == [-np.inf, np.inf]
    assert np.isfinite(table.drop("rare")).all(axis=None)
    band = model.predict_interval(rare[rare.rare == 1])
    assert (band["mean"] > 0.99).all()
    assert (band.lower < 0.5).all()


def test_the_far_limit_is_the_profile_penalised_likelihoods():
    x, y = np.arange(300) < 20, (np.arange(300) >= 20) & (np.arange(300) % 3 == 0)
    design = np.c_[np.ones(300), x]

    def objective(*coef):
        p = expit(design @ coef)
        information = design.T * (p * (1 - p)) @ design
        return -2 * np.log(np.where(y, p, 1 - p)).sum() - np.linalg.slogdet(information)[1]

    def profile(slope):
        return optimize.minimize_scalar(objective, (-1, 0), args=(slope,)).fun

    with pytest.warns(SeparationWarning, match=r"'x\[T.True\]' can"):
        row = Logistic("x").fit(pd.DataFrame({"x": x}), y).coef_table().iloc[1]
    limit = optimize.brentq(lambda b: profile(b) - profile(row.coef) - 3.841, -15, row.coef)
    assert row.lower == pytest.approx(limit, abs=0.15)


@pytest.mark.compiled
def test_a_rare_levels_interval_covers(assert_level):
    warnings.simplefilter("ignore", SeparationWarning)
    rng = np.random.default_rng(0)

    def is_missed(effect):
        X = np.c_[np.arange(200) < 12, rng.normal(size=200), rng.random(200)]
        y = rng.random(200) < expit(X @ [effect, 1, 1] - 1)
        row = Logistic().fit(X, y).coef_table().iloc[1]
        return not row.lower < effect < row.upper

    for effect in -2, -6:
        assert_level([is_missed(effect) for _ in range(400)], may_be_lower=True)


def test_a_separated_reference_level(base, model):
    base["g"] = np.where(base.index < 30, "a", np.where(base.index % 2, "b", "c"))
    base.loc[base.g == "a", "y"] = 0
    with pytest.warns(SeparationWarning, match=r"'g\[T.b\]', 'g\[T.c\]'"):
        model.set_params(formula=FORMULA + " + g", bias_reduction=False).fit(base)
    assert list(np.isinf(model.coef_table().se)) == [True, True, True, False, False]


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("n", "n_eventless"), [(3000, 300), (3000, 3), (100_000, 6), (100_000, 9000)]
)
@pytest.mark.parametrize("level", [0, 4])
def test_it_is_found_among_rare_events_and_many_rows(model, n, n_eventless, level):
    data = make_logistic(n, "rare", level)
    data["g"] = np.where(data.index < n_eventless, level, 1 + data.index % 3)
    data.loc[data.g == level, "y"] = 0
    with pytest.warns(SeparationWarning, match=r"C\(g\)") as caught:
        model.set_params(formula=FORMULA + " + C(g)").fit(data)
    assert str(caught[0].message).count("C(g)") == (1 if level else 3)
    assert (model.coef_table().se < 2).all()


@pytest.mark.parametrize("bias_reduction", [True, False])
@pytest.mark.parametrize(("column", "name"), [("x1", "'x1'"), ("w", r"'s\(w\)'")])
def test_complete_separation(base, model, column, name, bias_reduction):
    base["y"] = base[column] > base[column].median()
    with pytest.warns(SeparationWarning, match=f"Separation: {name} can"):
        model.set_params(bias_reduction=bias_reduction).fit(base)
    assert (np.isfinite(model.coef_table().se) == bias_reduction).all()
    assert model.score(base) > 0.99
    assert "Separation" in str(model.summary())


def test_it_is_found_beside_a_column_that_a_smooth_determines(rare, model):
    model.set_params(formula=FORMULA + " + I(w ** 2) + rare")
    with (
        pytest.warns(CollinearityWarning, match=r"collinear.*I\(w \*\* 2\)"),
        pytest.warns(SeparationWarning, match="rare"),
    ):
        model.fit(rare)


def test_a_level_with_no_counts_gains_half_of_one():
    rows = pd.DataFrame({"g": ["a"] * 40 + ["b"] * 10, "y": [1, 2, 3, 2] * 10 + [0] * 10})
    with pytest.warns(SeparationWarning, match=r"g\[T.b\]"):
        model = PartiallyLinearRegressor("y ~ g", family="poisson", cov_type="model").fit(rows)
    assert_allclose(model.coef_, np.log((0.5 / 10) / (80.5 / 40)), rtol=1e-5)


@pytest.mark.parametrize("link", ["logit", "probit"])
@given(st.integers(0, 10**6))
def test_it_is_reported_exactly_when_a_linear_programme_finds_it(link, seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(24, 2)).round(1), np.arange(24) < 3]
    y = np.r_[rng.random(22) < expit(X[:22] @ [3, -2, 0]), True, False]
    signed = np.c_[np.ones(24), X] * (2 * y - 1)[:, None]
    best = optimize.linprog(-signed.sum(0), -signed, np.zeros(24), bounds=(-1, 1))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SeparationWarning)
        Logistic(smooth_features=[], link=link).fit(X, y)
    assert bool(caught) == (-best.fun > 1e-7)
