"""Running mgcv, where Rscript is on the path."""

import io
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd


def run_r(data, code):
    """Run `code` with mgcv loaded and `data` as ``d``; return the numbers it prints, by line."""
    if shutil.which("Rscript") is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "data.csv"), index=False)
        setup = "suppressMessages(library(mgcv)); d <- read.csv('data.csv', stringsAsFactors=TRUE)"
        command = ["Rscript", "-e", f"{setup}; {code}"]
        printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return np.loadtxt(io.StringIO(printed.stdout), ndmin=2)


def mgcv_fits(samples, formula):
    """Return the first slope and its standard error, for each of `samples`."""
    stacked = pd.concat(samples, keys=range(len(samples)), names=["run"]).reset_index(level=0)
    code = (
        "for (part in split(d, d$run)) {"
        f"m <- gam({formula}, binomial, part, method='REML');"
        "cat(coef(m)[2], sqrt(vcov(m)[2, 2]), '\\n')}"
    )
    return run_r(stacked, code)
