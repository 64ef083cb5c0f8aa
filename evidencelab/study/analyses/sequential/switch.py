"""The switch distribution over a run's candidates, beside their Bayesian model average."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.errors import InputError
from evidencelab.formatting import format_count, format_fixed
from evidencelab.selection.switch import compute_switch_log_joints
from evidencelab.study.analyses.decisions import get_comparable_models, get_comparable_priors
from evidencelab.study.analyses.sequential.orders import ORDERS, get_default_order
from evidencelab.study.analyses.sequential.scores import (
    MAX_SCORED_ROWS,
    SequentialScores,
    compute_sequential_scores,
)
from evidencelab.study.ranking.verdict import format_model_name
from evidencelab.study.run import Run

if TYPE_CHECKING:
    import pandas as pd

MIN_DEFICIT = 1.0
"""In log probability; a smaller lead of another model is not reported as a catch-up."""
LARGE_CORRECTION = 3.0
MAX_TITLE_LENGTH = 45


class CatchUp(NamedTuple):
    """The row counts after which `model` overtakes `rival`, by three measures.

    From `prediction_rows` it gains on `rival`. From `switch_rows` (None if never) the switch
    distribution favours it, and from `evidence_rows` the posterior probability does.
    """

    model: str
    rival: str
    prediction_rows: int
    switch_rows: int | None
    evidence_rows: int


@dataclass(frozen=True, eq=False, repr=False)
class SwitchResult:
    """Arrays are rows × `specs`, or rows, and are averaged over any shuffles.

    `log_predictives` holds log p(y_t | the rows before it), which is 0 for the first rows, on which
    all else is conditioned. `weights` and `model_average_weights` are those for the next row.
    """

    order: str
    order_count: int
    specs: tuple[str, ...]
    names: tuple[str, ...]
    log_predictives: Floats
    conditioning_log_evidence: Floats
    weights: Floats
    model_average_weights: Floats
    cumulative_log_probability: Floats
    cumulative_model_average_log_probability: Floats
    log_priors: Floats
    notes: tuple[str, ...]

    @property
    def log_probability(self) -> float:
        """The switch distribution's log probability of the rows, given the first ones."""
        return float(self.cumulative_log_probability[-1])

    @property
    def model_average_log_probability(self) -> float:
        """The same for the Bayesian model average; at most log 2 above `log_probability`."""
        return float(self.cumulative_model_average_log_probability[-1])

    @property
    def catch_up(self) -> CatchUp | None:
        """How the final leader overtook the last model to lead it clearly; None if none did."""
        log_joints = self.log_predictives.cumsum(axis=0) + self.log_priors
        leader = int(log_joints[-1].argmax())
        leads = log_joints[:, [leader]] - log_joints
        gains = leads - (self.log_priors[leader] - self.log_priors)
        deficit_rows = np.flatnonzero(np.maximum(leads, gains).min(axis=1) < -MIN_DEFICIT)
        if not len(deficit_rows):
            return None
        rival = int(np.maximum(leads, gains)[deficit_rows[-1]].argmin())
        evidence_rows = _find_final_crossover(leads[:, rival])
        if evidence_rows is None:
            return None
        return CatchUp(
            self.specs[leader],
            self.specs[rival],
            int(leads[:, rival].argmin()) + 1,
            _find_final_crossover(self.weights[:, leader] - self.weights[:, rival]),
            evidence_rows,
        )

    @property
    def summary(self) -> str:
        """When the leader overtook its rival, and what switching gains over the model average."""
        names, catch_up = dict(zip(self.specs, self.names, strict=True)), self.catch_up
        if catch_up is None:
            leader = self.names[self.model_average_weights[-1].argmax()]
            text = f"{leader} never scores clearly below another model, so there is no lag."
        else:
            delay = format_count(catch_up.evidence_rows - catch_up.prediction_rows, "row")
            text = (
                f"{names[catch_up.model]} starts to predict better than {names[catch_up.rival]} "
                f"after {format_count(catch_up.prediction_rows, 'row')}. The evidence catches up "
                f"{delay} later, at row {catch_up.evidence_rows:,}"
            )
            if catch_up.switch_rows is not None:
                text += f"; the switch distribution changes over at row {catch_up.switch_rows:,}"
            text += "."
        gain = self.log_probability - self.model_average_log_probability
        change = f"{format_fixed(abs(gain))} {'higher' if gain > 0 else 'lower'}"
        change = change if abs(gain) > 0.05 else "no higher"
        return (
            f"{text} The log probability of the data is {change} "
            "with switching than with the model average."
        )

    def __repr__(self) -> str:
        return "\n".join((self.summary, *self.notes))

    def to_frame(self, quantity: str = "weight") -> pd.DataFrame:
        """Return `quantity` for each spec (columns) after each row count (index).

        `quantity` is "weight", "model_average_weight" or "log_predictive".
        """
        import pandas as pd

        arrays = {
            "weight": self.weights,
            "model_average_weight": self.model_average_weights,
            "log_predictive": self.log_predictives,
        }
        if quantity not in arrays:
            raise InputError(f"quantity must be one of {', '.join(arrays)}, not “{quantity}”.")
        row_counts = pd.RangeIndex(1, len(self.weights) + 1, name="rows")
        return pd.DataFrame(arrays[quantity], row_counts, pd.Index(self.specs, name="spec"))

    def to_dict(self) -> dict[str, Any]:
        """Return the totals and the final weights as JSON-serialisable data."""
        return {
            "order": self.order,
            "log_probability": self.log_probability,
            "model_average_log_probability": self.model_average_log_probability,
            "catch_up": self.catch_up and self.catch_up._asdict(),
            "summary": self.summary,
            "models": [
                {
                    "spec": spec,
                    "log_probability": float(self.log_predictives[:, index].sum()),
                    "conditioning_log_evidence": float(self.conditioning_log_evidence[index]),
                    "weight": float(self.weights[-1, index]),
                    "model_average_weight": float(self.model_average_weights[-1, index]),
                }
                for index, spec in enumerate(self.specs)
            ],
            "notes": list(self.notes),
        }


def compute_switch(run: Run, order: str | None = None) -> SwitchResult:
    """Compute the switch distribution over the best variant of each candidate.

    `order` is "time", "table", or "random" for an average over seeded shuffles. The default is
    "time" if the table has a date, and "random" otherwise. Raises InputError if fewer than two
    models can be scored.
    """
    order, priors = order or get_default_order(run), _get_candidate_priors(run)
    all_scores = {spec: compute_sequential_scores(run, spec, order) for spec in priors}
    scores = {spec: item for spec, item in all_scores.items() if not item.reason}
    notes = [f"{spec} is left out: {s.reason}." for spec, s in all_scores.items() if s.reason]
    if len(scores) < 2:
        message = "The switch distribution needs two distinct models with a prior above 0."
        raise InputError(" ".join((message, *notes)))
    log_priors = np.log([priors[spec] for spec in scores])
    log_priors -= np.logaddexp.reduce(log_priors)
    log_predictives = _align_scores(list(scores.values()))
    order_count = len(log_predictives)
    average_joints = log_predictives.cumsum(axis=1) + log_priors
    switch_joints = average_joints.copy()
    conditioning_rows = next(iter(scores.values())).conditioning_rows
    for joints, terms, start in zip(
        switch_joints, log_predictives, conditioning_rows, strict=False
    ):
        joints[start:] = compute_switch_log_joints(terms[start:], log_priors)
    joints = np.array([switch_joints, average_joints])
    totals = np.logaddexp.reduce(joints, axis=-1)
    weights = np.exp(joints - totals[..., None]).mean(axis=1)
    return SwitchResult(
        order=order,
        order_count=order_count,
        specs=tuple(scores),
        names=tuple(
            get_long_title_alias(run, spec) or format_model_name(run.result.get_model(spec))
            for spec in scores
        ),
        log_predictives=log_predictives.mean(axis=0),
        conditioning_log_evidence=np.mean(
            [item.conditioning_log_evidence[:order_count] for item in scores.values()], axis=1
        ),
        weights=weights[0],
        model_average_weights=weights[1],
        cumulative_log_probability=totals[0].mean(axis=0),
        cumulative_model_average_log_probability=totals[1].mean(axis=0),
        log_priors=log_priors,
        notes=(*notes, *_list_approximations(scores, log_predictives.shape[1])),
    )


def get_long_title_alias(run: Run, spec: str) -> str:
    """Return the candidate's name if `spec` is a variant with a very long title, or else ""."""
    for candidate in run.result.candidates:
        title = candidate.best.title
        if candidate.best.spec == spec and len(title) > max(MAX_TITLE_LENGTH, len(candidate.name)):
            return candidate.name
    return ""


def describe_switch(run: Run, order: str | None = None) -> str:
    switch = compute_switch(run, order)
    return " ".join((switch.summary, *switch.notes))


def find_cached_order(run: Run) -> str | None:
    """Return an order in which every candidate has been scored, the default one if possible."""
    try:
        specs = list(_get_candidate_priors(run))
    except InputError:
        return None
    orders = []
    for order in ORDERS:
        scores = [compute_sequential_scores.get_cached(run, spec, order) for spec in specs]
        if all(scores) and sum(not item.reason for item in scores if item) > 1:
            orders.append(order)
    return min(orders, key=lambda order: order != get_default_order(run), default=None)


def has_cached_switch(run: Run, spec: None) -> bool:
    return find_cached_order(run) is not None


def summarise_switch(run: Run, thorough: bool) -> dict[str, Any] | None:
    """Return `SwitchResult.to_dict` if it is cached, or if `thorough` and it can be computed."""
    if not (order := find_cached_order(run)) and not thorough:
        return None
    try:
        return compute_switch(run, order).to_dict()
    except InputError:
        return None


def _get_candidate_priors(run: Run) -> dict[str, float]:
    pairs = zip(get_comparable_models(run.result), get_comparable_priors(run.result), strict=True)
    return {model.spec: prior for model, prior in pairs if prior}


def _align_scores(scores: Sequence[SequentialScores]) -> Floats:
    """Return log predictives (orders × rows × models), constant in the blocks that all share.

    A model scored by row could otherwise win switches from one scored by block, by chance alone.
    """
    sizes = reduce(np.intersect1d, (item.sizes for item in scores), np.array(scores[0].sizes))
    order_count = min(len(item.log_probability) for item in scores)
    totals = np.empty((order_count, sizes[-1] + 1, len(scores)))
    for index, item in enumerate(scores):
        for order_index, start in enumerate(item.conditioning_rows[:order_count]):
            scored_sizes = sizes[sizes > start]
            values = np.take(
                item.log_probability[order_index], np.searchsorted(item.sizes, scored_sizes)
            )
            totals[order_index, :, index] = np.interp(
                np.arange(sizes[-1] + 1), np.append(start, scored_sizes), np.append(0.0, values)
            )
    return np.diff(totals, axis=1)


def _list_approximations(scores: dict[str, SequentialScores], row_count: int) -> list[str]:
    notes = [
        f"The sequential scores of {spec} are rough: they were corrected by "
        f"{format_fixed(item.correction)} to sum to its log evidence."
        for spec, item in scores.items()
        if abs(item.correction) > LARGE_CORRECTION
    ]
    if any(len(item.sizes) < min(row_count, MAX_SCORED_ROWS) for item in scores.values()):
        notes.append("A likelihood has no closed form, so rows are scored in blocks.")
    if row_count > MAX_SCORED_ROWS:
        notes.append(f"The rows after the first {MAX_SCORED_ROWS:,} are scored as one block.")
    return notes


def _find_final_crossover(leads: Floats) -> int | None:
    """Return the row count from which `leads` stays positive; None if it ends otherwise."""
    trailing_indices = np.flatnonzero(leads <= 0)
    return int(trailing_indices.max(initial=-1)) + 2 if leads[-1] > 0 else None
