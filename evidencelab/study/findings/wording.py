"""Phrases for effects, in the units of the data. None of them claims a cause."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.input_encoding import Input, convert_to_timestamp
from evidencelab.data.table import Kind
from evidencelab.data.target_type import TargetType
from evidencelab.formatting import capitalise_first, format_fixed, format_list, format_prose_number
from evidencelab.study.findings.contrasts import Estimate
from evidencelab.study.findings.shapes import Change, Cycle, InputEffect
from evidencelab.study.result import StudySetup

DAYS = {"year": 365.25, "month": 30.44, "week": 7.0, "day": 1.0, "hour": 1 / 24}
TIME_UNITS = (*DAYS, "minute", "second")
CALENDAR_YEARS = (1600, 2200)
PERIOD_TOLERANCE = 0.03
MIN_TREND_SHARE = 0.7
"""An irregular effect is a trend if its ends differ by this fraction of its range."""
MAX_PERCENT_LOG_RATIO = math.log(2)
MAX_LOG_ODDS_RATIO = 25.0
VERBS = {1: "rises", -1: "falls"}


@dataclass(frozen=True)
class Clause:
    """A `verb` whose subject is the target, and the rest of the clause."""

    verb: str
    complement: str
    is_compound: bool = False
    """Whether `complement` has further verbs, so that `verb` cannot be shared."""


def format_estimate(estimate: Estimate, suffix: str = "") -> tuple[str, str]:
    """Format the mean and "low to high", to the decimal place that the interval supports."""
    values = estimate.mean, estimate.low, estimate.high
    magnitude, width = max(map(abs, values)), estimate.high - estimate.low
    if not (1e-4 <= magnitude < 1e7 and width > 0):
        mean, low, high = map(format_prose_number, values)
    else:
        smallest = min(abs(value) for value in values if value)
        # Two digits of the width, between two and five of the value, and no bound rounded to 0.
        exponent = np.clip(width, magnitude / 1e3, max(abs(estimate.mean), magnitude / 1e3))
        decimals = max(1 - math.floor(math.log10(exponent)), -math.floor(math.log10(smallest)), 0)
        mean, low, high = (_format_decimals(value, min(decimals, 8)) for value in values)
    return f"{mean}{suffix}", f"{low} to {high}"


def format_target_name(setup: StudySetup, y: Floats) -> str:
    """Name the quantity with the values `y`, as the singular subject of a sentence."""
    if setup.target_type is TargetType.BINARY:
        if setup.settings.trials:
            return f"The proportion of {setup.target_label}"
        return f"The probability that {setup.target} is “{setup.positive_class}”"
    name = setup.target_label
    if not setup.target_levels and re.fullmatch(r"[A-Za-z]{2,}[^isuIS\W\d_]s", setup.target):
        return f"The {'value' if (y % 1).any() else 'number'} of {name}"  # the name is a plural
    # A symbol such as co2, pH or mpg keeps its case.
    return capitalise_first(name) if re.match(r"[a-z]{4,}( |$)", name) else name


def join_clauses(clauses: Sequence[Clause]) -> str:
    """Join `clauses`, with each verb once."""
    complements: dict[tuple[str, int], list[str]] = {}
    for index, clause in sorted(enumerate(clauses, 1), key=lambda pair: pair[1].is_compound):
        key = clause.verb, index * clause.is_compound
        complements.setdefault(key, []).append(clause.complement)
    join_complements = format_list if len(complements) > 1 else _join_with_commas
    return _join_with_commas(
        [f"{verb} {join_complements(texts)}" for (verb, _), texts in complements.items()]
    )


def _join_with_commas(texts: Sequence[str]) -> str:
    return ", and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def format_position(item: Input, value: float, span: float) -> str:
    """Format a level, or a date or number to about a fiftieth of the input's `span`."""
    if item.levels:
        return f"“{item.levels[int(value)]}”"
    if item.kind is Kind.DATE:
        resolution = "Y" if span > 10 * DAYS["year"] else "M" if span > DAYS["year"] else "D"
        moment = convert_to_timestamp(value)
        return str(np.datetime_as_string(moment, "m" if span < 5 else resolution))
    step = (abs(value) or span) if item.logged or abs(value) < span / 10 else span
    decimals = 1 - math.floor(math.log10(step))
    if not -6 <= decimals <= 5:
        return format_prose_number(value, 2)
    text = _format_decimals(round(value, decimals), max(decimals, 0))
    return text.rstrip("0").rstrip(".") if "." in text else text


def format_approximately(value: float) -> str:
    """Format `value` to two significant digits."""
    return format_prose_number(float(f"{value:.2g}"), 2)


def _format_log_argument(item: Input) -> str:
    return f"({item.name} + {item.log_offset:g})" if item.log_offset else item.name


def _format_decimals(value: float, decimals: int) -> str:
    """Omit the thousands separator from four digits, which may be a year."""
    text = format_fixed(value, decimals)
    return text if abs(value) >= 10_000 else text.replace(",", "")


def find_time_unit(item: Input, start: float, end: float) -> tuple[str, float] | None:
    """Return a calendar unit for `item` and its length in the input's units, if it is a time."""
    if item.kind is Kind.DATE:
        units = (unit for unit in ("year", "day") if end - start >= 2 * DAYS[unit])
        return (unit := next(units, "hour")), DAYS[unit]
    name = item.name.lower().removesuffix("s")
    if name in ("time", "date") and CALENDAR_YEARS[0] < start and end < CALENDAR_YEARS[1]:
        return "year", 1.0
    return (name, 1.0) if name in TIME_UNITS else None


def choose_step(effect: InputEffect) -> tuple[str, float]:
    """Name a step along the input, and give its length in the units of the slope."""
    item, start, end = effect.input, effect.overall.start, effect.overall.end
    if item.logged:
        return f"doubling of {_format_log_argument(item)}", math.log(2)
    if time_unit := find_time_unit(item, start, end):
        return time_unit
    if 1 <= end - start < 1_000:
        return f"{item.unit or 'unit'} of {item.name}", 1.0
    length = 10.0 ** math.floor(math.log10(end - start))
    return f"{format_prose_number(length, 1)} {item.unit or 'units'} of {item.name}", length


class Wording:
    """Phrases the effects on the target of `setup`; `log_target` is that of the model's spec."""

    def __init__(self, setup: StudySetup, log_target: bool) -> None:
        self.setup = setup
        self.is_odds = setup.target_type in (TargetType.BINARY, TargetType.CATEGORY)
        self.is_relative = log_target or setup.target_type is TargetType.COUNT
        self.unit = f" {setup.target_unit}" if setup.target_unit else ""

    def describe_effect(self, effect: InputEffect, with_numbers: bool) -> Clause | None:
        """Describe what the posterior supports about `effect`; None if that is nothing."""
        item = effect.input
        # Where the classes are separated, only the prior bounds an odds ratio.
        with_numbers &= not self.is_odds or effect.extreme.difference.high < MAX_LOG_ODDS_RATIO
        if effect.classes:
            return self._describe_class_effect(effect, *effect.classes)
        if item.levels:
            return self._describe_levels(effect, with_numbers)
        if effect.slope:
            if not (sign := effect.slope.sign):
                return None
            if with_numbers:
                return self._describe_slope(effect, effect.slope)
            return Clause(VERBS[sign], f"with {item.name}")
        return self._describe_curve(effect, with_numbers)

    def describe_cycle(self, cycle: Cycle, time_unit: str | None) -> str:
        """Describe `cycle` as a noun phrase; `time_unit` is the unit of a numeric time input."""
        period, unit = cycle.period, cycle.input.distance_unit
        lengths = DAYS if cycle.input.kind is Kind.DATE else {time_unit: 1.0}
        names = (
            f"a one-{name} cycle"
            for name, length in lengths.items()
            if name and abs(period / length - 1) < PERIOD_TOLERANCE
        )
        period_text = (
            f"{format_prose_number(period)} {unit or (time_unit and f'{time_unit}s') or ''}"
        )
        name = next(names, f"a cycle in {cycle.input.name} (period {period_text.strip()})")
        if self.is_odds:
            return name
        if self.is_relative:
            return f"{name} of ±{format_approximately(100 * math.tanh(cycle.amplitude.mean))}%"
        return f"{name} of ±{format_approximately(cycle.amplitude.mean)}{self.unit}"

    def _describe_slope(self, effect: InputEffect, slope: Estimate) -> Clause:
        item, verb = effect.input, VERBS[slope.sign]
        if item.logged and self.is_relative:
            exponent, interval = format_estimate(slope)
            verb = "grows" if slope.sign > 0 else verb
            return Clause(verb, f"as {_format_log_argument(item)}^{exponent} ({interval})")
        step, length = choose_step(effect)
        change = slope.multiply_by(length)
        if self.is_odds:
            ratio, interval = format_estimate(_exponentiate_estimate(change))
            step = step.removesuffix(f" of {item.name}")
            return Clause(verb, f"with {item.name} (odds ratio {ratio} per {step}, {interval})")
        amount, interval = self._format_amount(change)
        return Clause(verb, f"by {amount} per {step} ({interval})")

    def _format_amount(self, change: Estimate) -> tuple[str, str]:
        """Format the magnitude of a credible `change`, and its interval."""
        if not self.is_relative:
            return format_estimate(change.multiply_by(change.sign), self.unit)
        if abs(change.mean) > MAX_PERCENT_LOG_RATIO:
            factor, interval = format_estimate(
                _exponentiate_estimate(change.multiply_by(change.sign))
            )
            return f"a factor of {factor}", interval
        ratio = _exponentiate_estimate(change)
        fraction = Estimate(ratio.mean - 1, ratio.low - 1, ratio.high - 1)
        return format_estimate(fraction.multiply_by(100 * change.sign), "%")

    def _describe_levels(self, effect: InputEffect, with_numbers: bool) -> Clause | None:
        item, change = effect.input, effect.extreme
        if effect.direction:
            return Clause(VERBS[effect.direction], f"with {item.name}")
        if change.difference.sign <= 0:
            return None
        low, high = (format_position(item, value, 0) for value in (change.start, change.end))
        if not with_numbers and len(item.levels) > 2:
            return Clause("differs", f"by {item.name}")
        comparison = f"where {item.name} is {high}" + f" than {low}" * (len(item.levels) > 2)
        if not with_numbers:
            return Clause("is higher", comparison)
        if self.is_odds:
            ratio, interval = format_estimate(_exponentiate_estimate(change.difference))
            return Clause("is higher", f"{comparison} (odds ratio {ratio}, {interval})")
        amount, interval = self._format_amount(change.difference)
        return Clause("is higher", f"by {amount} ({interval}) {comparison}")

    def _describe_curve(self, effect: InputEffect, with_numbers: bool) -> Clause | None:
        item, overall = effect.input, effect.overall
        span, segments = overall.end - overall.start, _trim_uncertain_ends(effect.segments)
        signs = [segment.difference.sign for segment in segments]
        if len(signs) > 1 and all(signs):
            texts = [
                f"to a {'peak' if sign > 0 else 'minimum'} near {format_position(item, end, span)}"
                for sign, end in zip(
                    signs, (segment.end for segment in segments[:-1]), strict=False
                )
            ]
            middle = f", {VERBS[signs[1]]} {texts[1]}" if len(texts) > 1 else ""
            text = f"with {item.name} {texts[0]}{middle} and then {VERBS[signs[-1]]}"
            return Clause(VERBS[signs[0]], text, is_compound=True)
        if len(signs) == 1:
            (segment,), limits = segments, ""
            end = effect.plateau_start if segment.start == overall.start else None
            if segment.start > overall.start:
                limits += f" from about {format_position(item, segment.start, span)}"
            if end is not None or segment.end < overall.end:
                end = segment.end if end is None else end
                limits += f" until about {format_position(item, end, span)}"
            if limits:
                return Clause(VERBS[signs[0]], f"with {item.name}{limits}")
        sign = overall.difference.sign
        if (
            sign
            and abs(overall.difference.mean) >= MIN_TREND_SHARE * effect.extreme.difference.mean
        ):
            time_unit = find_time_unit(item, overall.start, overall.end)
            if time_unit and with_numbers and not (self.is_odds or item.logged):
                rate = overall.difference.mean * time_unit[1] / span
                amount = (
                    f"{format_approximately(100 * abs(math.expm1(min(rate, 700))))}%"
                    if self.is_relative
                    else f"{format_approximately(abs(rate))}{self.unit}"
                )
                return Clause(VERBS[sign], f"by {amount} per {time_unit[0]} on average")
            text = f"with {item.name}" + " overall" * (len(signs) != 1)
            if with_numbers and not self.is_odds:
                amount, interval = self._format_amount(overall.difference)
                ends = (format_position(item, end, span) for end in (overall.start, overall.end))
                text += f", by {amount} ({interval}) between {' and '.join(ends)}"
            return Clause(VERBS[sign], text)
        is_credible = effect.extreme.difference.sign > 0
        return Clause("varies", f"with {item.name}") if is_credible else None

    def _describe_class_effect(self, effect: InputEffect, first: str, second: str) -> Clause | None:
        item = effect.input
        if effect.extreme.difference.sign <= 0:
            return None
        if item.levels or len(effect.segments) != 1 or effect.overall.difference.sign <= 0:
            return Clause("varies", f"with {item.name}")
        return Clause(
            "varies", f"with {item.name} (higher values favour “{second}” over “{first}”)"
        )


def _exponentiate_estimate(estimate: Estimate) -> Estimate:
    values = estimate.mean, estimate.low, estimate.high
    return Estimate(*(math.exp(min(value, 700)) for value in values))


def _trim_uncertain_ends(segments: Sequence[Change]) -> Sequence[Change]:
    credible = [index for index, segment in enumerate(segments) if segment.difference.sign]
    return segments[credible[0] : credible[-1] + 1] if credible else ()
