"""Whether the rows contradict the order of the classes.

Under a cumulative link model, the predictor's mean rises from each class to the next. Labels that
were numbered by their spelling, or a last code that stands for "unknown", break that.
"""

from typing import Any

import numpy as np
from scipy import special

from sklearn_plm._likelihoods.likelihood import Batch, predictors_of
from sklearn_plm._likelihoods.ordinal import Ordinal
from sklearn_plm._solver.problem import Problem
from sklearn_plm._typing import Array

# The chance of a false alarm, at most.
_LEVEL = 0.001


def reversed_classes(problem: Problem, raw: Array) -> tuple[Any, ...]:
    """Return the two neighbouring classes between which that mean clearly falls, if any."""
    if not isinstance(law := problem.likelihood, Ordinal):
        return ()
    weights, squared_weights, totals, squares = problem.batches.sum(_class_sums, law, raw)
    means, counts = totals / weights, weights**2 / squared_weights
    counts = np.minimum(counts, problem.sample.n_groups or np.inf)
    variance = np.sum(squares - totals * means) / weights.sum()
    variance += 1e-12 * (1 + means @ means)  # a constant predictor differs by rounding alone
    rises = np.diff(means) / np.sqrt(variance * (1 / counts[1:] + 1 / counts[:-1]))
    worst = int(rises.argmin())
    return (
        law.labels[worst : worst + 2] if rises[worst] < special.ndtri(_LEVEL / len(rises)) else ()
    )


def _class_sums(batch: Batch, law: Ordinal, raw: Array) -> Array:
    rows, (predictor,) = batch.rows, predictors_of(law, batch, raw)[0]
    codes, weights = rows.y.astype(np.intp), rows.weights
    parts = weights, weights**2 / rows.cases, weights * predictor, weights * predictor**2
    return np.array([np.bincount(codes, part, len(law.labels)) for part in parts])
