"""The JSON summary of a run, as printed by the CLI."""

from dataclasses import asdict
from typing import Any

from msgspec import to_builtins

from evidencelab.inference.results import Hyperparameter
from evidencelab.models.likelihoods.registry import LIKELIHOODS
from evidencelab.models.spec import parse_spec
from evidencelab.structs import to_keyed_dict
from evidencelab.study.analyses import decisions
from evidencelab.study.analyses.accumulation import compute_accumulation
from evidencelab.study.analyses.bic_validity import assess_bic_validity
from evidencelab.study.analyses.checks import run_model_checks
from evidencelab.study.analyses.classification import (
    assess_classification,
    compute_rootogram,
    has_classes,
    has_counts,
)
from evidencelab.study.analyses.classifiers import summarise_classifiers
from evidencelab.study.analyses.coefficients import compute_model_coefficients
from evidencelab.study.analyses.criteria import compute_criteria
from evidencelab.study.analyses.curves.findings import summarise_curve_model
from evidencelab.study.analyses.sequential.switch import summarise_switch
from evidencelab.study.analyses.subsets import get_cached_subset_analysis, summarise_subsets
from evidencelab.study.editing.candidates import list_reported_failures
from evidencelab.study.figure_style import get_run_style
from evidencelab.study.findings.estimates import summarise_estimates
from evidencelab.study.findings.statement import describe_finding, describe_verdict
from evidencelab.study.prediction.forecast import summarise_forecast
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run
from evidencelab.study.search.cures import list_model_cures
from evidencelab.study.search.trail import list_trail

FIT_KEYS = ("checks", "coefficients", "curve")
EXPENSIVE_ANALYSES: dict[str, Any] = {
    "validity": assess_bic_validity,
    "prior_sensitivity": decisions.compute_prior_sensitivity,
    "accumulation": compute_accumulation,
}


def summarise_run(run: Run, thorough: bool = False) -> dict[str, Any]:
    """Return a JSON-serialisable summary, computing criteria, checks and coefficients as needed.

    The decision and `EXPENSIVE_ANALYSES` are None unless they are cached or `thorough` is true.
    Without `thorough`, only each candidate's best variant gets criteria and `FIT_KEYS`.
    """
    result, setup = run.result, run.result.setup
    is_comparable = not decisions.get_incomparability_reason(result)
    has_decision = is_comparable and (
        thorough or decisions.compute_prediction_distances.get_cached(run)
    )
    subsets = get_cached_subset_analysis(run)
    failures = list_reported_failures(result)
    return {
        "run": run.number,
        "data": run.table.name,
        "target": setup.target,
        "target_type": str(setup.target_type),
        "classes": list(setup.target_levels or ()),
        "positive_class": setup.positive_class,
        "trials": result.settings.trials or None,
        "exposure": result.settings.exposure or None,
        "inputs": [model_input.name for model_input in setup.inputs],
        "computed": run.table.settings.computed or {},
        "leakage": to_builtins(setup.leakage or None),
        "rows_used": setup.rows_used,
        "rows_dropped": setup.rows_dropped,
        "rank_by": result.settings.rank_by,
        "finding": describe_finding(run),
        "verdict": describe_verdict(run),
        "estimates": summarise_estimates(run),
        "notes": [*setup.notes, *(f"{spec}: {reason}" for spec, reason in failures.items())],
        "search": bool(result.settings.variants),
        "candidates": [
            {
                "name": candidate.name,
                "probability": candidate.probability,
                "models": [model.spec for model in candidate.models],
            }
            for candidate in result.candidates
        ],
        "trail": list(map(asdict, list_trail(result))),
        "models": [
            _summarise_model(run, model, is_comparable, thorough) for model in result.models
        ],
        "decision": to_builtins(decisions.choose_model(run)) if has_decision else None,
        "subsets": subsets and summarise_subsets(subsets),
        "forecast": summarise_forecast(run),
        "classifiers": summarise_classifiers(run),
        "switch": summarise_switch(run, thorough),
        "figure_style": to_builtins(get_run_style(run)),
    }


def _summarise_model(
    run: Run, model: ModelResult, is_comparable: bool, thorough: bool
) -> dict[str, Any]:
    least_squares, spec = model.least_squares, model.spec
    family = parse_spec(spec).get_likelihood(run.result.setup.target_type)
    is_detailed = thorough or any(fit.spec == spec for fit in run.result.best_variants)
    extra_criteria = (compute_criteria if is_detailed else compute_criteria.get_cached)(run, spec)
    has_evidence = is_comparable and model.log_evidence is not None
    factor = has_evidence and decisions.compute_bayes_factor(
        model, _find_best_other_model(run, model)
    )
    expensive_results = {
        name: analysis(run, spec) if thorough and has_evidence else analysis.get_cached(run, spec)
        for name, analysis in EXPENSIVE_ANALYSES.items()
    }
    return {
        "spec": spec,
        "title": model.title,
        "likelihood": next(name for name, other in LIKELIHOODS.items() if other is family),
        "equivalent_to": model.equivalent_to or None,
        "inputs": list(model.inputs),
        **model.scores,
        **(extra_criteria.scores if extra_criteria else {}),
        "bandwidths": list(model.bandwidths),
        "hyperparameters": list(map(_summarise_hyperparameter, model.hyperparameters)),
        "relevance": model.relevance,
        "structure": to_builtins(model.structure or None),
        "rivals": [
            {
                "max_log_evidence": optimum.max_log_evidence,
                "hyperparameters": list(map(_summarise_hyperparameter, optimum.hyperparameters)),
            }
            for optimum in model.rivals
        ],
        "bayes_factor": to_builtins(factor or None),
        "parameters": least_squares and least_squares.parameters,
        "residual_sd": least_squares and least_squares.residual_sd,
        "bic_bandwidths": list(model.bic_bandwidths),
        "bic_validity": str(model.bic_validity),
        "bic_reasons": list(model.bic_reasons),
        **(_summarise_fit(run, spec, thorough) if is_detailed else dict.fromkeys(FIT_KEYS)),
        **to_builtins(expensive_results),
        "method": model.method,
        "approximation": to_builtins(model.approximation or None),
        "notes": [*model.notes, *(extra_criteria.notes if extra_criteria else ())],
    }


def _summarise_fit(run: Run, spec: str, thorough: bool) -> dict[str, Any]:
    cures = list_model_cures(run, spec)
    return {
        "checks": [
            to_builtins(check)
            | {
                "rows": [row + 1 for row in check.rows],
                "cures": [cure.spec for cure in cures.get(check.name, ()) if cure.spec],
            }
            for check in run_model_checks(run, spec).checks
        ],
        "coefficients": to_builtins(compute_model_coefficients(run, spec).rows),
        "curve": summarise_curve_model(run, spec, thorough),
        **to_builtins(_assess_discrete_predictions(run, spec)),
    }


def _assess_discrete_predictions(run: Run, spec: str) -> dict[str, Any]:
    if has_classes(run):
        return {"classification": assess_classification(run, spec)}
    return {"rootogram": compute_rootogram(run, spec).bins} if has_counts(run) else {}


def _find_best_other_model(run: Run, model: ModelResult) -> ModelResult:
    """Return the comparable model with the highest log evidence, excluding `model`."""
    other_models = [
        candidate
        for candidate in decisions.get_comparable_models(run.result)
        if candidate.spec != model.spec
    ]
    return max(other_models, key=lambda candidate: candidate.log_evidence or 0.0)


def _summarise_hyperparameter(parameter: Hyperparameter) -> dict[str, Any]:
    fields = to_keyed_dict(parameter) | {"value": parameter.value}
    names = ("name", "term", "input", "value", "unit", "pinned", "limit", "interval", "searched")
    return {name: fields[name] for name in names}
