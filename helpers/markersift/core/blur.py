"""Blurring a summary before it is saved, since many exact summaries tell who took part.

Each person pulls a mean or a spread towards their own value. The blur is worked out from the later
digits of the column's skewness, so only the holder of all the data can undo it. Unlike rounding, it
follows a change of unit, and unlike a random draw it is the same whenever the file is read.
"""

import numpy as np

DIGITS = 100  # the skewness varies by far more than 1 / DIGITS from one study to the next
SPREAD_BLUR = 5  # standard errors; two thirds of what a spread tells of a person are then lost


def blur(skewness: np.ndarray) -> np.ndarray:
    """Numbers spread evenly from -0.5 to 0.5. They zigzag, so rounding error makes none jump."""
    return np.abs((2 * DIGITS * skewness + 1.5) % 2 - 1) - 0.5


def spread_factors(values: np.ndarray) -> np.ndarray:
    """For rows x columns, the factor near 1 by which each standard deviation is blurred."""
    centred = values - values.mean(axis=0)
    cubed_sd = (np.einsum("rf,rf->f", centred, centred) / len(values)) ** 1.5
    cubes = np.einsum("rf,rf,rf->f", centred, centred, centred) / len(values)
    skewness = cubes / np.where(cubed_sd > 0, cubed_sd, np.inf)
    return np.exp(spread_blur(len(values)) * blur(skewness))


def spread_blur(rows: int) -> float:
    """The width of the blur of a log standard deviation."""
    return SPREAD_BLUR / np.sqrt(2 * rows)
