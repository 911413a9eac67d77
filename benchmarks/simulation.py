"""What the simulation scripts share: seeded runs, figures with their errors, and tables."""

import argparse
import warnings
import zlib

import numpy as np
from tqdm import tqdm


def simulate(run, n_runs, label):
    """Call ``run(rng)`` `n_runs` times, on streams that depend on `label` alone."""
    seeds = np.random.SeedSequence(zlib.crc32(label.encode())).spawn(n_runs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a run that warns still counts
        progress = tqdm(seeds, label, leave=False, disable=None)
        return np.array([run(np.random.default_rng(seed)) for seed in progress], dtype=float)


def percent(events):
    """Format a rate with its simulation error."""
    rate = np.mean(events)
    return f"{100 * rate:.1f} ± {100 * np.sqrt(rate * (1 - rate) / len(events)):.1f}"


def average(values, digits=3):
    """Format a mean with its simulation error."""
    return f"{np.mean(values):.{digits}f} ± {np.std(values) / np.sqrt(len(values)):.{digits}f}"


def print_table(title, header, rows, note=""):
    """Print a Markdown table under a heading."""
    print(f"### {title}\n" + (f"\n{note}\n" if note else ""))
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def main(description, sections, runs=1000):
    """Run the sections named on the command line, or all. Each takes the number of runs."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", metavar="section", help=", ".join(sections))
    parser.add_argument("--runs", type=int, default=runs)
    arguments = parser.parse_args()
    for name in arguments.sections or sections:
        sections[name](arguments.runs)
