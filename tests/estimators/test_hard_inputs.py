import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.model_selection import KFold, cross_val_score

from sklearn_plm import PartiallyLinearLogisticRegressor, PartiallyLinearRegressor
from sklearn_plm.datasets import make_logistic
from sklearn_plm.exceptions import ExtrapolationWarning

pytestmark = pytest.mark.usefixtures("strict")
FORMULA = "y ~ x1 + x2 + s(w)"


@pytest.fixture
def model(backend):
    return PartiallyLinearLogisticRegressor(FORMULA, backend=backend)


def results(model, data):
    """Return what must not change: probabilities, edf and p-values."""
    probabilities = model.predict_proba(data)[:, 1]
    return np.r_[
        probabilities, model.coef_table().pvalue[1:], model.smooth_table().to_numpy().ravel()
    ]


def test_extrapolation_is_a_straight_line_with_one_warning(base, model):
    model.fit(base)
    outside = pd.DataFrame({"x1": 0.0, "x2": 0.0, "w": [-0.3, -0.2, -0.1, 1.1, 1.2, 1.3]})
    with pytest.warns(ExtrapolationWarning, match="'w'") as caught:
        log_odds = model.decision_function(outside)
    assert len(caught) == 1
    assert_allclose(np.diff(log_odds.reshape(2, 3), 2), 0, atol=1e-9)
    with pytest.warns(ExtrapolationWarning):
        model.smooth_effect("w", at=2)
    ordered = base.sort_values("w")
    with pytest.warns(ExtrapolationWarning):
        scores = cross_val_score(model, ordered, ordered.y, cv=KFold(), scoring="neg_log_loss")
    assert (scores > -1.5).all()


@pytest.mark.parametrize("n_values", [2, 3, 4])
def test_few_distinct_values(base, model, n_values):
    base["w"] = (base.w * n_values).astype(int)
    assert 0.9 < model.fit(base).smooth_table().edf.item() < n_values - 0.99
    as_factor = PartiallyLinearLogisticRegressor("y ~ x1 + x2 + C(w)").fit(base)
    assert abs(model.predict_proba(base) - as_factor.predict_proba(base)).mean() < 0.025


def test_constant_covariate_is_named(base, model):
    with pytest.raises(ValueError, match="'w' is constant"):
        model.fit(base.assign(w=3))


@pytest.mark.parametrize("oddity", ["zeros", "outlier"])
def test_bulk_keeps_its_resolution(backend, oddity):
    rng = np.random.default_rng(0)
    w = rng.random(2000)
    if oddity == "zeros":
        w[200:] = 0
    else:
        w[0] = 1000
    truth = np.sin(12 * w)
    model = PartiallyLinearRegressor(backend=backend).fit(
        w[:, None], truth + 0.2 * rng.normal(size=2000)
    )
    assert np.std((model.predict(w[:, None]) - truth)[1:200]) < 0.08


@pytest.mark.compiled
@pytest.mark.parametrize("seed", range(3))
def test_long_tails_converge_on_many_rows(model, seed):
    data = make_logistic(100_000, "base", seed)
    data["w"] = -np.log(data.w)
    assert np.std(model.fit(data).predict_proba(data)[:, 1] - data.p) < 0.012


def test_steep_log_odds_converge(backend):
    rng = np.random.default_rng(0)
    w = np.linspace(-15, 15, 3000)
    model = PartiallyLinearLogisticRegressor(backend=backend).fit(
        w[:, None], rng.random(3000) < expit(w)
    )
    assert model.n_iter_ < 25
    assert abs(model.predict_proba(w[:, None])[:, 1] - expit(w)).max() < 0.08


def test_gaps_share_one_mask(base, model):
    data, weights = base.sample(frac=1, random_state=0), np.linspace(1, 3, 400)
    for position, column in enumerate(["x1", "w", "y"]):
        data[column] = data[column].mask(np.arange(400) // 10 == position)
    expected = model.fit(data[30:], sample_weight=weights[30:]).predict_proba(data[20:])
    model.set_params(missing="drop").fit(data, sample_weight=weights)
    found = model.predict_proba(data)
    assert_allclose(found[20:], expected)
    assert np.isnan(found[:20]).all()
    assert np.isnan(model.predict(data)).sum() == 20
    assert np.isnan(model.predict(data[:5])).all()
    assert np.isnan(model.residuals(data)).sum() == 30
    assert model.score(data) == model.score(data[30:])
    pd.testing.assert_frame_equal(model.marginal_effects(data), model.marginal_effects(data[20:]))
    assert model.summary().facts["Rows observed"] == "370 of 400"
    with pytest.raises(ValueError, match=r"'x1', 'w'.*outcomes alone"):
        model.set_params(missing="ipw").fit(data)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.assign(w=d.w * 1e6),
        lambda d: d.assign(w=d.w + 1.7e9, x1=d.x1 + 1.7e9),
        lambda d: d.assign(x1=d.x1 * 1e-8),
        lambda d: d.astype("float32"),
        lambda d: d.astype({"w": "uint8", "x2": bool}),
        lambda d: d.astype({"w": "Int64", "x1": "Float64", "x2": "boolean"}),
    ],
)
def test_units_and_dtypes_change_nothing(base, backend, change):
    data = base.assign(w=(250 * base.w).round(), x1=(64 * base.x1).round(), x2=1.0 * (base.x2 > 0))
    data, model = data[["x1", "x2", "w"]], PartiallyLinearLogisticRegressor(backend=backend)
    expected = results(model.fit(data, base.y), data)
    assert_allclose(results(model.fit(change(data), base.y), change(data)), expected, rtol=1e-6)


def test_outcome_far_from_zero(base, backend):
    model = PartiallyLinearRegressor(FORMULA, backend=backend)
    expected = model.fit(base).coef_table().iloc[1:, :2]
    assert_allclose(
        model.fit(base.assign(y=base.y + 1e9)).coef_table().iloc[1:, :2], expected, rtol=1e-4
    )


def test_perfect_fit(base, backend):
    model = PartiallyLinearRegressor(FORMULA, backend=backend)
    assert_allclose(model.fit(base.assign(y=2 * base.x1 + base.w)).coef_, [2, 0], atol=1e-6)
    assert_allclose(model.fit(base.assign(y=3.0)).predict(base), 3)
    assert "Smooth terms" in str(model.summary())


@pytest.mark.parametrize("scale", [0.01, 100])
def test_sampling_weights_have_no_scale(base, model, scale):
    weights = np.exp(base.x2)
    expected = results(model.fit(base, sample_weight=weights), base)
    assert_allclose(
        results(model.fit(base, sample_weight=scale * weights), base), expected, rtol=1e-6
    )


@pytest.mark.parametrize("cov_type", ["model", "sandwich"])
def test_frequency_weights_are_repeated_rows(base, model, cov_type):
    counts = np.random.default_rng(0).integers(0, 4, 400)
    model.set_params(weight_type="frequency", cov_type=cov_type)
    expected = results(model.fit(base.loc[base.index.repeat(counts)]), base)
    assert_allclose(results(model.fit(base, sample_weight=counts), base), expected, rtol=1e-6)


def test_rows_of_weight_zero_take_no_part(base, model):
    expected = results(model.fit(base), base)
    padded = pd.concat([base, base.assign(w=base.w + 50, y=1 - base.y)])
    assert_allclose(
        results(model.fit(padded, sample_weight=np.repeat([1, 0], 400)), base), expected
    )


def test_copies_within_a_group_add_no_precision(base, model):
    once = model.fit(base, groups=base.index).coef_table().se[1:]
    copied = base.loc[base.index.repeat(5)]
    assert_allclose(model.fit(copied, groups=copied.index).coef_table().se[1:], once, rtol=0.1)


@pytest.mark.compiled
def test_many_rows_need_little_memory_and_threads_change_nothing(backend):
    data = make_logistic(400_000, "speed", 0)
    X, y = np.ascontiguousarray(data.iloc[:, :7]), data.y.to_numpy()
    model = PartiallyLinearLogisticRegressor(smooth_features=[5, 6], backend=backend)
    model.fit(X[:500], y[:500])
    tracemalloc.start()
    table = model.fit(X, y).coef_table()[1:]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
    assert (abs(table.coef - [1, -1, 0.5, 0, 0.25]) < 4 * table.se).all()
    assert model.n_iter_ <= 5
    assert model.set_params(n_jobs=2).fit(X, y).coef_table()[1:].equals(table)


def test_warm_start_and_chunks_change_nothing(monkeypatch):
    data = make_logistic(3000, "base", 0).assign(g=np.arange(3000) // 250)
    model = PartiallyLinearLogisticRegressor("y ~ x1 + C(g) + s(w, k=6)", tol=1e-4)
    expected = model.fit(data).coef_table()
    monkeypatch.setattr("sklearn_plm._data.chunks.CHUNK_ROWS", 700)
    monkeypatch.setattr("sklearn_plm._solver.thinning._rows_wanted", lambda problem: 600)
    monkeypatch.setattr("sklearn_plm._solver.problem._MOST_KEPT_ROWS", 0)
    found = model.set_params(n_jobs=2).fit(data).coef_table()
    assert (abs(found.coef - expected.coef) < 0.02 * expected.se).all()
    assert_allclose(found.se, expected.se, rtol=0.005)


@pytest.mark.compiled
def test_a_long_tail_needs_few_passes():
    data = make_logistic(100_000, "base", 0)
    model = PartiallyLinearLogisticRegressor(FORMULA).fit(data.assign(w=-np.log(data.w)))
    assert model.n_iter_ <= 3
