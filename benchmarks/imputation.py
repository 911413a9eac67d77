"""Multiple imputation: bias and coverage, the size of the tests, and the time beside smcfcs."""

import subprocess
from functools import partial
from itertools import count
from unittest.mock import patch

import numpy as np
import pandas as pd
from peers import run_r, timed
from scipy.special import expit
from simulation import average, main, percent, print_table, simulate

from sklearn_plm import (
    DataDrivenScoreTest,
    HomoscedasticLinearRegressor,
    PartiallyLinearLogisticRegressor,
    PartiallyLinearRegressor,
    ResidualIndependenceTest,
)
from sklearn_plm._inference.imputation.chain import Imputer

TESTS = DataDrivenScoreTest, ResidualIndependenceTest
CURVED = partial(PartiallyLinearLogisticRegressor, "y ~ x + s(w)")
UNFRIENDLY = partial(PartiallyLinearRegressor, "y ~ x + g + s(w)")
WAYS = "No gaps", "Complete cases", "Multiple imputation"
_MOST_TESTED = 500


def curved(rng, n=1000, interaction=0.0):
    """Return a table and its copy with gaps. w bends both x and the log odds; x has slope 1."""
    w = rng.normal(size=n)
    x = 0.5 * w + 0.4 * (w**2 - 1) + rng.normal(size=n)
    rest = np.sin(1.5 * w) + 0.5 * w**2 - 0.5 + interaction * x * w
    full = pd.DataFrame({"x": x, "w": w, "y": rng.binomial(1, expit(x + rest))})
    # A rule in the outcome alone would leave an odds ratio of the complete cases unbiased.
    is_missing = rng.random(n) < expit(-1.6 + full.y * (1.1 + 0.8 * x))
    return full, full.assign(w=full.w.mask(is_missing))


def unfriendly(rng, n=500):
    """Return such tables with a lognormal w, a factor with a rare level, and skewed errors."""
    z = rng.normal(size=n)
    g = np.digitize(0.6 * z + 0.8 * rng.normal(size=n), [0.0, 1.5])
    x = rng.binomial(1, expit(z + 0.5 * (g > 0) - 1))
    y = x + z + np.array([0.0, 0.5, -1.0])[g] + (rng.gamma(2, size=n) - 2) / np.sqrt(2)
    full = pd.DataFrame({"x": x, "w": np.exp(z), "g": np.array(["a", "b", "c"])[g], "y": y})
    w, g = rng.random((2, n)) < expit([0.6 * y - 1.3, -0.9 - 0.5 * y])
    return full, full.assign(w=full.w.mask(w), g=full.g.mask(g))


def steep(rng, n=500, noise=1.0):
    """Return such tables for a linear model, whose largest w are seldom observed."""
    w = rng.normal(size=n)
    x = 0.7 * w + 0.7 * rng.normal(size=n)
    full = pd.DataFrame({"x": x, "w": w, "y": x + w + noise * rng.normal(size=n)})
    return full, full.assign(w=full.w.mask(rng.random(n) < expit(full.y - 1)))


def counts(rng, n=500):
    """Return such tables of counts that vary more than Poisson's."""
    w = rng.uniform(-1, 1, n)
    x = 0.4 * w + 0.4 * rng.normal(size=n)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + x + np.sin(2 * w))))
    full = pd.DataFrame({"x": x, "w": w, "y": y})
    return full, full.assign(w=full.w.mask(rng.random(n) < expit(np.log1p(y) - 2)))


def proxy(rng, n=500):
    """Return such tables in which a proxy of the outcome decides whether that is observed."""
    x, w = rng.normal(size=(2, n))
    y = rng.binomial(1, expit(x + np.sin(1.5 * w)))
    full = pd.DataFrame({"x": x, "w": w, "a": 1.5 * y + rng.normal(size=n), "y": y})
    return full, full.assign(y=full.y.mask(rng.random(n) < expit(x * (full.a - 0.75) - 1)))


def weighted(rng, n=1000):
    """Return the curved tables, sampled by the outcome and by x."""
    full, data = curved(rng, 2 * n)
    chances = expit(2 * full.y - 1 + 0.5 * full.x.clip(-2, 2) * (1 - 2 * full.y))
    is_drawn = rng.random(2 * n) < chances
    return tuple(table.assign(weight=1 / chances)[is_drawn] for table in (full, data))


def three_fits(model, full, data, **options):
    """Fit in each of the `WAYS`."""
    weights = {"sample_weight": full.weight} if "weight" in full else {}
    return [
        model().fit(full, **weights),
        model(missing="drop").fit(data, **weights),
        model(missing="multiple", n_imputations=10, **options).fit(data, **weights),
    ]


def errors(table, truth):
    """Return the errors of a table's estimates, and whether their intervals cover."""
    return table.iloc[:, 0] - truth, (table.lower < truth) & (truth < table.upper)


def study(title, note, design, model, slopes, curve, n_runs):
    """Print the bias and coverage of slopes and of points on w's curve, and the tests' sizes."""
    at, reference, truth = curve
    heights, turns = truth(np.array(at)) - truth(reference), count()

    def run(rng):
        full, data = design(rng)
        draws, draw = [], Imputer.run

        # A test would repeat the fit and its draws, with the same seed. Sharing them saves half.
        def shared(*arguments):
            draws[:] = draws or draw(*arguments)
            return draws

        found, no_refit = [], patch("sklearn_plm._estimators.checks.base.fit_clone", lambda m, _: m)
        with patch.object(Imputer, "run", shared), no_refit:
            fits = three_fits(model, full, data)
            is_tested = next(turns) < _MOST_TESTED
            pvalues = [test(fits[-1]).fit(data).pvalue_ if is_tested else np.nan for test in TESTS]
        for fit in fits:
            points = fit.smooth_effect("w", at, reference).iloc[:, 1:]
            own = errors(fit.coef_table().loc[list(slopes)], list(slopes.values()))
            found.append(np.hstack([own, errors(points, heights)]))
        return [*np.ravel(found), *pvalues, data.isna().any(axis=1).mean()]

    results = simulate(run, n_runs, title)
    names = [*slopes, *(f"s({point:g}) − s({reference:g})" for point in at)]
    each = results[:, :-3].reshape(n_runs, len(WAYS), 2, len(names)).T
    rows = [
        [name, way, average(own[0, at]), f"{own[0, at].std():.3f}", percent(own[1, at])]
        for name, own in zip(names, each, strict=True)
        for at, way in enumerate(WAYS)
    ]
    note += f" {results[:, -1].mean():.0%} of the rows have gaps. 10 imputations, {n_runs:,} runs."
    print_table(title, ["Estimate", "Fit", "Bias", "SD", "Coverage, %"], rows, note)
    sizes = [
        [test.__name__, *(percent(pvalues < level) for level in (0.01, 0.05, 0.1))]
        for test, pvalues in zip(TESTS, results[:_MOST_TESTED].T[-3:-1], strict=True)
    ]
    note = f"The % of the first {min(n_runs, _MOST_TESTED)} runs that reject the true model."
    print_table(f"{title}: size of the tests", ["Test", "At 1%", "At 5%", "At 10%"], sizes, note)


def confounder(n_runs):
    """Run the main design."""
    note = (
        "`y ~ x + s(w)` for a yes/no outcome, on 1,000 rows. x is a parabola in w plus noise, and "
        "w is missing by a rule in y and x."
    )
    curve = [-1.5, 1.0], 0.0, lambda w: np.sin(1.5 * w) + 0.5 * w**2
    study("A curved confounder", note, curved, CURVED, {"x": 1.0}, curve, n_runs)


def hard(n_runs):
    """Run the unfriendly design, an eighth as often."""
    note = (
        "`y ~ x + g + s(w)` with skewed errors, on 500 rows. w is lognormal, g has a level of 7%, "
        "and both are missing by rules in y."
    )
    slopes, curve = {"x": 1.0, "g[T.b]": 0.5, "g[T.c]": -1.0}, ([0.4, 4.0], 1.0, np.log)
    title = "A skewed covariate and a factor"
    study(title, note, unfriendly, UNFRIENDLY, slopes, curve, max(n_runs // 8, 2))


def others(n_runs):
    """Run further designs, a tenth as often."""
    linear, n_runs = partial(HomoscedasticLinearRegressor, "y ~ x + w"), max(n_runs // 10, 2)
    poisson = partial(PartiallyLinearRegressor, "y ~ x + s(w)", family="poisson")
    designs = {
        "Linear, with large w seldom observed": (steep, linear, {}),
        "The same, with R² = 0.99": (partial(steep, noise=0.2), linear, {}),
        "Overdispersed counts": (counts, poisson, {}),
        "Outcomes missing by a proxy": (proxy, CURVED, {"auxiliary_features": ["a"]}),
        "Sampling weights that depend on y": (weighted, CURVED, {}),
    }
    rows = []
    for name, (design, model, options) in designs.items():

        def run(rng, design=design, model=model, options=options):
            fits = three_fits(model, *design(rng), **options)
            return [errors(fit.coef_table().loc[["x"]], 1.0) for fit in fits]

        results = simulate(run, n_runs, name)[..., 0].transpose(1, 2, 0)
        rows.append([name, *(f"{average(bias)}; {percent(hits)}" for bias, hits in results)])
    note = f"The slope's bias, and its coverage in %. 10 imputations, {n_runs:,} runs."
    print_table("Further designs", ["Design", *WAYS], rows, note)


def speed(n_runs):
    """Time 20 imputations and their fits. Fewer than 1,000 `--runs` take smaller tables."""
    cases = (
        (curved, 1000, CURVED, "logistic", "binomial", "", "'', 'norm', ''"),
        (curved, 5000, CURVED, "logistic", "binomial", "", "'', 'norm', ''"),
        (unfriendly, 1000, UNFRIENDLY, "lm", "gaussian", "+ g", "'', 'norm', 'mlogit', ''"),
    )
    rows = []
    for design, n, model, kind, family, more, methods in cases:
        data = design(np.random.default_rng(0), n := max(n * min(n_runs, 1000) // 1000, 100))[1]
        ours = timed(partial(model(missing="multiple").fit, data), 3.0)[0]
        # It has no penalised curves, so it gets a cubic, which is cheaper.
        code = (
            f"f <- 'y ~ x {more} + w + I(w^2) + I(w^3)';"
            "if ('g' %in% names(d)) d$g <- factor(d$g, exclude = -1); loadNamespace('smcfcs') -> s;"
            "cat(system.time({capture.output(r <- suppressWarnings(smcfcs::smcfcs("
            f"d, '{kind}', f, c({methods}), m = 20)));"
            f"lapply(r$impDatasets, function(each) glm(as.formula(f), {family}, each))}})[3])"
        )
        try:
            theirs = run_r(data, code)
        except subprocess.CalledProcessError:  # it is not installed
            theirs = None
        cells = ["no smcfcs", ""]
        if theirs is not None:
            cells = [f"{theirs.item():.2f}", f"{theirs.item() / ours:.1f}"]
        rows.append([f"`{model().formula}`", f"{n:,}", f"{ours:.2f}", *cells])
    header = ["Model", "Rows", "Ours, s", "smcfcs, s", "Ratio"]
    print_table("Time for 20 imputations and their fits", header, rows)


if __name__ == "__main__":
    main(__doc__, {section.__name__: section for section in (confounder, hard, others, speed)})
