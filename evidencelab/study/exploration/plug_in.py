"""The plug-in fit that follows the sliders, for any inference engine."""

from dataclasses import dataclass
from typing import Protocol

from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.protocols import Progress
from evidencelab.study.exploration.coordinates import Values, require_explorable_model
from evidencelab.study.exploration.curves import PlotData, PlotModel, build_varied_rows
from evidencelab.study.exploration.evaluators import compute_score
from evidencelab.study.exploration.ratio_table import MAX_ROWS, PlugInFit, build_ratio_table
from evidencelab.study.run import Run

MAX_CURVE_ROWS = 20_000


class PlugInTable(Protocol):
    """Plug-in fits for a set of hyperparameter values, which need no further solve."""

    @property
    def plot_data(self) -> PlotData: ...

    def covers_values(self, values: Values) -> bool: ...

    def evaluate_at(self, values: Values) -> PlugInFit:
        """Requires `covers_values(values)`."""


@dataclass(frozen=True, eq=False)
class SinglePointTable:
    plot_data: PlotData
    values: Values
    fit: PlugInFit

    def covers_values(self, values: Values) -> bool:
        return values == self.values

    def evaluate_at(self, values: Values) -> PlugInFit:
        return self.fit


def build_plug_in_table(
    run: Run, model: str | None, values: Values, wide: bool, progress: Progress | None = None
) -> PlugInTable:
    """Tabulate the fit at `values`; `wide` adds every σ_w and σ_y if there is a closed form."""
    require_explorable_model(run, model)
    bound_model = run.get_engine(model).model
    if bound_model.has_closed_form and not bound_model.spec.engine:
        return build_ratio_table(run, model, values, wide, progress)
    with limit_blas_threads():
        score = compute_score(run, model, values)
    subject = PlotModel(run, model, values)
    plot_data = subject.build_plot_data(
        MAX_CURVE_ROWS if subject.input else MAX_ROWS, subject.input
    )
    if not subject.input:
        fit = PlugInFit(None, subject.predict_means(plot_data.x), score)
        return SinglePointTable(plot_data, values, fit)
    x = build_varied_rows(subject.design, {subject.input: plot_data.grid})
    curve = subject.predict_curve(x)
    fit = PlugInFit(curve, plot_data.interpolate_curve(curve.mean), score, subject.predict_noise(x))
    return SinglePointTable(plot_data, values, fit)
