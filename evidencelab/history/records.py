"""Reading and writing the rows of a run, inside the caller's transaction."""

import json
import platform
from collections.abc import Iterable, Mapping
from copy import replace
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from typing import Any

from sqlalchemy import Connection, Row, delete, func, insert, select

from evidencelab import __version__
from evidencelab.data.table import Table
from evidencelab.history import schema
from evidencelab.history.schema import blobs, dataset_blobs, datasets, findings, results, runs
from evidencelab.history.serialisation import (
    MAX_JSON_BYTES,
    CorruptRecordError,
    check_json_size,
    compress_bytes,
    compute_digest,
    decompress_bytes,
    from_json,
    remove_surrogates,
    to_json,
    translate_decode_errors,
)
from evidencelab.history.table_format import PackedTable, unpack_table
from evidencelab.study.result import Result
from evidencelab.study.run import AnalysisRecord, Run

LIBRARIES = ("numpy", "scipy", "pandas")


def get_timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


@cache
def get_current_versions() -> dict[str, str]:
    return {
        "evidencelab": __version__,
        "python": platform.python_version(),
        **{name: import_module(name).__version__ for name in LIBRARIES},
        "system": f"{platform.system()} {platform.machine()}",
    }


def pack_result(result: Result) -> bytes:
    """Encode `result` as JSON. The round trip validates it, and encodes 1 and 1.0 alike."""
    return to_json(from_json(to_json(result), Result))


def compute_identity(table: PackedTable, result: bytes) -> str:
    """Return the digest of the table description and `result`, excluding model colours."""
    identity_fields = {
        name: value for name, value in json.loads(result).items() if name != "colours"
    }
    return compute_digest(compute_digest(table.description).encode() + to_json(identity_fields))


def find_run(connection: Connection, identity: str | None) -> Row[Any] | None:
    return connection.execute(select(runs).where(runs.c.identity == identity)).first()


def find_missing_blobs(connection: Connection, table: PackedTable) -> list[str]:
    if _find_dataset(connection, table):
        return []
    stored = set(connection.scalars(select(blobs.c.digest)))
    return [name for name in table.blobs if name not in stored]


def add_dataset(
    connection: Connection, table: PackedTable, compressed_blobs: Mapping[str, bytes]
) -> int:
    """Insert `table` unless it is already stored, and return its ID.

    `compressed_blobs` were compressed before the write lock was acquired.
    """
    if existing_id := _find_dataset(connection, table):
        return existing_id
    for name in find_missing_blobs(connection, table):
        content = compressed_blobs.get(name) or compress_bytes(table.blobs[name])
        connection.execute(insert(blobs), {"digest": name, "content": content})
    row = {
        "digest": compute_digest(table.description),
        "name": remove_surrogates(table.name),
        "rows": table.row_count,
        "description": compress_bytes(table.description),
    }
    dataset = connection.execute(insert(datasets), row).lastrowid
    links = [{"dataset": dataset, "digest": name} for name in table.blobs]
    connection.execute(insert(dataset_blobs), links)
    return dataset


def add_run(
    connection: Connection, result: Result, packed: bytes, versions: str, **columns: Any
) -> int:
    """Insert a run and return its number. `columns` are the `runs` values not in `result`."""
    best, setup = result.candidates[0].summary, result.setup
    summary = {
        "target": setup.target,
        "inputs": _format_json([input_column.name for input_column in setup.inputs]),
        "models": _format_json({model.spec: model.title for model in result.models}),
        "rows_used": setup.rows_used,
        "winner": best.spec,
        "winner_title": best.title,
        "tied": max(len(result.verdict.leaders) - 1, 0),
        "probability": best.bic_probability
        if result.settings.rank_by == "bic"
        else best.probability,
    }
    number = connection.execute(insert(runs), summary | columns).lastrowid
    content = compress_bytes(packed)
    connection.execute(insert(results), {"run": number, "versions": versions, "content": content})
    ranked = enumerate(result.models, 1)
    _add_scores(
        connection, number, ((model.spec, {"rank": rank, **model.scores}) for rank, model in ranked)
    )
    return number


def add_analyses(
    connection: Connection, number: int, analyses: Mapping[str, AnalysisRecord]
) -> None:
    """Insert the `analyses` whose keys are new; stored ones are never overwritten."""
    query = select(findings.c.key, findings.c.size).where(findings.c.run == number)
    sizes = {key: size for key, size in connection.execute(query)}  # noqa: C416
    if not (new_analyses := {key: record for key, record in analyses.items() if key not in sizes}):
        return
    check_json_size(
        sum(sizes.values()) + sum(len(record.payload) for record in new_analyses.values())
    )
    rows = [
        {
            "run": number,
            "key": key,
            "model": record.model,
            "scores": to_json(record.scores).decode(),
            "size": len(record.payload),
            "content": compress_bytes(record.payload),
        }
        for key, record in new_analyses.items()
    ]
    connection.execute(insert(findings), rows)
    _add_scores(
        connection, number, ((record.model, record.scores) for record in new_analyses.values())
    )


def read_table(connection: Connection, dataset: int) -> Table:
    def fetch_blob(name: str, size: int) -> bytes:
        return decompress_bytes(
            _select_required(connection, blobs.c.content, blobs.c.digest == name), size
        )

    with translate_decode_errors():
        packed = _select_required(connection, datasets.c.description, datasets.c.id == dataset)
        return unpack_table(decompress_bytes(packed), fetch_blob)


def read_result(connection: Connection, number: int) -> bytes:
    with translate_decode_errors():
        return decompress_bytes(
            _select_required(connection, results.c.content, results.c.run == number)
        )


def read_versions(connection: Connection, number: int) -> dict[str, str]:
    with translate_decode_errors():
        text = _select_required(connection, results.c.versions, results.c.run == number)
        return from_json(text, dict[str, str])


def read_run(connection: Connection, row: Row[Any], table: Table) -> Run:
    analyses, remaining_bytes = {}, MAX_JSON_BYTES
    with translate_decode_errors():
        result = from_json(read_result(connection, row.number), Result)
        specs = {model.spec for model in result.models}
        names = {result.setup.target, *(input_column.name for input_column in result.setup.inputs)}
        if not (specs and specs <= set(result.settings.models or ()) and names <= {*table.frame}):
            raise CorruptRecordError
        for analysis_row in connection.execute(
            select(findings).where(findings.c.run == row.number)
        ):
            remaining_bytes -= len(
                payload := decompress_bytes(analysis_row.content, remaining_bytes)
            )
            scores = from_json(analysis_row.scores, dict[str, float | None])
            analyses[str(analysis_row.key)] = AnalysisRecord(
                payload, str(analysis_row.model), scores
            )
    run = Run(replace(table, path=row.source and str(row.source)), result, analyses)
    run.number = row.number
    return run


def remove_unused_data(connection: Connection) -> None:
    connection.execute(delete(datasets).where(datasets.c.id.not_in(select(runs.c.dataset))))
    connection.execute(delete(blobs).where(blobs.c.digest.not_in(select(dataset_blobs.c.digest))))


def _find_dataset(connection: Connection, table: PackedTable) -> int | None:
    condition = datasets.c.digest == compute_digest(table.description)
    dataset_id: int | None = connection.scalar(select(func.min(datasets.c.id)).where(condition))
    return dataset_id


def _add_scores(
    connection: Connection, number: int, models: Iterable[tuple[str, Mapping[str, float | None]]]
) -> None:
    rows = [(model, name, value) for model, scores in models for name, value in scores.items()]
    if rows:
        connection.execute(
            insert(schema.scores).prefix_with("OR IGNORE"),
            [
                {"run": number, "model": model, "name": name, "value": value}
                for model, name, value in rows
            ],
        )
        schema.extend_scores_view(connection, (name for model, name, _ in rows if model))


def _select_required(connection: Connection, column: Any, condition: Any) -> Any:
    if (value := connection.scalar(select(column).where(condition))) is None:
        raise CorruptRecordError
    return value


def _format_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
