"""Smooths for prediction: a straight line, plus a random walk along the covariate's ranks.

Ranks give a skewed column its detail where the rows are, and make one step of an outlier. A value
that many rows share takes up many ranks, so the curve can jump beside it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from typing import cast

import numpy as np
from scipy import linalg

from sklearn_plm._numerics.distribution import Distribution
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._terms.axis import Axis, tabulate
from sklearn_plm._terms.smooth import Smooth, SmoothRequest, Tensor
from sklearn_plm._terms.spline import SplineBackend
from sklearn_plm._terms.spread import Spread
from sklearn_plm._terms.term import Curve, Penalty
from sklearn_plm._typing import Array

SHRINKAGE = "shrinkage"

_USUAL_KNOTS, _FEWEST_KNOTS = 20, 4
# For all main effects together. The time of a fit grows as the cube of this.
_MOST_KNOTS = 1200
# Along each margin of an interaction, by its order.
_INTERACTION_KNOTS = {2: 10, 3: 5}


@dataclass(frozen=True)
class RankedSpline(Smooth):
    """Straight between its knots, and level beyond them. `ranks` has theirs, piece by piece."""

    ranks: tuple[tuple[Array, ...], ...] = ()

    @property
    def extrapolates(self) -> bool:
        return False

    def fill_curve(
        self, covariates: Sequence[Array], first: int, starts: Array, values: Array
    ) -> None:
        pairs = zip(covariates, self.ranges, strict=True)
        super().fill_curve([np.clip(x, *limits) for x, limits in pairs], first, starts, values)

    def _curve(self, index: int, own: Array, shares: Array, information: float) -> Curve:
        transforms: list[Array] = []
        penalties = []
        for piece, ranks in zip(cast("tuple[Tensor, ...]", self.pieces), self.ranks, strict=True):
            means, shares = shares[: piece.size], shares[piece.size :]
            walks = reduce(np.kron, map(_walk, ranks))
            lines = [piece.axes[0].breaks] if len(ranks) == 1 else []
            transform = np.column_stack([*lines, walks])
            if not self.request.is_varying_slope:
                transform -= means @ transform / means.sum()
            elif self.request.has_constant and not transforms:
                transform = np.insert(transform, 0, 1.0, axis=1)
            transforms.append(transform)
            n_straight = transform.shape[1] - walks.shape[1]
            penalties.append(Penalty(1.0 * (np.arange(transform.shape[1]) >= n_straight)))
        return Curve(linalg.block_diag(*transforms), penalties)


def _walk(ranks: Array) -> Array:
    """Return the map from independent steps to a Brownian motion at the `ranks`, centred."""
    gaps = np.diff(ranks)
    walk = np.tri(len(ranks), len(gaps), -1) * np.sqrt(gaps)
    return walk - gaps @ (walk[1:] + walk[:-1]) / 2


@dataclass(frozen=True)
class RankedBackend(SplineBackend):
    """Gives a `RankedSpline` for each smooth whose options ask for no other kind."""

    n_predictors: int = 1

    @property
    def criterion(self) -> str:
        return SHRINKAGE

    def smooths(
        self,
        requests: Sequence[SmoothRequest],
        spreads: dict[str, Spread],
        rows: Partitions[Rows],
        n: float,
    ) -> tuple[Smooth, ...]:
        requests, smooths = _with_common_curves(requests), list[Smooth]()
        keys = list(dict.fromkeys(key for request in requests for key in request.keys))
        found = dict(zip(keys, rows.sum(_distributions, keys), strict=True))
        # A random walk needs detail that grows as the cube root of the rows.
        wanted = max(_USUAL_KNOTS, round(n ** (1 / 3)))
        allowed = max(_MOST_KNOTS // max(len(keys) * self.n_predictors, 1), _FEWEST_KNOTS)
        taken = {(frozenset(r.keys), r.by) for r in requests}
        for request in requests:
            has_options = request.degree or request.penalty or request.period or request.monotone
            if has_options or len(request.keys) > max(_INTERACTION_KNOTS):
                smooths += super().smooths([request], spreads, rows, n)
                continue
            pieces, ranks = [], []
            for positions in _new_pieces(request, taken):
                size = request.k or self.n_basis or min(wanted, allowed)
                size = min(size, _INTERACTION_KNOTS.get(len(positions), size))
                own = [request.keys[position] for position in positions]
                axes, each = zip(*(_axis(found[key], size) for key in own), strict=True)
                pieces.append(Tensor(positions, axes))
                ranks.append(each)
            ranges = np.array([found[key].values[[0, -1]] for key in request.keys])
            smooths.append(RankedSpline(request, tuple(pieces), ranges, None, None, tuple(ranks)))
        return tuple(smooths)


def _with_common_curves(requests: Sequence[SmoothRequest]) -> list[SmoothRequest]:
    """Give the levels of a ``by`` factor a curve to shrink towards, which a new level takes."""
    common = {request.keys: request for request in requests if not request.by}
    added = []
    for request in requests:
        if request.by_labels and request.keys not in common:
            label = f"s({', '.join(request.names)})"
            common[request.keys] = replace(request, label=label, by=None, by_labels=None)
            added.append(common[request.keys])
    return [*added, *requests]


def _new_pieces(
    request: SmoothRequest, taken: set[tuple[frozenset[str], str | None]]
) -> list[tuple[int, ...]]:
    """List a smooth's main effects and interactions, but for those that are `taken` elsewhere."""
    count, pieces = len(request.keys), []
    for order in range(1, count + 1):
        for positions in combinations(range(count), order):
            name = frozenset(request.keys[position] for position in positions), request.by
            if order == count or name not in taken:
                taken.add(name)
                pieces.append(positions)
    return pieces


def _distributions(rows: Rows, keys: Sequence[str]) -> tuple[Distribution, ...]:
    return tuple(Distribution.of(rows.features[key].astype(float), rows.weights) for key in keys)


def _axis(rows: Distribution, size: int) -> tuple[Axis, Array]:
    """Return about `size` knots, evenly spaced in rank, and their ranks.

    A value's rank is halfway between that among the rows and that among the distinct values.
    """
    low, span = float(rows.values[0]), float(rows.values[-1] - rows.values[0])
    unit = (rows.values - low) / span
    ranks = rows.ranks + np.arange(len(unit)) / len(unit)
    ranks = (ranks - ranks[0]) / (ranks[-1] - ranks[0])
    breaks = unit
    if len(unit) > size:
        places = np.interp(np.linspace(0, 1, size), ranks, np.arange(len(unit)))
        breaks = unit[np.union1d(np.floor(places[:-1] + 0.5 + 1e-9), [len(unit) - 1]).astype(int)]
    # Rounding merges knots only beside an outlier that is some 1e14 times their gap away.
    breaks = np.append(0.0, breaks[1:][np.diff(breaks) > 1e-14])
    breaks[-1] = 1.0
    axis = Axis(low, span, breaks, tabulate(breaks, 1))
    return axis, np.interp(breaks, unit, ranks)
