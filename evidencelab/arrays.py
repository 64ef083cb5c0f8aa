"""Array type aliases, row blocking and the seeded random generator."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[Any]
type Integers = NDArray[np.integer]
type Flags = NDArray[np.bool_]

BLOCK_CELLS = 400_000
SEED = 0


def split_rows(row_count: int, column_count: float, cell_count: int = BLOCK_CELLS) -> list[slice]:
    """Split `row_count` rows of `column_count` cells into slices of about `cell_count` cells."""
    step = max(1, int(cell_count / max(column_count, 1)))
    return [slice(start, min(start + step, row_count)) for start in range(0, row_count, step)]


def create_rng() -> np.random.Generator:
    """Create a generator with the fixed `SEED`, so that every study is reproducible."""
    return np.random.default_rng(SEED)
