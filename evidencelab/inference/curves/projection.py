"""Variable projection: exact amplitudes, and Levenberg–Marquardt steps on a batch of shapes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Flags, Floats, split_rows
from evidencelab.inference.curves.problem import CurveProblem
from evidencelab.inference.numerics.float_errors import ignore_float_errors
from evidencelab.models.curves.mean_function import MeanFunction

RANK_TOLERANCE = 1e-10
BLOCK_CELLS = 120_000
DESCENT_CELLS = 4_000_000
MAX_LOG_STEP = 2.0
MAX_DAMPING = 1e9
MAX_FEATURE_SIZE = 1e270


@dataclass(frozen=True, eq=False)
class Projection:
    """For each draw: the weighted `residuals`, their sum of `squares` (inf outside the domain), an
    orthonormal `basis` of the weighted features, and `values`, which start with the amplitudes."""

    squares: Floats
    residuals: Floats
    basis: Floats
    values: Floats


@ignore_float_errors
def project_target(problem: CurveProblem, shapes: Floats) -> Projection:
    """Solve for the amplitudes at each row of `shapes`. A redundant feature gets amplitude 0."""
    offset, basis = problem.compute_basis(shapes)
    residuals = (problem.y - offset) * problem.sqrt_weights
    basis *= problem.sqrt_weights
    scales = np.maximum(np.abs(basis).max(axis=2), 1e-290)
    basis /= scales[..., None]
    is_finite = (scales < MAX_FEATURE_SIZE).all(axis=1)
    used = np.flatnonzero((scales > 1e-290).any(axis=0))
    if len(used) < problem.linear_count:
        basis, scales = basis[:, used], scales[:, used]
    basis[scales < 1 / MAX_FEATURE_SIZE] = 0.0
    triangle = np.zeros((len(shapes), len(used), len(used)))
    for index in range(len(used)):
        feature, previous = basis[:, index], basis[:, :index]
        for _ in range(2 if index else 0):  # the second pass restores orthogonality
            overlaps = np.matvec(previous, feature)
            feature -= np.vecmat(overlaps, previous)
            triangle[:, :index, index] += overlaps
        norms = np.sqrt(np.vecdot(feature, feature))
        norms[~(norms > RANK_TOLERANCE * len(problem.y) ** 0.5)] = np.inf
        feature /= norms[:, None]
        triangle[:, index, index] = norms
    amplitudes = np.matvec(basis, residuals)
    residuals -= np.vecmat(amplitudes, basis)
    for index in reversed(range(len(used))):
        amplitudes[:, index] /= triangle[:, index, index]
        amplitudes[:, :index] -= triangle[:, :index, index] * amplitudes[:, index, None]
    values = np.zeros((len(shapes), problem.parameter_count))
    values[:, used], values[:, problem.linear_count :] = amplitudes / scales, shapes
    squares = np.vecdot(residuals, residuals)
    squares[~(is_finite & np.isfinite(squares) & np.isfinite(values).all(axis=1))] = np.inf
    return Projection(squares, residuals, basis, values)


def compute_squares(problem: CurveProblem, shapes: Floats) -> Floats:
    """Compute the least residual sum of squares at each row of `shapes`."""
    blocks = split_rows(len(shapes), len(problem.y) * (problem.linear_count + 1), BLOCK_CELLS)
    return np.concatenate([project_target(problem, shapes[block]).squares for block in blocks])


class ShapeBounds:
    """The priors' bounds, and steps that are multiplicative for positive parameters."""

    def __init__(self, mean: MeanFunction) -> None:
        self.low = np.array([prior.low for prior in mean.priors])
        self.high = np.array([prior.high for prior in mean.priors])
        self.is_logarithmic = np.array([prior.is_logarithmic for prior in mean.priors], dtype=bool)

    def find_blocked(self, shapes: Floats, directions: Floats) -> Flags:
        """Flag the shapes that are at a bound, and that `directions` would move beyond it."""
        return np.where(directions < 0, shapes <= self.low, shapes >= self.high)

    @ignore_float_errors
    def apply_steps(self, shapes: Floats, steps: Floats) -> Floats:
        log_steps = np.where(self.is_logarithmic, steps / shapes, 0.0)
        largest = np.abs(log_steps).max(axis=-1, keepdims=True, initial=MAX_LOG_STEP)
        fractions = MAX_LOG_STEP / largest
        moved = np.where(
            self.is_logarithmic, shapes * np.exp(fractions * log_steps), shapes + fractions * steps
        )
        return np.minimum(np.maximum(moved, self.low), self.high)


def minimise_squares(
    problem: CurveProblem,
    shapes: Floats,
    step_count: int,
    tolerance: float,
    is_free: Flags | bool = True,
    is_excluded: Callable[[Floats], Flags] | None = None,
) -> tuple[Floats, Floats]:
    """Descend from each row of `shapes`, and return the new shapes and their sums of squares.

    A row stops when a step gains less than the fraction `tolerance`. `is_free` broadcasts against
    `shapes`, and steps to shapes that are `is_excluded` are rejected.
    """
    is_free = np.broadcast_to(is_free, shapes.shape)
    results = [
        _descend_block(problem, shapes[block], step_count, tolerance, is_free[block], is_excluded)
        for block in split_rows(
            len(shapes), len(problem.y) * problem.parameter_count, DESCENT_CELLS
        )
    ]
    return np.concatenate([item[0] for item in results]), np.concatenate(
        [item[1] for item in results]
    )


@ignore_float_errors
def _descend_block(
    problem: CurveProblem,
    shapes: Floats,
    step_count: int,
    tolerance: float,
    is_free: Flags,
    is_excluded: Callable[[Floats], Flags] | None,
) -> tuple[Floats, Floats]:
    bounds, current = ShapeBounds(problem.mean), project_target(problem, shapes)
    shapes, squares = shapes.copy(), current.squares.copy()
    columns = np.flatnonzero(is_free.any(axis=0))
    identity, floor = np.eye(len(columns)), 1e-4 * problem.rounding_squares
    damping = np.full(len(shapes), 1e-3)
    grams = np.zeros((len(shapes), len(columns), len(columns)))
    gradients, norms = np.zeros((2, len(shapes), len(columns)))
    active = moved = np.flatnonzero(np.isfinite(squares))
    accepted = moved  # the indices of `moved` in `current`
    for _ in range(step_count if len(columns) else 0):
        if len(moved):
            # Kaufman's approximation to the Jacobian of the projected residuals.
            jacobian = problem.compute_jacobian(current.values[accepted])
            jacobian = jacobian[:, problem.linear_count + columns] * problem.sqrt_weights
            jacobian[~np.isfinite(jacobian)] = 0.0
            basis, full_norms = current.basis[accepted], np.sqrt(np.vecdot(jacobian, jacobian))
            jacobian -= jacobian @ basis.mT @ basis
            directions = np.zeros_like(shapes[moved])
            directions[:, columns] = np.matvec(jacobian, current.residuals[accepted])
            is_usable = (is_free[moved] & ~bounds.find_blocked(shapes[moved], directions))[
                :, columns
            ]
            lengths = np.sqrt(np.vecdot(jacobian, jacobian))
            is_usable &= (lengths > RANK_TOLERANCE * full_norms) & (lengths < np.inf)
            norms[moved] = np.where(is_usable, lengths, np.inf)
            jacobian = np.where(is_usable[..., None], jacobian / lengths[..., None], 0.0)
            grams[moved] = jacobian @ jacobian.mT
            gradients[moved] = np.where(is_usable, directions[:, columns] / lengths, 0.0)
        active = active[gradients[active].any(axis=1)]
        if not len(active):
            break
        systems = grams[active] + damping[active, None, None] * identity
        scaled_steps = np.linalg.solve(systems, gradients[active, :, None])[..., 0]
        steps = np.zeros_like(shapes[active])
        steps[:, columns] = scaled_steps / norms[active]
        trials = bounds.apply_steps(shapes[active], steps)
        current = project_target(problem, trials)
        gains = squares[active] - current.squares
        if is_excluded:
            gains[is_excluded(trials)] = -np.inf
        predicted_gains = np.vecdot(scaled_steps, gradients[active])
        has_stopped = (predicted_gains < tolerance * squares[active] + floor) & (
            (gains <= 0) | (damping[active] < 1e-3)
        )
        # A gain far below the prediction means that the step overshoots, so damping must rise.
        factors = np.where(gains > 0.25 * predicted_gains, 0.1, np.where(gains > 0, 3.0, 10.0))
        minimum = np.where(gains > 0, 1e-14, np.minimum(1e-3, 1e3 * damping[active]))
        damping[active] = np.maximum(damping[active] * factors, minimum)
        accepted = np.flatnonzero(gains > 0)
        moved = active[accepted]
        shapes[moved], squares[moved] = trials[accepted], current.squares[accepted]
        is_running = ~has_stopped & (damping[active] < MAX_DAMPING)
        accepted = accepted[is_running[accepted]]
        moved, active = active[accepted], active[is_running]
    return shapes, squares
