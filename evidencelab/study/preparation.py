"""Resolution of `Settings` into the rows, design and candidates shared by all models."""

import math
from copy import replace
from dataclasses import dataclass

import numpy as np
from msgspec import UNSET

from evidencelab.arrays import Floats, Integers
from evidencelab.data.column_notices import describe_missing_codes, describe_unusable_columns
from evidencelab.data.design import LATEST_REVISION, Design, make_design
from evidencelab.data.input_encoding import (
    Input,
    convert_to_levels,
    convert_to_numbers,
    create_group_input,
    encode_inputs,
)
from evidencelab.data.repeat_policy import RepeatPolicy, remove_duplicates
from evidencelab.data.roles import build_role_notes, choose_inputs, get_input_kind
from evidencelab.data.statistics.skew import find_skewed_inputs
from evidencelab.data.table import Kind, Table
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.formatting import format_count, format_list
from evidencelab.memory import require_memory
from evidencelab.models.spec import parse_positive_number, parse_spec
from evidencelab.models.terms.curve import get_curve_options, is_curve_term
from evidencelab.study.defaults.candidates import (
    choose_default_models,
    choose_optional_models,
    drop_redundant_models,
)
from evidencelab.study.defaults.default_errors import resolve_errors
from evidencelab.study.defaults.default_inputs import (
    DefaultInputs,
    choose_default_inputs,
    find_leakage,
)
from evidencelab.study.defaults.groups import build_group_notes, list_grouping_names, resolve_groups
from evidencelab.study.defaults.row_filter import select_usable_rows
from evidencelab.study.defaults.target_resolution import (
    build_target_notes,
    encode_target_fields,
    resolve_target,
    resolve_target_type,
)
from evidencelab.study.result import StudySetup
from evidencelab.study.settings import RANKINGS, Settings

MAX_MODELS = 200
MAX_COLUMNS = 20_000


@dataclass(frozen=True, eq=False)
class Study:
    """A prepared study. `rows` maps design rows to table rows; `dropped` has the rest by reason."""

    setup: StudySetup
    design: Design
    rows: Integers
    dropped: dict[str, Integers]


def prepare_study(table: Table, settings: Settings, policy: RepeatPolicy | None = None) -> Study:
    """Resolve the column roles, rows and candidates. Without a `policy`, repeated rows are kept.

    Raises InputError if `settings` is invalid for `table` or too few rows are usable.
    """
    policy = policy or RepeatPolicy()
    target = resolve_target(table, settings)
    target_type = resolve_target_type(table, settings, target)
    settings = replace(settings, target=target, target_type=str(target_type))
    if target_type is TargetType.CONTINUOUS:
        settings = resolve_errors(table, settings, target)
    # Explicit inputs need the defaults too, so that resolved settings give an equal setup.
    defaults = choose_default_inputs(table, settings, target)
    settings = _resolve_inputs(table, settings, target, defaults)
    target, shared_names, names = resolve_columns(table, settings)
    _validate_settings(table, settings, names)
    rows, dropped = select_usable_rows(table, settings, target, names)
    design = _build_design(table, settings, names, shared_names, rows)
    if policy.merge_exact:
        rows, duplicates = remove_duplicates(design, rows, policy)
        dropped |= duplicates
        design = _build_design(table, settings, names, shared_names, rows)
    design = replace(design, revision=settings.revision or LATEST_REVISION)
    if policy.noise_floor:
        design = replace(design, noise_floor=policy.noise_floor)
    if not design.inputs and settings.models is None:
        problem = f"No column can serve as an input for “{target}”; choose one that varies."
        raise InputError(f"{describe_unusable_columns(table, [target])} {problem}".strip())
    models = _normalise_specs(settings.models or choose_default_models(design), settings)
    if settings.is_search_enabled:
        models = drop_redundant_models(design, models)
    notes = build_target_notes(design, settings)
    notes += build_group_notes(design, models)
    notes += build_role_notes(table, target, shared_names, defaults.omitted)
    notes += [
        f"“{name}” is constant in the rows used, so it is left out."
        for name in design.constant_inputs
    ]
    tries_logs = settings.is_search_enabled or settings.variants
    if not (settings.raw or tries_logs) and (
        skewed := find_skewed_inputs(table, _list_unlogged_inputs(design))
    ):
        notes.append(
            f"Most rows crowd at the low end of {format_list([f'“{name}”' for name in skewed])}; "
            "a logged input may fit far better."
        )
    notes += [_describe_dropped_rows(reason, indices) for reason, indices in dropped.items()]
    notes += policy.notes
    added_groups = {item.name for item in design.inputs if item.is_group} - set(defaults.names)
    searched_names = [name for name in names if name not in added_groups]
    setup = StudySetup(
        settings=replace(settings, inputs=shared_names, models=models, revision=design.revision),
        inputs=design.inputs,
        target_unit=table.get_column(target).unit,
        rows_used=design.row_count,
        dropped={reason: len(indices) for reason, indices in dropped.items()},
        merged_copies=policy.merge_exact,
        optional_models=choose_optional_models(design) if design.default_inputs else (),
        notes=(*table.notes, *notes),
        leakage=find_leakage(table, settings, searched_names, rows, defaults),
        repeat_policy=UNSET if policy == RepeatPolicy() else policy,
        target_levels=design.target_levels or UNSET,
        censored_rows=UNSET if design.censoring is None else int(np.abs(design.censoring).sum()),
        missing_notice=describe_missing_codes(table, (target, *names)) or UNSET,
    )
    return Study(setup, design, rows, dropped)


def resolve_columns(
    table: Table, settings: Settings
) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """Return the target, the shared inputs, and their union with the inputs named in specs."""
    target = resolve_target(table, settings)
    if settings.inputs is None:
        defaults = choose_default_inputs(table, settings, target)
        settings = _resolve_inputs(table, settings, target, defaults)
    shared_names = choose_inputs(table, target, settings.inputs)
    model_input_names = [
        name
        for spec in settings.models or ()
        for name in parse_spec(spec).get_named_inputs(set(table.frame.columns) - {target})
    ]
    return target, shared_names, choose_inputs(table, target, [*shared_names, *model_input_names])


def _resolve_inputs(
    table: Table, settings: Settings, target: str, defaults: DefaultInputs
) -> Settings:
    """Resolve `inputs` and `groups` in `settings`. The groups are among the inputs."""
    names = defaults.names if settings.inputs is None else settings.inputs
    groups = resolve_groups(table, settings, target, names, defaults.omitted)
    return replace(settings, inputs=tuple(dict.fromkeys([*names, *groups])), groups=groups)


def _validate_settings(table: Table, settings: Settings, names: tuple[str, ...]) -> None:
    if settings.rank_by not in RANKINGS:
        raise InputError(f"rank_by must be one of {', '.join(RANKINGS)}, not “{settings.rank_by}”.")
    if (model_count := len(settings.models or ())) > MAX_MODELS:
        raise InputError(
            f"A study can compare at most {MAX_MODELS} models, not {model_count:,}; remove some."
        )
    if settings.weights and settings.errors:
        raise InputError(
            f"Set either weights (“{settings.weights}”) or errors (“{settings.errors}”), not both."
        )
    if settings.known_errors and (not settings.errors or settings.noise is not None):
        raise InputError(
            "known_errors requires a column of standard errors and no noise value; "
            f"got errors={settings.errors!r} and noise={settings.noise}."
        )
    if settings.noise is not None:
        parse_positive_number(settings.noise, "The known noise")
    for spec, prior in settings.priors.items():
        if not 0 <= prior < math.inf:
            raise InputError(f"The prior of {spec} must be zero or a positive number, not {prior}.")
    for name in settings.logged:
        if get_input_kind(table, table.get_column(name)) is not Kind.NUMERIC and name in names:
            raise InputError(f"“{name}” is not numeric, so it has no logarithm.")
    if invalid_rows := [row for row in settings.excluded_rows if not 0 <= row < len(table.frame)]:
        raise InputError(
            f"Row {invalid_rows[0] + 1} cannot be excluded: "
            f"the table has {format_count(len(table.frame), 'row')}."
        )


def _build_design(
    table: Table,
    settings: Settings,
    names: tuple[str, ...],
    shared_names: tuple[str, ...],
    rows: Integers,
) -> Design:
    frame = table.frame if len(rows) == len(table.frame) else table.frame.iloc[rows]
    groups = set(list_grouping_names(settings.models)) - set(shared_names)
    groups.update(settings.groups or ())
    # A by= column labels levels, even if the labels are numbers.
    terms = [term for spec in settings.models or () for term in parse_spec(spec).terms]
    by_names = {get_curve_options(term).by for term in terms if is_curve_term(term)}
    by_names -= set(settings.logged)
    inputs = []
    for name in names:
        column = table.get_column(name)
        if name in groups:
            inputs.append(create_group_input(name, frame[name]))
            continue
        kind = Kind.CATEGORY if name in by_names else get_input_kind(table, column)
        levels = tuple(convert_to_levels(frame[name]).categories) if kind is Kind.CATEGORY else ()
        inputs.append(Input(name, kind, column.unit, name in settings.logged, levels))
    column_count = sum(model_input.column_count for model_input in inputs)
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"The inputs make {column_count:,} columns, counting each level of a category, "
            f"over the limit of {MAX_COLUMNS:,}; remove some inputs."
        )
    require_memory(24.0 * column_count * len(rows), "Holding these inputs", "leave some inputs out")
    weights: Floats | None = None
    noise = settings.noise
    if settings.weights:
        weights = convert_to_numbers(frame[settings.weights], Kind.NUMERIC)
    elif settings.errors:
        errors = convert_to_numbers(frame[settings.errors], Kind.NUMERIC)
        geometric_mean = float(np.exp(np.log(errors).mean()))
        weights = (geometric_mean / errors) ** 2
        noise = geometric_mean if settings.known_errors else noise
    return make_design(
        encode_inputs(inputs, frame)[0],
        inputs=inputs,
        **encode_target_fields(table, frame, rows, settings),
        default_inputs=shared_names,
        weights=weights,
        noise=noise,
        raw=settings.raw,
    )


def _normalise_specs(specs: tuple[str, ...], settings: Settings) -> tuple[str, ...]:
    """Deduplicate `specs`, keeping the first spelling of each, and add the baseline if absent."""
    parsed = {text: settings.parse_spec(text) for text in specs}
    text_by_spec = {spec: text.strip() for text, spec in reversed(parsed.items())}
    ordered = dict.fromkeys(parsed.values())
    baseline = () if parse_spec("constant") in text_by_spec else ("constant",)
    return (*baseline, *(text_by_spec[spec] for spec in ordered))


def _list_unlogged_inputs(design: Design) -> list[str]:
    return [item.name for item in design.inputs if not (item.logged or item.is_group)]


def _describe_dropped_rows(reason: str, rows: Integers) -> str:
    row_list = format_list(
        [f"{row + 1}" for row in rows[:5].tolist()] + [""] * (len(rows) - 5), max_items=5
    )
    if len(rows) == 1:
        return f"Row {row_list} is left out ({reason})."
    return f"{format_count(len(rows), 'row')} are left out ({reason}): rows {row_list}."
