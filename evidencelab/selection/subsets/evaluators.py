"""The interface between the search over subsets and the likelihood that scores them."""

from typing import Protocol, Self

import numpy as np

from evidencelab.arrays import Flags, Floats, Integers
from evidencelab.selection.subsets.design import SubsetDesign
from evidencelab.selection.subsets.enumeration import enumerate_subsets, estimate_enumeration_cost
from evidencelab.selection.subsets.fits import SubsetFits, fit_subsets
from evidencelab.selection.subsets.posterior import Progress, SubsetPosterior
from evidencelab.selection.subsets.priors import BicScorer, Scorer, SubsetPrior

MAX_EXACT_INPUTS = 25
_MAX_EXACT_COST = 5e10  # a few minutes; only many wide categories reach it


class SubsetEvaluator(Protocol):
    """Fits and scores `subsets`, which are flags of shape (subsets, free terms)."""

    design: SubsetDesign

    @property
    def can_enumerate(self) -> bool: ...

    def enumerate_subsets(self, prior: SubsetPrior, progress: Progress) -> SubsetPosterior: ...

    def with_bic(self) -> Self:
        """Return an evaluator that scores by BIC; this one if it already does."""

    def score_subsets(self, subsets: Flags) -> tuple[Floats, float]:
        """Compute the log Bayes factors against the constant model, and the operations used."""

    def summarise_fits(self, subsets: Flags) -> tuple[Integers, Floats]:
        """Compute each subset's number of independent slopes, and its 1 − R²."""

    def estimate_contrasts(
        self, subsets: Flags, fits: SubsetFits, contrasts: Floats, factors: Floats
    ) -> tuple[Floats, Floats]:
        """Compute posterior means and variances (subsets × contrasts); inf if unbounded.

        `fits` are by least squares, and `factors` is `contrasts` times their inverse factors.
        """

    def list_notes(self) -> list[str]: ...


class LeastSquaresEvaluator:
    """The `SubsetEvaluator` for Gaussian noise."""

    def __init__(self, design: SubsetDesign, scorer: Scorer) -> None:
        self.design, self.scorer = design, scorer

    @property
    def can_enumerate(self) -> bool:
        design = self.design
        cost = estimate_enumeration_cost(design.slope_counts[design.forced_count :])
        return design.free_count <= MAX_EXACT_INPUTS and cost <= _MAX_EXACT_COST

    def enumerate_subsets(self, prior: SubsetPrior, progress: Progress) -> SubsetPosterior:
        return enumerate_subsets(self.design, self.scorer, prior, progress)

    def with_bic(self) -> Self:
        scorer = BicScorer(self.design.row_count)
        return self if self.scorer == scorer else type(self)(self.design, scorer)

    def score_subsets(self, subsets: Flags) -> tuple[Floats, float]:
        fits = fit_subsets(self.design, subsets)
        row_count = min(len(self.design.r_factor), self.design.row_count)
        factorisation_count = len(fits.slope_counts) + fits.redundant.sum()
        cost = factorisation_count * (2 * row_count * (fits.columns.shape[1] + 10) ** 2 + 5e4)
        return self.scorer(fits.slope_counts, fits.unexplained).log_bayes_factor, cost

    def summarise_fits(self, subsets: Flags) -> tuple[Integers, Floats]:
        fits = fit_subsets(self.design, subsets)
        return fits.slope_counts, fits.unexplained

    def estimate_contrasts(
        self, subsets: Flags, fits: SubsetFits, contrasts: Floats, factors: Floats
    ) -> tuple[Floats, Floats]:
        estimates = np.einsum("dck,dk->dc", factors, fits.get_projections())
        scores = self.scorer(fits.slope_counts, fits.unexplained)
        return scores.shrink_estimates(estimates, np.einsum("dck,dck->dc", factors, factors))

    def list_notes(self) -> list[str]:
        return []
