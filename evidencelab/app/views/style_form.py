"""The fields for one figure's elements, title, axes and colours."""

from functools import partial
from typing import Unpack

from PySide6.QtCore import QRegularExpression, Qt, Signal
from PySide6.QtGui import QColor, QIcon, QPixmap, QRegularExpressionValidator
from PySide6.QtWidgets import (
    QCheckBox,
    QColorDialog,
    QGridLayout,
    QLabel,
    QLineEdit,
    QMenu,
    QToolButton,
    QWidget,
)

from evidencelab.app.views.style_state import StyleState
from evidencelab.app.widgets.controls import (
    Label,
    create_horizontal_layout,
    create_vertical_layout,
    describe_widget,
    escape_mnemonics,
    spell_out_symbols,
)
from evidencelab.app.widgets.theme import get_theme
from evidencelab.errors import InputError
from evidencelab.figures.elements import Figure
from evidencelab.figures.palette import LIGHT
from evidencelab.figures.styling.editing import FigureChanges, edit_figure_style, format_limit
from evidencelab.figures.styling.series import (
    StyledAxis,
    get_style_key,
    list_axes,
    list_elements,
    list_series,
)
from evidencelab.study.figure_style import AxisStyle, FigureStyle

_COLOUR_NAMES = (
    *("Blue", "Orange", "Green", "Red", "Violet"),
    *("Sky blue", "Plum", "Pink", "Olive", "Navy"),
)
COLOURS = dict(zip(_COLOUR_NAMES, LIGHT.models, strict=True)) | {
    "Grey": "#808080",
    "Black": "#000000",
}


def compute_form_key(figure: Figure) -> object:
    """Return a value that is equal for figures that have the same fields."""
    axes = [(label, item.axis.scale) for label, item in list_axes(figure).items()]
    return figure.name, axes, list_series(figure), list_elements(figure)


class AxisFields:
    """The label, limits and scale of one axis."""

    def __init__(self, styled_axis: StyledAxis, style: AxisStyle) -> None:
        self.axis = axis = styled_axis.axis
        name = f"{styled_axis.direction} axis {axis.label}"
        self.label_edit = _create_edit(f"Label of the {name}", style.label, axis.label, 20)
        digit_count = 10 if axis.scale == "date" else 6
        self.low_edit, self.high_edit = (
            _create_edit(f"{end} of the {name}", format_limit(axis, limit), end, digit_count)
            for end, limit in (("Min", style.low), ("Max", style.high))
        )
        self.log_checkbox = describe_widget(QCheckBox("Log"), f"Log scale for the {name}")
        self.log_checkbox.setChecked((style.scale or axis.scale) == "log")
        self.log_checkbox.setEnabled(styled_axis.can_rescale)
        self.edits = self.label_edit, self.low_edit, self.high_edit

    def get_changes(self) -> FigureChanges:
        is_log = self.log_checkbox.isChecked()
        scale = None if is_log == (self.axis.scale == "log") else "log" if is_log else "linear"
        limits, label = (self.low_edit.text(), self.high_edit.text()), self.label_edit.text()
        return {
            "axes": {self.axis.label: {"limits": limits, "scale": scale, "label": label or None}}
        }


class FigureStyleForm(QWidget):
    """Edits the style of the unstyled `figure` in `styles`. A blank field is the default."""

    validated = Signal(str)
    """Emitted after each edit, with its error message or an empty string."""

    def __init__(self, figure: Figure, styles: StyleState) -> None:
        super().__init__()
        self.figure, self._styles = figure, styles
        style = self._get_style()
        self.checkboxes = {
            name: _create_checkbox(name.capitalize(), name not in style.hidden)
            for name in list_elements(figure)
        }
        self.title_checkbox = _create_checkbox("Title", style.title != "")
        self.title_edit = _create_edit("Title", style.title, figure.title, 20)
        self.title_edit.setEnabled(style.title != "")
        self.letter_edit = _create_edit("First panel letter", style.panel_letters, "–", 2)
        describe_widget(self.letter_edit, "Panel letters", "The first panel's letter: A, a, C, …")
        self.letter_edit.setValidator(
            QRegularExpressionValidator(QRegularExpression("[A-Za-z]?"), self)
        )
        self.axis_fields = {
            label: AxisFields(styled_axis, style.axes.get(label, AxisStyle()))
            for label, styled_axis in list_axes(figure).items()
        }
        self._series = list_series(figure)
        self.colour_buttons = {name: self._create_colour_button(name) for name in self._series}
        self._build_layout()
        self._show_colours()

        for checkbox in self.checkboxes.values():
            checkbox.clicked.connect(self._on_element_toggled)
        self.title_checkbox.clicked.connect(self._on_title_edited)
        self.title_edit.editingFinished.connect(self._on_title_edited)
        self.letter_edit.textEdited.connect(lambda text: self._edit_style(panel_letters=text))
        for fields in self.axis_fields.values():
            on_edited = partial(self._on_axis_edited, fields)
            fields.log_checkbox.clicked.connect(on_edited)
            for edit in fields.edits:
                edit.editingFinished.connect(on_edited)

    def set_colour(self, name: str, colour: str | None) -> None:
        self._edit_style(colours={name: colour})
        self._show_colours()

    def discard_edits(self) -> None:
        """Ignore unfinished text, which losing the focus would apply to the next figure."""
        for edit in self.findChildren(QLineEdit):
            edit.blockSignals(True)

    def _build_layout(self) -> None:
        layout = create_vertical_layout(self, spacing=8)
        layout.addWidget(Label("SHOW", "heading", "The elements that are drawn."))
        layout.addLayout(create_horizontal_layout(*self.checkboxes.values(), None, spacing=14))
        title_layout = create_horizontal_layout(
            self.title_checkbox, self.title_edit, QLabel("Panel letters"), self.letter_edit
        )
        title_layout.setStretch(1, 1)
        layout.addLayout(title_layout)
        axes_layout, colours_layout = QGridLayout(), QGridLayout()
        axes_layout.setColumnStretch(1, 1)
        for row_index, (label, styled_axis) in enumerate(list_axes(self.figure).items()):
            fields = self.axis_fields[label]
            widgets = QLabel(styled_axis.direction), *fields.edits, fields.log_checkbox
            for column_index, widget in enumerate(widgets):
                axes_layout.addWidget(widget, row_index, column_index)
        for index, button in enumerate(self.colour_buttons.values()):
            colours_layout.addWidget(button, *divmod(index, 2), Qt.AlignmentFlag.AlignLeft)
        colours_layout.setVerticalSpacing(0)
        for heading, tooltip, grid in (
            ("AXES", "Each axis's label, limits and scale; a blank is automatic.", axes_layout),
            ("COLOURS", "The colour of each series, with its bands.", colours_layout),
        ):
            if grid.count():
                layout.addSpacing(2)
                layout.addWidget(Label(heading, "heading", tooltip))
                layout.addLayout(grid)

    def _create_colour_button(self, name: str) -> QToolButton:
        metrics = self.fontMetrics()
        text = metrics.elidedText(
            spell_out_symbols(name), Qt.TextElideMode.ElideMiddle, 26 * metrics.averageCharWidth()
        )
        button = describe_widget(QToolButton(), f"Colour: {name}", name)
        button.setText(f" {escape_mnemonics(text)}")
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        menu = QMenu(button)
        menu.addAction("Default", partial(self.set_colour, name, None))
        for colour_name, colour in COLOURS.items():
            menu.addAction(
                _create_swatch(QColor(colour)), colour_name, partial(self.set_colour, name, colour)
            )
        menu.addAction("Other…", partial(self._prompt_colour, name))
        button.setMenu(menu)
        return button

    def _get_style(self) -> FigureStyle:
        return self._styles.style.figures.get(get_style_key(self.figure), FigureStyle())

    def _get_colour(self, name: str) -> QColor:
        return get_theme().get_colour(self._get_style().colours.get(name, self._series[name]))

    def _show_colours(self) -> None:
        for name, button in self.colour_buttons.items():
            button.setIcon(_create_swatch(self._get_colour(name)))

    def _prompt_colour(self, name: str) -> None:
        dialog = QColorDialog(self._get_colour(name), self)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.colorSelected.connect(lambda colour: self.set_colour(name, colour.name()))
        dialog.open()

    def _on_element_toggled(self) -> None:
        hidden = [name for name in self._get_style().hidden if name not in self.checkboxes]
        hidden += [name for name, checkbox in self.checkboxes.items() if not checkbox.isChecked()]
        self._edit_style(hide=hidden)

    def _on_title_edited(self) -> None:
        is_shown = self.title_checkbox.isChecked()
        self.title_edit.setEnabled(is_shown)
        self._edit_style(title=(self.title_edit.text() or None) if is_shown else "")

    def _on_axis_edited(self, fields: AxisFields, _checked: bool = False) -> None:
        self._edit_style(**fields.get_changes())

    def _edit_style(self, **changes: Unpack[FigureChanges]) -> None:
        try:
            self._styles.set_style(edit_figure_style(self._styles.style, self.figure, **changes))
        except InputError as error:
            self.validated.emit(str(error))
        else:
            self.validated.emit("")


def _create_checkbox(text: str, is_checked: bool) -> QCheckBox:
    checkbox = QCheckBox(text)
    checkbox.setChecked(is_checked)
    return checkbox


def _create_edit(name: str, text: str | None, placeholder: str, digit_count: int) -> QLineEdit:
    """Create a field with room for `digit_count` digits; a short one has a fixed width."""
    edit = describe_widget(QLineEdit(text or "", placeholderText=placeholder), name)
    edit.setCursorPosition(0)
    width = edit.fontMetrics().horizontalAdvance("0" * digit_count) + 20
    edit.setMinimumWidth(width) if digit_count > 10 else edit.setFixedWidth(width)
    return edit


def _create_swatch(colour: QColor) -> QIcon:
    pixmap = QPixmap(64, 64)
    pixmap.fill(colour)
    return QIcon(pixmap)
