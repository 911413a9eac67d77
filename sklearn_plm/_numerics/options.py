"""Checks of parameters, whose errors name them."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar


def check_option(name: str, value: Any, options: Collection[Any]) -> None:
    """Raise ValueError, naming the parameter and its options, unless `value` is one of them."""
    if not any(isinstance(value, type(option)) and value == option for option in options):
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")


def check_between(name: str, value: Any, lower: float, upper: float = math.inf) -> None:
    """Raise ValueError unless `value` is a number strictly between the bounds, and so not NaN."""
    if not (isinstance(value, Real) and lower < float(value) < upper):
        raise ValueError(f"{name} must be a number in ({lower}, {upper}); got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    """Raise TypeError unless `value` is True or False, Python's or numpy's."""
    check_scalar(value, name, (bool, np.bool_))
