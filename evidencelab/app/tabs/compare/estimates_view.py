"""The Compare tab's view of the focused model's equation, parameters and quality of fit."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSizePolicy, QSplitter

from evidencelab.app.state.session import Session
from evidencelab.app.tabs.compare.score_views import CompareView
from evidencelab.app.views.figure_view import FigureView
from evidencelab.app.views.table_view import TableView
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import (
    Label,
    create_horizontal_layout,
    describe_widget,
    set_font_style,
)
from evidencelab.figures.builders.registry import FIGURES
from evidencelab.figures.elements import Figure
from evidencelab.figures.text import to_single_line
from evidencelab.reports.tables.base import ReportTable
from evidencelab.reports.tables.curves import build_correlations_table, build_sharing_table
from evidencelab.reports.tables.estimates import list_equations, tabulate_parameters
from evidencelab.study.analyses.curves.parameters import has_curve
from evidencelab.study.analyses.curves.sharing import has_levels
from evidencelab.study.figure_style import get_model_name
from evidencelab.study.findings.estimates import compute_estimates, describe_fit_quality
from evidencelab.study.run import Run


@dataclass(frozen=True)
class Page:
    label: str
    build_table: Callable[[Run, str], ReportTable]
    is_applicable: Callable[[Run, str], bool] = lambda run, spec: True


PAGES = {
    "parameters": Page("Parameters", tabulate_parameters),
    "correlations": Page(
        "Correlations",
        build_correlations_table,
        lambda run, spec: has_curve(run.result.get_model(spec)),
    ),
    "sharing": Page("Differences by level", build_sharing_table, has_levels),
}


def build_page(run: Run, spec: str, key: str) -> tuple[list[str], list[str], ReportTable]:
    """Build the equations, the sentences on the quality of fit, and the table of `PAGES[key]`."""
    table = PAGES[key].build_table(run, spec)
    return list_equations(run, spec), describe_fit_quality(run, spec), table


def build_estimates_figure(run: Run, spec: str) -> Figure:
    """Plot the coefficients if they describe the model, and otherwise the fitted function."""
    rows = compute_estimates(run, spec).rows
    if run.get_engine(spec).model.is_linear and sum(bool(row.term_scale) for row in rows) > 1:
        return FIGURES["coefficients"].builder(run, spec)
    return FIGURES["fit"].builder(run, spec)


class EstimatesView(CompareView):
    title = "Estimates"
    tooltip = "The selected model's equation, parameters with 95% intervals, R² and Bayes factor."

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.equation_label = set_font_style(Label(wrap=True), 1.05, bold=True)
        self.quality_label = Label(wrap=True)
        for label in (self.equation_label, self.quality_label):
            label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            label.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
            self.body_layout.addWidget(label)
        self.table, self.figure = TableView(), FigureView(session)
        self.figure.setAccessibleName("The estimates")
        splitter = QSplitter(childrenCollapsible=False)
        splitter.addWidget(self.table)
        splitter.addWidget(self.figure)
        splitter.setSizes([1100, 900])
        self.body_layout.addWidget(splitter, 1)
        self.page_box = describe_widget(ComboBox(), "Table", "What to list for this curve")
        self.page_box.setMinimumWidth(150)
        self.page_box.activated.connect(self.refresh_content)
        self.toolbar.setLayout(create_horizontal_layout(self.page_box))

    def populate_view(self, run: Run) -> None:
        spec = run.result.get_model(self.session.focus).spec
        labels = {key: page.label for key, page in PAGES.items() if page.is_applicable(run, spec)}
        key = self.page_box.currentData() if self.page_box.currentData() in labels else "parameters"
        self.page_box.show_choices(labels, key)
        self.page_box.setVisible(len(labels) > 1)
        if not self.table.table.rows:
            self.table.show_message("Working…")
        name = get_model_name(run, spec)
        self.session.submit_job(
            id(self),
            build_page,
            spec,
            key,
            on_success=lambda page: self._show_page(name, *page),
            on_failure=self._show_error,
            urgent=True,
        )
        self.figure.build_figure(build_estimates_figure, spec)

    def _show_page(
        self, name: str, equations: list[str], sentences: list[str], table: ReportTable
    ) -> None:
        self.equation_label.set_text("\n".join(map(to_single_line, equations)))
        self.quality_label.set_text(f"{name}. {' '.join(sentences)}")
        self.table.show_table(table, " ".join(table.footnotes) or "This model has no parameters.")

    def _show_error(self, error: Exception) -> None:
        self.equation_label.set_text("")
        self.quality_label.set_text("")
        self.table.show_message(str(error))
