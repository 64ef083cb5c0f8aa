"""Loads data in a worker. The session changes only if loading succeeds."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec.structs import asdict
from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from evidencelab.app.state.file_watcher import FileSignature, FileWatcher, get_file_signature
from evidencelab.app.state.session import Session
from evidencelab.app.transfer.import_dialog import ImportDialog, is_import_settings_error
from evidencelab.data.examples.registry import EXAMPLES, load_example
from evidencelab.data.table import ImportSettings, Table
from evidencelab.study.settings import Settings
from evidencelab.workers import reading
from evidencelab.workers.reading import ReloadedTable, Source

JOB_KEY = ("open", "table")


class DataLoader(QObject):
    loading_changed = Signal(bool)
    failed = Signal(str)
    file_opened = Signal(str)
    """Emitted with the path of a file that was loaded or reloaded."""
    changed_on_disk = Signal()

    def __init__(self, session: Session, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.session, self._window = session, parent
        self.source: Source | None = None
        """Path or pasted text of the open table; None for an example."""
        self.dialog: ImportDialog | None = None
        self._file_watcher = FileWatcher(self)
        self._file_watcher.changed.connect(self.changed_on_disk)
        session.data_opened.connect(self._on_data_opened)

    def open_path(self, path: str | PathLike[str]) -> None:
        self._open_source(Path(path).expanduser(), ImportSettings())

    def open_text(self, text: str) -> None:
        self._open_source(text, ImportSettings())

    def open_example(self, key: str) -> None:
        def on_loaded(table: Table) -> None:
            example = EXAMPLES[key]
            settings = Settings(example.target, models=example.models, groups=example.groups)
            self.session.open_table(table, settings)

        self._submit_job(load_example, key, on_success=on_loaded, on_failure=self._report_error)

    def reload_source(self) -> None:
        """Reload `source` as one undo step."""
        if source_and_table := self._get_source_and_table():
            self._reload_source(source_and_table[0], source_and_table[1].settings)

    def edit_import_settings(self) -> None:
        if source_and_table := self._get_source_and_table():
            source, table = source_and_table
            self._open_import_dialog(
                source, table.settings, partial(self._reload_source, source), table.detected
            )

    def _get_source_and_table(self) -> tuple[Source, Table] | None:
        if self.source is None or self.session.table is None:
            self.failed.emit("These data were not read from a file; open one first.")
            return None
        return self.source, self.session.table

    def _open_source(self, source: Source, settings: ImportSettings) -> None:
        signature = get_file_signature(source) if isinstance(source, Path) else None

        def on_loaded(table: Table) -> None:
            self.session.open_table(table)
            self._set_source(source, table, signature)

        on_failure = partial(
            self._handle_read_error, source, settings, partial(self._open_source, source)
        )
        self._submit_job(
            reading.read_source, source, settings, on_success=on_loaded, on_failure=on_failure
        )

    def _reload_source(self, source: Source, settings: ImportSettings) -> None:
        session = self.session
        old_table, study_settings = session.table, session.settings
        signature = get_file_signature(source) if isinstance(source, Path) else None

        def on_loaded(revision: ReloadedTable) -> None:
            if session.table is not old_table or session.settings != study_settings:
                self._reload_source(source, settings)  # The session changed during the job.
                return
            table = revision.table
            session.change_settings("Read again", table=table, **asdict(revision.settings))
            self._set_source(source, table, signature)
            session.message_posted.emit(" ".join([f"Read {table.name} again.", *revision.notes]))

        on_failure = partial(
            self._handle_read_error, source, settings, partial(self._reload_source, source)
        )
        arguments = (source, settings, session.shared_table, study_settings)
        self._submit_job(
            reading.reload_source, *arguments, on_success=on_loaded, on_failure=on_failure
        )

    def _submit_job(
        self,
        function: Callable[..., Any],
        *args: Any,
        on_success: Callable[[Any], None],
        on_failure: Callable[[Exception], None],
    ) -> None:
        def finish_loading(callback: Callable[[Any], None], outcome: Any) -> None:
            self.loading_changed.emit(False)
            callback(outcome)

        self._close_dialog()
        self.loading_changed.emit(True)
        self.session.dispatcher.submit_job(
            JOB_KEY,
            function,
            *args,
            on_success=partial(finish_loading, on_success),
            on_failure=partial(finish_loading, on_failure),
            urgent=True,
        )

    def _set_source(self, source: Source, table: Table, signature: FileSignature) -> None:
        self.source = Path(table.path) if table.path else source
        if table.path:
            self._file_watcher.watch_file(Path(table.path), signature)
            self.file_opened.emit(table.path)

    def _on_data_opened(self) -> None:
        """Cancel any pending load, which the newly opened table or run supersedes."""
        self.session.dispatcher.cancel_job(JOB_KEY)
        self._close_dialog()
        self.loading_changed.emit(False)
        table = self.session.table
        self.source = path = Path(table.path) if table and table.path else None
        self._file_watcher.watch_file(path)

    def _report_error(self, error: Exception) -> None:
        self.failed.emit(str(error))

    def _handle_read_error(
        self,
        source: Source,
        settings: ImportSettings,
        retry: Callable[[ImportSettings], None],
        error: Exception,
    ) -> None:
        if is_import_settings_error(error):
            self._open_import_dialog(source, settings, retry, ImportSettings(), error)
        else:
            self._report_error(error)

    def _open_import_dialog(
        self,
        source: Source,
        settings: ImportSettings,
        on_success: Callable[[ImportSettings], None],
        detected_settings: ImportSettings,
        error: Exception | None = None,
    ) -> None:
        self._close_dialog()
        dispatcher = self.session.dispatcher
        self.dialog = ImportDialog(
            dispatcher, source, settings, detected_settings, error, self._window
        )
        self.dialog.finished.connect(self._close_dialog)
        self.dialog.settings_accepted.connect(on_success)
        self.dialog.open()

    def _close_dialog(self) -> None:
        dialog, self.dialog = self.dialog, None
        if dialog:
            dialog.close()
            dialog.deleteLater()
