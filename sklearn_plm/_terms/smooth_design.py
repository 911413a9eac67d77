"""One curve's basis functions at points of our choice."""

import numpy as np
from scipy import sparse

from sklearn_plm._compiled.runs import RUN
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._terms.smooth import Smooth
from sklearn_plm._typing import Array


def curve_design(smooth: Smooth, points: Array) -> sparse.csr_array:
    """Return them for the rows of `points`, whatever the ``by`` variable."""
    starts = np.empty((smooth.n_runs, len(points)), np.uint32)
    values = np.empty((smooth.n_runs, len(points), RUN))
    smooth.fill_curve(list(points.T), 0, starts, values)
    return DesignMatrix(np.empty((0, len(points))), starts, values, smooth.curve_size).to_sparse()
