"""Speed, size and coverage of sklearn_plm.dependence, as markdown tables.

Run `python benchmarks/dependence.py` on a quiet machine. It needs the peers dcor and hyppo.
"""

from functools import partial

import dcor
import numpy as np
from hyppo.independence import Hsic
from peers import timed
from scipy.stats import kendalltau
from simulation import print_table
from threadpoolctl import threadpool_limits

from sklearn_plm.dependence import distance_correlation, hoeffding_d, independence_test, tau_star

RUNS = 1000
STATISTICS = ("tau_star", "hoeffding", "dcor", "hsic")


def seconds(function, *arrays):
    function(*(array[:100] for array in arrays))  # a peer may take seconds to compile
    return timed(partial(function, *arrays))[0]


def normal_pair(rng, n, correlation):
    x, noise = rng.normal(size=(2, n))
    return x, correlation * x + np.sqrt(1 - correlation**2) * noise


def rank_speeds(rng):
    for n in (10**4, 10**5, 10**6):
        x, y = normal_pair(rng, n, 0.3)
        weights = rng.uniform(0.5, 2, n)
        unit = seconds(kendalltau, x, y)
        # Rounding this finely ties many rows yet leaves a deep tree, which is the slow case.
        tied = (x * n / 4).round(), (y * n / 4).round()
        times = (
            seconds(tau_star, x, y),
            seconds(tau_star, *tied, weights),
            seconds(tau_star, x.round(1), y.round(1), weights),
            seconds(hoeffding_d, x, y),
        )
        yield f"{n:,}", f"{unit:.4f}", *(f"{taken / unit:.2f}" for taken in times)


def peer_speeds(rng):
    peer_dcor = partial(dcor.distance_correlation, method="mergesort")
    for task, n, ours, peer_name, peer in (
        ("distance correlation", 10**5, distance_correlation, "dcor", peer_dcor),
        ("distance correlation", 10**6, distance_correlation, "dcor", peer_dcor),
        ("HSIC with a p-value", 2000, partial(asymptotic_test, "hsic"), "hyppo", Hsic().test),
    ):
        pair = normal_pair(rng, n, 0.3)
        own, other = seconds(ours, *pair), seconds(peer, *pair)
        yield task, f"{n:,}", f"{own:.4f}", peer_name, f"{other:.4f}", f"{other / own:.1f}x"


def asymptotic_test(statistic, x, y):
    return independence_test(x, y, statistic, calibration="asymptotic")


def sizes(rng):
    designs = (
        ("normal, n = 200", "asymptotic", lambda: rng.normal(size=(2, 200))),
        ("Poisson(1), n = 200", "asymptotic", lambda: rng.poisson(1, size=(2, 200))),
        (
            "binary, lognormal, n = 200",
            "asymptotic",
            lambda: (rng.random(200) < 0.3, rng.lognormal(size=200)),
        ),
        (
            "3 columns and 1, n = 100",
            "asymptotic",
            lambda: (rng.normal(size=(100, 3)), rng.normal(size=100)),
        ),
        ("normal, n = 20", "permutation", lambda: rng.normal(size=(2, 20))),
        (
            "2 columns and 1, n = 30",
            "permutation",
            lambda: (rng.normal(size=(30, 2)), rng.normal(size=30)),
        ),
    )
    for name, calibration, draw in designs:
        samples = [draw() for _ in range(RUNS)]
        yield (
            name,
            calibration,
            *(size(samples, statistic, calibration) for statistic in STATISTICS),
        )


def size(samples, statistic, calibration):
    test = partial(independence_test, statistic=statistic, calibration=calibration, n_resamples=19)
    is_vector = samples[0][0].ndim > 1
    if is_vector and (
        statistic == "hoeffding" or (statistic, calibration) == ("tau_star", "asymptotic")
    ):
        return "not offered"
    return f"{100 * np.mean([test(x, y).pvalue <= 0.05 for x, y in samples]):.1f}"


def coverages(rng):
    for n, correlation, digits in (
        (50, 0.6, 12),
        (100, 0.9, 12),
        (200, 0.3, 12),
        (100, 0.6, 0),
        (100, 0.2, 12),
    ):
        truth = tau_star(*np.round(normal_pair(rng, 2 * 10**6, correlation), digits))
        results = [
            asymptotic_test("tau_star", *np.round(normal_pair(rng, n, correlation), digits))
            for _ in range(RUNS)
        ]
        lower, upper = np.transpose([result.confidence_interval() for result in results])
        power = np.mean([result.pvalue <= 0.05 for result in results])
        covered = np.mean((lower <= truth) & (truth <= upper))
        margins = "normal" if digits else "rounded"
        yield (
            margins,
            str(n),
            str(correlation),
            f"{truth:.3f}",
            f"{100 * power:.0f}",
            f"{100 * covered:.1f}",
        )


def main():
    speed, level, coverage = np.random.default_rng(0).spawn(3)
    print_table(
        "Time in units of scipy.stats.kendalltau on untied data",
        ("n", "unit (s)", "τ*", "τ*, light ties, weights", "τ*, heavy ties, weights", "D"),
        rank_speeds(speed),
    )
    print_table(
        "Time against peers",
        ("task", "n", "ours (s)", "peer", "peer (s)", "speed-up"),
        peer_speeds(speed),
    )
    print_table(
        f"Size (%) of independence_test at the 5% level, {RUNS:,} runs, 19 permutations",
        ("margins", "calibration", *STATISTICS),
        sizes(level),
    )
    print_table(
        f"Coverage of the 95% interval for τ*, {RUNS:,} runs",
        ("margins", "n", "correlation", "τ*", "power of the test (%)", "coverage (%)"),
        coverages(coverage),
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
