"""The orders in which rows are added, and the first rows that make the priors proper."""

import numpy as np

from evidencelab.arrays import Floats, Integers, create_rng
from evidencelab.data.design import Design
from evidencelab.data.input_encoding import convert_to_numbers
from evidencelab.data.table import Kind
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.study.run import Run

ORDERS = {"random": "Random order", "table": "Table order", "time": "Time order"}


def get_default_order(run: Run) -> str:
    return "random" if _find_dates(run) is None else "time"


def list_row_orders(run: Run, order: str, shuffle_count: int = 1) -> Integers:
    """Return permutations of the design's rows: `shuffle_count` if `order` is "random", else one.

    Raises InputError if `order` is not in `ORDERS`, or is "time" and there is no date column.
    """
    design = run.study.design
    if order not in ORDERS:
        raise InputError(f"order must be {' or '.join(ORDERS)}, not “{order}”.")
    if order == "table":
        return np.arange(design.row_count)[None]
    if order == "random":
        rng = create_rng()
        return design.canonical_order[
            [rng.permutation(design.row_count) for _ in range(shuffle_count)]
        ]
    if (dates := _find_dates(run)) is None:
        raise InputError(
            "order=time needs a date column with no blank in the rows used; "
            "sort the table and use order=table."
        )
    return np.argsort(dates, kind="stable")[None]


def count_conditioning_rows(design: Design) -> int | None:
    """Count the first rows that make the improper priors' posterior proper; None if none do."""
    y = design.y
    match design.target_type:
        case TargetType.CATEGORY:
            conditions = [y == level for level in range(len(design.target_levels))]
        case TargetType.BINARY:
            conditions = [y > 0, y < (1 if design.sizes is None else design.sizes)]
        case TargetType.COUNT:
            conditions = [y > 0]
        case _:
            is_observed = (
                np.full(len(y), True) if design.censoring is None else design.censoring == 0
            )
            conditions = [is_observed]
            if design.noise is None:  # σ_y needs a residual that is not 0
                conditions = [is_observed & (y != (0 if design.raw else y[is_observed.argmax()]))]
    if not all(condition.any() for condition in conditions):
        return None
    return 1 + max(int(condition.argmax()) for condition in conditions)


def _find_dates(run: Run) -> Floats | None:
    """Return the used rows of the first complete date column, preferring an input."""
    inputs = {model_input.name for model_input in run.result.setup.inputs}
    for column in sorted(run.table.columns, key=lambda column: column.name not in inputs):
        if column.kind is Kind.DATE and column.name != run.result.setup.target:
            dates = convert_to_numbers(run.table.frame[column.name], Kind.DATE)[run.study.rows]
            if np.isfinite(dates).all() and np.ptp(dates) > 0:
                return dates
    return None
