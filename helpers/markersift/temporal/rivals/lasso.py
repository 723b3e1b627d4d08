"""The paper's rivals: the lasso, the group lasso and a random-intercept lasso, along their paths.

All leave the intercept, time and the forced columns unpenalised. Each fit runs on a small working
set, which grows until the optimality conditions hold for all features.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from markersift.core.algebra import orthonormal
from markersift.core.defaults import in_forced_forms
from markersift.core.model import Model
from markersift.core.study import Study
from markersift.core.terms import Rows, Terms
from markersift.evidence.crossvalidation import baseline
from markersift.temporal.adjusted import in_visit_order, paper_summaries
from markersift.temporal.published import kernels
from markersift.temporal.rivals import group_solver

PENALTIES = np.geomspace(1, 0.001, 52)  # as shares of the smallest penalty that selects nothing
USUAL_END = 0.01  # below this, a path goes on only while its model is far from saturated
TOLERANCE = 1e-3  # of the optimality conditions, relative to the penalty
# Without a penalty the tolerance is this times the root of the units. The loss is a sum over them,
# and its rounding hides any finer gain, so the descent would wander for thousands of steps.
FINEST = 1e-6
NEWCOMERS = 100  # features that may join the working set at a time, besides doubling it
MOST_ALTERNATIONS = 20


def _is_mixed(study: Study) -> bool:
    return study.scenario == "temporal-longitudinal"


def rival_name(study: Study) -> str:
    """The member of the lasso family that suits a study."""
    if _is_mixed(study):
        return "mixed lasso"
    is_grouped = study.design.by_subject or len(study.outcome.contrasts()) > 1
    return "group lasso" if is_grouped else "lasso"


class GroupFit:
    """The logistic, multinomial or least-squares group lasso; a group may be one column."""

    def __init__(self, basis: np.ndarray, response: np.ndarray) -> None:
        self.basis, self.response = basis, response
        self.free = np.zeros((len(basis), len(response)))
        self.residuals = np.empty_like(response)
        self.ratio, self.converged = 0.0, True

    def solve(self, columns: np.ndarray, start: np.ndarray, penalty: float) -> np.ndarray:
        """The coefficients of `columns`, which is features x width x units."""
        free, (_, width, units) = len(self.basis), columns.shape
        terms = np.vstack([self.basis, columns.reshape(-1, units)])
        fitted = np.vstack([self.free, start.reshape(-1, len(self.response))])
        tolerance = max(TOLERANCE * penalty, FINEST * np.sqrt(units))
        self.converged &= group_solver.descend(
            terms, self.response, free, width, penalty, tolerance, fitted
        )
        group_solver.residuals(terms, self.response, fitted, self.residuals)
        self.free = fitted[:free]
        return fitted[free:].reshape(start.shape)


class LinearFit:
    """scikit-learn's lasso, after whitening for a subject intercept if `starts` marks subjects.

    `ratio` is the subjects' variance over the residual variance. Unless it is fixed, it
    alternates with the lasso, maximising the likelihood of the current residuals.
    """

    def __init__(
        self, basis: np.ndarray, y: np.ndarray, starts: np.ndarray, ratio: float | None = None
    ) -> None:
        self.basis, self.response, self.starts = basis, y[None], starts
        self.alternates, self.ratio, self.converged = ratio is None, ratio or 0.0, True

    def _whiten(self, rows: np.ndarray) -> np.ndarray:
        if not self.ratio:
            return rows
        white, rho = np.empty_like(rows), self.ratio / (1 + self.ratio)
        kernels.whiten(rows, self.starts, np.empty(0, dtype=np.intp), rho, white)
        return white * np.sqrt(1 - rho)

    def solve(self, columns: np.ndarray, start: np.ndarray, penalty: float) -> np.ndarray:
        """The coefficients of `columns`, which is features x 1 x units."""
        rows, fitted = np.vstack([columns[:, 0], self.response]), start.ravel()
        for _ in range(MOST_ALTERNATIONS):
            white, basis = self._whiten(rows), self._whiten(self.basis)
            loadings = np.linalg.solve(basis @ basis.T, basis @ white.T)
            white = white - loadings.T @ basis
            if len(fitted):
                fitted = self._lasso(white[:-1].T, white[-1], fitted, penalty)
            weights = np.r_[-fitted, 1]
            self.free = loadings @ weights[:, None]
            self.residuals = self._whiten((weights @ white)[None])
            if not self.alternates:
                break
            ratio = self._likeliest_ratio(weights @ rows - self.free[:, 0] @ self.basis)
            if abs(ratio - self.ratio) < 0.02 * (ratio + 1 / np.diff(self.starts).mean()):
                break
            self.ratio = ratio
        return fitted.reshape(start.shape)

    def _lasso(self, X: np.ndarray, y: np.ndarray, start: np.ndarray, penalty: float) -> np.ndarray:
        from sklearn import config_context
        from sklearn.linear_model import enet_path

        most = 100_000
        with config_context(skip_parameter_validation=True):  # it costs more than a small fit
            _, path, _, steps = enet_path(
                X,
                y,
                l1_ratio=1.0,
                alphas=[penalty / len(y)],
                coef_init=start,
                precompute=False,
                max_iter=most,
                return_n_iter=True,
                check_input=False,
            )
        self.converged &= steps[0] < most
        return path[:, 0]

    def _likeliest_ratio(self, errors: np.ndarray) -> float:
        sizes, totals = np.diff(self.starts), np.add.reduceat(errors, self.starts[:-1])
        between = totals**2 / sizes
        within = max(errors @ errors - between.sum(), 1e-12 * (errors @ errors), 1e-300)

        def deviance(log_growth: float) -> float:
            variances = 1 + sizes * np.expm1(log_growth)
            return np.log(variances).sum() + len(errors) * np.log(
                within + between @ (1 / variances)
            )

        best = optimize.minimize_scalar(deviance, bounds=(0, 10), options={"xatol": 1e-4})
        return float(np.expm1(best.x))


@dataclass(frozen=True, eq=False)
class PathPoint:
    """The solution at one penalty."""

    features: np.ndarray
    coefficients: np.ndarray  # features x width x outputs
    free: np.ndarray  # basis x outputs
    residuals: np.ndarray  # outputs x units; in a mixed model, after the subjects' intercepts
    ratio: float  # of the subjects' variance to the residual variance


def _pull(columns: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The length of each feature's gradient. A feature is in use where it equals the penalty."""
    gradient = (columns.reshape(-1, columns.shape[2]) @ residuals.T).reshape(len(columns), -1)
    return np.sqrt(np.einsum("fk,fk->f", gradient, gradient))


def follow_path(
    fit: GroupFit | LinearFit, columns: np.ndarray, penalties: np.ndarray, *, relative: bool = True
) -> Iterator[PathPoint]:
    """Solve at each of the falling `penalties`, starting from the solution before."""
    fitted = np.zeros((*columns.shape[:2], len(fit.response)))
    fit.solve(columns[:0], fitted[:0], 0.0)
    pull, active = _pull(columns, fit.residuals), np.empty(0, dtype=np.intp)
    for penalty in penalties * (pull.max() if relative else 1):
        working, limit = active, penalty * (1 + TOLERANCE) + 1e-9
        while True:
            pull[working] = 0
            if pull.max() <= limit and (working is not active or not len(active)):
                break
            newcomers = np.flatnonzero(pull > 0.9 * limit)  # near misses often enter next
            if len(newcomers) > (most := NEWCOMERS + len(working)):
                newcomers = newcomers[np.argpartition(-pull[newcomers], most)[:most]]
            working = np.concatenate([working, newcomers])
            fitted[working] = fit.solve(columns[working], fitted[working], penalty)
            pull = _pull(columns, fit.residuals)
        active = np.sort(working[fitted[working].any(axis=(1, 2))])
        yield PathPoint(active, fitted[active], fit.free, fit.residuals.copy(), fit.ratio)


def _standardise(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centre each feature's columns and make them orthonormal; also return the maps that do so."""
    centred = columns - columns.mean(axis=2, keepdims=True)
    sizes, vectors = np.linalg.eigh(np.einsum("fai,fbi->fab", centred, centred))
    floor = 1e-20 * np.einsum("fai,fai->f", columns, columns) + 1e-12 * sizes[:, -1]
    maps = vectors / np.sqrt(np.where(sizes > floor[:, None], sizes, np.inf))[:, None]
    return np.einsum("fab,fai->fbi", maps, centred), maps


def _solver(study: Study, adjustment: np.ndarray) -> tuple[GroupFit | LinearFit, float]:
    """The fit that suits a study, and the factor by which its response was scaled down."""
    design, basis = study.design, orthonormal(adjustment.T)
    target = design.unit_target
    if study.outcome.categorical:
        classes = np.arange(len(study.outcome.contrasts()) + 1)
        return GroupFit(basis, (target == classes[:, None]).astype(float)), 1.0
    y = study.outcome.response(target, adjustment)[:, 0]
    scale = y.std() or 1.0
    if design.by_subject:
        return GroupFit(basis, y[None] / scale), scale
    starts = np.flatnonzero(np.r_[True, np.diff(design.subjects) != 0, True])
    return LinearFit(basis, y / scale, starts, None if _is_mixed(study) else 0.0), scale


def lasso_models(study: Study) -> list[Model]:
    """The study's rival as a selector: a model for each of PENALTIES."""
    study = in_visit_order(in_forced_forms(study))  # as the baseline reads them
    terms = Terms.learn(study)
    summaries, adjustment = paper_summaries(terms), terms.adjustment(Rows.of(study))
    raw = terms.all_features(study, summaries)
    (fit, scale), (columns, maps) = _solver(study, adjustment), _standardise(raw)
    steps, df = [], len(adjustment) - len(fit.basis)
    for share, step in zip(PENALTIES, follow_path(fit, columns, PENALTIES), strict=True):
        steps.append(step)
        if share < USUAL_END and 2 * len(step.features) * len(summaries) > df:
            break
    steps += steps[-1:] * (len(PENALTIES) - len(steps))

    used = np.unique(np.concatenate([step.features for step in steps]))
    terms = Terms.learn(study, study.features[used.repeat(len(summaries))], summaries * len(used))
    means, to_terms = raw[used].mean(axis=2).ravel(), np.linalg.pinv(adjustment) @ fit.basis.T
    # Martingale residuals are what the null model leaves: their slopes are a step from it.
    models, null = [], None if study.event is None else baseline(study)
    for share, step in zip(PENALTIES, steps, strict=True):
        slopes = np.zeros((len(used), *step.coefficients.shape[1:]))
        slopes[np.searchsorted(used, step.features)] = maps[step.features] @ step.coefficients
        slopes = slopes.reshape(-1, len(fit.response))
        weights = scale * np.vstack([to_terms @ step.free, slopes])
        weights[0] -= scale * means @ slopes
        if null is not None:
            weights /= scale**2
            weights[: len(null.weights)] += null.weights
        settings = {"penalty": share, "test": "mixed" if _is_mixed(study) else "none"}
        details: dict[str, Any] = {
            "converged": fit.converged,
            "correlation": step.ratio / (1 + step.ratio),
        }
        models.append(Model(terms, study.outcome, weights, "lasso", settings, **details))
    return models
