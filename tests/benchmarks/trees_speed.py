"""The speed and memory goals of the trees: python tests/benchmarks/trees_speed.py."""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import resource
import time
from functools import partial

import numpy as np

import markersift as ms
from markersift import trees


def seconds(call, repeats=15):
    """The least CPU time of a call, after one to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times[1:])


def simulated(samples, events):
    setting = trees.Setting(true_events=10, noise_events=events - 10, samples=samples)
    return trees.simulate_events(setting, seed=1)[0].astype(float)


def row(job, ours, peer, peer_name, goal):
    print(
        f"| {job} | {1e3 * ours:.2f} ms | {1e3 * peer:.2f} ms ({peer_name}) "
        f"| {ours / peer:.2f} | {goal} |"
    )


def main():
    print("| Job | Ours | Peer | Ratio | Goal |\n|---|---|---|---|---|")
    for shape in [(539, 132), (5000, 500)]:
        events = simulated(*shape)
        X = events.to_numpy()
        allowed = 3 * seconds(partial(np.matmul, X.T, X)) + 0.003
        gaps = events.mask(np.random.default_rng(0).random(shape) < 0.1)
        for table, note in [(events, ""), (gaps, ", 10% unknown")]:
            ours = seconds(partial(ms.fit_tree, table))
            row(f"Tree fit, {shape[0]} x {shape[1]}{note}", ours, allowed, "3 X.T @ X + 3 ms", "1")
    hiv = ms.load_dataset("hiv_zidovudine").features
    ours, one = seconds(partial(trees.bootstrap_tree, hiv)), seconds(partial(ms.fit_tree, hiv), 200)
    row("1,000 bootstrap trees, HIV", ours, one, "one fit_tree", "100")
    study = seconds(partial(trees.simulate_selectors, trees.paper_settings()), 1)
    print(f"| Simulation, 8 settings x 100 replicates | {study:.1f} s | | | 40 s |")
    events = simulated(5000, 2000)
    for method in ("auto", *trees.PAPER_METHODS):
        ours = seconds(partial(ms.select_events, events, method=method), 1)
        print(f"| {method}, 5000 x 2000 | {ours:.1f} s | | | |")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts in kB
    print(f"| Peak memory of all the above | {peak:.2f} GB | | | 2 GB |")


if __name__ == "__main__":
    main()
