"""What the studies of random effects, of Cox's model and of matched sets share."""

import numpy as np
from peers import run_r, timed
from races import MOST_PEER_ROWS, peak_bytes
from simulation import print_table

from sklearn_plm import DataDrivenScoreTest, ResidualIndependenceTest


def checked(model, rows, rng, **given):
    """Run both tests on the rows that `model` has been fitted to. They are kept from refitting."""
    model.__sklearn_clone__ = model.fit = lambda *_, **__: model
    tests, seed = (ResidualIndependenceTest, DataDrivenScoreTest), int(rng.integers(2**31))
    return [test(model, random_state=seed).fit(rows, **given) for test in tests]


def r_seconds(rows, call):
    """Return the median time of a `call` in R, or its first if that takes seconds."""
    code = (
        "suppressMessages({library(lme4); library(splines); library(survival)});"
        f"clock <- function() {{t <- Sys.time(); {call}; as.numeric(Sys.time() - t, 'secs')}};"
        "cat(if ((t <- clock()) > 1) t else median(replicate(7, clock())))"
    )
    seconds = run_r(rows, code) if len(rows) <= MOST_PEER_ROWS else None
    return np.nan if seconds is None else seconds.item()


def speed_row(name, n, fit, fixed=np.nan, tuned=np.nan):
    """Time `fit`, beside the seconds of a peer with fixed splines and of one that tunes them."""
    fit()  # loads the compiled code
    ours, megabytes = timed(fit)[0], peak_bytes(fit) / 1e6
    figures = 1000 * ours, 1000 * fixed, 1000 * tuned, np.fmin(fixed, tuned) / ours, megabytes
    return [name, f"{n:,}", *("" if np.isnan(each) else f"{each:,.1f}" for each in figures)]


def print_speed(rows, fixed, tuned):
    """Print some `speed_row`s, with the peers' names."""
    header = ["", "Rows", "Ours, ms", f"{fixed}, ms", f"{tuned}, ms", "Fastest peer / ours"]
    note = (
        "Five slopes and two smooths of 20 basis functions. The first peer has as many columns, "
        "and does not smooth them."
    )
    print_table("Time and memory to fit", [*header, "Our peak, MB"], rows, note)
