"""The outcomes that the bootstrap draws."""

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier

from sklearn_plm._estimators.checks.bootstrap import Resampler
from sklearn_plm._estimators.checks.subject import Data


def test_a_learners_shrinkage_is_undone_before_drawing():
    rng = np.random.default_rng(0)
    X = rng.choice([-1.0, 1.0], (3_000, 1))
    y = rng.random(len(X)) < 0.5 + 0.3 * X[:, 0]
    model = GradientBoostingClassifier(n_estimators=12, max_depth=1).fit(X, y)
    null = Resampler.of(model, Data(X, y), None, None, False).null
    gap = y[X[:, 0] > 0].mean() - y[X[:, 0] < 0].mean()
    assert np.ptp(model.predict_proba(X)[:, 1]) < 0.75 * gap
    assert 0.85 * gap < np.ptp(null.mean) < gap
