"""Result types shared by all inference engines."""

import math
from dataclasses import dataclass, field

import msgspec
import numpy as np

from evidencelab.arrays import Floats
from evidencelab.formatting import format_number
from evidencelab.models.model import HyperparameterPoint

POSTERIOR_SAMPLE_COUNT = 4_000
ZERO, INFINITY, CAP = "zero", "infinity", "cap"
"""The values of `Hyperparameter.limit`."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The log evidence `value` at one position. The other scalars are as in `Optimum`."""

    value: float
    gradient: Floats
    point: HyperparameterPoint
    log_ratio: float
    variance: float


class Optimum(msgspec.Struct, frozen=True):
    """A local maximum of the log evidence, in the units of the model's design.

    `log_ratio` is log σ_w²/`variance` for a component whose `point.log_variance_ratios` entry is 0,
    and `variance` is σ_y². `limits` maps the index of a shape parameter at a bound to "low" or
    "high". `inactive_components` lists those with σ_w = 0. `at_cap` means that the evidence is
    maximal at the upper bound of g, and `is_cap_binding` that it is still increasing there.
    """

    value: float = msgspec.field(name="value")
    point: HyperparameterPoint = msgspec.field(name="point")
    log_ratio: float = msgspec.field(name="log_ratio")
    variance: float = msgspec.field(name="variance")
    limits: dict[int, str] = msgspec.field(name="limits", default_factory=dict)
    inactive_components: tuple[int, ...] = msgspec.field(name="silent", default=())
    at_cap: bool = msgspec.field(name="at_cap", default=False)
    is_cap_binding: bool = msgspec.field(name="held_by_cap", default=False)


class Node(msgspec.Struct, frozen=True):
    """Components of the posterior mixture that share `point`, one for each of `log_ratios`."""

    point: HyperparameterPoint = msgspec.field(name="point")
    log_ratios: tuple[float, ...] = msgspec.field(name="log_ratios")
    weights: tuple[float, ...] = msgspec.field(name="weights")


@dataclass(frozen=True, eq=False)
class PosteriorSamples:
    """Equally weighted posterior draws, one per row.

    The columns are the log shape parameters, each component's log ρ, each free log g, and the log
    likelihood parameters. `quadratic_form` is Q, which only the Gaussian engine sets.
    """

    shapes: Floats
    log_ratios: Floats
    log_signals: Floats
    quadratic_form: Floats = field(default_factory=lambda: np.empty(0))
    likelihood_values: Floats = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True, eq=False)
class Integral:
    log_evidence: float
    standard_error: float
    nodes: tuple[Node, ...]
    samples: PosteriorSamples


class Approximation(msgspec.Struct, frozen=True):
    """How the evidence of a Gaussian process on a large table was computed.

    `solver` is "inducing", with `inducing_count` rows, or "kernel" for the exact matrix. The errors
    are in log evidence: `truncation_error` estimates the distance to the exact process, and
    `integration_error` is that of the integral over the hyperparameters. `refinement` is the level
    of effort, and `is_refinable` whether a higher level would reduce an error.
    """

    solver: str = msgspec.field(name="solver")
    inducing_count: int = msgspec.field(name="inducing_count")
    truncation_error: float = msgspec.field(name="truncation_error")
    integration_error: float = msgspec.field(name="integration_error")
    refinement: int = msgspec.field(name="refinement")
    is_refinable: bool = msgspec.field(name="is_refinable")


class Hyperparameter(msgspec.Struct, frozen=True):
    """One hyperparameter in the user's units.

    `setting` is the number in use; at a `limit` it is only a bound, and `value` is None. `name` is
    the spec's option, and `term` and `input` distinguish several of that name. `interval` is the
    central 95% credible interval, and `searched` the search range.
    """

    name: str = msgspec.field(name="name")
    label: str = msgspec.field(name="label")
    setting: float = msgspec.field(name="setting")
    unit: str = msgspec.field(name="unit", default="")
    term: int = msgspec.field(name="term", default=0)
    input: str | None = msgspec.field(name="input", default=None)
    pinned: bool = msgspec.field(name="pinned", default=False)
    limit: str | None = msgspec.field(name="limit", default=None)
    interval: tuple[float, float] | None = msgspec.field(name="interval", default=None)
    searched: tuple[float, float] | None = msgspec.field(name="searched", default=None)

    def __str__(self) -> str:
        """Format the value with its unit, or else its limit."""
        if self.limit == CAP:
            return "at cap"
        if self.limit:
            return f"→ {format_number(self.limiting_value)}"
        return f"{format_number(self.setting)} {self.unit}".strip()

    @property
    def key(self) -> str:
        return f"{self.name}:{self.term}:{self.input or ''}"

    @property
    def value(self) -> float | None:
        return None if self.limit else self.setting

    @property
    def limiting_value(self) -> float:
        return {ZERO: 0.0, INFINITY: math.inf, CAP: math.nan}.get(self.limit or "", self.setting)


class CurveFit(msgspec.Struct, frozen=True):
    """What the maximum-likelihood fit of a model with a curve adds to `LeastSquares`.

    `weights` are those of other terms' features, the curve's values, then any auxiliary weights.
    `unidentified` and `bounded` hold parameter labels. `irregularity` is a clause that says why the
    fit is not a smooth interior peak, or is empty.
    """

    weights: tuple[float, ...] = msgspec.field(name="weights")
    unidentified: tuple[str, ...] = msgspec.field(name="unidentified")
    bounded: tuple[str, ...] = msgspec.field(name="bounded")
    irregularity: str = msgspec.field(name="irregularity")


class LeastSquares(msgspec.Struct, frozen=True):
    """A maximum-likelihood fit.

    `rank` counts the independent weights, without the intercept; `parameters` is BIC's K.
    `secondary_deviance_gap` is the deviance of the second-best bandwidth optimum minus `deviance`.
    `residual_squares` and `residual_sd` are None unless the fit is by least squares.
    """

    point: HyperparameterPoint = msgspec.field(name="point")
    residual_squares: float | None = msgspec.field(name="residual_squares")
    rank: int = msgspec.field(name="rank")
    parameters: int = msgspec.field(name="parameters")
    deviance: float | None = msgspec.field(name="deviance")
    residual_sd: float | None = msgspec.field(name="residual_sd")
    redundant: tuple[str, ...] = msgspec.field(name="redundant", default=())
    at_limit: bool = msgspec.field(name="at_limit", default=False)
    secondary_deviance_gap: float | None = msgspec.field(name="runner_up", default=None)
    curve: CurveFit | msgspec.UnsetType = msgspec.field(name="curve", default=msgspec.UNSET)


def compute_midpoints(level_count: int) -> Floats:
    """Return the midpoints of `level_count` equal subintervals of [0, 1]."""
    return (np.arange(level_count) + 0.5) / level_count


def resample_indices(weights: Floats, draw_count: int, total: float = 1.0) -> Floats:
    """Select ascending indices by systematic resampling of `weights`, which sum to `total`."""
    return np.searchsorted(np.cumsum(weights)[:-1], compute_midpoints(draw_count) * total)
