"""The Compare tab's view of the Bayes classifiers."""

from PySide6.QtGui import QResizeEvent

from evidencelab.app.state.session import Session
from evidencelab.app.tabs.compare.score_views import CompareView, ModelTableView
from evidencelab.app.views.base_tab import MIN_STACKED_HEIGHT
from evidencelab.app.views.figure_view import FigureView
from evidencelab.app.widgets.controls import SegmentedControl, create_horizontal_layout
from evidencelab.figures.builders.classifiers import build_classifiers_figure
from evidencelab.reports.tables.classifiers import build_classifiers_table
from evidencelab.study.analyses.classifiers import get_unavailable_reason
from evidencelab.study.analyses.criteria import compute_criteria
from evidencelab.study.run import Run


class ClassifierView(CompareView):
    title = "Classifiers"
    tooltip = "Bayes classifiers beside the regression models, for a yes/no or category target."

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.table, self.figure = ModelTableView(session), FigureView(session)
        self.body_layout.addWidget(self.table)
        self.body_layout.addWidget(self.figure, 1)
        self.page_selector = SegmentedControl("Show", {"table": "Scores", "figure": "Plot"})
        self.page_selector.value_selected.connect(self._update_layout)
        self.toolbar.setLayout(create_horizontal_layout(self.page_selector))

    def request_analyses(self, run: Run) -> None:
        if reason := get_unavailable_reason(run.result):
            self.progress_stack.show_message(reason)
        else:
            self.progress_stack.require_analysis(compute_criteria, auto_start=True)

    def populate_view(self, run: Run) -> None:
        self.table.build_table(build_classifiers_table)
        self.figure.build_figure(build_classifiers_figure)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_layout()

    def _update_layout(self) -> None:
        """Stack the table and the figure if both fit, and otherwise show the selected one."""
        is_stacked = self.height() >= MIN_STACKED_HEIGHT
        self.page_selector.setVisible(not is_stacked)
        self.table.setVisible(is_stacked or self.page_selector.value == "table")
        self.figure.setVisible(is_stacked or self.page_selector.value == "figure")
