"""Figures of a tall study stay small, and say what they leave out."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from markersift.core.roles import as_study
from markersift.evidence.crossvalidation import baseline
from markersift.evidence.scores import predictions_of
from markersift.plots import associations, prediction, subsets, temporal, validation

ROWS = 20_000
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(ROWS, 2)), columns=["a", "b"])
SUBJECT, VISIT = (pd.Series(each) for each in np.divmod(np.arange(ROWS), 2))
GROUP = pd.Series(np.where(SUBJECT < 3, "rare", "common"), name="group")


def held_out(y, **roles):
    study = as_study(X, np.array(y), forced=["a"], **roles)
    return predictions_of(baseline(study), study)


OF_THE_STUDY = {
    "sampling": lambda: temporal.sampling(X.a, VISIT, SUBJECT, groups=GROUP),
    "courses": lambda: temporal.trajectories(X.a, VISIT, SUBJECT, groups=GROUP),
    "samples": lambda: temporal.trajectories(X.a, VISIT, groups=GROUP),
    "pairs": lambda: temporal.trajectories(X.a, None, SUBJECT, groups=VISIT),
    "outcome": lambda: subsets.outcome(X.a),
}
OF_THE_FEATURES = {
    "against the target": lambda: temporal.against_target(X[["a"]], X.b),
    "heat map": lambda: associations.heat_map(X, GROUP, by_class=True),
    "components": lambda: prediction.components(X, [GROUP], X.index[:1]),
}
OF_PREDICTIONS = {
    "numbers": lambda: validation.performance(held_out(X.a + RNG.normal(size=ROWS))),
    "survival": lambda: validation.performance(held_out(RNG.random(ROWS), event=VISIT)),
}
FIGURES = OF_THE_STUDY | OF_THE_FEATURES | OF_PREDICTIONS


@pytest.mark.parametrize("name", FIGURES)
def test_a_vector_file_has_no_mark_for_each_row(name):
    figure, file = FIGURES[name]().figure.figure, io.BytesIO()
    figure.savefig(file, format="svg")
    plt.close(figure)
    assert len(file.getvalue()) < 400_000


def test_a_sample_of_courses_is_announced_and_holds_the_rare_group():
    ax = FIGURES["courses"]().axes[0]
    thin = [line.get_color() for line in ax.lines if line.get_linewidth() < 1]
    plt.close(ax.figure)
    assert "200 of 10,000" in ax.get_title("right")
    assert (thin.count("C0"), thin.count("C1")) == (197, 3)
