"""Warnings and errors that sklearn_plm raises."""

__all__ = [
    "CollinearityWarning",
    "ExtrapolationWarning",
    "ModelRejectedError",
    "ModelRejectedWarning",
    "PositivityWarning",
    "SeparationWarning",
]


class SeparationWarning(UserWarning):
    """Some terms predict the outcome perfectly, so their coefficients have no finite estimate."""


class CollinearityWarning(UserWarning):
    """Some columns are determined by the others, so their coefficients cannot be told apart."""


class ExtrapolationWarning(UserWarning):
    """A smooth was evaluated far outside the range on which it was fitted."""


class PositivityWarning(UserWarning):
    """Some rows have almost no chance of an observed outcome, so their weights are unreliable."""


class ModelRejectedWarning(UserWarning):
    """A test with ``on_reject="warn"`` rejected the model."""


class ModelRejectedError(ValueError):
    """A test with ``on_reject="raise"`` rejected the model."""
