import numpy as np
import pytest
from latent_designs import CASES, create_engine, simulate_design
from scipy import stats
from scipy.special import expit, softmax

from evidencelab.errors import InputError


def bind_likelihood(case, row_count=60):
    design, name = simulate_design(case, row_count)
    likelihood = create_engine(design, "linear", name).model.build_likelihood()
    latent = 0.7 * np.random.default_rng(1).normal(size=(likelihood.latent_count, row_count))
    return likelihood, latent, [0.3] * len(likelihood.parameters)


def compute_reference_density(case, likelihood, latent):
    design, y, parameter = likelihood.design, likelihood.y, np.exp(0.3)
    match case:
        case "bernoulli" | "binomial":
            return stats.binom.logpmf(
                y, 1 if design.sizes is None else design.sizes, expit(latent[0])
            )
        case "poisson":
            return stats.poisson.logpmf(y, design.sizes * np.exp(latent[0]))
        case "negbin":
            mean = design.sizes * np.exp(latent[0])
            return stats.nbinom.logpmf(y, parameter, parameter / (parameter + mean))
        case "softmax":
            probabilities = softmax(likelihood.contrasts @ latent, axis=0)
            return np.log(probabilities[y.astype(int), np.arange(len(y))])
    scale = parameter * np.exp(latent[1:].sum(axis=0))
    noise = stats.t(4, latent[0], scale) if "student" in case else stats.norm(latent[0], scale)
    censoring = 0 if design.censoring is None else design.censoring
    return np.choose(censoring + 1, [noise.logcdf(y), noise.logpdf(y), noise.logsf(y)])


@pytest.mark.parametrize("case", CASES)
def test_log_density_matches_scipy(case):
    likelihood, latent, values = bind_likelihood(case)
    expected = compute_reference_density(case, likelihood, latent)
    np.testing.assert_allclose(likelihood.compute_log_density(latent, values), expected, atol=1e-10)


@pytest.mark.parametrize("case", CASES)
def test_derivatives_match_differences(case):
    likelihood, latent, values = bind_likelihood(case)
    gradient = likelihood.compute_gradient(latent, values)
    negative_hessian = likelihood.compute_negative_hessian(latent, values)
    for index, step in enumerate(1e-5 * np.eye(len(latent))[..., None]):
        for function, expected in (
            (likelihood.compute_log_density, gradient[index]),
            (likelihood.compute_gradient, -negative_hessian[index]),
        ):
            change = function(latent + step, values) - function(latent - step, values)
            np.testing.assert_allclose(change / 2e-5, expected, rtol=1e-5, atol=1e-6)
    information = likelihood.compute_information(latent, values).transpose(2, 0, 1)
    assert np.linalg.eigvalsh(information).min() > -1e-12


@pytest.mark.parametrize("case", [case for case in CASES if "censored" not in case])
def test_sampled_targets_have_uniform_quantile_residuals(case):
    likelihood, latent, values = bind_likelihood(case, 3000)
    rng = np.random.default_rng(2)
    design = likelihood.design.replace_target(likelihood.sample_target(latent, values, rng))
    lower, upper = type(likelihood)(design).compute_cdf_bounds(latent, values)
    assert stats.kstest(rng.uniform(lower, upper), "uniform").pvalue > 0.01


@pytest.mark.parametrize("df", [1, 4, 30, 1000])
def test_variance_mixture_has_the_quantiles_of_students_t(df):
    design, _ = simulate_design("student")
    likelihood = create_engine(design, f"linear:df={df}", "student").model.build_likelihood()
    weights, variances = likelihood.get_variance_mixture()
    for level in (0.75, 0.975):
        cdf = weights @ stats.norm.cdf(stats.t.ppf(level, df) / np.sqrt(variances))
        assert cdf == pytest.approx(level, abs=2e-3)


@pytest.mark.parametrize(
    ("case", "spec", "message"),
    [
        ("bernoulli", "linear:likelihood=poisson", "for a count target"),
        ("poisson", "linear:target=log", "cannot have target=log"),
        ("poisson", "linear:sigma_y=1", "has no sigma_y"),
        ("student", "linear:df=3", "has no df"),
        ("student", "linear:likelihood=student,df=0.2", "df must be"),
    ],
)
def test_rejects_options_that_the_likelihood_lacks(case, spec, message):
    with pytest.raises(InputError, match=message):
        create_engine(simulate_design(case)[0], spec)
