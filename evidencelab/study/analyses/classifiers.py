"""A run's Bayes classifiers, scored beside its regression models.

A classifier's evidence is of the inputs and classes together, and a regression model's is of the
classes alone. The two kinds are therefore compared by leave-one-out log loss only.
"""

import math
from typing import Any, NamedTuple

import msgspec
import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.design import Design
from evidencelab.errors import InputError
from evidencelab.formatting import format_fixed
from evidencelab.inference.classifiers.bayes_classifier import (
    BayesClassifier,
    Covariance,
    list_gaussian_inputs,
)
from evidencelab.inference.laplace.predictor import LaplacePredictor
from evidencelab.selection.probabilities import compute_probabilities
from evidencelab.study.analyses.criteria import compute_criteria
from evidencelab.study.result import ModelResult, Result
from evidencelab.study.run import Run, register_analysis

CLASSIFIER_PREFIX = "bayes"
TITLES = {
    Covariance.SHARED: "Bayes classifier, shared covariance",
    Covariance.DIAGONAL: "Bayes classifier, diagonal covariance",
    Covariance.SEPARATE: "Bayes classifier, separate covariances",
}
MAX_COVARIANCE_CELLS = 1_000_000
"""The limit on classes × inputs² for a full covariance, whose time is cubic in the inputs."""
LOG_LOSS_DECIMALS = 4
TIE_STANDARD_ERRORS = 2


class ClassifierScore(msgspec.Struct, frozen=True):
    """`probability` is among the classifiers. `log_loss` is the leave-one-out mean per row."""

    covariance: Covariance = msgspec.field(name="covariance")
    log_evidence: float = msgspec.field(name="log_evidence")
    probability: float = msgspec.field(name="probability")
    log_loss: float = msgspec.field(name="log_loss")

    @property
    def name(self) -> str:
        return f"{CLASSIFIER_PREFIX}:{self.covariance}"


class ClassifierAnalysis(msgspec.Struct, frozen=True):
    """`classifiers` is sorted by evidence, best first, and `model_log_losses` is keyed by spec.

    `difference_error` is the standard error of the difference between the lowest log loss of each
    kind.
    """

    inputs: tuple[str, ...] = msgspec.field(name="inputs")
    classifiers: tuple[ClassifierScore, ...] = msgspec.field(name="classifiers")
    model_log_losses: dict[str, float] = msgspec.field(name="model_log_losses")
    difference_error: float | None = msgspec.field(name="difference_error")
    notes: tuple[str, ...] = msgspec.field(name="notes")


class LogLossRow(NamedTuple):
    """A classifier, or a regression model, for which the last two fields are None."""

    name: str
    title: str
    log_loss: float
    joint_log_evidence: float | None = None
    classifier_probability: float | None = None


def get_unavailable_reason(result: Result) -> str:
    """Return why `result` has no Bayes classifiers, or "" if it has them."""
    if not result.setup.target_levels:
        return "Bayes classifiers need a binary or category target."
    if result.settings.reserved_columns:
        return "Bayes classifiers need one unweighted row per case, without trials or weights."
    if any(item.is_group for item in result.setup.inputs):
        return "Bayes classifiers need independent rows, so they cannot take a group."
    if not get_widest_model(result).inputs:
        return "Bayes classifiers need a model with at least one input."
    return ""


def has_classifiers(run: Run) -> bool:
    return not get_unavailable_reason(run.result)


def get_widest_model(result: Result) -> ModelResult:
    """Return the model with the most inputs, which are the ones that the classifiers use."""
    return max(result.models, key=lambda model: (len(model.inputs), model.inputs))


def select_classifier_design(run: Run) -> Design:
    """Return the design of the classifiers' inputs. Raises InputError if `run` has none."""
    if reason := get_unavailable_reason(run.result):
        raise InputError(reason)
    design, names = run.study.design, set(get_widest_model(run.result).inputs)
    return design.select_inputs([name for name in design.names if name in names])


def choose_covariances(design: Design) -> tuple[tuple[Covariance, ...], tuple[str, ...]]:
    """Return the covariances that are distinct and affordable on `design`, and notes on others."""
    input_count = len(list_gaussian_inputs(design))
    if not input_count:
        note = "With discrete inputs only, the three classifiers are the same: naive Bayes."
        return (Covariance.DIAGONAL,), (note,)
    if input_count == 1:
        note = "With one continuous input, diagonal and separate covariances are the same."
        return (Covariance.SHARED, Covariance.SEPARATE), (note,)
    if len(design.target_levels) * input_count**2 > MAX_COVARIANCE_CELLS:
        note = f"{input_count:,} continuous inputs are too many for a full covariance."
        return (Covariance.DIAGONAL,), (note,)
    return tuple(Covariance), ()


@register_analysis(key="classifiers")
def compare_classifiers(run: Run) -> ClassifierAnalysis:
    """Score the classifiers and the run's models. Raises InputError if there are no classifiers."""
    design = select_classifier_design(run)
    covariances, notes = choose_covariances(design)
    log_evidences, row_losses = [], []
    for covariance in covariances:
        classifier = BayesClassifier(design, covariance)
        log_evidences.append(classifier.log_evidence)
        row_losses.append(-classifier.compute_held_out_log_probabilities())
    probabilities = compute_probabilities(log_evidences, [1.0] * len(covariances))
    scores = [
        ClassifierScore(covariance, log_evidence, probability or 0.0, float(losses.mean()))
        for covariance, log_evidence, probability, losses in zip(
            covariances, log_evidences, probabilities, row_losses, strict=True
        )
    ]
    model_losses = {
        model.spec: -log_density / design.row_count
        for model in run.result.best_variants
        if (log_density := compute_criteria(run, model.spec).scores["loo_log_density"]) is not None
    }
    difference_error = None
    if model_losses:
        best_spec = min(model_losses, key=model_losses.__getitem__)
        differences = min(row_losses, key=np.sum) - _compute_model_row_losses(run, best_spec)
        difference_error = float(differences.std(ddof=1)) / math.sqrt(design.row_count)
    scores.sort(key=lambda score: -score.log_evidence)
    return ClassifierAnalysis(design.names, tuple(scores), model_losses, difference_error, notes)


def _compute_model_row_losses(run: Run, spec: str) -> Floats:
    predictor = run.get_predictor(spec, at_optimum=True)
    assert isinstance(predictor, LaplacePredictor)
    return -predictor.compute_log_densities(predictor.leave_one_out)


def list_log_losses(run: Run) -> list[LogLossRow]:
    """List the classifiers and the regression models together, lowest log loss first."""
    analysis = compare_classifiers(run)
    rows = [
        LogLossRow(spec, run.result.get_model(spec).title, log_loss)
        for spec, log_loss in analysis.model_log_losses.items()
    ]
    rows += [
        LogLossRow(
            score.name,
            TITLES[score.covariance],
            score.log_loss,
            score.log_evidence,
            score.probability,
        )
        for score in analysis.classifiers
    ]
    return sorted(rows, key=lambda row: row.log_loss)


def describe_classifiers(run: Run) -> str:
    """Say whether the best classifier or the best regression model predicts better."""
    rows, error = list_log_losses(run), compare_classifiers(run).difference_error
    if error is None:
        return "No regression model has a leave-one-out log loss to compare with."
    classifier = next(row for row in rows if row.joint_log_evidence is not None)
    model = next(row for row in rows if row.joint_log_evidence is None)
    gap = classifier.log_loss - model.log_loss
    if abs(gap) <= TIE_STANDARD_ERRORS * error:
        relation = "about as well as"
    else:
        relation = "worse than" if gap > 0 else "better than"
    gap_text, error_text = (format_fixed(value, LOG_LOSS_DECIMALS) for value in (abs(gap), error))
    return (
        f"The best Bayes classifier ({classifier.name}) predicts {relation} the best regression "
        f"model ({model.name}): their log losses differ by {gap_text}, with standard error "
        f"{error_text}."
    )


def summarise_classifiers(run: Run) -> dict[str, Any] | None:
    """Return the analysis as JSON-serialisable data, or None if `run` has no classifiers."""
    if not has_classifiers(run):
        return None
    return {"verdict": describe_classifiers(run), **msgspec.to_builtins(compare_classifiers(run))}
