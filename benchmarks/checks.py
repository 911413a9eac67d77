"""Size and power of the two model checks, on the partially linear models."""

from functools import partial

import numpy as np
import pandas as pd
from rivals import hosmer_lemeshow
from scipy.special import expit, logit, ndtr
from simulation import average, main, percent, print_table, simulate
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeRegressor

from sklearn_plm import (
    DataDrivenScoreTest,
    PartiallyLinearLogisticRegressor,
    PartiallyLinearRegressor,
    ResidualIndependenceTest,
)
from sklearn_plm._checks.calibration import calibrate
from sklearn_plm._estimators.checks.bootstrap import Resampler
from sklearn_plm._estimators.checks.subject import Data, Subject, fit_clone
from sklearn_plm.datasets import load_heart, make_confounded, make_logistic, make_missing

FORMULA = "y ~ x1 + x2 + s(w)"
COLUMNS = ["x1", "x2", "w"]
BOTH = [ResidualIndependenceTest(), DataDrivenScoreTest()]
BOTH_HEADER = ["Residual test", "Score test"]
# Hoeffding's D gives the p-values of tau*.
STATISTICS = [ResidualIndependenceTest(statistic=name) for name in ("tau_star", "dcor", "hsic")]
STATISTICS_HEADER = ["τ*, Hoeffding's D", "dCor", "HSIC"]
REJECTIONS = "Rejections (%) at the 5% level, in {:,} runs."


def logistic(formula=FORMULA, **options):
    return PartiallyLinearLogisticRegressor(formula, **options)


def pvalues(tests, model, data):
    """Do what each test's ``fit`` does, with one fit of the model for all of them."""
    data = data if isinstance(data, Data) else Data(data)
    examination = Subject.of(fit_clone(model, data)).examine(data, None)
    return [test._find(examination).pvalue for test in tests]


def rejections(label, tests, model, make, runs):
    results = simulate(lambda rng: pvalues(tests, model, make(random_state=rng)), runs, label)
    return [percent(column <= 0.05) for column in results.T]


def warp_speed(label, tests, model, make, runs):
    """Estimate bootstraps' rejections from one resample for each run, pooled over the runs."""
    observed, replicates, permute = [], [], tests[0].calibration == "permutation"

    def find(examination):
        return [test._find(examination) for test in tests]

    def run(rng):
        data = make(random_state=rng)
        data = data if isinstance(data, Data) else Data(data)
        fitted = fit_clone(model, data)
        try:
            resampler = Resampler.of(fitted, data, None, find, permute)
        except ValueError:  # a refusal, as when Poisson counts happen to look overdispersed
            return 0
        observed.append(find(Subject.of(fitted).examine(data, None)))
        replicates.append(resampler(rng))
        return 1

    assert simulate(run, runs, label).mean() > 0.95
    pairs = zip(zip(*observed, strict=True), zip(*replicates, strict=True), strict=True)
    return [percent([calibrate(each, null).pvalue <= 0.05 for each in own]) for own, null in pairs]


def with_missing(mechanism, n=400, design="base", rate=None, *, random_state):
    return make_missing(make_logistic(n, design, random_state), mechanism, rate, random_state)


def other_outcome(draw, n=400, *, random_state):
    """Keep the base design's predictor, and draw another kind of outcome from it."""
    data = make_logistic(n, "base", random_state)
    return data.assign(y=draw(random_state, logit(data["p"].to_numpy())))


def normal(rng, eta):
    return rng.normal(eta)


def counts(rng, eta):
    return rng.poisson(np.exp(eta / 2))


def clustered(draw, n_groups=50, size=10, *, random_state):
    """Give clusters a shared x2, and errors that are correlated but keep their distribution."""
    rng, groups = random_state, np.repeat(np.arange(n_groups), size)
    data = make_logistic(len(groups), "base", rng).assign(x2=rng.normal(size=n_groups)[groups])
    eta = data["x1"] - data["x2"] + np.sin(2 * np.pi * data["w"])
    latent = 0.6 * rng.normal(size=n_groups)[groups] + 0.8 * rng.normal(size=len(groups))
    return Data(data.assign(y=draw(eta, latent)), groups=groups)


def case_control(*, random_state):
    data = make_logistic(4000, "rare", random_state)
    data = data[(data["y"] == 1) | (random_state.random(len(data)) < 0.1)]
    return Data(data, sample_weight=np.where(data["y"], 1.0, 10.0))


def with_factor(n_levels, *, random_state):
    data = make_logistic(400, "base", random_state)
    shares = 1 / np.arange(1, n_levels + 1)
    return data.assign(
        g=pd.Categorical(random_state.choice(n_levels, 400, p=shares / shares.sum()))
    )


def size(runs):
    """True models, by family, backend and weighting."""
    gaussian, poisson = (
        PartiallyLinearRegressor(FORMULA, family=f) for f in ("gaussian", "poisson")
    )
    draws = {
        "probit": lambda rng, eta: rng.normal(eta) > 0,
        "skewed": lambda rng, eta: eta + rng.lognormal(size=len(eta)),
        "sparse": lambda rng, eta: rng.poisson(np.exp(eta / 2 - 2)),
        "spread": lambda rng, eta: rng.poisson(np.exp(eta / 2 + 1) * rng.gamma(1, size=len(eta))),
    }
    outcome = {name: partial(other_outcome, draw) for name, draw in draws.items()}
    cases = {
        "Model I": (logistic(), partial(make_logistic, 400, "I")),
        "base": (logistic(), make_logistic),
        "base, n = 100": (logistic(), partial(make_logistic, 100)),
        "rare": (logistic(), partial(make_logistic, 400, "rare")),
        "confounded, smooth, n = 500": (logistic(), make_confounded),
        "confounded, wiggly, n = 500": (logistic(), partial(make_confounded, 500, 6, 0.5, 0.7)),
        "confounded, wiggly, n = 2,000": (logistic(), partial(make_confounded, 2000, 6, 0.4, 0.5)),
        "base, kernel backend": (logistic(backend="kernel"), make_logistic),
        "probit": (logistic(link="probit"), outcome["probit"]),
        "cloglog": (logistic(link="cloglog"), partial(make_logistic, 400, "cloglog")),
        "Gaussian": (gaussian, partial(other_outcome, normal)),
        "Gaussian, n = 100": (gaussian, partial(other_outcome, normal, 100)),
        "Gaussian family, lognormal errors": (gaussian, outcome["skewed"]),
        "Poisson": (poisson, partial(other_outcome, counts)),
        "Poisson, mostly zeros": (poisson, outcome["sparse"]),
        "Poisson family, overdispersed": (poisson, outcome["spread"]),
        "case-control weights": (logistic(), case_control),
        "50 clusters, binary": (logistic(), partial(clustered, lambda e, z: ndtr(z) < expit(e))),
        "50 clusters, Gaussian": (gaussian, partial(clustered, np.add)),
    }
    rows = [[name, *rejections(name, BOTH, *case, runs)] for name, case in cases.items()]
    note = REJECTIONS.format(runs) + f" The model is `{FORMULA}`, and n = 400 unless stated."
    print_table("Size of the default tests", ["True model", *BOTH_HEADER], rows, note)


def missing(runs):
    """True models with missing outcomes."""
    auxiliary, propensity = partial(with_missing, "auxiliary", 1000), "x1 + a"
    cases = {
        "MCAR, ipw": (logistic(missing="ipw"), partial(with_missing, "mcar")),
        "MAR, ipw": (logistic(missing="ipw"), partial(with_missing, "mar")),
        "MAR, impute": (logistic(missing="impute"), partial(with_missing, "mar")),
        "MAR, ipw, kernel": (
            logistic(missing="ipw", backend="kernel"),
            partial(with_missing, "mar"),
        ),
        **{
            f"auxiliary, n = 1,000, {method}": (
                logistic(missing=method, propensity=propensity),
                auxiliary,
            )
            for method in ("ipw", "aipw", "impute")
        },
        "Gaussian, MAR, ipw": (
            PartiallyLinearRegressor(FORMULA, missing="ipw"),
            lambda random_state: make_missing(
                other_outcome(normal, random_state=random_state), "mar", None, random_state
            ),
        ),
    }
    rows = [[name, *rejections(name, BOTH, *case, runs)] for name, case in cases.items()]
    print_table(
        "Size with missing outcomes", ["Design", *BOTH_HEADER], rows, REJECTIONS.format(runs)
    )


def large(runs):
    """Sizes where ranks are binned and covariances come from a sample of the rows."""
    cases = {
        "base, n = 10⁴": (logistic(), partial(make_logistic, 10**4)),
        "base, n = 10⁵": (logistic(), partial(make_logistic, 10**5)),
        "Gaussian, n = 10⁵": (
            PartiallyLinearRegressor(FORMULA),
            partial(other_outcome, normal, 10**5),
        ),
    }
    rows = [[name, *rejections(name, BOTH, *case, runs)] for name, case in cases.items()]
    print_table("Size at large n", ["True model", *BOTH_HEADER], rows, REJECTIONS.format(runs))


def power(runs):
    """Wrong models, against Hosmer and Lemeshow's test."""

    def run(design, rng):
        data = make_logistic(400, design, rng)
        model = logistic().fit(data)
        examination = model._examine(data)
        rival = hosmer_lemeshow(data["y"].to_numpy(), model.predict_proba(data)[:, 1])
        return [test._find(examination).pvalue for test in [*STATISTICS, BOTH[1]]] + [rival]

    rows = [
        [design, *(percent(p <= 0.05) for p in simulate(partial(run, design), runs, design).T)]
        for design in ("base", "quad", "wave", "x1x2", "x1w", "scale", "cloglog", "flip")
    ]
    header = ["Design", *STATISTICS_HEADER, "Score test", "Hosmer–Lemeshow"]
    note = REJECTIONS.format(runs) + " n = 400, and the model is true in the first row only."
    print_table("Power", header, rows, note)


def calibrations(runs):
    """Every statistic and calibration that resamples, and other people's estimators."""
    raw = partial(ResidualIndependenceTest, residuals="raw")
    binary, continuous = partial(make_logistic, 200), partial(other_outcome, normal, 200)
    gaussian = PartiallyLinearRegressor(FORMULA)
    cases = {
        f"raw {name}{', joint' * joint}": (raw(statistic=name, joint=joint), logistic(), binary)
        for name in ("tau_star", "dcor", "hsic", "hoeffding")
        for joint in [False, True][: 1 if name == "hoeffding" else 2]
    }
    cases |= {
        "quantile tau_star, joint": (ResidualIndependenceTest(joint=True), logistic(), binary),
        "raw tau_star, Poisson": (
            raw(),
            PartiallyLinearRegressor(FORMULA, family="poisson"),
            partial(other_outcome, counts, 200),
        ),
        "raw tau_star, joint, MAR with ipw": (
            raw(joint=True),
            logistic(missing="ipw"),
            partial(with_missing, "mar", 300, rate=1 / 3),
        ),
        "raw tau_star, Gaussian, permutation": (
            raw(calibration="permutation"),
            gaussian,
            continuous,
        ),
    }
    for name, test in zip(BOTH_HEADER, BOTH, strict=True):
        cases[f"{name}, bootstrap"] = test, logistic(), binary
        permuted = clone(test).set_params(calibration="permutation")
        cases[f"{name}, Gaussian, permutation"] = permuted, gaussian, continuous
    rows = [[name, *warp_speed(name, [test], *case, runs)] for name, (test, *case) in cases.items()]
    note = (
        REJECTIONS.format(runs) + " True models, with 200 observed rows. These use the warp-speed "
        "method: one resample for each run, pooled. Its error is about 1.4 times the one shown."
    )
    print_table("Size with resampling", ["Test", "Size"], rows, note)


def foreign(runs):
    """True models from scikit-learn."""

    def make(draw, *, random_state):
        X = random_state.normal(size=(200, 2))
        return Data(X, draw(random_state, X[:, 0] - X[:, 1]))

    def bernoulli(rng, eta):
        return rng.random(len(eta)) < expit(eta)

    def two_normals(*, random_state):
        y = random_state.random(200) < 0.5
        return Data(random_state.normal(y[:, None], 1 + y[:, None] / 2, (200, 2)), y)

    def step(*, random_state):
        X = random_state.normal(size=(200, 2))
        return Data(X, random_state.normal(2.0 * (X[:, 0] > 0)))

    forest = RandomForestClassifier(20, min_samples_leaf=20, random_state=0)
    frozen = FrozenEstimator(
        forest.fit(*make(bernoulli, random_state=np.random.default_rng(0))[:2])
    )

    def from_forest(*, random_state):
        X = random_state.normal(size=(200, 2))
        return Data(X, random_state.random(200) < frozen.predict_proba(X)[:, 1])

    direct = {
        "LogisticRegression": (LogisticRegression(), partial(make, bernoulli)),
        "LinearRegression": (LinearRegression(), partial(make, normal)),
        "PoissonRegressor": (PoissonRegressor(alpha=0.01), partial(make, counts)),
        "a frozen random forest": (frozen, from_forest),
    }
    resampled = {
        "GaussianNB": (GaussianNB(), two_normals),
        "a regression stump": (DecisionTreeRegressor(max_depth=1), step),
        "TransformedTargetRegressor": (TransformedTargetRegressor(), partial(make, normal)),
    }
    rows = [
        [name, "asymptotic", *rejections(name, BOTH, *each, runs)] for name, each in direct.items()
    ]
    rows += [
        [name, "bootstrap", *warp_speed(name, BOTH, *case, runs)]
        for name, case in resampled.items()
    ]
    note = REJECTIONS.format(runs) + " True models, n = 200. Bootstraps use the warp-speed method."
    print_table("Size on other estimators", ["Estimator", "Calibration", *BOTH_HEADER], rows, note)


def omitted(runs):
    """A covariate that the model leaves out."""

    def run(n_levels, rng):
        data = with_factor(n_levels, random_state=rng)
        examination = logistic().fit(data)._examine(data, covariates=["g", "x1"])
        return [test._find(examination).pvalue for test in BOTH]

    rows = [
        [count, *(percent(p <= 0.05) for p in simulate(partial(run, count), runs, str(count)).T)]
        for count in (5, 200)
    ]
    note = REJECTIONS.format(runs) + " n = 400; the k-th level's share is proportional to 1 / k."
    print_table("Size against an irrelevant factor", ["Levels", *BOTH_HEADER], rows, note)


PUBLISHED = {
    None: {"I": "5.2 4.7 4.9", "II": "41 64 83", "III": "69 92 98", "IV": "38 57 79"},
    "mcar": {"I": "5.4 5.1 4.8", "II": "37 58 78", "III": "64 90 97", "IV": "33 52 74"},
    "mar": {"I": "5.0 4.9 4.7", "II": "40 62 81", "III": "68 91 97", "IV": "36 56 77"},
}


def _published_rows(mechanism, model, runs):
    for design, figures in PUBLISHED[mechanism].items():
        for n, published in zip((200, 400, 800), figures.split(), strict=True):
            make = partial(make_logistic, n, design)
            if mechanism:
                make = partial(with_missing, mechanism, n, design, 0.3)
            label = f"{mechanism} {design} {n}"
            yield [design, n, published, *rejections(label, STATISTICS, model, make, runs)]


def table3(runs):
    """Das and Ruidas's Table 3, and the same designs under models that are really wrong."""
    header = ["Model", "n", "Published τ*", *STATISTICS_HEADER]
    note = REJECTIONS.format(runs) + (
        " In Models II to IV the error depends on W alone, which the smooth absorbs. That leaves "
        "a probit link fitted by a logit one, so a test that holds its level has little to find."
    )
    print_table("Das and Ruidas, Table 3", header, _published_rows(None, logistic(), runs), note)

    def run(design, formula, rng):
        data = make_logistic(400, design, rng)
        examination = logistic(formula).fit(data)._examine(data, covariates=COLUMNS)
        return [test._find(examination).pvalue for test in STATISTICS]

    rows = []
    for design in ("II", "III", "IV"):
        for formula in ("y ~ x1 + x2", "y ~ x1 + x2 + w"):
            results = simulate(partial(run, design, formula), runs, design + formula)
            rows.append([design, f"`{formula}`", *(percent(p <= 0.05) for p in results.T)])
    note = REJECTIONS.format(runs) + " n = 400, and the test is against x1, x2 and w."
    print_table(
        "Models II to IV without the smooth", ["Model", "Fitted", *STATISTICS_HEADER], rows, note
    )


def table4(runs):
    """Das and Ruidas's Table 4."""
    rows = [
        [mechanism.upper(), *row]
        for mechanism, method in (("mcar", "drop"), ("mar", "ipw"))
        for row in _published_rows(mechanism, logistic(missing=method), runs)
    ]
    header = ["Missing", "Model", "n", "Published τ*", *STATISTICS_HEADER]
    note = REJECTIONS.format(runs) + " 30% are missing: complete cases for MCAR, and IPW for MAR."
    print_table("Das and Ruidas, Table 4", header, rows, note)


def table5(runs):
    """Das and Ruidas's Table 5, on the heart data."""
    heart, rng = load_heart(), np.random.default_rng(0)
    standard = heart[["age", "chol"]].apply(lambda column: (column - column.mean()) / column.std())
    chances = {
        "Complete": (1.0, "raise", "0.028, 0.012"),
        "MCAR": (0.7, "drop", "0.031, 0.018"),
        "MAR": (expit(0.9 + standard @ [0.5, 0.3]), "ipw", "0.026, 0.021"),
    }
    rows = []
    for name, (chance, method, published) in chances.items():
        model = logistic("target ~ age + C(sex) + chol + s(thalach)", missing=method)

        def delete(rng, chance=chance):
            return heart.assign(target=heart["target"].where(rng.random(len(heart)) < chance))

        medians = np.median(
            simulate(
                lambda rng, model=model: pvalues(STATISTICS, model, delete(rng)), runs // 5, name
            ),
            axis=0,
        )
        data, own = (
            delete(rng),
            partial(ResidualIndependenceTest, model, residuals="raw", random_state=0),
        )
        joint, thalach = own(joint=True).fit(data), own(covariates=["thalach"]).fit(data)
        exact = [f"{test.statistic_:.4f}, {test.pvalue_:.3f}" for test in (joint, thalach)]
        rows.append([name, published, *exact, *(f"{p:.3f}" for p in medians)])
    header = [
        "Data",
        "Published τ*, p",
        "Raw joint τ*, p",
        "Raw τ* with thalach, p",
        *STATISTICS_HEADER,
    ]
    note = (
        "The raw statistics are for one deletion of 30% of the outcomes, with 999 bootstrap "
        f"resamples. The last three columns are median p-values over {runs // 5} deletions. The "
        "paper does not give its MAR rule for these data; ours is logistic in age and chol."
    )
    print_table("Das and Ruidas, Table 5", header, rows, note)


def ratio_of_means(first, second, digits):
    """Format the ratio of paired means, with its simulation error."""
    ratio = first.mean() / second.mean()
    error = np.std(first - ratio * second) / second.mean() / np.sqrt(len(first))
    return f"{ratio:.{digits}f} ± {error:.{digits}f}"


def tuning(runs):
    """The bandwidth that a five-fold search picks with each scorer."""
    grid = np.geomspace(0.02, 0.6, 8)

    def run(n, frequency, rng):
        data = make_confounded(n, frequency, 1.0, 1.0, rng)
        fresh = make_confounded(4000, frequency, 1.0, 1.0, rng)
        folds = [(data.iloc[a], data.iloc[b]) for a, b in KFold(5).split(data)]
        scores, risks = np.zeros((len(grid), 3)), []
        for row, bandwidth in enumerate(grid):
            model = logistic(backend="kernel", bandwidth=bandwidth)
            for train, test in folds:
                model.fit(train)
                loss = log_loss(test["y"], model.predict_proba(test))
                scores[row] += [-loss, *(scorer(model, test) for scorer in BOTH)]
            p, fitted = fresh["p"], model.fit(data).predict_proba(fresh)[:, 1]
            risks.append(np.mean(p * np.log(p / fitted) + (1 - p) * np.log((1 - p) / (1 - fitted))))
        return np.array(risks)[scores.argmax(axis=0)]

    rows = []
    for n, frequency in (500, 2), (500, 6), (2000, 4):
        loss, *others = simulate(
            partial(run, n, frequency), runs // 10, f"tuning {n} {frequency}"
        ).T
        ratios = [ratio_of_means(each, loss, 2) for each in others]
        rows.append([n, f"sin {frequency}πw", average(loss, 4), *ratios])
    note = (
        f"Mean excess log loss on fresh rows, in {runs // 10} runs. The tests' columns are "
        "multiples of what a search by log loss gets."
    )
    print_table("Tuning a bandwidth", ["n", "Curve", "Log loss", *BOTH_HEADER], rows, note)


if __name__ == "__main__":
    sections = (
        size,
        missing,
        large,
        omitted,
        power,
        calibrations,
        foreign,
        table3,
        table4,
        table5,
        tuning,
    )
    main(__doc__, {section.__name__: section for section in sections})
