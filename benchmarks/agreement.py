"""Agreement with statsmodels, with mgcv, and with Table 2 of Das and Ruidas."""

import numpy as np
from peers import run_r
from scipy.special import expit
from simulation import main, print_table

from sklearn_plm import PartiallyLinearLogisticRegressor, PartiallyLinearRegressor
from sklearn_plm.datasets import make_logistic
from sklearn_plm.dependence import tau_star_power


def statsmodels(_):
    import statsmodels.formula.api as smf
    from statsmodels.genmod import families

    data, formula = make_logistic(1000, "base", 0), "y ~ x1 + x2 + w"
    groups, links = np.arange(1000) % 50, families.links
    cases = {
        **{
            name: (
                PartiallyLinearLogisticRegressor(formula, link=name, bias_reduction=False),
                families.Binomial(link()),
            )
            for name, link in {
                "logit": links.Logit,
                "probit": links.Probit,
                "cloglog": links.CLogLog,
            }.items()
        },
        "Poisson": (PartiallyLinearRegressor(formula, family="poisson"), families.Poisson()),
        "Gaussian": (PartiallyLinearRegressor(formula), families.Gaussian()),
    }
    rows = []
    for name, (model, family) in cases.items():
        peer = smf.glm(formula, data, family=family)
        clustered = peer.fit(tol=1e-13, cov_type="cluster", cov_kwds={"groups": groups})
        robust = model.set_params(cov_type="cr1").fit(data, groups=groups).coef_table()
        plain = peer.fit(tol=1e-13)
        table = model.set_params(cov_type="model").fit(data).coef_table()
        gaps = table.coef - plain.params, table.se - plain.bse, robust.se - clustered.bse
        rows.append([name, *(f"{abs(gap).max():.0e}" for gap in gaps)])
    header = ["Model", "Coefficients", "Standard errors", "Clustered errors"]
    print_table(
        "Largest differences from statsmodels, with no smooth",
        header,
        rows,
        'With `bias_reduction=False`. Clustered errors are by `cov_type="cr1"`.',
    )


def mgcv(_):
    data, rng = make_logistic(2000, "base", 0), np.random.default_rng(1)
    data["g"] = rng.choice(["a", "b"], 2000)
    curve = np.sin(2 * np.pi * data.w)
    cases = {
        "`by=` a factor": (
            "g + s(w, by=g)",
            "g + s(w, by=g, bs='ps', k=20)",
            curve * (data.g == "a"),
        ),
        "`by=` a number": ("s(w, by=x1)", "s(w, by=x1, bs='ps', k=20)", curve * data.x1),
        "cyclic": ("x1 + s(w, period=1)", "x1 + s(w, bs='cc', k=20)", curve + data.x1),
        "offset": ("offset(x2) + s(w)", "offset(x2) + s(w, bs='ps', k=20)", curve + data.x2),
    }
    rows = []
    for name, (ours, theirs, log_odds) in cases.items():
        data["y"] = (rng.random(2000) < expit(log_odds)).astype(int)
        knots = "list(w=c(0, 1))" if name == "cyclic" else "NULL"
        fitted = run_r(
            data, f"cat(fitted(gam(y ~ {theirs}, binomial, d, method='REML', knots={knots})))"
        )
        model = PartiallyLinearLogisticRegressor(f"y ~ {ours}", partial_out=False).fit(data)
        gap = (
            "no Rscript"
            if fitted is None
            else f"{abs(model.predict_proba(data)[:, 1] - fitted[0]).mean():.4f}"
        )
        rows.append([name, gap])
    print_table(
        "Against mgcv, with `partial_out=False`",
        ["Term", "Mean difference of fitted probabilities"],
        rows,
    )


def table2(_):
    sizes = (100, 250, 500, 1000)
    published = {
        0.01: (0.051, 0.052, 0.054, 0.057),
        0.02: (0.054, 0.062, 0.089, 0.176),
        0.05: (0.111, 0.265, 0.620, 0.979),
        0.10: (0.483, 0.955, ">0.999", ">0.999"),
    }
    rows = [
        [
            tau,
            *(
                f"{tau_star_power(tau, n, 1.0):.3f} ({p})"
                for n, p in zip(sizes, figures, strict=True)
            ),
        ]
        for tau, figures in published.items()
    ]
    note = "Power by their formula 4.1 with σ = 1, and in brackets the published figure."
    print_table("Das and Ruidas, Table 2", ["τ*", *(f"n = {n:,}" for n in sizes)], rows, note)


if __name__ == "__main__":
    main(__doc__, {each.__name__: each for each in (statsmodels, mgcv, table2)})
