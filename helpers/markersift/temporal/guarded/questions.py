"""What the default analysis asks of a study, on a scale where its samples are equally noisy."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from markersift.core.basis import Basis
from markersift.core.defaults import for_defaults, has_tiny_class, with_replicates_as_subjects
from markersift.core.design import Design, renumber
from markersift.core.families import families
from markersift.core.forms import Forms
from markersift.core.study import Study
from markersift.core.terms import Rows, Terms
from markersift.core.timing import BLOCK_CELLS, LEVEL, Courses
from markersift.core.weights import noise_goes_with_target, unit_precision
from markersift.temporal.adjusted import adjust, in_visit_order
from markersift.temporal.final_fit import decorrelation
from markersift.temporal.options import Options, has_courses

# Of a test's level, where a change over time is asked about too. Most differences are in level,
# and the many shapes of a change must not drown them.
LEVEL_SHARE = 0.7
PEAK_HANDICAP = 1.15  # makes a peak about a third as likely, beforehand, as a level or a trend
MOST_CATEGORIES = 6  # a forced column with more values is no set of strata
FEWEST_IN_STRATUM = 4  # on average; smaller strata leave too few arrangements
# So many blocks give 2,048 ways to flip them. Fewer are flipped by subject, if that gives 256.
FEWEST_FLIPPED_BLOCKS, FEWEST_FLIPPED_SUBJECTS = 12, 9
UNITS_PER_POWER = 12  # a forced column's square or cube must have so many units to spare


@dataclass(frozen=True, eq=False)
class Question:
    """Alternative targets, of which a feature need only match one."""

    shapes: list[str]
    targets: np.ndarray  # shapes x response columns x units, weighted
    given: np.ndarray  # what is held fixed besides the adjustment, as rows
    share: float = 1.0  # of the test's level


@dataclass(frozen=True, eq=False)
class Weighted:
    """The adjusted features and the questions, with each unit scaled by its `precision`.

    Each of the features' `forms` has a column for each of `summaries`. Correlated visits are
    whitened first.
    """

    study: Study
    forms: Forms
    summaries: list[str]
    columns: np.ndarray  # (forms x summaries) x units, of length 1 or 0
    lengths: np.ndarray
    basis: Basis
    precision: np.ndarray
    questions: list[Question]
    mixes_rows: bool  # whether a unit is made from several rows
    flipped_together: np.ndarray | None  # a number for each unit, if measurements are flipped

    @property
    def flips(self) -> bool:
        return self.flipped_together is not None

    @property
    def arrangements(self) -> str:
        """What chance is shown by, in a report's words."""
        return "random sign flips" if self.flips else "permutations"

    @property
    def df(self) -> int:
        return self.basis.df

    @property
    def tries(self) -> int:
        """The number of tests that each feature gets."""
        return len(self.summaries) * sum(len(question.shapes) for question in self.questions)

    @cached_property
    def handicaps(self) -> np.ndarray:
        """What each column's noise is multiplied by. The many peaks must not crowd out the rest."""
        is_peak = [summary not in (LEVEL, "trend") for summary in self.summaries]
        return np.tile(np.where(is_peak, PEAK_HANDICAP, 1.0), len(self.columns) // len(is_peak))

    @cached_property
    def is_measure(self) -> np.ndarray:
        """For each column, whether it holds measurements, and not codes or a rare marker."""
        return np.repeat(self.forms.is_measure, len(self.summaries))

    @cached_property
    def families(self) -> np.ndarray:
        """For each form, its `Family`."""
        return families(self.study, self.forms)

    @cached_property
    def meets_flips(self) -> np.ndarray:
        """For each column, whether its signs are flipped. That would hide a rare carrier."""
        return self.is_measure & self.flips

    @cached_property
    def meets_permutations(self) -> np.ndarray:
        """For each column, whether it meets permuted targets. Flips lose a tiny class's skew."""
        return ~self.meets_flips | has_tiny_class(self.study)

    @cached_property
    def strata(self) -> np.ndarray | None:
        """The forced categories, within which units swap, unless they are too finely divided."""
        study = self.study
        coded = [
            renumber(np.asarray(study.X[name].astype(str)))[study.design.units]
            for name in study.forced
        ]
        coarse = [codes for codes in coded if codes.max() < MOST_CATEGORIES]
        if not coarse:
            return None
        strata = renumber(np.column_stack([study.design.time_strata[study.design.units], *coarse]))
        return strata if FEWEST_IN_STRATUM * (strata.max() + 1) <= len(strata) else None


def weigh(study: Study, options: Options) -> Weighted:
    """Adjust, whiten and weigh the features, and pose the questions."""
    asks_change = has_courses(study) and options.difference != "level"
    study = in_visit_order(for_defaults(_with_independent_units(study)))
    terms, design, forms = Terms.learn(study), study.design, study.forms
    shapes = list(terms.shapes) if asks_change else []
    levels = [] if shapes and options.difference == "change" else [LEVEL]
    summaries = levels + shapes if design.by_subject else [LEVEL]
    extra = np.hstack([_curved_terms(terms, study), _time_between_subjects(terms, study)])
    adjusted = adjust(study, summaries, extra, forms)
    basis, response, lengths = adjusted.basis, adjusted.response, adjusted.lengths.ravel()
    columns = adjusted.features.reshape(len(lengths), -1)

    if correlated := decorrelation(study, [], options.test):
        whiten = correlated[1]
        basis, response = basis.mapped(whiten), whiten(response)
        for block in np.array_split(columns, columns.size // BLOCK_CELLS + 1):
            block[:] = whiten(block)
        lengths = lengths * basis.project_out(columns)

    # Scores for a shape are small where visits were missed, which is no sign of precision.
    if summaries[0] == LEVEL:
        level_columns = columns[:: len(summaries)]
    else:
        level_columns = adjust(study, [LEVEL], extra, forms).features[:, 0]
    measured = forms.logged[forms.is_measure[forms.logged]]  # a carrier is no noisy sample
    failed_share = forms.failed_share(study.values, study.feature_gaps)
    precision = unit_precision(study, level_columns, measured, basis, response, failed_share)
    # Permuting would take a noisy unit's large residual to a quiet one, and set the bar too low.
    is_uneven = noise_goes_with_target(study, level_columns, measured, basis, response)
    if np.ptp(precision):
        columns *= precision
        basis = basis.weighted(precision)
        lengths = lengths * basis.project_out(columns)
    response = response * precision

    return Weighted(
        study=study,
        forms=forms,
        summaries=summaries,
        columns=columns,
        lengths=lengths,
        basis=basis,
        precision=precision,
        questions=_questions(study, response, basis, shapes, asks_level=bool(levels)),
        mixes_rows=bool(correlated) or design.by_subject,
        flipped_together=_flipped_together(design) if is_uneven else None,
    )


def _flipped_together(design: Design) -> np.ndarray | None:
    """Each unit's block or else its subject, numbered from 0, if there are enough to flip."""
    if design.unit_blocks.max() + 1 >= FEWEST_FLIPPED_BLOCKS:
        return design.unit_blocks
    subjects = renumber(design.subjects[design.units])
    return subjects if subjects.max() + 1 >= FEWEST_FLIPPED_SUBJECTS else None


def _with_independent_units(study: Study) -> Study:
    """The study with what is treated or sampled as a whole for its subjects, and so its units."""
    design = study.design
    if design.blocked and not design.within:
        return replace(study, subject=study.block, block=None)
    return with_replicates_as_subjects(study)


def _questions(
    study: Study, response: np.ndarray, basis: Basis, shapes: list[str], *, asks_level: bool
) -> list[Question]:
    """A subject's shapes are columns of its own. For new specimens, they are further targets."""
    level = Question([LEVEL], response[None], given=response[:0])
    if study.design.by_subject or not shapes:
        return [level]
    terms, times = Terms.learn(study), study.design.times
    heights = [np.interp(times, terms.trend.knots, terms.shapes[shape]) for shape in shapes]
    targets = np.array(heights)[:, None] * basis.residuals(response)
    change = Question(shapes, targets, given=response)
    if not asks_level:
        return [change]
    return [replace(level, share=LEVEL_SHARE), replace(change, share=1 - LEVEL_SHARE)]


def _time_between_subjects(terms: Terms, study: Study) -> np.ndarray:
    """Each subject's place on the time trend, where that differs more than its own visits do.

    The common trend is fitted within subjects, which cannot show it over such a span.
    """
    design = study.design
    if design.by_subject:
        courses = Courses(design.subjects, design.times, terms.trend)
        if 2 * courses.centre(design.times).var() < design.times.var():
            knots = min(max(len(design.units) // 4, 2), len(terms.trend.knots))
            trend = replace(design.time_rule, most_knots=knots).trend(design.times)
            return courses.totals(trend.columns(design.times)) / courses.visits[:, None]
    return np.empty((len(design.units), 0))


def _curved_terms(terms: Terms, study: Study) -> np.ndarray:
    """Powers of the continuous forced columns. A curved effect of age would pass for a marker."""
    adjustment = terms.adjustment(Rows.of(study))
    forced = adjustment[:, 1 + len(terms.trend.names) * (not terms.by_subject) :]
    continuous = [column for column in forced.T if len(np.unique(column)) > 2]
    spare = (len(adjustment) - adjustment.shape[1]) // (UNITS_PER_POWER * max(len(continuous), 1))
    standard = [(column - column.mean()) / column.std() for column in continuous]
    powers = [column**power for column in standard for power in (2, 3)[:spare]]
    return np.reshape(powers, (len(powers), len(adjustment))).T
