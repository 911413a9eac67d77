"""Chunks that stay on Dask workers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import dask

from sklearn_plm._numerics.partitions import Result, Transform, add, run_steps

_FAN_IN = 8


class OnDask:
    """Delayed partitions, each of which evaluates to a list of chunks.

    Every pass rebuilds the chunks from the user's collection, so a lost worker loses nothing.
    Rows may then come in a new order, so each pass is one computation. Results combine in a
    fixed tree, so they do not depend on scheduling.
    """

    def __init__(self, parts: Sequence[Any], steps: tuple[Transform, ...] = ()) -> None:
        self._parts, self._steps = parts, steps

    def tasks(self, finish: Callable[[list[Any]], Any] = list) -> list[Any]:
        """Return a task for each partition, which calls `finish` on its chunks."""
        return [_task(_run, self._steps, finish)(part) for part in self._parts]

    def map(self, function: Callable[..., Result], *args: Any) -> OnDask:
        return OnDask(self._parts, (*self._steps, (function, args)))

    def cached(self) -> OnDask:
        return self

    def merged(self, join: Callable[[list[Any]], Any]) -> OnDask:
        return OnDask(dask.persist(_task(_joined, join)(*self.tasks(join))))

    def collect(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        return [
            result for part in dask.compute(*self.map(function, *args).tasks()) for result in part
        ]

    def sum(self, function: Callable[..., Result], *args: Any) -> Result:
        steps = (*self._steps, (function, args))
        tasks = [_task(_run_and_add, steps)(part) for part in self._parts]
        while len(tasks) > 1:
            tasks = [
                _task(_add_all)(*tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)
            ]
        return tasks[0].compute()

    def fold(self, function: Callable[[Any, Result], Result], state: Result) -> Result:
        task: Any = _task(_itself, state)()
        for part in self._parts:
            task = _task(_fold, self._steps, function)(task, part)
        return task.compute()


def _task(function: Callable[..., Any], *args: Any) -> Any:
    # Bound arguments are opaque to Dask, which would otherwise take records apart.
    return dask.delayed(partial(function, *args), pure=False)


def _run(
    steps: tuple[Transform, ...], finish: Callable[[list[Any]], Any], chunks: list[Any]
) -> Any:
    return finish([run_steps(chunk, steps) for chunk in chunks])


def _run_and_add(steps: tuple[Transform, ...], chunks: list[Any]) -> Any:
    return reduce(add, (run_steps(chunk, steps) for chunk in chunks))


def _itself(value: Any) -> Any:
    return value


def _add_all(*results: Any) -> Any:
    return reduce(add, results)


def _joined(join: Callable[[list[Any]], Any], *chunks: Any) -> list[Any]:
    return [join(list(chunks))]


def _fold(
    steps: tuple[Transform, ...], function: Callable[..., Any], state: Any, chunks: list[Any]
) -> Any:
    for chunk in chunks:
        state = function(run_steps(chunk, steps), state)
    return state
