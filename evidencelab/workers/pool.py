"""A pool of persistent worker processes, which are replaced after a crash or a forced stop."""

import itertools
import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import Any

from evidencelab.errors import InputError
from evidencelab.workers.pipe import receive_value, send_value
from evidencelab.workers.process import CachedArgument, serve_jobs

ARGUMENT_CACHE_SIZE = 4
MIN_SAVED_SECONDS = 3.0
POLL_INTERVAL_SECONDS = 0.02
CRASH_MESSAGE = (
    "A worker process ended unexpectedly, perhaps for lack of memory; it has been replaced."
)


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class SharedArgument:
    """A large job argument that workers cache, so that it is not resent for each job."""

    _keys = itertools.count()

    def __init__(self, value: Any) -> None:
        self.key, self.value = next(self._keys), value


class Job(Future[Any]):
    """A future for one call. Its done-callbacks run on a pool thread."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        urgent: bool,
    ) -> None:
        super().__init__()
        self.function, self.args, self.kwargs, self.urgent = function, args, kwargs, urgent
        self.deadline: float | None = None

    def request_cancellation(self, grace_seconds: float = 1.0) -> None:
        """Cancel the job, and kill its worker if it is still running after `grace_seconds`."""
        self.deadline = time.monotonic() + grace_seconds
        self.cancel()


class Pool(Executor):
    """Runs up to `size` normal jobs at once, with `spare_count` extra workers for urgent jobs.

    A job's `progress` callback stays in this process and receives the worker's reports. Workers
    import the `preload` modules at start-up. `low_priority` raises their niceness, so that the GUI
    stays responsive when every core is busy.
    """

    def __init__(
        self,
        size: int,
        spare_count: int = 0,
        preload: tuple[str, ...] = (),
        low_priority: bool = False,
    ) -> None:
        self.size, self.preload, self.low_priority = size, preload, low_priority
        self._queue: list[Job] = []
        self._running_normal_count = 0
        self._condition = threading.Condition()
        self.closed = False
        # Beside a GUI that is still loading, workers that start together are all ready late.
        self.startup_slots = threading.Semaphore(
            max(count_cores() - 1, 1) if low_priority else size + spare_count
        )
        self._threads = [
            threading.Thread(target=self._run_worker_loop, name="worker", daemon=True)
            for _ in range(size + spare_count)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Job:
        return self._enqueue_job(Job(function, args, kwargs, urgent=False))

    def submit_urgent(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Job:
        return self._enqueue_job(Job(function, args, kwargs, urgent=True))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """Cancel the queued jobs and kill every worker, including those running a job."""
        with self._condition:
            self.closed = True
            queued_jobs, self._queue = self._queue, []
            self._condition.notify_all()
        for job in queued_jobs:
            job.cancel()
        for thread in self._threads if wait else ():
            thread.join()

    def _enqueue_job(self, job: Job) -> Job:
        with self._condition:
            if self.closed:
                job.cancel()
            self._queue.append(job)
            self._condition.notify_all()
        return job

    def _dequeue_job(self) -> Job | None:
        with self._condition:
            while not self.closed:
                self._queue = [job for job in self._queue if not job.cancelled()]
                eligible = [job for job in self._queue if job.urgent]
                eligible = eligible or (
                    self._queue if self._running_normal_count < self.size else []
                )
                if eligible:
                    job = eligible[0]
                    self._queue.remove(job)
                    self._running_normal_count += not job.urgent
                    return job
                self._condition.wait()
        return None

    def _run_worker_loop(self) -> None:
        worker = _Worker(self)
        try:
            while job := self._dequeue_job():
                if not worker.process.is_alive():
                    worker.kill_process()
                    worker = _Worker(self)
                is_reusable = worker.run_job(job) if job.set_running_or_notify_cancel() else True
                with self._condition:
                    self._running_normal_count -= not job.urgent
                    self._condition.notify_all()
                if not is_reusable and not self.closed:
                    worker.kill_process()
                    worker = _Worker(self)
        finally:
            worker.kill_process()


class _Worker:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        context = multiprocessing.get_context("spawn")
        self.connection, child_connection = context.Pipe()
        self.cancel_flag = context.RawValue("b", 0)
        arguments = (child_connection, self.cancel_flag, pool.preload, pool.low_priority)
        self.process = context.Process(target=serve_jobs, args=arguments, daemon=True)
        self.cached_keys: list[int] = []
        # A start-up failure is reported by the first job, as a crash.
        with pool.startup_slots, suppress(EOFError, OSError):
            with child_connection:
                self.process.start()
            while not pool.closed and not self.connection.poll(POLL_INTERVAL_SECONDS):
                pass
            if not pool.closed:
                receive_value(self.connection)

    def run_job(self, job: Job) -> bool:
        """Run `job`, set its result or exception, and return whether this worker is reusable."""
        self.cancel_flag.value = 0
        try:
            self._send_job(job)
            while not self.pool.closed and time.monotonic() < (job.deadline or float("inf")):
                self.cancel_flag.value = job.deadline is not None
                if not self.connection.poll(POLL_INTERVAL_SECONDS):
                    continue
                kind, value = receive_value(self.connection)
                if kind == "progress":
                    job.kwargs["progress"](value)
                    continue
                if kind == "done":
                    job.set_result(value)
                else:
                    job.set_exception(value or InputError("The job was stopped."))
                return True
            job.set_exception(InputError("The job was stopped."))
        except EOFError, OSError:
            job.set_exception(InputError(CRASH_MESSAGE))
        except Exception as error:  # For example, an unpicklable argument.
            job.set_exception(error)
        return False

    def kill_process(self) -> None:
        if self.process.pid:
            self.process.kill()
            self.process.join()
        self.connection.close()

    def _send_job(self, job: Job) -> None:
        shared = {
            argument.key: argument.value
            for argument in job.args
            if isinstance(argument, SharedArgument)
        }
        new_values = {key: value for key, value in shared.items() if key not in self.cached_keys}
        recent_keys = [key for key in self.cached_keys if key not in shared] + list(shared)
        evicted_keys = recent_keys[:-ARGUMENT_CACHE_SIZE]
        self.cached_keys = recent_keys[-ARGUMENT_CACHE_SIZE:]
        args = [
            CachedArgument(argument.key) if isinstance(argument, SharedArgument) else argument
            for argument in job.args
        ]
        kwargs = {
            key: None if key == "progress" else argument for key, argument in job.kwargs.items()
        }
        send_value(self.connection, (job.function, args, kwargs, new_values, evicted_keys))


def create_worker_pool(seconds: Sequence[float], jobs: int | None = None) -> Pool | None:
    """Create a pool of up to `jobs` workers for fits estimated at `seconds` each.

    If `jobs` is None, all cores are used provided that this can save over `MIN_SAVED_SECONDS`.
    Returns None if the pool would have a single worker.
    """
    if jobs is None:
        jobs = count_cores() if sum(seconds) - max(seconds) > MIN_SAVED_SECONDS else 1
    size = min(jobs, len(seconds))
    return Pool(size) if size > 1 else None
