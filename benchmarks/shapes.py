"""Problems to time: the speed design, and variations on it that nothing was tuned to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from sklearn_plm import PartiallyLinearLogisticRegressor

SHAPES = [
    "speed",
    "50 linear columns",
    "factor of 200 levels",
    "10 smooths",
    "joint smooth",
    "skewed W",
    "tied W",
    "rare events",
    "weights",
    "text categories",
    "float32",
    "column-major",
]


@dataclass
class Shape:
    """`frame` holds x0, ..., g0, ..., w0, ... and y. `numbers` has dummies for the factors."""

    frame: pd.DataFrame
    numbers: np.ndarray
    p: np.ndarray
    weights: np.ndarray | None
    is_joint: bool

    def named(self, letter):
        return [name for name in self.frame if name.startswith(letter)]

    @property
    def smooths(self):
        return [self.named("w")] if self.is_joint else [[name] for name in self.named("w")]

    @property
    def formula(self):
        smooths = [f"s({', '.join(names)})" for names in self.smooths]
        return "y ~ " + " + ".join(self.named("x") + self.named("g") + smooths)

    @property
    def X(self):
        return self.frame if self.named("g") else self.numbers

    @property
    def y(self):
        return self.frame.y.to_numpy()

    def model(self):
        if self.named("g"):
            return PartiallyLinearLogisticRegressor(self.formula)
        positions = list(range(-len(self.named("w")), 0))
        features = [tuple(positions)] if self.is_joint else positions
        return PartiallyLinearLogisticRegressor(smooth_features=features)

    def error(self, fitted):
        return float(np.sqrt(np.mean((fitted - self.p) ** 2)))


def make_shape(name, n, sample=0):
    rng = np.random.default_rng([n, SHAPES.index(name), sample])
    x = rng.standard_normal((n, 50 if name == "50 linear columns" else 5))
    w = rng.random((n, 10 if name == "10 smooths" else 2))
    if name == "tied W":
        w = np.round(25 * w) / 25
    eta = x[:, :5] @ [1, -1, 0.5, 0, 0.25] + 2 * (w[:, 0] - 0.5) ** 2 + np.sin(2 * np.pi * w[:, 1])
    eta += 0.3 * np.cos(4 * w[:, 2::2]).sum(1) - 5 * (name == "rare events")
    if name == "joint smooth":
        eta += np.sin(3 * w[:, 0]) * (w[:, 1] - 0.5)
    if name == "skewed W":
        w = -np.log1p(-w)

    # Small samples get fewer levels, so that each has about thirty rows.
    levels = {"factor of 200 levels": [min(200, n // 30)], "text categories": [3, 5]}.get(name, [])
    factors = {}
    for index, count in enumerate(levels):
        codes = rng.integers(0, count, n)
        eta += 0.3 * rng.standard_normal(count)[codes]
        factors[f"g{index}"] = np.array([f"level {i}" for i in range(count)], dtype=object)[codes]
    frame = pd.DataFrame(x).add_prefix("x").assign(**factors).join(pd.DataFrame(w).add_prefix("w"))
    dummies = [pd.get_dummies(column, drop_first=True) for column in factors.values()]
    numbers = np.array(
        np.hstack([x, *dummies, w]),
        np.float32 if name == "float32" else float,
        order="F" if name == "column-major" else "C",
    )
    weights = rng.lognormal(-0.125, 0.5, n) if name == "weights" else None
    frame["y"] = (rng.random(n) < expit(eta)).astype(float)
    return Shape(frame, numbers, expit(eta), weights, name == "joint smooth")
