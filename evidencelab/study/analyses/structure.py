"""The stored posterior over structures of an `additive` model."""

from evidencelab.errors import InputError
from evidencelab.inference.additive.records import StructureSummary
from evidencelab.inference.solvers.dispatch import Solver
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec
from evidencelab.study.run import Run


def has_structure(run: Run) -> bool:
    return any(model.structure for model in run.result.models)


def get_structure(run: Run, spec: str | None = None) -> StructureSummary:
    """Return the summary of model `spec`, or of the best additive model if `spec` is None.

    Raises InputError if that model does not average over structures.
    """
    models = run.result.models if spec is None else [run.result.get_model(spec)]
    for model in models:
        if model.structure:
            return model.structure
    subject = "This run has no model that averages" if spec is None else f"{spec} does not average"
    raise InputError(f"{subject} over terms; add the candidate additive, and name that.")


def get_likelihood_solver(run: Run, spec: str | None) -> Solver:
    """Return the solver that the maximum-likelihood fit of model `spec` refers to."""
    fit = run.result.get_model(spec)
    if fit.structure and fit.least_squares:
        return Solver(Model(parse_spec(fit.structure.spec), run.study.design))
    return run.get_engine(spec).solver
