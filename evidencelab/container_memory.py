"""The memory left under Linux control group limits, which containers and job schedulers set."""

import math
from pathlib import Path, PurePosixPath
from typing import NamedTuple

MEMBERSHIP_FILE = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


class _Layout(NamedTuple):
    mount: str
    limit_file: str
    usage_file: str
    cache_keys: tuple[str, ...]


_V1 = _Layout(
    "memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_V2 = _Layout("", "memory.max", "memory.current", ("active_file", "inactive_file"))


def get_container_available_bytes() -> float:
    """The minimum over this process's cgroup and its ancestors; infinite if none has a limit."""
    try:
        memberships = MEMBERSHIP_FILE.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return math.inf
    available = math.inf
    for line in memberships:
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        layout, group = _V1 if controllers else _V2, PurePosixPath(name.lstrip("/"))
        # A container may mount its own group as the root, so the deeper paths need not exist.
        for ancestor in (group, *group.parents):
            directory = CGROUP_ROOT / layout.mount / ancestor
            available = min(available, _read_available_bytes(directory, layout))
    return available


def _read_available_bytes(directory: Path, layout: _Layout) -> float:
    try:
        limit = int((directory / layout.limit_file).read_text())
        usage = int((directory / layout.usage_file).read_text())
    except OSError, ValueError:  # no such group, or the limit is "max"
        return math.inf
    return max(limit - max(usage - _read_cache_bytes(directory, layout), 0), 0)


def _read_cache_bytes(directory: Path, layout: _Layout) -> int:
    """The page cache counts as usage, but the kernel reclaims it before it enforces the limit."""
    try:
        statistics = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
    except OSError:
        return 0
    return sum(int(statistics.get(key, 0)) for key in layout.cache_keys)
