"""Dense reference implementations that share no code with the package."""

import numpy as np
from scipy import linalg, special, stats

MAX_LOG_SIGNAL = np.log(1e12)


def standardise_columns(x, training_x=None):
    training_x = x if training_x is None else training_x
    return (x - training_x.mean(axis=0)) / training_x.std(axis=0)


def compute_distances(a, b, lengths):
    return np.sqrt((((a[:, None, :] - b[None, :, :]) / lengths) ** 2).sum(axis=2))


def compute_squared_exponential(a, b, lengths):
    return np.exp(-(compute_distances(a, b, lengths) ** 2) / 2)


def compute_matern12(a, b, lengths):
    return np.exp(-compute_distances(a, b, lengths))


def compute_matern32(a, b, lengths):
    s = np.sqrt(3) * compute_distances(a, b, lengths)
    return (1 + s) * np.exp(-s)


def compute_matern52(a, b, lengths):
    s = np.sqrt(5) * compute_distances(a, b, lengths)
    return (1 + s + s**2 / 3) * np.exp(-s)


def compute_periodic(a, b, length, period):
    return np.exp(-2 * np.sin(np.pi * (a - b.T) / period) ** 2 / length**2)


def build_even_rbfs(x, basis_count, length, training_x=None):
    training_x = x if training_x is None else training_x
    return compute_squared_exponential(
        x, np.linspace(training_x.min(), training_x.max(), basis_count)[:, None], length
    )


def compute_log_evidence(covariance, y):
    """log ∫ N(y; b, covariance) db, through the density of the contrasts."""
    helmert = linalg.helmert(len(y))
    contrasts = stats.multivariate_normal(cov=helmert @ covariance @ helmert.T)
    return contrasts.logpdf(helmert @ y) - np.log(len(y)) / 2


def compute_posterior(covariance, cross_covariance, prior_variance, y):
    """The mean and variance of b + f at new points, with a flat prior on b."""
    inverse = np.linalg.inv(covariance)
    precision = inverse.sum()
    intercept = (inverse @ y).sum() / precision
    mean = intercept + cross_covariance @ inverse @ (y - intercept)
    unexplained = 1 - (cross_covariance @ inverse).sum(axis=1)
    return mean, prior_variance - ((cross_covariance @ inverse) * cross_covariance).sum(
        axis=1
    ) + unexplained**2 / precision


def compute_ratio_profile(kernel, y, log_g):
    """For each g: the evidence at the best σ_y, and with σ_y integrated out."""
    n, m = len(y), len(y) - 1
    helmert = linalg.helmert(n)
    eigenvalues, vectors = np.linalg.eigh(helmert @ kernel @ helmert.T)
    eigenvalues = np.maximum(eigenvalues, 0)
    signal = np.outer(np.exp(log_g) * n / eigenvalues.sum(), eigenvalues)
    q = ((vectors.T @ helmert @ y) ** 2 / (1 + signal)).sum(axis=1)
    d = np.log(n) + np.log1p(signal).sum(axis=1)
    maximised = -(m * np.log(2 * np.pi * q / m) + d + m) / 2
    return maximised, special.gammaln(m / 2) - np.log(2) - m / 2 * np.log(np.pi * q) - d / 2


def compute_grid_evidence(build_kernel, y, input_count=1, step=0.05):
    """The maximum and the integral over g and one bandwidth, by brute force."""
    log_g = np.arange(MAX_LOG_SIGNAL, -25, -0.05)
    log_lengths = np.log(input_count) / 2 + np.arange(-8, 8 + step / 2, step)
    maximised, marginal = np.array(
        [
            compute_ratio_profile(build_kernel(np.exp(log_length)), y, log_g)
            for log_length in log_lengths
        ]
    ).swapaxes(0, 1)
    log_prior = stats.norm.logpdf(log_lengths, np.log(input_count) / 2, 2)[
        :, None
    ] + stats.logistic.logpdf(log_g)
    return maximised.max(), special.logsumexp(marginal + log_prior) + np.log(0.05 * step)
