"""The evidence, posterior and predictions of curves, against independent computations."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, gammaln, logsumexp
from statsmodels.datasets import nile

import evidencelab as el
from evidencelab.inference.curves.evidence.draws import sample_parameters
from evidencelab.inference.engines import select_engine
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec
from evidencelab.study.preparation import prepare_study
from evidencelab.study.settings import Settings

X = np.geomspace(0.05, 10, 24)
NOISE = np.random.default_rng(0).standard_normal(24)
Y = 2 * X / (1 + X) * np.exp(0.06 * NOISE)


def fit_spec(spec, x=X, y=Y, target_type="continuous", **roles):
    frame = pd.DataFrame({"x": x, "y": y} | roles)
    settings = Settings(
        target="y", inputs=("x",), target_type=target_type, **{name: name for name in roles}
    )
    design = prepare_study(el.load(frame), settings).design
    return select_engine(Model(parse_spec(spec), design)).fit_model()


def compute_bayes_factor(spec, *args, **kwargs):
    first, second = (fit_spec(item, *args, **kwargs).integral for item in (spec, "constant"))
    return first.log_evidence - second.log_evidence


def integrate_raw_evidence(features, y):
    """Integrate over g and σ_y, up to a constant, for each one-feature model in `features`."""
    log_g = np.arange(-15, 25, 0.1)
    g, row_count = np.exp(log_g) * len(y), len(y)
    explained = (features @ y) ** 2 / np.square(features).sum(axis=-1)
    quadratic_forms = y @ y - explained[..., None] * g / (1 + g)
    log_densities = -row_count / 2 * np.log(quadratic_forms) - np.log1p(g) / 2
    return logsumexp(log_densities, b=expit(log_g) * expit(-log_g), axis=-1)


def get_prior_grid(fit, level_count):
    levels = (np.arange(level_count) + 0.5) / level_count
    return [prior.compute_quantiles(levels) for prior in fit.model.curves[0][0].mean.priors]


@pytest.mark.parametrize(
    ("option", "roles"),
    [("", {}), ("", {"weights": 1 + X}), ("target=log", {})],
)
def test_linear_formula_has_the_evidence_of_linear(option, roles):
    formula = fit_spec(f'formula:"a+b*x",{option}'.rstrip(","), **roles)
    linear = fit_spec(f"linear:{option}".rstrip(":"), **roles)
    assert formula.integral.log_evidence == pytest.approx(linear.integral.log_evidence, abs=1e-6)
    assert formula.optimum.value == pytest.approx(linear.optimum.value, abs=1e-6)


def test_quadrature_matches_a_grid_without_an_intercept():
    (k,) = get_prior_grid(fit_spec("curve:michaelis_menten"), 3_000)
    expected = logsumexp(integrate_raw_evidence(X / (k[:, None] + X), Y), b=1 / len(k))
    expected -= integrate_raw_evidence(np.ones(len(Y)), Y)
    assert compute_bayes_factor("curve:michaelis_menten") == pytest.approx(expected, abs=0.01)


def test_sampling_matches_a_grid():
    y = Y + 0.2 * NOISE
    k, hill = get_prior_grid(fit_spec("curve:hill"), 70)
    features = 1 / (1 + (k[:, None, None] / X) ** hill[:, None])
    expected = logsumexp(integrate_raw_evidence(features, y)) - 2 * math.log(70)
    expected -= integrate_raw_evidence(np.ones(len(y)), y)
    assert compute_bayes_factor("curve:hill", y=y) == pytest.approx(expected, abs=0.06)


def test_log_target_matches_a_grid():
    fit = fit_spec("curve:michaelis_menten,target=log")
    residuals = np.log(Y) - np.log(X / (get_prior_grid(fit, 3_000)[0][:, None] + X))
    log_ratios = -23 / 2 * np.log(residuals.var(axis=1) / np.log(Y).var())
    expected = fit_spec("constant:target=log").integral.log_evidence
    expected += logsumexp(log_ratios, b=1 / 3_000)
    assert fit.integral.log_evidence == pytest.approx(expected, abs=0.01)
    predicted = fit.predictor.predict(X[:, None]).mean
    assert predicted == pytest.approx(2 * X / (1 + X), rel=0.05)


@pytest.mark.parametrize("name", ["logistic4", "biexponential", "gompertz", "sine", "step"])
def test_bayes_factor_is_independent_of_units_and_row_order(name):
    rescaled = compute_bayes_factor(f"curve:{name}", 1e-6 * X[::-1], 1e5 * Y[::-1])
    assert rescaled == pytest.approx(compute_bayes_factor(f"curve:{name}"), abs=1e-5)


def test_step_finds_the_change_in_the_nile():
    data = nile.load_pandas().data
    fit = fit_spec("curve:step", data.year, data.volume)
    assert 1898 < fit.summarise_optimum(fit.optimum).shapes[0].setting <= 1899
    changes = sample_parameters(fit)[0].values[:, -1]
    assert np.mean((changes > 1898) & (changes <= 1899)) == pytest.approx(0.76, abs=0.05)


@pytest.mark.parametrize("spec", ["curve:sine", "curve:gaussian_peak", 'formula:"c+a*sin(w*x+p)"'])
def test_free_frequency_or_peak_does_not_win_on_noise(spec):
    assert compute_bayes_factor(spec, np.linspace(0, 10, 24), NOISE) < math.log(3)


def test_undetermined_sign_is_reported_as_positive():
    x = np.linspace(0, 4, 24)
    fit = fit_spec('formula:"a*exp(-(x/s)^2)"', x, np.exp(-(x**2) / 4) + 0.02 * NOISE)
    assert np.quantile(sample_parameters(fit)[0].values[:, 1], [0.025, 0.975]) == pytest.approx(
        [2, 2], abs=0.15
    )
    (s,) = get_prior_grid(fit, 20_000)
    y = fit.model.design.y
    expected = logsumexp(integrate_raw_evidence(np.exp(-((x / s[:, None]) ** 2)), y), b=1 / len(s))
    expected -= integrate_raw_evidence(np.ones(24), y)
    actual = fit.integral.log_evidence - fit_spec("constant", x, y).integral.log_evidence
    assert actual == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("spec", ["curve:logistic4", "curve:michaelis_menten,target=log"])
def test_parameter_draws_agree_with_the_predictor(spec):
    fit = fit_spec(spec)
    draws = sample_parameters(fit)[0]
    curves = draws.mean.compute_mean(X[:, None], draws.values) / fit.model.unit
    curves = np.exp(curves) if fit.model.spec.log_target else curves
    low, high = fit.predictor.predict(X[:, None]).interval(0.9, "function")
    errors = np.quantile(curves, [0.05, 0.95], axis=0) - [low, high]
    assert np.abs(errors / (high - low)).max() < 0.1


def test_binomial_formula_estimates_the_ld50():
    doses, deaths = 2.0 ** np.arange(6), np.array([1, 6, 15, 23, 30, 36])
    spec = 'formula:"b*log(x/ld50)",ld50=1..32'
    fit = fit_spec(spec, doses, deaths, "binary", trials=np.full(6, 40))
    # The joint posterior on a grid of g, the weight and the LD50, with no Laplace approximation.
    log_g, weights = np.arange(-8, 9, 0.25), np.linspace(-4, 4, 321)
    variances = np.exp(log_g)[:, None] * math.pi**2 / 3
    densities = np.exp(-(weights**2) / 2 / variances) / np.sqrt(variances)
    weight_prior = expit(log_g) * expit(-log_g) @ densities

    def integrate_weight(features):
        features = features / np.sqrt(np.square(features).mean(axis=-1, keepdims=True))
        latent = features[..., None, :] * weights[:, None]
        log_kernels = (deaths * latent - 40 * np.logaddexp(0, latent)).sum(axis=-1)
        return logsumexp(log_kernels, b=weight_prior, axis=-1)

    (ld50,) = get_prior_grid(fit, 300)
    log_posterior = integrate_weight(np.log(doses / ld50[:, None]))
    expected = logsumexp(log_posterior, b=1 / 300) - integrate_weight(np.ones(6))
    expected += gammaln([111, 129]).sum() - gammaln(240)
    expected += sum(math.log(math.comb(40, event_count)) for event_count in deaths)
    assert fit.integral.log_evidence == pytest.approx(expected, abs=0.2)
    posterior_mean = np.average(ld50, weights=np.exp(log_posterior - log_posterior.max()))
    draws = sample_parameters(fit)[0].values[:, 1]
    assert draws.mean() == pytest.approx(posterior_mean, abs=0.2)
    # The band of the probability crosses one half at the ends of the LD50's interval.
    prediction = fit.predictor.predict(np.quantile(draws, [0.025, 0.975])[:, None])
    low, high = prediction.interval(0.95, "function")
    assert (high[0], low[1]) == pytest.approx((0.5, 0.5), abs=0.015)


def test_process_shows_where_a_mechanism_fails():
    y = Y + 0.5 * np.sin(X)
    fit = fit_spec("curve:michaelis_menten+gp", y=y)
    assert fit.integral.log_evidence > fit_spec("curve:michaelis_menten", y=y).integral.log_evidence
    solver, optimum = fit.predictor.solver, fit.optimum
    posterior = solver.build_posterior(optimum.point, np.array([optimum.log_ratio]))
    terms = [bound.term_index for bound in solver.model.components]
    remainder = posterior.predict_component_means(solver.design.z)[terms.index(1)]
    assert np.corrcoef(remainder, np.sin(X))[0, 1] > 0.7  # the curve absorbs the first rise


def test_offset_under_another_likelihood_is_refused():
    with pytest.raises(el.InputError, match="no free amplitude multiplies"):
        fit_spec('formula:"x^b",likelihood=student')
