"""What each term adds to each row's predictor."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from sklearn_plm._estimators.state import Features, FittedState
from sklearn_plm._inference.fit import Fit
from sklearn_plm._terms.part import Part
from sklearn_plm._typing import Array


def parts_by_label(state: FittedState) -> dict[str, Part]:
    """Split the model into its intercept, its terms and its offsets."""
    layout, terms = state.fit.layout, defaultdict(list)
    for linear in layout.linear:
        terms[linear.label].append(linear)
    parts = {"Intercept": Part.of(layout, [], with_intercept=True)} if layout.has_intercept else {}
    parts |= {label: Part.of(layout, own) for label, own in terms.items()}
    parts |= {term.label: Part.of(layout, [term]) for term in layout.penalised}
    parts |= {term.label: Part.of(layout, [term]) for term in layout.random}
    for key in layout.offsets:
        parts[f"offset({state.encoder.factor(key).name})"] = Part.of(layout, [], [key])
    return parts


def contributions(parts: list[Part], fit: Fit, features: Features, size: int) -> Array:
    """Return a column for each part. The linear columns' centres go back into their own terms."""
    result = np.empty((len(parts), size))
    for row, part in zip(result, parts, strict=True):
        coef, centres = fit.raw_coef[part.columns], part.layout.centres
        row[:] = part.layout.predictor(features, size, coef) + centres @ coef[: len(centres)]
    if fit.layout.has_intercept:
        result[0] -= fit.layout.centres @ fit.raw_coef[: len(fit.layout.centres)]
    return result.T
