"""Progress reporting through a context variable, since analysis arguments form cache keys."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

from evidencelab.inference.protocols import Progress
from evidencelab.study.run import Run

_progress: ContextVar[Progress] = ContextVar("progress", default=lambda fraction: None)


def run_with_progress[Value](
    run: Run, function: Callable[..., Value], *args: Any, progress: Progress
) -> Value:
    """Call `function(run, *args)`, routing its `report_progress` calls to `progress`."""
    return _call_with_progress(progress, function, run, *args)


def run_stages[Stage, Value](
    function: Callable[[Stage], Value], stages: Sequence[Stage]
) -> list[Value]:
    """Apply `function` to each of `stages`, giving each an equal fraction of the progress range."""
    outer_progress = _progress.get()

    def report_stage_progress(stage_index: int, fraction: float) -> None:
        outer_progress((stage_index + fraction) / len(stages))

    return [
        _call_with_progress(partial(report_stage_progress, stage_index), function, stage)
        for stage_index, stage in enumerate(stages)
    ]


def report_progress(fraction: float) -> None:
    _progress.get()(fraction)


def _call_with_progress[Value](
    progress: Progress, function: Callable[..., Value], *args: Any
) -> Value:
    token = _progress.set(progress)
    try:
        return function(*args)
    finally:
        _progress.reset(token)
