"""`el.subsets`: Bayesian variable selection."""

from collections.abc import Iterable
from copy import replace
from typing import TYPE_CHECKING, Any

from evidencelab.api.design import build_design
from evidencelab.arrays import Floats
from evidencelab.data.target_type import parse_target_type
from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.selection.subsets.priors import JZS_SCALE
from evidencelab.selection.subsets.result import Convergence
from evidencelab.structs import to_keyed_dict
from evidencelab.study.analyses.subsets import (
    SubsetAnalysis,
    SubsetOptions,
    analyse_subsets,
    get_subset_analysis,
    is_best_model_logged,
    summarise_subsets,
)
from evidencelab.study.run import Run

if TYPE_CHECKING:
    import pandas as pd


def subsets(
    X: Any,
    y: Any,
    prior: str = "jzs",
    model_prior: str = "beta-binomial",
    *,
    forced: Iterable[str] = (),
    weights: Any = None,
    target_type: str = "continuous",
    trials: Any = None,
    exposure: Any = None,
    jzs_scale: float = JZS_SCALE,
    method: str | None = None,
    seed: int = 0,
) -> InputSubsets:
    """Average over the linear models of every subset of the inputs of `X` (rows × inputs).

    `y` and `weights` have one entry per row. Pandas objects are paired by index label, and rows
    with a masked value are dropped. An array's inputs are named x1, x2, …

    `target_type` is never detected. "binary" (with any `trials`) scores logistic models, and
    "count" (with any `exposure`) negative binomial ones.

    `prior` is "jzs", "unit", "eb" or "bic", and `model_prior` is "beta-binomial" or "uniform".
    Every subset includes the inputs named in `forced`. `method` is "exact", "sample" (with `seed`),
    or None for exact where feasible. Raises InputError for invalid data or options.
    """
    options = SubsetOptions(prior, model_prior, _to_names(forced))
    with limit_blas_threads():
        inputs, design, row_notes = build_design(
            X,
            y,
            weights=weights,
            target_type=parse_target_type(target_type),
            trials=trials,
            exposure=exposure,
        )
        analysis = analyse_subsets(
            design, inputs, options, jzs_scale=jzs_scale, method=method, seed=seed
        )
    notes = (*row_notes, *analysis.subsets.notes)
    return InputSubsets(replace(analysis, subsets=replace(analysis.subsets, notes=notes)))


def analyse_run_subsets(
    run: Run,
    prior: str = "jzs",
    model_prior: str = "beta-binomial",
    *,
    forced: Iterable[str] = (),
    log_target: bool | None = None,
) -> InputSubsets:
    """Apply `el.subsets` to the run's rows. `log_target` defaults to that of the best model."""
    use_log_target = is_best_model_logged(run.result) if log_target is None else log_target
    return InputSubsets(
        get_subset_analysis(
            run, SubsetOptions(prior, model_prior, _to_names(forced), use_log_target)
        )
    )


def _to_names(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


class InputSubsets:
    """The result of `el.subsets`, in the order of the inputs. NaN in a frame is undefined."""

    def __init__(self, analysis: SubsetAnalysis) -> None:
        self._analysis, self._subsets = analysis, analysis.subsets

    @property
    def target(self) -> str:
        return self._analysis.target

    @property
    def inputs(self) -> list[str]:
        return list(self._subsets.names)

    @property
    def inclusion(self) -> Floats:
        """The probability that each input is in the model; 0 for a constant one."""
        return self._subsets.inclusion

    @property
    def median_model(self) -> tuple[str, ...]:
        return self._subsets.median_model

    @property
    def top_models(self) -> pd.DataFrame:
        return _to_frame(self._subsets.top_models, "inputs", "slopes")

    @property
    def coefficients(self) -> pd.DataFrame:
        return _to_frame(self._subsets.coefficients, "input", "label").set_index("label")

    @property
    def sizes(self) -> pd.DataFrame:
        """The probability of each number of inputs."""
        import pandas as pd

        columns = {"prior": self._subsets.size_prior, "posterior": self._subsets.size_posterior}
        return pd.DataFrame(columns).rename_axis("inputs")

    @property
    def convergence(self) -> Convergence | None:
        """The MCMC diagnostics, or None if every subset was enumerated."""
        return self._subsets.convergence

    @property
    def notes(self) -> tuple[str, ...]:
        return self._subsets.notes

    def to_frame(self) -> pd.DataFrame:
        """One row for each input."""
        return (
            _to_frame(self._subsets.inputs, "name", "forced").set_index("name").rename_axis("input")
        )

    def to_dict(self) -> dict[str, Any]:
        return {"target": self.target, **summarise_subsets(self._analysis)}

    def __repr__(self) -> str:
        from evidencelab.reports.documents.table_formats import format_text_table
        from evidencelab.reports.tables.subsets import describe_inclusion

        table = describe_inclusion(self._analysis)
        return "\n".join([self._analysis.headline, format_text_table(table), *table.footnotes])

    def _repr_html_(self) -> str:
        from evidencelab.reports.documents.table_formats import format_html_table
        from evidencelab.reports.tables.subsets import describe_inclusion

        return format_html_table(describe_inclusion(self._analysis))


def _to_frame(records: Iterable[Any], *non_float_columns: str) -> pd.DataFrame:
    import pandas as pd

    frame = pd.DataFrame(map(to_keyed_dict, records))
    return frame.astype({name: float for name in frame if name not in non_float_columns})
