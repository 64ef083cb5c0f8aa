"""The sentences of a report's methods that concern the automatic search."""

from evidencelab.formatting import format_count, format_list
from evidencelab.models.spec import parse_spec
from evidencelab.models.terms.curve import is_curve_term
from evidencelab.study.result import Result


def describe_search(result: Result) -> list[str]:
    """Say what the search tried, and how its variants share the prior; empty if none ran."""
    if not result.settings.variants:
        return []
    specs = [parse_spec(model.spec) for model in result.models]
    leaves = [leaf for spec in specs for leaf in spec.leaves]
    was_tried = {
        "logged inputs": any(spec.log_offsets for spec in specs),
        "a logged target": any(spec.log_target for spec in specs),
        "other likelihoods": any(spec.likelihood for spec in specs),
        "additive structures": any(leaf.family == "additive" for leaf in leaves),
        "group terms": any(leaf.family == "group" for leaf in leaves),
        "a bandwidth for each input": any(leaf.ard for leaf in leaves),
        "seasonal terms": any(leaf.variant == "periodic" for leaf in leaves),
        "autocorrelation": any(leaf.variant == "matern12" for leaf in leaves),
        "named curves": any(map(is_curve_term, leaves)),
    }
    tried = format_list([name for name in was_tried if was_tried[name]], len(was_tried))
    return [
        "Models were chosen by an automatic search, which fitted a fixed list of candidates and "
        "then proposed variants and new candidates from the data and from failed checks.",
        f"It fitted {format_count(len(specs), 'model')} of "
        f"{format_count(len(result.candidates), 'candidate')}"
        + (f", including {tried}." if tried else "."),
        "A candidate's variants share its prior probability, counting those that were not fitted, "
        "and the named curves together have the prior of one candidate.",
        "A candidate's probability is the sum over its variants, and its other numbers are those "
        "of its best variant.",
        "The intervals are conditional on the model, and do not allow for its having been chosen.",
    ]
