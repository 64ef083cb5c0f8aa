"""The fields for the costs of a binary decision's two errors."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from evidencelab.app.widgets.controls import (
    ElidedLabel,
    Label,
    NumberEdit,
    create_horizontal_layout,
)
from evidencelab.errors import InputError
from evidencelab.study.prediction.error_costs import ErrorCosts, validate_error_costs


class CostForm(QWidget):
    """`costs_edited` is emitted when an edit changes `costs` to valid values."""

    costs_edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.false_positive_edit = NumberEdit(
            "Cost of a false positive",
            "Of predicting the positive class wrongly, in any unit.",
            "1",
        )
        self.false_negative_edit = NumberEdit(
            "Cost of a false negative", "Of missing the positive class, in the same unit.", "1"
        )
        self.threshold_label = ElidedLabel()
        layout = create_horizontal_layout()
        for edit in (self.false_positive_edit, self.false_negative_edit):
            edit.setMaximumWidth(72)
            edit.editingFinished.connect(self._on_editing_finished)
            layout.addWidget(Label(edit.accessibleName(), tooltip=edit.accessibleDescription()))
            layout.addWidget(edit)
        layout.addWidget(self.threshold_label, 1)
        self.setLayout(layout)
        self.set_costs(ErrorCosts())

    def set_costs(self, costs: ErrorCosts) -> None:
        self.costs = costs
        self.false_positive_edit.set_value(costs.false_positive)
        self.false_negative_edit.set_value(costs.false_negative)
        self.threshold_label.setText(f"Threshold: {costs.format_threshold()}")

    def _on_editing_finished(self) -> None:
        try:
            values = self.false_positive_edit.value(), self.false_negative_edit.value()
            validate_error_costs(*values)
        except InputError as error:
            self.threshold_label.setText(str(error))
            return
        previous_costs = self.costs
        self.set_costs(ErrorCosts(*(value or 1.0 for value in values)))
        if self.costs != previous_costs:
            self.costs_edited.emit()
