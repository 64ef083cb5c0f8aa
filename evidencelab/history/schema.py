"""The tables of the newest schema, described in docs/history-format.md.

Any change here needs a migration, a higher VERSION and a sample file in the tests.
"""

import re
from collections.abc import Iterable

from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    Float,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    insert,
    select,
)

from evidencelab.history.location import APPLICATION_ID

VERSION = 1
MAX_VIEW_COLUMNS = 500

metadata = MetaData()


def _create_run_column() -> Column[int]:
    return Column("run", ForeignKey("runs.number", ondelete="CASCADE"), primary_key=True)


revision = Table("alembic_version", metadata, Column("version_num", Text, primary_key=True))
blobs = Table(
    "blobs",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)
datasets = Table(
    "datasets",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("rows", Integer, nullable=False),
    Column("description", LargeBinary, nullable=False),
)
dataset_blobs = Table(
    "dataset_blobs",
    metadata,
    Column("dataset", ForeignKey("datasets.id", ondelete="CASCADE"), primary_key=True),
    Column("digest", ForeignKey("blobs.digest"), primary_key=True, index=True),
    sqlite_with_rowid=False,
)
runs = Table(
    "runs",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("identity", Text, nullable=False, unique=True),
    Column("dataset", ForeignKey("datasets.id"), nullable=False, index=True),
    Column("source", Text),
    Column("parent", ForeignKey("runs.number", ondelete="SET NULL"), index=True),
    Column("chain", Text),
    Column("saved_at", Text, nullable=False),
    Column("last_run_at", Text, nullable=False),
    Column("deleted_at", Text),
    Column("name", Text, nullable=False, default=""),
    Column("note", Text, nullable=False, default=""),
    Column("starred", Boolean, nullable=False, default=False),
    Column("exported", Boolean, nullable=False, default=False),
    Column("target", Text, nullable=False),
    Column("inputs", Text, nullable=False),
    Column("models", Text, nullable=False),
    Column("rows_used", Integer, nullable=False),
    Column("winner", Text, nullable=False),
    Column("winner_title", Text, nullable=False),
    Column("tied", Integer, nullable=False),
    Column("probability", Float),
    sqlite_autoincrement=True,  # so that a number is never given twice
)
results = Table(
    "results",
    metadata,
    _create_run_column(),
    Column("versions", Text, nullable=False),
    Column("content", LargeBinary, nullable=False),
)
findings = Table(
    "findings",
    metadata,
    _create_run_column(),
    Column("key", Text, primary_key=True),
    Column("model", Text, nullable=False),
    Column("scores", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("content", LargeBinary, nullable=False),
)
scores = Table(
    "scores",
    metadata,
    _create_run_column(),
    Column("model", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Float),
    sqlite_with_rowid=False,
)
score_names = Table(
    "score_names",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
)
tags = Table(
    "tags",
    metadata,
    _create_run_column(),
    Column("tag", Text, primary_key=True),
    sqlite_with_rowid=False,
)


def create_schema(connection: Connection) -> None:
    connection.exec_driver_sql(f"PRAGMA application_id = {APPLICATION_ID}")
    metadata.create_all(connection, checkfirst=False)
    connection.execute(insert(revision).values(version_num=str(VERSION)))


def extend_scores_view(connection: Connection, names: Iterable[str]) -> None:
    """Add a column to the view `model_scores` for each new score in `names`."""
    existing_names = list(connection.scalars(select(score_names.c.name).order_by(score_names.c.id)))
    if not (new_names := [name for name in dict.fromkeys(names) if name not in existing_names]):
        return
    connection.execute(insert(score_names), [{"name": name} for name in new_names])
    valid_names = [
        name
        for name in existing_names + new_names
        if re.fullmatch(r"[a-z][a-z0-9_]{0,60}", str(name))
    ]
    columns = "".join(
        f",\n  max(CASE s.name WHEN '{name}' THEN s.value END) AS \"{name}\""
        for name in valid_names[:MAX_VIEW_COLUMNS]
    )
    connection.exec_driver_sql("DROP VIEW IF EXISTS model_scores")
    connection.exec_driver_sql(
        f"CREATE VIEW model_scores AS SELECT s.run, d.name AS data, r.target, s.model{columns}\n"
        "FROM scores s JOIN runs r ON r.number = s.run JOIN datasets d ON d.id = r.dataset\n"
        "WHERE r.deleted_at IS NULL AND s.model != '' GROUP BY s.run, s.model"
    )
