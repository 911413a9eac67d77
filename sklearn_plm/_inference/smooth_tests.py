"""Tests of curves that do not depend on how much they were smoothed.

Each combines Wald tests of the smoothest few directions, none of them penalised. If a covariate
is skewed, all of those rest on the few rows in its tail. So polynomials in its ranks join them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from sklearn_plm._inference.contrasts import JointTest, wald_test
from sklearn_plm._inference.fit import CurveTest
from sklearn_plm._inference.support import Support
from sklearn_plm._numerics.linalg import independent_factor, positive_solver
from sklearn_plm._numerics.null_laws import cauchy_combination
from sklearn_plm._solver.coordinates import Coordinates
from sklearn_plm._solver.penalties import Penalties
from sklearn_plm._terms.layout import Layout
from sklearn_plm._terms.smooth import Smooth
from sklearn_plm._typing import Array

DIMENSIONS = np.array([1, 2, 4, 8, 16])
_RANK_DEGREES = np.array([2, 4])
_NO_TEST = JointTest(np.nan, 0, np.nan)


class Block(NamedTuple):
    """Some coefficients' scores, with all other terms refitted under their own penalties.

    Attributes
    ----------
    contrasts : array
        The map to those scores from the whole score.
    bias : array
        The squared bias that the others' smoothing leaves in them, at scale one.
    information, floors : array
        Their covariance under the model at scale one, and what is too little of it to test.
    """

    contrasts: Array
    bias: Array
    information: Array
    floors: Array

    @classmethod
    def of(cls, gram: Array, penalty: Array, own: Array) -> Block:
        """Work them out for the `own` coefficients."""
        others = np.delete(np.arange(len(gram)), own)
        penalty = penalty[others][:, others]
        carried = positive_solver(gram[others][:, others] + penalty)(gram[others][:, own])
        contrasts = np.eye(len(gram))[own]
        contrasts[:, others] = -carried.T
        bias = carried.T @ penalty @ carried
        return cls(
            contrasts, bias, contrasts @ gram @ contrasts.T + bias, 1e-7 * gram.diagonal()[own]
        )

    def standardised(self, directions: Array, n_null: int = 0) -> Array:
        """Make the rows of `directions` orthonormal in turn, and return all but the first few."""
        information = directions @ self.information @ directions.T
        factor, kept = independent_factor(information, directions**2 @ self.floors)
        if not len(kept):
            return directions[:0]
        return linalg.solve_triangular(factor, directions[kept], lower=True)[kept >= n_null]


@dataclass(frozen=True)
class Evidence:
    """The sums that the tests need.

    Attributes
    ----------
    moments, residual : array
        The working model's score at zero, and at the fit.
    meat, support, dof
        The score's covariance, and what that rests on.
    scale : float
        That of the rows, under the model.
    """

    gram: Array
    penalty: Array
    moments: Array
    residual: Array
    meat: Array
    support: Support | None
    dof: float
    scale: float

    def wald_tests(
        self, block: Block, directions: Array, score: Array, sizes: Array
    ) -> list[JointTest]:
        """Test the first few `directions`, for each number in `sizes` that can be tested."""
        directions = directions[: sizes[-1]]
        contrasts = directions @ block.contrasts
        covariance = contrasts @ self.meat @ contrasts.T
        covariance += self.scale * (directions @ block.bias @ directions.T)
        support, scores = self.support and self.support.mapped(contrasts), contrasts @ score
        tests = []
        for size in np.unique(np.minimum(sizes, len(directions))):
            first = support and support.mapped(np.eye(size, len(directions)))
            test = wald_test(scores[:size], covariance[:size, :size], first, self.dof)
            if first and first.has_variance_law:
                # Where rare events happen to be absent, so are residuals. The model's own test
                # must then agree, as in Angrist and Pischke's rule of the larger variance.
                own = special.chdtrc(size, scores[:size] @ scores[:size] / self.scale)
                test = test._replace(pvalue=float(np.maximum(test.pvalue, own)))
            tests.append(test)
        return [test for test in tests if not np.isnan(test.pvalue)]

    def test(self, block: Block, *series: tuple[Array, Array]) -> JointTest:
        """Combine those of each series of directions and sizes.

        The statistic is the most telling one's, on the chi-squared scale.
        """
        each = (self.wald_tests(block, own, self.moments, sizes) for own, sizes in series)
        if not (tests := list(chain.from_iterable(each))):
            return _NO_TEST
        statistic, df, least = min(tests, key=lambda test: (test.pvalue, -test.statistic))
        statistic = float(special.chdtri(df, least)) if least > 1e-300 else statistic
        return JointTest(statistic, df, cauchy_combination(np.array([t.pvalue for t in tests])))


def curve_tests(
    evidence: Evidence, layout: Layout, coordinates: Coordinates, penalties: Penalties
) -> Iterator[CurveTest]:
    """Test each curve and, after those of a ``by`` factor's levels, whether they differ."""
    orders, first = smoothest_first(penalties, coordinates.spans), 0
    for term in layout.penalised:
        curves = range(first, first := first + len(term.labels))
        transforms = [coordinates.curves[at].transform[:, orders[at]] for at in curves]
        owns = [coordinates.spans[at].start + orders[at] for at in curves]
        for label, at, own, transform in zip(term.labels, curves, owns, transforms, strict=True):
            is_free = coordinates.roughness[own] == 0
            lines = _lines(term, transform, is_free) if isinstance(term, Smooth) else None
            ranked = _rank_polynomials(transform, coordinates.curves[at].masses)
            yield _curve_test(evidence, label, own, lines, ranked)
        if len(owns) > 1 and isinstance(term, Smooth):
            yield CurveTest(
                f"{term.request.label} differs", *_difference(evidence, owns, transforms)
            )


def smoothest_first(penalties: Penalties, curves: list[slice]) -> list[Array]:
    """Order each curve's coefficients, taking its penalties in turn."""
    ranks = np.zeros(len(penalties.roughness))
    for span in penalties.spans:
        roughness = penalties.roughness[span]
        ranks[span] = (roughness.argsort(kind="stable").argsort() + 1) * (roughness > 0)
    return [ranks[curve].argsort(kind="stable") for curve in curves]


def _lines(smooth: Smooth, transform: Array, is_free: Array) -> Array | None:
    """Return the coefficients of any constant and of each covariate, if none is penalised."""
    low, high = smooth.ranges.T
    shares = np.random.default_rng(0).random((4 * is_free.sum() + 8, len(low)))
    columns = smooth.curve_design(low + shares * (high - low)) @ transform[:, is_free]
    wanted = np.column_stack([np.ones(len(shares))] * smooth.request.has_constant + [shares])
    if not smooth.request.has_constant:
        columns, wanted = columns - columns.mean(0), wanted - wanted.mean(0)
    lines = np.zeros((wanted.shape[1], len(is_free)))
    lines[:, is_free] = np.linalg.lstsq(columns, wanted)[0].T
    return lines if abs(columns @ lines[:, is_free].T - wanted).max() < 1e-6 else None


def _rank_polynomials(transform: Array, masses: Array | None) -> Array:
    """Return the coefficients of curves that are near Legendre's polynomials in the ranks."""
    if masses is None or not masses.any():
        return np.empty((0, transform.shape[1]))
    ranks, roots = (masses.cumsum() - masses / 2) / masses.sum(), np.sqrt(masses.clip(0))[:, None]
    wanted = np.polynomial.legendre.legvander(2 * ranks - 1, _RANK_DEGREES[-1])
    columns = np.hstack([transform, wanted[:, :1]])
    return np.linalg.lstsq(roots * columns, roots * wanted[:, 1:])[0][:-1].T


def _curve_test(
    evidence: Evidence, label: str, own: Array, lines: Array | None, ranked: Array
) -> CurveTest:
    block, each = Block.of(evidence.gram, evidence.penalty, own), np.eye(len(own))
    directions = block.standardised(each)
    left = evidence.wald_tests(block, directions, evidence.residual, DIMENSIONS[-1:])
    series = (directions, DIMENSIONS), (block.standardised(ranked), _RANK_DEGREES)
    found = CurveTest(label, *evidence.test(block, *series))
    found = found._replace(residual_pvalue=left[0].pvalue if left else np.nan)
    if lines is None:
        return found
    bends, in_ranks = (
        block.standardised(np.vstack([lines, rest]), len(lines)) for rest in (each, ranked)
    )
    slope = block.standardised(lines, len(lines) - 1) @ block.contrasts @ evidence.moments
    # An upper 95% limit for the size of the first two bends, in the units of the slope's score.
    gentle = bends[:2] @ block.contrasts
    error = np.sqrt(np.linalg.eigvalsh(gentle @ evidence.meat @ gentle.T).max(initial=0))
    limit = np.linalg.norm(gentle @ evidence.moments) + special.ndtri(0.95) * error
    return found._replace(
        nonlinear_pvalue=evidence.test(
            block, (bends, DIMENSIONS), (in_ranks, _RANK_DEGREES)
        ).pvalue,
        most_bend=float(limit / max(abs(slope).sum(), 1e-100)),
    )


def _difference(evidence: Evidence, owns: list[Array], transforms: list[Array]) -> JointTest:
    """Test against one unpenalised curve for all levels. Each direction counts for every level."""
    block = Block.of(evidence.gram, evidence.penalty, np.concatenate(owns))
    same = [np.linalg.lstsq(transform, transforms[0])[0].T for transform in transforms]
    common, apart = np.hstack(same), linalg.block_diag(*same)
    apart = apart.reshape(len(owns), len(common), -1)[1:, : DIMENSIONS[-1]].swapaxes(0, 1)
    directions = block.standardised(np.vstack([common, *apart]), len(common))
    return evidence.test(block, (directions, DIMENSIONS * (len(owns) - 1)))
