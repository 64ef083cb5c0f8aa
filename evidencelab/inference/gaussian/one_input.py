"""Selection of the searches that exploit the order of the rows along a single input."""

from evidencelab.inference.gaussian.markov_search import MarkovSearch
from evidencelab.inference.gaussian.series_search import SeriesSearch
from evidencelab.inference.solvers.dispatch import Solver

type OneInputSearch = type[MarkovSearch | SeriesSearch]

SEARCHES: tuple[OneInputSearch, ...] = (MarkovSearch, SeriesSearch)


def select_one_input_search(solver: Solver) -> OneInputSearch | None:
    return next((search for search in SEARCHES if search.is_applicable(solver)), None)
