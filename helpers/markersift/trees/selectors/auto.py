"""The default selector: the posterior probability that an event belongs to the tree.

Each event is noise, a child of the root, or a child of a more frequent member of the tree.
docs/trees.md gives the model, its priors and its measured performance.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betainc, betaln, expit, softmax

from markersift.trees.counts import Counts, most_frequent, ratio
from markersift.trees.selectors.registry import Verdict, selector

MOST_EVENTS = 15  # a larger tree is hard to read
# Edge probabilities are Beta(2, 2). In simulations, a uniform prior gives worse trees.
EDGE_SHAPE = 2
# A child's rate without its parent is Beta(1, b), from next to nothing up to a fifth on average.
LEAK_SHAPES = np.array([1000.0, 100.0, 30.0, 10.0, 4.0])
# The rates of the noise events are uniform between two of these ends, or, like the rates of
# passenger mutations, mostly small with a long tail: Beta(1, b).
NOISE_ENDS = np.array([*np.linspace(0, 0.5, 11), 0.6, 0.7, 0.8, 0.9, 1.0])
# The weight of a range that passes one half, against 1 for the others: such noise is unusual.
FREQUENT_NOISE_PRIOR = 0.03
NOISE_SHAPES = np.array([10.0, 15.0, 25.0, 50.0, 100.0, 300.0])
# Evidence beyond this is certainty, and more would cost the sums their precision.
MOST_LOG_EVIDENCE = 25.0


@dataclass(frozen=True)
class _Links:
    """Possible edges, with the log Bayes factor of "nested in the parent" against independence."""

    parent: np.ndarray
    child: np.ndarray
    evidence: np.ndarray


@selector(most=MOST_EVENTS)
def auto(counts: Counts) -> Verdict:
    """Keep an event that more likely belongs to the tree than to the noise.

    Wrongly keeping an event and wrongly dropping it cost the same L1 distance, twice its
    frequency, so one half is the best cut.
    """
    links = plain = _nesting(counts)
    belongs, stands_alone = _posterior(counts, links)
    kept = first_answer = belongs > 0.5
    background = np.ones(len(kept), dtype=bool)
    background[most_frequent(counts, kept, MOST_EVENTS)] = False
    # Each event that burden explains joins the background, and so sharpens the measure of burden.
    while (burden := _burden_evidence(counts, background)).any():
        links = replace(plain, evidence=plain.evidence - burden[plain.child])
        belongs, stands_alone = _posterior(counts, links)
        kept = belongs > 0.5
        if (kept | background).all():
            break
        background |= ~kept
    parent, child, evidence = links.parent, links.child, links.evidence
    in_tree = np.flatnonzero(kept[parent] & kept[child])

    def why(j: int) -> str:
        if not kept[j]:
            if first_answer[j]:
                return "the samples' burden of events explains its links about as well"
            return "neither clearly nested with another event nor more frequent than the noise"
        own = in_tree[(parent[in_tree] == j) | (child[in_tree] == j)]
        link = own[evidence[own].argmax()] if len(own) else None
        if link is None or (stands_alone[j] and evidence[link] < math.log(len(kept))):
            rest = "which stands out from the noise" if stands_alone[j] else "with weak links too"
            return f"in {counts.frequency[j]:.0%} of samples, {rest}"
        above, below = parent[link], child[link]
        return (
            f"{counts.both[below, above] / counts.first[below, above]:.0%} of samples with "
            f"{counts.names[below]} have {counts.names[above]}, "
            f"against {counts.frequency[above]:.0%} of all"
        )

    return Verdict(kept, belongs, why)


def _nesting(counts: Counts) -> _Links:
    """Score each positively related pair, with the more frequent event as the parent."""
    n = len(counts.names)
    rank = np.argsort(counts.by_frequency)
    parent, child = np.nonzero((rank[:, None] < rank) & (counts.correlation > 0))
    both, total = counts.both[parent, child], counts.total[parent, child]
    parents, children = counts.first[parent, child], counts.first[child, parent]
    leaked = children - both
    under_parent = betaln(both + EDGE_SHAPE, parents - both + EDGE_SHAPE)
    under_root = betaln(children + EDGE_SHAPE, total - children + EDGE_SHAPE)
    inside = under_parent - under_root
    by_leak = np.array(
        [inside + betaln(leaked + 1, total - parents - leaked + b) + np.log(b) for b in LEAK_SHAPES]
    )
    # The data set has one level of leak: weigh each by how well it explains all the events.
    fit = np.zeros((len(LEAK_SHAPES), n))
    for level, evidence in zip(fit, by_leak, strict=True):
        np.logaddexp.at(level, child, evidence - math.log(n))
    support = fit.sum(axis=1, keepdims=True)
    log_weights = support - np.logaddexp.reduce(support)
    return _Links(parent, child, np.logaddexp.reduce(by_leak + log_weights, axis=0))


def _count_likelihoods(counts: Counts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of each event's count: as a child of the root, and under each distribution of noise rates.

    Both are relative to a rate that is uniform from 0 to 1. The distributions' log priors follow.
    """
    carriers = counts.both.diagonal()[:, None]
    others = counts.total.diagonal()[:, None] - carriers

    def under_beta(a: float, b: float | np.ndarray) -> np.ndarray:
        uniform = betaln(carriers + 1, others + 1)
        return np.exp(betaln(carriers + a, others + b) - betaln(a, b) - uniform)

    below = betainc(carriers + 1, others + 1, NOISE_ENDS)
    low, high = np.triu_indices(len(NOISE_ENDS), 1)
    in_range = (below[:, high] - below[:, low]) / (NOISE_ENDS[high] - NOISE_ENDS[low])
    as_noise = np.hstack([in_range, under_beta(1, NOISE_SHAPES)])
    highest = np.append(NOISE_ENDS[high], np.zeros(len(NOISE_SHAPES)))
    log_prior = np.log(FREQUENT_NOISE_PRIOR) * (highest > 0.5)
    return under_beta(EDGE_SHAPE, EDGE_SHAPE)[:, 0], as_noise.clip(min=1e-30), log_prior


def _posterior(counts: Counts, links: _Links) -> tuple[np.ndarray, np.ndarray]:
    """Each event's probability of being in the tree, and whether its frequency alone suffices.

    This is belief propagation: an event hears from its possible parents, its possible children
    and the distribution of the noise rates, each time without the echo of what it told them.
    """
    n, parent, child = len(counts.names), links.parent, links.child
    seen = counts.frequency > 0
    as_member, as_noise, log_prior = _count_likelihoods(counts)
    factor = np.exp(links.evidence.clip(max=MOST_LOG_EVIDENCE))
    belongs, parent_belongs = seen / 2, np.full(len(parent), 0.5)
    from_children: np.ndarray = np.zeros(n)
    for_rates = np.zeros(as_noise.shape)
    for _ in range(50):
        from_others = softmax(log_prior + for_rates.sum(axis=0) - for_rates, axis=1)
        noise = (from_others * as_noise).sum(axis=1)
        # All sizes of tree, all sets of a size, and Cayley's (k + 1)^(k - 1) trees on a set are
        # equally likely. This gives the prior odds of one given place in a tree of k others.
        k = belongs.sum() - belongs
        prior_odds = ((k + 1) / (k + 2)) ** k / np.maximum(seen.sum() - k, 1)
        odds_of_place = prior_odds * as_member / noise
        offered = parent_belongs * factor
        places = 1 + np.bincount(child, offered, n)
        staying_out = np.exp(-from_children) / odds_of_place
        to_parent = np.log1p(factor / ((places + staying_out)[child] - offered).clip(min=1))
        from_children = np.bincount(parent, to_parent, n)
        log_odds = np.log(odds_of_place * places) + from_children
        parent_belongs = expit(log_odds[parent] - to_parent)
        as_tree = np.exp(log_odds.clip(max=100)) * noise
        # Halving each step keeps the events from all changing their minds at once.
        for_rates = (for_rates + np.log(as_noise + as_tree[:, None]) * seen[:, None]) / 2
        before, belongs = belongs, expit(log_odds) * seen
        if np.abs(belongs - before).max() < 1e-3:
            break
    return belongs, odds_of_place > 1


def _burden_evidence(counts: Counts, background: np.ndarray) -> np.ndarray:
    """The log factor by which a parent must do better, as the background events predict the child.

    Samples with many events of any kind make all events co-occur. The rival explanation is scored
    by BIC, from the child's correlation with each sample's count of the other background events.
    """
    present, known = counts.events.present, counts.events.known_cells
    background = background & (counts.frequency > 0)
    excess = np.where(known, present - counts.frequency, 0)
    load = (excess @ background)[:, None] - excess * background
    load *= known
    samples = known.sum(axis=0).clip(min=2)
    spread = np.einsum("ij,ij->j", excess, excess) * np.einsum("ij,ij->j", load, load)
    r = ratio(np.einsum("ij,ij->j", excess, load), np.sqrt(spread)).clip(0, 1 - 1e-9)
    return (-samples * np.log1p(-(r**2)) / 2 - np.log(samples) / 2).clip(min=0)
