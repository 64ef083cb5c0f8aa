"""From arrays to `max_log_evidence`, against scikit-learn, GPy and mgcv in one run."""

import sys

import numpy as np

import evidencelab as el
from benchmarks import datasets, peers
from benchmarks.timing import format_duration, measure_best_time, print_heading, print_row

RIDGE_PEERS, GP_PEERS = [peers.fit_bayesian_ridge], [peers.fit_scikit_learn_gp, peers.fit_gpy]
CASES = [
    ("linear", "100,000 × 50", lambda: datasets.make_plane(100_000, 50), RIDGE_PEERS, 8),
    ("linear", "1,000,000 × 20", lambda: datasets.make_plane(1_000_000, 20), RIDGE_PEERS, 8),
    (
        "linear",
        "diabetes, 442 × 10",
        lambda: datasets.to_arrays(datasets.load_diabetes_frame()),
        RIDGE_PEERS,
        2,
    ),
    ("gp", "2,000 × 1", lambda: datasets.make_curve(2_000), GP_PEERS, 100),
    ("gp", "mcycle, 133 × 1", lambda: datasets.to_arrays(datasets.load_mcycle()), GP_PEERS, 2),
    ("gp", "1,000 × 3", lambda: datasets.make_surface(1_000, 3), GP_PEERS, 2),
    (
        "gp:ard",
        "concrete",
        lambda: datasets.to_arrays(datasets.load_example_frame("concrete")),
        GP_PEERS,
        3,
    ),
]


def time_evidencelab(x, y, spec):
    """Return the seconds to maximise and to integrate the evidence, and the maximum."""
    el.fit(x[:50], y[:50], spec)  # Warm-up: imports are not timed for any library.
    seconds, maximum = measure_best_time(lambda: el.fit(x, y, spec).max_log_evidence, 2.0)
    return seconds, measure_best_time(lambda: el.fit(x, y, spec).log_evidence)[0], maximum


def print_comparison(label, seconds, integral_seconds, peer, peer_seconds, target_ratio, quality):
    ratio = peer_seconds / seconds
    verdict = f"{ratio:.1f}×" + ("" if ratio >= target_ratio else " MISSED")
    times = format_duration(seconds), format_duration(integral_seconds)
    print_row(
        label,
        *times,
        f"{peer}, {format_duration(peer_seconds)}",
        verdict,
        f"{target_ratio}×",
        quality,
    )


def compare_with_python_peers(spec, label, make_data, peer_functions, target_ratio):
    x, y = make_data()
    seconds, integral_seconds, maximum = time_evidencelab(x, y, spec)
    peer_results = [fit_peer(x, y, spec) for fit_peer in peer_functions]
    fastest = min(peer_results, key=lambda peer: peer.seconds)
    peer_maximum = max(
        el.fit(x, y, spec, **peer.fixed_values).max_log_evidence for peer in peer_results
    )
    quality = f"{maximum:,.3f} against {peer_maximum:,.3f}" + " WORSE" * (
        peer_maximum > maximum + 1e-4
    )
    print_comparison(
        f"`{spec}`, {label}",
        seconds,
        integral_seconds,
        fastest.name,
        fastest.seconds,
        target_ratio,
        quality,
    )


def compare_with_mgcv():
    (x, y), (new_x, new_y) = datasets.make_curve(100_000), datasets.make_curve(20_000, seed=1)
    seconds, integral_seconds, _ = time_evidencelab(x, y, "rbf:40")
    peer_seconds, predicted = peers.fit_mgcv(x[:, 0], y, new_x[:, 0])
    predictions = el.fit(x, y, "rbf:40").predict(new_x).mean, predicted
    errors = [np.sqrt(np.mean((new_y - prediction) ** 2)) for prediction in predictions]
    quality = f"held-out error {errors[0]:.5f} against {errors[1]:.5f}"
    print_comparison(
        "`rbf:40`, 100,000 × 1", seconds, integral_seconds, "mgcv", peer_seconds, 3, quality
    )


def main(name_filter=""):
    print_heading("Work", "Maximum", "Integral", "Fastest peer", "Ratio", "Target", "Optimum")
    for case in CASES:
        if name_filter in f"{case[0]} {case[1]}":
            compare_with_python_peers(*case)
    if name_filter in "rbf:40":
        compare_with_mgcv()


if __name__ == "__main__":
    main(*sys.argv[1:])
