"""Pickles that hold plain data and a format version, so that private code is free to move."""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from typing import Any

FORMAT_VERSION = 1
_VERSION_KEY = "<format>"
_RECORD_KEY = "<record>"
_RECORDS: dict[str, type] = {}


def register(*records: type) -> None:
    """Allow dataclasses or named tuples in a pickle. Their names and fields join the format."""
    _RECORDS.update({record.__name__: record for record in records})


def _flatten(value: Any) -> Any:
    kind = type(value)
    if _RECORDS.get(kind.__name__) is kind:
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {_RECORD_KEY: kind.__name__, **{n: _flatten(getattr(value, n)) for n in names}}
    if kind is dict:
        return {key: _flatten(item) for key, item in value.items()}
    return kind(map(_flatten, value)) if kind in (list, tuple) else value


def _rebuild(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        items = {key: _rebuild(item) for key, item in value.items()}
        return _RECORDS[items.pop(_RECORD_KEY)](**items) if _RECORD_KEY in items else items
    return kind(map(_rebuild, value)) if kind in (list, tuple) else value


class PlainPickle:
    """Pickles an estimator's attributes with every registered record as a plain dict."""

    def __getstate__(self) -> dict[str, Any]:
        return {_VERSION_KEY: FORMAT_VERSION, **_flatten(vars(self))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop(_VERSION_KEY)) > FORMAT_VERSION:
            raise ValueError(
                f"This pickle has format {version}, and this release of sklearn_plm reads up to "
                f"format {FORMAT_VERSION}. Upgrade sklearn_plm."
            )
        vars(self).update(_rebuild(state))
