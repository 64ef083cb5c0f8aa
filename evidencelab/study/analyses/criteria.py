"""Criteria computed on demand, and sorting by any criterion."""

import math

import msgspec

from evidencelab.formatting import format_list
from evidencelab.selection.bic.expansion import expand_likelihood
from evidencelab.selection.bic.scores import Validity
from evidencelab.selection.criteria import CRITERIA, get_criterion
from evidencelab.selection.leave_one_out import compute_leave_one_out
from evidencelab.study.analyses.structure import get_likelihood_solver
from evidencelab.study.result import SCORES, ModelResult
from evidencelab.study.run import Run, register_model_analysis

EXTRA_CRITERIA = tuple(name for name in CRITERIA if name not in SCORES)
UNIT_LEVERAGE_THRESHOLD = 1 - 1e-6

type ScoresOrReasons = dict[str, float | str]
"""By criterion name, the score or the reason why it is undefined."""


class Criteria(msgspec.Struct, frozen=True):
    """Values of `EXTRA_CRITERIA`. `missing` maps each score that is None to the reason.

    `trace` and `log_determinant` refer to A⁻¹B; `leverage` is the maximum over rows.
    """

    scores: dict[str, float | None] = msgspec.field(name="scores")
    missing: dict[str, str] = msgspec.field(name="missing")
    trace: float | None = msgspec.field(name="trace", default=None)
    log_determinant: float | None = msgspec.field(name="log_determinant", default=None)
    leverage: float | None = msgspec.field(name="leverage", default=None)

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(describe_missing_scores(self.missing))


@register_model_analysis(key="criteria")
def compute_criteria(run: Run, model: str | None = None) -> Criteria:
    """Compute `EXTRA_CRITERIA` for spec `model` (default: the best model)."""
    fit, solver = run.result.get_model(model), run.get_engine(model).solver
    loo = compute_leave_one_out(solver, fit.optimum)
    outcomes: ScoresOrReasons = {"loo_log_density": loo.log_density, "loo_rmse": loo.rmse}
    least_squares, row_count = fit.least_squares, solver.design.row_count
    expansion = expand_likelihood(get_likelihood_solver(run, model), least_squares)
    if (
        expansion is None
        or least_squares is None
        or least_squares.deviance is None
        or fit.bic is None
        or fit.aic is None
    ):
        return Criteria(
            *_split_outcomes(dict.fromkeys(EXTRA_CRITERIA, fit.bic_reasons[0]) | outcomes)
        )
    parameter_count = least_squares.parameters
    aicc_denominator = row_count - parameter_count - 1
    outcomes["normalised_bic"] = fit.bic / (2 * row_count)
    outcomes["aicc"] = (
        fit.aic + 2 * parameter_count * (parameter_count + 1) / aicc_denominator
        if aicc_denominator > 0
        else "it needs at least two more rows than parameters"
    )
    if fit.bic_validity is Validity.INVALID:
        return Criteria(
            *_split_outcomes(dict.fromkeys(EXTRA_CRITERIA, fit.bic_reasons[0]) | outcomes)
        )
    matrices, penalty = expansion.matrices, expansion.compute_laplace_penalty()
    trace, log_determinant = matrices.trace, matrices.log_determinant
    outcomes["laplace"] = outcomes["xbic"] = penalty
    if trace is None:
        outcomes |= dict.fromkeys(("gaic", "gbic", "gbic_p"), "A is not positive definite")
    else:
        outcomes["gaic"] = least_squares.deviance + 2 * trace
        if not isinstance(penalty, str):
            outcomes["laplace"] = least_squares.deviance + penalty
            outcomes["xbic"] = least_squares.deviance + penalty + trace
        if log_determinant is None:
            has_unit_leverage = matrices.leverage > UNIT_LEVERAGE_THRESHOLD
            cause = ", since one row alone sets a weight" if has_unit_leverage else ""
            outcomes["gbic"] = outcomes["gbic_p"] = f"B is singular{cause}"
        else:
            outcomes["gbic"] = fit.bic - log_determinant
            outcomes["gbic_p"] = fit.bic + trace - log_determinant
    return Criteria(*_split_outcomes(outcomes), trace, log_determinant, matrices.leverage)


def get_score(run: Run, model: ModelResult, name: str) -> float | None:
    """Return the value of criterion `name`, computing it if it is in `EXTRA_CRITERIA`."""
    scores = compute_criteria(run, model.spec).scores if name in EXTRA_CRITERIA else model.scores
    return scores[name]


def get_missing_reason(run: Run, model: ModelResult, name: str) -> str:
    """Return a clause that explains why `model` has no value for criterion `name`."""
    if name in EXTRA_CRITERIA:
        return compute_criteria(run, model.spec).missing[name]
    return model.bic_reasons[0] if CRITERIA[name].asymptotic else "σ_w or σ_y is pinned"


def is_ranked(run: Run, model: ModelResult, name: str) -> bool:
    """Return whether `model` has a valid value for criterion `name`."""
    is_invalid = CRITERIA[name].asymptotic and model.bic_validity is Validity.INVALID
    return not is_invalid and get_score(run, model, name) is not None


def sort_by_criterion(run: Run, name: str) -> list[ModelResult]:
    """Sort each candidate's best variant by criterion `name`, unranked last, ignoring priors."""
    sign = -1 if get_criterion(name).higher_is_better else 1

    def get_sort_key(model: ModelResult) -> float:
        value = get_score(run, model, name)
        return sign * value if value is not None and is_ranked(run, model, name) else math.inf

    return sorted(run.result.best_variants, key=get_sort_key)


def describe_missing_scores(missing: dict[str, str]) -> list[str]:
    """Return one sentence per distinct reason in `missing`."""
    sentences = []
    for reason in dict.fromkeys(missing.values()):
        labels = [CRITERIA[name].label for name in missing if missing[name] == reason]
        sentences.append(f"No {format_alternatives(labels, len(labels))}: {reason}.")
    return sentences


def format_alternatives(labels: list[str], max_labels: int = 3) -> str:
    """Format `labels` as "a, b or c", or as "a or its relatives" above `max_labels`."""
    if len(labels) > max_labels:
        return f"{labels[0]} or its relatives"
    return format_list(labels, max_labels).replace(" and ", " or ")


def _split_outcomes(outcomes: ScoresOrReasons) -> tuple[dict[str, float | None], dict[str, str]]:
    scores: dict[str, float | None] = dict.fromkeys(EXTRA_CRITERIA)
    missing = {}
    for name in EXTRA_CRITERIA:
        if isinstance(value := outcomes[name], str):
            missing[name] = value
        elif math.isfinite(value):
            scores[name] = value
        else:
            missing[name] = "it is too large to compute"
    return scores, missing
