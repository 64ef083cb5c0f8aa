"""Resolution of a study's target type from its settings, its specs and its data."""

from copy import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from evidencelab.arrays import Integers
from evidencelab.data.censoring import get_censoring
from evidencelab.data.design import Design
from evidencelab.data.roles import choose_target
from evidencelab.data.table import Column, Kind, Table
from evidencelab.data.target_encoding import (
    MAX_LEVELS,
    detect_target_type,
    encode_target,
    is_yes_no,
)
from evidencelab.data.target_type import TargetType
from evidencelab.data.targets import has_covariate_name
from evidencelab.errors import InputError
from evidencelab.formatting import format_count
from evidencelab.models.spec import parse_spec
from evidencelab.study.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

MAX_FORMULA_ROWS, MAX_FORMULA_COLUMNS = 1_000, 5


def resolve_target(table: Table, settings: Settings) -> str:
    """Return the target that `settings` names, or else the default target."""
    if settings.target is None:
        reserved = (*settings.reserved_columns, *(settings.groups or ()))
        return choose_default_target(table, reserved, get_required_types(settings))
    is_category = table.get_column(settings.target).kind is Kind.CATEGORY
    return settings.target if is_category else choose_target(table, settings.target)


def is_possible_target(table: Table, column: Column) -> bool:
    """Whether `column` is numeric, or is a category with few enough levels."""
    if column.kind is not Kind.CATEGORY:
        return column.kind is Kind.NUMERIC
    return 2 <= len(table.frame[column.name].dtype.categories) <= MAX_LEVELS


def get_required_types(settings: Settings) -> frozenset[TargetType]:
    """Return the types that the target's own column must suit; successes are a count."""
    if settings.trials:
        return frozenset([TargetType.COUNT])
    return frozenset(target_type for target_type, _ in _list_required_types(settings))


def choose_default_target(
    table: Table, reserved: tuple[str, ...], required_types: frozenset[TargetType]
) -> str:
    """Return a last column of yes and no, or else the last measurement.

    Any column of yes and no outranks a numeric column with a covariate's name, such as age.
    If `required_types` asks for classes, it is the last column of that type. If no numeric column
    suits, a last text column can serve. Raises InputError if no column does.
    """
    if computed := table.settings.computed:  # Adding one must not change the default target.
        columns = tuple(column for column in table.columns if column.name not in computed)
        table = replace(table, columns=columns)
    has_errors = any(column.error_column for column in table.columns)
    if has_errors or required_types & {TargetType.CONTINUOUS, TargetType.COUNT}:
        return choose_target(table, None, reserved)
    usable = [column for column in reversed(table.columns) if not column.exclusion_reason]
    eligible = usable if required_types <= {TargetType.BINARY} else []
    if eligible and _is_binary_outcome(table, eligible[0]):
        return eligible[0].name
    for column in usable if required_types else ():
        if detect_target_type(table.frame[column.name]) in required_types:
            return column.name
    try:
        name = choose_target(table, None, reserved)
    except InputError:
        for column in usable[:1] if len(usable) > 1 else ():
            if column.kind is Kind.CATEGORY and is_possible_target(table, column):
                return column.name
        raise
    if has_covariate_name(table.get_column(name)):
        return next((item.name for item in eligible if _is_binary_outcome(table, item)), name)
    return name


def _is_binary_outcome(table: Table, column: Column) -> bool:
    is_category = column.kind is Kind.CATEGORY
    return is_category and is_yes_no(table.frame[column.name]) and not has_covariate_name(column)


def resolve_target_type(table: Table, settings: Settings, target: str) -> TargetType:
    """Return the type that `settings` gives or implies for column `target`, or else detect it.

    Raises InputError if the settings require different types.
    """
    if requirements := _list_required_types(settings):
        target_type, reason = requirements[0]
        for other_type, other_reason in requirements:
            if other_type is not target_type:
                raise InputError(
                    f"A study has one target type, but {reason} and {other_reason}. The evidence "
                    "of different target types cannot be compared; change one of the two."
                )
        return target_type
    if table.get_column(target).error_column or get_censoring(table, target) is not None:
        return TargetType.CONTINUOUS
    column = table.frame[target]
    if settings.excluded_rows:
        column = column[~np.isin(np.arange(len(column)), settings.excluded_rows)]
    detected = detect_target_type(column)
    is_formula = detected is TargetType.COUNT and _is_exact_line(table, target)
    return TargetType.CONTINUOUS if is_formula else detected


def _is_exact_line(table: Table, target: str) -> bool:
    """Whether every other column is a term of a linear formula for `target`; counts have noise."""
    frame = table.frame.iloc[:MAX_FORMULA_ROWS]
    if frame.shape[1] > MAX_FORMULA_COLUMNS or any(dtype.kind != "f" for dtype in frame.dtypes):
        return False
    frame = frame.dropna()
    if len(frame) <= 2 * MAX_FORMULA_COLUMNS or frame.shape[1] < 2:
        return False
    x, y = (
        part - part.mean(axis=0)
        for part in (frame.drop(columns=target).to_numpy(), frame[target].to_numpy())
    )
    slopes = np.linalg.lstsq(x, y)[0]
    tolerance = 1e-9 * y.std()
    return bool((y - x @ slopes).std() < tolerance < np.abs(slopes * x.std(axis=0)).min())


def get_implied_type(spec_text: str) -> TargetType | None:
    """Return the only target type that a spec applies to, or None if it applies to all."""
    spec = parse_spec(spec_text)
    if spec.likelihood:
        return spec.likelihood.target_type
    return TargetType.CONTINUOUS if spec.log_target or spec.sigma_y else None


def _list_required_types(settings: Settings) -> list[tuple[TargetType, str]]:
    continuous = TargetType.CONTINUOUS
    required = [(kind, text) for text in settings.models or () if (kind := get_implied_type(text))]
    for target_type, name, is_set in (
        (TargetType.BINARY, "a column of trials", settings.trials),
        (TargetType.COUNT, "a column of exposures", settings.exposure),
        (continuous, "raw mode", settings.raw),
        (continuous, "known noise", settings.noise is not None),
        (continuous, "a column of weights", settings.weights),
        (continuous, "a column of standard errors", settings.errors),
    ):
        if is_set:
            required.append((target_type, name))
    required = [(kind, f"{name} is for a {kind} target") for kind, name in required]
    if settings.target_type is None:
        return required
    given = settings.get_target_type()
    return [(given, f"the target type is {given}"), *required]


def encode_target_fields(
    table: Table, frame: pd.DataFrame, rows: Integers, settings: Settings
) -> dict[str, Any]:
    """Return the arguments of `make_design` that describe the target in `frame`, the table `rows`.

    `settings` must have its target and target type resolved.
    """
    target = settings.target or ""
    target_type = settings.get_target_type()
    sizes = frame[settings.size_column] if settings.size_column else None
    encoded = encode_target(frame[target], target_type, rows, sizes)
    # Raw mode has only the closed form, and takes a limit as the value.
    censoring = None if settings.raw else get_censoring(table, target)
    censoring = censoring[rows] if censoring is not None and censoring[rows].any() else None
    if censoring is not None and target_type is not TargetType.CONTINUOUS:
        raise InputError(
            f"“{target}” is a detection limit in row {rows[censoring.nonzero()[0][0]] + 1}, which "
            f"a {target_type} target cannot have; set the target type to continuous."
        )
    return {
        "y": encoded.y,
        "target": target,
        "target_type": target_type,
        "target_levels": encoded.levels,
        "sizes": encoded.sizes,
        "censoring": censoring,
    }


def build_target_notes(design: Design, settings: Settings) -> list[str]:
    """Describe how the target is read, unless it is continuous and uncensored."""
    target, levels = f"“{design.target}”", design.target_levels
    match design.target_type:
        case TargetType.BINARY if settings.trials:
            return [f"{target} is read as a number of successes out of “{settings.trials}”."]
        case TargetType.BINARY:
            return [f"{target} is read as binary; the positive class is “{levels[1]}”."]
        case TargetType.COUNT if settings.exposure:
            return [f"{target} is read as a count, in proportion to “{settings.exposure}”."]
        case TargetType.COUNT:
            return [f"{target} is read as a count."]
        case TargetType.CATEGORY:
            return [f"{target} is read as a category with {len(levels)} classes."]
    if design.censoring is None:
        return []
    row_count = format_count(np.count_nonzero(design.censoring), "row")
    return [
        f"{target} is censored in {row_count}: every model uses the probability of lying beyond "
        "the limit there."
    ]
