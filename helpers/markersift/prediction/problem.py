"""A study as a least-squares problem with inner folds, and the way back to a calibrated model."""

from copy import copy
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from markersift.core.algebra import orthonormal
from markersift.core.blur import spread_factors
from markersift.core.checks import check_number
from markersift.core.defaults import for_defaults, formed_values
from markersift.core.forms import PART_CELLS
from markersift.core.model import Model
from markersift.core.outcomes import Outcome
from markersift.core.small_groups import FEWEST_TO_CALL_RARE, people_apart, people_of
from markersift.core.study import Study
from markersift.core.tails import FEWEST_PEOPLE, MOST_LONE
from markersift.core.terms import Rows, Terms
from markersift.core.timing import LEVEL
from markersift.core.weights import failed_units
from markersift.evidence.resampling import study_folds, unit_folds
from markersift.prediction.calibration import regression_calibration, softmax_calibration

INNER_FOLDS = 5  # fewer train on too little, and more cost time for no steadier blend
# Least squares would follow a feature's furthest values, where a risk has levelled off. For classes
# and survival, values count up to LEAST_REACH standard deviations from the mean. A large study can
# show a risk further out, so the limit grows to leave only DRAWN_IN normal values beyond each end.
LEAST_REACH, DRAWN_IN = 2.0, 2
# A weight that is learned from three or four people cannot be saved. It is kept only if it is so
# many standard errors from 0, as that of a rare resistance mutation may be.
RARE_ERRORS = 3


class Solution(NamedTuple):
    """A linear fit of the response, in each inner fold and last on all units."""

    coefficients: np.ndarray  # fits x outputs x columns
    predicted: np.ndarray  # fits x outputs x units, with the adjustment


class Problem:
    """Standardised feature columns, a response for least squares, and the training sets."""

    def __init__(self, study: Study, seed: int) -> None:
        check_number("seed", seed, 0, whole=True)
        study = for_defaults(study)
        self.study, design, terms = study, study.design, Terms.learn(study)
        self.adjustment = terms.adjustment(Rows.of(study))
        self.time_terms = 0 if design.by_subject else len(terms.trend.names)
        self.summaries = [LEVEL, *terms.shapes] if design.by_subject else [LEVEL]
        self.is_numeric = study.outcome.kind == "numeric"
        self.forms = study.forms
        self.features = self.forms.source.repeat(len(self.summaries))  # of each column
        people = people_of(study)
        self.people = people_apart(study.values, people, study.feature_gaps)[self.features]
        if len(np.unique(people)) < FEWEST_TO_CALL_RARE:
            self.people[:] = FEWEST_PEOPLE
        self._standardise(self._centre(terms))
        failed_share = self.forms.failed_share(study.values, study.feature_gaps)
        self.is_sound = ~failed_units(design, failed_share)

        if study.outcome.categorical:  # contrasts that treat all classes alike
            self.contrasts = linalg.helmert(len(study.outcome.contrasts()) + 1)
            response = self.contrasts[:, design.unit_target]
        else:
            response = study.outcome.response(design.unit_target, self.adjustment).T
        self.centre, self.scale = response.mean(axis=1, keepdims=True), response.std() or 1.0
        self.response = ((response - self.centre) / self.scale).astype(np.float32)

        self._deal(np.random.default_rng(seed))

    def _deal(self, rng: np.random.Generator) -> None:
        design = self.study.design
        folds = study_folds(self.study, INNER_FOLDS, rng)
        if len(folds) < 2:  # all rows are of one subject or block
            folds = unit_folds(design.unit_of_row, INNER_FOLDS, rng)
        fold_of_row = np.empty_like(design.groups)
        for number, (_, held_out) in enumerate(folds):
            fold_of_row[held_out] = number
        self.folds = fold_of_row[design.units]
        self.training = self.folds != np.arange(len(folds) + 1)[:, None]

    def dealt_again(self, rng: np.random.Generator) -> "Problem":
        """The same columns and response, in other inner folds."""
        other = copy(self)
        other._deal(rng)
        return other

    def _centre(self, terms: Terms) -> np.ndarray:
        """Set `columns` and `mean`, and return the columns' standard deviations.

        Single precision halves the time and the memory. It is ample once columns are centred.
        """
        study, units, width = self.study, len(self.study.design.units), len(self.summaries)
        self.mean = np.empty(len(self.features))
        self.columns = np.empty((len(self.features), units), dtype=np.float32)
        step = max(PART_CELLS // (len(study.X) * width), 1)  # spares a copy of the whole
        for start in range(0, len(self.forms), step):
            forms = self.forms.take(slice(start, start + step))
            part = terms.of_values(study, formed_values(study, forms), self.summaries).reshape(
                -1, units
            )
            own = slice(start * width, (start + step) * width)
            self.mean[own] = part.mean(axis=1)
            self.columns[own] = part - self.mean[own, None]
        return np.sqrt(np.einsum("cu,cu->c", self.columns, self.columns, dtype=float) / units)

    def _standardise(self, sd: np.ndarray) -> None:
        self.reach: np.ndarray | None = None
        if not self.is_numeric:  # only a numeric outcome can follow a feature to its extremes
            self.reach = self._reach(sd, units=self.columns.shape[1])
            single = self.reach.astype(np.float32)[:, None]
            np.clip(self.columns, -single, single, out=self.columns)
        # A feature's two forms share the weight of one.
        forms_of_feature = np.bincount(self.forms.source)[self.forms.source]
        spread = sd * np.sqrt(forms_of_feature).repeat(len(self.summaries))
        is_usable = (sd > 1e-11 * np.abs(self.mean)) & (self.people > MOST_LONE)
        self.scaling = 1 / np.where(is_usable, spread, np.inf)
        self.columns *= self.scaling[:, None].astype(np.float32)

    def _reach(self, sd: np.ndarray, units: int) -> np.ndarray:
        """How far from its mean each column counts. Codes, and the form for a tail, count whole."""
        forms = self.forms
        is_calm = np.isin(np.arange(len(forms)), forms.calmest) & np.isfinite(forms.high)
        score = max(-special.ndtri(min(DRAWN_IN / units, 0.5)), LEAST_REACH)
        return np.where(is_calm.repeat(len(self.summaries)), score * sd, np.inf)

    def basis(self, *, time: bool = True) -> np.ndarray:
        """units x terms: the adjustment, orthonormal, with or without the time trend."""
        unwanted = range(1, 1 if time else 1 + self.time_terms)
        return orthonormal(np.delete(self.adjustment, unwanted, axis=1).T).T

    def out_of_fold(self, predicted: np.ndarray) -> np.ndarray:
        """From ... x fits x outputs x units, each unit's value in the fit that held it out."""
        return np.einsum("...fou,fu->...ou", predicted, ~self.training)

    def held_out_squares(self, errors: np.ndarray) -> np.ndarray:
        """The sums of squares out of fold, without failed samples, which would decide them."""
        return np.square(self.out_of_fold(errors) * self.is_sound).sum(axis=(-2, -1))

    def may_keep(self, solution: Solution) -> np.ndarray:
        """For each column, whether a model may hold its weight."""
        units = len(self.folds)
        noise = self.held_out_squares(self.response - solution.predicted) / units
        errors = np.linalg.norm(solution.coefficients[-1], axis=0) * np.sqrt(
            units / (noise + 1e-12)
        )
        is_common = self.people >= FEWEST_PEOPLE
        return (self.scaling > 0) & (is_common | (errors > RARE_ERRORS))

    def model(self, solution: Solution, kept: np.ndarray, factor: float = 1.0) -> Model:
        """The calibrated model on the `kept` columns, whose coefficients grow by `factor`."""
        study, mean = self.study, self.mean[kept]
        form, summary = np.divmod(kept, len(self.summaries))
        features = study.features[self.features[kept]].tolist()
        summaries = np.array(self.summaries, dtype=object)[summary].tolist()
        terms = Terms.learn(study, features, summaries, forms=self.forms.for_terms(form))
        if self.reach is not None:
            # Exact limits would give away each feature's exact spread.
            first_forms = self.forms.take(self.features[kept])
            factors = spread_factors(first_forms.read(study.values, study.feature_gaps))
            terms = terms.within(mean + np.outer([-1, 1], self.reach[kept] * factors))

        outcome, to_scores, offsets = self._calibrate(self.out_of_fold(solution.predicted).T)
        coefficients = solution.coefficients[-1]
        slopes = factor * coefficients[:, kept].T @ to_scores * self.scaling[kept, None]
        adjusted = (solution.predicted[-1] - coefficients @ self.columns).T @ to_scores + offsets
        lengths = np.linalg.norm(self.adjustment, axis=0).clip(1e-300)
        free = np.linalg.lstsq(self.adjustment / lengths, adjusted - mean @ slopes)[0]
        return Model(terms, outcome, np.vstack([free / lengths[:, None], slopes]))

    def _calibrate(self, held_out: np.ndarray) -> tuple[Outcome, np.ndarray, np.ndarray]:
        """The model's scores are the predicted response times a matrix, plus offsets."""
        outcome, target = self.study.outcome, self.study.design.unit_target
        if self.is_numeric:
            return outcome, np.array([[self.scale]]), self.centre.T
        if outcome.categorical:
            slope, offsets = softmax_calibration(held_out @ self.contrasts, target)
            return outcome, slope * self.contrasts, offsets
        slope, offsets = regression_calibration(outcome, self.basis(), held_out, target)
        return outcome.calibrated(slope * held_out + offsets, target), np.array([[slope]]), offsets
