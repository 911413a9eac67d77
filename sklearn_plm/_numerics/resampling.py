"""Draws that give the same results however the work is spread out."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from sklearn_plm._typing import Array

Result = TypeVar("Result")

N_FOLDS = 5
_BATCHES_PER_WORKER = 16
_GOLDEN = (np.sqrt(5) - 1) / 2


def replicate(
    draw: Callable[[np.random.Generator], Result],
    count: int,
    seed: int,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> list[Result]:
    """Call `draw` `count` times on joblib, each with a generator of its own."""
    from tqdm.auto import tqdm

    seeds = np.random.SeedSequence(seed).spawn(count)
    n_workers = effective_n_jobs(n_jobs)
    # `draw` carries the data, so it travels once for each batch.
    size = -(-count // (_BATCHES_PER_WORKER * n_workers))
    tasks = (delayed(_run)(draw, seeds[at : at + size]) for at in range(0, count, size))
    results: list[Result] = []
    with tqdm(total=count, disable=not verbose, desc="Resampling") as progress:
        for batch in _parallel(n_jobs)(tasks):
            results += batch
            progress.update(len(batch))
    return results


def even_draws(count: int, start: float = 0.5) -> Array:
    """Stand in for uniform draws. These spread evenly over any run of rows, however sorted."""
    draws = start + _GOLDEN * np.arange(count)
    return draws - np.floor(draws)


def tail_share(null_values: Array, observed: Array | float) -> Array:
    """Return the Monte Carlo p-value of each observed value, small values being the extreme ones.

    It counts the observation among the replicates, so it is never zero. NaN is never extreme.
    """
    ordered = np.sort(null_values)
    counts = np.searchsorted(ordered, observed + 1e-12 * np.abs(observed), "right")
    return np.where(np.isnan(observed), np.nan, (1 + counts) / (1 + len(ordered)))


def _parallel(n_jobs: int | None) -> Parallel:
    try:
        return Parallel(n_jobs, return_as="generator")
    except ValueError:  # this backend hands over its results only at the end
        return Parallel(n_jobs)


def _run(
    draw: Callable[[np.random.Generator], Result], seeds: Sequence[np.random.SeedSequence]
) -> list[Result]:
    return [draw(np.random.default_rng(seed)) for seed in seeds]
