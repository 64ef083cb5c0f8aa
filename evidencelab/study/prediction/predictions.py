"""Predictions for a frame of new rows, preserving row count and order."""

from collections.abc import Callable, Iterator
from copy import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evidencelab.arrays import Flags, Floats, Integers, split_rows
from evidencelab.data.input_encoding import Input, encode_inputs
from evidencelab.errors import InputError
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.prediction import Band
from evidencelab.models.spec import parse_spec
from evidencelab.selection.extrapolation import TrainingDomain
from evidencelab.study.averaging import AVERAGE, get_model_weights, predict_run
from evidencelab.study.prediction.error_costs import get_error_costs
from evidencelab.study.prediction.new_rows import get_required_inputs
from evidencelab.study.run import Run

MAX_BLOCK_CELLS = 1_000_000
NEW_LEVEL = "(a new level)"
NUMERIC_COLUMNS = ("prediction", "lower", "upper", "function_lower", "function_upper")
RESULT_COLUMNS = (*NUMERIC_COLUMNS, "extrapolated", "reason")
"""The columns that `to_frame` adds to those of the new rows, for every target type."""


class Predictions:
    """Predictions for `rows`, computed lazily in blocks. Each array has shape (len(rows),).

    Values are NaN where a row cannot be predicted. `reasons` explains each such row and each
    `extrapolated` row, and is "" for the others. `notes` are the import notes of `rows`.

    For a binary target the values concern the probability of the positive class, and for a category
    that of each row's most probable class. A count is for the exposure in `rows`, if it has one.
    """

    def __init__(
        self,
        run: Run,
        rows: pd.DataFrame,
        model: str | None = AVERAGE,
        at_optimum: bool = False,
        notes: tuple[str, ...] = (),
    ) -> None:
        self.run, self.rows, self.model, self.at_optimum = run, rows, model, at_optimum
        self.inputs, self.notes = get_required_inputs(run.result, model), notes
        self._names = [model_input.name for model_input in self.inputs]
        specs = map(parse_spec, get_model_weights(run.result, model))
        logged = {name for spec in specs for name, offset in spec.log_offsets.items() if not offset}
        self._logged_inputs = [replace(i, logged=True) for i in self.inputs if i.name in logged]
        self.levels: tuple[str, ...] = run.result.setup.target_levels or ()
        self._exposure = run.result.settings.exposure or None
        if self._exposure and self._exposure not in rows:
            raise InputError(
                f"The new rows have no column “{self._exposure}”, which is the exposure; "
                "add it, with 1 in every row to predict rates."
            )

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Predictions of {self.run.result.setup.target} for {len(self):,} rows>"

    @cached_property
    def mean(self) -> Floats:
        """The point prediction: the mean, or the median as `Prediction.mean` describes."""
        return self._collect_outputs(lambda prediction: (prediction.mean,), 1)[0]

    @cached_property
    def function_sd(self) -> Floats:
        return self._sds[0]

    @cached_property
    def observation_sd(self) -> Floats:
        return self._sds[1]

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        """One column per class. Raises InputError unless the target is binary or a category."""
        if not self.levels:
            target_type = self.run.result.setup.target_type
            raise InputError(f"A {target_type} target has no classes; use mean and interval().")
        values = self._collect_outputs(
            lambda prediction: tuple(prediction.level_probabilities), len(self.levels)
        )
        return pd.DataFrame(values.T, self.rows.index, list(self.levels))

    @property
    def classes(self) -> pd.Categorical:
        """Each row's most probable class, or of two the one of least expected cost."""
        return self._choose_classes(self.probabilities.to_numpy().T)

    @property
    def extrapolated(self) -> Flags:
        return self._diagnostics[0]

    @property
    def reasons(self) -> list[str]:
        return list(self._diagnostics[1])

    def interval(self, level: float = 0.95, band: Band | None = None) -> tuple[Floats, Floats]:
        """Return the central `level` interval for an "observation" or the "function" (`band`).

        The default is an observation, or for classes the function, which is the probability.
        """
        band = band or ("function" if self.levels else "observation")
        low, high = self._collect_outputs(lambda prediction: prediction.interval(level, band), 2)
        return low, high

    def compute_class_intervals(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return the `level` bounds of each class of a category target, as classes × rows."""

        def extract_bounds(prediction: Any) -> tuple[Floats, ...]:
            classes = map(prediction.select_level, range(len(self.levels)))
            return tuple(bound for item in classes for bound in item.interval(level))

        bounds = self._collect_outputs(extract_bounds, 2 * len(self.levels))
        return bounds[::2], bounds[1::2]

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return the new rows followed by `RESULT_COLUMNS`, with intervals at `level`.

        For classes, both intervals are for the probability, and a column "P(name)" for each class
        follows, after the predicted "class" unless the target counts successes.
        """

        def extract_columns(prediction: Any) -> tuple[Floats, ...]:
            bounds = prediction.interval(level, "function")
            if self.levels:
                return (prediction.mean, *bounds, *bounds, *prediction.level_probabilities)
            return (prediction.mean, *prediction.interval(level), *bounds)

        numbers, probabilities = np.split(
            self._collect_outputs(extract_columns, len(NUMERIC_COLUMNS) + len(self.levels)),
            [len(NUMERIC_COLUMNS)],
        )
        values = (*numbers, self.extrapolated, pd.Categorical(self._diagnostics[1]))
        columns: dict[str, Any] = dict(zip(RESULT_COLUMNS, values, strict=True))
        if self.levels and not self.run.result.settings.trials:
            columns["class"] = self._choose_classes(probabilities)
        columns |= {f"P({name})": row for name, row in zip(self.levels, probabilities, strict=True)}
        renamed = {}
        for name in set(columns).intersection(self.rows):
            renamed[name] = f"{name} (given)"
            while renamed[name] in self.rows:
                renamed[name] += "'"
        return self.rows.rename(columns=renamed).assign(**columns)

    def _choose_classes(self, probabilities: Floats) -> pd.Categorical:
        codes = probabilities.argmax(axis=0)
        if self.run.result.setup.positive_class is not None:
            codes = (probabilities[1] > get_error_costs(self.run).threshold).astype(int)
        codes[np.isnan(probabilities[0])] = -1
        return pd.Categorical.from_codes(codes, self.levels)

    @cached_property
    def _exposures(self) -> tuple[Floats | None, dict[int, str]]:
        """Each row's exposure, and the reason for each invalid one by row index."""
        if not self._exposure:
            return None, {}
        x, problems = encode_inputs([Input(self._exposure)], self.rows)
        for row in np.flatnonzero(x[:, 0] <= 0).tolist():
            problems[row] = f"{self._exposure} is not positive"
        return x[:, 0], problems

    @cached_property
    def _sds(self) -> Floats:
        return self._collect_outputs(
            lambda prediction: (prediction.function_sd, prediction.observation_sd), 2
        )

    @cached_property
    def _diagnostics(self) -> tuple[Flags, np.ndarray]:
        extrapolated, reasons = np.zeros(len(self), bool), np.full(len(self), "", dtype=object)
        reasons[list(self._exposures[1])] = list(self._exposures[1].values())
        if not self.inputs:
            return extrapolated, reasons
        undefined = {
            f"{name} is blank": f"{name} = {formula} has no value"
            for name, formula in (self.run.table.settings.computed or {}).items()
        }
        with limit_blas_threads():
            domain = TrainingDomain(self.run.study.design.select_inputs(self._names))
            range_reasons = np.array(
                [
                    f"{item.name} is a new level, predicted from the population"
                    if item.is_group
                    else f"{item.name} is outside the range of the data"
                    for item in self.inputs
                ],
                object,
            )
            for rows, x, problems in self._encode_blocks(0):
                outside = domain.flag_out_of_range(x)
                is_out_of_range = outside.any(axis=1)
                is_extrapolated = domain.flag_distant_rows(x) | is_out_of_range
                extrapolated[rows] = is_extrapolated
                reasons[rows[is_extrapolated]] = "the inputs are far from any fitted row"
                input_indices = outside[is_out_of_range].argmax(axis=1)
                reasons[rows[is_out_of_range]] = range_reasons[input_indices]
                for row, problem in self._find_log_problems(rows).items():
                    reasons[rows[row]] = f"{problem}, so models that log it use its fitted minimum"
                reasons[list(problems)] = [undefined.get(text, text) for text in problems.values()]
        return extrapolated, reasons

    def _find_log_problems(self, rows: Integers | slice) -> dict[int, str]:
        """Describe the values that a contributing model cannot log, by index within `rows`."""
        if not self._logged_inputs:
            return {}
        return encode_inputs(self._logged_inputs, self.rows[self._names].iloc[rows])[1]

    def _encode_blocks(
        self, component_count: int
    ) -> Iterator[tuple[Integers, Floats, dict[int, str]]]:
        """Yield per block the usable row indices, their encoded inputs, and errors by row."""
        input_frame, column_count = self.rows[self._names], self.run.study.design.x.shape[1]
        row_slices = split_rows(len(self), max(component_count, column_count, 10), MAX_BLOCK_CELLS)
        for row_slice in row_slices or [slice(0, 0)]:
            x, problems = encode_inputs(self.inputs, input_frame.iloc[row_slice])
            if self.model != AVERAGE:
                problems = self._find_log_problems(row_slice) | problems
            usable = np.delete(np.arange(len(x)), list(problems))
            if (exposures := self._exposures[0]) is not None:
                usable = usable[exposures[row_slice][usable] > 0]
            yield (
                row_slice.start + usable,
                x[usable],
                {row_slice.start + row: problem for row, problem in problems.items()},
            )

    def _collect_outputs(
        self, extract: Callable[[Any], tuple[Floats, ...]], output_count: int
    ) -> Floats:
        run, outputs = self.run, np.full((output_count, len(self)), np.nan)
        design = run.study.design
        fits = map(run.result.get_model, get_model_weights(run.result, self.model))
        component_count = sum(len(node.weights) for fit in fits for node in fit.nodes)
        # Each component of a softmax holds a covariance matrix for every row.
        component_count *= max(len(self.levels) - 1, 1) ** 2
        with limit_blas_threads():
            for rows, input_x, _ in self._encode_blocks(0 if self.at_optimum else component_count):
                x = np.zeros((len(input_x), design.x.shape[1]))
                x[:, design.get_column_indices(self._names)] = input_x
                prediction: Any = predict_run(run, x, self.model, at_optimum=self.at_optimum)
                if (exposures := self._exposures[0]) is not None:
                    prediction = prediction.with_exposure(exposures[rows])
                outputs[:, rows] = extract(prediction)
        return outputs
