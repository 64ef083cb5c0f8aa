"""Checks of the available memory before large allocations."""

from evidencelab.container_memory import get_container_available_bytes
from evidencelab.errors import InputError

MAX_UNCHECKED_BYTES = 200e6


def get_available_bytes() -> float:
    """Return the minimum of the host, cgroup and address-space memory that is available."""
    import psutil

    available = min(psutil.virtual_memory().available, get_container_available_bytes())
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        address_limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if address_limit != psutil.RLIM_INFINITY:
            available = min(available, address_limit - process.memory_info().vms)
    return float(available)


def require_memory(required_bytes: float, operation: str, remedy: str) -> None:
    """Raise InputError, naming `operation` and `remedy`, if `required_bytes` is unavailable."""
    if required_bytes > MAX_UNCHECKED_BYTES and required_bytes > (
        available := get_available_bytes()
    ):
        raise InputError(
            f"{operation} needs about {required_bytes / 1e9:,.1f} GB of memory and "
            f"{available / 1e9:,.1f} GB is free; {remedy}."
        )
