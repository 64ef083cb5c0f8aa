"""The directions along which residuals are searched for a pattern."""

from copy import replace
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.linalg import lapack, solve_triangular

from evidencelab.arrays import Floats, Integers
from evidencelab.data.input_encoding import Input
from evidencelab.selection.checks.residuals import Residuals

MAX_COSINES_PER_INPUT = 32
MAX_TOTAL_COSINES = 300
MAX_PAIRED_INPUTS = 12
MAX_GROUP_LEVELS = 30
MAX_PRODUCTS = 30
MAX_ORTHONORMALISED_PATTERNS = 64
MIN_PATTERN_NORM = 1e-4


@dataclass(frozen=True, eq=False)
class Direction:
    """`patterns` (rows × patterns) are smoothest first if `ordered`. `groups` partition rows."""

    label: str
    patterns: Floats
    groups: Integers
    ordered: bool
    is_fit: bool = False
    input: str | None = None

    def compute_explained_squares(
        self, residual_sets: Floats, weights: Floats, excluded_axes: Floats
    ) -> Floats:
        """Compute each set's sum of squares on the first 1, 2, 4 … patterns (all if unordered)."""
        patterns = self.patterns * weights[:, None]
        patterns /= np.maximum(np.linalg.norm(patterns, axis=0), 1e-300)
        patterns -= excluded_axes @ (excluded_axes.T @ patterns)
        if not self.ordered and patterns.shape[1] > MAX_ORTHONORMALISED_PATTERNS:
            return _compute_projected_squares(residual_sets, patterns)[:, None]
        cumulative_squares = np.cumsum(
            np.square(residual_sets @ _orthonormalise_columns(patterns)), axis=1
        )
        last_index = cumulative_squares.shape[1] - 1
        indices = (
            {min(2**power - 1, last_index) for power in range(6)} if self.ordered else {last_index}
        )
        return cumulative_squares[:, sorted(indices)]


def build_directions(residuals: Residuals) -> list[Direction]:
    """Build a direction for each input and, with several inputs, for the fitted value."""
    design, z = residuals.design, residuals.z
    cosine_count = max(
        2, min(MAX_COSINES_PER_INPUT, len(z) // 4, MAX_TOTAL_COSINES // max(len(design.inputs), 1))
    )
    directions = [
        _build_input_direction(model_input, z[:, column_slice], cosine_count)
        for model_input, column_slice in zip(design.inputs, design.slices, strict=True)
    ]
    if len(directions) > 1 and (fit := residuals.determined_fit) is not None:
        rounded = np.round(fit / fit.std(), 7)
        directions.append(
            _build_cosine_direction("the fitted value", rounded, min(cosine_count, 8), is_fit=True)
        )
    return [direction for direction in directions if direction.patterns.size]


def build_interactions(residuals: Residuals) -> list[Direction]:
    """Build a direction for the product of each pair of inputs, up to MAX_PAIRED_INPUTS."""
    design, z, directions = residuals.design, residuals.z, []
    input_slices = [
        (model_input.name, column_slice)
        for model_input, column_slice in zip(design.inputs, design.slices, strict=True)
        if not model_input.is_group
    ]
    for (first_name, first_slice), (second_name, second_slice) in combinations(
        input_slices * (len(input_slices) <= MAX_PAIRED_INPUTS), 2
    ):
        if (first_slice.stop - first_slice.start) * (
            second_slice.stop - second_slice.start
        ) <= MAX_PRODUCTS:
            products = (z[:, first_slice, None] * z[:, None, second_slice]).reshape(len(z), -1)
            label = f"{first_name} and {second_name} together"
            directions.append(Direction(label, products, np.zeros(len(z), int), ordered=False))
    return directions


def _build_input_direction(model_input: Input, z: Floats, cosine_count: int) -> Direction:
    if model_input.is_group:
        z = _indicate_largest_levels(z[:, 0])
    direction = (
        _build_level_direction(model_input.name, z)
        if model_input.levels
        else _build_cosine_direction(model_input.label, z[:, 0], cosine_count)
    )
    return replace(direction, input=model_input.name)


def _build_cosine_direction(
    label: str, values: Floats, cosine_count: int, is_fit: bool = False
) -> Direction:
    """Build cosines of the ranks, which are invariant to units, skew and the order of ties."""
    _, index, tie_counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = ((np.cumsum(tie_counts) - tie_counts / 2) / len(values))[index]
    patterns = np.cos(
        np.pi * np.outer(ranks, np.arange(1, min(cosine_count, len(tie_counts) - 1) + 1))
    )
    groups = index if len(tie_counts) <= 4 else (ranks * min(4, 2 + len(values) // 20)).astype(int)
    return Direction(label, patterns - patterns.mean(axis=0), groups, True, is_fit)


def _indicate_largest_levels(codes: Floats) -> Floats:
    """Return indicators of the `MAX_GROUP_LEVELS` most frequent `codes`, and one for any others."""
    levels, counts = np.unique(codes, return_counts=True)
    indicators = codes[:, None] == levels[np.argsort(-counts, kind="stable")[:MAX_GROUP_LEVELS]]
    is_other = ~indicators.any(axis=1)
    return np.column_stack((indicators, *[is_other] * bool(is_other.any()))).astype(float)


def _build_level_direction(label: str, indicators: Floats) -> Direction:
    groups = (indicators - indicators.min(axis=0)).argmax(axis=1)
    return Direction(label, indicators - indicators.mean(axis=0), groups, ordered=False)


def _compute_projected_squares(residual_sets: Floats, patterns: Floats) -> Floats:
    """Compute each set's sum of squares in the span of `patterns`, from their Gram matrix."""
    triangle, order, rank, _ = lapack.dpstrf(patterns.T @ patterns, tol=MIN_PATTERN_NORM**2)
    products = (residual_sets @ patterns)[:, order[:rank] - 1]
    return np.square(solve_triangular(triangle[:rank, :rank], products.T, trans="T")).sum(axis=0)


def _orthonormalise_columns(patterns: Floats) -> Floats:
    """Apply Gram–Schmidt in column order, leaving zeros for linearly dependent columns."""
    basis = np.zeros(patterns.shape, order="F")
    for index, pattern in enumerate(patterns.T):
        remainder = pattern - basis[:, :index] @ (pattern @ basis[:, :index])
        if (norm := np.linalg.norm(remainder)) > MIN_PATTERN_NORM:
            basis[:, index] = remainder / norm
    return basis
