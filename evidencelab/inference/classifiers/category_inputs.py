"""The Dirichlet-multinomial density of a discrete input given the class."""

from collections.abc import Callable

import numpy as np
from scipy.special import gammaln

from evidencelab.arrays import Floats, Integers
from evidencelab.inference.classifiers.input_density import PRIOR_ROW_COUNTS, InputDensity


class CategoryDensity(InputDensity):
    """Each class's level probabilities have a Dirichlet prior centred on the overall frequencies.

    `encode_levels` maps design rows to indices into `prior_frequencies`, which are positive.
    """

    def __init__(
        self,
        x: Floats,
        labels: Integers,
        class_count: int,
        encode_levels: Callable[[Floats], Integers],
        prior_frequencies: Floats,
    ) -> None:
        self._encode_levels, level_count = encode_levels, len(prior_frequencies)
        cells = labels * level_count + encode_levels(x)
        counts = np.bincount(cells, minlength=class_count * level_count).reshape(class_count, -1)
        prior = PRIOR_ROW_COUNTS[:, None, None] * prior_frequencies
        self._counts = prior + counts
        self._totals = self._counts.sum(axis=2, keepdims=True)
        level_terms = (gammaln(self._counts) - gammaln(prior)).sum(axis=2, keepdims=True)
        total_terms = gammaln(prior.sum(axis=2, keepdims=True)) - gammaln(self._totals)
        self.component_log_evidences = (level_terms + total_terms).sum(axis=(1, 2))

    def _compute_component_log_densities(self, x: Floats, held_out: Integers | None) -> Floats:
        is_removed = np.arange(self._counts.shape[1])[:, None] == held_out
        counts = self._counts[:, :, self._encode_levels(x)]
        return np.log((counts - is_removed) / (self._totals - is_removed))
