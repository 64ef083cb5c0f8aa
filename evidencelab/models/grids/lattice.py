"""The squared-exponential kernel on one input, as features on a regular lattice.

exp(−(a − b)²/2ℓ²) is the integral over c of φ_c(a) φ_c(b), with φ_c(a) ∝ exp(−(a − c)²/ℓ²). The
trapezium rule with a step of 0.4ℓ has a relative error of 2 exp(−π²/(2 · 0.4²)) < 1e-13.
"""

import math
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats, Integers

STEP = 0.4
SUPPORT_RADIUS = 11
"""Steps beyond which a feature is below 1e-8, and its fraction of the variance below 1e-16."""
FEATURE_AMPLITUDE = math.sqrt(STEP * math.sqrt(2 / math.pi))


@dataclass(frozen=True)
class Lattice:
    """Point k lies at `origin` + k · STEP · `bandwidth`."""

    origin: float
    bandwidth: float

    def to_position(self, z: Floats) -> Floats:
        """Convert `z` to lattice steps from `origin`."""
        return (z - self.origin) / (STEP * self.bandwidth)

    def get_point_range(self, z_max: float) -> range:
        """Return the indices of the points whose support overlaps [`origin`, `z_max`]."""
        return range(
            -SUPPORT_RADIUS,
            math.ceil((z_max - self.origin) / (STEP * self.bandwidth)) + SUPPORT_RADIUS + 1,
        )

    def compute_local_features(self, z: Floats) -> tuple[Integers, Floats]:
        """Return the indices and features of the points near each `z`, both len(z) × points."""
        position = np.clip(self.to_position(z), -1e15, 1e15)[:, None]
        points = np.floor(position).astype(int) + np.arange(-SUPPORT_RADIUS, SUPPORT_RADIUS + 2)
        return points, compute_lattice_features(position - points)


def compute_lattice_features(distances: Floats) -> Floats:
    """Evaluate the features at `distances`, in lattice steps, from their points."""
    exponent = distances * distances
    exponent *= -STEP * STEP
    exponent += math.log(FEATURE_AMPLITUDE)
    np.maximum(exponent, -60.0, out=exponent)
    return np.exp(exponent, out=exponent)
