"""Rerun the validation study, or the timings, and write the tables that the docs show.

With no arguments, run the study. `--timings` needs an otherwise idle machine.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from tqdm import tqdm

HERE = Path(__file__).parent
# Each file of docs/results, with the script and the arguments that print it.
STUDY = {
    "estimation": ["estimation.py", "coverage"],
    "further_estimation": ["estimation.py", "missing", "inference", "noise", "imse"],
    "hard_fits": ["hard_fits.py"],
    "real": ["real.py"],
    "bands": ["bands.py"],
    "sandwich": ["sandwich.py"],
    "questions": ["questions.py", "coverage", "rare"],
    "table1": ["estimation.py", "table1"],
    "agreement": ["agreement.py"],
    "counts": ["counts.py", "agreement", "coverage", "checks", "tables"],
    "random_effects": ["random_effects.py", "agreement", "coverage", "power", "real_tables"],
    "classes": ["classes.py", "agreement", "coverage", "checks", "proportional", "real"],
    "survival": [
        "survival.py",
        "agreement",
        "levels",
        "smooths",
        "interactions",
        "hazards",
        "real",
    ],
    "imputation": ["imputation.py", "confounder", "hard", "others"],
    "power": ["checks.py", "power"],
    "checks": [
        "checks.py",
        *("size", "missing", "large", "omitted", "calibrations", "foreign"),
        *("table3", "table4", "table5", "tuning"),
    ],
    "hard_checks": ["hard_checks.py"],
    "score_test": ["score_test.py"],
    "prediction": ["prediction.py", "losses", "needless"],
}
TIMINGS = {
    "peers": ["speed.py", "peers"],
    **{
        f"{name}_times": [f"{name}.py", "speed"]
        for name in ("counts", "classes", "survival", "random_effects", "imputation", "prediction")
    },
    "question_times": ["questions.py", "speed"],
    "features": ["speed.py", "interfaces", "features"],
    "shapes": ["speed.py", "shapes"],
    "startup": ["scale.py", "startup"],
    "scale": ["scale.py", "threads", "in_memory", "on_dask"],
    **{name: [f"{name}.py"] for name in ("wide", "dependence")},
}

if __name__ == "__main__":
    scripts = STUDY | TIMINGS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(scripts))
    parser.add_argument("--timings", action="store_true")
    arguments = parser.parse_args()
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    for name in tqdm(arguments.names or list(TIMINGS if arguments.timings else STUDY)):
        tables = subprocess.check_output(
            [sys.executable, *scripts[name]], cwd=HERE, env=environment
        )
        (HERE.parent / "docs" / "results" / f"{name}.md").write_bytes(tables)
