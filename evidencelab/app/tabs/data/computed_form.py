"""The fields that define a computed column."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QPushButton, QVBoxLayout, QWidget

from evidencelab.app.widgets.controls import Label, create_horizontal_layout, describe_widget
from evidencelab.data.formulas.expression import FUNCTIONS

EXAMPLES = 'Such as  mass / height^2,  log(y + 1),  lag(y, 12),  rain > 0  or  sex == "male".'
FORMULA_TOOLTIP = (
    "Use the columns' names, in backticks if they have spaces. A formula has + - * / ^, "
    f"< <= > >= == !=, and, or, not, pi, lag and {', '.join(FUNCTIONS)}."
)
NAME_WIDTH = 150


class ComputedColumnForm(QWidget):
    """`edited_name` is the column whose formula is being edited, or "" for a new column."""

    submitted = Signal(str, str)
    """Emitted with the name and the formula."""

    def __init__(self) -> None:
        super().__init__(visible=False)
        self.edited_name = ""
        self.name_edit = describe_widget(QLineEdit(placeholderText="Name"), "Name of the column")
        self.name_edit.setFixedWidth(NAME_WIDTH)
        self.formula_edit = describe_widget(
            QLineEdit(placeholderText="Formula"), "Formula of the column", FORMULA_TOOLTIP
        )
        self.submit_button = describe_widget(QPushButton("Add"), "Compute the column")
        cancel_button = describe_widget(QPushButton("Cancel"), "Close the formula")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        fields = (self.name_edit, Label("="), self.formula_edit, self.submit_button, cancel_button)
        layout.addLayout(create_horizontal_layout(*fields))
        layout.addWidget(Label(EXAMPLES, "muted", wrap=True))
        for signal in (self.name_edit.returnPressed, self.formula_edit.returnPressed):
            signal.connect(self._submit_column)
        self.submit_button.clicked.connect(self._submit_column)
        cancel_button.clicked.connect(self.hide)

    def open_column(self, name: str = "", formula: str = "") -> None:
        self.edited_name = name
        self.name_edit.setText(name)
        self.name_edit.setEnabled(not name)
        self.formula_edit.setText(formula)
        self.submit_button.setText("Apply" if name else "Add")
        self.show()
        (self.formula_edit if name else self.name_edit).setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.hide()
        else:
            super().keyPressEvent(event)

    def _submit_column(self) -> None:
        if formula := self.formula_edit.text().strip():
            self.submitted.emit(self.name_edit.text().strip() or formula, formula)
        else:
            self.formula_edit.setFocus()
