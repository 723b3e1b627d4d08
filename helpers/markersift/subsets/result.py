"""What `farms`, `stepwise` and `all_subsets` return."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.blocks import matrix_to_fit
from markersift.core.checks import name_some
from markersift.core.extremes import describe_extremes, describe_targets
from markersift.core.model import Model, Result, fit_model
from markersift.core.study import Study
from markersift.core.terms import Terms
from markersift.core.wording import listed
from markersift.evidence.equivalents import equivalent_sets
from markersift.subsets.candidates import all_variables
from markersift.subsets.criteria import describe
from markersift.subsets.options import FarmsOptions
from markersift.subsets.problem import Subset, SubsetProblem, make_problem
from markersift.subsets.run import LOG_COLUMNS, SearchPath

WITHIN_BLOCKS_NOTE = (
    "Variables were compared within blocks or subjects, by least squares, and the criteria and R2 "
    "are of that comparison. The coefficients are for a new sample whose block is unknown, and "
    "may be smaller than those within a block."
)


class SubsetFit(Result):
    """A selected model, its criteria, and the path that led to it.

    Attributes
    ----------
    selected, forced
        The variables that the search chose, in input order, and those that it had to keep.
    aic, bic, ebic
        On the scale of R's `AIC()` and `BIC()`.
    deviance, r2, adj_r2
        The residual sum of squares, or -2 log L for a model that is not linear, and the share
        explained. All are optimistic: see `cross_validate`.
    stopped, notes
        Why the search ended, and cautions about this result, as sentences.
    aliases, set_aside, refused
        For a selected variable, the others that are the same column up to scale and shift; the
        variables that are constant or follow from the forced ones; and those that the guard took
        out because they rest on a few extreme outcomes, or on noisy samples.
    closest
        The variable that would add most, and by how much it would change the EBIC or AIC if
        that is the criterion, else the BIC. None if nothing can be added.
    path
        The unforced variables of the starting model and of each accepted model.
    """

    def __init__(
        self, study: Study, problem: SubsetProblem, options: FarmsOptions, run: SearchPath
    ) -> None:
        self._given_study = study  # the problem's may lack samples with an extreme outcome
        chosen, named = run.models[-1], problem.named
        self.selected, self.forced = named(chosen), problem.study.forced
        self.size = len(self.forced) + len(self.selected)
        criteria = describe(problem, chosen, options.gamma)
        self.aic, self.bic, self.ebic = (criteria[name] for name in ("aic", "bic", "ebic"))
        self.deviance, self.r2, self.adj_r2 = (criteria[n] for n in ("deviance", "r2", "adj_r2"))
        self.stopped, self.settings = run.stopped, dict(vars(options))
        copies = zip(self.selected, map(problem.aliases.get, chosen), strict=True)
        self.aliases = {name: named(later) for name, later in copies if later}
        self.set_aside, self.refused = named(np.flatnonzero(problem.width == 0)), named(run.refused)
        self.closest = _closest(problem, chosen, options)
        self.path = [named(subset) for subset in run.models]
        self._study, self._products = problem.study_to_fit, problem.candidates.products
        self._run = run
        self._fitted = fit_subset(problem, chosen)
        self.notes = self._notes(problem, options)

    @cached_property
    def equivalents(self) -> dict[Any, list[Any]]:
        """For each selected variable: itself, then those that would do about as well, by rank."""
        problem = make_problem(self._given_study, self._products, guard=self.settings["guard"])
        return equivalents_of(problem, self._run.models[-1])

    @cached_property
    def model(self) -> Model:
        """The model with its recipe, which predicts and is saved. It is made when first used."""
        settings = {name: self.settings[name] for name in ("criterion", "search", "guard", "seed")}
        details = {"settings": settings, "equivalents": self.equivalents}
        return self._fitted.for_study(self._study, "FARMS", **details)

    @property
    def coefficients(self) -> pd.Series:
        """Slopes, log odds or log hazard ratios. The selection makes them optimistic: too large."""
        return self._fitted.coefficients.rename({"intercept": "Intercept"}).rename("coefficient")

    @property
    def effects(self) -> pd.Series:
        """The coefficients of the selected variables alone."""
        coefficients = self.coefficients
        return coefficients[coefficients.index.isin(self._fitted.terms.feature_names)]

    @property
    def ratios(self) -> pd.Series:
        """The odds or hazard ratios of `effects`, named as such; empty for a linear model."""
        if not (name := self._study.outcome.ratio):
            return pd.Series(dtype=float)
        return np.exp(self.effects).rename(f"{name} (optimistic)")

    @property
    def classes(self) -> np.ndarray | None:
        """The two classes of a logistic model, whose odds are those of the second; else None."""
        outcome: Any = self._study.outcome
        return np.roll(outcome.classes, outcome.reference) if outcome.categorical else None

    @property
    def log(self) -> pd.DataFrame:
        """A row per iteration, from the starting model on: seconds, AIC, BIC, and 0/1 columns."""
        variables = pd.Index(all_variables(self._study, self._products), tupleize_cols=False)
        flags = np.array([variables.isin(names + self.forced) for names in self.path], np.int8)
        lines = pd.DataFrame(self._run.lines, columns=LOG_COLUMNS)
        return pd.concat([lines, pd.DataFrame(flags, columns=variables)], axis=1)

    def refit(self) -> Any:
        """The statsmodels fit. Its p-values and intervals ignore the selection: too small."""
        study, terms = self._study, self._fitted.terms
        names = ["Intercept", *map(str, terms.names[1:])]
        matrix = pd.DataFrame(matrix_to_fit(terms, study), study.unit_labels, names)
        if self.classes is None:
            return study.outcome.refit(matrix, study.design.unit_target)
        import statsmodels.api as sm  # a GLM, whose fitted values are probabilities

        cases = study.y.iloc[study.design.units].set_axis(matrix.index) == self.classes[1]
        return sm.GLM(cases.astype(float), matrix, sm.families.Binomial()).fit()

    def __repr__(self) -> str:
        lines = [
            f"{self.settings['search']} search by {self.settings['criterion']}, "
            f"{self._study.outcome.regression} model: {len(self.selected)} of "
            f"{len(self._study.features) + len(self._products):,} variables",
            f"selected: {name_some(self.selected, 30) or 'nothing'}",
            *([f"forced: {name_some(self.forced, 30)}"] if self.forced else []),
            f"AIC {self.aic:.2f}, BIC {self.bic:.2f}, R2 {self.r2:.3f} (not cross-validated)",
            f"stopped because {self.stopped}",
        ]
        return "\n".join(lines + self.notes)

    def _notes(self, problem: SubsetProblem, options: FarmsOptions) -> list[str]:
        notes = [
            f"{name} cannot be told from {listed(same)}." for name, same in self.aliases.items()
        ]
        notes += self._study.describe_copies()
        if options.guard:
            notes += self._study.describe_replicates()
        is_approximate = problem.study.design.within and self._study.outcome.regression != "linear"
        if is_approximate:
            notes.append(WITHIN_BLOCKS_NOTE)
        if options.guard and problem.candidates.forms is not None:
            measured = [name for name in self.selected if name not in self._products]
            notes += describe_extremes(self._given_study, measured)
        elif options.guard:
            notes += describe_targets(self._given_study)
        if self.set_aside:
            notes.append(f"Constant, or set by the forced variables: {listed(self.set_aside)}.")
        if self.refused:
            notes.append(f"Refused as resting on a few odd samples: {listed(self.refused)}.")
        if self._run.shrunk:
            notes.append("The guard refused a larger model: chance fits these few samples as well.")
        if options.guard and (factor := problem.design_effect) > 1.05:
            notes.append(f"Related rows are alike, so the penalty is {factor:.1f} times the usual.")
        if self.closest and not self.selected:
            name, change = self.closest
            notes.append(f"{name} came closest; it changes the criterion by {change:+.1f}.")
        if len(problem.z) >= problem.n and options.criterion != "ebic":
            notes.append("With more columns than rows this criterion overfits. Consider 'ebic'.")
        if self._fitted.separated:
            notes.append("Some samples are perfectly separated, so the coefficients were shrunk.")
        ratios = self._study.outcome.ratio
        if self.selected and ratios and not is_approximate:
            notes.append(f"The {ratios}s of selected variables are optimistic: too far from 1.")
        return notes


def fit_subset(problem: SubsetProblem, subset: Subset) -> Model:
    """The final fit on the forced variables and these terms."""
    study, candidates = problem.study_to_fit, problem.candidates
    names, forms = problem.named(subset), candidates.forms_of(subset)
    return fit_model(study, Terms.learn(study, names, products=candidates.products, forms=forms))


def equivalents_of(problem: SubsetProblem, subset: Subset) -> dict[Any, list[Any]]:
    """Each term's equivalent set by name. A category has the equivalents of all its columns."""
    picks, df = problem.rows(subset).tolist(), problem.n - problem.forced_rank
    sets: dict[Any, list[Any]] = {name: [] for name in problem.named(subset)}
    for members in equivalent_sets(problem.z, problem.response[None], picks, df):
        names = problem.named(problem.owners[list(members)])
        sets[names[0]] = list(dict.fromkeys(sets[names[0]] + names))
    return sets


def _closest(
    problem: SubsetProblem, model: Subset, options: FarmsOptions
) -> tuple[Any, float] | None:
    gains = problem.gains(model) * np.isin(problem.parents, [-1, *model]).all(axis=1)
    gains[list(model)] = 0
    term = int(gains.argmax()) if gains.any() else None
    if term is None or problem.loss(larger := tuple(sorted((*model, term)))) == np.inf:
        return None
    scale = options.criterion if options.criterion in ("ebic", "aic") else "bic"
    before, after = (describe(problem, m, options.gamma)[scale] for m in (model, larger))
    return problem.candidates.names[term], after - before
