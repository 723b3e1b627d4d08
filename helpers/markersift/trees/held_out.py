"""Which model of progression do the data support? The one that predicts held-out samples."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.checks import InputError, as_table, check_number
from markersift.evidence.resampling import unit_folds
from markersift.trees.counts import check_events
from markersift.trees.fitting import fit_tree
from markersift.trees.mixture import fit_mixture
from markersift.trees.network import FOLDS, fit_network
from markersift.trees.tree import Tree

CLEAR_GAIN = 2  # standard errors; a smaller gain over independent events is often chance
# A log-likelihood per sample that is 1% in probability. In a large study a richer model can win
# by less than this, and still by many standard errors.
NEGLIGIBLE = 0.01


def _fit_independent(events: pd.DataFrame) -> Tree:
    # Half a case either way, so that no held-out sample is impossible.
    rates = (events.sum() + 0.5) / (events.count() + 1)
    return Tree(dict.fromkeys(events), rates.to_dict())


def compare_models(events: Any, *, trees: int = 1, seed: int = 0) -> pd.DataFrame:
    """Cross-validate independent events, the tree with errors, a mixture and the network.

    A row has the model's held-out `log_likelihood` per sample over five folds, its `gain` over
    independent events, and that gain's `standard_error`. Of the models that gain over two standard
    errors, the simplest within one standard error (or 0.01) of the best is `supported`; if none
    does, independence is. The mixture has a star and `trees` trees.
    """
    check_number("seed", seed, 0, whole=True)
    table = as_table(events, "events")
    present = check_events(table).present
    folds = unit_folds(np.arange(len(table)), FOLDS, np.random.default_rng(seed))
    # A mixture ignores an event that its training samples lack, which would flatter it.
    table = table.loc[:, np.all([present[rows].any(axis=0) for rows, _ in folds], axis=0)]
    if table.empty:
        raise InputError("No event is in enough samples to cross-validate a model.")
    simplest_first: dict[str, Any] = {
        "independent": _fit_independent,
        "tree": partial(fit_tree, errors="fit"),
        "mixture": partial(fit_mixture, trees=trees, equal_star=False, starts=3, seed=seed),
        "network": partial(fit_network, seed=seed),
    }
    scores = pd.DataFrame(0.0, range(len(table)), pd.Index(simplest_first, name="model"))
    for name, fit in simplest_first.items():
        for training, held_out in folds:
            probability = fit(table.iloc[training]).pattern_probability(table.iloc[held_out])
            scores.loc[held_out, name] = np.log(probability.to_numpy())
    gain = scores.sub(scores.independent, axis=0)
    clear = scores.loc[:, gain.mean() > CLEAR_GAIN * gain.sem()]
    supported = "independent"
    if not clear.empty:
        shortfall = clear.rsub(clear[clear.mean().idxmax()], axis=0)
        supported = (shortfall.mean() <= shortfall.sem().clip(lower=NEGLIGIBLE)).idxmax()
    result = {"log_likelihood": scores.mean(), "gain": gain.mean(), "standard_error": gain.sem()}
    return pd.DataFrame(result).assign(supported=scores.columns == supported)
