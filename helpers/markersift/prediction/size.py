"""The automatic size of a panel: 0 if there is nothing to predict, and else just enough."""

import math

import numpy as np

from markersift.prediction.blend import blend
from markersift.prediction.projection import Projection
from markersift.temporal.guarded.chance import chance_test
from markersift.temporal.options import Options, fitting_tests

LARGEST = 30
# One deal of the inner folds gives a noisy curve in a small study, so several are averaged.
MOST_DEALS, ENOUGH_UNITS = 4, 1000
# A panel may have so much more error than the largest, as a share of the geometric mean of what
# the predictor explains and what it leaves.
TOLERANCE = 0.008
LEAST_TOLERANCE = 0.3  # in units of `luck`: a smaller difference is lost in the outcome's noise
# The curve that is fitted is smooth. Where a few causes give a sharp bend, the measured distance
# must also come this near its floor: a share of that floor, and so many tolerances.
FLOOR_MARGIN, BEND_TOLERANCES = 0.5, 3
# Out-of-fold gains alone pass a fifth of all noise, so a permutation test must agree. Each pair is
# a least gain, in units of `luck`, and the highest p-value that goes with it.
EVIDENCE = ((0, 0.05), (15, 0.25))
PERMUTATIONS = 199


def automatic_size(first: Projection, seed: int) -> int:
    """The smallest size that comes nearly as close to the predictor as any, out of fold."""
    problem = first.problem
    study, units = problem.study, len(problem.folds)
    options = Options(test=fitting_tests(study)[0])
    chance = chance_test(study, options, PERMUTATIONS)
    # A handful of samples cannot reach a small p-value, and the smallest possible must do.
    p_value = chance.p_value if chance.p_value > chance.least_p_value else 0
    if p_value > max(highest for _, highest in EVIDENCE):
        return 0

    rng = np.random.default_rng([seed, 1])
    curves, errors = [first.distances(LARGEST)], [first.errors()]
    for _ in range(min(MOST_DEALS, math.ceil(ENOUGH_UNITS / units)) - 1):
        dealt = problem.dealt_again(rng)
        projection = Projection(dealt, blend(dealt), LARGEST)
        curves.append(projection.distances(LARGEST))
        errors.append(projection.errors())
    without, left = np.mean(errors, axis=0, dtype=float)
    gain = without - left
    luck = left / units  # what one useless term changes the error by
    if not any(gain > least * luck and p_value <= highest for least, highest in EVIDENCE):
        return 0
    tolerance = max(TOLERANCE * math.sqrt(gain * left), LEAST_TOLERANCE * luck, 1e-12)
    return _first_close_size(np.mean(curves, axis=0, dtype=float)[1:], tolerance)


def _first_close_size(distances: np.ndarray, tolerance: float) -> int:
    """Read the size off a + b / size, fitted to the `distances` of the sizes from 1."""
    sizes = np.arange(1, len(distances) + 1)
    if len(sizes) == 1:
        return 1
    slope = np.polyfit(1 / sizes, distances, 1, w=1 / (distances + tolerance))[0]
    excess = max(slope, 0) * (1 / sizes - 1 / sizes[-1])
    past_bend = distances <= distances.min() * (1 + FLOOR_MARGIN) + BEND_TOLERANCES * tolerance
    smooth_size = sizes[np.argmax(excess <= tolerance)]
    return int(max(smooth_size, sizes[np.argmax(past_bend)]))
