"""Detection of the regular grid that the values of an input lie on."""

import math

import numpy as np

from evidencelab.arrays import Floats

MAX_SUBDIVISION = 4
GAP_TOLERANCE = 0.2
"""In grid steps. February is 0.08 steps shorter than the mean month."""
MIN_COHERENCE = 0.9
MAX_FILL = 4
"""The most points of a seasonal grid per distinct value."""


def find_grid_step(values: Floats) -> float | None:
    """The step of the grid that the sorted, distinct `values` lie on, or None if there is none.

    The grid may have missing points, jitter (calendar months) and a few off-grid values.
    """
    gaps = np.diff(values)
    short_gap = np.quantile(gaps, 0.1, method="lower")
    typical_gap = float(gaps[np.abs(gaps / short_gap - 1) < GAP_TOLERANCE].mean())
    for subdivision in range(1, MAX_SUBDIVISION + 1):
        step = _refine_step(gaps, typical_gap / subdivision)
        if abs(np.exp(1j * math.tau * values / step).mean()) > MIN_COHERENCE:
            return step
    return None


def find_seasonal_grid(values: Floats, period: float) -> Floats | None:
    """The distinct `values` with their gaps filled, if `period` is a whole number of grid steps.

    Every cycle is then sampled at the same phases, and the data say nothing of those in between.
    """
    values = np.unique(values)
    if len(values) < 3 or not (step := find_grid_step(values)):
        return None
    positions = np.append(0, np.rint(np.diff(values) / step).cumsum())
    phase_drift = abs(math.remainder(period, step)) * np.ptp(values) / period
    if phase_drift > step / 2 or period < 2.5 * step or positions[-1] > MAX_FILL * len(values):
        return None
    return np.interp(np.arange(positions[-1] + 1), positions, values)


def fold_frequencies(frequencies: Floats, step: float) -> Floats:
    """The frequencies up to Nyquist that equal `frequencies` on a grid with this `step`."""
    return np.abs(frequencies - np.rint(frequencies * step) / step)


def _refine_step(gaps: Floats, step: float) -> float:
    """Short gaps come first, since rounding a long gap needs an accurate `step`."""
    for max_multiple in (MAX_SUBDIVISION, 16, 256, math.inf):
        multiples = np.rint(gaps / step)
        usable = (multiples <= max_multiple) & (np.abs(gaps / step - multiples) < GAP_TOLERANCE)
        if step_count := multiples[usable].sum():
            step = float(gaps[usable].sum() / step_count)
    return step
