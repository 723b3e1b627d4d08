"""Forward selection, in which each pick must beat the best that permuted residuals reach."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from markersift.core.algebra import PERFECT, residuals
from markersift.core.study import Study
from markersift.core.timing import LEVEL
from markersift.evidence.equivalents import Replacements, likely_set
from markersift.evidence.permutation import permutation_p_value, permutation_threshold
from markersift.temporal.guarded.own_spread import spread_tests, supported_scores
from markersift.temporal.guarded.questions import Question, Weighted, weigh
from markersift.temporal.guarded.scores import Step
from markersift.temporal.options import Options
from markersift.temporal.published.search import NONE
from markersift.temporal.trace import Trace

MARGIN = 1e-9  # ties count against a feature, whatever the rounding
# Shares of the level. Joining the short list takes a little more than the first pick does, since
# the list's members then face a lower bar. A later pick comes from that list or from everyone.
LISTING_SHARE, SHORT_LIST_SHARE, EVERYONE_SHARE = 0.8, 0.9, 0.2
# Standard errors by which a feature may fall short of the list, and still compete under permuted
# residuals. Without such near misses, the list's own luck would pass for evidence.
NEAR_MISS = 2.2
STAYS = 0.1  # a pick goes if later ones take its p-value above this
BEYOND_THRESHOLD = 10  # permuted maxima are expected there; fewer would leave it to the seed
PICKS_PER_THRESHOLD = 6  # one more pick among so many hardly moves the permutation threshold
ALSO_DIFFERS = 0.005  # the weaker of a pick's level and change is named too if its p is below this
# A later pick must be associated on its own. Between classes that needs a stricter level, since
# any feature that shares a marker's noise helps to tell them apart without being a marker.
OWN_LEVEL, OWN_LEVEL_FOR_CLASSES = 0.05, 0.001


@dataclass(frozen=True, eq=False)
class Guard:
    """The test behind the first pick, or behind there being none."""

    level: float  # the accepted chance of selecting anything when nothing matters
    permutations: int
    arrangements: str  # what they were: sign flips, if noise went with the target
    p_value: float  # of the strongest feature, allowing for all the others tried
    least_p_value: float  # the smallest that the design allows
    log_threshold: float  # a feature's own log p-value must be below this
    strongest: int
    strongest_log_p: float


class Pick(NamedTuple):
    column: int
    question: Question
    shape: int


def _with_stronger_forms_first(weighted: Weighted) -> Weighted:
    """Swap, in place, the two forms of each feature whose second matches the target better."""
    forms = weighted.forms
    if len(forms) == len(weighted.study.features):
        return weighted
    shares = np.hstack([Step(weighted, question, []).shares for question in weighted.questions])
    stronger = forms.strongest(shares.reshape(len(forms), -1).max(axis=1))
    first = np.flatnonzero(stronger != np.arange(len(stronger)))
    here, there = np.append(first, stronger[first]), np.append(stronger[first], first)
    for array in (weighted.columns, weighted.lengths):
        by_form = array.reshape(len(forms), -1)
        by_form[here] = by_form[there]
    order = np.arange(len(forms))
    order[here] = there
    return replace(weighted, forms=forms.take(order))


def _first_forms(weighted: Weighted) -> Weighted:
    """One form of each feature."""
    count = len(weighted.study.features)
    end = count * len(weighted.summaries)
    return replace(
        weighted,
        forms=weighted.forms.take(np.arange(count)),
        columns=weighted.columns[:end],
        lengths=weighted.lengths[:end],
    )


class GuardedSearch:
    """One finished search.

    The features that pass the threshold for all features form a short list. A later pick comes
    from that list if its best beats the permuted best of the list, and otherwise from all
    features, against the permuted best of all.
    """

    def __init__(self, study: Study, options: Options) -> None:
        # Each feature competes in its stronger form. Permuted targets may match either form.
        self._all_forms = _with_stronger_forms_first(weigh(study.without_copies(), options))
        self.weighted = weighted = _first_forms(self._all_forms)
        self.options, self.level = options, options.as_used()["alpha"]
        self._permutations = math.ceil(BEYOND_THRESHOLD / self.level) - 1
        self._width, self._everyone = len(weighted.summaries), np.arange(len(weighted.columns))
        self._picks: list[Pick] = []
        self._dropped: list[int] = []
        self.counts = {"tests": 0, "separated": 0, "failed": 0}
        self._alone = {question: self._step(question) for question in weighted.questions}
        self._first = self._alone[weighted.questions[0]]
        self._short_lists = dict.fromkeys(weighted.questions, self._everyone[:0])
        self._listing: dict[Question, float] = {}  # the score that puts a feature on the list
        self.guard = self._first_pick()
        while self._picks and (self._from_short_lists() or self._from_everyone()):
            self._revise(np.concatenate(list(self._short_lists.values())))

    @property
    def _columns(self) -> list[int]:
        return [pick.column for pick in self._picks]

    def _step(self, question: Question, among: np.ndarray | slice = slice(None)) -> Step:
        step = Step(self.weighted, question, self._columns, among)
        self.counts["tests"] += len(step.columns) * len(question.shapes)
        return step

    def _among_all_forms(self, question: Question) -> Step:
        return Step(self._all_forms, question, self._columns)

    def _null(self, step: Step, best: float, level: float, *, whole: bool = False) -> np.ndarray:
        """The permuted maxima.

        They end early once the score `best` is sure to fail, unless `whole`; and halfway if it
        has beaten them all.
        """
        null = np.empty(0)
        if (best or whole) and step.df > step.targets.shape[1]:
            for arranged in step.rearranged(self._permutations, self.options.seed):
                null = np.r_[null, step.maxima(arranged)]
                beaten = (null >= best * (1 - MARGIN)).sum()
                fails = beaten >= level * (self._permutations + 1) and not whole
                if fails or (not beaten and len(null) == self._permutations // 2):
                    break
        return null

    def _enlist(self, step: Step, threshold: float, eligible: np.ndarray | bool = True) -> None:
        passing = (step.scores(eligible, threshold) > threshold * (1 + MARGIN)).any(axis=1)
        listed = self._short_lists[step.question]
        self._short_lists[step.question] = np.union1d(listed, self._everyone[step.among][passing])

    def _admit(
        self, question: Question, scores: np.ndarray, among: np.ndarray, threshold: float
    ) -> bool:
        """Pick the best of the columns `among` if it passes. Of exact copies, the first wins."""
        best, shape = np.unravel_index(scores.round(11).argmax(), scores.shape)
        if passes := bool(scores[best, shape] > threshold * (1 + MARGIN)):
            self._picks.append(Pick(int(among[best]), question, int(shape)))
        return passes

    def _first_pick(self) -> Guard:
        tried = []
        for question, step in self._alone.items():
            level, scores = self.level * question.share, step.scores()
            best = scores.max()
            # The first question's threshold is reported, even if nothing passes it.
            null = self._null(
                self._among_all_forms(question), best, level, whole=step is self._first
            )
            self._listing[question] = min(permutation_threshold(null, level * LISTING_SHARE), 1)
            self._enlist(step, self._listing[question])
            least = 1 / (1 + len(null))
            if np.isclose(null, best, rtol=MARGIN, atol=0).any():
                batches = step.rearranged(self._permutations, self.options.seed)
                least = (1 + sum(map(step.mirrors, batches))) / (1 + len(null))
            scores = supported_scores(scores, null, spread_tests(step))
            best, threshold = scores.max(), permutation_threshold(null, level)
            log_threshold, log_p = step.tests(np.array([threshold, best])).log_p().tolist()
            guard = Guard(
                level=self.level,
                permutations=len(null),
                arrangements=self.weighted.arrangements,
                p_value=min(permutation_p_value(best, null) / question.share, 1),
                least_p_value=least / question.share,
                log_threshold=log_threshold,
                strongest=int(scores.round(11).argmax()) // (scores.shape[1] * self._width),
                strongest_log_p=log_p,
            )
            tried.append((guard, question, scores, threshold))
        passed = [each for each in tried if each[0].p_value <= self.level + MARGIN] or tried[:1]
        guard, question, scores, threshold = min(passed, key=lambda each: each[0].strongest_log_p)
        self._admit(question, scores, self._everyone, threshold)
        return replace(guard, p_value=min(each[0].p_value for each in tried))

    def _short_list_step(self, question: Question) -> tuple[Step, np.ndarray, np.ndarray]:
        """The next step on the short list and its near misses, their columns, and their scores.

        A feature may be on the list because it happens to match the residuals. So that permuted
        residuals have the same luck, a near miss counts wherever they would have put it there.
        """
        alone, whole = self._alone[question], self._step(question, self._everyone[:0])
        listed = np.isin(self._everyone, self._short_lists[question])
        fitted = alone.targets - residuals(alone.targets, whole.given)
        left = np.sqrt(np.maximum(1 - (fitted**2).sum(axis=2).min(axis=1), PERFECT))
        links = alone.links(fitted)
        needed = (np.sqrt(self._listing[question]) - np.linalg.norm(links, axis=2)) / left
        needed[listed] = 0
        near = (needed < NEAR_MISS / math.sqrt(max(whole.df, 1))).any(axis=1)
        near[self._columns + self._dropped] = False
        among = np.flatnonzero(near)
        # With one response column the test is one-sided: an effect must keep its direction.
        directions = np.sign(
            links[among, :, 0] + alone.own_links[among, :, 0] * listed[among, None]
        )
        step = replace(
            self._step(question, among), needed=np.maximum(needed[among], 0), directions=directions
        )
        return step, among, step.scores(listed[among, None])

    def _from_short_lists(self) -> bool:
        taken = self._columns + self._dropped
        questions = [
            q for q, listed in self._short_lists.items() if len(np.setdiff1d(listed, taken))
        ]
        for question in questions:
            level = self.level * SHORT_LIST_SHARE / len(questions)
            step, among, scores = self._short_list_step(question)
            threshold = permutation_threshold(self._null(step, scores.max(), level), level)
            if self._admit(question, scores, among, threshold):
                for _ in range(len(self._picks) // PICKS_PER_THRESHOLD):
                    again = replace(step, picks=self._columns)
                    scores = again.scores(np.isin(among, self._short_lists[question])[:, None])
                    if not self._admit(question, scores, among, threshold):
                        break
                return True
        return False

    def _associated(self) -> np.ndarray:
        """Whether each column may be a later pick for the first question."""
        categorical = self.weighted.study.outcome.categorical
        level = OWN_LEVEL_FOR_CLASSES if categorical else OWN_LEVEL
        eligible = self._first.shares >= self._first.share_needed(level)
        eligible[self._dropped] = False
        return eligible

    def _from_everyone(self) -> bool:
        level, question = self.level * EVERYONE_SHARE, self._first.question
        self._revise(np.flatnonzero(self._associated().any(axis=1)))
        eligible = self._associated()
        among = np.flatnonzero(eligible.any(axis=1))
        step = self._step(question, among)
        scores = step.scores(eligible[among])
        if scores.max(initial=0) < step.share_needed(level):  # it would fail even on its own
            return False
        null = self._null(self._among_all_forms(question), scores.max(), level)
        threshold = permutation_threshold(null, level)
        self._enlist(step, threshold, eligible[among])
        return self._admit(question, scores, among, threshold)

    def _in_each_place(self, among: np.ndarray | slice) -> list[np.ndarray]:
        """For each pick, the share that each of the columns `among` would explain in its place."""
        weighted, found = self.weighted, {}
        for _, question, shape in self._picks:
            if (question, shape) not in found:
                given = weighted.basis.residuals(question.given)
                held = np.vstack([weighted.columns[self._columns], given])
                target = weighted.basis.residuals(question.targets[shape])
                found[question, shape] = Replacements(weighted.columns[among], target, held)
        return [found[q, shape].shares(place) for place, (_, q, shape) in enumerate(self._picks)]

    def _revise(self, among: np.ndarray) -> None:
        """Swap picks for better, correlated features, and drop those that others make needless."""
        among = np.union1d(np.setdiff1d(among, self._dropped), self._columns)
        for _ in self._picks[1:]:
            shares = np.array(self._in_each_place(among))
            own = shares[np.arange(len(shares)), np.searchsorted(among, self._columns)]
            gains = shares.max(axis=1) - own
            if gains.max() > MARGIN:
                place = int(gains.argmax())
                better = int(among[shares[place].round(11).argmax()])
                self._picks[place] = self._picks[place]._replace(column=better)
            elif own.min() < self._first.share_needed(STAYS, given=len(own) - 1):
                self._dropped.append(self._picks.pop(int(own.argmin())).column)
                among = among[among != self._dropped[-1]]
            else:
                return

    @property
    def terms(self) -> list[tuple[int, str]]:
        """The final model's features and their summaries, the first pick first."""
        terms = []
        for column, question, shape in self._picks:
            feature, summary = divmod(column, self._width)
            terms.append((feature, self.weighted.summaries[summary]))
            if question.shapes[shape] != LEVEL:
                terms.append((feature, question.shapes[shape]))
        return list(dict.fromkeys(terms))

    def equivalents(self) -> dict[int, dict[int, float]]:
        """For each selected feature: itself, then those that could replace it, with weights."""
        selected, sets = [column // self._width for column in self._columns], {}
        summaries = {column % self._width for column in self._columns}
        found = {s: self._in_each_place(slice(s, None, self._width)) for s in summaries}
        for place, feature in enumerate(selected):
            if feature not in sets:  # it may be picked for two of its summaries
                shares = found[self._columns[place] % self._width][place]
                shares[[other for other in selected if other != feature]] = 0
                sets[feature] = likely_set(shares, feature, self.weighted.df - len(selected))
        return sets

    def _shares_by_feature(self, steps: list[Step]) -> np.ndarray:
        """features x all their tests"""
        return np.hstack([step.shares for step in steps]).reshape(-1, self.weighted.tries)

    def trace(self) -> Trace:
        """Each feature's best test alone and, if that passed, its best given all the picks."""
        weighted, width = self.weighted, self._width
        alone = self._first.tests(self._shares_by_feature([*self._alone.values()]).max(axis=1))
        candidates = alone.passing(self.level / weighted.tries)
        selected = np.array(self._columns, dtype=np.intp) // width
        worst, given = alone.log_p(candidates), np.full((len(candidates), 1), NONE)
        outside = ~np.isin(candidates, selected)
        if self._picks and outside.any():
            columns = (candidates[outside, None] * width + np.arange(width)).ravel()
            steps = [self._step(question, columns) for question in weighted.questions]
            worst[outside] = steps[0].tests(self._shares_by_feature(steps).max(axis=1)).log_p()
            likeness = np.abs(steps[0].columns @ weighted.columns[self._columns].T)
            closest = likeness.reshape(outside.sum(), width, -1).max(axis=1).argmax(axis=1)
            given[outside, 0] = selected[closest]
        constant = np.flatnonzero(~weighted.lengths.reshape(-1, width).any(axis=1))
        return Trace(alone, weighted.tries, constant, candidates, worst, given, selected[:0])

    def differences(self) -> dict[int, str]:
        """Whether each selected feature differs in its level, in its change, or in both."""
        shapes = [shape for question in self.weighted.questions for shape in question.shapes]
        is_level = np.array([s == t == LEVEL for s in self.weighted.summaries for t in shapes])
        kinds = {
            name: own for name, own in [("level", is_level), ("change", ~is_level)] if own.any()
        }
        shares, labels = self._shares_by_feature([*self._alone.values()]), {}
        for feature, _ in self.terms:
            log_p = self._first.tests(shares[feature]).log_p()
            best = {name: log_p[own].min() + math.log(own.sum()) for name, own in kinds.items()}
            enough = max(min(best.values()), math.log(ALSO_DIFFERS))
            labels[feature] = " and ".join(name for name in best if best[name] <= enough)
        return labels
