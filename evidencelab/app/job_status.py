"""The Run and Stop actions, and job progress in the status bar."""

from PySide6.QtCore import QObject, QTimer

from evidencelab.app.actions import WindowActions
from evidencelab.app.state.session import Session
from evidencelab.app.status_bar import StatusBar
from evidencelab.app.transfer.data_loader import JOB_KEY, DataLoader
from evidencelab.formatting import format_count

POLL_INTERVAL_MS, SLOW_JOB_POLL_COUNT = 100, 6


class JobStatusController(QObject):
    def __init__(
        self,
        session: Session,
        data_loader: DataLoader,
        window_actions: WindowActions,
        status_bar: StatusBar,
    ) -> None:
        super().__init__(session)
        self._session, self._window_actions, self._status_bar = session, window_actions, status_bar
        self._is_loading = False
        self._busy_poll_count = 0
        self._poll_timer = QTimer(self, interval=POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(self._poll_workers)
        self._poll_timer.start()
        window_actions.run.triggered.connect(session.start_study)
        window_actions.stop.triggered.connect(self.stop_jobs)
        data_loader.loading_changed.connect(self._on_loading_changed)
        session.run_changed.connect(self._update_status)
        session.progressed.connect(self._update_status)

    def stop_jobs(self) -> None:
        self._session.dispatcher.cancel_job(JOB_KEY, grace_seconds=0.1)
        self._is_loading, self._busy_poll_count = False, 0
        self._session.stop_study()

    def _on_loading_changed(self, is_loading: bool) -> None:
        self._is_loading = is_loading
        self._update_status()

    def _poll_workers(self) -> None:
        """Count consecutive polls with pending tab jobs; only slow ones reach the status bar."""
        session = self._session
        self._busy_poll_count = (
            0 if session.dispatcher.is_idle or session.is_busy else self._busy_poll_count + 1
        )
        self._update_status()

    def _update_status(self) -> None:
        text, fraction = self._get_progress()
        self._status_bar.show_activity(text, fraction)
        self._window_actions.stop.setEnabled(bool(text))
        session = self._session
        is_running = session.is_busy or session.is_searching
        self._window_actions.run.setEnabled(session.table is not None and not is_running)

    def _get_progress(self) -> tuple[str, float | None]:
        session, runner = self._session, self._session.runner
        if self._is_loading:
            return "Reading…", None
        if session.is_searching:
            return self._get_search_progress()
        if not session.is_busy:
            return "Working…" if self._busy_poll_count > SLOW_JOB_POLL_COUNT else "", None
        if runner.setup is None:
            return "Preparing…", None
        model_count = len(runner.setup.settings.models or ())
        finished_count = model_count - len(runner.pending_progress)
        fraction = (finished_count + sum(runner.pending_progress.values())) / model_count
        return f"{finished_count} of {model_count} models", fraction

    def _get_search_progress(self) -> tuple[str, float | None]:
        runner, text = self._session.runner, f"Search round {self._session.search.round_number}"
        if not runner.pending_progress:
            return f"{text}: choosing models…", None
        finished_count = runner.fit_count - len(runner.pending_progress)
        fraction = (finished_count + sum(runner.pending_progress.values())) / runner.fit_count
        return f"{text}: {finished_count} of {format_count(runner.fit_count, 'model')}", fraction
