"""Progress page for an analysis that runs once per model."""

from functools import partial
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QPushButton, QStackedWidget, QVBoxLayout, QWidget

from evidencelab.app.state.session import Session
from evidencelab.app.widgets.controls import Label, create_horizontal_layout, describe_widget
from evidencelab.app.widgets.progress_bar import ProgressBar
from evidencelab.app.widgets.theme import set_style_kind
from evidencelab.formatting import format_count
from evidencelab.study.run import Analysis


class AnalysisProgressStack(QStackedWidget):
    """Shows progress instead of `content` until every model's analysis is cached.

    It then emits `analyses_completed`. There is one job per model, so that jobs run in parallel and
    cancellation keeps the completed results.
    """

    analyses_completed = Signal()

    def __init__(self, session: Session, content: QWidget, prompt: str) -> None:
        super().__init__()
        self.session, self.content, self.prompt = session, content, prompt
        self._pending_specs: set[str] = set()
        self._job: tuple[Analysis[..., Any], tuple[Any, ...]] | None = None
        self.message_label = Label(kind="muted", wrap=True)
        self.message_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.progress_bar = describe_widget(ProgressBar(textVisible=False), "Models done")
        self.progress_bar.setFixedWidth(260)
        self.start_button = set_style_kind(
            describe_widget(QPushButton("Compute"), "Compute"), "primary"
        )
        self.stop_button = describe_widget(QPushButton("Stop"), "Stop computing")
        self.start_button.clicked.connect(self._start_jobs)
        self.stop_button.clicked.connect(lambda: self._show_start_prompt(self.prompt))
        self._progress_page = set_style_kind(QWidget(), "card")
        layout = QVBoxLayout(self._progress_page)
        layout.setSpacing(12)
        layout.addStretch()
        layout.addWidget(self.message_label)
        layout.addLayout(
            create_horizontal_layout(
                None, self.progress_bar, self.start_button, self.stop_button, None
            )
        )
        layout.addStretch()
        self.addWidget(content)
        self.addWidget(self._progress_page)
        session.run_changed.connect(self._cancel_jobs)

    def require_analysis(self, analysis: Analysis[..., Any], *args: Any, auto_start: bool) -> None:
        """Ensure that `analysis(run, spec, *args)` is cached for every model.

        If results are missing and `auto_start` is false, show the start prompt instead.
        """
        if self._pending_specs and self._job == (analysis, args):
            return
        self._cancel_jobs()
        self._job = analysis, args
        if auto_start or not self._find_missing_specs():
            self._start_jobs()
        else:
            self._show_start_prompt(self.prompt)

    def show_message(self, message: str) -> None:
        """Cancel pending jobs and show `message` without any controls."""
        self._cancel_jobs()
        self.message_label.set_text(message)
        for widget in (self.progress_bar, self.start_button, self.stop_button):
            widget.hide()
        self.setCurrentWidget(self._progress_page)

    def _find_missing_specs(self) -> list[str]:
        run = self.session.run
        if run is None or self._job is None:
            return []
        analysis, args = self._job
        specs = (model.spec for model in run.result.best_variants)
        return [spec for spec in specs if analysis.get_cached(run, spec, *args) is None]

    def _start_jobs(self) -> None:
        assert self._job is not None
        (analysis, args), missing_specs = self._job, self._find_missing_specs()
        had_focus = self.start_button.hasFocus()
        self._pending_specs = set(missing_specs)
        self.progress_bar.setRange(0, len(missing_specs))
        for spec in missing_specs:
            on_finished = partial(self._on_job_finished, spec)
            self.session.submit_job(
                (id(self), spec),
                analysis,
                spec,
                *args,
                on_success=on_finished,
                on_failure=self._on_job_failed,
            )
        self._update_progress()
        if had_focus:
            self.stop_button.setFocus()

    def _on_job_finished(self, spec: str, _: object) -> None:
        self._pending_specs.discard(spec)
        self._update_progress()

    def _update_progress(self) -> None:
        if not self._pending_specs:
            self.setCurrentWidget(self.content)
            self.analyses_completed.emit()
            return
        self.message_label.set_text(
            f"Working: {format_count(len(self._pending_specs), 'model')} to go…"
        )
        self.progress_bar.setValue(self.progress_bar.maximum() - len(self._pending_specs))
        self.progress_bar.show()
        self.stop_button.show()
        self.start_button.hide()
        self.setCurrentWidget(self._progress_page)

    def _on_job_failed(self, error: Exception) -> None:
        self._show_start_prompt(str(error))

    def _show_start_prompt(self, message: str) -> None:
        self.show_message(message)
        self.start_button.show()

    def _cancel_jobs(self) -> None:
        while self._pending_specs:
            self.session.dispatcher.cancel_job(("run", (id(self), self._pending_specs.pop())))
