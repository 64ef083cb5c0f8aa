"""The record of what the automatic search tried."""

from dataclasses import dataclass

from evidencelab.study.result import Result


@dataclass(frozen=True)
class TrailStep:
    """`gain` is the log evidence of `spec` minus that of `parent`; None if either has no fit."""

    spec: str
    parent: str
    change: str
    gain: float | None
    round_index: int


def list_trail(result: Result) -> tuple[TrailStep, ...]:
    """List the steps after the first stage, in the order tried."""
    evidence = {model.spec: model.log_evidence for model in result.models}
    steps = []
    for variant in result.settings.variants or ():
        if variant.round_index and (variant.spec in evidence or variant.spec in result.failures):
            after, before = evidence.get(variant.spec), evidence.get(variant.parent)
            gain = None if after is None or before is None else after - before
            steps.append(
                TrailStep(variant.spec, variant.parent, variant.change, gain, variant.round_index)
            )
    return tuple(steps)
