"""The result of enumeration or sampling. A subset is a row of flags over the free terms."""

from collections.abc import Callable
from dataclasses import dataclass

from evidencelab.arrays import Flags, Floats
from evidencelab.selection.subsets.result import Convergence

TOP_MODEL_COUNT = 50
type Progress = Callable[[float], None]


@dataclass(frozen=True)
class Marginals:
    """The posterior under one prior on the slopes, summed over the subsets."""

    log_odds: Floats  # of including each free term
    log_total: float | None  # of prior × Bayes factor
    convergence: Convergence | None = None


@dataclass(frozen=True)
class SubsetPosterior:
    primary: Marginals
    bic: Marginals
    size_probabilities: Floats
    top_subsets: Flags
    draws: Flags  # a weighted sample of subsets that approximates the posterior
    draw_weights: Floats
    moments: tuple[Floats, Floats] | None = None  # exact mean and covariance of the slopes
