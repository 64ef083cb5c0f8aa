"""Actions of the History page, used by its buttons, shortcuts and context menu."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QFileDialog, QWidget

from evidencelab.app.history.details import SingleRunPane
from evidencelab.app.history.run_list import RunList
from evidencelab.app.state.session import Session
from evidencelab.app.transfer.export_actions import save_report
from evidencelab.app.views.export_dialog import prompt_save_path
from evidencelab.app.widgets.controls import Banner
from evidencelab.app.widgets.theme import get_theme
from evidencelab.figures.text import to_rich_text
from evidencelab.formatting import format_count, format_percent
from evidencelab.history.entries import Entry
from evidencelab.history.location import SUFFIX
from evidencelab.study.run import Run
from evidencelab.study.summaries.run_diff import MAX_RUNS, Rerun, verify_run

if TYPE_CHECKING:
    from evidencelab.history.store import Store

RERUN_JOB_KEY = ("history", "rerun")


class HistoryView(Protocol):
    """The members of the History page that `HistoryActions` uses."""

    session: Session
    external_path: Path | None
    entries: list[Entry]
    matching_entries: list[Entry]
    banner: Banner
    run_list: RunList
    single_run_pane: SingleRunPane

    @property
    def in_trash(self) -> bool: ...
    def edit_name(self) -> None: ...
    def open_file(self, path: Path | None, selected_numbers: Iterable[int] = ()) -> None: ...
    def read_store(
        self, function: Callable[[Store], Any], on_success: Callable[[Any], object]
    ) -> None: ...
    def modify_store(
        self, function: Callable[[Store], Any], on_success: Callable[[Any], object] | None = None
    ) -> None: ...


class HistoryActions(QObject):
    run_opened = Signal()

    def __init__(self, page: HistoryView, parent: QWidget) -> None:
        super().__init__(parent)
        self._parent_widget = parent
        self.page, create_action = page, self._create_action
        self.open = create_action(
            "Open", "Open in the workbench, and carry on from it.", self._open_selected_run
        )
        self.rerun = create_action(
            "Re-run",
            "Search again, and say whether the numbers match.",
            self._rerun_selected_run,
            "refresh",
        )
        self.report = create_action(
            "Report…",
            "Write a report of the chosen runs.",
            self._report_selected_runs,
            "file-document-outline",
        )
        self.export = create_action(
            "Export…",
            "Write the chosen runs, with only the cells that they used, to one file.",
            lambda: prompt_save_path(parent, "runs", SUFFIX[1:], self.export_selected_runs),
            "tray-arrow-up",
        )
        self.export_all_columns = create_action(
            "Export all columns…",
            "Write the chosen runs with their whole tables, unused columns and rows included.",
            lambda: prompt_save_path(
                parent, "runs", SUFFIX[1:], partial(self.export_selected_runs, all_columns=True)
            ),
        )
        self.import_selected = create_action(
            "Import",
            "Copy the chosen runs into your own history.",
            self._import_selected_runs,
            "tray-arrow-down",
        )
        self.star = create_action(
            "Star", "Mark as a favourite, or unmark (S).", self._star_selected_runs, "star-outline"
        )
        self.rename = create_action(
            "Rename", "Name this run (F2).", page.edit_name, "pencil-outline"
        )
        self.delete = create_action(
            "Delete", "Move to the trash (Del).", self._delete_selected_runs, "trash-can-outline"
        )
        self.restore = create_action(
            "Restore", "Take out of the trash.", self._restore_selected_runs, "restore"
        )
        self.run_actions = (
            *(self.open, self.rerun, self.report, self.export, self.export_all_columns),
            *(self.import_selected, self.restore, self.star, self.rename, self.delete),
        )
        # The key labelled Delete on a Mac keyboard sends Backspace.
        shortcuts = {self.star: ["S"], self.rename: ["F2"], self.delete: ["Del", "Backspace"]}
        for action, keys in shortcuts.items():
            action.setShortcuts(list(map(QKeySequence, keys)))
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.empty_trash = create_action(
            "Empty the trash…",
            "Remove its runs permanently.",
            self._confirm_empty_trash,
            "delete-forever-outline",
        )
        self.open_file = create_action(
            "Open a history…",
            "Look into another history file, without changing it or your own.",
            partial(self._prompt_history_file, page.open_file),
            "folder-open-outline",
        )
        self.import_file = create_action(
            "Import…",
            "Copy the runs of another history file into your own.",
            partial(self._prompt_history_file, self.import_history_file),
            "tray-arrow-down",
        )
        self.save_list = create_action(
            "List as CSV…",
            "Write the runs that match the search to a CSV file.",
            lambda: prompt_save_path(parent, "runs", "csv", self.export_run_list),
            "table",
        )

    def update_actions(self, selected_entries: Sequence[Entry]) -> None:
        is_default_history = self.page.external_path is None
        in_trash = self.page.in_trash
        selected_count = len(selected_entries)
        for action, visible, enabled in (
            (self.open, not in_trash, selected_count == 1),
            (self.rerun, not in_trash, selected_count == 1),
            (self.report, not in_trash, 1 <= selected_count <= MAX_RUNS),
            (self.export, is_default_history and not in_trash, selected_count),
            (self.export_all_columns, is_default_history and not in_trash, selected_count),
            (self.import_selected, not is_default_history, selected_count),
            (self.star, is_default_history and not in_trash, selected_count),
            (self.rename, is_default_history and not in_trash, selected_count == 1),
            (self.delete, is_default_history and not in_trash, selected_count),
            (self.restore, is_default_history and in_trash, selected_count),
            (self.empty_trash, is_default_history and in_trash, self.page.entries),
            (self.save_list, True, self.page.matching_entries),
        ):
            action.setVisible(visible)
            action.setEnabled(visible and bool(enabled))
        self.star.setText(
            "Unstar"
            if selected_entries and all(entry.starred for entry in selected_entries)
            else "Star"
        )

    def toggle_star(self, entries: Sequence[Entry]) -> None:
        run_numbers = _get_run_numbers(entries)
        starred = not all(entry.starred for entry in entries)
        if self.page.external_path is None:
            self.page.modify_store(lambda store: store.set_starred(run_numbers, starred))

    def save_edit(self, entry: Entry, field: str, text: str) -> None:
        updates: dict[str, Callable[[Store], object]] = {
            "name": lambda store: store.rename_run(entry.number, text),
            "note": lambda store: store.set_note(entry.number, text),
            "tags": lambda store: store.update_tags(
                entry.number, [text], store.get_entry(entry.number).tags
            ),
        }
        self.page.modify_store(updates[field])

    def export_selected_runs(self, path: Path, all_columns: bool = False) -> None:
        run_numbers = _get_run_numbers(self.page.run_list.get_selected_entries())

        def write_runs(store: Store) -> None:
            from evidencelab.history.transfer import export_runs

            # The dialog has already confirmed the replacement.
            export_runs(store, run_numbers, path, replace=True, all_columns=all_columns)

        scope = "the whole tables" if all_columns else "only the cells used"
        message = f"Exported {format_count(len(run_numbers), 'run')}, with {scope}, to {path}."
        self.page.modify_store(write_runs, lambda _: self.page.banner.show_message(message, "good"))

    def import_history_file(self, path: Path, run_numbers: Sequence[int] | None = None) -> None:
        def copy_runs(store: Store) -> dict[int, int]:
            from evidencelab.history.transfer import import_runs

            return import_runs(store, store.open_existing(path), run_numbers)

        def on_imported(renumbered: dict[int, int]) -> None:
            self.page.open_file(None, renumbered.values())
            message = (
                f"Your history now holds the {format_count(len(renumbered), 'run')} of {path.name}."
            )
            self.page.banner.show_message(message, "good")

        self.page.modify_store(copy_runs, on_imported)

    def export_run_list(self, path: Path) -> None:
        entries = self.page.matching_entries

        def write_list(store: Store) -> None:
            from evidencelab.history.transfer import export_list

            export_list(entries, path)

        message = f"Listed {format_count(len(entries), 'run')} in {path}."
        self.page.read_store(write_list, lambda _: self.page.banner.show_message(message, "good"))

    def _create_action(
        self, text: str, tooltip: str, slot: Callable[[], object], icon: str = ""
    ) -> QAction:
        action = QAction(text, self)
        action.setIconText(text)
        action.setToolTip(to_rich_text(tooltip))
        action.triggered.connect(lambda: slot())
        if icon:
            action.setIcon(get_theme().get_icon(f"mdi6.{icon}", "muted"))
        return action

    def _load_selected_runs(self, on_loaded: Callable[[list[Run]], object]) -> None:
        run_numbers = sorted(_get_run_numbers(self.page.run_list.get_selected_entries()))
        self.page.read_store(
            lambda store: [store.load_run(number) for number in run_numbers], on_loaded
        )

    def _open_selected_run(self) -> None:
        page, is_default_history = self.page, self.page.external_path is None

        def on_loaded(runs: list[Run]) -> None:
            if not is_default_history:
                # The autosaver sets the number if the default history also has this run.
                runs[0].number = None
            page.session.open_run(runs[0])
            self.run_opened.emit()

        self._load_selected_runs(on_loaded)

    def _rerun_selected_run(self) -> None:
        banner, dispatcher = self.page.banner, self.page.session.dispatcher

        def cancel_rerun() -> None:
            dispatcher.cancel_job(RERUN_JOB_KEY)
            banner.clear()

        def start_rerun(runs: list[Run]) -> None:
            label = f"Run {runs[0].number}."

            def show_outcome(outcome: Rerun) -> None:
                banner.show_message(f"{label} {outcome}", "good" if outcome.matches else "warning")

            banner.show_message(f"{label} Searching again…", "info", {"Stop": cancel_rerun})
            stop_button = banner.buttons["Stop"]

            def show_progress(fraction: float) -> None:
                if banner.buttons.get("Stop") is stop_button:  # no later message has replaced it
                    banner.label.set_text(f"{label} Searching again… {format_percent(fraction)}")

            dispatcher.submit_job(
                RERUN_JOB_KEY,
                verify_run,
                runs[0],
                on_success=show_outcome,
                on_failure=lambda error: banner.show_message(f"{label} {error}"),
                on_progress=show_progress,
            )

        self._load_selected_runs(start_rerun)

    def _report_selected_runs(self) -> None:
        page = self.page
        page.single_run_pane.commit_edits()
        run_numbers = sorted(_get_run_numbers(page.run_list.get_selected_entries()))

        def load_runs_and_notes(store: Store) -> tuple[list[Run], list[str]]:
            runs = [store.load_run(number) for number in run_numbers]
            return runs, [store.get_entry(number).remarks for number in run_numbers]

        page.read_store(
            load_runs_and_notes,
            lambda runs_and_notes: save_report(self._parent_widget, *runs_and_notes),
        )

    def _import_selected_runs(self) -> None:
        if self.page.external_path:
            self.import_history_file(
                self.page.external_path, _get_run_numbers(self.page.run_list.get_selected_entries())
            )

    def _star_selected_runs(self) -> None:
        self.toggle_star(self.page.run_list.get_selected_entries())

    def _delete_selected_runs(self) -> None:
        page = self.page
        run_numbers = _get_run_numbers(
            self.page.run_list.get_selected_entries(include_collapsed=True)
        )

        def undo_deletion() -> None:
            page.banner.clear()
            page.modify_store(lambda store: store.restore_runs(run_numbers))

        message = f"Moved {format_count(len(run_numbers), 'run')} to the trash."
        page.modify_store(
            lambda store: store.delete_runs(run_numbers),
            lambda _: page.banner.show_message(message, "info", {"Undo": undo_deletion}),
        )

    def _restore_selected_runs(self) -> None:
        run_numbers = _get_run_numbers(self.page.run_list.get_selected_entries())
        self.page.modify_store(lambda store: store.restore_runs(run_numbers))

    def _confirm_empty_trash(self) -> None:
        page, banner = self.page, self.page.banner

        # The confirmation does not cover runs that are moved to the trash afterwards.
        run_numbers = _get_run_numbers(page.entries)

        def empty_trash() -> None:
            banner.clear()
            page.modify_store(
                lambda store: store.empty_trash(only=run_numbers),
                lambda run_count: banner.show_message(
                    f"Removed {format_count(run_count, 'run')}.", "good"
                ),
            )

        banner.show_message(
            f"Remove the {format_count(len(run_numbers), 'run')} in the trash, and any data that "
            "no other run uses? This cannot be undone.",
            "warning",
            {"Delete permanently": empty_trash, "Keep": banner.clear},
        )

    def _prompt_history_file(self, on_selected: Callable[[Path], object]) -> None:
        name_filter = f"Histories (*{SUFFIX} *.backup *.unsaved);;All files (*)"
        dialog = QFileDialog(self._parent_widget, "Choose a history file", "", name_filter)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
        dialog.fileSelected.connect(lambda path: on_selected(Path(path)))
        dialog.open()


def _get_run_numbers(entries: Sequence[Entry]) -> list[int]:
    return [entry.number for entry in entries]
