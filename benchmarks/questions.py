"""Coverage and size of adjusted means, comparisons, contrasts and curves' ratios; their speed."""

import time
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from simulation import main, percent, print_table, simulate

from sklearn_plm import PartiallyLinearLogisticRegressor, PartiallyLinearRegressor
from sklearn_plm.datasets import make_logistic

N_ROWS, N_GROUPS = 500, 50
FORMULA = "y ~ e + x + z + g + e:g + s(w) + s(v) + z:v"
# The frequency of the curve, and what else is unusual.
DESIGNS = {
    "smooth": (2, None),
    "wiggly": (6, None),
    "weights": (2, "weights"),
    "clusters": (2, "clusters"),
}
COUNTS = {"counts": (2, "counts")}


def predictor(frequency, e, x, w):
    return 0.6 * e + 0.5 * x + np.sin(frequency * np.pi * w) - 0.6


def sample(rng, frequency, kind):
    """Draw rows in which the exposure e and the covariate x both follow the curve of w."""
    size = N_ROWS * (3 if kind == "weights" else 1)
    (w, v), (error, z, latent) = rng.random((2, size)), rng.normal(size=(3, size))
    options, chance = {}, rng.random(size)
    if kind == "clusters":  # uneven, with a shared exposure and shared luck, but the same margins
        shares = rng.gamma(3, size=N_GROUPS)
        groups = options["groups"] = rng.choice(N_GROUPS, size, p=shares / shares.sum())
        latent = 0.7 * rng.normal(size=N_GROUPS)[groups] + 0.7 * latent
        chance = np.where(rng.random(size) < 0.45, rng.random(N_GROUPS)[groups], chance)
    curve = np.sin(frequency * np.pi * w)
    columns = {"e": 1 * (curve + latent > 0), "x": curve + 0.5 * error, "w": w}
    rows = pd.DataFrame(columns | {"v": v, "z": z + 1, "g": rng.choice(list("abc"), size)})
    eta = predictor(frequency, **columns)
    if kind == "counts":  # overdispersed
        return rows.assign(y=rng.poisson(np.exp(eta / 2) * rng.gamma(3, 1 / 3, size))), options
    rows["y"] = 1 * (chance < expit(eta))
    if kind == "weights":  # sampled by the outcome and the exposure
        chances = np.array([0.15, 0.3, 0.6])[rows.y + rows.e]
        is_kept = rng.random(size) < chances
        rows, options = rows[is_kept], {"sample_weight": 1 / chances[is_kept]}
    return rows, options


def one_run(rng, frequency, kind):
    """Return whether each interval covers, and then whether each test of a true null rejects."""
    rows, options = sample(rng, frequency, kind)
    weights, factor, mean = options.get("sample_weight"), 1.0, expit
    model = PartiallyLinearLogisticRegressor(FORMULA)
    if kind == "counts":
        model, factor, mean = PartiallyLinearRegressor(FORMULA, family="poisson"), 0.5, np.exp
    model.fit(rows, **options)

    columns = {name: rows[name].to_numpy() for name in "exw"}
    shares, is_a = np.ones(len(rows)) if weights is None else weights, (rows.g == "a").to_numpy()

    def truth(where=True, **settings):
        means = mean(factor * predictor(frequency, **columns | settings))
        return np.average(means, weights=shares * where)

    def covers(table, value, row=0):
        return table["lower"].to_numpy()[row] <= value <= table["upper"].to_numpy()[row]

    def slope(name):
        below, above = (truth(**{name: columns[name] + step}) for step in (-1e-5, 1e-5))
        return (above - below) / 2e-5

    compare = partial(model.compare, rows, sample_weight=weights)
    low, high, peak = truth(e=0), truth(e=1), 0.5 / frequency
    means = model.adjusted_means(rows, {"e": [0, 1]}, sample_weight=weights)
    subgroups, effects = compare("e", by="g"), model.marginal_effects(rows, weights)
    curve = model.smooth_effect("v", at=0.8, reference=0.2)
    found = {
        "Mean, unexposed": covers(means, low),
        "Mean, exposed": covers(means, high, 1),
        "Difference": covers(effects, high - low, effects.index.get_loc("e")),
        "Ratio": covers(compare("e", scale="ratio"), high / low),
        "Marginal odds ratio": np.nan
        if kind == "counts"
        else covers(compare("e", scale="odds_ratio"), np.exp(logit(high) - logit(low))),
        "Difference in a subgroup": covers(subgroups, truth(is_a, e=1) - truth(is_a, e=0)),
        "Difference, x from 0 to 1": covers(compare("x", [0, 1]), truth(x=1) - truth(x=0)),
        "Average slope of x": covers(effects, slope("x"), effects.index.get_loc("x")),
        "Contrast of slopes": covers(model.contrast("e - x"), 0.1 * factor),
        "Average slope of w": covers(effects, slope("w"), effects.index.get_loc("w")),
        "Difference, w from trough to peak": covers(
            compare("w", [3 * peak, peak]), truth(w=peak) - truth(w=3 * peak)
        ),
        "Ratio of a flat curve with an interaction": covers(curve, 0),
    }
    pvalues = {
        "No difference": effects.pvalue["g[T.b]"],
        "Subgroups differ": subgroups.interaction_pvalue.iloc[0],
        "Constraints": model.wald_test([f"x = {0.5 * factor}", "g[T.b] = g[T.c]"]).pvalue.iloc[0],
        "A smooth and its interaction": model.wald_test(["s(v)", "z:v"]).pvalue.iloc[0],
        "A smooth and a confounded slope": model.wald_test(
            ["s(v)", f"x = {0.5 * factor}"]
        ).pvalue.iloc[0],
    }
    return found, {name: pvalue < 0.05 for name, pvalue in pvalues.items()}


def coverage(runs, designs=DESIGNS):
    names, columns = [], []

    def run(rng, frequency, kind):
        names[:] = parts = one_run(rng, frequency, kind)
        return [value for part in parts for value in part.values()]

    for design, (frequency, kind) in designs.items():
        found = simulate(partial(run, frequency=frequency, kind=kind), runs, design)
        columns.append(["" if np.isnan(own).all() else percent(own) for own in found.T])
    rows = list(zip([*names[0], *names[1]], *columns, strict=True))
    note = (
        f"In %, in {runs:,} runs of about {N_ROWS} rows of `{FORMULA}`. The exposure e and x both "
        "follow the curve of w; g, z and v have no effect. The truth is the average over the rows."
    )
    print_table("Coverage of 95% intervals", ["", *designs], rows[: len(names[0])], note)
    print_table("Size of 5% tests", ["", *designs], rows[len(names[0]) :])


def one_rare(rng, size, risk):
    rows = pd.DataFrame({"w": rng.random(N_ROWS), "e": 1 * (np.arange(N_ROWS) < size)})
    risks = [expit(logit(each) + 0.5 * np.sin(6 * rows.w)) for each in (0.3, risk)]
    rows["y"] = rng.binomial(1, np.where(rows.e, risks[1], risks[0]))
    model, (low, high) = (
        PartiallyLinearLogisticRegressor("y ~ e + s(w)").fit(rows),
        np.mean(risks, 1),
    )
    tables = model.adjusted_means(rows, {"e": 1}), model.compare(rows, "e")
    ratio = model.compare(rows, "e", scale="ratio")
    pairs = zip([*tables, ratio], [high, high - low, high / low], strict=True)
    plain = abs(tables[1].estimate[1] - (high - low)) < 1.96 * tables[1].se[1]
    return [*(table.lower[1] <= truth <= table.upper[1] for table, truth in pairs), plain]


def rare(runs):
    rows = []
    for size, risk in (5, 0.3), (20, 0.1), (60, 0.03):
        found = simulate(partial(one_rare, size=size, risk=risk), runs, f"rare {size}")
        rows.append([size, risk, *map(percent, found.T)])
    header = ["Exposed rows", "Their risk", "Mean", "Difference", "Ratio", "Difference ± 1.96 se"]
    print_table(
        "A rare exposure", header, rows, f"Coverage in %, in {runs:,} runs of {N_ROWS} rows."
    )


def speed(_):
    def best(call):
        times = []
        for _ in range(6):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return f"{1000 * min(times):.1f}"

    table = []
    for size in 1000, 100_000, 1_000_000:
        rows = make_logistic(size, "speed", random_state=0)
        rows["x4"], rows["g"] = 1.0 * (rows.x4 > 0), np.arange(size) % 4
        model = PartiallyLinearLogisticRegressor("y ~ x1 + x2 + x3 + x4 + x5 + s(w1) + s(w2)")
        calls = (
            partial(model.fit, rows),
            partial(model.compare, rows, "x4"),
            partial(model.compare, rows, "x4", by="g"),
            partial(model.marginal_effects, rows),
        )
        table.append([f"{size:,}", *map(best, calls)])
    header = ["Rows", "`fit`", "`compare`", "by four subgroups", "`marginal_effects`"]
    print_table(
        "Questions to a model", header, table, "Milliseconds, with five slopes and two smooths."
    )


if __name__ == "__main__":
    counts = partial(coverage, designs=COUNTS)
    main(__doc__, {"coverage": coverage, "counts": counts, "rare": rare, "speed": speed})
