"""Bayes factors, model choice by expected loss, and sensitivity to the priors."""

import math
from typing import TYPE_CHECKING, cast

import msgspec
import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.formatting import format_list, format_percent
from evidencelab.inference.prediction import Prediction
from evidencelab.selection.decisions import (
    COST_PER_INPUT,
    LOSSES,
    Option,
    describe_strength,
    format_bayes_factor,
    validate_cost,
)
from evidencelab.selection.probabilities import compute_probabilities
from evidencelab.study.averaging import get_model_weights, predict_run
from evidencelab.study.ranking.order import get_model_priors
from evidencelab.study.ranking.refinement import compute_difference_error
from evidencelab.study.ranking.verdict import format_model_name
from evidencelab.study.result import ModelResult, Result
from evidencelab.study.run import Run, register_analysis, register_model_analysis

if TYPE_CHECKING:
    from evidencelab.inference.discrete_prediction import ClassPrediction

MAX_LOG_RATIO = 700.0
MAX_PREDICTED_ROWS = 1_000
NO_BASELINE = "The constant model has not been fitted; run the study to its end."
PRIOR_SCALES = (0.25, 0.5, 1.0, 2.0, 4.0)


class BayesFactor(msgspec.Struct, frozen=True):
    """How many times more probable the data are under `model` than under `against`."""

    model: str = msgspec.field(name="model")
    against: str = msgspec.field(name="against")
    log_factor: float = msgspec.field(name="log_factor")
    text: str = msgspec.field(name="text")
    strength: str = msgspec.field(name="strength")


def find_baseline(result: Result) -> ModelResult | None:
    """Return the constant model, or None if the study was stopped before fitting it."""
    parse_model = result.settings.parse_spec
    constant = parse_model("constant")
    return next((model for model in result.models if parse_model(model.spec) == constant), None)


def get_incomparability_reason(result: Result) -> str:
    """Return why the models cannot be compared, or an empty string if they can."""
    if sum(model.log_evidence is not None for model in result.best_variants) < 2:
        return "Fewer than two models have an integrated evidence; add one with no σ pinned."
    if find_baseline(result) is None:
        return NO_BASELINE
    if all(model.probability is None for model in result.models):
        return "No model has a probability; give at least one a prior above 0."
    return ""


def get_comparable_models(result: Result) -> list[ModelResult]:
    """Return the `summary` of each candidate that has an integrated evidence.

    Raises InputError if the models are incomparable.
    """
    if reason := get_incomparability_reason(result):
        raise InputError(reason)
    return [item.summary for item in result.candidates if item.best.log_evidence is not None]


def get_comparable_priors(result: Result) -> list[float]:
    """Return the prior with which each comparable model has its whole candidate's probability."""
    priors = dict(
        zip(
            (model.spec for model in result.models),
            get_model_priors(result.settings, result.models),
            strict=True,
        )
    )
    return [
        sum(
            priors[model.spec] * math.exp(min(model.log_evidence - best_evidence, MAX_LOG_RATIO))
            for model in candidate.models
            if model.log_evidence is not None
        )
        for candidate in result.candidates
        if (best_evidence := candidate.best.log_evidence) is not None
    ]


def compute_bayes_factor(model: ModelResult, against: ModelResult) -> BayesFactor:
    if model.log_evidence is None or against.log_evidence is None:
        pinned_model = model if model.log_evidence is None else against
        raise InputError(
            f"{pinned_model.spec} has σ_w or σ_y pinned; free it to get a Bayes factor."
        )
    gap = model.log_evidence - against.log_evidence
    error = compute_difference_error(model, against)
    return BayesFactor(
        model.spec, against.spec, gap, format_bayes_factor(gap), describe_strength(gap, error)
    )


def find_best_by_evidence(result: Result) -> ModelResult:
    """Return the model of highest integrated evidence, ignoring model priors and `rank_by`."""
    return max(get_comparable_models(result), key=lambda model: round(model.log_evidence or 0.0, 6))


class Distances(msgspec.Struct, frozen=True):
    """Mean squared distances from the averaged prediction, over the target's variance."""

    by_model: dict[str, float] = msgspec.field(name="by_model")
    row_count: int = msgspec.field(name="rows")


@register_analysis(key="prediction_distances")
def compute_prediction_distances(run: Run) -> Distances:
    design = run.study.design
    x = design.x[design.sample_rows(MAX_PREDICTED_ROWS)]
    weights = get_model_weights(run.result)
    means = {
        spec: _get_means(design, predict_run(run, x, spec, return_variance=False))
        for spec in dict.fromkeys([*(model.spec for model in run.result.best_variants), *weights])
    }
    average = np.average([means[spec] for spec in weights], 0, list(weights.values()))
    scale = _compute_target_sd(design)
    gaps = {spec: np.clip((mean - average) / scale, -1e100, 1e100) for spec, mean in means.items()}
    return Distances({spec: float(np.mean(gap**2)) for spec, gap in gaps.items()}, len(x))


def _get_means(design: Design, prediction: Prediction) -> Floats:
    """Return the expected target per trial or exposure; for a category, that of each indicator."""
    if design.target_type is TargetType.CATEGORY:
        return cast("ClassPrediction", prediction).level_probabilities
    return prediction.mean


def _compute_target_sd(design: Design) -> float:
    """Compute the standard deviation of the quantity that `_get_means` predicts."""
    if design.target_type is TargetType.CATEGORY:
        shares = np.bincount(design.y.astype(int)) / design.row_count
        return float(np.sqrt(np.mean(shares * (1 - shares))))
    target = design.y if design.sizes is None else design.y / design.sizes
    return float(target.std() or np.abs(target).max())


class Decision(msgspec.Struct, frozen=True):
    """For each loss by name: every model's expected loss, and the model with the least."""

    expected: dict[str, dict[str, float]] = msgspec.field(name="expected")
    choices: dict[str, str] = msgspec.field(name="choices")
    summary: str = msgspec.field(name="summary")


def choose_model(run: Run, cost_per_input: float = COST_PER_INPUT) -> Decision:
    """Choose the model of least expected loss, for each loss in `LOSSES`.

    `cost_per_input` is a fraction of the target's variance. A model with prior 0 is never chosen.
    """
    cost = validate_cost(cost_per_input)
    result, models = run.result, get_comparable_models(run.result)
    distances = compute_prediction_distances(run).by_model
    options = {
        model.spec: Option(model.probability, distances[model.spec], len(model.inputs))
        for model, prior in zip(models, get_comparable_priors(result), strict=True)
        if model.probability is not None and prior
    }
    expected = {
        name: {spec: loss.compute_expected_loss(option, cost) for spec, option in options.items()}
        for name, loss in LOSSES.items()
    }
    choices = {name: min(losses, key=losses.__getitem__) for name, losses in expected.items()}
    names_by_loss = {
        name: format_model_name(result.get_model(spec)) for name, spec in choices.items()
    }
    summary = " ".join(
        f"{LOSSES[name].aim}, choose {model}." for name, model in names_by_loss.items()
    )
    if len(set(choices.values())) == 1:
        summary = (
            f"Choose {names_by_loss.popitem()[1]}: it has the least expected loss of either kind."
        )
    return Decision(expected, choices, summary)


class Sensitivity(msgspec.Struct, frozen=True):
    """The log evidence with the widths of the priors on log g and log ℓ times `prior_scales`."""

    prior_scales: tuple[float, ...] = msgspec.field(name="spreads")
    log_evidence: tuple[float, ...] = msgspec.field(name="log_evidence")


@register_model_analysis(key="prior_sensitivity")
def compute_prior_sensitivity(run: Run, model: str | None = None) -> Sensitivity:
    """Integrate the evidence at each of `PRIOR_SCALES`; empty if σ_w or σ_y is pinned."""
    stored_log_evidence = run.result.get_model(model).log_evidence
    if stored_log_evidence is None:
        return Sensitivity((), ())
    search = run.get_engine(model).fit_model().search
    search.find_secondary_optima()  # the integral needs every local maximum
    log_evidences = (
        stored_log_evidence
        if prior_scale == 1
        else search.integrate_evidence(prior_scale).log_evidence
        for prior_scale in PRIOR_SCALES
    )
    return Sensitivity(PRIOR_SCALES, tuple(log_evidences))


def compute_probabilities_by_scale(run: Run) -> dict[str, list[float]]:
    """Compute each comparable model's probability at each of `PRIOR_SCALES`."""
    models = get_comparable_models(run.result)
    priors = get_comparable_priors(run.result)
    scores = zip(
        *(compute_prior_sensitivity(run, model.spec).log_evidence for model in models), strict=True
    )
    probability_rows = zip(
        *(compute_probabilities(column, priors) for column in scores), strict=True
    )
    return {
        model.spec: [probability or 0.0 for probability in row]
        for model, row in zip(models, probability_rows, strict=True)
    }


def describe_sensitivity(run: Run) -> str:
    probabilities_by_spec = compute_probabilities_by_scale(run)
    leaders = [
        max(probabilities_by_spec, key=lambda spec: round(probabilities_by_spec[spec][index], 6))
        for index in range(len(PRIOR_SCALES))
    ]
    default_leader = leaders[PRIOR_SCALES.index(1)]
    name = format_model_name(run.result.get_model(default_leader))
    if set(leaders) == {default_leader}:
        extremes = dict.fromkeys(
            format_percent(extreme(probabilities_by_spec[default_leader])) for extreme in (min, max)
        )
        return (
            f"{name} stays first ({' to '.join(extremes)}) with the hyperparameter priors from "
            f"{PRIOR_SCALES[0]:g} to {PRIOR_SCALES[-1]:g} times as wide."
        )
    changes = []
    for spec in dict.fromkeys(leader for leader in leaders if leader != default_leader):
        scale_labels = [
            f"{prior_scale:g}"
            for prior_scale, leader in zip(PRIOR_SCALES, leaders, strict=True)
            if leader == spec
        ]
        leader_name = format_model_name(run.result.get_model(spec))
        changes.append(f"to {leader_name} when they are {format_list(scale_labels)} times as wide")
    return (
        f"First place depends on the priors: it goes to {name} as they are, "
        f"but {format_list(changes)}."
    )
