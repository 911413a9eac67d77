"""How many threads to use, without oversubscribing the machine."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from joblib.parallel import effective_n_jobs, get_active_backend
from threadpoolctl import ThreadpoolController


def thread_count(n_jobs: int | None) -> int:
    """Read `n_jobs` as joblib does, but stay on one thread inside a parallel search."""
    if n_jobs is None or n_jobs == 1 or get_active_backend()[0].nesting_level:
        return 1
    return int(effective_n_jobs(n_jobs))


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Return a context in which BLAS starts no threads.

    Its products here are small, and its threads would compete with those of ``n_jobs``.
    """
    return _blas().limit(limits=1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
