"""The prior probability that a process is so narrow or weak that it acts as white noise.

There the evidence is that of the constant model. This plateau has no mode to integrate around,
and inducing rows cannot represent it, but it holds most of the integral when there is no signal.
"""

import math

import numpy as np
from scipy.special import expit, logsumexp

from evidencelab.arrays import create_rng
from evidencelab.inference.inducing.stage import StageBuilder
from evidencelab.inference.protocols import EvidenceObjective

SAMPLE_ROWS, DRAW_COUNT = 250, 200


def estimate_log_plateau_mass(
    builder: StageBuilder, objective: EvidenceObjective, prior_scale: float
) -> float:
    """Average exp(−‖C‖²/4) over the prior, for a model whose only component is the process.

    C holds the correlations between different rows, and ‖C‖²/4 is the expected loss in log
    evidence on white noise.
    """
    process, ranks = builder.process, objective.compute_coordinate_ranks()
    z = process.design.z[builder.row_order[:SAMPLE_ROWS]]
    levels = create_rng().random((DRAW_COUNT, len(ranks)))[:, ranks]
    losses = []
    for position in objective.compute_prior_quantiles(levels, prior_scale):
        kernel = process.compute_kernel(z, z, objective.to_point(position).shapes)
        kernel -= kernel.mean(axis=0)
        kernel -= kernel.mean(axis=1, keepdims=True)
        covariances = kernel[np.triu_indices(len(z), 1)]
        mean_square = covariances.var() / max(kernel.diagonal().mean() ** 2, 1e-200)
        losses.append(mean_square * (expit(position[0]) * len(builder.row_order)) ** 2 / 4)
    return float(logsumexp(np.negative(losses))) - math.log(DRAW_COUNT)
