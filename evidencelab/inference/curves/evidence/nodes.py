"""The few posterior draws that are stored with a result, and over which predictions are mixed."""

import numpy as np
from msgspec import UNSET

from evidencelab.arrays import Floats, create_rng
from evidencelab.inference.results import Node, PosteriorSamples
from evidencelab.models.model import HyperparameterPoint

MIN_NODES, MAX_NODES = 16, 96
TRIAL_COUNT = 24


def select_nodes(samples: PosteriorSamples, budgeted_count: float) -> tuple[Node, ...]:
    """Select equally weighted draws whose shapes have about the moments of all of `samples`."""
    node_count = int(np.clip(budgeted_count, MIN_NODES, MAX_NODES))
    indices = _select_indices(samples.shapes, node_count)
    return tuple(create_node(samples, index, 1 / node_count) for index in indices)


def create_node(samples: PosteriorSamples, index: int, weight: float) -> Node:
    log_ratios, values = samples.log_ratios[index], samples.likelihood_values
    point = HyperparameterPoint(
        tuple(samples.shapes[index].tolist()),
        tuple((log_ratios - log_ratios.max()).tolist()) if len(log_ratios) > 1 else (),
        tuple(values[index].tolist()) if values.size else UNSET,
    )
    return Node(point, (float(log_ratios.max()),), (weight,))


def _select_indices(positions: Floats, node_count: int) -> list[int]:
    """Stratify by the last coordinate, which is a curve's, and keep the best of several trials."""
    order = np.argsort(positions[:, -1], kind="stable")
    jitter = create_rng().random((TRIAL_COUNT, node_count)) if positions.shape[1] > 1 else [[0.5]]
    trials = order[((np.arange(node_count) + jitter) * len(order) / node_count).astype(int)]
    deviations, identity = positions - positions.mean(axis=0), np.eye(positions.shape[1])
    covariance = deviations.T @ deviations / len(order) * (1 + 1e-9 * identity) + 1e-16 * identity
    subsets = (deviations @ np.linalg.inv(np.linalg.cholesky(covariance)).T)[trials]
    errors = np.square(subsets.mT @ subsets / node_count - identity).sum(axis=(1, 2)) / 2
    errors += np.square(subsets.mean(axis=1)).sum(axis=1)
    return list(trials[errors.argmin()].tolist())
