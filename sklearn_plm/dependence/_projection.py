"""The spread of tau* away from independence, from the first-order projection of its kernel."""

import math

import numpy as np

from sklearn_plm._typing import Array
from sklearn_plm.dependence._samples import Sample
from sklearn_plm.dependence._tau_star_vectors import split_into_blocks

_MAX_ANCHORS = 4000
_TRIPLES = 400  # per anchor, in each of two batches
_ANCHORS_AT_ONCE = 16


def projection_sigma(sample: Sample) -> float:
    """Estimate sigma, the standard deviation of sqrt(n) tau*: sigma^2 = 16 var(psi).

    psi_i is the mean of the kernel over the quadruples that hold row i. Two independent, seeded
    batches of such quadruples estimate it, so their covariance is free of the noise of either.
    """
    n = len(sample.x)
    sample = sample.take(sample.canonical_order())
    blocks = split_into_blocks(sample)
    x, y, _ = sample.take(np.concatenate(blocks))
    sizes = np.array([len(block) for block in blocks])
    block_starts, block_sizes = np.repeat(sizes.cumsum() - sizes, sizes), np.repeat(sizes, sizes)

    rng = np.random.default_rng(0)
    anchors = rng.choice(n, min(n, _MAX_ANCHORS), replace=False)
    projections = []
    for start in range(0, len(anchors), _ANCHORS_AT_ONCE):
        rows = anchors[start : start + _ANCHORS_AT_ONCE, None, None]
        first, size = block_starts[rows], block_sizes[rows]
        steps = _three_distinct(rng, size - 1, (len(rows), 2, _TRIPLES))
        quadruples = [rows, *(first + (rows - first + 1 + step) % size for step in steps)]
        projections.append(_kernel(x, y, quadruples).mean(axis=2))
    covariance = np.cov(np.concatenate(projections).T)
    # A variance below the error of this estimate cannot be told from zero, so it is not claimed.
    resolution = covariance.diagonal().mean() / math.sqrt(len(anchors))
    return 4 * math.sqrt(max(covariance[0, 1], resolution))


def _three_distinct(rng: np.random.Generator, count: Array, shape: tuple[int, ...]) -> list[Array]:
    """Draw three different numbers below `count`, by stepping over those already drawn."""
    a, b, c = ((rng.random(shape) * (count - taken)).astype(np.int64) for taken in range(3))
    b += b >= a
    c += c >= np.minimum(a, b)
    c += c >= np.maximum(a, b)
    return [a, b, c]


def _kernel(x: Array, y: Array, quadruples: list[Array]) -> Array:
    """Return the symmetric kernel: 2/3 if x and y split off the same pairs, -1/3 if others."""
    x_split, y_split = (_split(*(points[rows] for rows in quadruples)) for points in (x, y))
    return (x_split * y_split > 0) * ((x_split == y_split) - 1 / 3)


def _split(a: Array, b: Array, c: Array, d: Array) -> Array:
    """Return 1, 2 or 3 as `a` with `b`, `c` or `d` lies apart from the other two, or else 0."""

    def apart(p: Array, q: Array, r: Array, s: Array) -> Array:
        under, over = np.maximum(p, q) < np.minimum(r, s), np.minimum(p, q) > np.maximum(r, s)
        return np.logical_or(under.all(axis=-1), over.all(axis=-1))

    return np.select([apart(a, b, c, d), apart(a, c, b, d), apart(a, d, b, c)], [1, 2, 3])
