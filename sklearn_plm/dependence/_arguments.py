"""Checks of the scalar arguments of the test and of the power formulas."""

import math
from numbers import Integral, Real
from typing import Any


def check_between(name: str, value: Any, lower: float, upper: float = math.inf) -> None:
    """Raise ValueError unless `value` is a number strictly between the bounds."""
    if not (isinstance(value, Real) and lower < float(value) < upper):
        raise ValueError(f"{name} must be a number in ({lower}, {upper}); got {value!r}.")


def check_count(name: str, value: Any, minimum: int) -> None:
    """Raise ValueError unless `value` is an integer of at least `minimum`."""
    if not (isinstance(value, Integral) and int(value) >= minimum):
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
