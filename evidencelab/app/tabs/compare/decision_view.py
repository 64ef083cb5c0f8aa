"""The Compare tab's view for editing model priors and comparing expected losses."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import (
    QFrame,
    QGridLayout,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from evidencelab.app.state.session import Session
from evidencelab.app.tabs.compare.score_views import CompareView, ModelTableView
from evidencelab.app.views.base_tab import MIN_STACKED_HEIGHT
from evidencelab.app.views.figure_view import FigureView
from evidencelab.app.widgets.controls import (
    Banner,
    ElidedLabel,
    Label,
    NumberEdit,
    clear_layout,
    create_horizontal_layout,
    describe_widget,
)
from evidencelab.app.widgets.theme import set_style_kind
from evidencelab.errors import InputError
from evidencelab.figures.builders.comparison.ranking import build_ranking_figure
from evidencelab.formatting import format_percent
from evidencelab.reports.tables.base import ReportTable
from evidencelab.reports.tables.criteria import build_decision_table
from evidencelab.selection.decisions import COST_PER_INPUT, validate_cost
from evidencelab.study.editing.candidates import group_specs
from evidencelab.study.editing.updates import get_prior
from evidencelab.study.result import Result
from evidencelab.study.run import Run

PRIOR_TOOLTIP = (
    "How plausible each model was before these data, relative to the others. "
    "2 is twice as plausible as 1, and 0 rules a model out."
)
COST_TOOLTIP = (
    "What measuring one more input costs, as a share of the target's variance: at 0.001 an input "
    "must remove 0.1% of it. This affects the prediction loss only."
)


class PriorEditor(QFrame):
    """Editor of model priors, in candidate order so that reranking does not move its rows."""

    def __init__(self, session: Session, error_banner: Banner) -> None:
        super().__init__()
        self.session, self.error_banner = session, error_banner
        self.edits: dict[str, NumberEdit] = {}
        self._probability_labels: dict[str, Label] = {}
        self.reset_button = describe_widget(
            QPushButton("Make equal"), "Make the model priors equal"
        )
        self.reset_button.clicked.connect(lambda: self._apply_priors({}))
        content, scroll_area = QWidget(), QScrollArea(widgetResizable=True)
        self._grid = QGridLayout()
        self._grid.setVerticalSpacing(3)
        self._grid.setColumnStretch(0, 1)
        content_layout = QVBoxLayout(content)
        content_layout.setContentsMargins(0, 0, 4, 0)
        content_layout.addLayout(self._grid)
        content_layout.addStretch()
        scroll_area.setWidget(content)
        scroll_area.setFrameShape(QFrame.Shape.NoFrame)
        scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        content.setAutoFillBackground(False)
        scroll_area.viewport().setAutoFillBackground(False)
        layout = QVBoxLayout(set_style_kind(self, "card"))
        heading = Label("Model priors", "heading", PRIOR_TOOLTIP)
        layout.addLayout(
            create_horizontal_layout(heading, None, set_style_kind(self.reset_button, "link"))
        )
        layout.addWidget(scroll_area, 1)

    def show_priors(self, result: Result) -> None:
        """Show a row per candidate, keyed by its first spec, whose prior all variants share."""
        settings = result.settings
        names = {
            model.spec: (candidate.name, candidate.best)
            for candidate in result.candidates
            for model in candidate.models
            if model.log_evidence is not None
        }
        groups = group_specs(settings, (spec for spec in settings.models or () if spec in names))
        rows = {specs[0]: names[specs[0]] for specs in groups.values()}
        if list(rows) != list(self.edits):
            self._build_rows({spec: name for spec, (name, _) in rows.items()})
        priors = [
            0.0 if best.equivalent_to else get_prior(settings, spec)
            for spec, (_, best) in rows.items()
        ]
        for spec, prior in zip(rows, priors, strict=True):
            edit = self.edits[spec]
            if not edit.isModified():
                edit.set_value(prior)
            probability_text = format_percent(prior / sum(priors)) if prior else "out"
            self._probability_labels[spec].set_text(probability_text)
        self.reset_button.setEnabled(any(prior != 1 for prior in priors))

    def _build_rows(self, titles: dict[str, str]) -> None:
        self.edits, self._probability_labels = {}, {}
        clear_layout(self._grid)
        previous_widget: QWidget = self.reset_button
        for row_index, (spec, title) in enumerate(titles.items()):
            edit = self.edits[spec] = NumberEdit(f"The prior of {title}", PRIOR_TOOLTIP, "1")
            edit.setFixedWidth(56)
            edit.setAlignment(Qt.AlignmentFlag.AlignRight)
            edit.editingFinished.connect(self._on_prior_edited)
            probability_label = self._probability_labels[spec] = Label(
                kind="muted", tooltip="Its prior probability."
            )
            for column_index, widget in enumerate((ElidedLabel(title), edit, probability_label)):
                self._grid.addWidget(widget, row_index, column_index)
            self.setTabOrder(previous_widget, edit)
            previous_widget = edit

    def _on_prior_edited(self) -> None:
        if not any(edit.isModified() for edit in self.edits.values()):
            return
        try:
            entered_priors = {spec: edit.value() for spec, edit in self.edits.items()}
            priors = {
                spec: prior
                for spec, prior in entered_priors.items()
                if prior is not None and prior != 1
            }
            if min(priors.values(), default=0) < 0:
                raise InputError("A prior cannot be negative; use 0 to rule a model out.")
            if all(prior == 0 for prior in entered_priors.values()):
                raise InputError("That would rule out every model; keep one prior above 0.")
        except InputError as error:
            self.error_banner.show_message(str(error))
        else:
            self._apply_priors(priors)

    def _apply_priors(self, priors: dict[str, float]) -> None:
        self.error_banner.clear()
        for spec, edit in self.edits.items():
            edit.set_value(priors.get(spec, 1))
            edit.setModified(False)
        self.session.change_settings("Change model priors", priors=priors)


class DecisionTable(ModelTableView):
    """Table of expected losses, whose first footnote is shown in `advice_label`."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, footnotes=False)
        self.advice_label = Label(wrap=True)

    def show_built_table(self, table: ReportTable) -> None:
        self.show_table(table, empty_message=table.footnotes[0])
        self.select_row(self.session.focus)
        self.advice_label.set_text(table.footnotes[0] if table.rows else "")


class DecisionView(CompareView):
    title = "Decide"
    tooltip = "Set model priors, read the Bayes factors, and find the model of least expected loss."

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.error_banner, self.table = Banner(), DecisionTable(session)
        self.prior_editor = PriorEditor(session, self.error_banner)
        self.figure = FigureView(session)
        self.cost_edit = NumberEdit("The cost per input", COST_TOOLTIP, "0")
        self._cost = COST_PER_INPUT
        self.cost_edit.set_value(self._cost)
        self.cost_edit.setFixedWidth(72)
        self.cost_edit.editingFinished.connect(self._on_cost_edited)
        self.toolbar.setLayout(
            create_horizontal_layout(Label("Cost per input", tooltip=COST_TOOLTIP), self.cost_edit)
        )
        content_layout, results_layout = create_horizontal_layout(), QVBoxLayout()
        for widget in (self.error_banner, self.table.advice_label):
            widget.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
            results_layout.addWidget(widget)
        results_layout.addWidget(self.table)
        results_layout.addWidget(self.figure, 1)
        content_layout.addWidget(self.prior_editor, 2)
        content_layout.addLayout(results_layout, 5)
        self.body_layout.addLayout(content_layout)

    def populate_view(self, run: Run) -> None:
        self.prior_editor.show_priors(run.result)
        self.table.build_table(build_decision_table, self._cost)
        self.figure.build_figure(build_ranking_figure)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.figure.setVisible(self.height() >= MIN_STACKED_HEIGHT)

    def _on_cost_edited(self) -> None:
        try:
            cost = validate_cost(self.cost_edit.value() or 0.0)
        except InputError as error:
            self.error_banner.show_message(str(error))
            return
        self.error_banner.clear()
        if cost != self._cost:
            self._cost = cost
            self.refresh_content()
