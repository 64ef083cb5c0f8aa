"""The stages that try other scales and forms, under the default likelihood."""

from collections.abc import Iterator
from copy import replace

from evidencelab.study.search.curve_forms import CURVES, screen_curves
from evidencelab.study.search.forms import LINEAR, Form
from evidencelab.study.search.scales import select_linearising_inputs, select_skewed_inputs
from evidencelab.study.search.space import Options, Point
from evidencelab.study.search.state import MARGIN, Proposal, SearchState, Trial, select_proposals
from evidencelab.study.search.time_series import TIME_SERIES

LINEAR_MARGIN, LINEAR_MARGIN_PER_ROW = 2.0, 0.01
"""A line is adequate within either; the second is 1% in the residuals' standard deviation."""
SCALE_UNCERTAINTY = 0.5
"""The part of a logarithm's gain in one form by which it may differ in another."""
MAX_LOSS_PER_ROW = 0.5
"""A target scale that loses this much in one form is not tried in another."""
MAX_CURVES = 3
MAX_BUDGET_FRACTION = 1 / 3


def propose_scales(state: SearchState) -> Iterator[Proposal]:
    """Try the logarithms in the linear model, where they cost least."""
    design, space = state.design, state.space
    parent = state.find_leader(lambda point: point.form.candidate == LINEAR) or state.leader
    skewed = select_skewed_inputs(design, space.loggable)
    for log_target in space.target_scales:
        for offsets in (select_linearising_inputs(design, space.loggable, log_target), skewed, ()):
            options = Options(offsets, log_target)
            yield Proposal(space.create_point(parent.point.form, options), parent)


def propose_candidates(state: SearchState) -> Iterator[Proposal]:
    """Try the candidates that the first stage lacks, and its own, on the best scales so far."""
    options = _get_best_scales(state)
    for form in state.space.forms:
        if not (form.parent or form.candidate == CURVES or state.has_tried(form.candidate)):
            yield Proposal(state.space.create_point(form, options), state.leader)
    predictions = []
    for parent in state.list_form_leaders():
        gain = _estimate_scale_gain(state, parent.point.options, options)
        point = state.space.create_point(parent.point.form, options)
        score = parent.score + gain + SCALE_UNCERTAINTY * abs(gain)
        predictions.append((score, Proposal(point, parent)))
    yield from select_proposals(predictions, state.leader.score - MARGIN)


def propose_curves(state: SearchState) -> Iterator[Proposal]:
    """Screen the named curves by least squares, and fit the best few in full."""
    parent, form = state.leader, state.leader.point.form
    is_seasonal = form.candidate == TIME_SERIES and any(term.period for term in form.terms)
    is_done = state.best is not parent or form.parent or state.has_tried(CURVES)
    if is_seasonal or is_done or not parent.fit.inputs:
        return
    options = Options(log_target=parent.point.options.log_target)
    forms = [item for item in state.space.forms if item.candidate == CURVES and not item.parent]
    scores = screen_curves(forms, state.design, options.log_target)
    # Curves are screened without group terms, so they are measured against a model without any.
    rival = state.find_leader(lambda point: not _has_groups(state, point.form)) or parent
    threshold = max([rival.score - state.wide_margin, *(item - MARGIN for item in scores.values())])
    for curve in sorted(scores, key=lambda item: -round(scores[item], 6))[:MAX_CURVES]:
        if scores[curve] > threshold:
            yield Proposal(Point(curve, options), parent)


def propose_runner_up_scale(state: SearchState) -> Iterator[Proposal]:
    """A curve on the target scale that a line narrowly rejects can beat both lines."""
    log_target = not state.leader.point.options.log_target
    rival = state.find_leader(lambda point: point.options.log_target == log_target)
    line = state.find_leader(lambda point: point.form.candidate == LINEAR)
    parent = state.find_leader(lambda point: point.form.family == "additive")
    is_close = rival and line and rival.score > line.score - 2 * MARGIN
    if is_close and parent and state.leader.fit.inputs:
        yield Proposal(Point(parent.point.form, _get_best_scales(state, log_target)), parent)


def propose_other_scales(state: SearchState) -> Iterator[Proposal]:
    """A flexible form need not prefer the scales that a straight line does."""
    leader = state.leader
    options, form = leader.point.options, leader.point.form
    if form.parent or _is_linear_adequate(state):
        return
    skewed = select_skewed_inputs(state.design, state.space.loggable)
    for log_target in state.space.target_scales:
        other = replace(options, log_target=log_target)
        if _estimate_scale_gain(state, options, other) > -MAX_LOSS_PER_ROW * state.design.row_count:
            yield Proposal(Point(form, other), leader)
    point = state.space.create_point(form, replace(options, log_offsets=skewed))
    if (
        seconds := state.estimate_point_seconds(point)
    ) and seconds < state.budget * MAX_BUDGET_FRACTION:
        yield Proposal(point, leader)


def propose_extensions(state: SearchState) -> Iterator[Proposal]:
    """Extend the forms that are near the best, unless a line or a constant does as well."""
    leaders = {trial.point.form.terms: trial for trial in state.list_form_leaders()}
    is_adequate = _is_linear_adequate(state)
    for form in state.space.forms:
        if not form.parent or form.terms in leaders or form.parent.terms not in leaders:
            continue
        parent = leaders[form.parent.terms]
        # Sharing a curve's shape between levels simplifies it, and so may still beat a line.
        margin = (MARGIN if form.candidate == CURVES else 0) if is_adequate else state.wide_margin
        if parent.score > state.leader.score - margin:
            options = _get_best_scales(state) if form.family == "gp" else parent.point.options
            yield Proposal(state.space.create_point(form, options), parent)


def _is_linear_adequate(state: SearchState) -> bool:
    trial = state.find_leader(lambda point: point.form.candidate in (LINEAR, "Constant"))
    margin = max(LINEAR_MARGIN, LINEAR_MARGIN_PER_ROW * state.design.row_count)
    return trial is not None and trial.score > state.leader.score - margin


def _has_groups(state: SearchState, form: Form) -> bool:
    is_grouped = form.family == "additive" or any(term.family == "group" for term in form.terms)
    return is_grouped and bool(state.design.groups)


def _get_best_scales(state: SearchState, log_target: bool | None = None) -> Options:
    """Take the input scales from the best form that has been tried with logged inputs."""
    if log_target is None:
        log_target = state.leader.point.options.log_target
    forms = {trial.point.form for trial in state.trials if trial.point.options.log_offsets}
    trial = state.find_leader(
        lambda point: point.form in forms and point.options.log_target == log_target
    )
    return Options(trial.point.options.log_offsets if trial else (), log_target)


def _estimate_scale_gain(state: SearchState, before: Options, after: Options) -> float:
    """Return the gain from `before` to `after` in the best form that was fitted with both."""
    trials: dict[Point, Trial] = {trial.point: trial for trial in state.trials}
    for trial in state.trials:
        if trial.point.options == after and (other := trials.get(Point(trial.point.form, before))):
            return trial.score - other.score
    return 0.0
