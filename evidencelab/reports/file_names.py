"""Default file names for a run's exports."""

import re
from pathlib import PurePath

from evidencelab.study.run import Run


def build_file_stem(run: Run) -> str:
    """Build a portable file name stem from the table's name and the run number."""
    data_name = re.sub(r"\W+", "-", PurePath(run.table.name).stem).strip("-")[:60] or "data"
    return f"{data_name}-run" if run.number is None else f"{data_name}-run-{run.number}"
