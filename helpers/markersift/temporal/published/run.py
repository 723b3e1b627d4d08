"""The published search on one study: the screen, and the tests that the search asks for."""

from functools import cached_property

import numpy as np

from markersift.core.f_tests import FTests
from markersift.core.study import Study
from markersift.temporal.adjusted import adjust
from markersift.temporal.options import Options
from markersift.temporal.published.search import NONE, Search
from markersift.temporal.published.tests import TESTS
from markersift.temporal.trace import Trace


class Tester:
    """Runs one kind of test on a study. Searches with other settings can share it."""

    def __init__(self, study: Study, test: str) -> None:
        self.adjusted, self.test = adjust(study), TESTS[test]
        self.statuses = np.zeros(3, dtype=int)  # of all tests run: fine, separated, failed

    def run(self, sets: np.ndarray) -> FTests:
        found = self.test.run(self.adjusted, np.ascontiguousarray(sets))
        self.statuses += np.bincount(found.status.astype(int), minlength=3)
        return found

    @cached_property
    def screen(self) -> FTests:
        """Every feature's test with nothing given."""
        return self.run(np.arange(len(self.adjusted.features))[:, None])


class PublishedSearch:
    """One finished run of SES, or of MMPC without `retest`."""

    guard = None

    def __init__(self, tester: Tester, options: Options, *, retest: bool = True) -> None:
        self.tester, adjusted = tester, tester.adjusted
        candidates, log_p = np.empty(0, dtype=np.intp), np.empty(0)
        if adjusted.capacity:  # a fold may leave nothing to explain
            candidates = tester.screen.passing(options.alpha)
            log_p = tester.screen.log_p(candidates)
        self.search = Search(
            lambda sets: tester.run(sets).log_p(),
            candidates,
            log_p,
            alpha=options.alpha,
            max_k=options.max_k,
            capacity=adjusted.capacity,
            retest=retest,
            most_tests=options.most_tests / tester.test.cost(adjusted),
            on_admission=adjusted.products.add_pick,
        )

    @property
    def terms(self) -> list[tuple[int, str]]:
        summaries = self.tester.adjusted.summaries
        return [(feature, part) for feature in self.search.selected.tolist() for part in summaries]

    def equivalents(self) -> dict[int, dict[int, float]]:
        """The paper's queues. They have no weights."""
        return {
            pick: dict.fromkeys(queue, np.nan) for pick, queue in self.search.equivalents().items()
        }

    def differences(self) -> dict[int, str]:
        return {}

    def trace(self) -> Trace:
        search, screen = self.search, self.tester.screen
        candidates = search.candidates
        given = np.where(search.separators == NONE, NONE, candidates[search.separators])
        constant = np.flatnonzero(~self.tester.adjusted.lengths.any(axis=1))
        return Trace(
            screen, 1, constant, candidates, search.worst_log_p, given, candidates[search.waiting]
        )

    @property
    def counts(self) -> dict[str, int]:
        fine, separated, failed = self.tester.statuses.tolist()
        return {"tests": fine + separated + failed, "separated": separated, "failed": failed}
