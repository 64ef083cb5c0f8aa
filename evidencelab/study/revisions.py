"""Choices that are saved with a run, as analyses whose first argument is a revision number.

Stored analyses are never overwritten, so the highest revision holds the current choice.
"""

import time
from inspect import signature
from typing import Any

import msgspec

from evidencelab.study.run import Analysis, AnalysisRecord, Run


def get_latest_revision[Value](run: Run, analysis: Analysis[..., Value]) -> Value | None:
    """Return the value last passed to `add_revision`, or None."""
    for arguments in _list_revisions(run, analysis):
        if (value := analysis.get_cached(run, *arguments)) is not None:
            return value
    return None


def add_revision(run: Run, analysis: Analysis[..., Any], *args: Any) -> dict[str, AnalysisRecord]:
    """Record `analysis(run, revision, *args)`; return the added record, for saving to a history."""
    latest = max((arguments[0] for arguments in _list_revisions(run, analysis)), default=0)
    previous_keys = set(run.analysis_records)
    # A timestamp also supersedes revisions that a history holds and this copy of the run lacks.
    analysis(run, max(time.time_ns() // 1000, latest + 1), *args)
    return {key: record for key, record in run.analysis_records.items() if key not in previous_keys}


def _list_revisions(run: Run, analysis: Analysis[..., Any]) -> list[list[Any]]:
    """List the arguments of each valid revision, latest first."""
    argument_count, revisions = len(signature(analysis.compute).parameters) - 1, []
    for key in [key for key in run.analysis_records if key.startswith(f"{analysis.key}[")]:
        try:
            arguments = msgspec.json.decode(key.removeprefix(analysis.key), type=list[Any])
        except msgspec.DecodeError:
            continue
        if len(arguments) == argument_count and isinstance(arguments[0], int):
            revisions.append(arguments)
    return sorted(revisions, key=lambda arguments: -arguments[0])
