"""The hazard network against its definition, and the evidence for its effects."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

import markersift as ms
from markersift import trees
from markersift.trees.counts import check_events
from markersift.trees.hazards import StateSpace


def by_definition(theta):
    """All states, and the probability of being observed in each, from the full rate matrix."""
    n = theta.shape[1]
    states = np.array(list(product((0, 1), repeat=n)))
    generator = np.zeros((2**n, 2**n))
    for s, state in enumerate(states):
        for i in np.flatnonzero(state == 0):
            rate = np.exp(theta[i, i] + theta[i] @ state)
            generator[s + 2 ** (n - 1 - i), s] += rate
            generator[s, s] -= rate
    observation = np.exp(states @ theta[n])
    time_spent = np.linalg.solve(np.diag(observation) - generator, np.eye(2**n)[0])
    return states, observation * time_spent


def brute_force(theta, cells):
    states, mass = by_definition(theta)
    fits = ((cells[:, None] == states) | np.isnan(cells)[:, None]).all(axis=2)
    return np.log(fits @ mass)


@given(st.integers(1, 5), st.sampled_from([0, 0.3]), st.integers(0, 1000))
def test_likelihood_and_gradient_equal_brute_force(n, unknown, seed):
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=(n + 1, n))
    cells = np.where(rng.random((12, n)) < unknown, np.nan, rng.random((12, n)) < 0.4)
    network, expected = trees.Network(list(range(n)), theta, 0.0), brute_force(theta, cells)
    assert np.log(network.pattern_probability(cells)).tolist() == pytest.approx(expected, abs=1e-9)
    assert network.log_likelihood(cells) == pytest.approx(expected.sum(), abs=1e-9)
    space = StateSpace(check_events(cells))
    slope = approx_fprime(theta.ravel(), lambda t: brute_force(t.reshape(-1, n), cells).sum(), 1e-7)
    assert space.solve(theta, space.copies)[1].ravel() == pytest.approx(slope, abs=1e-4)


@pytest.fixture(scope="module")
def planted():
    """a promotes b, c and d inhibit each other, and four more events share only time."""
    theta = np.eye(9, 8) * [-0.3, -3, -0.7, -0.7, -1, -1, -1.5, -1.5]
    theta[1, 0], theta[2, 3], theta[3, 2] = 3, -2.5, -2.5
    states, mass = by_definition(theta)
    rows = np.random.default_rng(0).choice(len(states), 1500, p=mass)
    return pd.DataFrame(states[rows], columns=list("abcdefgh"))


@pytest.mark.parametrize("unknown", [0, 0.15])
def test_planted_effects_are_recovered(planted, unknown):
    network = trees.fit_network(planted.mask(np.random.default_rng(1).random((1500, 8)) < unknown))
    assert network.effects.loc["b", "a"] == pytest.approx(3, abs=0.8)
    assert max(network.effects.loc["c", "d"], network.effects.loc["d", "c"]) < -1.3
    assert network.effects.loc["e":, "e":].abs().max(axis=None) < 0.4
    assert network.base_rates["e"] == pytest.approx(np.exp(-1), rel=0.3)
    shuffled = planted[list("hgfedcba")].assign(other=7)
    assert network.log_likelihood(shuffled) == network.log_likelihood(planted)


def test_only_planted_effects_are_claimed(planted):
    selection = ms.select_events(planted, method="linked")
    effects = trees.bootstrap_network(planted, selection, draws=30, null_tables=19).effects
    claimed = effects[effects.claimed]
    assert set(claimed.source + claimed.target) == {"ab", "cd", "dc"}


def test_every_null_table_is_selected_from_anew(planted, monkeypatch):
    monkeypatch.setattr("markersift.trees.selectors.registry.SELECTORS", tables := {})
    monkeypatch.setattr("markersift.trees.selection.SELECTORS", tables)
    seen = set()

    @trees.selector()
    def watched(counts):
        seen.add(counts.events.present.tobytes())
        return trees.Verdict(counts.frequency > 0.3, counts.frequency, str)

    selection = ms.select_events(planted, method="watched")
    trees.bootstrap_network(planted, selection, draws=1, null_tables=19)
    assert len(seen) == 20


def test_cross_validation_shrinks_noise_harder(planted):
    rng = np.random.default_rng(0)
    burden_only = planted[list("efgh")].iloc[rng.permutation(1500)[:500]]
    assert trees.fit_network(burden_only).penalty * 500 > trees.fit_network(planted).penalty * 1500


def test_a_costly_table_is_refused_with_the_number_to_keep():
    events = np.arange(100)[:, None] < np.arange(40, 0, -1)
    with pytest.raises(ms.InputError, match="Keep the 18 most frequent"):
        trees.fit_network(events)
    with pytest.raises(ms.InputError, match="Keep the 62 most frequent"):
        trees.fit_network(np.eye(70))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "events", [[[1]], [[0, 0]] * 9, [[1, 0, 1]] * 9, [[1, np.nan], [0, np.nan]]]
)
def test_degenerate_tables_give_every_pattern_a_probability(events):
    network = trees.fit_network(events)
    mass = network.pattern_probability(list(product((0, 1), repeat=len(events[0]))))
    assert mass.min() > 1e-12
    assert mass.sum() == pytest.approx(1)


def test_held_out_likelihood_is_that_of_mhn(public_data):
    # mhn 1.2.3 at its defaults, on these folds
    theirs = {"lung_msk": -3.9285, "breast": -5.6189, "colorectal": -5.7019, "renal": -5.0344}
    gains = []
    for name, score in theirs.items():
        events = ms.load_dataset(name).features
        fold = np.argsort(np.random.default_rng(0).permutation(len(events))) % 5
        ours = [
            trees.fit_network(events[fold != k]).log_likelihood(events[fold == k]) for k in range(5)
        ]
        gains.append(sum(ours) / len(events) - score)
    assert np.mean(gains) > -0.01


def test_held_out_samples_pick_the_model_behind_the_data(planted):
    truth = trees.random_tree(6, edge_range=(0.5, 0.8), seed=1)
    noisy = trees.TreeWithErrors(truth.parent, truth.probability, (), 0.03, 0.08).sample(800)
    independent = np.random.default_rng(0).random((400, 6)) < 0.3
    for model, events in [("network", planted), ("tree", noisy), ("independent", independent)]:
        table = trees.compare_models(events)
        assert table.index[table.supported].tolist() == [model]
    entropy = -6 * (0.3 * np.log(0.3) + 0.7 * np.log(0.7))
    assert table.log_likelihood["independent"] == pytest.approx(-entropy, abs=0.1)


def test_a_richer_model_must_win_by_more_than_a_trifle():
    rng = np.random.default_rng(0)
    first = rng.random(20_000) < 0.6
    second = first & (rng.random(20_000) < 0.6)
    slightly_exclusive = rng.random(20_000) < np.where(first, 0.3, 0.37)
    table = trees.compare_models(np.column_stack([first, second, slightly_exclusive]))
    assert table.gain["network"] > table.gain["tree"] and table.supported["tree"]


def test_the_one_sample_that_lacks_an_event_is_possible_under_every_model():
    events = np.column_stack([np.arange(40) > 0, np.arange(40) % 2])
    assert np.isfinite(trees.compare_models(events).log_likelihood["independent"])


def test_effects_that_the_penalty_has_all_but_removed_are_not_listed(planted):
    selection = ms.select_events(planted, method="linked")
    effects = trees.bootstrap_network(planted, selection, draws=1, null_tables=19).effects
    assert np.log(effects.hazard_ratio).abs().min() > 0.1


def test_a_bootstrapped_network_keeps_the_events_that_it_can_afford():
    events = np.random.default_rng(0).random((60, 13)) < 0.2
    events[0] = True  # this sample alone brings 8,192 subsets
    selection = ms.select_events(events, method="freq", threshold=0.01)
    assert (
        len(trees.bootstrap_network(events, selection, draws=1, null_tables=19).network.names) == 12
    )
