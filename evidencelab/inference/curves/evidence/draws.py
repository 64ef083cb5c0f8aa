"""Posterior draws of a curve's amplitudes and shape parameters, in the data's units."""

import math
from copy import replace
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats, create_rng
from evidencelab.inference.curves.evidence.batch_evidence import BatchEvidence
from evidencelab.inference.curves.evidence.curve_model import CurveModel
from evidencelab.inference.curves.evidence.nodes import create_node
from evidencelab.inference.gaussian.evidence import GaussianNoise
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.protocols import ModelFit
from evidencelab.inference.results import Node, PosteriorSamples, compute_midpoints
from evidencelab.models.curves.mean_function import MeanFunction
from evidencelab.models.model import HyperparameterPoint

DRAW_COUNT = 2_000
JOINT_BUDGET_SECONDS = 2.0
MIN_JOINT_SAMPLES, MAX_JOINT_SAMPLES = 25, 400


@dataclass(frozen=True, eq=False)
class CurveDraws:
    """`values` is draws × `mean.parameters`, for the spec's term `term_index`."""

    term_index: int
    mean: MeanFunction
    values: Floats


def sample_parameters(fit: ModelFit) -> list[CurveDraws]:
    """Draw the parameters of each curve of `fit`, jointly, with equal weights and a fixed seed.

    The list is empty if the model has no curve, or no integral because σ_y is pinned.
    """
    model = fit.model
    if not isinstance(model, CurveModel) or fit.integral is None:
        return []
    samples = fit.integral.samples
    with limit_blas_threads():
        if model.has_closed_form and len(model.components) == 1:
            indices = _select_evenly(len(samples.log_ratios), DRAW_COUNT)
            evidence = BatchEvidence(model.curves[0][0], model.design, model.sigma_y)
            amplitudes = [evidence.sample_amplitudes(samples.shapes[indices], create_rng())]
        else:
            indices, amplitudes = _sample_jointly(model, samples)
    draws = []
    for (curve, bound), values in zip(model.curves, amplitudes, strict=True):
        shapes = curve.to_shapes(samples.shapes[indices, bound.shapes])
        values = curve.mean.sort_terms(np.hstack((values, shapes)))
        draws.append(CurveDraws(bound.term_index, curve.mean, values))
    return draws


def _select_evenly(item_count: int, selected_count: int) -> Floats:
    return (compute_midpoints(selected_count) * item_count).astype(int)


def _sample_jointly(model: CurveModel, samples: PosteriorSamples) -> tuple[Floats, list[Floats]]:
    """Return indices of `samples`, and each curve's amplitudes drawn given those samples.

    The weight-space posterior of the Laplace engine serves every kernel, and is exact for
    Gaussian noise.
    """
    from evidencelab.inference.curves.evidence.latent import LatentCurveObjective
    from evidencelab.inference.laplace.predictor import LaplacePredictor

    rng, design = create_rng(), model.design
    objective = LatentCurveObjective(model, design)
    seconds = objective.estimate_draw_seconds(HyperparameterPoint(tuple(samples.shapes[0])))
    count = int(np.clip(JOINT_BUDGET_SECONDS / seconds, MIN_JOINT_SAMPLES, MAX_JOINT_SAMPLES))
    indices = _select_evenly(len(samples.log_ratios), count).repeat(DRAW_COUNT // count)
    blocks: list[list[Floats]] = [[] for _ in model.curves]
    for index in indices[:: DRAW_COUNT // count].tolist():
        node = _create_node(model, samples, index, rng)
        if model.has_offset:
            target = design.y - model.compute_offset(design.z, node.point)
            objective = LatentCurveObjective(model, design.replace_target(target))
        posterior = LaplacePredictor(objective, [node]).posteriors[0]
        noise = rng.standard_normal((DRAW_COUNT // count, len(posterior.mean)))
        weights = posterior.mean + noise @ posterior.inverse_factor
        intercepts, slices = weights[:, 0], posterior.component_slices[-len(model.curves) :]
        for (curve, bound), columns, block in zip(model.curves, slices, blocks, strict=True):
            scaling = curve.get_scaling(node.point.shapes[bound.shapes])
            assert scaling is not None  # the integral excludes shapes outside the domain
            block.append(curve.to_amplitudes(weights[:, columns], intercepts, scaling))
            if curve.constant_amplitudes is not None:  # only the first such curve takes it
                intercepts = np.zeros_like(intercepts)
    return indices, list(map(np.concatenate, blocks))


def _create_node(
    model: CurveModel, samples: PosteriorSamples, index: int, rng: np.random.Generator
) -> Node:
    """Create a node for the Laplace engine, which needs a value of σ_y."""
    node = create_node(samples, index, 1.0)
    if not model.has_closed_form:
        return node
    degrees_of_freedom = GaussianNoise.from_design(model.design, None).degrees_of_freedom
    variance = samples.quadratic_form[index] / rng.chisquare(degrees_of_freedom)
    values = (math.log(model.sigma_y or math.sqrt(variance)),)
    return replace(node, point=replace(node.point, likelihood_values=values))
