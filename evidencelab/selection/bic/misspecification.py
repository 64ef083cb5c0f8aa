"""A Monte Carlo test of A = B on the observed inputs; the asymptotic test over-rejects."""

from collections.abc import Sequence

import msgspec
import numpy as np

from evidencelab.arrays import Floats, create_rng
from evidencelab.selection.bic.linearisation import Linearisation

MAX_ROWS = 2_000
SIMULATION_COUNT = 499
SIGNIFICANCE_LEVEL = 0.05
HETEROSCEDASTIC_SYMPTOM = "the size of the residuals changes with the inputs"
SYMPTOMS = (
    HETEROSCEDASTIC_SYMPTOM,
    HETEROSCEDASTIC_SYMPTOM,
    "the residuals are skewed",
    "the residuals' tails are not those of the assumed noise",
)
"""The interpretation of each block of B − A, in the order of `_compute_block_statistics`."""


class EqualityTest(msgspec.Struct, frozen=True):
    """`symptom` describes the most significant block of B − A; `rows` is the sample size."""

    p_value: float = msgspec.field(name="p_value")
    rows: int = msgspec.field(name="rows")
    symptom: str = msgspec.field(name="symptom")

    @property
    def rejects(self) -> bool:
        return self.p_value <= SIGNIFICANCE_LEVEL


def run_information_matrix_test(linearisation: Linearisation) -> EqualityTest | None:
    """Test A = B, exactly for a model linear in its parameters; bandwidths are linearised.

    Returns None if the sample leaves fewer than 3 residual degrees of freedom.
    """
    design, all_rows = linearisation.design, linearisation.solver.source.all
    row_indices = design.sample_rows(MAX_ROWS)
    if len(row_indices) < linearisation.parameter_count + 3:
        return None
    z, sqrt_weights = design.z[row_indices], all_rows.sqrt_weights[row_indices]
    jacobian = linearisation.compute_jacobian(z) * sqrt_weights[:, None]
    norms = np.linalg.norm(jacobian, axis=0)
    left, singular_values, _ = np.linalg.svd(jacobian / np.where(norms > 0, norms, 1), False)
    basis = left[:, singular_values > 1e-7]
    observed = (
        sqrt_weights
        * (all_rows.y[row_indices] - linearisation.predict_mean(z))
        / linearisation.variance**0.5
    )
    errors = np.vstack(
        (observed, create_rng().standard_normal((SIMULATION_COUNT, len(row_indices))))
    )
    errors -= errors @ basis @ basis.T
    if design.noise is None:
        errors /= np.maximum(np.sqrt(np.mean(errors**2, axis=1, keepdims=True)), 1e-100)
    return rank_statistics(_compute_block_statistics(errors, basis), len(row_indices), SYMPTOMS)


def rank_statistics(statistics: Floats, row_count: int, symptoms: Sequence[str]) -> EqualityTest:
    """Combine `statistics` (blocks × draws), whose first draw is the observed one."""
    # The observed draw is ranked with the simulated ones, so ranks are uniform under the null.
    statistics = np.round(statistics, 9)
    ranks = (statistics[:, None, :] >= statistics[:, :, None]).sum(axis=2)
    min_ranks = ranks.min(axis=0)
    p_value = float(np.mean(min_ranks <= min_ranks[0]))
    return EqualityTest(p_value, row_count, symptoms[ranks[:, 0].argmin()])


def _compute_block_statistics(errors: Floats, basis: Floats) -> Floats:
    """Compute the squared norm of four blocks of A⁻¹B − I (blocks × draws).

    The blocks are weights × intercept, weights × weights, weights × σ and σ × σ.
    """
    excess, row_count = errors * errors - 1, errors.shape[1]
    if basis.shape[1] ** 2 < row_count:
        products = (basis[:, :, None] * basis[:, None, :]).reshape(row_count, -1)
        heteroscedasticity = np.square(excess @ products).sum(axis=1)
    else:
        heteroscedasticity = np.einsum("ij,ij->i", excess @ np.square(basis @ basis.T), excess)
    skewness = np.square((errors * excess) @ basis).sum(axis=1) / row_count
    kurtosis = np.square(np.mean(excess**2, axis=1) / 2 - 1)
    return np.array(
        [np.square(excess @ basis).sum(axis=1) / row_count, heteroscedasticity, skewness, kurtosis]
    )
