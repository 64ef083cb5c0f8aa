"""Pairing the rows of arrays: by index label for pandas objects, and without masked rows."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from evidencelab.arrays import Integers
from evidencelab.errors import InputError


@dataclass(frozen=True)
class AlignedRows:
    """`arrays` pair up by position. `source_rows` are their positions in the arguments."""

    arrays: tuple[Any, ...]
    source_rows: Integers | None = None
    notes: tuple[str, ...] = ()


def align_rows(**arrays: Any) -> AlignedRows:
    """Pair pandas objects by label and other arrays by position, then drop the masked rows.

    An argument may be None. Row counts that differ are left for the caller to report.
    """
    arrays = {name: _stack_masked_rows(values) for name, values in arrays.items()}
    labelled = {name: values for name, values in arrays.items() if is_pandas(values)}
    masks = [np.ma.getmaskarray(values) for values in arrays.values() if np.ma.is_masked(values)]
    positions = _match_labels(labelled)
    if not positions and not masks:
        return AlignedRows(tuple(arrays.values()))
    reference_name = next(iter(labelled or arrays))
    row_count = len(np.atleast_1d(arrays[reference_name]))
    for name, values in arrays.items():
        if values is not None and name not in positions and np.shape(values)[:1] != (row_count,):
            raise InputError(
                f"{name} needs a value for each of the {row_count:,} rows of {reference_name}."
            )
    is_matched, is_masked = np.ones(row_count, dtype=bool), np.zeros(row_count, dtype=bool)
    for indices in positions.values():
        is_matched &= indices >= 0
    for mask in masks:
        is_masked |= mask.reshape(row_count, -1).any(axis=1)
    rows = np.flatnonzero(is_matched & ~is_masked)
    unmatched_count = max(map(len, labelled.values()), default=row_count) - int(is_matched.sum())
    dropped_counts = {
        "with a masked value": int((is_masked & is_matched).sum()),
        f"whose index label is not in each of {', '.join(labelled)}": unmatched_count,
    }
    return AlignedRows(
        tuple(
            _take_rows(values, positions[name][rows] if name in positions else rows)
            for name, values in arrays.items()
        ),
        rows,
        tuple(
            f"Left out {dropped_count:,} {'row' if dropped_count == 1 else 'rows'} {reason}."
            for reason, dropped_count in dropped_counts.items()
            if dropped_count
        ),
    )


def fill_masked_cells(values: Any) -> Any:
    """Return `values` with NaN in each masked cell."""
    values = _stack_masked_rows(values)
    if np.ma.is_masked(values):
        return np.where(np.ma.getmaskarray(values), np.nan, np.ma.getdata(values))
    return values


def is_pandas(values: Any) -> bool:
    pandas = sys.modules.get("pandas")  # importing it would slow a fit on plain arrays
    return pandas is not None and isinstance(values, pandas.DataFrame | pandas.Series)


def _stack_masked_rows(values: Any) -> Any:
    """`np.asarray` would discard the masks of a list of masked rows."""
    if isinstance(values, list | tuple) and np.ma.MaskedArray in set(map(type, values)):
        return np.ma.stack(values)
    return values


def _match_labels(labelled: dict[str, Any]) -> dict[str, Integers]:
    """For each object whose index differs from the first's: its position of each label, or -1."""
    positions = {}
    names = list(labelled)
    for name in names[1:]:
        reference, index = labelled[names[0]].index, labelled[name].index
        if index.equals(reference):
            continue
        remedy = f"give them one index, or pass {name}.to_numpy() to pair the rows by position."
        if not index.is_unique:
            raise InputError(
                f"The index of {name} repeats labels and differs from that of {names[0]}; {remedy}"
            )
        same_depth = index.nlevels == reference.nlevels
        indices = index.get_indexer(reference) if same_depth else np.full(len(reference), -1)
        if (indices < 0).any() and len(np.unique(indices[indices >= 0])) < len(index):
            raise InputError(
                f"{names[0]} and {name} each have index labels that the other lacks; {remedy}"
            )
        positions[name] = indices
    return positions


def _take_rows(values: Any, rows: Integers) -> Any:
    if values is None:
        return None
    return values.iloc[rows] if is_pandas(values) else np.asarray(values)[rows]
