"""The spline backend: penalised B-splines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import combinations
from typing import cast

import numpy as np
from scipy import linalg

from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._terms.smooth import Smooth, SmoothRequest, Tensor, most_cells_of, ranges_of
from sklearn_plm._terms.spline_margin import harmonics, spline_axis
from sklearn_plm._terms.spread import Spread
from sklearn_plm._terms.term import Curve, Penalty
from sklearn_plm._typing import Array

_MOST_COVARIATES = 3
_FIRST_SIZE = 20
# B-splines along each margin of an interaction, by its order.
_INTERACTION_SIZE = {2: 7, 3: 5}


class Spline(Smooth):
    """A smooth whose pieces are main effects and interactions, each with its own penalty."""

    def _curve(self, index: int, own: Array, shares: Array, information: float) -> Curve:
        request = self.request
        order = request.penalty or min(2, request.degree or 3)
        transforms, roughness = [], []
        for piece in cast("tuple[Tensor, ...]", self.pieces):
            margins = [harmonics(axis, order) for axis in piece.axes]
            coef = reduce(np.kron, [margin.coef for margin in margins])
            means, shares = shares[: piece.size], shares[piece.size :]
            weight = means.sum() or 1.0
            transforms.append(coef - means @ coef / weight)  # the B-splines sum to one
            roughness.append(reduce(np.add.outer, [margin.roughness for margin in margins]).ravel())
        if request.has_constant:
            transforms[0] = np.insert(transforms[0], 0, 1.0, axis=1)
            roughness[0] = np.insert(roughness[0], 0, 0.0)
        transform = transforms[0] if len(transforms) == 1 else linalg.block_diag(*transforms)
        if request.is_varying_slope:  # take out the units of the ``by`` variable
            transform /= np.sqrt(weight)

        penalties = [_penalty(each.tobytes()) for each in roughness]
        if self.given is not None:
            pairs = zip(penalties, self.given[index], strict=True)
            penalties = [replace(penalty, given=np.array([value])) for penalty, value in pairs]
        if not request.monotone:
            return Curve(transform, penalties)
        sign = 1 if request.monotone == "increasing" else -1
        return Curve(transform, penalties, sign * np.diff(transform, axis=0))


@lru_cache(maxsize=64)
def _penalty(roughness: bytes) -> Penalty:
    """Return the penalty, which all evenly spaced knots share."""
    return Penalty(np.frombuffer(roughness))


@dataclass(frozen=True)
class SplineBackend:
    """The options `n_basis`, None to let it grow, and `smoothing`, a criterion or fixed values."""

    n_basis: int | None = None
    smoothing: str | Array = "reml"

    @property
    def criterion(self) -> str:
        return self.smoothing if isinstance(self.smoothing, str) else "reml"

    def smooths(
        self,
        requests: Sequence[SmoothRequest],
        spreads: dict[str, Spread],
        rows: Partitions[Rows],
        n: float,
    ) -> tuple[Smooth, ...]:
        splines = [_spline(r, [spreads[key] for key in r.keys], self.n_basis) for r in requests]
        return tuple(splines if isinstance(self.smoothing, str) else _fix(splines, self.smoothing))


def _spline(request: SmoothRequest, spreads: list[Spread], n_basis: int | None) -> Spline:
    if len(spreads) > _MOST_COVARIATES:
        raise ValueError(
            f"{request.label} has {len(spreads)} covariates, and a joint spline takes at most "
            f'{_MOST_COVARIATES}. Split it into additive terms, or use backend="kernel".'
        )
    size, degree = request.k or n_basis or _FIRST_SIZE, request.degree or 3
    pieces: list[Tensor] = []
    for order in range(1, len(spreads) + 1):
        margin = (
            size if order == 1 else _INTERACTION_SIZE[order] * max(size, _FIRST_SIZE) // _FIRST_SIZE
        )
        axes = [spline_axis(each, min(size, margin), degree, request.period) for each in spreads]
        pieces += [
            Tensor(positions, tuple(axes[position] for position in positions))
            for positions in combinations(range(len(spreads)), order)
        ]
    most = None if request.k or n_basis else most_cells_of(spreads)
    return Spline(request, tuple(pieces), ranges_of(spreads), None, most)


def _fix(splines: list[Spline], smoothing: Array) -> list[Spline]:
    """Hand out one weight for all, one for each smooth, or one for each penalty."""
    counts = [len(spline.labels) * len(spline.pieces) for spline in splines]
    if len(smoothing) in (1, len(splines)):
        smoothing = np.repeat(np.resize(smoothing, len(splines)), counts)
    elif len(smoothing) != sum(counts):
        raise ValueError(
            f"smoothing has {len(smoothing)} values, but the model has {len(splines)} smooth terms "
            f"with {sum(counts)} penalties."
        )
    parts = np.split(smoothing.clip(1e-100, 1e100), np.cumsum(counts, dtype=int))
    return [
        replace(spline, given=part.reshape(len(spline.labels), -1))
        for spline, part in zip(splines, parts, strict=False)
    ]


def spline_counterparts(smooths: Sequence[Smooth], spreads: dict[str, Spread]) -> list[Spline]:
    """Return splines for another backend's smooths; for many covariates, pair by pair."""
    counterparts = []
    for smooth in smooths:
        keys = smooth.request.keys
        widened = {
            key: Spread.merge([spreads[key], Spread(limits, np.ones(2))])
            for key, limits in zip(keys, smooth.ranges, strict=True)
        }
        is_small = len(keys) <= _MOST_COVARIATES
        for part in [keys] if is_small else combinations(keys, 2):
            size = None if is_small else _INTERACTION_SIZE[3]
            if len(keys) == 1:  # a kernel's nodes may have grown, and resolve as much as this
                size = max(smooth.curve_size // 4, _FIRST_SIZE)
            request = replace(smooth.request, keys=part)
            counterparts.append(_spline(request, [widened[key] for key in part], size))
    return counterparts
