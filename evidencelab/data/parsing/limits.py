"""Size limits for reading and copying tables."""

from evidencelab.errors import InputError
from evidencelab.memory import require_memory

MAX_ROWS = 10_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 200_000_000
MAX_LEVELS = 1_000
MAX_BYTES = 2_000_000_000
MAX_COPIED_CELLS = 2_000_000


def check_shape(row_count: int, column_count: int) -> None:
    """Raise InputError if the row, column or cell count exceeds its limit."""
    for size, limit, unit in (
        (row_count, MAX_ROWS, "rows"),
        (column_count, MAX_COLUMNS, "columns"),
        (row_count * column_count, MAX_CELLS, "cells"),
    ):
        if size > limit:
            raise InputError(
                f"The table has more than the limit of {limit:,} {unit}; save a smaller part of it."
            )


def check_size(unpacked_bytes: int) -> None:
    """Raise InputError if `unpacked_bytes` exceeds `MAX_BYTES` or the available memory."""
    if unpacked_bytes > MAX_BYTES:
        raise InputError(
            f"The file holds more than the limit of {MAX_BYTES / 1e9:g} GB once unpacked; "
            "save a smaller part of it."
        )
    require_memory(3.0 * unpacked_bytes, "Reading this file", "save a smaller part of it")
