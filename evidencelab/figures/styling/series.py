"""The parts of a figure that a style can address: its axes, series and elements."""

from collections.abc import Iterator
from dataclasses import dataclass

from evidencelab.figures.elements import (
    Axis,
    Band,
    Bars,
    Colour,
    Figure,
    HeatMap,
    Line,
    Mark,
    Marker,
    Matrix,
    Panel,
    Points,
    Span,
)
from evidencelab.study.figure_style import Element

ELEMENT_MARKS: dict[Element, tuple[type[Mark], ...]] = {"points": (Points,), "bands": (Band, Span)}
_UNLABELLED_SERIES: dict[type[Mark], str] = {Line: "Line", Points: "Points", Bars: "Bars"}


@dataclass(frozen=True)
class StyledAxis:
    """A numeric `axis` in the `direction` "x" or "y"; `can_rescale` if it may be log or linear."""

    direction: str
    axis: Axis
    can_rescale: bool


def get_style_key(figure: Figure) -> str:
    """Return the key of `figure` in `RunStyle.figures`, which is also its registry name."""
    return figure.name.replace("-", "_")


def get_axes(figure: Figure) -> list[tuple[Axis, Axis]]:
    return [(panel.x, panel.y) for panel in figure.panels]


def can_rescale(panel: Panel, axis: Axis) -> bool:
    """An image's cells are uniform on the default scale, and dates and categories have no other."""
    has_image = any(isinstance(mark, HeatMap | Matrix) for mark in panel.marks)
    return not (has_image or axis.categories or axis.scale in ("date", "percent"))


def list_axes(figure: Figure) -> dict[str, StyledAxis]:
    """Map each distinct label of a numeric axis to that axis, x axes first."""
    axes: dict[str, StyledAxis] = {}
    for direction in "xy":
        for panel in figure.panels:
            axis: Axis = getattr(panel, direction)
            if not (panel.message or axis.categories):
                axes.setdefault(axis.label, StyledAxis(direction, axis, can_rescale(panel, axis)))
    return axes


def list_elements(figure: Figure) -> list[Element]:
    """List the elements that `figure` has, and so can hide."""
    marks = [mark for panel in figure.panels for mark in panel.marks]
    present = [
        name for name, types in ELEMENT_MARKS.items() if any(isinstance(m, types) for m in marks)
    ]
    return [*present, "legend", "grid"] if any(mark.label for mark in marks) else [*present, "grid"]


def list_series(figure: Figure) -> dict[str, Colour]:
    """Map a name to each colour of `figure`: a legend label, a bar's category or a type of mark."""
    names: dict[Colour, str] = {}
    for _, name, colour in sorted(_iter_series_names(figure), key=lambda item: item[0]):
        if name and name not in names.values():
            names.setdefault(colour, name)
    return {name: colour for colour, name in names.items()}


def _iter_series_names(figure: Figure) -> Iterator[tuple[int, str, Colour]]:
    """Yield (priority, name, colour); the lowest priority number names a colour."""
    for panel in figure.panels:
        for mark in panel.exported_marks:
            if isinstance(mark, Bars) and mark.colours:
                categories = (panel.y if mark.horizontal else panel.x).categories
                for position, colour in zip(mark.positions, mark.colours, strict=True):
                    if 0 <= (index := round(position)) < len(categories):
                        yield 1, categories[index], colour
            elif isinstance(mark, Points) and mark.colour == "data":
                yield 0, "Points", mark.colour
            elif not isinstance(mark, HeatMap | Marker):
                is_solid = isinstance(mark, Line) and mark.stroke in ("solid", "thin")
                yield 1 if is_solid else 3 if isinstance(mark, Band) else 2, mark.label, mark.colour
                yield 4, _UNLABELLED_SERIES.get(type(mark), ""), mark.colour
