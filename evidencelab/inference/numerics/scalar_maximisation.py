"""Location and refinement of the local maxima of a function of one variable."""

import math
from collections.abc import Callable, Sequence

FLAT_TOLERANCE = 1e-7


def find_peak_indices(values: Sequence[float]) -> list[int]:
    """Return the indices of the global maximum and other non-flat local maxima, highest first."""
    best_index = values.index(max(values))
    triples = enumerate(zip([values[0], *values], values, [*values[1:], values[-1]], strict=False))
    secondary_indices = [
        index
        for index, (left_value, value, right_value) in triples
        if left_value <= value >= right_value
        and index != best_index
        and value > min(left_value, right_value) + FLAT_TOLERANCE
    ]
    return [best_index, *sorted(secondary_indices, key=lambda index: -values[index])]


def can_exceed_best(values: Sequence[float], index: int, best_value: float) -> bool:
    """Return whether refining the maximum at `index` could raise it above `best_value`."""
    drop = values[index] - min(values[max(index - 1, 0) : index + 2])
    return values[index] + drop + 0.5 >= best_value


def refine_maximum(
    function: Callable[[float], float],
    xs: Sequence[float],
    values: Sequence[float],
    index: int,
    tolerance: float,
) -> tuple[float, float]:
    """Refine the maximum at `xs[index]` to `tolerance` in value, and return (x, value).

    `values` holds `function` at the sorted `xs`. The result may be an endpoint of `xs`.
    """
    maximum = (xs[index], values[index])
    if len(xs) == 1:
        return maximum
    if 0 < index < len(xs) - 1:
        endpoints = [(xs[index + direction], values[index + direction]) for direction in (-1, 1)]
        return _maximise_in_bracket(function, endpoints[0], maximum, endpoints[1], tolerance)
    neighbour_index = 1 if index == 0 else index - 1
    x = xs[index] + 0.03 * (xs[neighbour_index] - xs[index])
    if (value := function(x)) <= values[index] + FLAT_TOLERANCE:
        return maximum
    low, high = sorted([maximum, (xs[neighbour_index], values[neighbour_index])])
    return _maximise_in_bracket(function, low, (x, value), high, tolerance)


type Sample = tuple[float, float]


def _maximise_in_bracket(
    function: Callable[[float], float], low: Sample, maximum: Sample, high: Sample, tolerance: float
) -> Sample:
    """Maximise by parabolic interpolation, falling back to golden-section steps."""
    left, right = low[0], high[0]
    second, third = (low, high) if low[1] >= high[1] else (high, low)
    for _ in range(60):
        x, value = maximum
        wider_interval = right - x if right - x > x - left else left - x
        step = 0.382 * wider_interval
        if third[1] > -math.inf:
            slope = (second[1] - value) / (second[0] - x)
            curvature = (slope - (third[1] - value) / (third[0] - x)) / (second[0] - third[0])
            if value - third[1] < tolerance:
                break
            if curvature < 0:
                shift = (second[0] - x) / 2 - slope / (2 * curvature)
                if -curvature * shift * shift < tolerance:
                    if value - second[1] < 300 * tolerance:
                        break
                    # The vertex may agree by coincidence, so verify with a nearby point.
                    shift = math.copysign(5 * math.sqrt(tolerance / -curvature), wider_interval)
                if left < x + shift < right:
                    step = shift
        elif right - left < math.sqrt(tolerance) * 5:
            break
        if abs(step) < 1e-9:
            break
        trial = (x + step, function(x + step))
        if trial[1] > value:
            left, right = (x, right) if step > 0 else (left, x)
            maximum, second, third = trial, maximum, second
        else:
            left, right = (left, trial[0]) if step > 0 else (trial[0], right)
            if trial[1] >= second[1]:
                second, third = trial, second
            elif trial[1] >= third[1] or not left <= third[0] <= right:
                third = trial
    return maximum
