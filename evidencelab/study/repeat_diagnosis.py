"""Choosing a `RepeatPolicy`: are repeated rows copies, or does a coarse target explain them?"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from evidencelab.data.design import MIN_ROWS, Design, make_design
from evidencelab.data.repeat_policy import RepeatPolicy
from evidencelab.data.statistics.near_duplicates import MAX_CONTINUOUS_TIE_PROBABILITY, RowMatches
from evidencelab.data.statistics.precision import estimate_step
from evidencelab.data.target_type import TargetType
from evidencelab.inference.engines import select_engine
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec
from evidencelab.models.terms.radial import compute_exponents
from evidencelab.selection.checks.duplicates import (
    FALSE_POSITIVE_RATE,
    MAX_CONFLICT_FRACTION,
    estimate_duplicate_count,
)
from evidencelab.study.preparation import Study
from evidencelab.study.result import ModelResult, StudySetup

MAX_ROWS_PER_WEIGHT = 20
"""A model that interpolates copies spends about one effective weight on each group of them."""
MAX_REFERENCE_ROWS = 300
REFERENCE_SPECS = ("constant", "linear", "gp")
DECISIVE_LOG_FACTOR = 3.0
EXACT_RELATIVE_NOISE = 1e-5
MIN_ROWS_TO_SELECT = 20


def find_suspect_noise(setup: StudySetup, fits: Sequence[ModelResult]) -> float | None:
    """Return the least σ_y (0 at its limit) among `fits` that may interpolate repeated rows.

    Returns None if there is no such fit, or if `setup` already has a policy. Reads no data.
    """
    if setup.get_repeat_policy() != RepeatPolicy():
        return None
    if setup.settings.target_type:  # a discrete target has no σ_y
        is_flexible = any(f.effective_weights * MAX_ROWS_PER_WEIGHT > setup.rows_used for f in fits)
        return 0.0 if is_flexible else None
    return min(
        (
            0.0 if fit.sigma_y is None else math.sqrt(fit.optimum.variance)
            for fit in fits
            if not fit.get_hyperparameters("sigma_y")[0].pinned
            if fit.sigma_y is None or fit.effective_weights * MAX_ROWS_PER_WEIGHT > setup.rows_used
        ),
        default=None,
    )


def choose_repeat_policy(study: Study, suspect_noise: float) -> RepeatPolicy | None:
    """Choose the policy to refit with, or None if repeats do not explain `suspect_noise`."""
    design = study.design
    # Censored rows tie at their limit without being copies.
    if not design.inputs or design.row_count < MIN_ROWS or design.censoring is not None:
        return None
    matches = RowMatches(design)
    # Conflicts show noise that no model can explain, so enough of them bound the evidence.
    if not matches.agreement_count or matches.conflict_count >= matches.agreement_count:
        return None
    distinct = design.take_rows(matches.representatives)
    values = np.unique(distinct.y)
    if len(values) < 2:
        return None
    if design.target_type is not TargetType.CONTINUOUS:
        has_copies = not study.setup.settings.keep_copies and has_discrete_copies(distinct, matches)
        return RepeatPolicy(merge_exact=True, merge_rounded=True) if has_copies else None
    is_discrete = 2 * len(values) <= distinct.row_count
    step = float(np.diff(values).min()) if is_discrete else estimate_step(values)
    # One row for each level of a category cannot tell its effect from noise.
    is_lookup = is_discrete and all(model_input.levels for model_input in design.inputs)
    sample = distinct.take_rows(distinct.sample_rows(MAX_REFERENCE_ROWS))
    if sample.row_count >= MIN_ROWS and np.ptp(sample.y) and not is_lookup:
        noise = estimate_noise_lower_bound(sample)
        # The distinct rows alone justify `suspect_noise`, or are themselves fitted exactly.
        if suspect_noise > noise or noise < EXACT_RELATIVE_NOISE * design.y.std():
            return None
        tie_probability = estimate_tie_probability(sample, noise, step, matches.target_tolerance)
        if matches.compute_p_value(tie_probability) < FALSE_POSITIVE_RATE:
            is_ambiguous = (
                matches.conflict_count and tie_probability > MAX_CONTINUOUS_TIE_PROBABILITY
            )
            if is_ambiguous or study.setup.settings.keep_copies:
                return None
            return RepeatPolicy(merge_exact=True, merge_rounded=True)
    noise_floor = step / math.sqrt(12)
    if matches.conflict_count or design.raw or suspect_noise > noise_floor:
        return None
    # One repeat gains only √g, which the prior's 1/g outweighs: the evidence stays bounded.
    return (
        RepeatPolicy(noise_floor=noise_floor) if design.row_count - distinct.row_count > 1 else None
    )


def has_discrete_copies(distinct: Design, matches: RowMatches) -> bool:
    """Whether repeats of measured inputs share their class or count far beyond chance.

    Repeats of coarse inputs are replicates, and a rule may well determine their target.
    """
    sample = distinct.take_rows(distinct.sample_rows(MAX_REFERENCE_ROWS))
    is_measured = any(2 * len(np.unique(column)) > sample.row_count for column in sample.x.T)
    if not is_measured or sample.row_count < MIN_ROWS_TO_SELECT or distinct.sizes is not None:
        return False
    frequencies = np.unique(sample.y, return_counts=True)[1] / sample.row_count
    chance = max(frequencies @ frequencies, measure_neighbour_ties(sample, 0.0))
    chance = min(chance + 1 / math.sqrt(sample.row_count), 1.0)  # two standard errors
    return (
        matches.conflict_count <= MAX_CONFLICT_FRACTION * matches.agreement_count
        and matches.compute_p_value(chance) < FALSE_POSITIVE_RATE
    )


def estimate_noise_lower_bound(sample: Design) -> float:
    """A low posterior quantile of σ_y in the simplest reference model that fits `sample`."""
    design = make_design(sample.x, sample.y, sample.inputs)
    candidates = []
    with limit_blas_threads():
        for spec in REFERENCE_SPECS if design.inputs else REFERENCE_SPECS[:1]:
            integral = select_engine(Model(parse_spec(spec), design)).fit_model().integral
            assert integral is not None
            candidates.append(
                (integral.log_evidence, np.quantile(integral.samples.quadratic_form, 0.25))
            )
    best_evidence = max(evidence for evidence, _ in candidates)
    quadratic_forms = [
        quadratic_form
        for evidence, quadratic_form in candidates
        if evidence > best_evidence - DECISIVE_LOG_FACTOR
    ]
    # A few rows cannot reject the constant model even where the inputs determine the target.
    quadratic_form = (
        quadratic_forms[0] if design.row_count >= MIN_ROWS_TO_SELECT else min(quadratic_forms)
    )
    return math.sqrt(quadratic_form / chdtri(design.row_count - 1, 0.025))


def estimate_tie_probability(sample: Design, noise: float, step: float, tolerance: float) -> float:
    """The probability that two measurements at one input record the same target by chance."""
    # The rounding error is part of `noise`, but is the same in both measurements.
    unrounded = math.sqrt(max((noise / max(step, tolerance)) ** 2 - 1 / 12, 0.0))
    gaussian = estimate_duplicate_count(np.array([2]), unrounded)
    # Neighbouring rows also show ties that Gaussian noise does not, such as an excess of zeros.
    return min(max(gaussian, measure_neighbour_ties(sample, tolerance)), 1.0)


def measure_neighbour_ties(sample: Design, tolerance: float) -> float:
    """The fraction of rows whose target is within `tolerance` of their nearest neighbour's."""
    similarities = compute_exponents(sample.z, sample.z)
    np.fill_diagonal(similarities, -np.inf)
    return float(np.mean(np.abs(sample.y - sample.y[similarities.argmax(axis=1)]) <= tolerance))
