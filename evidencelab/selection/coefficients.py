"""A model's posterior and least-squares coefficients, in the units of the data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from evidencelab.arrays import Floats
from evidencelab.inference.gaussian.mixture import Mixture
from evidencelab.inference.prediction import MixtureComponents, Prediction
from evidencelab.inference.results import Node
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.least_squares import MAX_CONDITION_NUMBER, solve_least_squares
from evidencelab.models.model import HyperparameterPoint, Model
from evidencelab.selection.feature_expansion import (
    Product,
    compute_term_scale,
    expand_features,
    format_term,
)

MAX_SCALE_ROWS = 5_000

type NodeMoments = tuple[tuple[Floats, Floats], Floats]


class Coefficient(msgspec.Struct, frozen=True):
    """`low` and `high` bound the credible interval. `least_squares` is None if not unique.

    `term_scale` is a typical change in the term, which makes terms comparable; it is None for the
    intercept. `level` is set for a category target. `ratio` and its bounds are the exponentials,
    set for odds and rates, and None beyond the range of a float.
    """

    term: str = msgspec.field(name="term")
    mean: float = msgspec.field(name="mean")
    low: float = msgspec.field(name="low")
    high: float = msgspec.field(name="high")
    least_squares: float | None = msgspec.field(name="least_squares")
    standard_error: float | None = msgspec.field(name="standard_error")
    term_scale: float | None = msgspec.field(name="spread")
    level: str | UnsetType = msgspec.field(name="level", default=UNSET)
    ratio: float | UnsetType | None = msgspec.field(name="ratio", default=UNSET)
    ratio_low: float | UnsetType | None = msgspec.field(name="ratio_low", default=UNSET)
    ratio_high: float | UnsetType | None = msgspec.field(name="ratio_high", default=UNSET)

    @property
    def label(self) -> str:
        return self.term if self.level is UNSET else f"{self.level} · {self.term}"


@dataclass(frozen=True, eq=False)
class TermTransform:
    """The coefficients of `terms` are `units` × (`matrix` @ weights + `intercept` × the offset)."""

    model: Model
    terms: list[Product]
    matrix: Floats
    intercept: Floats
    units: Floats

    @staticmethod
    def from_model(
        model: Model,
        point: HyperparameterPoint,
        means: Floats,
        component_indices: Sequence[int] | None = None,
    ) -> TermTransform:
        """Build the transform for the features of `expand_features`, centred by `means`."""
        terms, matrix = expand_features(model, point, component_indices)
        # Outside raw mode the intercept, which comes first, also absorbs the features' means.
        intercept = np.zeros(len(terms))
        intercept[0] = not model.design.raw
        matrix = matrix - np.outer(intercept, means)
        # Each term is computed in units of its largest entry, since variances square the entries.
        units = np.maximum(np.abs(matrix).max(axis=1, initial=0), intercept)
        units[units == 0] = 1.0
        return TermTransform(model, terms, matrix / units[:, None], intercept / units, units)

    def create_coefficients(
        self, posterior: Prediction, level: float, estimates: Floats, errors: Floats
    ) -> tuple[Coefficient, ...]:
        design = self.model.design
        is_small = design.row_count <= MAX_SCALE_ROWS
        sample = slice(None) if is_small else design.sample_rows(MAX_SCALE_ROWS)
        x = design.x[sample], self.model.logged_design.x[sample]
        columns = (posterior.expectation, *posterior.interval(level, "function"), estimates, errors)
        with np.errstate(over="raise", under="raise"):
            rows = (np.array(columns) * self.units).T
        pairs = zip(self.terms, rows, strict=True)
        return tuple(_create_coefficient(term, x, *row) for term, row in pairs)


def estimate_coefficients(mixture: Mixture, level: float) -> tuple[Coefficient, ...]:
    """Estimate each term's coefficient, with a credible interval of probability `level`.

    All nodes of `mixture` must have the same features. Raises `FloatingPointError` if a coefficient
    is outside the range of a float.
    """
    solver, point = mixture.solver, mixture.nodes[0].point
    means = solve_least_squares(solver, point).factor.means
    terms = TermTransform.from_model(solver.model, point, means)
    with np.errstate(over="raise"):
        posterior = _compute_posterior(mixture, terms.matrix, terms.intercept)
        estimates = _compute_least_squares(solver, point, terms.matrix, terms.intercept)
    return terms.create_coefficients(posterior, level, *estimates)


def _create_coefficient(term: Product, x: tuple[Floats, Floats], *statistics: float) -> Coefficient:
    mean, low, high, *least_squares_values = map(float, statistics)
    least_squares, error = (None if math.isnan(value) else value for value in least_squares_values)
    term_scale = compute_term_scale(term, *x) if term else None
    return Coefficient(format_term(term), mean, low, high, least_squares, error, term_scale)


def _compute_posterior(mixture: Mixture, transform: Floats, intercept: Floats) -> Prediction:
    """Return the coefficients as a `Prediction`, since both are linear in the weights."""
    solver = mixture.solver

    def compute_moments(node: Node) -> NodeMoments:
        posterior = solver.build_weight_posterior(node.point, np.array(node.log_ratios))
        scaled = transform * posterior.amplitudes
        projections = scaled @ posterior.axes.T
        variances = (
            posterior.axis_variances @ np.square(projections).T
            + intercept**2 * solver.intercept_variance
        )
        if posterior.has_null_space:
            null_space_squares = np.square(scaled - projections @ posterior.axes).sum(axis=1)
            variances += np.outer(posterior.ratios, null_space_squares)
        means = posterior.weights @ transform.T + intercept * solver.design.offset
        return (means, variances), posterior.quadratic_form

    return mix_nodes(mixture, compute_moments)


def mix_nodes(mixture: Mixture, compute_moments: Callable[[Node], NodeMoments]) -> Prediction:
    """Mix the moments, which `compute_moments` returns with Q, over the nodes of `mixture`."""
    degrees_of_freedom, unit = mixture.noise.degrees_of_freedom, mixture.model.unit
    centres, scales = [], []
    for (means, variances), quadratic_form in map(compute_moments, mixture.nodes):
        centres.append(means)
        scales.append(
            variances * (mixture.variance or quadratic_form[:, None] / degrees_of_freedom)
        )
    weights = np.concatenate([node.weights for node in mixture.nodes])
    components = MixtureComponents(
        weights=weights,
        centres=np.vstack(centres) / unit,
        function_scales=np.vstack(scales) / unit**2,
        noise_scales=np.zeros(len(weights)),
        degrees_of_freedom=degrees_of_freedom if mixture.variance is None else math.inf,
    )
    return Prediction([components])


def _compute_least_squares(
    solver: Solver, point: HyperparameterPoint, transform: Floats, intercept: Floats
) -> tuple[Floats, Floats]:
    design, solution = solver.design, solve_least_squares(solver, point)
    degrees_of_freedom = design.row_count - solution.whitener.shape[1] - (not design.raw)
    variance = (
        solution.residual_squares / degrees_of_freedom if degrees_of_freedom > 0 else math.nan
    )
    variance = variance if design.noise is None else design.noise**2
    unit_variances = np.square(transform @ solution.whitener).sum(axis=1)
    estimates = transform @ solution.weights + intercept * design.offset
    errors = np.sqrt(variance * (unit_variances + intercept**2 * solver.intercept_variance))
    is_unidentified = transform[:, solution.redundant].any(axis=1)
    is_unidentified |= bool(solver.model.shapes) and solution.condition > MAX_CONDITION_NUMBER
    estimates[is_unidentified] = errors[is_unidentified] = math.nan
    return estimates / solver.model.unit, errors / solver.model.unit
