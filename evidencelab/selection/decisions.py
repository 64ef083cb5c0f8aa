"""Interpretation of Bayes factors, and loss functions for choosing a model."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from evidencelab.errors import InputError
from evidencelab.formatting import format_fixed, format_number

TIE_FACTOR = 3.0
TIE_ERRORS = 3.0
STRENGTHS = ((150.0, "very strong"), (20.0, "strong"), (TIE_FACTOR, "moderate"))
"""The bands of Kass and Raftery (1995)."""
TOO_CLOSE = "too close to call"
COST_PER_INPUT = 0.001


def is_tie(log_factor: float, error: float = 0.0) -> bool:
    """Return whether `log_factor` is indecisive, given its Monte Carlo standard `error`."""
    return abs(log_factor) <= max(math.log(TIE_FACTOR), TIE_ERRORS * error)


def describe_strength(log_factor: float, error: float = 0.0) -> str:
    """Return the label for the magnitude of the log Bayes factor `log_factor`."""
    if is_tie(log_factor, error):
        return TOO_CLOSE
    return next(label for threshold, label in STRENGTHS if abs(log_factor) > math.log(threshold))


def format_bayes_factor(log_factor: float) -> str:
    """Format exp(`log_factor`), even if it would overflow a float."""
    exponent = log_factor / math.log(10)
    if abs(exponent) < 4:
        return format_number(10**exponent, 2)
    mantissa, _, carry = f"{10 ** (exponent % 1):.1e}".partition("e")
    return f"{mantissa}e{format_fixed(math.floor(exponent) + int(carry), 0).replace(',', '')}"


def validate_cost(cost: float) -> float:
    if not 0 <= cost < math.inf:
        raise InputError(f"The cost per input must be zero or more, not {cost:g}.")
    return cost


@dataclass(frozen=True)
class Option:
    """A candidate model in a decision.

    `distance` is its mean squared distance from the model average's prediction, as a fraction of
    the target's variance.
    """

    probability: float
    distance: float
    input_count: int


@dataclass(frozen=True)
class Loss:
    """`compute_expected_loss` takes an option and the cost per input. `aim` starts a sentence."""

    label: str
    description: str
    aim: str
    compute_expected_loss: Callable[[Option, float], float]


LOSSES = {
    "zero_one": Loss(
        "0–1 loss",
        "The chance that this is the wrong model.",
        "To name the right model",
        lambda option, cost: 1 - option.probability,
    ),
    "prediction": Loss(
        "Prediction loss",
        "The squared distance from the averaged prediction, as a share of the target's variance, "
        "plus the cost of each input used.",
        "To predict well with few inputs",
        lambda option, cost: option.distance + cost * option.input_count,
    ),
}
