"""Expectations under a small Gaussian for each row."""

from functools import cache

import numpy as np
from scipy.special import roots_hermitenorm

from evidencelab.arrays import Floats, create_rng


@cache
def get_cubature(dimension: int, order: int) -> tuple[Floats, Floats]:
    """Return points (dimension × count) and weights that integrate against N(0, I)."""
    nodes, weights = roots_hermitenorm(order if dimension == 1 else max(order // 2, 3))
    weights = weights / weights.sum()
    if dimension == 1:
        return nodes[None], weights
    if dimension == 2:
        return np.reshape(np.meshgrid(nodes, nodes), (2, -1)), np.outer(weights, weights).ravel()
    half = np.linalg.qr(create_rng().standard_normal((2 * order + dimension, dimension)))[0].T
    point_count = half.shape[1]
    return np.hstack((half, -half)) * np.sqrt(point_count), np.full(
        2 * point_count, 0.5 / point_count
    )


def spread_points(means: Floats, covariances: Floats, points: Floats) -> Floats:
    """Map standard `points` to each row's Gaussian; the result is latent_count × points × rows."""
    if len(means) == 1:
        return means[:, None] + np.sqrt(np.maximum(covariances, 0)) * points[..., None]
    variances, axes = np.linalg.eigh(covariances.transpose(2, 0, 1))
    roots = (axes * np.sqrt(np.maximum(variances, 0))[:, None]) @ axes.transpose(0, 2, 1)
    return means[:, None] + np.einsum("njk,kq->jqn", roots, points)
