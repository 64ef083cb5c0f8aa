"""The state of the automatic search on the open table."""

from copy import replace

from evidencelab.study.result import Result
from evidencelab.study.settings import Settings

RESULT_CACHE_SIZE = 8


class SearchProgress:
    """Tracks the current search, and caches finished ones so that undo and re-ranking skip them."""

    def __init__(self) -> None:
        self.round_number = 0
        """Counted from 1; it is 0 during the first stage."""
        self.is_pending = False
        """Whether another round is to be planned once the current fits finish."""
        self.is_stopped = False
        self._results: dict[str, tuple[Result, bool]] = {}

    def begin_study(self, settings: Settings) -> Result | None:
        """Reset the progress, and return the result of an earlier search with these `settings`."""
        result, self.is_stopped = self._results.get(_get_cache_key(settings), (None, False))
        self.round_number, self.is_pending = 0, settings.is_search_enabled and result is None
        return result

    def store_result(self, settings: Settings, result: Result) -> None:
        self.is_pending = False
        if settings.is_search_enabled:
            self.discard_result(settings)
            self._results[_get_cache_key(settings)] = result, self.is_stopped
            self._results = dict(list(self._results.items())[-RESULT_CACHE_SIZE:])

    def discard_result(self, settings: Settings) -> None:
        self._results.pop(_get_cache_key(settings), None)


def _get_cache_key(settings: Settings) -> str:
    """The search's plan is independent of `rank_by` and `priors`."""
    return repr(replace(settings, rank_by="", priors={}))
