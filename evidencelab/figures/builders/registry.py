"""The registry of a run's figures, by public name, in report order."""

from evidencelab.figures.builders import (
    checks,
    classification,
    classifiers,
    effects,
    evidence,
    fit,
    groups,
    parts,
    structure,
    subsets,
)
from evidencelab.figures.builders.comparison import ranking, reliability
from evidencelab.figures.builders.comparison.sequential import SWITCH_FIGURE
from evidencelab.figures.builders.curves import CURVE_FIGURE
from evidencelab.figures.builders.forecast import FORECAST_FIGURE
from evidencelab.figures.registry_entry import (
    Topic,
    create_cache_check,
    create_model_entry,
    create_registry,
    create_run_cache_check,
    create_run_entry,
    has_additive_fit,
    has_bic,
    has_input_choice,
    has_inputs,
    has_several_inputs,
    has_several_models,
    has_subsets,
)
from evidencelab.models.spec import parse_spec
from evidencelab.study.analyses.accumulation import compute_accumulation
from evidencelab.study.analyses.bic_validity import assess_bic_validity
from evidencelab.study.analyses.classification import has_classes, has_counts
from evidencelab.study.analyses.classifiers import has_classifiers
from evidencelab.study.analyses.criteria import compute_criteria
from evidencelab.study.analyses.decisions import compute_prior_sensitivity
from evidencelab.study.exploration.evidence_grids import (
    choose_default_axes,
    choose_default_index,
    compute_evidence_profile,
    compute_evidence_surface,
)
from evidencelab.study.exploration.noise import has_varying_noise
from evidencelab.study.exploration.size_sweep import choose_default_family, compute_size_sweep
from evidencelab.study.run import Run


def _has_two_numeric_inputs(run: Run) -> bool:
    return sum(not column.levels for column in run.result.setup.inputs) > 1


def _has_input_pair(run: Run) -> bool:
    inputs = run.result.setup.inputs
    return has_several_inputs(run) and sum(not column.is_group for column in inputs) > 1


def _has_additive_model(run: Run) -> bool:
    return any(len(parse_spec(model.spec).terms) > 1 for model in run.result.models)


def _has_noise_curve(run: Run) -> bool:
    return any(map(has_varying_noise, run.result.models))


def _has_cached_profiles(run: Run, spec: str) -> bool:
    indices = evidence.select_profile_indices(run.result.get_model(spec))
    return all(compute_evidence_profile.get_cached(run, spec, index) for index in indices)


def _has_cached_surface(run: Run, spec: str) -> bool:
    axes = choose_default_axes(run.result.get_model(spec))
    return bool(axes and compute_evidence_surface.get_cached(run, spec, *axes, False))


def _has_cached_split(run: Run, spec: str) -> bool:
    index = choose_default_index(run.result.get_model(spec))
    return index is not None and bool(compute_evidence_profile.get_cached(run, spec, index, True))


def _has_cached_sweep(run: Run, spec: str) -> bool:
    return bool(
        compute_size_sweep.get_cached(run, spec, choose_default_family(run.result.get_model(spec)))
    )


RANKING, FIT, CHECKS, INPUTS, FURTHER = Topic
FIGURES = create_registry(
    create_run_entry("ranking", ranking.build_ranking_figure, "Model probabilities", RANKING),
    create_run_entry(
        "scores", ranking.build_scores_figure, "Evidence beside BIC", RANKING, has_several_models
    ),
    create_model_entry("fit", fit.build_fit_figure, "Fit", FIT),
    create_model_entry(
        "levels", groups.build_levels_figure, "Fit for each level", FIT, groups.has_group_model
    ),
    create_model_entry(
        "group_effects",
        groups.build_group_effects_figure,
        "Group effects",
        FIT,
        groups.has_group_model,
    ),
    CURVE_FIGURE,
    FORECAST_FIGURE,
    create_model_entry("observed", fit.build_observed_figure, "Observed against predicted"),
    create_model_entry(
        "effects", effects.build_effects_figure, "Effect of each input", FIT, has_several_inputs
    ),
    create_model_entry(
        "response",
        effects.build_response_figure,
        "Response surface",
        FIT,
        _has_two_numeric_inputs,
        is_reported=has_classes,
    ),
    create_model_entry(
        "interaction", structure.build_interaction_figure, "Interaction", None, _has_input_pair
    ),
    create_model_entry("noise", effects.build_noise_figure, "Fitted noise", FIT, _has_noise_curve),
    create_model_entry(
        "parts", parts.build_parts_figure, "Parts of a sum", FIT, _has_additive_model
    ),
    create_model_entry(
        "relevance",
        effects.build_relevance_figure,
        "Range of each effect",
        None,
        has_several_inputs,
    ),
    create_model_entry("coefficients", checks.build_coefficients_figure, "Coefficients"),
    create_model_entry("residuals", checks.build_residuals_figure, "Residuals", CHECKS),
    create_model_entry("qq", checks.build_qq_figure, "Normal quantiles of the residuals", CHECKS),
    create_model_entry(
        "calibration", classification.build_calibration_figure, "Calibration", CHECKS, has_classes
    ),
    create_model_entry("roc", classification.build_roc_figure, "ROC curve", CHECKS, has_classes),
    create_model_entry(
        "rootogram", classification.build_rootogram_figure, "Rootogram", CHECKS, has_counts
    ),
    create_run_entry(
        "input_effects",
        structure.build_input_effects_figure,
        "Which inputs matter",
        INPUTS,
        has_input_choice,
        has_additive_fit,
    ),
    create_run_entry(
        "input_interactions",
        structure.build_input_interactions_figure,
        "Probable interactions",
        INPUTS,
        _has_input_pair,
        has_additive_fit,
    ),
    create_run_entry(
        "inclusion",
        subsets.build_inclusion_figure,
        "Inclusion of each input",
        INPUTS,
        has_several_inputs,
        has_subsets,
    ),
    create_run_entry(
        "subsets",
        subsets.build_subsets_figure,
        "Most probable subsets",
        INPUTS,
        has_several_inputs,
        has_subsets,
    ),
    create_run_entry(
        "subset_size",
        subsets.build_subset_size_figure,
        "Number of inputs",
        None,
        has_several_inputs,
        has_subsets,
    ),
    create_run_entry(
        "averaged_effects",
        subsets.build_averaged_effects_figure,
        "Effects averaged over subsets",
        None,
        has_several_inputs,
        has_subsets,
    ),
    create_run_entry(
        "criterion",
        ranking.build_criterion_figure,
        "Leave-one-out ranking",
        None,
        has_several_models,
        create_run_cache_check(compute_criteria),
    ),
    create_model_entry(
        "profiles",
        evidence.build_profiles_figure,
        "Evidence profiles",
        FURTHER,
        has_inputs,
        _has_cached_profiles,
    ),
    create_model_entry(
        "surface",
        evidence.build_surface_figure,
        "Evidence map",
        FURTHER,
        has_inputs,
        _has_cached_surface,
    ),
    create_model_entry(
        "split",
        evidence.build_split_figure,
        "Fit and complexity",
        None,
        has_inputs,
        _has_cached_split,
    ),
    create_model_entry(
        "sweep",
        evidence.build_sweep_figure,
        "Evidence by model size",
        FURTHER,
        has_inputs,
        _has_cached_sweep,
    ),
    create_model_entry(
        "eigenvalues",
        reliability.build_eigenvalues_figure,
        "Eigenvalues behind BIC",
        None,
        has_bic,
        create_cache_check(assess_bic_validity),
    ),
    create_run_entry(
        "bic_error",
        reliability.build_bic_error_figure,
        "BIC's error",
        FURTHER,
        has_several_models,
        create_run_cache_check(compute_accumulation),
    ),
    create_run_entry(
        "accumulation",
        reliability.build_accumulation_figure,
        "Evidence as rows accumulate",
        FURTHER,
        has_several_models,
        create_run_cache_check(compute_accumulation),
    ),
    SWITCH_FIGURE,
    create_run_entry(
        "sensitivity",
        reliability.build_sensitivity_figure,
        "Sensitivity to the priors",
        FURTHER,
        has_several_models,
        create_run_cache_check(compute_prior_sensitivity),
    ),
    create_run_entry(
        "classifiers",
        classifiers.build_classifiers_figure,
        "Bayes classifiers",
        FURTHER,
        has_classifiers,
    ),
)
