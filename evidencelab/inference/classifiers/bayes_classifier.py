"""A Bayes classifier: class probabilities from a joint model of the classes and the inputs."""

from collections.abc import Iterator
from enum import StrEnum
from functools import partial

import numpy as np
from scipy.special import gammaln

from evidencelab.arrays import Floats, Integers, split_rows
from evidencelab.data.design import Design
from evidencelab.inference.classifiers.category_inputs import CategoryDensity
from evidencelab.inference.classifiers.gaussian_inputs import GaussianDensity
from evidencelab.inference.classifiers.input_density import (
    WITHIN_CLASS_SHARES,
    InputDensity,
    compute_log_sum,
)

CLASS_PRIOR_COUNT = 0.5
MAX_STANDARDISED_VALUE = 1e100
"""New inputs are clipped to this many standard deviations, so that their squares are finite."""
MIN_BLOCK_ROWS = 256


class Covariance(StrEnum):
    """How the classes' Gaussian inputs vary: LDA, naive Bayes and QDA respectively."""

    SHARED = "shared"
    DIAGONAL = "diagonal"
    SEPARATE = "separate"


class BayesClassifier:
    """The posterior given the `rows` of `design`, whose `y` indexes its `target_levels`.

    The priors depend on the inputs of the whole design, and never on its classes. Discrete inputs
    are independent of the other inputs given the class.
    """

    def __init__(
        self, design: Design, covariance: Covariance, rows: Integers | slice = slice(None)
    ) -> None:
        self._x, self._labels = design.x[rows], design.y[rows].astype(np.intp)
        class_count = len(design.target_levels)
        self._class_counts = CLASS_PRIOR_COUNT + np.bincount(self._labels, minlength=class_count)
        data, names = (self._x, self._labels, class_count), list_gaussian_inputs(design)
        columns = design.get_column_indices(names)
        groups = [columns] if names and covariance != Covariance.DIAGONAL else columns[:, None]
        self._densities: list[InputDensity] = [
            GaussianDensity(
                *data, partial(_standardise_columns, design, group), covariance == Covariance.SHARED
            )
            for group in groups
        ]
        gaussian_names = set(names)
        self._densities += [
            _create_category_density(design, column_slice, *data)
            for name, column_slice in zip(design.names, design.slices, strict=True)
            if name not in gaussian_names
        ]
        dimension = max(map(len, groups), default=1)
        self._cells_per_row = len(WITHIN_CLASS_SHARES) * class_count * (dimension + 2)

    @property
    def log_evidence(self) -> float:
        """The log probability density of the classes and the standardised inputs together."""
        counts = self._class_counts
        log_evidence = (gammaln(counts) - gammaln(CLASS_PRIOR_COUNT)).sum()
        log_evidence += gammaln(CLASS_PRIOR_COUNT * len(counts)) - gammaln(counts.sum())
        return float(log_evidence + sum(density.log_evidence for density in self._densities))

    def compute_joint_log_densities(self, x: Floats, held_out: Integers | None = None) -> Floats:
        """Compute log p(class, inputs), (classes, rows); see `InputDensity` for the arguments."""
        is_removed = np.arange(len(self._class_counts))[:, None] == held_out
        counts = self._class_counts[:, None] - is_removed
        log_densities = np.log(counts / counts.sum(axis=0)) + np.zeros(len(x))
        for density in self._densities:
            log_densities += density.compute_log_densities(x, held_out)
        return log_densities

    def predict_probabilities(self, x: Floats) -> Floats:
        """Compute the probabilities (classes, rows) at `x` (rows, design columns)."""
        probabilities = np.empty((len(self._class_counts), len(x)))
        for rows in self._split_rows(len(x)):
            log_densities = self.compute_joint_log_densities(x[rows])
            probabilities[:, rows] = np.exp(log_densities - compute_log_sum(log_densities))
        return probabilities

    def compute_held_out_log_probabilities(self) -> Floats:
        """Compute the log probability of each fitted row's class, given the other fitted rows."""
        return np.concatenate(list(self._iterate_held_out_blocks()))

    def _iterate_held_out_blocks(self) -> Iterator[Floats]:
        for rows in self._split_rows(len(self._x)):
            labels = self._labels[rows]
            log_densities = self.compute_joint_log_densities(self._x[rows], labels)
            yield log_densities[labels, np.arange(len(labels))] - compute_log_sum(log_densities)

    def _split_rows(self, row_count: int) -> list[slice]:
        cell_count = max(100_000, MIN_BLOCK_ROWS * self._cells_per_row)
        return split_rows(row_count, self._cells_per_row, cell_count)


def list_gaussian_inputs(design: Design) -> list[str]:
    """List the inputs that are neither categories nor numbers with at most two values."""
    low, high = design.x.min(axis=0), design.x.max(axis=0)
    is_continuous = ((design.x > low) & (design.x < high)).any(axis=0)
    return [
        name
        for name, columns in zip(design.names, design.slices, strict=True)
        if is_continuous[columns.start]
    ]


def _standardise_columns(design: Design, columns: Integers, x: Floats) -> Floats:
    z = (x[:, columns] - design.centre[columns]) / design.scale[columns]
    return z.clip(-MAX_STANDARDISED_VALUE, MAX_STANDARDISED_VALUE, out=z)


def _create_category_density(
    design: Design, columns: slice, x: Floats, labels: Integers, class_count: int
) -> CategoryDensity:
    values = design.x[:, columns]
    midpoint = values.min() / 2 + values.max() / 2

    def encode_levels(rows: Floats) -> Integers:
        if values.shape[1] > 1:
            return rows[:, columns].argmax(axis=1)
        return (rows[:, columns.start] > midpoint).astype(np.intp)

    # Adding 1 keeps the prior proper for a level without rows.
    counts = 1 + np.bincount(encode_levels(design.x), minlength=max(values.shape[1], 2))
    return CategoryDensity(x, labels, class_count, encode_levels, counts / counts.sum())
