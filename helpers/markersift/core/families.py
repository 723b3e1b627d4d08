"""Kinds of features whose noise differs by nature. Only those of one kind tell of each other's."""

from enum import IntEnum

import numpy as np

from markersift.core.forms import LOG, SKEWED_SHARE, Forms
from markersift.core.study import Study

FLOOR_SHARE = 0.25  # of a feature's values at its lowest may be all that one of two classes has


class Family(IntEnum):
    CODE = 0  # or a rare marker; its variance rises with its mean
    AT_FLOOR = 1  # it jumps between the floor and far above, so its variance is high
    SKEWED = 2  # and not logged; a class with one high value looks widely spread
    PLAIN = 3


def families(study: Study, forms: Forms) -> np.ndarray:
    """The `Family` of each of the `forms`, which are some of the study's."""
    values, every_form = study.values, study.forms
    is_at_floor = np.mean(values == values.min(axis=0), axis=0) >= FLOOR_SHARE
    is_skewed = every_form.kind[every_form.calmest] == LOG
    if is_skewed.mean() < SKEWED_SHARE:  # a small class that is widely spread looks so too
        is_skewed[:] = False
    keeps_skew = is_skewed[forms.source] & (forms.kind != LOG)
    cases = [~forms.is_measure, is_at_floor[forms.source], keeps_skew]
    return np.select(cases, [Family.CODE, Family.AT_FLOOR, Family.SKEWED], Family.PLAIN)
