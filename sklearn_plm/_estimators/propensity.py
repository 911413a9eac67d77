"""The fitted model for whether an outcome is observed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from sklearn_plm._data.encoder import Encoder
from sklearn_plm._terms.layout import Layout
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class Propensity:
    """A logistic model's raw `coef`, or else the user's classifier as fitted to each fold."""

    layout: Layout
    coef: Array | None = None
    classifiers: tuple[Any, ...] = ()
    encoder: Encoder | None = None

    def predict(self, features: Mapping[str, Array], size: int) -> Array:
        """Return each row's chance of an observed outcome."""
        if self.coef is not None:
            return special.expit(self.layout.predictor(features, size, self.coef))
        if not size:
            return np.empty(0)
        X = linear_columns(self.layout, features, size)
        return np.mean([each.predict_proba(X) @ each.classes_ for each in self.classifiers], axis=0)


def linear_columns(layout: Layout, features: Mapping[str, Array], size: int) -> pd.DataFrame:
    """Return what a classifier sees: the linear columns under their names, and not centred."""
    slopes, centres = layout.slope_map()
    columns = layout.design(features, size).times(slopes).dense.T + centres
    return pd.DataFrame(columns, columns=layout.names)
