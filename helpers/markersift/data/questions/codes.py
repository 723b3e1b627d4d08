"""Numbers such as -1, 77 and 999.9 that may stand for a missing value."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy import stats

from markersift.core.checks import InputError, name_some
from markersift.core.units import share_a_unit
from markersift.data.scales import GENOME_FEATURES, OMICS_FEATURES, whole_columns

_NINES = [99, 999, 9999, 99999, 999999, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]
_OTHERS: list[float] = [int(digit * length) for digit in "678" for length in range(3, 7)]
_OTHERS += [995, 996, 997, 998, 9995, 9996, 9997, 9998, 99997, 99998, 777.7, 888.8]
# One cell of these is suspect anywhere, even among the many thousand values of an assay.
SUREST_CODES = {-9, *_NINES, *(-code for code in _NINES + _OTHERS)}
# One cell of these is suspect in a clinical table. The rest are everyday numbers, and must repeat.
USUAL_CODES = SUREST_CODES | set(_OTHERS)
CODES = USUAL_CODES | {*range(-8, 0), 9, 66, 77, 88, 96, 97, 98, -66, -77, -88, -97, -98}

# A code stands apart if it is this many times the size of all the measurements.
APART = 3
# Smaller numbers are real in calls and scores, so the size of a column is judged with them.
SMALLEST_APART = 7
# Negative codes are cut off from the measurements if this many values were to be expected between.
# Chance leaves such a gap once in 150.
EXPECTED_IN_GAP = 5
# The tail of a score thins out. It does not end with this many cells of -1.
ABRUPT_END = 8
# An unknown answer is this many times rarer than both yes and no.
RARER = 2
# Among calls, losses are that rare in about half of the columns. Among answers, in more than this.
ANSWERS_SHARE = 2 / 3
# Ties are the rule in a column with fewer values than this, and no sign of a code.
FEWEST_VALUES = 10
# A spike has this many times the ties of any value near it, which a favourite digit has not.
SPIKE = 2
# The risk of a spike by chance. All the columns share it, and each has many numbers to try.
SPIKE_LEVEL = 0.001
# How far the neighbours of a code reach: ten whole numbers give a steady count.
NEAR = 5
# The floor of a logged matrix is in at least this share of the features, and a code in few.
FLOOR_SHARE = 0.02
# From a count of 0 to a count of 1, log2(count + 0.5) steps up by 1.58.
FLOOR_STEP = np.log2(3)
MOST_ENTRIES = 30  # a longer answer could not be typed


def ask_about_codes(
    features: pd.DataFrame,
    candidates: pd.Index,
    sheet: pd.DataFrame,
    *,
    measured: Collection[str],
    labels: Collection[str],
    is_matrix: bool,
) -> None:
    """Ask once about all the codes among the `candidates`, and in the columns of the sheet in use.

    Those are `measured`, or else `labels` and times, among which day -1 or site 77 is no surprise.
    """
    used = sheet[list(dict.fromkeys([*measured, *labels]))].select_dtypes("number")
    found = _find_codes(features, candidates, is_matrix=is_matrix)
    for code, names in _find_codes(used, used.columns, is_matrix=False).items():
        names = [name for name in names if code in USUAL_CODES or name not in labels]
        found[code] = list(dict.fromkeys([*found.get(code, []), *names]))
    found = {code: names for code, names in sorted(found.items()) if names}
    if not found:
        return
    answer: list[float | str] = []
    for code, names in found.items():
        holders = {
            *features.columns[(features == code).any()],
            *sheet.columns[sheet.eq(code).any()],
        }
        if holders <= set(names) or len(names) > MOST_ENTRIES:
            answer.append(code)
        else:  # the same number is a real value elsewhere
            answer += [f"{name}={code}" for name in names]
    columns = dict.fromkeys(name for names in found.values() for name in names)
    raise InputError(
        f"Does {' or '.join(map(str, found))} stand for a missing value, as in "
        f"{name_some(columns, 3)}? If so, set missing_codes={answer}. If it is a measurement, set "
        "missing_codes='none'."
    )


def _find_codes(table: pd.DataFrame, among: pd.Index, *, is_matrix: bool) -> dict[float, list[str]]:
    """Each code, with the columns in which it seems to be one."""
    if table.empty:
        return {}
    values, is_used = table.to_numpy(dtype=float), among.get_indexer(table.columns) >= 0
    is_assay = is_matrix or _is_one_assay(values)
    # Among thousands of counts, only a column's least or greatest can stand out.
    searched = np.array([np.fmin.reduce(values), np.fmax.reduce(values)]) if is_assay else values
    is_code = np.isin(searched, list(CODES))
    suspects = np.flatnonzero(is_code.any(axis=0))
    found = {}
    for code in CODES.intersection(np.unique(searched[is_code]).tolist()):
        code = int(code) if code % 1 == 0 else code
        hits = values == code
        holders = np.flatnonzero(hits.any(axis=0) & is_used)
        if code in USUAL_CODES and _fills_a_row(hits):
            found[code] = table.columns[holders].tolist()
        elif not _is_floor(code, values, len(holders), is_assay):
            places = _columns_with_code(code, values, np.intersect1d(holders, suspects), is_assay)
            if code == -1 and not is_assay:
                places = sorted({*places, *_unknown_answers(values, holders)})
            found[code] = table.columns[places].tolist()
    return found


def _is_one_assay(values: np.ndarray) -> bool:
    """Whether a number that is ordinary in some columns is so in all."""
    width = values.shape[1]
    if width < OMICS_FEATURES or width >= GENOME_FEATURES:
        return width >= GENOME_FEATURES
    are_counts = bool(whole_columns(values).all())
    return are_counts or share_a_unit(pd.DataFrame(values).var().to_numpy())


def _fills_a_row(hits: np.ndarray) -> bool:
    """Whether a sample has the code in most columns, and in more than two could share by chance."""
    return bool(hits.sum(axis=1).max() > max(hits.shape[1] / 2, 2))


def _is_floor(code: float, values: np.ndarray, holders: int, is_assay: bool) -> bool:
    """Whether a negative number is the low end of logged counts, or of calls."""
    if code > 0:
        return False
    step = np.min(values, where=values > code, initial=np.inf) - code
    if code == -1 and np.isclose(step, FLOOR_STEP, atol=0.005):  # written with two decimals
        return True
    is_common = holders > max(FLOOR_SHARE * values.shape[1], 1)
    return is_assay and is_common and step <= np.ceil(FLOOR_STEP)


def _columns_with_code(
    code: float, values: np.ndarray, places: np.ndarray, is_assay: bool
) -> list[int]:
    level = SPIKE_LEVEL / values.shape[1]
    outside, spiked, cells = [], [], 0
    for place in places:
        column = values[:, place]
        kinds, ties = np.unique(column[~np.isnan(column)], return_counts=True)
        if _stands_apart(code, kinds) or _is_odd_negative(code, kinds, ties):
            outside.append(place)
            cells += ties[kinds == code].item()
        if _is_spike(code, kinds, ties, level):
            spiked.append(place)
    is_repeated = cells > 1 or code in (SUREST_CODES if is_assay else USUAL_CODES)
    if outside and is_assay:  # among thousands of counts some are 99 by chance, and others 98
        is_near = (values > code - NEAR) & (values < code + NEAR) & (values != code)
        is_repeated = is_repeated and cells > int(is_near.sum())
    return sorted({*outside, *spiked}) if is_repeated or spiked else []


def _stands_apart(code: float, kinds: np.ndarray) -> bool:
    sizes = np.abs(kinds)
    measured = sizes[~np.isin(kinds, list(CODES)) | (sizes < SMALLEST_APART)]
    return len(measured) > 0 and abs(code) >= SMALLEST_APART and abs(code) > APART * measured.max()


def _is_odd_negative(code: float, kinds: np.ndarray, ties: np.ndarray) -> bool:
    """Whether all the negative values are codes, and not the tail of a signed score."""
    negative, rest = kinds[kinds < 0], kinds[kinds >= 0]
    if code > 0 or len(rest) < 2 or not CODES.issuperset(negative.tolist()):
        return False
    if np.array_equal(-negative[::-1], rest):  # contrasts such as -2, -1, 1, 2
        return False
    last_code, first_value = ties[len(negative) - 1 : len(negative) + 1]
    empty_steps = (rest[0] - negative[-1]) / np.diff(rest).min() - 1
    if empty_steps * (last_code + first_value) / 2 >= EXPECTED_IN_GAP:
        return True
    return len(negative) == 1 and len(rest) >= FEWEST_VALUES and last_code >= ABRUPT_END


def _unknown_answers(values: np.ndarray, holders: np.ndarray) -> list[int]:
    """The columns of 0 and 1 in which -1 is rare, unless they are among calls of loss and gain."""
    cells = values[:, holders]
    unknown, no, yes = ((cells == value).sum(axis=0) for value in (-1, 0, 1))
    is_three_valued = unknown + no + yes == np.isfinite(cells).sum(axis=0)
    is_rare = is_three_valued & (RARER * unknown <= np.minimum(no, yes))
    if is_rare.sum() <= ANSWERS_SHARE * is_three_valued.sum():
        return []
    return holders[is_rare & (unknown > 1)].tolist()


def _is_spike(code: float, kinds: np.ndarray, ties: np.ndarray, level: float) -> bool:
    """Whether a measurement has this very number far more often than its neighbours allow."""
    is_code = kinds == code
    hits, others, counts = ties[is_code].item(), kinds[~is_code], ties[~is_code]
    if hits < 2 or len(others) < FEWEST_VALUES:
        return False
    distances = np.abs(others - code)
    if hits < SPIKE * counts[distances <= NEAR].max(initial=0):
        return False
    # The density near the code, times the chance that a value there is written as the code is.
    unit = 10.0 ** -len(str(code).partition(".")[2])
    reach = max(np.sort(distances)[FEWEST_VALUES - 1], unit)
    density = counts[distances <= reach].sum() / (2 * reach)
    as_round = counts[np.isclose(others / unit, np.rint(others / unit), rtol=0)].sum()
    expected = density * unit * (as_round + 1) / (counts.sum() + 1)
    visits = np.quantile(counts, 0.25)  # a subject's one value is repeated at every visit
    return bool(stats.poisson.sf(np.ceil(hits / visits) - 1, expected / visits) < level)
