"""Coverage, bias and risk of the estimators, by simulation."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from peers import mgcv_fits
from scipy.special import expit, logit, ndtr
from simulation import average, main, percent, print_table, simulate

from sklearn_plm import PartiallyLinearLogisticRegressor as Model
from sklearn_plm import PartiallyLinearRegressor
from sklearn_plm.datasets import make_confounded, make_logistic, make_missing

FORMULA = "y ~ x1 + x2 + s(w)"
BACKENDS = ("spline", "kernel")
# Each design with the true slope of x1.
DESIGNS = {
    "base, n = 400": (lambda rng: make_logistic(400, "base", rng), 1.0),
    "confounded, smooth, n = 500": (lambda rng: make_confounded(500, 2, 0.5, 1.0, rng), 0.5),
    "confounded, wiggly, n = 500": (lambda rng: make_confounded(500, 6, 0.5, 0.7, rng), 0.5),
    "confounded, wiggly, n = 2,000": (lambda rng: make_confounded(2000, 6, 0.4, 0.5, rng), 0.5),
}


def slope(model, truth):
    """Return the error of the first slope, and whether its interval covers."""
    row = model.coef_table().iloc[1]
    return row["coef"] - truth, row["lower"] <= truth <= row["upper"]


def coverage_and_rmse(results):
    return f"{percent(results[:, 1])} ({np.sqrt(np.mean(results[:, 0] ** 2)):.2f})"


def coverage(runs):
    options = [{}, {"backend": "kernel"}, {"partial_out": False}]
    rows = []
    for name, (make, truth) in DESIGNS.items():
        samples = []

        def run(rng, make=make, truth=truth, samples=samples):
            samples.append(data := make(rng))
            return [slope(Model(FORMULA, **option).fit(data), truth) for option in options]

        results = simulate(run, runs, name)
        cells = [coverage_and_rmse(results[:, i]) for i in range(len(options))]
        peer = mgcv_fits(samples[: runs // 4], "y ~ x1 + x2 + s(w, bs='ps', k=20)")
        if peer is not None:
            errors = peer[:, 0] - truth
            cells.append(coverage_and_rmse(np.c_[errors, abs(errors) <= 1.96 * peer[:, 1]]))
        rows.append([name, *cells, "no Rscript"][:5])
    print_table(
        "Coverage of 95% intervals for the slope of x1",
        ["Design", "Spline", "Kernel", "`partial_out=False`", "mgcv, REML"],
        rows,
        f"Per cent of {runs:,} runs (mgcv: the first {runs // 4:,}), with the RMSE in brackets.",
    )


_MIDPOINTS = (np.arange(40) + 0.5) / 40
_GRID = pd.DataFrame(
    {"x1": 0.0, "x2": 0.0, "w1": _MIDPOINTS.repeat(40), "w2": np.tile(_MIDPOINTS, 40)}
)
_TRUE_SURFACE = 2 * (_GRID.w1 - 0.5) ** 2 + np.sin(2 * np.pi * _GRID.w2)
SURFACES = {"additive": "y ~ x1 + x2 + s(w1) + s(w2)", "joint": "y ~ x1 + x2 + s(w1, w2)"}


def squared_errors(model):
    """Return those of the two slopes, and the integral for the centred m."""
    surface = np.var(model.decision_function(_GRID) - _TRUE_SURFACE)
    return [*(model.coef_ - [1, -1]) ** 2, surface]


def imse(runs):
    def run(rng):
        data = make_logistic(500, "table1", rng)
        return [
            [
                squared_errors(Model(formula, backend=backend).fit(data))[2]
                for formula in SURFACES.values()
            ]
            for backend in BACKENDS
        ]

    results = simulate(run, runs, "imse")
    print_table(
        "Integrated squared error of the centred m on the Table 1 design, n = 500",
        ["Backend", *SURFACES],
        [[name, *map(average, results[:, i].T)] for i, name in enumerate(BACKENDS)],
        f"Means of {runs:,} runs.",
    )


def table1(runs):
    sizes = (100, 250, 500, 1000)
    published = {
        ("kernel", "complete"): "0.042 / 0.049 / 0.092",
        ("kernel", "mcar"): "0.051 / 0.057 / 0.113",
        ("kernel", "mar"): "0.046 / 0.052 / 0.101",
        ("spline", "complete"): "0.038 / 0.046 / 0.086",
        ("spline", "mcar"): "0.048 / 0.054 / 0.108",
        ("spline", "mar"): "0.043 / 0.050 / 0.095",
    }
    rows = []
    for (backend, mechanism), figures in published.items():
        cells, medians = [], []
        for n in sizes:

            def run(rng, n=n, backend=backend, mechanism=mechanism):
                data = make_logistic(n, "table1", rng)
                if mechanism != "complete":
                    data = make_missing(data, mechanism, 0.3, rng)
                missing = "ipw" if mechanism == "mar" else "drop"
                return squared_errors(
                    Model(SURFACES["additive"], backend=backend, missing=missing).fit(data)
                )

            results = simulate(run, runs, f"table 1, {mechanism}, {n}")
            medians.append(np.median(results[:, 2]))
            if n == sizes[0]:
                cells.append(" / ".join(f"{value:.3f}" for value in np.median(results, axis=0)))
            else:
                cells.append(" / ".join(average(column).replace(" ", "") for column in results.T))
        rate = np.polyfit(np.log(sizes), np.log(medians), 1)[0]
        rows.append([backend, mechanism, *cells, f"{rate:.2f}", figures])
    print_table(
        "Das and Ruidas, Table 1",
        [
            "Backend",
            "Data",
            "n = 100 (medians)",
            *(f"n = {n:,}" for n in sizes[1:]),
            "Slope",
            "Published",
        ],
        rows,
        f"MSE of β₁ / MSE of β₂ / IMSE of the additive m, over {runs:,} runs, with 30% missing. "
        "MAR uses IPW. At n = 100 a few samples are separated, so means are meaningless there. The "
        "slope is that of log median IMSE on log n.",
    )


def missing(runs):
    methods = ("ipw", "aipw", "impute")
    options = {"complete cases": {"missing": "drop"}} | {
        f"{method}, {backend}": {"missing": method, "backend": backend, "propensity": "x1 + a"}
        for method in methods
        for backend in BACKENDS
    }
    # Without x1 the propensity is wrong. The outcome model keeps x1, which the model itself has.
    options["ipw, propensity model wrong"] = {"missing": "ipw", "propensity": "a"}
    options["aipw, propensity model wrong"] = {"missing": "aipw", "propensity": "a"}

    def run(rng):
        data = make_missing(make_logistic(1000, "base", rng), "auxiliary", None, rng)
        results = [slope(Model(FORMULA, **option).fit(data), 1.0) for option in options.values()]
        # The outcome's log odds are not linear in this a, while the propensity's still are.
        data = make_logistic(1000, "base", rng)
        a = data.y * (1 + data.x1) + 0.7 * rng.standard_normal(1000)
        seen = rng.random(1000) < expit(0.3 + 0.8 * (a - 0.5) + 0.3 * data.x1)
        data = data.assign(a=a, y=data.y.where(seen))
        models = (Model(FORMULA, missing=method, propensity="x1 + a") for method in methods[:0:-1])
        return results + [slope(model.fit(data), 1.0) for model in models]

    results = simulate(run, runs, "auxiliary")
    names = [*options, "impute, outcome model wrong", "aipw, outcome model wrong"]
    print_table(
        "Missing outcomes, driven by an auxiliary column",
        ["Method", "Bias of the slope of x1", "Coverage, %"],
        [
            [name, average(results[:, i, 0]), percent(results[:, i, 1])]
            for i, name in enumerate(names)
        ],
        f"{runs:,} runs at n = 1,000. The wrong propensity model leaves out x1. For the wrong "
        "outcome model, a = y (1 + x1) + noise, so the outcome's log odds need an interaction.",
    )


def inference(runs):
    def covers(table, truth):
        return (table["lower"] <= truth) & (truth <= table["upper"])

    def run(rng, backend):
        data = make_logistic(500, "base", rng)
        model = Model(FORMULA, backend=backend).fit(data)
        pointwise, joint = (model.smooth_effect("w", simultaneous=flag) for flag in (False, True))
        curve = np.sin(2 * np.pi * joint.w) - np.sin(2 * np.pi * data.w).mean()
        effect = model.marginal_effects(data).loc["x1"]
        noisy = data.assign(z=rng.random(500))
        noise = Model(FORMULA + " + s(z)", backend=backend).fit(noisy).smooth_table().pvalue["s(z)"]

        weights = 1 / expit(data.x1 + 2 * data.y - 1).clip(0.1)
        sampled = rng.random(500) < 1 / weights
        weighted = Model(FORMULA, backend=backend).fit(
            data[sampled], sample_weight=weights[sampled]
        )

        # A Gaussian copula ties the rows of a cluster together, and keeps the marginal model true.
        groups = np.arange(50).repeat(20)
        x1, latent = np.sqrt(0.5) * (
            rng.standard_normal((2, 50))[:, groups] + rng.standard_normal((2, 1000))
        )
        clustered = make_logistic(1000, "base", rng)
        p = expit(logit(clustered.p) - clustered.x1 + x1)
        clustered = clustered.assign(x1=x1, y=(ndtr(latent) < p).astype(int))

        rate = np.exp(0.5 * data.x1 + 0.5 * np.sin(2 * np.pi * data.w) + 1)
        counts = data.assign(y=rng.poisson(rate * rng.gamma(2, 0.5, 500)))
        poisson = PartiallyLinearRegressor(FORMULA, family="poisson", backend=backend)
        return [
            covers(pointwise, curve).mean(),
            covers(joint, curve).all(),
            covers(effect, np.mean(data.p * (1 - data.p))),
            slope(weighted, 1.0)[1],
            slope(Model(FORMULA, backend=backend).fit(clustered, groups=groups), 1.0)[1],
            slope(poisson.fit(counts), 0.5)[1],
            noise < 0.05,
        ]

    names = [
        "Pointwise 95% band for m, on average",
        "Simultaneous 95% band for m",
        "Average marginal effect of x1",
        "Slope under sampling weights",
        "Slope with 50 clusters of 20",
        "Slope of overdispersed counts",
        "Smooth of pure noise: p < 0.05",
    ]
    results = [simulate(lambda rng, b=b: run(rng, b), runs, "inference") for b in BACKENDS]
    print_table(
        "Other intervals and tests",
        ["Coverage or size, %", *BACKENDS],
        [[name, *(percent(each[:, i]) for each in results)] for i, name in enumerate(names)],
        f"{runs:,} runs on the base design at n = 500.",
    )


def noise(runs):
    """The p-value of a smooth with no effect, where the errors come from the sandwich."""
    n = 200

    def run(rng, case, draw, backend):
        data = make_logistic(n, "base", rng).assign(z=draw(rng))
        model, metadata = Model("y ~ x1 + x2 + s(z)", backend=backend), {}
        if case == "sampling weights":
            metadata["sample_weight"] = rng.lognormal(0, 0.6, n)
        elif case == "40 clusters":
            metadata["groups"] = np.arange(n) // 5
        elif case == "IPW":
            data, model.missing = make_missing(data, "mar", 0.3, rng), "ipw"
        elif case == "counts":
            data["y"] = rng.poisson(np.exp(0.3 * data.x1))
            model = PartiallyLinearRegressor(model.formula, family="poisson", backend=backend)
        else:
            data["y"] = rng.normal(data.x1, (0.2 + data.z) ** 1.5)
            model = PartiallyLinearRegressor(model.formula, cov_type="sandwich", backend=backend)
        return model.fit(data, **metadata).smooth_table().pvalue.iloc[0] < 0.05

    draws = {"uniform": lambda rng: rng.random(n), "lognormal": lambda r: r.lognormal(0, 0.5, n)}
    columns = list(product(BACKENDS, draws))
    rows = []
    for case in "sampling weights", "40 clusters", "IPW", "counts", "sd = (0.2 + z)^1.5":
        runners = (partial(run, case=case, draw=draws[z], backend=b) for b, z in columns)
        rows.append([case, *(percent(simulate(each, runs, case)) for each in runners)])
    print_table(
        "A smooth of pure noise, under the sandwich",
        ["", *(f"{backend}, {z} z" for backend, z in columns)],
        rows,
        f"Rejections (%) at the 5% level, in {runs:,} runs at n = {n}.",
    )


SECTIONS = {each.__name__: each for each in (coverage, imse, table1, missing, inference, noise)}

if __name__ == "__main__":
    main(__doc__, SECTIONS)
