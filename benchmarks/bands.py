"""Bands for weak curves, where the choice of smoothing matters; curves that need a large basis."""

from functools import partial

import numpy as np
import pandas as pd
from hard_fits import BACKENDS, draw, judge
from scipy.special import expit
from simulation import average, main, percent, print_table, simulate

from sklearn_plm import DataDrivenScoreTest, PartiallyLinearRegressor
from sklearn_plm import PartiallyLinearLogisticRegressor as Model

GRID = np.linspace(0.03, 0.97, 40)
CURVES = {
    "a line": ("s(w)", lambda w: w),
    "0.3 sin 6w": ("s(w)", lambda w: 0.3 * np.sin(6 * w)),
    "0.5 sin 6w": ("s(w)", lambda w: 0.5 * np.sin(6 * w)),
    "sin 6w": ("s(w)", lambda w: np.sin(6 * w)),
    "a hinge": ("s(w)", lambda w: 4 * np.maximum(w - 0.7, 0)),
    "0.5 sin 12w": ("s(w)", lambda w: 0.5 * np.sin(12 * w)),
    "cyclic, 0.3 sin 2πw": ("s(w, period=1)", lambda w: 0.3 * np.sin(2 * np.pi * w)),
    "monotone, 0.4 tanh(10w − 5)": (
        's(w, monotone="increasing")',
        lambda w: 0.4 * np.tanh(10 * w - 5),
    ),
}
SHARP = {"log w": np.log, "a step": lambda w: 1.0 * (w > 0.43)}


def one_band(rng, term, curve, backend):
    x, w = rng.normal(size=500), rng.random(500)
    rows = pd.DataFrame({"x": x, "w": w, "y": draw(rng, 0.5 * x + curve(w))})
    model, truth = (
        Model(f"y ~ x + {term}", backend=backend).fit(rows),
        curve(GRID) - curve(w).mean(),
    )
    band = model.smooth_effect("w", at=GRID)
    whole = model.smooth_effect("w", at=GRID, simultaneous=True)
    contrast = model.smooth_effect("w", at=[0.25], reference=0.75)
    risks = model.predict_interval(pd.DataFrame({"x": 1.0, "w": GRID}))
    true_risks = expit(0.5 + curve(GRID))
    return (
        judge(band, truth, "effect")[1],
        judge(whole, truth, "effect")[1] == 1,
        judge(contrast, curve(0.25) - curve(0.75), "effect")[1],
        np.mean((risks.lower <= true_risks) & (true_risks <= risks.upper)),
        np.mean(band.upper - band.lower),
    )


def bands(runs):
    rows = []
    for name, (term, curve) in CURVES.items():
        for backend in BACKENDS[:1] if "monotone" in term else BACKENDS:
            run = partial(one_band, term=term, curve=curve, backend=backend)
            *coverages, widths = simulate(run, runs, name).T
            rows.append([name, backend, *map(percent, coverages), f"{widths.mean():.2f}"])
    header = ["m(w)", "Backend", "Pointwise", "Simultaneous", "Odds ratio", "Risk", "Width"]
    note = f"Coverage of 95% intervals, in %, in {runs:,} runs of 500 yes/no rows."
    print_table("Bands", header, rows, note)


def one_neighbour(rng, backend):
    x, w = rng.normal(size=500), rng.random(500)
    rows = pd.DataFrame({"x": x, "w": w, "v": w + 0.095 * rng.normal(size=500)})
    rows["y"] = draw(rng, 0.5 * x + 0.5 * np.sin(6 * w))
    return Model("y ~ x + s(w) + s(v)", backend=backend).fit(rows).smooth_table().pvalue["s(v)"]


def neighbour(runs):
    rows = [
        [backend, percent(simulate(partial(one_neighbour, backend=backend), runs, "v") < 0.05)]
        for backend in BACKENDS
    ]
    note = f"v has no effect, and is correlated 0.95 with w; m = 0.5 sin 6w. {runs:,} runs."
    print_table("A null smooth beside a weak curve", ["Backend", "Rejected at 5%"], rows, note)


def one_sharp(rng, curve, backend):
    w, (own, errors) = rng.random(100_000), rng.normal(size=(2, 100_000))
    x = curve(w) + own
    check = DataDrivenScoreTest(PartiallyLinearRegressor(backend=backend))
    slope = check.fit(np.c_[x, w], x + curve(w) + errors).estimator_.coef_table().iloc[1]
    oracle = 1 + own @ errors / (own @ own)
    return (slope.coef - oracle) / slope.se, slope.lower <= 1 <= slope.upper, check.pvalue_ < 0.05


def sharp(runs):
    rows = []
    for name, curve in SHARP.items():
        for backend, count in zip(BACKENDS, (runs, runs // 20), strict=True):
            run = partial(one_sharp, curve=curve, backend=backend)
            gaps, *rates = simulate(run, count, name).T
            rows.append([name, backend, f"{count:,}", average(gaps, 2), *map(percent, rates)])
    header = ["m(w)", "Backend", "Runs", "Bias", "Coverage, %", "Score test's rejections, %"]
    note = (
        "x = m + noise, and a Gaussian outcome, on 100,000 rows. The bias is the slope's distance "
        "from one that knows m, in standard errors."
    )
    print_table("Curves that need a large basis", header, rows, note)


if __name__ == "__main__":
    main(__doc__, {"bands": bands, "neighbour": neighbour, "sharp": sharp})
