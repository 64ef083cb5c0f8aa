"""The cached analyses that survive a refit."""

from evidencelab.study.result import Result
from evidencelab.study.run import AnalysisRecord, Run
from evidencelab.workers.jobs import compute_fit_cache_key


def select_valid_analyses(old_run: Run | None, result: Result) -> dict[str, AnalysisRecord]:
    """Return the records of `old_run` that also hold for `result`, which has the same table."""
    from evidencelab.study.prediction.error_costs import record_error_costs
    from evidencelab.study.prediction.forecast import record_forecast

    if old_run is None:
        return {}
    old_setup, records = old_run.result.setup, old_run.analysis_records
    # Error costs and the horizon are choices about the target, which no other setting invalidates.
    prefixes = (f"{record_error_costs.key}[", f"{record_forecast.key}[")
    choices = {
        key: record
        for key, record in records.items()
        if key.startswith(prefixes) and old_setup.target_label == result.setup.target_label
    }
    if compute_fit_cache_key(old_setup) != compute_fit_cache_key(result.setup):
        return choices
    specs = {model.spec for model in result.models} | ({""} if old_run.result == result else set())
    return choices | {key: record for key, record in records.items() if record.model in specs}
