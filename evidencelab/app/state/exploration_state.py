"""User-set hyperparameter values for the focused model; independent of any widget."""

from collections.abc import Collection, Mapping
from copy import replace

from PySide6.QtCore import QObject, QTimer, Signal

from evidencelab.app.state.session import Session, SessionState
from evidencelab.inference.results import Hyperparameter
from evidencelab.models.spec import parse_spec
from evidencelab.study.exploration.coordinates import (
    Score,
    Values,
    build_pinned_spec,
    get_exploration_refusal,
    get_settings,
    is_known_noise,
    optimise_free_parameters,
)
from evidencelab.study.exploration.plug_in import PlugInTable, build_plug_in_table
from evidencelab.study.result import ModelResult
from evidencelab.workers.jobs import compute_fit_cache_key

IDLE_DELAY_MS = 200
MAX_PRECOMPUTE_ROWS = 2_500
"""Above this row count, no ratio table is computed until a slider moves."""
SIGNIFICANT_DIGITS = 8


class ExplorationState(QObject):
    """Slider values (`hyperparameters`) and the indices held fixed (`pinned_indices`).

    Only `add_to_candidates` changes the session's settings.
    """

    model_replaced = Signal()
    """`fit` is a different model, or None."""
    values_changed = Signal()
    values_evaluated = Signal(object, object, object)
    """Emitted with the evaluated values, plot data and plug-in fit; may lag behind `values`."""
    became_idle = Signal()
    """`values` have been unchanged for `IDLE_DELAY_MS`."""
    changed = Signal()
    """Any state that the sliders display has changed."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.session = session
        self.fit: ModelResult | None = None
        self.hyperparameters: tuple[Hyperparameter, ...] = ()
        self.pinned_indices: set[int] = set()
        self.score: Score | None = None
        self.error_message = ""
        self.optimisation_progress: float | None = None
        """Completed fraction of `optimise_unpinned`, or None if it is not running."""
        self._identity: object = None
        self._is_conditional_optimum = True
        self._tables: dict[str, PlugInTable] = {}
        self._is_evaluating = False
        self._idle_timer = QTimer(self, singleShot=True, interval=IDLE_DELAY_MS)
        self._idle_timer.timeout.connect(self._on_idle_timeout)
        session.run_changed.connect(self._on_model_changed)
        session.focus_changed.connect(self._on_model_changed)
        self._on_model_changed()

    @staticmethod
    def get_instance(session: Session) -> ExplorationState:
        """Return the instance that all tabs of `session` share, creating it on first use."""
        return session.findChild(ExplorationState) or ExplorationState(session)

    @property
    def values(self) -> Values | None:
        """The current hyperparameter values, or None if they equal the fitted optimum."""
        values = get_settings(self.hyperparameters)
        return None if values == get_settings(self._fitted_hyperparameters) else values

    @property
    def _fitted_hyperparameters(self) -> tuple[Hyperparameter, ...]:
        """The hyperparameters that have sliders, at the optimum."""
        fit = self.fit
        return fit.hyperparameters if fit and not get_exploration_refusal(fit) else ()

    @property
    def is_usable(self) -> bool:
        return self.fit is not None and self.session.state is not SessionState.WAITING

    @property
    def is_current(self) -> bool:
        """Whether the latest evaluation was for `values`."""
        return not self._is_evaluating

    @property
    def is_modified(self) -> bool:
        return self.values is not None or self.pinned_indices != self._get_spec_pins()

    @property
    def can_optimise(self) -> bool:
        has_unpinned = len(self.pinned_indices) < len(self.hyperparameters)
        return has_unpinned and not self._is_conditional_optimum

    def set_values(
        self, new_values: Mapping[int, float], pin_indices: Collection[int] | None = None
    ) -> None:
        """Set hyperparameters by index, and pin them.

        If `pin_indices` is passed, only those indices and the ones that the spec fixes are pinned.
        """
        if not self.is_usable:
            return
        self.pinned_indices = (
            self.pinned_indices | set(new_values)
            if pin_indices is None
            else self._get_spec_pins() | set(pin_indices)
        )
        hyperparameters = tuple(
            hyperparameter
            if new_values.get(index, hyperparameter.setting) == hyperparameter.setting
            else replace(hyperparameter, setting=new_values[index], limit=None)
            for index, hyperparameter in enumerate(self.hyperparameters)
        )
        self._set_hyperparameters(hyperparameters, is_conditional_optimum=False)

    def set_pinned(self, index: int, pinned: bool) -> None:
        self._cancel_optimisation()
        self.pinned_indices = (
            self.pinned_indices | {index} if pinned else self.pinned_indices - {index}
        )
        self._is_conditional_optimum = self._is_conditional_optimum and pinned
        self.changed.emit()

    def reset_to_optimum(self) -> None:
        self.pinned_indices = self._get_spec_pins()
        self._set_hyperparameters(self._fitted_hyperparameters, is_conditional_optimum=True)

    def optimise_unpinned(self) -> None:
        """Maximise the evidence over the hyperparameters not in `pinned_indices`."""
        if self.fit is None or not self.is_usable:
            return

        def on_optimised(optimum: tuple[Hyperparameter, ...]) -> None:
            pairs = enumerate(zip(self.hyperparameters, optimum, strict=True))
            self._set_hyperparameters(
                tuple(
                    old_value if i in self.pinned_indices else new_value
                    for i, (old_value, new_value) in pairs
                ),
                True,
            )

        arguments = (
            self.fit.spec,
            get_settings(self.hyperparameters),
            frozenset(self.pinned_indices),
        )
        self.session.submit_job(
            "optimise",
            optimise_free_parameters,
            *arguments,
            on_success=on_optimised,
            on_failure=self._on_job_failed,
            on_progress=self._on_optimisation_progress,
        )
        self._on_optimisation_progress(0.0)

    def stop_optimisation(self) -> None:
        self._cancel_optimisation()
        self.changed.emit()

    def add_to_candidates(self) -> None:
        """Add the current values as a candidate, replacing the model if its spec fixes any."""
        if self.fit is None or self.session.run is None:
            return
        values = tuple(
            hyperparameter.setting
            if index in self.pinned_indices
            else float(f"{hyperparameter.setting:.{SIGNIFICANT_DIGITS}g}")
            for index, hyperparameter in enumerate(self.hyperparameters)
        )
        pinned_indices = self.pinned_indices if self._is_conditional_optimum else range(len(values))
        old_spec, new_spec = self.fit.spec, str(build_pinned_spec(self.fit, values, pinned_indices))
        settings = self.session.run.result.settings
        had_pins = any(not is_known_noise(self.fit, index) for index in self._get_spec_pins())
        self.reset_to_optimum()
        spec_texts = {parse_spec(spec): spec for spec in settings.models or ()}
        if parse_spec(new_spec) in spec_texts:
            self.session.set_focus(spec_texts[parse_spec(new_spec)])
        elif had_pins:
            models = tuple(new_spec if spec == old_spec else spec for spec in spec_texts.values())
            priors = {
                new_spec if spec == old_spec else spec: prior
                for spec, prior in settings.priors.items()
            }
            self.session.change_settings("Keep hyperparameters", models=models, priors=priors)
            self.session.set_focus(new_spec)
        else:
            self.session.add_model(new_spec)

    def precompute_table(self) -> None:
        """Compute a ratio table before any slider moves, up to `MAX_PRECOMPUTE_ROWS` rows."""
        session, run = self.session, self.session.run
        is_settled = not (session.is_busy or session.is_searching)
        if run and is_settled and run.result.setup.rows_used <= MAX_PRECOMPUTE_ROWS:
            self._request_wide_table()

    def _get_spec_pins(self) -> set[int]:
        hyperparameters = self._fitted_hyperparameters
        return {
            index for index, hyperparameter in enumerate(hyperparameters) if hyperparameter.pinned
        }

    def _on_model_changed(self) -> None:
        run = self.session.run
        self.fit = run.result.get_model(self.session.focus) if run else None
        identity = None
        if run and self.fit:
            identity = (
                run.table,
                compute_fit_cache_key(run.result.setup),
                self.fit.spec,
                self.fit.optimum,
            )
        for key in ("plug-in", "ratios"):
            self.session.dispatcher.cancel_job(("run", key))
        self._cancel_optimisation()
        self._is_evaluating = False
        if identity != self._identity:
            self._identity, self._tables, self.score, self.error_message = identity, {}, None, ""
            self.hyperparameters = self._fitted_hyperparameters
            self.pinned_indices, self._is_conditional_optimum = self._get_spec_pins(), True
            self._idle_timer.stop()
            self.model_replaced.emit()
        elif self.values is not None and self.is_usable:
            self._evaluate_values()
        self.changed.emit()

    def _set_hyperparameters(
        self, hyperparameters: tuple[Hyperparameter, ...], is_conditional_optimum: bool
    ) -> None:
        self._cancel_optimisation()
        self.hyperparameters = hyperparameters
        self._is_conditional_optimum = is_conditional_optimum
        self.error_message = ""
        if self.fit:
            self.values_changed.emit()
            self._evaluate_values()
            self._idle_timer.start()
        self.changed.emit()

    def _evaluate_values(self) -> None:
        """Evaluate from a cached table that covers the values, else in a worker, one at a time."""
        assert self.fit is not None
        values = get_settings(self.hyperparameters)
        if table := self._find_covering_table(values, self._tables):
            self.session.dispatcher.cancel_job(("run", "plug-in"))
            self._is_evaluating = False
            self._publish_evaluation(table, values)
        elif not self._is_evaluating:
            self._is_evaluating = True
            self.session.dispatcher.cancel_job(("run", "ratios"))

            def on_table_computed(table: PlugInTable) -> None:
                self._tables["single"], self._is_evaluating = table, False
                if values != get_settings(self.hyperparameters):
                    self._evaluate_values()
                    if self.is_current:
                        return self.changed.emit()
                self._publish_evaluation(table, values)
                return self.changed.emit()

            arguments = build_plug_in_table, self.fit.spec, values, False
            self.session.submit_job(
                "plug-in",
                *arguments,
                on_success=on_table_computed,
                on_failure=self._on_job_failed,
                urgent=True,
            )

    def _publish_evaluation(self, table: PlugInTable, values: Values) -> None:
        plug_in = table.evaluate_at(values)
        self.score = plug_in.score
        self.values_evaluated.emit(values, table.plot_data, plug_in)

    def _on_idle_timeout(self) -> None:
        if self._is_evaluating:
            self._idle_timer.start()
        elif self.is_usable and not self.error_message:
            self.became_idle.emit()
            self._request_wide_table()

    def _request_wide_table(self) -> None:
        values = get_settings(self.hyperparameters)
        wide_tables = {name: table for name, table in self._tables.items() if name != "single"}
        if self.fit is None or self._find_covering_table(values, wide_tables):
            return
        name = "optimum" if self.values is None else "latest"

        def on_table_computed(table: PlugInTable) -> None:
            self._tables[name] = table
            if self.values is None and table.covers_values(values) and name == "optimum":
                self.score = table.evaluate_at(values).score
                self.changed.emit()

        # Progress reports are cancellation points. On failure, each change is evaluated singly.
        arguments = build_plug_in_table, self.fit.spec, values, True
        self.session.submit_job(
            "ratios",
            *arguments,
            on_success=on_table_computed,
            on_failure=_ignore_value,
            on_progress=_ignore_value,
        )

    @staticmethod
    def _find_covering_table(
        values: Values, tables: Mapping[str, PlugInTable]
    ) -> PlugInTable | None:
        return next((table for table in tables.values() if table.covers_values(values)), None)

    def _on_optimisation_progress(self, fraction: float) -> None:
        self.optimisation_progress = fraction
        self.changed.emit()

    def _cancel_optimisation(self) -> None:
        self.session.dispatcher.cancel_job(("run", "optimise"), grace_seconds=0.2)
        self.optimisation_progress = None

    def _on_job_failed(self, error: Exception) -> None:
        self.error_message = str(error)
        self.score = None
        self.optimisation_progress = None
        self._is_evaluating = False
        self.changed.emit()


def _ignore_value(_: object) -> None:
    pass
