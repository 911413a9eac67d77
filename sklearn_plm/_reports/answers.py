"""Answers that say so when the data cannot give them."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from itertools import compress, islice
from typing import Any

import numpy as np
import pandas as pd

from sklearn_plm._inference.contrasts import Contrasts
from sklearn_plm._inference.fit import Fit
from sklearn_plm._reports import tables
from sklearn_plm._reports.facts import Facts
from sklearn_plm._reports.summary import quoted
from sklearn_plm._typing import Array
from sklearn_plm.exceptions import CollinearityWarning, SeparationWarning

_MOST_NAMED = 4


def answers(
    labels: Sequence[Any],
    estimates: Array,
    contrasts: Contrasts,
    facts: Facts,
    confidence_level: float,
    is_infinite: Array,
) -> pd.DataFrame:
    """Return `tables.wald`, with NaN or infinity and a warning where there is no answer."""
    is_known = contrasts.is_estimable
    errors = np.where(is_infinite, np.inf, contrasts.errors)
    estimates, errors = np.where(is_known, [estimates, errors], np.nan)
    warn_of_gaps(contrasts.fit, facts, labels, estimates, errors)
    return tables.wald(labels, estimates, contrasts, confidence_level, errors)


def warn_of_gaps(
    fit: Fit, facts: Facts, labels: Iterable[Any] | str, estimates: Array, errors: Array
) -> None:
    """Give the cause of each estimate or error that is not finite. One label may serve for all."""

    def named(flags: Array) -> str:
        if isinstance(labels, str):
            return f"{np.count_nonzero(flags):,} of the {labels}"
        found = [repr(label) for label in islice(compress(labels, flags), _MOST_NAMED)]
        return ", ".join(found) + ", ..." * bool(flags.sum() > _MOST_NAMED)

    found: list[tuple[str, type[Warning]]] = []
    if (is_lost := np.isnan(estimates)).any():
        found.append((undetermined(fit, named(is_lost)), CollinearityWarning))
    if (flags := np.isinf(errors)).any():
        cause = quoted(fit.separating) or "the intercept"
        message = (
            f"There is no interval for {named(flags)}, because {cause} can predict the outcome "
            "perfectly. bias_reduction=True gives one."
        )
        found.append((message, SeparationWarning))
    if (flags := np.isnan(errors) & ~is_lost).any():
        message = (
            f"There is no standard error for {named(flags)}: a single "
            f"{'group' if facts.n_groups else 'row'} determines each, so no residual shows its "
            "variance."
        )
        found.append((message, UserWarning))
    for message, category in found:
        warnings.warn(message, category, stacklevel=5)


def undetermined(fit: Fit, subject: str) -> str:
    """Say why the data do not determine the `subject`."""
    names = [name for name in compress(fit.names, fit.aliasing.involved) if name != "Intercept"]
    cause = quoted([*names, *fit.aliasing.curves]) or "the intercept"
    return (
        f"The fitted rows do not determine {subject}. The cause is in {cause}: a level or a "
        "combination of levels that had no rows, or collinear terms."
    )
