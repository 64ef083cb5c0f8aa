"""The thread that performs all of the GUI's I/O on history files."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject

from evidencelab.app.state.thread_executor import ThreadExecutor
from evidencelab.errors import InputError

if TYPE_CHECKING:
    from evidencelab.history.store import Store

CLOSE_TIMEOUT_SECONDS = 0.7


class StoreThread(ThreadExecutor):
    """Runs jobs in order on a dedicated thread, so that a database lock never blocks an export."""

    def __init__(self, path: Path, parent: QObject) -> None:
        super().__init__(parent)
        self.path = path
        self.is_closing = self._is_closed = self._skip_lock_wait = False
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="history")
        self._stores: dict[Path | None, Store] = {}

    def submit_store_job(
        self,
        function: Callable[[Store], Any],
        on_success: Callable[[Any], object],
        on_failure: Callable[[str], object],
        external_path: Path | None = None,
    ) -> None:
        """Call `function` with the default store, or with `external_path` opened read-only.

        `on_success` receives its result, and `on_failure` an error message, on the GUI thread.
        """

        def deliver_result(outcome: Any) -> None:
            on_failure(str(outcome)) if isinstance(outcome, InputError) else on_success(outcome)

        if not self._is_closed:
            job = partial(self._run_job, function, external_path)
            self._jobs.append((self._executor.submit(job), deliver_result))
            self._timer.start()

    def close(self) -> None:
        """Finish every job; stop waiting for database locks after `CLOSE_TIMEOUT_SECONDS`."""
        self.is_closing = self._is_closed = True
        wait([job for job, _ in self._jobs], CLOSE_TIMEOUT_SECONDS)
        self._skip_lock_wait = True
        for store in list(self._stores.values()):
            store.database.timeout_seconds = 0
        self._executor.shutdown()
        self.discard_results()

    def _run_job(self, function: Callable[[Store], Any], external_path: Path | None) -> Any:
        try:
            return function(self._get_store(external_path))
        except Exception as error:
            input_error = to_input_error(error)
            if self.is_closing:  # the window can no longer display it
                logging.getLogger("evidencelab").warning(input_error)
            return input_error

    def _get_store(self, external_path: Path | None) -> Store:
        from evidencelab.history.store import Store

        if external_path not in self._stores:
            self._stores[external_path] = (
                Store.open_existing(external_path) if external_path else Store(self.path)
            )
        if self._skip_lock_wait:
            self._stores[external_path].database.timeout_seconds = 0
        return self._stores[external_path]


def to_input_error(error: Exception) -> InputError:
    if isinstance(error, InputError):
        return error
    logging.getLogger("evidencelab").error("A history job failed", exc_info=error)
    return InputError(f"Something went wrong in the history ({error!r:.200}); try again.")
