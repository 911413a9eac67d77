import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_plm import HomoscedasticLinearRegressor, PartiallyLinearRegressor
from sklearn_plm.plot import ResidualDisplay

draw = ResidualDisplay.from_estimator
Z = stats.norm.ppf(0.975)


def test_qq_plot(heart, heart_model, band_limits):
    display, ranks = draw(heart_model, heart), np.arange(1, 304)
    expected, residuals = display.points_["qq"].get_data()
    assert_allclose(expected, stats.norm.ppf((ranks - 0.5) / 303), atol=1e-9)
    assert_allclose(residuals, np.sort(heart_model.residuals(heart, kind="quantile")))
    limits = stats.norm.ppf(stats.beta.interval(0.95, ranks, 304 - ranks))
    assert_allclose(band_limits(display.bands_["qq"]), limits, atol=1e-9)


def test_bins(heart, heart_model, band_limits, ax):
    display = draw(heart_model, heart.drop(columns="target"), heart.target, n_bins=3, ax=ax)
    p = heart_model.predict_proba(heart)[:, 1]
    thirds = np.argsort(p).reshape(3, -1)
    means = [p[thirds].mean(1), (heart.target.to_numpy() - p)[thirds].mean(1)]
    assert_allclose(display.points_["binned"].get_data(), means)
    margins = Z * np.sqrt((p * (1 - p))[thirds].sum(1)) / 101
    assert_allclose(band_limits(display.bands_["binned"]), [-margins, margins])
    assert list(display.points_) == ["binned"]
    assert ax.get_xlabel() == "Fitted probability"


def test_bins_of_levels_mark_what_the_model_left_out(waves):
    model = PartiallyLinearRegressor("y ~ x + s(w)", backend="kernel").fit(waves)
    display = draw(model, waves, against="g", kind="binned")
    display.figure_.canvas.draw()
    means = (waves.y - model.predict(waves)).groupby(waves.g).mean()
    assert [label.get_text() for label in display.ax_.get_xticklabels()] == list(means.index)
    (diamonds,) = [line for line in display.ax_.lines if line.get_marker() == "D"]
    assert_allclose(diamonds.get_ydata(), means)


def test_other_kinds_of_column(waves):
    model = HomoscedasticLinearRegressor("y ~ x").fit(waves)
    data = waves.assign(flag=waves.w > 3, gaps=waves.w.where(waves.w > 3), far=np.inf)
    assert draw(model, data, against="flag").binned.position.tolist() == [False, True]
    assert draw(model, data, against="day").binned.position.dtype.kind == "M"
    assert_allclose(draw(model, data, against="gaps", n_bins=1).binned.position, data.gaps.mean())
    with pytest.raises(ValueError, match="against names 'far'"):
        draw(model, data, against="far")


def test_frequency_weights_are_repeated_rows(waves):
    copies = np.resize([0, 1, 3], len(waves))
    model = HomoscedasticLinearRegressor("y ~ x", weight_type="frequency")
    weighted = draw(
        model.fit(waves, sample_weight=copies), waves, sample_weight=copies, against="g"
    )
    repeated = draw(model, waves.loc[waves.index.repeat(copies)], against="g")
    pd.testing.assert_frame_equal(weighted.binned, repeated.binned)
    assert_allclose(
        weighted.qq,
        repeated.qq.groupby("residual").median().reset_index()[[*weighted.qq]],
        atol=1e-9,
    )


def test_sampling_and_precision_weights(waves):
    weights = np.resize([1.0, 4.0], len(waves))
    model = HomoscedasticLinearRegressor("y ~ x").fit(waves, sample_weight=weights)
    display, residuals = draw(model, waves, sample_weight=weights, n_bins=1), model.residuals(waves)
    assert_allclose(display.binned.residual, np.average(residuals, weights=weights), atol=1e-9)
    margin = Z * np.sqrt(model.scale_ * weights @ weights) / weights.sum()
    assert_allclose(display.binned.upper, margin)
    assert_allclose(draw(model, waves, sample_weight=9 * weights).qq, display.qq, atol=1e-9)

    model.set_params(weight_type="precision").fit(waves, sample_weight=weights)
    display = draw(model, waves, sample_weight=weights, n_bins=1)
    assert_allclose(display.qq.residual, np.sort(residuals * np.sqrt(weights / model.scale_)))
    assert_allclose(display.binned.upper, Z * np.sqrt(model.scale_ / weights.sum()))


@pytest.mark.parametrize("missing", ["drop", "ipw", "aipw"])
def test_missing_outcomes(waves, missing):
    seen = np.random.default_rng(1).random(len(waves)) < 0.4 + waves.x / 12
    data = waves.assign(y=waves.y.where(seen))
    model = HomoscedasticLinearRegressor("y ~ x", missing=missing).fit(data)
    chances = np.ones(len(data))
    if missing != "drop":
        logistic = LogisticRegression(C=1e12, tol=1e-10).fit(data[["x"]], seen)
        chances = logistic.predict_proba(data[["x"]])[:, 1]
    display = draw(model, data, against="g")
    rows = data.assign(residual=model.residuals(data), weight=1 / chances)[seen].groupby("g")
    means = [np.average(part.residual, weights=part.weight) for _, part in rows]
    assert_allclose(display.points_["binned"].get_ydata(), means, rtol=1e-3)
    assert len(display.qq) == seen.sum()
    with pytest.raises(ValueError, match="No row has an outcome"):
        draw(model, data.assign(y=np.nan))


def test_the_band_of_overdispersed_counts_holds_its_level():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 3, (6000, 1))
    y = 4 * rng.poisson(np.exp(x[:, 0]) / 4)
    pipeline = make_pipeline(StandardScaler(), PartiallyLinearRegressor(family="poisson")).fit(x, y)
    display = draw(pipeline, x, y, n_bins=200, against=0)
    assert 0.9 < (display.binned.residual.abs() < display.binned.upper).mean() < 0.99
    assert len(display.qq) <= 2000
    residuals = pipeline[-1].residuals(pipeline[0].transform(x), y, "quantile")
    assert display.qq.residual.iloc[[0, -1]].tolist() == [residuals.min(), residuals.max()]


@pytest.mark.parametrize(
    "options", [{"kind": "both"}, {"n_bins": 0}, {"against": "Age"}, {"sample_weight": -1}]
)
def test_bad_options(heart, heart_model, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        draw(heart_model, heart, **options)
