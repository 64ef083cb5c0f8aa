"""Seeded synthetic data sets, each illustrating one property of model selection."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evidencelab.arrays import Floats

type Points = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False)
class Simulation:
    """A target of `compute_true_mean`(`x`) plus Gaussian noise, unless `fixed_y` gives it.

    With two `classes`, the true mean is the probability of the second, and y is a class index.
    """

    x: Floats
    compute_true_mean: Callable[[Floats], Floats]
    noise_sd: float = 1.0
    seed: int = 0
    fixed_y: tuple[float, ...] = ()
    classes: tuple[str, ...] = ()
    columns: tuple[str, str] = ("x", "y")

    def generate_points(self) -> Points:
        rng, mean = np.random.default_rng(self.seed), self.compute_true_mean(self.x)
        if self.classes:
            return self.x.round(3), 1.0 * (rng.random(len(mean)) < mean)
        y = np.array(self.fixed_y or mean + rng.normal(0, self.noise_sd, len(mean)))
        return self.x.round(3), y.round(3)


@dataclass(frozen=True)
class SyntheticDataset:
    """`focus` is the spec in `models`, and `view` the "tab" or "tab/view", that show the lesson."""

    key: str
    title: str
    description: str
    simulation: Simulation
    models: tuple[str, ...]
    focus: str
    view: str = "fit"


CLASS_MEANS, CLASS_SDS = np.array([0.0, 1.0]), np.array([3.0, 0.7])
"""Of the input within the broad class and the narrow class, which are equally frequent."""


def _simulate_classes(row_count: int, seed: int) -> Simulation:
    def compute_narrow_probability(x: Floats) -> Floats:
        broad, narrow = (np.exp(-0.5 * ((x[:, None] - CLASS_MEANS) / CLASS_SDS) ** 2) / CLASS_SDS).T
        return narrow / (broad + narrow)

    x = np.random.default_rng(seed).normal(CLASS_MEANS, CLASS_SDS, (row_count // 2, 2)).ravel()
    return Simulation(
        x,
        compute_narrow_probability,
        seed=seed + 1,
        classes=("broad", "narrow"),
        columns=("x", "class"),
    )


NARROW_RBF_SPEC = "rbf:200,bandwidth=0.005"
SYNTHETIC_DATASETS = (
    SyntheticDataset(
        "bend",
        "Confidently wrong",
        "A straight line through a bend has a narrow band, and misses the truth almost everywhere. "
        "Only the evidence of a more flexible model shows it up.",
        Simulation(np.linspace(0, 10, 120), lambda x: np.abs(x - 4) + 0.5 * x, 0.4, seed=1),
        ("constant", "linear", "poly:2", "gp"),
        focus="linear",
    ),
    SyntheticDataset(
        "five-points",
        "Nine degrees, five points",
        "Least squares cannot fit a ninth-degree polynomial to five points, so it has no BIC. "
        "The Bayesian fit stays honest: its bands are wide, and the line wins.",
        Simulation(np.arange(5.0), lambda x: 1 + x, fixed_y=(1.1, 1.9, 3.2, 3.9, 5.1)),
        ("constant", "linear", "poly:9"),
        focus="poly:9",
    ),
    SyntheticDataset(
        "narrow",
        "Too narrow to learn",
        "RBFs far narrower than the gaps between the points learn nothing, and do no better than "
        "a constant. The same RBFs win once they may choose their width.",
        Simulation(np.linspace(0, 1, 20), lambda x: np.sin(2 * np.pi * x), 0.2, seed=1),
        ("constant", NARROW_RBF_SPEC, "rbf:200"),
        focus=NARROW_RBF_SPEC,
    ),
    SyntheticDataset(
        "noise",
        "Patterns in pure noise",
        "These points are pure noise, yet the maximised evidence prefers 30 RBFs. "
        "Integrated over its hyperparameters, the evidence rightly prefers the constant.",
        Simulation(np.arange(1.0, 51), np.zeros_like, 1.0, seed=48),
        ("constant", "linear", "poly:3", "rbf:30", "gp"),
        focus="rbf:30",
    ),
    SyntheticDataset(
        "disagreement",
        "BIC disagrees",
        "BIC charges for all 20 weights, and so prefers a straight line. "
        "The evidence charges only for those the data determine, and finds the real ripple.",
        Simulation(
            np.linspace(0, 10, 40).round(2), lambda x: 0.5 * x + 0.8 * np.sin(1.6 * x), 0.5, seed=2
        ),
        ("constant", "linear", "rbf:20"),
        focus="rbf:20",
    ),
    SyntheticDataset(
        "catch-up",
        "The evidence lags",
        "A flexible curve predicts new rows better than the line long before it wins. "
        "The evidence still counts its poor first predictions; the switch distribution moves on.",
        Simulation(np.linspace(0, 10, 300), lambda x: x + 0.33 * np.sin(1.3 * x), 0.4, seed=1),
        ("constant", "linear", "poly:9"),
        focus="poly:9",
        view="compare/growth",
    ),
    SyntheticDataset(
        "classes",
        "Broad and narrow classes",
        "A broad class surrounds a narrow one, and so claims the extremes on both sides. "
        "A shared variance, like a logistic line, allows one boundary; separate ones find both.",
        _simulate_classes(200, seed=1),
        ("constant", "linear", "poly:2"),
        focus="poly:2",
        view="compare/classifiers",
    ),
    SyntheticDataset(
        "dose-response",
        "Dose and response",
        "A simulated assay in triplicate, with a true EC50 of 3 and a Hill slope of 1.8. "
        "The curve of the right form beats a flexible one, and its parameters are the result.",
        Simulation(
            np.repeat([0.1, 0.3, 0.6, 1, 2, 3, 6, 10, 30, 100], 3),
            lambda dose: 5 + 90 / (1 + (3 / np.maximum(dose, 1e-9)) ** 1.8),
            noise_sd=4,
            seed=1,
            columns=("dose", "response"),
        ),
        ("constant", "linear", "gp", "curve:michaelis_menten", "curve:logistic4"),
        focus="curve:logistic4",
    ),
)
