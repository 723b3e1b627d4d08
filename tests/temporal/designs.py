"""Simulated designs with a known truth, for the tests and the quality benchmark.

Each function takes a generator, and returns the arguments of `ms.ses` and the true features.
"""

import numpy as np


def noise(rng, rows, features, modules=0.0):
    """Features in blocks of 20 with the correlation `modules`, and variances that differ."""
    shared = rng.normal(size=(rows, features // 20 + 1))[:, np.arange(features) // 20]
    return np.sqrt(1 - modules) * rng.normal(size=(rows, features)) + np.sqrt(modules) * shared


def groups(rng, sizes=(30, 30), features=200, shifted=0, shift=1.8, ratio=1, own=0, modules=0.0):
    """Two groups. The first is `ratio` times as noisy, with a log SD of `own` between features."""
    first = np.arange(sum(sizes)) < sizes[0]
    X = noise(rng, len(first), features, modules)
    X[first] *= ratio * np.exp(rng.normal(0, own, features))
    true = np.arange(shifted) * (features // max(shifted, 1))
    X[np.ix_(first, true)] += shift
    return {"X": X, "y": np.where(first, "case", "control")}, set(true)


def some_spread_out(rng, sizes=(3, 12), features=1000, share=0.05, ratio=4):
    """A `share` of the features are `ratio` times as spread in the first group, as in tumours."""
    study, true = groups(rng, sizes, features)
    study["X"][: sizes[0], rng.random(features) < share] *= ratio
    return study, true


def skewed_groups(rng, **design):
    study, true = groups(rng, **design)
    return study | {"X": np.exp(study["X"])}, true


def noisy_samples(rng, **design):
    study, true = groups(rng, **design)
    study["X"][rng.choice(len(study["X"]), 6, replace=False)] *= 3
    return study, true


def causes(rng, rows=100, features=2000, count=1, skewed=False, modules=0.0, effect=1.0):
    """A numeric outcome with `count` causes, each in a block of its own."""
    X, error = noise(rng, rows, features, modules), rng.normal(size=rows)
    if skewed:
        X, error = np.exp(X), np.exp(error) / 2
    true = np.arange(count) * 20 + rng.integers(20, size=count)
    return {"X": X, "y": effect * X[:, true].sum(axis=1) + error}, set(true)


def with_forced(study, **columns):
    import pandas as pd

    return study | {"X": pd.DataFrame(study["X"]).assign(**columns), "forced": list(columns)}


def noisy_batch(rng, classes=False):
    """A quarter of the samples are in a batch with twice the noise, and with more cases."""
    batch = np.arange(60) < 15
    spread = np.where(batch, 2, 1)
    y = rng.random(60) < np.where(batch, 0.7, 0.2) if classes else rng.normal(0, spread) + batch
    X = noise(rng, 60, 2000) * spread[:, None] + np.outer(batch, rng.normal(size=2000))
    return with_forced({"X": X, "y": y}, batch=np.where(batch, "a", "b")), set()


def curved_age(rng, classes=False):
    age = rng.uniform(20, 80, 80)
    curve = ((age - 50) / 17) ** 2
    X = noise(rng, 80, 2000) + np.outer(curve, rng.normal(0, 0.5, 2000))
    y = curve + rng.normal(size=80)
    return with_forced({"X": X, "y": y > 1 if classes else y}, age=age), set()


def visits(rng, subjects, times=(0, 1, 2, 3, 4), features=500, slopes=0.0, missed=0.0, jitter=0.0):
    """Repeated measures with subject levels, a common curved trend and random slopes."""
    subject, visit = np.divmod(np.arange(subjects * len(times)), len(times))
    kept = (visit == 0) | (rng.random(len(visit)) >= missed)
    subject, visit = subject[kept], visit[kept]
    time = np.array(times, dtype=float)[visit] + rng.uniform(-jitter, jitter, len(visit))
    course = (time - time.min()) / np.ptp(time)
    X = noise(rng, len(time), features) + rng.normal(size=(subjects, features))[subject]
    X += np.outer(np.sin(3 * course), rng.normal(size=features))
    X += slopes * rng.normal(size=(subjects, features))[subject] * course[:, None]
    return {"X": X, "time": time, "subject": subject}, course


def courses(rng, sizes=(10, 10), peak=0.0, divergence=0.0, offset=0.0, **design):
    """Feature 0 peaks or diverges in the first group, and feature 1 is offset."""
    study, course = visits(rng, sum(sizes), **design)
    first = study["subject"] < sizes[0]
    study["X"][:, 0] += first * (peak * (np.abs(course - 0.5) < 0.1) + divergence * course)
    study["X"][:, 1] += first * offset
    return study | {"y": first}, {0} if peak or divergence else set()


def keep_rows(study, rows):
    return {name: values[rows] for name, values in study.items()}


def one_dropout(rng):
    """Five visits in a year; one subject is seen only on days 0 and 3."""
    study, true = courses(rng, (20, 20), divergence=3, times=(0, 91, 182, 273, 364))
    lost = study["subject"] == 0
    study["time"][lost & (study["time"] == 91)] = 3
    return keep_rows(study, ~lost | (study["time"] <= 3)), true


def dropout_in_small_group(rng):
    study, true = courses(rng, (10, 30), slopes=1)
    last = np.where(np.arange(40) < 10, rng.integers(1, 4, 40), 4)
    return keep_rows(study, study["time"] <= last[study["subject"]]), true


def responder(rng):
    study, true = courses(rng, (20, 20), divergence=2.5, offset=3)
    return study | {"difference": "change"}, true


def specimens(rng, peak=0.0, rows=80):
    """New specimens at each of five times; feature 0 peaks in one group at the middle one."""
    time, first = np.arange(rows) % 5, np.arange(rows) < rows // 2
    X = noise(rng, rows, 500) + np.outer(np.sin(time), rng.normal(size=500))
    X[:, 0] += peak * first * (time == 2)
    return {"X": X, "y": first, "time": time}, {0} if peak else set()


def repeated_outcome(rng, cause=0.0, subjects=20):
    """The target changes within subjects, and has random slopes as the features do."""
    study, _ = visits(rng, subjects, features=501, slopes=2, missed=0.15)
    X, y = study["X"][:, :-1], study["X"][:, -1]
    return study | {"X": X, "y": y + cause * X[:, 0]}, {0} if cause else set()


def pairs(rng, shift=0.0, role="block", count=20):
    pair, treated = np.divmod(np.arange(2 * count), 2)
    X = noise(rng, 2 * count, 500) + rng.normal(0, 3, (count, 500))[pair]
    X[:, 0] += shift * treated
    study, labels = {"X": X, "y": treated}, np.array([f"pair {number}" for number in pair])
    study = with_forced(study, pair=labels) if role == "forced" else study | {role: labels}
    return study, {0} if shift else set()


def crossover(rng, periods=2):
    """Most subjects get the treatment second, and the features change with the period."""
    study, _ = visits(rng, 20, range(periods), slopes=2, missed=0.1 * (periods > 2))
    late = study["time"] >= periods / 2
    return study | {"y": late ^ (study["subject"] < 6)}, set()


def litters(rng):
    """Whole litters are treated, and littermates are alike."""
    litter = np.repeat(np.arange(12), rng.integers(2, 7, 12))
    X = noise(rng, len(litter), 500) + rng.normal(size=(12, 500))[litter]
    return {"X": X, "y": litter < 6, "block": litter}, set()


def time_as_target(rng, changing=0):
    study, course = visits(rng, 20, (10, 17, 24, 31, 38), slopes=1, missed=0.15)
    X = noise(rng, len(course), 500) + rng.normal(size=(20, 500))[study["subject"]]
    X += rng.normal(size=(20, 500))[study["subject"]] * course[:, None]
    X[:, :changing] += 2.5 * course[:, None]
    return {"X": X, "y": study["time"], "subject": study["subject"]}, set(range(changing))


def survival(rng, effect=0.0):
    X = noise(rng, 100, 2000)
    death, exit = rng.exponential(np.exp(-effect * X[:, 0])), rng.exponential(2, 100)
    return {"X": X, "y": np.minimum(death, exit), "event": death < exit}, {0} if effect else set()
