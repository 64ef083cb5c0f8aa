"""Fitting one model and recording its `ModelResult`."""

import math

from msgspec import UNSET

from evidencelab.errors import InputError
from evidencelab.formatting import format_fixed, format_number
from evidencelab.inference.engines import select_engine
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.numerics.work_limit import WorkLimitError, limit_work
from evidencelab.inference.protocols import ModelFit, Progress
from evidencelab.inference.results import LeastSquares
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec
from evidencelab.selection.bic.expansion import expand_likelihood
from evidencelab.selection.bic.scores import (
    Validity,
    classify_optimum,
    compute_scores,
    format_score_notes,
)
from evidencelab.selection.bic.verdict import apply_matrix_conditions
from evidencelab.study.preparation import Study
from evidencelab.study.ranking.equivalence import compute_covariance_signature
from evidencelab.study.result import (
    NO_WEIGHTS,
    PER_COMPONENT_SIGMA_W,
    ModelResult,
    SecondaryOptimum,
)

LARGE_STANDARD_ERROR = 0.5
CLOSE_OPTIMUM_GAP = 3.0


def build_model(study: Study, spec: str, refinement: int = 0) -> tuple[Model, float]:
    """Return the model for `spec` and its estimated fit time in seconds.

    Raises InputError, before any fitting, if the model is incompatible with the design.
    """
    model = Model(parse_spec(spec), study.design)
    model.refinement = refinement
    if (variant := study.setup.settings.get_variants().get(spec)) and variant.round_index:
        model.work_limit = variant.work_limit
    return model, select_engine(model).estimate_seconds()


def fit_model(model: Model, spec: str, progress: Progress | None = None) -> ModelResult:
    """Run every stage of the fit of `model`, and record it under the name `spec`."""
    try:
        with limit_blas_threads(), limit_work(model.work_limit):
            return build_model_result(select_engine(model).fit_model(progress), spec)
    except WorkLimitError:
        raise InputError(
            "The search abandoned this model, which converges slowly; name it to fit it in full."
        ) from None


def build_model_result(fit: ModelFit, spec: str) -> ModelResult:
    model, integral, secondary_optima = fit.model, fit.integral, fit.secondary_optima
    summary, least_squares = fit.summarise_optimum(fit.optimum), fit.least_squares
    expansion = expand_likelihood(fit.solver, least_squares)
    scores = compute_scores(least_squares, model.design.row_count, classify_optimum(expansion))
    samples = None if integral is None else integral.samples
    bandwidths = summary.get_bandwidths()
    likelihood_fit = least_squares if isinstance(least_squares, LeastSquares) else None
    if expansion and scores.validity is Validity.VALID:
        scores = apply_matrix_conditions(scores, expansion)
    return ModelResult(
        spec=spec,
        title=model.spec.title,
        inputs=model.design.names,
        max_log_evidence=fit.optimum.value,
        log_evidence=None if integral is None else integral.log_evidence,
        log_evidence_error=None if integral is None else integral.standard_error,
        hyperparameters=summary.list_hyperparameters(fit.search.search_ranges, samples),
        bandwidths=tuple(
            length if 0 < length < math.inf else None
            for length in (bandwidths.get(name, 0) for name in model.design.names if bandwidths)
        ),
        relevance=summary.compute_relevance(),
        effective_weights=fit.effective_weights,
        rivals=tuple(
            SecondaryOptimum(optimum.value, fit.summarise_optimum(optimum).list_hyperparameters({}))
            for optimum in secondary_optima
        ),
        least_squares=likelihood_fit,
        aic=scores.aic,
        bic=scores.bic,
        bic_bandwidths=_get_bic_bandwidths(model, likelihood_fit) if likelihood_fit else (),
        bic_validity=scores.validity,
        bic_reasons=scores.reasons,
        method=fit.describe_method(),
        notes=(
            *summary.build_notes(samples),
            *_build_search_notes(fit),
            *format_score_notes(least_squares, scores),
        ),
        optimum=fit.optimum,
        nodes=fit.predictor.nodes,
        centres=tuple(
            bound_component.component.centre_rows for bound_component in model.components
        ),
        covariance_signature=compute_covariance_signature(model),
        structure=getattr(fit, "structure", UNSET),
        approximation=getattr(fit, "approximation", UNSET),
    )


def _get_bic_bandwidths(model: Model, fit: LeastSquares) -> tuple[float, ...]:
    member_bandwidths = (
        bound_component.component.compute_bandwidths(fit.point.shapes[bound_component.shapes])
        for bound_component in reversed(model.components)
    )
    lengths = {
        name: length for bandwidths in member_bandwidths for name, (_, length) in bandwidths.items()
    }
    return tuple(lengths[name] for name in model.design.names if name in lengths)


def _build_search_notes(fit: ModelFit) -> list[str]:
    notes, bound_components = [], fit.model.components
    if fit.integral is None:
        notes.append("With σ_w or σ_y pinned there is no integrated evidence, and no probability.")
    elif fit.integral.standard_error > LARGE_STANDARD_ERROR:
        error = format_number(fit.integral.standard_error, 2)
        notes.append(f"The integrated evidence is rough: its standard error is {error}.")
    if not bound_components:
        notes.append(NO_WEIGHTS)
    elif len(bound_components) > 1:
        notes.append(PER_COMPONENT_SIGMA_W)
    if not fit.search.is_strict():
        notes.append("The maximum lies on a ridge: other hyperparameters fit equally well.")
    if (
        fit.secondary_optima
        and (gap := fit.optimum.value - fit.secondary_optima[0].value) < CLOSE_OPTIMUM_GAP
    ):
        notes.append(f"A local optimum is only {format_fixed(gap)} lower in log evidence.")
    return notes
