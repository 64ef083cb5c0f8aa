"""Default candidate models."""

from copy import replace

from evidencelab.data.design import Design
from evidencelab.data.statistics.skew import needs_log_transform
from evidencelab.data.target_type import TargetType
from evidencelab.models.spec import parse_spec
from evidencelab.models.terms.family import Term
from evidencelab.models.terms.polynomial import count_polynomial_features
from evidencelab.study.defaults.groups import add_group_terms

MAX_QUADRATIC_FEATURES = 500
MAX_GP_ROWS = 2_000
"""The limit for a process without inducing rows."""
MAX_RBF_ROWS = 20_000
"""Above this, inducing rows fit better than 50 RBFs, in less time."""
# Without a closed form, every Newton step costs rows × weights², and a softmax multiplies the
# weights by its number of classes minus 1.
MAX_ITERATED_RBF_ROWS = 20_000
MAX_SOFTMAX_WEIGHTS = 150
MIN_RBF_SIZE = 10


def choose_default_models(design: Design) -> tuple[str, ...]:
    """Choose specs by input and row count, with group terms, and log-target variants if skewed."""
    inputs = design.select_inputs(design.default_inputs)
    is_continuous = design.target_type is TargetType.CONTINUOUS
    if design.groups and not inputs.inputs:
        specs = ["constant"]
    elif len(design.target_levels) > 2:
        specs = list(_choose_softmax_models(inputs))
    elif len(inputs.inputs) == 1:
        specs = ["constant", "linear", "poly:2", "poly:3", "rbf:10", "rbf:30", "gp"]
    else:
        quadratic_feature_count = count_polynomial_features(inputs, 2)
        quadratic_specs = ["poly:2"] if quadratic_feature_count <= MAX_QUADRATIC_FEATURES else []
        flexible_spec = "gp" if _is_gp_affordable(design) else "rbf:200"
        specs = ["constant", "linear", *quadratic_specs, "rbf:50", flexible_spec]
        if _has_scalable_gp(design) and design.row_count > MAX_RBF_ROWS:
            specs.remove("rbf:50")
        is_iterated = not is_continuous or design.censoring is not None
        if is_iterated and design.row_count > MAX_ITERATED_RBF_ROWS:
            specs.pop()
    specs = list(add_group_terms(design, specs))
    if is_continuous and not design.raw and design.noise is None and needs_log_transform(design.y):
        specs += [str(replace(parse_spec(spec), log_target=True)) for spec in specs]
    return tuple(specs)


def drop_redundant_models(design: Design, specs: tuple[str, ...]) -> tuple[str, ...]:
    """Drop the flexible models that only imitate another candidate on this table.

    With a basis for every row or cell, RBFs imitate `gp`; on a lone category, all imitate `linear`.
    """
    inputs = design.select_inputs(design.default_inputs).inputs
    has_numbers = any(not item.levels for item in inputs)

    def is_redundant(term: Term) -> bool:
        if term.family == "rbf":
            return not has_numbers or (term.size or 0) >= design.row_count
        return term.family in ("poly", "gp") and len(inputs) == 1 and not has_numbers

    return tuple(spec for spec in specs if not is_redundant(parse_spec(spec).terms[0]))


def choose_optional_models(design: Design) -> tuple[str, ...]:
    """Choose further specs that suit `design`, mostly slower, which the GUI lists unchecked."""
    is_small = _is_gp_affordable(design)
    poisson = ["linear:likelihood=poisson"] * (design.target_type is TargetType.COUNT)
    if len(design.default_inputs) > 1:
        return (*poisson, "linear:ard", "rbf:50,ard", *(["gp:ard"] * is_small))
    is_curve = design.select_inputs(design.default_inputs).is_curve
    return (*poisson, *(["gp:matern52"] * is_small), *(["gp+gp:periodic"] * is_curve))


def _choose_softmax_models(design: Design) -> tuple[str, ...]:
    feature_limit = MAX_SOFTMAX_WEIGHTS // (len(design.target_levels) - 1)
    if len(design.inputs) == 1:
        # On one input, a Gaussian process needs about as many features as 30 RBFs.
        feature_counts = {"poly:2": 2, "poly:3": 3, "rbf:10": 10, "rbf:30": 30, "gp": 30}
    else:
        rbf_size = max(min(feature_limit // 5 * 5, 50), MIN_RBF_SIZE)
        feature_counts = {
            "poly:2": count_polynomial_features(design, 2),
            f"rbf:{rbf_size}": rbf_size,
        }
    specs = [
        spec for spec, feature_count in feature_counts.items() if feature_count <= feature_limit
    ]
    has_gp = len(design.inputs) > 1 and _is_gp_affordable(design)
    return ("constant", "linear", *specs, *["gp"] * has_gp)


def _is_gp_affordable(design: Design) -> bool:
    latent_count = max(len(design.target_levels) - 1, 1)
    return design.row_count * latent_count**2 <= MAX_GP_ROWS or _has_scalable_gp(design)


def _has_scalable_gp(design: Design) -> bool:
    is_gaussian = design.target_type is TargetType.CONTINUOUS and design.censoring is None
    return is_gaussian and not design.raw and design.revision > 1
