"""The prior over structures.

A state has one entry per block: 0 if it is absent, or else 1 + its index in `LOG_SIGNAL_GRID`.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import UNSET
from scipy.special import betaln, logsumexp

from evidencelab.arrays import Floats, Integers
from evidencelab.inference.search.base_objective import compute_signal_log_prior
from evidencelab.models.model import HyperparameterPoint
from evidencelab.models.terms.additive_basis import ABSENT, TermKind

LOG_SIGNAL_GRID = np.arange(-14.0, 16.25, 0.5)
"""The values of log g. Above this range a Gram matrix has too few significant digits."""
STATE_LOG_SIGNALS = np.append(ABSENT, LOG_SIGNAL_GRID)
CLASS_INDICES = {TermKind.CURVE: 1, TermKind.INTERACTION: 2}
"""The other kinds, which are the main effects, form class 0."""
MAX_EXPECTED_COUNTS = np.array([3.0, 2.0, 1.0])
MIN_EXCLUSION_SHAPES = np.array([1.0, 2.0, 3.0])


def create_point(state: Integers, values: Sequence[float] | Floats = ()) -> HyperparameterPoint:
    """Convert `state` and the log likelihood parameters to the model's hyperparameters."""
    shapes = tuple(STATE_LOG_SIGNALS[state].tolist())
    return HyperparameterPoint(shapes, (), tuple(map(float, values)) or UNSET)


class StructurePrior:
    """Each class of blocks has a Beta(1, b) inclusion rate, which is integrated out.

    b grows with the class's size, so its expected number of terms stays below
    `MAX_EXPECTED_COUNTS`. `omitted_pair_count` pairs are in the prior but are always absent.
    `prior_scale` multiplies the width of the logistic prior on log g.
    """

    def __init__(
        self, kinds: Sequence[TermKind], omitted_pair_count: int = 0, prior_scale: float = 1.0
    ) -> None:
        self.classes = np.array([CLASS_INDICES.get(kind, 0) for kind in kinds])
        self._membership = np.eye(len(MAX_EXPECTED_COUNTS), dtype=int)[self.classes]
        self.class_sizes = self._membership.sum(axis=0)
        self.class_sizes[CLASS_INDICES[TermKind.INTERACTION]] += omitted_pair_count
        self.exclusion_shapes = np.maximum(
            MIN_EXCLUSION_SHAPES, self.class_sizes / MAX_EXPECTED_COUNTS
        )
        log_densities = compute_signal_log_prior(LOG_SIGNAL_GRID, prior_scale)
        self.log_state_weights = np.append(0.0, log_densities - logsumexp(log_densities))

    def count_present(self, states: Integers) -> Integers:
        """Count the blocks of each class in `states` (..., blocks)."""
        return (states > 0) @ self._membership

    def compute_log_prior(self, states: Integers) -> Floats:
        """Compute the log probability of `states` (..., blocks)."""
        counts, shapes = self.count_present(states), self.exclusion_shapes
        by_class = betaln(1 + counts, shapes + self.class_sizes - counts) - betaln(1, shapes)
        return by_class.sum(axis=-1) + self.log_state_weights[states].sum(axis=-1)

    def list_log_odds(self) -> list[list[float]]:
        """List, by class and by the number of its other blocks present, the odds of one more."""
        return [
            np.log(np.arange(1, size + 1) / (shape + np.arange(size)[::-1])).tolist()
            for size, shape in zip(self.class_sizes, self.exclusion_shapes, strict=True)
        ]
