"""Simulated untidy studies with a known truth, for the tests and the benchmark of the defaults.

As in `designs`, each function takes a generator, and returns the arguments of `ms.ses` and the
true features.
"""

import numpy as np
import pandas as pd


def _two_groups(X, cases):
    return {"X": X, "y": np.where(cases, "case", "control")}


def troponin(rng, unit=1e-3, size=20, others=12):
    """Features with SD 5, and a marker shifted by 1.6 SD that is given in another unit."""
    cases = np.arange(2 * size) < size
    X = rng.normal(50, 5, (2 * size, others + 1))
    X[:, 0] = (X[:, 0] + 8 * cases) * unit
    return _two_groups(X, cases), {0}


def dropped_point(rng, size=50, features=20, factor=100, slips=1, shift=2):
    """A marker around 8, of which some values have their decimal point in the wrong place."""
    cases = np.arange(2 * size) < size
    X = rng.normal(8, 1, (2 * size, features))
    X[:, 0] += shift * cases
    X[rng.choice(2 * size, slips, replace=False), 0] *= factor
    return _two_groups(X, cases), {0}


def skewed_marker(rng, size=40, features=20, skewed=1, shift=1.0):
    """Log-normal laboratory values. The first is shifted on the log scale, by `shift` SD."""
    cases = np.arange(2 * size) < size
    X = rng.normal(size=(2 * size, features))
    X[:, 0] += shift * cases
    X[:, :skewed] = np.exp(1.5 * X[:, :skewed])
    return _two_groups(X, cases), {0} if shift else set()


def saturating_marker(rng):
    """A marker that trails down from 100, as an oxygen saturation does."""
    study, true = skewed_marker(rng, size=50)
    study["X"][:, 0] = 100 - study["X"][:, 0]
    return study, true


def tail_marker(rng, size=100, features=20, share=0.15):
    """A skewed marker that is twenty times as high in a few of the cases, and else the same."""
    cases = np.arange(2 * size) < size
    X = np.exp(rng.normal(0, 0.8, (2 * size, features)))
    X[: round(share * size), 0] = 20 * np.exp(rng.normal(0, 0.2, round(share * size)))
    return _two_groups(X, cases), {0}


def rising_risk(rng, rows=50_000, features=30):
    """The log odds rise in a straight line with a log-normal marker. `risk` gives the truth."""
    X = rng.normal(size=(rows, features))
    X[:, 0] = np.exp(X[:, 0])
    return _two_groups(X, rng.random(rows) < risk(X[:, 0])), {0}


def risk(marker):
    return 1 / (1 + np.exp(4 - 0.6 * marker))


def extreme_sample(rng, rows=40, features=30, samples=1, cause=0.0):
    """Some samples are 8 SD out in a numeric target, and 8 times as spread in all features."""
    X = rng.normal(size=(rows, features))
    y = cause * X[:, 0] + rng.normal(size=rows)
    X[:samples] = 8 * rng.normal(size=(samples, features))
    y[:samples] = 8 * np.hypot(1, cause)
    return {"X": X, "y": y}, {0} if cause else set()


def slip_in_target(rng, rows=80, features=20):
    X = rng.normal(size=(rows, features))
    y = 10 + 0.7 * X[:, 0] + rng.normal(size=rows)
    y[0] *= 100
    return {"X": X, "y": y}, {0}


def noisy_class(rng, sizes=(15, 45), features=20):
    """The small class is three times as noisy."""
    cases = np.arange(sum(sizes)) < sizes[0]
    X = rng.normal(size=(len(cases), features))
    X[cases] *= 3
    return _two_groups(X, cases), set()


def noisy_site(rng, rows=120, features=30, forced=False):
    """Survival. A third of the patients are from a site with more noise and longer follow-up."""
    site = np.arange(rows) < rows // 3
    X = pd.DataFrame(rng.normal(size=(rows, features)) * np.where(site, 3, 1)[:, None])
    death, exit = rng.exponential(1, rows), np.where(site, 3, 0.3) * rng.uniform(0.5, 1, rows)
    study = {"X": X, "y": np.minimum(death, exit), "event": death < exit}
    if forced:
        study |= {"X": X.assign(site=np.where(site, "north", "south")), "forced": ["site"]}
    return study, set()


def uneven_noise(rng, rows=80, features=5):
    """Each sample has its own, heavy-tailed noise, in a numeric target and its features alike."""
    spread = 1 / np.sqrt(rng.chisquare(3, rows) / 3)
    X = rng.normal(size=(rows, features)) * spread[:, None]
    return {"X": X, "y": rng.normal(size=rows) * spread}, set()


def odd_confounder(rng, fault, rows=150, features=20):
    """A forced value moves the target and all features. It is log-normal, or has one slip."""
    cause = rng.normal(size=rows)
    crp = np.exp(1.5 * cause) if fault == "skew" else 50 + 10 * cause
    crp[0] *= 10 if fault == "slip" else 1
    X = pd.DataFrame(0.7 * cause[:, None] + rng.normal(size=(rows, features))).assign(crp=crp)
    return {"X": X, "y": cause + rng.normal(size=rows), "forced": ["crp"]}, set()


def replicates(rng, role="block", patients=12, features=200, tissue=1.0, shift=0.0):
    """Tumour and normal tissue of each patient, in three replicates that share its noise."""
    sample = np.arange(6 * patients) // 3
    patient, is_tumour = np.divmod(sample, 2)
    X = rng.normal(size=(patients, features))[patient] + rng.normal(0, 0.5, (len(sample), features))
    X += tissue * rng.normal(size=(2 * patients, features))[sample]
    X[:, 0] += shift * is_tumour
    study = {"X": pd.DataFrame(X), "y": np.where(is_tumour, "tumour", "normal")}
    labels = np.array([f"patient {number}" for number in patient])
    if role == "forced":
        study |= {"X": study["X"].assign(patient=labels), "forced": ["patient"]}
    else:
        study[role] = labels
    return study, {0} if shift else set()


def matched_sets(rng, sets=24, controls=3, features=60, shift=3.0):
    """Each case has its matched controls. Units are mixed, cases noisier, and one value slipped."""
    matched_set, place = np.divmod(np.arange(sets * (1 + controls)), 1 + controls)
    cases = place == 0
    X = rng.normal(size=(len(cases), features)) * np.where(cases, 2.5, 1)[:, None]
    X += rng.normal(0, 2, (sets, features))[matched_set]
    X[:, 0] += shift * cases
    X = (X + 20) * 10.0 ** rng.integers(-2, 3, features)
    X[rng.integers(len(X)), 0] *= 10
    return _two_groups(X, cases) | {"block": matched_set}, {0} if shift else set()


def reversed_by_site(rng, size=60, features=10):
    """The marker is higher in cases at each site, but lower at the sites that have more cases."""
    site = np.repeat(np.arange(4), size)
    cases = rng.random(len(site)) < np.array([0.15, 0.35, 0.65, 0.85])[site]
    X = rng.normal(size=(len(site), features))
    X[:, 0] += 1.5 * cases - 3 * site
    return _two_groups(X, cases) | {"block": site}, {0}


def noisy_subjects(rng, subjects=14, features=500, ratio=8):
    """A number at three visits. In three subjects, it and all features are far noisier."""
    subject, time = np.divmod(np.arange(3 * subjects), 3)
    values = rng.normal(size=(subjects, features + 1))[subject]
    values += rng.normal(size=values.shape)
    values[subject < 3] *= ratio
    return {"X": values[:, 1:], "y": values[:, 0], "subject": subject, "time": time}, set()


def level_courses(rng, subjects=30, visits=8, features=200, shifted=20, shift=1.3):
    """Courses that differ between two groups in their level alone."""
    subject, time = np.divmod(np.arange(subjects * visits), visits)
    cases = subject < subjects // 2
    X = rng.normal(size=(subjects, features))[subject] + rng.normal(size=(len(time), features))
    X[:, :shifted] += shift * cases[:, None]
    return _two_groups(X, cases) | {"time": time, "subject": subject}, set(range(shifted))


def gut(rng, rows=120, taxa=300):
    """Shares of taxa like those of a gut: a few are abundant, and most rare and often absent."""
    typical = rng.normal(0, 2.5, taxa)
    prevalence = 1 / (1 + np.exp(1 - 0.6 * typical - rng.normal(size=taxa)))
    amounts = np.exp(typical + rng.normal(0, 1.8, (rows, taxa)))
    amounts *= rng.random((rows, taxa)) < prevalence
    return amounts / amounts.sum(axis=1, keepdims=True)


def taxa(rng, change, profiles=None):
    """Counts of 60 cases and 60 controls, the target, and which taxa truly differ.

    `profiles` are real shares to draw the samples from.
    """
    shares = gut(rng) if profiles is None else profiles[rng.choice(len(profiles), 120, False)]
    cases, reads = np.arange(120) < 60, np.full(120, 30_000)
    true = np.zeros(shares.shape[1], dtype=bool)
    is_rare = shares.mean(axis=0) < np.quantile(shares.mean(axis=0), 0.85)
    if change in ("absent", "constant"):  # cases lack half of the rare taxa
        true = is_rare & (rng.random(len(true)) < 0.5)
        shares[np.ix_(cases, true)] = 0
    if change == "constant":  # and fifty more have one share in everybody
        shares = np.hstack([shares, np.full((120, 50), 1e-4)])
        true = np.append(true, np.zeros(50, dtype=bool))
    if change == "bloom":  # one taxon takes 60% in cases
        blooming = rng.choice(np.flatnonzero((shares > 0).mean(axis=0) > 0.5))
        true[blooming] = True
        shares[cases, blooming] = 0
        shares[cases, blooming] = 1.5 * shares[cases].sum(axis=1)
    if change == "deeper":
        reads[cases] *= 4
    counts = rng.multinomial(reads, shares / shares.sum(axis=1, keepdims=True))
    return counts, np.where(cases, "case", "control"), true


def profiles_to_identify(rng, rows=80, features=5000):
    """Intensities of a study and of as many outsiders, and the truth that an attacker may know."""
    means, sds = rng.normal(9, 1.5, features), rng.uniform(0.3, 1, features)
    cases = np.arange(2 * rows) % 2 == 0
    logs = rng.normal(size=(2 * rows, features))
    logs[:, :40] += 0.9 * (cases[:, None] - 0.5)
    spreads = sds * np.where(np.arange(features) < 40, np.hypot(1, 0.45), 1)
    return 2 ** (means + sds * logs), np.where(cases, "case", "control"), means, spreads
