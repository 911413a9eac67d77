"""The rows of an examination, binned and sampled for either test."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sklearn_plm._fitting.examination import PREDICTOR, Examination
from sklearn_plm._lack_of_fit.bins import Bins
from sklearn_plm._lack_of_fit.pilot import pilot_size, thin
from sklearn_plm._lack_of_fit.projection import leverage_probes
from sklearn_plm._numerics.block import Block
from sklearn_plm._numerics.families import Family
from sklearn_plm._numerics.partitions import InMemory, Partitions
from sklearn_plm._numerics.rows import Expander, Rows, concatenate, gather
from sklearn_plm._numerics.typing import Array

FITTED = "fitted"
_SCALE = "<scale>"
_MOST_BINS = 255
_N_PROBES = 3


class NoDesign:
    """The design of a fixed predictor, which estimated nothing from the rows."""

    def expand(self, rows: Rows) -> Block:
        """Return a matrix with no columns."""
        return Block.from_dense(np.empty((0, len(rows))))


class Variable(NamedTuple):
    """A covariate, or the fitted value."""

    key: str
    bins: Bins

    def codes(self, rows: Rows) -> Array:
        """Return the bin of each of a study's rows."""
        return rows.features[f"<bin of {self.key}>"]


def scale_of(rows: Rows) -> Array | float:
    """Return the square roots of the precision weights, which multiply a study's rows."""
    return rows.features.get(_SCALE, 1.0)


def scaled(columns: Array, rows: Rows) -> Array:
    """Multiply columns by `scale_of` the rows."""
    return columns * rows.features[_SCALE] if _SCALE in rows.features else columns


@dataclass(frozen=True)
class Study:
    """All rows, for sums of scores, and a bounded sample of them, for everything else.

    Attributes
    ----------
    examination : Examination
        What was asked.
    rows : Partitions of Rows
        Every row, with its bins. Precision weights have moved into `scale_of`.
    pilot : Rows
        The sample, whose weights and copies make its sums estimate those of all rows.
    block : Block
        The pilot's design matrix.
    variables : mapping of str to Variable
        The covariates, and then the fitted value unless it repeats the only one.
    is_complete : bool
        Whether the pilot holds every row.
    """

    examination: Examination
    rows: Partitions[Rows]
    pilot: Rows
    block: Block
    variables: Mapping[str, Variable]
    is_complete: bool

    @classmethod
    def of(cls, examination: Examination) -> Study:
        """Prepare the rows, in two passes."""
        rows, layout = examination.rows, examination.layout
        if examination.weighting == "precision":
            rows = rows.map(_move_precision)
        rows = rows.cached()
        size = pilot_size(examination.n_rows, 0)
        if size is None:
            sample = gather(rows)
        else:
            sample = concatenate(rows.collect(thin, size / examination.n_rows))
        variables = _bin_variables(examination, sample, None if size is None else _MOST_BINS)
        block = layout.expand(sample)
        if size is None:
            pilot = _add_codes(sample, variables)
            return cls(examination, InMemory([pilot]), pilot, block, variables, True)

        rows = rows.map(_add_codes, variables).cached()
        size = pilot_size(examination.n_rows, block.width) or examination.n_rows
        importance = _Importance.learn(examination, _add_codes(sample, variables), block, variables)
        pilot = concatenate(rows.collect(importance.thin, size / examination.n_rows))
        return cls(examination, rows, pilot, layout.expand(pilot), variables, False)

    @cached_property
    def design(self) -> Array:
        """The pilot's design matrix, as an array of shape (n_columns, n_rows)."""
        return scaled(self.block.to_dense(), self.pilot)

    @property
    def n_cases(self) -> float:
        """The number of independent cases, frequency weights counted."""
        if self.examination.weighting != "frequency":
            return float(self.examination.n_rows)
        return float(self.pilot.weights.sum())

    @property
    def n_sampled(self) -> float:
        """How many of them the pilot holds."""
        return self.n_cases * min(len(self.pilot) / self.examination.n_rows, 1)

    @property
    def fitted_name(self) -> str | None:
        """The name of the fitted value's block, if it has one."""
        return next((name for name, (key, _) in self.variables.items() if key == PREDICTOR), None)

    @property
    def needs_sandwich(self) -> bool:
        """Whether sampling weights or clusters make the model's own variances wrong."""
        return self.examination.weighting == "sampling" or self.examination.n_groups > 0


def _move_precision(rows: Rows) -> Rows:
    features = {**rows.features, _SCALE: np.sqrt(rows.weights)}
    return replace(rows, features=features, weights=(rows.weights > 0).astype(float))


def _add_codes(rows: Rows, variables: Mapping[str, Variable]) -> Rows:
    codes = {
        f"<bin of {key}>": bins.code(rows.features[key]).astype(np.min_scalar_type(len(bins.edges)))
        for key, bins in variables.values()
    }
    return rows.with_features(codes)


def _bin_variables(examination: Examination, rows: Rows, limit: int | None) -> dict[str, Variable]:
    rows = rows.with_weight()
    variables = {}
    for name, covariate in examination.covariates.items():
        values = rows.features[covariate.key]
        if covariate.levels is None:
            bins = Bins.from_values(values, rows.weights, limit)
        else:
            bins = Bins.from_levels(values, rows.weights, covariate.levels)
        variables[name] = Variable(covariate.key, bins)

    predictor = rows.features[PREDICTOR]
    if len(variables) == 1:
        steps = np.diff(predictor[np.argsort(values)])
        slack = 1e-9 * np.ptp(predictor)
        if (steps >= -slack).all() or (steps <= slack).all():
            return variables
    name = FITTED if FITTED not in variables else f"<{FITTED}>"
    fitted = Bins.from_values(predictor, rows.weights, limit, computed=True)
    return {**variables, name: Variable(PREDICTOR, fitted)}


@dataclass(frozen=True)
class _Importance:
    """Favours the few rows that could dominate a covariance, and that an even sample would miss.

    Those are rows with a high leverage, a large residual, or a rare value of a covariate.
    """

    layout: Expander
    family: Family
    probes: Array
    rarities: tuple[tuple[Variable, Array], ...]
    means: Any = 1.0

    @classmethod
    def learn(
        cls, examination: Examination, sample: Rows, block: Block, variables: Mapping[str, Variable]
    ) -> _Importance:
        rarities = []
        for variable in variables.values():
            shares = np.maximum(variable.bins.shares, 0.5 / len(sample))
            if shares.min() * len(shares) < 0.25:
                rarities.append((variable, 1 / (len(shares) * shares)))
        family = examination.family
        weights = family.working(sample.features[PREDICTOR], sample.y, sample.weights).weights
        probes = leverage_probes(scaled(block.to_dense(), sample), weights, _N_PROBES)
        importance = cls(examination.layout, family, probes, tuple(rarities))
        uninflated = replace(sample, weights=sample.weights * len(sample) / examination.n_rows)
        means = importance._measure(uninflated, block).mean(axis=1)
        return replace(importance, means=np.where(means > 0, means, np.inf))

    def _measure(self, rows: Rows, block: Block) -> Array:
        weights = rows.weights * scale_of(rows) ** 2
        working = self.family.working(rows.features[PREDICTOR], rows.y, weights)
        measures = np.zeros((3, len(rows)))
        for probe in self.probes:
            measures[0] += block.dot(probe) ** 2
        for variable, rarity in self.rarities:
            measures[1] += rarity.take(variable.codes(rows))
        measures[:2] *= working.weights
        measures[2] = working.score**2
        return measures

    def thin(self, rows: Rows, rate: float) -> Rows:
        shares = np.array([0.3, 0.2, 0.2]) / self.means
        return thin(rows, rate * (0.5 + shares @ self._measure(rows, self.layout.expand(rows))), 1)
