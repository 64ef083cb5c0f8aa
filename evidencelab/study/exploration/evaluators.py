"""The log evidence at hyperparameter values that the user supplies, for any inference engine."""

import math
from collections.abc import Sequence, Set
from copy import replace
from typing import TYPE_CHECKING, Protocol, cast

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.errors import InputError
from evidencelab.inference.gaussian.engine import GaussianEngine
from evidencelab.inference.protocols import InferenceEngine
from evidencelab.models.model import HyperparameterPoint
from evidencelab.models.terms.curve import CURVE_ENGINE
from evidencelab.study.exploration.coordinates import (
    Coordinates,
    Position,
    Score,
    Values,
    require_explorable_model,
)
from evidencelab.study.exploration.gaussian_evaluator import GaussianEvaluator
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run

if TYPE_CHECKING:
    from evidencelab.inference.curves.evidence.curve_model import CurveModel


class EvidenceEvaluator(Protocol):
    """Every `free` is the subset of "sigma_w" (their common scale) and "sigma_y" to maximise."""

    shares_decompositions: bool
    """Whether positions that differ only in those two scales cost as much as one."""

    def estimate_seconds(self, point: HyperparameterPoint, free: Set[str] = ...) -> float:
        """Estimate the time for one position at `point`, from array sizes."""

    def compute_score(self, position: Position) -> Score:
        """Compute the log evidence. Raises InputError if that fails at `position`."""

    def evaluate_positions(self, positions: Sequence[Position], free: Set[str]) -> Floats:
        """Return 4 × positions: log evidence, penalty, and the log factors of σ_w and of σ_y.

        The log evidence is −inf where it is not computed.
        """


class CurveEvaluator:
    """Restricts `inner` to the curves' domain, and adds the baseline of a missing intercept."""

    def __init__(self, inner: EvidenceEvaluator, model: CurveModel, fit: ModelResult) -> None:
        self.inner, self.model, self.shift = inner, model, 0.0
        self.shares_decompositions = inner.shares_decompositions
        if model.omits_intercept:
            optimum = Position(fit.optimum.point, fit.optimum.log_ratio, fit.optimum.variance)
            self.shift = fit.max_log_evidence - inner.compute_score(optimum).log_evidence

    def estimate_seconds(self, point: HyperparameterPoint, free: Set[str] = frozenset()) -> float:
        return self.inner.estimate_seconds(point, free)

    def compute_score(self, position: Position) -> Score:
        if not self.model.is_defined(position.point):
            raise InputError(
                "The curve is undefined on some row at these values; choose values nearer the "
                "maximum."
            )
        score = self.inner.compute_score(position)
        return replace(score, fit=score.fit + self.shift)

    def evaluate_positions(self, positions: Sequence[Position], free: Set[str]) -> Floats:
        results = np.tile([[-math.inf], [math.inf], [0.0], [0.0]], len(positions))
        indices = [
            i for i, position in enumerate(positions) if self.model.is_defined(position.point)
        ]
        if indices:
            results[:, indices] = self.inner.evaluate_positions(
                [positions[i] for i in indices], free
            )
        results[0] += self.shift
        return results


def create_evaluator(run: Run, model: str | None) -> EvidenceEvaluator:
    fit, engine = require_explorable_model(run, model), run.get_engine(model)
    evaluator = _create_engine_evaluator(engine, fit)
    if engine.model.spec.engine != CURVE_ENGINE:
        return evaluator
    return CurveEvaluator(evaluator, cast("CurveModel", engine.model), fit)


def _create_engine_evaluator(engine: InferenceEngine, fit: ModelResult) -> EvidenceEvaluator:
    if isinstance(engine, GaussianEngine):
        return GaussianEvaluator(engine.solver, fit)
    # Most studies never load the Laplace engine.
    from evidencelab.inference.laplace.engine import LaplaceEngine
    from evidencelab.study.exploration.laplace_evaluator import LaplaceEvaluator

    assert isinstance(engine, LaplaceEngine)
    return LaplaceEvaluator(engine.objective, fit)


def compute_score(run: Run, model: str | None, values: Values) -> Score:
    """Compute the log evidence of `model` at `values`, without optimising."""
    evaluator = create_evaluator(run, model)
    position = Coordinates.from_model(run.get_engine(model).model).to_position(values)
    return evaluator.compute_score(position)
