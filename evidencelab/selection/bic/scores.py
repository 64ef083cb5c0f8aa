"""AIC and BIC, and the validity conditions that need only the maximum-likelihood fit."""

import math
from dataclasses import dataclass
from enum import StrEnum

from evidencelab.formatting import format_count, format_list
from evidencelab.inference.results import LeastSquares
from evidencelab.selection.bic.expansion import LikelihoodExpansion
from evidencelab.selection.bic.linearisation import MIN_INFORMATION

ROWS_PER_PARAMETER = 10
CLOSE_OPTIMUM_DEVIANCE = 2.0


class Validity(StrEnum):
    VALID = "valid"
    DOUBTFUL = "doubtful"
    INVALID = "invalid"
    NONE = "none"


class OptimumKind(StrEnum):
    """The kind of optimum that the likelihood has."""

    PEAK = "peak"
    LIMIT = "limit"
    RIDGE = "ridge"
    SADDLE = "saddle"
    BOUNDARY = "boundary"
    """A peak, except that θ is at a bound, where the likelihood reduces to a simpler one."""


INVALID_OPTIMUM_REASONS = {
    OptimumKind.LIMIT: "its best bandwidth is at a limit, not at a peak",
    OptimumKind.RIDGE: "its best fit lies on a ridge, where other bandwidths do equally well",
    OptimumKind.SADDLE: "its best fit is at a saddle, not at a peak",
}


@dataclass(frozen=True)
class Scores:
    """`reasons` are clauses, such as "it has 32 parameters for 133 rows"."""

    aic: float | None
    bic: float | None
    validity: Validity
    reasons: tuple[str, ...] = ()


def classify_optimum(expansion: LikelihoodExpansion | None) -> OptimumKind:
    """Classify the likelihood's optimum; PEAK if there is no fit to expand about."""
    if expansion is None:
        return OptimumKind.PEAK
    if expansion.fit.at_limit:
        return OptimumKind.LIMIT
    if (min_information := expansion.min_information) <= MIN_INFORMATION:
        return OptimumKind.SADDLE if min_information < -MIN_INFORMATION else OptimumKind.RIDGE
    return OptimumKind.BOUNDARY if expansion.is_at_boundary else OptimumKind.PEAK


def compute_scores(
    fit: LeastSquares | str, row_count: int, kind: OptimumKind = OptimumKind.PEAK
) -> Scores:
    """Compute AIC, BIC and their validity. A string `fit` is the reason that there is no fit."""
    if isinstance(fit, str):
        return Scores(None, None, Validity.NONE, (fit,))
    if fit.deviance is None:
        return Scores(None, None, Validity.NONE, ("the fit is exact, so no noise is left",))
    aic, bic = (fit.deviance + penalty * fit.parameters for penalty in (2, math.log(row_count)))
    reason = fit.curve.irregularity if fit.curve else ""
    if reason := reason or INVALID_OPTIMUM_REASONS.get(
        OptimumKind.LIMIT if fit.at_limit else kind, ""
    ):
        return Scores(aic, bic, Validity.INVALID, (reason,))
    reasons = []
    if kind is OptimumKind.BOUNDARY:
        reasons.append(
            "θ is at its limit, so the Poisson model fits as well with one parameter fewer"
        )
    if row_count < ROWS_PER_PARAMETER * fit.parameters:
        reasons.append(
            f"it has {format_count(fit.parameters, 'parameter')} for only {row_count:,} rows"
        )
    if (
        fit.secondary_deviance_gap is not None
        and fit.secondary_deviance_gap < CLOSE_OPTIMUM_DEVIANCE
    ):
        reasons.append(f"a second {'curve' if fit.curve else 'bandwidth'} fits about as well")
    return Scores(aic, bic, Validity.DOUBTFUL if reasons else Validity.VALID, tuple(reasons))


def format_score_notes(fit: LeastSquares | str, scores: Scores) -> list[str]:
    notes = []
    if scores.validity is Validity.NONE:
        notes.append(f"No BIC or AIC: {scores.reasons[0]}.")
    elif scores.validity is Validity.INVALID:
        notes.append(f"BIC is invalid and gives no probability: {scores.reasons[0]}.")
    if not isinstance(fit, str) and fit.curve and fit.curve.unidentified:
        notes.append(
            f"The data cannot identify {format_list(fit.curve.unidentified)}; "
            "pin a value, or use a simpler curve."
        )
    if not isinstance(fit, str) and fit.redundant:
        notes.append(
            f"{format_list(fit.redundant)} repeat each other; BIC counts only what is new."
        )
    return notes
