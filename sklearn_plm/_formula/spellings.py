"""What people write in R, mgcv and lme4, and how it is written here."""

import re

import numpy as np

POWER = "Write a power as I(x**2), and all the pairs among some terms as (a + b + c)**2."
RANDOM_TERMS = (
    "Write re(g) for (1 | g), re(g) + re(g, by=x) for (x || g), and re(a) + re(a, b) for (1 | a/b)."
)
RANDOM_EFFECT = (
    f"A bar marks a random effect in lme4. {RANDOM_TERMS} Write a logical or as I(a | b)."
)
CONSTANTS = {"TRUE": " Write True.", "FALSE": " Write False.", "pi": " Write np.pi."}
SMOOTH_OPTIONS = {
    "bs": "Every smooth is a penalised B-spline or a kernel. For a cyclic one, write period=. "
    'For bs="re", write re(g).',
    "m": "Write degree= and penalty=.",
    "sp": "Pass smoothing= to the model.",
    "df": "Write k= for the number of B-splines.",
    "fx": "For a curve without a penalty, write cr(w, df=5).",
}

_FACTOR = "Write C(g), or C(g, Treatment('a')) to choose the reference level."
_FUNCTIONS = {
    **dict.fromkeys(["factor", "ordered", "relevel"], _FACTOR),
    **dict.fromkeys(["ti", "t2"], "Write s(w1, w2) for a joint smooth."),
    **dict.fromkeys(["lo", "pspline"], "Write s(w) for a smooth."),
    **dict.fromkeys(["ns", "rcs"], "Write cr(w, df=4) for a natural spline, or s(w) for a smooth."),
    "cbind": "For counts out of trials, write cases + controls left of the ~.",
    "cluster": "Pass groups= to fit.",
    "cut": "Write pd.cut(x, [0, 10, 20]).",
    "ifelse": "Write np.where(condition, a, b).",
    "interaction": "Write a:b.",
    "pmax": "Write np.maximum(a, b).",
    "pmin": "Write np.minimum(a, b).",
    "poly": "Write x + I(x**2), or s(x) for a smooth.",
    "c": "Write a list as [a, b], and a factor as C(g).",
}
# Text that cannot be parsed, by pattern.
_SYNTAX = {
    r"[~+]\s*\.\s*($|[-+*:^])": (
        'A dot does not stand for the other columns. List each term, as in " + ".join(columns), '
        "or leave out the formula and pass y and smooth_features."
    ),
    r"\bas\.(factor|character)\(": _FACTOR,
    r"\bas\.(numeric|integer)\(": "Write I(x.astype(float)), or I(g.cat.codes) for level numbers.",
    r"\bis\.na\(": 'Add such a column to X, or choose what to do with missing="...".',
    r"%in%": "Write a/b for b nested in a, and I(g.isin(['a', 'b'])) for membership.",
    r"\^": POWER,
    r"\|": RANDOM_EFFECT,
    r"\bre\([^)]*:": RANDOM_TERMS,
    r"\w\$\w": "Name the column alone, without its table.",
}


def unknown_function(name: str) -> str:
    """Return the message for a call to a function that a formula does not have."""
    if name in _FUNCTIONS:
        cure = _FUNCTIONS[name]
    elif isinstance(getattr(np, name, None), np.ufunc):
        cure = f"Write np.{name}()."
    else:
        cure = (
            "It can use patsy's functions, numpy's as in np.log(x), and your own if you pass "
            "them in namespace=."
        )
    return f"The formula calls {name}(), which is unknown. {cure}"


def syntax_hint(formula: str) -> str:
    """Return the likeliest cure for a formula that cannot be parsed."""
    for pattern, cure in _SYNTAX.items():
        if re.search(pattern, formula):
            return cure
    return 'List each term, and write a name with spaces or signs as Q("max hr").'
