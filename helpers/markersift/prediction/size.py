"""The automatic size of a panel: 0 if there is nothing to predict, and else just enough."""

import math

import numpy as np

from markersift.core.algebra import orthonormal, residuals
from markersift.core.defaults import class_sizes
from markersift.core.study import Study
from markersift.core.weights import MOST_JUDGED
from markersift.prediction.blend import blend
from markersift.prediction.projection import Projection
from markersift.temporal.guarded.chance import chance_test
from markersift.temporal.options import Options, fitting_tests

LARGEST = 30
# One deal of the inner folds gives a noisy curve in a small study, so several are averaged: until
# the standard error of the size is small enough that ten seeds stay within four features.
FEWEST_DEALS, MOST_DEALS, SIZE_ERROR = 3, 8, 0.8
LARGE_STUDY = 2000  # units, whose one curve is steady
# A panel may have so much more error than the largest, as a share of the geometric mean of what
# the predictor explains and what it leaves.
TOLERANCE = 0.008
# It may always have this much of one useless term's worth, which is lost in the outcome's noise.
LEAST_TOLERANCE = 0.3
# The curve that is fitted is smooth. Where a few causes give a sharp bend, the measured distance
# must also come this near its floor: a share of that floor, and so many tolerances.
FLOOR_MARGIN, BEND_TOLERANCES = 0.5, 3
# Out-of-fold gains alone often pass noise, so a permutation test must agree. Its p-value may be
# LEVEL_WITHOUT_GAIN, twice that for each DOUBLING_GAIN useless terms' worth that the predictor
# gains, and at most HIGHEST_LEVEL. About 6% of simulated studies without a signal pass.
LEVEL_WITHOUT_GAIN, DOUBLING_GAIN, HIGHEST_LEVEL = 0.025, 4, 1 / 3
# Where features are compared within blocks, a gain may come from the blocks' differences alone.
HIGHEST_LEVEL_WITHIN_BLOCKS = 0.05
NOISE_POWER = 2  # unequal noise raises what a useless term gains, and that gain's spread as much
# Columns lead partly for lying close by chance, which hides part of their excess over the average.
LEADING_POWER = 1.5
PERMUTATIONS = 199


def automatic_size(first: Projection, seed: int) -> int:
    """The smallest size that comes nearly as close to the predictor as any, out of fold."""
    problem = first.problem
    study, units = problem.study, len(problem.folds)
    options = Options(test=fitting_tests(study)[0])
    chance = chance_test(study, options, PERMUTATIONS)
    # A handful of samples cannot reach a small p-value, and the smallest possible must do.
    p_value = chance.p_value if chance.p_value > chance.least_p_value else 0
    if p_value > (HIGHEST_LEVEL_WITHIN_BLOCKS if study.design.within else HIGHEST_LEVEL):
        return 0

    curves, errors = _deals(first, np.random.default_rng([seed, 1]))
    without, left = errors
    gain = without - left
    # What a useless term changes the error by.
    luck = _unequal_noise(first) ** NOISE_POWER * left / _effective_units(first)
    if chance.ratio_variance:
        luck *= _own_spread(study, chance.ratio_variance)
    doublings_needed = math.log2(max(p_value / LEVEL_WITHOUT_GAIN, 1))
    if gain <= doublings_needed * DOUBLING_GAIN * luck:
        return 0
    return _first_close_size(curves.mean(axis=0), _tolerance(errors, units))


def _effective_units(projection: Projection) -> float:
    """The number of units, over the design effect of a subject's visits, replicates or a litter."""
    design = projection.problem.study.design
    clusters = design.subjects if design.within else design.blocks
    if design.replicates is not None:
        clusters = design.replicates
    target = projection.problem.response - projection.baseline[-1]
    sums = np.array([np.bincount(clusters[design.units], row) for row in target])
    design_effect = np.sum(sums**2) / (np.sum(target**2) + 1e-20)
    return len(design.units) / max(float(design_effect), 1)


def _own_spread(study: Study, ratio_variance: float) -> float:
    """How many times as much a useless term gains, where a small class has its own spread in each.

    The terms in which that class is widest count most. At worst the gain rests on that class
    alone, which takes the classes' mean size down to their harmonic mean.
    """
    sizes = class_sizes(study)
    imbalance = float(np.mean(sizes) * np.mean(1 / sizes))
    return min(math.exp(ratio_variance), imbalance)


def _unequal_noise(projection: Projection) -> float:
    """How many times as well a useless term fits, where the noisy units are far out in the target.

    This is the ratio of the sandwich variance to the plain one. It is taken for the average
    column, and for those that the predictor leans on, since each may have a ratio of its own.
    """
    problem = projection.problem
    target = (problem.response - projection.baseline[-1]) * problem.is_sound
    squares = np.square(target).sum(axis=0)
    if not squares.any():
        return 1
    pull = squares / squares[problem.is_sound].mean()
    noise = np.einsum("cu,cu->u", problem.columns, problem.columns) * problem.is_sound
    of_average = max(float(noise @ pull / (noise.sum() + 1e-20)), 1)
    excess = max(_ratio_of_leading(projection, target, pull) / of_average, 1)
    return of_average * excess**LEADING_POWER


def _ratio_of_leading(projection: Projection, target: np.ndarray, pull: np.ndarray) -> float:
    """That ratio, averaged over the columns by how much the predictor leans on each."""
    problem = projection.problem
    reliance = np.square(projection.predictor.coefficients[-1]).sum(axis=0)
    leading = np.argsort(reliance)[-MOST_JUDGED:]
    errors = residuals(problem.columns[leading] * problem.is_sound, orthonormal(target))
    ratios = errors**2 @ pull / (np.sum(errors**2, axis=1) + 1e-20)
    return float(np.average(ratios, weights=reliance[leading] + 1e-30))


def _deals(first: Projection, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """deals x sizes from 1: the distances from the predictor; and the mean `Projection.errors`."""
    problem, projection = first.problem, first
    units, curves, errors = len(problem.folds), [], []
    while True:
        curves.append(projection.distances(LARGEST)[1:].astype(float))
        errors.append(projection.errors().astype(float))
        if units >= LARGE_STUDY or len(curves) == MOST_DEALS:
            break
        if len(curves) >= FEWEST_DEALS:
            tolerance = _tolerance(np.mean(errors, axis=0), units)
            sizes = [_first_close_size(curve, tolerance) for curve in curves]
            if np.std(sizes, ddof=1) / math.sqrt(len(sizes)) <= SIZE_ERROR:
                break
        dealt = problem.dealt_again(rng)
        projection = Projection(dealt, blend(dealt), LARGEST)
    return np.array(curves), np.mean(errors, axis=0)


def _tolerance(errors: np.ndarray, units: int) -> float:
    without, left = errors
    gain = max(without - left, 0)
    return max(TOLERANCE * math.sqrt(gain * left), LEAST_TOLERANCE * left / units, 1e-12)


def _first_close_size(distances: np.ndarray, tolerance: float) -> int:
    """Read the size off a + b / size, fitted to the `distances` of the sizes from 1."""
    sizes = np.arange(1, len(distances) + 1)
    if len(sizes) == 1:
        return 1
    # Where large panels overfit, the distance rises again, which would hide its first fall.
    least_so_far = np.minimum.accumulate(distances)
    slope = np.polyfit(1 / sizes, least_so_far, 1, w=1 / (least_so_far + tolerance))[0]
    excess = max(slope, 0) * (1 / sizes - 1 / sizes[-1])
    past_bend = distances <= distances.min() * (1 + FLOOR_MARGIN) + BEND_TOLERANCES * tolerance
    smooth_size = sizes[np.argmax(excess <= tolerance)]
    return int(max(smooth_size, sizes[np.argmax(past_bend)]))
