"""Posterior differences of a fit between the values of one input, averaged over the others.

Every difference is on the latent scale: log units for target=log and counts, log odds for classes.
"""

import math
from collections import Counter
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.data.input_encoding import Input
from evidencelab.inference.prediction import Prediction
from evidencelab.inference.protocols import Predictor
from evidencelab.inference.results import Node, resample_indices
from evidencelab.selection.functionals import RowContrasts, predict_functionals
from evidencelab.study.exploration.curves import build_varied_rows
from evidencelab.study.exploration.effects import Background, sample_background
from evidencelab.study.run import Run

LEVEL = 0.95
PROFILE_ROWS, CONTRAST_ROWS = 16, 64
MIN_NODES, MAX_NODES, MAX_MIXTURE_SECONDS = 4, 48, 0.15


@dataclass(frozen=True)
class Estimate:
    """A posterior mean and a central interval, by default of 95%."""

    mean: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """The sign of every value in the interval, or 0 if it contains zero."""
        return (self.low > 0) - (self.high < 0)

    def multiply_by(self, factor: float) -> Estimate:
        low, high = sorted((self.low * factor, self.high * factor))
        return Estimate(self.mean * factor, low, high)


@dataclass(frozen=True)
class Difference(Estimate):
    """A difference averaged over rows, of which the fraction `agreement` share its sign."""

    agreement: float
    mean_magnitude: float


@dataclass(frozen=True, eq=False)
class Sweep:
    """The components in `indices`, with `input` set to each value of `grid` (in plot units)."""

    input: Input
    grid: Floats
    indices: Sequence[int]


class ContrastModel:
    """Differences of the population's function under model `spec` of `run`."""

    def __init__(self, run: Run, spec: str) -> None:
        self.run, self.fit, self.design = run, run.result.get_model(spec), run.study.design
        self.model = run.get_engine(spec).model
        self._plug_in: Any = run.get_predictor(spec, at_optimum=True)
        self.predictor: Any = self._create_mixture()
        """The mixture over the hyperparameters, with fewer nodes if it would be slow."""
        self._columns = self.design.get_column_indices(self.model.design.names)
        self._profile_background = sample_background(self.design, PROFILE_ROWS)
        self._contrast_background = sample_background(self.design, CONTRAST_ROWS)

    def get_class_contrasts(self) -> Sequence[Floats]:
        """Return the contrast of the latent means that gives each level of a category target."""
        return list(self._plug_in.likelihood.contrasts)

    def compute_profiles(
        self, sweeps: Sequence[Sweep], class_contrast: Floats | None = None
    ) -> list[Floats]:
        """Compute each sweep's centred posterior mean at the evidence maximum."""
        functionals = [
            self._build_contrasts(
                sweep, _create_centring(len(sweep.grid)), self._profile_background
            )
            for sweep in sweeps
        ]
        predictions = predict_functionals(self._plug_in, functionals, class_contrast)
        return [prediction.expectation for prediction in predictions]

    def compute_fitted_sd(self, indices: Sequence[int]) -> float:
        """Compute the standard deviation over the rows of the components in `indices`."""
        z = self._standardise_rows(self._contrast_background.x)
        functional = RowContrasts(indices, z, _create_centring(len(z)))
        return float(predict_functionals(self._plug_in, [functional])[0].expectation.std())

    def estimate_differences(
        self, sweeps: Sequence[Sweep], class_contrast: Floats | None = None, level: float = LEVEL
    ) -> list[list[list[Difference]]]:
        """Estimate f(grid[j]) − f(grid[i]) for each sweep, indexed by [sweep][i][j].

        Where inputs interact, an interval includes the error of averaging over a sample of rows.
        """
        functionals, background = [], self._contrast_background
        for sweep in sweeps:
            identity = np.eye(len(sweep.grid))
            pairs = (identity[None] - identity[:, None]).reshape(-1, len(identity))
            functionals.append(self._build_contrasts(sweep, pairs, background))
        predictions = predict_functionals(self.predictor, functionals, class_contrast)
        by_row = [RowContrasts(f.indices, f.z, _create_centring(len(f.z))) for f in functionals]
        row_fits = predict_functionals(self._plug_in, by_row, class_contrast)
        error_scale = math.sqrt(1 / len(background.x) - 1 / self.design.row_count)
        return [
            _to_differences(
                prediction, fit.expectation.reshape(len(sweep.grid), -1), level, error_scale
            )
            for sweep, prediction, fit in zip(sweeps, predictions, row_fits, strict=True)
        ]

    def _build_contrasts(
        self, sweep: Sweep, matrix: Floats, background: Background
    ) -> RowContrasts:
        components = [self.model.components[index].component for index in sweep.indices]
        if all(item.is_linear or len(item.design.inputs) == 1 for item in components):
            background = Background(background.x[:1], np.ones(1))  # the other inputs cancel
        columns = self.design.get_column_indices([sweep.input.name])
        values = build_varied_rows(self.design, {sweep.input: sweep.grid})[:, columns]
        x = np.tile(background.x, (len(values), 1))
        x[:, columns] = values.repeat(len(background.x), axis=0)
        averaged = np.kron(matrix, background.weights)
        return RowContrasts(sweep.indices, self._standardise_rows(x), averaged)

    def _standardise_rows(self, x: Floats) -> Floats:
        return self.model.design.standardise_inputs(x[:, self._columns])

    def _create_mixture(self) -> Predictor:
        nodes, plug_in = self.fit.nodes, self.run.get_predictor(self.fit.spec, at_optimum=True)
        seconds = plug_in.create_plan(plug_in.nodes[0]).seconds
        node_count = int(min(MAX_NODES, MAX_MIXTURE_SECONDS / max(seconds, 1e-9)))
        if self.fit.log_evidence is None or len(nodes) <= max(node_count, 1):
            return self.run.get_predictor(self.fit.spec)
        if node_count < MIN_NODES:
            return plug_in
        engine = self.run.get_engine(self.fit.spec)
        return engine.restore_predictor(self.fit.optimum, thin_nodes(nodes, node_count))


def _create_centring(size: int) -> Floats:
    return np.eye(size) - 1 / size


def _to_differences(
    prediction: Prediction, row_fits: Floats, level: float, error_scale: float
) -> list[list[Difference]]:
    """`row_fits` is grid × background rows; `error_scale` turns an SD into a standard error."""
    size, mean = len(row_fits), prediction.expectation
    row_differences = (row_fits[None] - row_fits[:, None]).reshape(size**2, -1)
    margin = NormalDist().inv_cdf((1 + level) / 2) * error_scale * row_differences.std(axis=1)
    low, high = (
        mean + np.copysign(np.hypot(bound - mean, margin), bound - mean)
        for bound in prediction.interval(level, "function")
    )
    values = np.column_stack((mean, low, high))
    # Where a term is absent from many nodes, a bound is zero up to rounding error.
    values[np.abs(values) < 1e-9 * np.abs(values).max(axis=1, keepdims=True)] = 0.0
    agreement = (row_differences * mean[:, None] >= 0).mean(axis=1)
    values = np.column_stack((values, agreement, np.abs(row_differences).mean(axis=1)))
    return [[Difference(*cell) for cell in row] for row in values.reshape(size, size, -1).tolist()]


def thin_nodes(nodes: Sequence[Node], node_count: int) -> list[Node]:
    """Draw `node_count` nodes by systematic resampling, and merge the repeats."""
    totals = np.array([sum(node.weights) for node in nodes])
    drawn = resample_indices(totals, node_count, totals.sum())
    thinned = []
    for index, repeat_count in Counter(drawn.tolist()).items():
        weights = np.multiply(nodes[index].weights, repeat_count / node_count / totals[index])
        thinned.append(replace(nodes[index], weights=tuple(weights.tolist())))
    return thinned
