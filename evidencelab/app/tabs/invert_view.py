"""The Predict tab's inversion: typed values of the target, and the inputs that give them."""

import re
from copy import replace

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QCheckBox, QLineEdit, QSplitter, QWidget

from evidencelab.app.state.session import Session
from evidencelab.app.tabs.invert_job import InversionResponse, compute_inversion
from evidencelab.app.views.figure_view import FigureView
from evidencelab.app.views.table_view import TableView
from evidencelab.app.widgets.controls import (
    Label,
    create_horizontal_layout,
    create_vertical_layout,
    describe_widget,
    parse_number,
)
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError

DEBOUNCE_MS = 200
MAX_VALUES = 2_000
VALUES_TOOLTIP = "Numbers separated by spaces. A column pasted from a spreadsheet works too."
EXACT_TOOLTIP = "Leave out the noise of one measurement, as for a threshold that you chose."


class InvertView(QWidget):
    availability_changed = Signal(bool)
    """Emitted with whether `table` has current results."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._model: str | None = None
        self._level = 0.95
        self.values_label = Label(tooltip=VALUES_TOOLTIP)
        self.values_edit = describe_widget(QLineEdit(), "Values of the target", VALUES_TOOLTIP)
        self.exact_box = describe_widget(QCheckBox("Exact values"), "Exact values", EXACT_TOOLTIP)
        self.table, self.plot = TableView(), FigureView(session)
        self.plot.setAccessibleName("Values read off the curve")
        splitter = QSplitter(childrenCollapsible=False)
        splitter.addWidget(self.table)
        splitter.addWidget(self.plot)
        splitter.setSizes([1100, 900])
        layout = create_vertical_layout(self)
        layout.addLayout(
            create_horizontal_layout(self.values_label, self.values_edit, self.exact_box)
        )
        layout.addWidget(splitter, 1)
        self._debounce_timer = QTimer(self, singleShot=True, interval=DEBOUNCE_MS)
        self._debounce_timer.timeout.connect(self._submit_job)
        self.values_edit.textChanged.connect(self._schedule_job)
        self.exact_box.toggled.connect(self._schedule_job)
        session.data_opened.connect(self.values_edit.clear)

    def request_inversion(self, model: str | None, level: float) -> None:
        self._model, self._level = model, level
        self._submit_job()

    def _schedule_job(self) -> None:
        self.table.set_stale(True)
        self.availability_changed.emit(False)
        self._debounce_timer.start()

    def _submit_job(self) -> None:
        self._debounce_timer.stop()
        if self.isHidden():
            return
        if (run := self.session.run) is None:
            self._show_message("Values can be read off once a model has been fitted.")
            return
        if self.session.is_busy:
            return
        setup = run.result.setup
        is_binary = setup.target_type is TargetType.BINARY
        name = "Probabilities" if is_binary else f"Values of {setup.target}"
        self.values_label.set_text(name)
        self.values_edit.setPlaceholderText("0.5 for the median dose" if is_binary else "")
        self.exact_box.setVisible(not (is_binary or run.result.settings.size_column))
        try:
            values = parse_values(self.values_edit.text())
        except InputError as error:
            self._show_message(str(error))
            return
        if not values:
            self._show_message(f"Type {name[0].lower()}{name[1:]}, separated by spaces.")
            return
        self.table.set_stale(True)
        self.session.submit_job(
            id(self),
            compute_inversion,
            values,
            self._model,
            self._level,
            "function" if self.exact_box.isChecked() else None,
            on_success=self._show_response,
            on_failure=lambda error: self._show_message(str(error)),
            urgent=True,
        )

    def _show_response(self, response: InversionResponse) -> None:
        self.table.show_table(response.table)
        if not self.isHidden():
            self.availability_changed.emit(True)
        self.plot.setVisible(not response.figure.panels[0].message)
        self.plot.show_built_figure(replace(response.figure, title=""))

    def _show_message(self, message: str) -> None:
        self.session.dispatcher.cancel_job(("run", id(self)))
        self.table.show_message(message)
        self.plot.hide()


def parse_values(text: str) -> list[float]:
    """Parse a list of numbers. A comma needs a space after it, since it may be a decimal mark."""
    items = re.sub(r";|,(?=\s|$)", " ", text).split()
    if len(items) > MAX_VALUES:
        raise InputError(f"Give at most {MAX_VALUES:,} values at a time, not {len(items):,}.")
    return [parse_number(item, "Each value") or 0.0 for item in items]
