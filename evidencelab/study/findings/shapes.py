"""The shape of each input's effect: its direction, turning points, slope, plateau or cycle.

The fit at the evidence maximum proposes the points. A rise or a fall between two of them counts
only if its 95% interval under the posterior excludes zero.
"""

import math
import re
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.input_encoding import Input
from evidencelab.data.target_type import TargetType
from evidencelab.inference.results import Hyperparameter
from evidencelab.models.grids.sampling_grid import find_seasonal_grid
from evidencelab.study.analyses.coefficients import compute_model_coefficients
from evidencelab.study.exploration.curves import compute_axis_coordinates
from evidencelab.study.findings.contrasts import LEVEL, ContrastModel, Difference, Estimate, Sweep

MAX_SAMPLED_ROWS, MAX_PROFILED_INPUTS = 5_000, 40
CURVE_STEPS, EFFECT_STEPS, CYCLE_STEPS = 64, 20, 48
TAIL = 0.02
"""With several inputs, this fraction of the rows lies beyond each end of a grid."""
MAX_LISTED_LEVELS, MAX_PROFILED_LEVELS, MAX_SEGMENTS = 8, 30, 3
MIN_REVERSAL, MAX_CHORD_DEVIATION, PLATEAU_HEIGHT = 0.15, 0.04, 0.95
"""Fractions of an effect's range."""
MAX_PLATEAU_START = 0.7
"""A fraction of the input's range."""
MIN_CYCLE_COUNT, MIN_REPEATED_POWER = 1.5, 0.95


@dataclass(frozen=True)
class Change:
    """The `difference` in the fit as the input goes from `start` to `end`, in plot units."""

    start: float
    end: float
    difference: Difference


@dataclass(frozen=True)
class InputEffect:
    """One input's effect. `size` is its standard deviation over the rows.

    `overall` spans the grid, and `extreme` goes from the lowest point of the fit to the highest.
    `segments` join the turning points, or go from a category's first level to each other one; they
    are empty if there are too many. `slope` is per unit of a straight effect's input, or of its log
    if `input.logged`. `direction` is ±1 for a monotone trend over numbered levels. For a category
    target, the differences are log odds of `classes[1]` against `classes[0]`.
    """

    input: Input
    size: float
    overall: Change
    extreme: Change
    segments: tuple[Change, ...] = ()
    slope: Estimate | None = None
    plateau_start: float | None = None
    direction: int = 0
    classes: tuple[str, str] | None = None


@dataclass(frozen=True)
class Cycle:
    """A periodic term. `amplitude` is half the difference between its peak and its trough."""

    input: Input
    period: float
    amplitude: Estimate


@dataclass(frozen=True, eq=False)
class _Profile:
    sweep: Sweep
    means: Floats
    row_shares: Floats
    class_pair: tuple[int, int] | None = None

    @property
    def size(self) -> float:
        return math.sqrt(np.cov(self.means, aweights=self.row_shares, bias=True))


def list_trend_components(subject: ContrastModel) -> list[int]:
    """List the indices of the components that are neither periodic nor a group's."""
    periodic = _list_periodic_components(subject)
    return [
        index
        for index, bound in enumerate(subject.model.components)
        if not bound.component.is_random_effect and index not in periodic
    ]


def measure_effects(
    subject: ContrastModel, max_inputs: int, level: float = LEVEL
) -> list[InputEffect]:
    """Measure the effects of the `max_inputs` strongest inputs, strongest first."""
    profiles = sorted(_compute_profiles(subject), key=lambda profile: -profile.size)[:max_inputs]
    effects = []
    for class_pair in dict.fromkeys(profile.class_pair for profile in profiles):
        batch = [profile for profile in profiles if profile.class_pair == class_pair]
        points = [_select_key_points(profile) for profile in batch]
        sweeps = [
            replace(profile.sweep, grid=profile.sweep.grid[indices])
            for profile, indices in zip(batch, points, strict=True)
        ]
        contrast = None
        if class_pair:
            first, second = (subject.get_class_contrasts()[index] for index in class_pair)
            contrast = second - first
        differences = subject.estimate_differences(sweeps, contrast, level)
        for arguments in zip(batch, points, differences, strict=True):
            effects.append(_build_effect(subject, *arguments))
    return sorted(effects, key=lambda effect: -effect.size)


def measure_cycles(subject: ContrastModel) -> list[Cycle]:
    """Measure each periodic term over one period in the middle of the data."""
    if subject.design.target_type is TargetType.CATEGORY:
        return []
    cycles, periodic = [], _list_periodic_components(subject)
    terms = subject.model.spec.terms
    # A product lets a fixed cycle drift, and is no cycle of its own.
    fixed = {
        index: value
        for index, value in periodic.items()
        if not terms[subject.model.components[index].term_index].factors
    }
    for index, (name, period) in (fixed or periodic).items():
        item = subject.design.inputs[subject.design.names.index(name)]
        values = compute_axis_coordinates(subject.design, item, subject.design.x)
        if item.logged or name in subject.model.spec.log_offsets or period.limit:
            continue
        if np.ptp(values) < MIN_CYCLE_COUNT * period.setting:
            continue
        grid = _build_cycle_grid(values, period.setting)
        # The data determine the sum of a cycle and its drift far better than either.
        indices = [
            other
            for other, (other_name, other_period) in periodic.items()
            if other == index
            or (other not in fixed and (other_name, other_period.setting) == (name, period.setting))
        ]
        (means,) = subject.compute_profiles([Sweep(item, grid, indices)])
        extremes = Sweep(item, grid[[means.argmin(), means.argmax()]], indices)
        difference = subject.estimate_differences([extremes])[0][0][1]
        length = period.setting / _count_repeats(means)
        cycles.append(Cycle(item, length, difference.multiply_by(0.5)))
    return sorted(cycles, key=lambda cycle: -cycle.amplitude.mean)


def _build_cycle_grid(values: Floats, period: float) -> Floats:
    """Span one `period` at the median of `values`, at the sampled phases if those are few."""
    if (times := find_seasonal_grid(values, period)) is not None:
        step_count = round(period / np.diff(times).mean())
        if step_count <= CYCLE_STEPS:
            start = np.searchsorted(times, np.median(values)) - step_count // 2
            return times[np.clip(start, 0, len(times) - step_count) :][:step_count]
    return np.median(values) + period * np.linspace(-0.5, 0.5, CYCLE_STEPS + 1)[:-1]


def _count_repeats(means: Floats) -> int:
    """Count how many times `means`, which span one period, repeat nearly the same shape."""
    power = np.square(np.abs(np.fft.rfft(means)))
    harmonic = int(power[1:].argmax()) + 1
    return harmonic if power[::harmonic].sum() >= MIN_REPEATED_POWER * power.sum() else 1


def _list_periodic_components(subject: ContrastModel) -> dict[int, tuple[str, Hyperparameter]]:
    """Map each periodic component's index to the name of its input and its period."""
    periods = {item.term: item for item in subject.fit.get_hyperparameters("period")}
    periodic = {}
    for index, bound in enumerate(subject.model.components):
        if period := periods.get(bound.term_index):
            leaves = subject.model.spec.terms[bound.term_index].leaves
            named = (leaf.inputs for leaf in leaves if leaf.variant == "periodic" and leaf.inputs)
            periodic[index] = next(named, bound.component.design.names)[0], period
    return periodic


def _compute_profiles(subject: ContrastModel) -> list[_Profile]:
    design, model = subject.design, subject.model
    trend_indices = list_trend_components(subject)
    inputs = [item for item in model.logged_design.inputs if not item.is_group]
    if len(inputs) > MAX_PROFILED_INPUTS:
        signatures = dict(zip(design.names, design.signatures, strict=True))
        inputs = sorted(inputs, key=lambda item: -signatures[item.name])[:MAX_PROFILED_INPUTS]
    x = design.x[:: math.ceil(design.row_count / MAX_SAMPLED_ROWS)]
    sweeps, shares = [], []
    for item in inputs:
        indices = [
            i for i in trend_indices if item.name in model.components[i].component.design.names
        ]
        values = compute_axis_coordinates(design, item, x)
        grid, counts = _build_grid(item, values, is_only_input=len(inputs) == 1)
        if indices and len(grid) > 1:
            sweeps.append(Sweep(item, grid, indices))
            shares.append(counts)
    if not sweeps:
        return []
    if design.target_type is not TargetType.CATEGORY:
        return list(map(_Profile, sweeps, subject.compute_profiles(sweeps), shares, strict=True))
    by_class = [subject.compute_profiles(sweeps, item) for item in subject.get_class_contrasts()]
    by_sweep = map(np.array, zip(*by_class, strict=True))
    return list(map(_select_class_pair, sweeps, by_sweep, shares, strict=True))


def _build_grid(item: Input, values: Floats, is_only_input: bool) -> tuple[Floats, Floats]:
    """Return quantiles of `values` or the commonest levels, and the weight of each."""
    if not item.levels:
        tail, step_count = (0.0, CURVE_STEPS) if is_only_input else (TAIL, EFFECT_STEPS)
        probabilities = np.linspace(tail, 1 - tail, step_count)
        quantiles = np.quantile(values, probabilities, method="nearest")
        values = quantiles if quantiles[0] < quantiles[-1] else np.sort(values)[[0, -1]]
    grid, counts = np.unique(values, return_counts=True)
    if item.levels:
        commonest = np.sort(np.argsort(-counts, kind="stable")[:MAX_PROFILED_LEVELS])
        grid, counts = grid[commonest], counts[commonest]
    return grid, counts.astype(float)


def _select_class_pair(sweep: Sweep, means: Floats, shares: Floats) -> _Profile:
    """Select the two rows of `means` (classes × grid) whose difference varies most."""
    differences = means[None] - means[:, None]
    first, second = divmod(int(differences.std(axis=2).argmax()), len(means))
    if differences[first, second, -1] < differences[first, second, 0]:
        first, second = second, first
    return _Profile(sweep, differences[first, second], shares, (first, second))


def _find_turning_points(means: Floats) -> list[int]:
    """Find both ends, and the extrema between them from which `means` reverses by enough."""
    threshold = MIN_REVERSAL * np.ptp(means)
    points, direction, low, high = [0], 0, 0, 0
    for index, value in enumerate(means):
        low, high = (index if value < means[low] else low), (index if value > means[high] else high)
        if direction <= 0 and value - means[low] > threshold:
            points += [low] * bool(direction)
            direction, high = 1, index
        elif direction >= 0 and means[high] - value > threshold:
            points += [high] * bool(direction)
            direction, low = -1, index
    return [*points, len(means) - 1]


def _find_plateau_start(means: Floats) -> int:
    """Find the first point at which `means` has covered nearly all of its largest excursion."""
    excursions = np.abs(means - means[0])
    return int(np.argmax(excursions >= PLATEAU_HEIGHT * excursions.max()))


def _select_key_points(profile: _Profile) -> list[int]:
    means = profile.means
    points = {0, len(means) - 1, int(means.argmin()), int(means.argmax())}
    if profile.sweep.input.levels:
        points.update(range(len(means) if len(means) <= MAX_LISTED_LEVELS else 0))
    elif len(turning_points := _find_turning_points(means)) <= MAX_SEGMENTS + 1:
        points.update(turning_points, [_find_plateau_start(means)])
    return sorted(points)


def _build_effect(
    subject: ContrastModel,
    profile: _Profile,
    points: list[int],
    differences: Sequence[Sequence[Difference]],
) -> InputEffect:
    item, grid, means = profile.sweep.input, profile.sweep.grid, profile.means

    def get_change(start: int, end: int) -> Change:
        difference = differences[points.index(start)][points.index(end)]
        return Change(float(grid[start]), float(grid[end]), difference)

    last, levels = len(grid) - 1, subject.design.target_levels
    effect = InputEffect(
        item,
        profile.size,
        get_change(0, last),
        get_change(int(means.argmin()), int(means.argmax())),
        classes=profile.class_pair
        and (levels[profile.class_pair[0]], levels[profile.class_pair[1]]),
    )
    if item.levels:
        segments = tuple(get_change(0, end) for end in points[1:] if len(points) == len(grid))
        is_monotone = abs(np.sign(np.diff(means)).sum()) == last > 1
        is_trend = is_monotone and _has_numbered_levels(item)
        return replace(
            effect, segments=segments, direction=is_trend * effect.overall.difference.sign
        )
    if len(turning_points := _find_turning_points(means)) > MAX_SEGMENTS + 1:
        return effect
    effect = replace(effect, segments=tuple(get_change(*pair) for pair in pairwise(turning_points)))
    positions = np.log(grid + (item.log_offset or 0.0)) if item.logged else grid
    fractions = (positions - positions[0]) / np.ptp(positions)
    chord = means[0] + fractions * (means[-1] - means[0])
    if np.abs(means - chord).max() <= MAX_CHORD_DEVIATION * np.ptp(means):
        slope = effect.overall.difference.multiply_by(1 / float(np.ptp(positions)))
        return replace(effect, slope=_find_population_slope(subject, profile) or slope)
    start = _find_plateau_start(means)
    if 0 < fractions[start] <= MAX_PLATEAU_START:
        rise, remainder = get_change(0, start).difference, get_change(start, last).difference
        extrapolated = abs(rise.mean) * (1 / fractions[start] - 1)
        if rise.sign and remainder.multiply_by(rise.sign).high < extrapolated / 2:
            return replace(effect, plateau_start=float(grid[start]))
    return effect


def _find_population_slope(subject: ContrastModel, profile: _Profile) -> Estimate | None:
    """Return the coefficient of a mixed model, which is not shrunk towards the random slopes."""
    components = (subject.model.components[index].component for index in profile.sweep.indices)
    if profile.class_pair or not subject.model.has_random_effects:
        return None
    if not all(component.is_linear for component in components):
        return None
    rows = compute_model_coefficients(subject.run, subject.fit.spec).rows
    item = profile.sweep.input
    label = f"({item.label})" if item.logged else item.label
    return next((Estimate(row.mean, row.low, row.high) for row in rows if row.term == label), None)


def _has_numbered_levels(item: Input) -> bool:
    """Return whether the levels start with increasing numbers, as "1. Low" and "2. High" do."""
    matches = [re.match(r"\d+(\.\d+)?", level) for level in item.levels]
    numbers = [float(match[0]) for match in matches if match]
    return len(numbers) == len(matches) and all(a < b for a, b in pairwise(numbers))
