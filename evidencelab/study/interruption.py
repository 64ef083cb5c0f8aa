"""A comparison whose search can be interrupted without losing the ranking so far."""

from collections.abc import Callable

from evidencelab.data.table import Table
from evidencelab.study.compare import ExecutorFactory, compare_models
from evidencelab.study.run import Run
from evidencelab.study.settings import Settings
from evidencelab.terminal import ProgressDisplay

STOPPED_MESSAGE = "The search was stopped; the ranking is that of its last complete round."


def compare_until_interrupted(
    table: Table,
    settings: Settings,
    executor_factory: ExecutorFactory | None = None,
    display: ProgressDisplay | None = None,
    on_round: Callable[[Run], object] | None = None,
) -> tuple[Run, bool]:
    """Return the run of `compare_models`, and whether a KeyboardInterrupt ended its search.

    `display` shows the progress and each round's verdict. A KeyboardInterrupt during the first
    stage propagates, because there is no ranking yet.
    """
    latest_run: Run | None = None

    def record_round(run: Run) -> None:
        nonlocal latest_run
        latest_run = run
        if display and settings.is_search_enabled:
            display.show_message(f"So far: {run.result.verdict.headline}")
        if on_round:
            on_round(run)

    try:
        run = compare_models(
            table,
            settings,
            executor_factory=executor_factory,
            report=display,
            on_round=record_round,
        )
    except KeyboardInterrupt:
        if latest_run is None:
            raise
        return latest_run, True
    return run, False
