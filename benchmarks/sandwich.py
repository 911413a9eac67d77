"""Coverage and size under clusters, uneven variance and inverse probability weights."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import special
from simulation import main, percent, print_table, simulate

from sklearn_plm import (
    HomoscedasticLinearRegressor,
    PartiallyLinearLogisticRegressor,
    PartiallyLinearRegressor,
)

MODELS = {
    "gaussian": PartiallyLinearRegressor,
    "poisson": partial(PartiallyLinearRegressor, family="poisson"),
    "logit": PartiallyLinearLogisticRegressor,
    "probit": partial(PartiallyLinearLogisticRegressor, link="probit"),
    "cloglog": partial(PartiallyLinearLogisticRegressor, link="cloglog"),
}
QUANTILES = {"logit": special.logit, "probit": special.ndtri}
QUANTILES["cloglog"] = lambda u: np.log(-np.log1p(-u))


def covers(model, name, truth=0.0):
    row = model.coef_table().loc[name]
    return (row.lower <= truth) & (truth <= row.upper)


def outcome(rng, family, predictor, noise):
    """Draw outcomes whose marginal law is the model's, from standard normal `noise`."""
    if family == "gaussian":
        return predictor + noise
    if family == "poisson":
        return rng.poisson(np.exp(predictor + 0.5 * noise - 0.125))
    return 1 * (QUANTILES[family](special.ndtr(noise)) < predictor)


def clustered(rng, sizes, family):
    """Return rows with a third of their noise shared. `z`, `v` and `f` are the cluster's own."""
    count, group = len(sizes), np.repeat(np.arange(len(sizes)), sizes)
    x, own = rng.normal(size=(2, len(group)))
    data = pd.DataFrame({"group": group, "x": x, "w": rng.random(len(group))})
    noise = (rng.normal(size=count)[group] + np.sqrt(2) * own) / np.sqrt(3)
    return data.assign(
        z=rng.normal(size=count)[group],
        v=rng.random(count)[group],
        treated=1 * (group < 5),
        f=group % 15,
        within=rng.integers(15, size=len(group)),
        y=outcome(rng, family, 0.5 * x + 0.5 * np.sin(6 * data.w), noise),
    )


def uneven(rng):
    return np.ceil(10 * rng.lognormal(0, 1.3, 50)).astype(int)


def clusters(n_runs):
    designs = [
        ("50 uneven clusters", "gaussian", "auto", "z"),
        ("50 uneven clusters", "gaussian", "cr1", "z"),
        ("50 uneven clusters", "probit", "auto", "z"),
        ("50 uneven clusters", "cloglog", "auto", "z"),
        ("5 treated clusters of 50", "logit", "auto", "treated"),
    ]
    rows = []
    for label, family, cov_type, name in designs:

        def run(rng, family=family, cov_type=cov_type, name=name):
            data = clustered(rng, uneven(rng) if name == "z" else np.full(50, 20), family)
            model = MODELS[family](f"y ~ x + {name} + s(w)", cov_type=cov_type)
            return covers(model.fit(data, groups=data.group), [name, "x"], [0, 0.5])

        found = simulate(run, n_runs, f"{label} {family}")
        rows.append([label, family, cov_type, *map(percent, found.T)])
    header = ["Design", "Outcome", "`cov_type`", "Cluster's covariate", "Row's covariate"]
    print_table("Coverage of slopes under clusters (%)", header, rows)


def few_clusters(n_runs):
    rows = []
    for family, smooth in product(("gaussian", "logit"), ("w", "v")):

        def run(rng, family=family, smooth=smooth):
            data = clustered(rng, uneven(rng)[:30], family)
            data[["a", "b"]] = rng.normal(size=(30, 2))[data.group]
            model = MODELS[family](f"y ~ x + z + a + b + s({smooth})")
            return covers(model.fit(data, groups=data.group), "z")

        found = simulate(run, n_runs, f"few clusters {family} {smooth}")
        rows.append([family, "row's" if smooth == "w" else "cluster's", percent(found)])
    title = "One of three covariates that are constant in each of 30 uneven clusters (%)"
    print_table(title, ["Outcome", "The smooth's covariate", "Coverage"], rows)


def rejections(table, label, columns=("pvalue",)):
    return [table.loc[label, column] < 0.05 for column in columns]


def factors(n_runs):
    rows = []
    for name, where, family in ("C(f)", "between", "gaussian"), ("C(within)", "within", "logit"):

        def run(rng, family=family, name=name):
            data = clustered(rng, np.full(30, 30), family)
            model = MODELS[family](f"y ~ x + {name}").fit(data, groups=data.group)
            pvalue = model.wald_test(name).pvalue.iloc[0]
            return pvalue < 0.05, np.isnan(pvalue), covers(model, f"{name}[T.1]")

        found = simulate(run, n_runs, f"factor {family} {where}")
        rows.append([f"{where} clusters", family, *map(percent, found.T)])
    header = ["Levels vary", "Outcome", "Size of `wald_test`", "No test", "Coverage of a level"]
    print_table("A null factor of 15 levels, with 30 clusters of 30 (%)", header, rows)


def independent(rng, n, family, spread):
    """Return rows whose noise is multiplied by `spread`, a function of the frame."""
    data = pd.DataFrame({"x": rng.normal(size=n), "w": rng.random(n), "v": rng.random(n)})
    data["few"] = 1 * (rng.random(n) < 0.15)
    noise = spread(data) * rng.normal(size=n)
    return data.assign(y=outcome(rng, family, 0.5 * data.x + 0.5 * np.sin(6 * data.w), noise))


def smooths(n_runs):
    def weighted(rng, family, level):
        data = independent(rng, 1000, family, lambda d: 1).assign(v=rng.lognormal(0, 1, 1000))
        predictor = level + 0.5 * data.x + 0.5 * np.sin(6 * data.w)
        data["y"] = outcome(rng, family, predictor, rng.normal(size=1000))
        return data.assign(weight=rng.lognormal(0, 0.7, 1000))

    def spread_by(spread, n=300):
        return lambda rng, family: independent(rng, n, family, spread)

    designs = [
        ("Cluster-level, 50 uneven clusters", lambda r, f: clustered(r, uneven(r), f), "gaussian"),
        ("Twice the sd in the top 15%", spread_by(lambda d: 1 + (d.v > 0.85)), "gaussian"),
        ("Skewed, weighted, mean 0.15", partial(weighted, level=-2.0), "poisson"),
    ]
    rows = []
    for label, make, family in designs:

        def run(rng, make=make, family=family):
            data = make(rng, family)
            model = MODELS[family]("y ~ x + s(w) + s(v)")
            table = model.fit(data, None, data.get("weight"), data.get("group")).smooth_table()
            null = rejections(table, "s(v)", ("pvalue", "nonlinear_pvalue"))
            return [*null, *rejections(table, "s(w)")]

        found = simulate(run, n_runs, f"{label} {family}")
        rows.append([label, family, *map(percent, found.T)])
    header = ["The null smooth's covariate", "Outcome", "Size", "Of non-linearity", "Power, s(w)"]
    print_table("Smooths' tests (%)", header, rows)


def differences(n_runs):
    def run(rng):
        level = rng.integers(3, size=600)
        data = pd.DataFrame({"g": level, "w": rng.beta(1 + level / 2, 1.5), "v": rng.random(600)})
        data["y"] = np.sin(6 * data.w) + data.v + rng.normal(size=600) * (1 + (level == 0))
        table = PartiallyLinearRegressor("y ~ C(g) + s(w, by=C(g)) + s(v)").fit(data).smooth_table()
        return table.pvalue.iloc[3] < 0.05, table.nonlinear_pvalue["s(v)"] < 0.05

    row = list(map(percent, simulate(run, n_runs, "differences").T))
    header = ["Equal curves said to differ", "A true line called bent"]
    print_table("Three levels with their own ranges and variances, n = 600 (%)", header, [row])


def variances(n_runs):
    rows = []
    for n, ratio in (300, 2), (300, 1):

        def run(rng, n=n, ratio=ratio):
            data = independent(rng, n, "gaussian", lambda d: 1 + (ratio - 1) * d.few)
            model = PartiallyLinearRegressor("y ~ x + few + s(w)").fit(data)
            line = HomoscedasticLinearRegressor("y ~ x + few + np.sin(6 * w)").fit(data)
            is_told = any("variance changes" in note for note in line.summary().notes)
            return covers(model, "few"), covers(line, "few"), is_told

        rows.append([n, ratio, *map(percent, simulate(run, n_runs, f"variances {n} {ratio}").T)])
    header = ["n", "Ratio of sds", "Default", "Homoscedastic model", "Its summary objects"]
    print_table("Coverage for a group of 15% with its own variance (%)", header, rows)


def lone_rows(n_runs):
    def level(rng, size, family):
        data = independent(rng, 300, family, lambda d: 0).assign(rare=1 * (np.arange(300) < size))
        data["y"] = rng.poisson(8, 300) if family == "poisson" else rng.normal(size=300)
        return MODELS[family]("y ~ rare + s(w)").fit(data).coef_table().pvalue["rare"]

    def table(rng):
        data = pd.DataFrame({"x": [0, 1], "years": [3000, 1000], "y": rng.poisson([60, 20])})
        model = MODELS["poisson"]("y ~ x + offset(np.log(years))").fit(data)
        return model.coef_table().pvalue["x"]

    def dummies(rng, name):
        data = clustered(rng, np.full(30, 10), "gaussian")
        model = MODELS["gaussian"]("y ~ z_free + x + C(group) + s(w)")
        model.fit(data.assign(z_free=rng.normal(size=300)), groups=data.group)
        return model.coef_table().pvalue[name]

    designs = {
        "A level with one count": partial(level, size=1, family="poisson"),
        "A level with one measurement": partial(level, size=1, family="gaussian"),
        "A level with two measurements": partial(level, size=2, family="gaussian"),
        "Two rows of events and person-years": table,
        "A dummy for each cluster: a dummy": partial(dummies, name="C(group)[T.1]"),
        "A dummy for each cluster: a slope": partial(dummies, name="z_free"),
    }
    found = {label: simulate(run, n_runs, label) for label, run in designs.items()}
    rows = [[label, percent(p < 0.05), percent(np.isnan(p))] for label, p in found.items()]
    print_table("Where residuals are forced to zero (%)", ["Design", "Size", "NaN"], rows)


def propensities(n_runs):
    rows = []
    for family, driver, slope in (
        ("logit", "x", 2),
        ("gaussian", "proxy", 2),
    ):

        def run(rng, family=family, driver=driver, slope=slope):
            data = independent(rng, 1000, family, lambda d: 1)
            proxy = data.y + data.x / 2 + rng.normal(size=1000)
            data["proxy"] = (proxy - proxy.mean()) / proxy.std()
            is_seen = rng.random(1000) < special.expit(0.5 + slope * data[driver])
            data["y"], found = data.y.where(is_seen), []
            for missing in "ipw", "aipw":
                model = MODELS[family]("y ~ x + s(w)", missing=missing, propensity=driver)
                row = model.fit(data).coef_table().loc["x"]
                found += [row.lower <= 0.5 <= row.upper, row.upper - row.lower]
            return found

        found = simulate(run, n_runs, f"propensity {family} {driver} {slope}")
        figures = [f"{percent(found[:, at])} ({np.median(found[:, at + 1]):.2f})" for at in (0, 2)]
        rows.append([family, driver, slope, *figures])
    header = ["Outcome", "Being observed follows", "With slope", "IPW", "AIPW"]
    print_table("Coverage with missing outcomes, n = 1,000 (%, and median width)", header, rows)


if __name__ == "__main__":
    sections = (
        clusters,
        few_clusters,
        smooths,
        propensities,
        factors,
        variances,
        lone_rows,
        differences,
    )
    main(__doc__, {section.__name__: section for section in sections})
