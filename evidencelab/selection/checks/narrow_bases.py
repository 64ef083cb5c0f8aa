"""The check for bases so narrow that most weights stay at their prior."""

import math

import numpy as np

from evidencelab.arrays import Floats, split_rows
from evidencelab.models.model import BoundComponent, HyperparameterPoint
from evidencelab.models.terms.inducing import remove_inducing_rows
from evidencelab.models.terms.radial import Radial, compute_exponents
from evidencelab.selection.checks.residuals import CheckOutcome, Residuals

SUPPORT_RADIUS = 2.5
"""In bandwidths: at this distance a basis function is 4% of its maximum."""
MIN_POSTERIOR_PROBABILITY = 0.9
ANCHOR_COUNT = 51


def check_narrow_bases(residuals: Residuals) -> CheckOutcome:
    model = residuals.model
    bound_components = [
        bound_component
        for bound_component in model.components
        if isinstance(remove_inducing_rows(bound_component.component), Radial)
    ]
    if not bound_components:
        return CheckOutcome(None, "This model has no bases whose width could be too small.")

    def has_narrow_bases(point: HyperparameterPoint) -> bool:
        return any(
            _is_narrow(residuals, bound_component, point) for bound_component in bound_components
        )

    # Without signal the optimum is arbitrary, so the posterior must also favour narrow bases.
    nodes = residuals.nodes
    if not has_narrow_bases(residuals.optimum.point) or (
        sum(sum(node.weights) for node in nodes if not has_narrow_bases(node.point))
        > 1 - MIN_POSTERIOR_PROBABILITY
    ):
        return CheckOutcome(False, "The bases are wide enough to bridge the rows.")
    has_fixed_bandwidth = len(model.free_indices) < len(model.shapes)
    remedy = (
        "widen the bandwidth or leave it free"
        if has_fixed_bandwidth
        else "use a smoother model or more rows"
    )
    return CheckOutcome(
        True,
        "The bases are too narrow: between the rows the weights stay at their prior, and the "
        f"model learns nothing there; {remedy}.",
    )


def _is_narrow(
    residuals: Residuals, bound_component: BoundComponent, point: HyperparameterPoint
) -> bool:
    """Return whether the bases leave gaps, or the median row has no neighbour in their support."""
    component = remove_inducing_rows(bound_component.component)
    values = point.shapes[bound_component.shapes]
    assert isinstance(component, Radial)
    if component.has_weights and SUPPORT_RADIUS * math.exp(max(values)) < (
        component.compute_min_bandwidth() or 0
    ):
        return True
    anchor_indices = residuals.sample_indices[:ANCHOR_COUNT]
    anchors = component.scale_inputs(component.design.z[anchor_indices], values)
    z, neighbour_counts = component.design.z, np.zeros(len(anchor_indices))
    for row_slice in split_rows(len(z), len(anchor_indices)):
        log_kernel: Floats = compute_exponents(
            anchors, component.scale_inputs(z[row_slice], values)
        )
        neighbour_counts += (log_kernel > -(SUPPORT_RADIUS**2) / 2).sum(axis=1)
        if np.mean(neighbour_counts > 1) > 0.5:  # each count includes the anchor
            return False
    return True
