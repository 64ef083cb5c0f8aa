"""Header and footer lines of a printed ranking, shared by the CLI, `print` and notebooks."""

from collections.abc import Callable

from evidencelab.errors import InputError
from evidencelab.study.analyses.checks import run_model_checks
from evidencelab.study.run import Run
from evidencelab.study.search.cures import list_cures


def describe_rows_used(run: Run) -> str:
    setup = run.result.setup
    rows = f"{setup.rows_used:,} of {setup.rows_used + setup.rows_dropped:,} rows"
    run_prefix = "" if run.number is None else f"Run {run.number}: "
    return f"{run_prefix}{setup.target} in {run.table.name}, {rows}"


def describe_failed_checks(run: Run, format_spec: Callable[[str], str] = repr) -> list[str]:
    """Return a line for each failed check of the best model, followed by one for each cure."""
    spec, lines = run.result.best.spec, []
    name = run.result.best.title if spec in run.result.settings.get_variants() else spec
    try:
        for check in run_model_checks(run, spec).failed:
            lines.append(f"Check of {name}: {check.message}")
            for cure in list_cures(run, spec, check):
                if cure.spec:
                    suffix = " (already compared)" * cure.is_compared
                    lines.append(f"  {cure.label}: {format_spec(cure.spec)}{suffix}")
    except InputError as error:
        return [f"The checks of {name} could not be made. {error}"]
    return lines
