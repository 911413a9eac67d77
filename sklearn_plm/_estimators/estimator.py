"""scikit-learn's conventions, which the models and the tests follow alike."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from sklearn_plm._estimators.pickling import PlainPickle


class Estimator(PlainPickle, BaseEstimator):
    """Keeps parameters, and records the columns of X."""

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments untouched."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _start_afresh(self, columns: tuple[str, ...], is_named: bool) -> None:
        """Forget any earlier fit, once a new one on `columns` has succeeded."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.n_features_in_ = len(columns)
        if is_named:
            self.feature_names_in_ = np.array(columns, dtype=object)
