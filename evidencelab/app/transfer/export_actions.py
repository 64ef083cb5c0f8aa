"""Export actions. Each export runs in a worker on the run that was current at the request."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFileDialog, QMenu, QWidget

from evidencelab.app import lazy_imports
from evidencelab.app.state.dispatcher import Dispatcher
from evidencelab.app.state.session import Session
from evidencelab.app.transfer.screenshots import ScreenshotMenu
from evidencelab.app.views.export_dialog import ExportDialog, prompt_save_path
from evidencelab.app.views.style_state import SessionStyleState
from evidencelab.app.widgets.toast import Toast
from evidencelab.errors import InputError
from evidencelab.figures.elements import Figure
from evidencelab.reports.documents.table_formats import TABLE_FORMATS
from evidencelab.reports.file_names import build_file_stem
from evidencelab.reports.jobs import build_figure, call_by_name
from evidencelab.study.fingerprint import describe_run_identity
from evidencelab.study.run import Run

REPORT_LABELS = {"html": "web page", "docx": "Word document", "zip": "LaTeX project"}
_TOAST_MARGIN = 40
_PREPARING_MESSAGE = "Preparing the figure…"


def _snapshot_runs(value: Any) -> Any:
    """Copy a Run or a list of Runs, omitting cached solvers and analyses that are added later."""
    if not isinstance(value, Run):
        return list(map(_snapshot_runs, value)) if isinstance(value, list) else value
    copy = Run(value.table, value.result, value.analysis_records)
    copy.number = value.number
    return copy


class Exporter(QObject):
    """Runs exports in the workers and reports their outcome in a toast."""

    exported = Signal(object)
    """Emitted with the exported runs, which may differ from the session's run."""

    def __init__(self, window: QWidget, dispatcher: Dispatcher) -> None:
        super().__init__(window)
        self.window, self.dispatcher = window, dispatcher
        self.toast = Toast(window, _TOAST_MARGIN)

    def submit_export(
        self, export_kind: str, description: str, subject: Run | list[Run], *args: Any
    ) -> None:
        """Call `EXPORT_FUNCTIONS[export_kind](subject, *args)`, which returns the output path."""
        self.toast.show_message(f"Writing {description}…", "info")
        key, args = ("export", object()), (_snapshot_runs(subject), *args)
        on_success = partial(self.report_saved, [subject] if isinstance(subject, Run) else subject)
        function_name = lazy_imports.EXPORT_FUNCTIONS[export_kind]
        self.dispatcher.submit_job(
            key,
            call_by_name,
            function_name,
            *args,
            on_success=on_success,
            on_failure=self.report_error,
            urgent=True,
        )

    def prompt_report_export(
        self, runs: Sequence[Run], notes: Sequence[str], *extensions: str
    ) -> None:
        name = f"{build_file_stem(runs[0])}-report" if len(runs) == 1 else "comparison-of-runs"
        prompt_save_path(
            self.window,
            name,
            {extension: REPORT_LABELS[extension] for extension in extensions or REPORT_LABELS},
            lambda path: self.submit_export("report", path.name, list(runs), path, list(notes)),
        )

    def report_saved(self, runs: Sequence[Run] | None, path: Path) -> None:
        self.toast.show_message(f"Saved {path}", "good")
        self.exported.emit(runs)

    def report_error(self, error: Exception) -> None:
        is_input_error = isinstance(error, InputError)
        self.toast.show_failure(str(error) if is_input_error else f"The export failed: {error}")


def save_report(parent: QWidget, runs: Sequence[Run], notes: str | Sequence[str] = ()) -> None:
    """Prompt for a path, then write the report of one run or the comparison of several.

    `notes` has one entry per run. Raises LookupError if the window of `parent` has no `Exporter`.
    """
    window = parent.window()
    exporter = window.findChild(Exporter)
    if exporter is None:
        raise LookupError(f"The window of parent={parent!r} has no Exporter; create ExportActions.")
    exporter.prompt_report_export(runs, [notes] if isinstance(notes, str) else notes)


class ExportActions(QObject):
    """Provides `export_menu` and `report_action`. Set `get_note` to add run notes to reports."""

    exported = Signal(object)
    """Emitted with the exported runs, or None for the session's run."""

    def __init__(self, session: Session, window: QWidget) -> None:
        super().__init__(window)
        self.session, self.window = session, window
        self.get_note: Callable[[Run], str] = lambda run: ""
        self.exporter = Exporter(window, session.dispatcher)
        self.exporter.exported.connect(self.exported)
        toast = self.exporter.toast

        self.report_action = QAction("Report…", self)
        self.report_action.setToolTip("Write a report of this run, as a web page or for Word")
        self.report_action.setShortcut("Ctrl+Shift+R")
        self.report_action.triggered.connect(lambda: self.prompt_report_export())
        self.export_menu = menu = QMenu("&Export", window)
        for extension, label in REPORT_LABELS.items():
            menu.addAction(f"Report as a {label}…", partial(self.prompt_report_export, extension))
        menu.addAction("Python script…", self.prompt_script_export)
        menu.addSeparator()
        self.figures_menu, self.tables_menu = menu.addMenu("&Figure"), menu.addMenu("&Table")
        self.figures_menu.aboutToShow.connect(self._populate_figures_menu)
        self.tables_menu.aboutToShow.connect(self._populate_tables_menu)
        menu.addAction("All figures and tables…", self.prompt_full_export)
        self._run_actions = [self.report_action, *menu.actions()]
        menu.addSeparator()
        self.screenshot_menu = ScreenshotMenu(window, self._get_run_metadata)
        self.screenshot_menu.saved.connect(partial(self.exporter.report_saved, None))
        self.screenshot_menu.copied.connect(self._on_screenshot_copied)
        self.screenshot_menu.executor.failed.connect(toast.show_failure)
        menu.addMenu(self.screenshot_menu)
        session.run_changed.connect(self._update_actions)
        session.run_changed.connect(self._cancel_figure_job)
        self._update_actions()

    def close(self) -> None:
        self.session.dispatcher.cancel_group("export")
        self.screenshot_menu.executor.discard_results()

    def prompt_report_export(self, *extensions: str) -> None:
        run = self._get_run()
        self.exporter.prompt_report_export([run], [self.get_note(run)], *extensions)

    def prompt_script_export(self) -> None:
        run = self._get_run()
        self._prompt_export(build_file_stem(run), "py", lambda path: ("script", run, path))

    def prompt_table_export(self, name: str, extension: str, model: str | None = None) -> None:
        run = self._get_run()
        self._prompt_export(
            f"{build_file_stem(run)}-{name}",
            extension,
            lambda path: ("table", run, name, path, model),
        )

    def prompt_full_export(self) -> None:
        run, model = self._get_run(), self.session.focus

        def export_to_directory(output_directory: str) -> None:
            self.exporter.submit_export(
                "all", "the figures and tables", run, output_directory, model
            )

        dialog = QFileDialog(self.window, "Choose where to make the folder of figures and tables")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setFileMode(QFileDialog.FileMode.Directory)
        dialog.fileSelected.connect(export_to_directory)
        dialog.open()

    def open_figure(self, name: str, model: str | None = None) -> None:
        """Build the figure `name` in a worker, then open it in the export dialog."""
        run = self._get_run()

        def on_figure_built(figure: Figure) -> None:
            self.exporter.toast.hide()
            styles = SessionStyleState.get_instance(self.session)
            dialog = ExportDialog(figure, describe_run_identity(run), self.window, styles)
            dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            dialog.exported.connect(partial(self.exporter.report_saved, [run]))
            dialog.open()

        self.exporter.toast.show_message(_PREPARING_MESSAGE, "info")
        self.session.submit_job(
            "export",
            build_figure,
            name,
            model,
            on_success=on_figure_built,
            on_failure=self.exporter.report_error,
        )

    def _get_run(self) -> Run:
        assert self.session.run is not None  # the actions are disabled without one
        return self.session.run

    def _get_run_metadata(self) -> dict[str, str]:
        return describe_run_identity(self.session.run) if self.session.run else {}

    def _prompt_export(
        self, name: str, extension: str, build_arguments: Callable[[Path], tuple[Any, ...]]
    ) -> None:
        def export_to_path(path: Path) -> None:
            export_kind, *args = build_arguments(path)
            self.exporter.submit_export(export_kind, path.name, *args)

        prompt_save_path(self.window, name, extension, export_to_path)

    def _get_applicable_entries(self, registry: Any) -> list[tuple[str, str, str | None]]:
        """Return the name, label and model spec of each entry that applies to the run."""
        run, focus = self.session.run, self.session.focus
        return [
            (entry.name, entry.label, focus if entry.per_model else None)
            for entry in registry.values()
            if run and entry.is_applicable(run)
        ]

    def _populate_figures_menu(self) -> None:
        from evidencelab.figures.builders.registry import FIGURES

        self.figures_menu.clear()
        for name, label, model in self._get_applicable_entries(FIGURES):
            self.figures_menu.addAction(f"{label}…", partial(self.open_figure, name, model))

    def _populate_tables_menu(self) -> None:
        from evidencelab.reports.tables.registry import TABLES

        for submenu in self.tables_menu.findChildren(QMenu):
            submenu.deleteLater()
        self.tables_menu.clear()
        for name, label, model in self._get_applicable_entries(TABLES):
            format_menu = self.tables_menu.addMenu(label)
            for extension, table_format in TABLE_FORMATS.items():
                format_menu.addAction(
                    f"{table_format.label}…",
                    partial(self.prompt_table_export, name, extension, model),
                )

    def _on_screenshot_copied(self) -> None:
        self.exporter.toast.show_message("Copied to the clipboard", "good")
        self.exported.emit(None)

    def _cancel_figure_job(self) -> None:
        """Cancel the pending figure when the study is stopped or its settings change."""
        self.session.dispatcher.cancel_job(("run", "export"))
        if _PREPARING_MESSAGE in self.exporter.toast.text():
            self.exporter.toast.hide()

    def _update_actions(self) -> None:
        """Disable exports while the run is stale or partially fitted."""
        for action in self._run_actions:
            action.setEnabled(
                self.session.run is not None
                and not self.session.is_busy
                and not self.session.is_searching
            )
