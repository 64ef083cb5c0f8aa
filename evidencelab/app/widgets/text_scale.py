"""Rescaling of the widget sizes that Qt does not derive from the application's font."""

from PySide6.QtWidgets import QApplication, QComboBox, QTableView, QWidget

TEXT_SCALES = {1.0: "&Normal", 1.25: "&Large", 1.5: "&Projector"}
COMBO_BOX_PADDING = 48
"""The pixels of arrow and margins, which do not depend on the font."""
FONT_SCALE_PROPERTY = "font_scale"
"""On a widget with its own font: its size relative to the application's font."""


def update_font_size(widget: QWidget) -> None:
    if font_scale := widget.property(FONT_SCALE_PROPERTY):
        font = widget.font()
        font.setPointSizeF(font_scale * QApplication.font().pointSizeF())
        widget.setFont(font)


def rescale_widget(widget: QWidget, ratio: float) -> None:
    """Multiply the fixed size and the cell sizes of `widget` by `ratio`."""
    if not widget.isWindow():
        if 0 < widget.minimumWidth() == widget.maximumWidth():
            padding = COMBO_BOX_PADDING * isinstance(widget, QComboBox)
            widget.setFixedWidth(max(round(ratio * (widget.minimumWidth() - padding)), 0) + padding)
        if 0 < widget.minimumHeight() == widget.maximumHeight():
            widget.setFixedHeight(round(ratio * widget.minimumHeight()))
    if isinstance(widget, QTableView):
        header = widget.verticalHeader()
        header.setDefaultSectionSize(round(ratio * header.defaultSectionSize()))
        for column in range(widget.horizontalHeader().count()):
            if width := widget.columnWidth(column):
                widget.setColumnWidth(column, round(ratio * width))
