"""Results that most fits are never asked for."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")
Other = TypeVar("Other")


class Deferred(Generic[Value]):
    """A value that is computed from sums on first use. A pickle holds the value, not the sums."""

    source: Deferred[Any]
    _step: Callable[[Any], Value]

    def __init__(self, compute: Callable[[], Value]) -> None:
        self._compute = compute

    @classmethod
    def of(cls, value: Value) -> Deferred[Value]:
        """Wrap a value that is known already."""
        return cls(lambda: value)

    @cached_property
    def value(self) -> Value:
        """The value."""
        return self._compute()

    def then(self, step: Callable[[Value], Other]) -> Deferred[Other]:
        """Return a function of the value, which keeps this as its `source` until it is pickled."""
        result = Deferred(lambda: step(self.value))
        result.source, result._step = self, step
        return result

    def on(self, source: Deferred[Any]) -> Deferred[Value]:
        """Return the same function of another `source`."""
        return source.then(self._step)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (self.value,)
