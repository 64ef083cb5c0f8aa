"""The Checks tab: diagnostics and residual plots of the focused model."""

from dataclasses import dataclass

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSplitter, QVBoxLayout, QWidget

from evidencelab.app.state.session import Session
from evidencelab.app.tabs.cost_form import CostForm
from evidencelab.app.views.base_tab import MIN_STACKED_HEIGHT, BaseTab
from evidencelab.app.views.cure_bar import CureBar
from evidencelab.app.views.figure_view import FigureView
from evidencelab.app.views.table_view import TableView
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import (
    ElidedLabel,
    SegmentedControl,
    create_horizontal_layout,
    describe_widget,
)
from evidencelab.figures.builders.registry import FIGURES
from evidencelab.figures.text import to_single_line
from evidencelab.formatting import format_count
from evidencelab.reports.tables.base import ReportTable
from evidencelab.reports.tables.registry import TABLES
from evidencelab.study.analyses.checks import Check, run_model_checks
from evidencelab.study.prediction.error_costs import (
    get_error_costs,
    has_binary_target,
    set_error_costs,
)


@dataclass(frozen=True)
class View:
    """`table` is shown beside the figure whose name is the view's key in `VIEWS`."""

    label: str
    tooltip: str
    table: str = "checks"


VIEWS = {
    "residuals": View(
        "Residuals",
        "What the model leaves unexplained. It should look like even, patternless noise.",
    ),
    "qq": View("Q-Q plot", "The residuals against Gaussian noise. They should follow the line."),
    "calibration": View("Calibration", "Whether outcomes occur as often as the model predicts."),
    "roc": View("Decisions", "The confusion table, the ROC curve and the threshold.", "confusion"),
    "rootogram": View("Rootogram", "How often each count occurs, against the model's expectation."),
}
GENERAL_VIEWS = ("residuals", "qq")


class ChecksTab(BaseTab):
    title = "Checks"

    def __init__(self, session: Session, parent: QWidget | None = None) -> None:
        super().__init__(session, parent)
        self._failed_checks: tuple[Check, ...] = ()
        self._auto_select_input = True  # until the user selects an x-axis input
        self.view_selector = SegmentedControl(
            "Show",
            {key: view.label for key, view in VIEWS.items()},
            {key: view.tooltip for key, view in VIEWS.items()},
        )
        self.cost_form, self.cure_bar = CostForm(), CureBar(session)
        self.summary_label = ElidedLabel(kind="heading")
        self.x_axis_combo = describe_widget(ComboBox(), "Plot the residuals against")
        self.x_axis_combo.setSizeAdjustPolicy(ComboBox.SizeAdjustPolicy.AdjustToContents)
        self.x_axis_combo.setMinimumWidth(120)
        self.x_axis_combo.setMaximumWidth(240)
        self.table, self.plot = TableView(), FigureView(session)
        self.plot.setAccessibleName("Residuals")
        self.secondary_plot = FigureView(session)
        self.secondary_plot.setAccessibleName("The other plot of the residuals")
        self.secondary_plot.hide()
        left_splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        left_splitter.addWidget(self.table)
        left_splitter.addWidget(self.secondary_plot)
        left_splitter.setSizes([860, 1140])
        splitter = QSplitter(childrenCollapsible=False)
        splitter.addWidget(left_splitter)
        splitter.addWidget(self.plot)
        splitter.setSizes([1150, 850])
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 8, 0, 0)
        layout.addLayout(
            create_horizontal_layout(
                self.view_selector, self.summary_label, None, self.x_axis_combo
            )
        )
        layout.addWidget(self.cost_form)
        layout.addWidget(self.cure_bar)
        layout.addWidget(splitter, 1)
        self._update_available_views()
        self.cost_form.costs_edited.connect(self._store_costs)
        self.view_selector.value_selected.connect(self.refresh_content)
        self.x_axis_combo.activated.connect(self._on_x_axis_activated)
        self.table.row_selected.connect(self._on_check_selected)
        session.data_opened.connect(self._on_data_opened)

    def mark_stale(self) -> None:
        super().mark_stale()
        self.table.set_stale(True)
        self.cure_bar.setEnabled(False)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if (
            self.secondary_plot.isHidden() == self._shows_secondary_plot()
            and not self.session.is_busy
        ):
            self._draw_plots()

    def refresh_content(self) -> None:
        session, run = self.session, self.session.run
        self._failed_checks = ()
        self._update_available_views()
        self.cure_bar.load_cures(VIEWS[self.view_selector.value].table == "checks")
        self._populate_inputs()
        self._draw_plots()
        self.summary_label.setText(run.result.get_model(session.focus).title if run else "")
        if run is None:
            self.table.show_message("Checks appear once a model has been fitted.")
            return
        self.table.set_stale(True)
        if not self.table.table.rows:
            self.table.show_message("Checking…")
        session.submit_job(
            id(self),
            TABLES[VIEWS[self.view_selector.value].table].builder,
            session.focus,
            on_success=self._show_table,
            on_failure=self._show_error,
        )

    def _update_available_views(self) -> None:
        run, selector = self.session.run, self.view_selector
        for key, button in selector.buttons.items():
            button.setVisible(FIGURES[key].is_applicable(run) if run else key in GENERAL_VIEWS)
        if selector.buttons[selector.value].isHidden():
            selector.set_value("residuals")
        self.cost_form.setVisible(bool(run and has_binary_target(run) and selector.value == "roc"))
        if run:
            self.cost_form.set_costs(get_error_costs(run))

    def _store_costs(self) -> None:
        if (run := self.session.run) is None:
            return
        costs, stored_keys = self.cost_form.costs, set(run.analysis_records)
        set_error_costs(
            run, false_positive_cost=costs.false_positive, false_negative_cost=costs.false_negative
        )
        new_keys = run.analysis_records.keys() - stored_keys
        self.session.analyses_added.emit(run, {key: run.analysis_records[key] for key in new_keys})
        self.refresh_content()

    def _populate_inputs(self) -> None:
        run = self.session.run
        selected_input = (
            self._find_flagged_input()
            if self._auto_select_input
            else self.x_axis_combo.currentData()
        )
        input_names = [model_input.name for model_input in run.result.setup.inputs] if run else []
        self.x_axis_combo.clear()
        if run and len(input_names) > 1 and run.result.get_model(self.session.focus).inputs:
            self.x_axis_combo.addItem("Against the fitted value")
        for name in input_names:
            self.x_axis_combo.addItem(f"Against {to_single_line(name)}", name)
        self.x_axis_combo.setCurrentIndex(max(self.x_axis_combo.findData(selected_input), 0))
        self.x_axis_combo.setVisible(
            len(input_names) > 1 and self.view_selector.value == "residuals"
        )

    def _find_flagged_input(self) -> str | None:
        run = self.session.run
        check_results = run_model_checks.get_cached(run, self.session.focus) if run else None
        return (
            next((check.input for check in check_results.failed if check.input), None)
            if check_results
            else None
        )

    def _on_data_opened(self) -> None:
        self._auto_select_input = True

    def _on_x_axis_activated(self) -> None:
        self._auto_select_input = False
        self._draw_plots()

    def _set_x_axis_input(self, input_name: str | None) -> None:
        index = self.x_axis_combo.findData(input_name) if input_name else -1
        if index not in (-1, self.x_axis_combo.currentIndex()):
            self.x_axis_combo.setCurrentIndex(index)
            self._draw_plots()

    def _shows_secondary_plot(self) -> bool:
        """Return whether the tab is tall enough for a second residual plot below the table."""
        shows_residuals = (
            self.session.run is not None and VIEWS[self.view_selector.value].table == "checks"
        )
        return shows_residuals and self.height() >= MIN_STACKED_HEIGHT

    def _draw_plots(self) -> None:
        self._build_plot(self.plot, self.view_selector.value)
        self.secondary_plot.setVisible(self._shows_secondary_plot())
        if self._shows_secondary_plot():
            self._build_plot(
                self.secondary_plot,
                "qq" if self.view_selector.value == "residuals" else "residuals",
            )

    def _build_plot(self, plot: FigureView, view_key: str) -> None:
        arguments = [self.x_axis_combo.currentData()] if view_key == "residuals" else []
        builder = FIGURES[view_key].builder
        plot.build_figure(builder, self.session.focus, *arguments)

    def _show_table(self, table: ReportTable) -> None:
        run, focus = self.session.run, self.session.focus
        self.plot.setVisible(bool(table.rows))  # It would repeat the table's message.
        if table.rows:
            self.table.show_table(table)
        else:
            self.table.show_message(" ".join(table.footnotes))
        if run is None or (check_results := run_model_checks.get_cached(run, focus)) is None:
            return
        self._failed_checks = check_results.failed
        if self._auto_select_input:
            self._set_x_axis_input(self._find_flagged_input())
        failed_checks = check_results.failed
        count_text = format_count(len(failed_checks), "check") if failed_checks else "no check"
        self.summary_label.setText(f"{run.result.get_model(focus).title}: {count_text} failed")

    def _show_error(self, error: Exception) -> None:
        self.table.show_message(str(error))

    def _on_check_selected(self, check_name: str) -> None:
        if check := next(
            (candidate for candidate in self._failed_checks if candidate.name == check_name), None
        ):
            self._set_x_axis_input(check.input)
            if check.rows:
                self.session.select_rows(check.rows)
