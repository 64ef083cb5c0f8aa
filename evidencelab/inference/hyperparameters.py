"""Conversion of an optimum to the user's units, with a note for each limit."""

import math
from abc import ABC, abstractmethod
from copy import replace

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.protocols import SearchRanges
from evidencelab.inference.results import (
    CAP,
    INFINITY,
    ZERO,
    Hyperparameter,
    Optimum,
    PosteriorSamples,
)
from evidencelab.inference.search.base_objective import MAX_LOG_SIGNAL
from evidencelab.models.model import BoundComponent, Model
from evidencelab.models.spec import FIXED_VALUE_SYMBOLS


class HyperparameterSummary(ABC):
    """The `OptimumSummary` of the Gaussian engine."""

    likelihood_parameters: list[Hyperparameter]
    is_noiseless = False

    def __init__(self, model: Model, optimum: Optimum) -> None:
        self.model, self.optimum = model, optimum
        self.shapes = [
            self._summarise_shape(component_index, bound_component, index)
            for component_index, bound_component in enumerate(self.model.components)
            for index in range(bound_component.shapes.start, bound_component.shapes.stop)
        ]
        self.sigma_w = [
            self._summarise_sigma_w(component_index, bound_component)
            for component_index, bound_component in enumerate(self.model.components)
        ]

    def list_hyperparameters(
        self, search_ranges: SearchRanges, samples: PosteriorSamples | None = None
    ) -> tuple[Hyperparameter, ...]:
        parameters = [*self.sigma_w, *self.likelihood_parameters, *self.shapes]
        for index, log_range in search_ranges.items():
            low, high = np.exp(log_range) * self.model.shapes[index].factor
            parameter_index = len(parameters) - len(self.shapes) + index
            parameters[parameter_index] = replace(
                parameters[parameter_index], searched=(float(low), float(high))
            )
        if samples is not None:
            intervals = np.exp(
                np.quantile(self._compute_log_draws(samples), [0.025, 0.975], axis=0)
            ).T.tolist()
            parameters = [
                parameter if parameter.pinned else replace(parameter, interval=(low, high))
                for parameter, (low, high) in zip(parameters, intervals, strict=True)
            ]
        return tuple(parameters)

    def get_bandwidths(self) -> dict[str, float]:
        """Map input names to bandwidths in the inputs' units; 0 or inf at a limit."""
        bandwidths: dict[str, float] = {}
        for bound_component in self.model.components:
            member_bandwidths = bound_component.component.compute_bandwidths(
                self.optimum.point.shapes[bound_component.shapes]
            )
            for name, (index, length) in member_bandwidths.items():
                shape = self.shapes[bound_component.shapes.start + index]
                bandwidths.setdefault(name, shape.limiting_value if shape.limit else length)
        return {name: bandwidths[name] for name in self.model.design.names if name in bandwidths}

    def compute_relevance(self) -> dict[str, float]:
        """Compute each input's fraction of Σ 1/ℓ² (in standard deviations) or of Σ σ_w²."""
        strengths: dict[str, float] = {}
        sources: dict[str, tuple[int, str]] = {}
        for parameter in (*self.sigma_w, *self.shapes):
            if parameter.input:
                power = 2 if parameter.name == "sigma_w" else -2
                source = parameter.term, parameter.name
                # The first term that has an input decides; a smooth term has two σ_w for it.
                if sources.setdefault(parameter.input, source) == source:
                    strength = 0.0 if self._is_inactive(parameter) else parameter.setting**power
                    strengths[parameter.input] = strengths.get(parameter.input, 0.0) + strength
        total = sum(strengths.values()) or 1.0
        return {name: strength / total for name, strength in strengths.items()}

    def build_notes(self, samples: PosteriorSamples | None = None) -> list[str]:
        notes = []
        if self.sigma_w and all(parameter.limit == ZERO for parameter in self.sigma_w):
            return ["σ_w → 0: the data show no effect of these inputs."]
        if inactive_names := [
            self._get_subject_name(parameter, bound_component.component.role)
            for parameter, bound_component in zip(self.sigma_w, self.model.components, strict=True)
            if parameter.limit == ZERO
        ]:
            notes.append(f"σ_w → 0: the data show no effect of {', '.join(inactive_names)}.")
        notes += self._build_shape_notes()
        if samples is not None and is_concentrated_at_cap(samples):
            notes.append(
                "The model fits to about six digits or better. The order of such models is "
                "meaningful; the size of their Bayes factors is not."
            )
        elif self.is_noiseless:
            notes.append(
                "σ_y → 0: at its maximum the model passes through every point, "
                "so signal and noise cannot be told apart."
            )
        elif self.optimum.is_cap_binding and not any(
            parameter.limit == INFINITY for parameter in self.shapes
        ):
            notes.append("The signal-to-noise ratio is at its cap of 1e12, so σ_w is no estimate.")
        return notes

    @property
    def _sigma_unit(self) -> str:
        return "log units" if self.model.spec.log_target else ""

    def _is_inactive(self, parameter: Hyperparameter) -> bool:
        return parameter.limit == (ZERO if parameter.name == "sigma_w" else INFINITY)

    def _get_subject_name(self, parameter: Hyperparameter, role: str) -> str:
        name = parameter.input or f"part {parameter.term + 1}"
        return f"a {role} in {name}" if role else name

    def _format_label(self, symbol: str, term: int, name: str | None, role: str) -> str:
        details = [f"part {term + 1}"] * (len(self.model.spec.terms) > 1) + [name or "", role]
        return f"{symbol} ({', '.join(filter(None, details))})" if any(details) else symbol

    def _summarise_shape(
        self, component_index: int, bound_component: BoundComponent, index: int
    ) -> Hyperparameter:
        shape, value = self.model.shapes[index], self.optimum.point.shapes[index]
        limit = {"low": ZERO, "high": INFINITY}.get(self.optimum.limits.get(index, ""))
        if shape.fixed_value is None and component_index in self.optimum.inactive_components:
            limit = INFINITY  # unidentified, since the component has σ_w = 0
        return Hyperparameter(
            name=shape.name,
            label=self._format_label(
                FIXED_VALUE_SYMBOLS[shape.name], bound_component.term_index, shape.input, shape.role
            ),
            setting=math.exp(value) * shape.factor,
            unit=shape.unit,
            term=bound_component.term_index,
            input=shape.input,
            pinned=shape.fixed_value is not None,
            limit=limit,
        )

    def _summarise_sigma_w(
        self, component_index: int, bound_component: BoundComponent
    ) -> Hyperparameter:
        optimum = self.optimum
        log_ratio = (
            optimum.log_ratio + (optimum.point.log_variance_ratios or (0.0,))[component_index]
        )
        bandwidth_parameters = [
            parameter
            for parameter in self.shapes[bound_component.shapes]
            if parameter.name == "bandwidth"
        ]
        is_broad = bool(bandwidth_parameters) and all(
            parameter.limit == INFINITY for parameter in bandwidth_parameters
        )
        limit = INFINITY if is_broad else CAP if optimum.is_cap_binding else None
        if component_index in optimum.inactive_components:
            limit = ZERO
        setting = math.exp(log_ratio / 2) * math.sqrt(optimum.variance)
        return Hyperparameter(
            name="sigma_w",
            label=self._format_label(
                "σ_w",
                bound_component.term_index,
                bound_component.component.input,
                bound_component.component.role,
            ),
            setting=(bound_component.sigma_w or setting) / self.model.unit,
            unit=self._sigma_unit,
            term=bound_component.term_index,
            input=bound_component.component.input,
            pinned=bound_component.sigma_w is not None,
            limit=None if bound_component.sigma_w else limit,
        )

    def _build_shape_notes(self) -> list[str]:
        inactive_terms = {
            self.model.components[component_index].term_index
            for component_index in self.optimum.inactive_components
        }
        shapes_at_limit = [
            parameter
            for parameter in self.shapes
            if parameter.limit and parameter.term not in inactive_terms
        ]
        notes = []
        ignored_inputs = [
            parameter.input
            for parameter in shapes_at_limit
            if parameter.input and parameter.limit == INFINITY
        ]
        if ignored_inputs:
            notes.append(
                f"ℓ → ∞: the model ignores {', '.join(ignored_inputs)}, or takes a plain trend."
            )
        for parameter in shapes_at_limit:
            if parameter.name == "period":
                end = "shortest" if parameter.limit == ZERO else "longest"
                notes.append(f"The {parameter.label} is at the {end} searched: no cycle was found.")
            elif parameter.limit == ZERO and self._spans_many_rows(parameter):
                notes.append(
                    f"{parameter.label} is at the narrowest searched, and the data vary faster "
                    "still; fit a shorter stretch, or pin a narrower bandwidth."
                )
            elif parameter.limit == ZERO and self.model.spec.terms[parameter.term].factors:
                notes.append(
                    f"{parameter.label} is far below the spacing of the data, so that factor "
                    "takes an independent value at each point."
                )
            elif parameter.limit == ZERO:
                notes.append(
                    f"{parameter.label} is far below the spacing of the data: the model cannot be "
                    "told from noise, and learns nothing between the points."
                )
            elif not parameter.input:
                form = "a plain sine wave" if parameter.unit == "rad" else "a low-order polynomial"
                notes.append(
                    f"{parameter.label} → ∞: the model acts as {form}, and σ_w has no meaning."
                )
        return notes

    def _spans_many_rows(self, bandwidth: Hyperparameter) -> bool:
        design = self.model.design
        if not design.is_curve or self.model.has_weights:
            return False
        gaps = np.diff(np.unique(design.z[:, 0])) * design.scale[0]
        return bool(bandwidth.setting > np.median(gaps))

    @abstractmethod
    def _compute_log_draws(self, samples: PosteriorSamples) -> Floats:
        """Draw the log of each hyperparameter, in the order of `list_hyperparameters`."""


def is_concentrated_at_cap(samples: PosteriorSamples) -> bool:
    signals = samples.log_signals
    return bool(signals.size and np.median(signals.max(axis=1)) > MAX_LOG_SIGNAL - 4)
