import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_plm import ResidualIndependenceTest
from sklearn_plm._numerics.threads import (
    map_in_threads,
    muted_warnings,
    single_threaded_blas,
    thread_count,
)


def test_one_thread_inside_a_parallel_search():
    assert thread_count(2) == 2
    assert Parallel(1)([delayed(thread_count)(2)]) == [2]
    assert Parallel(2, prefer="threads")([delayed(thread_count)(2)] * 2) == [1, 1]


@pytest.mark.parametrize("count", [2, 5])
def test_results_come_in_order(count):
    delays = np.random.default_rng(0).exponential(1e-3, 40).tolist()
    assert list(map_in_threads(lambda delay: time.sleep(delay) or delay, delays, count)) == delays


@pytest.mark.parametrize("failing", [0, 1, 2, 39])
def test_an_error_in_any_thread_reaches_the_caller(failing):
    with pytest.raises(ZeroDivisionError, match="division by zero"):
        list(map_in_threads(lambda at: time.sleep(1e-3) or 1 / (at - failing), range(40), 2))


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_blas_limit_lasts_until_the_last_of_overlapping_fits_ends():
    with threadpool_limits(2, "blas"):
        before, first = blas_threads(), single_threaded_blas()
        first.__enter__()
        (second := single_threaded_blas()).__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() <= {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before


def test_a_muted_thread_does_not_mute_the_others():
    with warnings.catch_warnings(record=True) as caught, ThreadPoolExecutor(1) as pool:
        warnings.simplefilter("always")
        pool.submit(int).result()  # start the thread, which might otherwise inherit the muting
        with muted_warnings():
            warnings.warn("muted", stacklevel=1)
            pool.submit(warnings.warn, "heard").result()
        warnings.warn("after", stacklevel=1)
    assert [str(each.message) for each in caught] == ["heard", "after"]


def test_resampling_on_threads_leaves_no_global_state():
    X, y = np.split(np.random.default_rng(0).normal(size=(60, 2)), 2, axis=1)
    check = ResidualIndependenceTest(calibration="bootstrap", n_resamples=19)
    check.fit(X, y[:, 0])  # imports add filters of their own
    with threadpool_limits(2, "blas"), parallel_config("threading"):
        before = list(warnings.filters), blas_threads()
        check.set_params(n_jobs=4).fit(X, y[:, 0])
        assert (warnings.filters, blas_threads()) == before
