"""Tests of a model's fit, on arrays."""
