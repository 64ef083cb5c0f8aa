"""The `ModelFit` of `additive`: the parts that do not depend on the likelihood."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from evidencelab.arrays import Floats, Integers
from evidencelab.errors import InputError
from evidencelab.formatting import format_number
from evidencelab.inference.additive.posterior import StructurePosterior
from evidencelab.inference.additive.prior import LOG_SIGNAL_GRID, StructurePrior, create_point
from evidencelab.inference.additive.records import StructureSummary
from evidencelab.inference.additive.schedule import count_sweeps
from evidencelab.inference.additive.summary import (
    MIN_BILINEAR_FRACTION,
    AdditiveSummary,
    build_structure_spec,
    summarise_structures,
)
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.progress import create_step_callback
from evidencelab.inference.protocols import (
    InferenceEngine,
    Predictor,
    Progress,
    Search,
    SearchRanges,
)
from evidencelab.inference.results import (
    Hyperparameter,
    Integral,
    LeastSquares,
    Node,
    Optimum,
    PosteriorSamples,
)
from evidencelab.inference.search.likelihood_search import NoMaximumLikelihoodError
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import Model
from evidencelab.models.spec import Spec
from evidencelab.models.terms.additive_basis import AdditiveBasis, TermKind, get_basis

LARGE_PROBABILITY_ERROR = 0.08
THOROUGH_SWEEPS = 3000
PENALISED_REASON = (
    "its most probable structure has curves or random effects, whose weights are penalised"
)
CAP_NOTE = (
    "A term's signal-to-noise ratio is at the cap of 9e6, so additive understates the evidence "
    "of this nearly exact fit; fit its most probable structure as a model of its own."
)


class AdditiveFit(ABC):
    """It is also its own `Search`. `optimum` is the most probable structure, at its best g."""

    node_count: int
    expected_extra_steps = 0

    def __init__(self, engine: InferenceEngine, progress: Progress | None = None) -> None:
        self.engine, self.model = engine, engine.model
        self.search: Search = self
        self.basis: AdditiveBasis = get_basis(self.model.components[0].component)
        self.search_ranges: SearchRanges = {}
        self.secondary_optima: list[Optimum] = []
        step_count = count_sweeps(self.model) + 12 + self.expected_extra_steps
        self.on_step: Callable[[], None] = (
            create_step_callback(progress, step_count) if progress else lambda: None
        )
        with limit_blas_threads():
            self.posterior = self.sample_posterior(self._create_prior(1.0))
            self.optimum = self.build_optimum()
            self.solver = engine.solver
            if not self._has_penalised_weights():  # BIC is that of the most probable structure
                self.solver = Solver(Model(self.structure_spec, self.model.study_design))

    @abstractmethod
    def sample_posterior(self, prior: StructurePrior) -> StructurePosterior: ...

    @abstractmethod
    def build_optimum(self) -> Optimum: ...

    @abstractmethod
    def compute_term_variances(
        self, state: Integers, values: Sequence[float] | Floats
    ) -> tuple[Floats, Floats, float]:
        """Return the variance over the rows of each block, of its straight part and of noise."""

    @abstractmethod
    def maximise_likelihood(self, solver: Solver) -> LeastSquares: ...

    @abstractmethod
    def list_likelihood_parameters(self) -> tuple[list[Hyperparameter], Floats]:
        """Return the parameters at `optimum`, and the log of the unit that each is divided by."""

    @abstractmethod
    def sample_likelihood_values(self, posterior: StructurePosterior) -> Floats:
        """Draw the log likelihood parameters (draws × parameters)."""

    @property
    @abstractmethod
    def effective_weights(self) -> float: ...

    def is_strict(self) -> bool:
        return True

    def find_secondary_optima(self) -> list[Optimum]:
        return []

    def integrate_evidence(self, prior_scale: float = 1.0) -> Integral:
        posterior = self.posterior
        if prior_scale != 1:
            posterior = self.sample_posterior(self._create_prior(prior_scale))
        points = Counter(
            create_point(posterior.states[index], posterior.likelihood_values[index])
            for index in posterior.select_balanced_draws(self.node_count)
        )
        nodes = (Node(point, (0.0,), (count / self.node_count,)) for point, count in points.items())
        values = self.sample_likelihood_values(posterior)
        empty = np.empty((len(values), 0))
        samples = PosteriorSamples(empty, empty, empty, likelihood_values=values)
        return Integral(posterior.log_evidence, posterior.standard_error, tuple(nodes), samples)

    @cached_property
    def integral(self) -> Integral:
        with limit_blas_threads():
            return self.integrate_evidence()

    @cached_property
    def predictor(self) -> Predictor:
        return self.engine.restore_predictor(self.optimum, self.integral.nodes)

    def create_plug_in(self) -> Predictor:
        return self.engine.restore_predictor(self.optimum)

    @cached_property
    def structure_spec(self) -> Spec:
        """The most probable structure as an ordinary model."""
        posterior, blocks = self.posterior, self.basis.blocks
        totals, straight, _ = self.compute_term_variances(
            posterior.best_state, posterior.best_values
        )
        present = np.flatnonzero(posterior.best_state).tolist()
        curved = [blocks[i] for i in present if straight[i] < MIN_BILINEAR_FRACTION * totals[i]]
        return build_structure_spec(
            self.model.spec, self.basis, [blocks[index] for index in present], curved
        )

    @cached_property
    def structure(self) -> StructureSummary:
        posterior, shares = self.posterior, np.zeros(len(self.basis.blocks))
        with limit_blas_threads():
            for index, count in Counter(posterior.resample_draws(self.node_count).tolist()).items():
                variances, _, noise = self.compute_term_variances(
                    posterior.states[index], posterior.likelihood_values[index]
                )
                shares += count / self.node_count * variances / (variances.sum() + noise)
            return summarise_structures(self.basis, posterior, shares, self.structure_spec)

    @cached_property
    def least_squares(self) -> LeastSquares | str:
        if self._has_penalised_weights():
            return PENALISED_REASON
        try:
            with limit_blas_threads():
                return self.maximise_likelihood(self.solver)
        except NoMaximumLikelihoodError as reason:
            return str(reason)

    def summarise_optimum(self, optimum: Optimum) -> AdditiveSummary:
        notes = [f"Its most probable structure is {self.structure_spec}."]
        if max(optimum.point.shapes) == LOG_SIGNAL_GRID[-1]:
            notes.append(CAP_NOTE)
        if (error := self.structure.probability_error) > LARGE_PROBABILITY_ERROR:
            notes.append(
                "Some terms' probabilities have a sampling error of "
                f"{format_number(error, 1)} or more; additive:sweeps={THOROUGH_SWEEPS} reduces it."
            )
        if omitted_count := self.basis.omitted_pair_count:
            kept_count = sum(block.kind is TermKind.INTERACTION for block in self.basis.blocks)
            notes.append(
                f"Interactions are considered for the {kept_count:,} most promising pairs of "
                f"inputs, and taken as absent for the other {omitted_count:,}."
            )
        return AdditiveSummary(*self.list_likelihood_parameters(), notes)

    def describe_method(self) -> str:
        return (
            f"{len(self.posterior.chain.states):,} Gibbs sweeps over {len(self.basis.blocks):,} "
            "candidate terms, with bridge sampling for the evidence"
        )

    def build_parameter(
        self, name: str, symbol: str, log_value: float, is_scale: bool, is_pinned: bool
    ) -> Hyperparameter:
        """Convert a log likelihood parameter to the user's units."""
        is_logged = is_scale and self.model.spec.log_target
        setting = math.exp(log_value) / (self.model.unit if is_scale else 1.0)
        return Hyperparameter(name, symbol, setting, "log units" * is_logged, pinned=is_pinned)

    def _has_penalised_weights(self) -> bool:
        return any(leaf.family in ("smooth", "group") for leaf in self.structure_spec.leaves)

    def _create_prior(self, prior_scale: float) -> StructurePrior:
        kinds = [block.kind for block in self.basis.blocks]
        return StructurePrior(kinds, self.basis.omitted_pair_count, prior_scale)


def validate_model(model: Model) -> None:
    """Raise InputError if `model` pins σ_y, which would leave no average over structures."""
    if model.spec.sigma_y is not None:
        raise InputError(
            "additive integrates over σ_y, so it cannot pin it; leave out sigma_y, "
            "or set the study's known noise."
        )


def estimate_sampling_seconds(model: Model, latent_count: int = 1) -> float:
    """Estimate the time of one Gram matrix and one chain, from array sizes."""
    basis = get_basis(model.components[0].component)
    size, block_count = basis.feature_count * latent_count, len(basis.blocks)
    gram_seconds = model.design.row_count * size * (1e-8 + 3e-11 * size)
    cubed_sizes = sum((latent_count * (s.stop - s.start)) ** 3 for s in basis.slices)
    return gram_seconds + count_sweeps(model) * (6e-5 * block_count + 1e-9 * cubed_sizes)
