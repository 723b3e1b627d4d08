"""The preparation of a study: learned from its rows, and applied to any rows."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.blur import blur
from markersift.core.checks import InputError, name_some
from markersift.core.tails import FEWEST_PEOPLE

SCALES = ("counts", "compositions", "log-ratios", "intensities", "as-given")
SHARES = ("compositions", "log-ratios")  # the scales on which each sample is a whole
FIXED_DEPTH = 1e6
# A saved model holds the reference, and thousands of exact means would tell who took part. So it
# has few features, each blurred over so many standard deviations.
MOST_REFERENCES, BLUR = 100, 1.5
MOST_EXACT_REFERENCES = 20_000  # more add nothing but size
FEWEST_REFERENCES = 20  # that a second file must have, unless that is over half of them
COMMON = 0.1  # the share of samples that a taxon of the reference must be seen in
SHALLOW = 0.9  # the quantile of the samples' detection limits that counts as a shallow sample's
# So many reads of a shallow sample are added to each share. The log of fewer reads is biased
# downwards, so that depth would pass for a difference.
ADDED_READS = 3
PLAINLY_PRESENT_READS = 1.5  # a taxon with more in a shallow sample is seldom missed there
DEPTH_ROUNDS = 3  # which taxa those are depends on the sample's size, so it is found in turn
FAR_ABOVE_ZERO = 10  # intensities that all pass this leave no doubt that a 0 was not measured
# In log2, by how much a second file's features may all differ from the reference. Shares are
# set against the whole of it, so a part of the table may stray further.
LEVEL_SLACK, LEVEL_SLACK_OF_SHARES = 0.5, 5


@dataclass(frozen=True)
class Recipe:
    """How raw values become features. It never sees the target; the default changes nothing.

    Attributes
    ----------
    scale, floor, offset, shift
        The kind of values; the least that counts; and what is added before and after the log.
    reference : dict
        Roughly the mean log of the features by which a sample's depth or loading is measured.
    highest : float
        Roughly the raw values' 99th percentile. None if the recipe was not learned from a file.
    gap_values : dict
        Each feature's mean, which fills its gaps.
    columns, prepared, reading
        The column of each role; those of them, and of the forced, that were prepared like
        features; and the other options of the loader that a second file needs.
    time_unit, until
        The unit of time, if known, and the last time that is used.
    coding : dict
        A cohort's coding of HLA types and residues.
    log_skewed, draw_in : bool
        Whether the default methods also read a skewed feature on a log scale, and whether they
        draw in extreme values. See `markersift.core.forms`.
    one_assay : bool
        Whether the file's layout or scale shows that all features share a unit.
    """

    scale: str = "as-given"
    floor: float = 0.0
    offset: float = 0.0
    shift: float = 0.0
    reference: dict[str, float] = field(default_factory=dict, repr=False)
    highest: float | None = None
    gap_values: dict[str, float] = field(default_factory=dict, repr=False)
    columns: dict[str, str] = field(default_factory=dict)
    prepared: list[str] = field(default_factory=list)
    reading: dict[str, Any] = field(default_factory=dict)
    time_unit: str | None = None
    until: float | None = None
    coding: dict[str, Any] = field(default_factory=dict)
    log_skewed: bool = True
    draw_in: bool = True
    one_assay: bool = False

    @classmethod
    def learn(
        cls, raw: pd.DataFrame, scale: str, *, normalise: bool, exact: bool = False
    ) -> "Recipe":
        """Learn from samples x features, with NaN for gaps, how to put samples on one scale.

        An `exact` reference has all well-measured features, and no blur.
        """
        values = raw.to_numpy()
        recipe = cls(scale, highest=float(f"{highest_value(values):.1g}"))
        if scale == "as-given" and not normalise:
            return recipe
        if scale == "compositions":
            return _learn_compositions(recipe, raw)
        if scale == "log-ratios":
            return _learn_log_ratios(recipe, raw)
        seen = (np.isfinite(values) if scale == "as-given" else values > 0).mean(axis=0)
        if scale == "counts":
            recipe = replace(recipe, offset=1.0)
        elif scale == "intensities" and len(negative := values[values < 0]):
            # A background was subtracted. What fell below 0 shows how large the noise is.
            recipe = replace(recipe, floor=float(f"{-np.median(negative):.2g}"))
        elif scale == "intensities" and (values == 0).any():
            # Far below its feature's other values, 0 means "not measured" and becomes a gap.
            least = np.min(values, axis=0, where=values > 0, initial=np.inf)
            least = least[(values == 0).any(axis=0) & (seen > 0)]
            recipe = replace(
                recipe, offset=float(not len(least) or np.median(least) <= FAR_ABOVE_ZERO)
            )
        if not normalise:
            return recipe
        # The features seen in every sample, or else the quarter that is seen most often.
        names = raw.columns[seen >= np.quantile(seen[seen > 0], 0.75)].sort_values()
        if exact:
            chosen = raw[names[:: len(names) // MOST_EXACT_REFERENCES + 1]]
        else:
            chosen = raw[_few_references(raw[names], scale)]
        logs = chosen if scale == "as-given" else np.log2(chosen.where(chosen > 0))
        recipe = replace(recipe, reference=logs.mean().to_dict() if exact else _blurred_means(logs))
        if scale != "counts":
            return recipe
        log_totals = np.log2(np.nansum(values, axis=1).clip(min=1)) - recipe.log_sizes(raw)
        return replace(recipe, shift=float(np.log2(FIXED_DEPTH) - log_totals.mean()))

    def log_sizes(self, raw: pd.DataFrame) -> np.ndarray:
        """Each sample's depth or loading, as the log2 of its median ratio to the reference."""
        if not self.reference:
            return np.zeros(len(raw))
        reference = pd.Series(self.reference)
        shared = reference.index.intersection(raw.columns)
        if len(shared) < min(len(reference) / 2, FEWEST_REFERENCES):
            raise InputError(
                f"The new data have {len(shared):,} of the {len(reference):,} features by which "
                "the model normalises each sample. Give the whole table, not only the markers."
            )
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = raw[shared] if self.scale == "as-given" else np.log2(raw[shared])
            if self.scale != "counts":  # a count of 0 is low; an absent taxon or intensity is not
                logs = logs.where(np.isfinite(logs))
            ratios = logs - reference[shared]
            sizes = ratios.median(axis=1).to_numpy()
            log_totals = np.log2(np.nansum(raw.to_numpy(), axis=1)) if self.scale in SHARES else 0
        if self.scale == "log-ratios":
            sizes = np.asarray(log_totals)
        elif self.scale == "compositions":
            sizes = np.where(np.isnan(sizes), log_totals, self._at_equal_depth(logs, ratios, sizes))
        if len(empty := raw.index[~np.isfinite(sizes)]):
            raise InputError(
                f"Sample {name_some(empty)} has too few counts or values to be normalised. "
                "Remove it, or leave it out with `where`."
            )
        return sizes

    def _at_equal_depth(
        self, logs: pd.DataFrame, ratios: pd.DataFrame, sizes: np.ndarray
    ) -> np.ndarray:
        """The sizes from only those taxa that a shallow sample would show too.

        A deep sample shows more faint taxa, which would make it seem smaller than it is.
        """
        for _ in range(DEPTH_ROUNDS if self.offset else 0):
            least = np.log2(self.offset * PLAINLY_PRESENT_READS / ADDED_READS)
            again = ratios.where(logs.sub(sizes, axis=0) > least).median(axis=1).to_numpy()
            sizes = np.where(np.isnan(again), sizes, again)
        return sizes

    def transform(self, raw: pd.DataFrame) -> pd.DataFrame:
        """Normalised log values. Each row's result depends on that row alone; gaps stay NaN."""
        sizes = self.log_sizes(raw)[:, None]
        if self.scale == "as-given":
            return raw - sizes if self.reference else raw
        values = raw.to_numpy() / 2**sizes
        np.maximum(values, self.floor, out=values)
        values += self.offset
        values[values == 0] = np.nan
        np.log2(values, out=values)
        values += self.shift
        logs = pd.DataFrame(values, raw.index, raw.columns, copy=False)
        if self.scale != "log-ratios":
            return logs
        # A table of taxa leaves out those that it never saw.
        common = logs.reindex(columns=list(self.reference), fill_value=np.log2(self.offset))
        return logs.sub(common.mean(axis=1), axis=0)

    def check_level(self, X: pd.DataFrame) -> None:
        """Refuse features that were normalised among themselves, to another level than ours."""
        if not self.reference or self.scale == "counts":  # all counts reach one fixed depth
            return
        reference = pd.Series(self.reference)
        ids = X.columns.astype(str).str.replace(r"^.* \((.*)\)$", r"\1", regex=True)  # MX1 (P20591)
        shared = ids.isin(reference.index)
        if shared.sum() < len(reference) / 2:
            return
        logs = X.loc[:, shared].to_numpy(dtype=float) - reference[ids[shared]].to_numpy()
        level = np.median(logs)
        if self.scale == "compositions":  # absent taxa are far below their reference
            level = max(level, 0)
        if abs(level) > (LEVEL_SLACK_OF_SHARES if self.scale in SHARES else LEVEL_SLACK):
            raise InputError(
                f"The new values are on another scale: they differ from the model's by {level:.2g} "
                "throughout. Prepare both alike, with load_study(..., like=model)."
            )

    def for_features(self, features: list[Any]) -> "Recipe":
        """The part of the recipe that a model on `features` needs."""
        kept = {name: self.gap_values[name] for name in features if name in self.gap_values}
        coding = dict(self.coding)
        if "subtype_shares" in coding:
            shares = coding["subtype_shares"]
            coding["subtype_shares"] = {name: shares[name] for name in features if name in shares}
        return replace(self, gap_values=kept, coding=coding)

    def without_means(self, commonest: dict[Any, float]) -> "Recipe":
        """The recipe with the commonest values of some rare features in place of their means."""
        gap_values = {name: commonest.get(name, mean) for name, mean in self.gap_values.items()}
        coding = dict(self.coding)
        if "subtype_shares" in coding:
            shares = coding["subtype_shares"].items()
            coding["subtype_shares"] = {name: commonest.get(name, share) for name, share in shares}
        return replace(self, gap_values=gap_values, coding=coding)

    def without_sites(self, rare: list[Any]) -> "Recipe":
        """The recipe without the names of some small cohorts."""
        if "sites" not in self.coding:
            return self
        sites = [site for site in self.coding["sites"] if site not in rare]
        return replace(self, coding=self.coding | {"sites": sites})

    def to_dict(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Recipe":
        recipe = cls(**stored)
        numbers = [*dict(recipe.reference).values(), *dict(recipe.gap_values).values()]
        numbers += [recipe.floor, recipe.offset, recipe.shift]
        if recipe.scale not in SCALES or not np.isfinite(numbers).all():
            raise ValueError("the recipe has an unknown scale or lacks a number")
        return recipe


def _few_references(usable: pd.DataFrame, scale: str) -> pd.Index:
    """Features taken evenly by name. A choice by low variance would tell who took part."""
    names = usable.columns
    if scale == "counts" and len(names) > MOST_REFERENCES:  # low counts are noisy
        reads = np.nansum(usable.to_numpy(), axis=0)
        names = names[reads >= min(np.quantile(reads, 0.75), np.sort(reads)[-MOST_REFERENCES])]
    count = min(len(names), MOST_REFERENCES)
    return names[np.arange(count) * len(names) // count]


def _blurred_means(logs: pd.DataFrame) -> dict[str, float]:
    """Each column's mean, blurred by its spread among samples of one size."""
    sizes = (logs - logs.mean()).median(axis=1)
    normalised = logs.sub(sizes, axis=0)
    draws = blur(normalised.skew().fillna(0).to_numpy())
    return (logs.mean() + BLUR * draws * normalised.std().fillna(0)).to_dict()


def _detection_limit(raw: pd.DataFrame, sizes: np.ndarray) -> float:
    """The smallest value that a shallow sample can show, once each is divided by its size."""
    values = raw.to_numpy()
    least = np.min(values, axis=1, where=values > 0, initial=np.inf)
    is_seen = np.isfinite(least)
    return float(np.quantile(least[is_seen] / sizes[is_seen], SHALLOW))


def _common_taxa(raw: pd.DataFrame) -> pd.Series:
    """The number of samples that show each taxon, for those that enough do. The most come first."""
    seen = (raw > 0).sum().sort_index().sort_values(ascending=False, kind="stable")
    needed = max(COMMON * len(raw), FEWEST_PEOPLE)
    return seen[seen >= min(needed, max(seen.quantile(1 - COMMON), 1))]


def _learn_compositions(recipe: Recipe, raw: pd.DataFrame) -> Recipe:
    """A sample's size is its median ratio to the common taxa's typical shares, where it has them.

    A mean over absent taxa too would follow the sample's richness, and so would every rare taxon.
    """
    common = raw[_common_taxa(raw).index[:MOST_REFERENCES]]
    shares = common.where(common > 0).div(raw.sum(axis=1), axis=0)
    recipe = replace(recipe, reference=_blurred_means(np.log2(shares)))
    for _ in range(2):  # the sizes need a first offset, and then give a better one
        offset = ADDED_READS * _detection_limit(raw, 2 ** recipe.log_sizes(raw))
        recipe = replace(recipe, offset=float(f"{offset:.2g}"))
    return recipe


def _learn_log_ratios(recipe: Recipe, raw: pd.DataFrame) -> Recipe:
    offset = _detection_limit(raw, np.nansum(raw.to_numpy(), axis=1))
    reference = dict.fromkeys(_common_taxa(raw).index, 0.0)
    return replace(recipe, offset=float(f"{offset:.2g}"), reference=reference)


def highest_value(values: np.ndarray) -> float:
    """The 99th percentile, from some of the columns if there are very many."""
    return float(np.nanquantile(values[:, :: values.size // 500_000 + 1], 0.99))


def fill_gaps(X: pd.DataFrame, missing: pd.DataFrame, training: np.ndarray) -> pd.DataFrame:
    """`X` with its `missing` cells filled by the mean of the `training` rows' observed values."""
    values, gaps = X[missing.columns].to_numpy(dtype=float), missing.to_numpy()
    observed = ~gaps[training]
    means = np.sum(values[training], axis=0, where=observed) / observed.sum(axis=0).clip(min=1)
    filled = pd.DataFrame(np.where(gaps, means, values), X.index, missing.columns, copy=False)
    return pd.concat([X.drop(columns=missing.columns), filled], axis=1)[X.columns]
