"""The sandwich and its degrees of freedom, against their definitions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_plm import HomoscedasticLinearRegressor as Linear
from sklearn_plm import PartiallyLinearRegressor as Regressor
from sklearn_plm._inference.contrasts import Contrasts
from sklearn_plm._reports.tables import critical_value, each_coefficient


def clustered(seed, sizes):
    rng = np.random.default_rng(seed)
    g = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    (x, noise), (z, shared) = rng.normal(size=(2, len(g))), rng.normal(size=(2, len(sizes)))[:, g]
    return pd.DataFrame({"g": g, "x": x, "z": z, "w": rng.random(len(g)), "y": noise + shared})


def by_definition(design, y, groups, tested):
    """Return CR2 and Hotelling's degrees of freedom, from matrices with a row for each row."""
    pulls = np.linalg.pinv(design)[tested]
    pulls = np.linalg.solve(root := np.linalg.cholesky(pulls @ pulls.T), pulls)
    left, maps = np.eye(len(y)) - design @ np.linalg.pinv(design), []
    for own in groups == np.unique(groups)[:, None]:
        values, axes = np.linalg.eigh(left[own][:, own])
        values = np.where(values > 1e-8, values, np.inf)
        maps.append(pulls[:, own] @ (axes / np.sqrt(values)) @ axes.T @ left[own])
    totals, omega = (maps @ y) @ root.T, np.einsum("csn,dtn->cdst", maps, maps, optimize=True)
    noise = np.einsum("cdst,cdts", omega, omega) + np.einsum("cdss,cdtt", omega, omega)
    return totals.T @ totals, len(tested) * (len(tested) + 1) / noise


def design_of(data):
    return np.c_[np.ones(len(data)), data.x, data.z]


@given(st.lists(st.integers(1, 9), min_size=8, max_size=30), st.sampled_from([Linear, Regressor]))
def test_errors_intervals_and_joint_tests_by_definition(sizes, kind):
    data = clustered(sum(sizes), sizes)
    model, arrays = kind("y ~ x + z").fit(data, groups=data.g), (data.y.values, data.g.values)
    row = model.coef_table().loc["z"]
    variance, dof = by_definition(design_of(data), *arrays, [2])
    assert_allclose(row.se, variance[0, 0] ** 0.5, rtol=1e-5)
    assert_allclose(row.upper - row.coef, row.se * stats.t.ppf(0.975, dof), rtol=1e-5)
    covariance, dof = by_definition(design_of(data), *arrays, [1, 2])
    statistic = model.coef_ @ np.linalg.solve(covariance, model.coef_)
    expected = stats.f.sf(statistic * (dof - 1) / dof / 2, 2, dof - 1)
    assert_allclose(model.wald_test(["x", "z"]).iloc[0], [statistic, 2, expected], rtol=1e-4)


@pytest.mark.parametrize("sizes", [[1] * 300, [3] * 150, [40, 30] + [2] * 120])
def test_pooled_clusters_give_nearly_the_same_intervals(sizes):
    data = clustered(0, sizes)
    row = Regressor("y ~ x + z").fit(data, groups=data.g).coef_table().loc["z"]
    variance, dof = by_definition(design_of(data), data.y.values, data.g.values, [2])
    assert_allclose(row.se, variance[0, 0] ** 0.5, rtol=1e-3)
    assert_allclose((row.upper - row.coef) / row.se, stats.t.ppf(0.975, dof), rtol=0.01)


def test_many_small_levels_keep_their_few_degrees_of_freedom():
    data = clustered(0, [5] * 60)
    dof = each_coefficient(Regressor("y ~ C(g)").fit(data)._state.fit).dof
    assert_allclose(dof, [4] + [8] * 59, rtol=1e-3)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_row_is_a_cluster_of_one(is_weighted):
    data = clustered(0, [1] * 45)
    weights = np.exp(data.z) if is_weighted else None
    tables = [Regressor("y ~ x + w").fit(data, None, weights, g) for g in (None, data.g)]
    assert_allclose(*(model.coef_table().loc["x"] for model in tables), rtol=1e-3)


def test_a_dummy_for_each_cluster_has_no_error_but_slopes_do():
    data = clustered(0, [8] * 15)
    model = Regressor("y ~ C(g) + x").fit(data, groups=data.g)
    assert model.coef_table().se.isna().tolist() == [True] * 15 + [False]
    variance, _ = by_definition(
        np.c_[data.x, np.eye(15)[data.g]], data.y.values, data.g.values, [0]
    )
    assert_allclose(model.coef_table().se["x"], variance[0, 0] ** 0.5, rtol=1e-5)
    assert model.wald_test().pvalue.isna().tolist() == [True, False]
    assert "a single group determines each" in " ".join(model.summary().notes)


def test_a_level_with_one_row_takes_the_laws_variance_or_none():
    data = clustered(0, [1, 40, 40]).assign(y=np.arange(81) % 7 + 1, g=lambda d: 2 - d.g)
    model = Regressor("y ~ C(g)").fit(data)
    assert model.coef_table().se.isna().tolist() == [False, False, True]
    assert model.wald_test().df.tolist() == [1]
    assert "'C(g)[T.2]': a single row" in " ".join(model.summary().notes)
    counts = Regressor("y ~ C(g)", family="poisson").fit(data)
    own = counts.scale_ / data.y[data.g == 2].sum()
    assert_allclose(
        counts.coef_table().se.iloc[2] ** 2, own + counts.coef_table().se.iloc[0] ** 2, 1e-4
    )


def test_two_rows_of_events_and_person_years():
    data = pd.DataFrame({"x": [0, 1], "years": [3000, 1000], "y": [60, 41]})
    row = (
        Regressor("y ~ x + offset(np.log(years))", family="poisson").fit(data).coef_table().loc["x"]
    )
    assert_allclose(row.upper - row.coef, 1.959964 * np.sqrt(1 / 60 + 1 / 41), rtol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn_plm.exceptions.CollinearityWarning")
@pytest.mark.parametrize("kind", [Linear, Regressor])
@pytest.mark.parametrize("levels", ["[9, 0, 1, 2]", "[0, 9, 1, 2]"])
def test_an_empty_level_leaves_the_rest_to_test(kind, levels):
    data = clustered(0, [20] * 3)
    model = kind(f"y ~ x + C(g, Treatment(), levels={levels})").fit(data)
    assert_allclose(model.wald_test(), kind("y ~ x + C(g)").fit(data).wald_test(), rtol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn_plm.exceptions.CollinearityWarning")
@pytest.mark.parametrize("kind", [Linear, Regressor])
def test_which_combinations_are_estimable(kind):
    fit = kind("y ~ x + z + I(x + z)").fit(clustered(0, [20] * 3))._state.fit
    combinations = np.array([[0, 1, 0, 0], [0, 1, 0, 1], [0, 1, -1, 0]])
    assert Contrasts.of(fit, combinations @ fit.readout).is_estimable.tolist() == [
        False,
        True,
        True,
    ]


def test_pickles_keep_the_degrees_of_freedom_and_stay_small():
    sizes = []
    for count in 40, 2000:
        data = clustered(0, [5] * count)
        model = Regressor("y ~ x + z + s(w)").fit(data, groups=data.g)
        sizes.append(len(saved := pickle.dumps(model)))
        assert_allclose(
            pickle.loads(saved).predict_interval(data[:9]), model.predict_interval(data[:9])
        )
    assert sizes[1] < sizes[0] < 100_000


def test_many_critical_values_at_once():
    dof = np.append(np.geomspace(1, 1e4, 3000), [np.inf, np.nan])
    assert_allclose(critical_value(0.99, dof), stats.t.ppf(0.995, dof), rtol=1e-6)


def test_the_homoscedastic_model_says_when_it_is_wrong():
    data = clustered(0, [1] * 400)
    for spread, is_wrong in (1, False), (1 + (data.z > 1), True), (abs(data.x), True):
        notes = Linear("y ~ x + z").fit(data.assign(y=data.y * spread)).summary().notes
        assert any("variance changes" in note for note in notes) == is_wrong


def test_adaptive_errors_allow_for_clusters():
    data = clustered(0, [1] * 300).assign(y=lambda d: np.exp(d.y / 2))
    model = Linear("y ~ x + z", method="adaptive")
    alone = model.fit(data).coef_table().se
    assert_allclose(model.fit(data, groups=data.g).coef_table().se, alone, rtol=0.15)
    copied = pd.concat([data] * 3, ignore_index=True)
    assert (model.fit(copied, groups=copied.g).coef_table().se > 0.7 * alone).all()


def test_smooth_table_tells_lines_from_bends_and_curves_from_each_other(backend):
    data = clustered(0, [200] * 3).assign(y=lambda d: 0.3 * np.sin(1e4 * d.w) + d.x)
    for apart in 0, 1:
        data["out"] = data.y + np.sin(6 * data.w) * (1 - apart * (data.g == 1))
        table = Regressor("out ~ s(x) + s(w, by=C(g))", backend=backend).fit(data).smooth_table()
        assert (table.nonlinear_pvalue.iloc[:4] < 0.01).tolist() == [False, True, not apart, True]
        assert table.index[4].endswith("differs")
        assert (table.pvalue.iloc[4] < 0.01) == apart
        least = stats.chi2.sf(table.statistic, table.df)
        assert (least <= table.pvalue * (1 + 1e-6)).all()


def test_one_wild_row_at_the_edge_makes_no_curve_significant(backend):
    for seed in range(5):
        data = clustered(seed, [1] * 200)
        data.loc[0, ["w", "y"]] = 1.3, 15
        table = Regressor("y ~ x + s(w)", backend=backend).fit(data).smooth_table()
        assert table.edf.item() > 2  # the curve does chase it
        assert table.pvalue.item() > 0.05


def test_a_long_tail_does_not_hide_a_curve_among_the_other_rows(backend):
    data = clustered(0, [1] * 400).assign(w=lambda d: np.exp(d.z))
    data["y"] += 1.2 * np.sin(3 * np.minimum(data.w, 2))
    table = Regressor("y ~ x + s(w)", backend=backend).fit(data).smooth_table()
    assert (table[["pvalue", "nonlinear_pvalue"]] < 1e-6).all(axis=None)
