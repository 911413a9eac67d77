"""The Cleveland heart disease data."""

from importlib import resources

import pandas as pd


def load_heart() -> pd.DataFrame:
    """Load the Cleveland heart disease data: 303 patients, 139 of them with disease.

    The data were collected by A. Janosi, W. Steinbrunn, M. Pfisterer and R. Detrano (1988), and
    are distributed by the UCI Machine Learning Repository under the licence CC BY 4.0. This copy
    spells categories out, and reduces the diagnosis to present or absent.

    ========  ====================================================================
    age       years
    sex       1 for male, 0 for female
    cp        chest pain: typical, atypical, nonanginal or asymptomatic
    trestbps  resting systolic blood pressure, mm Hg
    chol      serum cholesterol, mg/dl
    fbs       1 if fasting blood sugar exceeds 120 mg/dl
    restecg   resting electrocardiogram: normal, ST-T abnormal or hypertrophy
    thalach   highest heart rate reached, beats per minute
    exang     1 if exercise induced angina
    oldpeak   ST depression induced by exercise
    slope     of the ST segment at peak exercise: upsloping, flat or downsloping
    ca        number of major vessels coloured by fluoroscopy; 4 are missing
    thal      normal, fixed defect or reversible defect; 2 are missing
    target    1 if a major vessel is narrowed by more than half
    ========  ====================================================================

    Returns
    -------
    DataFrame
        A row for each patient.

    Examples
    --------
    >>> from sklearn_plm.datasets import load_heart
    >>> load_heart().shape
    (303, 14)
    """
    with (resources.files(__package__) / "heart.csv").open("rb") as file:
        return pd.read_csv(file)
