import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from numpy.testing import assert_allclose
from scipy import special
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler

from sklearn_plm import HomoscedasticLinearRegressor, PartiallyLinearRegressor
from sklearn_plm.plot import SmoothDisplay

draw = SmoothDisplay.from_estimator


def fit(formula, data, **options):
    return PartiallyLinearRegressor(formula, **options).fit(data)


@pytest.mark.parametrize(("backend", "simultaneous"), [("spline", True), ("kernel", False)])
def test_curve_band_and_rug(waves, band_limits, backend, simultaneous):
    model = fit("y ~ x + s(w)", waves, backend=backend)
    options = {"simultaneous": simultaneous, "confidence_level": 0.9}
    display, table = draw(model, waves, "w", **options), model.smooth_effect("w", **options)
    assert_allclose(display.lines_[0].get_xydata(), table[["w", "effect"]])
    assert_allclose(band_limits(display.bands_[0]), table[["lower", "upper"]].T)
    assert_allclose(display.rugs_[0].get_xdata(), np.sort(waves.w))
    assert (display.ax_.get_xlabel(), display.ax_.get_ylabel()) == ("w", "Effect on y")


def test_a_panel_for_each_smooth(waves):
    model = fit("y ~ s(x) + s(w)", waves)
    assert [ax.get_xlabel() for ax in draw(model).ax_] == ["x", "w"]
    display = draw(model, term=["s(w)", "x"])
    assert [ax.get_xlabel() for ax in display.axes_] == ["w", "x"]
    assert display.rugs_ == []


def test_outcome_scale_is_the_prediction_for_the_average_row(heart, heart_model, ax):
    weights = np.linspace(0, 2, len(heart))
    display = draw(heart_model, heart, scale="outcome", sample_weight=weights, ax=ax)
    grid, curve = display.lines_[0].get_xydata()[::33].T
    logits = [heart_model.decision_function(heart.assign(thalach=value)) for value in grid]
    assert_allclose(curve, special.expit(np.average(logits, axis=1, weights=weights)))
    assert len(display.rugs_[0].get_xdata()) == len(heart) - 1
    assert ax.get_ylabel() == "P(target = 1)"


def test_outcome_band_allows_for_all_terms(waves, band_limits):
    model = fit("count ~ x + x:w + offset(z / 9) + s(w)", waves, family="poisson")
    display = draw(model, waves, scale="outcome")
    rows = pd.DataFrame({"w": display.lines_[0].get_xdata(), "x": waves.x.mean()})
    expected = model.predict_interval(rows.assign(z=waves.z.mean()))
    pointwise = band_limits(display.bands_[0])
    assert_allclose(pointwise, expected[["lower", "upper"]].T, rtol=1e-6)
    wider = band_limits(draw(model, waves, scale="outcome", simultaneous=True).bands_[0])
    assert (np.diff(np.log(wider), axis=0) > 1.3 * np.diff(np.log(pointwise), axis=0)).all()


def test_outcome_scale_of_an_expression_averages_every_row(waves):
    many = waves.sample(2500, replace=True, random_state=0)
    model = fit("y ~ x + s(np.exp(w / 6))", waves)
    display = draw(model, many, scale="outcome")
    grid, curve = display.lines_[0].get_data()
    assert_allclose(curve, model.predict(pd.DataFrame({"w": grid, "x": many.x.mean()})))
    assert len(display.rugs_[0].get_xdata()) == 2000


def test_a_curve_for_each_level(waves, legend_texts):
    model = fit("y ~ x + C(g) + s(w, by=g)", waves)
    display = draw(model, waves, scale="outcome")
    display.figure_.canvas.draw()
    levels = legend_texts(display.ax_)
    assert levels == [r"$\bad$", "_low"]
    for level, line, rug in zip(levels, display.lines_, display.rugs_, strict=True):
        rows = pd.DataFrame({"w": line.get_xdata(), "x": waves.x.mean(), "g": level})
        assert_allclose(line.get_ydata(), model.predict(rows))
        assert_allclose(rug.get_xdata(), np.sort(waves.w[waves.g == level]))
    assert len({(line.get_color(), line.get_linestyle()) for line in display.lines_}) == 2
    assert len(draw(model, term="s(w, by=g)[_low]").lines_) == 1


def test_dose_response_counts_interactions_on_a_ratio_axis(waves, band_limits):
    model = fit("count ~ x + x:w + s(np.log(w + 1)) + s(z)", waves, family="poisson")
    display = draw(model, waves, reference={"w": 2}, given={"x": 5})
    grid, curve = display.lines_[0].get_data()
    table = model.smooth_rate_ratios("w", grid, 2, given={"x": 5})
    assert_allclose(curve, table.rate_ratio)
    assert_allclose(band_limits(display.bands_[0]), table[["lower", "upper"]].T)
    assert_allclose(display.rugs_[0].get_xdata(), np.sort(waves.w))
    ax = display.ax_
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("w", "Rate ratio against 2")
    assert (ax.get_yscale(), ax.get_title(), curve[grid == 2].tolist()) == ("log", "x = 5", [1])
    for reference, message in (2, "must be a dict"), ({"x": 2}, "needs values of"):
        with pytest.raises(ValueError, match=message):
            draw(model, reference=reference)


def test_other_links_and_maps_show_differences(waves):
    model = fit("y ~ s(w, x, k=5)", waves)
    assert draw(model, reference=[1, 2]).figure_.axes[1].get_ylabel() == "Change in y against 1, 2"
    display = draw(model, waves, "w", reference=1)
    grid, curve = display.lines_[0].get_data()
    assert_allclose(curve, model.smooth_effect("w", grid, 1).effect)
    assert (display.ax_.get_yscale(), display.ax_.get_title()[:4]) == ("linear", "x = ")


def test_outcome_scale_takes_given_values(waves):
    model = fit("y ~ x + x:w + s(w)", waves)
    grid, curve = draw(model, waves, scale="outcome", given={"x": 5}).lines_[0].get_data()
    assert_allclose(curve, model.predict(pd.DataFrame({"w": grid, "x": 5})))


def test_varying_coefficient(waves):
    assert draw(fit("y ~ s(w, by=x)", waves)).ax_.get_ylabel() == "Effect of one unit of x on y"


def test_cyclic_rug_wraps(waves):
    display = draw(fit("y ~ s(w, period=4)", waves), waves)
    assert display.lines_[0].get_xdata()[[0, -1]].tolist() == [0, 4]
    assert_allclose(display.rugs_[0].get_xdata(), np.sort(waves.w % 4))


def test_dates_and_durations(waves):
    display = draw(fit("y ~ s(day)", waves), waves)
    ends = display.lines_[0].get_xydata()[[0, -1], 0]
    assert_allclose(ends, dates.date2num([waves.day.min(), waves.day.max()]))
    assert isinstance(display.ax_.xaxis.get_major_formatter(), dates.ConciseDateFormatter)
    display = draw(fit("y ~ s(wait)", waves), waves)
    assert display.ax_.get_xlabel() == "wait (days)"
    assert_allclose(display.rugs_[0].get_xdata(), np.sort(waves.w * 24 // 1 / 24))


def test_joint_smooth(waves):
    model = fit("y ~ s(w, x, k=5)", waves)
    display = draw(model, waves)
    contours = display.contours_[0]
    # The edges of a filled contour lie at its two levels.
    middle = len(contours.levels) // 2
    corners = contours.get_paths()[middle].vertices
    heights = model.smooth_effect("s(w, x)", at=corners).effect
    assert_allclose([heights.min(), heights.max()], contours.levels[middle:][:2], atol=0.02)
    hatched = model.smooth_effect("s(w, x)", at=display.bands_[0].get_paths()[0].vertices)
    assert (hatched.lower < 0.05).all()
    assert (hatched.upper > -0.05).all()
    assert_allclose(display.rugs_[0].get_xydata(), waves[["w", "x"]])
    assert draw(model, waves, scale="outcome").bands_ == []


def test_further_covariates_and_levels_go_in_the_title(waves):
    display = draw(fit("y ~ s(x, z, k=4, by=g)", waves, smoothing=1.0))
    assert [ax.get_title() for ax in display.axes_] == [r"g = $\bad$", "g = _low"]
    for name, held in ("day", "2020-10-27T12"), ("wait", "3 days"):
        ends = np.array([0, 600], "timedelta64[D]") + np.datetime64("2020-01-01T12")
        ends = ends if name == "day" else np.array([0, 6], "timedelta64[D]")
        data = waves.assign(**{name: np.resize([ends[0], ends[1], ends[0] + 1], len(waves))})
        title = draw(fit(f"y ~ s(x, z, {name}, k=4)", data, smoothing=1.0)).ax_.get_title()
        assert title.startswith(f"{name} = {held}")


@pytest.mark.filterwarnings("ignore::sklearn_plm.exceptions.CollinearityWarning")
def test_a_collinear_curve_says_so(waves, legend_texts):
    data = waves.assign(g=pd.Categorical(waves.g, [*sorted(set(waves.g)), "empty"]))
    assert legend_texts(draw(fit("y ~ s(w, by=g)", data), data).ax_)[-1] == "empty (collinear)"


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_pipeline_gets_names_and_units_back(waves, output):
    X, smooth = waves[["x", "w"]], PartiallyLinearRegressor()
    pipeline = make_pipeline(StandardScaler(), MinMaxScaler(), smooth).set_output(transform=output)
    display = draw(pipeline.fit(X, waves.y), X, "w", scale="outcome")
    grid, curve = display.lines_[0].get_data()
    assert_allclose(curve, pipeline.predict(pd.DataFrame({"x": X.x.mean(), "w": grid})))
    assert_allclose(display.rugs_[0].get_xdata(), np.sort(waves.w))
    assert display.ax_.get_xlabel() == "w"
    display = draw(pipeline, reference=2, given={"x": 1})
    grid, curve = display.lines_[0].get_data()
    predictions = pipeline.predict(pd.DataFrame({"x": 1, "w": [*grid, 2]}))
    assert_allclose(curve, predictions[:-1] - predictions[-1], atol=1e-9)
    assert (display.ax_.get_ylabel(), display.ax_.get_title()) == ("Change in y against 2", "x = 1")


def test_pipeline_that_loses_the_names(waves):
    step = make_column_transformer((FunctionTransformer(np.sqrt), ["w"]))
    display = draw(make_pipeline(step, PartiallyLinearRegressor()).fit(waves, waves.y), waves)
    assert display.ax_.get_xlabel() == "x0"
    assert_allclose(display.rugs_[0].get_xdata(), np.sort(waves.w**0.5))


def test_incomplete_rows_are_not_marked(heart, heart_model):
    display = draw(heart_model, heart.assign(age=heart.age.where(heart.index >= 3)))
    assert len(display.rugs_[0].get_xdata()) == 300


def test_labels_and_line_style(heart_model, ax):
    display = draw(heart_model).plot(ax, labels={"thalach": "rate"}, line_kw={"c": "red"})
    assert display.ax_ is ax
    assert (ax.get_xlabel(), display.lines_[0].get_color()) == ("rate", "red")
    assert display.bands_[0].get_facecolor()[0, :3].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "logit"}, "scale must be one of"),
        ({"scale": "outcome"}, 'scale="outcome" needs X'),
        ({"sample_weight": 1}, "sample_weight needs X"),
        ({"X": "thalach"}, "pass term='thalach'"),
        ({"X": 1, "scale": "outcome", "reference": 1}, "does not go with"),
        ({"term": "age"}, "term must be one of"),
        ({"simultaneous": "yes"}, "simultaneous"),
        ({"confidence_level": 95}, "confidence_level"),
    ],
)
def test_bad_options(heart_model, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw(heart_model, **options)


def test_nothing_to_draw(heart, heart_model):
    with pytest.raises(ValueError, match="no smooth term"):
        draw(HomoscedasticLinearRegressor("chol ~ age").fit(heart))
    with pytest.raises(ValueError, match="X has no row"):
        draw(heart_model, heart, sample_weight=0)
