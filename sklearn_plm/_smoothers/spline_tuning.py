"""Criteria that choose how heavily each spline is penalised."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np
from scipy import optimize

from sklearn_plm._numerics.linalg import positive_solver
from sklearn_plm._numerics.typing import Array
from sklearn_plm._smoothers import reml
from sklearn_plm._smoothers.protocol import RIDGE, Targets

# A search starts with about this many harmonics, enough to notice a weak but wiggly curve.
_STARTING_HARMONICS = 8


class Penalties:
    """Diagonal penalties on the intercept, which has none, and on the pieces after it."""

    def __init__(self, pieces: Sequence[Array]) -> None:
        self._roughness = np.concatenate([[0.0], *pieces])
        self._piece = np.repeat(np.arange(len(pieces) + 1), [1, *map(len, pieces)]) - 1
        self._ridge = np.where(self._piece >= 0, RIDGE, 0.0)
        self.free = np.flatnonzero(self._roughness == 0)
        self.free_directions = np.eye(len(self._roughness))[:, self.free]
        self._curved = np.flatnonzero(self._roughness)
        self._order = np.concatenate([self.free, self._curved])
        self._unit = self._roughness[self._curved] ** -0.5

        curved = [np.sort(piece[piece > 0]) for piece in pieces]
        self.n_pieces = len(pieces)
        self.tuned = np.array([i for i, piece in enumerate(curved) if len(piece)], dtype=np.intp)
        curved = [piece for piece in curved if len(piece)]
        # For each tuned piece, a column that marks the coefficients under its penalty.
        self.members = 1.0 * ((self._piece[:, None] == self.tuned) & (self._roughness[:, None] > 0))
        self._edges = np.cumsum([0, *map(len, curved)])
        # The roughest, a middling and the smoothest harmonic of each piece.
        landmarks = [piece[[-1, min(_STARTING_HARMONICS, len(piece)) - 1, 0]] for piece in curved]
        self._log_landmarks = np.log(np.reshape(landmarks, (-1, 3)) * [1e5, 1, 1e-6])

    @cached_property
    def ranks(self) -> Array:
        """Each column's place within its piece, from the smoothest; zero if unpenalised."""
        order = np.lexsort((self._roughness, self._piece))
        places = np.empty(len(order), np.intp)
        places[order] = np.arange(len(order)) - np.searchsorted(self._piece, self._piece)
        return np.where(self._roughness > 0, places + 1, 0)

    def diagonal(self, tuning: Array) -> Array:
        """Return the penalty on each column."""
        if not self.n_pieces:
            return self._ridge
        return np.exp(tuning)[self._piece] * self._roughness + self._ridge

    def limits(self, gram: Array) -> Array:
        """Return the lowest, the starting and the highest log weight of each tuned piece."""
        information = gram.diagonal()[self._curved]
        return reml.limits(information, gram[0, 0], self._edges, self._log_landmarks)

    def initial(self, targets: Targets) -> Array:
        """Return a light penalty for each piece."""
        tuning = np.zeros(self.n_pieces)
        tuning[self.tuned] = self.limits(targets.sums.gram)[:, 1]
        return tuning

    def reml(self, targets: Targets, start: Array | None) -> tuple[Array, Array]:
        """Return each variable's tuning, as a row, and its coefficients, as a column."""
        gram, moments, squares = (np.array(each, order="C") for each in targets.sums)
        logs = np.empty((len(squares), len(self.tuned)))
        logs[:] = np.nan if start is None else start[self.tuned]
        structure = self._order, self._unit, self._edges, self._log_landmarks
        noise = float(targets.n), float(targets.scale or 0)
        coef = reml.fit_each(gram, moments, squares, *noise, *structure, logs)
        tunings = np.zeros((len(squares), self.n_pieces))
        tunings[:, self.tuned] = logs
        return tunings, coef


def penalties_of(pieces: Sequence[Array]) -> Penalties:
    """Return the penalties for the pieces' roughness, which evenly spaced knots all share."""
    return _penalties_of(tuple(piece.tobytes() for piece in pieces))


@lru_cache(maxsize=32)
def _penalties_of(packed: tuple[bytes, ...]) -> Penalties:
    return Penalties([np.frombuffer(piece) for piece in packed])


def _by_reml(penalties: Penalties, outcome: Targets, start: Array | None) -> Array:
    return penalties.reml(outcome, start)[0][0]


def _by_gcv(penalties: Penalties, outcome: Targets, start: Array | None) -> Array:
    gram, moments, _ = outcome.sums

    def criterion(tuning: Array) -> float:
        solver = positive_solver(gram, penalties.diagonal(tuning))
        left = max(outcome.n - np.trace(solver(gram)), 1e-8)
        return outcome.sums.residual_squares(solver(moments))[0] * (outcome.n / left) ** 2

    return _minimise(criterion, penalties, outcome, start)


def _by_cv(penalties: Penalties, outcome: Targets, start: Array | None) -> Array:
    splits = outcome.splits()

    def criterion(tuning: Array) -> float:
        diagonal = penalties.diagonal(tuning)
        return sum(
            test.residual_squares(positive_solver(train.gram, diagonal)(train.moments))[0]
            for train, test in splits
        )

    return _minimise(criterion, penalties, outcome, start)


def _minimise(
    criterion: Callable[[Array], float], penalties: Penalties, outcome: Targets, start: Array | None
) -> Array:
    """Search one piece at a time: over a ladder at first, as these criteria have local minima."""
    tuning = penalties.initial(outcome) if start is None else start.copy()
    limits = penalties.limits(outcome.sums.gram)

    def along(value: float, piece: int) -> float:
        tuning[piece] = value
        return criterion(tuning)

    for piece, (lowest, _, highest) in zip(penalties.tuned, limits, strict=True):
        best = tuning[piece]
        if start is None:
            best = min(
                np.arange(highest, min(lowest + 8, highest - 1), -1.5),
                key=lambda value: along(value, piece),
            )
        near = max(best - 1.5, lowest), max(min(best + 1.5, highest), lowest)
        tuning[piece] = optimize.minimize_scalar(
            along, bounds=sorted(near), args=(piece,), options={"xatol": 0.02}
        ).x
    return tuning


CRITERIA: dict[str, Callable[[Penalties, Targets, Array | None], Array]] = {
    "reml": _by_reml,
    "gcv": _by_gcv,
    "cv": _by_cv,
}
