"""Whether the columns of a table are measured in one unit, as the genes of an array are."""

import numpy as np
from scipy import special

# The spread is read between the 10% and 90% points, so a few odd columns do not move it.
TAIL = 0.1
# The SD of log variances is 0.2 to 1.8 in real logged omics. Where limma's prior has 2 degrees of
# freedom it is 1.3, and 1.5 with 3 + 3 samples. Clinical tables have 2.8 and more.
WIDEST_SPREAD = 2.0


def share_a_unit(variances: np.ndarray) -> bool:
    """Whether the features' variances are as alike as those of one assay on a log scale.

    Variances that are 0 or missing say nothing about a unit, and are left out.

    >>> share_a_unit(np.array([0.2, 0.5, 0.3, 1.1])), share_a_unit(np.array([0.01, 4, 900, 25]))
    (True, False)
    """
    logs = np.log(variances[np.isfinite(variances) & (variances > 0)])
    if len(logs) < 2:
        return True
    low, high = np.quantile(logs, [TAIL, 1 - TAIL])
    spread = (high - low) / (2 * special.ndtri(1 - TAIL))  # the SD, if the logs were normal
    return bool(spread <= WIDEST_SPREAD)
