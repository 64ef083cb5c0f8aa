"""The limits on rank and time at each level of refinement. Times are estimated from sizes."""

import math
from dataclasses import dataclass

from evidencelab.models.model import Model

MAX_REFINEMENT = 2
MAX_DENSE_ROWS = (2_500, 4_000, 6_000)
BASE_RANK, BASE_CELLS = 256, 3e9
"""The rank is at least the first, and on fewer rows as high as rows × rank² = the second allows."""
LARGE_TRUNCATION_ERROR = 5.0
"""Above this, precise hyperparameters and a precise integral add nothing."""


@dataclass(frozen=True)
class Effort:
    """A bandwidth per input gets a higher rank, because no default comparison waits for it."""

    level: int
    is_per_input: bool

    @staticmethod
    def from_model(model: Model) -> Effort:
        level = min(model.refinement or 0, MAX_REFINEMENT)
        return Effort(level, any(shape.input for shape in model.shapes))

    @property
    def max_dense_rows(self) -> int:
        return MAX_DENSE_ROWS[self.level]

    @property
    def tolerance(self) -> float:
        """The truncation error at which no more inducing rows are added."""
        return 0.3 / math.pow(4, self.level)

    @property
    def sampling_seconds(self) -> float:
        return 0.5 * math.pow(5, self.level)

    def get_max_rank(self, row_count: int, is_subsample: bool = False) -> int:
        extra_rank = 0.0 if is_subsample else math.sqrt(BASE_CELLS / row_count)
        rank = max(BASE_RANK * (1 + self.is_per_input), extra_rank)
        return int(min(rank * 2**self.level, row_count / 3))

    def get_search_seconds(self, row_count: int, truncation_error: float) -> float:
        """Return the time for the maximisation on one subsample of `row_count` rows."""
        if truncation_error < LARGE_TRUNCATION_ERROR:
            return (8.0 if self.is_per_input else 2.0) * math.pow(4, self.level)
        seconds = 4.0 if self.is_per_input else min(max(1e4 / row_count, 1.0), 3.0)
        return seconds * math.pow(4, self.level)
