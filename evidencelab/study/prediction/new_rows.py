"""Loading of rows to predict, with the column kinds and formats of the run's table."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import replace
from functools import partial
from os import PathLike

import numpy as np
import pandas as pd
from msgspec import UNSET

from evidencelab.data.formulas.columns import (
    evaluate_formulas,
    has_lag,
    list_dependencies,
    list_required_columns,
)
from evidencelab.data.input_encoding import Input, convert_to_levels, convert_to_numbers
from evidencelab.data.parsing.ambiguity import AmbiguousFileError
from evidencelab.data.readers import load
from evidencelab.data.roles import get_input_kind
from evidencelab.data.table import ImportSettings, Kind, Table
from evidencelab.data.tokens import normalise_text
from evidencelab.errors import InputError
from evidencelab.formatting import format_list
from evidencelab.input_files import register_input_file
from evidencelab.study.averaging import AVERAGE, get_model_weights
from evidencelab.study.prediction.fitted_formats import apply_fitted_formats
from evidencelab.study.result import Result
from evidencelab.study.run import Run

type Source = str | PathLike[str] | pd.DataFrame | Table
MAX_STEP_RATIO = 1.1
"""The gap that still continues a table, relative to its longest; months differ in length."""
MIN_CASELESS_LENGTH = 3
"""Shorter levels, such as Co and CO, are matched case-sensitively."""


def get_required_inputs(result: Result, model: str | None = AVERAGE) -> tuple[Input, ...]:
    """Return the inputs of the models that contribute to a prediction from `model`."""
    names = {
        name for spec in get_model_weights(result, model) for name in result.get_model(spec).inputs
    }
    return tuple(model_input for model_input in result.setup.inputs if model_input.name in names)


def read_new_rows(
    run: Run, source: Source, model: str | None = AVERAGE, settings: ImportSettings | None = None
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Return all columns of `source`, with the inputs typed as in `run`, and the import notes.

    A computed input that `source` lacks is added. Raises InputError if a required column is missing
    or has a different unit.
    """
    inputs, settings = get_required_inputs(run.result, model), settings or ImportSettings()
    names = list_read_columns(run, inputs)
    if formulas := run.table.settings.computed:
        required_names = list_required_columns(formulas, names, _list_columns(source, settings))
        inputs = tuple(describe_column(run, name) for name in required_names)
    frame, notes = _read_columns(run, source, inputs, settings)
    return add_computed_inputs(run, frame, names), notes


def list_read_columns(run: Run, inputs: Sequence[Input]) -> list[str]:
    """List the names of `inputs` and of the run's exposure."""
    names = [*(model_input.name for model_input in inputs), run.result.settings.exposure]
    return [name for name in dict.fromkeys(names) if name]


def describe_column(run: Run, name: str) -> Input:
    """Return the run's input `name`, or else the column of that name as an input."""
    if model_input := next((item for item in run.result.setup.inputs if item.name == name), None):
        return model_input
    column = run.table.get_column(name)
    kind = get_input_kind(run.table, column)
    levels = convert_to_levels(run.table.frame[name]).categories if kind is Kind.CATEGORY else ()
    return Input(name, kind, column.unit, levels=tuple(levels))


def add_computed_inputs(run: Run, rows: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Return `rows` with those computed columns of `names` that it lacks.

    A lag reaches back into the run's table if `rows` continue it in time.
    """
    formulas = run.table.settings.computed or {}
    formulas = {name: formula for name, formula in formulas.items() if name not in rows}
    dependencies = list_dependencies(formulas, names)
    formulas = {name: formulas[name] for name in dependencies if name in formulas}
    if not formulas:
        return rows
    operands = {}
    for name in list_required_columns(formulas, formulas):
        cells, fitted = rows[name].reset_index(drop=True), run.table.frame[name]
        # Cells that could not be parsed were restored as text.
        if fitted.dtype.kind == "f":
            cells = pd.Series(convert_to_numbers(cells, Kind.NUMERIC))
        elif fitted.dtype.kind == "M":
            cells = pd.to_datetime(cells.astype(object), errors="coerce", format="ISO8601")
        operands[name] = cells
    frame = pd.DataFrame(operands)
    if any(map(has_lag, formulas.values())) and (row_count := _count_earlier_rows(run, rows)):
        frame = pd.concat([run.table.frame[list(operands)][:row_count], frame], ignore_index=True)
    computed = evaluate_formulas(formulas, frame).tail(len(rows))
    return rows.assign(**{name: computed[name].to_numpy() for name in formulas if name in names})


def _count_earlier_rows(run: Run, rows: pd.DataFrame) -> int:
    """Count the table's rows before the first of `rows`, if that is one time step after them."""
    for column in run.table.columns:
        kind = get_input_kind(run.table, column)
        if column.name not in rows or kind is Kind.CATEGORY:
            continue
        times = convert_to_numbers(run.table.frame[column.name], kind)
        start = convert_to_numbers(rows[column.name][:1], kind)[0]
        if column.name == run.result.setup.target or not np.all((gaps := np.diff(times)) >= 0):
            continue
        row_count = int(times.searchsorted(start))
        if row_count and start - times[row_count - 1] <= MAX_STEP_RATIO * gaps.max(initial=0):
            return row_count
    return 0


def _list_columns(source: Source, settings: ImportSettings) -> list[str]:
    if isinstance(source, pd.DataFrame):
        return list(map(str, source))
    if isinstance(source, Table):
        return list(source.frame)
    preview = load.preview_file(source, settings)
    if isinstance(error := preview.error, AmbiguousFileError):
        return _list_columns(source, error.choices[0].settings)
    return [*(preview.table.frame if preview.table else ()), *(settings.computed or ())]


def _read_columns(
    run: Run, source: Source, inputs: Sequence[Input], settings: ImportSettings
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    if settings.missing is UNSET:
        settings = replace(settings, missing=run.table.settings.missing)
    kinds: dict[str, Kind] = {
        model_input.name: model_input.kind
        for model_input in inputs
        if model_input.kind is not Kind.NUMERIC
        and not run.table.get_column(model_input.name).cell_format
    }
    if isinstance(source, Table):
        _require_columns(inputs, list(source.frame))
        table = load.convert_column_kinds(source, kinds)
    elif isinstance(source, pd.DataFrame):
        _require_columns(inputs, list(map(str, source)))
        table = _read_table(partial(load.load_frame, source, "new rows"), run, settings, kinds)
    else:
        try:
            table = _read_table(
                partial(load.load_file, source, keep_rows=True), run, settings, kinds
            )
        except InputError:
            if preview_table := load.preview_file(source, settings).table:
                _require_columns(inputs, list(preview_table.frame))
            raise
        _require_columns(inputs, list(table.frame))
    register_input_file(table.path)
    table = apply_fitted_formats(table, run.table, inputs)
    frame = table.frame.copy(deep=False)
    for model_input in inputs:
        unit = table.get_column(model_input.name).unit
        if unit and model_input.unit and unit != model_input.unit:
            raise InputError(
                f"“{model_input.name}” is in {unit} in the new rows but was fitted in "
                f"{model_input.unit}; convert it first."
            )
        cells = _restore_unparsed_cells(table, model_input.name)
        frame[model_input.name] = (
            _match_levels(model_input.levels, cells) if model_input.levels else cells
        )
    return frame, table.notes


def select_rows_without_target(run: Run) -> pd.DataFrame:
    """Return the rows whose target is blank, keeping their index in the run's table."""
    frame, target = run.table.frame, run.result.setup.target
    return frame[frame[target].isna()].drop(columns=target)


def _require_columns(inputs: Sequence[Input], names: list[str]) -> None:
    if missing := [model_input.name for model_input in inputs if model_input.name not in names]:
        required_names = format_list([model_input.name for model_input in inputs], max_items=12)
        raise InputError(
            f"The new rows have no column “{missing[0]}”; "
            f"give them a header that names {required_names}."
        )


def _read_table(
    read: Callable[[ImportSettings], Table],
    run: Run,
    settings: ImportSettings,
    kinds: dict[str, Kind],
) -> Table:
    """Call `read`, resolving an ambiguous date order or decimal mark with that of `run`."""
    settings, detected = replace(settings, kinds=kinds | settings.kinds), run.table.detected
    while True:
        try:
            return read(settings)
        except AmbiguousFileError as ambiguity:
            resolutions = (
                replace(settings, date_order=detected.date_order),
                replace(settings, decimal=detected.decimal),
            )
            offered = [
                choice.settings for choice in ambiguity.choices if choice.settings != settings
            ]
            resolution = next((option for option in resolutions if option in offered), None)
            if resolution is None:
                raise
            settings = resolution


def _restore_unparsed_cells(table: Table, name: str) -> pd.Series:
    """Return column `name` with unparsable text restored, so that messages can quote it."""
    typed, original = table.frame[name], table.originals.get(name)
    if original is None or not typed.isna().any():
        return typed
    unparsed = original[typed.isna().to_numpy()].dropna().astype(str).str.strip()
    if table.get_column(name).missing_codes:  # A restored code would be used as a number.
        unparsed = unparsed[pd.to_numeric(unparsed, errors="coerce").isna()]
    if (unparsed := unparsed[unparsed != ""]).empty:
        return typed
    cells = typed.astype(object)
    cells[typed.index[original.index.isin(unparsed.index)]] = unparsed.to_numpy()
    return cells


def _match_levels(levels: tuple[str, ...], column: pd.Series) -> pd.Series:
    """Map each cell to its unique equivalent in `levels`: "male" to "Male", "07" to "7"."""
    level_by_key: dict[str | float, str | None] = {}
    for level in levels:
        key = _compute_match_key(level)
        level_by_key[key] = None if key in level_by_key else level
    cells, level_set = convert_to_levels(column), set(levels)
    replacements = {
        text: text if text in level_set else level_by_key.get(_compute_match_key(text)) or text
        for text in cells.categories
    }
    return pd.Series(cells.map(replacements, na_action="ignore"), column.index, dtype="category")


def _compute_match_key(text: str) -> str | float:
    text = normalise_text(text)
    with suppress(ValueError):
        if text[-1:].isdigit() and len(text) < 16:
            return float(text)
    is_word = len(text) >= MIN_CASELESS_LENGTH or text.casefold() == "no"
    return text.casefold() if is_word else text
