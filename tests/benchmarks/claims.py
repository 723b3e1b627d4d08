"""The documented figures that a quality benchmark checks, so that it fails when one is broken.

    claims.at_most("false signatures", share, 0.08, error=claims.share_error(0.08, runs))
    claims.at_least("features found", found.mean(), 2.75, error=claims.mean_error(found))
    claims.finish()

`error` is the Monte Carlo standard error of the measurement. Fewer runs give a larger one, so a
short run checks loosely and a full run tightly.
"""

import math
import sys

import numpy as np
from scipy import stats

# A benchmark checks dozens of figures. At two standard errors, one would break by chance.
STANDARD_ERRORS = 3

_checked = []
_broken = []


def share_error(share, runs):
    """The standard error of a documented share, when it is measured in so many runs."""
    # A documented 0% or 100% came from finite runs too, so it is taken as one run off.
    share = min(max(share, 1 / (runs + 1)), runs / (runs + 1))
    return math.sqrt(share * (1 - share) / runs)


def mean_error(values):
    """The standard error of the mean of a figure that was measured once in each run.

    With few runs their spread is uncertain too, so it is widened as Student's t is.
    """
    runs = len(values)
    widening = stats.t.ppf(stats.norm.cdf(STANDARD_ERRORS), runs - 1) / STANDARD_ERRORS
    return float(widening * np.std(values, ddof=1)) / math.sqrt(runs)


def at_most(name, measured, documented, *, error=0.0):
    """Claim that a figure is no higher than documented. A figure of NaN breaks the claim."""
    limit = documented + STANDARD_ERRORS * error
    _record(name, measured, measured <= limit, f"at most {documented:g}")


def at_least(name, measured, documented, *, error=0.0):
    """Claim that a figure is no lower than documented."""
    limit = documented - STANDARD_ERRORS * error
    _record(name, measured, measured >= limit, f"at least {documented:g}")


def share_at_most(name, share, documented, runs):
    """`at_most` for the share of so many runs."""
    at_most(name, share, documented, error=share_error(documented, runs))


def share_at_least(name, share, documented, runs):
    """`at_least` for the share of so many runs."""
    at_least(name, share, documented, error=share_error(documented, runs))


def close_to(name, measured, documented, *, error=0.0, rounding=0.0):
    """Claim that a figure is as documented. `rounding` is half of the docs' last digit."""
    reach = rounding + STANDARD_ERRORS * error
    _record(name, measured, abs(measured - documented) <= reach, f"{documented:g}")


def _record(name, measured, holds, documented):
    _checked.append(name)
    if not holds:
        _broken.append(f"{name}: measured {measured:.4g}, documented {documented}")


def finish():
    """List the broken claims, and exit with status 1 if there are any."""
    print(f"\n{len(_checked) - len(_broken)} of {len(_checked)} documented figures hold.")
    for claim in _broken:
        print(f"BROKEN: {claim}")
    if _broken:
        sys.exit(1)
