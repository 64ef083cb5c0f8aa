"""The entry type and predicates shared by the figure and table registries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any, cast

from evidencelab.errors import InputError
from evidencelab.figures.elements import Figure
from evidencelab.figures.styling.apply import apply_run_style
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.study.analyses.additive_fit import get_cached_additive_model
from evidencelab.study.analyses.structure import has_structure
from evidencelab.study.analyses.subsets import get_cached_subset_analysis
from evidencelab.study.run import Analysis, Run


class Topic(StrEnum):
    """The sections of a report, in order."""

    RANKING = "Ranking"
    FIT = "Fit"
    CHECKS = "Checks"
    INPUTS = "Which inputs matter"
    FURTHER = "Further analyses"


def _is_always_applicable(run: Run) -> bool:
    return True


@dataclass(frozen=True)
class Entry[Output]:
    """A figure or table that can be built from a run.

    `builder` takes the run and, if `per_model`, a model spec. `is_applicable` must be cheap. An
    expensive entry sets `is_cached`, which tests whether the run has already computed its analysis
    for a spec. Reports include the entries that have a `topic`, where `is_reported` holds.
    """

    per_model: bool
    name: str
    builder: Callable[..., Output]
    label: str
    topic: Topic | None = None
    is_applicable: Callable[[Run], bool] = _is_always_applicable
    is_cached: Callable[[Run, Any], bool] | None = None
    is_reported: Callable[[Run], bool] = _is_always_applicable

    @property
    def is_expensive(self) -> bool:
        return self.is_cached is not None

    def list_available_models(
        self, run: Run, preferred_spec: str | None = None
    ) -> list[str | None]:
        """List the specs for which `build` needs no expensive analysis, `preferred_spec` first.

        None denotes the builder's default model, or the run itself if not `per_model`.
        """
        if not self.is_applicable(run):
            return []
        if self.is_cached is None:
            return [preferred_spec if self.per_model else None]
        specs = sorted(
            (model.spec for model in run.result.models), key=lambda spec: spec != preferred_spec
        )
        return [spec for spec in (specs if self.per_model else [None]) if self.is_cached(run, spec)]

    def build(self, run: Run, model: str | None = None, styled: bool = True) -> Output:
        """Build the output for the spec `model`; None selects the builder's default.

        If `styled`, a figure takes the run's style. Raises InputError if `model` is not in the run,
        or is passed to a run-level entry.
        """
        if model is not None and not self.per_model:
            raise InputError(f"“{self.name}” applies to the whole run; omit the model “{model}”.")
        with limit_blas_threads():
            output = self.builder(run, *([run.result.get_model(model).spec] if model else []))
        if styled and isinstance(output, Figure):
            return cast(Output, apply_run_style(output, run))
        return output


create_model_entry, create_run_entry = partial(Entry, True), partial(Entry, False)


def create_registry[Output](*entries: Entry[Output]) -> dict[str, Entry[Output]]:
    return {entry.name: entry for entry in entries}


def get_entry[Output](entries: Mapping[str, Entry[Output]], name: str, run: Run) -> Entry[Output]:
    """Return `entries[name]`; raise InputError if it is missing or not applicable to `run`."""
    available_names = [key for key, entry in entries.items() if entry.is_applicable(run)]
    if name not in available_names:
        raise InputError(f"This run has no “{name}”; choose from {', '.join(available_names)}.")
    return entries[name]


def has_inputs(run: Run) -> bool:
    return any(model.inputs for model in run.result.models)


def has_several_inputs(run: Run) -> bool:
    return any(len(model.inputs) > 1 for model in run.result.models)


def has_input_choice(run: Run) -> bool:
    """Whether to offer the additive model's outputs. Unlike `has_several_inputs`, groups count."""
    return len(run.result.setup.inputs) > 1 or has_structure(run)


def has_several_models(run: Run) -> bool:
    return len(run.result.models) > 1


def has_bic(run: Run) -> bool:
    return any(model.bic is not None for model in run.result.models)


def has_additive_fit(run: Run, spec: None) -> bool:
    return get_cached_additive_model(run) is not None


def has_subsets(run: Run, spec: None) -> bool:
    return get_cached_subset_analysis(run) is not None


def create_cache_check(analysis: Analysis[..., Any]) -> Callable[[Run, str], bool]:
    """Create a predicate that tests whether `analysis` is cached for one model."""
    return lambda run, spec: analysis.get_cached(run, spec) is not None


def create_run_cache_check(analysis: Analysis[..., Any]) -> Callable[[Run, None], bool]:
    """Create a predicate that tests whether `analysis` is cached for every model.

    Models with a fixed σ have no integrated evidence and are ignored, as some analyses skip them.
    """
    return lambda run, _: all(
        analysis.get_cached(run, model.spec) is not None
        for model in run.result.best_variants
        if model.log_evidence is not None
    )
