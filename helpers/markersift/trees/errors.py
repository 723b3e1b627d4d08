"""A tree whose events are recorded with errors (Szabo and Boucher 2002)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, logit

from markersift.trees.counts import Events
from markersift.trees.tree import Seed, Tree, from_the_leaves

HALF_A_CASE = 0.5  # imagined either way, to keep each probability off 0 and 1
# So many more are imagined for each error rate. They favour small rates where the data cannot
# tell, as among independent events.
CORRECT_CALLS = 5


@dataclass(frozen=True, repr=False)
class TreeWithErrors(Tree):
    """A tree of true events, which `to_frame` and `distribution` describe, and two error rates.

    An absent event is recorded with probability `false_positive`, and a present one is missed
    with probability `false_negative`. So every pattern can occur.
    """

    false_positive: float = 0.0
    false_negative: float = 0.0

    @property
    def error_rates(self) -> tuple[float, float]:
        return self.false_positive, self.false_negative

    def log_likelihood(self, events: Any) -> float:
        """The sum of the samples' log probabilities; `pattern_probability` has each sample's."""
        return super().log_likelihood(events).sum()

    def sample(self, count: int, *, seed: Seed = 0) -> pd.DataFrame:
        """Draw `count` samples as they would be recorded."""
        rng = np.random.default_rng(seed)
        true = super().sample(count, seed=rng)
        wrong = rng.random(true.shape) < np.where(true, self.false_negative, self.false_positive)
        return true.mask(wrong, 1 - true)

    def __repr__(self) -> str:
        rates = f"False positives {self.false_positive:.1%}, negatives {self.false_negative:.1%}"
        return f"{super().__repr__()}\n{rates}"


def fit_errors(tree: Tree, events: Events) -> TreeWithErrors:
    """Keep the edges of `tree`, and maximise the likelihood over all probabilities."""
    patterns, which = events.patterns()
    copies, names = np.bincount(which), events.names
    present, known = patterns.present.T, patterns.known_cells.T
    parent = {name: tree.parent.get(name) for name in names}  # unseen events hang from the root
    row = {name: place for place, name in enumerate((*names, None))}
    prior_trials = 2 * HALF_A_CASE + np.array([0] * len(names) + [CORRECT_CALLS] * 2)

    def model(logits: np.ndarray) -> TreeWithErrors:
        *edges, false_positive, false_negative = expit(logits).tolist()
        probability = dict(zip(names, edges, strict=True))
        return TreeWithErrors(parent, probability, (), false_positive, false_negative)

    def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        """Each gradient is the expected hits less the probability times the expected trials."""
        fitted, rates = model(logits), expit(logits)
        if_present, if_parent = from_the_leaves(fitted, patterns)
        true = np.ones(if_present.shape)  # the posterior probability that each event happened
        for name in fitted.order:
            j = row[name]
            true[j] = true[row[parent[name]]] * rates[j] * np.exp(if_present[j] - if_parent[j])
        of_parents, true = true[[row[above] for above in parent.values()]], true[:-1]
        errors = [((1 - true) * present).sum(axis=0), (true * (known & ~present)).sum(axis=0)]
        calls = [((1 - true) * known).sum(axis=0), (true * known).sum(axis=0)]
        hits = np.vstack([true, *errors]) @ copies + HALF_A_CASE
        trials = np.vstack([of_parents, *calls]) @ copies + prior_trials
        log_prior = HALF_A_CASE * logits.sum() + prior_trials @ np.log1p(-rates)
        return -if_present[-1] @ copies - log_prior, rates * trials - hits

    start = logit(np.clip([*(tree.probability.get(n, 0) for n in names), 0.02, 0.05], 0.01, 0.95))
    fit = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(-20, 20)] * len(start))
    return model(fit.x)
