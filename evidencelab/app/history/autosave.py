"""Saves every finished run to the history, and shows the outcome in the status bar."""

import logging
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QPushButton, QWidget

from evidencelab.app.history.store_thread import StoreThread, to_input_error
from evidencelab.app.state.session import Session
from evidencelab.app.views.export_dialog import prompt_save_path
from evidencelab.app.widgets import preferences
from evidencelab.app.widgets.controls import ElidedLabel, create_horizontal_layout, describe_widget
from evidencelab.app.widgets.theme import get_theme, set_style_kind
from evidencelab.errors import InputError
from evidencelab.formatting import format_count
from evidencelab.history.location import SUFFIX, HistoryError, get_default_path
from evidencelab.study.run import AnalysisRecord, Run

if TYPE_CHECKING:
    from evidencelab.history.store import Store


@dataclass(eq=False)
class PendingSave:
    """A run queued for saving; the store thread sets `is_saved`, `number` and `error_message`."""

    run: Run
    parent: Run | None
    chain: str
    is_saved: bool = False
    number: int | None = None
    error_message: str = ""


class Autosaver(QObject):
    history_changed = Signal()
    """The default history file has changed."""
    status_changed = Signal()
    about_to_close = Signal()
    """Emitted while `store_thread` still accepts jobs, so that pending edits can be saved."""

    def __init__(self, session: Session, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.session, self.path = session, get_default_path()
        self.store_thread = StoreThread(self.path, self)
        self.pending_saves: list[PendingSave] = []
        self._chain, self._previous_run = secrets.token_hex(8), session.run
        # Saving is deferred until the run has been painted, since both need the GIL.
        self._save_timer = QTimer(self, singleShot=True, interval=0)
        self._save_timer.timeout.connect(self.save_pending_runs)
        self._fallback_status = ""
        self._note: tuple[Run | None, str] = (None, "")
        self.autosave_action = action = QAction("Save Runs to the &History", self, checkable=True)
        action.setToolTip(f"Keep every finished run, with a copy of its data, in {self.path}")
        action.setChecked(preferences.get_preference("saving", True))
        action.toggled.connect(self._on_autosave_toggled)
        session.data_opened.connect(self._start_chain)
        session.run_finished.connect(self.queue_run)
        session.analyses_added.connect(self._save_analyses)
        session.run_changed.connect(self.status_changed)
        self.history_changed.connect(self._refresh_run_record)

    @property
    def error_message(self) -> str:
        """The latest save error among `pending_saves`, or an empty string."""
        return next(
            (
                pending.error_message
                for pending in reversed(self.pending_saves)
                if pending.error_message
            ),
            "",
        )

    @property
    def status(self) -> str:
        run = self.session.run
        if self.error_message:
            return f"{format_count(len(self.pending_saves), 'run')} not saved. {self.error_message}"
        if self.pending_saves:
            return "Saving…"
        if run and run.number:
            return f"Saved as run {run.number}, with its data, in {_abbreviate_path(self.path)}"
        if not self.autosave_action.isChecked():
            return "Saving is off"
        return (
            self._fallback_status
            or f"Runs and their data are kept in {_abbreviate_path(self.path)}"
        )

    def create_status_widget(self) -> QWidget:
        return AutosaveStatusWidget(self)

    def save_pending_runs(self) -> None:
        self._save_timer.stop()
        for pending in self.pending_saves:
            pending.error_message = ""
        self.store_thread.submit_store_job(
            partial(_save_runs, list(self.pending_saves)),
            self._on_save_finished,
            self._on_save_failed,
        )
        self.status_changed.emit()

    def save_to_file(self, path: Path) -> None:
        """Save `pending_saves` to the history file at `path` instead of the default one."""
        pending_saves = list(self.pending_saves)

        def save_runs(store: Store) -> None:
            other_store = type(store)(path)
            for pending in pending_saves:
                other_store.save_run(pending.run, pending.parent, pending.chain)
                pending.is_saved = True

        def on_saved(_: None) -> None:
            self._fallback_status = f"Saved in {_abbreviate_path(path)}"
            self._on_save_finished()

        self.store_thread.submit_store_job(save_runs, on_saved, self._on_save_failed)

    def mark_exported(self, runs: Sequence[Run] | None = None) -> None:
        """Mark `runs` (default: the session's) as exported, so later edits do not collapse them."""
        exported_runs = list(filter(None, [self.session.run] if runs is None else runs))
        if exported_runs and self.autosave_action.isChecked():
            self.store_thread.submit_store_job(
                lambda store: store.mark_exported(
                    filter(None, map(store.find_run_number, exported_runs))
                ),
                lambda _: self.history_changed.emit(),
                self.session.message_posted.emit,
            )

    def get_note(self, run: Run) -> str:
        """Return the stored remarks of `run` if it is the session's run, else an empty string."""
        return self._note[1] if self._note[0] is run else ""

    def close(self) -> None:
        """Flush pending saves; runs that fail go to a recovery file, imported at the next start."""
        self.about_to_close.emit()
        if self._save_timer.isActive():
            self.save_pending_runs()
        if self.pending_saves:
            self.store_thread.submit_store_job(
                partial(_write_recovery_file, list(self.pending_saves)),
                self._on_save_finished,
                self._on_save_failed,
            )
        self.store_thread.close()

    def _on_autosave_toggled(self, enabled: bool) -> None:
        preferences.set_preference("saving", enabled)
        if not enabled:
            self.pending_saves = [
                pending for pending in self.pending_saves if not pending.error_message
            ]
        self.status_changed.emit()

    def _start_chain(self) -> None:
        self._chain, self._previous_run = secrets.token_hex(8), self.session.run
        self._fallback_status = ""
        self._refresh_run_record()

    def _refresh_run_record(self) -> None:
        """Reload the number and note of the session's run, which may be imported or deleted."""

        def find_record(run: Run, store: Store) -> tuple[int | None, str]:
            number = store.find_run_number(run)
            return number, store.get_entry(number).remarks if number else ""

        def apply_record(run: Run, number_and_note: tuple[int | None, str]) -> None:
            self._note = run, number_and_note[1]
            if number_and_note[0] != run.number:
                run.number = number_and_note[0]
                self.session.run_saved.emit()
                self.status_changed.emit()

        if run := self.session.run:
            self.store_thread.submit_store_job(
                partial(find_record, run), partial(apply_record, run), lambda _: None
            )

    def queue_run(self, run: Run) -> None:
        self._fallback_status = ""
        if self.autosave_action.isChecked():
            self.pending_saves.append(PendingSave(run, self._previous_run, self._chain))
            self._previous_run = run
            self._save_timer.start()
            self.status_changed.emit()

    def _save_analyses(self, run: Run, analyses: dict[str, AnalysisRecord]) -> None:
        if self.autosave_action.isChecked() and not self.error_message:
            self.store_thread.submit_store_job(
                lambda store: store.add_analyses(run, analyses),
                lambda _: None,
                lambda error_message: self.session.message_posted.emit(
                    f"An analysis was not saved. {error_message}"
                ),
            )

    def _on_save_finished(self, _: object = None) -> None:
        has_new_number = False
        for pending in [pending for pending in self.pending_saves if pending.is_saved]:
            self.pending_saves.remove(pending)
            pending.run.number = pending.number
            has_new_number = has_new_number or bool(pending.number)
        if has_new_number:
            self.session.run_saved.emit()
            self.history_changed.emit()
        self.status_changed.emit()

    def _on_save_failed(self, error_message: str) -> None:
        for pending in self.pending_saves:
            pending.error_message = error_message
        self._on_save_finished()


class AutosaveStatusWidget(QWidget):
    def __init__(self, autosaver: Autosaver) -> None:
        super().__init__()
        self.autosaver = autosaver
        self.label = ElidedLabel(kind="muted")
        self.retry_button = self._create_link("Try again", "Save to the history once more.")
        self.save_as_button = self._create_link(
            "Save elsewhere…", "Save to a history file of your choice."
        )
        self.retry_button.clicked.connect(autosaver.save_pending_runs)
        self.save_as_button.clicked.connect(self._prompt_history_path)
        self.setLayout(
            create_horizontal_layout(self.label, self.retry_button, self.save_as_button, spacing=4)
        )
        autosaver.status_changed.connect(self._update_view)
        get_theme().changed.connect(self._update_view)
        self._update_view()

    def _create_link(self, text: str, tooltip: str) -> QPushButton:
        button = describe_widget(set_style_kind(QPushButton(text, self), "link"), text, tooltip)
        button.setStyleSheet("padding: 0 4px")
        return button

    def _prompt_history_path(self) -> None:
        prompt_save_path(self, "runs", SUFFIX[1:], self.autosaver.save_to_file)

    def _update_view(self) -> None:
        has_failed = bool(self.autosaver.error_message)
        self.label.setText(self.autosaver.status)
        describe_widget(self.label, "Saving", self.autosaver.status)
        style_sheet = f"color: {get_theme().palette.bad}" if has_failed else ""
        if style_sheet != self.label.styleSheet():
            self.label.setStyleSheet(style_sheet)
        self.retry_button.setVisible(has_failed)
        self.save_as_button.setVisible(has_failed)


def _save_runs(pending_saves: list[PendingSave], store: Store) -> None:
    from evidencelab.history.transfer import import_recovery_files

    for pending in (pending for pending in pending_saves if not pending.is_saved):
        try:
            pending.number = store.save_run(pending.run, pending.parent, pending.chain)
            pending.is_saved = True
        except HistoryError:
            raise  # the remaining saves would also fail
        except Exception as error:
            pending.error_message = str(to_input_error(error))
    import_recovery_files(store)


def _write_recovery_file(pending_saves: list[PendingSave], store: Store) -> None:
    from evidencelab.history.transfer import save_recovery_file

    if runs := [pending.run for pending in pending_saves if not pending.is_saved]:
        description = format_count(len(runs), "unsaved run")
        try:
            logging.getLogger("evidencelab").warning(
                "Kept %s in %s.", description, save_recovery_file(store, runs)
            )
        except InputError as error:
            raise InputError(f"Could not keep {description}. {error}") from error


def _abbreviate_path(path: Path) -> str:
    home = Path.home()
    return str("~" / path.relative_to(home) if path.is_relative_to(home) else path)
