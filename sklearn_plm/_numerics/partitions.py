"""Rows held in chunks, and passes over them. Every pass in the package goes through here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, Protocol, TypeVar

from sklearn_plm._numerics.threads import map_in_threads, thread_count

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")

# Fits in the processor's cache. A power of two would make columns collide there.
CHUNK_ROWS = 24_000


class Partitions(Protocol[Chunk]):
    """Chunks of rows, in memory or on a cluster.

    Each method calls ``function(chunk, *args)``. Only the results of `collect` and `sum` reach
    the caller, so they must be small.
    """

    def map(self, function: Callable[..., Result], *args: Any) -> Partitions[Result]:
        """Transform each chunk, afresh in every later pass."""

    def cached(self) -> Partitions[Chunk]:
        """Keep the transformed chunks, if they are in this process's memory."""

    def merged(self, join: Callable[[list[Chunk]], Chunk]) -> Partitions[Chunk]:
        """Join a few small chunks into one, and keep it."""

    def collect(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        """List the result for each chunk, in order."""

    def sum(self, function: Callable[..., Result], *args: Any) -> Result:
        """Combine the results for all chunks with `add`."""

    def fold(self, function: Callable[[Any, Result], Result], state: Result) -> Result:
        """Hand `state` from each chunk to the next, as ``function(chunk, state)``."""


def add(first: Any, second: Any) -> Any:
    """Add results: tuples item by item, with None for nothing, and the rest by ``+``."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, tuple):
        totals = [add(*pair) for pair in zip(first, second, strict=True)]
        return getattr(first, "_make", tuple)(totals)
    return first + second


Transform = tuple[Callable[..., Any], tuple[Any, ...]]


def run_steps(chunk: Any, steps: Iterable[Transform]) -> Any:
    """Pass `chunk` through each function, with its arguments."""
    for function, args in steps:
        chunk = function(chunk, *args)
    return chunk


class InMemory:
    """Chunks in this process.

    Only `sum` uses threads: the other passes are too light to repay them. Results combine in
    order, so threads do not change them.
    """

    def __init__(
        self, chunks: Sequence[Any], n_jobs: int | None = None, steps: tuple[Transform, ...] = ()
    ) -> None:
        self._chunks = chunks
        self._steps = steps
        self._n_jobs = thread_count(n_jobs) if len(chunks) > 1 else 1

    def _run(self, *last: Transform, n_threads: int = 1) -> Iterator[Any]:
        run = partial(run_steps, steps=self._steps + last)
        if n_threads == 1:
            return map(run, self._chunks)
        return map_in_threads(run, self._chunks, n_threads)

    def map(self, function: Callable[..., Result], *args: Any) -> InMemory:
        return InMemory(self._chunks, self._n_jobs, (*self._steps, (function, args)))

    def cached(self) -> InMemory:
        return InMemory(list(self._run()), self._n_jobs)

    def merged(self, join: Callable[[list[Any]], Any]) -> InMemory:
        return InMemory([join(list(self._run()))])

    def collect(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        return list(self._run((function, args)))

    def sum(self, function: Callable[..., Result], *args: Any) -> Result:
        return reduce(add, self._run((function, args), n_threads=self._n_jobs))

    def fold(self, function: Callable[[Any, Result], Result], state: Result) -> Result:
        for chunk in self._run():
            state = function(chunk, state)
        return state
