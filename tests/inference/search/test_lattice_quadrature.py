import math

import pytest
from latent_designs import create_engine, simulate_design

from evidencelab.inference.search import lattice_quadrature


@pytest.mark.parametrize(("case", "is_separable"), [("negbin", True), ("student", False)])
def test_predicted_lattice_agrees_with_the_full_one_or_falls_back_to_it(
    case, is_separable, monkeypatch
):
    design, likelihood = simulate_design(case, row_count=120, input_count=1)
    engine, results = create_engine(design, "gp", likelihood), []
    for max_seconds in (0.0, math.inf):
        monkeypatch.setattr(lattice_quadrature, "FULL_LATTICE_SECONDS", max_seconds)
        fit, steps = engine.fit_model(), []
        fit.objective.on_step = lambda steps=steps: steps.append(1)
        results.append((fit.integral, len(steps)))
    (predicted, predicted_count), (full, full_count) = results
    assert (predicted_count < full_count / 2) == is_separable
    assert predicted.log_evidence == pytest.approx(
        full.log_evidence, abs=0.05 + 3 * predicted.standard_error
    )
