"""The column that a target was made from: by merging codes, by a cut, or by a change of unit."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import special, stats

from markersift.core.structure import MOST_NUMBERED_CLASSES
from markersift.core.study import Study
from markersift.data.questions.association import MOST_FEATURES, chance_of_tie

# The risk that a column of noise shows such a structure. All the candidates share it.
CHANCE = 0.001
# A status, stage or Rankin score has at most this many codes. More are a rounded measurement.
MOST_CODES = 7
# Log likelihood ratios in favour of a cut. A normal value that was cut into 20 + 20 passes the
# first in 86%, and an evenly spread one cut into 50 + 50 the second in 93%. A marker that is
# shifted by 2 to 4 SD passes either in about 1%.
NORMAL_CUT_EVIDENCE = 3.0
ANY_CUT_EVIDENCE = 4.0
# A column of which the classes explain this share is shifted by over 1 SD, and may separate them
# by luck.
SHIFTED = 0.25
# The gap at a cut is a spacing like any other, so it exceeds the sum of this many on each side
# once in 64. A marker that is off in one class, as Xist is in males, leaves a wide gap.
SPACINGS = 3


def origins_of_target(raw: Study, candidates: pd.Index, plain: pd.Index) -> list[str]:
    """The `candidates` that settle the target or the event. Only the `plain` can be codes."""
    level, found = CHANCE / max(len(candidates), 1), set()
    for outcome in (raw.y, raw.event):
        if outcome is None or outcome.nunique() < 2:
            continue
        if outcome.nunique() <= MOST_NUMBERED_CLASSES:
            found |= {*_codes(raw, plain, outcome, level), *_cuts(raw, outcome, level)}
        elif outcome.dtype.kind in "iuf":
            found |= set(_copies(raw, outcome, level))
    return sorted((name for name in found if name in candidates), key=candidates.get_loc)


def _pairs(raw: Study, name: str, outcome: pd.Series) -> tuple[pd.Series, pd.Series]:
    """A column and the outcome, without gaps, and without the repeats of a subject's visits."""
    owner = raw.X.index if raw.subject is None else raw.subject
    rows = pd.DataFrame({"value": raw.X[name], "outcome": outcome, "owner": owner})
    rows = rows.dropna().drop_duplicates()
    return rows["value"], rows["outcome"]


def _codes(raw: Study, plain: pd.Index, classes: pd.Series, level: float) -> list[str]:
    """The columns of whole numbers in which each number belongs to one class."""
    values = raw.X[plain].to_numpy()
    is_possible = ~(values % 1 > 0).any(axis=0)
    for label in classes.unique():  # one row of each class rules out most columns
        inside = (classes == label).to_numpy()
        is_possible &= ~(values[~inside] == values[inside.argmax()]).any(axis=0)
    found = []
    for name in plain[is_possible]:
        cells, labels = _pairs(raw, name, classes)
        codes = np.unique(cells)
        if labels.nunique() < 2 or (labels.groupby(cells).nunique() > 1).any():
            continue
        # Node-negative is 0 nodes, and node-positive is 1, 2 or any number more.
        lowest_is_a_class = cells[labels == labels[cells.idxmin()]].nunique() == 1
        is_count = lowest_is_a_class and codes[1] == codes[0] + 1
        by_chance = chance_of_tie(labels) ** (len(cells) - len(codes))
        if (len(codes) <= MOST_CODES or is_count) and by_chance < level:
            found.append(name)
    return found


def _cuts(raw: Study, classes: pd.Series, level: float) -> list[str]:
    """The measurements whose classes do not overlap, and yet crowd against each other."""
    values = raw.X.to_numpy()
    members = [(classes == label).to_numpy()[:, None] for label in classes.unique()]
    lows = np.array([np.fmin.reduce(values, where=rows, initial=np.inf) for rows in members])
    highs = np.array([np.fmax.reduce(values, where=rows, initial=-np.inf) for rows in members])
    # The ends may meet, if the values were rounded after the cut.
    in_order = (np.sort(highs, axis=0)[:-1] <= np.sort(lows, axis=0)[1:]).all(axis=0)
    separating = raw.X.columns[in_order & (lows < highs).all(axis=0)]
    if separating.empty:
        return []
    found, rivals = [], max(_count_shifted(raw.X, classes), len(separating))
    for name in separating:
        cells, labels = _pairs(raw, name, classes)
        if _chance_of_order(labels) < level and _is_cut(cells, labels, rivals):
            found.append(name)
    return found


def _count_shifted(table: pd.DataFrame, classes: pd.Series) -> int:
    """About how many columns differ much between the classes."""
    stride = table.shape[1] // MOST_FEATURES + 1
    ranks = table.iloc[:, ::stride].rank()
    explained = ranks.groupby(classes).transform("mean").var() / ranks.var()
    return stride * int((explained > SHIFTED).sum())


def _chance_of_order(labels: pd.Series) -> float:
    """The chance that noise sorts these classes perfectly."""
    sizes = labels.value_counts().to_numpy()
    log_orders = special.gammaln(len(sizes) + 1) + special.gammaln(sizes + 1).sum()
    return float(np.exp(log_orders - special.gammaln(len(labels) + 1)))


def _is_cut(cells: pd.Series, labels: pd.Series, rivals: int = 1) -> bool:
    """Whether "one distribution, cut" is much likelier than "a normal one for each class".

    Of many real markers, one is bound to separate the classes by luck and look like a cut. So the
    more such `rivals` there are, the more evidence is needed.
    """
    if not _classes_touch(cells, labels):
        return False
    values, classes = cells.to_numpy(), pd.factorize(labels)[0]
    scales = [(values, 0.0)]  # each with its log Jacobian
    if (values > 0).all():
        scales.append((np.log(values), -np.log(values).sum()))
    as_one, as_several, of_classes = [], [], []
    for scaled, jacobian in scales:
        as_one.append(stats.norm.logpdf(scaled, scaled.mean(), scaled.std()).sum() + jacobian)
        for log_joint, extra_parameters in _class_models(scaled, classes):
            own = log_joint[np.arange(len(classes)), classes].sum()
            as_several.append(own + jacobian - extra_parameters)  # as in AIC
            of_classes.append(own - special.logsumexp(log_joint, axis=1).sum())
    # The second ratio takes the values as given, so it needs no shape for the one distribution.
    # A cut makes the classes certain; otherwise samples near a border might have crossed it.
    for_normal, for_any_shape = max(as_one) - max(as_several), -max(of_classes)
    margin = max(for_normal - NORMAL_CUT_EVIDENCE, for_any_shape - ANY_CUT_EVIDENCE)
    return bool(margin > np.log(rivals))


def _classes_touch(cells: pd.Series, labels: pd.Series) -> bool:
    """Whether each class begins about where the one below it ends."""
    parts = sorted((np.unique(part) for _, part in cells.groupby(labels)), key=np.mean)
    for lower, upper in pairwise(parts):
        gap = upper[0] - lower[-1]
        nearby = np.ptp(lower[-SPACINGS - 1 :]) + np.ptp(upper[: SPACINGS + 1])
        if gap > nearby:
            return False
    return True


def _class_models(values: np.ndarray, classes: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """rows x classes of log densities: with one variance, and then with one for each class."""
    sizes = np.bincount(classes)
    means = np.bincount(classes, values) / sizes
    own = np.bincount(classes, (values - means[classes]) ** 2) / sizes
    pooled, log_shares = np.average(own, weights=sizes), np.log(sizes / len(values))
    yield log_shares + stats.norm.logpdf(values[:, None], means, np.sqrt(pooled)), 0
    if (own > 0).all():
        yield log_shares + stats.norm.logpdf(values[:, None], means, np.sqrt(own)), len(sizes) - 1


def _copies(raw: Study, y: pd.Series, level: float) -> list[str]:
    """The columns that never disagree with a numeric target about the order of two samples."""
    first_rows = np.unique(y, return_index=True)[1]
    some = np.linspace(0, len(first_rows) - 1, MOST_NUMBERED_CLASSES).astype(int)
    steps = np.diff(raw.X.to_numpy()[first_rows[some]], axis=0)  # a few rows rule out most columns
    turns = (steps > 0).any(axis=0) & (steps < 0).any(axis=0)
    found = []
    for name in raw.X.columns[~turns & (steps != 0).any(axis=0)]:
        cells, target = _pairs(raw, name, y)
        if min(cells.nunique(), target.nunique()) < 2:
            continue
        correlation = stats.spearmanr(cells, target).statistic
        in_order = target.to_numpy()[np.lexsort((target, np.sign(correlation) * cells))]
        by_chance = stats.chi2.sf((len(cells) - 1) * correlation**2, 1)
        if (np.diff(in_order) < 0).any() or by_chance >= level:
            continue
        # Two values may be the target cut in two, or a marker that shifts it far.
        if cells.nunique() > 2 or _is_cut(target, cells):
            found.append(name)
    return found
