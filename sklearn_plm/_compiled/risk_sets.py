"""The compiled loops of Cox's partial likelihood and of the likelihood of matched sets.

In the first two, a row is at risk at the event times numbered from `first` up to but not including
`last`, and has any event at the last of them. Each time has one or more `steps`. Risks and
sums are in units of exp(`levels`) at their time, a row's being its last. Levels never rise.
"""

from __future__ import annotations

import numpy as np

from sklearn_plm._compiled.jit import inlined, jit
from sklearn_plm._compiled.products import SPARE
from sklearn_plm._compiled.runs import RUN, TILE
from sklearn_plm._typing import Array


@inlined
def _add_row(
    dense: Array, starts: Array, values: Array, row: int, factor: float, sums: Array, place: int
) -> None:
    for column in range(len(dense)):
        sums[place, column] += factor * dense[column, row]
    for run in range(len(starts)):
        for entry in range(RUN):
            at = np.uint64(len(dense) + starts[run, row] + entry)
            sums[place, at] += factor * values[run, row, entry]


@inlined
def _ratio(levels: Array, later: int, earlier: int) -> float:
    """Return the unit of one time in that of an earlier one."""
    return np.exp(levels[later] - levels[earlier]) if levels[later] < levels[earlier] else 1.0


@jit
def risk_sums(
    dense: Array,
    starts: Array,
    values: Array,
    width: int,
    risk: Array,
    spans: Array,
    is_event: Array,
    levels: Array,
    steps: Array,
    multiples: Array,
    members: Array,
    is_squared: bool,
) -> Array:
    """Sum the rows of a design times `risk`: a multiple of the survivors' and one of the others'.

    If there are `members`, each step adds a third multiple of that row alone.
    Return a row for each step or, if `is_squared`, just the cross-products of those rows.
    """
    n_times = steps[-1] + 1
    # Two linked lists for each time: of the rows that enter the sweep there, and that leave it.
    heads, links = np.full((2, n_times), -1), np.empty((2, len(risk)), np.int64)
    n_leaving = np.zeros(n_times, np.int64)
    for row in range(len(risk)):
        first, last = spans[row, 0], spans[row, 1]
        if first < last:
            links[0, row], heads[0, last - 1] = heads[0, last - 1], row
            links[1, row], heads[1, first] = heads[1, first], row
            n_leaving[first] += 1

    size = (width + SPARE) * is_squared
    sums, square = np.zeros((2, width + SPARE)), np.zeros((size, size))
    out = np.zeros((min(TILE, len(steps)) if is_squared else len(steps), width + SPARE))
    step, n_at_risk = len(steps) - 1, 0
    for time in range(n_times - 1, -1, -1):
        if n_at_risk and levels[time + 1] < levels[time]:
            sums[0] *= _ratio(levels, time + 1, time)
        for side in range(2):
            row = heads[side, time]
            if side and n_leaving[time] == n_at_risk:  # start afresh, and so lose no digits
                row, n_at_risk = -1, 0
                for column in range(width):
                    sums[0, column] = 0.0
            while row >= 0:
                kind, factor = 0 if side else int(is_event[row]), (1 - 2 * side) * risk[row]
                if side:
                    factor *= _ratio(levels, spans[row, 1] - 1, time)
                _add_row(dense, starts, values, row, factor, sums, kind)
                row, n_at_risk = links[side, row], n_at_risk + 1 - 2 * side
            if side:
                break
            while step >= 0 and steps[step] == time:
                place, one, other = step % len(out), multiples[0, step], multiples[1, step]
                for column in range(width):
                    out[place, column] = one * sums[0, column] + other * sums[1, column]
                if len(members):
                    _add_row(dense, starts, values, members[step], multiples[2, step], out, place)
                if is_squared and not place:
                    filled = out[: len(steps) - step]
                    square += filled.T @ filled
                step -= 1
            for column in range(width):
                sums[0, column] += sums[1, column]
                sums[1, column] = 0.0
    return square[:width, :width] if is_squared else out[:, :width]


@jit
def exposures(
    spans: Array, is_event: Array, levels: Array, steps: Array, shares: Array, values: Array
) -> Array:
    """Sum each row of `values` over the steps at which each row is at risk.

    At the time of its own event, a row has only the `shares` of them.
    """
    n_times, n_rows = steps[-1] + 1, len(spans)
    n_staying = np.zeros(n_times + 1, np.int64)
    for row in range(n_rows):
        if spans[row, 0] + 1 < spans[row, 1]:
            n_staying[spans[row, 0] + 1] += 1
            n_staying[spans[row, 1]] -= 1
    n_staying = n_staying.cumsum()
    # What carries a total over to the next time, and from a row's first time to its last.
    carries, fades = np.zeros(n_times), np.zeros(n_rows)
    for time in range(n_times - 1):
        if n_staying[time + 1]:
            carries[time] = _ratio(levels, time + 1, time)
    places = np.zeros((2, n_rows), np.uint64)
    for row in range(n_rows):
        first, time = spans[row, 0], spans[row, 1] - 1
        if first <= time:
            places[0, row], places[1, row] = 3 * first + 1, 3 * time + 2 + is_event[row]
            fades[row] = _ratio(levels, time, first) if first and carries[first - 1] else 0.0

    # After a zero, three totals for each time: before it, through it, and through its shares.
    out, totals = np.empty((len(values), n_rows)), np.zeros(3 * n_times + 1)
    for column in range(len(values)):
        before, step = 0.0, 0
        for time in range(n_times):
            whole = shared = before
            while step < len(steps) and steps[step] == time:
                whole += values[column, step]
                shared += values[column, step] * shares[step]
                step += 1
            totals[3 * time + 1], totals[3 * time + 2], totals[3 * time + 3] = before, whole, shared
            before = whole * carries[time]
        for row in range(n_rows):
            out[column, row] = totals[places[1, row]] - fades[row] * totals[places[0, row]]
    return out


@jit
def set_moments(
    edges: Array, counts: Array, odds: Array, columns: Array
) -> tuple[Array, Array, Array, Array]:
    """Work out the law of who the cases are, given the `counts` of them between the `edges`.

    With T the total of `columns` over a set's cases less its mean, return each set's log
    normaliser, and for each row E[y], Cov(y, T) and Cov(y, |T|²). A set's rows are drawn in turn,
    given the number of cases still to come (Chen, Dempster and Liu, 1994).
    """
    n_rows, width = columns.shape
    chances, covariances, skews = np.zeros(n_rows), np.zeros((n_rows, width)), np.zeros(n_rows)
    n_cells = ((edges[1:] - edges[:-1] + 1) * (counts + 1)).max()
    picks, squares, means = np.zeros(n_cells), np.zeros(n_cells), np.zeros((n_cells, width))
    ratios, reached, past_squares = np.zeros((3, counts.max() + 1))
    past, normalisers = np.zeros((counts.max() + 1, width)), np.zeros(len(counts))
    for index in range(len(counts)):
        top, size, count = edges[index], edges[index + 1] - edges[index], counts[index]
        stride = count + 1
        # Backwards. A cell holds the chance of a case, and the moments of the total from there on.
        for left in range(stride):
            ratios[left] = reached[left] = past_squares[left] = squares[size * stride + left] = 0.0
            for column in range(width):
                means[size * stride + left, column] = past[left, column] = 0.0
        for at in range(size - 1, -1, -1):
            row, cell, missed = top + at, at * stride, 1.0
            squares[cell] = 0.0
            for column in range(width):
                means[cell, column] = 0.0
            for left in range(1, stride):
                cell, total = cell + 1, odds[row] + ratios[left]
                pick, miss = odds[row] / total, ratios[left] / total
                ratios[left], missed, picks[cell] = total * missed, miss, pick
                taken = squares[cell + count]
                for column in range(width):
                    own, later = columns[row, column], means[cell + count, column]
                    means[cell, column] = pick * (own + later) + miss * means[cell + stride, column]
                    taken += own * (own + 2 * later)
                squares[cell] = pick * taken + miss * squares[cell + stride]
        for left in range(1, stride):
            normalisers[index] += np.log(ratios[left])

        # Forwards, with the moments of the total so far in each state.
        reached[count] = 1.0
        for column in range(width):
            past[count, column] = -means[count, column]
            past_squares[count] += means[count, column] ** 2
        variance = squares[count] - past_squares[count]
        for at in range(size):
            row = top + at
            for left in range(1, stride):
                cell = at * stride + left
                pick, chance = picks[cell], reached[left]
                moved, joint = past_squares[left], chance * squares[cell + count]
                for column in range(width):
                    own, later = columns[row, column], means[cell + count, column]
                    with_own = past[left, column] + chance * own
                    moved += own * (past[left, column] + with_own)
                    joint += 2 * with_own * later
                    covariances[row, column] += pick * (with_own + chance * later)
                    past[left - 1, column] += pick * with_own
                    past[left, column] *= 1 - pick
                chances[row] += pick * chance
                skews[row] += pick * (moved + joint - chance * variance)
                reached[left - 1] += pick * chance
                past_squares[left - 1] += pick * moved
                reached[left] *= 1 - pick
                past_squares[left] *= 1 - pick
    return normalisers, chances, covariances, skews


@jit
def ordered_pairs(ranks: Array, weights: Array, is_query: Array) -> tuple[float, float]:
    """Add each weight to a pool at its rank, or set it against the pool if it `is_query`.

    Return the weight of the pairs that the queries win, with half for ties, and of all pairs.
    """
    tree, wins, pairs, pool = np.zeros(ranks.max() + 2), 0.0, 0.0, 0.0  # Fenwick's tree
    for at in range(len(ranks)):
        if is_query[at]:
            pairs += weights[at] * pool
            for node in range(ranks[at], ranks[at] + 2):
                place = node
                while place:
                    wins += 0.5 * weights[at] * tree[place]
                    place &= place - 1
        else:
            pool, place = pool + weights[at], ranks[at] + 1
            while place < len(tree):
                tree[place] += weights[at]
                place += place & -place
    return wins, pairs
