"""The axis of a fit with a curve for each level, or of a named curve or a formula."""

from copy import replace
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.formulas.expression import list_nodes
from evidencelab.data.input_encoding import Input
from evidencelab.data.table import Kind
from evidencelab.data.target_type import TargetType
from evidencelab.models.curves.options import CurveOptions
from evidencelab.models.spec import parse_spec
from evidencelab.models.terms.curve import get_curve_options, is_curve_term
from evidencelab.study.exploration.curves import PlotData, PlotModel
from evidencelab.study.result import ModelResult, StudySetup

MIN_SIGMOID_RATIO, MIN_LOG_AXIS_RATIO = 30, 500
"""The least ratio of the extreme doses for a log axis: of a curve in log dose, and of any other."""
ZERO_DOSE_FACTOR = 0.1
MAX_PLOTTED_LEVELS = 8
"""For a category that is not the `by=` column of a curve."""


@dataclass(frozen=True)
class CurveAxis:
    """The numeric `input` of a curve, and the category `by` if each level has its own curve.

    On a logarithmic axis, a dose of 0 is drawn at `zero_position`.
    """

    input: Input
    by: Input | None
    low: float
    is_logarithmic: bool = False
    zero_position: float | None = None

    def adapt_grid(self, plot_data: PlotData) -> PlotData:
        """Space the grid as the axis is spaced, and keep it inside the curve's domain."""
        grid = plot_data.grid
        if self.is_logarithmic:
            grid = np.geomspace(self.zero_position or self.low, grid[-1], len(grid))
        elif self.low >= 0 >= grid[0]:
            grid = np.linspace(self.low, grid[-1], len(grid))
        return replace(plot_data, grid=grid)

    def position_doses(self, doses: Floats) -> Floats:
        return np.where(doses == 0, self.zero_position or 0.0, doses)


def list_curve_options(fit: ModelResult) -> list[CurveOptions]:
    terms = parse_spec(fit.spec).terms
    return [get_curve_options(term) for term in terms if is_curve_term(term)]


def get_by_names(fit: ModelResult) -> list[str]:
    return [options.by for options in list_curve_options(fit) if options.by]


def _list_ungrouped_inputs(setup: StudySetup, fit: ModelResult) -> list[Input]:
    """List the inputs of `fit` other than groups without a curve each, numeric ones first."""
    by_names = get_by_names(fit)
    inputs = (
        item
        for item in setup.inputs
        if item.name in fit.inputs and (not item.is_group or item.name in by_names)
    )
    return sorted(inputs, key=lambda item: bool(item.levels))


def is_plotted_by_level(setup: StudySetup, fit: ModelResult) -> bool:
    """Whether `fit` has one numeric input and one category, which has few levels or is `by=`."""
    inputs = _list_ungrouped_inputs(setup, fit)
    if [bool(item.levels) for item in inputs] != [False, True]:
        return False
    return inputs[1].name in get_by_names(fit) or (
        len(inputs[1].levels) <= MAX_PLOTTED_LEVELS and setup.target_type is not TargetType.CATEGORY
    )


def choose_curve_axis(subject: PlotModel) -> CurveAxis | None:
    """Return the axis, or None unless `subject` has one numeric input, and a curve or levels."""
    fit, design, setup = subject.fits[0], subject.design, subject.run.result.setup
    all_options, has_levels = list_curve_options(fit), is_plotted_by_level(setup, fit)
    inputs = _list_ungrouped_inputs(setup, fit)
    if subject.is_average or not (has_levels or (all_options and len(inputs) == 1)):
        return None
    x = design.get_input_values(inputs[0].name)
    x = np.exp(x) if inputs[0].logged else x
    axis = CurveAxis(inputs[0], inputs[1] if has_levels else None, float(x.min()))
    if not all_options:
        return replace(axis, input=next(item for item in subject.inputs if not item.levels))
    if axis.low < 0 or axis.input.kind is Kind.DATE or axis.input.logged:
        return axis
    curve, doses = all_options[0].curve, x[x > 0]
    is_sigmoid = curve is not None and "hill" in curve.priors
    is_logged = axis.input.name in parse_spec(fit.spec).logged_inputs or any(
        node.operator in ("log", "log10")
        for node in list_nodes([all_options[0].formula.expression])
    )
    min_ratio = MIN_SIGMOID_RATIO if is_sigmoid or is_logged else MIN_LOG_AXIS_RATIO
    # Evenly spaced values from near 0 also have a large ratio, but suit a linear axis.
    is_dilution_series = np.median(doses) < doses.max() / 4
    if not (is_dilution_series and doses.max() >= min_ratio * doses.min()):
        return axis
    zero_position = None if axis.low else ZERO_DOSE_FACTOR * float(doses.min())
    return replace(axis, is_logarithmic=True, zero_position=zero_position)
