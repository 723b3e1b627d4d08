"""The study that `load_cohort` gives: its candidates come in blocks, and its rows in cohorts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from markersift.core.checks import find_name
from markersift.core.design import Design
from markersift.core.outcomes import Censored, Outcome
from markersift.core.study import Study


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Cohort(Study):
    """A Study whose candidates come in blocks. `y` is log10 if it is a viral load.

    Attributes
    ----------
    blocks
        The candidates' names under "HLA", "peptides", "mutations" and "other", and under "joint"
        if there are several.
    cohort, loads
        Each subject's cohort, which is forced, and the loads as `read_viral_load` gives them.
    """

    blocks: dict[str, list[str]]
    cohort: pd.Series | None
    loads: pd.DataFrame | None

    @cached_property
    def outcome(self) -> Outcome:
        if self.kind != "censored" or self.loads is None:
            return super().outcome
        limits = (self.y[self.loads[side]].unique().tolist() for side in ("below", "above"))
        return Censored(self.y.name, *limits)

    @cached_property
    def design(self) -> Design:
        """A subject's rows share a fold, but each is analysed and predicted as a sample."""
        return replace(super().design, by_subject=False, within=False)

    def table(self, block: str) -> pd.DataFrame:
        """The forced columns and one block of candidates."""
        return self.X[self.forced + self.blocks[find_name(block, self.blocks, "block")]]

    def observed(self, block: str) -> pd.DataFrame:
        """One block of candidates, with NaN where a gap was filled."""
        table = self.table(block).drop(columns=self.forced)
        if self.missing is None:
            return table
        return table.mask(self.missing.reindex(columns=table.columns, fill_value=False))

    def parts(self) -> dict[str, pd.Series]:
        """Which rows each cohort has, and then all of them under "pooled"."""
        sites = [] if self.cohort is None else self.cohort.unique()
        everyone = {"pooled": pd.Series(True, self.X.index)}
        return {str(site): self.cohort == site for site in sites} | everyone

    def summary(self) -> pd.DataFrame:
        """The paper's Table 1: a row for each cohort, and one for all."""
        rows, nouns = {}, {"HLA": "alleles", "peptides": "peptides", "mutations": "mutations"}
        present = {block: self.observed(block) == 1 for block in nouns if block in self.blocks}
        for name, member in self.parts().items():
            y = self.y[member]
            row: dict[str, Any] = {"subjects": len(y)}
            if self.outcome.categorical:
                row |= {str(label): (y == label).sum() for label in self.y.unique()}
            else:
                row |= {"mean": y.mean(), "sd": y.std(), "median": y.median()}
            if self.loads is not None:
                row["median copies/mL"] = round(self.loads["copies"][member].median())
                row["below the limit"] = self.loads["below"][member].sum()
            row |= {f"{nouns[b]} seen": table[member].any().sum() for b, table in present.items()}
            if "peptides" in present:
                row["median responses"] = present["peptides"][member].sum(axis=1).median()
            rows[name] = row
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("cohort")
