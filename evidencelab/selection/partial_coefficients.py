"""Coefficients of the fixed features in a sum that also has a Gaussian process."""

import math
from copy import replace
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np
from msgspec import UNSET, UnsetType

from evidencelab.arrays import Floats
from evidencelab.inference.gaussian.mixture import Mixture
from evidencelab.models.likelihoods.softmax import Softmax
from evidencelab.models.model import Model
from evidencelab.selection.coefficients import Coefficient, TermTransform
from evidencelab.selection.functionals import WeightFunctionals, predict_functionals

if TYPE_CHECKING:
    from evidencelab.inference.laplace.predictor import LaplacePredictor


def list_fixed_components(model: Model) -> dict[int, int]:
    """Map the index of each component whose weights are coefficients to its number of weights."""
    components = (bound.component for bound in model.components)
    return {
        index: int(component.count_features(()))
        for index, component in enumerate(components)
        if component.has_weights and not component.shapes and not component.is_random_effect
    }


def estimate_partial_coefficients(
    predictor: Mixture | LaplacePredictor, level: float
) -> tuple[Coefficient, ...]:
    """Estimate the coefficients of `list_fixed_components`, with the others integrated out.

    There is no intercept, since a Gaussian process has a constant of its own, and no least-squares
    estimate. Raises `FloatingPointError` as `estimate_coefficients` does.
    """
    model, counts = predictor.model, list_fixed_components(predictor.model)
    terms = TermTransform.from_model(
        model, predictor.nodes[0].point, np.zeros(sum(counts.values())), list(counts)
    )
    blocks = np.split(terms.matrix, list(accumulate(counts.values())), axis=1)
    functionals = WeightFunctionals(dict(zip(counts, blocks, strict=False)), len(terms.terms))
    contrasts: dict[str | UnsetType, Floats | None] = {UNSET: None}
    if not isinstance(predictor, Mixture) and isinstance(predictor.likelihood, Softmax):
        first, *others = predictor.likelihood.contrasts
        levels = model.design.target_levels[1:]
        contrasts = {name: other - first for name, other in zip(levels, others, strict=True)}
    missing = np.full(len(terms.terms), math.nan)
    rows: list[Coefficient] = []
    for target_level, contrast in contrasts.items():
        (posterior,) = predict_functionals(predictor, [functionals], contrast)
        coefficients = terms.create_coefficients(posterior, level, missing, missing)
        rows += (
            replace(row, level=target_level)
            for row, term in zip(coefficients, terms.terms, strict=True)
            if term
        )
    return tuple(rows)
