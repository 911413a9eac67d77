"""What must not change a fit: units, dtypes, gaps, and the ways to weight or repeat rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_plm import PartiallyLinearLogisticRegressor, PartiallyLinearRegressor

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
