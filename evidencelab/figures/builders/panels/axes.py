"""Axes for a study's columns and a model's hyperparameters."""

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.input_encoding import Input
from evidencelab.data.table import Kind
from evidencelab.data.target_type import TargetType
from evidencelab.figures.elements import Axis
from evidencelab.inference.results import Hyperparameter
from evidencelab.study.exploration.scales import Scale
from evidencelab.study.result import StudySetup

MAX_INTEGER_TICK_RANGE = 10
LOG_AXIS_MIN_RATIO = 5
LATENT_UNITS = {
    TargetType.BINARY: "log odds",
    TargetType.CATEGORY: "log odds",
    TargetType.COUNT: "log units",
}


def append_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def build_input_axis(input_column: Input, input_values: Floats | None = None) -> Axis:
    """Build an input's axis, with integer ticks if `input_values` are integers in a short range."""
    if input_column.levels:
        return Axis(input_column.name, categories=input_column.levels)
    if input_column.kind is Kind.DATE:
        return Axis(input_column.name, "date")
    is_integer = (
        input_values is not None
        and np.ptp(input_values) < MAX_INTEGER_TICK_RANGE
        and not (input_values % 1).any()
    )
    label = append_unit(input_column.name, input_column.unit)
    return Axis(label, "log" if input_column.logged else "count" if is_integer else "linear")


def format_target_label(setup: StudySetup) -> str:
    return append_unit(setup.target, setup.target_unit)


def build_target_axis(label: str, y: Floats, log_target: bool) -> Axis:
    """Build the target's axis: logarithmic if `log_target` and max(y) / min(y) is large."""
    return Axis(
        label, "log" if log_target and 0 < LOG_AXIS_MIN_RATIO * y.min() < y.max() else "linear"
    )


def get_hyperparameter_unit(setup: StudySetup, hyperparameter: Hyperparameter) -> str:
    if hyperparameter.name == "sigma_w" and (unit := LATENT_UNITS.get(setup.target_type)):
        return unit
    return hyperparameter.unit or (
        setup.target_unit if hyperparameter.name in ("sigma_w", "sigma_y") else ""
    )


def build_hyperparameter_axis(setup: StudySetup, hyperparameter: Hyperparameter) -> Axis:
    unit = get_hyperparameter_unit(setup, hyperparameter)
    if Scale.from_parameter(hyperparameter).is_linear:
        return Axis(hyperparameter.label)
    if unit and hyperparameter.label.endswith(")"):
        return Axis(f"{hyperparameter.label}, {unit}", "log")
    return Axis(append_unit(hyperparameter.label, unit), "log")


def choose_column_count(panel_count: int) -> int:
    """Choose the number of grid columns for `panel_count` panels on a landscape page."""
    return (
        panel_count if panel_count <= 3 else 2 if panel_count == 4 else 3 if panel_count <= 6 else 4
    )
