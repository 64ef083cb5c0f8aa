"""A fixed number of radial basis functions."""

import math
from collections.abc import Sequence

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.errors import InputError
from evidencelab.models.terms.base import ALL_FEATURES, ShapeValues
from evidencelab.models.terms.centres import select_centre_rows
from evidencelab.models.terms.family import Family, SizeOption, Term
from evidencelab.models.terms.radial import Radial, compute_neighbour_distance

MAX_CLUSTERS = 5_000


class RadialBases(Radial):
    """φ_k(z) = exp(−‖z − c_k‖²/2ℓ²)."""

    def __init__(self, design: Design, term: Term, centre_rows: Sequence[int]) -> None:
        super().__init__(design, term)
        centre_count = term.size or 2
        if design.is_curve:
            self.centres = np.linspace(*design.extent, centre_count)
            return
        if min(centre_count, design.row_count) > MAX_CLUSTERS:
            raise InputError(
                f"With several inputs there can be at most {MAX_CLUSTERS:,} RBFs; use fewer."
            )
        self.centre_rows = tuple(centre_rows) or select_centre_rows(design, centre_count)
        self.centres = design.z[list(self.centre_rows)]

    def count_features(self, values: ShapeValues) -> float:
        return len(self.centres)

    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        return self.compute_gaussian(self.centres[feature_slice], z, values).T

    def compute_feature_gradient(
        self,
        z: Floats,
        values: ShapeValues,
        features: Floats,
        adjoint: Floats,
        feature_slice: slice = ALL_FEATURES,
    ) -> Floats:
        adjoint = adjoint * (features + 1 if self.is_broad(values) else features)
        return self.compute_bandwidth_gradient(z, self.centres[feature_slice], values, adjoint)

    def compute_resolution(self, values: ShapeValues) -> float:
        # At any bandwidth, least squares can resolve detail as fine as the centre spacing.
        return min(math.exp(values[0]), 2 * self._compute_centre_spacing())

    def compute_min_bandwidth(self) -> float:
        return 0.75 * self._compute_centre_spacing()

    def _compute_centre_spacing(self) -> float:
        if self.design.is_curve:
            return float(self.centres[1, 0] - self.centres[0, 0])
        return compute_neighbour_distance(self.centres[:200], self.centres)


RBF = Family(
    name="rbf",
    label="Radial basis functions",
    summary="A weighted sum of bumps, whose width is the bandwidth.",
    format_title=lambda term: f"{term.size:,} RBFs",
    build_components=lambda term, design, centre_rows: [RadialBases(design, term, centre_rows)],
    size=SizeOption("Number of RBFs", minimum=2, maximum=2_000_000, default=20),
    ard="one bandwidth per input",
    get_fixable_options=lambda term: ("sigma_w", "bandwidth"),
)
