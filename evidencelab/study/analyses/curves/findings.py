"""What the summaries of a run say about a curve: its equations, and what differs by level."""

from typing import Any

from msgspec import to_builtins

from evidencelab.errors import InputError
from evidencelab.study.analyses.curves.parameters import has_curve, summarise_curve
from evidencelab.study.analyses.curves.sharing import Sharing, compare_sharing, has_levels
from evidencelab.study.run import Run

MAX_EQUATIONS = 4
MAX_SHARING_SECONDS = 10.0


def find_sharing(run: Run, spec: str, thorough: bool = False) -> Sharing | None:
    """Compare the sharing choices of `spec`; None if it has none, or unless that is quick."""
    if not has_levels(run, spec):
        return None
    summary = summarise_curve(run, spec)
    pairs = zip(summary.names, summary.rows, strict=True)
    choice_count = 2 ** len({name for name, row in pairs if row.term in summary.parameters})
    if (
        not thorough
        and choice_count * run.get_engine(spec).estimate_seconds() > MAX_SHARING_SECONDS
    ):
        return compare_sharing.get_cached(run, spec)
    try:
        return compare_sharing(run, spec)
    except InputError:  # too many choices; asking for them directly gives the reason
        return None


def describe_curve(run: Run, spec: str) -> list[str]:
    """List the first equations of `spec`, and the finding about its levels."""
    equations = summarise_curve(run, spec).equations
    lines = list(equations[:MAX_EQUATIONS])
    if len(equations) > MAX_EQUATIONS:
        lines.append(f"The table “equations” has all {len(equations)} equations.")
    sharing = find_sharing(run, spec)
    return [*lines, sharing.sentence] if sharing else lines


def describe_best_curve(run: Run) -> list[str]:
    """Describe the best curve, after a line that names it; after a search, only if it won."""
    models = [run.result.best] if run.result.settings.variants else run.result.models
    if (fit := next(filter(has_curve, models), None)) is None:
        return []
    try:
        lines = describe_curve(run, fit.spec)
    except InputError as error:
        lines = [str(error)]
    return [f"Fit of {fit.spec}:", *lines] if lines else []


def summarise_curve_model(run: Run, spec: str, thorough: bool) -> dict[str, Any] | None:
    """Return the JSON summary of the curves of `spec`, or None if it has none."""
    if not has_curve(run.result.get_model(spec)):
        return None
    fields = to_builtins(summarise_curve(run, spec))
    del fields["rows"], fields["names"]  # the model's coefficients have them
    return {**fields, "sharing": to_builtins(find_sharing(run, spec, thorough))}
