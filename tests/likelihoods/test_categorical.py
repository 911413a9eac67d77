from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.tools.numdiff import approx_fprime

from sklearn_plm._likelihoods.likelihood import Batch, predictors_of
from sklearn_plm._likelihoods.multinomial import Multinomial
from sklearn_plm._likelihoods.ordinal import Ordinal
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.rows import Rows

LAWS = [(Multinomial, "logit"), (Ordinal, "logit"), (Ordinal, "probit"), (Ordinal, "cloglog")]
cases = given(st.sampled_from(LAWS), st.integers(3, 6), st.integers(0, 100))


def problem(kind, count, seed, n=12):
    """Return a law, some rows with two dense and five sparse columns, and raw coefficients."""
    rng = np.random.default_rng(seed)
    law = kind[0](kind[1], tuple(range(count)), (1 / count,) * count)
    runs = rng.integers(2, size=(1, n)).astype(np.uint32), rng.random((1, n, 4))
    design = DesignMatrix(np.array([np.ones(n), rng.normal(size=n)]), *runs, 5)
    rows = Rows({}, 1.0 * (np.arange(n) % count), rng.uniform(0.5, 2, n))
    cuts = rng.uniform(0.2, 1, law.n_parameters).cumsum()
    return law, Batch(rows, design), np.append(rng.normal(0, 0.3, 7 * law.n_predictors), cuts)


def chances(law, batch, raw):
    """By the definition."""
    predictors, cuts = predictors_of(law, batch, raw)
    if isinstance(law, Multinomial):
        return special.softmax([0 * predictors[0], *predictors], axis=0)
    above = law.link.inverse(predictors - np.append(0, cuts)[:, None])
    return -np.diff(above, axis=0, prepend=1, append=0)


def slopes(function, raw):
    return approx_fprime(raw, function, centered=True)


@pytest.mark.compiled
@cases
def test_the_expansion_is_that_of_the_likelihood(kind, count, seed):
    law, batch, raw = problem(kind, count, seed)
    own = batch.rows.y.astype(int), np.arange(12)
    gram, score, loss, _ = law.expansion(batch, raw)
    assert_allclose(
        law.probabilities(*predictors_of(law, batch, raw)), chances(law, batch, raw), atol=1e-14
    )
    assert_allclose(loss, -2 * batch.rows.weights @ np.log(chances(law, batch, raw)[own]))
    assert_allclose(score, -slopes(lambda at: law.expansion(batch, at).loss, raw) / 2, atol=1e-6)
    assert_allclose(gram, -slopes(lambda at: law.expansion(batch, at).score, raw), atol=1e-5)

    line = np.random.default_rng(seed).normal(0, 0.2, len(raw))
    rate = slopes(lambda t: line @ law.expansion(batch, raw + t * line).gram @ line, np.zeros(1))
    assert_allclose(law.third_derivatives(batch, raw, line[None]), rate[0], rtol=1e-3, atol=1e-6)


@settings(max_examples=10)
@cases
def test_the_parts_of_the_scores_add_up(kind, count, seed):
    law, batch, raw = problem(kind, count, seed)
    parts, about = law.scores(batch, raw, 0.9 * raw), law.expansion(batch, 0.9 * raw)
    assert_allclose(parts.design.cross(parts.design, parts.information), about.gram, atol=1e-10)
    own = batch.rows.y.astype(int), np.arange(12)
    expected = slopes(lambda at: batch.rows.weights * np.log(chances(law, batch, at)[own]), raw)
    assert_allclose(parts.joined(1.0).design.to_dense().T, expected, atol=1e-6)


@settings(max_examples=10)
@cases
def test_the_log_odds_of_a_class(kind, count, seed):
    law, batch, raw = problem(kind, count, seed)
    code, against_later = seed % (count - 1), bool(seed % 3)

    def expected(at):
        each = chances(law, batch, at)
        return np.log(each[code] / (each[code + 1 :].sum(0) if against_later else 1 - each[code]))

    found, local = law.log_odds(*predictors_of(law, batch, raw), code, against_later)
    gradients = law.gradients(batch.design, np.full(12, code), local)
    assert_allclose(found, expected(raw), atol=1e-8)
    assert_allclose(gradients.to_dense().T, slopes(expected, raw), atol=1e-5)


@pytest.mark.parametrize("kind", LAWS)
def test_the_adjustment_is_firths(kind):
    """It is half the sum over classes of tr(B p'') times the slope of log p, for the chance p."""
    law, batch, raw = problem(kind, 4, 0, n=30)
    root = np.random.default_rng(0).normal(0, 0.03, (len(raw), 3))
    at, step = chances(law, batch, raw), 1e-2
    bends = sum(
        chances(law, batch, raw + step * line) + chances(law, batch, raw - step * line) - 2 * at
        for line in root.T
    )
    added = bends / step**2 * batch.rows.weights / 2
    expected = slopes(lambda near: np.sum(added * np.log(chances(law, batch, near))), raw)
    assert_allclose(law.adjustment(batch, raw, root @ root.T)[1], expected, atol=1e-7)


@pytest.mark.parametrize("kind", LAWS)
def test_a_far_row_keeps_costing_more(kind):
    law, batch, raw = problem(kind, 4, 0)
    rows = replace(
        batch.rows, y=np.maximum(batch.rows.y, 1)
    )  # only the first class gains from a fall
    for sign in -1, 1:
        sizes = 5, 15, *((5e3, 5e9) if sign < 0 or kind[1] != "cloglog" else ())
        moves = np.outer(sizes, sign * np.eye(len(raw))[0])
        far = [law.expansion(batch._replace(rows=rows), raw + move) for move in moves]
        assert all(2 * a.loss < b.loss < np.inf for a, b in pairwise(far))
        assert all(np.isfinite(each.gram).all() for each in far)


def test_cut_points_out_of_order_are_impossible():
    law, batch, raw = problem(LAWS[1], 4, 0)
    assert law.expansion(batch, np.r_[raw[:-2], 1.0, 0.5]).loss == np.inf
