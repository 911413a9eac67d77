"""Time the models beside their peers, on one thread, with the accuracy of each fit."""

import os

os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"], "1")

import importlib.util
import warnings
from operator import attrgetter

import numpy as np
import polars as pl
from peers import Result, fit_peers, gamrs_model, in_turn, timed
from shapes import SHAPES, make_shape
from simulation import main, print_table
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_plm import (
    DataDrivenScoreTest,
    HomoscedasticLinearRegressor,
    PartiallyLinearRegressor,
    ResidualIndependenceTest,
)
from sklearn_plm import PartiallyLinearLogisticRegressor as Model
from sklearn_plm.datasets import make_missing

SIZES = (300, 10_000, 1_000_000)
FIT_SIZES = (300, 10_000, 100_000, 1_000_000)
FIT_HEADER = ["", *(f"n = {n:,}" for n in FIT_SIZES)]


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def versus(ours, theirs):
    return f"{duration(ours)}, **{theirs / ours:.{1 if theirs >= ours else 2}f}x**"


def compare(shape, slow_peers):
    """Return our result, and each peer's."""
    seconds, model = timed(lambda: shape.model().fit(shape.X, shape.y, shape.weights))
    predicting, fitted = timed(lambda: model.predict_proba(shape.X), 0.1)
    return Result(seconds, predicting, shape.error(fitted[:, 1])), fit_peers(shape, slow_peers)


def peers(_):
    results = [compare(make_shape("speed", n), n <= 10_000) for n in FIT_SIZES]

    def table(field, cell):
        rows = [["**sklearn_plm**", *(cell(ours) for ours, _ in results)]]
        for name in results[0][1]:
            rows.append([name, *(cell(each[name]) if name in each else "" for _, each in results)])
        ratios = (min(map(field, theirs.values())) / field(ours) for ours, theirs in results)
        return [*rows, ["Fastest peer / ours", *(f"**{ratio:.1f}x**" for ratio in ratios)]]

    fits = table(attrgetter("fit"), lambda each: f"{duration(each.fit)} ({each.error:.4f})")
    note = "In brackets: the root mean squared error of the fitted probabilities."
    print_table("Spline fit on the speed design", FIT_HEADER, fits, note)
    predictions = table(attrgetter("predict"), lambda each: duration(each.predict))
    print_table("Predicting probabilities for those rows", FIT_HEADER, predictions)


def small_sample_error(name, n_samples=100):
    """Return our mean error over gamrs's. On one sample of 300 rows, it is mostly luck."""
    errors = []
    for shape in (make_shape(name, 300, sample) for sample in range(n_samples)):
        ours = shape.model().fit(shape.X, shape.y, shape.weights).predict_proba(shape.X)[:, 1]
        theirs = gamrs_model(shape).fit(shape.numbers, shape.y, shape.weights)
        errors.append([shape.error(ours), shape.error(theirs.predict(shape.numbers))])
    return np.divide(*np.mean(errors, axis=0))


def shapes(_):
    rows = []
    for name in SHAPES[1:]:
        cells = []
        for n in FIT_SIZES[:-1]:  # at the last, the peers need a minute for each shape
            ours, found = compare(make_shape(name, n), False)
            peer = min(found, key=found.get)
            error = small_sample_error(name) if n == 300 else ours.error / found[peer].error
            cells.append(f"{versus(ours.fit, found[peer].fit)} {peer}, {error:.2f}")
        rows.append([name, *cells])
    note = (
        "Our time, the ratio to the fastest peer, that peer, and our error over that peer's. At "
        "n = 300 the errors are ours and gamrs's, averaged over 100 samples."
    )
    print_table("Spline fit on other shapes", FIT_HEADER[:-1], rows, note)


def interfaces_at(n):
    shape = make_shape("speed", n)
    X, y, frame, model = shape.X, shape.y, shape.frame, shape.model()
    names, text = list(frame)[:-1], make_shape("text categories", n)
    by_name, polars = Model(smooth_features=["w0", "w1"]), pl.DataFrame(frame.to_dict("series"))
    search = GridSearchCV(model, {"n_basis": [10, 20]}, cv=2, scoring="neg_log_loss")
    baseline = timed(lambda: gamrs_model(shape).fit(X, y))[0]
    cells = {
        "array": lambda: model.fit(X, y),
        "pandas": lambda: by_name.fit(frame[names], frame.y),
        "polars": lambda: by_name.fit(polars[names], polars["y"]),
        "formula": lambda: Model(shape.formula).fit(frame),
        "Pipeline with a scaler": lambda: make_pipeline(StandardScaler(), model).fit(X, y),
    }
    cells = {name: versus(timed(call)[0], baseline) for name, call in cells.items()}
    cells["GridSearchCV: four half fits and a refit"] = duration(timed(lambda: search.fit(X, y))[0])
    dummies = timed(lambda: Model(smooth_features=[-2, -1]).fit(text.numbers, text.y))[0]
    formula = timed(lambda: Model(text.formula).fit(text.frame))[0]
    cells["formula with text factors, over the array of dummies"] = f"{formula / dummies:.2f}"
    return cells


def features_at(n):
    shape = make_shape("speed", n)
    X, y, model = shape.X, shape.y, shape.model().fit(shape.X, shape.y)
    baseline = timed(lambda: gamrs_model(shape).fit(X, y))[0]
    partial = make_missing(shape.frame.assign(w=shape.frame.w0), "mar", 0.3, 0).y.to_numpy()

    def fit(outcome=y, groups=None, **options):
        return lambda: Model(**{"smooth_features": [5, 6], **options}).fit(
            X, outcome, groups=groups
        )

    def regress(family):
        return lambda: PartiallyLinearRegressor(smooth_features=[5, 6], family=family).fit(X, y)

    against_fit = {
        "kernel, additive": fit(backend="kernel"),
        "kernel, joint": fit(backend="kernel", smooth_features=[(5, 6)]),
        "probit": fit(link="probit"),
        "Gaussian": regress("gaussian"),
        "Poisson": regress("poisson"),
        "clusters": fit(groups=np.arange(n) // 5),
        **{f'`missing="{m}"`': fit(partial, missing=m) for m in ("ipw", "aipw", "impute")},
        "fit and residual test": lambda: ResidualIndependenceTest(shape.model()).fit(X, y),
        "fit and score test": lambda: DataDrivenScoreTest(shape.model()).fit(X, y),
    }
    questions = {
        "`summary`": model.summary,
        "simultaneous band": lambda: model.smooth_effect("x6", simultaneous=True),
        "`marginal_effects`": lambda: model.marginal_effects(X),
        "`predict_interval`": lambda: model.predict_interval(X),
    }
    cells = {name: versus(timed(call)[0], baseline) for name, call in against_fit.items()}
    cells |= {name: duration(timed(call)[0]) for name, call in questions.items()}
    ipw, complete = in_turn(fit(partial, missing="ipw"), fit())
    cells["IPW over a complete-data fit"] = f"{ipw / complete:.2f}"
    row = X[:1]
    pairs = {
        "one row, against `LogisticRegression`": (
            lambda: model.predict_proba(row),
            lambda plain=LogisticRegression().fit(X[:300], y[:300]): plain.predict_proba(row),  # noqa: B008
        ),
    }
    if importlib.util.find_spec("statsmodels"):
        import statsmodels.api as sm
        from statsmodels.stats.diagnostic import linear_reset

        x, noisy = X[:, 5:6].copy(), X[:, 5] + X[:, 0]
        pairs["least squares with errors, against statsmodels"] = (
            lambda: HomoscedasticLinearRegressor().fit(X, y).coef_table(),
            lambda: sm.OLS(y, sm.add_constant(X)).fit().bse,
        )
        pairs["score test of one covariate, against OLS and RESET"] = (
            lambda: DataDrivenScoreTest().fit(x, noisy),
            lambda: linear_reset(sm.OLS(noisy, sm.add_constant(x)).fit()),
        )
    return cells | {name: versus(timed(a)[0], timed(b)[0]) for name, (a, b) in pairs.items()}


def by_size(title, measure, note):
    columns = [measure(n) for n in SIZES]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print_table(title, ["", *(f"n = {n:,}" for n in SIZES)], rows, note)


def interfaces(_):
    by_size("Interfaces", interfaces_at, "Our time, and the ratio to gamrs's fit of the array.")


def features(_):
    note = "Our time. Unless a peer is named, a ratio is to gamrs's spline fit, a smaller job."
    by_size("Features", features_at, note)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(__doc__, {each.__name__: each for each in (peers, shapes, interfaces, features)})
