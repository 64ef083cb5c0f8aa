"""Ranking of fitted models, without refitting."""

import math
from collections.abc import Mapping, Sequence
from copy import replace

from evidencelab.selection.bic.scores import Validity
from evidencelab.selection.probabilities import compute_probabilities
from evidencelab.study.ranking.equivalence import mark_equivalents
from evidencelab.study.ranking.verdict import build_verdict
from evidencelab.study.result import ModelResult, Result, StudySetup, fold_variants
from evidencelab.study.settings import Settings


def get_model_priors(settings: Settings, models: Sequence[ModelResult]) -> list[float]:
    """Return each model's relative prior probability; 0 if its `equivalent_to` is set."""
    pairs = zip(models, _get_configured_priors(settings, models), strict=True)
    return [0.0 if model.equivalent_to else prior for model, prior in pairs]


def _get_configured_priors(settings: Settings, models: Sequence[ModelResult]) -> list[float]:
    priors = {settings.parse_spec(spec): prior for spec, prior in settings.priors.items()}
    variants = settings.get_variants()
    inherited = {
        variants[model.spec].candidate: priors[spec]
        for model in reversed(models)
        if model.spec in variants and (spec := settings.parse_spec(model.spec)) in priors
    }

    def get_prior(spec: str) -> float:
        """A prior that the user gives one variant scales those of its siblings that have none."""
        variant = variants.get(spec)
        default = inherited.get(variant.candidate, 1.0) if variant else 1.0
        return priors.get(settings.parse_spec(spec), default) * (variant.prior if variant else 1.0)

    return [get_prior(model.spec) for model in models]


def rank_models(
    setup: StudySetup, models: Sequence[ModelResult], failures: Mapping[str, str] | None = None
) -> Result:
    """Assign probabilities to `models`, sort them by `rank_by` and build the verdict.

    `failures` maps each spec that could not be fitted to its error message.
    """
    settings = setup.settings
    order = {spec: index for index, spec in enumerate(settings.models or ())}
    titles = {spec: variant.title for spec, variant in settings.get_variants().items()}
    models = [
        replace(model, title=titles.get(model.spec) or model.title)
        for model in sorted(models, key=lambda model: order[model.spec])
    ]
    models = mark_equivalents(models, _get_configured_priors(settings, models))
    priors, rank_by = get_model_priors(settings, models), settings.rank_by
    integrated = [model.log_evidence for model in models]
    # If all other models have a fixed σ, the baseline must not get probability 1 by default.
    if sum(score is not None for score in integrated) == 1 < len(models):
        integrated, rank_by = [None] * len(models), "bic" if rank_by == "bic" else "maximised"
    maximised = [model.max_log_evidence for model in models]
    bic_scores = [
        None if model.bic is None or model.bic_validity is Validity.INVALID else -model.bic / 2
        for model in models
    ]
    has_evidence = [score is not None for score in integrated]
    evidence = integrated
    if rank_by == "maximised":
        evidence = [
            score if is_included else None
            for score, is_included in zip(maximised, has_evidence, strict=True)
        ]
    if any(has_evidence):
        bic_scores = [
            score if is_included else None
            for score, is_included in zip(bic_scores, has_evidence, strict=True)
        ]
    probability_pairs = zip(
        compute_probabilities(evidence, priors),
        compute_probabilities(bic_scores, priors),
        strict=True,
    )
    models = [
        replace(model, probability=probability, bic_probability=bic_probability)
        for model, (probability, bic_probability) in zip(models, probability_pairs, strict=True)
    ]
    scores: dict[str, Sequence[float | None]]
    scores = {"integrated": integrated, "maximised": maximised, "bic": bic_scores}
    keys = scores[rank_by]

    def get_sort_key(index: int) -> tuple[bool, float, float]:
        key, fallback = keys[index], integrated[index]
        log_prior = math.log(priors[index]) if priors[index] else -math.inf
        # Rounding makes the stable sort keep tied models in candidate order, simplest first.
        score = 0.0 if key is None else round(key + log_prior, 6)
        return key is None, -score, -round(maximised[index] if fallback is None else fallback, 6)

    ranked = [models[index] for index in sorted(range(len(models)), key=get_sort_key)]
    candidates = fold_variants(settings, ranked, rank_by)
    # The best model is the best variant of the most probable candidate.
    ranked.sort(key=lambda model: model is not candidates[0].best)
    distinct = [item.summary for item in candidates if not item.best.equivalent_to]
    return Result(
        setup, tuple(ranked), build_verdict(distinct, rank_by, setup), dict(failures or {})
    )
