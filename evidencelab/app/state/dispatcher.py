"""Submits jobs to the worker processes and delivers their results on the GUI thread."""

import logging
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

from evidencelab.app import lazy_imports
from evidencelab.errors import InputError
from evidencelab.workers.pool import Job, Pool, count_cores

MAX_WORKERS = 16


class Dispatcher(QObject):
    """Job queue in which a new job cancels the pending job with the same key."""

    _callback_posted = Signal(object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.pool = Pool(
            min(count_cores(), MAX_WORKERS),
            spare_count=1,
            preload=lazy_imports.WORKER_MODULES,
            low_priority=True,
        )
        self._jobs: dict[Hashable, Job] = {}
        self._callback_posted.connect(self._invoke_callback, Qt.ConnectionType.QueuedConnection)

    @property
    def is_idle(self) -> bool:
        return not self._jobs

    def submit_job(
        self,
        key: Hashable,
        function: Callable[..., Any],
        *args: Any,
        on_success: Callable[[Any], None],
        on_failure: Callable[[Exception], None],
        on_progress: Callable[[float], None] | None = None,
        urgent: bool = False,
    ) -> None:
        """Run `function(*args)` in a worker, then call `on_success` or `on_failure`.

        If `on_progress` is passed, `function` receives a `progress` keyword to call with the
        completed fraction. `urgent` jobs take priority. A cancelled job calls no callback.
        """
        self.cancel_job(key)
        job: Job

        def report_progress(fraction: float) -> None:
            if on_progress and self._jobs.get(key) is job:
                on_progress(fraction)

        keywords = {}
        if on_progress:
            keywords["progress"] = lambda fraction: self._callback_posted.emit(
                partial(report_progress, fraction)
            )
        submit = self.pool.submit_urgent if urgent else self.pool.submit
        job = self._jobs[key] = submit(function, *args, **keywords)
        job.add_done_callback(
            lambda _: self._callback_posted.emit(
                partial(self._deliver_result, key, job, on_success, on_failure)
            )
        )

    def cancel_job(self, key: Hashable, grace_seconds: float = 1.0) -> None:
        if job := self._jobs.pop(key, None):
            job.request_cancellation(grace_seconds)

    def cancel_group(self, group: str, grace_seconds: float = 1.0) -> None:
        """Cancel every job whose key is a tuple that starts with `group`."""
        for key in [key for key in self._jobs if isinstance(key, tuple) and key[0] == group]:
            self.cancel_job(key, grace_seconds)

    def cancel_all_jobs(self) -> None:
        for key in list(self._jobs):
            self.cancel_job(key)

    def close(self) -> None:
        self.cancel_all_jobs()
        self.pool.shutdown()

    def _invoke_callback(self, callback: Callable[[], None]) -> None:
        callback()

    def _deliver_result(
        self,
        key: Hashable,
        job: Job,
        on_success: Callable[[Any], None],
        on_failure: Callable[[Exception], None],
    ) -> None:
        if self._jobs.get(key) is not job:
            return
        del self._jobs[key]
        if job.cancelled():
            return
        error = job.exception()
        if not isinstance(error, Exception):
            on_success(job.result())
            return
        if not isinstance(error, InputError):
            logging.getLogger("evidencelab").error("A job failed", exc_info=error)
        on_failure(error)
