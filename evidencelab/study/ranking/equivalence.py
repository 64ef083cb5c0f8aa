"""Detection of models with different specs that are equivalent on a given table."""

from collections.abc import Sequence
from copy import replace

import numpy as np
from msgspec import UNSET

from evidencelab.arrays import create_rng
from evidencelab.models.likelihoods.registry import LIKELIHOODS
from evidencelab.models.model import Covariance, Model
from evidencelab.study.ranking.refinement import compute_difference_error
from evidencelab.study.ranking.verdict import format_model_name
from evidencelab.study.result import ModelResult

SIGNATURE_ROWS = 64
SIGNATURE_DECIMALS = 9
SIGNATURE_TOLERANCE = 1e-7
EVIDENCE_TOLERANCE = 0.05
NOTE_PREFIX = "On these data it is the same model as "


def compute_covariance_signature(model: Model) -> tuple[float, ...]:
    """Random projections of the prior covariance over its trace, at two bandwidth settings.

    The prior on σ_w is relative to that trace, so models with one signature have one prior on f.
    A likelihood other than the default is part of the signature.
    """
    design = model.design
    signature = [float(model.spec.log_target), float(len(model.components))]
    if model.spec.omit_default_likelihood(design.target_type).likelihood:
        likelihood_index = list(LIKELIHOODS.values()).index(model.likelihood_family)
        signature += [float(likelihood_index), getattr(model.build_likelihood(), "df", 0.0)]
    if not model.components:
        return tuple(signature)
    rows = np.linspace(0, design.row_count - 1, min(SIGNATURE_ROWS, design.row_count)).astype(int)
    z = design.standardise_inputs(design.x[rows])
    probes = create_rng().standard_normal((len(rows), 3))
    middle = np.array([model.shapes[index].midpoint for index in model.free_indices])
    # Unequal offsets distinguish per-input bandwidths from a shared bandwidth.
    for free in (middle, middle - 1 / np.arange(1, len(middle) + 1)):
        kernel = Covariance(model, model.create_point(free.tolist())).compute_kernel(z, z)
        if not design.raw:
            kernel = kernel - kernel.mean(axis=0)
            kernel -= kernel.mean(axis=1, keepdims=True)
        projections = (probes * (kernel @ probes)).sum(axis=0) / (kernel.trace() or 1.0)
        signature += projections.round(SIGNATURE_DECIMALS).tolist()
    return tuple(signature)


def mark_equivalents(models: Sequence[ModelResult], priors: Sequence[float]) -> list[ModelResult]:
    """Set `equivalent_to` on all but one model of each equivalence class.

    The representative has the highest prior, then fewest hyperparameters, then lowest index.
    """
    marked = list(models)
    representatives: list[ModelResult] = []
    order = sorted(range(len(models)), key=lambda i: (-priors[i], len(models[i].hyperparameters)))
    for index in order:
        model = models[index]
        notes = tuple(note for note in model.notes if not note.startswith(NOTE_PREFIX))
        if representative := next(
            (candidate for candidate in representatives if _are_equivalent(candidate, model)), None
        ):
            name = format_model_name(representative)
            note = f"{NOTE_PREFIX}{name}, which holds the probability of both."
            marked[index] = replace(model, equivalent_to=representative.spec, notes=(note, *notes))
        else:
            marked[index] = replace(model, equivalent_to=UNSET, notes=notes)
            representatives.append(model)
    return marked


def _are_equivalent(model: ModelResult, other: ModelResult) -> bool:
    """Compare the signatures, which cover a row sample, and the evidence, which covers all rows."""
    first, second = model.covariance_signature, other.covariance_signature
    if not first or not second or model.log_evidence is None or other.log_evidence is None:
        return False
    tolerance = EVIDENCE_TOLERANCE + 3 * compute_difference_error(model, other)
    return (
        len(first) == len(second)
        and abs(model.max_log_evidence - other.max_log_evidence) < EVIDENCE_TOLERANCE
        and abs(model.log_evidence - other.log_evidence) < tolerance
        and np.allclose(first, second, rtol=0, atol=SIGNATURE_TOLERANCE)
    )
