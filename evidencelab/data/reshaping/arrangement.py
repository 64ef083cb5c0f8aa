"""The entry point of the package, applied to every table that is read from a file or text."""

from evidencelab.data.reshaping.replicates import stack_replicates
from evidencelab.data.reshaping.summaries import (
    exclude_other_means,
    find_summaries,
    link_standard_errors,
    stack_summaries,
)
from evidencelab.data.table import Table


def arrange_table(table: Table) -> Table:
    """Stack replicates unless `table.settings.stack` is False, and link means to their errors."""
    may_stack = table.settings.stack is not False and not table.detected.stack
    if may_stack and (stacked := stack_replicates(table)) is not table:
        return stacked
    summaries = find_summaries(table)
    if may_stack and summaries and (stacked := stack_summaries(table, summaries)) is not table:
        table, summaries = stacked, find_summaries(stacked)
    for summary in summaries:
        table = link_standard_errors(table, summary)
    return exclude_other_means(table, summaries) if len(summaries) > 1 else table
