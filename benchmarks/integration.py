"""The integrated evidence of `gp:ard` against a long, independent run of sequential Monte Carlo."""

import numpy as np
from scipy import optimize, special, stats
from threadpoolctl import threadpool_limits

import evidencelab as el
from benchmarks import datasets
from benchmarks.timing import print_heading, print_row

MCMC_STEP_COUNT = 15


def compute_log_likelihood(positions, squared_distances, y):
    """Compute log p(y | g, ℓ) by dense algebra for each row (log g, log ℓ …) of `positions`."""
    n, values = len(y), []
    for batch in np.array_split(positions, 1 + len(positions) * n * n // 500_000):
        kernel = np.expm1(-0.5 * np.exp(-2 * batch[:, 1:]) @ squared_distances).reshape(-1, n, n)
        kernel -= kernel.mean(axis=1, keepdims=True)
        kernel -= kernel.mean(axis=2, keepdims=True)
        ratio = np.exp(batch[:, 0]) * n / np.trace(kernel, axis1=1, axis2=2)
        bordered = np.empty((len(batch), n + 1, n + 1))
        bordered[:, :n, :n] = np.eye(n) + ratio[:, None, None] * kernel
        bordered[:, n, :n] = bordered[:, :n, n] = y
        bordered[:, n, n] = 2 * y @ y
        cholesky_factor = np.linalg.cholesky(bordered)
        quadratic_form = np.square(cholesky_factor[:, n, :n]).sum(axis=1)
        determinant = 2 * np.log(cholesky_factor.diagonal(axis1=1, axis2=2)[:, :n]).sum(
            axis=1
        ) + np.log(n)
        values.append(-(n - 1) / 2 * np.log(np.pi * quadratic_form) - determinant / 2)
    return special.gammaln((n - 1) / 2) - np.log(2) + np.concatenate(values)


def estimate_smc_evidence(x, y, particle_count):
    rng, input_count = np.random.default_rng(0), x.shape[1]
    z, y = (x - x.mean(axis=0)) / x.std(axis=0), y - y.mean()
    squared_distances = np.square(z[:, None] - z).reshape(-1, input_count).T
    bandwidth_prior = stats.norm(np.log(input_count) / 2, 2)

    def compute_log_prior(positions):
        return stats.logistic.logpdf(positions[:, 0]) + bandwidth_prior.logpdf(
            positions[:, 1:]
        ).sum(axis=1)

    positions = np.column_stack(
        (rng.logistic(size=particle_count), bandwidth_prior.rvs((particle_count, input_count), rng))
    )
    values, inverse_temperature, log_evidence = (
        compute_log_likelihood(positions, squared_distances, y),
        0.0,
        0.0,
    )

    def compute_ess_margin(step):
        return 1 / np.square(special.softmax(step * values)).sum() / particle_count - 0.7

    while inverse_temperature < 1:
        step = (
            1 - inverse_temperature
            if compute_ess_margin(1 - inverse_temperature) > 0
            else optimize.brentq(compute_ess_margin, 0, 1 - inverse_temperature)
        )
        inverse_temperature, log_evidence = (
            inverse_temperature + step,
            log_evidence + special.logsumexp(step * values) - np.log(particle_count),
        )
        ancestors = rng.choice(particle_count, particle_count, p=special.softmax(step * values))
        positions, values = positions[ancestors], values[ancestors]
        for _ in range(MCMC_STEP_COUNT):
            jump = (
                positions[rng.permutation(particle_count)]
                - positions[rng.permutation(particle_count)]
            ) * 1.4
            proposals = positions + jump / np.sqrt(input_count + 1)
            proposals[:, 0] = np.minimum(proposals[:, 0], 20)
            proposal_values = compute_log_likelihood(proposals, squared_distances, y)
            log_acceptance = (
                inverse_temperature * (proposal_values - values)
                + compute_log_prior(proposals)
                - compute_log_prior(positions)
            )
            accept = np.log(rng.random(particle_count)) < log_acceptance
            positions[accept], values[accept] = proposals[accept], proposal_values[accept]
    return log_evidence


def main():
    cases = {
        "stackloss": (datasets.load_r_dataset("datasets", "stackloss", "stack.loss"), 2000),
        "mtcars": (datasets.load_mtcars(), 2000),
        "UScrime": (datasets.load_r_dataset("MASS", "UScrime", "y"), 2000),
        "diabetes": (datasets.load_diabetes_frame(), 250),
    }
    print_heading("Data", "EvidenceLab", "Sequential Monte Carlo", "Difference")
    for name, (frame, particle_count) in cases.items():
        x, y = datasets.to_arrays(frame)
        fit, reference = el.fit(x, y, "gp:ard"), estimate_smc_evidence(x, y, particle_count)
        estimate_text = f"{fit.log_evidence:.2f} ± {fit.log_evidence_error:.2f}"
        print_row(name, estimate_text, f"{reference:.2f}", f"{fit.log_evidence - reference:+.2f}")
    log_bayes_factors = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x, y = rng.normal(size=(50, 10)), rng.normal(size=50)
        log_bayes_factors.append(
            el.fit(x, y, "gp:ard").log_evidence - el.fit(x, y, "constant").log_evidence
        )
    median_gain = np.median(log_bayes_factors)
    print(f"\nPure noise, 10 inputs: median gain over the constant model {median_gain:+.2f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
