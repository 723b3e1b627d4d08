"""What the caller of load_study names, completed from a saved model if there is one."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from markersift.core.checks import InputError, fold_name
from markersift.core.model import Model
from markersift.data.dataset import Dataset
from markersift.data.features import DETECTED
from markersift.data.names import PLAIN_NUMBER
from markersift.data.subsetting import Columns, Where, mentioned
from markersift.data.times import UNITS


def as_model(result: Any) -> Model:
    """The model that `like` means."""
    if not isinstance(model := getattr(result, "model", None), Model):
        raise InputError(f"like must be a model or a result, as from ms.load_model: {result!r}.")
    return model


def _respellings(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """The `known` spelling of each name that differs from just one of them, and only in case."""
    names, known = set(names), set(known)
    folded = {name: fold_name(name) for name in names ^ known}
    spellings = Counter(folded.values())
    absent = {folded[name]: name for name in known - names}
    return {
        name: absent[folded[name]]
        for name in names - known
        if folded[name] in absent and spellings[folded[name]] == 2
    }


@dataclass(frozen=True)
class Request:
    """The columns that are named, and how their cells are to be read.

    `reading` holds time_labels, event_value, missing_codes and long, which a recipe remembers.
    A file need not have the `optional` roles, and `features` are features whatever their names.
    """

    roles: dict[str, str]
    forced: list[str]
    ignore: list[str]
    where: Where
    columns: Columns
    reading: dict[str, Any]
    model: Model | None = None
    optional: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    dismissed: list[str] = field(default_factory=list)  # the roles that were set to "none"
    keep: list[str] = field(default_factory=list)

    def named(self, *roles: str) -> list[str]:
        return [self.roles[role] for role in roles if role in self.roles]

    @property
    def ids(self) -> list[str]:
        return self.named("subject", "block")

    @property
    def used(self) -> list[str]:
        return list(dict.fromkeys([*self.roles.values(), *self.forced]))

    @property
    def maybe_features(self) -> list[str]:
        """The target and the forced columns may be genes, and are then prepared as genes."""
        return [*self.named("target"), *self.forced]

    @property
    def never_features(self) -> list[str]:
        names = (
            self.named("time", "subject", "block", "event") + self.ignore + [*(self.where or ())]
        )
        names += self.named("target") * ("event" in self.roles)
        if self.model and self.model.recipe.columns:
            names += self.maybe_features
        return [name for name in names if name not in self.features]

    @property
    def columns_named(self) -> list[str]:
        return [*self.maybe_features, *self.never_features]

    def mentioned(self, names: Iterable[str]) -> list[str]:
        """Those of the columns that the user has named, and so is not asked about."""
        return mentioned(names, self.ignore, self.keep, list(self.where or ()), self.columns)

    @property
    def needed(self) -> list[str]:
        """The model's columns, and their equivalents."""
        assert self.model is not None
        equivalents = [name for members in self.model.equivalents.values() for name in members]
        return list(map(str, [*self.model.features, *self.model.forced, *equivalents]))

    def to_remember(self, time_unit: str | None) -> dict[str, Any]:
        """`reading` for a second file, in which a bare number might have another unit."""
        labels = {str(label): str(t) for label, t in self.reading.get("time_labels", {}).items()}
        bare = [label for label, time in labels.items() if re.fullmatch(PLAIN_NUMBER, time)]
        labels |= {label: f"{labels[label]} {time_unit}" for label in bare if time_unit}
        return self.reading | {"time_labels": labels}

    def like(self, result: Any) -> "Request":
        """The request with what the model of `result` knows. The caller's own choices win."""
        model = as_model(result)
        if model.recipe.coding:
            raise InputError("This model codes HLA types or residues. Use load_cohort(like=...).")
        unit = rf" \(({'|'.join(UNITS)})\)$"
        known = model.recipe.columns or {
            role: re.sub(unit, "", str(name)) for role, name in model.roles.items()
        }
        optional = ["target", "event", "block"] + ["subject"] * (not model.terms.by_subject)
        optional += ["time"] * (known.get("time") == known.get("target"))
        features = [str(name).removesuffix(DETECTED) for name in model.features]
        return replace(
            self,
            roles=known | self.roles,
            forced=[*map(str, model.forced), *self.forced],
            reading=model.recipe.reading | self.reading,
            model=model,
            optional=[role for role in optional if role not in self.roles],
            features=features + model.recipe.prepared,
        )

    def label(self, source: Dataset) -> Dataset:
        """Name features as the model does, whether or not this file has their gene symbols."""
        if self.model is None:
            return source
        needed = [name.removesuffix(DETECTED) for name in self.needed]
        spelled = _respellings(source.features.columns, [*needed, *self.model.recipe.reference])
        features = source.features.rename(columns=spelled)
        symbols = {spelled.get(name, name): symbol for name, symbol in source.symbols.items()}
        names = features.columns
        for name in needed:
            symbol, _, probe = name.removesuffix(")").rpartition(" (")
            if name in names and source.symbols_in_names:
                symbols.pop(name, None)
            elif symbol and probe in names:
                symbols[probe] = symbol
        return replace(source, features=features, symbols=symbols)
