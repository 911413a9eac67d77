"""Threads, without oversubscribing the machine."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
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


def map_in_threads(call: Callable[[Any], Any], items: Sequence[Any], count: int) -> Iterator[Any]:
    """Yield the result for each item in order, with the caller as one of `count` threads.

    A caller that only waited would wake for each result and take the GIL from those at work.
    joblib's pool also polls for results, which would cost as much as a pass takes.
    """
    to_do, done, n_yielded = enumerate(items), {}, 0

    def help_out() -> None:
        for at, item in to_do:
            done[at] = call(item)

    helpers = [_pool(count - 1).submit(help_out) for _ in range(count - 1)]
    try:
        for at, item in to_do:
            done[at] = call(item)
            while n_yielded in done:
                yield done.pop(n_yielded)
                n_yielded += 1
    finally:
        list(to_do)  # after an error or Ctrl-C, this leaves the helpers nothing more to do
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    yield from map(done.pop, range(n_yielded, len(items)))


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size)


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Return a context in which BLAS starts no threads.

    Its products here are small, and its threads would compete with those of ``n_jobs``.
    """
    return _blas().limit(limits=1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
