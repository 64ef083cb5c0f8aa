"""Small designs for every likelihood, shared by the tests of likelihoods and of their engine."""

from copy import replace

import numpy as np
from scipy.special import expit

from evidencelab.data.design import make_design
from evidencelab.data.input_encoding import Input
from evidencelab.data.target_type import TargetType
from evidencelab.inference.engines import select_engine
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec

CASES = (
    "bernoulli",
    "binomial",
    "poisson",
    "negbin",
    "softmax",
    "student",
    "heteroscedastic",
    "censored gaussian",
    "censored student",
    "censored heteroscedastic",
)


def build_design(x, y, target_type="continuous", **fields):
    x = np.asarray(x, float).reshape(len(y), -1)
    inputs = [Input(f"x{index}") for index in range(x.shape[1])]
    design = make_design(x, np.asarray(y, float), inputs)
    return replace(design, target_type=TargetType(target_type), **fields)


def simulate_design(case, row_count=60, input_count=2, seed=0):
    """Return a design for one of `CASES`, and the name of its likelihood."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (row_count, input_count))
    latent = 1.5 * np.sin(x[:, 0]) + 0.3 * x[:, -1]
    sizes = rng.integers(1, 6, row_count).astype(float)
    match case:
        case "bernoulli":
            return build_design(x, rng.random(row_count) < expit(latent), "binary"), case
        case "binomial":
            y = rng.binomial(sizes.astype(int), expit(latent))
            return build_design(x, y, "binary", sizes=sizes), "bernoulli"
        case "poisson" | "negbin":
            y = rng.poisson(sizes * np.exp(latent) * rng.gamma(4, 1 / 4, row_count))
            return build_design(x, y, "count", sizes=sizes), case
        case "softmax":
            y = (np.outer(latent, [-1, 0, 1]) + rng.gumbel(size=(row_count, 3))).argmax(axis=1)
            return build_design(x, y, "category", target_levels=("a", "b", "c")), case
    y = latent + 0.4 * rng.standard_t(5, row_count)
    if not case.startswith("censored"):
        return build_design(x, y), case
    censoring = (y > 1.5).astype(int) - (y < -1)
    return build_design(x, np.clip(y, -1, 1.5), censoring=censoring), case.split()[1]


def create_engine(design, spec, likelihood=None):
    if likelihood:
        spec += f"{',' if ':' in spec.split('+')[-1] else ':'}likelihood={likelihood}"
    return select_engine(Model(parse_spec(spec), design))
