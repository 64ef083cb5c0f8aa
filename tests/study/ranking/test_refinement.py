"""Refinement of approximate evidences that could change the winner."""

from copy import replace
from functools import cache

import pytest

import evidencelab as el
from benchmarks.datasets import load_cars, to_frame
from benchmarks.scaling.several_inputs import make_interaction
from evidencelab.inference.inducing import effort, engine
from evidencelab.inference.results import Approximation
from evidencelab.study.ranking.refinement import choose_refinements, compute_difference_error
from evidencelab.study.summaries.run_diff import verify_run


@cache
def get_exact_fit():
    return el.compare(load_cars(), models=["linear"]).run.result.best


def create_fit(spec, log_evidence, truncation_error=None, is_refinable=True):
    fit = replace(get_exact_fit(), spec=spec, log_evidence=log_evidence)
    if truncation_error is None:
        return fit
    approximation = Approximation("inducing", 257, truncation_error, 0.1, 0, is_refinable)
    return replace(fit, approximation=approximation, log_evidence_error=truncation_error)


@pytest.mark.parametrize(
    ("log_evidence", "expected"), [(-500, {}), (-50, {"gp": 1}), (1, {"gp": 1}), (50, {})]
)
def test_refines_only_if_error_could_change_winner(log_evidence, expected):
    fits = [create_fit("linear", 0), create_fit("gp", log_evidence, 100)]
    assert choose_refinements(fits) == expected


def test_skips_final_level_and_variants_of_one_candidate():
    leader = create_fit("linear", 0)
    assert not choose_refinements([leader, create_fit("gp", -50, 100, is_refinable=False)])
    assert not choose_refinements([leader, create_fit("gp", -50, 100)], lambda spec: "candidate")


def test_shortfall_of_leader_does_not_cause_tie():
    assert compute_difference_error(create_fit("gp", 50, 1_000), create_fit("linear", 0)) < 1.1


def test_refinement_changes_winner_and_is_stored(monkeypatch):
    monkeypatch.setattr(engine, "MIN_UNIVARIATE_ROWS", 300)
    monkeypatch.setattr(effort, "MAX_DENSE_ROWS", (0, 1_000, 1_000))
    monkeypatch.setattr(effort, "BASE_RANK", 15)
    monkeypatch.setattr(effort, "BASE_CELLS", 0)
    run = el.compare(to_frame(*make_interaction(400)), "y", models=["poly:2", "gp"]).run
    best = run.result.best
    assert (best.spec, best.approximation.refinement) == ("gp", 1)
    assert verify_run(run).matches
