"""Size and power of the score test and the adaptive estimator, on the linear model."""

from functools import partial

import numpy as np
from checks import REJECTIONS, ratio_of_means
from rivals import cramer_von_mises, guerre_lavergne, reset
from scipy import optimize
from scipy.special import expit
from simulation import main, percent, print_table, simulate

from sklearn_plm import DataDrivenScoreTest, HomoscedasticLinearRegressor
from sklearn_plm._checks.data_driven.order_selection import Selection
from sklearn_plm.datasets import make_linear

# The published critical values of S1 and T1.
LAWS = {
    ("gaussian", 0.25): "5.91, 6.11",
    ("gaussian", 0.5): "5.63, 5.92",
    ("gaussian", 0.75): "5.83, 6.04",
    ("gaussian", 1.0): "5.79, 6.02",
    ("laplace", 4.0): "5.29, 5.57",
    ("laplace", 2.0): "5.27, 5.50",
    ("laplace", 1.0): "5.75, 5.93",
    ("laplace", 0.5): "5.61, 5.82",
    ("mixture", 0.2): "5.94, 6.08",
    ("mixture", 0.4): "5.67, 6.00",
    ("mixture", 0.6): "5.81, 6.05",
    ("mixture", 0.8): "5.66, 5.85",
    ("t", 3.0): "",
    ("lognormal", 1.0): "",
}
# Each draws errors of mean zero and variance one.
ERRORS = {
    "Gaussian": lambda rng, n: rng.normal(size=n),
    "Laplace": lambda rng, n: rng.laplace(size=n) / np.sqrt(2),
    "t₃": lambda rng, n: rng.standard_t(3, n) / np.sqrt(3),
    "lognormal": lambda rng, n: (rng.lognormal(size=n) - np.sqrt(np.e)) / np.sqrt(np.e**2 - np.e),
}
MODEL = HomoscedasticLinearRegressor()


def findings(x, y, *tests):
    """Do what each test's ``fit`` does, with one fit of the model for all of them."""
    X = x.reshape(len(y), -1)
    examination = MODEL.fit(X, y)._examine(X, y)
    return [test._find(examination) for test in tests or [DataDrivenScoreTest()]]


def draw(*arguments):
    return make_linear(*arguments).to_numpy().T


def size(runs):
    """The level under each law of the errors."""

    def run(n, law, rng):
        return findings(*draw(n, *law, None, 0, 0, rng))[0].pvalue

    def cell(n, law):
        return percent(simulate(partial(run, n, law), 4 * runs, f"{n} {law}") <= 0.05)

    rows = [[f"{law[0]}({law[1]:g})", cell(50, law), cell(300, law)] for law in LAWS]
    print_table("Size", ["Errors", "n = 50", "n = 300"], rows, REJECTIONS.format(4 * runs))


def critical(runs):
    """The 5% points of the statistic, beside the published ones."""
    rules = "S1", "T1"
    tests = [DataDrivenScoreTest(selection=rule, rescale=False) for rule in rules]

    def run(law, rng):
        return [each.statistic for each in findings(*draw(300, *law, None, 0, 0, rng), *tests)]

    def point(values):
        margin = np.sqrt(0.05 * 0.95 / len(values))
        low, middle, high = np.quantile(values, [0.95 - margin, 0.95, 0.95 + margin])
        return f"{middle:.2f} ± {(high - low) / 2:.2f}"

    rows = [
        [
            f"{law[0]}({law[1]:g})",
            published,
            *map(point, simulate(partial(run, law), 2 * runs, str(law)).T),
        ]
        for law, published in LAWS.items()
        if published
    ]
    points = [
        optimize.brentq(lambda t, rule=rule: Selection(rule, 2.4, 300).pvalue(t, 10) - 0.05, 1, 20)
        for rule in rules
    ]
    note = (
        f"n = 300, in {2 * runs:,} runs. The law that gives our p-values puts them at "
        f"{points[0]:.2f} and {points[1]:.2f}. The published ones come from another estimator of "
        "the errors' score, which the slides do not spell out."
    )
    print_table("Critical values", ["Errors", "Published S1, T1", *rules], rows, note)


def curves(runs):
    """Power against the alternatives of Inglot and Ledwina."""
    gaussian, laplace = ("gaussian", 0.25), ("laplace", 4.0)
    tests = [DataDrivenScoreTest(selection=rule) for rule in ("T1", "S1")]
    # For r1 and r2, the departure's norm is a quarter of the errors' standard deviation.
    cases = {f"r1, o = {o}": (*gaussian, "r1", o, np.sqrt(2) / 16) for o in range(2, 9)}
    cases |= {f"r2, s = {s}": (*laplace, "r2", s, np.sqrt(2) / 16) for s in range(2, 9)}
    cases |= {f"r4, c = {c:.2f}": (*gaussian, "r4", 0.3, c) for c in np.linspace(-0.4, -1.3, 7)}
    cases |= {f"r5, b = {b}": (*laplace, "r5", b, 0.15) for b in range(3, 10)}

    def rivals(x, y):
        return [cramer_von_mises(x, y), guerre_lavergne(x, y)]

    def null(law, rng):
        return rivals(*draw(300, *law, None, 0, 0, rng))

    def run(case, rng):
        x, y = draw(300, *case, rng)
        ours = [each.pvalue <= 0.05 for each in findings(x, y, *tests)]
        return [*ours, *(rivals(x, y) > limits[case[:2]]), reset(x, y) <= 0.05]

    limits = {
        law: np.quantile(simulate(partial(null, law), 10 * runs, str(law)), 0.95, axis=0)
        for law in (gaussian, laplace)
    }
    rows = [
        [name, *map(percent, simulate(partial(run, case), runs, name).T)]
        for name, case in cases.items()
    ]
    header = ["Alternative", "T1", "S1", "Cramér–von Mises", "Guerre–Lavergne", "RESET"]
    note = REJECTIONS.format(runs) + (
        " n = 300. The Cramér–von Mises and Guerre–Lavergne tests use simulated critical values. "
        "The second is our own untuned version, with regressograms."
    )
    print_table("Power", header, rows, note)


def gain(runs):
    """What estimating the errors' score gains."""
    tests = [DataDrivenScoreTest(error_score=name) for name in ("adaptive", "gaussian")]

    def run(name, signal, rng):
        x = rng.random(300)
        y = 1 + 2 * x + np.sqrt(2 * signal / 300) * np.cos(2 * np.pi * x) + ERRORS[name](rng, 300)
        return [each.pvalue <= 0.05 for each in findings(x, y, *tests)]

    rows = [
        [name, signal, *map(percent, simulate(partial(run, name, signal), 2 * runs, name).T)]
        for name, signal in zip(ERRORS, (6.4, 4.5, 4.5, 1.0), strict=True)
    ]
    header = ["Errors", "n × variance of the signal", "Adaptive score", "Gaussian score"]
    note = REJECTIONS.format(2 * runs) + " n = 300, against cos 2πx."
    print_table("Power by error score", header, rows, note)


def uniform(rng, n):
    return rng.random(n)


def lognormal(rng, n):
    return rng.lognormal(size=n)


def aspects(runs):
    """Which of the three answers reacts to which fault."""

    def constant(x):
        return 1.0

    cases = {
        "all correct": (300, uniform, constant, 0),
        "all correct, n = 50": (50, uniform, constant, 0),
        "sd = 0.5 + x": (300, uniform, lambda x: 0.5 + x, 0),
        "sd = exp 3x": (300, uniform, lambda x: np.exp(3 * x), 0),
        "sd = 0.3 + 4 (x − 0.5)²": (300, uniform, lambda x: 0.3 + 4 * (x - 0.5) ** 2, 0),
        "x normal, sd = exp(x / 2)": (300, ERRORS["Gaussian"], lambda x: np.exp(x / 2), 0),
        "x lognormal, sd = x": (300, lognormal, np.abs, 0),
        "x lognormal, sd = x, n = 10⁴": (10**4, lognormal, np.abs, 0),
        "mean wrong by 12 (x − 0.5)²": (300, uniform, constant, 12),
    }

    def run(name, n, covariate, deviation, curve, rng):
        x = covariate(rng, n)
        y = 1 + 2 * x + curve * (x - 0.5) ** 2 + deviation(x) * ERRORS[name](rng, n)
        test = DataDrivenScoreTest(MODEL).fit(x[:, None], y)
        return np.array([test.pvalue_, test.mean_pvalue_, test.variance_pvalue_]) <= 0.05

    rows = [
        [truth, name, *map(percent, simulate(partial(run, name, *case), 2 * runs, truth + name).T)]
        for truth, case in cases.items()
        for name in ("Gaussian", "lognormal")
    ]
    note = REJECTIONS.format(2 * runs) + " x is uniform and n = 300, unless stated."
    print_table(
        "Which assumption failed", ["Truth", "Errors", "Model", "Mean", "Variance"], rows, note
    )


def hard(runs):
    """True models on which the plain procedure loses its level."""

    def rounded(step, n, rng):
        x = rng.random(n)
        return x, step * np.round((x / 2 + rng.normal(size=n)) / step)

    def far(n, rng):
        x = np.append(rng.normal(size=n - 1), 3 * np.sqrt(n))
        return x, x + ERRORS["lognormal"](rng, n)

    def skewed(n, rng):
        x = lognormal(rng, n)
        return x, x + ERRORS["lognormal"](rng, n)

    def steep(n, rng):
        x = rng.normal(size=n)
        return x, rng.random(n) < expit(4 * x)

    makers = {
        "y rounded to 1.5 sd": partial(rounded, 1.5),
        "y rounded to 0.4 sd": partial(rounded, 0.4),
        "one x at 3√n sd, lognormal errors": far,
        "lognormal x and errors": skewed,
        "logistic, logit p = 4x": steep,
    }

    def run(make, n, rng):
        x, y = make(n, rng)
        return DataDrivenScoreTest().fit(x[:, None], y).pvalue_

    rows = []
    for name, make in makers.items():
        for n, count in (300, 2 * runs), (20_000, runs):
            pvalues = simulate(partial(run, make, n), count, f"{name} {n}")
            rows.append([name, f"{n:,}", percent(pvalues <= 0.05), percent(pvalues <= 0.01)])
    note = f"Rejections (%), in {2 * runs:,} runs at the smaller n and {runs:,} at the larger."
    print_table("Size in hard cases", ["True model", "n", "At 5%", "At 1%"], rows, note)


def estimator(runs):
    """The adaptive slope against that of least squares."""

    def run(name, n, rng):
        X = rng.random((n, 1))
        y = 1 + 2 * X[:, 0] + ERRORS[name](rng, n)
        slope = HomoscedasticLinearRegressor(method="adaptive").fit(X, y).coef_table().iloc[1]
        errors = slope["coef"] - 2, MODEL.fit(X, y).coef_[0] - 2
        return *np.square(errors), slope["lower"] <= 2 <= slope["upper"]

    rows = []
    for name in ERRORS:
        for n in 50, 300:
            ours, theirs, covered = simulate(partial(run, name, n), 2 * runs, f"{name} {n}").T
            rows.append([name, n, ratio_of_means(ours, theirs, 3), percent(covered)])
    header = ["Errors", "n", "MSE over that of OLS", "Coverage of 95% intervals (%)"]
    print_table("The adaptive estimator", header, rows, f"The slope, in {2 * runs:,} runs.")


def rounded(runs):
    """The adaptive slope for a whole-number outcome, with exponential errors."""

    def run(n, sd, rng):
        X = rng.random((n, 1))
        y = np.round(0.7 * X[:, 0] + sd * rng.exponential(size=n))
        models = HomoscedasticLinearRegressor(method="adaptive"), MODEL
        slopes = [model.fit(X, y).coef_table().iloc[1] for model in models]
        return [slope["lower"] <= 0.7 <= slope["upper"] for slope in slopes]

    rows = [
        [f"{n:,}", sd, *map(percent, simulate(partial(run, n, sd), runs, f"{n} {sd}").T)]
        for n in (300, 5000)
        for sd in (2, 5, 10, 20)
    ]
    note = (
        f"Coverage (%) of the slope before rounding, in {runs:,} runs with exponential errors. "
        "With little noise, rounding bends the mean itself, which least squares follows too."
    )
    header = ["n", "sd of the errors", "Adaptive", "OLS"]
    print_table("The adaptive estimator, with y rounded to whole numbers", header, rows, note)


if __name__ == "__main__":
    sections = size, critical, curves, gain, aspects, hard, estimator, rounded
    main(__doc__, {section.__name__: section for section in sections})
