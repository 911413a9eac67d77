"""Some of a model's terms, so that a question need not build the columns that it leaves alone."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from sklearn_plm._terms.layout import Layout
from sklearn_plm._terms.linear import LinearTerm
from sklearn_plm._terms.random import RandomTerm
from sklearn_plm._terms.term import Term
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class Part:
    """The layout of some terms, and the place of each of its columns in the whole."""

    layout: Layout
    columns: Array

    @classmethod
    def of(
        cls,
        whole: Layout,
        terms: Collection[LinearTerm | Term | RandomTerm],
        offsets: Collection[str] = (),
        with_intercept: bool = False,
    ) -> Part:
        """Take the given `terms` and `offsets` of the `whole`."""
        chosen, has_intercept = set(map(id, terms)), with_intercept and whole.has_intercept
        spans = zip(whole.terms, whole.spans, strict=True)
        ranges = [np.r_[span] for term, span in spans if id(term) in chosen]
        columns = np.sort(np.concatenate([np.arange(int(has_intercept)), *ranges]))
        layout = Layout(
            tuple(term for term in whole.linear if id(term) in chosen),
            tuple(term for term in whole.penalised if id(term) in chosen),
            tuple(offsets),
            has_intercept,
            whole.centres[columns[columns < len(whole.centres)]],
            tuple(term for term in whole.random if id(term) in chosen),
        )
        return cls(layout, columns)

    @classmethod
    def where(
        cls, whole: Layout, test: Callable[[set[str]], bool], with_intercept: bool = False
    ) -> Part:
        """Take the terms and offsets whose sets of features pass the `test`."""
        every: list[LinearTerm | Term | RandomTerm] = [*whole.terms, *whole.random]
        terms = [term for term in every if test(set(term.keys))]
        return cls.of(whole, terms, [key for key in whole.offsets if test({key})], with_intercept)

    @classmethod
    def holding(cls, whole: Layout, keys: Collection[str]) -> Part:
        """Take the terms and offsets that read any of the features `keys`."""
        return cls.where(whole, lambda own: not own.isdisjoint(keys))

    @property
    def keys(self) -> set[str]:
        """The features that it reads."""
        keys = {key for term in self.layout.terms for key in term.keys}
        return keys.union(self.layout.offsets, *(term.keys for term in self.layout.random))
