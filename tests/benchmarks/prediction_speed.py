"""Time the predictor beside R's cv.glmnet and scikit-learn's lasso path, and measure its memory.

    python tests/benchmarks/prediction_speed.py

Run it with one BLAS thread. cv.glmnet is timed if `Rscript` has the package glmnet.
"""

import shutil
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from prediction_quality import real_studies
from sklearn.linear_model import lasso_path

import markersift as ms

GLMNET = """
folder <- commandArgs(TRUE)[1]
family <- commandArgs(TRUE)[2]
d <- read.csv(file.path(folder, "y.csv"))
X <- matrix(readBin(file.path(folder, "X"), "double", 1e8), nrow(d), byrow = TRUE)
y <- if (family == "cox") cbind(time = d$y + 1e-6, status = d$event) else d$y
fit <- function() system.time(glmnet::cv.glmnet(X, y, family = family, nfolds = 5))[[1]]
cat(min(fit(), fit()))
"""


def seconds(work, *arguments, turns=3, **options):
    times = []
    for _ in range(turns):
        start = time.process_time()
        work(*arguments, **options)
        times.append(time.process_time() - start)
    return min(times)


def glmnet_seconds(X, y, event):
    family = "gaussian" if event is None else "cox"
    if y.dtype.kind == "U":
        family = "binomial" if len(set(y)) == 2 else "multinomial"
    with tempfile.TemporaryDirectory() as folder:
        X.astype(float).tofile(Path(folder) / "X")
        table = pd.DataFrame({"y": y, "event": 1 if event is None else event * 1})
        table.to_csv(Path(folder) / "y.csv")
        run = subprocess.run(["Rscript", "-e", GLMNET, folder, family], capture_output=True)
    return float(run.stdout) if run.returncode == 0 else np.nan


def simulated(rows, columns, causes=10):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, X[:, :causes].sum(axis=1) / np.sqrt(causes) + rng.normal(size=rows)


def beside_glmnet():
    print("| study | predictor | cv.glmnet | ratio (goal 5) |\n|---|---|---|---|")
    X, y = simulated(200, 20_000)
    studies = {name: (d["X"], d["y"], d.get("event")) for name, d in real_studies().items()}
    studies |= {"200 x 20,000": (X, y, None), "as classes": (X, np.where(y > 0, "a", "b"), None)}
    for slow in ("DBCD", "chop", "AML_Bull"):  # glmnet's Cox fits take many seconds
        studies.pop(slow, None)
    ratios = []
    for name, (X, y, event) in studies.items():
        ours = seconds(ms.predictor, X, y, event=event)
        peer = glmnet_seconds(X, y, event) if shutil.which("Rscript") else np.nan
        ratios.append(peer / ours)
        print(f"| {name} | {1e3 * ours:.1f} ms | {1e3 * peer:.0f} ms | {ratios[-1]:.1f} |")
    print(f"| median, least | | | {np.median(ratios):.1f}, {np.min(ratios):.1f} |")


def growth():
    print(
        "\n| matrix | predictor | lasso path | peak memory / matrix (goal 4) |\n|---|---|---|---|"
    )
    for shape in [(4000, 1000), (16_000, 1000), (2000, 5000), (4000, 5000), (5000, 100)]:
        X, y = simulated(*shape)
        ours = seconds(ms.predictor, X, y, turns=2)
        peer = seconds(lasso_path, X, y, eps=0.01, turns=1)
        print(f"| {shape} | {ours:.2f} s | {peer:.2f} s | {memory(X, y):.1f} |", flush=True)
    X, y = simulated(200, 20_000)
    print(f"\nPeak memory / matrix at 200 x 20,000: {memory(X, y):.1f}, {memory(X, y > 0):.1f}")


def memory(X, y):
    tracemalloc.start()
    ms.predictor(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / X.nbytes


if __name__ == "__main__":
    beside_glmnet()
    growth()
