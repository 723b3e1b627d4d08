"""The file of a saved model: versioned JSON."""

import hashlib
import json
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from markersift.core.checks import InputError
from markersift.core.forms import Forms
from markersift.core.model import Model
from markersift.core.outcomes import KINDS
from markersift.core.recipe import Recipe
from markersift.core.terms import Coding, Terms
from markersift.core.timing import TimeTrend

FORMAT = 2
_DETAILS = ("method", "settings", "separated", "converged", "correlation")
_SUMMARIES = ("mean", "sd", "effect", "se")  # of training; null where they are withheld


def model_to_json(model: Model) -> str:
    """Tables keyed by a column's name are lists of pairs, since a name need not be text."""
    terms = model.terms
    stored = {
        "markersift_model": FORMAT,
        "written_by": version("markersift"),
        "outcome": {"kind": model.outcome.kind, **asdict(model.outcome)},
        "roles": model.roles,
        "recipe": model.recipe.to_dict(),
        "terms": {
            "features": terms.features,
            "summaries": terms.summaries,
            "forced": terms.forced,
            "changing": terms.changing,
            "levels": list(terms.coding.levels.items()),
            "products": list(terms.coding.products.items()),
            "by_subject": terms.by_subject,
            "knots": terms.trend.knots,
            "linear": terms.trend.linear,
            "shapes": terms.shapes,
            "common": terms.common,
            "pooled": terms.coding.pooled,
            "forms": _forms_to_dict(terms.forms),
            "forced_forms": _forms_to_dict(terms.forced_forms),
            "summary_limits": _with_nulls(terms.summary_limits),
        },
        "term_names": terms.names,
        "coefficients": model.weights,
        "equivalents": list(model.equivalents.values()),
        **{name: getattr(model, name) for name in _DETAILS},
        "training": {
            name: _with_nulls(value) if name in _SUMMARIES else value
            for name, value in model.training.items()
        },
    }
    stored["checksum"] = _checksum(stored)
    # A line for each entry: indenting every number of a large model would take seconds.
    write = partial(json.dumps, ensure_ascii=False, allow_nan=False, default=_plain)
    return (
        "{\n" + ",\n".join(f' "{key}": {write(value)}' for key, value in stored.items()) + "\n}\n"
    )


def _with_nulls(numbers: np.ndarray | None) -> list | None:
    """JSON has no infinity and no NaN."""
    if numbers is None:
        return None
    stored = numbers.astype(object)
    stored[~np.isfinite(numbers)] = None
    return stored.tolist()


def _numbers(stored: list, null: float) -> np.ndarray:
    numbers = np.array(stored, dtype=float)
    return np.where(np.isnan(numbers), null, numbers)


def _limits(low: list, high: list) -> np.ndarray:
    return np.array([_numbers(low, -np.inf), _numbers(high, np.inf)])


def _forms_to_dict(forms: Forms | None) -> dict[str, Any] | None:
    if forms is None:
        return None
    numbers = {
        name: _with_nulls(getattr(forms, name)) for name in ("low", "high", "origin", "fill")
    }
    return {"source": forms.source, "kind": forms.kind, **numbers}


def _forms(stored: dict[str, Any] | None, columns: int) -> Forms | None:
    if stored is None:
        return None
    lengths = {len(part) for part in stored.values()}
    if len(lengths) > 1 or not set(stored["source"]) <= set(range(columns)):
        raise ValueError("the forms do not fit the terms")
    limited = Forms.within(*_limits(stored["low"], stored["high"]))
    source = np.array(stored["source"], dtype=np.intp)
    kind = np.array(stored["kind"], dtype=object)
    origin, fill = _numbers(stored["origin"], np.nan), _numbers(stored["fill"], np.nan)
    return replace(limited, source=source, kind=kind, origin=origin, fill=fill)


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one kind of limit, no logs of single features, and centred log ratios."""
    terms, recipe = dict(stored["terms"]), dict(stored["recipe"])
    limits = terms.pop("limits")
    terms |= {"pooled": [], "forms": None, "forced_forms": None, "summary_limits": None}
    if limits is not None and terms["by_subject"]:
        terms["summary_limits"] = limits
    elif limits is not None:
        terms["forms"] = _forms_to_dict(Forms.within(*np.array(limits, dtype=float)))
    recipe |= {"log_skewed": False, "draw_in": False}
    if recipe["scale"] == "compositions":
        recipe["scale"] = "log-ratios"
    return stored | {"terms": terms, "recipe": recipe}


def _checksum(stored: dict[str, Any]) -> str:
    """Of the values, so that another layout, order of keys or 1 for 1.0 is no damage."""
    values = json.loads(json.dumps(stored, default=_plain), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"A model's file cannot hold {value!r}. Use text or numbers as labels.")


def load_model(path: str | Path) -> Model:
    """Read a model that `save` wrote. Nothing in the file is run as code."""
    try:
        stored = json.loads(Path(path).read_bytes())
        found = stored["markersift_model"]
        if found <= FORMAT:
            if "checksum" in stored and stored.pop("checksum") != _checksum(stored):
                raise ValueError("it has changed; if you edited it, delete its checksum entry")
            return _model(_from_format_1(stored) if found == 1 else stored)
    except OSError as error:
        raise InputError(f"The model {str(path)!r} cannot be read: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{str(path)!r} is not a model that markersift saved, or is damaged ({error})."
        ) from None
    raise InputError(f"{str(path)!r} has the model format {found}. Upgrade markersift to read it.")


def _name(name: Any) -> Any:
    return tuple(name) if isinstance(name, list) else name


def _model(stored: dict[str, Any]) -> Model:
    parts, outcome = stored["terms"], dict(stored["outcome"])
    features, knots = list(map(_name, parts["features"])), np.array(parts["knots"], dtype=float)
    common, summary_limits = parts["common"], parts["summary_limits"]
    terms = Terms(
        trend=TimeTrend(knots, parts["linear"]),
        by_subject=parts["by_subject"],
        coding=Coding(
            {_name(name): levels for name, levels in parts["levels"]},
            {name: (_name(left), _name(right)) for name, (left, right) in parts["products"]},
            list(map(_name, parts["pooled"])),
        ),
        forced=list(map(_name, parts["forced"])),
        changing=parts["changing"],
        shapes={name: np.array(heights) for name, heights in parts["shapes"].items()},
        features=features,
        summaries=parts["summaries"],
        common=None if common is None else np.reshape(common, (len(knots) - 1, len(features))),
        summary_limits=None if summary_limits is None else _limits(*summary_limits),
    )
    forms = _forms(parts["forms"], len(terms.column_variables))
    terms = replace(
        terms, forms=forms, forced_forms=_forms(parts["forced_forms"], len(terms.forced))
    )
    weights = np.array(stored["coefficients"], dtype=float)
    if weights.ndim != 2 or len(weights) != len(terms.names) or not np.isfinite(weights).all():
        raise ValueError("the coefficients do not fit the terms")
    sets = [list(map(_name, members)) for members in stored["equivalents"]]
    return Model(
        terms,
        KINDS[outcome.pop("kind")](**outcome),
        weights,
        recipe=Recipe.from_dict(stored["recipe"]),
        roles={role: _name(name) for role, name in stored["roles"].items()},
        equivalents={members[0]: members for members in sets},
        training={
            name: _numbers(value, np.nan) if name in _SUMMARIES else value
            for name, value in stored["training"].items()
        },
        **{name: stored[name] for name in _DETAILS},
    )
