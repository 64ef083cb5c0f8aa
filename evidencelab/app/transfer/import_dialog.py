"""Import settings dialog, with a preview that is parsed in a worker."""

import re
from collections import Counter
from collections.abc import Mapping
from copy import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Signal
from PySide6.QtGui import QStandardItem, QStandardItemModel
from PySide6.QtWidgets import (
    QDialog,
    QFormLayout,
    QGridLayout,
    QLineEdit,
    QPushButton,
    QSpinBox,
    QTableView,
    QWidget,
)

from evidencelab.app.state.dispatcher import Dispatcher
from evidencelab.app.views.data_model import CELL_PADDING, REASON_COLUMN, DataModel
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import (
    Banner,
    Label,
    SegmentedControl,
    add_field,
    create_horizontal_layout,
    describe_widget,
)
from evidencelab.app.widgets.theme import set_style_kind
from evidencelab.data.missing_option import format_missing_option, parse_missing_option
from evidencelab.data.parsing.ambiguity import AmbiguousFileError
from evidencelab.data.table import DECIMAL_MARKS, DELIMITERS, DateOrder, ImportSettings, Table
from evidencelab.figures.text import to_single_line
from evidencelab.workers import reading

if TYPE_CHECKING:
    from evidencelab.data.readers.load import Preview

JOB_KEY = ("open", "preview")
AUTOMATIC = "Automatic"
MAX_RAW_COLUMNS = 60
MAX_NOTES = 4
ENCODINGS = {
    "utf-8": "UTF-8",
    "utf-16": "UTF-16",
    "cp1252": "Western (1252)",
    "cp1250": "Central European (1250)",
    "cp1251": "Cyrillic (1251)",
    "cp1253": "Greek (1253)",
    "cp1254": "Turkish (1254)",
    "cp1255": "Hebrew (1255)",
    "cp1256": "Arabic (1256)",
    "cp1257": "Baltic (1257)",
    "mac-roman": "Mac Roman",
    "cp932": "Japanese (Shift JIS)",
    "gb18030": "Chinese (GB 18030)",
    "big5": "Chinese (Big5)",
    "cp949": "Korean (949)",
}
# Each setting's label, tooltip and choices.
CHOICES: dict[str, tuple[str, str, Mapping[str, str]]] = {
    "sheet": ("Sheet", "The workbook's sheet that holds the table.", {}),
    "encoding": ("Encoding", "Change this if accented letters look wrong.", ENCODINGS),
    "delimiter": (
        "Delimiter",
        "What stands between the cells of a row.",
        {mark: name.capitalize() for name, mark in DELIMITERS.items()},
    ),
    "decimal": (
        "Decimal mark",
        "Settles cells such as 1,234, which can be read in two ways.",
        {mark: name.capitalize() for name, mark in DECIMAL_MARKS.items()},
    ),
    "date_order": (
        "Date order",
        "Settles dates such as 01/02/2024, which can be read in two ways.",
        {order.value: order.replace("-", " ").capitalize() for order in DateOrder},
    ),
}
# Each boolean setting's label, tooltip, default choice, other choice and that choice's value.
SWITCHES = {
    "stack": (
        "Replicates",
        "Replicates that lie side by side are stacked into one column.",
        AUTOMATIC,
        "Keep side by side",
        False,
    ),
    "skip_hidden": (
        "Hidden rows",
        "Rows that are hidden or filtered out in the workbook.",
        "Include",
        "Leave out",
        True,
    ),
}
_OPTION_PATTERN = re.compile(r"(?<= )--(encoding|delimiter|header-row)\b")


def is_import_settings_error(error: Exception) -> bool:
    return isinstance(error, AmbiguousFileError) or bool(_OPTION_PATTERN.search(str(error)))


class _SettingComboBox(ComboBox):
    """Combo box for one import setting; item 0 is automatic and shows the detected value."""

    def populate_choices(
        self, choices: Mapping[str, str], value: str | None, detected_value: str | None
    ) -> None:
        self.clear()
        detected_text = detected_value and not value and choices.get(detected_value, detected_value)
        self.addItem(
            f"{AUTOMATIC}: {to_single_line(detected_text)}" if detected_text else AUTOMATIC, None
        )
        for key, text in {**({value: value} if value else {}), **choices}.items():
            self.addItem(to_single_line(text), str(key))
        self.setCurrentIndex(self.findData(str(value)) if value else 0)


class ImportDialog(QDialog):
    """`error` is the failure from reading the whole file, which the preview may not reproduce."""

    settings_accepted = Signal(object)

    def __init__(
        self,
        dispatcher: Dispatcher,
        source: reading.Source,
        settings: ImportSettings,
        detected_settings: ImportSettings,
        error: Exception | None = None,
        parent: QWidget | None = None,
    ) -> None:
        super().__init__(parent)
        self.dispatcher, self.source, self.settings = dispatcher, source, settings
        self._detected_settings, self._failure = detected_settings, (settings, error)
        self._sheets: tuple[str, ...] = ()
        name = source.name if isinstance(source, Path) else "pasted cells"
        self.setWindowTitle(f"Import {to_single_line(name)}")
        self.resize(920, 540)

        self.banner, self.notes_label = Banner(), Label(kind="muted", wrap=True)
        self.combo_boxes: dict[str, _SettingComboBox] = {}
        self._form = QFormLayout(horizontalSpacing=10, verticalSpacing=8)
        for key, (label, tooltip, _) in CHOICES.items():
            combo_box = self.combo_boxes[key] = describe_widget(
                _SettingComboBox(minimumContentsLength=18), label, tooltip
            )
            combo_box.setSizeAdjustPolicy(
                combo_box.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
            )
            combo_box.activated.connect(partial(self._on_choice_activated, key))
            add_field(self._form, label, combo_box)
        tooltip = "The row that holds the names, as numbered under “Raw cells”; 0 if there is none."
        self.header_row_box = describe_widget(
            QSpinBox(minimum=-1, maximum=9999), "Header row", tooltip
        )
        self.header_row_box.valueChanged.connect(self._on_header_row_changed)
        add_field(self._form, "Header row", self.header_row_box)
        tooltip = "Numbers or text to read as blanks, such as 9999, -99; “none” keeps every number."
        self.missing_edit = describe_widget(
            QLineEdit(placeholderText=AUTOMATIC), "Missing codes", tooltip
        )
        self.missing_edit.setText(format_missing_option(settings.missing))
        self.missing_edit.textEdited.connect(self._on_missing_edited)
        add_field(self._form, "Missing codes", self.missing_edit)
        self.switch_boxes: dict[str, ComboBox] = {}
        for key, (label, tooltip, default_text, other_text, _) in SWITCHES.items():
            switch_box = self.switch_boxes[key] = describe_widget(ComboBox(), label, tooltip)
            switch_box.addItems([default_text, other_text])
            switch_box.activated.connect(partial(self._on_switch_activated, key))
            add_field(self._form, label, switch_box)

        self.preview_selector = SegmentedControl(
            "Preview",
            {"table": "Parsed table", "raw": "Raw cells"},
            {"table": "The first rows of the table.", "raw": "The first rows, titles included."},
        )
        self.preview_selector.value_selected.connect(self._show_rows)
        self.kinds_label = Label(kind="muted")
        self._table_model, self._raw_model = DataModel(self), QStandardItemModel(self)
        self.view = describe_widget(QTableView(wordWrap=False), "Preview")
        self.view.setTabKeyNavigation(False)
        self.view.setStyleSheet(CELL_PADDING)
        self.view.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.view.setEditTriggers(QTableView.EditTrigger.NoEditTriggers)
        self.view.horizontalHeader().setMaximumSectionSize(260)
        self.view.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 10)
        self.open_button = set_style_kind(
            describe_widget(QPushButton("Open", default=True), "Open"), "primary"
        )
        self.open_button.clicked.connect(self.accept)
        cancel_button = describe_widget(QPushButton("Cancel", autoDefault=False), "Cancel")
        cancel_button.clicked.connect(self.reject)

        layout = QGridLayout(self)
        layout.setHorizontalSpacing(16)
        layout.setVerticalSpacing(8)
        layout.addWidget(self.banner, 0, 0, 1, 2)
        layout.addLayout(self._form, 1, 0, 3, 1)
        layout.addLayout(
            create_horizontal_layout(self.preview_selector, None, self.kinds_label), 1, 1
        )
        layout.addWidget(self.view, 2, 1)
        layout.addWidget(self.notes_label, 3, 1)
        layout.addLayout(
            create_horizontal_layout(None, cancel_button, self.open_button), 4, 0, 1, 2
        )
        layout.setColumnStretch(1, 1)
        layout.setRowStretch(2, 1)
        self._populate_controls(ImportSettings())
        self._show_error(error)
        self._apply_settings(settings)

    def done(self, result: int) -> None:
        self.dispatcher.cancel_job(JOB_KEY)
        super().done(result)
        if result == QDialog.DialogCode.Accepted:
            self.settings_accepted.emit(self.settings)

    def _on_choice_activated(self, key: str, _index: int) -> None:
        self._apply_settings(replace(self.settings, **{key: self.combo_boxes[key].currentData()}))

    def _on_switch_activated(self, key: str, index: int) -> None:
        value: Any = SWITCHES[key][-1] if index else None
        self._apply_settings(replace(self.settings, **{key: value}))

    def _on_missing_edited(self, text: str) -> None:
        self._apply_settings(replace(self.settings, missing=parse_missing_option(text)))

    def _on_header_row_changed(self, row_number: int) -> None:
        self._apply_settings(
            replace(self.settings, header_row=None if row_number < 0 else row_number)
        )

    def _apply_settings(self, settings: ImportSettings) -> None:
        if settings.sheet != self.settings.sheet:  # The other settings are specific to a sheet.
            settings = ImportSettings(sheet=settings.sheet)
            self._detected_settings = ImportSettings()
            self.missing_edit.clear()
        self.settings = settings
        self.open_button.setEnabled(False)
        self.kinds_label.set_text("Reading…")
        arguments = (self.source, settings, self._detected_settings)
        self.dispatcher.submit_job(
            JOB_KEY,
            reading.preview_source,
            *arguments,
            on_success=self._show_preview,
            on_failure=self._show_error,
            urgent=True,
        )

    def _show_preview(self, preview: Preview) -> None:
        table, self._sheets = preview.table, preview.sheets or self._sheets
        self._populate_controls(preview.detected)
        self._table_model.show_table(table)
        self._raw_model.clear()
        for cells in preview.rows:
            self._raw_model.appendRow(
                [QStandardItem(to_single_line(cell[:200])) for cell in cells[:MAX_RAW_COLUMNS]]
            )
        was_unreadable = not self.preview_selector.buttons["table"].isEnabled()
        self.preview_selector.buttons["table"].setEnabled(table is not None)
        self.preview_selector.buttons["raw"].setEnabled(bool(preview.rows))
        if table is None or was_unreadable:
            self.preview_selector.set_value("table" if table else "raw")
        self._show_rows()
        self.kinds_label.set_text(_format_kind_counts(table) if table else "")
        self.notes_label.set_text(_format_notes(table) if table else "")
        failed_settings, failure = self._failure
        error = preview.error or (failure if self.settings == failed_settings else None)
        self._show_error(error)
        self.open_button.setEnabled(error is None)

    def _populate_controls(self, detected_settings: ImportSettings) -> None:
        for key, combo_box in self.combo_boxes.items():
            choices = CHOICES[key][2] or {sheet: sheet for sheet in self._sheets}
            combo_box.populate_choices(
                choices, getattr(self.settings, key), getattr(detected_settings, key)
            )
        for key, switch_box in self.switch_boxes.items():
            switch_box.setCurrentIndex(int(getattr(self.settings, key) is SWITCHES[key][-1]))
        is_text = not self._sheets
        self._form.setRowVisible(self.switch_boxes["skip_hidden"], not is_text)
        self._form.setRowVisible(self.combo_boxes["sheet"], not is_text)
        self._form.setRowVisible(self.combo_boxes["delimiter"], is_text)
        self._form.setRowVisible(
            self.combo_boxes["encoding"], is_text and isinstance(self.source, Path)
        )
        row_number = self.settings.header_row
        self.header_row_box.blockSignals(True)
        if self.header_row_box.value() != (spin_value := -1 if row_number is None else row_number):
            self.header_row_box.setValue(spin_value)
        detected_text = (
            ""
            if detected_settings.header_row is None
            else f": {detected_settings.header_row or 'none'}"
        )
        self.header_row_box.setSpecialValueText(
            AUTOMATIC + (detected_text if row_number is None else "")
        )
        self.header_row_box.blockSignals(False)

    def _show_rows(self) -> None:
        is_parsed_view = self.preview_selector.value == "table"
        self.view.setModel(self._table_model if is_parsed_view else self._raw_model)
        self.view.setColumnHidden(REASON_COLUMN, is_parsed_view)
        for column in range(min(self.view.model().columnCount(), MAX_RAW_COLUMNS)):
            self.view.resizeColumnToContents(column)

    def _show_error(self, error: Exception | None) -> None:
        if isinstance(error, AmbiguousFileError):
            answers = {
                choice.label: partial(self._apply_settings, choice.settings)
                for choice in error.choices
            }
            self.banner.show_message(error.question, "warning", answers)
        else:
            message = _OPTION_PATTERN.sub(
                lambda match: f"“{match[1].replace('-', ' ').capitalize()}”", str(error or "")
            )
            self.banner.show_message(message)


def _format_notes(table: Table) -> str:
    hidden_count = len(table.notes) - MAX_NOTES
    overflow_lines = [f"The Data tab will list {hidden_count:,} more."] * (hidden_count > 0)
    return "\n".join([*table.notes[:MAX_NOTES], *overflow_lines])


def _format_kind_counts(table: Table) -> str:
    counts = Counter(column.kind for column in table.columns)
    return "Columns: " + ", ".join(
        f"{column_count:,} {kind}" for kind, column_count in counts.items()
    )
