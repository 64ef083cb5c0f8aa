"""A text box for a formula, which can underline the position of an error."""

import re

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit, QTextEdit

from evidencelab.app.widgets.controls import describe_widget
from evidencelab.app.widgets.theme import get_theme
from evidencelab.data.formulas.expression import FUNCTIONS

VISIBLE_LINES = 3
TOKEN = re.compile(r"[\w.]+|`[^`]*`|.")


class FormulaEdit(QPlainTextEdit):
    def __init__(self, text: str) -> None:
        super().__init__(text, tabChangesFocus=True)
        tooltip = (
            "The right-hand side. A name is a column if the table has it, and otherwise a "
            f"parameter. It has + - * / ^, pi and {', '.join(FUNCTIONS)}."
        )
        describe_widget(self, "Formula", tooltip)
        self.setFixedHeight((VISIBLE_LINES + 1) * self.fontMetrics().lineSpacing())

    def get_formula(self) -> str:
        """Return the text as one line of the same length, without trailing spaces."""
        return re.sub(r"\s", " ", self.toPlainText()).rstrip()

    def mark_error(self, position: int | None) -> None:
        """Underline the token at the offset `position`, or the last character if past the end."""
        if position is None or not (text := self.get_formula()):
            self.setExtraSelections([])
            return
        token = TOKEN.search(text, min(position, len(text) - 1))
        assert token
        # Qt counts UTF-16 code units.
        start, end = (len(text[:offset].encode("utf-16-le")) // 2 for offset in token.span())
        cursor, style = self.textCursor(), QTextCharFormat()
        cursor.setPosition(start)
        cursor.setPosition(end, QTextCursor.MoveMode.KeepAnchor)
        colour = get_theme().get_colour("bad")
        style.setUnderlineStyle(QTextCharFormat.UnderlineStyle.WaveUnderline)
        style.setUnderlineColor(colour)
        colour.setAlphaF(0.25)
        style.setBackground(colour)
        selection = QTextEdit.ExtraSelection()
        selection.cursor, selection.format = cursor, style
        self.setExtraSelections([selection])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            event.ignore()  # the dialog's default button receives it
        else:
            super().keyPressEvent(event)
