"""Independent tasks, run in order or in parallel with the same results."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from markersift.checks import check_number

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_tasks(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    jobs: int = 1,
    label: str | None = None,
) -> list[Result]:
    """Apply `task` to each item. With a `label`, work that takes a while shows a progress bar."""
    check_number("jobs", jobs, 1, whole=True)
    results = Parallel(n_jobs=jobs, return_as="generator")(delayed(task)(item) for item in items)
    return list(tqdm(results, label, len(items), leave=False, disable=label is None, delay=2))


def repeat(
    task: Callable[[np.random.Generator], Result],
    count: int,
    *,
    seed: int,
    jobs: int = 1,
    label: str | None = None,
) -> list[Result]:
    """Call `task` `count` times, each with its own generator derived from `seed`."""
    check_number("seed", seed, 0, whole=True)
    seeds = np.random.SeedSequence(seed).spawn(count)
    return map_tasks(partial(_seeded, task), seeds, jobs=jobs, label=label)


def _seeded(task: Callable[[np.random.Generator], Result], seed: np.random.SeedSequence) -> Result:
    return task(np.random.default_rng(seed))
