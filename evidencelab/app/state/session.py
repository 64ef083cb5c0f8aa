"""Application state, independent of any widget; every view observes it."""

from collections.abc import Callable, Hashable, Iterable
from copy import replace
from enum import Enum, auto
from typing import Any

import numpy as np
from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from evidencelab.app.state.dispatcher import Dispatcher
from evidencelab.app.state.model_colours import ModelColours
from evidencelab.app.state.search_progress import SearchProgress
from evidencelab.app.state.study_runner import StudyRunner
from evidencelab.app.state.valid_analyses import select_valid_analyses
from evidencelab.data.table import Table
from evidencelab.input_files import register_input_file
from evidencelab.study.editing.candidates import restore_search, update_variants
from evidencelab.study.result import Result, StudySetup
from evidencelab.study.run import AnalysisRecord, Run
from evidencelab.study.search.rounds import plan_round
from evidencelab.study.settings import Settings, Variant
from evidencelab.workers import jobs
from evidencelab.workers.pool import SharedArgument

REFIT_DELAY_MS = 250
PARTIAL_RESULT_INTERVAL_MS = 150
SEARCH_JOB_KEY = "search"


class SessionState(Enum):
    EMPTY = auto()
    """No table."""
    WAITING = auto()
    """The settings have changed, so `run`, if there is one, is stale."""
    FITTING = auto()
    """`run` holds the models fitted so far."""
    SEARCHING = auto()
    """`run` is a complete ranking, which each round of the automatic search replaces."""
    DONE = auto()
    STOPPED = auto()
    """Cancelled by the user; `run`, if there is one, holds the models that were fitted."""
    FAILED = auto()
    """The study cannot be run; `error_message` has the reason."""


class Session(QObject):
    """The open `table`, the user's `settings` and the `run` that every view displays.

    `run` always belongs to `table`. `setup.settings` is `settings` with the defaults resolved.
    """

    data_opened = Signal()
    """A new table or a saved run was opened; not emitted for edits or reloads."""
    table_changed = Signal()
    settings_changed = Signal()
    """Also emitted when `setup` has resolved the defaults."""
    run_changed = Signal()
    """`run` or `state` has changed."""
    progressed = Signal()
    run_finished = Signal(object)
    """Emitted with a newly completed Run, which can be saved."""
    run_saved = Signal()
    """`run.number` has changed."""
    analyses_added = Signal(object, object)
    """Emitted with the Run and its new analysis records by key."""
    focus_changed = Signal()
    selection_changed = Signal()
    message_posted = Signal(str)
    """A short message for the status bar."""

    def __init__(self, dispatcher: Dispatcher, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.dispatcher = dispatcher
        self.table: Table | None = None
        self.settings = Settings()
        self.setup: StudySetup | None = None
        self.run: Run | None = None
        self.state, self.error_message = SessionState.EMPTY, ""
        self.selection: tuple[int, ...] = ()
        """Zero-based indices of the selected table rows."""
        self.undo_stack, self.colours = QUndoStack(self), ModelColours()
        self.shared_table, self._shared_result = SharedArgument(None), SharedArgument(None)
        self.unchecked_specs: dict[str, None] = {}
        """The models that the user has taken out of the comparison, as an ordered set."""
        self.search = SearchProgress()
        self._focus: str | None = None
        self.runner = StudyRunner(dispatcher, self)
        self.runner.prepared.connect(self._on_study_prepared)
        self.runner.progressed.connect(self._on_study_progressed)
        self.runner.completed.connect(self._on_study_completed)
        self.runner.failed.connect(self._on_study_failed)
        self._refit_timer = QTimer(self, singleShot=True, interval=REFIT_DELAY_MS)
        self._refit_timer.timeout.connect(self._refit_study)
        self._partial_result_timer = QTimer(
            self, singleShot=True, interval=PARTIAL_RESULT_INTERVAL_MS
        )
        self._partial_result_timer.timeout.connect(self._publish_partial_result)

    @property
    def is_busy(self) -> bool:
        return self.state in (SessionState.WAITING, SessionState.FITTING)

    @property
    def is_searching(self) -> bool:
        return self.state is SessionState.SEARCHING

    @property
    def focus(self) -> str | None:
        """Spec of the displayed model: the user's selection if `run` has it, else the best."""
        if self.run is None:
            return None
        specs = [model.spec for model in self.run.result.models]
        return self._focus if self._focus in specs else specs[0]

    def set_focus(self, spec: str | None) -> None:
        old_focus, self._focus = self.focus, spec
        if self.focus != old_focus:
            self.focus_changed.emit()

    def select_rows(self, rows: Iterable[int]) -> None:
        sorted_rows = np.sort(rows if isinstance(rows, np.ndarray) else np.fromiter(rows, int))
        if (selection := tuple(sorted_rows.tolist())) != self.selection:
            self.selection = selection
            self.selection_changed.emit()

    def open_table(self, table: Table, settings: Settings | None = None) -> None:
        self._open_data(table, settings or Settings(), None)
        self.start_study()

    def open_run(self, run: Run) -> None:
        """Open a saved run without refitting; a later settings change reuses its fits."""
        self._open_data(run.table, restore_search(run.result.settings), run)

    def change_settings(self, label: str, *, table: Table | None = None, **changes: Any) -> None:
        """Apply `changes` to the settings, and optionally replace `table`, as one undo step."""
        resolved = self.setup.settings if self.setup else None
        settings = update_variants(self.settings, replace(self.settings, **changes), resolved)
        new_state = (table or self.table, settings)
        if self.table is not None and new_state != (self.table, self.settings):
            self.undo_stack.push(
                _ChangeCommand(self, label, (self.table, self.settings), new_state)
            )

    def exclude_rows(self, rows: Iterable[int]) -> None:
        rows = {*self.settings.excluded_rows, *map(int, rows)}
        self.change_settings("Exclude rows", excluded_rows=tuple(sorted(rows)))
        self.select_rows(())

    def add_model(self, spec: str, variant: Variant | None = None) -> None:
        """Add `spec` as a candidate, or as `variant` of one, and focus it once it is fitted."""
        models = self.settings.models or (self.setup and self.setup.settings.models) or ()
        changes: dict[str, Any] = {"models": tuple(dict.fromkeys([*models, spec]))}
        if variant and self.setup:
            variants = self.setup.settings.get_variants()
            changes["variants"] = tuple((variants | {spec: variant}).values())
        self.change_settings("Add model", **changes)
        self.set_focus(spec)

    def start_study(self) -> None:
        """Fit the models that are not cached, and resume the search if it was stopped."""
        self.search.discard_result(self.settings)
        self._refit_study()

    def stop_study(self) -> None:
        """Cancel the fits and every other job for the current run."""
        self.dispatcher.cancel_group("run", grace_seconds=0.1)
        if self.is_searching:
            self.stop_search()
        elif self.is_busy:
            self._refit_timer.stop()
            self.runner.stop_study()
            self._publish_result(self.runner.build_result(), SessionState.STOPPED)
        else:
            self.run_changed.emit()

    def stop_search(self) -> None:
        """End any search, and finish the run with the models fitted so far."""
        if self.is_searching:
            self.runner.stop_study()
            self.search.is_stopped = True
            self._finish_study(self.runner.build_result(omit_unfitted=True))

    def submit_job(
        self,
        key: Hashable,
        function: Callable[..., Any],
        *args: Any,
        on_success: Callable[[Any], None],
        on_failure: Callable[[Exception], None],
        on_progress: Callable[[float], None] | None = None,
        urgent: bool = False,
    ) -> None:
        """Compute `function(run, *args)` in a worker; `function` must be defined at module level.

        No callback is called if the run is replaced or `key` is resubmitted first. Analyses that
        the job computes are added to `run.analysis_records`. `urgent` jobs take priority.
        """
        if (run := self.run) is None:
            return

        def on_result(outcome: tuple[Any, dict[str, AnalysisRecord]]) -> None:
            value, analyses = outcome
            analyses = {
                name: record
                for name, record in analyses.items()
                if name not in run.analysis_records
            }
            run.analysis_records |= analyses
            if analyses:
                self.analyses_added.emit(run, analyses)
            on_success(value)

        arguments = (
            self.shared_table,
            self._shared_result,
            dict(run.analysis_records),
            function,
            *args,
        )
        self.dispatcher.submit_job(
            ("run", key),
            jobs.call_with_run,
            *arguments,
            on_success=on_result,
            on_failure=on_failure,
            on_progress=on_progress,
            urgent=urgent,
        )

    def close(self) -> None:
        self._refit_timer.stop()
        self._partial_result_timer.stop()
        self.dispatcher.close()

    def _open_data(self, table: Table, settings: Settings, run: Run | None) -> None:
        self.stop_search()
        register_input_file(table.path)
        self._refit_timer.stop()
        self.undo_stack.clear()
        self.settings, self._focus = settings, None
        self.colours = ModelColours(run.result if run else None)
        self._set_table(table, run)
        # A stored run keeps the colour of every listed model, whether or not it was compared.
        listed_specs = run.result.colours if run else ()
        models = (run and run.result.settings.models) or ()
        self.unchecked_specs = {spec: None for spec in listed_specs if spec not in models}
        if run:
            self.search.store_result(settings, run.result)
        self.state = SessionState.DONE if run else SessionState.WAITING
        self.data_opened.emit()
        self.table_changed.emit()
        self.settings_changed.emit()
        self.run_changed.emit()

    def _set_table(self, table: Table, run: Run | None = None) -> None:
        self.dispatcher.cancel_group("run")
        self.table, self.shared_table, self.selection = table, SharedArgument(table), ()
        result = run.result if run else None
        self.run, self.setup, self.error_message = run, result.setup if result else None, ""
        self._shared_result = SharedArgument(result)
        self.runner.set_table(self.shared_table, result)
        self.search = SearchProgress()

    def _apply_change(self, table: Table, settings: Settings) -> None:
        old_settings, self.settings = self.settings, settings
        is_new_table = table is not self.table
        if is_new_table:
            self._set_table(table)
        self.dispatcher.cancel_job(("run", SEARCH_JOB_KEY))
        self.runner.invalidate_setup()
        self.state = SessionState.WAITING
        if is_new_table:
            self.table_changed.emit()
        self.settings_changed.emit()
        self.run_changed.emit()
        only_ranking_changed = replace(old_settings, rank_by=settings.rank_by) == settings
        self._refit_timer.start(0 if only_ranking_changed else REFIT_DELAY_MS)

    def _refit_study(self) -> None:
        self._refit_timer.stop()
        if self.table is None:
            return
        self.dispatcher.cancel_job(("run", SEARCH_JOB_KEY))
        result = self.search.begin_study(self.settings)
        self.runner.invalidate_setup()
        self._set_state(SessionState.WAITING)
        if result:
            rank_by, priors = self.settings.rank_by, self.settings.priors
            settings = replace(result.settings, rank_by=rank_by, priors=priors)
            self.runner.continue_study(result, settings)
        else:
            self.runner.start_study(self.settings)

    def _on_study_prepared(self, setup: StudySetup) -> None:
        if not self.is_searching:
            self._set_setup(setup)

    def _set_setup(self, setup: StudySetup) -> None:
        self.setup, self.error_message = setup, ""
        self.settings_changed.emit()

    def _on_study_progressed(self) -> None:
        if not self._partial_result_timer.isActive():
            self._partial_result_timer.start()
        self.progressed.emit()

    def _publish_partial_result(self) -> None:
        result = (
            self.runner.build_result() if self.is_busy and self.runner.pending_progress else None
        )
        current_result = (
            self.run.result if self.run and self.state is SessionState.FITTING else None
        )
        if result and result != current_result:
            self._publish_result(result, SessionState.FITTING)

    def _on_study_completed(self) -> None:
        if not self.search.is_pending:
            self._finish_study(self.runner.build_result())
            return
        self.search.round_number += 1
        self._publish_result(self.runner.build_result(), SessionState.SEARCHING)
        self.submit_job(
            SEARCH_JOB_KEY,
            plan_round,
            on_success=self._on_round_planned,
            on_failure=lambda error: self._on_study_failed(str(error)),
        )

    def _on_round_planned(self, settings: Settings | None) -> None:
        assert self.run is not None
        if settings:
            self.runner.continue_study(self.run.result, settings)
        else:
            self._finish_study(self.run.result)

    def _finish_study(self, result: Result | None) -> None:
        if result:
            self.search.store_result(self.settings, result)
        self._publish_result(result, SessionState.DONE)
        self.run_finished.emit(self.run)

    def _on_study_failed(self, error_message: str) -> None:
        if self.is_searching:
            self.message_posted.emit(f"The search ended early. {error_message}")
            self.stop_search()
            return
        self.error_message = error_message
        self._publish_result(None, SessionState.FAILED)

    def _publish_result(self, result: Result | None, state: SessionState) -> None:
        self.dispatcher.cancel_group("run")
        old_run, self.run = self.run, None
        if result and self.table:
            colours = self.colours.assign_model_colours(result.settings)
            colours = self.colours.assign_colours(list(self.unchecked_specs)) | colours
            result = replace(result, colours=colours)
            self.run = Run(self.table, result, select_valid_analyses(old_run, result))
        self._shared_result, self.state = SharedArgument(result), state
        if result and result.setup != self.setup:
            self._set_setup(result.setup)
        self.run_changed.emit()

    def _set_state(self, state: SessionState) -> None:
        self.state = state
        self.run_changed.emit()


class _ChangeCommand(QUndoCommand):
    def __init__(self, session: Session, label: str, old_state: Any, new_state: Any) -> None:
        super().__init__(label)
        self.session, self.old_state, self.new_state = session, old_state, new_state

    def redo(self) -> None:
        self.session._apply_change(*self.new_state)

    def undo(self) -> None:
        self.session._apply_change(*self.old_state)
