"""Independent replicates on joblib, with the same results however they are spread out."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from sklearn_plm._numerics.typing import Array

Result = TypeVar("Result")

_BATCHES_PER_WORKER = 16


def replicate(
    draw: Callable[[np.random.Generator], Result],
    count: int,
    seed: int,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> list[Result]:
    """Call `draw` `count` times, each with a generator of its own."""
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
