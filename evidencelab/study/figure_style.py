"""The user's choices for a run's figures. They are saved with the run, outside its identity."""

from typing import Annotated, Literal

import msgspec

from evidencelab.study.revisions import add_revision, get_latest_revision
from evidencelab.study.run import AnalysisRecord, Run, register_analysis

type Element = Literal["points", "bands", "legend", "grid"]
type AxisScale = Literal["linear", "log"]
type HexColour = Annotated[str, msgspec.Meta(pattern=r"^#[0-9a-f]{6}\Z")]
type PanelLetter = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z]?\Z")]


class AxisStyle(msgspec.Struct, frozen=True, omit_defaults=True):
    """Overrides for one axis; None keeps the default. A date limit is in days since 1970."""

    low: float | None = msgspec.field(name="low", default=None)
    high: float | None = msgspec.field(name="high", default=None)
    scale: AxisScale | None = msgspec.field(name="scale", default=None)
    label: str | None = msgspec.field(name="label", default=None)


class FigureStyle(msgspec.Struct, frozen=True, omit_defaults=True):
    """Overrides for one figure.

    `axes` is keyed by default axis label and `colours` by series name, so that neither applies
    once the figure plots another quantity. `panel_letters` is the letter of the first panel.
    """

    hidden: tuple[Element, ...] = msgspec.field(name="hidden", default=())
    axes: dict[str, AxisStyle] = msgspec.field(name="axes", default_factory=dict)
    colours: dict[str, HexColour] = msgspec.field(name="colours", default_factory=dict)
    title: str | None = msgspec.field(name="title", default=None)
    panel_letters: PanelLetter = msgspec.field(name="panel_letters", default="")


class RunStyle(msgspec.Struct, frozen=True, omit_defaults=True):
    """`figures` by name, and what they all share: a `font` family and `model_names` by spec."""

    figures: dict[str, FigureStyle] = msgspec.field(name="figures", default_factory=dict)
    font: str = msgspec.field(name="font", default="")
    model_names: dict[str, str] = msgspec.field(name="model_names", default_factory=dict)


@register_analysis(key="figure_style")
def record_run_style(run: Run, revision: int, style: RunStyle) -> RunStyle:
    return style


def get_run_style(run: Run) -> RunStyle:
    return get_latest_revision(run, record_run_style) or RunStyle()


def set_run_style(run: Run, style: RunStyle) -> dict[str, AnalysisRecord]:
    """Make `style` the style of `run`; return the added records, for saving to a history."""
    return {} if style == get_run_style(run) else add_revision(run, record_run_style, style)


def get_model_name(run: Run, spec: str | None) -> str:
    """Return the user's name for the model `spec`, or else its title."""
    model = run.result.get_model(spec)
    return get_run_style(run).model_names.get(model.spec, model.title)
