"""Detail panes of the History page, for one saved run or a comparison of several."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from PySide6.QtCore import QEvent, QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import (
    QLineEdit,
    QPlainTextEdit,
    QSplitter,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)

from evidencelab.app.history.list_model import format_study_title
from evidencelab.app.state.dispatcher import Dispatcher
from evidencelab.app.views.plot_view import PlotView
from evidencelab.app.views.table_view import TableView
from evidencelab.app.widgets.controls import (
    Banner,
    ElidedLabel,
    Label,
    SegmentedControl,
    create_horizontal_layout,
    describe_widget,
)
from evidencelab.figures.elements import Figure, build_message_figure
from evidencelab.formatting import format_count, format_list
from evidencelab.history.entries import MAX_LENGTHS, TAG_SEPARATOR, Entry
from evidencelab.reports.run_previews import RunsPreview, preview_run, preview_runs
from evidencelab.reports.tables.runs import build_provenance_table, get_runs_identity
from evidencelab.study.findings.statement import get_cached_finding, get_caveat
from evidencelab.study.fingerprint import describe_run_identity
from evidencelab.study.run import Run

COMMIT_DELAY_MS = 700
JOB_KEY = ("history", "preview")


class DetailsPane(QWidget):
    """A plot and tables whose content is computed in a worker."""

    exported = Signal(object)
    """Emitted with the runs whose plot or table was written to a file."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.dispatcher, self.plot = dispatcher, PlotView()
        self.tables: list[TableView] = []
        self.runs: Sequence[Run] = ()
        self.plot.exported.connect(self._on_view_exported)
        self.body_layout = QVBoxLayout(self)
        self.body_layout.setSpacing(6)
        self.body_layout.setContentsMargins(0, 0, 0, 0)

    def show_message(self, message: str) -> None:
        self.dispatcher.cancel_job(JOB_KEY)
        self.plot.show_figure(build_message_figure("message", message))
        for table in self.tables:
            table.show_message(message)

    def _create_table_view(self) -> TableView:
        self.tables.append(table := TableView(footnotes=False))
        table.exported.connect(self._on_view_exported)
        return table

    def _on_view_exported(self) -> None:
        self.exported.emit(self.runs)

    def _submit_preview_job(
        self, build: Callable[..., Any], subject: Any, on_success: Callable[[Any], None]
    ) -> None:
        def on_failure(error: Exception) -> None:
            self.show_message(str(error))

        self.dispatcher.submit_job(
            JOB_KEY, build, subject, on_success=on_success, on_failure=on_failure, urgent=True
        )


class SingleRunPane(DetailsPane):
    edited = Signal(object, str, str)
    """Emitted with the Entry, the field ("name", "tags" or "note") and its new text."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(dispatcher)
        self.entry: Entry | None = None
        self.name_edit = describe_widget(
            QLineEdit(maxLength=MAX_LENGTHS["name"]), "Name", "Name this run (F2)."
        )
        self.name_edit.setStyleSheet("font-weight: 600")
        self.tags_edit = describe_widget(
            QLineEdit(placeholderText="Tags, separated by commas"), "Tags"
        )
        self.note_edit = describe_widget(QPlainTextEdit(tabChangesFocus=True), "Note")
        self.note_edit.setPlaceholderText("A note: what this run was for, and what you concluded")
        self.note_edit.setFixedHeight(2 * self.fontMetrics().lineSpacing() + 22)
        self.summary_label, self.verdict_label = ElidedLabel(kind="muted"), Label(wrap=True)
        self.ranking, self.provenance = self._create_table_view(), self._create_table_view()
        self.source_label, settings_view = ElidedLabel(kind="muted"), QWidget()
        settings_layout = QVBoxLayout(settings_view)
        settings_layout.setContentsMargins(0, 0, 0, 0)
        settings_layout.addWidget(self.source_label)
        settings_layout.addWidget(self.provenance, 1)
        views = {"fit": self.plot, "ranking": self.ranking, "settings": settings_view}
        tooltips = {
            "fit": "The best model's fit.",
            "ranking": "Every model's scores.",
            "settings": "The data, settings and versions that made this run.",
        }
        labels = {"fit": "Fit", "ranking": "Ranking", "settings": "Settings"}
        self.view_selector, stack = _create_view_stack("Preview", labels, tooltips, views)
        self.body_layout.addLayout(create_horizontal_layout(self.name_edit, self.view_selector))
        for widget in (
            self.summary_label,
            self.verdict_label,
            stack,
            self.tags_edit,
            self.note_edit,
        ):
            self.body_layout.addWidget(widget, widget is stack)
        self._commit_timer = QTimer(self, singleShot=True, interval=COMMIT_DELAY_MS)
        self._commit_timer.timeout.connect(self.commit_edits)
        self.note_edit.textChanged.connect(self._commit_timer.start)
        self.note_edit.installEventFilter(self)
        self.name_edit.editingFinished.connect(self.commit_edits)
        self.tags_edit.editingFinished.connect(self.commit_edits)
        self._committed_texts = self._get_texts()

    def show_entry(self, entry: Entry, editable: bool, is_new_selection: bool) -> None:
        """Show `entry`. The edit fields keep their text unless `is_new_selection`."""
        self.commit_edits()
        self.entry = entry
        self.name_edit.setPlaceholderText(format_study_title(entry))
        if is_new_selection:
            self.name_edit.setText(entry.name)
            self.name_edit.setCursorPosition(0)
            self.tags_edit.setText(f"{TAG_SEPARATOR} ".join(entry.tags))
            self.note_edit.setPlainText(entry.note)
            self._committed_texts = self._get_texts()
            self.verdict_label.set_text("")
        for field in (self.name_edit, self.tags_edit, self.note_edit):
            field.setReadOnly(not editable)
        self.tags_edit.setVisible(editable or bool(entry.tags))
        self.note_edit.setVisible(editable or bool(entry.note))
        summary_parts = [
            f"Run {entry.number}",
            entry.data,
            format_count(entry.rows_used, "row"),
            entry.date[:16],
        ]
        summary_parts += [f"from run {entry.parent}"] if entry.parent else []
        self.summary_label.setText("  ·  ".join(summary_parts))

    def show_run(self, run: Run, versions: Mapping[str, str]) -> None:
        def show_preview(preview: tuple[Figure, Any]) -> None:
            self.plot.metadata = describe_run_identity(run)
            self.plot.show_figure(preview[0])
            self.ranking.show_table(preview[1])

        self.runs = [run]
        sentences = get_cached_finding(run), run.result.verdict.headline, get_caveat(run)
        self.verdict_label.set_text(" ".join(filter(None, sentences)))
        self.source_label.setText(f"Source: {run.table.path}")
        self.source_label.setVisible(run.table.path is not None)
        self.provenance.show_table(build_provenance_table(run, versions))
        self._submit_preview_job(preview_run, run, show_preview)

    def commit_edits(self) -> None:
        """Emit `edited` for each field that has changed since the last commit."""
        old_texts, self._committed_texts = self._committed_texts, self._get_texts()
        for field, text in self._committed_texts.items():
            if self.entry and text != old_texts[field]:
                self.edited.emit(self.entry, field, text)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.FocusOut:
            self.commit_edits()
        return False

    def _get_texts(self) -> dict[str, str]:
        return {
            "name": self.name_edit.text(),
            "tags": self.tags_edit.text(),
            "note": self.note_edit.toPlainText(),
        }


class RunComparisonPane(DetailsPane):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(dispatcher)
        self.title_label, self.warning_banner = ElidedLabel(kind="title"), Banner()
        self.differences, self.ranking = self._create_table_view(), self._create_table_view()
        views = {"differences": self.differences, "joint": self.ranking}
        tooltips = {
            "differences": "Only what differs in the data, the settings and the results.",
            "joint": "The models of all these runs by their evidence, if it is comparable.",
        }
        labels = {"differences": "Differences", "joint": "One ranking"}
        self.view_selector, stack = _create_view_stack("Comparison", labels, tooltips, views)
        splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        splitter.addWidget(self.plot)
        splitter.addWidget(stack)
        splitter.setSizes([1100, 900])
        heading = create_horizontal_layout()
        heading.addWidget(self.title_label, 1)
        heading.addWidget(self.view_selector)
        self.body_layout.addLayout(heading)
        self.body_layout.addWidget(self.warning_banner)
        self.body_layout.addWidget(splitter, 1)

    def show_entries(self, entries: Sequence[Entry]) -> None:
        self.title_label.setText(f"Runs {format_list([str(entry.number) for entry in entries], 8)}")
        self.warning_banner.clear()

    def show_runs(self, runs: Sequence[Run]) -> None:
        self.runs, self.plot.metadata = runs, get_runs_identity(runs)
        self._submit_preview_job(preview_runs, runs, self._show_preview)

    def _show_preview(self, preview: RunsPreview) -> None:
        self.plot.show_figure(preview.figure)
        self.differences.show_table(preview.differences, "Nothing that is shown here differs.")
        self.ranking.show_table(preview.ranking, "These runs cannot be ranked together.")
        self.warning_banner.show_message(preview.incomparability_reason or "", "warning")


def _create_view_stack(
    name: str, labels: Mapping[str, str], tooltips: Mapping[str, str], views: Mapping[str, QWidget]
) -> tuple[SegmentedControl, QStackedWidget]:
    view_selector, stack = SegmentedControl(name, labels, tooltips), QStackedWidget()
    for view in views.values():
        stack.addWidget(view)
    view_selector.value_selected.connect(lambda key: stack.setCurrentWidget(views[key]))
    return view_selector, stack
