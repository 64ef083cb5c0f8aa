"""A model at given hyperparameters, as a latent linear model with Gaussian priors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from msgspec import UNSET

from evidencelab.arrays import Floats, Integers
from evidencelab.data.design import Design
from evidencelab.errors import InputError
from evidencelab.inference.laplace.basis import MAX_RANK, ComponentBasis, FeatureMap, build_basis
from evidencelab.inference.laplace.newton import LatentFeatures, LatentProblem
from evidencelab.models.likelihoods.base import ParameterValues
from evidencelab.models.model import BoundComponent, HyperparameterPoint, Model

TRUNCATION_TOLERANCE = 0.02
"""The estimated change in log evidence that leaving out the last features of a kernel may cause."""
CHEAP_RANK, COSTLY_TOLERANCE_FACTOR = 128, 8.0
"""Features beyond this rank are added only until the tolerance times this factor is met."""
MAX_SINGLE_SENSITIVITY = 3e5
"""Up to this total of prior variance times information, single precision errs by under 0.02."""
OMITTED_INTERCEPT_PRECISION = 1e24
"""Times 1/v, this holds the intercept of a curve that has none at 0, and costs no evidence."""
MAX_WEIGHTS = 5_000
BASIS_CACHE_CELLS = 2e7


@dataclass(frozen=True, eq=False)
class LatentSystem:
    """Each mean's weights are the intercept, then those of each component's basis in turn."""

    problem: LatentProblem
    bases: Sequence[ComponentBasis]
    component_slices: Sequence[slice]
    point: HyperparameterPoint
    log_ratio: float
    variance: float
    truncation_error: float

    def get_weight_indices(self, component_index: int) -> Integers:
        """Return the indices of one component's weights, in every mean."""
        rows = self.component_slices[component_index]
        means = self.problem.features.slices[: self.problem.likelihood.mean_count]
        return np.concatenate([np.arange(rows.start, rows.stop) + mean.start for mean in means])

    def create_feature_maps(self) -> list[FeatureMap]:
        pairs = zip(self.bases, self.component_slices, strict=True)
        return [basis.create_feature_map(rows.stop - rows.start) for basis, rows in pairs]


class SystemBuilder:
    """Builds the systems of `model` on the rows of `design`, reusing recent bases."""

    def __init__(self, model: Model, design: Design) -> None:
        self.model, self.design = model, design
        self.likelihood = likelihood = model.build_likelihood(design)
        self.truncation_tolerance = TRUNCATION_TOLERANCE
        self._bases: dict[tuple[int, tuple[float, ...]], ComponentBasis] = {}
        self._stacked: tuple[object, LatentFeatures] | None = None
        self._auxiliary = [
            likelihood.compute_auxiliary_features(design.z)
            for _ in range(likelihood.latent_count - likelihood.mean_count)
        ]
        self._unit_information: float | None = None

    def build_from_signals(
        self, shapes: Sequence[float], log_signals: Floats, values: ParameterValues
    ) -> LatentSystem:
        """`log_signals` has log g for each component whose σ_w is not pinned."""
        variance, signals = self.likelihood.get_reference_variance(values), iter(log_signals)
        log_ratios = [
            math.log(bound.sigma_w**2 / variance)
            if bound.sigma_w
            else next(signals) + math.log(self.design.row_count / basis.trace)
            for bound, basis in zip(self.model.components, self._get_bases(shapes), strict=True)
        ]
        log_ratio = float(max(log_ratios, default=0.0))
        offsets = (
            tuple(float(ratio - log_ratio) for ratio in log_ratios) if len(log_ratios) > 1 else ()
        )
        point = HyperparameterPoint(tuple(shapes), offsets, tuple(values) or UNSET)
        return self.build_at_point(point, log_ratio)

    def build_at_point(self, point: HyperparameterPoint, log_ratio: float) -> LatentSystem:
        """`log_ratio` is log σ_w²/v, to which `point` adds each component's offset.

        Raises InputError if there are too many weights.
        """
        likelihood, values = self.likelihood, point.likelihood_values or ()
        bases, variance = self._get_bases(point.shapes), likelihood.get_reference_variance(values)
        offsets = point.log_variance_ratios or (0.0,) * len(bases)
        prior_variances = variance * np.exp(np.add(offsets, log_ratio))
        sensitivities = (
            prior_variances * self.estimate_information(values) * [b.trace for b in bases]
        )
        ranks = [
            _select_rank(basis, self.truncation_tolerance / sensitivity)
            for basis, sensitivity in zip(bases, sensitivities, strict=True)
        ]
        self._check_weight_count(sum(ranks))
        allows_single = bool(sensitivities.sum() < MAX_SINGLE_SENSITIVITY)
        key = point.shapes, ranks, allows_single
        if self._stacked is None or self._stacked[0] != key:
            matrices = [basis.get_features(rank) for basis, rank in zip(bases, ranks, strict=True)]
            stacked = np.vstack([np.ones(self.design.row_count), *matrices])
            self._stacked = (
                key,
                LatentFeatures(
                    [*[stacked] * likelihood.mean_count, *self._auxiliary], allows_single
                ),
            )
        intercept_precision = OMITTED_INTERCEPT_PRECISION / variance if self.design.raw else 0.0
        precisions = np.tile(
            np.append(intercept_precision, np.repeat(1 / prior_variances, ranks)),
            likelihood.mean_count,
        )
        for features in self._auxiliary:
            precisions = np.append(precisions, np.full(len(features), math.exp(-values[-1])))
        errors = [
            basis.get_truncation_error(rank) for basis, rank in zip(bases, ranks, strict=True)
        ]
        return LatentSystem(
            problem=LatentProblem(likelihood, values, self._stacked[1], precisions),
            bases=bases,
            component_slices=[slice(*pair) for pair in pairwise(accumulate(ranks, initial=1))],
            point=point,
            log_ratio=log_ratio,
            variance=variance,
            truncation_error=float(sensitivities @ errors),
        )

    def estimate_information(self, values: ParameterValues) -> float:
        """Estimate the information in one row about its latent value."""
        likelihood = self.likelihood
        if self._unit_information is None:
            starts = [parameter.start for parameter in likelihood.parameters]
            information = likelihood.compute_information(likelihood.estimate_latent(), starts)[0, 0]
            self._unit_information = information.mean() * likelihood.get_reference_variance(starts)
        return self._unit_information / likelihood.get_reference_variance(values)

    def estimate_seconds(self, point: HyperparameterPoint) -> float:
        """Estimate the time to find one mode, from sizes alone."""
        likelihood, row_count = self.likelihood, self.design.row_count
        rank = sum(self._estimate_rank(bound, point) for bound in self.model.components)
        size = (1 + rank) * likelihood.mean_count + sum(map(len, self._auxiliary))
        step = 8e-5 + row_count * (4e-8 * likelihood.latent_count + size * (2e-9 + 3e-11 * size))
        feature_count = sum(
            bound.component.count_features(point.shapes[bound.shapes])
            for bound in self.model.components
            if bound.component.has_weights and bound.component.shapes
        )
        basis_seconds = 1e-8 * row_count * feature_count
        return basis_seconds + (step + 1.5e-11 * size**3) * (5 if likelihood.is_log_concave else 10)

    def check_size(self) -> None:
        """Raise InputError if the model has too many weights at the prior's centre."""
        point = self.model.get_prior_centre()
        components = [bound for bound in self.model.components if bound.component.has_weights]
        self._check_weight_count(sum(self._estimate_rank(bound, point) for bound in components))

    def _estimate_rank(self, bound: BoundComponent, point: HyperparameterPoint) -> float:
        component, values = bound.component, point.shapes[bound.shapes]
        rank = component.count_features(values)
        if not component.has_weights and not component.design.is_curve:
            lengths = [values[index] for index, _ in component.compute_bandwidths(values).values()]
            log_rank = math.log(6) + np.log1p(2.5 * np.exp(np.negative(lengths))).sum()
            rank = math.exp(min(log_rank, 20))
        elif rank == math.inf:
            rank = 40 + 40 * math.exp(-values[0])
        is_explicit = component.has_weights and rank <= self.design.row_count
        return rank if is_explicit else min(rank, self.design.row_count, MAX_RANK)

    def _check_weight_count(self, feature_count: float) -> None:
        if (weight_count := feature_count * self.likelihood.mean_count) > MAX_WEIGHTS:
            raise InputError(
                f"{self.model.spec} needs {weight_count:,.0f} weights with this likelihood, over "
                f"the limit of {MAX_WEIGHTS:,}; use fewer bases, inputs or levels."
            )

    def _get_bases(self, shapes: Sequence[float]) -> list[ComponentBasis]:
        bases = []
        for index, bound in enumerate(self.model.components):
            key = index, tuple(shapes[bound.shapes])
            basis = self._bases.pop(key, None)
            self._bases[key] = basis or build_basis(
                bound.component, self.design.z[:, bound.columns], key[1], not self.design.raw
            )
            bases.append(self._bases[key])
        while len(self._bases) > len(bases) and (
            len(self._bases) > 16 + len(bases)
            or sum(basis.cell_count for basis in self._bases.values()) > BASIS_CACHE_CELLS
        ):
            del self._bases[next(iter(self._bases))]
        return bases


def _select_rank(basis: ComponentBasis, tolerance: float) -> int:
    rank = basis.select_rank(COSTLY_TOLERANCE_FACTOR * tolerance)
    return rank if rank >= CHEAP_RANK else min(basis.select_rank(tolerance), CHEAP_RANK)
