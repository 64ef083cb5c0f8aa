"""The interfaces between an inference engine, its callers and the hyperparameter search."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from evidencelab.arrays import Flags, Floats
from evidencelab.data.design import Design
from evidencelab.inference.numerics.bfgs import LocalMaximum
from evidencelab.inference.prediction import Prediction
from evidencelab.inference.results import (
    Evaluation,
    Hyperparameter,
    Integral,
    LeastSquares,
    Node,
    Optimum,
    PosteriorSamples,
)
from evidencelab.inference.solvers.backends.base import SolverPlan
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.inference.solvers.partial_dependence import Averaging
from evidencelab.models.model import HyperparameterPoint, Model
from evidencelab.models.terms.base import ShapeParameter

type Progress = Callable[[float], None]
"""Receives the completed fraction of a job, and may raise to cancel it."""
type ObjectiveFactory = Callable[[Design], EvidenceObjective]
type SearchRanges = dict[int, tuple[float, float]]
"""The searched log range of each free shape parameter, by its index in `Model.shapes`."""


class InferenceEngine(Protocol):
    """Inference for one model. `engines.select_engine` chooses the implementation."""

    @property
    def model(self) -> Model: ...

    @property
    def solver(self) -> Solver:
        """The linear algebra of the model's features. Its target is Gaussian in either engine."""

    def fit_model(self, progress: Progress | None = None) -> ModelFit:
        """Maximise the evidence. Raises InputError if the model cannot be fitted."""

    def estimate_seconds(self) -> float:
        """Estimate the time of a complete fit from array sizes, without running it.

        Raises InputError if the fit would exceed the available memory.
        """

    def restore_predictor(self, optimum: Optimum, nodes: Sequence[Node] | None = None) -> Predictor:
        """Rebuild the mixture over stored `nodes`, or the plug-in at `optimum` if they are None."""

    def create_objective(self, design: Design) -> EvidenceObjective:
        """Create the log evidence on `design`: the model's design, or a subset of its rows."""


class ModelFit(Protocol):
    """A model at its evidence maximum. The other stages are computed on first access.

    Accessing `secondary_optima` or `integral` may replace `optimum` by a higher maximum.
    """

    optimum: Optimum
    search: Search

    @property
    def solver(self) -> Solver:
        """The linear algebra of the model's features, for BIC and leave-one-out."""

    @property
    def model(self) -> Model: ...

    @property
    def secondary_optima(self) -> list[Optimum]:
        """The other strict maxima, highest first."""

    @property
    def integral(self) -> Integral | None:
        """The integral over the hyperparameters; None if σ_w or σ_y is pinned."""

    @property
    def least_squares(self) -> LeastSquares | str:
        """The maximum-likelihood fit, or the reason that there is none."""

    @property
    def effective_weights(self) -> float:
        """γ, the effective number of weights at `optimum`."""

    @property
    def predictor(self) -> Predictor:
        """The mixture over the nodes of `integral`; the plug-in if `integral` is None."""

    def create_plug_in(self) -> Predictor:
        """Create the predictor that treats the hyperparameters of `optimum` as known."""

    def summarise_optimum(self, optimum: Optimum) -> OptimumSummary:
        """Convert `optimum`, which may be a secondary one, to the user's units."""

    def describe_method(self) -> str:
        """Describe the numerical method at `optimum`, with its error bound if inexact."""


class OptimumSummary(Protocol):
    """The hyperparameters of one optimum, in the user's units."""

    sigma_w: list[Hyperparameter]
    shapes: list[Hyperparameter]
    likelihood_parameters: list[Hyperparameter]
    """The parameters of the observation distribution: σ_y alone for Gaussian noise."""

    def list_hyperparameters(
        self, search_ranges: SearchRanges, samples: PosteriorSamples | None = None
    ) -> tuple[Hyperparameter, ...]:
        """List `sigma_w`, `likelihood_parameters` and `shapes`, with intervals from `samples`."""

    def get_bandwidths(self) -> dict[str, float]:
        """Map input names to bandwidths in the inputs' units; 0 or inf at a limit."""

    def compute_relevance(self) -> dict[str, float]:
        """Map each input that has a separate hyperparameter to its fraction of the signal."""

    def build_notes(self, samples: PosteriorSamples | None = None) -> list[str]:
        """Explain each hyperparameter that is at a limit."""


class Predictor(Protocol):
    """A posterior as a mixture over hyperparameter `nodes`.

    Every `x` is rows × columns of `design`, unstandardised.
    """

    model: Model
    design: Design
    nodes: tuple[Node, ...]

    def predict(self, x: Floats, return_variance: bool = True) -> Prediction:
        """Predict each row. Without `return_variance`, only the point predictions are valid."""

    def predict_averages(
        self, list_averagings: Callable[[], Iterable[Averaging]], return_variance: bool = True
    ) -> Prediction:
        """Predict the partial dependence at the grid points of every averaging, concatenated.

        `list_averagings` is called once per node, so that one averaging is in memory at a time.
        """

    def sample_functions(
        self, x: Floats, draw_count: int, prior: bool = False, seed: int = 0
    ) -> Floats:
        """Draw functions (`draw_count` × rows) from the posterior, or else from the `prior`.

        Prior draws use the fitted hyperparameters, and are centred on the target's mean.
        """

    def create_plan(self, node: Node) -> SolverPlan:
        """Return the backend and the estimated cost of the posterior at `node`."""

    def build_weight_posterior(self, node: Node) -> WeightPosterior:
        """Build the posterior of the weights at `node`. Requires `model.has_weights`."""


class WeightPosterior(Protocol):
    """`weights` (ratios × features) are posterior means, of features centred by `means`."""

    weights: Floats
    means: Floats

    def compute_weight_covariance(self) -> Floats: ...


class Search(Protocol):
    """A hyperparameter search. It maximises on construction; its methods may improve `optimum`."""

    search_ranges: SearchRanges

    @property
    def optimum(self) -> Optimum: ...

    def is_strict(self) -> bool:
        """Return whether the evidence decreases along every coordinate that is not at a bound."""

    def find_secondary_optima(self) -> list[Optimum]:
        """Find the other strict maxima, highest first."""

    def integrate_evidence(self, prior_scale: float = 1.0) -> Integral:
        """Integrate over the hyperparameters, with prior widths multiplied by `prior_scale`."""


class EvidenceObjective[E: Evaluation = Any](Protocol):
    """The log evidence as a function of a position vector, with a prior on that vector.

    A position holds log g for each component whose σ_w is free (`signal_slice`), the logs of the
    free shape parameters (`shape_slice`), then the logs of any likelihood parameters.
    `search.base_objective.BaseObjective` implements the layout and the prior.
    """

    model: Model
    design: Design
    low: Floats
    high: Floats
    signal_slice: slice
    shape_slice: slice
    free_components: Flags
    """For each component of `model`, whether it has a coordinate in `signal_slice`."""
    free_shapes: list[ShapeParameter]
    free_parameters: list[ShapeParameter]
    """One for each coordinate after `signal_slice`: `free_shapes`, then the likelihood's."""
    exclusions: list[Callable[[E], bool]]
    """Predicates of the evaluations that are excluded from the search and the integral."""
    integration_gain: float
    """Added to the log integral, for parameters that `evaluate` maximises analytically."""
    has_constant_cost: bool
    """Whether an evaluation takes the same time at every position."""

    def to_point(self, position: Floats) -> HyperparameterPoint:
        """Return the shape parameters of `position`, pinned ones included."""

    def create_start(self, shapes: Floats) -> Floats:
        """Create an in-bounds position from a log value for each of `model.shapes`."""

    def evaluate(self, position: Floats, with_gradient: bool = False) -> E | None:
        """Like `evaluate_unrestricted`, but also return None if one of `exclusions` holds."""

    def evaluate_positions(self, positions: Floats) -> list[E | None]:
        """`evaluate` each row of `positions`, with None where memory is insufficient."""

    def evaluate_unrestricted(self, position: Floats, with_gradient: bool = False) -> E | None:
        """Compute the log evidence, or None on numerical failure.

        Raises InputError if the computation would exceed the available memory.
        """

    def estimate_seconds(self, point: HyperparameterPoint) -> float:
        """Estimate the time of one evaluation with its gradient; positive if a shape is free."""

    def estimate_draw_seconds(self, point: HyperparameterPoint) -> float:
        """Estimate the time of one evaluation without its gradient; always positive."""

    def compute_log_prior(self, positions: Floats, prior_scale: float = 1.0) -> Floats:
        """Compute the log density of each entry of `positions` (draws × coordinates).

        The coordinates are independent, and `prior_scale` multiplies the widths of their priors.
        """

    def compute_prior_gradient(self, position: Floats, prior_scale: float = 1.0) -> Floats:
        """Compute the gradient of the log prior."""

    def compute_prior_quantiles(self, levels: Floats, prior_scale: float = 1.0) -> Floats:
        """Map `levels` (draws × coordinates) through each coordinate's inverse prior CDF."""

    def compute_step_sizes(self, position: Floats) -> Floats:
        """Compute the length scale of each coordinate, for preconditioning."""

    def compute_coordinate_ranks(self) -> list[int]:
        """Rank the coordinates independently of the order of the input columns."""

    def predict_component_means(self, evaluation: E, z: Floats, component_index: int) -> Floats:
        """Predict one component's posterior mean at the standardised rows `z`."""

    def get_residual_variance(self, evaluation: E) -> float:
        """Return the variance of one row about the fit, in the units of the component means."""

    def build_optimum(self, maximum: LocalMaximum) -> Optimum:
        """Convert `maximum` to a result that records which coordinates are at a bound."""

    def build_samples(self, positions: Floats, evaluations: Sequence[E]) -> PosteriorSamples:
        """Convert equally weighted draws, with one evaluation per row of `positions`."""
