"""Redraw the pictures in docs/images: ``python docs/examples/figures.py [FOLDER]``."""

import re
import sys
from io import BytesIO
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

from sklearn_plm import PartiallyLinearLogisticRegressor, ResidualIndependenceTest
from sklearn_plm.datasets import load_heart
from sklearn_plm.plot import CheckDisplay, CoefficientDisplay, ResidualDisplay, SmoothDisplay

LABELS = {
    "age": "Age (years)",
    "chol": "Cholesterol (mg/dl)",
    "thalach": "Highest heart rate (beats/min)",
    ("sex", 0): "female",
    ("sex", 1): "male",
    "target": "disease",
}


def overview(heart, check):
    figure, axes = plt.subplots(
        1, 3, figsize=(13, 3.7), width_ratios=[0.65, 1, 1.1], layout="constrained"
    )
    per, short = {"age": 10, "chol": 50}, {("sex", 0): "female", ("sex", 1): "male"}
    CoefficientDisplay.from_estimator(check.estimator_, per=per, ax=axes[0], labels=short)
    SmoothDisplay.from_estimator(
        check.estimator_, heart, scale="outcome", ax=axes[1], labels=LABELS
    )
    CheckDisplay.from_estimator(check, heart, ax=axes[2], labels=LABELS)
    axes[0].set_title("Linear terms", fontsize="medium")
    axes[1].set_title("The smooth term, s(thalach)", fontsize="medium")
    figure.get_layout_engine().set(wspace=0.05)
    return figure


def smooths(heart):
    figure, axes = plt.subplots(1, 2, figsize=(9.6, 3.8), layout="constrained")
    by_sex = PartiallyLinearLogisticRegressor("target ~ s(age, by=C(sex))").fit(heart)
    joint = PartiallyLinearLogisticRegressor("target ~ C(sex) + s(age, thalach)").fit(heart)
    SmoothDisplay.from_estimator(by_sex, heart, scale="outcome", ax=axes[0], labels=LABELS)
    SmoothDisplay.from_estimator(joint, heart, ax=axes[1], labels=LABELS)
    return figure


def analysis():
    """Run the manual's own worked analysis, whose last figure is the picture."""
    page, names = (Path(__file__).parents[1] / "questions.md").read_text("utf-8"), {}
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)), names)
    return names["figure"]


def main(folder):
    heart = load_heart()
    model = PartiallyLinearLogisticRegressor("target ~ age + C(sex) + chol + s(thalach)")
    check = ResidualIndependenceTest(model).fit(heart)
    figures = {
        "analysis": analysis(),
        "heart": overview(heart, check),
        "smooths": smooths(heart),
        "residuals": ResidualDisplay.from_estimator(check.estimator_, heart, against="age").figure_,
        "check": CheckDisplay.from_estimator(check, heart).figure_,
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(buffer := BytesIO(), dpi=120)
        # A palette makes the files less than half the size.
        Image.open(buffer).convert("RGB").quantize(256).save(folder / f"{name}.png", optimize=True)
        plt.close(figure)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "images")
