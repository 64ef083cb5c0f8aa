"""Yes/no and count targets, from arrays to `max_log_evidence`, against peers in one run."""

import sys

import numpy as np
from scipy.special import expit

import evidencelab as el
from benchmarks import peers
from benchmarks.fitting import print_comparison, time_evidencelab
from benchmarks.timing import print_heading

TEST_ROWS = 5_000


def make_classes(row_count, input_count, compute_log_odds):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count + TEST_ROWS, input_count))
    return x, (rng.random(len(x)) < expit(compute_log_odds(x))).astype(float)


def make_counts(row_count):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, (row_count + TEST_ROWS, 1))
    mean = np.exp(1 + np.sin(x[:, 0]) + 0.4 * np.cos(2.5 * x[:, 0]))
    return x, rng.negative_binomial(3, 3 / (3 + mean)).astype(float)


def compute_log_loss(y, probabilities):
    return -np.log(np.where(y == 1, probabilities, 1 - probabilities)).mean()


def compute_rmse(y, means):
    return np.sqrt(np.mean((y - means) ** 2))


CASES = [
    (
        "linear:likelihood=bernoulli",
        lambda: make_classes(100_000, 50, lambda x: x @ np.linspace(-0.4, 0.4, 50)),
        ("LogisticRegressionCV", peers.fit_logistic_regression, compute_log_loss, 2),
    ),
    (
        "gp:likelihood=bernoulli",
        lambda: make_classes(2_000, 1, lambda x: 2 * np.sin(2.5 * x[:, 0])),
        ("GaussianProcessClassifier", peers.fit_process_classifier, compute_log_loss, 20),
    ),
    (
        "gp:likelihood=bernoulli",
        lambda: make_classes(1_000, 5, lambda x: 2 * np.sin(1.5 * x[:, 0]) + x[:, 1] * x[:, 2]),
        ("GaussianProcessClassifier", peers.fit_process_classifier, compute_log_loss, 2),
    ),
    (
        "rbf:20,likelihood=negbin",
        lambda: make_counts(100_000),
        ("mgcv", peers.fit_mgcv_counts, compute_rmse, 2),
    ),
]


def compare_with_peer(spec, make_data, peer):
    peer_name, fit_peer, compute_loss, target_ratio = peer
    x, y = make_data()
    x, y, test_x, test_y = x[TEST_ROWS:], y[TEST_ROWS:], x[:TEST_ROWS], y[:TEST_ROWS]
    seconds, integral_seconds, _ = time_evidencelab(x, y, spec)
    peer_seconds, peer_predictions = fit_peer(x, y, test_x)
    loss = compute_loss(test_y, el.fit(x, y, spec).predict(test_x).mean)
    quality = f"{loss:.4f} against {compute_loss(test_y, peer_predictions):.4f}"
    label = f"`{spec}`, {len(x):,} × {x.shape[1]}"
    print_comparison(
        label, seconds, integral_seconds, peer_name, peer_seconds, target_ratio, quality
    )


def main(name_filter=""):
    print_heading("Work", "Maximum", "Integral", "Peer", "Ratio", "Target", "Held-out loss")
    for case in CASES:
        if name_filter in case[0]:
            compare_with_peer(*case)


if __name__ == "__main__":
    main(*sys.argv[1:])
