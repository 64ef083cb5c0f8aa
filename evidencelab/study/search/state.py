"""The models that a search has tried, and the budget that is left."""

import math
from collections.abc import Callable, Iterable
from copy import replace
from dataclasses import dataclass

from evidencelab.data.design import Design
from evidencelab.errors import InputError
from evidencelab.inference.engines import select_engine
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run
from evidencelab.study.search.forms import Form
from evidencelab.study.search.space import Point, SearchSpace, describe_change
from evidencelab.study.settings import Variant

MARGIN = 4.0
"""A model is worth a fit if its predicted score is within this of the best."""
FORM_GAIN_PER_ROW = 0.1
BASE_BUDGET, MAX_BUDGET = 6.0, 40.0
"""In the engines' estimated seconds, which depend on array sizes and never on a clock."""
BASE_BUDGET_ROWS = 1_000
MIN_SECONDS = 1e-3
ITERATED_SECONDS_PER_CELL = 5e-8
MAX_MODELS = 80


@dataclass(frozen=True)
class Trial:
    """A fitted point. `score` is its log evidence plus its log prior."""

    point: Point
    fit: ModelResult
    score: float


@dataclass(frozen=True)
class Proposal:
    point: Point
    parent: Trial


class SearchState:
    """The search so far, read from `run`. `trials` are in descending order of score."""

    def __init__(self, run: Run) -> None:
        self.run, self.design = run, run.study.design
        self.space = space = SearchSpace(self.design)
        settings = run.result.settings
        self.specs = set(settings.models or ())
        points = {spec: space.find_point(spec) for spec in settings.models or ()}
        self.variants = settings.variants or tuple(
            self.space.create_variant(point) for point in points.values() if point
        )
        trials = [
            Trial(point, fit, fit.log_evidence + math.log(space.compute_prior(point)))
            for fit in run.result.models
            if (point := points[fit.spec]) and fit.log_evidence is not None
        ]
        self.trials = sorted(trials, key=lambda trial: (-round(trial.score, 6), trial.fit.spec))
        used_seconds = sum(
            item.work_limit if item.spec in run.result.failures else item.estimated_seconds
            for item in self.variants
        )
        self.budget = _compute_budget(self.design) - used_seconds

    @property
    def best(self) -> Trial:
        return self.trials[0]

    @property
    def leader(self) -> Trial:
        """The best trial with the default likelihood."""
        return self.find_leader(lambda point: True) or self.best

    @property
    def wide_margin(self) -> float:
        """The margin for a change of form, whose gain grows with the number of rows."""
        return 2 * MARGIN + FORM_GAIN_PER_ROW * self.design.row_count

    def find_leader(self, predicate: Callable[[Point], bool]) -> Trial | None:
        """Return the best trial with the default likelihood whose point satisfies `predicate`."""
        trials = (trial for trial in self.trials if not trial.point.options.likelihood)
        return next((trial for trial in trials if predicate(trial.point)), None)

    def list_form_leaders(self) -> list[Trial]:
        """List each form's best trial with the default likelihood, best first.

        An RBF model is left out if its limit, a Gaussian process, has been fitted.
        """
        leaders: dict[Form, Trial] = {}
        for trial in self.trials:
            if not trial.point.options.likelihood:
                leaders.setdefault(trial.point.form, trial)
        terms_with_process = {form.terms[1:] for form in leaders if form.family == "gp"}
        return [
            trial
            for form, trial in leaders.items()
            if form.family != "rbf" or form.terms[1:] not in terms_with_process
        ]

    def has_tried(self, candidate: str) -> bool:
        return any(variant.candidate == candidate for variant in self.variants)

    def is_new(self, point: Point) -> bool:
        return self.space.format_spec(point) not in self.specs

    def estimate_point_seconds(self, point: Point) -> float | None:
        """Return the estimated seconds of `point`; None if it is tried, invalid or over budget."""
        allowed = ("", *self.space.list_likelihoods(point.form))
        if point.options.likelihood not in allowed or not self.is_new(point):
            return None
        try:
            model = Model(parse_spec(self.space.format_spec(point)), self.design)
            seconds = max(select_engine(model).estimate_seconds(), MIN_SECONDS)
        except InputError:
            return None
        parent = self.find_leader(lambda other: other.form == point.form)
        if parent and point.options.likelihood:
            # How many weights a model needs is known only from a fit.
            cell_count = self.design.row_count * parent.fit.effective_weights**2
            seconds = max(seconds, ITERATED_SECONDS_PER_CELL * cell_count)
        return seconds if seconds <= self.budget else None

    def admit_proposals(self, proposals: Iterable[Proposal]) -> list[Variant]:
        """Charge the budget for each new proposal that it covers, in order."""
        round_index = max(variant.round_index for variant in self.variants) + 1
        admitted = []
        for proposal in proposals:
            point, parent = proposal.point, proposal.parent
            if len(self.specs) < MAX_MODELS and (seconds := self.estimate_point_seconds(point)):
                variant = replace(
                    self.space.create_variant(point),
                    parent=parent.fit.spec,
                    change=describe_change(parent.point, point),
                    round_index=round_index,
                    estimated_seconds=seconds,
                )
                self.specs.add(variant.spec)
                self.budget -= seconds
                admitted.append(variant)
        return admitted


def select_proposals(predictions: list[tuple[float, Proposal]], threshold: float) -> list[Proposal]:
    """Keep each candidate's proposal of highest predicted score, if that exceeds `threshold`."""
    selected: dict[str, Proposal] = {}
    for score, proposal in sorted(predictions, key=lambda item: -round(item[0], 6)):
        if score > threshold:
            selected.setdefault(proposal.point.form.candidate, proposal)
    return list(selected.values())


def _compute_budget(design: Design) -> float:
    growth = math.sqrt(max(design.row_count / BASE_BUDGET_ROWS, 1))
    return min(BASE_BUDGET * growth, MAX_BUDGET)
