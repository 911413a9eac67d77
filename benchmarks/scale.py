"""Threads, memory, start-up time, and data that do not fit in the workers' memory."""

import os

os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")

import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from peers import in_turn, timed
from shapes import make_shape
from simulation import main, print_table

from sklearn_plm import PartiallyLinearLogisticRegressor as Model
from sklearn_plm.datasets import make_logistic

FORMULA = "y ~ x1 + x2 + x3 + x4 + x5 + s(w1) + s(w2)"
STARTUP = """
import time, sklearn.linear_model
start = time.perf_counter()
from sklearn_plm import *
from sklearn_plm.datasets import load_heart
model = PartiallyLinearLogisticRegressor("target ~ age + C(sex) + chol + s(thalach)")
str(model.fit(load_heart()).summary())
str(ResidualIndependenceTest(model).fit(load_heart()).summary())
print(time.perf_counter() - start)
"""


def partition(seed, n=250_000):
    return make_logistic(n, "speed", seed).drop(columns="p")


def threads(_):
    rows = []
    for name in "speed", "column-major", "weights", "joint smooth", "10 smooths":
        shape = make_shape(name, 10**6)
        models = (shape.model().set_params(n_jobs=count) for count in (1, 2))
        one, two = in_turn(*(partial(m.fit, shape.X, shape.y, shape.weights) for m in models))
        rows.append([name, f"{1000 * one:.0f} ms", f"{1000 * two:.0f} ms", f"{one / two:.2f}x"])
    header = ["Shape", "One thread", "Two threads", "Gain"]
    print_table("Threads", header, rows, "n = 1,000,000. Medians of 21 fits each, taken in turn.")


def in_memory(_):
    rows, times = [], []
    for n in 10**6, 10**7:
        X = partition(0, n)
        y = X.pop("y").to_numpy()
        fit = partial(Model(smooth_features=[5, 6]).fit, X := np.ascontiguousarray(X), y)
        times.append(timed(fit, 3)[0])
        tracemalloc.start()
        fit()
        peak = tracemalloc.get_traced_memory()[1] / (X.nbytes + y.nbytes)
        tracemalloc.stop()
        rows.append([f"{n:,}", f"{times[-1]:.3f} s", f"{times[-1] / times[0]:.1f}", f"{peak:.2f}"])
    header = ["Rows", "Time", "Over the first", "Peak extra memory / input"]
    print_table("Growth and memory", header, rows)


def startup(_):
    with tempfile.TemporaryDirectory() as cache:
        command, environment = (
            [sys.executable, "-c", STARTUP],
            os.environ | {"NUMBA_CACHE_DIR": cache},
        )
        first, *later = (float(subprocess.check_output(command, env=environment)) for _ in range(4))
    rows = [["The very first time", f"{first:.1f} s"], ["Afterwards", f"{np.median(later):.2f} s"]]
    print_table(
        "The heart fit and test in a new process", ["", "Beyond importing scikit-learn"], rows
    )


def on_dask(_):
    def fit(n_partitions):
        start = time.perf_counter()
        frame = dd.from_map(partition, range(n_partitions), meta=partition(0, 1))
        return Model(FORMULA).fit(frame).coef_table(), time.perf_counter() - start

    def distance(found, expected):
        return f"{(abs(found.coef - expected.coef) / expected.se).max():.2g} standard errors"

    options = {"threads_per_worker": 1, "memory_limit": "1GB", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        in_one = Model(FORMULA).fit(pd.concat(map(partition, range(8)))).coef_table()
        rows = [["2,000,000 rows, against memory", distance(fit(8)[0], in_one)]]
        table, seconds = fit(200)
        rows.append(["50,000,000 rows (3.2 GB), made afresh in each pass", f"{seconds:.0f} s"])
        restart = threading.Timer(
            0.6 * seconds, client.restart_workers, [list(client.nthreads())[:1]]
        )
        restart.start()
        again, _ = fit(200)
        restart.join()
        rows.append(["The same, with a worker restarted midway", distance(again, table)])
    print_table("Dask, on two workers limited to 1 GB each", ["Fit", "Time or difference"], rows)


if __name__ == "__main__":
    main(__doc__, {each.__name__: each for each in (threads, in_memory, startup, on_dask)})
