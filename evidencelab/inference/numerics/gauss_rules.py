"""Gauss quadrature rules that match the polynomial moments of a discrete distribution."""

import numpy as np

from evidencelab.arrays import Floats

UNUSED_NODE_OFFSET = 5.0


def compute_gauss_rules(moments: Floats) -> tuple[Floats, Floats, Floats]:
    """Compute k-node rules from `moments` (rules × 2k) on [−1, 1], by Golub–Welsch.

    Returns the nodes and weights (rules × k), and the coefficients (rules × power × node) of the
    orthonormal polynomials that vanish at all nodes but one. With fewer than k distinct points, the
    surplus nodes have weight 0.
    """
    node_count = moments.shape[1] // 2
    hankel = np.add.outer(np.arange(node_count), np.arange(node_count))
    eigenvalues, eigenvectors = np.linalg.eigh(moments[:, hankel])
    is_significant = eigenvalues > 1e-12 * eigenvalues[:, -1:]
    basis = (
        eigenvectors
        * (is_significant / np.sqrt(np.where(is_significant, eigenvalues, 1)))[:, None, :]
    )
    jacobi = basis.mT @ moments[:, hankel + 1] @ basis
    jacobi[:, np.arange(node_count), np.arange(node_count)] += UNUSED_NODE_OFFSET * ~is_significant
    nodes, rotation = np.linalg.eigh(jacobi)
    polynomials = basis @ rotation
    sqrt_weights = (moments[:, None, :node_count] @ polynomials)[:, 0] * (
        nodes < UNUSED_NODE_OFFSET / 2
    )
    return nodes, sqrt_weights**2, polynomials * np.sign(sqrt_weights)[:, None, :]


def compute_gauss_rule(points: Floats, weights: Floats, node_count: int) -> tuple[Floats, Floats]:
    """Reduce weighted `points` to at most `node_count` nodes, with weights that sum to 1."""
    mask = weights > 1e-8 * weights.max()
    points, weights = points[mask], weights[mask] / weights[mask].sum()
    mean = weights @ points
    half_range = np.abs(points - mean).max() or 1.0
    moments = weights @ np.vander((points - mean) / half_range, 2 * node_count, increasing=True)
    nodes, node_weights, _ = (array[0] for array in compute_gauss_rules(moments[None]))
    mask = node_weights > 1e-4
    nodes = np.clip(mean + half_range * nodes[mask], points.min(), points.max())
    return nodes, node_weights[mask] / node_weights[mask].sum()


def compute_panel_rule(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Reduce a wide or multimodal distribution to at most two nodes per unit interval."""
    panels = np.floor(points + 0.25)
    nodes, node_weights = [], []
    for panel in np.unique(panels):
        in_panel = panels == panel
        if (mass := weights[in_panel].sum()) > 1e-3 * weights.sum():
            rule = compute_gauss_rule(points[in_panel], weights[in_panel], 2 if mass > 0.02 else 1)
            nodes.append(rule[0])
            node_weights.append(mass * rule[1])
    return np.concatenate(nodes), np.concatenate(node_weights) / np.concatenate(node_weights).sum()
