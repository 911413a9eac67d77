"""A scoring step for the variances, on the restricted likelihood (Patterson and Thompson, 1971).

The score of a log variance is half the excess of its squared standardised effects over their
degrees of freedom. The step is taken in the variance itself, where a balanced design needs only
one. Arrays have an entry for each term, and then one for the outcome's scale if that is estimated.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sklearn_plm._likelihoods.mixed.marginal import Marginal
from sklearn_plm._numerics.linalg import densely, positive_inverse
from sklearn_plm._typing import Array

# Far from the maximum the observed information can vanish. Each correction leaves this share.
_LEAST_KEPT = 0.25
# In one step, the variance of a level's own estimate changes by no more than this factor.
_STRIDE = 10.0


class VarianceScore(NamedTuple):
    """The restricted likelihood about the log variances.

    Attributes
    ----------
    squares, dofs : array
        The sum of squared standardised effects or residuals, and what it is expected to be.
    counts : array
        The numbers of levels or rows.
    typical : array
        For each term, the mean of its levels' reliabilities when each is weighted by itself.
    information : array
        With the coefficients profiled out.
    across : array
        The information between each log variance and the raw coefficients.
    parts : array
        Each variance's part of the raw score's covariance, and so how much the gram falls with it.
    """

    squares: Array
    dofs: Array
    counts: Array
    typical: Array
    information: Array
    across: Array
    parts: Array

    @property
    def reliabilities(self) -> Array:
        """The share of the variance of a level's own estimate that is real."""
        return self.dofs / self.counts

    @property
    def gradient(self) -> Array:
        """The score of each log variance."""
        return (self.squares - self.dofs) / 2

    @property
    def covariance(self) -> Array:
        """That of the log variances."""
        return positive_inverse(self.information, 1e-9 * self.information.diagonal())

    def step(self, lowest: Array, highest: Array) -> Array:
        """Return each variance's relative change, within those limits."""
        ratios, shares = self.squares / self.dofs, self.reliabilities
        lowest = np.maximum(lowest, shares * np.minimum(ratios, 1) / _STRIDE - 1)
        highest = np.minimum(highest, _STRIDE * np.maximum(1 / shares, ratios))
        step, is_free = np.zeros(len(ratios)), np.ones(len(ratios), bool)
        while is_free.any():
            own = self.information[is_free]
            left = self.gradient[is_free] - own[:, ~is_free] @ step[~is_free]
            own = own[:, is_free]
            step[is_free] = positive_inverse(own, 1e-9 * own.diagonal()) @ left
            held = step.clip(lowest, highest)
            if not (excess := abs(held - step) * shares).any():
                break
            worst = excess.argmax()
            step[worst], is_free[worst] = held[worst], False
        return step


def variance_score(
    marginal: Marginal, raw: Array, inverse: Array, is_restricted: bool, cases: Array | None
) -> VarianceScore:
    """Work it out for when the coefficients reach `raw`, where `inverse` is their covariance.

    Each row stands for so many `cases`, which are None if the scale is known.
    """
    joint, change, paths = marginal.joint, marginal.change(raw), marginal.paths
    posterior, levels, p = joint.posterior, joint.levels, joint.n_raw
    covariance = marginal.covariance(inverse) if is_restricted else marginal.inverse
    k, count = len(levels.values), len(levels.counts)
    information, across = np.zeros((count, count)), np.zeros((count, len(change)))

    # The expected information is half the squared norm of each block of I − Var(effects | rows).
    grams = [densely(each.T @ each) for each in joint.responses]
    products = [covariance @ gram for gram in grams]
    learned = np.eye(k)[..., None] - posterior.covariances
    lost = levels.forms(joint.responses, covariance)
    information[:k, :k] = (learned * (learned - 2 * lost)).sum(2)
    information[:k, :k] += [[np.vdot(one, other.T) for one in products] for other in products]
    means, (drifts, drift) = marginal.means(change), marginal.drifts()
    squares = list((means * (means + 2 * drifts)).sum(1))
    dofs = list((learned - lost).diagonal().sum(0))
    parts = [paths.T @ gram @ paths for gram in grams]
    for j, response in enumerate(joint.responses):
        bends = zip(posterior.loadings[:, j], joint.totals[k:], strict=True)
        rest = sum((loading @ total for loading, total in bends), np.zeros(len(change)))
        across[j], squares[j] = means[j] @ response - rest / 2, squares[j] + rest @ change

    if levels.others:
        units, effects = np.sqrt(joint.priors), (joint.coef + change)[p:]
        explained = np.eye(len(units)) - units * covariance[p:, p:] * units[:, None]
        firsts = [span.start for span in levels.spans]
        information[k:, k:] = np.add.reduceat(np.add.reduceat(explained**2, firsts), firsts, 1)
        shared = np.array([(each[p:] * covariance[p:]).sum(1) for each in products]) * joint.priors
        information[:k, k:] = np.add.reduceat(shared, firsts, 1)
        information[k:, :k] = information[:k, k:].T
        squares += list(np.add.reduceat(joint.priors * effects * (effects + 2 * drift[p:]), firsts))
        dofs += list(np.add.reduceat(explained.diagonal(), firsts))
        for j, span in enumerate(levels.spans, k):
            across[j, p:][span] = -(joint.priors * effects)[span]
            parts.append(paths[p:][span].T * joint.priors[span] @ paths[p:][span])

    counts, across = levels.counts.astype(float), across @ paths
    sums = np.maximum(squares, 0), np.maximum(dofs, 1e-10 * counts)
    information /= 2
    information[np.diag_indices(count)] = np.maximum(
        information.diagonal(), sums[1] ** 2 / counts / 4
    )
    typical = np.minimum(2 * information.diagonal() / sums[1], 1)
    score = VarianceScore(*sums, counts, typical, information, across, np.array(parts))
    if cases is not None:
        fitted = float(np.vdot(covariance, joint.gram)) - sum(each.trace() for each in products)
        score = _with_scale(score, marginal, change, fitted, inverse * is_restricted, cases)
    return score if joint.integrand.family.is_quadratic else _observed(score, marginal, inverse)


def _with_scale(
    score: VarianceScore,
    marginal: Marginal,
    change: Array,
    fitted: float,
    inverse: Array,
    cases: Array,
) -> VarianceScore:
    """Add the scale, which equates two sums: of the squared scores, and of their variances.

    Multiplying it and all the variances alike changes no fitted value, which gives its information.
    The joint coefficients take `fitted` degrees of freedom from the rows themselves.
    """
    joint, n = marginal.joint, float(cases.sum())
    posterior, priors = joint.posterior, np.maximum(joint.integrand.weights, 1e-300)
    squares = np.square(marginal.residuals(change)) @ (1 / priors)
    whole = posterior.weights @ (cases / priors)
    own = marginal.gram - score.parts.sum(0)
    left = whole * (1 - fitted / n) - posterior.score_variances @ (1 / priors)
    dof = max(n - score.dofs.sum() - np.vdot(inverse, marginal.gram), 1e-3)
    information = np.pad(score.information, (0, 1))
    information[-1, :-1] = information[:-1, -1] = score.dofs / 2 - score.information.sum(0)
    information[-1, -1] = dof / 2 - information[-1].sum()
    return VarianceScore(
        np.append(score.squares, dof * squares / max(left, 1e-3 * whole / n)),
        np.append(score.dofs, dof),
        np.append(score.counts, n),
        score.typical,
        information,
        np.vstack([score.across, -score.across.sum(0)]),
        np.concatenate([score.parts, own[None]]),
    )


def _observed(score: VarianceScore, marginal: Marginal, inverse: Array) -> VarianceScore:
    """Allow for a posterior that is not normal, and for coefficients that grow with a variance."""
    posterior, expected = marginal.joint.posterior, score.information
    squares, variances = posterior.means**2, posterior.covariances.diagonal().T
    k, learned = len(squares), 1 - variances
    observed = (squares + variances - 0.5 - posterior.square_variances / 4).sum(1)
    normal = (squares.sum(1) / learned.sum(1) - 0.5) * np.square(learned).sum(1)
    factors = np.ones(len(expected))
    factors[:k] = (1 + (observed - normal) / expected.diagonal()[:k]).clip(
        _LEAST_KEPT, 1 / _LEAST_KEPT
    )
    score = score._replace(information=expected * np.sqrt(np.outer(factors, factors)))

    taken = score.across @ inverse @ score.across.T
    kept = min((1 - _LEAST_KEPT) / max(np.vdot(score.covariance, taken), 1e-300), 1.0)
    return score._replace(
        information=score.information - kept * taken, across=np.sqrt(kept) * score.across
    )
