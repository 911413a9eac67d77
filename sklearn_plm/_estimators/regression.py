"""What the models of a continuous outcome or a count share."""

from typing import Any

from sklearn.base import RegressorMixin

from sklearn_plm._estimators import state
from sklearn_plm._estimators.reporting import ReportingModel
from sklearn_plm._inference.fit import Fit
from sklearn_plm._typing import Array


class RegressionModel(RegressorMixin, ReportingModel):
    """Predicts the mean, and reports the scale."""

    score = ReportingModel.score

    def predict(self, X: Any) -> Array:
        """Return the expected outcome.

        Parameters
        ----------
        X : array or frame
            The covariates. A Dask collection gives a lazy Dask array.

        Returns
        -------
        ndarray of shape (n_samples,)
            With ``missing="drop"``, NaN for a row that lacks a covariate.
        """
        return self._fitted.for_each_row(X, state.mean)

    def _publish(self, fit: Fit, classes: Any) -> None:
        super()._publish(fit, classes)
        self.scale_ = float(fit.scale)
        for name, value in fit.likelihood.reported_shape.items():
            setattr(self, f"{name}_", float(value))
