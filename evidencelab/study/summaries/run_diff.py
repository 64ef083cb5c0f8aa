"""Comparison of runs: property differences, joint ranking and re-run verification."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET

from evidencelab.data.missing_option import format_missing_option
from evidencelab.data.table import DECIMAL_MARKS, DELIMITERS, Table
from evidencelab.errors import InputError
from evidencelab.formatting import (
    MISSING,
    format_count,
    format_fixed,
    format_list,
    format_number,
    format_percent,
)
from evidencelab.models.spec import parse_spec
from evidencelab.structs import to_keyed_dict
from evidencelab.study.compare import ExecutorFactory, compare_models
from evidencelab.study.ranking.order import rank_models
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run
from evidencelab.study.settings import RANKINGS

DATA, SETTINGS, RESULTS = "Data", "Settings", "Results"
MAX_RUNS = 8
MAX_CHANGED_COLUMNS = 20
MAX_LISTED_ITEMS = 12
TOLERANCE = 1e-6
"""Re-run tolerance: absolute for scores, relative for hyperparameters."""


@dataclass(frozen=True)
class RunProperty:
    """One property of a run: a JSON-serialisable `value` and its display `text`."""

    section: str
    name: str
    value: Any
    text: str


@dataclass(frozen=True)
class Difference:
    """A property that differs between runs, with one value and one text per run."""

    section: str
    name: str
    values: tuple[Any, ...]
    texts: tuple[str, ...]


@dataclass(frozen=True)
class RankedModel:
    """An entry of a joint ranking. `run_indices` are the runs that contain the model."""

    model: ModelResult
    run_indices: tuple[int, ...]
    log_evidence: float


class Mismatch(msgspec.Struct, frozen=True):
    model: str = msgspec.field(name="model")
    name: str = msgspec.field(name="name")
    saved: Any = msgspec.field(name="saved")
    recomputed: Any = msgspec.field(name="now")


class Rerun(msgspec.Struct, frozen=True):
    """Outcome of a re-run. `max_evidence_change` covers maximised and integrated log evidence."""

    mismatches: tuple[Mismatch, ...] = msgspec.field(name="mismatches")
    max_evidence_change: float = msgspec.field(name="largest")
    same_winner: bool = msgspec.field(name="same_winner")

    @property
    def matches(self) -> bool:
        return not self.mismatches

    def __str__(self) -> str:
        if self.matches:
            return "The re-run matches: the same ranking, scores and hyperparameters."
        models = format_list(list(dict.fromkeys(mismatch.model for mismatch in self.mismatches)))
        return (
            f"The re-run differs for {models}: log evidence moved by up to "
            f"{format_number(self.max_evidence_change, 2)}, and the winner is "
            f"{'' if self.same_winner else 'not '}the same."
        )


def create_run_labels(runs: Sequence[Run]) -> list[str]:
    """Label saved runs by number and unsaved runs by letter. Raises InputError above `MAX_RUNS`."""
    validate_run_count(len(runs))
    return [f"Run {run.number or chr(ord('A') + run_index)}" for run_index, run in enumerate(runs)]


def validate_run_count(run_count: int) -> None:
    if not 1 <= run_count <= MAX_RUNS:
        raise InputError(f"{run_count:,} runs cannot be compared at once; choose 2 to {MAX_RUNS}.")


def list_run_properties(run: Run) -> Iterator[RunProperty]:
    """Yield the data and settings properties of `run`, and its used row count."""
    table, setup, settings = run.table, run.result.setup, run.result.settings
    yield _create_property(DATA, "Name", table.name)
    yield _create_property(DATA, "Rows", len(table.frame))
    yield _create_property(DATA, "Columns", [column.name for column in table.columns])
    symbol_names = {
        symbol: display_name for display_name, symbol in (DELIMITERS | DECIMAL_MARKS).items()
    }
    for name, value in to_keyed_dict(table.detected).items():
        if value is UNSET or name == "missing":
            continue
        display_name = None if name == "kinds" else symbol_names.get(value, value)
        yield _create_property(DATA, name.replace("_", " ").capitalize(), display_name)
    yield _create_property(
        DATA, "Kinds set", [f"{name}: {kind}" for name, kind in table.settings.kinds.items()]
    )
    if table.settings.missing is not UNSET:
        yield _create_property(DATA, "Missing codes", format_missing_option(table.settings.missing))
    if formulas := table.settings.computed:
        definitions = [f"{name} = {text}" for name, text in formulas.items()]
        yield _create_property(DATA, "Computed columns", definitions)
    setting_values = {
        "Target": setup.target,
        "Target type": str(settings.get_target_type()),
        "Trials": settings.trials or None,
        "Exposure": settings.exposure or None,
        "Inputs": list(settings.inputs or ()),
        "Groups": list(settings.groups or ()),
        "Models": list(settings.models or ()),
        "Priors": [f"{spec}: {prior:.15g}" for spec, prior in settings.priors.items()],
        "Ranked by": RANKINGS.get(settings.rank_by, settings.rank_by),
        "Raw mode": settings.raw,
        "Logged inputs": list(settings.logged),
        "Excluded rows": [row + 1 for row in settings.excluded_rows],
        "Duplicates kept": settings.keep_copies,
        "Weights": settings.weights,
        "Standard errors": settings.errors,
        "Errors known": settings.known_errors,
        "Known σ_y": settings.noise,
        "Seed": run.result.seed,
    }
    yield from (_create_property(SETTINGS, name, value) for name, value in setting_values.items())
    yield _create_property(RESULTS, "Rows used", setup.rows_used)


def find_differences(runs: Sequence[Run]) -> list[Difference]:
    """Return the properties that differ. Evidence and BIC are included only for comparable runs."""
    labels, is_comparable = create_run_labels(runs), get_incomparability_reason(runs) is None
    properties_by_run = [
        {
            (entry.section, entry.name): entry
            for entry in (*list_run_properties(run), *_list_result_properties(run, is_comparable))
        }
        for run in runs
    ]
    differences = _find_changed_columns([run.table for run in runs], labels)
    for key in dict.fromkeys(key for properties in properties_by_run for key in properties):
        row = [
            properties.get(key, RunProperty(*key, None, MISSING))
            for properties in properties_by_run
        ]
        values, texts = tuple(entry.value for entry in row), tuple(entry.text for entry in row)
        section, name = key
        run_count = sum(key in properties for properties in properties_by_run)
        is_unpaired = run_count == 1 and not name.endswith("probability")
        if section == RESULTS and (is_unpaired or len(set(texts)) == 1):
            continue  # No counterpart in another run, or equal at display precision.
        if any(value != values[0] for value in values):
            differences.append(Difference(*key, values, _format_list_differences(values) or texts))
    return sorted(
        differences, key=lambda difference: (DATA, SETTINGS, RESULTS).index(difference.section)
    )


def get_incomparability_reason(runs: Sequence[Run]) -> str | None:
    """Return why the evidence of `runs` is not comparable, or None if it is."""
    accessors: dict[str, Callable[[Run], Any]] = {
        "predict different targets": lambda run: run.result.setup.target,
        "have different target types": lambda run: run.result.settings.get_target_type(),
        "use different rows": lambda run: run.study.rows,
        "censor different rows": lambda run: run.study.design.censoring,
        "have different values of the target": lambda run: run.study.design.y,
        "weight their rows differently": lambda run: run.study.design.weights,
        "assume different things about the noise": lambda run: run.study.design.noise,
        "are not all in raw mode, which has no intercept": lambda run: run.result.settings.raw,
    }
    for reason, get_value in accessors.items():
        if not all(np.array_equal(get_value(runs[0]), get_value(run)) for run in runs[1:]):
            return (
                f"These runs {reason}, so their evidence is on different scales and is not ranked "
                "together. Each probability holds within its own run."
            )
    return None


def compute_joint_ranking(runs: Sequence[Run]) -> list[RankedModel]:
    """Rank the distinct models of `runs` by integrated evidence; empty for incomparable runs."""
    ranked_models: dict[Any, RankedModel] = {}
    for run_index, run in enumerate(runs if get_incomparability_reason(runs) is None else ()):
        for model in run.result.models:
            if (score := model.log_evidence) is not None:
                key = (parse_spec(model.spec), frozenset(model.inputs), round(score, 6))
                entry = ranked_models.get(key, RankedModel(model, (), score))
                ranked_models[key] = replace(entry, run_indices=(*entry.run_indices, run_index))
    return sorted(ranked_models.values(), key=lambda entry: -entry.log_evidence)


def summarise_differences(runs: Sequence[Run]) -> dict[str, Any]:
    """Return the differences and the joint ranking in JSON-serialisable form."""
    reason = get_incomparability_reason(runs)
    return {
        "runs": [run.number for run in runs],
        "comparable": reason is None,
        "reason": reason,
        "differences": [
            {
                "section": difference.section.lower(),
                "name": difference.name,
                "values": list(difference.values),
            }
            for difference in find_differences(runs)
        ],
        "ranking": [
            {
                "spec": entry.model.spec,
                "inputs": list(entry.model.inputs),
                "runs": [runs[run_index].number for run_index in entry.run_indices],
                "log_evidence": entry.log_evidence,
            }
            for entry in compute_joint_ranking(runs)
        ],
    }


def verify_run(
    run: Run,
    *,
    executor_factory: ExecutorFactory | None = None,
    progress: Callable[[float], None] | None = None,
) -> Rerun:
    """Refit `run` from its stored data and settings, and compare with its result at `TOLERANCE`.

    `progress` receives the completed fraction; `executor_factory` is as in `compare_models`.
    """
    saved = run.result
    fitted_specs = {parse_spec(model.spec) for model in saved.models}
    settings = replace(
        saved.settings,
        revision=saved.settings.revision or 1,
        models=tuple(
            spec for spec in saved.settings.models or () if parse_spec(spec) in fitted_specs
        ),
        priors={
            spec: prior
            for spec, prior in saved.settings.priors.items()
            if parse_spec(spec) in fitted_specs
        },
    )
    report = None if progress is None else lambda done, _: progress(done)
    policy = saved.setup.get_repeat_policy()
    new_result = compare_models(
        run.table,
        settings,
        executor_factory=executor_factory,
        report=report,
        repeat_policy=policy,
        refinements={
            fit.spec: fit.approximation.refinement for fit in saved.models if fit.approximation
        },
    ).result
    # Models saved without a covariance signature were never merged as equivalent.
    specs_without_signature = {
        model.spec for model in saved.models if not model.covariance_signature
    }
    fits = [
        replace(model, covariance_signature=()) if model.spec in specs_without_signature else model
        for model in new_result.models
    ]
    new_result = rank_models(new_result.setup, fits)
    mismatches, max_evidence_change = [], 0.0
    for rank, old_model in enumerate(saved.models, 1):
        new_model = new_result.get_model(old_model.spec)
        new_values = _collect_compared_values(new_model, new_result.models.index(new_model) + 1)
        for name, (value, relative) in _collect_compared_values(old_model, rank).items():
            recomputed = new_values.get(name, (None,))[0]
            if not _is_close(value, recomputed, relative):
                mismatches.append(Mismatch(old_model.spec, name, value, recomputed))
            if name in ("log_evidence", "max_log_evidence") and None not in (value, recomputed):
                max_evidence_change = max(max_evidence_change, abs(value - recomputed))
    return Rerun(tuple(mismatches), max_evidence_change, new_result.best.spec == saved.best.spec)


def _collect_compared_values(model: ModelResult, rank: int) -> dict[str, tuple[Any, bool]]:
    """Map each name to its value and whether to compare it with a relative tolerance."""
    scores = {name: (value, name.startswith("sigma")) for name, value in model.scores.items()}
    parameters = (
        parameter
        for parameter in model.hyperparameters
        if parameter.name not in scores or parameter.term
    )
    return {
        "rank": (rank, False),
        **scores,
        **{parameter.label: (parameter.value, True) for parameter in parameters},
    }


def _is_close(saved: float | None, recomputed: float | None, relative: bool) -> bool:
    if saved is None or recomputed is None:
        return saved is recomputed
    if relative:
        return math.isclose(saved, recomputed, rel_tol=TOLERANCE)
    return math.isclose(saved, recomputed, rel_tol=1e-11, abs_tol=TOLERANCE)


def _create_property(section: str, name: str, value: Any) -> RunProperty:
    match value:
        case list():
            text = format_list([str(item) for item in value], MAX_LISTED_ITEMS) or "none"
        case bool():
            text = "yes" if value else "no"
        case int() | float():
            text = f"{value:,.15g}"
        case _:
            text = MISSING if value is None else str(value)
    return RunProperty(section, name, value, text)


def _list_result_properties(run: Run, with_evidence: bool) -> Iterator[RunProperty]:
    yield RunProperty(RESULTS, "Winner", run.result.best.spec, run.result.best.title)
    for model in run.result.models:
        entries = {"probability": (model.probability, format_percent(model.probability))}
        if with_evidence:
            scores = {"log evidence": model.log_evidence, "BIC": model.bic}
            entries |= {name: (score, format_fixed(score, 2)) for name, score in scores.items()}
        for key in ("sigma_y", "theta"):
            for parameter in model.get_hyperparameters(key):
                entries[parameter.label] = (parameter.value, str(parameter))
        for name, (value, text) in entries.items():
            yield RunProperty(RESULTS, f"{parse_spec(model.spec)}: {name}", value, text)


def _format_list_differences(values: tuple[Any, ...]) -> tuple[str, ...] | None:
    """Format lists by their unshared items, which truncation could hide; None if inapplicable."""
    if not all(isinstance(value, list) for value in values):
        return None
    shared = set(values[0]).intersection(*values[1:])
    unique_items = [[str(item) for item in value if item not in shared] for value in values]
    if len(shared) < 3 or not any(unique_items):
        return None
    return tuple(
        f"the {len(shared):,} shared" + (f" + {format_list(items)}" if items else "")
        for items in unique_items
    )


def _find_changed_columns(tables: Sequence[Table], labels: Sequence[str]) -> list[Difference]:
    """Count the cells that differ from the first table, over the rows that both tables have."""
    differences, first_frame = [], tables[0].frame
    for name in first_frame:
        if not all(name in table.frame for table in tables):
            continue
        change_counts = tuple(
            _count_changed_cells(first_frame[name], table.frame[name]) for table in tables
        )
        if any(change_counts):
            unchanged_text = f"as in {labels[0].lower()}"
            texts = (
                f"{format_count(cell_count, 'cell')} changed" if cell_count else unchanged_text
                for cell_count in change_counts[1:]
            )
            differences.append(
                Difference(DATA, f"Values of {name}", change_counts, ("original", *texts))
            )
    if len(differences) > MAX_CHANGED_COLUMNS:
        changed_flags = (map(bool, difference.values) for difference in differences)
        change_counts = tuple(map(sum, zip(*changed_flags, strict=True)))
        texts = (
            f"{format_count(column_count, 'column')} changed" for column_count in change_counts[1:]
        )
        return [Difference(DATA, "Values", change_counts, ("original", *texts))]
    return differences


def _count_changed_cells(first: Any, second: Any) -> int:
    row_count = min(len(first), len(second))
    first, second = first[:row_count], second[:row_count]
    if first.dtype != second.dtype:
        first, second = first.astype(object), second.astype(object)
    return int((~((first == second) | (first.isna() & second.isna()))).sum())
