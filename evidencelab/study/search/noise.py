"""Estimates, from a Gaussian model's residuals, of what another likelihood would gain."""

import math

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.models.likelihoods.heteroscedastic import Heteroscedastic

STUDENT_DF = 4
STUDENT_SCALES = np.geomspace(0.03, 1.2, 24)
NOISE_VARIATIONS = np.geomspace(1e-3, 3, 12)
MAX_SCORED_ROWS = 5_000
MIN_SAMPLE_GAIN = 4.0


def estimate_student_gain(scores: Floats) -> float:
    """Return the log-likelihood gain of Student's t over the normal for the residual `scores`."""
    sample = scores[:: len(scores) // MAX_SCORED_ROWS + 1]
    squares = sample**2 / np.mean(sample**2)
    half_df = STUDENT_DF / 2
    constant = math.lgamma(half_df + 0.5) - math.lgamma(half_df) - math.log(half_df) / 2 + 0.5
    tails = np.log1p(squares / (STUDENT_DF * STUDENT_SCALES[:, None] ** 2)).mean(axis=1)
    return len(scores) * float((constant - np.log(STUDENT_SCALES) - (half_df + 0.5) * tails).max())


def estimate_heteroscedastic_gain(scores: Floats, design: Design) -> float:
    """Return the Laplace log evidence of a varying log SD of `scores`, over a constant one."""
    rows = slice(None, None, len(scores) // MAX_SCORED_ROWS + 1)
    features = Heteroscedastic(design).compute_auxiliary_features(design.z[rows])
    squares = scores[rows] ** 2 / np.mean(scores[rows] ** 2)
    eigenvalues, axes = np.linalg.eigh(2 * features @ features.T)
    features, weights, gains = axes.T @ features, np.zeros(len(features)), []
    for variance in NOISE_VARIATIONS:
        for _ in range(4):  # Fisher scoring, continued from the previous variance
            ratios = squares * np.exp(-2 * weights @ features)
            gradient = features @ np.minimum(ratios / ratios.mean() - 1, 10)
            weights += (gradient - weights / variance) / (eigenvalues + 1 / variance)
        fit = -len(squares) * math.log(np.mean(squares * np.exp(-2 * weights @ features)))
        gains.append(fit - weights @ weights / variance - np.log1p(variance * eigenvalues).sum())
    gain = float(max(gains)) / 2
    # A sample's gain grows with the rows only if it is not chance.
    return gain * len(scores) / len(squares) if gain > MIN_SAMPLE_GAIN else gain
