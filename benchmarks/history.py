"""History stress tests: killed writers, concurrent writers and large data.

Arguments select trials: kills, writers, storage. A lost or corrupt run raises AssertionError.
"""

import multiprocessing
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from copy import replace
from pathlib import Path

import numpy as np
import pandas as pd

import evidencelab as el
from benchmarks.timing import format_duration, print_heading, print_row
from evidencelab.data.examples.registry import load_example
from evidencelab.history.store import Store
from evidencelab.study.run import AnalysisRecord, Run


def create_typical_run():
    return el.compare(load_example("nile"), search=False).run


def create_variant(run, seed):
    """Return a distinct run, with a data column and an analysis record derived from `seed`."""
    frame = run.table.frame.assign(volume=np.random.default_rng(seed).random(len(run.table.frame)))
    analyses = {"probe[]": AnalysisRecord(b"%d" % seed, "linear", {"probe": float(seed)})}
    return Run(replace(run.table, frame=frame), replace(run.result, seed=seed), analyses)


def save_variants(path, run, seeds, pipe):
    store = Store(path)
    pipe.send(None)
    for seed in seeds:
        pipe.send((store.save_run(create_variant(run, seed)), seed))


def start_writer(path, run, seeds):
    receiver, sender = multiprocessing.Pipe(duplex=False)
    writer = multiprocessing.Process(target=save_variants, args=(path, run, seeds, sender))
    writer.start()
    sender.close()
    receiver.recv()
    return writer, receiver


def read_acknowledgements(pipe):
    seeds = {}
    try:
        while True:
            seeds.update([pipe.recv()])
    except EOFError:
        return seeds


def verify_store(path, run, acknowledged):
    """Assert that `acknowledged` runs exist and stored runs are intact; return the run count."""
    store = Store(path)
    loaded = {entry.number: store.load_run(entry.number) for entry in store.list_entries()}
    assert {number: loaded[number].result.seed for number in acknowledged} == acknowledged
    for loaded_run in loaded.values():
        expected = create_variant(run, loaded_run.result.seed)
        assert (loaded_run.result, loaded_run.analysis_records) == (
            expected.result,
            expected.analysis_records,
        )
        assert loaded_run.table.frame.equals(expected.table.frame)
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert not connection.execute("PRAGMA foreign_key_check").fetchall()
        row_counts = [
            connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
            for table in ("runs", "results", "datasets", "findings", "model_scores")
        ]
    assert row_counts == [len(loaded)] * 4 + [len(loaded) * len(run.result.models)]
    return len(loaded)


def benchmark_kills(directory, kill_count=100):
    path, run = directory / "kills.sqlite", create_typical_run()
    acknowledged, interrupted_count = {}, 0
    start = time.perf_counter()
    Store(directory / "pace.sqlite").save_run(run)
    save_seconds, rng = time.perf_counter() - start, random.Random(0)
    for kill_index in range(kill_count):
        writer, pipe = start_writer(path, run, range(1000 * kill_index, 1000 * (kill_index + 1)))
        # Half of the writers complete a save first, which covers later phases on any machine.
        if kill_index % 2:
            acknowledged.update([pipe.recv()])
        time.sleep(rng.uniform(0, 2 * save_seconds))
        writer.kill()
        writer.join()
        acknowledged |= read_acknowledgements(pipe)
        interrupted_count += Path(f"{path}-journal").exists()
    stored_count = verify_store(path, run, acknowledged)
    print_row(
        f"{kill_count} kills of a writer, {interrupted_count} of them in mid-transaction",
        f"{len(acknowledged)} runs acknowledged, none lost; "
        f"{stored_count} stored, all whole; integrity ok",
    )


def benchmark_writers(directory, runs_per_writer=50):
    path, run, start = directory / "writers.sqlite", create_typical_run(), time.perf_counter()
    writers = [
        start_writer(path, run, range(runs_per_writer * index, runs_per_writer * (index + 1)))
        for index in range(4)
    ]
    acknowledged = {}
    for writer, pipe in writers:
        acknowledged |= read_acknowledgements(pipe)
        writer.join()
    seconds = time.perf_counter() - start
    assert verify_store(path, run, acknowledged) == len(acknowledged) == 4 * runs_per_writer
    print_row(
        f"4 writers of {runs_per_writer} runs each",
        f"{len(acknowledged)} runs, in {format_duration(seconds)}",
    )


def benchmark_storage(directory, run_count=100):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(125_000, 10))).add_prefix("x")
    run, store = el.compare(frame, models=["linear"]).run, Store(directory / "storage.sqlite")
    seconds, sizes = [], []
    for seed in range(run_count):
        seconds.append(time_call(store.save_run, Run(run.table, replace(run.result, seed=seed))))
        sizes.append(store.path.stat().st_size / 1e6)
    assert len(store.list_entries()) == run_count and sizes[-1] < 1.1 * sizes[0]
    print_row(
        "1 run on 10 MB of data", f"{sizes[0]:.1f} MB, saved in {format_duration(seconds[0])}"
    )
    median_duration = format_duration(statistics.median(seconds))
    print_row(
        f"{run_count} runs on those data", f"{sizes[-1]:.1f} MB, saved in {median_duration} each"
    )
    print_row("Reading one of them back", format_duration(time_call(store.load_run, run_count)))


def time_call(job, *args):
    start = time.perf_counter()
    job(*args)
    return time.perf_counter() - start


if __name__ == "__main__":
    print_heading("The history", "Measured")
    for trial in (benchmark_kills, benchmark_writers, benchmark_storage):
        if trial.__name__.removeprefix("benchmark_") in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as directory:
                trial(Path(directory))
