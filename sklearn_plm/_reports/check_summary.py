"""What a test found, as a table and in words."""

from collections.abc import Mapping
from itertools import compress

import numpy as np
import pandas as pd

from sklearn_plm._checks.examination import Members
from sklearn_plm._checks.findings import (
    PROPORTIONAL_HAZARDS,
    PROPORTIONAL_ODDS,
    Findings,
    blamed_block,
    smallest,
)
from sklearn_plm._reports.summary import Summary, first_few
from sklearn_plm._typing import Array

_MOST_ROWS = 20

_ASPECTS = {
    "mean": (
        "Even allowing for unequal variances, the mean is wrong in {}",
        "Allowing for unequal variances, there is no evidence against the mean",
    ),
    "variance": (
        "The variance of the errors changes with {}",
        "There is no evidence of unequal variances",
    ),
}
_REMARKS = {
    "dispersion": (
        "The counts vary {:.2g} times as much as Poisson counts would. So only their mean was "
        "tested, allowing for that variance; their distribution is not Poisson."
    ),
    "trials": (
        "The counts vary {:.2g} times as much as independent trials would. So only their mean was "
        "tested, allowing for that variance."
    ),
    "law": (
        "Whatever the covariates, the outcome does not follow the model's law. So only its mean "
        "was tested, with a variance fitted to the data."
    ),
    "scale": (
        "The scale of this outcome is not known, so only its mean was tested, with a variance "
        "fitted to the data."
    ),
    "exposure": (
        "An exposure may end with the event, so only the mean was tested, and the fitted value is "
        "the log of the rate."
    ),
    "penalised": (
        "A penalty or class weights keep this fit far from the data, so its own predictions are "
        "miscalibrated. The test is of its form, at coefficients that were moved to fit."
    ),
    "coarse": (
        "The outcome is coarsely rounded or heaped on one value, which makes its errors depend on "
        "its mean. So only the mean was tested."
    ),
    "far rows": (
        "The overall p-value leaves out the rows of extreme leverage ({:.0f}), which the model "
        "could fit whatever their outcomes."
    ),
    "rounded": (
        "The outcome is too coarsely rounded to estimate the shape of its errors, so the Gaussian "
        "error score was used."
    ),
    "heaped": (
        "The errors are too sharply heaped to estimate their shape, so the overall p-value and the "
        "table are those of the test of the mean."
    ),
    "mean only": (
        "With sampling weights, missing outcomes or groups, the overall p-value and the table are "
        "those of the test of the mean."
    ),
    "paired": "Pairs were formed among the {:.0f} covariates most related to the fitted value.",
    "pooled": "The levels of a categorical covariate were pooled into {:.0f} sets.",
}


def block_names(findings: Findings) -> list[str]:
    """Name each block by its variables."""
    return [":".join(members) for members in findings.blocks]


def block_table(findings: Findings) -> pd.DataFrame:
    """Tabulate the blocks."""
    columns = {
        "statistic": findings.statistics,
        "pvalue": findings.pvalues,
        "adjusted_pvalue": findings.adjusted,
    }
    if findings.dimensions is not None:
        columns["dimension"] = findings.dimensions
    return pd.DataFrame(columns, pd.Index(block_names(findings), name="block"))


def misfit_table(members: Members, grids: list[Array], misfit: Array) -> pd.DataFrame:
    """Tabulate a misfit that has an axis for each grid."""
    table = pd.MultiIndex.from_product(grids, names=members).to_frame(index=False)
    table.insert(len(members), "misfit", misfit.ravel(), allow_duplicates=True)
    return table


def check_summary(
    title: str, facts: Mapping[str, str], findings: Findings, level: float
) -> Summary:
    """Report a test."""
    pvalues = {"p-value": findings.pvalue} | {
        f"p-value, {name}": smallest(values) for name, values in findings.aspects.items()
    }
    facts = {**facts, "Statistic": f"{findings.statistic:.4g}"}
    facts |= {label: f"{pvalue:.3g}" for label, pvalue in pvalues.items()}
    table = block_table(findings).dropna().sort_values("pvalue", kind="stable")
    caption = "Blocks" if len(table) <= _MOST_ROWS else f"The {_MOST_ROWS} strongest blocks"

    notes = [verdict(findings, level), *_aspects(findings, level)]
    notes += [_REMARKS[keyword].format(value) for keyword, value in findings.remarks.items()]
    if len(table) and (untested := np.isnan(findings.pvalues)).any():
        notes.append(
            f"Not testable, because the model already fits any shape that they could show: "
            f"{_listed(findings, untested)}."
        )
    tables = {caption: table.head(_MOST_ROWS)} if len(table) else {}
    return Summary(title, facts, tables, tuple(notes))


def verdict(findings: Findings, level: float) -> str:
    """Say whether the model is rejected, and where it fails."""
    if np.isnan(findings.pvalue):
        return (
            "The model is not testable on these data: it can fit any shape in these covariates, or "
            "there are too few rows."
        )
    stated = f"at the {100 * level:g}% level (p = {findings.pvalue:.2g})"
    if findings.pvalue > level:
        return f"The model is not rejected {stated}. That does not prove it right."

    blamed = blamed_block(findings, level)
    members, name = findings.blocks[blamed], block_names(findings)[blamed]
    if findings.is_joint:
        return f"The model is rejected {stated}: its residuals depend on the covariates."
    causes = _causes(findings)
    if causes and len(members) == 1:  # either fault also shows in other variables
        is_named = name == findings.fitted_name or name in findings.causes
        where = "" if is_named else f" The misfit is clearest in {name}."
        return f"The model is rejected {stated}. {causes}{where}"
    if members[0] == PROPORTIONAL_ODDS:
        advice = f"so {members[1]} acts differently at different cut points. Try ordinal=False"
    elif members[0] == PROPORTIONAL_HAZARDS:
        advice = f"so the effect of {members[1]} changes with time. Try strata() on it"
    elif len(members) > 1:
        advice = f"which suggests an interaction between {members[0]} and {members[1]}"
    elif name == findings.fitted_name:
        advice = "which suggests a wrong link, or an outcome that needs transforming"
    else:
        advice = f"so look at how {name} enters the model"
    if smallest(findings.aspects.get("mean", np.zeros(1))) > level:
        advice = "though not necessarily in the mean"
    text = f"The model is rejected {stated}. The misfit is clearest in {name}, {advice}."
    others = findings.adjusted <= level
    others[blamed] = False
    return (
        text
        + (f" It also shows in {_listed(findings, others)}." if others.any() else "")
        + (causes and f" {causes}")
    )


def _causes(findings: Findings) -> str:
    """Describe a basis that is too small, or predictions that are miscalibrated."""
    if "calibration" in findings.causes.values():
        return (
            "Its predictions are miscalibrated: they are too high or too low, or spread too much "
            "or too little, as after class weights, shrinkage or overfitting. Recalibrate them, "
            "and test again."
        )
    if not findings.causes:
        return ""
    return (
        f"The residuals bend along {first_few(list(findings.causes))} more finely than the "
        "smooth's basis can. Raise n_basis or the term's k (for a kernel, narrow the bandwidth), "
        "and test again."
    )


def _aspects(findings: Findings, level: float) -> list[str]:
    """Say which assumption about a continuous outcome failed."""
    sentences = []
    for name, pvalues in findings.aspects.items():
        failed, passed = _ASPECTS[name]
        if not np.isnan(pvalue := smallest(pvalues)):
            finding = (
                failed.format(_listed(findings, pvalues <= level)) if pvalue <= level else passed
            )
            sentences.append(f"{finding} (p = {pvalue:.2g}).")
    if sentences and findings.pvalue <= level < smallest(np.hstack([*findings.aspects.values()])):
        sentences.append("The errors may change shape, or the mean may be only slightly wrong.")
    return [" ".join(sentences)] if sentences else []


def _listed(findings: Findings, chosen: Array) -> str:
    return first_few(list(compress(block_names(findings), chosen)))
