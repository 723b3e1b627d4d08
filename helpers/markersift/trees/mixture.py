"""A mixture of a star and trees (Beerenwinkel et al. 2005), in which every pattern can occur."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.checks import InputError, check_number
from markersift.evidence.parallel import repeat
from markersift.trees.counts import Events, check_events, named_events, ratio
from markersift.trees.fitting import tree_from_counts
from markersift.trees.tree import Tree, log_probabilities

MAX_ROUNDS = 1000
# A round can lose likelihood and a later one regain it. So EM stops only after this many rounds
# in a row that gain less than this.
PATIENCE, LEAST_GAIN = 5, 1e-6
# A pattern's first weights, against 1 more for its nearest tree. A component that starts with
# no share of a pattern can hardly win it later.
FIRST_STAR, FIRST_TREE = 0.2, 0.05


@dataclass(frozen=True, repr=False)
class Mixture:
    """A star, in which events are independent, and one tree or more.

    `components` are the star and then the trees, by falling `weights`: their shares of the samples.
    `log_likelihood` and `bic` are on the data fitted; the BIC counts weights and probabilities, not
    the choice of edges. `converged` is False if EM was still improving after `MAX_ROUNDS` rounds.
    """

    components: tuple[Tree, ...]
    weights: tuple[float, ...]
    log_likelihood: float
    bic: float
    converged: bool

    @property
    def labels(self) -> list[str]:
        """A name for each component."""
        return ["star", *(f"tree {number}" for number in range(1, len(self.weights)))]

    def _joint(self, events: Any) -> pd.DataFrame:
        checked, samples = named_events(events, list(self.components[0].parent))
        given = np.transpose([log_probabilities(tree, checked) for tree in self.components])
        return pd.DataFrame(given + np.log(self.weights), samples, self.labels)

    def pattern_probability(self, events: Any) -> pd.Series:
        """The probability of each sample's pattern, summed over its unknown cells."""
        return np.exp(self._joint(events)).sum(axis=1).rename("probability")

    def responsibilities(self, events: Any) -> pd.DataFrame:
        """Samples x components: the probability that each sample came from each."""
        joint = self._joint(events)
        return np.exp(joint.sub(np.logaddexp.reduce(joint.to_numpy(), axis=1), axis=0))

    def to_frame(self) -> pd.DataFrame:
        """The edges of every component."""
        frames = [tree.to_frame() for tree in self.components]
        return pd.concat(frames, keys=self.labels, names=["component"])

    def __repr__(self) -> str:
        shares = zip(self.labels, self.weights, strict=True)
        parts = ", ".join(f"{label} {weight:.1%}" for label, weight in shares)
        warning = "" if self.converged else " (not converged)"
        return f"Mixture of {parts}; log-likelihood {self.log_likelihood:.2f}{warning}"


def fit_mixture(
    events: Any,
    *,
    trees: int = 1,
    equal_star: bool = True,
    starts: int = 10,
    seed: int = 0,
    jobs: int = 1,
) -> Mixture:
    """Fit a star and `trees` oncogenetic trees by EM.

    Rtreemix's K is `trees` + 1. With `equal_star`, as in Rtreemix, all events share one
    probability in the star. The best of `starts` fits is returned: a tree never regains a sample
    that contradicts it, so more starts help with several trees.
    """
    check_number("trees", trees, 1, whole=True)
    check_number("starts", starts, 1, whole=True)
    checked = check_events(events)
    seen = checked.present.any(axis=0)
    if not seen.any():
        raise InputError("No sample has any event, so there is no mixture to fit.")
    patterns, which = checked.columns(np.flatnonzero(seen)).patterns()
    task = partial(_climb, patterns, np.bincount(which), trees, equal_star)
    fits = repeat(task, starts, seed=seed, jobs=jobs, label="Fitting mixtures")
    return max(fits, key=lambda fit: fit.log_likelihood)


def _first_shares(
    patterns: Events, copies: np.ndarray, trees: int, rng: np.random.Generator
) -> np.ndarray:
    """Give each pattern mostly to the tree whose randomly drawn centre is nearest."""
    centres = patterns.present[rng.choice(len(copies), trees, p=copies / copies.sum())]
    distance = (centres[:, None] != patterns.present).sum(axis=2)
    distance = distance + rng.random(distance.shape)
    is_nearest = distance == distance.min(axis=0)
    shares = np.vstack([np.full(len(copies), FIRST_STAR), FIRST_TREE + is_nearest])
    return shares / shares.sum(axis=0)


def _star(patterns: Events, weights: np.ndarray, equal: bool) -> Tree:
    hits, trials = weights @ patterns.present, weights @ patterns.known_cells
    rates = np.full(len(hits), hits.sum() / trials.sum()) if equal else ratio(hits, trials)
    rates = rates.clip(1e-9, 1 - 1e-9).tolist()  # the star must rule out no pattern
    return Tree(dict.fromkeys(patterns.names), dict(zip(patterns.names, rates, strict=True)))


def _climb(
    patterns: Events, copies: np.ndarray, trees: int, equal_star: bool, rng: np.random.Generator
) -> Mixture:
    """EM from one start. Desper's tree is no maximum-likelihood step, so the best round is kept."""
    shares = _first_shares(patterns, copies, trees, rng)
    best, stalled = -math.inf, 0
    for _ in range(MAX_ROUNDS):
        weighted = shares * copies + 1e-300
        weights = weighted.sum(axis=1) / copies.sum()
        components = [_star(patterns, weighted[0], equal_star)]
        components += [tree_from_counts(patterns.count(row)) for row in shares[1:] * copies]
        joint = np.array([log_probabilities(tree, patterns) for tree in components])
        joint += np.log(weights)[:, None]
        total = np.logaddexp.reduce(joint, axis=0)
        shares, log_likelihood = np.exp(joint - total), float(total @ copies)
        stalled = 0 if log_likelihood > best + LEAST_GAIN else stalled + 1
        if log_likelihood > best:
            best, best_components, best_weights = log_likelihood, components, weights
        if stalled == PATIENCE:
            break
    order = [0, *(1 + np.argsort(-best_weights[1:], kind="stable"))]
    edges = sum(len(tree.parent) for tree in best_components[1:])
    parameters = trees + edges + (1 if equal_star else len(patterns.names))
    return Mixture(
        tuple(best_components[k] for k in order),
        tuple(best_weights[order].tolist()),
        best,
        parameters * math.log(copies.sum()) - 2 * best,
        converged=stalled == PATIENCE,
    )
