"""The stored result of scoring subsets."""

import msgspec
import numpy as np

from evidencelab.arrays import Floats


class InputEvidence(msgspec.Struct, frozen=True):
    """One input's inclusion. It has no Bayes factor if forced, constant or over the slope limit."""

    name: str = msgspec.field(name="name")
    forced: bool = msgspec.field(name="forced")
    prior_inclusion: float = msgspec.field(name="prior_inclusion")
    inclusion: float = msgspec.field(name="inclusion")
    log_bayes_factor: float | None = msgspec.field(name="log_bayes_factor")
    bic_inclusion: float = msgspec.field(name="bic_inclusion")
    bic_log_bayes_factor: float | None = msgspec.field(name="bic_log_bayes_factor")


class SubsetModel(msgspec.Struct, frozen=True):
    """One subset, against the constant model. Sampling may be unable to give its probability."""

    inputs: tuple[str, ...] = msgspec.field(name="inputs")
    slope_count: int = msgspec.field(name="slopes")
    r_squared: float = msgspec.field(name="r_squared")
    probability: float | None = msgspec.field(name="probability")
    log_bayes_factor: float = msgspec.field(name="log_bayes_factor")
    bic_probability: float | None = msgspec.field(name="bic_probability")
    bic_log_bayes_factor: float = msgspec.field(name="bic_log_bayes_factor")


class Coefficient(msgspec.Struct, frozen=True):
    """One column's model-averaged slope and 95% interval; None where the data cannot give it."""

    input: str = msgspec.field(name="input")
    label: str = msgspec.field(name="label")
    mean: float | None = msgspec.field(name="mean")
    sd: float | None = msgspec.field(name="sd")
    low: float | None = msgspec.field(name="low")
    high: float | None = msgspec.field(name="high")


class Convergence(msgspec.Struct, frozen=True):
    """MCMC diagnostics. `standard_error` and `r_hat` are maxima over the inputs."""

    converged: bool = msgspec.field(name="converged")
    chains: int = msgspec.field(name="chains")
    sweeps: int = msgspec.field(name="sweeps")
    standard_error: float = msgspec.field(name="standard_error")
    r_hat: float = msgspec.field(name="r_hat")
    seed: int = msgspec.field(name="seed")


class Subsets(msgspec.Struct, frozen=True):
    """The posterior over subsets. `inputs` and `coefficients` are in the caller's order."""

    row_count: int = msgspec.field(name="rows")
    prior: str = msgspec.field(name="prior")
    model_prior: str = msgspec.field(name="model_prior")
    jzs_scale: float = msgspec.field(name="jzs_scale")
    method: str = msgspec.field(name="method")
    inputs: tuple[InputEvidence, ...] = msgspec.field(name="inputs")
    top_models: tuple[SubsetModel, ...] = msgspec.field(name="top_models")
    median_model: tuple[str, ...] = msgspec.field(name="median_model")
    size_posterior: tuple[float, ...] = msgspec.field(name="size_posterior")
    """Indexed by the number of inputs, including forced inputs."""
    size_prior: tuple[float, ...] = msgspec.field(name="size_prior")
    coefficients: tuple[Coefficient, ...] = msgspec.field(name="coefficients")
    convergence: Convergence | None = msgspec.field(name="convergence")
    bic_convergence: Convergence | None = msgspec.field(name="bic_convergence")
    notes: tuple[str, ...] = msgspec.field(name="notes")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(evidence.name for evidence in self.inputs)

    @property
    def inclusion(self) -> Floats:
        """The posterior probability that each input is in the model."""
        return np.array([evidence.inclusion for evidence in self.inputs])
