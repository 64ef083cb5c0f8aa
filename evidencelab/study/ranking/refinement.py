"""The errors of log evidences in a comparison, and the refits that could change its winner."""

import math
from collections.abc import Callable, Sequence

from evidencelab.study.result import ModelResult

TIE_ERRORS = 3
"""Two models within this many combined standard errors are tied."""
MAX_OVERESTIMATE = 3.0


def compute_difference_error(model: ModelResult, other: ModelResult) -> float:
    """Return the standard error of the difference between two integrated log evidences.

    A truncation error counts as a bound. A large one is a shortfall, which the model can only
    gain, so it does not put a lead in doubt.
    """
    lower, higher = sorted((model, other), key=lambda fit: fit.log_evidence or 0.0)
    return math.hypot(_get_error(lower, math.inf), _get_error(higher, MAX_OVERESTIMATE))


def choose_refinements(
    fits: Sequence[ModelResult], get_candidate: Callable[[str], str] = str
) -> dict[str, int]:
    """Map each spec whose error could change the winner to its next `Model.refinement`.

    Refit those and call again until nothing is returned. `get_candidate` maps a spec to its row of
    the ranking; variants within a row are not refined against each other.
    """
    scores = {fit.spec: fit.log_evidence for fit in fits if fit.log_evidence is not None}
    ranked = sorted((fit for fit in fits if fit.spec in scores), key=lambda fit: -scores[fit.spec])
    levels = {}
    for rival in ranked[1:]:
        leader, gap = ranked[0], scores[ranked[0].spec] - scores[rival.spec]
        if get_candidate(rival.spec) == get_candidate(leader.spec):
            continue
        if gap < TIE_ERRORS * compute_difference_error(leader, rival):
            # A leader's own shortfall matters only once the rival has nothing more to gain.
            for fit in (rival, leader):
                if fit.approximation and fit.approximation.is_refinable:
                    levels[fit.spec] = fit.approximation.refinement + 1
                    break
    return levels


def _get_error(fit: ModelResult, max_truncation_error: float) -> float:
    if not (approximation := fit.approximation):
        return fit.log_evidence_error or 0.0
    truncation_error = min(approximation.truncation_error, max_truncation_error)
    return math.hypot(approximation.integration_error, truncation_error / TIE_ERRORS)
