"""Conditional independence tests on arrays, batched over features."""

from markersift.temporal.independence.adjusted import Adjusted
from markersift.temporal.independence.outcome import Outcome
from markersift.temporal.independence.suite import TESTS

__all__ = ["TESTS", "Adjusted", "Outcome"]
