"""Time an outcome's model beside mgcv and gamrs, on five slopes and two smooths."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from peers import run_r, timed
from simulation import print_table

R_TERMS = "x0 + x1 + x2 + x3 + x4 + s(x5, bs='cr', k=20) + s(x6, bs='cr', k=20)"
MOST_PEER_ROWS = 100_000


class Race(NamedTuple):
    """Our model, a `draw` of y and any weights u from the predictor, and the peers' settings."""

    model: object
    draw: Callable
    r_call: str
    gamrs_options: dict | None = None

    def rows(self, n):
        rng = np.random.default_rng(0)
        X = np.c_[rng.normal(size=(n, 5)), rng.random((n, 2))]
        predictor = 0.2 * X[:, :5].sum(1) + np.sin(2 * np.pi * X[:, 5]) + (X[:, 6] - 0.5) ** 2
        y, weights = self.draw(rng, predictor)
        return X, y, weights if np.ptp(weights) else None


def _mgcv(race, X, y, weights):
    rows = pd.DataFrame(X).add_prefix("x").assign(y=y, u=1.0 if weights is None else weights)
    code = (
        f"clock <- function() {{t <- Sys.time(); {race.r_call};"
        "as.numeric(Sys.time() - t, 'secs')};"
        "cat(if ((t <- clock()) > 2) t else median(replicate(3, clock())))"
    )
    return np.nan if (seconds := run_r(rows, code)) is None else seconds.item()


def _gamrs(race, X, y, weights):
    import gamrs

    if race.gamrs_options is None:
        return np.nan
    terms = [*map(gamrs.ParametricTerm, range(5)), *(gamrs.CrTerm(i, k=20) for i in (5, 6))]
    return timed(lambda: gamrs.Gam(terms=terms, **race.gamrs_options).fit(X, y, weights))[0]


def peak_bytes(call):
    """Return the most memory that `call` holds at once."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def print_races(races, sizes):
    """Print each race's times and our memory, for each number of rows."""
    table = []
    for name, race in races.items():
        model = race.model.set_params(smooth_features=[5, 6])
        for n in sizes:
            rows = race.rows(n)
            fit = partial(model.fit, *rows)
            fit()  # loads the compiled code
            ours = timed(fit)[0]
            peers = [
                peer(race, *rows) if n <= MOST_PEER_ROWS else np.nan for peer in (_mgcv, _gamrs)
            ]
            times = [1000 * seconds for seconds in (ours, *peers)]
            figures = *times, np.fmin(*peers) / ours, peak_bytes(fit) / 1e6
            table.append([name, f"{n:,}", *("" if np.isnan(f) else f"{f:,.1f}" for f in figures)])
    header = ["Rows", "Ours, ms", "mgcv, ms", "gamrs, ms", "Fastest peer / ours", "Our peak, MB"]
    note = (
        "Five slopes and two smooths of 20 basis functions. The input takes 64 MB a million rows."
    )
    print_table("Time and memory to fit", ["", *header], table, note)
