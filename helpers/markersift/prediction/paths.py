"""Ridge and forward-selection paths, for several training sets at once.

Every step is a product with the whole matrix, shared by all training sets. Time and memory are
therefore linear in both samples and features, and no fold copies its rows.
"""

from typing import NamedTuple

import numpy as np

LANCZOS_STEPS = 10  # bring the ridge solutions closer to the exact ones than noise can tell
ROUNDING = 1e-4  # a smaller share of a sum is lost in single precision


class Fits:
    """Regressions on the same columns, each with its own training units.

    `columns` is standardised, columns x units; `training` is fits x units; and `adjustment`, the
    unpenalised part, is orthonormal, units x terms. Other arrays are fits x outputs x the rest.
    """

    def __init__(self, columns: np.ndarray, training: np.ndarray, adjustment: np.ndarray) -> None:
        self.columns, self.training = columns, training[:, None].astype(np.float32)
        self.sizes = self.training.sum(axis=2, keepdims=True)
        _, lengths, axes = np.linalg.svd(adjustment * training[..., None], full_matrices=False)
        lengths[lengths < 1e-8] = np.inf
        # Orthonormal on the training units, and carried on to the others.
        self.basis = (axes @ adjustment.T / lengths[..., None]).astype(np.float32)
        parts = np.array_split(columns, columns.size // 2**20 + 1)  # spares a copy of the whole
        self.squares = np.hstack([self.training[:, 0] @ part.T**2 for part in parts])[:, None]
        for term in range(self.basis.shape[1]):
            self.squares -= self.products(self.basis[:, [term]]) ** 2
        # A column that the adjustment explains, or that is constant in training, can add nothing.
        self.squares[self.squares <= ROUNDING * self.sizes] = np.inf

    def adjust(self, values: np.ndarray) -> np.ndarray:
        """What the adjustment, fitted on the training units, leaves over in all units."""
        return values - (values * self.training) @ self.basis.mT @ self.basis

    def products(self, values: np.ndarray) -> np.ndarray:
        """Inner products with every column, over the training units."""
        rows = (values * self.training).reshape(-1, values.shape[-1])
        return (rows @ self.columns.T).reshape(len(self.training), -1, len(self.columns))

    def combine(self, coefficients: np.ndarray) -> np.ndarray:
        """The adjusted sums of the columns."""
        sums = coefficients.reshape(-1, len(self.columns)) @ self.columns
        return self.adjust(sums.reshape(len(self.training), -1, sums.shape[1]))


class RidgePaths:
    """Ridge regressions under several weightings of the columns, each at several penalties.

    In kernel form, the solutions for all penalties lie in one Krylov space. Lanczos's method
    builds its basis. `weights` is fits x weightings x columns.
    """

    def __init__(
        self, fits: Fits, residuals: np.ndarray, weights: np.ndarray, penalties: np.ndarray
    ) -> None:
        self.fits, self.weights = fits, weights / weights.sum(axis=2, keepdims=True).clip(1e-20)
        count, outputs, units = residuals.shape
        vector = np.tile(residuals * fits.training, (weights.shape[1], 1))
        self.basis = np.zeros((count, vector.shape[1], LANCZOS_STEPS, units), dtype=np.float32)
        images = np.empty_like(self.basis)  # the kernel times each vector of the basis
        start = before = np.linalg.norm(vector, axis=2, keepdims=True)
        for step in range(LANCZOS_STEPS):
            length = np.linalg.norm(vector, axis=2, keepdims=True)
            self.basis[:, :, step] = vector / np.where(length > ROUNDING * before, length, np.inf)
            images[:, :, step] = fits.combine(self._slopes(self.basis[:, :, step]))
            vector, earlier = images[:, :, step] * fits.training, self.basis[:, :, : step + 1]
            before = np.linalg.norm(vector, axis=2, keepdims=True)
            for _ in range(2):  # once leaves too much rounding error
                vector = vector - (vector[:, :, None] @ earlier.mT @ earlier)[:, :, 0]
                vector = fits.adjust(vector) * fits.training
        values, axes = np.linalg.eigh(self.basis @ images.mT)
        shrunk = (start * axes[:, :, 0])[:, :, None] / (values[:, :, None] + penalties[:, None])
        self.solutions = shrunk @ axes.mT
        predicted = (self.solutions @ images).reshape(count, -1, outputs, len(penalties), units)
        self.predicted = predicted.transpose(1, 3, 0, 2, 4)  # weightings x penalties x fits x ...

    def _slopes(self, duals: np.ndarray) -> np.ndarray:
        count, weightings, columns = self.weights.shape
        slopes = self.fits.products(duals).reshape(count, weightings, -1, columns)
        slopes *= self.weights[:, :, None]
        return slopes

    def coefficients(self, shares: np.ndarray) -> np.ndarray:
        """Of the members mixed in these weightings x penalties shares."""
        by_output = np.repeat(shares, self.basis.shape[1] // len(shares), axis=0)
        duals = by_output[:, None] @ self.solutions @ self.basis
        return self._slopes(duals[:, :, 0]).sum(axis=1)


class Addition(NamedTuple):
    """One step of forward selection, in each fit."""

    column: np.ndarray
    shared: np.ndarray  # the column's overlap with the earlier directions
    length: np.ndarray  # of what is new in it; infinite if no column is left
    effect: np.ndarray  # the coefficients of its direction


class ForwardPath:
    """Forward selection under a ridge, whose `penalties` are per training unit.

    Of the columns that have the same one of `owners`, only one is taken.
    """

    def __init__(
        self,
        fits: Fits,
        residuals: np.ndarray,
        penalties: np.ndarray | float,
        owners: np.ndarray | None = None,
    ) -> None:
        self.fits, self.owners = fits, owners
        self.products, self.squares = (
            fits.products(residuals),
            fits.squares + penalties * fits.sizes,
        )
        self.directions = residuals[:, :0]  # what is new in each chosen column
        self.steps: list[Addition] = []
        self.predicted = [np.zeros_like(residuals)]  # by size, from 0

    def advance(self) -> None:
        """Add to each fit the column that lowers its penalised error most."""
        fits, every = self.fits, np.arange(len(self.products))
        gains = np.einsum("foc,foc->fc", self.products, self.products) / self.squares[:, 0]
        column = gains.argmax(axis=1)
        values = fits.adjust(fits.columns[column, None])
        shared = (values * fits.training) @ self.directions.mT
        length = np.sqrt(self.squares[every, :, column, None])
        direction = (values - shared @ self.directions) / length
        effect = self.products[every, :, column, None] / length
        overlaps = fits.products(direction)
        self.products -= effect * overlaps
        self.squares -= np.square(overlaps, out=overlaps)
        self.squares[every, 0, column] = np.inf
        if self.owners is not None:
            self.squares[:, 0][self.owners == self.owners[column, None]] = np.inf
        self.directions = np.concatenate([self.directions, direction], axis=1)
        self.steps.append(Addition(column, shared, length, effect))
        self.predicted.append(self.predicted[-1] + effect * direction)

    def coefficients(self, shares: np.ndarray) -> np.ndarray:
        """Of the members mixed in these shares, one for each size from 0."""
        count, outputs, _ = self.products.shape
        coefficients = np.zeros_like(self.products)
        overlap = np.zeros((count, outputs, len(shares)), dtype=np.float32)
        for place in reversed(range(len(shares) - 1)):  # back substitution
            step = self.steps[place]
            wanted = step.effect * shares[place + 1 :].sum()
            slope = (wanted - overlap[:, :, [place]]) / step.length
            coefficients[np.arange(count), :, step.column] += slope[:, :, 0]
            overlap[:, :, :place] += slope * step.shared
        return coefficients
