"""Trend, season and autocorrelation as the forms of one candidate."""

import math
import re
from copy import replace

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.data.input_encoding import Input
from evidencelab.data.table import Kind
from evidencelab.data.tokens import split_words
from evidencelab.models.grids.sampling_grid import find_grid_step
from evidencelab.models.spec import PRODUCT
from evidencelab.models.terms.family import Term
from evidencelab.models.terms.group import GROUP
from evidencelab.study.findings.wording import find_time_unit
from evidencelab.study.search.forms import Form

TIME_SERIES = "Time series"
MIN_TIME_POINTS = 16
CALENDAR_PERIODS = {1.0: "daily", 7.0: "weekly", 365.25: "yearly"}
"""By length in days."""
STEPS_PER_SEASON = (4, 7, 12, 24, 52)
MIN_STEPS_PER_CYCLE, MIN_CYCLES = 2.9, 1.75
MAX_HARMONICS, TREND_COLUMNS = 4, 3
MAX_SCREENED_ROWS = 20_000

_TIME_NAME = re.compile(
    r"t|(.* )?(time|date|year|yr|quarter|month|week|day|hour|minute|period|index|step)s?( .*)?"
)


def list_time_series_forms(design: Design) -> list[Form]:
    """List the forms for a date or a regular time input; other inputs enter linearly."""
    if (time_input := _find_time_input(design)) is None:
        return []
    name = (time_input.name,)
    periods, prior = _choose_periods(design, time_input)
    others = tuple(item for item in design.default_inputs if item != time_input.name)
    trend, process = Term("linear", inputs=name), Term("gp", inputs=name)
    seasons = tuple(replace(process, variant="periodic", period=(period,)) for period in periods)
    autocorrelation = replace(process, variant="matern12")
    rest = (
        *(Term("linear", inputs=others),) * bool(others),
        *(Term(GROUP.name, inputs=(group,)) for group in design.groups),
    )
    terms = (trend, *seasons, autocorrelation, *rest)
    season_names = [
        _format_season_name(period, time_input, design.select_inputs(name).x) for period in periods
    ]
    title = " + ".join(["Trend", *season_names, "autocorrelation"])
    root = Form(TIME_SERIES, title, terms, prior / 3, allows_logged_inputs=False)
    if seasons:
        drift = Term(PRODUCT, factors=(autocorrelation, seasons[-1]))
        drifting_title = title.replace(season_names[-1], f"drifting {season_names[-1]}")
        cyclic = root.extend((*terms, drift), "drifting season", drifting_title)
    else:
        cyclic_terms = (trend, replace(process, variant="periodic"), *terms[1:])
        cyclic_title = title.replace("Trend", "Trend + cycle")
        cyclic = root.extend(cyclic_terms, "a cycle of any period", cyclic_title)
    curved_title = title.replace("Trend", "Curved trend")
    return [root, cyclic, root.extend((trend, process, *terms[1:]), "curved trend", curved_title)]


def _format_season_name(period: float, time_input: Input, times: Floats) -> str:
    if time_input.kind is Kind.DATE:
        return f"{CALENDAR_PERIODS[period]} season"
    unit = find_time_unit(time_input, times.min(), times.max())
    if unit and (unit[0], period) in (("year", 1), ("quarter", 4), ("month", 12), ("week", 52)):
        return "yearly season"
    return f"season of period {period:g}"


def _find_time_input(design: Design) -> Input | None:
    """Prefer a date. A time must be regular and unrepeated, unless it is a date and alone."""
    inputs = design.select_inputs(design.default_inputs).inputs
    for item in sorted(inputs, key=lambda item: item.kind is not Kind.DATE):
        is_named = len(inputs) == 1 or _TIME_NAME.fullmatch(split_words(item.name))
        if item.levels or item.logged or not (item.kind is Kind.DATE or is_named):
            continue
        values = np.unique(design.get_input_values(item.name))
        if len(values) >= MIN_TIME_POINTS and (
            (item.kind is Kind.DATE and len(inputs) == 1)
            or (len(values) == design.row_count and find_grid_step(values))
        ):
            return item
    return None


def _choose_periods(design: Design, time_input: Input) -> tuple[list[float], float]:
    """Return the customary periods that the target shows, and the prior of that choice."""
    times = design.get_input_values(time_input.name)
    order = np.argsort(times, kind="stable")[-MAX_SCREENED_ROWS:]
    times, y = times[order], design.y[order]
    step = float(np.median(np.diff(np.unique(times))))
    is_calendar = time_input.kind is Kind.DATE
    customary = list(CALENDAR_PERIODS) if is_calendar else _list_numeric_periods(step)
    gains = {
        period: _estimate_season_gain(times, y, period, step)
        for period in customary
        if MIN_STEPS_PER_CYCLE * step <= period <= np.ptp(times) / MIN_CYCLES
    }
    periods = [period for period, gain in gains.items() if gain > 0]
    if is_calendar:
        return periods, 0.5 ** len(gains)
    # Multiples of one period fit the same season, so only the best is kept.
    return sorted(periods, key=gains.__getitem__)[-1:], 1 / (len(gains) + 1)


def _list_numeric_periods(step: float) -> list[float]:
    """A small step is taken as a fraction of a year or a day; otherwise steps are counted."""
    if step * MIN_STEPS_PER_CYCLE <= 1:
        return [1.0]
    return [float(f"{count * step:.6g}") for count in STEPS_PER_SEASON]


def _estimate_season_gain(times: Floats, y: Floats, period: float, step: float) -> float:
    """Return the best BIC gain of the first harmonics of `period`, in levels or in differences."""
    harmonic_count = min(MAX_HARMONICS, int(period / step / 2 + 0.1))
    waves = np.exp(1j * np.outer(times, math.tau / period * np.arange(1, harmonic_count + 1)))
    trend = np.vander((times - times.mean()) / times.std(), TREND_COLUMNS)
    levels = np.column_stack((trend, waves.view(float), y - y.mean()))

    def compute_log_squares(matrix: Floats, count: int) -> float:
        x = matrix[:, : TREND_COLUMNS + 2 * count]
        residuals = matrix[:, -1] - x @ np.linalg.lstsq(x, matrix[:, -1])[0]
        return math.log(residuals @ residuals + 1e-20 * len(y) * y.var())

    return max(
        len(y) / 2 * (compute_log_squares(matrix, 0) - compute_log_squares(matrix, count))
        - count * math.log(len(y))
        for matrix in (levels, np.diff(levels, axis=0))
        for count in range(1, harmonic_count + 1)
    )
