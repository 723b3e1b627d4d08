"""The guard: what the best of all features would score by chance, found by permutation."""

import math
from dataclasses import dataclass

import numpy as np

from markersift.evidence.permutation import permutation_p_value, permutation_threshold
from markersift.temporal.design import BLOCK_CELLS, Design, fitting_tests
from markersift.temporal.independence import TESTS, Adjusted, kernels
from markersift.temporal.independence.outcome import rao_f
from markersift.temporal.search import each_given
from markersift.temporal.shuffles import shuffled_units

MARGIN = 1e-9  # ties count against a feature, whatever the rounding


@dataclass(frozen=True, eq=False)
class Guard:
    """The bar that a feature must clear, and how the strongest feature compares."""

    level: float  # the accepted chance of selecting anything when nothing matters
    permutations: int
    p_value: float  # of the strongest feature, allowing for all the others tried
    log_threshold: float  # a feature's own log p-value must be below this
    strongest: int
    strongest_log_p: float
    passing: np.ndarray  # the features that clear the bar on their own


def raise_guard(design: Design, study: Adjusted, alpha: float, seed: int) -> Guard:
    """Permute the adjusted target (Freedman and Lane) and score every feature each time."""
    level = min(max(alpha, 0.001), 0.05)
    count = min(math.ceil(5 / level), 1000) - 1
    orders = shuffled_units(design, count, np.random.default_rng(seed))
    targets = study.targets[:, np.vstack([np.arange(len(study.y)), orders])].transpose(1, 0, 2)
    targets = targets - targets @ study.basis.T @ study.basis
    weighted, lengths = _weigh_subjects(design, study, targets)
    observed, largest = _scores(study.features, _unit_targets(targets, weighted), lengths)

    threshold = permutation_threshold(largest[1:], level)
    shape = np.full((2, 2), [[study.features.shape[1]], [len(study.targets)]], dtype=float)
    wilks = np.maximum(1 - np.array([threshold, observed.max()]), 1e-14)
    log_threshold, log_p = rao_f(wilks, shape[0], shape[1], study.df - shape[0]).log_p()
    return Guard(
        level,
        count,
        permutation_p_value(observed.max(), largest[1:]),
        log_threshold,
        int(observed.round(12).argmax()),
        log_p,
        np.flatnonzero(observed > threshold * (1 + MARGIN)),
    )


def _weigh_subjects(
    design: Design, study: Adjusted, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The targets times the inverse covariance, and the features' squared lengths under it.

    The covariance is that of one mixed model without features; refitting it for each feature
    and permutation would cost many times the search.
    """
    correlation = TESTS[_default_test(design)].correlation
    if correlation is None:
        return targets, np.ones(len(study.features))
    rho, between = correlation(study, np.empty(0, dtype=np.intp))[0], study.subject_axes
    discount = rho * between.sizes / (1 - rho + rho * between.sizes)
    lengths = 1 - np.einsum("fs,fs,s->f", between.features[:, 0], between.features[:, 0], discount)
    return targets - (targets @ between.axes * discount) @ between.axes.T, lengths


def _unit_targets(targets: np.ndarray, weighted: np.ndarray) -> np.ndarray:
    """Rescale each arrangement's weighted targets so that they are orthonormal."""
    sizes, vectors = np.linalg.eigh(targets @ weighted.transpose(0, 2, 1))
    scales = (sizes > 1e-12) / np.sqrt(np.maximum(sizes, 1e-12))
    return scales[:, :, None] * (vectors.transpose(0, 2, 1) @ weighted)


def _scores(
    features: np.ndarray, targets: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """1 - Wilks' lambda: of each feature for the first arrangement, and the largest for each."""
    arrangements, responses, units = targets.shape
    columns = np.ascontiguousarray(targets.transpose(2, 1, 0)).reshape(units, -1)
    observed, largest = np.empty(len(features)), np.zeros(arrangements)
    step = max(BLOCK_CELLS // columns.shape[1], 64)
    for start in range(0, len(features), step):
        block = slice(start, start + step)
        products = (features[block].reshape(-1, units) @ columns).reshape(
            -1, responses, arrangements
        )
        _score_block(features[block], products, lengths[block], observed[block], largest)
    return observed, largest


@kernels.kernel
def _score_block(
    features: np.ndarray,
    products: np.ndarray,
    lengths: np.ndarray,
    observed: np.ndarray,
    largest: np.ndarray,
) -> None:
    """For two columns and two or more classes, Wilks' lambda is a 2 x 2 determinant."""
    width, arrangements = features.shape[1], len(largest)
    first, second, shared = np.empty(arrangements), np.empty(arrangements), np.empty(arrangements)
    for feature in range(len(features)):
        row, scale = feature * width, 1 / lengths[feature]
        for a in range(arrangements):
            first[a] = scale * products[row, 0, a] ** 2
        for response in range(1, products.shape[1]):
            for a in range(arrangements):
                first[a] += scale * products[row, response, a] ** 2
        if width == 2:
            overlap = 0.0
            for i in range(features.shape[2]):
                overlap += features[feature, 0, i] * features[feature, 1, i]
            scale = 1 / math.sqrt(1 - overlap**2) if 1 - overlap**2 > 1e-10 else 0.0
            for a in range(arrangements):
                second[a] = shared[a] = 0.0
            for response in range(products.shape[1]):
                for a in range(arrangements):
                    level = products[row, response, a]
                    slope = scale * (products[row + 1, response, a] - overlap * level)
                    second[a] += slope**2
                    shared[a] += slope * level
            for a in range(arrangements):
                first[a] = 1 - (1 - first[a]) * (1 - second[a]) + shared[a] ** 2
        observed[feature] = first[0]
        for a in range(arrangements):
            largest[a] = first[a] if first[a] > largest[a] else largest[a]


def revise(
    design: Design, study: Adjusted, picks: np.ndarray, candidates: np.ndarray, guard: Guard
) -> np.ndarray:
    """Hold each pick, and each candidate left out, against the bar given all the other picks.

    The weakest pick goes if it fails; failing that, the strongest outsider comes back if it
    passes. The search drops a true cause when one small set happens to mask it, and keeps its
    proxies instead. The scenario's default test decides, since the bar is on its scale.
    """
    run, bar = TESTS[_default_test(design)].run, guard.log_threshold * (1 + MARGIN)
    readmitted = np.zeros(len(candidates), dtype=bool)  # once each, so that this ends
    while True:
        if len(picks):
            sets = np.array([np.roll(picks, -place - 1) for place in range(len(picks))])
            log_p = run(study, sets).log_p()
            if log_p.max() >= bar:
                picks = np.delete(picks, log_p.argmax())
                continue
            picks = picks[np.argsort(log_p, kind="stable")]
        outside = np.flatnonzero(~readmitted & ~np.isin(candidates, picks))
        if not len(outside) or len(picks) >= study.capacity:
            return picks
        outcome = run(study, each_given(picks, candidates[outside]))
        hopeful = outcome.passing(math.exp(bar))
        if not len(hopeful):
            return picks
        best = outside[hopeful[outcome.log_p(hopeful).argmin()]]
        readmitted[best], picks = True, np.append(picks, candidates[best])


def _default_test(design: Design) -> str:
    return fitting_tests(design.scenario, design.has_classes)[0]
