"""The spline backend: penalised B-splines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from typing import Any, cast

import numpy as np
from scipy import linalg, optimize

from sklearn_plm._numerics.linalg import positive_solver
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._numerics.typing import Array
from sklearn_plm._smoothers.basis import SmoothBasis, SmoothTerm, Tensor
from sklearn_plm._smoothers.protocol import RIDGE, Operator, Probes, Targets
from sklearn_plm._smoothers.spline_margin import harmonics, spline_axis
from sklearn_plm._smoothers.spline_tuning import CRITERIA, penalties_of
from sklearn_plm._smoothers.spread import Spread

_MOST_COVARIATES = 3
# B-splines along each margin of an interaction, by its order.
_INTERACTION_SIZE = {2: 7, 3: 5}


@dataclass(frozen=True)
class SplineBackend:
    """The options `n_basis` and `smoothing`, the name of a criterion or fixed values."""

    n_basis: int = 20
    smoothing: str | Array = "reml"

    def basis(
        self,
        terms: Sequence[SmoothTerm],
        spreads: dict[str, Spread],
        rows: Partitions[Rows],
        n: float,
    ) -> tuple[SmoothBasis, ...]:
        return tuple(
            _basis(term, [spreads[key] for key in term.keys], self.n_basis) for term in terms
        )

    def smoother(self, bases: Sequence[SmoothBasis], means: Sequence[Array]) -> SplineSmoother:
        return SplineSmoother(bases, means, self.smoothing)


def _basis(term: SmoothTerm, spreads: list[Spread], n_basis: int) -> SmoothBasis:
    """Build a joint smooth as main effects plus interactions, each with its own penalty."""
    if len(spreads) > _MOST_COVARIATES:
        raise ValueError(
            f"{term.label} has {len(spreads)} covariates, and a joint spline takes at most "
            f'{_MOST_COVARIATES}. Split it into additive terms, or use backend="kernel".'
        )
    size, degree = term.k or n_basis, term.degree or 3
    pieces: list[Tensor] = []
    for order in range(1, len(spreads) + 1):
        margin = size if order == 1 else _INTERACTION_SIZE[order] * max(size, 20) // 20
        axes = [spline_axis(each, min(size, margin), degree, term.period) for each in spreads]
        pieces += [
            Tensor(positions, tuple(axes[position] for position in positions))
            for positions in combinations(range(len(spreads)), order)
        ]
    return SmoothBasis(term, tuple(pieces), np.array([s.values[[0, -1]] for s in spreads]))


def spline_counterparts(
    bases: Sequence[SmoothBasis], spreads: dict[str, Spread]
) -> tuple[SmoothBasis, ...]:
    """Return spline bases for another backend's terms; for many covariates, pair by pair."""
    counterparts = []
    for basis in bases:
        keys = basis.term.keys
        widened = {
            key: Spread.merge([spreads[key], Spread(limits, np.ones(2))])
            for key, limits in zip(keys, basis.ranges, strict=True)
        }
        is_small = len(keys) <= _MOST_COVARIATES
        for part in [keys] if is_small else combinations(keys, 2):
            size = SplineBackend.n_basis if is_small else _INTERACTION_SIZE[3]
            counterparts.append(
                _basis(replace(basis.term, keys=part), [widened[k] for k in part], size)
            )
    return tuple(counterparts)


class SplineSmoother:
    """Splines set up for one sample. The tuning is the log of each piece's penalty weight."""

    def __init__(
        self, bases: Sequence[SmoothBasis], means: Sequence[Array], smoothing: str | Array
    ) -> None:
        self.transforms: list[Array] = []
        self._curves: list[slice] = []
        monotone: list[tuple[slice, Array]] = []
        roughness: list[Array] = []
        term_of_piece: list[int] = []
        size = 1
        for index, (basis, mean) in enumerate(zip(bases, means, strict=True)):
            for curve_means in mean.reshape(-1, basis.curve_size):
                transform, pieces = _curve_coordinates(basis, curve_means)
                columns = slice(size, size + transform.shape[1])
                size = columns.stop
                self.transforms.append(transform)
                self._curves.append(columns)
                roughness += pieces
                term_of_piece += [index] * len(pieces)
                if basis.term.monotone:
                    sign = 1 if basis.term.monotone == "increasing" else -1
                    monotone.append((columns, sign * np.diff(transform, axis=0)))
        self._penalties = penalties_of(roughness)
        self._rises = [rise @ np.eye(size)[columns] for columns, rise in monotone]
        self.free = self._penalties.free_directions
        self._criterion = smoothing if isinstance(smoothing, str) else None
        self._fixed = None if self._criterion else _fixed_tuning(smoothing, term_of_piece)
        self.profiles_slopes = self._criterion == "reml"
        self.is_quadratic = not monotone

    def initial(self, targets: Targets) -> Array:
        return self._penalties.initial(targets) if self._fixed is None else self._fixed

    def tune(self, outcome: Targets, start: Array | None) -> Array:
        if self._criterion is None:
            return self.initial(outcome)
        return CRITERIA[self._criterion](self._penalties, outcome, start)

    def operator(self, targets: Targets, tuning: Array) -> Operator:
        penalty, members = self._penalties.diagonal(tuning), self._penalties.members
        return _Penalised(targets.sums.gram, penalty, members, self._rises)

    def smooth_each(self, columns: Targets) -> Array:
        return self._penalties.reml(columns, None)[1]

    def probes(self, tuning: Array) -> Probes:
        ranks = self._penalties.ranks
        curves = [curve.start + ranks[curve].argsort(kind="stable") for curve in self._curves]
        return Probes(None, self._penalties.diagonal(tuning), curves)

    def parameters(self, tuning: Array) -> Array:
        return np.exp(tuning)


class _Penalised:
    """Penalised least squares. Each row of `rises` is a contrast that must not be negative."""

    def __init__(self, gram: Array, penalty: Array, members: Array, rises: list[Array]) -> None:
        self._members = members
        self._gram, self._penalty, self._rises = gram, penalty, rises
        self._solver = positive_solver(gram, penalty)

    def __call__(self, moments: Array) -> Array:
        return self._solver(moments)

    def constrain(self, coef: Array) -> Array:
        """Keep B-spline coefficients in order, by solving the dual problem."""
        if not self._rises:
            return coef
        rises = np.vstack(self._rises)
        factor = np.linalg.cholesky(self._gram + np.diag(self._penalty))
        whitened = linalg.solve_triangular(factor, rises.T, lower=True)
        whitened /= np.linalg.norm(whitened, axis=0)
        multipliers = optimize.nnls(whitened, -factor.T @ coef, maxiter=100 * len(rises))[0]
        return coef + linalg.solve_triangular(factor.T, whitened @ multipliers)

    def bias_covariance(self, bias: Array, coef: Array, covariance: Array, scale: float) -> Array:
        """Read the penalty as a prior, and return the squared bias that it expects (Nychka).

        The curves also get the first-order effect of error in each penalty's weight (Kass and
        Steffey), whose logarithm has a variance of about 2 / edf.
        """
        prior = np.where(self._penalty > 2 * RIDGE, scale / (self._penalty + RIDGE), 0.0)
        result, own = (bias * prior) @ bias.T, slice(-len(coef), None)
        edf = (1 + bias[own].diagonal()) @ self._members
        shifts = (bias[own] * coef) @ self._members * np.sqrt(2 / np.maximum(edf, 0.5))
        result[own, own] += shifts @ shifts.T
        return result


def _curve_coordinates(basis: SmoothBasis, means: Array) -> tuple[Array, list[Array]]:
    """Return a curve's centred harmonics, and their roughness piece by piece."""
    term = basis.term
    order = term.penalty or min(2, term.degree or 3)
    blocks, roughness = [], []
    for piece in cast("tuple[Tensor, ...]", basis.pieces):
        margins = [harmonics(axis, order) for axis in piece.axes]
        block = reduce(np.kron, [margin.coef for margin in margins])
        own, means = means[: piece.size], means[piece.size :]
        if (weight := own.sum()) > 0:
            block = block - own @ block / weight  # the B-splines sum to one
        blocks.append(block)
        roughness.append(reduce(np.add.outer, [margin.roughness for margin in margins]).ravel())
    if term.has_constant:
        blocks[0] = np.insert(blocks[0], 0, 1.0, axis=1)
        roughness[0] = np.insert(roughness[0], 0, 0.0)
    if term.is_varying_slope and weight > 0:  # take out the units of the ``by`` variable
        blocks = [block / np.sqrt(weight) for block in blocks]
    return blocks[0] if len(blocks) == 1 else linalg.block_diag(*blocks), roughness


def _fixed_tuning(smoothing: Any, term_of_piece: list[int]) -> Array:
    n_terms = len(set(term_of_piece))
    if len(smoothing) == 1:
        smoothing = np.repeat(smoothing, len(term_of_piece))
    elif len(smoothing) == n_terms:
        smoothing = smoothing[term_of_piece]
    elif len(smoothing) != len(term_of_piece):
        raise ValueError(
            f"smoothing has {len(smoothing)} values, but the model has {n_terms} smooth terms "
            f"with {len(term_of_piece)} penalties."
        )
    return np.log(np.clip(smoothing, 1e-100, 1e100))
