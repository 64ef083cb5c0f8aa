"""The registry of named curves: formulas in `x`, with unit-free priors for their shapes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from evidencelab.models.curves.priors import (
    InputSummary,
    IntervalPrior,
    Prior,
    create_log_normal_prior,
    create_normal_prior,
)

type PriorFactory = Callable[[InputSummary], Prior]


@dataclass(frozen=True, eq=False)
class NamedCurve:
    """`formula` and `derived` may use `x0`, which is `InputSummary.origin`.

    `amplitudes` enter linearly. The first is positive for a positive target, which target=log
    relies on. `slopes` are the amplitudes whose unit is the target's over the input's.
    `exchangeable` lists groups of parameters that can be swapped without changing the curve; they
    are reported in descending order of their first members. `example` has a value for every
    parameter, in the order of reporting, which gives a typical shape on 0 ≤ x ≤ 1.
    """

    name: str
    title: str
    summary: str
    formula: str
    amplitudes: tuple[str, ...]
    priors: dict[str, PriorFactory]
    example: dict[str, float]
    derived: dict[str, str] = field(default_factory=dict)
    needs_nonnegative_input: bool = False
    slopes: tuple[str, ...] = ()
    exchangeable: tuple[tuple[str, ...], ...] = ()


def _create_dose_prior(x: InputSummary) -> Prior:
    logs = np.log(x.values[x.values > 0])
    return create_log_normal_prior(math.exp(logs.mean()), max(1.5, float(logs.std())))


def _create_slope_prior(x: InputSummary) -> Prior:
    return create_log_normal_prior(1.0, 0.8)


def _create_exponent_prior(x: InputSummary) -> Prior:
    """A negative power of 0 is infinite, so an input of 0 needs a positive exponent."""
    return create_normal_prior(0.0, 2.5) if x.low > 0 else create_log_normal_prior(1.0, 1.0)


def _create_growth_prior(x: InputSummary) -> Prior:
    return create_log_normal_prior(1.5 / x.span, 1.25)


def _create_decay_prior(x: InputSummary) -> Prior:
    return create_log_normal_prior(3 / x.span, 2.0)


def _create_steepness_prior(x: InputSummary) -> Prior:
    return create_log_normal_prior(8 / x.span, 1.25)


def _create_midpoint_prior(x: InputSummary) -> Prior:
    return create_normal_prior(x.low + x.span / 2, x.span / 2)


def _create_location_prior(x: InputSummary) -> Prior:
    return IntervalPrior(x.low, x.high)


def _create_width_prior(x: InputSummary) -> Prior:
    return create_log_normal_prior(
        x.span / 10, 1.5, minimum=float(np.diff(x.distinct_values).min()) / 4
    )


def _create_period_prior(x: InputSummary) -> Prior:
    """A period below twice the spacing is an alias of a longer one."""
    return IntervalPrior(2 * x.spacing, 4 * x.span, is_logarithmic=True)


_CURVES = (
    NamedCurve(
        "michaelis_menten",
        "Michaelis–Menten",
        "Rises from 0 and saturates at Vmax; half of that is reached at K.",
        "Vmax*x/(K + x)",
        ("Vmax",),
        {"K": _create_dose_prior},
        {"Vmax": 1, "K": 0.15},
        needs_nonnegative_input=True,
    ),
    NamedCurve(
        "hill",
        "Hill",
        "Saturates at Vmax with cooperativity: sigmoid if the Hill slope is above 1.",
        "Vmax/(1 + (K/x)^hill)",
        ("Vmax",),
        {"K": _create_dose_prior, "hill": _create_slope_prior},
        {"Vmax": 1, "K": 0.35, "hill": 3},
        needs_nonnegative_input=True,
    ),
    NamedCurve(
        "logistic4",
        "Four-parameter logistic",
        "A dose–response curve from bottom, at a dose of 0, to top; halfway at ec50.",
        "bottom + (top - bottom)/(1 + (ec50/x)^hill)",
        ("top", "bottom"),
        {"ec50": _create_dose_prior, "hill": _create_slope_prior},
        {"bottom": 0.2, "top": 1, "ec50": 0.45, "hill": 5},
        needs_nonnegative_input=True,
    ),
    NamedCurve(
        "logistic5",
        "Five-parameter logistic",
        "An asymmetric dose–response curve from bottom to top; halfway at ec50.",
        "bottom + (top - bottom)/(1 + (2^(1/asymmetry) - 1)*(ec50/x)^hill)^asymmetry",
        ("top", "bottom"),
        {"ec50": _create_dose_prior, "hill": _create_slope_prior, "asymmetry": _create_slope_prior},
        {"bottom": 0.2, "top": 1, "ec50": 0.45, "hill": 12, "asymmetry": 0.2},
        needs_nonnegative_input=True,
    ),
    NamedCurve(
        "exp_growth",
        "Exponential growth",
        "Grows by a constant factor in each unit of the input.",
        "initial*exp(rate*(x - x0))",
        ("initial",),
        {"rate": _create_growth_prior},
        {"initial": 0.05, "rate": 3},
        {"doubling_time": "log(2)/rate"},
    ),
    NamedCurve(
        "exp_decay",
        "Exponential decay",
        "Approaches a plateau, from above or below, with a constant half-life.",
        "plateau + (initial - plateau)*exp(-rate*(x - x0))",
        ("initial", "plateau"),
        {"rate": _create_decay_prior},
        {"initial": 1, "plateau": 0.15, "rate": 4},
        {"half_life": "log(2)/rate"},
    ),
    NamedCurve(
        "biexponential",
        "Two exponentials",
        "Approaches a plateau in a fast phase and a slow phase.",
        "plateau + amplitude1*exp(-rate1*(x - x0)) + amplitude2*exp(-rate2*(x - x0))",
        ("amplitude2", "amplitude1", "plateau"),
        {"rate1": _create_decay_prior, "rate2": _create_decay_prior},
        {"plateau": 0, "amplitude1": 0.5, "rate1": 25, "amplitude2": 0.5, "rate2": 1.5},
        {"half_life1": "log(2)/rate1", "half_life2": "log(2)/rate2"},
        exchangeable=(("rate1", "amplitude1"), ("rate2", "amplitude2")),
    ),
    NamedCurve(
        "power",
        "Power law",
        "Proportional to a power of the input: a straight line on log axes.",
        "scale*x^exponent",
        ("scale",),
        {"exponent": _create_exponent_prior},
        {"scale": 1, "exponent": 0.5},
        needs_nonnegative_input=True,
    ),
    NamedCurve(
        "logistic_growth",
        "Logistic growth",
        "Grows exponentially, then levels off at a capacity; symmetric about its midpoint.",
        "capacity/(1 + exp(-rate*(x - midpoint)))",
        ("capacity",),
        {"rate": _create_steepness_prior, "midpoint": _create_midpoint_prior},
        {"capacity": 1, "rate": 11, "midpoint": 0.5},
        {"doubling_time": "log(2)/rate"},
    ),
    NamedCurve(
        "gompertz",
        "Gompertz growth",
        "Levels off at a capacity, and grows fastest at 37% of it.",
        "capacity*exp(-exp(-rate*(x - inflection)))",
        ("capacity",),
        {"rate": _create_steepness_prior, "inflection": _create_midpoint_prior},
        {"capacity": 1, "rate": 7, "inflection": 0.3},
        {"max_slope": "capacity*rate/exp(1)"},
    ),
    NamedCurve(
        "gaussian_peak",
        "Gaussian peak",
        "A bell-shaped peak or dip on a baseline; width is its standard deviation.",
        "baseline + height*exp(-0.5*((x - centre)/width)^2)",
        ("baseline", "height"),
        {"centre": _create_location_prior, "width": _create_width_prior},
        {"baseline": 0.1, "height": 0.9, "centre": 0.5, "width": 0.12},
        {"fwhm": "sqrt(8*log(2))*width", "area": "sqrt(2*pi)*height*width"},
    ),
    NamedCurve(
        "lorentzian_peak",
        "Lorentzian peak",
        "A peak or dip with long tails on a baseline; width is its half-width at half height.",
        "baseline + height/(1 + ((x - centre)/width)^2)",
        ("baseline", "height"),
        {"centre": _create_location_prior, "width": _create_width_prior},
        {"baseline": 0.1, "height": 0.9, "centre": 0.5, "width": 0.07},
        {"fwhm": "2*width", "area": "pi*height*width"},
    ),
    NamedCurve(
        "sine",
        "Sine wave",
        "Oscillates about a baseline with an unknown period and phase.",
        "baseline + sine*sin(2*pi*(x - x0)/period) + cosine*cos(2*pi*(x - x0)/period)",
        ("baseline", "sine", "cosine"),
        {"period": _create_period_prior},
        {"baseline": 0.5, "sine": 0.4, "cosine": 0.1, "period": 0.4},
        {"amplitude": "sqrt(sine^2 + cosine^2)", "phase": "atan2(cosine, sine)"},
    ),
    NamedCurve(
        "step",
        "Step",
        "A change in level at an unknown point.",
        "before + (after - before)*heaviside(x - change)",
        ("before", "after"),
        {"change": _create_location_prior},
        {"before": 0.2, "after": 0.8, "change": 0.5},
        {"jump": "after - before"},
    ),
    NamedCurve(
        "hinge",
        "Hinge",
        "A change in slope at an unknown point, where the value is level.",
        "level + slope_before*min(x - change, 0) + slope_after*max(x - change, 0)",
        ("level", "slope_before", "slope_after"),
        {"change": _create_location_prior},
        {"level": 0.25, "slope_before": 0.1, "slope_after": 1.5, "change": 0.5},
        {"slope_change": "slope_after - slope_before"},
        slopes=("slope_before", "slope_after"),
    ),
)
NAMED_CURVES = {curve.name: curve for curve in _CURVES}
