"""The kernel backend: binned local polynomials, backfitted across terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import linalg

from sklearn_plm._numerics.linalg import compress
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._numerics.typing import Array
from sklearn_plm._smoothers.backfitting import Backfitting
from sklearn_plm._smoothers.bandwidths import CRITERIA, CurveProblem, ladders, search
from sklearn_plm._smoothers.basis import SmoothBasis, SmoothTerm
from sklearn_plm._smoothers.kernel_nodes import node_coordinates, place_nodes
from sklearn_plm._smoothers.local_polynomial import BinnedCurve, LocalPolynomial
from sklearn_plm._smoothers.neighbourhoods import KERNELS, Neighbourhoods
from sklearn_plm._smoothers.node_shapes import abramson, node_harmonics, robust_sd
from sklearn_plm._smoothers.protocol import Operator, Probes, Sums, Targets
from sklearn_plm._smoothers.spread import Spread

# AIC charges 2 for a degree of freedom. Charging the outcome more curbs bouts of undersmoothing.
_OUTCOME_EDF_COST = 2.3
_COLUMN_EDF_COST = 2.0
_MOST_DENSE_NODES = 200


@dataclass(frozen=True)
class KernelBackend:
    """The options `bandwidth` (a criterion's name, or values), `kernel` and so on."""

    bandwidth: str | Array = "auto"
    kernel: str = "gaussian"
    degree: int = 1
    adaptive: bool = False

    def basis(
        self,
        terms: Sequence[SmoothTerm],
        spreads: dict[str, Spread],
        rows: Partitions[Rows],
        n: float,
    ) -> tuple[SmoothBasis, ...]:
        bases = []
        for term, given in zip(terms, self.given(terms), strict=True):
            self._refuse_spline_options(term)
            own = [spreads[key] for key in term.keys]
            finest = None if given is None else given.min(0) / KERNELS[self.kernel].reach
            nodes = place_nodes(term, own, rows, n, finest)
            bases.append(SmoothBasis(term, (nodes,), np.array([s.values[[0, -1]] for s in own])))
        return tuple(bases)

    def smoother(self, bases: Sequence[SmoothBasis], means: Sequence[Array]) -> KernelSmoother:
        return KernelSmoother(self, bases, means)

    def given(self, terms: Sequence[SmoothTerm]) -> Sequence[Array | None]:
        """Return each term's fixed bandwidths, with a row for each of its curves."""
        if isinstance(self.bandwidth, str):
            return [None] * len(terms)
        shapes = [(len(term.curve_labels), len(term.keys)) for term in terms]
        for counts in [width for _, width in shapes], [rows * width for rows, width in shapes]:
            if len(self.bandwidth) in (1, sum(counts)):
                parts = np.split(np.resize(self.bandwidth, sum(counts)), np.cumsum(counts))
                return [np.resize(*pair) for pair in zip(parts, shapes, strict=False)]
        names = [name for term in terms for name in term.names]
        raise ValueError(
            f"bandwidth has {len(self.bandwidth)} values, but the smooth covariates are {names}."
        )

    def _refuse_spline_options(self, term: SmoothTerm) -> None:
        for option in "k", "degree", "penalty", "monotone":
            if getattr(term, option) is not None:
                raise ValueError(
                    f"{term.label} sets {option}=, which acts on a spline's coefficients. A kernel "
                    'smooth has none: remove it, or use backend="spline".'
                )
        if len(term.keys) > 3 and self.degree > 1:
            raise ValueError(f"{term.label} has more than 3 covariates, so degree must be 0 or 1.")


@dataclass(frozen=True)
class _Curve:
    """A curve's nodes, its place in B and in the tuning, and the weights that centre it."""

    nodes: Neighbourhoods
    columns: slice
    parameters: slice
    centring: Array
    rungs: list[Array]
    harmonics: Array


class KernelSmoother:
    """Kernels set up for one sample. The tuning is each curve's bandwidths, in turn."""

    profiles_slopes = False
    is_quadratic = False

    def __init__(
        self, backend: KernelBackend, bases: Sequence[SmoothBasis], means: Sequence[Array]
    ) -> None:
        self._curves: list[_Curve] = []
        free = [np.ones((1, 1))]
        column, parameter = 1, 0
        for basis, mean in zip(bases, means, strict=True):
            term = basis.term
            for masses in mean.reshape(-1, basis.curve_size):
                shares = masses / (masses.sum() or 1.0)
                nodes = _neighbourhoods(backend, basis, shares)
                columns = slice(column, column := column + len(masses))
                parameters = slice(parameter, parameter := parameter + len(term.keys))
                centring = shares * (not term.has_constant)
                harmonics = node_harmonics(nodes)
                self._curves.append(
                    _Curve(nodes, columns, parameters, centring, ladders(nodes), harmonics)
                )
                trend = nodes.trend
                free.append(trend if term.has_constant else (trend - centring @ trend)[:, 1:])
        self.transforms = [np.eye(len(c.centring)) for c in self._curves]
        self.free = linalg.block_diag(*free)
        self._criterion = backend.bandwidth if isinstance(backend.bandwidth, str) else None
        given = backend.given([basis.term for basis in bases])
        self._fixed = np.concatenate([[], *(each.ravel() for each in given if each is not None)])

    def initial(self, targets: Targets) -> Array:
        return self._rule_of_thumb(targets) if self._criterion else self._fixed

    def _rule_of_thumb(self, targets: Targets) -> Array:
        bandwidths = []
        for curve in self._curves:
            rate = targets.n ** (-1 / (4 + len(curve.rungs)))
            bandwidths += [
                max(curve.nodes.kernel.reach * rate * robust_sd(axis), ladder[0])
                for axis, ladder in zip(curve.nodes.coordinates, curve.rungs, strict=True)
            ]
        return np.array(bandwidths)

    def tune(self, outcome: Targets, start: Array | None) -> Array:
        if self._criterion is None:
            return self._fixed
        return self._choose(self._criterion, outcome, self._binned(outcome), start)[0]

    def operator(self, targets: Targets, tuning: Array) -> Operator:
        return self._backfitting(targets, self._binned(targets), tuning)

    def smooth_each(self, columns: Targets) -> Array:
        binned = self._binned(columns)
        tunings = self._choose("auto", columns, binned, None)
        distinct, kind = np.unique(tunings, axis=0, return_inverse=True)
        coef = np.empty(columns.sums.moments.shape)
        for index, tuning in enumerate(distinct):
            alike = kind.ravel() == index
            backfit = self._backfitting(columns, binned, tuning)
            # Smoothing what is left once more (Tukey's twicing) removes the leading bias.
            once = backfit(moments := columns.sums.moments[:, alike])
            coef[:, alike] = once + backfit(moments - columns.sums.gram @ once)
        return coef

    def probes(self, tuning: Array) -> Probes:
        blocks = [
            (curve.harmonics - curve.centring @ curve.harmonics)[:, int(curve.centring.any()) :]
            for curve in self._curves
        ]
        edges = np.cumsum([1, *(block.shape[1] for block in blocks)])
        curves = [np.arange(*edges[i : i + 2]) for i in range(len(blocks))]
        return Probes(linalg.block_diag(1.0, *blocks), np.zeros(edges[-1]), curves)

    def parameters(self, tuning: Array) -> Array:
        return tuning

    def _binned(self, targets: Targets) -> list[BinnedCurve]:
        gram = targets.sums.gram
        return [BinnedCurve(c.nodes, gram[c.columns, c.columns], targets.n) for c in self._curves]

    def _backfitting(self, targets: Targets, binned: list[BinnedCurve], tuning: Array) -> Operator:
        return Backfitting(
            targets.sums.gram,
            [
                (curve.columns, LocalPolynomial(sums, tuning[curve.parameters]), curve.centring)
                for curve, sums in zip(self._curves, binned, strict=True)
            ],
        )

    def _choose(
        self, criterion: str, targets: Targets, binned: list[BinnedCurve], start: Array | None
    ) -> Array:
        """Choose each curve's bandwidths on its partial residuals; a row for each variable."""
        first = self._rule_of_thumb(targets) if start is None else start
        coef = self._backfitting(targets, binned, first)(targets.sums.moments)
        tunings = np.tile(first, (coef.shape[1], 1))
        details = _RememberedDetails(targets)
        n_sweeps = 2 if start is None and len(self._curves) > 1 else 1
        for curve, sums in list(zip(self._curves, binned, strict=True)) * n_sweeps:
            own = curve.columns
            coef[own] = 0
            problem = CurveProblem(
                sums,
                _left_by(targets.sums, coef, own),
                targets.n,
                targets.scale,
                _COLUMN_EDF_COST if targets.details is None else _OUTCOME_EDF_COST,
                curve.harmonics,
                partial(details.splits, coef, own),
                partial(details.binned_residuals, own),
            )
            near = None if start is None else start[curve.parameters]
            chosen = search(CRITERIA[criterion](problem), curve.rungs, near)
            tunings[:, curve.parameters] = chosen
            for bandwidths in np.unique(chosen, axis=0) if len(self._curves) > 1 else ():
                alike = (chosen == bandwidths).all(1)
                coef[own, alike] = LocalPolynomial(sums, bandwidths)(problem.sums.moments[:, alike])
        return tunings


class _RememberedDetails:
    """Sums that cost a pass over the rows: made once if a criterion asks, and cut to one curve."""

    def __init__(self, targets: Targets) -> None:
        self._splits = cache(targets.splits)
        self._residuals = cache(targets.binned_residuals)

    def splits(self, others: Array, own: slice) -> list[tuple[Sums, Sums]]:
        return [(_left_by(a, others, own), _left_by(b, others, own)) for a, b in self._splits()]

    def binned_residuals(self, own: slice) -> tuple[Array, Array]:
        pearson, weighted = self._residuals()
        return pearson[own], weighted[own]


def _left_by(sums: Sums, others: Array, columns: slice) -> Sums:
    """Return the sums over `columns` of what the fit with coefficients `others` leaves."""
    moments = sums.moments[columns] - sums.gram[columns] @ others
    gram: Any = sums.gram[columns, columns]
    if len(gram) > _MOST_DENSE_NODES:  # a node shares rows with its neighbours alone
        gram = compress(gram)
    return Sums(gram, moments, sums.residual_squares(others))


def _neighbourhoods(backend: KernelBackend, basis: SmoothBasis, shares: Array) -> Neighbourhoods:
    coordinates, is_grid = node_coordinates(basis.pieces[0])
    stretch = [np.ones(len(axis)) for axis in coordinates]
    if backend.adaptive and shares.any():
        table = shares.reshape([len(axis) for axis in coordinates]) if is_grid else shares
        for index, axis in enumerate(coordinates):
            margin = np.einsum(table, range(table.ndim), [index]) if is_grid else shares
            stretch[index] = abramson(axis, np.maximum(margin, 0), basis.term.period)
    kernel = KERNELS[backend.kernel]
    return Neighbourhoods(coordinates, is_grid, kernel, backend.degree, basis.term.period, stretch)
