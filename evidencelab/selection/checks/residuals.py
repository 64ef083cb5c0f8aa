"""The input to the model checks: observed residuals, and sets simulated from the model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.data.design import Design
from evidencelab.inference.results import Node, Optimum
from evidencelab.models.likelihoods.registry import LIKELIHOODS
from evidencelab.models.model import Model

SIMULATION_COUNT = 399
MAX_ROWS = 3_000
FLOOR_MARGIN = 1.25
MIN_ROWS = 6
MAX_STANDARDISED_RESIDUAL = 3.0


@dataclass(frozen=True)
class CheckOutcome:
    """`failed` is None if the check does not apply. `rows` are indices into the design.

    A `decisive` failure invalidates the residuals for the later checks.
    """

    failed: bool | None
    message: str
    p_value: float | None = None
    rows: tuple[int, ...] = ()
    decisive: bool = False
    input: str | None = None
    """The input associated with the failure, if any."""


@dataclass(frozen=True, eq=False)
class Residuals(ABC):
    """`design` is the study's, including the inputs that `model` omits.

    The hyperparameters are fixed at `optimum`. Simulations use the rows `sample_indices`.
    """

    model: Model
    optimum: Optimum
    nodes: tuple[Node, ...]
    design: Design
    table_rows: Integers

    label: ClassVar[str]
    definition: ClassVar[str]

    @property
    @abstractmethod
    def scores(self) -> Floats:
        """Every row's leave-one-out residual, which is N(0, 1) under the model."""

    @property
    @abstractmethod
    def fitted_values(self) -> Floats:
        """Every row's fitted value, in the units of the target, or as log odds for classes."""

    @property
    @abstractmethod
    def normalised_sets(self) -> Floats:
        """The observed residuals, then the simulated ones, each set scaled to length 1."""

    @property
    @abstractmethod
    def standardised(self) -> Floats:
        """`normalised_sets`, rescaled to equal variance in every row."""

    @property
    @abstractmethod
    def sqrt_weights(self) -> Floats:
        """The factor by which a change in the fit moves each sampled residual."""

    @property
    @abstractmethod
    def determined_axes(self) -> Floats:
        """Orthonormal columns that span `determined_fit` × `sqrt_weights`."""

    @property
    @abstractmethod
    def determined_fit(self) -> Floats | None:
        """The part of the sampled rows' fit that the data determine; None if it is constant."""

    @abstractmethod
    def compute_chi_square(self) -> tuple[float, int]:
        """Compute the sum of squares in units of the noise, and its degrees of freedom."""

    @property
    def informative_fraction(self) -> float:
        """The fraction of the residuals' variance that is not due to randomisation."""
        return 1.0

    @property
    def is_robust(self) -> bool:
        return self.model.likelihood_family is LIKELIHOODS["student"]

    @property
    def is_interpolating(self) -> bool:
        return self.optimum.at_cap

    @cached_property
    def sample_indices(self) -> Integers:
        return self.design.sample_rows(MAX_ROWS)

    @property
    def covers_all_rows(self) -> bool:
        return len(self.sample_indices) == self.design.row_count

    @property
    def skip_reason(self) -> str:
        """The reason that the residuals are uninformative; empty if they can be checked."""
        if self.is_interpolating:
            return "The model passes through every row, which leaves no residuals to check."
        if self.optimum.variance < FLOOR_MARGIN * self.model.design.noise_floor**2:
            return "The residuals are far smaller than the target's rounding error."
        if self.design.row_count < MIN_ROWS:
            return f"Checking the residuals takes at least {MIN_ROWS} rows."
        return ""

    @cached_property
    def z(self) -> Floats:
        """The sampled rows, in all of the study's inputs."""
        return self.design.take_rows(self.sample_indices).z

    @cached_property
    def damping(self) -> Floats:
        """Factors that winsorise the residuals, so that outliers do not trigger other checks."""
        magnitudes = np.abs(self.standardised) * len(self.sample_indices) ** 0.5
        return MAX_STANDARDISED_RESIDUAL / np.maximum(magnitudes, MAX_STANDARDISED_RESIDUAL)


def normalise_rows(matrix: Floats) -> Floats:
    return matrix / np.sqrt(np.maximum(np.einsum("ij,ij->i", matrix, matrix), 1e-300))[:, None]


def compute_z_scores(statistics: Floats) -> Floats:
    """Standardise each column of `statistics` (sets × statistics)."""
    return (statistics - statistics.mean(axis=0)) / (statistics.std(axis=0) + 1e-9)


def compute_p_value(statistic: Floats) -> float:
    """Return the fraction of `statistic` that is at least its first, observed, value."""
    return float(np.mean(statistic >= statistic[0] - 1e-9))
