"""The options of `evidencelab figure` that edit the style saved with a run."""

from typing import Annotated, Any

import typer


def _create_option(metavar: str, description: str, *names: str) -> Any:
    return typer.Option(
        *names, metavar=metavar, help=description, rich_help_panel="Style, saved with the run"
    )


Hide = Annotated[
    str | None, _create_option("LIST", "Any of points,bands,legend,grid; none shows them all.")
]
Limits = Annotated[tuple[str, str] | None, _create_option("LOW HIGH", "Numbers, dates or auto.")]
Scale = Annotated[str | None, _create_option("SCALE", "log or linear.")]
Text = Annotated[str | None, _create_option("TEXT", "Replaces the default.")]
Colours = Annotated[
    list[str] | None, _create_option("SERIES=COLOUR", "Such as Points=grey; repeat for each.")
]
PanelLetters = Annotated[str | None, _create_option("LETTER", "The first panel's letter.")]
Font = Annotated[str | None, _create_option("FAMILY", "The font of all the run's figures.")]
ModelNames = Annotated[
    list[str] | None, _create_option("SPEC=NAME", "A model's name in all figures; repeat for each.")
]
Reset = Annotated[bool, _create_option("", "First discard this figure's saved style.", "--reset")]


def parse_elements(text: str | None) -> list[str] | None:
    if text is None:
        return None
    return [name for name in map(str.strip, text.split(",")) if name not in ("", "none")]
