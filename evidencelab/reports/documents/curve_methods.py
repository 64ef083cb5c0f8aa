"""The sentences of a report's methods that concern named curves and formulas."""

from evidencelab.models.curves.options import CurveOptions
from evidencelab.models.spec import parse_spec
from evidencelab.models.terms.curve import get_curve_options, is_curve_term
from evidencelab.study.result import Result


def describe_curves(result: Result) -> list[str]:
    """Give each named curve's equation, and say how the parameters are treated."""
    all_options = _list_options(result)
    if not all_options:
        return []
    sentences = []
    for curve in dict.fromkeys(options.curve for options in all_options if options.curve):
        origin = ", where x0 is the origin of the input" if "x0" in curve.formula else ""
        sentences.append(f"The curve {curve.name} has f = {curve.formula}{origin}.")
    sentences.append(
        "A curve's parameters that enter linearly are its weights, and the others are integrated "
        "numerically. A curve alone has no intercept but its own."
    )
    if any(options.by for options in all_options):
        sentences.append("With by=, each level has its own value of every parameter not shared.")
    return sentences


def describe_curve_priors(result: Result) -> list[str]:
    all_options = _list_options(result)
    sentences = []
    if any(options.curve for options in all_options):
        sentences.append(
            "A named curve's non-linear parameters have independent priors that depend only on "
            "the input's values."
        )
    if any(options.text for options in all_options):
        sentences.append(
            "A formula's non-linear parameter has either sign, and a heavy-tailed prior on its log "
            "magnitude, centred on 0 and on ± the log of each input's standard deviation."
        )
    if any(not item.is_pin for options in all_options for item in options.constraints):
        sentences.append("A parameter with a stated range is uniform on that range.")
    return sentences


def _list_options(result: Result) -> list[CurveOptions]:
    terms = (term for model in result.models for term in parse_spec(model.spec).terms)
    return [get_curve_options(term) for term in terms if is_curve_term(term)]
