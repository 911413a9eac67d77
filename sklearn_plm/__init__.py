"""Partially linear models and model checks, as scikit-learn estimators."""
