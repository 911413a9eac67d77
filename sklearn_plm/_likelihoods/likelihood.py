"""What the solver needs from the outcome's law."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from sklearn_plm._likelihoods.links import LINKS, RATIO_NAMES, Link
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array

# Below this leverage, the curvature of Firth's adjustment is not worth its cross-products.
SLIGHT_LEVERAGE = 0.05
# A predictor that moves less than this stands still.
STILL = 1e-3


class Batch(NamedTuple):
    """A chunk of rows with its design matrix, and its offset if the model has one."""

    rows: Rows
    design: DesignMatrix
    offset: Array | None = None

    def predictor(self, raw: Array) -> Array:
        """Return the linear predictor for the raw coefficients `raw`."""
        predictor = self.design.dot(raw)
        if self.offset is not None:
            predictor += self.offset
        return predictor


class Expansion(NamedTuple):
    """The loss to second order: a step s makes it ``loss − 2 s'score + s'gram s``.

    Attributes
    ----------
    gram, score : array
        The information and the score.
    loss : float
        −2 log likelihood at scale one, up to a constant.
    moments : array
        With s a case's prior weight, r its score and w its information at weight one:
        Σ s r², Σ s² r², Σ s w and Σ s² w². The scale of information comes from these.
    """

    gram: Array
    score: Array
    loss: float
    moments: Array

    def moved(self, step: Array, is_quadratic: bool = False) -> Expansion:
        """Return the expansion a short `step` away. A quadratic loss is its sum of squares."""
        pull = self.gram @ step
        change, moments = float(step @ (pull - 2 * self.score)), self.moments.copy()
        if is_quadratic and moments[0] > 0:
            moments[:2] *= max(1 + change / moments[0], 0.0)
        return Expansion(self.gram, self.score - pull, self.loss + change, moments)


class ShapeParameter(NamedTuple):
    """A parameter on a scale where a step of one is large, with the limits of the search for it."""

    value: float
    lowest: float
    highest: float


class Revision(NamedTuple):
    """A law with new variances, and what they add to the raw score.

    `length` and `reach` are as in `Step`. The coefficients take the share `pace` of their step.
    """

    likelihood: Likelihood
    tilt: Array
    length: float
    reach: float
    pace: float


class Scores(NamedTuple):
    """All that a sandwich needs from a chunk of rows, with their prior weights included.

    An outcome that informs several directions is split into uncorrelated parts. All the rows then
    come once for each part, but a part with no information may be totalled within clusters.

    Attributes
    ----------
    score, information : array
        The derivative of the log likelihood along the row of `design`, and its fall.
    gain : array
        The derivative of `score` by the outcome, with one entry for each outcome.
    """

    rows: Rows
    design: DesignMatrix
    score: Array
    information: Array
    gain: Array

    def joined(self, inflation: Array | float) -> Scores:
        """Add up each outcome's parts, times `inflation`, into one row whose score is one."""
        size = len(self.gain)
        design = self.design.scaled(self.score * inflation).folded(len(self.rows) // size)
        return Scores(self.rows.take(slice(size)), design, np.ones(size), np.ones(size), self.gain)


@dataclass(frozen=True)
class Likelihood(ABC):
    """The law of an outcome, given one or several predictors and any parameters of its own.

    Raw coefficients are those of each predictor in turn, followed by the parameters.

    Attributes
    ----------
    name : str
        What ``family=`` and the summary call it.
    outcome : str
        What its outcomes are, for messages.
    has_classes : bool
        Whether they are labels, which reach the likelihood as codes.
    has_scale : bool
        Whether the law has a scale, which is estimated from the residuals.
    may_overdisperse : bool
        Whether data often vary more than the law allows, so that a scale is estimated anyway.
    has_variances : bool
        Whether it has random effects, which tie all the rows into one batch, and can be `revised`.
    is_jeffreys : bool
        Whether the `adjustment` is the slope of half the information's log determinant.
    is_newton, is_quadratic : bool
        Whether `Expansion.gram` is the loss's own curvature, and whether that is constant.
    """

    name: ClassVar[str]
    outcome: ClassVar[str] = "a number"
    has_classes: ClassVar[bool] = False
    has_scale: ClassVar[bool] = False
    may_overdisperse: ClassVar[bool] = False
    has_variances: ClassVar[bool] = False
    is_jeffreys: ClassVar[bool] = True

    @property
    def link(self) -> Link:
        """The link between the mean, or whatever else is predicted, and the predictor."""
        return LINKS["identity"]

    @property
    def ratio_name(self) -> str | None:
        """What the exponential of a slope is, if anything."""
        return RATIO_NAMES.get(self.link.name)

    @property
    def predictor_labels(self) -> tuple[Any, ...]:
        """The class that each predictor is for, if there are several."""
        return ()

    @property
    def n_predictors(self) -> int:
        """The number of predictors, each of which has every term."""
        return 1

    @property
    def n_parameters(self) -> int:
        """The number of parameters that all rows share, such as cut points."""
        return 0

    @property
    def reported_shape(self) -> dict[str, float]:
        """The numbers that pick the law from its family, by the names that users know."""
        return {}

    @property
    def is_newton(self) -> bool:
        return False

    @property
    def is_quadratic(self) -> bool:
        return False

    @property
    def known_scale(self) -> float | None:
        """The scale, if it is among the `free_shape` and not left to the residuals."""
        return None

    @property
    def free_shape(self) -> list[ShapeParameter]:
        """The dispersion-like parameters that stage one estimates between its steps."""
        return []

    def with_shape(self, values: Array) -> Self:
        """Return the law that has those `values` for its `free_shape`."""
        return self

    def misfits(self, shapes: Array, rows: Rows, predictor: Array) -> Array:
        """Return −2 log likelihood under each row of `shapes`, up to terms that they share."""
        raise NotImplementedError

    def revised(
        self, batch: Batch, raw: Array, change: Array, inverse: Array, length: float
    ) -> Revision | None:
        """Move any variances along with a `change` of `length` standard errors, if that is safe."""
        raise NotImplementedError

    def for_solver(self, mean_outcome: float, mean_precision: float, is_plain: bool) -> Self:
        """Return the law in the solver's units. A fit `is_plain` with no adjustment or stand-in."""
        return self

    def concluded(self, deviance: float, n: float) -> Self:
        """Return the law with any parameter that follows from a finished fit to `n` rows."""
        return self

    def for_users(self) -> tuple[Self, float]:
        """Leave the solver's units, and return what multiplies the scale and the deviance."""
        return self, 1.0

    def on(self, rows: Rows) -> Any:
        """Return what has this law's methods for outcomes of the `rows`' precisions."""
        return self

    def reported_constants(self) -> tuple[list[str], Array]:
        """Name a predictor's constants in tables, and map the intercepts and parameters to all."""
        count = self.n_predictors
        return ["Intercept"], np.eye(count, count + self.n_parameters)

    def is_impossible(self, y: Array) -> Array | bool:
        """Flag the outcomes that the law cannot give."""
        return False

    def start(self, mean_outcome: float) -> Array:
        """Return each predictor's intercept and then the parameters, for a model with no terms."""
        return np.zeros(self.n_predictors + self.n_parameters)

    def level_of_offsets(self, offsets: Partitions[Any]) -> float:
        """Return what those intercepts lose to offsets, given each chunk's beside its weights."""
        total, weight = offsets.sum(lambda pair: (pair[0] @ pair[1], pair[1].sum()))
        return total / weight

    def information(self, mean_outcome: float) -> Array | float:
        """Return about how much one row tells of each predictor, in that model."""
        return 1.0

    def constants(self, y: Array, weights: Array) -> Array:
        """Return the sums that turn the loss into the deviance, and into the likelihood."""
        return np.zeros(2)

    def minus_twice_log_likelihood(self, loss: float, constant: float, n: float) -> float:
        """Convert the loss, given the second of the `constants` and the number of rows."""
        return loss + constant

    @abstractmethod
    def expansion(self, batch: Batch, raw: Array) -> Expansion:
        """Expand the rows' loss about `raw`. With several predictors, `expansion_of` helps."""

    def scores(self, batch: Batch, raw: Array, about: Array | None = None) -> Scores:
        """Return the scores at `raw`, with the information there or at the coefficients `about`."""
        raise ValueError(f'A {self.name} outcome has no sandwich. Use cov_type="model".')

    def first_expansion(self, batch: Batch, null: Array) -> Expansion:
        """Return sums whose scoring step, from the `null` fit with no terms, is a good start."""
        return self.expansion(batch, null)

    def adjustment(self, batch: Batch, raw: Array, inverse: Array) -> tuple[Any, Array]:
        """Return what Firth's adjustment adds to the gram, if anything, and to the score."""
        raise ValueError(f"bias_reduction is not available for a {self.name} outcome.")

    def third_derivatives(self, batch: Batch, raw: Array, lines: Array) -> Array:
        """Return the rate at which the information along each of `lines` grows along it."""
        return np.zeros(len(lines))

    def escape(self, batch: Batch, raw: Array, step: Array) -> Array:
        """Judge a scoring step for `find_separation`, by two counts of rows.

        The first is of those that it would carry at least half-way to a perfect fit, to first
        order. The second is of those that would lose by going on along it for ever.
        """
        return np.zeros(2)


def predictors_of(likelihood: Likelihood, batch: Batch, raw: Array) -> tuple[Array, Array]:
    """Return a row for each predictor, and the likelihood's own parameters."""
    stop = len(raw) - likelihood.n_parameters
    each = raw[:stop].reshape(likelihood.n_predictors, -1)
    return np.array([batch.predictor(own) for own in each]), raw[stop:]


def expansion_of(
    likelihood: Likelihood, batch: Batch, loss: float, scores: Array, information: Array
) -> Expansion:
    """Sum the rows' derivatives by the m predictors and parameters, which carry their weights.

    `scores` has the shape (m, n_rows), and `information` the shape (m, m, n_rows).
    """
    constant = DesignMatrix.from_dense(np.ones((1, len(batch.rows))))
    designs = [batch.design] * likelihood.n_predictors + [constant] * likelihood.n_parameters
    blocks: list[list[Array]] = []
    for i, left in enumerate(designs):
        later = [left.cross(designs[j], information[i, j]) for j in range(i, len(designs))]
        blocks.append([row[i].T for row in blocks] + later)
    score = [design.project(own[None])[0] for design, own in zip(designs, scores, strict=True)]
    count = likelihood.n_predictors
    moments = moments_of(batch.rows, scores[:count], information.diagonal().T[:count])
    return Expansion(np.block(blocks), np.concatenate(score), loss, moments)


def moments_of(rows: Rows, scores: Array, information: Array) -> Array:
    """Return `Expansion.moments`, from a row of scores and of information for each predictor."""
    squares, total = (scores * scores).sum(0), information.sum(0)
    per_weight = squares / np.where(rows.weights > 0, rows.weights, 1)
    return np.sum([per_weight, squares / rows.cases, total, total**2 / rows.cases], axis=1)
