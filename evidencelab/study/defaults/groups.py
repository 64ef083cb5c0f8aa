"""The group role of columns, and the group terms of the default candidates."""

from collections.abc import Collection, Sequence

import numpy as np

from evidencelab.data.design import Design
from evidencelab.data.group_detection import is_group_column
from evidencelab.data.table import Kind, Table
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.formatting import format_count
from evidencelab.models.spec import PRODUCT, Spec, parse_spec
from evidencelab.models.terms.family import Term
from evidencelab.models.terms.group import GROUP
from evidencelab.models.terms.registry import FAMILIES
from evidencelab.study.settings import Settings

# Limits of the default candidates. Without a closed form the group weights are dense, and a Newton
# step costs rows × weights².
MAX_ITERATED_WEIGHTS, MAX_NEWTON_STEP_COST = 600, 4e8
MAX_CROSSED_LEVELS = 1_500
MAX_BANDWIDTH_ROWS, MAX_ITERATED_BANDWIDTH_CELLS = 2_000, 10_000
MAX_GROUPED_GP_ROWS = 300
MAX_SMOOTH_INPUTS = 8


def list_grouping_names(models: Sequence[str] | None) -> tuple[str, ...]:
    """List the columns that the specs in `models` name in group terms and in no other term."""
    groups = [leaf for leaf in _list_leaves(models) if leaf.family == GROUP.name]
    if not groups:
        return ()
    names = [name for leaf in groups for name in leaf.inputs or ()]
    other_names = _list_non_group_names(models)
    return tuple(name for name in dict.fromkeys(names) if name not in other_names)


def resolve_groups(
    table: Table, settings: Settings, target: str, inputs: Sequence[str], omitted: Collection[str]
) -> tuple[str, ...]:
    """Return the columns with the group role, detecting them if `settings.groups` is None.

    `inputs` are the shared inputs, and `omitted` the columns that are unsafe as default inputs.
    Raises InputError if a named group is unknown or has another role.
    """
    if settings.groups is not None:
        for name in settings.groups or ():
            table.get_column(name)
            if name in (target, *settings.reserved_columns, *settings.logged):
                raise InputError(
                    f"“{name}” cannot be a group, because it is the target, is logged, or holds "
                    "weights, errors, trials or exposure; give it one role."
                )
        return tuple(dict.fromkeys(settings.groups or ()))
    if settings.raw:
        return ()
    unavailable = {target, *settings.reserved_columns, *settings.logged}
    unavailable |= _list_non_group_names(settings.models)
    named = list_grouping_names(settings.models)
    eligible = set(inputs)
    if settings.inputs is None:
        eligible |= {column.name for column in table.columns if column.name not in omitted}
    if settings.models is not None and not any(map(_uses_groups, _list_leaves(settings.models))):
        # As a group, a category would be dropped from every one of the named models.
        eligible -= {column.name for column in table.columns if column.kind is Kind.CATEGORY}
    groups = tuple(
        column.name
        for column in table.columns
        if column.name in eligible
        and column.name not in unavailable
        and ((column.name in named and column.name in inputs) or is_group_column(table, column))
    )
    # A term that names no inputs needs at least one that is not a group.
    return () if set(inputs) <= set(groups) and _needs_default_inputs(settings) else groups


def build_group_notes(design: Design, models: Sequence[str]) -> list[str]:
    """Build a note for each shared group of `design`, which says if no spec in `models` uses it."""
    specs = list(map(parse_spec, models))
    notes = []
    for group in design.select_inputs(design.groups).inputs:
        note = f"“{group.name}” is a group with {format_count(len(group.levels), 'level')}"
        if any(
            group.name in spec.named_inputs
            or any(FAMILIES[leaf.family].uses_groups for leaf in spec.leaves)
            for spec in specs
        ):
            notes.append(f"{note}: its effects are random, and it is no ordinary input.")
        else:
            term = Spec((Term(GROUP.name, inputs=(group.name,)),))
            notes.append(f"{note}, which no model uses; add +{term} to one.")
    return notes


def add_group_terms(design: Design, specs: Sequence[str]) -> tuple[str, ...]:
    """Add random intercepts for the groups of `design` to each of `specs`, and random slopes.

    `constant` and `linear` are also kept as they are, to show whether the groups matter. So are the
    specs with a bandwidth if groups would make them slow; `smooth` then takes the group terms.
    """
    level_counts, spare_weights = _select_affordable_groups(design)
    if not level_counts:
        return tuple(specs)
    names, primary = tuple(level_counts), max(level_counts, key=level_counts.__getitem__)
    intercepts = [Term(GROUP.name, inputs=(name,)) for name in names]
    if len(names) == 2 and 0 < _count_repeated_cells(design, names) <= spare_weights:
        # This is also the inner group where its labels are reused in each outer one.
        intercepts.append(Term(GROUP.name, inputs=names))
    slope_inputs = tuple(_list_slope_inputs(design, primary))
    has_slopes = len(slope_inputs) == 1 and 3 * level_counts[primary] <= spare_weights
    is_small = design.row_count <= MAX_GROUPED_GP_ROWS
    if has_closed_form := _has_closed_form(design):
        allows_bandwidths = design.row_count <= MAX_BANDWIDTH_ROWS
    else:
        cell_count = design.row_count * sum(level_counts.values())
        allows_bandwidths = cell_count <= MAX_ITERATED_BANDWIDTH_CELLS

    def list_variants(term: Term, varying_family: str | None = None) -> list[str]:
        variants = [Spec((term, *intercepts))]
        if has_slopes and varying_family:
            inputs = slope_inputs if len(design.default_inputs) > 1 else None
            factors = Term(varying_family, inputs=inputs), Term(GROUP.name, inputs=(primary,))
            variants.append(Spec((term, *intercepts, Term(PRODUCT, factors=factors))))
        return list(map(str, variants))

    inputs = design.select_inputs(design.default_inputs)
    candidates = [spec for spec in specs if spec in ("constant", "linear")]
    candidates.append(str(Spec(tuple(intercepts))))
    for spec in specs:
        match parse_spec(spec).terms[0]:
            case Term("linear") as term:
                candidates += list_variants(term, "linear")
            case Term("poly", size) as term:
                candidates += list_variants(
                    term, "linear" if size == 2 and has_closed_form else None
                )
            case Term("rbf" | "gp") if not allows_bandwidths:
                candidates.append(spec)
            case Term("rbf") as term if not inputs.is_curve:  # on one input, gp has their limit
                candidates += list_variants(term)
            case Term("gp") if not (is_small or inputs.is_curve):
                candidates += [spec, *list_variants(Term("rbf", 200))]
            case Term("gp") as term:
                candidates += list_variants(
                    term, "gp" if is_small and has_closed_form else "linear"
                )
    numeric_count = sum(not item.levels for item in inputs.inputs)
    if not allows_bandwidths and numeric_count and len(inputs.inputs) <= MAX_SMOOTH_INPUTS:
        candidates += list_variants(Term("smooth"), "linear" if has_closed_form else None)
    return tuple(candidates)


def _has_closed_form(design: Design) -> bool:
    return design.target_type is TargetType.CONTINUOUS and design.censoring is None


def _uses_groups(term: Term) -> bool:
    return term.family == GROUP.name or FAMILIES[term.family].uses_groups


def _list_leaves(models: Sequence[str] | None) -> list[Term]:
    return [leaf for text in models or () for leaf in parse_spec(text).leaves]


def _list_non_group_names(models: Sequence[str] | None) -> set[str]:
    others = [leaf for leaf in _list_leaves(models) if leaf.family != GROUP.name]
    return {name for leaf in others for name in Spec((leaf,)).named_inputs}


def _needs_default_inputs(settings: Settings) -> bool:
    families = (FAMILIES[leaf.family] for leaf in _list_leaves(settings.models) if not leaf.inputs)
    return any(family.uses_inputs and not family.engine for family in families)


def _select_affordable_groups(design: Design) -> tuple[dict[str, int], float]:
    """Return the level count of each group that fits the budget, and the weights left over."""
    inputs = sorted(design.select_inputs(design.groups).inputs, key=lambda item: len(item.levels))
    budget: float = MAX_CROSSED_LEVELS
    if not (is_sparse := _has_closed_form(design)):
        budget = min(MAX_ITERATED_WEIGHTS, (MAX_NEWTON_STEP_COST / design.row_count) ** 0.5)
        budget /= max(len(design.target_levels) - 1, 1)
    selected = {}
    for group in inputs:
        is_eliminated = is_sparse and group is inputs[-1]
        if is_eliminated or len(group.levels) <= budget:
            selected[group.name] = len(group.levels)
            budget -= 0 if is_eliminated else len(group.levels)
    ordered = {name: selected[name] for name in design.groups if name in selected}
    return ordered, np.inf if is_sparse else budget


def _count_repeated_cells(design: Design, names: Sequence[str]) -> int:
    """Count the combinations of two groups, or return 0 if they are nested or rarely repeat."""
    groups = design.select_inputs(names)
    level_counts = [len(group.levels) for group in groups.inputs]
    cell_count = len(np.unique(groups.x[:, 0] * level_counts[1] + groups.x[:, 1]))
    return cell_count if max(level_counts) < cell_count <= design.row_count / 2 else 0


def _list_slope_inputs(design: Design, group_name: str) -> list[str]:
    """List the numeric default inputs that vary within the levels of `group_name`."""
    codes = design.get_input_values(group_name).astype(np.intp)
    row_of_level = np.zeros(codes.max() + 1, np.intp)
    row_of_level[codes] = np.arange(len(codes))
    reference_rows, inputs = row_of_level[codes], design.select_inputs(design.default_inputs)
    return [
        column.name
        for column, columns in zip(inputs.inputs, inputs.slices, strict=True)
        if not column.levels and (inputs.x[:, columns] != inputs.x[reference_rows, columns]).any()
    ]
