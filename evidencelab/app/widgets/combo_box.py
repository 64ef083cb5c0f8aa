"""The application's combo box."""

from collections.abc import Mapping

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import QComboBox, QStyle, QStyleOptionComboBox

from evidencelab.figures.text import to_single_line

MAX_POPUP_WIDTH, POPUP_MARGINS = 480, 40


class ComboBox(QComboBox):
    """Elides its current text, and widens its popup to fit the items."""

    def show_choices(self, choices: Mapping[str, str], current_key: str) -> None:
        """Show `choices`, a mapping of item data to text, without emitting signals."""
        with QSignalBlocker(self):
            if self.property("choices") != (entries := [*choices, *choices.values()]):
                self.setProperty("choices", entries)
                self.setSizeAdjustPolicy(
                    self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
                )
                self.clear()
                for key, text in choices.items():
                    self.addItem(to_single_line(text), key)
            self.setCurrentIndex(self.findData(current_key))

    def showPopup(self) -> None:
        view = self.view()
        view.setMinimumWidth(min(view.sizeHintForColumn(0) + POPUP_MARGINS, MAX_POPUP_WIDTH))
        super().showPopup()

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scroll the parent instead of changing the value

    def paintEvent(self, event: QPaintEvent) -> None:
        option, control = QStyleOptionComboBox(), QStyle.ComplexControl.CC_ComboBox
        self.initStyleOption(option)
        field_rect = self.style().subControlRect(
            control, option, QStyle.SubControl.SC_ComboBoxEditField, self
        )
        option.currentText = self.fontMetrics().elidedText(
            option.currentText, Qt.TextElideMode.ElideRight, field_rect.width()
        )
        with QPainter(self) as painter:
            self.style().drawComplexControl(control, option, painter, self)
            self.style().drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option, painter, self)
