"""Runs the model checks of a finished run in the background, best model first."""

import time

from PySide6.QtCore import QObject, Signal

from evidencelab.app.state.session import Session, SessionState
from evidencelab.study.analyses.checks import run_model_checks
from evidencelab.study.run import Run

OPTIONAL_CHECKS_BUDGET_SECONDS = 5.0


class CheckScheduler(QObject):
    """Always checks the best and the focused model, and the others within a time budget."""

    changed = Signal()

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self.session = session
        self.active_spec: str | None = None
        self.errors: dict[str, str] = {}
        self._run: Run | None = None
        self._deadline = 0.0
        session.run_changed.connect(self._on_run_changed)
        session.focus_changed.connect(self._on_focus_changed)
        session.analyses_added.connect(self.changed)

    def _on_run_changed(self) -> None:
        session = self.session
        session.dispatcher.cancel_job(("run", "check_scheduler"))
        self.active_spec = None
        # `run_changed` for the same finished run means that the user cancelled its jobs.
        if session.state is SessionState.DONE and session.run is not self._run:
            self._run, self.errors = session.run, {}
            self._deadline = time.monotonic() + OPTIONAL_CHECKS_BUDGET_SECONDS
            self._check_next_model()
        self.changed.emit()

    def _on_focus_changed(self) -> None:
        if self.active_spec is None and self.session.state is SessionState.DONE:
            self._check_next_model()

    def _check_next_model(self, _result: object = None) -> None:
        run, self.active_spec = self.session.run, None
        if run is None:
            return
        queued_specs = [run.result.best.spec, self.session.focus or run.result.best.spec]
        if time.monotonic() < self._deadline:
            queued_specs += [model.spec for model in run.result.best_variants]
        unchecked_specs = (
            spec
            for spec in queued_specs
            if spec not in self.errors and not run_model_checks.get_cached(run, spec)
        )
        if spec := next(unchecked_specs, None):
            self.active_spec = spec
            self.session.submit_job(
                "check_scheduler",
                run_model_checks,
                spec,
                on_success=self._check_next_model,
                on_failure=self._on_check_failed,
            )
        self.changed.emit()

    def _on_check_failed(self, error: Exception) -> None:
        self.errors[self.active_spec or ""] = str(error)
        self._check_next_model()
