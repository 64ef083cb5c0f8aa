"""Progress reports from a search whose number of steps is only roughly known."""

from collections.abc import Callable

from evidencelab.inference.protocols import Progress


def create_step_callback(progress: Progress, expected_step_count: int) -> Callable[[], None]:
    step_count = 0

    def report_step() -> None:
        nonlocal step_count
        step_count += 1
        fraction = step_count / expected_step_count
        # Beyond `expected_step_count` the reported fraction approaches 1 asymptotically.
        progress(fraction if fraction < 0.8 else 1 - 0.04 / (fraction - 0.6))

    return report_step
