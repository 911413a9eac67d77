import time

import numpy as np
import pytest
from joblib import Parallel, delayed

from sklearn_plm._numerics.threads import map_in_threads, thread_count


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
    with pytest.raises(ZeroDivisionError):
        list(map_in_threads(lambda at: time.sleep(1e-3) or 1 / (at - failing), range(40), 2))
