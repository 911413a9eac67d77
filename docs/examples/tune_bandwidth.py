"""Choose a kernel bandwidth by cross-validation, with each test as a scorer beside log loss."""

import pandas as pd
from sklearn.model_selection import GridSearchCV

from sklearn_plm import (
    DataDrivenScoreTest,
    PartiallyLinearLogisticRegressor,
    ResidualIndependenceTest,
)
from sklearn_plm.datasets import make_logistic

data = make_logistic(2000, random_state=0)  # logit p = x1 - x2 + sin(2 pi w)
model = PartiallyLinearLogisticRegressor("y ~ x1 + x2 + s(w)", backend="kernel")
bandwidths = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5]
scorers = {
    "log loss": "neg_log_loss",
    "residual test": ResidualIndependenceTest(),
    "score test": DataDrivenScoreTest(),
}
search = GridSearchCV(model, {"bandwidth": bandwidths}, scoring=scorers, refit=False)
search.fit(data, data["y"])

scores = pd.DataFrame(
    {name: search.cv_results_[f"mean_test_{name}"] for name in scorers},
    pd.Index(bandwidths, name="bandwidth"),
)
print(scores.round(3))
print(f"\nBest bandwidth:\n{scores.idxmax().to_string()}")
