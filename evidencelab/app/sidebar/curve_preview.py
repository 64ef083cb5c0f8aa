"""The model editor's preview job. This module does not import Qt."""

from copy import replace
from dataclasses import dataclass

from evidencelab.data.table import Table
from evidencelab.errors import InputError
from evidencelab.figures.elements import Figure, build_message_figure
from evidencelab.study.settings import Settings

MAX_PREVIEW_SECONDS = 5.0
MAX_EQUATIONS = 3


@dataclass(frozen=True, eq=False)
class CurvePreview:
    figure: Figure
    equations: tuple[str, ...] = ()
    warning: str = ""


def build_curve_preview(table: Table, settings: Settings, spec: str) -> CurvePreview:
    """Fit `spec` alone and plot it. Raises InputError if it cannot be fitted to `table`."""
    from evidencelab.figures.builders.fit import Layers, build_fit_figure
    from evidencelab.study.analyses.curves.parameters import summarise_curve
    from evidencelab.study.compare import compare_models
    from evidencelab.study.editing.updates import set_models
    from evidencelab.study.fitting import build_model
    from evidencelab.study.preparation import prepare_study

    settings = replace(set_models(settings, [spec]), priors={})
    if build_model(prepare_study(table, settings), spec)[1] > MAX_PREVIEW_SECONDS:
        message = "This model is too slow to preview on these data; add it to see its fit."
        return CurvePreview(build_message_figure("preview", message))
    run = compare_models(table, settings)
    if reason := run.result.failures.get(spec):
        raise InputError(reason)
    layers = Layers(observation_band=False, posterior_draws=False)
    figure, summary = build_fit_figure(run, spec, layers=layers), summarise_curve(run, spec)
    equations = summary.equations[:MAX_EQUATIONS]
    return CurvePreview(replace(figure, title=""), equations, summary.warning)
