"""The stages of a `ModelFit` that do not depend on the likelihood."""

from abc import ABC, abstractmethod
from functools import cached_property

from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.protocols import Search
from evidencelab.inference.results import Integral, LeastSquares, Optimum
from evidencelab.inference.search.likelihood_search import NoMaximumLikelihoodError
from evidencelab.models.model import Model


class BaseFit(ABC):
    """A subclass runs `search` in its constructor. Later stages are computed on first access."""

    model: Model
    search: Search
    optimum: Optimum

    @abstractmethod
    def _maximise_likelihood(self) -> LeastSquares:
        """Raises NoMaximumLikelihoodError if there is no maximum."""

    @cached_property
    def secondary_optima(self) -> list[Optimum]:
        with limit_blas_threads():
            secondary_optima = self.search.find_secondary_optima()
            self.optimum = self.search.optimum
        return secondary_optima

    @cached_property
    def integral(self) -> Integral | None:
        if self.model.has_fixed_sigma:
            return None
        _ = self.secondary_optima  # the integral needs every local maximum
        with limit_blas_threads():
            integral = self.search.integrate_evidence()
            self.optimum = self.search.optimum
        return integral

    @cached_property
    def least_squares(self) -> LeastSquares | str:
        try:
            with limit_blas_threads():
                return self._maximise_likelihood()
        except NoMaximumLikelihoodError as reason:
            return str(reason)
