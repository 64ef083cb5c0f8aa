"""A line plus a natural cubic spline's deviation from it, for each input."""

import math
from collections.abc import Sequence
from copy import replace

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.errors import InputError
from evidencelab.models.terms.base import ALL_FEATURES, Component, ShapeValues
from evidencelab.models.terms.family import Family, FamilyOption, Term
from evidencelab.models.terms.linear import Linear

MIN_KNOTS, MAX_KNOTS = 3, 200
MIN_DEFAULT_KNOTS, MAX_DEFAULT_KNOTS = 8, 20
MIN_RELATIVE_SCALE = 1e-7
"""A feature with a smaller standard deviation, relative to the first's, is rounding error."""


class SplineBasis:
    """Natural cubic splines of the standardised input `z` (n,), less their constant and line.

    Independent N(0, 1) weights give the prior density exp(−c ∫ f″²). Over `z` the features are
    centred, orthogonal to `z` and to each other, and in order of decreasing variance, with a total
    variance of 1. They are linear beyond the range of `z`. There are at most `knot_count` − 2, and
    none if `z` has fewer than 3 distinct values.
    """

    def __init__(self, z: Floats, knot_count: int | None = None) -> None:
        z = np.sort(z)
        distinct_values = z[np.append(True, np.diff(z) > 1e-10)]
        knot_count = min(knot_count or choose_knot_count(len(z)), len(distinct_values))
        ranks = np.linspace(0, len(distinct_values) - 1, knot_count)
        self.knots = np.interp(ranks, np.arange(len(distinct_values)), distinct_values)
        self.origins = np.append(self.knots[0], self.knots)
        self.coefficients = np.zeros((4, knot_count + 1, 0))
        """Powers of z − origin × segments × features; the two outer segments are the tails."""
        if knot_count >= MIN_KNOTS:
            self.coefficients = self._orthogonalise_splines(z, self._integrate_curvatures())

    @property
    def feature_count(self) -> int:
        return int(self.coefficients.shape[2])

    def compute_features(self, z: Floats) -> Floats:
        """Evaluate the features at `z` (m,), as m × `feature_count`."""
        segments = np.searchsorted(self.knots, z)
        offsets = (z - self.origins[segments])[:, None]
        features = self.coefficients[3].take(segments, axis=0)
        for power in (2, 1, 0):
            features *= offsets
            features += self.coefficients[power].take(segments, axis=0)
        return features

    def _integrate_curvatures(self) -> Floats:
        """Return the coefficients of splines whose second derivatives are orthonormal."""
        widths = np.diff(self.knots)[:, None]
        penalty = np.diag((widths[:-1] + widths[1:])[:, 0] / 3) + np.diag(widths[1:-1, 0] / 6, -1)
        curvatures = np.pad(np.linalg.inv(np.linalg.cholesky(penalty)).T, ((1, 1), (0, 0)))
        left, right = curvatures[:-1], curvatures[1:]
        coefficients = np.zeros((4, len(self.origins), len(penalty)))
        values, slopes = coefficients[:2]
        slopes[2:] = np.cumsum(widths * (left + right) / 2, axis=0)
        values[2:] = np.cumsum(widths * (slopes[1:-1] + widths * (2 * left + right) / 6), axis=0)
        coefficients[2:, 1:-1] = left / 2, (right - left) / (6 * widths)
        return coefficients

    def _orthogonalise_splines(self, sorted_z: Floats, splines: Floats) -> Floats:
        lines = np.zeros((4, len(self.origins), 2))
        lines[0, :, 0], lines[0, :, 1], lines[1, :, 1] = 1.0, self.origins, 1.0
        roots = self._compute_moment_roots(sorted_z)
        line_rows, spline_rows = (
            (roots @ coefficients[:, 1:-1].swapaxes(0, 1)).reshape(4 * len(roots), -1)
            for coefficients in (lines, splines)
        )
        projection = np.linalg.lstsq(line_rows, spline_rows)[0]
        _, scales, axes = np.linalg.svd(spline_rows - line_rows @ projection, full_matrices=False)
        axes = axes[scales > MIN_RELATIVE_SCALE * scales[0]]
        return (splines - lines @ projection) @ (axes.T / np.linalg.norm(scales))

    def _compute_moment_roots(self, sorted_z: Floats) -> Floats:
        """Return a 4 × 4 root of each inner segment's moments, which stands for its rows."""
        starts, widths = np.searchsorted(sorted_z, self.knots[:-1]), np.diff(self.knots)
        row_counts = np.diff(starts, append=len(sorted_z))
        offsets, powers = sorted_z - np.repeat(self.knots[:-1], row_counts), np.ones(len(sorted_z))
        moments = np.empty((len(starts), 7))
        for degree in range(7):
            moments[:, degree] = np.add.reduceat(powers, starts) * (row_counts > 0)
            powers *= offsets
        # In units of the segment's width, so that no power is lost to rounding.
        units, degrees = widths[:, None] ** np.arange(7), np.arange(4)
        matrices = (moments / units / len(sorted_z))[:, degrees[:, None] + degrees]
        variances, axes = np.linalg.eigh(matrices)
        return np.sqrt(np.maximum(variances, 0))[:, :, None] * axes.mT * units[:, None, :4]


class Spline(Component):
    """The features of a `SplineBasis` on the single numeric input of `design`."""

    role = "curve"

    def __init__(self, design: Design, knot_count: int | None = None) -> None:
        super().__init__(design)
        self.input = design.names[0]
        self.basis = SplineBasis(design.z[:, 0], knot_count)

    def count_features(self, values: ShapeValues) -> float:
        return self.basis.feature_count

    def compute_features(
        self, z: Floats, values: ShapeValues, feature_slice: slice = ALL_FEATURES
    ) -> Floats:
        return self.basis.compute_features(z[:, 0])[:, feature_slice]

    def get_feature_labels(self) -> list[str]:
        label = self.design.inputs[0].label
        return [f"{label} spline {index + 1}" for index in range(self.basis.feature_count)]


def choose_knot_count(row_count: int) -> int:
    return min(max(round(3 * math.cbrt(row_count)), MIN_DEFAULT_KNOTS), MAX_DEFAULT_KNOTS)


def _validate_options(term: Term) -> Term:
    match term.options:
        case ():
            return term
        case (FamilyOption(key, str(value)),) if key.lower() == "knots":
            if value.isdecimal() and len(value) < 9 and MIN_KNOTS <= int(value) <= MAX_KNOTS:
                return replace(term, options=(FamilyOption("knots", str(int(value))),))
    raise InputError(
        f"The only option of smooth is knots=, a whole number from {MIN_KNOTS} to {MAX_KNOTS}."
    )


def _build_smooth(term: Term, design: Design, centre_rows: Sequence[int]) -> list[Component]:
    components: list[Component] = []
    for name in design.names:
        input_design = design.select_inputs([name])
        components.append(line := Linear(input_design, per_input=True))
        if input_design.is_curve:
            spline = Spline(input_design, int(term.get_option("knots") or 0))
            if spline.basis.feature_count:
                line.role = "line"
                components.append(spline)
    return components


SMOOTH = Family(
    name="smooth",
    label="Smooth curve",
    summary="For each input, a line plus a cubic spline that bends only as far as the data demand.",
    format_title=lambda term: (
        f"Smooth ({knots} knots)" if (knots := term.get_option("knots")) else "Smooth"
    ),
    build_components=_build_smooth,
    validate_options=_validate_options,
)
