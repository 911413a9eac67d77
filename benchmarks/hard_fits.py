"""Designs on which a plain penalised likelihood is biased, infinite or oversmoothed."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from simulation import average, main, percent, print_table, simulate

from sklearn_plm import PartiallyLinearLogisticRegressor as Model
from sklearn_plm import PartiallyLinearRegressor
from sklearn_plm.datasets import make_logistic

BACKENDS = ("spline", "kernel")


def draw(rng, predictor):
    return 1.0 * (rng.random(len(predictor)) < expit(predictor))


def judge(table, truth, estimate="coef"):
    """Return the mean error of some rows, and the share of their intervals that cover."""
    covers = (table.lower <= truth) & (truth <= table.upper)
    return np.mean(table[estimate] - truth), np.mean(covers)


def many_slopes(rng, **options):
    X, w = rng.normal(size=(500, 50)), rng.random(500)
    y = draw(rng, 0.3 * X.sum(1) + np.sin(2 * np.pi * w))
    return judge(Model(**options).fit(np.c_[X, w], y).coef_table()[1:], 0.3)


def rare_level(rng, effect, **options):
    x, w, rare = rng.normal(size=300), rng.random(300), np.arange(300) < 12
    y = draw(rng, effect * rare + x + np.sin(2 * np.pi * w) - 1)
    return judge(Model(**options).fit(np.c_[rare, x, w], y).coef_table()[1:2], effect)


def steep_slope(rng, slope, **options):
    x, w = rng.normal(size=60), rng.random(60)
    y = draw(rng, slope * x + w - 0.5)
    return judge(Model(**options).fit(np.c_[x, w], y).coef_table()[1:2], slope)


def case_control(rng, **options):
    x, w = rng.normal(size=30_000), rng.uniform(-2, 2, 30_000)
    y = draw(rng, 0.5 * x + 0.35 * w**2 - 4.5)
    kept = (y == 1) | (rng.random(len(y)) < 0.02)
    model = Model(**options).fit(np.c_[x, w][kept], y[kept], np.where(y, 1, 50)[kept])
    return judge(model.smooth_effect("x1", at=[1.8], reference=0), 0.35 * 1.8**2, "effect")


def person_time(rng, **options):
    """Split 1,500 lives into half years, with a log hazard that falls by 1.5 after its peak."""
    x, time = np.repeat(rng.normal(size=1500), 20), np.tile(np.arange(20) / 2, 1500)
    rate = np.exp(0.5 * x - 4 + 1.5 * np.exp(-(((time - 2) / 1.5) ** 2)))
    wait = rng.exponential(1 / rate)
    rows = pd.DataFrame({"x": x, "t": time, "event": 1 * (wait < 0.5), "years": wait.clip(0, 0.5)})
    is_at_risk = rows.event.groupby(rows.index // 20).cumsum() - rows.event == 0
    formula = "event ~ x + s(t) + offset(np.log(years))"
    model = PartiallyLinearRegressor(formula, family="poisson", **options).fit(rows[is_at_risk])
    return judge(model.smooth_effect("t", at=[2], reference=7), 1.5, "effect")


def curves_by_group(rng, **options):
    g = rng.integers(2, size=1000)
    age = rng.normal(55 + 8 * g, 10)
    rows = pd.DataFrame({"g": g, "age": age, "y": draw(rng, (age - 60) / 10)})
    return judge(Model("y ~ C(g) + s(age, by=C(g))", **options).fit(rows).coef_table()[1:2], 0)


def steep_propensity(rng, **options):
    rows = make_logistic(500, "base", rng)
    rows["y"] = rows.y.where(draw(rng, 0.5 + 2 * rows.x1) == 1)
    model = Model("y ~ x1 + x2 + s(w)", missing="aipw", **options).fit(rows)
    return judge(model.coef_table()[1:2], 1)


DESIGNS = {
    "50 slopes of 0.3 on 500 rows": many_slopes,
    "A level of 12 rows, log odds ratio −2": partial(rare_level, effect=-2),
    "The same, −4: separated in most runs": partial(rare_level, effect=-4),
    "A slope of 4 on 60 rows": partial(steep_slope, slope=4),
    "A slope of 12 on 60 rows: often separated": partial(steep_slope, slope=12),
    "A curve's log odds ratio of 1.13, from all cases and 2% of the others": case_control,
    "A log rate ratio of 1.5 over time, from person-time rows": person_time,
    "No effect of g beside `s(age, by=g)`, when age differs by g": curves_by_group,
    "A slope of 1 by AIPW, with a propensity slope of 2": steep_propensity,
}


def fits(runs):
    rows = []
    for name, run in DESIGNS.items():
        rows.append([name])
        for backend in BACKENDS:
            errors, covers = simulate(partial(run, backend=backend), runs, name).T
            rows[-1] += [average(errors, 2), percent(covers)]
    header = ["", *(f"{each}: {what}" for each in BACKENDS for what in ("bias", "coverage, %"))]
    print_table("Hard fits", header, rows, f"{runs:,} runs each, with default settings.")


if __name__ == "__main__":
    main(__doc__, {"fits": fits})
