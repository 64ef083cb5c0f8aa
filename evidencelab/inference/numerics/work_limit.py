"""A limit on iterative work, counted from array sizes so that it does not depend on a clock."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_remaining_seconds: ContextVar[float] = ContextVar("remaining_seconds", default=math.inf)


class WorkLimitError(Exception):
    """Not a ValueError, which the searches treat as one failed evaluation."""


@contextmanager
def limit_work(nominal_seconds: float) -> Iterator[None]:
    token = _remaining_seconds.set(nominal_seconds)
    try:
        yield
    finally:
        _remaining_seconds.reset(token)


def charge_work(nominal_seconds: float) -> None:
    """Raise WorkLimitError once the enclosing `limit_work` is used up."""
    _remaining_seconds.set(remaining := _remaining_seconds.get() - nominal_seconds)
    if remaining < 0:
        raise WorkLimitError
