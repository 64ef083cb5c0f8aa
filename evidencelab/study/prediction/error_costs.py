"""The costs of a binary decision's two errors, which set its threshold and are saved with a run."""

import math

import msgspec

from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.study.revisions import add_revision, get_latest_revision
from evidencelab.study.run import Run, register_analysis


class ErrorCosts(msgspec.Struct, frozen=True):
    """The costs of the two errors of a binary decision, in any common unit."""

    false_positive: float = msgspec.field(name="false_positive", default=1.0)
    false_negative: float = msgspec.field(name="false_negative", default=1.0)

    @property
    def threshold(self) -> float:
        """The probability above which predicting the positive class has less expected cost."""
        return 1 / (1 + self.false_negative / self.false_positive)

    def format_threshold(self) -> str:
        return f"{100 * self.threshold:.3g}%"


def has_binary_target(run: Run) -> bool:
    return run.result.setup.target_type is TargetType.BINARY


@register_analysis(key="error_costs")
def record_error_costs(
    run: Run, revision: int, false_positive: float, false_negative: float
) -> ErrorCosts:
    return ErrorCosts(false_positive, false_negative)


def get_error_costs(run: Run) -> ErrorCosts:
    """Return the costs last set on `run`; they are equal by default."""
    return get_latest_revision(run, record_error_costs) or ErrorCosts()


def validate_error_costs(
    false_positive_cost: float | None, false_negative_cost: float | None
) -> None:
    """Raise InputError unless each cost is None, or positive and finite."""
    for name, cost in (("positive", false_positive_cost), ("negative", false_negative_cost)):
        if cost is not None and not 0 < cost < math.inf:
            raise InputError(f"The cost of a false {name} must be a positive number, not {cost:g}.")


def resolve_error_costs(
    run: Run, false_positive_cost: float | None, false_negative_cost: float | None
) -> ErrorCosts:
    """Validate the costs, and replace each None by the run's cost."""
    validate_error_costs(false_positive_cost, false_negative_cost)
    if (false_positive_cost or false_negative_cost) and not has_binary_target(run):
        setup = run.result.setup
        raise InputError(
            f"The costs of errors apply to a binary target, but “{setup.target}” is read as "
            f"{setup.target_type}; leave them out."
        )
    current = get_error_costs(run)
    return ErrorCosts(
        float(false_positive_cost or current.false_positive),
        float(false_negative_cost or current.false_negative),
    )


def set_error_costs(
    run: Run, *, false_positive_cost: float | None = None, false_negative_cost: float | None = None
) -> ErrorCosts:
    """Set the costs that the run's figures, tables and reports use; None keeps a cost as it is.

    Raises InputError if a cost is not positive, or the target is not binary.
    """
    costs = resolve_error_costs(run, false_positive_cost, false_negative_cost)
    if costs != get_error_costs(run):
        add_revision(run, record_error_costs, costs.false_positive, costs.false_negative)
    return costs
