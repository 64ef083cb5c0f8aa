"""How often the search invents structure, in pure noise and in straight lines."""

import time

import numpy as np

import evidencelab as el
from benchmarks.datasets import to_frame
from benchmarks.timing import print_heading, print_row

TABLE_COUNT = 100


def simulate_table(seed, slope):
    """Vary the size, the inputs' distribution, and whether the target can be logged."""
    rng = np.random.default_rng(seed)
    shape = rng.choice([20, 50, 100, 200]), 1 if slope else rng.choice([1, 1, 2, 5])
    choices = [rng.uniform(1, 10, shape), rng.normal(size=shape), rng.lognormal(size=shape)]
    if shape[1] == 1:
        choices.append(np.arange(1.0, shape[0] + 1)[:, None])
    x = choices[seed % len(choices)]
    signal = slope * (x[:, 0] - x[:, 0].mean()) / x[:, 0].std()
    return to_frame(x, rng.choice([0, 20]) + signal + rng.normal(size=shape[0]))


def main():
    print_heading("Tables", "Candidate", "First", "First or tied", "Median CPU")
    for title, slope, expected in (("Noise", 0, "Constant"), ("Lines", 2, "Linear")):
        first_count, tied_count, seconds = 0, 0, []
        for seed in range(TABLE_COUNT):
            start = time.process_time()
            result = el.compare(simulate_table(seed, slope), "y").run.result
            seconds.append(time.process_time() - start)
            leaders = [result.settings.get_candidate(spec) for spec in result.verdict.leaders]
            first_count += leaders[0] == expected
            tied_count += expected in leaders
        print_row(title, expected, first_count, tied_count, f"{np.median(seconds):.2f} s")


if __name__ == "__main__":
    main()
