"""Preparation, fitting and ranking of a study's candidates, and the rounds of the search."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import AbstractContextManager, ExitStack
from copy import replace
from functools import partial

from evidencelab.data.repeat_policy import RepeatPolicy
from evidencelab.data.table import Table
from evidencelab.errors import InputError
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.models.spec import parse_spec
from evidencelab.study.fitting import build_model, fit_model
from evidencelab.study.preparation import Study, prepare_study
from evidencelab.study.ranking.order import rank_models
from evidencelab.study.ranking.refinement import choose_refinements
from evidencelab.study.repeat_diagnosis import choose_repeat_policy, find_suspect_noise
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run
from evidencelab.study.settings import Settings

type ProgressCallback = Callable[[float, str], None]
"""Receives the completed fraction of the round, and the title of the model being fitted."""

type ExecutorFactory = Callable[[Sequence[float]], AbstractContextManager[Executor] | None]
"""Maps the estimated seconds per model to an executor, or to None for serial fitting."""


def compare_models(
    table: Table,
    settings: Settings,
    *,
    executor_factory: ExecutorFactory | None = None,
    report: ProgressCallback | None = None,
    repeat_policy: RepeatPolicy | None = None,
    on_round: Callable[[Run], None] | None = None,
    refinements: Mapping[str, int] | None = None,
) -> Run:
    """Fit and rank the candidate models of `settings` on `table`, then search if that is enabled.

    Fits run serially unless `executor_factory` returns an executor. If `repeat_policy` is None, a
    policy is chosen from the first fits, which may cause a second pass. `on_round` receives the run
    after the first stage and after each round. Raises InputError if `settings` is invalid or a
    model of the first stage cannot be fitted. `refinements` fixes each spec's `Model.refinement`;
    by default, one is raised while its error could change the winner.
    """
    with limit_blas_threads(), ExitStack() as stack:
        study = prepare_study(table, settings, repeat_policy)
        _validate_priors(study.setup.settings)
        fitter = _Fitter(stack, executor_factory, report, refinements)
        run = fitter.complete_run(table, study)
        noise = None if repeat_policy else find_suspect_noise(study.setup, fitter.list_fits())
        if noise is not None and (policy := choose_repeat_policy(study, noise)):
            fitter.fits.clear()
            run = fitter.complete_run(table, prepare_study(table, settings, policy))
        while True:
            if on_round:
                on_round(run)
            if not (settings.is_search_enabled and (planned := _plan_round(run))):
                return run
            # The search's models use the same rows and inputs, so only the settings change.
            study = replace(run.study, setup=replace(run.result.setup, settings=planned))
            previous, run = run, fitter.complete_run(table, study)
            run.analysis_records |= {
                key: record for key, record in previous.analysis_records.items() if record.model
            }


def _plan_round(run: Run) -> Settings | None:
    from evidencelab.study.search.rounds import plan_round  # the first stage need not load it

    return plan_round(run)


def _validate_priors(settings: Settings) -> None:
    candidate_specs = set(map(settings.parse_spec, settings.models or ()))
    for spec in settings.priors:
        if settings.parse_spec(spec) not in candidate_specs:
            raise InputError(
                f"priors has an entry for “{spec}”, which is not among the models; "
                "add that model or remove its prior."
            )


class _Fitter:
    """Accumulates fits over rounds. An executor, once started, lasts until `stack` closes."""

    def __init__(
        self,
        stack: ExitStack,
        executor_factory: ExecutorFactory | None,
        report: ProgressCallback | None,
        refinements: Mapping[str, int] | None,
    ) -> None:
        self.refinements = refinements
        self.stack, self.executor_factory, self.report = stack, executor_factory, report
        self.executor: Executor | None = None
        self.fits: dict[str, ModelResult] = {}
        self.failures: dict[str, str] = {}

    def list_fits(self) -> list[ModelResult]:
        return list(self.fits.values())

    def complete_run(self, table: Table, study: Study) -> Run:
        """Fit the models of `study` that have not been tried, and rank them all."""
        settings = study.setup.settings
        optional_specs = {item.spec for item in settings.variants or () if item.round_index}
        specs = [spec for spec in settings.models or () if spec not in self.fits | self.failures]
        levels = {spec: (self.refinements or {}).get(spec, 0) for spec in specs}
        for spec, get_fit in self._start_fits(study, levels).items():
            try:
                self.fits[spec] = get_fit()
            except (InputError, ArithmeticError, ValueError, MemoryError) as error:
                if spec not in optional_specs:
                    raise
                self.failures[spec] = str(error)
        while self.refinements is None and (
            levels := choose_refinements(self.list_fits(), settings.get_candidate)
        ):
            self.fits |= {spec: get() for spec, get in self._start_fits(study, levels).items()}
        return Run(table, rank_models(study.setup, self.list_fits(), self.failures), study=study)

    def _start_fits(
        self, study: Study, specs: dict[str, int]
    ) -> dict[str, Callable[[], ModelResult]]:
        """`specs` maps each spec to its level of refinement."""
        models = {spec: build_model(study, spec, level) for spec, level in specs.items()}
        seconds = {spec: estimate for spec, (_, estimate) in models.items()}
        fractions_done = dict.fromkeys(models, 0.0)

        def report_model_progress(spec: str, fraction: float) -> None:
            fractions_done[spec] = fraction
            if self.report:
                seconds_done = sum(fractions_done[key] * seconds[key] for key in fractions_done)
                self.report(seconds_done / sum(seconds.values()), parse_spec(spec).title)

        def fit_serially(spec: str) -> ModelResult:
            fit = fit_model(models.pop(spec)[0], spec, partial(report_model_progress, spec))
            report_model_progress(spec, 1.0)
            return fit

        longest_first = sorted(models, key=lambda spec: -seconds[spec])
        if specs and self.executor_factory and not self.executor:
            context = self.executor_factory([seconds[spec] for spec in longest_first])
            self.executor = self.stack.enter_context(context) if context else None
        if not self.executor:
            return {spec: partial(fit_serially, spec) for spec in specs}
        futures = {
            self.executor.submit(
                fit_model, models[spec][0], spec, progress=partial(report_model_progress, spec)
            ): spec
            for spec in longest_first
        }
        for future in as_completed(futures):
            if future.exception():
                break
            report_model_progress(futures[future], 1.0)
        # Failed futures come first, so that an error is raised without waiting for the rest.
        ordered = sorted(futures, key=lambda future: not (future.done() and future.exception()))
        return {futures[future]: future.result for future in ordered}
