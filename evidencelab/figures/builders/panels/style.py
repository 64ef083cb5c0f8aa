"""The layers, labels, axes and caption text that the fit figures share."""

from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.target_type import TargetType
from evidencelab.figures.builders.panels.axes import build_target_axis, format_target_label
from evidencelab.figures.elements import Axis, Colour
from evidencelab.models.spec import parse_spec
from evidencelab.study.averaging import AVERAGE, get_model_weights
from evidencelab.study.exploration.coordinates import Values
from evidencelab.study.exploration.curves import PlotData
from evidencelab.study.exploration.plot_target import PlotTarget
from evidencelab.study.result import Result


@dataclass(frozen=True)
class Layers:
    """The optional layers of a fit figure; the points and the mean are always drawn."""

    function_band: bool = True
    observation_band: bool = True
    posterior_draws: bool = False
    prior_draws: bool = False
    bases: bool = False
    residuals: bool = False
    other_models: bool = False
    true_curve: bool = True
    """Drawn only for a simulated example."""


DEFAULT_LAYERS = Layers()
PLUG_IN_NOTE = "This is the plug-in fit, which takes the hyperparameters as known."


@dataclass(frozen=True)
class ModelStyle:
    """The title, colour and caption text of a model or of the model average."""

    title: str
    colour: Colour
    log_target: bool
    target_name: str
    plot_target: PlotTarget
    rows_used: int
    plug_in: bool
    is_median: bool
    is_log_average: bool = False
    """Whether every averaged model is of the log target."""

    @staticmethod
    def from_result(
        result: Result, plot_target: PlotTarget, model: str | None, values: Values | None = None
    ) -> ModelStyle:
        target, row_count = format_target_label(result.setup), result.setup.rows_used
        if model == AVERAGE:
            log_flags = [parse_spec(spec).log_target for spec in get_model_weights(result)]
            return ModelStyle(
                "Model average",
                "accent",
                False,
                target,
                plot_target,
                row_count,
                False,
                any(log_flags),
            )
        fit = result.get_model(model)
        title = fit.title if values is None else f"{fit.title} (plug-in fit)"
        log_target = parse_spec(fit.spec).log_target
        plug_in = values is not None or fit.log_evidence is None
        return ModelStyle(
            title,
            result.get_colour_index(fit.spec),
            log_target,
            target,
            plot_target,
            row_count,
            plug_in,
            log_target,
        )

    @property
    def target(self) -> str:
        """The name of the plotted quantity."""
        name, size_column = self.target_name, self.plot_target.size_column
        if self.plot_target.levels:
            return f"P({self.positive_class if not self.plot_target.has_level_curves else name})"
        return f"{name} / {size_column}" if size_column else name

    @property
    def positive_class(self) -> str:
        """The event whose probability a binary model predicts."""
        if self.plot_target.size_column:
            return self.target_name
        return f"{self.target_name} = {self.plot_target.levels[1]}"

    @property
    def latent_label(self) -> str:
        """The name of the scale on which a model's terms add up."""
        match self.plot_target.target_type:
            case TargetType.BINARY:
                return f"Log odds of {self.positive_class}"
            case TargetType.CATEGORY:
                return "Log probability, centred over the classes"
        return f"log {self.target}" if self.log_target or self.is_multiplicative else self.target

    @property
    def is_multiplicative(self) -> bool:
        """Whether a residual is a ratio, rather than a difference."""
        return self.is_log_average or self.plot_target.target_type is TargetType.COUNT

    def compute_residuals(self, y: Floats, fitted_values: Floats) -> Floats:
        """Compute residuals on the scale of the noise; NaN for a `y` that has no logarithm."""
        return (
            np.log(np.where(y > 0, y, np.nan) / fitted_values)
            if self.log_target
            else y - fitted_values
        )

    @property
    def centre_label(self) -> str:
        return "Median" if self.is_median else "Mean"

    def build_axis(self, y: Floats, prefix: str = "") -> Axis:
        """Build the target's axis from `y`, its values in the fitted rows."""
        return build_target_axis(prefix + self.target, y, self.log_target)

    @property
    def hyperparameter_note(self) -> str:
        """The caption sentence that says whether the hyperparameters are integrated out."""
        if self.plug_in:
            return PLUG_IN_NOTE
        return "The hyperparameters are integrated out."

    def describe_sample(self, plot_data: PlotData) -> str:
        sample_size = len(plot_data.used_y)
        return (
            f"{sample_size:,} of {self.rows_used:,} rows, drawn at random"
            if plot_data.is_sampled
            else ""
        )
