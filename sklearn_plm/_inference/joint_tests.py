"""One test of several smooths, or of smooths together with constraints on the slopes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
from scipy import linalg

from sklearn_plm._inference.contrasts import JointTest
from sklearn_plm._inference.smooth_tests import DIMENSIONS, Block, Evidence, smoothest_first
from sklearn_plm._solver.coordinates import Coordinates
from sklearn_plm._solver.penalties import Penalties
from sklearn_plm._terms.layout import Layout
from sklearn_plm._terms.smooth import Smooth
from sklearn_plm._typing import Array

# Of each curve. These few keep a fitted model small.
_DIMENSIONS = DIMENSIONS[:-1]


@dataclass(frozen=True)
class JointEvidence:
    """The `evidence` on the slopes, the constants and each smooth's smoothest directions.

    Attributes
    ----------
    readout, origin : array
        `Fit.coef` is ``origin + readout @`` the first of those.
    places : list of array
        Each curve's coefficients, from the smoothest; none if it is not a smooth's.
    """

    evidence: Evidence
    readout: Array
    origin: Array
    places: list[Array]

    @classmethod
    def of(
        cls,
        whole: Evidence,
        layout: Layout,
        coordinates: Coordinates,
        penalties: Penalties,
        readout: Array,
        origin: Array,
    ) -> JointEvidence:
        """Refit all the other coefficients under their penalties, and forget them."""
        spans = coordinates.spans
        are_smooths = cycle(isinstance(t, Smooth) for t in layout.penalised for _ in t.labels)
        curves = zip(spans, smoothest_first(penalties, spans), are_smooths, strict=False)
        places = [
            span.start + own[: _DIMENSIONS[-1] * is_smooth] for span, own, is_smooth in curves
        ]
        kept = np.concatenate([np.arange(readout.shape[1]), *places])
        contrasts, bias, information, _ = Block.of(whole.gram, whole.penalty, kept)
        evidence = replace(
            _mapped(whole, contrasts),
            gram=information,
            penalty=whole.penalty[kept][:, kept],
            meat=contrasts @ whole.meat @ contrasts.T + whole.scale * bias,
        )
        edges = np.cumsum([readout.shape[1], *map(len, places)])
        return cls(evidence, readout, origin, list(map(np.arange, edges[:-1], edges[1:])))

    def test(self, combinations: Array, constants: Array, curves: Sequence[int]) -> JointTest:
        """Test that `combinations` of `Fit.coef` equal `constants`, and that `curves` are zero.

        As for one curve, that combines tests of more and more directions. Each has every
        constraint, and the same number of directions from each curve.
        """
        whole, rows = self.evidence, combinations @ self.readout
        null, rotation, rigid = np.zeros(len(whole.gram)), np.eye(len(whole.gram)), rows.shape[1]
        rank = 0
        if rows.any():  # turn the coordinates so that the constraints fix the first few
            norms = np.linalg.norm(rows, axis=1).clip(1e-300)
            rows, values = rows / norms[:, None], (constants - combinations @ self.origin) / norms
            null[:rigid], _, rank, _ = np.linalg.lstsq(rows, values)
            rotation[:rigid, :rigid] = linalg.svd(rows)[2]
        evidence = _mapped(replace(whole, moments=whole.moments - whole.gram @ null), rotation)

        ranks = np.concatenate(
            [np.full(rank, -1), *(np.arange(len(self.places[c])) for c in curves)]
        )
        own = np.concatenate([np.arange(rank), *(self.places[curve] for curve in curves)])
        block = Block.of(evidence.gram, evidence.penalty, own[ranks.argsort(kind="stable")])
        sizes = (ranks < _DIMENSIONS[:, None]).sum(1)
        return evidence.test(block, (block.standardised(np.eye(len(own))), sizes))


def _mapped(evidence: Evidence, matrix: Array) -> Evidence:
    """Return that for the scores times `matrix`, which must leave the penalty as it is."""
    return replace(
        evidence,
        gram=matrix @ evidence.gram @ matrix.T,
        moments=matrix @ evidence.moments,
        residual=matrix @ evidence.residual,
        meat=matrix @ evidence.meat @ matrix.T,
        support=evidence.support and evidence.support.mapped(matrix),
    )
