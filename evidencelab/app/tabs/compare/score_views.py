"""The Compare tab's views of model scores and their reliability."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QSize
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QSizePolicy, QVBoxLayout, QWidget

from evidencelab.app.state.session import Session
from evidencelab.app.tabs.compare.analysis_progress import AnalysisProgressStack
from evidencelab.app.views.base_tab import MIN_STACKED_HEIGHT, BaseTab
from evidencelab.app.views.figure_view import FigureView
from evidencelab.app.views.table_view import TableView
from evidencelab.app.widgets.combo_box import ComboBox
from evidencelab.app.widgets.controls import (
    Label,
    SegmentedControl,
    create_horizontal_layout,
    describe_widget,
)
from evidencelab.figures.builders.comparison import ranking, reliability
from evidencelab.reports.tables import criteria as tables
from evidencelab.reports.tables.base import ReportTable
from evidencelab.selection.criteria import CRITERIA, Question, list_criteria
from evidencelab.study.analyses.bic_validity import assess_bic_validity, get_best_model_with_bic
from evidencelab.study.analyses.criteria import compute_criteria
from evidencelab.study.analyses.decisions import (
    compute_prior_sensitivity,
    describe_sensitivity,
    get_incomparability_reason,
)
from evidencelab.study.run import Run

MAX_AUTO_REFIT_ROWS = 500
PLOT_MARGIN_LINES, LINES_PER_MODEL = 7, 2
QUESTION_TOOLTIPS = {
    Question.PROBABILITY: "Which model best accounts for the rows you have? Use these to explain.",
    Question.PREDICTION: "Which model will best predict further rows? Use these to forecast.",
}


class ModelTableView(TableView):
    """Table with one row per model, whose selection tracks the focused model."""

    def __init__(self, session: Session, footnotes: bool = True) -> None:
        super().__init__(footnotes=footnotes)
        self.session = session
        self.row_selected.connect(session.set_focus)

    def build_table(self, builder: Callable[..., ReportTable], *args: Any) -> None:
        """Run `builder(run, None, *args)` in a worker and show the resulting table."""
        self.set_stale(True)
        if not self.table.rows:
            self.show_message("Working…")
        self.session.submit_job(
            id(self),
            builder,
            None,
            *args,
            on_success=self.show_built_table,
            on_failure=self._show_error,
        )

    def show_built_table(self, table: ReportTable) -> None:
        self.show_table(table)
        self.select_row(self.session.focus)

    def sizeHint(self) -> QSize:
        footnote_height = (
            self.footnotes_label.heightForWidth(self.width())
            if self.footnotes_label.isVisible()
            else 0
        )
        return super().sizeHint() + QSize(0, footnote_height + 8)

    def _show_error(self, error: Exception) -> None:
        self.show_message(str(error))


class CompareView(BaseTab):
    """Base class of the Compare tab's views.

    `toolbar` is shown beside the view selector. `progress_stack` hides `body_layout` while analyses
    are pending.
    """

    tooltip = ""
    start_prompt = "Not computed yet."
    needs_comparable_models = False

    def __init__(self, session: Session) -> None:
        content = QWidget()
        # Connects to run_changed before BaseTab does, to cancel old jobs before new ones start.
        progress_stack = AnalysisProgressStack(session, content, self.start_prompt)
        super().__init__(session)
        self.progress_stack, self.toolbar = progress_stack, QWidget()
        self.toolbar.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Preferred)
        self.body_layout = QVBoxLayout(content)
        self.body_layout.setContentsMargins(0, 0, 0, 0)
        self.progress_stack.analyses_completed.connect(self._on_analyses_completed)
        self.setLayout(create_horizontal_layout(self.progress_stack))
        session.data_opened.connect(lambda: self.progress_stack.show_message("Fitting…"))

    def refresh_content(self) -> None:
        run = self.session.run
        if run is None:
            self.progress_stack.show_message(
                "Fitting…" if self.session.is_busy else "Nothing has been fitted."
            )
        elif self.needs_comparable_models and (reason := get_incomparability_reason(run.result)):
            self.progress_stack.show_message(reason)
        else:
            self.request_analyses(run)

    def request_analyses(self, run: Run) -> None:
        """Request the analyses that `populate_view` needs; by default there are none."""
        self.progress_stack.setCurrentWidget(self.progress_stack.content)
        self.populate_view(run)

    def populate_view(self, run: Run) -> None:
        raise NotImplementedError

    def mark_stale(self) -> None:
        super().mark_stale()
        for table in self.findChildren(TableView):
            table.set_stale(True)

    def _on_analyses_completed(self) -> None:
        if self.session.run:
            self.populate_view(self.session.run)


def is_cheap_to_refit(run: Run) -> bool:
    """Return whether repeated refits of every model are fast enough to start automatically."""
    uses_sampling = any(model.log_evidence_error for model in run.result.best_variants)
    return run.result.setup.rows_used <= MAX_AUTO_REFIT_ROWS and not uses_sampling


class ProbabilityView(CompareView):
    title = "Probabilities"
    tooltip = "Each model's probability from the evidence and from BIC, and the scores behind them."

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.ranking_plot, self.scores_plot = FigureView(session), FigureView(session)
        self.body_layout.addLayout(create_horizontal_layout(self.ranking_plot, self.scores_plot))
        self._drawn_model_count = 0

    def populate_view(self, run: Run) -> None:
        self._drawn_model_count = self._compute_model_capacity()
        self.ranking_plot.build_figure(ranking.build_ranking_figure, None, self._drawn_model_count)
        self.scores_plot.build_figure(ranking.build_scores_figure, None, self._drawn_model_count)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if (
            self.isVisible()
            and not self.session.is_busy
            and self._compute_model_capacity() != self._drawn_model_count
        ):
            self.refresh_content()

    def _compute_model_capacity(self) -> int:
        """Return the number of models to plot at the current height."""
        available_lines = self.height() / self.fontMetrics().height() - PLOT_MARGIN_LINES
        model_count = len(self.session.run.result.candidates) if self.session.run else 0
        return min(max(int(available_lines / LINES_PER_MODEL), 3), model_count)


class CriteriaView(CompareView):
    title = "Criteria"
    tooltip = "Rank by any criterion, among those that answer the same question."

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.question_selector = SegmentedControl(
            "Question",
            {question.name: question.value for question in Question},
            {question.name: tooltip for question, tooltip in QUESTION_TOOLTIPS.items()},
        )
        self.criterion_combo = describe_widget(
            ComboBox(), "Rank by", "The criterion that orders this table."
        )
        self.criterion_combo.setSizeAdjustPolicy(ComboBox.SizeAdjustPolicy.AdjustToContents)
        self.explanation_label = Label(kind="muted", wrap=True)
        self.table, self.figure = ModelTableView(session), FigureView(session)
        self.toolbar.setLayout(create_horizontal_layout(self.question_selector))
        heading_layout = create_horizontal_layout(
            Label("Rank by", tooltip=self.criterion_combo.accessibleDescription()),
            self.criterion_combo,
        )
        heading_layout.addWidget(self.explanation_label, 1)
        self.body_layout.addLayout(heading_layout)
        self.body_layout.addWidget(self.table)
        self.body_layout.addWidget(self.figure, 1)
        self._populate_criteria()
        self.question_selector.value_selected.connect(self._populate_criteria)
        self.question_selector.value_selected.connect(self.refresh_content)
        self.criterion_combo.activated.connect(self.refresh_content)

    def request_analyses(self, run: Run) -> None:
        self.progress_stack.require_analysis(compute_criteria, auto_start=True)

    def populate_view(self, run: Run) -> None:
        criterion_name = self.criterion_combo.currentData()
        self.explanation_label.set_text(CRITERIA[criterion_name].explanation)
        self.table.build_table(tables.build_criteria_table, criterion_name)
        self.figure.build_figure(ranking.build_criterion_figure, None, criterion_name)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.figure.setVisible(self.height() >= MIN_STACKED_HEIGHT)

    def _populate_criteria(self) -> None:
        self.criterion_combo.clear()
        for criterion in list_criteria(Question[self.question_selector.value]):
            self.criterion_combo.addItem(criterion.label, criterion.name)


class ValidityView(CompareView):
    title = "Is BIC valid?"
    tooltip = "Whether BIC's assumptions hold for each model on these data."

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.summary_label = Label(wrap=True)
        self.table, self.figure = ModelTableView(session, footnotes=False), FigureView(session)
        self._content_layout = create_horizontal_layout()
        self._content_layout.addWidget(self.table, 2)
        self._content_layout.addWidget(self.figure, 1)
        self.body_layout.addWidget(self.summary_label)
        self.body_layout.addLayout(self._content_layout, 1)

    def request_analyses(self, run: Run) -> None:
        self.progress_stack.require_analysis(assess_bic_validity, auto_start=True)

    def populate_view(self, run: Run) -> None:
        focused_model = run.result.get_model(self.session.focus)
        plotted_model = (
            get_best_model_with_bic(run.result) if focused_model.bic is None else focused_model
        )
        validities = (
            assess_bic_validity.get_cached(run, spec)
            for spec in dict.fromkeys([focused_model.spec, plotted_model.spec])
        )
        self.summary_label.set_text(
            " ".join(validity.summary for validity in validities if validity)
        )
        self.table.build_table(tables.build_validity_table)
        self.figure.build_figure(reliability.build_eigenvalues_figure, plotted_model.spec)

    def resizeEvent(self, event: QResizeEvent) -> None:
        is_tall, direction = self.height() >= MIN_STACKED_HEIGHT, QBoxLayout.Direction
        self._content_layout.setDirection(
            direction.TopToBottom if is_tall else direction.LeftToRight
        )
        self._content_layout.setStretch(0, 0 if is_tall else 2)


class SensitivityView(CompareView):
    title = "Sensitivity"
    tooltip = "How the ranking moves when the hyperparameter priors are made narrower or wider."
    start_prompt = (
        "See how the ranking moves when the priors on the signal-to-noise ratio and the bandwidths "
        "are made narrower or wider.\nEvery model is integrated again at four more widths."
    )
    needs_comparable_models = True

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.summary_label = Label(wrap=True)
        self.table, self.figure = ModelTableView(session, footnotes=False), FigureView(session)
        content_layout, table_layout = create_horizontal_layout(), QVBoxLayout()
        table_layout.addWidget(Label("Integrated log evidence", "muted", self.tooltip))
        table_layout.addWidget(self.table, 1)
        content_layout.addWidget(self.figure, 1)
        content_layout.addLayout(table_layout)
        self.figure.setMinimumWidth(320)
        self.body_layout.addWidget(self.summary_label)
        self.body_layout.addLayout(content_layout, 1)

    def request_analyses(self, run: Run) -> None:
        self.progress_stack.require_analysis(
            compute_prior_sensitivity, auto_start=is_cheap_to_refit(run)
        )

    def populate_view(self, run: Run) -> None:
        self.summary_label.set_text(describe_sensitivity(run))
        self.table.build_table(tables.build_sensitivity_table)
        self.figure.build_figure(reliability.build_sensitivity_figure)
