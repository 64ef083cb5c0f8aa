"""The main loop of a worker process."""

import gc
import importlib
import multiprocessing
import os
import signal
import threading
import time
import traceback
from dataclasses import dataclass
from typing import Any

from evidencelab.deferred_imports import defer_numpy_modules
from evidencelab.errors import InputError
from evidencelab.workers.pipe import receive_value, send_value

PROGRESS_INTERVAL_SECONDS = 0.05
NICENESS = 10


@dataclass(frozen=True)
class CachedArgument:
    """A reference to a value in the worker's argument cache."""

    key: int


class JobCancelled(BaseException):
    """Raised in a cancelled job. It is a BaseException so that `except Exception` passes it on."""


def serve_jobs(
    connection: Any, cancel_flag: Any, preload: tuple[str, ...], low_priority: bool
) -> None:
    """Execute jobs from `connection` until it closes. Progress reports check `cancel_flag`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if low_priority and hasattr(os, "nice"):  # Windows boosts the foreground process
        os.nice(NICENESS)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.disable()  # imports create many objects and no garbage
    defer_numpy_modules()
    for module in preload:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    send_value(connection, ("ready", None))
    argument_cache: dict[int, Any] = {}
    while True:
        try:
            function, args, kwargs, new_values, evicted_keys = receive_value(connection)
        except EOFError, OSError:
            return
        for key in evicted_keys:
            del argument_cache[key]
        argument_cache |= new_values
        if "progress" in kwargs:
            kwargs["progress"] = _ProgressReporter(connection, cancel_flag)
        args = [
            argument_cache[argument.key] if isinstance(argument, CachedArgument) else argument
            for argument in args
        ]
        send_value(connection, _execute_job(function, args, kwargs))
        del args, new_values


def _execute_job(function: Any, args: list[Any], kwargs: dict[str, Any]) -> tuple[str, Any]:
    try:
        return "done", function(*args, **kwargs)
    except JobCancelled:
        return "failed", None
    except InputError as error:
        return "failed", error
    except MemoryError:
        return "failed", InputError(
            "There is not enough memory; use fewer rows or a simpler model."
        )
    except Exception as error:
        wrapped_error = RuntimeError(f"Internal error in EvidenceLab: {error!r}.")
        wrapped_error.add_note(traceback.format_exc())
        return "failed", wrapped_error


class _ProgressReporter:
    def __init__(self, connection: Any, cancel_flag: Any) -> None:
        self.connection, self.cancel_flag = connection, cancel_flag
        self.last_report_time = time.monotonic()

    def __call__(self, fraction: float) -> None:
        if self.cancel_flag.value:
            raise JobCancelled
        if time.monotonic() - self.last_report_time > PROGRESS_INTERVAL_SECONDS:
            self.last_report_time = time.monotonic()
            send_value(self.connection, ("progress", fraction))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
