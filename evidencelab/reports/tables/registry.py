"""The registry of a run's tables, by public name, in report order."""

from evidencelab.figures.registry_entry import (
    Topic,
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
from evidencelab.reports.tables import (
    checks,
    classification,
    classifiers,
    criteria,
    effects,
    ranking,
    subsets,
)
from evidencelab.reports.tables.columns import build_columns_table
from evidencelab.reports.tables.curves import CURVE_TABLES
from evidencelab.reports.tables.estimates import build_estimates_table
from evidencelab.reports.tables.predictions import FORECAST_TABLE
from evidencelab.reports.tables.sequential import SWITCH_TABLE
from evidencelab.reports.tables.trail import build_trail_table, has_trail
from evidencelab.study.analyses.bic_validity import assess_bic_validity
from evidencelab.study.analyses.classification import has_classes
from evidencelab.study.analyses.classifiers import has_classifiers
from evidencelab.study.analyses.criteria import compute_criteria
from evidencelab.study.analyses.decisions import (
    compute_prediction_distances,
    compute_prior_sensitivity,
)

RANKING, FIT, CHECKS, INPUTS, FURTHER = Topic
_HAS_CACHED_CRITERIA = create_run_cache_check(compute_criteria)
TABLES = create_registry(
    create_run_entry("ranking", ranking.build_ranking_table, "Ranking", RANKING),
    create_run_entry("variants", ranking.build_variants_table, "Every variant", None, has_trail),
    create_run_entry("trail", build_trail_table, "Search trail", None, has_trail),
    create_run_entry("columns", build_columns_table, "Columns used"),
    create_model_entry(
        "hyperparameters", ranking.build_hyperparameters_table, "Hyperparameters", FIT
    ),
    create_model_entry("estimates", build_estimates_table, "Estimates"),
    create_model_entry("coefficients", checks.build_coefficients_table, "Coefficients", FIT),
    create_model_entry(
        "effects", effects.build_effects_table, "Effect of each input", None, has_inputs
    ),
    *CURVE_TABLES,
    FORECAST_TABLE,
    create_model_entry("checks", checks.build_checks_table, "Checks", CHECKS),
    create_model_entry(
        "confusion", classification.build_confusion_table, "Confusion table", CHECKS, has_classes
    ),
    create_run_entry(
        "input_effects",
        effects.build_input_effects_table,
        "Probability of each effect",
        INPUTS,
        has_input_choice,
        has_additive_fit,
    ),
    create_run_entry(
        "input_interactions",
        effects.build_input_interactions_table,
        "Probability of each interaction",
        INPUTS,
        lambda run: len(run.result.setup.inputs) > 1,
        has_additive_fit,
    ),
    create_run_entry(
        "inclusion",
        subsets.build_inclusion_table,
        "Inclusion of each input",
        INPUTS,
        has_several_inputs,
        has_subsets,
    ),
    create_run_entry(
        "subsets",
        subsets.build_subsets_table,
        "Most probable subsets",
        None,
        has_several_inputs,
        has_subsets,
    ),
    create_run_entry(
        "subset_size",
        subsets.build_subset_size_table,
        "Number of inputs",
        None,
        has_several_inputs,
        has_subsets,
    ),
    create_run_entry(
        "averaged_effects",
        subsets.build_averaged_effects_table,
        "Averaged effects",
        INPUTS,
        has_several_inputs,
        has_subsets,
    ),
    create_run_entry(
        "criteria",
        criteria.build_criteria_table,
        "Criteria of probability",
        FURTHER,
        has_several_models,
        _HAS_CACHED_CRITERIA,
    ),
    create_run_entry(
        "prediction_error",
        criteria.build_prediction_error_table,
        "Criteria of prediction",
        FURTHER,
        has_several_models,
        _HAS_CACHED_CRITERIA,
    ),
    create_run_entry(
        "validity",
        criteria.build_validity_table,
        "Validity of BIC",
        FURTHER,
        has_bic,
        create_run_cache_check(assess_bic_validity),
    ),
    create_run_entry(
        "decision",
        criteria.build_decision_table,
        "Choosing a model",
        FURTHER,
        has_several_models,
        lambda run, _: compute_prediction_distances.get_cached(run) is not None,
    ),
    create_run_entry(
        "sensitivity",
        criteria.build_sensitivity_table,
        "Sensitivity to the priors",
        None,
        has_several_models,
        create_run_cache_check(compute_prior_sensitivity),
    ),
    SWITCH_TABLE,
    create_run_entry(
        "classifiers",
        classifiers.build_classifiers_table,
        "Bayes classifiers",
        FURTHER,
        has_classifiers,
    ),
)
