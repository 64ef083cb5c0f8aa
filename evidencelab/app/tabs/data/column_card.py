"""Summary and settings of the current column, above the table's notes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QPushButton, QScrollArea, QVBoxLayout, QWidget

from evidencelab.app.tabs.data.header import format_summary_lines
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import (
    ElidedLabel,
    Label,
    create_horizontal_layout,
    describe_widget,
)
from evidencelab.app.widgets.scroll_fade import ScrollFade
from evidencelab.data.table import Column, Kind
from evidencelab.figures.text import to_rich_text

if TYPE_CHECKING:
    from evidencelab.data.statistics.summary import ColumnSummary

WIDTH_IN_CHARACTERS = 36
MAX_NOTES = 60
LOG_TOOLTIP = "Fit to the logarithm of this input."


class ColumnCard(QScrollArea):
    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFixedWidth(WIDTH_IN_CHARACTERS * self.fontMetrics().horizontalAdvance("n"))
        self.setAccessibleName("The column, and notes on the table")
        self.name_label = ElidedLabel()
        self.name_label.setStyleSheet("font-weight: 600;")
        self.kind_combo = describe_widget(
            ComboBox(), "Kind of column", "How this column's cells are read."
        )
        for kind in Kind:
            self.kind_combo.addItem(kind.capitalize(), kind.value)
        self.log_checkbox = describe_widget(
            QCheckBox("Logarithm"), "Use the logarithm", LOG_TOOLTIP
        )
        self.edit_button = describe_widget(QPushButton("Edit formula"), "Edit the formula")
        self.remove_button = describe_widget(QPushButton("Remove"), "Remove the computed column")
        self.summary_label, self.notes_label = Label(wrap=True), Label(kind="muted", wrap=True)
        for label in (self.summary_label, self.notes_label):
            label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            label.setMinimumWidth(1)  # A long name must not widen the card.
        layout = QVBoxLayout(content := QWidget())
        layout.setContentsMargins(4, 0, 4, 0)
        layout.addWidget(Label("COLUMN", "heading", "Click a column's heading to choose it."))
        layout.addWidget(self.name_label)
        layout.addLayout(
            create_horizontal_layout(self.kind_combo, self.log_checkbox, None, spacing=12)
        )
        layout.addWidget(self.summary_label)
        layout.addLayout(create_horizontal_layout(self.edit_button, self.remove_button, None))
        layout.addSpacing(8)
        layout.addWidget(Label("NOTES", "heading", "What was assumed, skipped or left out."))
        layout.addWidget(self.notes_label)
        layout.addStretch()
        self.setWidget(content)
        ScrollFade(self, on_window=True)

    def show_column(
        self,
        column: Column,
        summary: ColumnSummary | None,
        is_logged: bool,
        log_disabled_reason: str,
        formula: str,
    ) -> None:
        """Show `column`, whose `summary` is None while it is being computed.

        `log_disabled_reason` is empty if the column can be log-transformed, and `formula` unless it
        is a computed column.
        """
        self.name_label.setText(column.name)
        self.kind_combo.setCurrentIndex(self.kind_combo.findData(column.kind.value))
        self.log_checkbox.setChecked(is_logged)
        self.log_checkbox.setEnabled(is_logged or not log_disabled_reason)
        self.log_checkbox.setToolTip(to_rich_text(log_disabled_reason or LOG_TOOLTIP))
        lines = format_summary_lines(summary) if summary else ["Summarising…"]
        if formula:
            lines.insert(0, f"= {formula}")
        self.edit_button.setVisible(bool(formula))
        self.remove_button.setVisible(bool(formula))
        if column.exclusion_reason:
            lines.append(f"Not an input by default: {column.exclusion_reason}")
        self.summary_label.set_text("\n".join(lines))

    def show_notes(self, notes: Sequence[str]) -> None:
        paragraphs = list(notes[:MAX_NOTES]) or ["Nothing had to be assumed."]
        if len(notes) > MAX_NOTES:
            paragraphs.append(f"And {len(notes) - MAX_NOTES:,} more.")
        self.notes_label.set_text("\n\n".join(paragraphs))
