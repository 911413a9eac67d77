"""A report that prints well in a terminal and in a notebook."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

import pandas as pd

_WIDTH = 88
_MOST_NAMES = 8


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Facts, tables and remarks about a model or a test.

    Attributes
    ----------
    title : str
        The heading.
    facts : mapping of str to str
        Short labelled values.
    tables : mapping of str to DataFrame
        Tables, by caption.
    notes : tuple of str
        What was found, or needs attention, in words.
    """

    title: str
    facts: Mapping[str, str] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        margin = max(map(len, self.facts), default=0)
        facts = [f"{label:<{margin}}  {value}" for label, value in self.facts.items()]
        sections = ["\n".join([self.title, "=" * len(self.title), *facts])]
        sections += [
            f"{caption}\n{table.to_string(float_format=_number)}"
            for caption, table in self.tables.items()
        ]
        sections += [textwrap.fill(note, _WIDTH, break_on_hyphens=False) for note in self.notes]
        return "\n\n".join(sections)

    def _repr_html_(self) -> str:
        facts = "".join(
            f"<tr><th>{escape(label)}</th><td>{escape(value)}</td></tr>"
            for label, value in self.facts.items()
        )
        tables = "".join(
            f"<h4>{escape(caption)}</h4>{table.to_html(float_format=_number, border=0)}"
            for caption, table in self.tables.items()
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        # The classes stop MathJax from reading dollar signs in a column name as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><h3>{escape(self.title)}</h3>'
            f"<table>{facts}</table>{tables}{notes}</div>"
        )


def first_few(names: Sequence[str]) -> str:
    """List some of the names, and count the rest."""
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def quoted(names: Iterable[Any]) -> str:
    """Do the same, with each name in quotes."""
    return first_few([repr(name) for name in names])


def _number(value: float) -> str:
    return f"{value:.4g}"
