from copy import replace

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from benchmarks.datasets import load_r_dataset
from evidencelab.api.tables import to_table
from evidencelab.study import compare
from evidencelab.study.analyses.checks import run_model_checks
from evidencelab.study.compare import compare_models
from evidencelab.study.preparation import prepare_study
from evidencelab.study.search.cures import list_cures, list_model_cures
from evidencelab.study.search.rounds import plan_round
from evidencelab.study.search.trail import list_trail
from evidencelab.study.settings import Settings, Variant


def search_frame(frame, **settings):
    return compare_models(to_table(frame), Settings(target=frame.columns[-1], **settings))


def simulate_line(row_count, draw_noise):
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, row_count)
    return pd.DataFrame({"x": x, "y": 2 * x + draw_noise(rng, x)})


@pytest.fixture(scope="module")
def mammals():
    return search_frame(load_r_dataset("MASS", "mammals", "brain"))


def test_brain_weight_is_a_line_on_log_log_axes(mammals):
    best = mammals.result.best
    assert best.spec == "linear(log(body)):target=log"
    assert best.title == "Linear, log body, log target"


def test_probabilities_follow_the_variants_shares(mammals):
    result = mammals.result
    variants = result.settings.get_variants()
    scores = np.array(
        [fit.log_evidence + np.log(variants[fit.spec].prior) for fit in result.models]
    )
    expected = np.exp(scores - np.logaddexp.reduce(scores))
    assert [fit.probability for fit in result.models] == pytest.approx(expected, abs=1e-9)
    probabilities = [candidate.probability for candidate in result.candidates]
    assert probabilities == sorted(probabilities, reverse=True)
    assert sum(probabilities) == pytest.approx(1)
    assert len(probabilities) < len(result.models) / 2


def test_trail_gives_each_gain_over_the_parent(mammals):
    result = mammals.result
    step = next(step for step in list_trail(result) if step.spec == result.best.spec)
    assert step.change == "Use log body"
    assert step.gain == result.best.log_evidence - result.get_model(step.parent).log_evidence > 50


def test_resolved_settings_repeat_the_run_without_searching(mammals, monkeypatch):
    assert plan_round(mammals) is None
    assert prepare_study(mammals.table, mammals.result.settings).setup == mammals.result.setup
    monkeypatch.setattr(compare, "_plan_round", lambda run: pytest.fail("searched again"))
    assert compare_models(mammals.table, mammals.result.settings).result == mammals.result


@pytest.mark.parametrize("changes", [{"search": False}, {"models": ("linear",)}, {"raw": True}])
def test_search_is_off(mammals, changes):
    result = compare_models(mammals.table, Settings(target="brain", **changes)).result
    assert not result.settings.variants
    assert len(result.candidates) == len(result.models)


def test_a_prior_scales_every_variant_of_its_candidate(mammals):
    settings = replace(mammals.result.settings, priors={"linear": 0.0})
    result = compare_models(mammals.table, settings).result
    assert next(item for item in result.candidates if item.name == "Linear").probability == 0


def test_a_failed_proposal_does_not_lose_the_run(mammals, monkeypatch):
    fit_model = compare.fit_model

    def fail_on_additive(model, spec, progress):
        if spec.startswith("additive"):
            raise np.linalg.LinAlgError("singular")
        return fit_model(model, spec, progress)

    monkeypatch.setattr(compare, "fit_model", fail_on_additive)
    result = compare_models(mammals.table, Settings(target="brain")).result
    assert set(result.failures.values()) == {"singular"}
    assert result.best.spec == mammals.result.best.spec


def test_saturating_curve_for_each_level_and_no_oversized_rbf():
    result = search_frame(load_r_dataset("datasets", "Puromycin", "rate")).result
    assert result.best.spec.startswith(("curve(conc):hill,by=state", "curve(conc):michaelis"))
    assert not any(spec.startswith("rbf") for spec in result.settings.models)


@pytest.mark.parametrize(
    ("draw_noise", "likelihood"),
    [
        (lambda rng, x: 0.2 * rng.standard_t(1.5, len(x)), "student"),
        (lambda rng, x: 0.2 * np.exp(1.5 * x) * rng.normal(size=len(x)), "heteroscedastic"),
    ],
)
def test_noise_is_modelled(draw_noise, likelihood):
    assert search_frame(simulate_line(120, draw_noise)).result.best.spec == (
        f"linear:likelihood={likelihood}"
    )


def test_noise_alone_gives_the_constant():
    frame = simulate_line(80, lambda rng, x: rng.normal(size=len(x)) - 2 * x)
    assert search_frame(frame).result.best.spec == "constant"


def test_skewed_input_with_zeros_is_logged():
    rng = np.random.default_rng(0)
    x = np.floor(rng.lognormal(1.5, 1.6, 150))
    frame = pd.DataFrame({"x": x, "z": rng.normal(size=150)})
    frame["y"] = np.log(x + 1) + frame["z"] + rng.normal(0, 0.2, 150)
    assert search_frame(frame).result.best.spec == "linear(log(x+1),z)"


def test_seasonal_series_is_forecast():
    rng = np.random.default_rng(0)
    months = np.arange(72)
    values = 0.1 * months + np.tile(rng.normal(0, 2, 12), 6) + rng.normal(0, 0.2, 72)
    frame = pd.DataFrame({"date": pd.date_range("2001", periods=72, freq="MS"), "y": values})
    result = el.compare(frame[:60], "y")
    assert "yearly season" in result.best.title
    assert np.abs(result.predict(frame[60:]).mean - values[60:]).mean() < 0.4


def test_slowly_converging_fit_is_abandoned(monkeypatch):
    monkeypatch.setattr(Variant, "work_limit", 1e-3)
    result = search_frame(simulate_line(120, lambda rng, x: rng.standard_t(1.5, len(x)))).result
    assert result.failures
    assert all("abandoned" in reason for reason in result.failures.values())
    assert not any("likelihood" in fit.spec for fit in result.models)


def test_bic_comment_follows_the_values_in_the_ranking():
    result = search_frame(load_r_dataset("MASS", "Animals", "brain")).result
    assert min(result.best_variants, key=lambda fit: fit.bic or np.inf) is result.best
    assert result.verdict.bic == "BIC agrees."


def test_cure_is_a_variant_with_a_share_of_the_prior(mammals):
    cures = [cure for item in list_model_cures(mammals, "linear").values() for cure in item]
    variants = [cure.variant for cure in cures if cure.spec and not cure.is_compared]
    assert variants
    assert all(variant.prior < 0.2 for variant in variants)


def test_cure_of_another_family_is_not_ranked_as_the_constant(mammals):
    check = replace(run_model_checks(mammals).checks[0], name="correlated_residuals")
    variants = {cure.spec: cure.variant for cure in list_cures(mammals, "constant", check)}
    assert variants["gp:matern12"].candidate == "Matérn 1/2 process"
