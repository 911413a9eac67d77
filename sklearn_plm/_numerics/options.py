"""A check for parameters that take one of a few values."""

from collections.abc import Collection
from typing import Any


def check_option(name: str, value: Any, options: Collection[Any]) -> None:
    """Raise ValueError, naming the parameter and its options, unless `value` is one of them."""
    if not any(isinstance(value, type(option)) and value == option for option in options):
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")
