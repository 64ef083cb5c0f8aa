"""Edits of the table's columns: their kinds, and the formulas of computed ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import asdict
from PySide6.QtCore import QObject, Signal

from evidencelab.app.state.session import Session
from evidencelab.app.tabs.data.computed_form import ComputedColumnForm
from evidencelab.app.widgets.controls import Banner
from evidencelab.data.parsing.ambiguity import AmbiguousFileError
from evidencelab.data.table import ImportSettings, Kind
from evidencelab.workers import reading


class ColumnEditor(QObject):
    """Applies each edit in a worker, through `start_job`, as one undo step."""

    edit_finished = Signal(str)
    """Emitted with the column's name, whether the edit succeeded or not."""

    def __init__(self, session: Session, banner: Banner, start_job: Callable[..., None]) -> None:
        super().__init__(banner)
        self.session, self.banner, self._start_job = session, banner, start_job
        self.form = ComputedColumnForm()
        self.form.submitted.connect(self._on_form_submitted)
        session.data_opened.connect(self.form.hide)

    def get_formulas(self) -> dict[str, str]:
        table = self.session.table
        return (table.settings.computed or {}) if table else {}

    def edit_formula(self, name: str) -> None:
        self.form.open_column(name, self.get_formulas()[name])

    def set_formula(self, name: str, formula: str) -> None:
        """Add or replace the computed column `name`; an empty `formula` removes it."""
        label = "Compute a column" if formula else "Remove a column"
        self._apply_edit(label, name, reading.set_column_formula, name, formula)

    def change_kind(self, name: str, kind: Kind, import_settings: ImportSettings) -> None:
        self._apply_edit(
            "Change a column's kind",
            name,
            reading.change_column_kind,
            *(import_settings, name, kind),
            resolve_ambiguity=partial(self.change_kind, name, kind),
        )

    def _on_form_submitted(self, name: str, formula: str) -> None:
        if name != self.form.edited_name and name in self.get_formulas():
            self.banner.show_message(
                f"The table has a column “{name}” already; choose another name."
            )
        else:
            self.set_formula(name, formula)

    def _apply_edit(
        self,
        label: str,
        name: str,
        job: Callable[..., reading.ReloadedTable],
        *args: Any,
        resolve_ambiguity: Callable[[ImportSettings], None] | None = None,
    ) -> None:
        """Run `job(table, *args, settings)`, which edits the column `name`."""
        session, table, settings = self.session, self.session.table, self.session.settings

        def apply_reloaded_table(reloaded: reading.ReloadedTable) -> None:
            if session.table is not table:
                return
            if session.settings != settings:  # The settings changed while the job ran.
                self._apply_edit(label, name, job, *args, resolve_ambiguity=resolve_ambiguity)
                return
            session.change_settings(label, table=reloaded.table, **asdict(reloaded.settings))
            self.form.hide()
            self.banner.show_message(" ".join(reloaded.notes), "info")
            self.edit_finished.emit(name)

        def show_error(error: Exception) -> None:
            self.edit_finished.emit(name)
            if isinstance(error, AmbiguousFileError) and resolve_ambiguity:
                choice_actions = {
                    choice.label: partial(resolve_ambiguity, choice.settings)
                    for choice in error.choices
                }
                self.banner.show_message(error.question, "warning", choice_actions)
            else:
                self.banner.show_message(str(error))

        self._start_job(
            "edit", job, *args, settings, on_success=apply_reloaded_table, on_failure=show_error
        )
