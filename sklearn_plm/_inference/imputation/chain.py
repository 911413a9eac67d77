"""A Markov chain over the gaps, whose draws agree with the model for the outcome.

A sweep draws that model's coefficients. Then it redraws each covariate's gaps in proportion to
f(covariate | the others) f(outcome | all covariates). Missing outcomes tell nothing about either
law, so they are drawn last.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from sklearn_plm._inference.imputation.covariates import CovariateLaw, blocks
from sklearn_plm._inference.imputation.outcome import OutcomeLaw, OutcomePosterior
from sklearn_plm._inference.imputation.variable import Variable
from sklearn_plm._numerics.resampling import replicate
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._numerics.threads import single_threaded_blas
from sklearn_plm._typing import Array

# For each variable, the donor whose value each row holds.
Sources = Mapping[str, Array]

# Donors to try for a gap. A class says little about any covariate, but a number may pin one down.
_PROPOSALS_FOR_CLASSES, _PROPOSALS_FOR_NUMBERS = 6, 24
# Imputations from one chain. The number is fixed, so that the workers do not change the draws.
_PER_CHAIN = 5
# The most correlation to leave between imputations, and the bounds on the sweeps that it takes.
_CORRELATION, _FEWEST_SWEEPS, _MOST_SWEEPS = 0.05, 3, 30
# Rounds of that many sweeps before any draw is kept. Each chooses the smoothing anew.
_WARM_UP = 6


class Imputation(NamedTuple):
    """The donors for each variable's gaps, and the missing outcomes."""

    donors: dict[str, Array]
    outcomes: Array


class Outcome(NamedTuple):
    """The outcomes, and the model for them.

    Attributes
    ----------
    y, observed : array
        As in `Rows`.
    features : callable
        Gives the model's, for rows that are put together from `Sources`.
    fit : callable
        Fits it to completed rows.
    """

    y: Array
    observed: Array
    features: Callable[[Sources], Mapping[str, Array]]
    fit: Callable[[Rows], OutcomePosterior]
    has_classes: bool

    def rows(self, sources: Sources, weights: Array) -> Rows:
        """Return the completed rows that have an outcome."""
        seen = np.flatnonzero(self.observed)
        return Rows(self.features(_take(sources, seen)), self.y[seen], weights[seen])


class _State(NamedTuple):
    sources: Sources
    covariates: Mapping[str, CovariateLaw]
    posterior: OutcomePosterior | None = None
    drawn: OutcomeLaw | None = None


@dataclass(frozen=True)
class Imputer:
    """Rows with gaps. With no `outcome`, the covariates are drawn from each other alone."""

    variables: Mapping[str, Variable]
    weights: Array
    outcome: Outcome | None

    def run(self, sources: Sources, count: int, seed: int, n_jobs: int | None) -> list[Imputation]:
        """Warm one chain up from `sources`, and branch off as many as `count` imputations need."""
        laws = {
            name: CovariateLaw.start(variable, self._others(name), self._weights.sum())
            for name, variable in self.variables.items()
            if len(variable.gaps)
        }
        state, rng = _State(sources, laws), np.random.default_rng(seed)
        for _ in range(_WARM_UP if laws else 1):
            if self.outcome:
                rows = self.outcome.rows(state.sources, self.weights)
                state = state._replace(posterior=self.outcome.fit(rows))
            state = self._advance(state, rng)
        chains = replicate(partial(self._chain, state), -(-count // _PER_CHAIN), seed, n_jobs)
        return [imputation for chain in chains for imputation in chain][:count]

    def _chain(self, state: _State, rng: np.random.Generator) -> list[Imputation]:
        found = []
        with single_threaded_blas():
            for _ in range(_PER_CHAIN):
                state, outcomes = self._advance(state, rng), np.empty(0)
                donors = {n: state.sources[n][self.variables[n].gaps] for n in state.covariates}
                if state.drawn and self.outcome and not self.outcome.observed.all():
                    lacking = np.flatnonzero(~self.outcome.observed)
                    features = self.outcome.features(_take(state.sources, lacking))
                    outcomes = state.drawn.draw(features, len(lacking), rng)
                found.append(Imputation(donors, outcomes))
        return found

    def _advance(self, state: _State, rng: np.random.Generator) -> _State:
        """Sweep until the gaps are about independent of what they were."""
        sources, laws = dict(state.sources), dict(state.covariates)
        posterior, drawn = state.posterior, None
        columns = {name: each.predictors(sources[name]) for name, each in self.variables.items()}
        for sweep in range(self._n_sweeps if laws else 1):
            if self.outcome and posterior and (laws or not state.drawn):
                posterior = posterior.stepped(self.outcome.rows(sources, self.weights))
            drawn = posterior.draw(rng) if posterior else None
            for name, law in laws.items():
                others = (own for other, own in columns.items() if other != name)
                z, variable = np.vstack([np.empty((0, len(self.weights))), *others]), law.variable
                sample = law.sample(sources[name], z, self._weights)
                laws[name] = law = law.stepped(*sample) if sweep else law.fitted(*sample)
                propose = partial(law.propose, law.draw(*sample, rng))
                sources[name] = self._redrawn(name, sources, propose, z, drawn, rng)
                columns[name] = variable.predictors(sources[name])
        return _State(sources, laws, posterior, drawn)

    def _redrawn(
        self,
        name: str,
        sources: Sources,
        propose: Callable[[Array, int, np.random.Generator], Array],
        z: Array,
        drawn: OutcomeLaw | None,
        rng: np.random.Generator,
    ) -> Array:
        """Choose between each gap's donor and some new ones, by the outcome's density.

        With the old one among them, this leaves the target exactly as it is (Andrieu, Doucet and
        Holenstein, 2010). Unlike rejection, it needs no bound and never fails.
        """
        redrawn, every = sources[name].copy(), self.variables[name].gaps
        has_numbers = self.outcome and not self.outcome.has_classes
        count = _PROPOSALS_FOR_NUMBERS if has_numbers else _PROPOSALS_FOR_CLASSES
        for block in blocks(len(every)):
            gaps = every[block]
            donors = np.vstack([redrawn[gaps], propose(z[:, gaps], count, rng)])
            logs, rows = rng.gumbel(size=donors.shape), np.tile(gaps, len(donors))
            if drawn and self.outcome:
                features = self.outcome.features({**_take(sources, rows), name: donors.ravel()})
                densities = drawn.log_density(features, self.outcome.y[rows]).reshape(logs.shape)
                logs += np.where(self.outcome.observed[gaps], densities, 0.0)
            redrawn[gaps] = donors[logs.argmax(0), np.arange(len(gaps))]
        return redrawn

    def _others(self, name: str) -> list[Variable]:
        return [variable for other, variable in self.variables.items() if other != name]

    @cached_property
    def _weights(self) -> Array:
        """The weights, scaled to sum to Kish's effective size."""
        return self.weights * (self.weights.sum() / (self.weights @ self.weights))

    @cached_property
    def _n_sweeps(self) -> int:
        """A sweep forgets the share of the information that is observed (Schafer, 1997)."""
        gaps = np.concatenate([variable.gaps for variable in self.variables.values()])
        share = len(np.unique(gaps)) / (len(self.weights) + 1)
        needed = np.ceil(np.log(_CORRELATION) / np.log(share))
        return int(np.clip(needed, _FEWEST_SWEEPS, _MOST_SWEEPS))


def _take(sources: Sources, rows: Array) -> dict[str, Array]:
    return {name: own[rows] for name, own in sources.items()}
