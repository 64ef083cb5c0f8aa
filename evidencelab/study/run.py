"""A result together with its data, and the cache of its posteriors and analyses."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial, update_wrapper
from inspect import signature
from typing import Any, Concatenate, get_type_hints

import msgspec

from evidencelab.data.table import Table
from evidencelab.inference.engines import select_engine
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.inference.protocols import InferenceEngine, Predictor
from evidencelab.input_files import register_input_file
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec
from evidencelab.study.preparation import Study, prepare_study
from evidencelab.study.result import Result

PREDICTOR_CACHE_SIZE = 4


@dataclass(frozen=True)
class AnalysisRecord:
    """An analysis's value as JSON. `model` is its spec, or empty if it concerns the whole run."""

    payload: bytes
    model: str = ""
    scores: dict[str, float | None] = field(default_factory=dict)


class Run:
    """A `Result` with its table. `analysis_records` caches the analyses computed so far, by key."""

    def __init__(
        self,
        table: Table,
        result: Result,
        analysis_records: dict[str, AnalysisRecord] | None = None,
        study: Study | None = None,
    ) -> None:
        self.table, self.result, self.analysis_records = table, result, dict(analysis_records or {})
        register_input_file(table.path)
        self.number: int | None = None
        """The run's number in a history, once it is saved there."""
        self._study = study
        self._engines: dict[str, InferenceEngine] = {}
        self._predictors: dict[tuple[str, bool], Predictor] = {}

    def __getstate__(self) -> dict[str, Any]:
        """The caches hold callbacks, which cannot be sent to another process."""
        return vars(self) | {"_engines": {}, "_predictors": {}}

    @property
    def study(self) -> Study:
        if self._study is None:
            setup = self.result.setup
            self._study = prepare_study(self.table, setup.settings, setup.get_repeat_policy())
        return self._study

    def get_engine(self, spec: str | None = None) -> InferenceEngine:
        """Return the engine of the model `spec`, or of the best model if `spec` is None."""
        fit = self.result.get_model(spec)
        if fit.spec not in self._engines:
            model = Model(parse_spec(fit.spec), self.study.design, fit.centres)
            self._engines[fit.spec] = select_engine(model)
        return self._engines[fit.spec]

    def get_predictor(self, spec: str | None = None, at_optimum: bool = False) -> Predictor:
        """Return the mixture over the hyperparameter posterior, or the plug-in if `at_optimum`.

        A model with σ_w or σ_y pinned has only the plug-in.
        """
        fit = self.result.get_model(spec)
        is_plug_in = at_optimum or fit.log_evidence is None
        if (key := (fit.spec, is_plug_in)) not in self._predictors:
            nodes = None if is_plug_in else fit.nodes
            predictor = self.get_engine(fit.spec).restore_predictor(fit.optimum, nodes)
            if len(self._predictors) >= PREDICTOR_CACHE_SIZE:
                del self._predictors[next(iter(self._predictors))]
            self._predictors[key] = predictor
        return self._predictors[key]


class Analysis[**Arguments, Value]:
    """A function of a run, cached in `run.analysis_records` and so saved with the run.

    Its arguments must be JSON-serialisable, and its value a `msgspec.Struct` without NaN. The
    value's `scores` mapping, if it has one, is also stored as rows that SQL can query.
    """

    def __init__(
        self, compute: Callable[Concatenate[Run, Arguments], Value], key: str, per_model: bool
    ) -> None:
        self.compute, self.key, self.per_model = compute, key, per_model
        update_wrapper(self, compute)
        self._signature = signature(compute)

    def __reduce__(self) -> str:
        return self.compute.__name__

    def __call__(self, run: Run, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        if (cached := self.get_cached(run, *args, **kwargs)) is not None:
            return cached
        key, model, arguments = self._resolve_call(run, args, kwargs)
        with limit_blas_threads():
            value = self.compute(run, *arguments)  # type: ignore[call-arg]
        payload = msgspec.json.encode(value, enc_hook=_encode_numpy)
        value = self._decoder.decode(payload)
        run.analysis_records[key] = AnalysisRecord(
            payload, model, dict(getattr(value, "scores", {}))
        )
        return value

    def get_cached(
        self, run: Run, /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Value | None:
        """Return the cached value for these arguments, or None."""
        record = run.analysis_records.get(self._resolve_call(run, args, kwargs)[0])
        try:
            return None if record is None else self._decoder.decode(record.payload)
        except msgspec.DecodeError:
            return None  # another release stored a different schema, so recompute it

    def _resolve_call(self, run: Run, args: Any, kwargs: Any) -> tuple[str, str, list[Any]]:
        bound = self._signature.bind(run, *args, **kwargs)
        bound.apply_defaults()
        arguments, model = list(bound.args[1:]), ""
        if self.per_model:
            arguments[0] = model = run.result.get_model(arguments[0]).spec
        return self.key + msgspec.json.encode(arguments).decode(), model, arguments

    @cached_property
    def _decoder(self) -> msgspec.json.Decoder[Value]:
        return msgspec.json.Decoder(get_type_hints(self.compute)["return"])


def register_analysis[**Arguments, Value](
    *, key: str
) -> Callable[[Callable[Concatenate[Run, Arguments], Value]], Analysis[Arguments, Value]]:
    """Declare an analysis of a whole run. `key` is stored in histories and must never change."""
    return partial(Analysis, key=key, per_model=False)


def register_model_analysis[**Arguments, Value](
    *, key: str
) -> Callable[[Callable[Concatenate[Run, Arguments], Value]], Analysis[Arguments, Value]]:
    """Declare an analysis of one model, named by the second argument, that no other affects."""
    return partial(Analysis, key=key, per_model=True)


def _encode_numpy(value: Any) -> Any:
    return value.tolist()  # NumPy's scalars and arrays
