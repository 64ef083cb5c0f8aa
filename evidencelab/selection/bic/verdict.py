"""The verdict on BIC's validity, shared by the ranking and the full analysis."""

from copy import replace

from evidencelab.selection.bic.eigenvalue_convergence import (
    EigenvalueConvergence,
    assess_eigenvalue_convergence,
)
from evidencelab.selection.bic.expansion import LikelihoodExpansion
from evidencelab.selection.bic.scores import Scores, Validity

HIGH_LEVERAGE = 0.99
LOW_LEVERAGE = 0.01
LARGE_ROW_COUNT = 20_000


def apply_matrix_conditions(
    scores: Scores, expansion: LikelihoodExpansion, convergence: EigenvalueConvergence | None = None
) -> Scores:
    """Add the conditions on A and B to `scores`; `convergence` is computed if needed."""
    if scores.validity is Validity.INVALID:
        return scores
    reasons, matrices = list(scores.reasons), expansion.matrices
    if matrices.leverage > HIGH_LEVERAGE:
        reasons.append("one row alone sets a weight")
    # An eigenvalue decays only if few rows determine it, and those rows have high leverage.
    # A large table without such rows skips the subsamples, which cost far more than its fit.
    can_decay = (
        expansion.model.design.row_count <= LARGE_ROW_COUNT or matrices.leverage > LOW_LEVERAGE
    )
    if can_decay and (convergence or assess_eigenvalue_convergence(expansion)).falling:
        reasons.append(
            "some eigenvalues of its information matrices keep falling as rows are added"
        )
    validity = Validity.DOUBTFUL if reasons else Validity.VALID
    return replace(scores, validity=validity, reasons=tuple(reasons))
