"""Other tests of fit, written out for comparison with ours."""

import numpy as np
from scipy import stats


def hosmer_lemeshow(y, probabilities, n_groups=10):
    """Return the p-value over deciles of risk."""
    groups = np.array_split(np.argsort(probabilities), n_groups)
    observed, expected, sizes = np.array(
        [(y[group].sum(), probabilities[group].sum(), len(group)) for group in groups]
    ).T
    statistic = np.sum((observed - expected) ** 2 / (expected * (1 - expected / sizes)))
    return stats.chi2.sf(statistic, n_groups - 2)


def _residuals(design, y):
    return y - design @ np.linalg.lstsq(design, y)[0]


def reset(x, y):
    """Return the p-value of Ramsey's test, with the squares and cubes of a straight line's fit."""
    line, cubic = (np.sum(_residuals(np.vander(x, terms), y) ** 2) for terms in (2, 4))
    return stats.f.sf((line - cubic) / 2 / (cubic / (len(y) - 4)), 2, len(y) - 4)


def cramer_von_mises(x, y):
    """Return the statistic of the cumulated residuals about a straight line."""
    residuals = _residuals(np.vander(x, 2), y)[np.argsort(x)]
    return np.mean(residuals.cumsum() ** 2) / np.sum(residuals**2)


def guerre_lavergne(x, y, cells=(4, 8, 16, 32, 64), constant=1.5):
    """Return a statistic after Guerre and Lavergne, with regressograms on [0, 1].

    It takes the smoother whose quadratic form most exceeds a penalty for its distance from the
    coarsest one, and standardises that form by the coarsest one's deviation.
    """
    residuals = _residuals(np.vander(x, 2), y)
    forms, squares = [], []
    for count in cells:
        cell = (x * count).astype(int)
        sizes = np.maximum(np.bincount(cell), 1)
        sums, own = np.bincount(cell, residuals), np.bincount(cell, residuals**2)
        forms.append(np.sum((sums**2 - own) / sizes) / residuals.var())
        squares.append(2 * np.sum(1 - 1 / sizes))
    forms, squares = np.array(forms), np.array(squares)
    penalty = constant * np.sqrt(2 * np.log(len(cells))) * np.sqrt(squares - squares[0])
    return forms[np.argmax(forms - penalty)] / np.sqrt(squares[0])
