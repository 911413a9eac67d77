"""Pickles that hold plain data and a format version, so that private code is free to move."""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from typing import Any

from sklearn_plm._estimators.format_1 import RECORD_KEY, upgrade
from sklearn_plm._likelihoods import LIKELIHOODS
from sklearn_plm._numerics.deferred import Deferred
from sklearn_plm._terms import TERMS

FORMAT_VERSION = 2
_VERSION_KEY = "<format>"
_RECORDS: dict[str, Any] = {}


def register(*records: type) -> None:
    """Allow dataclasses or named tuples in a pickle. Their names and fields join the format."""
    _RECORDS.update({record.__name__: record for record in records})


def _flatten(value: Any) -> Any:
    kind = type(value)
    if kind is Deferred:
        return {RECORD_KEY: kind.__name__, "value": _flatten(value.value)}
    if _RECORDS.get(kind.__name__) is kind:
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {RECORD_KEY: kind.__name__, **{n: _flatten(getattr(value, n)) for n in names}}
    if kind is dict:
        return {key: _flatten(item) for key, item in value.items()}
    return kind(map(_flatten, value)) if kind in (list, tuple) else value


def _rebuild(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        items = {key: _rebuild(item) for key, item in value.items()}
        if (name := items.pop(RECORD_KEY, None)) == Deferred.__name__:
            return Deferred.of(**items)
        return _RECORDS[name](**items) if name else items
    return kind(map(_rebuild, value)) if kind in (list, tuple) else value


class PlainPickle:
    """Pickles an estimator's attributes with every registered record as a plain dict."""

    def __getstate__(self) -> dict[str, Any]:
        register(*LIKELIHOODS.values(), *TERMS.values())
        return {_VERSION_KEY: FORMAT_VERSION, **_flatten(vars(self))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop(_VERSION_KEY)) > FORMAT_VERSION:
            raise ValueError(
                f"This pickle has format {version}, and this release of sklearn_plm reads up to "
                f"format {FORMAT_VERSION}. Upgrade sklearn_plm."
            )
        register(*LIKELIHOODS.values(), *TERMS.values())
        type(self).__init__(self)  # parameters that are newer than the pickle take their defaults
        vars(self).update(_rebuild(upgrade(state) if version == 1 else state))
