import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_plm import (
    HomoscedasticLinearRegressor,
    PartiallyLinearCoxRegressor,
    PartiallyLinearLogisticRegressor,
    PartiallyLinearRegressor,
)
from sklearn_plm.plot import CoefficientDisplay, SmoothDisplay

draw = CoefficientDisplay.from_estimator


def names(display):
    return [label.get_text() for label in display.ax_.get_yticklabels()]


def test_odds_ratios(heart_model):
    display, table = draw(heart_model, confidence_level=0.9), heart_model.odds_ratios(0.9)
    assert_allclose(display.points_.get_xdata(), table.odds_ratio)
    ends = np.array(display.intervals_.get_segments()[1:])[..., 0]
    assert_allclose(ends, table[["lower", "upper"]])
    assert names(display) == ["sex: 0", "sex: 1", "age", "chol"]
    assert display.texts_[0].get_text() == "reference"
    assert display.ax_.yaxis_inverted()
    assert display.ax_.get_xscale() == "log"
    assert display.ax_.get_xlabel() == "Odds ratio (90% interval)"


def test_other_links(heart, waves):
    counts = PartiallyLinearRegressor("count ~ x + s(w)", family="poisson").fit(waves)
    assert_allclose(draw(counts).points_.get_xdata(), np.exp(counts.coef_))
    assert draw(counts).quantity.startswith("Rate ratio")
    probit = PartiallyLinearLogisticRegressor("target ~ age", link="probit").fit(heart)
    assert_allclose(draw(probit).points_.get_xdata(), probit.coef_)
    display = draw(HomoscedasticLinearRegressor("y ~ 0 + x + w").fit(waves))
    assert_allclose(display.points_.get_xdata(), np.linalg.lstsq(waves[["x", "w"]], waves.y)[0])
    assert display.ax_.get_xscale() == "linear"


def test_terms_per_and_labels(heart_model):
    display = draw(heart_model, terms=["chol", "C(sex)"], per={"chol": 50}, labels={"chol": "Fat"})
    assert names(display) == ["Fat, per 50", "sex: 0", "sex: 1"]
    assert_allclose(display.points_.get_xdata(), np.exp(heart_model.coef_[[2, 0]] * [50, 1]))
    assert names(draw(heart_model, terms="age")) == ["age"]


@pytest.mark.filterwarnings("ignore:Separation", "ignore:These terms are collinear")
def test_separated_and_collinear_terms_keep_their_rows(heart):
    data = heart.assign(months=12 * heart.age, sure=heart.target * (heart.age > 66))
    model = PartiallyLinearLogisticRegressor("target ~ age + months + sure + sex")
    assert draw(model.fit(data)).texts_[2].get_text().endswith("), separated")
    display = draw(model.set_params(bias_reduction=False).fit(data))
    display.figure_.canvas.draw()
    texts = [text.get_text() for text in display.texts_]
    assert texts[:3] == ["collinear: no estimate"] * 2 + ["separated: no estimate"]
    assert display.points_.get_ydata().tolist() == [3]
    assert_allclose(display.intervals_.get_paths()[2].vertices[:, 0], display.ax_.get_xlim())


def test_labels_references_and_counts(heart):
    formula = "target ~ C(cp, Treatment('typical')) + C(sex) * exang + I(age > 60) + ca"
    model = PartiallyLinearLogisticRegressor(formula, missing="drop")
    heart = heart.assign(target=heart.target.where(heart.index > 1))
    model.fit(heart, sample_weight=(weights := (heart.index != 5) * (1 + heart.sex)))
    labels = {"sex": "Sex", ("sex", 1): "male", "I(age > 60)[T.True]": "Old"}
    display = draw(model, heart, sample_weight=weights, labels=labels)
    table, used = (
        display.table.set_axis(names(display)),
        heart[weights > 0].dropna(subset=["ca", "target"]),
    )
    assert list(table.index[table.note == "reference"]) == [
        "cp: typical",
        "Sex: 0",
        "age > 60: False",
    ]
    for name, own in {
        "cp: typical": used[used.cp == "typical"],
        "cp: atypical": used[used.cp == "atypical"],
        "Old": used[used.age > 60],
        "Sex: male × exang": used[used.sex * used.exang == 1],
        "ca": used,
    }.items():
        text = display.counts_[names(display).index(name)].get_text()
        assert text == f"{own.target.sum():.0f}/{len(own)}"
    model.set_params(weight_type="frequency").fit(heart, sample_weight=weights)
    assert draw(model, heart, sample_weight=weights).table.rows["ca"] == (1 + used.sex).sum()


def test_counts_of_trials_and_of_events_in_time(heart):
    odds = PartiallyLinearLogisticRegressor("target + sex ~ exang").fit(heart)
    hazards = PartiallyLinearCoxRegressor("Surv(age, target) ~ exang").fit(heart)
    own = heart[heart.exang == 1]
    for model, size in (odds, (own.target + own.sex).sum()), (hazards, len(own)):
        assert draw(model, heart).counts_[0].get_text() == f"{own.target.sum()}/{size}"


def test_other_codings_keep_their_names(heart):
    model = HomoscedasticLinearRegressor("chol ~ C(cp, Sum) + bs(age, 4)").fit(heart)
    display = draw(model, heart)
    assert names(display) == list(model.coef_table().index[1:])
    assert {text.get_text() for text in display.counts_} == {"303"}


def test_figures_and_intervals_off_the_axis():
    table = pd.DataFrame(
        [[1.0072, 1.0021, 1.0123], [120.4, 2, 1e30], [np.inf, np.inf, np.inf]],
        ["a", r"$\bad$", "c"],
        ["estimate", "lower", "upper"],
    )
    display = CoefficientDisplay(table, is_ratio=True).plot()
    display.figure_.canvas.draw()
    texts = [text.get_text() for text in display.texts_]
    assert texts[:2] == ["1.007 (1.002 to 1.012)", "120 (2.00 to 1.00e+30)"]
    right = display.ax_.get_xlim()[1]
    arrows = [line.get_xydata()[0] for line in display.ax_.lines if line.get_marker() == ">"]
    assert 120.4 < right < 200
    assert_allclose(arrows, [[right, 1], [right, 2]])


def test_pipeline(waves):
    pipeline = make_pipeline(StandardScaler(), HomoscedasticLinearRegressor())
    display = draw(pipeline.fit(waves[["w", "x"]], waves.y), terms=["x", "w"])
    assert names(display) == ["x", "w"]
    assert_allclose(display.points_.get_xdata(), pipeline[-1].coef_[::-1])
    assert "after scaling" in display.ax_.get_xlabel()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": "thalach"}, "terms must be one of"),
        ({"terms": []}, "terms must be one of"),
        ({"sample_weight": 1}, "need X"),
        ({"per": 10}, "per must be a dict"),
        ({"per": {"years": 10}}, "key of per"),
        ({"per": {"age": 0}}, r"per\['age'\]"),
    ],
)
def test_bad_options(heart_model, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw(heart_model, **options)


def test_no_linear_terms(waves):
    with pytest.raises(ValueError, match="no linear term"):
        draw(PartiallyLinearRegressor("y ~ s(w)").fit(waves))


@pytest.mark.parametrize("shrinkage", [False, True])
def test_levels_and_gaps_count_their_own_rows(heart, shrinkage):
    heart = heart.assign(age=heart.age.mask(heart.index < 30))
    model = PartiallyLinearLogisticRegressor(
        "target ~ thal + s(age)", shrinkage=shrinkage, missing="indicator"
    )
    display = draw(model.fit(heart), heart)
    expected = {f"thal: {level}": n for level, n in heart.thal.value_counts().items()}
    expected |= {"thal: missing": 2, "age: missing": 30}
    assert dict(zip(names(display), display.table.rows, strict=True)) == expected
    (rug,) = SmoothDisplay.from_estimator(model, heart).curves[0].rows
    assert_allclose(rug, heart.age.dropna())
