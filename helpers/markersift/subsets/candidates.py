"""The variables that enter or leave a model as a whole: columns, categories and products."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from markersift.core.algebra import redundant
from markersift.core.basis import Basis
from markersift.core.checks import InputError, find_names, name_some
from markersift.core.forms import Forms
from markersift.core.study import Study
from markersift.core.terms import Rows, Terms, product_name
from markersift.core.timing import LEVEL

MOST_PRODUCT_CELLS = 50_000_000
Products = dict[Any, tuple[Any, Any]]


class Candidates(NamedTuple):
    """The candidates as numbers. The search knows each by its place in `names`, as a term."""

    names: list[Any]
    products: Products
    matrix: np.ndarray  # units x columns
    owners: np.ndarray  # each column's term
    parents: np.ndarray  # terms x 2: the main effects that a product needs, or -1
    forms: Forms | None = None  # of each column, if they are not all as they were given
    failed_share: np.ndarray | None = None  # of each row's values, which those forms draw in

    @classmethod
    def of(cls, study: Study, products: Products) -> "Candidates":
        names = [*study.features.tolist(), *products]
        parents = np.full((len(names), 2), -1)
        if not (products or study.design.by_subject or study.levels.keys() - {*study.forced}):
            return cls(names, products, study.values, np.arange(len(names)), parents)
        place = {name: term for term, name in enumerate(names)}
        for name, parts in products.items():
            parents[place[name]] = [place.get(part, -1) for part in parts]
        terms = Terms.learn(study, names, products=products)
        owners = np.repeat(np.arange(len(names)), [len(terms.coding.labels(n)) for n in names])
        return cls(names, products, terms.feature_columns(Rows.of(study)), owners, parents)

    def in_forms(self, study: Study, *, by_target: bool) -> "Candidates":
        """The candidates with each column in one of its forms.

        That is the form that explains more of the target or, unless `by_target`, the calmer one.
        Beside products, which the user shapes, every column is as measured.
        """
        if ((self.matrix == 0) | (self.matrix == 1)).all():  # carriers have nothing to calm
            return self
        terms = Terms.learn(study, self.names, products=self.products)
        values, gaps = terms.row_values(Rows.of(study)), study.gaps(terms.column_variables)
        forms = study.learn_forms(values, gaps)

        def unit_columns(some: Forms) -> np.ndarray:
            formed = some.read(values, gaps, to_fit=True)
            return terms.of_values(study, formed, [LEVEL])[:, 0].T

        if self.products or len(forms) == values.shape[1]:
            chosen = forms.take(np.arange(values.shape[1]))
        elif by_target:
            chosen = forms.take(forms.strongest(_explained(study, unit_columns(forms))))
        else:
            chosen = forms.take(forms.calmest)
        failed_share = forms.failed_share(values, gaps)
        return self._replace(matrix=unit_columns(chosen), forms=chosen, failed_share=failed_share)

    def forms_of(self, terms: tuple[int, ...]) -> Forms | None:
        """The forms for a model of these terms, which are in ascending order."""
        if self.forms is None:
            return None
        return self.forms.for_terms(np.flatnonzero(np.isin(self.owners, terms)))


def _explained(study: Study, columns: np.ndarray) -> np.ndarray:
    """How much of the target each of units x `columns` explains beyond the adjustment."""
    adjustment = Terms.learn(study).adjustment(Rows.of(study))
    basis = Basis.spanning(adjustment.T, study.design.compared_blocks)
    standard = np.array(columns.T, order="C")
    basis.project_out(standard)
    return (standard @ study.outcome.response(study.design.unit_target, adjustment)[:, 0]) ** 2


def all_variables(study: Study, products: Products) -> list[Any]:
    """The names of the forced variables and the candidates, in input order."""
    return [*study.X.columns.tolist(), *products]


def check_columns(study: Study) -> None:
    """Refuse too few samples, redundant forced columns, and text that is no category."""
    for name, levels in study.levels.items():
        words = [level for level in levels if pd.isna(pd.to_numeric(level, errors="coerce"))]
        is_odd = len(words) < len(levels) / 2 or len(levels) > max(2, len(study.X) / 2)
        if is_odd and not isinstance(study.X[name].dtype, pd.CategoricalDtype):
            raise InputError(
                f"Column {name!r} is text ({name_some(words or levels, 3)}) but looks like "
                "numbers or ids. Convert it to numbers, remove it, or give it the category dtype."
            )
        if study.design.by_subject and name not in study.forced:
            raise InputError(f"Each subject's rows are averaged, so code {name!r} as 0/1 columns.")
    terms = Terms.learn(study)
    adjustment = terms.adjustment(Rows.of(study))
    samples, needed = len(adjustment), adjustment.shape[1] + 3
    if samples < needed:
        raise InputError(f"{samples} samples are too few; the search needs {needed}.")
    if study.forced and len(repeats := terms.names[redundant(adjustment.T)]):
        raise InputError(
            f"The forced column {name_some(repeats)} is constant or follows from the other "
            "forced columns. Remove it from `forced`."
        )


def offered_products(study: Study, squares: Any, pairs: Any) -> Products:
    """The two factors of each square and interaction that the options ask for, by its name."""
    X = study.X

    def named(option: Any) -> list[Any]:
        return list(X.columns) if option is True else find_names(option or None, X.columns)

    if isinstance(pairs, list | tuple) and all(isinstance(p, list | tuple) for p in pairs):
        chosen: Any = [tuple(find_names(pair, X.columns)) for pair in pairs]
        if any(len(pair) != 2 for pair in chosen):
            raise InputError(f"Each of the interactions must name two columns, not {pairs!r}.")
        count = len(chosen)
    else:
        names = named(pairs)
        chosen, count = combinations(names, 2), len(names) * (len(names) - 1) // 2
    if count * len(X) > MOST_PRODUCT_CELLS:
        raise InputError(
            f"{count:,} interactions on {len(X):,} samples pass the limit of "
            f"{MOST_PRODUCT_CELLS:,} values. Name fewer columns in `interactions`."
        )
    # The square of a two-valued column says nothing new.
    squared = [(n, n) for n in named(squares) if n not in study.levels and X[n].nunique() > 2]
    products = {product_name(*parts): parts for parts in [*squared, *chosen]}
    if taken := [name for name in products if name in X.columns]:
        raise InputError(f"X already has a column named {name_some(taken)}. Rename or remove it.")
    return products
