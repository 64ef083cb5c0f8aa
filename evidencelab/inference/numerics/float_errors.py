"""Suppression of NumPy's warnings where a non-finite value marks a point outside the domain."""

from collections.abc import Callable

import numpy as np


def ignore_float_errors[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    wrapped: Callable[P, R] = np.errstate(all="ignore")(function)
    return wrapped
