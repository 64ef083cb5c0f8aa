"""The figure model: immutable data that both the screen and the file renderer draw.

    Figure("fit", title="Yield against dose", share_x=True, panels=(
        Panel((Band(grid, low, high, colour=2, label="95% of new observations"),
               Points(x, y, rows=rows),
               Line(grid, mean, colour=2, label="Mean")),
              x=Axis("dose"), y=Axis("yield"), height=3),
        Panel((Rule(y=0), Points(x, residuals, rows=rows)), x=Axis("dose"), y=Axis("Residual")),
    ))

- Coordinates are in the data's own units, on log axes too. Dates are days since 1970-01-01.
  Categories are at 0, 1, 2, … Non-finite values, and values ≤ 0 on a log axis, are skipped.
- Marks are drawn in order. Each distinct `label` appears once in the figure's legend.
- All text is plain. Only the tokens σ_w and σ_y are special: they get true subscripts.
- Unless an axis has `limits`, the view includes every mark except those with `sets_view=False`.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from evidencelab.arrays import Floats, Integers

type Role = Literal["ink", "data", "muted", "accent", "good", "warning", "bad"]
type Colour = Role | int | str
"""A role, a model's index in the palette, or a user's #rrggbb. The palette resolves it."""

type Stroke = Literal["solid", "thick", "dashed", "dotted", "thin", "faint"]
type Shape = Literal[
    "circle", "ring", "diamond", "square", "triangle", "triangle_down", "cross", "star"
]
type Limits = tuple[float, float]

ROW_OVERFLOW = 0.25
"""The width, in columns, by which a row's panels may be compressed to fit."""


@dataclass(frozen=True)
class Axis:
    """The x or y axis of a panel.

    `scale` selects the ticks: "count" has integers only and "percent" shows 0.5 as 50%.
    `categories` labels the positions 0, 1, 2, …, which on a y axis run from top to bottom.
    """

    label: str = ""
    scale: Literal["linear", "log", "date", "count", "percent"] = "linear"
    limits: Limits | None = None
    categories: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Mark:
    """Keyword-only fields of every mark. With `sets_view=False`, it does not affect axis limits.

    A `screen_only` mark, such as the excluded rows, is omitted from every export.
    """

    _: KW_ONLY
    label: str = ""
    colour: Colour = "accent"
    sets_view: bool = True
    screen_only: bool = False


@dataclass(frozen=True, eq=False)
class Points(Mark):
    """A scatter plot, drawn as a density image while more than 50,000 points are visible.

    `rows` holds each point's row index, which hover and selection require. `x_interval` and
    `y_interval` are the (low, high) bounds of error bars. `size` multiplies the default diameter,
    which decreases with point density.
    """

    x: Floats
    y: Floats
    _: KW_ONLY
    rows: Integers | None = None
    x_interval: tuple[Floats, Floats] | None = None
    y_interval: tuple[Floats, Floats] | None = None
    shape: Shape = "circle"
    size: float = 1.0
    colour: Colour = "data"


@dataclass(frozen=True, eq=False)
class Line(Mark):
    """A curve, broken at NaN. A `y` of shape (k, len(x)) is k curves, such as "faint" draws."""

    x: Floats
    y: Floats
    _: KW_ONLY
    stroke: Stroke = "solid"


@dataclass(frozen=True, eq=False)
class Band(Mark):
    """The area between two curves. Of two nested bands, make the inner one `strong`."""

    x: Floats
    low: Floats
    high: Floats
    _: KW_ONLY
    strong: bool = False


@dataclass(frozen=True, eq=False)
class Bars(Mark):
    """Bars from `base` to `values`, centred on `positions`, with `width` in axis units.

    `texts` and `colours` have one item per bar. To group bars, use several `Bars` with offset
    positions; to stack them, pass an array as `base`. A bar is clipped at the axis limits, and its
    text remains visible.
    """

    positions: Floats
    values: Floats
    _: KW_ONLY
    horizontal: bool = False
    base: float | Floats = 0.0
    width: float = 0.7
    texts: tuple[str, ...] = ()
    colours: tuple[Colour, ...] = ()
    pale: bool = False


@dataclass(frozen=True, eq=False)
class Rule(Mark):
    """A reference line across the panel: vertical at `x`, or horizontal at `y`."""

    _: KW_ONLY
    x: float | None = None
    y: float | None = None
    stroke: Stroke = "dashed"
    colour: Colour = "muted"


@dataclass(frozen=True, eq=False)
class Span(Mark):
    """A shaded range of `x` or of `y`, such as a credible interval. A bound may be infinite."""

    _: KW_ONLY
    x: Limits | None = None
    y: Limits | None = None
    colour: Colour = "muted"


@dataclass(frozen=True, eq=False)
class Marker(Mark):
    """A single point, such as the optimum, annotated with `text`.

    A non-empty `handle` makes it draggable on screen, and identifies it in the view's signals.
    """

    x: float
    y: float
    text: str = ""
    _: KW_ONLY
    shape: Shape = "diamond"
    handle: str = ""
    colour: Colour = "ink"


@dataclass(frozen=True, eq=False)
class HeatMap(Mark):
    """`values[j, i]` at (`x[i]`, `y[j]`), with a colour bar titled `label`. At most one per panel.

    `x` and `y` are increasing and uniform in axis coordinates (geometric on a log axis). `limits`
    is the range of the colour bar; a `diverging` bar is centred on zero. `contours` lists the
    contour levels.
    """

    x: Floats
    y: Floats
    values: Floats
    _: KW_ONLY
    limits: Limits | None = None
    contours: tuple[float, ...] = ()
    diverging: bool = False


@dataclass(frozen=True, eq=False)
class Region(Mark):
    """The shaded area in which `values[j, i]`, given at (`x[i]`, `y[j]`), is positive."""

    x: Floats
    y: Floats
    values: Floats


@dataclass(frozen=True, eq=False)
class Matrix(Mark):
    """A grid of cells, filled where `cells[j, i]` is non-zero, such as input inclusion by model.

    Row j is at y = j, so the y axis should be categorical. Column i is at x = i, or spans
    `edges[i]` to `edges[i + 1]`. Positive cells use `colour` and `label`; negative cells use
    `negative_colour` and `negative_label`.
    """

    cells: Floats
    _: KW_ONLY
    edges: Floats | None = None
    negative_colour: Colour = 1
    negative_label: str = ""


@dataclass(frozen=True, eq=False)
class Panel:
    """One pair of axes. A non-empty `message` replaces the plot and explains its absence.

    `height` is relative to the other rows of panels, and `width` is in the figure's columns.
    `notes` are phrases in a small font, shown above a panel that has no `title`. `letter` is
    shown in bold at its top left.
    """

    marks: tuple[Mark, ...] = ()
    x: Axis = Axis()
    y: Axis = Axis()
    title: str = ""
    height: float = 1.0
    message: str = ""
    width: float = 1.0
    notes: tuple[str, ...] = ()
    letter: str = ""

    @property
    def exported_marks(self) -> tuple[Mark, ...]:
        return tuple(mark for mark in self.marks if not mark.screen_only)


@dataclass(frozen=True, eq=False)
class Figure:
    """Panels in row-major order, in `columns` columns, or fewer in a narrow export.

    `name` ("fit", "ranking") is the default file name, and `caption` is offered on export. With
    `share_x`, the panels pan together and only the bottom panel of each column labels its x axis;
    `share_y` does the same for the y axis and the first column. `font` is a font family, or empty
    for the renderer's default.
    """

    name: str
    panels: tuple[Panel, ...]
    title: str = ""
    caption: str = ""
    columns: int = 1
    share_x: bool = False
    share_y: bool = False
    show_legend: bool = True
    show_grid: bool = True
    font: str = ""

    def arrange_rows(self) -> list[list[int]]:
        """List the panel indices of each row. Panels of unequal widths are balanced among rows."""
        rows = self._pack_rows(self.columns + ROW_OVERFLOW)
        if any(panel.width != 1 for panel in self.panels):
            for tenths in range(10 * self.columns + 2, 0, -1):
                if len(narrower_rows := self._pack_rows(tenths / 10)) > len(rows):
                    break
                rows = narrower_rows
        return rows

    def _pack_rows(self, row_width: float) -> list[list[int]]:
        rows: list[list[int]] = []
        free_width = 0.0
        for index, panel in enumerate(self.panels):
            if not rows or panel.width > free_width + 1e-9:
                rows.append([])
                free_width = row_width
            rows[-1].append(index)
            free_width -= panel.width
        return rows


def build_message_figure(name: str, message: str, title: str = "") -> Figure:
    """Build a placeholder figure whose `message` explains why there is no plot."""
    return Figure(name, (Panel(message=message),), title=title)
