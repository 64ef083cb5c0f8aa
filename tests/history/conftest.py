import sqlite3
from contextlib import closing
from copy import replace

import pytest

import evidencelab as el
from evidencelab.data.examples.registry import load_example
from evidencelab.history.store import Store
from evidencelab.study.run import Run


@pytest.fixture(scope="session")
def nile_run():
    return el.compare(load_example("nile"), models=["linear", "rbf:5"]).run


@pytest.fixture
def make_run(nile_run):
    """Different runs, without the cost of fitting each."""

    def create_run(seed=0, **table):
        return Run(replace(nile_run.table, **table), replace(nile_run.result, seed=seed))

    return create_run


@pytest.fixture
def store():
    return Store()


@pytest.fixture
def sql(history_path):
    """Query or change a file as another program would."""

    def execute_sql(statement, *values, path=history_path):
        with closing(sqlite3.connect(path)) as connection, connection:
            return connection.execute(statement, values).fetchall()

    return execute_sql
