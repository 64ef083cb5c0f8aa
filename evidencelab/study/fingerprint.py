"""Run identity metadata for exported files."""

import hashlib
from copy import replace

import msgspec

from evidencelab import __version__
from evidencelab.study.result import Result
from evidencelab.study.run import Run


def encode_canonical_result(result: Result) -> bytes:
    """Encode `result` as JSON without `colours`, which do not affect its identity."""
    return msgspec.json.encode(replace(result, colours={}))


def compute_fingerprint(run: Run) -> str:
    """Return the first 12 hex digits of the SHA-256 digest of the canonical result."""
    return hashlib.sha256(encode_canonical_result(run.result)).hexdigest()[:12]


def describe_run_identity(run: Run) -> dict[str, str]:
    """Return export metadata. It omits the data's path, because exported files are shared."""
    identity = {
        "fingerprint": compute_fingerprint(run),
        "data": run.table.name,
        "target": run.result.setup.target,
        "version": __version__,
    }
    return identity if run.number is None else {"run": str(run.number), **identity}
