"""The base class of the additive components of a prior covariance."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats, split_rows
from evidencelab.data.design import Design

BANDWIDTH_PRIOR_SD = 2.0
LOG_BANDWIDTH_RADIUS = 4 * BANDWIDTH_PRIOR_SD
ALL_FEATURES = slice(None)

type ShapeValues = Sequence[float]
"""The logarithms of a component's shape parameters, in standardised units."""


@dataclass(frozen=True)
class ShapeParameter:
    """A hyperparameter other than σ_w and σ_y. `low`, `high` and `fixed_value` are logarithms.

    The prior is a truncated normal about `midpoint` with `prior_sd`, or uniform if that is None.
    exp(value) · `factor` is in `unit`. `input` is set if each input has its own parameter.
    """

    name: str
    low: float
    high: float
    prior_sd: float | None = BANDWIDTH_PRIOR_SD
    fixed_value: float | None = None
    factor: float = 1.0
    unit: str = ""
    input: str | None = None
    role: str = ""
    """Distinguishes the label from that of another parameter of the same component."""

    @property
    def midpoint(self) -> float:
        return (self.low + self.high) / 2

    def compute_log_prior(self, value: Floats, prior_scale: float = 1.0) -> Floats:
        if self.prior_sd is None:
            in_bounds = (value >= self.low) & (value <= self.high)
            return np.where(in_bounds, -math.log(self.high - self.low), -1e6)
        sd = self.prior_sd * prior_scale
        mass = math.erf((self.high - self.midpoint) / sd / math.sqrt(2))
        return -0.5 * ((value - self.midpoint) / sd) ** 2 - math.log(sd * math.tau**0.5 * mass)


class Component(ABC):
    """A prior over functions of the inputs of `design`, with one σ_w.

    Every `z`, `a` and `b` is rows × columns of `design.z`, and `values` has one entry per item of
    `shapes`. The kernel always exists, and features exist if `count_features` is finite. Outside
    raw mode either may omit a constant, which the intercept absorbs.
    """

    shapes: tuple[ShapeParameter, ...] = ()
    input: str | None = None
    """The input's name, if the term has one component per input."""
    role = ""
    """Distinguishes the components that a term has for one input, such as "line" and "curve"."""
    is_stationary = False
    """Whether the kernel depends only on the difference between two rows of z."""
    has_weights = True
    """False for a Gaussian process, whose features are only a numerical representation."""
    is_random_effect = False
    """Whether the weights belong to the levels of a group, and have no least-squares estimate."""
    is_linear = False
    """Whether the features are z itself, so that the design has their Gram matrix already."""
    centre_rows: tuple[int, ...] = ()

    def __init__(self, design: Design) -> None:
        self.design = design

    @abstractmethod
    def count_features(self, values: ShapeValues) -> float:
        """Return the number of features, which may be `math.inf`."""

    @abstractmethod
    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        """Return the features in `feature_slice`, as rows × features."""

    def compute_feature_gradient(
        self,
        z: Floats,
        values: ShapeValues,
        features: Floats,
        adjoint: Floats,
        feature_slice: slice = ALL_FEATURES,
    ) -> Floats:
        """Return Σ `adjoint` · ∂`features`/∂value for each of `values`."""
        return np.empty(0)

    def compute_kernel(self, a: Floats, b: Floats, values: ShapeValues) -> Floats:
        """Return the prior covariance over σ_w², as len(a) × len(b)."""
        total = np.zeros((len(a), len(b)))
        for feature_slice in self._split_features(len(a) + len(b), values):
            left = self.compute_features(a, values, feature_slice)
            total += left @ (left if a is b else self.compute_features(b, values, feature_slice)).T
        return total

    def compute_variance(self, z: Floats, values: ShapeValues) -> Floats:
        """Return the diagonal of the kernel at `z`."""
        total = np.zeros(len(z))
        for feature_slice in self._split_features(len(z), values):
            total += np.square(self.compute_features(z, values, feature_slice)).sum(axis=1)
        return total

    def compute_kernel_gradient(
        self, z: Floats, values: ShapeValues, kernel: Floats, adjoint: Floats
    ) -> Floats:
        """Return Σ `adjoint` · ∂`kernel`/∂value for each value. `adjoint` may be asymmetric."""
        total = np.zeros(len(values))
        for feature_slice in self._split_features(len(z), values):
            features = self.compute_features(z, values, feature_slice)
            feature_adjoint = adjoint @ features + adjoint.T @ features
            total += self.compute_feature_gradient(
                z, values, features, feature_adjoint, feature_slice
            )
        return total

    def compute_truncated_variance(self, z: Floats, values: ShapeValues) -> Floats:
        """Return the prior variance at `z` that the features omit far from the training rows."""
        return np.zeros(len(z))

    def compute_resolution(self, values: ShapeValues) -> float:
        """Return a distance in z over which the functions of a single input change little."""
        return 0.0

    def compute_min_bandwidth(self) -> float | None:
        """Return the smallest identifiable bandwidth, or None if it depends on the residuals."""
        return None

    def generate_start_points(self, rng: np.random.Generator, start_count: int) -> list[Floats]:
        """Return starting values: the prior's midpoint, isotropic offsets and random points."""
        midpoint = np.array([shape.midpoint for shape in self.shapes])
        isotropic = [midpoint + step for step in (0.0, -1.25, -2.5, 1.5)]
        if len(midpoint) <= 1:
            return isotropic[: start_count if len(midpoint) else 1]
        order = np.argsort(np.argsort(self.design.signatures[: len(midpoint)]))
        random_points = [
            midpoint + 1.2 * rng.standard_normal(len(midpoint))[order] for _ in range(start_count)
        ]
        points = [*isotropic[:2], *random_points[:2], *isotropic[2:], *random_points[2:]]
        return points[:start_count]

    def get_step_sizes(self, values: ShapeValues) -> Floats:
        """Return, for each value, a step with about the effect of a factor e in a bandwidth."""
        return np.ones(len(values))

    def compute_bandwidths(self, values: ShapeValues) -> dict[str, tuple[int, float]]:
        """Map each input name to its index in `shapes` and its bandwidth in the input's units."""
        return {}

    def get_feature_labels(self) -> list[str]:
        return [f"basis {index + 1}" for index in range(int(self.count_features(())))]

    def find_redundant_features(self) -> list[int]:
        """Return the indices of features collinear with the intercept: one level per category."""
        return []

    def restore_constant(self) -> None:
        """Stop omitting a constant from the kernel and features, as a factor of a product must."""
        if self.shapes:  # bases and kernels omit it outside raw mode, and have no other use for it
            self.design = replace(self.design, raw=True)

    def build_product(self, design: Design, factors: Sequence[Component]) -> Component | None:
        """Return a specialised product of `factors`, which include this one, or None."""
        return None

    def _split_features(self, row_count: int, values: ShapeValues) -> list[slice]:
        return split_rows(
            int(self.count_features(values)), row_count, max(1_000_000, 256 * row_count)
        )
