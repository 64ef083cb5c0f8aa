"""`el.compare`: several models on one table."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from functools import partial
from types import MethodType
from typing import Any, Concatenate

import numpy as np
import pandas as pd
from msgspec import UNSET

from evidencelab.api.methods import checks as checks_api
from evidencelab.api.methods import criteria as criteria_api
from evidencelab.api.methods import curves as curves_api
from evidencelab.api.methods import explore, exports, predictions
from evidencelab.api.methods import search as search_api
from evidencelab.api.methods import structure as structure_api
from evidencelab.api.methods.classifiers import tabulate_classifiers
from evidencelab.api.methods.effects import tabulate_effect
from evidencelab.api.methods.estimates import ModelEstimates, estimate_model
from evidencelab.api.methods.figure_style import style_figure
from evidencelab.api.methods.groups import tabulate_group_effects
from evidencelab.api.subsets import analyse_run_subsets
from evidencelab.api.tables import to_table
from evidencelab.study.analyses import decisions
from evidencelab.study.analyses.classification import assess_classification
from evidencelab.study.analyses.sequential.switch import compute_switch
from evidencelab.study.findings.statement import describe_finding, describe_verdict
from evidencelab.study.interruption import STOPPED_MESSAGE, compare_until_interrupted
from evidencelab.study.prediction.error_costs import set_error_costs
from evidencelab.study.prediction.forecast import create_forecast
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run
from evidencelab.study.settings import Settings
from evidencelab.study.summaries.json_summary import summarise_run
from evidencelab.terminal import is_interactive, show_progress
from evidencelab.workers.pool import create_worker_pool


def compare(
    data: Any,
    target: str | None = None,
    inputs: Iterable[str] | None = None,
    models: Iterable[str] | None = None,
    *,
    search: bool = True,
    target_type: str | None = None,
    trials: str | None = None,
    exposure: str | None = None,
    groups: Iterable[str] | None = None,
    rank_by: str = "integrated",
    priors: Mapping[str, float] | None = None,
    raw: bool = False,
    logged: Iterable[str] = (),
    excluded_rows: Iterable[int] = (),
    keep_copies: bool = False,
    weights: str | None = None,
    errors: str | None = None,
    known_errors: bool = False,
    noise: float | None = None,
    computed: Mapping[str, str] | None = None,
    variants: Iterable[Mapping[str, Any]] = (),
    jobs: int | None = None,
    progress: bool | None = None,
    on_round: Callable[[Comparison], object] | None = None,
) -> Comparison:
    """Fit and rank `models` (specs) on `data`. Nothing is saved to the history.

    `data` is a table, a DataFrame, a dict of columns or a path. `target`, `inputs` and `models` are
    chosen from the data if None. `rank_by` is "integrated", "maximised" or "bic". `priors` maps
    specs to relative prior probabilities (default 1). `logged` names inputs to log-transform.
    `excluded_rows` holds row indices counted from 0, or a boolean mask.

    If `models` is None and `search` is true, a search for better models follows the usual ones.
    `on_round` receives the comparison so far after each of its rounds, and a KeyboardInterrupt
    ends it and returns that comparison. `progress` prints to stderr; None does so in a terminal or
    a notebook. `variants`, which exported scripts write, groups `models` as a search did.

    `target_type` is "continuous", "binary", "count" or "category", and is detected if None.
    `trials` names the column of trials for a target of successes, and `exposure` the column to
    which a count is proportional.

    `groups` names the columns that label groups of rows, such as subjects. They are detected if
    None, and an empty list turns that off.

    `computed` adds columns by name and formula, such as {"ratio": "a/b", "wet": "rain > 0"}.

    `weights` names a column of relative precisions, and `errors` a column of standard errors, which
    are relative unless `known_errors`. `noise` is a known σ_y. `raw` disables the intercept and
    scaling, and `keep_copies` the merging of duplicate rows. Worker processes start only if `jobs`
    is given. Raises InputError for invalid data or settings.
    """
    settings = Settings(
        target=None if target is None else str(target),
        inputs=None if inputs is None else _to_names(inputs),
        models=None if models is None else _to_names(models),
        priors={spec: float(prior) for spec, prior in (priors or {}).items()},
        rank_by=rank_by,
        raw=raw,
        logged=_to_names(logged),
        excluded_rows=_to_row_indices(excluded_rows),
        keep_copies=keep_copies,
        weights=weights,
        errors=errors,
        known_errors=known_errors,
        noise=noise,
        target_type=target_type,
        trials=trials or UNSET,
        exposure=exposure or UNSET,
        groups=None if groups is None else _to_names(groups),
        search=UNSET if search else False,
        variants=search_api.parse_variants(variants) or UNSET,
    )
    pool_factory = partial(create_worker_pool, jobs=jobs) if jobs else None
    table = to_table(data, computed)
    report_round = (lambda run: on_round(Comparison(run))) if on_round else None
    has_progress = is_interactive() and settings.is_search_enabled if progress is None else progress
    with show_progress() if has_progress else nullcontext() as display:
        run, was_interrupted = compare_until_interrupted(
            table, settings, pool_factory, display, report_round
        )
    if was_interrupted:
        warnings.warn(STOPPED_MESSAGE, stacklevel=2)
    return Comparison(run)


def _to_names(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _to_row_indices(rows: Iterable[int]) -> tuple[int, ...]:
    values = np.asarray(list(rows))
    indices = np.flatnonzero(values) if values.dtype == bool else values
    return tuple(sorted(set(map(int, indices))))


class _RunMethod[**Arguments, Value]:
    """A descriptor that binds the first parameter of `function` to `Comparison.run`."""

    def __init__(self, function: Callable[Concatenate[Run, Arguments], Value]) -> None:
        self.function = function

    def __get__(self, comparison: Comparison, owner: type) -> Callable[Arguments, Value]:
        return MethodType(self.function, comparison.run if comparison else self)


class Comparison:
    """The ranked models, best first. `comparison["gp"]` gives one by its spec."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def __getitem__(self, spec: str) -> ModelResult:
        return self.run.result.get_model(spec)

    @property
    def models(self) -> tuple[ModelResult, ...]:
        return self.run.result.models

    @property
    def best(self) -> ModelResult:
        return self.run.result.best

    @property
    def verdict(self) -> str:
        """The finding, then which model won and whether it describes the data fully."""
        return describe_verdict(self.run)

    @property
    def finding(self) -> str:
        """What the best model found, in one sentence."""
        return describe_finding(self.run)

    def estimates(self, model: str | None = None) -> ModelEstimates:
        """Return the equation, parameters, R² and Bayes factor of `model`, by default the best."""
        return estimate_model(self.run, model)

    @property
    def target(self) -> str:
        return self.run.result.setup.target

    @property
    def target_type(self) -> str:
        return str(self.run.result.setup.target_type)

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes of a binary or category target. Of two, the second is the positive class."""
        return self.run.result.setup.target_levels or ()

    @property
    def inputs(self) -> list[str]:
        return [encoded_input.name for encoded_input in self.run.result.setup.inputs]

    @property
    def groups(self) -> list[str]:
        """The inputs that have the group role."""
        return list(self.run.result.settings.groups or ())

    @property
    def rows_used(self) -> int:
        return self.run.result.setup.rows_used

    @property
    def rows_dropped(self) -> int:
        return self.run.result.setup.rows_dropped

    @property
    def notes(self) -> tuple[str, ...]:
        return self.run.result.setup.notes

    def to_frame(self) -> pd.DataFrame:
        """Return one row per model, with NaN for undefined scores."""
        frame = pd.DataFrame([model.scores for model in self.models], dtype=float)
        frame.insert(0, "spec", [model.spec for model in self.models])
        return frame.assign(bandwidths=[list(model.bandwidths) for model in self.models])

    def __repr__(self) -> str:
        return exports.format_ranking_text(self.run)

    def _repr_html_(self) -> str:
        return exports.format_ranking_html(self.run)

    to_dict = _RunMethod(summarise_run)
    candidates = _RunMethod(search_api.tabulate_candidates)
    trail = _RunMethod(search_api.tabulate_trail)
    predict = _RunMethod(predictions.predict_new_rows)
    forecast = _RunMethod(create_forecast)
    invert = _RunMethod(curves_api.tabulate_inversion)
    coefficients = _RunMethod(checks_api.tabulate_coefficients)
    correlations = _RunMethod(curves_api.tabulate_correlations)
    equation = _RunMethod(curves_api.format_equation)
    sharing = _RunMethod(curves_api.get_sharing)
    group_effects = _RunMethod(tabulate_group_effects)
    terms = _RunMethod(structure_api.tabulate_terms)
    input_terms = _RunMethod(structure_api.tabulate_input_terms)
    most_probable_structure = _RunMethod(structure_api.get_most_probable_structure)
    effect = _RunMethod(tabulate_effect)
    checks = _RunMethod(checks_api.tabulate_checks)
    classification = _RunMethod(assess_classification)
    set_error_costs = _RunMethod(set_error_costs)
    rootogram = _RunMethod(checks_api.tabulate_rootogram)
    classifiers = _RunMethod(tabulate_classifiers)
    criteria = _RunMethod(criteria_api.tabulate_criteria)
    bic_validity = _RunMethod(criteria_api.assess_bic_validity)
    bayes_factors = _RunMethod(criteria_api.tabulate_bayes_factors)
    decide = _RunMethod(decisions.choose_model)
    prior_sensitivity = _RunMethod(criteria_api.tabulate_prior_sensitivity)
    accumulation = _RunMethod(criteria_api.tabulate_accumulation)
    switch = _RunMethod(compute_switch)
    subsets = _RunMethod(analyse_run_subsets)
    evidence_at = _RunMethod(explore.evaluate_evidence)
    profile = _RunMethod(explore.tabulate_profile)
    surface = _RunMethod(explore.tabulate_surface)
    sweep = _RunMethod(explore.tabulate_size_sweep)
    figure_names = _RunMethod(exports.list_figure_names)
    table_names = _RunMethod(exports.list_table_names)
    figure = _RunMethod(exports.create_figure)
    style_figure = _RunMethod(style_figure)
    table = _RunMethod(exports.get_table)
    save_figure = _RunMethod(exports.save_figure)
    save_table = _RunMethod(exports.save_table)
    save_report = _RunMethod(exports.save_report)
    save_script = _RunMethod(exports.save_script)
