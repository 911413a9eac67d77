"""Whether the rows ask for finer bases: they do while a curve's roughest waves still fit them."""

from dataclasses import replace
from itertools import islice

from scipy import special

from sklearn_plm._numerics.linalg import positive_solver
from sklearn_plm._solver.penalised import PenalisedFit
from sklearn_plm._terms.layout import MOST_COLUMNS, Layout

# The chance that noise alone doubles a basis, at most. That would cost time and nothing else.
_LEVEL = 0.001


def finer_layout(fit: PenalisedFit) -> Layout | None:
    """Return the layout with those bases doubled, or None if there are none."""
    problem, (gram, score, *_) = fit.problem, fit.point.expansion
    layout, inverse = problem.layout, fit.objective.inverse
    coef = inverse @ (score + gram @ fit.point.coef)  # free of any constraint on the shape

    def is_too_coarse(span: slice) -> bool:
        """Test the roughest quarter, by what the objective would lose without it."""
        if not (count := (span.stop - span.start) // 4):
            return False
        roughest = span.start + fit.penalties.roughness[span].argsort(kind="stable")[-count:]
        solver = positive_solver(inverse[roughest[:, None], roughest], 0.0)
        loss = coef[roughest] @ solver(coef[roughest]) / fit.objective.dispersion.of_sample
        return special.chdtrc(count, loss) < _LEVEL

    if not any(flags := list(map(is_too_coarse, fit.penalties.spans))):
        return None
    flagged, curves = iter(flags), iter(fit.coordinates.curves)
    wanted: list[set[int]] = [set() for _ in layout.penalised]
    for term, own in list(zip(layout.penalised, wanted, strict=True)) * (
        problem.likelihood.n_predictors
    ):
        for curve in islice(curves, len(term.labels)):
            own.update(at for at in range(len(curve.penalties)) if next(flagged))
    pairs = zip(layout.penalised, wanted, strict=True)
    finer = replace(layout, penalised=tuple(t.refined(own, problem.sample.n) for t, own in pairs))
    return finer if layout.width < finer.width <= MOST_COLUMNS else None
