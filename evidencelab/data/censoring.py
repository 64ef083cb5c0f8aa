"""Detection limits: cells such as "<0.5", whose value in the table is the limit."""

from typing import TYPE_CHECKING

import numpy as np

from evidencelab.arrays import Integers

if TYPE_CHECKING:
    from evidencelab.data.table import Table


def get_censoring(table: Table, column_name: str) -> Integers | None:
    """Return −1 for each row below its limit, 1 for each above it and 0 for the others.

    Returns None if no value of the column is a limit. The directions are parsed from
    `table.originals`, so they are stored and redacted with the cells.
    """
    import pandas as pd

    from evidencelab.data.parsing.annotations import get_limit_direction

    values, cells = table.frame[column_name], table.originals.get(column_name)
    if cells is None or values.dtype.kind != "f" or cells.dtype.kind != "O":
        return None
    codes, distinct_cells = pd.factorize(cells)
    directions = np.array([*map(get_limit_direction, distinct_cells.tolist()), 0])[codes]
    directions[values.isna().to_numpy()] = 0
    return directions if directions.any() else None
