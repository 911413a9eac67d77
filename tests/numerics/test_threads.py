from joblib import Parallel, delayed

from sklearn_plm._numerics.threads import thread_count


def test_one_thread_inside_a_parallel_search():
    assert thread_count(2) == 2
    assert Parallel(1)([delayed(thread_count)(2)]) == [2]
    assert Parallel(2, prefer="threads")([delayed(thread_count)(2)] * 2) == [1, 1]
