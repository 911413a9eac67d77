"""The terms of a model: columns, and the penalties on their coefficients."""

from typing import Any

# The calls that a formula may hold beside s() and offset(), each with a dataclass derived from
# `Term`. That is given the term's label, the keys of its arguments' features, their levels or
# None for numbers, and its options as keywords.
TERMS: dict[str, type[Any]] = {}
