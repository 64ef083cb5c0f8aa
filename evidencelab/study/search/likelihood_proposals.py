"""The stages that try other likelihoods, which cost about ten times the default one."""

import math
from collections.abc import Iterator
from copy import replace

from evidencelab.study.analyses.checks import compute_residuals, run_model_checks
from evidencelab.study.search.forms import LINEAR
from evidencelab.study.search.noise import estimate_heteroscedastic_gain, estimate_student_gain
from evidencelab.study.search.space import HETEROSCEDASTIC, POISSON, STUDENT, Point
from evidencelab.study.search.state import MARGIN, Proposal, SearchState, Trial, select_proposals

MIN_ROWS = 15
MIN_GAIN = 1.0
MAX_PARENTS, MAX_FITS = 3, 2
GAIN_UNCERTAINTY = 0.1
"""The part of a likelihood's gain in one form by which it may differ in another."""
THETA_COST = 2.0
"""Roughly what the negative binomial loses in log evidence if its θ is not needed."""

_CHECK_LIKELIHOODS = {"uneven_noise": HETEROSCEDASTIC, "outliers": STUDENT, "heavy_tails": STUDENT}
_FORM_CHECKS = ("correlated_residuals", "calibration")


def propose_likelihoods(state: SearchState) -> Iterator[Proposal]:
    """Try another likelihood where the residuals predict enough gain."""
    if state.design.row_count < MIN_ROWS or state.leader.fit.optimum.at_cap:
        return
    predictions, examined = [], set[str]()
    for parent in state.list_form_leaders():
        candidate = parent.point.form.candidate
        is_near = parent.score > state.leader.score - state.wide_margin
        # A few outliers can put a line far behind the flexible models that bend towards them.
        is_eligible = candidate == LINEAR or (is_near and len(examined) < MAX_PARENTS)
        if candidate in examined or not is_eligible:
            continue
        points = [_replace_likelihood(parent.point, name) for name in state.space.likelihoods]
        within_budget = [point for point in points if state.estimate_point_seconds(point)]
        if within_budget or not all(map(state.is_new, points)):
            examined.add(candidate)
        gains = _estimate_gains(state, parent) if within_budget else {}
        for point in within_budget:
            evidence = (parent.fit.log_evidence or 0.0) + gains[point.options.likelihood]
            score = evidence + math.log(state.space.compute_prior(point))
            predictions.append((score, Proposal(point, parent)))
    threshold = max([state.best.score + MIN_GAIN, *(score - MARGIN for score, _ in predictions)])
    yield from select_proposals(predictions, threshold)[:MAX_FITS]


def propose_rivals(state: SearchState) -> Iterator[Proposal]:
    """Give the best likelihood to the other forms, so that no candidate wins by it alone."""
    best = state.best
    reference = state.find_leader(lambda point: point.form == best.point.form)
    if reference is None or not (likelihood := best.point.options.likelihood):
        return
    gain = (best.score - reference.score) * (1 + GAIN_UNCERTAINTY)
    predictions = [
        (parent.score + gain, Proposal(_replace_likelihood(parent.point, likelihood), parent))
        for parent in state.list_form_leaders()
    ]
    yield from select_proposals(predictions, best.score - MARGIN / 2)


def propose_cures(state: SearchState) -> Iterator[Proposal]:
    """Answer the best model's failed checks, whatever gain was predicted."""
    best, space = state.best, state.space
    form, options = best.point.form, best.point.options
    scales = [Point(form, replace(options, log_target=value)) for value in space.target_scales]
    children = [item for item in space.forms if item.parent and item.parent.terms == form.terms]
    cures = {
        name: [_replace_likelihood(best.point, likelihood), *scales]
        for name, likelihood in _CHECK_LIKELIHOODS.items()
    }
    cures |= {name: [Point(child, options) for child in children] for name in _FORM_CHECKS}
    # On a large table the checks take seconds, so they run only if a cure is within the budget.
    if any(state.estimate_point_seconds(point) for points in cures.values() for point in points):
        for check in run_model_checks(state.run, best.fit.spec).failed:
            yield from (Proposal(point, best) for point in cures.get(check.name, ()))


def _replace_likelihood(point: Point, likelihood: str) -> Point:
    return Point(point.form, replace(point.options, likelihood=likelihood))


def _estimate_gains(state: SearchState, trial: Trial) -> dict[str, float]:
    if POISSON in state.space.likelihoods:
        theta = trial.fit.get_hyperparameters("theta")[0].setting
        return {POISSON: THETA_COST if theta > 3 * state.design.y.mean() else -math.inf}
    residuals = compute_residuals(state.run, trial.fit.spec)
    design = residuals.model.design if trial.fit.inputs else state.design
    gains = {STUDENT: estimate_student_gain(residuals.scores), HETEROSCEDASTIC: -math.inf}
    if any(not item.is_group for item in design.inputs):
        gains[HETEROSCEDASTIC] = estimate_heteroscedastic_gain(residuals.scores, design)
    return gains
