"""Conversion of arrays and pandas objects to a `Design`, and of new rows to its columns."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from evidencelab.api.alignment import align_rows, fill_masked_cells, is_pandas
from evidencelab.arrays import Floats, Integers
from evidencelab.data.design import Design, make_design
from evidencelab.data.input_encoding import (
    Input,
    convert_to_levels,
    create_group_input,
    encode_inputs,
)
from evidencelab.data.table import Kind
from evidencelab.data.target_encoding import EncodedTarget, encode_target
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.models.spec import parse_positive_number

_SIZE_TARGET_TYPES = {"trials": TargetType.BINARY, "exposure": TargetType.COUNT}


def build_design(
    X: Any,
    y: Any,
    *,
    raw: bool = False,
    weights: Any = None,
    noise: float | None = None,
    target_type: TargetType = TargetType.CONTINUOUS,
    trials: Any = None,
    exposure: Any = None,
    groups: Sequence[str] = (),
) -> tuple[tuple[Input, ...], Design, tuple[str, ...]]:
    """Return all the inputs of `X`, the design of the non-constant ones, and dropped-row notes."""
    sizes = {"trials": trials, "exposure": exposure}
    sizes = {name: values for name, values in sizes.items() if values is not None}
    for name in sizes:
        require_target_type(name, target_type)
    aligned = align_rows(X=X, y=y, weights=weights, **sizes)
    X, y, weights, *size_arrays = aligned.arrays
    if (frame := _convert_to_frame(X)) is not None:
        inputs = tuple(_infer_input(name, frame[name], name in groups) for name in frame.columns)
        x = encode_inputs(inputs, frame)[0]
    else:
        x = _convert_to_matrix(X)
        inputs = _create_numbered_inputs(x.shape[1])
    name = str(getattr(y, "name", None) or "y")
    if target_type is TargetType.CONTINUOUS:
        target = EncodedTarget(_convert_to_vector(y, "y", len(x)))
    else:
        rows = np.arange(len(x)) if aligned.source_rows is None else aligned.source_rows
        sizes = dict(zip(sizes, size_arrays, strict=True))
        target = _encode_discrete_target(y, name, target_type, rows, sizes)
    if aligned.source_rows is not None:  # `make_design` would count only the remaining rows
        is_finite = np.isfinite(x).all(axis=1) & np.isfinite(target.y)
        if not is_finite.all():
            row = aligned.source_rows[is_finite.argmin()] + 1
            raise InputError(f"X or y is missing or infinite in row {row}; mask or fill that row.")
    if weights is not None:
        weights = convert_to_positive(weights, "weights", len(x))
    if noise is not None:
        noise = parse_positive_number(noise, "The known noise")
    design = make_design(
        x,
        target.y,
        inputs,
        target=name,
        weights=weights,
        noise=noise,
        raw=raw,
        target_type=target_type,
        target_levels=target.levels,
        sizes=target.sizes,
    )
    return inputs, design, aligned.notes


def require_target_type(keyword: str, target_type: TargetType) -> None:
    if (required_type := _SIZE_TARGET_TYPES[keyword]) is not target_type:
        raise InputError(
            f"{keyword} is for a {required_type} target, but this model's is {target_type}; "
            "leave it out, or change the spec's likelihood."
        )


def _encode_discrete_target(
    y: Any, name: str, target_type: TargetType, rows: Integers, sizes: dict[str, Any]
) -> EncodedTarget:
    """`rows` are the positions of `y` in the argument, and `sizes` has trials or exposure."""
    import pandas as pd

    values = np.asarray(y)
    if values.shape not in ((len(rows),), (len(rows), 1)):
        raise InputError(
            f"y must hold one value for each of the {len(rows):,} rows of X, "
            f"but has shape {values.shape}."
        )
    column = pd.Series(values.ravel(), name=name).infer_objects()
    if column.dtype.kind in "fiu":
        column = column.astype(float).replace([np.inf, -np.inf], np.nan)
    if (is_missing := column.isna().to_numpy()).any():
        row = rows[is_missing.argmax()] + 1
        raise InputError(f"“{name}” is missing or infinite in row {row}; remove or fill that row.")
    size_columns = (
        pd.Series(convert_to_positive(array, keyword, len(rows)), name=keyword)
        for keyword, array in sizes.items()
    )
    return encode_target(column, target_type, rows, next(size_columns, None))


def convert_to_positive(values: Any, name: str, row_count: int) -> Floats:
    vector = _convert_to_vector(values, name, row_count)
    if not (is_valid := np.isfinite(vector) & (vector > 0)).all():
        raise InputError(
            f"{name} must be positive and finite, got {vector[is_valid.argmin()]:g}; "
            "remove the rows with such a value."
        )
    return vector


@lru_cache(maxsize=16)
def _create_numbered_inputs(input_count: int) -> tuple[Input, ...]:
    return tuple(Input(f"x{index + 1}") for index in range(input_count))


def _convert_to_frame(X: Any) -> Any:
    if not is_pandas(X):
        return None
    frame = X.to_frame(X.name or "x1") if X.ndim == 1 else X
    frame = frame.rename(columns=str)
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"Two columns of X have the same name, “{name}”; rename one.")
    return frame


def _infer_input(name: str, column: Any, is_group: bool) -> Input:
    column = column.infer_objects()
    if is_group:
        return create_group_input(name, column)
    if column.dtype.kind == "M":
        return Input(name, Kind.DATE)
    if column.dtype.kind in "fiub":
        return Input(name)
    return Input(name, Kind.CATEGORY, levels=tuple(convert_to_levels(column).categories))


def _convert_to_array(values: Any, name: str) -> Floats:
    try:
        return np.asarray(fill_masked_cells(values), dtype=float)
    except TypeError, ValueError:
        remedy = "; pass a DataFrame for categories and dates" if name == "X" else ""
        raise InputError(f"{name} must be a regular array of numbers{remedy}.") from None


def _convert_to_matrix(X: Any) -> Floats:
    x = _convert_to_array(X, "X")
    if x.ndim > 2:
        raise InputError(f"X must be rows × inputs, but it has {x.ndim} dimensions.")
    return x if x.ndim == 2 else x.reshape(-1, 1)


def _convert_to_vector(values: Any, name: str, row_count: int) -> Floats:
    vector = _convert_to_array(values, name)
    if vector.shape not in ((row_count,), (row_count, 1)):
        raise InputError(
            f"{name} must hold one number for each of the {row_count:,} rows of X, "
            f"but has shape {vector.shape}."
        )
    return vector.reshape(row_count)


def encode_new_rows(X: Any, inputs: tuple[Input, ...], design: Design) -> Floats:
    """Select the model's columns of `X`: by name if both have names, otherwise by position."""
    frame = _convert_to_frame(X)
    if frame is not None and (inputs != _create_numbered_inputs(len(inputs)) or "x1" in frame):
        if frame.shape[1] == len(inputs) == 1 and X.ndim == 1:
            frame = frame.set_axis([inputs[0].name], axis=1)
        x, reasons = encode_inputs(design.inputs, frame)
        if reasons:
            raise InputError(f"Row {min(reasons) + 1} has no prediction: {reasons[min(reasons)]}.")
        return x
    if any(model_input.kind is not Kind.NUMERIC for model_input in inputs):
        raise InputError("This model has categories or dates; pass the new rows as a DataFrame.")
    x = _convert_to_matrix(X)
    if np.ndim(X) == 1 and len(x) == len(inputs) > 1:
        x = x.T
    if x.shape[1] != len(inputs):
        raise InputError(f"The new rows have {x.shape[1]} inputs, but the fit has {len(inputs)}.")
    if not np.isfinite(x).all():
        row = np.flatnonzero(~np.isfinite(x).all(axis=1))[0] + 1
        raise InputError(f"Row {row} has no prediction: an input is missing or infinite.")
    column_indices = {model_input.name: index for index, model_input in enumerate(inputs)}
    return x[:, [column_indices[name] for name in design.names]]
