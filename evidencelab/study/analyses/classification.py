"""How well a model predicts held-out classes and counts."""

import msgspec

from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.selection.classification import HeldOutClasses, LevelPerformance
from evidencelab.selection.rootogram import CountBin, compute_count_bins
from evidencelab.study.analyses.checks import get_latent_predictor
from evidencelab.study.prediction.error_costs import (
    ErrorCosts,
    has_binary_target,
    resolve_error_costs,
)
from evidencelab.study.run import Run, register_model_analysis


class Classification(msgspec.Struct, frozen=True):
    """Leave-one-out performance. `confusion[i][j]` counts level i predicted as level j.

    `costs`, `threshold` and `mean_cost` are None for a category, whose most probable level is
    predicted. `performance` covers every level of a category, or the positive one of two.
    """

    levels: tuple[str, ...] = msgspec.field(name="levels")
    costs: ErrorCosts | None = msgspec.field(name="costs")
    threshold: float | None = msgspec.field(name="threshold")
    confusion: tuple[tuple[int, ...], ...] = msgspec.field(name="confusion")
    accuracy: float = msgspec.field(name="accuracy")
    mean_cost: float | None = msgspec.field(name="mean_cost")
    auc: float = msgspec.field(name="auc")
    """The mean over `performance`."""
    brier_score: float = msgspec.field(name="brier_score")
    performance: tuple[LevelPerformance, ...] = msgspec.field(name="performance")


class Rootogram(msgspec.Struct, frozen=True):
    bins: tuple[CountBin, ...] = msgspec.field(name="bins")


def has_classes(run: Run) -> bool:
    return run.result.setup.target_type in (TargetType.BINARY, TargetType.CATEGORY)


def has_counts(run: Run) -> bool:
    return run.result.setup.target_type is TargetType.COUNT


def assess_classification(
    run: Run,
    model: str | None = None,
    *,
    false_positive_cost: float | None = None,
    false_negative_cost: float | None = None,
) -> Classification:
    """Assess the leave-one-out class predictions of the spec `model` (default: the best).

    A cost of None is the run's. Raises InputError if the target has no classes.
    """
    if not has_classes(run):
        raise InputError(
            f"“{run.result.setup.target}” has no classes; choose a binary or category target."
        )
    costs = resolve_error_costs(run, false_positive_cost, false_negative_cost)
    return compute_classification(run, model, costs.false_positive, costs.false_negative)


@register_model_analysis(key="classification")
def compute_classification(
    run: Run, spec: str | None, false_positive_cost: float, false_negative_cost: float
) -> Classification:
    held_out = HeldOutClasses.from_predictor(get_latent_predictor(run, spec))
    costs = ErrorCosts(false_positive_cost, false_negative_cost) if has_binary_target(run) else None
    threshold = costs.threshold if costs else None
    confusion = held_out.count_confusion(threshold).round().astype(int)
    fractions, mean_cost = confusion / confusion.sum(), None
    if costs:
        mean_cost = fractions[0, 1] * false_positive_cost + fractions[1, 0] * false_negative_cost
    performance = tuple(map(held_out.assess_level, held_out.reported_levels))
    return Classification(
        levels=held_out.levels,
        costs=costs,
        threshold=threshold,
        confusion=tuple(map(tuple, confusion.tolist())),
        accuracy=float(fractions.trace()),
        mean_cost=mean_cost,
        auc=sum(level.auc for level in performance) / len(performance),
        brier_score=held_out.compute_brier_score(),
        performance=performance,
    )


@register_model_analysis(key="rootogram")
def compute_rootogram(run: Run, spec: str | None = None) -> Rootogram:
    """Compare the frequency of each count with the expectation of model `spec`."""
    return Rootogram(compute_count_bins(get_latent_predictor(run, spec, at_optimum=True)))
