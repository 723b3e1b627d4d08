"""The exact scores of `scores.Step`, compiled."""

import numpy as np

from markersift.core.algebra import PERFECT, inlined, kernel

SLACK = 1e-3  # of single precision


@inlined
def _score(
    own: np.ndarray,
    handicap: float,
    caution: float,
    target: np.ndarray,
    leverage: np.ndarray,
    df: int,
    fitted: np.ndarray,
) -> float:
    """The score of the adjusted column `own`. `fitted` is scratch space."""
    units = len(own)
    for i in range(units):
        fitted[i] = 0.0
    explained = 0.0
    for row in range(len(target)):
        link = 0.0
        for i in range(units):
            link += own[i] * target[row, i]
        for i in range(units):
            fitted[i] += link * target[row, i]
        explained += link**2
    if explained < PERFECT:
        return 0.0
    plain = sandwich = 0.0
    for i in range(units):
        error, pull = (own[i] - fitted[i]) ** 2, fitted[i] ** 2 / explained
        plain += error
        sandwich += pull * error / max(1 - leverage[i] - pull, 0.01)
    return explained / (explained + handicap * (plain + caution * max(df * sandwich - plain, 0)))


@inlined
def _flip_and_adjust(
    column: np.ndarray, signs: np.ndarray, terms: np.ndarray, own: np.ndarray
) -> None:
    """Put in `own` what the orthonormal `terms` leave of the flipped column."""
    for i in range(len(own)):
        own[i] = column[i] * signs[i]
    for term in range(len(terms)):
        loading = 0.0
        for i in range(len(own)):
            loading += own[i] * terms[term, i]
        for i in range(len(own)):
            own[i] -= loading * terms[term, i]


@kernel
def score_each(
    columns: np.ndarray,
    handicaps: np.ndarray,
    cautions: np.ndarray,
    targets: np.ndarray,
    shapes: np.ndarray,
    leverage: np.ndarray,
    df: int,
) -> np.ndarray:
    """The score of each column with the target of its shape."""
    scores, fitted = np.empty(len(columns)), np.empty(len(leverage))
    for column in range(len(columns)):
        handicap, caution, target = handicaps[column], cautions[column], targets[shapes[column]]
        scores[column] = _score(columns[column], handicap, caution, target, leverage, df, fitted)
    return scores


@kernel
def raise_maxima(
    columns: np.ndarray,
    handicaps: np.ndarray,
    cautions: np.ndarray,
    signs: np.ndarray,
    refitted: np.ndarray,
    targets: np.ndarray,
    leverage: np.ndarray,
    df: int,
    products: np.ndarray,
    lengths: np.ndarray,
    largest: np.ndarray,
) -> None:
    """Raise each target's `largest` score. Only columns whose `products` may do so are scored."""
    count, shapes = len(targets), len(targets) // len(signs)
    own, fitted = np.empty(len(leverage)), np.empty(len(leverage))
    squares, floors = np.empty(count, np.float32), np.empty(count, np.float32)
    for a in range(count):
        floors[a] = largest[a] * (1 - SLACK)
    for column in range(len(columns)):
        length, contenders = np.float32(lengths[column]), 0
        for a in range(count):
            squares[a] = products[column, a] ** 2
        for start in range(count, products.shape[1], count):
            for a in range(count):
                squares[a] += products[column, start + a] ** 2
        for a in range(count):
            contenders += squares[a] > floors[a] * length
        for a in range(count if contenders else 0):
            if squares[a] > floors[a] * length:
                _flip_and_adjust(columns[column], signs[a // shapes], refitted, own)
                handicap, caution = handicaps[column], cautions[column]
                score = _score(own, handicap, caution, targets[a], leverage, df, fitted)
                largest[a] = max(largest[a], score)
                floors[a] = largest[a] * (1 - SLACK)
