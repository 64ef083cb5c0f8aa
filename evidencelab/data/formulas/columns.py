"""Columns that are computed from others by a formula."""

from collections.abc import Collection, Iterable, Mapping
from copy import replace
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd
from msgspec import UNSET

from evidencelab.arrays import Floats
from evidencelab.data.censoring import get_censoring
from evidencelab.data.formulas.expression import OPERATORS, Expression, list_nodes
from evidencelab.data.formulas.parser import TEXT_PREFIX, create_formula_error, parse_column_formula
from evidencelab.data.input_encoding import convert_to_levels, convert_to_numbers
from evidencelab.data.parsing import limits
from evidencelab.data.parsing.identifier_detection import get_exclusion_reason
from evidencelab.data.table import Column, Kind, Table
from evidencelab.errors import InputError
from evidencelab.formatting import format_count

type Formulas = Mapping[str, str]
"""The formula of each computed column, by name."""
type Operand = Floats | pd.Series | str
"""Numbers, a column of text or dates, or a quoted text."""


def list_operands(formula: str, include_lags: bool = True) -> list[str]:
    """List the columns that `formula` reads; without `include_lags`, only in the same row."""
    parsed = parse_column_formula(formula)
    names, stack, visited = set(), [parsed.expression], set()
    while stack:
        if (node := stack.pop()) not in visited and node.operator != "lag":
            visited.add(node)
            names.add(node.name)
            stack += node.operands
    return [name for name in parsed.positions if include_lags or name in names]


def list_required_columns(
    formulas: Formulas, names: Iterable[str], given: Collection[str] = ()
) -> list[str]:
    """List the columns from which `names` follow: those in `given`, and those with no formula."""
    remaining = {name: text for name, text in formulas.items() if name not in given}
    return [name for name in list_dependencies(remaining, names) if name not in remaining]


def list_dependencies(
    formulas: Formulas, names: Iterable[str], include_lags: bool = True
) -> list[str]:
    """List `names` and every column that they are computed from, directly or not."""
    found = list(dict.fromkeys(names))
    for name in found:
        if name in formulas:
            operands = list_operands(formulas[name], include_lags)
            found += [operand for operand in operands if operand not in found]
    return found


def has_lag(formula: str) -> bool:
    nodes = list_nodes([parse_column_formula(formula).expression])
    return any(node.operator == "lag" for node in nodes)


def find_related_columns(formulas: Formulas, target: str) -> dict[str, str]:
    """Map each column that shares a source with `target`, in the same row, to that relation."""
    sources = list_dependencies(formulas, [target], include_lags=False)
    reasons = dict.fromkeys(sources[1:], f"“{target}” is computed from it")
    for name in (name for name in formulas if name not in sources):
        own_sources = list_dependencies(formulas, [name], include_lags=False)
        if shared := next((source for source in sources if source in own_sources), None):
            suffix = "" if shared == target else f", as “{target}” is"
            reasons[name] = f"it is computed from “{shared}”{suffix}"
    return reasons


def remove_computed_columns(table: Table) -> Table:
    if not (formulas := table.settings.computed):
        return table
    notes = {note for column in table.columns if column.name in formulas for note in column.notes}
    return replace(
        table,
        frame=table.frame.drop(columns=list(formulas)),
        columns=tuple(column for column in table.columns if column.name not in formulas),
        notes=tuple(note for note in table.notes if note not in notes),
        settings=table.settings.omit_computed(),
        originals={name: cells for name, cells in table.originals.items() if name not in formulas},
    )


def append_computed_columns(table: Table, formulas: Formulas) -> Table:
    """Return `table`, which has no computed columns, with a numeric one for each of `formulas`.

    Raises InputError if a name is taken, or a formula is invalid or has no value in any row.
    """
    limits.check_shape(len(table.frame), len(table.columns) + len(formulas))
    _validate_names(table, formulas)
    frame = evaluate_formulas(formulas, table.frame, validate_levels=True)
    columns = [_describe_column(name, formula, frame) for name, formula in formulas.items()]
    return replace(
        table,
        frame=frame[[*table.frame, *formulas]],
        columns=(*table.columns, *columns),
        notes=(*table.notes, *(note for column in columns for note in column.notes)),
        settings=replace(table.settings, computed=dict(formulas) or UNSET),
    )


def evaluate_formulas(
    formulas: Formulas, frame: pd.DataFrame, validate_levels: bool = False
) -> pd.DataFrame:
    """Return `frame` with a column for each of `formulas`, which is NaN where it is undefined.

    With `validate_levels`, a comparison with a text that no row has raises InputError.
    """
    frame = frame.copy(deep=False)
    graph = {name: list_operands(formula) for name, formula in formulas.items()}
    try:
        order = [name for name in TopologicalSorter(graph).static_order() if name in formulas]
    except CycleError as error:
        raise InputError(
            f"“{error.args[1][0]}” is computed from itself; give the new column another name."
        ) from None
    for name in order:
        try:
            frame[name] = _Evaluator(frame, validate_levels).evaluate_formula(formulas[name])
        except InputError as error:
            raise InputError(f"“{name}” cannot be computed: {error}") from None
    return frame


def _validate_names(table: Table, formulas: Formulas) -> None:
    available = [*table.frame, *formulas]
    for name, formula in formulas.items():
        if name in table.frame:
            raise InputError(f"The table has a column “{name}” already; choose another name.")
        parsed = parse_column_formula(formula)
        if not parsed.positions:
            raise InputError(f"The formula of “{name}” must use at least one column.")
        for operand, position in parsed.positions.items():
            if operand not in available:
                matches = get_close_matches(operand, available, 1, 0.5)
                remedy = "put a name with spaces in backticks, and a text in quotes"
                remedy = f"the closest name is `{matches[0]}`" if matches else remedy
                message = f"There is no column “{operand}”; {remedy}"
                raise create_formula_error(message, formula, position)
            if operand in table.frame and get_censoring(table, operand) is not None:
                raise InputError(
                    f"“{operand}” has detection limits, which “{name}” would take as measured "
                    "values; use that column itself."
                )


def _describe_column(name: str, formula: str, frame: pd.DataFrame) -> Column:
    is_blank = frame[name].isna()
    if is_blank.all():
        raise InputError(f"“{name}” = {formula} has no value in any row; change the formula.")
    note = f"“{name}” is computed as {formula}"
    is_undefined = is_blank & frame[list_operands(formula)].notna().all(axis=1)
    if undefined_count := int(is_undefined.sum()):
        note += f", which has no value in {format_count(undefined_count, 'row')}"
    reason = get_exclusion_reason(Kind.NUMERIC, frame[name])
    return Column(name, Kind.NUMERIC, exclusion_reason=reason, notes=(f"{note}.",))


class _Evaluator:
    """Evaluates formulas on `frame`. A date counts as days, and text can only be compared."""

    def __init__(self, frame: pd.DataFrame, validate_levels: bool) -> None:
        self.frame, self.validate_levels = frame, validate_levels

    def evaluate_formula(self, formula: str) -> Floats:
        expression = parse_column_formula(formula).expression
        values: dict[Expression, Operand] = {}
        with np.errstate(all="ignore"):
            for node in list_nodes([expression]):
                values[node] = self._evaluate_node(node, [values[item] for item in node.operands])
        return self._to_numbers(values[expression])

    def _evaluate_node(self, node: Expression, operands: list[Operand]) -> Operand:
        if node.operator == "number":
            return np.full(len(self.frame), node.number)
        if node.name.startswith(TEXT_PREFIX):
            return node.name.removeprefix(TEXT_PREFIX)
        if node.operator == "symbol":
            column = self.frame[node.name]
            return column.to_numpy(float) if column.dtype.kind == "f" else column
        if node.operator == "lag":
            return self._shift_rows(operands[0], int(node.operands[1].number), *operands[2:])
        if node.operator in ("==", "!=") and any(map(_is_text_column, operands)):
            numbers = self._encode_levels(*operands)
        else:
            has_date = any(_is_date_column(operand) for operand in operands)
            numbers = [self._to_numbers(operand, has_date) for operand in operands]
        result = np.asarray(OPERATORS[node.operator].evaluate(*numbers))
        # An infinite step, as in 1/(1/0), is as undefined as a blank.
        return np.where(np.isfinite(result) & np.isfinite(numbers).all(axis=0), result, np.nan)

    def _shift_rows(self, values: Operand, row_count: int, group: Operand | None = None) -> Operand:
        is_column = isinstance(values, pd.Series)
        series = pd.Series(values if is_column else self._to_numbers(values), self.frame.index)
        if group is not None:
            series = series.groupby(pd.Series(group, self.frame.index), observed=True)
        shifted = series.shift(row_count)
        return shifted if is_column else shifted.to_numpy(float)

    def _to_numbers(self, operand: Operand, allows_date_literal: bool = False) -> Floats:
        if isinstance(operand, str):
            days = convert_to_numbers(pd.Series([operand]), Kind.DATE)
            if not allows_date_literal or np.isnan(days[0]):
                raise InputError(
                    f"the text “{operand}” must be compared with a column of text, or be a date "
                    "such as 2024-01-31 beside a column of dates; quote a name with backticks."
                )
            return days.repeat(len(self.frame))
        if not isinstance(operand, pd.Series):
            return operand
        if _is_date_column(operand):
            return convert_to_numbers(operand, Kind.DATE)
        numbers = convert_to_numbers(operand, Kind.NUMERIC)
        if np.isnan(numbers[operand.notna()]).any():
            raise InputError(
                f"“{operand.name}” holds text, which can only be compared, as in "
                f'{operand.name} == "{operand.dropna().iloc[0]}".'
            )
        return numbers

    def _encode_levels(self, *operands: Operand) -> list[Floats]:
        """Encode `operands` with one code for each text that any of them has."""
        columns = [convert_to_levels(pd.Series(item, self.frame.index)) for item in operands]
        levels = pd.Index([level for column in columns for level in column.categories])
        if self.validate_levels and levels.is_unique and not all(map(_is_text_column, operands)):
            index = int(_is_text_column(operands[1]))
            raise InputError(
                f"“{pd.Series(operands[index]).name}” is never “{columns[1 - index][0]}”; choose "
                f"from {', '.join(columns[index].categories[:12])}."
            )
        codes = (column.set_categories(levels.unique()).codes for column in columns)
        return [np.where(values < 0, np.nan, values) for values in codes]


def _is_date_column(operand: Operand) -> bool:
    return isinstance(operand, pd.Series) and operand.dtype.kind == "M"


def _is_text_column(operand: Operand) -> bool:
    return isinstance(operand, pd.Series) and operand.dtype.kind == "O"
