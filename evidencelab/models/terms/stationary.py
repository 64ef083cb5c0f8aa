"""Gaussian processes: the limit of infinitely many bases."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.models.grids.lattice import STEP, SUPPORT_RADIUS, Lattice, compute_lattice_features
from evidencelab.models.terms.base import ALL_FEATURES, Component, ShapeValues
from evidencelab.models.terms.family import Family, Term
from evidencelab.models.terms.periodic import Periodic
from evidencelab.models.terms.radial import Radial, compute_exponents, compute_neighbour_distance

# Covariances below e⁻⁶⁰ are negligible, and would become subnormal in a factorisation.
MIN_EXPONENT = -60.0
MAX_SERIES_DISTANCE, SERIES_TERMS = 0.3, 15


class StationaryProcess(Radial):
    has_weights = False
    is_stationary = True
    support_radius: float
    """The distance, in bandwidths, beyond which the covariance is below 1e-7."""

    def count_features(self, values: ShapeValues) -> float:
        return math.inf

    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        raise TypeError(f"{type(self).__name__} has infinitely many features; use compute_kernel")

    def compute_variance(self, z: Floats, values: ShapeValues) -> Floats:
        return np.full(len(z), self.compute_kernel(z[:1], z[:1], values)[0, 0].round())

    @abstractmethod
    def compute_cross_gradient(
        self, a: Floats, b: Floats, values: ShapeValues, kernel: Floats, adjoint: Floats
    ) -> Floats:
        """Return Σ `adjoint` · ∂`kernel`/∂value for the `kernel` between `a` and `b`."""

    def compute_kernel_gradient(
        self, z: Floats, values: ShapeValues, kernel: Floats, adjoint: Floats
    ) -> Floats:
        return self.compute_cross_gradient(z, z, values, kernel, adjoint)

    def compute_min_bandwidth(self) -> float | None:
        if self.design.is_curve:
            return None
        return (
            compute_neighbour_distance(self.design.z[self.design.sample_rows(200)], self.design.z)
            / 2
        )


class SquaredExponential(StationaryProcess):
    """k = exp(−r²/2), with r the distance in bandwidths."""

    support_radius = 6.0

    def compute_kernel(self, a: Floats, b: Floats, values: ShapeValues) -> Floats:
        return self.compute_gaussian(a, b, values, MIN_EXPONENT)

    def compute_cross_gradient(
        self, a: Floats, b: Floats, values: ShapeValues, kernel: Floats, adjoint: Floats
    ) -> Floats:
        return self.compute_bandwidth_gradient(
            a, b, values, adjoint * (kernel + 1 if self.is_broad(values) else kernel)
        )


class LatticeProcess(SquaredExponential):
    """The squared-exponential kernel on one input, represented to 13 digits by lattice features."""

    def create_lattice(self, values: ShapeValues) -> Lattice:
        return Lattice(float(self.design.extent[0][0]), math.exp(values[0]))

    def count_features(self, values: ShapeValues) -> float:
        return len(self._get_point_range(values))

    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        return compute_lattice_features(self._compute_lattice_distances(z, values, feature_slice))

    def compute_feature_gradient(
        self,
        z: Floats,
        values: ShapeValues,
        features: Floats,
        adjoint: Floats,
        feature_slice: slice = ALL_FEATURES,
    ) -> Floats:
        # The kernel is independent of the points' positions, so they are treated as constant.
        log_derivatives = (
            2 * (STEP * self._compute_lattice_distances(z, values, feature_slice)) ** 2 - 0.5
        )
        return np.array([np.einsum("ij,ij,ij->", adjoint, features, log_derivatives)])

    def compute_truncated_variance(self, z: Floats, values: ShapeValues) -> Floats:
        variance = np.zeros(len(z))
        low, high = self.design.extent
        outside = (z[:, 0] < low[0]) | (z[:, 0] > high[0])
        points, features = self.create_lattice(values).compute_local_features(z[outside, 0])
        point_range = self._get_point_range(values)
        variance[outside] = (
            features**2 * ((points < point_range.start) | (points >= point_range.stop))
        ).sum(1)
        return variance

    def compute_resolution(self, values: ShapeValues) -> float:
        return math.exp(values[0])

    def find_active_features(self, z: Floats, values: ShapeValues) -> slice:
        """Return the features that are not negligible on `z`, which must be within the data."""
        low, high = self.create_lattice(values).to_position(np.array([z.min(), z.max()]))
        return slice(max(math.floor(low), 0), math.ceil(high) + 2 * SUPPORT_RADIUS + 1)

    def _get_point_range(self, values: ShapeValues) -> range:
        return self.create_lattice(values).get_point_range(float(self.design.extent[1][0]))

    def _compute_lattice_distances(
        self, z: Floats, values: ShapeValues, feature_slice: slice
    ) -> Floats:
        points = self._get_point_range(values)[feature_slice]
        position = self.create_lattice(values).to_position(z[:, 0])
        return (position - np.arange(points.start, points.stop, dtype=float)[:, None]).T


class MaternProcess(StationaryProcess):
    """A Matérn process of smoothness `order`/2, which on one input is a Markov process."""

    order: int

    @property
    def state_size(self) -> int:
        """The number of values that form the Markov state: f and its derivatives."""
        return (self.order + 1) // 2

    def compute_decay_rate(self, values: ShapeValues) -> float:
        """Return λ: on one input the kernel is e⁻ˢ times a polynomial in s = λ|a − b|."""
        return math.sqrt(self.order) * math.exp(-values[0])


class Matern(MaternProcess):
    """k = (1 + s) e⁻ˢ with s = √3 r, or (1 + s + s²/3) e⁻ˢ with s = √5 r."""

    support_radius = 12.0

    def __init__(self, design: Design, term: Term, order: int) -> None:
        super().__init__(design, term)
        self.order = order
        decay = [(-1) ** power / math.factorial(power) for power in range(SERIES_TERMS)]
        self.series = np.convolve([1, 1, (order - 3) / 6], decay)[2:SERIES_TERMS]
        """Taylor coefficients of (k − 1)/s². The closed form is too imprecise for a large σ_w."""

    def compute_kernel(self, a: Floats, b: Floats, values: ShapeValues) -> Floats:
        s = self._compute_distances(a, b, values)
        if self.is_broad(values) and s.max(initial=0) < MAX_SERIES_DISTANCE:
            return np.polynomial.polynomial.polyval(s, self.series) * s * s
        polynomial = s if self.order == 3 else s * (1 + s / 3)
        if self.is_broad(values):
            return np.expm1(np.log1p(polynomial) - s)
        return (1 + polynomial) * np.exp(-s)

    def compute_cross_gradient(
        self, a: Floats, b: Floats, values: ShapeValues, kernel: Floats, adjoint: Floats
    ) -> Floats:
        s = self._compute_distances(a, b, values)
        rate = 3.0 if self.order == 3 else 5 / 3 * (1 + s)
        return self.compute_bandwidth_gradient(a, b, values, adjoint * rate * np.exp(-s))

    def _compute_distances(self, a: Floats, b: Floats, values: ShapeValues) -> Floats:
        squared_distances = compute_exponents(
            self.scale_inputs(a, values), self.scale_inputs(b, values)
        )
        squared_distances *= -2 * self.order
        return np.sqrt(
            np.clip(squared_distances, 0, MIN_EXPONENT**2, out=squared_distances),
            out=squared_distances,
        )


class Exponential(MaternProcess):
    """k = e⁻ʳ, the Matérn 1/2 kernel: on a regular grid, a first-order autoregression."""

    support_radius = 17.0
    order = 1

    def compute_kernel(self, a: Floats, b: Floats, values: ShapeValues) -> Floats:
        exponent = np.maximum(-self._compute_distances(a, b, values), MIN_EXPONENT)
        return (np.expm1 if self.is_broad(values) else np.exp)(exponent, out=exponent)

    def compute_cross_gradient(
        self, a: Floats, b: Floats, values: ShapeValues, kernel: Floats, adjoint: Floats
    ) -> Floats:
        distances = self._compute_distances(a, b, values)
        adjoint = adjoint * (kernel + 1 if self.is_broad(values) else kernel)
        if len(values) == 1:
            return np.array([np.vdot(adjoint, distances)])
        adjoint /= np.where(distances > 0, distances, np.inf)
        column_gradients = [
            np.vdot(adjoint, np.subtract.outer(*columns) ** 2)
            for columns in zip(*(self.scale_inputs(z, values).T for z in (a, b)), strict=True)
        ]
        return np.bincount(self.shape_index_by_column, column_gradients, len(values))

    def _compute_distances(self, a: Floats, b: Floats, values: ShapeValues) -> Floats:
        # The kernel has a cusp at 0, so distances from an expanded square would lose 8 digits.
        a, b = self.scale_inputs(a, values), self.scale_inputs(b, values)
        if a.shape[1] == 1:
            return np.abs(a - b.T)
        from scipy.spatial.distance import cdist

        return cdist(a, b)


def _create_squared_exponential(design: Design, term: Term) -> Component:
    return (LatticeProcess if design.is_curve else SquaredExponential)(design, term)


KERNELS: dict[str, tuple[str, Callable[[Design, Term], Component]]] = {
    "": ("Gaussian process", _create_squared_exponential),
    "matern52": ("Matérn 5/2 process", lambda design, term: Matern(design, term, 5)),
    "matern32": ("Matérn 3/2 process", lambda design, term: Matern(design, term, 3)),
    "matern12": ("Matérn 1/2 process", Exponential),
    "periodic": ("Periodic process", Periodic),
}


def _build_process(term: Term, design: Design, centre_rows: Sequence[int]) -> list[Component]:
    return [KERNELS[term.variant][1](design, term)]


GP = Family(
    name="gp",
    label="Gaussian process",
    summary="Any smooth, rough or repeating function; the bandwidth sets how fast it changes.",
    format_title=lambda term: KERNELS[term.variant][0],
    build_components=_build_process,
    variants={variant: title for variant, (title, _) in KERNELS.items()},
    ard="one bandwidth per input",
    get_fixable_options=lambda term: (
        "sigma_w",
        "bandwidth",
        *(["period"] if term.variant == "periodic" else []),
    ),
)
