"""Designs that give a false or empty finding unless they are prepared, or asked about."""

import numpy as np
import pandas as pd
import pytest

import markersift as ms
from markersift import InputError
from markersift.core.recipe import fill_gaps
from markersift.data import load_study


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def load(write):
    """Save features and columns about the samples, as one table or two, and load them."""

    def loader(values, about, *, matrix=False, **options):
        features = pd.DataFrame(values).rename(columns=lambda n: f"G{n}" if type(n) is int else n)
        ids = pd.Index([f"S{row}" for row in features.index], name="sample")
        features, sheet = features.set_axis(ids), pd.DataFrame(about).set_axis(ids)
        options = {"target": "group"} | options
        if not matrix:
            return load_study(write(sheet.join(features).to_csv()), **options)
        sheet = write(sheet.to_csv(), "sheet.csv")
        return load_study(write(features.T.to_csv()), samples=sheet, **options)

    return loader


def groups(size):
    return {"group": np.repeat(["case", "control"], size)}


@pytest.mark.parametrize("matrix", [False, True])
@pytest.mark.parametrize("time", [None, "day"])
@pytest.mark.parametrize("ids", [list("ABCDEFGHIJKL"), np.arange(12) * 7 + 301])
def test_repeated_subjects_are_known_by_structure(load, rng, ids, time, matrix):
    about = groups(30) | {"pig": np.repeat(ids, 5), "day": [0, 1, 2, 4, 8] * 12}
    for values in (rng.normal(size=(60, 80)), rng.poisson(rng.lognormal(5, 1.5, 80), (60, 80))):
        with pytest.raises(InputError, match="Set subject to 'pig'"):
            load(values, about, time=time, matrix=matrix)
        assert load(values, about, subject="pig", matrix=matrix).subject.nunique() == 12
        assert load(values, about, subject="none", ignore="pig", matrix=matrix).subject is None


def test_visits_and_pairs_are_asked_about_whatever_the_target(load, rng):
    values = rng.normal(size=(40, 20))
    with pytest.raises(InputError, match="Set subject to 'pig'"):
        load(
            values, {"pig": np.repeat(list("ABCDEFGHIJ"), 4), "day": [0, 1, 2, 3] * 10}, target="G0"
        )
    with pytest.raises(InputError, match="block to 'pair'"):
        load(values, groups(20) | {"pair": [*range(20)] * 2})


def test_independent_samples_are_not_asked_about(load, rng):
    about = groups(30) | {
        "day": [0, 1, 2, 4, 8] * 12,
        "stage": [*rng.choice(["I", "II", "III", "IV"], 30), *["healthy"] * 30],
        "ward": rng.choice(list("ABCDEFGHIJKL"), 60),
        "batch": [1, 2] * 30,
    }
    values = rng.integers(0, 30, (60, 20)) + np.repeat([40, 0], 30)[:, None] * (np.arange(20) < 3)
    assert load(values, about, time="day").X.shape == (60, 20)


@pytest.mark.parametrize("name", ["batch", "Plate ID", "seq_run", "extraction batch", "Hospital"])
def test_a_confounded_batch_is_asked_about(load, rng, name):
    batch = np.repeat([1, 2, 1, 2], [16, 4, 4, 16])
    values = rng.normal(size=(40, 100)) + np.outer(batch, rng.normal(0, 3, 100))
    about = groups(20) | {name: batch}
    with pytest.raises(InputError, match=rf"forced=\['{name}'\].*ignore="):
        load(values, about)
    adjusted = load(values, about, forced=[name])
    assert adjusted.X[name].tolist() == batch.astype(str).tolist()
    assert not ms.ses(adjusted.X, adjusted.y, forced=adjusted.forced).selected
    unadjusted = load(values, about, ignore=[name])
    assert (unadjusted.forced, unadjusted.samples[name].tolist()) == ([], batch.tolist())
    assert "was not adjusted for" in unadjusted.cautions[0]
    for options in ({}, {"forced": [name]}):
        with pytest.raises(InputError, match="no analysis can tell the two apart"):
            load(values, groups(20) | {name: np.repeat([1, 2, 3, 4], 10)}, **options)


def test_loading_is_removed_from_intensities_and_asked_about_in_logs(load, rng):
    logs = rng.normal(12, 2, 200) + rng.normal(0, 0.3, (24, 200))
    loaded = 2**logs * np.repeat([1.5, 1], 12)[:, None]
    study = load(loaded, groups(12))
    difference = study.X[:12].mean() - study.X[12:].mean()
    assert abs(difference.median()) < 0.02
    with pytest.raises(InputError, match="normalise=True"):
        load(np.log2(loaded), groups(12))
    np.testing.assert_allclose(load(np.log2(loaded), groups(12), normalise=True).X, study.X)
    np.testing.assert_allclose(
        load(np.log2(loaded), groups(12), normalise=False).X, np.log2(loaded)
    )
    logs[:12, :40] += 3  # many true changes are no loading
    np.testing.assert_allclose(load(logs, groups(12)).X, logs)


def test_subjects_show_in_pairs_and_in_a_numeric_target(load, rng):
    values, pigs = rng.normal(size=(40, 20)), np.repeat(list("ABCDEFGHIJ"), 4)
    fat = np.repeat(rng.normal(size=10), 4) + rng.normal(0, 0.2, 40)
    for about in (
        groups(20) | {"pig": list("ABCDEFGHIJKLMNOPQRST") * 2},
        {"group": fat, "pig": pigs},
    ):
        with pytest.raises(InputError, match="Set subject to 'pig'"):
            load(values, about)
    assert load(values, {"group": rng.permutation(fat), "pig": pigs}).subject is None


@pytest.mark.parametrize("name", ["batch2", "batch_rna", "TMT plex", "scan_date", "Extraction day"])
def test_other_names_of_a_batch(load, rng, name):
    with pytest.raises(InputError, match=f"Column '{name}' goes with"):
        load(rng.normal(size=(40, 20)), groups(20) | {name: np.repeat(["a", "b"], [23, 17])})


def test_a_code_can_be_the_only_negative_value(load, rng):
    values = rng.normal(8, 1, (20, 30))
    values[3, :4] = -9
    with pytest.raises(InputError, match="Does -9 stand"):
        load(values, groups(10))


def test_a_clinical_number_among_counts_is_asked_about(load, rng):
    depth = np.repeat([3, 1], 20)[:, None]
    counts = pd.DataFrame(rng.poisson(depth * rng.lognormal(5, 1.5, 200)))
    counts["spike"] = rng.poisson(300 * depth[:, 0])
    about = groups(20) | {"pack_years": rng.integers(20, 40, 40)}
    with pytest.raises(InputError, match=r"ignore=\['pack_years'\]"):
        load(counts, about)
    np.testing.assert_array_equal(
        load(counts, about, forced="pack_years").X["pack_years"], about["pack_years"]
    )
    assert "pack_years" in load(counts, about, columns=["*", "pack_years"]).features


def test_another_endpoint_is_no_candidate_among_genes(load, rng):
    about = {name: rng.exponential(20, 30) for name in ("OS_MONTHS", "DFS_MONTHS", "PFI.time")}
    study = load(rng.normal(size=(30, 60)), about, target="OS_MONTHS")
    assert len(study.features) == 60


def test_a_gene_that_only_a_small_group_expresses_is_kept(load, rng):
    counts = rng.poisson(rng.lognormal(5, 1.5, 200), (60, 200))
    counts[:, 5] = rng.poisson(np.repeat([500, 0], [10, 50]))
    about = {"group": np.repeat(["rare", "common"], [10, 50])}
    assert ms.ses(load(counts, about)).selected == ["G5"]
    assert "G5" not in load(counts, about, min_prevalence=0.2).X


def test_zeros_and_negatives_among_intensities(load, rng):
    signal = 2 ** (rng.normal(8, 3, 300) + rng.normal(0, 0.3, (20, 300)))
    noisy = load(signal + rng.normal(0, 100, signal.shape), groups(10), matrix=True)
    assert 40 < noisy.recipe.floor < 80 and noisy.X.min(axis=None) == np.log2(noisy.recipe.floor)
    signal[0, 0] = 0
    assert load(signal, groups(10)).missing["G0"].sum() == 1  # the others are near 350
    assert load(signal / 100, groups(10)).X.iloc[0, 0] == 0
    assert load((signal * 1e6).round(), groups(10), matrix=True).missing["G0"].sum() == 1


def test_features_with_gaps_are_kept_and_filled_again_in_folds(load, rng):
    values = rng.normal(size=(100, 200))
    values[:50, 7] += 2
    values[rng.random(values.shape) < 0.02] = np.nan
    values[50:, 9] = np.nan  # absent from one group
    study = load(values, groups(50))
    assert study.X.columns[199:].tolist() == ["G199", "G9 (detected)"]
    assert ms.ses(study).selected == ["G9 (detected)"]
    study = study.with_features(study.features[:200])
    assert "G7" in ms.ses(study).selected
    assert study.missing.sum(axis=None) == np.isnan(values).sum()
    raw, training = pd.DataFrame(values, study.X.index, study.X.columns), np.arange(0, 100, 3)
    expected = raw.fillna(raw.iloc[training].mean())
    pd.testing.assert_frame_equal(fill_gaps(study.X, study.missing, training), expected)


def test_sparse_counts_become_logged_shares(load, rng):
    present = rng.random((60, 800)) < rng.beta(1, 4, 800)
    present[:, 0] = np.arange(60) < 24
    shares = present * rng.lognormal(0, 1, (60, 800))
    counts = rng.poisson(shares * rng.uniform(3, 12, (60, 1)))
    counts[:24, 0] += 6  # too few reads for the filter on genes
    study = load(counts, groups(30), matrix=True)
    seen = (counts > 0).mean(axis=0)
    assert (study.recipe.scale, study.X.shape[1]) == ("compositions", (seen >= 0.1).sum())
    centred = load(counts, groups(30), matrix=True, scale="log-ratios")
    shares = counts / counts.sum(axis=1, keepdims=True)
    logs = np.log2(shares + centred.recipe.offset)[:, seen >= 0.1]
    np.testing.assert_allclose(centred.X, logs - logs.mean(axis=1, keepdims=True))
    assert ms.ses(study.X, study.y).selected == ["G0"]
    assert f"{(seen < 0.1).sum()} of 800 features were set aside" in study.cautions[0]
    assert load(counts, groups(30), min_prevalence=0.3).X.shape[1] == (seen >= 0.3).sum()
    percent = load(100 * counts / counts.sum(axis=1, keepdims=True), groups(30))
    np.testing.assert_allclose(percent.X, study.X, atol=1e-8)


@pytest.mark.parametrize("code", [-999, -99, 9999])
def test_codes_for_missing_values_are_asked_about(load, rng, code):
    for cells in (np.s_[3, :], np.s_[3, 5]):
        values = rng.normal(8, 1, (30, 60))
        values[cells] = code
        with pytest.raises(InputError, match=rf"missing_codes=\[{code}\]"):
            load(values, groups(15))
        assert abs(load(values, groups(15), missing_codes=[code]).X - 8).max(axis=None) < 5
        kept = load(values, groups(15), missing_codes="none", scale="as-given")
        assert kept.X.iloc[3, 5] == code
    about, values = {"group": [code, *rng.normal(size=29)]}, rng.normal(size=(30, 5))
    with pytest.raises(InputError, match="as in 'group'"):
        load(values, about)
    assert len(load(values, about, missing_codes=str(code)).X) == 29


def test_counts_that_happen_to_be_99_are_no_codes(load, rng):
    counts = rng.negative_binomial(0.5, 0.5 / (0.5 + rng.lognormal(3, 2, 3000)), (8, 3000))
    assert (counts == 99).any() and load(counts, groups(4)).recipe.scale == "counts"


def test_genes_named_like_design_columns(load, rng):
    names = ["RIN", "MIN", "PID", *range(60)]
    for values in (rng.normal(8, 1, (20, 63)), rng.poisson(rng.lognormal(7, 1, 63), (20, 63))):
        study = load(pd.DataFrame(values, columns=names), groups(10) | {"age": values[:, 0] + 1})
        assert study.X.columns[:4].tolist() == ["RIN", "MIN", "PID", "G0"]
    about = groups(10) | {"RIN": rng.uniform(6, 10, 20).round(1)}
    assert "RIN" in load(values, about).samples
    assert "PID" in load(rng.normal(size=(20, 9)), groups(10) | {"PID": np.arange(20) ** 2}).samples


@pytest.fixture
def visits(rng):
    return rng.normal(size=(24, 5)), {
        "patient": np.repeat(list("ABCDEFGH"), 3),
        "visit": ["0 h", "2 days", "7 days"] * 8,
        "days_followed": np.repeat([1, 2, 9, 12, 30, 31, 40, 55], 3),
        "status": np.repeat([1, 1, 0, 1, 0, 1, 1, 0], 3),
    }


SURVIVAL = {"target": "days_followed", "event": "status", "subject": "patient", "time": "visit"}


def test_an_event_with_visits_needs_a_landmark(load, visits):
    with pytest.raises(InputError, match="Set `until`"):
        load(*visits, **SURVIVAL)
    for until in (48, "48", "2 d"):
        study = load(*visits, **SURVIVAL, until=until)
        assert study.subject.tolist() == list("CCDDEEFFGGHH")
        assert (study.recipe.until, set(study.time), study.X.shape[1]) == (48, {0, 48}, 5)
    with pytest.raises(InputError, match="needs the times"):
        load(*visits, **SURVIVAL | {"time": None}, until=3)
    with pytest.raises(InputError, match="No sample is left"):
        load(*visits, **SURVIVAL, until=-1)


@pytest.mark.parametrize(
    ("name", "codes", "answer"),
    [
        ("status", ["No", "yes"], None),
        ("status", ["Alive", "Dead"], None),
        ("status", ["0:LIVING", "1:DECEASED"], None),
        ("status", ["0:DiseaseFree", "1:Recurred/Progressed"], None),
        ("status", [False, True], None),
        ("status", [1, 2], 2),
        ("status", ["A", "B"], "b"),
        ("censored", [1, 0], "0"),
    ],
)
def test_spellings_of_an_event(load, rng, name, codes, answer):
    died = rng.integers(0, 2, 20)
    about = {"group": rng.exponential(20, 20), name: np.array(codes)[died]}
    values = rng.normal(size=(20, 5))
    study = load(values, about, event=name, event_value=answer)
    assert (study.event.tolist(), study.X.shape) == (died.tolist(), (20, 5))
    if answer:
        with pytest.raises(InputError, match="`event_value`"):
            load(values, about, event=name)


def test_time_as_the_target_blocks_and_ranges(load, visits):
    study = load(*visits, target="visit", time="visit", subject="patient")
    assert study.y.equals(study.time) and study.y.tolist() == [0, 48, 168] * 8
    study = load(*visits, target="visit", block="patient", where={"visit": ["<=2 d"]})
    assert (study.block.nunique(), set(study.y), study.time) == (8, {"0 h", "2 days"}, None)


def test_animals_that_are_numbered_afresh_in_each_group_are_noticed(load):
    values = np.random.default_rng(0).normal(size=(60, 60))
    about = groups(30) | {"pig": np.tile(np.repeat(range(1, 7), 5), 2), "day": [0, 1, 2, 4, 8] * 12}
    with pytest.raises(InputError, match="start afresh in each group"):
        load(values, about)
