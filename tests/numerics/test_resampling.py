"""Replicates and their p-values."""

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose

from sklearn_plm._numerics.resampling import replicate, tail_share


def test_a_monte_carlo_pvalue_counts_the_observation():
    shares = tail_share(np.array([0.1, 0.5, np.nan, 0.9]), np.array([0.0, 0.5, np.nan]))
    assert_allclose(shares, [1 / 5, 3 / 5, np.nan])


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_replicates_do_not_depend_on_the_workers(backend, capsys):
    alone = replicate(np.random.Generator.random, 70, 0)
    with parallel_config(backend):
        assert replicate(np.random.Generator.random, 70, 0, n_jobs=2, verbose=1) == alone
    assert len(set(alone)) == 70
    assert "70/70" in capsys.readouterr().err
