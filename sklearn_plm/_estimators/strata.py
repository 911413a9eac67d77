"""The strata of a survey, and the groups that are nested in them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sklearn_plm._numerics.clusters import Strata
from sklearn_plm._reports.summary import quoted
from sklearn_plm._tables.columns import read_vector
from sklearn_plm._tables.table import Table, check_index, is_dask
from sklearn_plm._tables.text import check_identifiers
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class Survey:
    """The design of all the rows given. Those that the fit leaves out still count in it.

    Attributes
    ----------
    groups : array or Dask series
        A code for each row's group. The same label in two strata means two groups.
    stratum_of : int array
        The stratum of each code.
    """

    groups: Any
    stratum_of: Array

    @classmethod
    def read(cls, table: Table, groups: Any, strata: Any, has_copies: bool) -> Survey:
        """Read the user's labels. With no `groups`, each row is one."""
        if groups is None and has_copies:
            raise ValueError('strata with weight_type="frequency" needs groups.')
        if is_dask(table.data):
            if not all(hasattr(each, "map_partitions") for each in (groups, strata)):
                raise ValueError("On Dask input, strata and groups must both be Dask series.")
            meta = pd.DataFrame({"strata": [], "groups": []}, dtype=object)
            pairs = strata.map_partitions(_distinct_pairs, groups, meta=meta).compute()
            distinct = pairs.drop_duplicates()
            codes = strata.map_partitions(partial(_codes, distinct), groups, meta=("groups", int))
        else:
            check_index(X=table.data, groups=groups, strata=strata)
            groups = np.arange(table.n_rows) if groups is None else groups
            pairs = _pairs(strata, groups, table.n_rows)
            codes = pairs.groupby(list(pairs), sort=False).ngroup().to_numpy()
            distinct = pairs.drop_duplicates()
        units = pd.MultiIndex.from_frame(distinct)
        for name, labels in zip(("strata", "groups"), units.levels, strict=True):
            if labels.inferred_type == "string":
                check_identifiers(name, labels.tolist())
        stratum_of, labels = pd.factorize(units.get_level_values(0))
        if len(lonely := labels[np.bincount(stratum_of) < 2]):
            raise ValueError(
                "These strata have a single group, which shows no variance: "
                f"{quoted(lonely.tolist())}. Merge each with a "
                "similar stratum. For a subpopulation, keep all rows and give the others weight 0."
            )
        return cls(codes, stratum_of)

    def strata_of(self, used: Array) -> Strata:
        """Return the strata of the `used` codes. One with none of them gives no df."""
        present, own = np.unique(self.stratum_of[used.astype(int)], return_inverse=True)
        return Strata(own, np.bincount(self.stratum_of)[present])


def _pairs(strata: Any, groups: Any, n_rows: int) -> pd.DataFrame:
    labels = {}
    for name, values in ("strata", strata), ("groups", groups):
        if (column := read_vector(name, values, n_rows)).missing() is not None:
            raise ValueError(f"{name} has missing values. Every row of a survey needs one.")
        labels[name] = column.labels()
    return pd.DataFrame(labels)


def _distinct_pairs(strata: pd.Series, groups: pd.Series) -> pd.DataFrame:
    return _pairs(strata, groups, len(strata)).drop_duplicates().astype(object)


def _codes(distinct: pd.DataFrame, strata: pd.Series, groups: pd.Series) -> pd.Series:
    # An index fills its hash table at the first lookup, so threads cannot share one.
    units = pd.MultiIndex.from_frame(distinct)
    pairs = pd.MultiIndex.from_frame(_pairs(strata, groups, len(strata)))
    return pd.Series(units.get_indexer(pairs), strata.index, name="groups")
