"""The cost of the evidence: one core, warm, whole public calls."""

import warnings
from functools import partial

import numpy as np
from ses_speed import seconds
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV
from threadpoolctl import threadpool_limits

import markersift as ms

DEFAULTS = [
    ("flu_challenge", None),
    ("flu_challenge", "symptoms"),
    ("arabidopsis", None),
    ("simulated_static", None),
]


def evaluation(protocol, seed):
    """Seconds of the six-setting evaluation, one run, our lasso, and LassoCV on the same folds."""
    study = ms.temporal.simulate("temporal-distinct", subjects=23, features=45_100, seed=seed)
    compare = partial(ms.compare_temporal, study.X, study.y, time=study.time, protocol=protocol)
    held_out = [study.X.index.isin(rows) for rows in compare(methods=[]).held_out]
    folds = [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held_out]
    standard = ((study.X - study.X.mean()) / study.X.std()).to_numpy()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        peer = seconds(partial(LassoCV(cv=folds).fit, standard, study.y), repeats=1)
    return (
        seconds(partial(compare, methods="published_ses")),
        seconds(partial(ms.ses, study.X, study.y, time=study.time, guard=False)),
        seconds(partial(compare, methods="lasso"), repeats=2),
        peer,
    )


def main():
    print("| job | ours, s | peer, s | ratio | goal |\n|---|---|---|---|---|")
    for protocol in ("subjects", "paper"):
        grid, single, lasso, peer = np.mean([evaluation(protocol, s) for s in (101, 102, 103)], 0)
        job = f"6 settings x 5 folds, 23 x 45,100, protocol {protocol}"
        print(f"| {job} / one run | {grid:.3f} | {single:.3f} | {grid / single:.1f} | <= 15 |")
        print(f"| LassoCV / the same | {grid:.3f} | {peer:.2f} | {peer / grid:.1f} | >= 8 |")
        print(f"| LassoCV / our tuned lasso | {lasso:.2f} | {peer:.2f} | {peer / lasso:.1f} | |")
    calls = [ms.bagged_ses, ms.compare_temporal]
    calls += [ms.temporal.permutation_verdict, ms.temporal.check_equivalence]
    for name, target in DEFAULTS:
        study = ms.data.load_study(name, target=target)
        design = {"X": study.X, "y": study.y, "time": study.time, "subject": study.subject}
        ms.compare_temporal(**design, methods=["ses", "lasso"], folds=2)
        times = [seconds(partial(call, **design), repeats=1) for call in calls]
        parts = " + ".join(f"{part:.1f}" for part in times)
        job = f"bagging + comparison + verdict + equivalence, {name} ({study.y.name})"
        print(f"| {job} | {parts} = {sum(times):.1f} | | | |")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
