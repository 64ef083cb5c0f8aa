"""Selection of the inference engine for a model."""

from collections.abc import Callable

from evidencelab.inference.gaussian.engine import GaussianEngine
from evidencelab.inference.inducing.engine import InducingEngine, uses_inducing_engine
from evidencelab.inference.protocols import InferenceEngine
from evidencelab.models.model import Model


def _create_additive_engine(model: Model) -> InferenceEngine:
    if model.has_closed_form:
        from evidencelab.inference.additive.gaussian_engine import GaussianAdditiveEngine

        return GaussianAdditiveEngine(model)
    from evidencelab.inference.additive.latent_engine import LatentAdditiveEngine

    return LatentAdditiveEngine(model)


def _create_curve_engine(model: Model) -> InferenceEngine:
    from evidencelab.inference.curves.evidence.engine import CurveEngine

    if model.has_closed_form:
        return CurveEngine(model)
    from evidencelab.inference.curves.evidence.latent import LatentCurveEngine

    return LatentCurveEngine(model)


ENGINES: dict[str, Callable[[Model], InferenceEngine]] = {
    "additive": _create_additive_engine,
    "curves": _create_curve_engine,
}
"""The factory of the engine that each `Family.engine` names."""


def select_engine(model: Model) -> InferenceEngine:
    """Return the engine for `model`. It caches factorisations, so keep it for reuse."""
    if model.spec.engine:
        return ENGINES[model.spec.engine](model)
    if model.has_closed_form:
        return InducingEngine(model) if uses_inducing_engine(model) else GaussianEngine(model)
    from evidencelab.inference.laplace.engine import LaplaceEngine  # most studies never load it

    return LaplaceEngine(model)
