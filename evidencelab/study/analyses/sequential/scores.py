"""One model's log probability of each row given the rows before it."""

import msgspec
import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.models.model import Model
from evidencelab.study.analyses.sequential.orders import count_conditioning_rows, list_row_orders
from evidencelab.study.run import Run, register_model_analysis

MAX_SCORED_ROWS = 2_500
MAX_SHUFFLES, MAX_LATENT_SHUFFLES = 8, 2
SHUFFLED_ROW_BUDGET = 1_200
LATENT_SIZE_RATIO = 1.3


class SequentialScores(msgspec.Struct, frozen=True):
    """For each row order, the log probability of the first `sizes` rows, given its first rows.

    `conditioning_rows` counts those first rows, and `conditioning_log_evidence` is their evidence;
    with the last of `log_probability` it sums to the model's `log_evidence`. `correction` is the
    integration error that was spread over the rows to make it so. `reason` says why there are no
    scores, if there are none.
    """

    sizes: tuple[int, ...] = msgspec.field(name="sizes", default=())
    log_probability: tuple[tuple[float, ...], ...] = msgspec.field(
        name="log_probability", default=()
    )
    conditioning_rows: tuple[int, ...] = msgspec.field(name="conditioning_rows", default=())
    conditioning_log_evidence: tuple[float, ...] = msgspec.field(
        name="conditioning_log_evidence", default=()
    )
    correction: float = msgspec.field(name="correction", default=0.0)
    reason: str = msgspec.field(name="reason", default="")


@register_model_analysis(key="sequential")
def compute_sequential_scores(run: Run, model: str | None, order: str) -> SequentialScores:
    """Score `model` on the rows in `order`, with the priors and scaling of the whole table.

    Gaussian noise gives a score for every row, and other likelihoods one for each block of rows.
    The rows after the first `MAX_SCORED_ROWS` form one block.
    """
    from evidencelab.inference.sequential.gaussian import GaussianPrefixEvidence
    from evidencelab.inference.sequential.integration import (
        LOG_ZERO,
        compute_baseline_shift,
        integrate_prefix_evidence,
    )
    from evidencelab.inference.sequential.latent import LatentPrefixEvidence

    fit, study_design = run.result.get_model(model), run.study.design
    if fit.log_evidence is None:
        return SequentialScores(reason="a σ is pinned, so it has no integrated evidence")
    engine, row_count = run.get_engine(fit.spec), study_design.row_count
    design, is_exact = engine.model.design, engine.model.has_closed_form
    max_shuffles = MAX_SHUFFLES if is_exact else MAX_LATENT_SHUFFLES
    orders = list_row_orders(run, order, np.clip(SHUFFLED_ROW_BUDGET // row_count, 1, max_shuffles))
    orders = orders[:, :MAX_SCORED_ROWS]
    counts = [count_conditioning_rows(study_design.take_rows(rows)) or row_count for rows in orders]
    if max(counts) >= orders.shape[1]:
        return SequentialScores(reason="its priors become proper only at the last row scored")
    first_sizes = np.array(counts)[:, None]
    sizes = _list_sizes(orders.shape[1], is_exact)
    order_sizes = np.hstack((first_sizes, np.maximum(sizes, first_sizes)))
    log_jacobians = np.zeros(row_count)
    if engine.model.spec.log_target:
        log_jacobians = np.log(engine.model.unit / study_design.y)
        log_jacobians *= 1 if design.censoring is None else design.censoring == 0
    values = np.take_along_axis(log_jacobians[orders].cumsum(axis=1), order_sizes - 1, axis=1)
    first_jacobians = values[:, :1].copy()
    if is_truncated := row_count > MAX_SCORED_ROWS:
        design, orders = design.take_rows(orders[0]), np.arange(MAX_SCORED_ROWS)[None]
    evidence_type = GaussianPrefixEvidence if is_exact else LatentPrefixEvidence
    try:
        values += integrate_prefix_evidence(
            evidence_type(engine, design, orders, order_sizes), fit.nodes
        )
        values += compute_baseline_shift(engine.model)
    except InputError as error:
        return SequentialScores(reason=str(error).rstrip("."))
    if not (values > LOG_ZERO / 2).all():
        return SequentialScores(reason="its evidence cannot be computed on the first rows")
    corrections = fit.log_evidence - values[:, -1:]
    if not is_exact and _is_location_scale(engine.model):
        # Two rows have the exact evidence 1/(2|y₁ − y₂|), which Laplace's method misses.
        first_y = design.y[orders[:, :2]]
        exact_values = first_jacobians - np.log(
            2 * np.abs(first_y[:, :1] - first_y[:, 1:]) + 1e-300
        )
        values += np.where(first_sizes == 2, exact_values - values[:, :1], 0.0)
    if is_truncated:
        sizes, values = np.append(sizes, row_count), np.append(values, [[fit.log_evidence]], axis=1)
    else:
        values += (fit.log_evidence - values[:, -1:]) * _compute_correction_shares(order_sizes)
    return SequentialScores(
        tuple(sizes),
        tuple(map(tuple, (values[:, 1:] - values[:, :1]).round(9))),
        tuple(counts),
        tuple(values[:, 0]),
        0.0 if is_truncated else float(corrections.mean()),
    )


def _is_location_scale(model: Model) -> bool:
    """Return whether `model` has a flat prior on its intercept and the prior 1/σ_y on its noise."""
    design = model.design
    is_uncensored = design.target_type is TargetType.CONTINUOUS and design.censoring is None
    return is_uncensored and model.sigma_y is None and not design.raw


def _list_sizes(row_count: int, is_exact: bool) -> Integers:
    if is_exact:
        return np.arange(1, row_count + 1)
    step_count = int(np.log(row_count) / np.log(LATENT_SIZE_RATIO)) + 1
    return np.unique(np.geomspace(2, row_count, step_count).round().astype(int))


def _compute_correction_shares(sizes: Integers) -> Floats:
    """The error is in the complexity penalty, which grows with the logarithm of the row count."""
    return np.log(sizes / sizes[:, :1]) / np.log(sizes[:, -1:] / sizes[:, :1])
