import numpy as np

from sklearn_plm import PartiallyLinearRegressor
from sklearn_plm.datasets import load_heart
from sklearn_plm.plot import CoefficientDisplay, ResidualDisplay, SmoothDisplay


def test_displays_draw_a_model_with_multiple_imputation():
    data = load_heart()
    data["age"] = data.age.mask(np.arange(len(data)) % 4 == 0)
    model = PartiallyLinearRegressor("thalach ~ sex + s(age)", missing="multiple", n_imputations=5)
    for display in (
        CoefficientDisplay.from_estimator(model.fit(data)),
        SmoothDisplay.from_estimator(model, data),
        ResidualDisplay.from_estimator(model, data),
    ):
        assert display.figure_.axes[0].has_data()
