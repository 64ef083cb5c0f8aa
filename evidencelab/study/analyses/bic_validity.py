"""Assessment of BIC's regularity conditions for one model of a run."""

import msgspec

from evidencelab.formatting import format_list, format_number
from evidencelab.selection.bic.eigenvalue_convergence import (
    EigenvalueConvergence,
    assess_eigenvalue_convergence,
)
from evidencelab.selection.bic.expansion import expand_likelihood
from evidencelab.selection.bic.misspecification import EqualityTest
from evidencelab.selection.bic.scores import OptimumKind, Validity, classify_optimum, compute_scores
from evidencelab.selection.bic.verdict import apply_matrix_conditions
from evidencelab.study.analyses.structure import get_likelihood_solver
from evidencelab.study.ranking.verdict import format_model_name
from evidencelab.study.result import ModelResult, Result
from evidencelab.study.run import Run, register_model_analysis


class BicValidity(msgspec.Struct, frozen=True):
    """BIC validity of one model. Without a BIC, only `verdict`, `reasons` and `summary` are set.

    `reasons` are sentence clauses. The eigenvalues are ascending, in standardised coordinates, and
    clipped at 0. `ratios` are the eigenvalues of A⁻¹B, near 1 for a well-specified model.
    """

    verdict: Validity = msgspec.field(name="verdict")
    reasons: tuple[str, ...] = msgspec.field(name="reasons")
    summary: str = msgspec.field(name="summary")
    optimum: OptimumKind | None = msgspec.field(name="optimum", default=None)
    rows_per_parameter: float | None = msgspec.field(name="rows_per_parameter", default=None)
    leverage: float | None = msgspec.field(name="leverage", default=None)
    a_eigenvalues: tuple[float, ...] = msgspec.field(name="a_eigenvalues", default=())
    b_eigenvalues: tuple[float, ...] = msgspec.field(name="b_eigenvalues", default=())
    ratios: tuple[float, ...] = msgspec.field(name="ratios", default=())
    trend: EigenvalueConvergence | None = msgspec.field(name="trend", default=None)
    test: EqualityTest | None = msgspec.field(name="test", default=None)


@register_model_analysis(key="bic_validity")
def assess_bic_validity(run: Run, model: str | None = None) -> BicValidity:
    """Test the regularity conditions of BIC for spec `model` (default: the best model)."""
    fit, row_count = run.result.get_model(model), run.study.design.row_count
    if (
        expansion := expand_likelihood(get_likelihood_solver(run, model), fit.least_squares)
    ) is None:
        summary = f"{format_model_name(fit)} has no BIC: {fit.bic_reasons[0]}."
        return BicValidity(Validity.NONE, fit.bic_reasons, summary)
    least_squares, matrices = expansion.fit, expansion.matrices
    optimum = classify_optimum(expansion)
    basic_scores = compute_scores(least_squares, row_count, optimum)
    trend, test = assess_eigenvalue_convergence(expansion), expansion.test_equality()
    scores = apply_matrix_conditions(basic_scores, expansion, trend)
    verdict, reasons = scores.validity, list(scores.reasons)
    a, b = expansion.compute_eigenvalues()
    return BicValidity(
        verdict=verdict,
        reasons=tuple(reasons),
        summary=_format_summary(fit, verdict, reasons, row_count / least_squares.parameters, test),
        optimum=optimum,
        rows_per_parameter=row_count / least_squares.parameters,
        leverage=matrices.leverage,
        a_eigenvalues=tuple(a.tolist()),
        b_eigenvalues=tuple(b.tolist()),
        ratios=() if matrices.ratios is None else tuple(matrices.ratios.clip(0).tolist()),
        trend=trend,
        test=test,
    )


def get_best_model_with_bic(result: Result) -> ModelResult:
    """Return the highest-ranked model that has a BIC, or `result.best` if none has."""
    return next((model for model in result.models if model.bic is not None), result.best)


def _format_summary(
    fit: ModelResult,
    verdict: Validity,
    reasons: list[str],
    rows_per_parameter: float,
    test: EqualityTest | None,
) -> str:
    justification = (
        format_list(reasons)
        or f"it is regular, with {format_number(rows_per_parameter, 2)} rows per parameter"
    )
    text = f"BIC is {verdict} for {format_model_name(fit)}: {justification}."
    if test and test.rejects and verdict is not Validity.INVALID:
        text += f" It is misspecified, as {test.symptom}; GBICp and GAIC allow for that."
    return text
