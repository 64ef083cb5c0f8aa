"""Criteria, BIC validity, Bayes factors and sensitivity analyses of a run."""

import pandas as pd

from evidencelab.selection.criteria import CRITERIA
from evidencelab.structs import to_keyed_dict
from evidencelab.study.analyses import accumulation, bic_validity, criteria, decisions
from evidencelab.study.analyses.bic_validity import BicValidity, get_best_model_with_bic
from evidencelab.study.run import Run


def tabulate_criteria(run: Run, rank_by: str = "log_evidence") -> pd.DataFrame:
    """Return every criterion by spec, sorted by `rank_by`. `notes` explains each NaN."""
    models = criteria.sort_by_criterion(run, rank_by)
    scores = [{name: criteria.get_score(run, model, name) for name in CRITERIA} for model in models]
    frame = pd.DataFrame(
        scores, pd.Index([model.spec for model in models], name="spec"), dtype=float
    )
    missing_reasons = (
        {
            name: criteria.get_missing_reason(run, model, name)
            for name in model_scores
            if model_scores[name] is None
        }
        for model, model_scores in zip(models, scores, strict=True)
    )
    return frame.assign(
        notes=[" ".join(criteria.describe_missing_scores(reasons)) for reasons in missing_reasons]
    )


def assess_bic_validity(run: Run, model: str | None = None) -> BicValidity:
    """Assess BIC's regularity conditions for `model` (default: the best model with a BIC)."""
    return bic_validity.assess_bic_validity(run, model or get_best_model_with_bic(run.result).spec)


def tabulate_bayes_factors(run: Run, against: str | None = None) -> pd.DataFrame:
    """Return each model's Bayes factor over the spec `against` (default: highest evidence)."""
    reference = (
        run.result.get_model(against) if against else decisions.find_best_by_evidence(run.result)
    )
    models = [model for model in run.result.best_variants if model.log_evidence is not None]
    factors = [to_keyed_dict(decisions.compute_bayes_factor(model, reference)) for model in models]
    return pd.DataFrame(factors).set_index("model").rename_axis("spec")


def tabulate_prior_sensitivity(run: Run) -> pd.DataFrame:
    """Return model probabilities, with one column per scale factor of the hyperparameter priors."""
    probabilities = decisions.compute_probabilities_by_scale(run)
    frame = pd.DataFrame(probabilities, pd.Index(decisions.PRIOR_SCALES, name="width"))
    return frame.T.rename_axis("spec")


def tabulate_accumulation(run: Run, order: str = "random") -> pd.DataFrame:
    """Return `gain`, `bic_error` and `probability` for each spec and row count.

    `gain` is the log evidence minus the constant model's. `order` is "random", "table" or "time".
    """
    sizes, paths = accumulation.compute_paths(run, order)
    row_counts = pd.Index(sizes, name="rows")
    frames = {
        spec: pd.DataFrame(to_keyed_dict(path), row_counts, dtype=float)
        for spec, path in paths.items()
    }
    return pd.concat(frames, names=["spec"])
