"""Changes of a curve's shape coordinates that leave its evidence and its prior as they are."""

import itertools
import math

import numpy as np

from evidencelab.arrays import Floats, create_rng
from evidencelab.inference.curves.evidence.batch_evidence import BatchEvidence
from evidencelab.inference.curves.evidence.mode_search import BatchFunction, Mode
from evidencelab.models.curves.priors import MagnitudePrior

PROBE_COUNT = 8
MAX_PAIRED_COORDINATES = 8


class Symmetry:
    """Exchangeable terms, and signs that the data cannot determine, such as a frequency's.

    Integrating over one canonical region leaves fewer modes to find, and gives intervals that do
    not straddle two equivalent solutions. `position` is any point with a finite evidence.
    """

    def __init__(self, evidence: BatchEvidence, position: Floats) -> None:
        self.curve, mean = evidence.component, evidence.component.mean
        self._reflections = _find_reflections(evidence, position)
        self._log_count = len(self._reflections) * math.log(2)
        if groups := mean.definition.exchangeable:
            is_joint = any(len(mean.indices[name]) == 1 for name in groups[0])
            self._log_count += math.lgamma(len(groups) + 1) * (1 if is_joint else len(mean.levels))

    def fold_positions(self, positions: Floats) -> Floats:
        """Map `positions` (..., coordinates) to the canonical region."""
        for pivot, signs in sorted(self._reflections.items()):
            positions = np.where(positions[..., [pivot]] < 0, positions * signs, positions)
        return self.curve.sort_positions(positions)

    def fold_mode(self, mode: Mode) -> Mode:
        position = self.fold_positions(mode.position)
        if (position == mode.position).all():
            return mode
        order = np.argsort(np.abs(mode.position))[np.argsort(np.argsort(np.abs(position)))]
        signs = np.where(position * mode.position[order] < 0, -1.0, 1.0)
        return Mode(position, mode.value, mode.frame[order] * signs[:, None])

    def restrict_function(self, function: BatchFunction) -> BatchFunction:
        """Move the mass of exp(`function`) in all equivalent regions to the canonical one."""

        def compute_canonical(positions: Floats) -> Floats:
            is_canonical = (self.fold_positions(positions) == positions).all(axis=1)
            values = np.full(len(positions), -np.inf)
            values[is_canonical] = function(positions[is_canonical]) + self._log_count
            return values

        return compute_canonical if self._log_count else function


def _find_reflections(evidence: BatchEvidence, position: Floats) -> dict[int, Floats]:
    """Map the first coordinate of each symmetric change of one or two signs to those signs."""
    priors = evidence.component.mean.priors
    signed = [index for index, prior in enumerate(priors) if isinstance(prior, MagnitudePrior)]
    if not signed:
        return {}
    subsets: list[tuple[int, ...]] = [(index,) for index in signed]
    if len(signed) <= MAX_PAIRED_COORDINATES:
        subsets += itertools.combinations(signed, 2)
    noise = create_rng().standard_normal((PROBE_COUNT, len(position)))
    probes = position + noise * np.geomspace(1e-4, 0.5, PROBE_COUNT)[:, None]
    values, reflections = evidence.compute_log_integrals(probes), dict[int, Floats]()
    for subset in subsets if np.isfinite(values).any() else ():
        signs = np.where(np.isin(np.arange(len(position)), subset), -1.0, 1.0)
        if subset[0] not in reflections and np.allclose(
            evidence.compute_log_integrals(probes * signs), values, rtol=1e-8, atol=1e-6
        ):
            reflections[subset[0]] = signs
    return reflections
