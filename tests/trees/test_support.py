"""The bootstrap, the intervals and the mixture."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import markersift as ms
from markersift import trees


@pytest.mark.parametrize("unknown", [0, 0.15])
def test_support_agrees_with_a_loop_over_resamples(unknown):
    rng = np.random.default_rng(0)
    events = trees.simulate_events(trees.Setting(samples=30), seed=3)[0]
    events = events.mask(rng.random(events.shape) < unknown)
    result = trees.bootstrap_tree(events, draws=4000)
    refits = [ms.fit_tree(events.iloc[rng.integers(30, size=30)]).parent for _ in range(1000)]
    for name, shares in result.parents.iterrows():
        expected = [np.mean([refit.get(name, "") == up for refit in refits]) for up in shares.index]
        assert shares.tolist() == pytest.approx(expected, abs=0.06)
        assert result.edges.support[name] == shares[result.tree.parent[name]]
    assert result.edges.support.min() < 0.8


def test_batches_do_not_change_the_support(monkeypatch):
    events = trees.simulate_events(trees.Setting())[0]
    whole = trees.bootstrap_tree(events, draws=50).parents
    monkeypatch.setattr("markersift.trees.support.CELLS_AT_ONCE", 1000)
    assert trees.bootstrap_tree(events, draws=50).parents.equals(whole)


def test_intervals_are_exact_binomial():
    events = np.arange(50)[:, None] < [30, 12, 12]
    edges = trees.bootstrap_tree(events, draws=1, level=0.9).edges
    for event, counts in enumerate([(30, 50), (12, 30), (12, 12)]):
        expected = tuple(stats.binomtest(*counts).proportion_ci(0.9))
        assert (edges.low[event], edges.high[event]) == pytest.approx(expected)


def test_no_events_have_no_edges():
    assert trees.bootstrap_tree(np.zeros((5, 2))).edges.empty


def test_selection_support_is_the_binomial_chance_of_passing():
    events = np.arange(100)[:, None] < [60, 20, 2]
    support = trees.bootstrap_selection(events, method="freq", draws=1000)
    assert support.tolist() == pytest.approx([1, stats.binom.sf(19, 100, 0.2), 0], abs=0.05)
    assert trees.bootstrap_selection(events, method="freq", keep=1, draws=5).tolist() == [1, 0, 0]


@pytest.mark.parametrize("unknown", [0, 0.1])
def test_a_mixture_recovers_its_star_and_tree(unknown):
    rng = np.random.default_rng(1)
    truth = trees.random_tree(6, edge_range=(0.5, 0.8), seed=2)
    events = pd.concat([truth.sample(3000), (rng.random((1000, 6)) < 0.3) + 0 * truth.sample(1000)])
    events = events.mask(rng.random(events.shape) < unknown)
    mixture = trees.fit_mixture(events, starts=2)
    assert mixture.converged
    assert mixture.components[1].parent == truth.parent
    assert mixture.weights == pytest.approx((0.25, 0.75), abs=0.03)
    assert mixture.components[0].probability["E1"] == pytest.approx(0.3, abs=0.03)
    contradict = truth.pattern_probability(events).to_numpy() == 0
    assert contradict.any()
    assert (mixture.responsibilities(events).star[contradict] == 1).all()
    assert np.log(mixture.pattern_probability(events)).sum() == pytest.approx(
        mixture.log_likelihood
    )


def test_bic_finds_two_opposite_paths():
    chance = dict.fromkeys("abcde", 0.75)
    paths = [dict(zip(order, [None, *order], strict=False)) for order in ("abcde", "edcba")]
    events = pd.concat([trees.Tree(path, chance).sample(600) for path in paths])
    one, two = (trees.fit_mixture(events, trees=count) for count in (1, 2))
    assert two.bic < one.bic
    assert all(path in [tree.parent for tree in two.components] for path in paths)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "events", [[[1]], [[1, 0, 1], [1, 0, 0]], np.eye(3), [[1, np.nan], [0, 1]]]
)
@pytest.mark.parametrize("equal_star", [True, False])
def test_mixtures_of_degenerate_tables(events, equal_star):
    mixture = trees.fit_mixture(events, trees=2, starts=2, equal_star=equal_star)
    assert sum(mixture.weights) == pytest.approx(1)
    assert np.isfinite(mixture.log_likelihood)


@pytest.mark.parametrize("seed", range(5))
def test_a_mixture_with_an_event_in_every_sample(seed):
    events = np.random.default_rng(seed).random((150, 6)) < [1, 0.6, 0.5, 0.4, 0.3, 0.2]
    mixture = trees.fit_mixture(events, trees=2, starts=2)
    assert [tree.probability[0] for tree in mixture.components[1:]] == pytest.approx([1, 1])


def test_a_mixture_goes_on_after_a_round_that_loses_likelihood(public_data, monkeypatch):
    events = ms.load_dataset("lung_msk").features

    def likelihoods():
        options = {"trees": 2, "starts": 1, "equal_star": False}
        return sum(trees.fit_mixture(events, seed=s, **options).log_likelihood for s in range(4))

    patient = likelihoods()
    monkeypatch.setattr("markersift.trees.mixture.PATIENCE", 1)
    assert patient > likelihoods() + 1


def test_a_mixture_stops_when_its_gains_are_negligible(hiv):
    assert trees.fit_mixture(hiv, trees=2, starts=3).converged


def test_a_star_that_starts_with_a_share_ends_in_a_likelier_mixture(public_data, monkeypatch):
    events = ms.load_dataset("ovarian").features
    with_share = trees.fit_mixture(events).log_likelihood
    monkeypatch.setattr("markersift.trees.mixture.FIRST_STAR", 0.0)
    assert with_share > trees.fit_mixture(events).log_likelihood + 1
