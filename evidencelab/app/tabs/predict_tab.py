"""The Predict tab: typed values, a file, the table's rows that lack a target, or a forecast."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QLocale, Qt, QTimer
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import (
    QCheckBox,
    QDoubleSpinBox,
    QPushButton,
    QSpinBox,
    QSplitter,
    QVBoxLayout,
    QWidget,
)

from evidencelab.app.state.session import Session
from evidencelab.app.tabs import predict_jobs
from evidencelab.app.tabs.invert_view import InvertView
from evidencelab.app.tabs.predict_form import PredictForm
from evidencelab.app.tabs.predict_jobs import FormContents, PredictionRequest, PredictionResponse
from evidencelab.app.views.base_tab import BaseTab
from evidencelab.app.views.figure_view import FigureView
from evidencelab.app.views.table_view import TableView
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import (
    Banner,
    ElidedLabel,
    Label,
    SegmentedControl,
    WrappingRow,
    create_horizontal_layout,
    describe_widget,
    spell_out_symbols,
)
from evidencelab.app.widgets.file_dialogs import prompt_table_path
from evidencelab.data.parsing.ambiguity import AmbiguousFileError
from evidencelab.data.parsing.limits import MAX_COPIED_CELLS
from evidencelab.data.table import ImportSettings
from evidencelab.errors import InputError
from evidencelab.input_files import register_input_file
from evidencelab.reports.documents import prediction_files
from evidencelab.study.analyses.classifiers import CLASSIFIER_PREFIX, has_classifiers
from evidencelab.study.averaging import AVERAGE
from evidencelab.study.prediction.forecast import MAX_HORIZON

SOURCE_LABELS = {
    "typed": "Typed values",
    "file": "A file",
    "blank": "Blank targets",
    "forecast": "Forecast",
    "invert": "Invert",
}
SOURCE_TOOLTIPS = {
    "typed": "Type one value for each input.",
    "file": "Every row of a file whose columns are named like the inputs.",
    "blank": "The rows of this table whose target is blank.",
    "forecast": "The next steps of a regularly spaced date or time input.",
    "invert": "Find the input that gives a value of the target, as from a standard curve.",
}
DEBOUNCE_MS = 200
DEFAULT_HORIZON = 24


class PredictionTableView(TableView):
    """Table that displays the first predictions but copies and saves every row and column."""

    response: PredictionResponse | None = None

    def copy_table(self) -> None:
        if self.response is None:
            return
        if (frame := self.response.frame).size > MAX_COPIED_CELLS:
            self.toast.show_failure("These are too many rows to copy; save them as CSV instead.")
            return
        self._executor.submit_job(
            lambda: "".join(prediction_files.generate_delimited(frame, "\t")),
            self._set_clipboard_text,
        )

    def save_file(self, path: Path) -> None:
        if self.response is None:
            return
        frame = self.response.frame
        if path.suffix.lower() == ".csv":
            self.toast.show_message("Saving…", "info")
            self._executor.submit_job(
                partial(prediction_files.save_predictions, frame, path), self._on_file_saved
            )
        elif len(frame) > len(self.table.rows):
            self.toast.show_failure("Only CSV holds all of these rows; save them as CSV instead.")
        else:
            super().save_file(path)

    def _set_clipboard_text(self, text: str) -> None:
        QGuiApplication.clipboard().setText(text)
        self.toast.show_message("Copied to the clipboard", "good")


class PredictTab(BaseTab):
    title = "Predict"

    def __init__(self, session: Session, parent: QWidget | None = None) -> None:
        super().__init__(session, parent)
        self.path: Path | None = None
        self._import_settings: ImportSettings | None = None
        self._is_new_data = True
        self._create_controls()
        self.form, self.banner = PredictForm(), Banner()
        self.table, self.plot = PredictionTableView(), FigureView(session)
        self.plot.setAccessibleName("Predictions")
        self._results_splitter = QSplitter(childrenCollapsible=False)
        self._results_splitter.addWidget(self.table)
        self._results_splitter.addWidget(self.plot)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 8, 0, 0)
        layout.addWidget(
            WrappingRow(
                (self.source_selector, self.model_combo, self.level_spin_box),
                (self.at_optimum_checkbox, self.copy_button, self.save_button),
            )
        )
        self._file_row = QWidget()
        self._file_row.setLayout(
            create_horizontal_layout(self.choose_button, self.file_label, None)
        )
        layout.addWidget(self._file_row)
        self._horizon_row = QWidget()
        self._horizon_row.setLayout(
            create_horizontal_layout(Label("Horizon"), self.horizon_spin_box, self.step_label, None)
        )
        layout.addWidget(self._horizon_row)
        layout.addWidget(self.banner)
        self.invert_view = InvertView(session)
        views = (self.form, self._results_splitter, self.invert_view)
        layout.addLayout(create_horizontal_layout(*views), 1)
        self._debounce_timer = QTimer(self, singleShot=True, interval=DEBOUNCE_MS)
        self._debounce_timer.timeout.connect(self._request_predictions)
        self.form.edited.connect(self._schedule_prediction)
        self.level_spin_box.valueChanged.connect(self._schedule_prediction)
        self.horizon_spin_box.valueChanged.connect(self._schedule_prediction)
        self.model_combo.activated.connect(self._request_predictions)
        self.at_optimum_checkbox.toggled.connect(self._request_predictions)
        self.source_selector.value_selected.connect(self._on_source_changed)
        self.choose_button.clicked.connect(self._choose_file)
        self.copy_button.clicked.connect(lambda: self._visible_table.copy_table())
        self.save_button.clicked.connect(lambda: self._visible_table.prompt_export("csv"))
        self.invert_view.availability_changed.connect(self._enable_export)
        self.table.sections_resized.connect(self._update_table_height)
        session.data_opened.connect(self._on_data_opened)
        self._update_layout()

    def _create_controls(self) -> None:
        self.source_selector = SegmentedControl("Predict for", SOURCE_LABELS, SOURCE_TOOLTIPS)
        tooltip = "The average weighs each model by its probability, and so allows for their doubt."
        self.model_combo = describe_widget(ComboBox(minimumContentsLength=14), "Model", tooltip)
        self.model_combo.setSizeAdjustPolicy(ComboBox.SizeAdjustPolicy.AdjustToContents)
        self.model_combo.setMaximumWidth(220)
        spin_box = QDoubleSpinBox(suffix="%", decimals=1, minimum=1, maximum=99.9, value=95)
        spin_box.setLocale(QLocale.c())  # a decimal point, as in every other field
        self.level_spin_box = describe_widget(
            spin_box, "Level", "The probability that each interval holds."
        )
        tooltip = "Take the best hyperparameters as known, which makes the intervals too narrow."
        self.at_optimum_checkbox = describe_widget(
            QCheckBox("At the optimum"), "At the optimum", tooltip
        )
        tooltip = "Every row and column, for a spreadsheet."
        self.copy_button = describe_widget(QPushButton("Copy"), "Copy the predictions", tooltip)
        self.save_button = describe_widget(
            QPushButton("Save CSV…"), "Save the predictions", tooltip
        )
        self.choose_button = describe_widget(
            QPushButton("Choose a file…"), "Choose a file to predict"
        )
        self.file_label, self.step_label = ElidedLabel(kind="muted"), ElidedLabel(kind="muted")
        self.horizon_spin_box = describe_widget(
            QSpinBox(minimum=1, maximum=MAX_HORIZON, value=DEFAULT_HORIZON),
            "Horizon",
            "The number of steps to forecast, after the last fitted row.",
        )

    @property
    def _is_inverting(self) -> bool:
        return self.source_selector.value == "invert"

    @property
    def _visible_table(self) -> TableView:
        return self.invert_view.table if self._is_inverting else self.table

    def predict_file(self, path: str | Path, settings: ImportSettings | None = None) -> None:
        register_input_file(path)
        self.path, self._import_settings = Path(path), settings
        self.source_selector.set_value("file")
        self._on_source_changed()

    def mark_stale(self) -> None:
        super().mark_stale()
        self._visible_table.set_stale(True)
        self._set_response(None)

    def refresh_content(self) -> None:
        run, selected_spec = self.session.run, self.model_combo.currentData()
        self.model_combo.clear()
        self.model_combo.addItem("Model average", AVERAGE)
        best_specs = [fit.spec for fit in run.result.best_variants] if run else []
        for fit in run.result.models if run else ():
            if fit.spec in (*best_specs, self.session.focus, selected_spec):
                self.model_combo.addItem(spell_out_symbols(fit.title), fit.spec)
        if run and has_classifiers(run):
            self.model_combo.addItem("Bayes classifier", CLASSIFIER_PREFIX)
        self.model_combo.setCurrentIndex(max(self.model_combo.findData(selected_spec), 0))
        if run is None:
            self.form.show_inputs((), {})
            self._show_message("Predictions appear once a model has been fitted.")
            return

        self.session.submit_job(
            (id(self), "form"),
            predict_jobs.build_form_contents,
            on_success=self._show_form,
            on_failure=self._show_error,
        )

    def _show_form(self, contents: FormContents) -> None:
        self.form.show_inputs(contents.inputs, contents.texts)
        if self._is_new_data and (forecast := contents.forecast) and (run := self.session.run):
            if self.model_combo.findData(forecast.model) < 0:
                title = run.result.get_model(forecast.model).title
                self.model_combo.addItem(spell_out_symbols(title), forecast.model)
            self.model_combo.setCurrentIndex(self.model_combo.findData(forecast.model))
            self.horizon_spin_box.setValue(forecast.horizon)
            self.level_spin_box.setValue(100 * forecast.level)
            self.source_selector.set_value("forecast")
            self._update_layout()
        self._is_new_data = False
        self._request_predictions()

    def _on_data_opened(self) -> None:
        self._is_new_data = True
        self.path = self._import_settings = None
        self.source_selector.set_value("typed")
        self.model_combo.clear()
        self.form.show_inputs((), {})
        self._update_layout()
        self._show_message("Working…")

    def _on_source_changed(self) -> None:
        self._update_layout()
        self._show_message("Working…")
        if self._is_inverting and (run := self.session.run):
            spec = run.result.get_model(self.session.focus).spec
            self.model_combo.setCurrentIndex(max(self.model_combo.findData(spec), 0))
        self._request_predictions()

    def _update_layout(self) -> None:
        is_typed = self.source_selector.value == "typed"
        is_forecast = self.source_selector.value == "forecast"
        self.form.setVisible(is_typed)
        self.invert_view.setVisible(self._is_inverting)
        self._results_splitter.setVisible(not self._is_inverting)
        self.at_optimum_checkbox.setVisible(not (self._is_inverting or is_forecast))
        self._horizon_row.setVisible(is_forecast)
        self._file_row.setVisible(self.source_selector.value == "file")
        self.file_label.setText(self.path.name if self.path else "")
        self._results_splitter.setOrientation(
            Qt.Orientation.Vertical if is_typed else Qt.Orientation.Horizontal
        )
        sizes = [1, 2000] if is_typed else [860, 1140] if is_forecast else [1240, 760]
        self._results_splitter.setSizes(sizes)

    def _update_table_height(self) -> None:
        """Set the table's minimum height to one row when the source is typed values."""
        is_typed = self.source_selector.value == "typed" and self.table.table.rows
        self.table.setMinimumHeight(self.table.compute_height_for_rows(1) + 4 if is_typed else 0)

    def _schedule_prediction(self) -> None:
        self.mark_stale()
        self._debounce_timer.start()

    def _request_predictions(self) -> None:
        self._debounce_timer.stop()
        level = self.level_spin_box.value() / 100
        if self._is_inverting:
            self.invert_view.request_inversion(self.model_combo.currentData(), level)
            return
        if self.session.run is None:
            self._show_message("Predictions appear once a model has been fitted.")
            return
        if self.session.is_busy:
            return
        if self.source_selector.value == "forecast":
            horizon, model = self.horizon_spin_box.value(), self.model_combo.currentData()
            self._submit_request(predict_jobs.compute_forecast, horizon, model, level)
            return
        source: Any = self.path if self.source_selector.value == "file" else None
        if self.source_selector.value == "file" and source is None:
            self._show_message("Choose a file whose columns are named like the inputs.")
            return
        try:
            source = self.form.get_values() if self.source_selector.value == "typed" else source
        except InputError as error:
            self._show_error(error)
            return
        import_settings = self._import_settings if source is self.path else None
        request = PredictionRequest(
            source,
            self.model_combo.currentData(),
            level,
            self.at_optimum_checkbox.isChecked(),
            import_settings,
        )
        self._submit_request(predict_jobs.compute_predictions, request)

    def _submit_request(self, job: Callable[..., PredictionResponse], *args: Any) -> None:
        self.mark_stale()
        self.session.submit_job(
            id(self),
            job,
            *args,
            on_success=self._show_response,
            on_failure=self._show_error,
            urgent=True,
        )

    def _show_response(self, response: PredictionResponse) -> None:
        if response.frame.empty:
            self._show_message("Every row of this table has a target.")
            return
        self.banner.clear()
        if self.path and self.source_selector.value == "file":
            self.file_label.setText("  ".join([self.path.name, *response.notes]))
        self.step_label.setText(" ".join(response.notes))
        self.table.show_table(response.table)
        self.plot.setVisible(not response.figure.panels[0].message)
        self.plot.show_built_figure(response.figure)
        self._set_response(response)

    def _set_response(self, response: PredictionResponse | None) -> None:
        """Set the predictions to copy or save; None, for stale results, disables both."""
        self.table.response = response
        self._enable_export(response is not None)

    def _enable_export(self, is_enabled: bool) -> None:
        self.copy_button.setEnabled(is_enabled)
        self.save_button.setEnabled(is_enabled)

    def _show_message(self, message: str) -> None:
        self.session.dispatcher.cancel_job(("run", id(self)))
        self.banner.clear()
        self.step_label.setText("")
        self.table.show_message(message)
        self.plot.hide()
        self._set_response(None)

    def _show_error(self, error: Exception) -> None:
        if (
            isinstance(error, AmbiguousFileError)
            and self.path
            and self.source_selector.value == "file"
        ):
            self._show_message("Say how to read the file.")
            choice_actions = {
                choice.label: partial(self.predict_file, self.path, choice.settings)
                for choice in error.choices
            }
            self.banner.show_message(error.question, "warning", choice_actions)
        elif isinstance(error, AmbiguousFileError):
            self._show_message(f"{error.question} Write it as year-month-day.")
        else:
            self._show_message(str(error))

    def _choose_file(self) -> None:
        table_path = self.session.table.path if self.session.table else None
        initial_path = self.path or (Path(table_path) if table_path else None)
        prompt_table_path(self, "Rows to predict", initial_path, self.predict_file)
