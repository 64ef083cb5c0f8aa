"""Worker-side jobs for the GUI. Each worker caches its last study and run."""

from collections.abc import Callable
from copy import replace
from dataclasses import dataclass
from typing import Any

from msgspec import UNSET

from evidencelab.data.repeat_policy import RepeatPolicy
from evidencelab.data.table import Table
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.protocols import Progress
from evidencelab.study.fitting import build_model, fit_model
from evidencelab.study.preparation import Study, prepare_study
from evidencelab.study.repeat_diagnosis import choose_repeat_policy
from evidencelab.study.result import ModelResult, Result, StudySetup
from evidencelab.study.run import AnalysisRecord, Run
from evidencelab.study.settings import Settings


@dataclass
class _Cache:
    table: Table | None = None
    study: Study | None = None
    run: Run | None = None


_cache = _Cache()


def compute_fit_cache_key(setup: StudySetup) -> str:
    """Return a key that is equal for two setups of one table if they give identical fits."""
    settings = replace(setup.settings, models=None, priors={}, rank_by="", keep_copies=False)
    settings = replace(settings, search=UNSET, variants=UNSET)
    return repr((settings, setup.inputs, setup.dropped, setup.get_repeat_policy()))


def prepare_setup(table: Table, settings: Settings, policy: RepeatPolicy | None) -> StudySetup:
    study = prepare_study(table, settings, policy)
    _cache.table, _cache.study = table, study
    return study.setup


def fit_candidate(
    table: Table, setup: StudySetup, spec: str, progress: Progress, refinement: int = 0
) -> ModelResult:
    with limit_blas_threads():
        return fit_model(build_model(_get_study(table, setup), spec, refinement)[0], spec, progress)


def diagnose_repeats(table: Table, setup: StudySetup, suspect_noise: float) -> RepeatPolicy | None:
    return choose_repeat_policy(_get_study(table, setup), suspect_noise)


def call_with_run(
    table: Table,
    result: Result,
    analyses: dict[str, AnalysisRecord],
    function: Callable[..., Any],
    *args: Any,
    **kwargs: Any,
) -> tuple[Any, dict[str, AnalysisRecord]]:
    """Return `function(run, *args, **kwargs)` and the analysis records that the call added.

    `run` is built from `table` and `result`, with `analyses` as its cached records.
    """
    run = _cache.run
    if run is None or run.table is not table or run.result is not result:
        run = _cache.run = Run(table, result, study=_get_study(table, result.setup))
    run.analysis_records |= analyses
    with limit_blas_threads():
        value = function(run, *args, **kwargs)
    return value, {
        key: record for key, record in run.analysis_records.items() if key not in analyses
    }


def _get_study(table: Table, setup: StudySetup) -> Study:
    study = _cache.study
    if (
        study
        and _cache.table is table
        and compute_fit_cache_key(study.setup) == compute_fit_cache_key(setup)
    ):
        return replace(study, setup=setup)  # each round of a search changes only the models
    study = prepare_study(table, setup.settings, setup.get_repeat_policy())
    _cache.table, _cache.study = table, study
    return study
