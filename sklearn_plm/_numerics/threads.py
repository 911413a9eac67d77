"""Threads, without oversubscribing the machine or leaving its settings changed."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Lock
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


class _Shared:
    """A context that changes the whole process: the first thread in enters it, the last leaves it.

    If each thread saved and restored for itself, one would restore what another had changed.
    """

    def __init__(self, make: Callable[[], AbstractContextManager[Any]]) -> None:
        self._make, self._stack, self._lock, self._n_inside = make, ExitStack(), Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_inside:
                self._stack.enter_context(self._make())
            self._n_inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                self._stack.close()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


_ONE_BLAS_THREAD = _Shared(lambda: _blas().limit(limits=1))
_KEPT_FILTERS = _Shared(warnings.catch_warnings)
_IS_MUTED = ContextVar("is_muted", default=False)


class _WhileMuted(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or _IS_MUTED.get()


class _Muted(Warning, metaclass=_WhileMuted):
    """Matches every warning in a thread that is muted, and none in any other."""


def kept_warning_filters() -> AbstractContextManager[Any]:
    """Return a context that undoes what threads started within it do to the warning filters."""
    return _KEPT_FILTERS


@contextmanager
def muted_warnings() -> Iterator[None]:
    """Ignore the warnings of this thread alone."""
    token = _IS_MUTED.set(True)
    try:
        with _KEPT_FILTERS:
            warnings.simplefilter("ignore", _Muted)
            yield
    finally:
        _IS_MUTED.reset(token)


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Return a context in which BLAS starts no threads.

    Its products here are small, and its threads would compete with those of ``n_jobs``.
    """
    return _ONE_BLAS_THREAD
