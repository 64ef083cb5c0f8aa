"""Runs a study in the workers, one job per model, with a cache of fits."""

from copy import replace
from functools import partial

from PySide6.QtCore import QObject, Signal

from evidencelab.app.state.dispatcher import Dispatcher
from evidencelab.data.repeat_policy import RepeatPolicy
from evidencelab.models.spec import Spec, parse_spec
from evidencelab.study.editing.candidates import keep_models
from evidencelab.study.ranking.order import rank_models
from evidencelab.study.ranking.refinement import choose_refinements
from evidencelab.study.repeat_diagnosis import find_suspect_noise
from evidencelab.study.result import ModelResult, Result, StudySetup
from evidencelab.study.settings import Settings
from evidencelab.workers import jobs
from evidencelab.workers.jobs import compute_fit_cache_key
from evidencelab.workers.pool import SharedArgument

FIT_CACHE_SIZE = 300


class StudyRunner(QObject):
    prepared = Signal(object)
    """Emitted with the StudySetup: the resolved target, inputs and candidates."""
    progressed = Signal()
    """A fit has finished or reported progress."""
    completed = Signal()
    failed = Signal(str)

    def __init__(self, dispatcher: Dispatcher, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.dispatcher = dispatcher
        self.setup: StudySetup | None = None
        self.pending_progress: dict[str, float] = {}
        """Completed fraction of each unfinished fit, by spec."""
        self.failures: dict[str, str] = {}
        self.fit_count = 0
        """The number of fits that the current study or round needed at its start."""
        self._is_continuation = False
        self._table = SharedArgument(None)
        self._fits: dict[tuple[str, Spec], ModelResult] = {}
        self._cache_key = ""
        self._running_specs: set[Spec] = set()

    def set_table(self, table: SharedArgument, result: Result | None = None) -> None:
        """Switch to `table`, seeding the fit cache from a saved `result` if one is passed."""
        self.stop_study()
        self._table, self.setup, self._fits = table, None, {}
        if result:
            self.setup, self._cache_key = result.setup, compute_fit_cache_key(result.setup)
            self._fits = {
                (self._cache_key, parse_spec(model.spec)): model for model in result.models
            }

    def start_study(self, settings: Settings, policy: RepeatPolicy | None = None) -> None:
        self.invalidate_setup()
        self._is_continuation = False
        self.dispatcher.submit_job(
            ("study", "setup"),
            jobs.prepare_setup,
            self._table,
            settings,
            policy,
            on_success=self._fit_missing_models,
            on_failure=self._on_study_failed,
            urgent=True,
        )

    def continue_study(self, result: Result, settings: Settings) -> None:
        """Fit the resolved `settings` on the rows of `result`, without retrying its failures."""
        self.failures, self._is_continuation = dict(result.failures), True
        self._fit_missing_models(replace(result.setup, settings=settings))

    def invalidate_setup(self) -> None:
        """Discard `setup`. Running fits continue, since the next study may reuse them."""
        self.setup = None
        self.dispatcher.cancel_group("study")

    def stop_study(self) -> None:
        self.dispatcher.cancel_group("study", grace_seconds=0.1)
        self.dispatcher.cancel_group("fit", grace_seconds=0.1)
        self.pending_progress, self._running_specs = {}, set()

    def build_result(self, omit_unfitted: bool = False) -> Result | None:
        """Rank the models fitted so far; return None if there are none.

        With `omit_unfitted`, the result's settings list only the models that finished or failed.
        """
        setup, fits = self.setup, self._get_finished_fits()
        if not (setup and fits):
            return None
        # In the order of the models, so that the result is independent of the workers' timing.
        specs = setup.settings.models or ()
        failures = {spec: self.failures[spec] for spec in specs if spec in self.failures}
        if omit_unfitted:
            finished_specs = {*failures, *(fit.spec for fit in fits)}
            setup = replace(setup, settings=keep_models(setup.settings, finished_specs))
        return rank_models(setup, fits, failures)

    def _get_finished_fits(self) -> list[ModelResult]:
        specs = (self.setup and self.setup.settings.models) or ()
        cached_fits = (
            (spec, self._fits.get((self._cache_key, parse_spec(spec)))) for spec in specs
        )
        return [replace(fit, spec=spec) for spec, fit in cached_fits if fit]

    def _on_study_failed(self, error: Exception) -> None:
        self.stop_study()
        self.failed.emit(str(error))

    def _fit_missing_models(self, setup: StudySetup) -> None:
        previous_key, self._cache_key = self._cache_key, compute_fit_cache_key(setup)
        if not self._is_continuation:
            self.failures = {}
        self.setup = setup
        requested_specs = {parse_spec(text): text for text in setup.settings.models or ()}
        missing_specs = {
            spec: text
            for spec, text in requested_specs.items()
            if (self._cache_key, spec) not in self._fits and text not in self.failures
        }
        for spec in [
            spec
            for spec in self._running_specs
            if previous_key != self._cache_key or spec not in missing_specs
        ]:
            self.dispatcher.cancel_job(("fit", spec))
            self._running_specs.remove(spec)
        self.pending_progress = dict.fromkeys(missing_specs.values(), 0.0)
        self.fit_count = len(missing_specs)
        for spec in [spec for spec in missing_specs if spec not in self._running_specs]:
            self._submit_fit(missing_specs[spec])
        self.prepared.emit(setup)
        self._advance_study()

    def _submit_fit(self, text: str, refinement: int = 0) -> None:
        self._running_specs.add(spec := parse_spec(text))
        self.dispatcher.submit_job(
            ("fit", spec),
            partial(jobs.fit_candidate, refinement=refinement)
            if refinement
            else jobs.fit_candidate,
            self._table,
            self.setup,
            text,
            on_success=partial(self._on_fit_finished, spec),
            on_failure=partial(self._on_fit_finished, spec),
            on_progress=partial(self._on_fit_progress, spec),
        )

    def _find_spec_text(self, spec: Spec) -> str | None:
        return next((text for text in self.pending_progress if parse_spec(text) == spec), None)

    def _on_fit_progress(self, spec: Spec, fraction: float) -> None:
        if text := self._find_spec_text(spec):
            self.pending_progress[text] = fraction
            self.progressed.emit()

    def _on_fit_finished(self, spec: Spec, outcome: ModelResult | Exception) -> None:
        self._running_specs.discard(spec)
        text = self._find_spec_text(spec) or str(spec)
        self.pending_progress.pop(text, None)
        if isinstance(outcome, Exception):
            self.failures[text] = str(outcome)
            self._fits.pop((self._cache_key, spec), None)  # the fit that was being refined
        else:
            if len(self._fits) >= FIT_CACHE_SIZE:
                self._fits = {
                    key: fit for key, fit in self._fits.items() if key[0] == self._cache_key
                }
            self._fits[self._cache_key, spec] = outcome
        self._advance_study()

    def _apply_policy(self, settings: Settings, policy: RepeatPolicy | None) -> None:
        if policy:
            self.start_study(settings, policy)
        else:
            self.completed.emit()

    def _advance_study(self) -> None:
        setup = self.setup
        if setup is None:
            return
        if self.pending_progress:
            self.progressed.emit()
        elif not (fits := self._get_finished_fits()):
            self.failed.emit(next(iter(self.failures.values())))
        elif levels := choose_refinements(fits, setup.settings.get_candidate):
            self.pending_progress, self.fit_count = dict.fromkeys(levels, 0.0), len(levels)
            for text, level in levels.items():
                self._submit_fit(text, level)
            self.progressed.emit()
        elif not self._is_continuation and (noise := find_suspect_noise(setup, fits)) is not None:
            self.dispatcher.submit_job(
                ("study", "copies"),
                jobs.diagnose_repeats,
                self._table,
                setup,
                noise,
                on_success=partial(self._apply_policy, setup.settings),
                on_failure=self._on_study_failed,
            )
        else:
            self.completed.emit()
