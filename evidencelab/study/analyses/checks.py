"""Residual diagnostics for one model of a run."""

import msgspec

from evidencelab.inference.gaussian.engine import GaussianEngine
from evidencelab.inference.laplace.predictor import LaplacePredictor
from evidencelab.selection.checks.gaussian_residuals import GaussianResiduals
from evidencelab.selection.checks.quantile_residuals import QuantileResiduals
from evidencelab.selection.checks.registry import CHECKERS, run_checks
from evidencelab.selection.checks.residuals import Residuals
from evidencelab.selection.leave_one_out import linearise_model
from evidencelab.study.run import Run, register_model_analysis


class Check(msgspec.Struct, frozen=True):
    """Outcome of one check. `passed` is None if inapplicable; `rows` are 0-based table rows."""

    name: str = msgspec.field(name="name")
    title: str = msgspec.field(name="title")
    passed: bool | None = msgspec.field(name="passed")
    message: str = msgspec.field(name="message")
    p_value: float | None = msgspec.field(name="p_value")
    rows: tuple[int, ...] = msgspec.field(name="rows")
    input: str | None = msgspec.field(name="input", default=None)
    """The input associated with the failure, if any."""


class ModelChecks(msgspec.Struct, frozen=True):
    """All checks of one model. `rows_simulated` is the size of the simulations' row sample."""

    checks: tuple[Check, ...] = msgspec.field(name="checks")
    rows_simulated: int = msgspec.field(name="rows_simulated")

    @property
    def failed(self) -> tuple[Check, ...]:
        """The failed checks, in descending order of priority."""
        return tuple(check for check in self.checks if check.passed is False)

    @property
    def scores(self) -> dict[str, float | None]:
        return {"failed_checks": len(self.failed)}


@register_model_analysis(key="model_checks")
def run_model_checks(run: Run, spec: str | None = None) -> ModelChecks:
    """Run every registered check on model `spec` (default: the best model)."""
    residuals = compute_residuals(run, spec)
    checks = tuple(
        Check(
            name,
            CHECKERS[name].title,
            None if outcome.failed is None else not outcome.failed,
            outcome.message,
            outcome.p_value,
            tuple(run.study.rows[list(outcome.rows)].tolist()),
            outcome.input,
        )
        for name, outcome in run_checks(residuals).items()
    )
    return ModelChecks(checks, len(residuals.sample_indices))


def compute_residuals(run: Run, spec: str | None) -> Residuals:
    fit, study = run.result.get_model(spec), run.study
    engine = run.get_engine(spec)
    arguments = fit.nodes, study.design, study.rows
    if isinstance(engine, GaussianEngine):
        solver, optimum = linearise_model(engine.solver, fit.optimum)
        return GaussianResiduals(solver.model, optimum, *arguments, solver)
    predictor = get_latent_predictor(run, spec, at_optimum=True)
    return QuantileResiduals(engine.model, fit.optimum, *arguments, predictor)


def get_latent_predictor(run: Run, spec: str | None, at_optimum: bool = False) -> LaplacePredictor:
    """Return the predictor of a model whose evidence has no closed form."""
    predictor = run.get_predictor(spec, at_optimum)
    assert isinstance(predictor, LaplacePredictor)
    return predictor
