"""Posterior model probabilities from log scores."""

import math
from collections.abc import Sequence


def compute_probabilities(
    log_scores: Sequence[float | None], priors: Sequence[float]
) -> list[float | None]:
    """Compute P(M | y) ∝ P(M) p(y | M); a model whose score is None gets None."""
    log_weights = [
        None if score is None else score + math.log(prior) if prior else -math.inf
        for score, prior in zip(log_scores, priors, strict=True)
    ]
    max_log_weight = max((value for value in log_weights if value is not None), default=-math.inf)
    if max_log_weight == -math.inf:
        return [None] * len(log_weights)
    weights = [None if value is None else math.exp(value - max_log_weight) for value in log_weights]
    total = sum(weight for weight in weights if weight is not None)
    return [None if weight is None else weight / total for weight in weights]
