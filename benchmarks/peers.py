"""The peers. Each joins a benchmark if it is installed; mgcv needs Rscript on the path."""

import importlib.util
import io
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from timeit import timeit
from typing import NamedTuple

import numpy as np
import pandas as pd


class Result(NamedTuple):
    """The seconds taken to fit and to predict, and the error of the fitted probabilities."""

    fit: float
    predict: float
    error: float


def run_r(data, code):
    """Run `code` with mgcv loaded and `data` as ``d``; return the numbers it prints, by line."""
    if shutil.which("Rscript") is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        # In binary, because text would take minutes for a million rows.
        factors = list(data.select_dtypes(exclude="number"))
        numbers = data.assign(**{name: pd.factorize(data[name], True)[0] for name in factors})
        numbers.to_numpy(float).T.tofile(Path(folder, "data"))
        setup = (
            "suppressMessages(library(mgcv));"
            f"d <- as.data.frame(matrix(readBin('data', 'double', {data.size}), {len(data)}));"
            f"names(d) <- c({', '.join(map(repr, data))})"
        ) + "".join(f"; d${name} <- factor(d${name})" for name in factors)
        command = ["Rscript", "-e", f"{setup}; {code}"]
        printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return np.loadtxt(io.StringIO(printed.stdout), ndmin=2)


def mgcv_fits(samples, formula):
    """Return the first slope and its standard error, for each of `samples`."""
    stacked = pd.concat(samples, keys=range(len(samples)), names=["run"]).reset_index(level=0)
    code = (
        "for (part in split(d, d$run)) {"
        f"m <- gam({formula}, binomial, part, method='REML');"
        "cat(coef(m)[2], sqrt(vcov(m)[2, 2]), '\\n')}"
    )
    return run_r(stacked, code)


def timed(call, budget=0.6):
    """Return the median time of as many calls as fit in `budget` seconds, and the result.

    The first call only warms up, unless it takes seconds.
    """
    times = []
    while len(times) < 3 or sum(times[1:]) < budget:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        if times[0] > 2:
            return times[0], result
    return float(np.median(times[1:])), result


def in_turn(*calls, rounds=21):
    """Return each call's median time. Taking turns spares a close ratio the machine's drift."""
    return np.median([[timeit(call, number=1) for call in calls] for _ in range(rounds)], axis=0)


def gamrs_model(shape):
    import gamrs

    width, n_smooth = shape.numbers.shape[1], len(shape.named("w"))
    smooth = range(width - n_smooth, width)
    terms = [gamrs.ParametricTerm(i) for i in range(width - n_smooth)]
    terms += (
        [gamrs.TeTerm(tuple(smooth), (8, 8))]
        if shape.is_joint
        else [gamrs.CrTerm(i, k=20) for i in smooth]
    )
    return gamrs.Gam(terms=terms, family="binomial", method="fREML")


def _gamrs(shape):
    seconds, model = timed(lambda: gamrs_model(shape).fit(shape.numbers, shape.y, shape.weights))
    return seconds, *timed(lambda: model.predict(shape.numbers), 0.1)


def _rustystats(shape):
    import polars as pl
    import rustystats

    if shape.is_joint:
        return None
    terms = {name: {"type": "linear"} for name in shape.named("x")}
    terms |= {name: {"type": "categorical"} for name in shape.named("g")}
    terms |= {name: {"type": "bs", "k": 20} for name in shape.named("w")}
    data = pl.from_pandas(shape.frame)
    options = {"family": "binomial", "weights": shape.weights}
    seconds, model = timed(lambda: rustystats.glm_dict("y", terms, data, **options).fit())
    return seconds, *timed(lambda: model.predict(data), 0.1)


def _pygam(shape):
    import pygam

    terms = pygam.terms.TermList(*map(pygam.l, range(5)), pygam.s(5), pygam.s(6))
    seconds, model = timed(
        lambda: pygam.LogisticGAM(terms).gridsearch(shape.X, shape.y, progress=False)
    )
    return seconds, *timed(lambda: model.predict_proba(shape.X), 0.1)


def _bam(shape):
    smooths = [
        f"te({', '.join(w)}, k=8)" if shape.is_joint else f"s({w[0]}, bs='cr', k=20)"
        for w in shape.smooths
    ]
    formula = " + ".join(shape.named("x") + shape.named("g") + smooths)
    code = (
        f"fit <- function() m <<- bam(y ~ {formula}, binomial, d, weights=u, discrete=TRUE);"
        "clock <- function(f) {t <- Sys.time(); f(); as.numeric(Sys.time() - t, units='secs')};"
        "timed <- function(f) if ((t <- clock(f)) > 2) t else median(replicate(3, clock(f)));"
        "cat(timed(fit), timed(function() predict(m, d, type='response')), fitted(m))"
    )
    printed = run_r(shape.frame.assign(u=1.0 if shape.weights is None else shape.weights), code)
    return None if printed is None else (*printed[0, :2], printed[0, 2:])


def fit_peers(shape, with_slow):
    """Return each peer's `Result`. A peer that fails on a shape is named, and left out."""
    peers = {"gamrs": _gamrs, "rustystats": _rustystats, "bam": _bam} | (
        {"pygam": _pygam} if with_slow else {}
    )
    results = {}
    for name, fit in peers.items():
        if name != "bam" and importlib.util.find_spec(name) is None:
            continue
        try:
            found = fit(shape)
        except Exception as error:
            print(f"{name} failed: {str(error)[:200]}", file=sys.stderr)
            continue
        if found is not None:
            results[name] = Result(*found[:2], shape.error(np.asarray(found[2])))
    return results
