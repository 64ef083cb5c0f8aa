"""The switch distribution of van Erven, Grünwald and de Rooij (2012), by forward recursion."""

import math

import numpy as np

from evidencelab.arrays import Floats

LOG_HALF = -math.log(2)


def compute_switch_log_joints(log_predictives: Floats, log_priors: Floats) -> Floats:
    """Return log P(rows 1 to t, the model of row t + 1), as rows × models.

    `log_predictives` (rows × models) holds log p(y_t | the rows before it), and `log_priors` is
    normalised. Each segment is the last with probability ½. A switch after row t has the prior
    1/(t(t + 1)), and so the hazard 1/(t + 1).
    """
    log_joints = np.empty_like(log_predictives)
    new_segment = log_priors + LOG_HALF
    switchable, final = new_segment, new_segment
    for row_count, terms in enumerate(log_predictives, 1):
        switchable, final = switchable + terms, final + terms
        switched = np.logaddexp.reduce(switchable) - math.log(row_count + 1) + new_segment
        switchable = np.logaddexp(switchable - math.log1p(1 / row_count), switched)
        final = np.logaddexp(final, switched)
        log_joints[row_count - 1] = np.logaddexp(switchable, final)
    return log_joints
