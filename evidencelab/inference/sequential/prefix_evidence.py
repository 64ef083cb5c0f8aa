"""The interface of the log evidence of row prefixes at fixed hyperparameters."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.data.design import Design
from evidencelab.inference.protocols import EvidenceObjective, InferenceEngine
from evidencelab.inference.results import Node


class PrefixEvidence(ABC):
    """The log evidence of the first `sizes` (orders × sizes) rows of each of `orders`.

    `orders` (orders × rows) holds permutations of the rows of `design`. A position has the layout
    of `objective`, and its g refers to the signal variance on all the rows of `design`.
    """

    log_constant = 0.0
    """Restores the density of an improper prior that `objective` treats as proper."""

    def __init__(
        self, engine: InferenceEngine, design: Design, orders: Integers, sizes: Integers
    ) -> None:
        self.model, self.design, self.orders, self.sizes = engine.model, design, orders, sizes
        self.objective: EvidenceObjective = engine.create_objective(design)

    @abstractmethod
    def compute_log_evidence(self, position: Floats, shapes: Sequence[float] | None) -> Floats:
        """Return orders × sizes values, which are −inf where the computation fails.

        `shapes` is the structure of an additive model, whose σ_w is then not read from `position`.
        """

    @abstractmethod
    def compute_log_traces(self, shapes: Sequence[float]) -> Floats:
        """Compute log g − log ρ for each component."""

    @abstractmethod
    def estimate_seconds(self, node: Node) -> float:
        """Estimate the time of `compute_log_evidence` near `node`, from array sizes."""

    def get_likelihood_coordinates(self, node: Node) -> Sequence[float]:
        return ()

    def to_positions(self, node: Node) -> Floats:
        """Convert `node` to one position for each of its `log_ratios`."""
        point = node.point
        offsets = self.compute_log_traces(point.shapes) + (point.log_variance_ratios or 0.0)
        others = np.append(
            np.take(point.shapes, self.model.free_indices), self.get_likelihood_coordinates(node)
        )
        positions = [np.append(offsets + log_ratio, others) for log_ratio in node.log_ratios]
        return np.clip(positions, self.objective.low, self.objective.high)
