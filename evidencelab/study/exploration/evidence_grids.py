"""The log evidence on a grid of one or two hyperparameters.

σ_y and the common scale of the σ_w are re-optimised unless they are on an axis or pinned, since
that needs no new features. All other hyperparameters stay at the optimum.
"""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from evidencelab.arrays import Floats
from evidencelab.errors import InputError
from evidencelab.formatting import format_list
from evidencelab.study.exploration.coordinates import (
    Coordinates,
    Position,
    Values,
    get_settings,
    get_slider_range,
    is_likelihood_parameter,
)
from evidencelab.study.exploration.evaluators import create_evaluator
from evidencelab.study.exploration.scales import Scale
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run, register_model_analysis

PROFILE_SECONDS, MAP_SECONDS = 4.0, 4.0
MIN_STEP_SECONDS = 2e-3
MIN_STEPS, MAX_PROFILE_STEPS, MAX_MAP_STEPS = 12, 150, 49
ITERATIVE_PROFILE_STEPS, ITERATIVE_MAP_STEPS = 66, 31
"""The maxima if no two cells share a decomposition."""
MIN_2D_STEPS = 7
"""Per axis of a surface on which every cell needs a separate decomposition."""
NEAR_HALF_WIDTHS = 3.5
"""How many half-widths of the credible interval count as near the optimum."""
MAX_SECONDARY_GAP = 15.0

type OptionalFloats = tuple[float | None, ...]


class Profile(msgspec.Struct, frozen=True):
    """The log evidence at each of `settings`, and the complexity penalty that it includes."""

    settings: tuple[float, ...] = msgspec.field(name="settings")
    log_evidence: OptionalFloats = msgspec.field(name="log_evidence")
    penalty: OptionalFloats = msgspec.field(name="penalty")


class Surface(msgspec.Struct, frozen=True):
    """The log evidence on a grid, indexed [y][x]; None past the cap on g or on the cost.

    `signal` and `noise` are the log factors by which re-optimising scaled every σ_w and σ_y.
    """

    x: tuple[float, ...] = msgspec.field(name="x")
    y: tuple[float, ...] = msgspec.field(name="y")
    log_evidence: tuple[OptionalFloats, ...] = msgspec.field(name="log_evidence")
    signal: tuple[tuple[float, ...], ...] = msgspec.field(name="signal")
    noise: tuple[tuple[float, ...], ...] = msgspec.field(name="noise")

    def interpolate_values(
        self, fit: ModelResult, axes: tuple[int, int], x: float, y: float
    ) -> Values:
        """Interpolate every hyperparameter at the point (`x`, `y`) of the surface."""

        def interpolate_factor(table: Sequence[Sequence[float]]) -> float:
            to_x, to_y = (
                Scale.from_parameter(fit.hyperparameters[index]).to_coordinates for index in axes
            )
            rows = [np.interp(to_x(x), to_x(self.x), row) for row in table]
            return math.exp(np.interp(to_y(y), to_y(self.y), rows))

        factors = {
            "sigma_w": interpolate_factor(self.signal),
            "sigma_y": interpolate_factor(self.noise),
        }
        values = [
            parameter.setting * factors.get(parameter.name, 1.0)
            for parameter in fit.hyperparameters
        ]
        values[axes[0]], values[axes[1]] = x, y
        return tuple(values)


@register_model_analysis(key="evidence_profile")
def compute_evidence_profile(
    run: Run, model: str | None, index: int, hold_others: bool = False
) -> Profile:
    """Compute the log evidence along hyperparameter `index`.

    With `hold_others` nothing is re-optimised. Raises InputError if `index` is out of range.
    """
    fit = run.result.get_model(model)
    evaluator = _GridEvaluator(run, fit, (index,), hold_others)
    parameter, full_range = (
        fit.hyperparameters[index],
        (get_slider_range if hold_others else get_full_range)(fit, index),
    )
    is_iterative = not evaluator.shares_decompositions
    step_count = ITERATIVE_PROFILE_STEPS if is_iterative else MAX_PROFILE_STEPS
    secondary_settings = [secondary.hyperparameters[index].setting for secondary in fit.rivals]
    required_values = [
        parameter.setting,
        *(
            secondary
            for secondary in secondary_settings
            if full_range[0] <= secondary <= full_range[1]
        ),
    ]
    # The spacing is fine across the peak, and grows with the distance from it.
    scale = Scale.from_parameter(parameter)
    low, high = scale.to_coordinates(get_near_range(fit, index, include_secondary=False))
    width, middle = (high - low) / 4, scale.to_coordinates(np.clip(parameter.setting, *full_range))
    first, last = np.arcsinh((scale.to_coordinates(full_range) - middle) / width)
    graded_settings = scale.to_values(
        middle + width * np.sinh(np.linspace(first, last, 2 * step_count // 3)[1:-1])
    )
    settings = np.union1d(scale.create_grid(*full_range, step_count // 3), graded_settings)
    seconds = PROFILE_SECONDS / max(1.0, len(fit.hyperparameters) / 4)
    costs = evaluator.estimate_seconds(index, settings)
    # An iterative cost rises steeply at narrow bandwidths, which must not thin out the peak.
    cheap_settings = settings[is_iterative & (costs < seconds / len(costs))]
    settings = np.union1d(
        _thin_settings(settings, costs, seconds), [*required_values, *cheap_settings]
    )
    evidence, penalty, _, _ = evaluator.evaluate_cells(settings[:, None])
    return Profile(tuple(settings.tolist()), _round_finite(evidence), _round_finite(penalty))


@register_model_analysis(key="evidence_surface")
def compute_evidence_surface(
    run: Run, model: str | None, x_index: int, y_index: int, use_full_range: bool
) -> Surface:
    """Compute the log evidence over two hyperparameters, near the optimum or `use_full_range`.

    Raises InputError if `x_index` and `y_index` are equal or out of range.
    """
    fit = run.result.get_model(model)
    if x_index == y_index:
        raise InputError(
            f"A surface needs two different hyperparameters, but both axes have index {x_index}; "
            "change one of them."
        )
    evaluator = _GridEvaluator(run, fit, (x_index, y_index))
    ranges = {
        index: (get_full_range if use_full_range else get_near_range)(fit, index)
        for index in (x_index, y_index)
    }
    both_are_costly = all(map(evaluator.is_costly, ranges))
    max_steps = MAX_MAP_STEPS if evaluator.shares_decompositions else ITERATIVE_MAP_STEPS
    grids = []
    for index, bounds in ranges.items():
        create_grid = Scale.from_parameter(fit.hyperparameters[index]).create_grid
        steps = MAP_SECONDS / evaluator.estimate_seconds(index, create_grid(*bounds, 5)).mean()
        steps = max(math.sqrt(steps), MIN_2D_STEPS) if both_are_costly else max(steps, MIN_STEPS)
        grids.append(create_grid(*bounds, int(min(steps, max_steps))))
    x, y = grids
    cells = np.column_stack([mesh.ravel() for mesh in np.meshgrid(x, y)])
    evidence, _, signal, noise = evaluator.evaluate_cells(cells).reshape(4, len(y), len(x))
    return Surface(
        tuple(x.tolist()),
        tuple(y.tolist()),
        tuple(map(_round_finite, evidence)),
        *(tuple(map(tuple, table.round(5).tolist())) for table in (signal, noise)),
    )


def needs_decomposition(fit: ModelResult, index: int) -> bool:
    """Return whether a change in hyperparameter `index` needs a new decomposition."""
    name = fit.hyperparameters[index].name
    return len(fit.get_hyperparameters(name)) > 1 if name == "sigma_w" else name != "sigma_y"


def get_full_range(fit: ModelResult, index: int) -> tuple[float, float]:
    """Return the search range of hyperparameter `index`, extended to cover every optimum."""
    bounds = fit.hyperparameters[index].searched or get_slider_range(fit, index)
    secondary_parameters = [secondary.hyperparameters[index] for secondary in fit.rivals]
    required_values = [
        *bounds,
        *get_near_range(fit, index),
        *(parameter.setting for parameter in secondary_parameters if not parameter.limit),
    ]
    return min(required_values), max(required_values)


def get_near_range(
    fit: ModelResult, index: int, include_secondary: bool = True
) -> tuple[float, float]:
    """Return a range of a few credible intervals, covering nearly optimal secondary optima."""
    parameter = fit.hyperparameters[index]
    if parameter.limit or (parameter.interval is None and parameter.name != "sigma_y"):
        return get_slider_range(fit, index)
    required_values = [
        parameter.setting,
        *(parameter.interval or (parameter.setting / 1.3, parameter.setting * 1.3)),
    ]
    scale = Scale.from_parameter(parameter)
    low, high = scale.to_coordinates([min(required_values), max(required_values)]).tolist()
    margin = (NEAR_HALF_WIDTHS - 1) * (high - low) / 2
    margin = max(margin, 1e-9 * abs(high)) if scale.is_linear else min(max(margin, 1e-6), 3.0)
    bounds = [low - margin, high + margin]
    for secondary in fit.rivals if include_secondary else ():
        secondary_parameter = secondary.hyperparameters[index]
        if (
            secondary.max_log_evidence > fit.max_log_evidence - MAX_SECONDARY_GAP
            and not secondary_parameter.limit
        ):
            coordinate = float(scale.to_coordinates(secondary_parameter.setting))
            bounds += [coordinate + direction * margin / 2 for direction in (-1, 1)]
    lower_bound, upper_bound = parameter.searched or (-math.inf, math.inf)
    low, high = scale.to_values([min(bounds), max(bounds)]).tolist()
    return max(low, lower_bound), min(high, upper_bound)


def choose_default_index(fit: ModelResult) -> int | None:
    """Choose the hyperparameter to vary with all the others fixed.

    That is a bandwidth or period if there is one, or σ_w at the cap on g, which they can exceed.
    """
    if fit.optimum.at_cap and fit.get_hyperparameters("sigma_w"):
        return 0
    return next(iter(_rank_hyperparameters(fit)), None)


def choose_default_axes(fit: ModelResult) -> tuple[int, int] | None:
    """Choose the surface's (x, y) indices: a bandwidth or period if there is one, and a σ."""
    parameters = fit.hyperparameters
    if len(parameters) < 2:
        return None
    x_index, *other_indices = _rank_hyperparameters(fit)
    if len(fit.get_hyperparameters("sigma_w")) == 1 and x_index and not parameters[0].limit:
        return x_index, 0
    likelihood_indices = [i for i in other_indices if is_likelihood_parameter(parameters[i])]
    return x_index, min(likelihood_indices, default=other_indices[0])


def _rank_hyperparameters(fit: ModelResult) -> list[int]:
    """Sort the indices by decreasing interest; the likelihood's parameters come last."""

    def compute_priority(index: int) -> tuple[bool, bool, bool, float]:
        parameter = fit.hyperparameters[index]
        return (
            not is_likelihood_parameter(parameter),
            not (parameter.limit or parameter.pinned),
            parameter.name != "sigma_w",
            fit.relevance.get(parameter.input or "", 0.0),
        )

    return sorted(range(len(fit.hyperparameters)), key=compute_priority, reverse=True)


def describe_free_parameters(fit: ModelResult, axes: Sequence[int]) -> str:
    """Describe which hyperparameters other than `axes` are re-optimised and which are fixed."""
    free = _get_free_sigmas(fit, axes)
    other_parameters = [
        parameter for index, parameter in enumerate(fit.hyperparameters) if index not in axes
    ]
    free_labels = list(
        dict.fromkeys(
            parameter.label.split(" ")[0]
            for parameter in other_parameters
            if parameter.name in free
        )
    )
    if "sigma_w" in free and len(fit.get_hyperparameters("sigma_w")) > 1:
        # Such a model has many panels, each with room for few words.
        return f"only {format_list(['overall σ_w', *free_labels[1:]])} free"
    fixed_labels = [parameter.label for parameter in other_parameters if parameter.name not in free]
    clauses = [f"{format_list(free_labels)} re-optimised"] * bool(free_labels)
    if fixed_labels:
        subject = format_list(fixed_labels) if len("".join(fixed_labels)) < 10 else "the rest"
        clauses.append(f"{subject}\N{NO-BREAK SPACE}fixed")
    return "; ".join(clauses)


def _get_free_sigmas(fit: ModelResult, axes: Sequence[int]) -> set[str]:
    parameters = fit.hyperparameters
    fixed = {
        parameter.name
        for index, parameter in enumerate(parameters)
        if parameter.pinned or index in axes
    }
    return {parameter.name for parameter in parameters}.intersection(("sigma_w", "sigma_y")) - fixed


def _thin_settings(settings: Floats, costs: Floats, seconds: float) -> Floats:
    """Thin `settings` to a total cost of about `seconds`, keeping both ends and cheap points."""
    for allowance in np.geomspace(costs.max(), costs.min() / len(costs), 40):
        density = np.clip(allowance / costs, MIN_STEPS / len(costs), 1)
        if density @ costs <= seconds:
            break
    is_retained = np.diff(np.floor(np.cumsum(density) + 1e-9), prepend=-1) > 0
    is_retained[-1] = True
    return settings[is_retained]


def _round_finite(values: Floats) -> OptionalFloats:
    return tuple(round(value, 5) if math.isfinite(value) else None for value in values.tolist())


class _GridEvaluator:
    def __init__(
        self, run: Run, fit: ModelResult, axes: tuple[int, ...], hold_others: bool = False
    ) -> None:
        parameter_count = len(fit.hyperparameters)
        if not all(0 <= index < parameter_count for index in axes):
            raise InputError(
                f"Hyperparameter indices {list(axes)} are out of range for {fit.title}; "
                + (
                    f"choose from 0 to {parameter_count - 1}."
                    if parameter_count
                    else "it has none."
                )
            )
        self.fit, self.axes, self.evaluator = fit, list(axes), create_evaluator(run, fit.spec)
        self.shares_decompositions = self.evaluator.shares_decompositions
        self.coordinates = Coordinates.from_model(run.get_engine(fit.spec).model)
        self.free = set() if hold_others else _get_free_sigmas(fit, axes)
        self.optimum = np.array(get_settings(fit.hyperparameters))

    def is_costly(self, index: int) -> bool:
        """Return whether each value of hyperparameter `index` needs a separate factorisation."""
        return needs_decomposition(self.fit, index) or not self.shares_decompositions

    def estimate_seconds(self, index: int, settings: Floats) -> Floats:
        """Estimate the time for each of the `settings` of hyperparameter `index`."""
        seconds = np.full(len(settings), MIN_STEP_SECONDS)
        if self.is_costly(index):
            positions = self._build_positions([index], settings[:, None])
            seconds += [
                self.evaluator.estimate_seconds(position.point, self.free) for position in positions
            ]
        return seconds

    def evaluate_cells(self, cells: Floats) -> Floats:
        """Return 4 × cells: the log evidence, the penalty, and `Surface.signal` and `.noise`."""
        return self.evaluator.evaluate_positions(self._build_positions(self.axes, cells), self.free)

    def _build_positions(self, indices: list[int], cells: Floats) -> list[Position]:
        values = np.tile(self.optimum, (len(cells), 1))
        values[:, indices] = cells
        return [self.coordinates.to_position(row) for row in values.tolist()]
