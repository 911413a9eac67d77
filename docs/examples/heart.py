"""Fit a partially linear logistic model, find what is wrong with it, and repair it."""

from sklearn_plm import PartiallyLinearLogisticRegressor, ResidualIndependenceTest
from sklearn_plm.datasets import load_heart

heart = load_heart()
formula = "target ~ age + C(sex) + chol + s(thalach)"

model = PartiallyLinearLogisticRegressor(formula).fit(heart)
print(model.summary())  # odds ratios, adjusted for a curve in the highest heart rate
print(model.smooth_odds_ratios("thalach", at=[110, 130, 170, 190], reference=150))

check = ResidualIndependenceTest(model).fit(heart)
print(check.summary())  # rejects, and points at age:thalach

repaired = PartiallyLinearLogisticRegressor(formula + " + age:thalach").fit(heart)
print(repaired.odds_ratios())
print(ResidualIndependenceTest(repaired).fit(heart).summary())  # no longer rejects
