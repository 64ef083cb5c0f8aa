"""Single-threaded BLAS: NumPy's and SciPy's pools contend, and models are fitted in parallel."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

MAX_HEAP_ARRAY_BYTES = 31_000_000


@cache
def _get_blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (loads the second BLAS, for threadpoolctl to detect)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@cache
def _raise_mmap_threshold() -> None:
    """Make glibc reuse the memory of temporary arrays, whose page faults can double a fit's time.

    It raises its threshold for `mmap`, up to 32 MB, to the size of the largest block freed so far.
    """
    np.empty(MAX_HEAP_ARRAY_BYTES, np.uint8)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit every BLAS library to one thread, and restore the previous limits on exit."""
    _raise_mmap_threshold()
    counts = ((library, library.get_num_threads()) for library in _get_blas_libraries())
    previous_counts = [(library, limit) for library, limit in counts if limit != 1]
    for library, _ in previous_counts:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, thread_count in previous_counts:
            library.set_num_threads(thread_count)
