"""Write samples/vN.sqlite for the newest schema, and vN.json with what its runs show.

Run `python tests/history/make_sample.py`. The sample of a released schema must never be remade.
"""

import json
import tempfile
from pathlib import Path

import evidencelab as el
from evidencelab.api.methods import checks, criteria, explore
from evidencelab.api.subsets import analyse_run_subsets
from evidencelab.data.examples.registry import load_example
from evidencelab.data.input_encoding import encode_inputs
from evidencelab.history.schema import VERSION
from evidencelab.history.store import Store
from evidencelab.study.averaging import predict_run
from evidencelab.study.summaries.json_summary import summarise_run

SAMPLES = Path(__file__).parent / "samples"
PREDICTED_ROWS = [0, 1, 50, 99]


def make_runs(store):
    nile = load_example("nile")
    first = el.compare(nile).run
    checks.tabulate_checks(first)
    checks.tabulate_coefficients(first, "linear")
    criteria.tabulate_criteria(first)
    criteria.assess_bic_validity(first), explore.tabulate_profile(first, "sigma_y")
    models = ["linear:target=log", "linear+gp", "rbf:5,bandwidth=10", "gp:matern52", "rbf:2"]
    second = el.compare(nile, models=models, excluded_rows=[42], priors={"linear+gp": 2}).run
    third = el.compare(load_example("penguins"), models=["linear", "linear:ard", "rbf:5,ard"]).run
    analyse_run_subsets(third)
    fourth = el.compare(load_example("co2"), models=["poly:2"], rank_by="bic").run
    for run in (first, second, third, fourth):
        summarise_run(run)  # its analyses are stored, so that no later release computes them anew
    store.save_run(first, chain="edits"), store.save_run(second, first, "edits")
    store.save_run(third), store.save_run(fourth)
    store.rename_run(2, "Without 1913"), store.set_note(2, "The driest year.\nΔ is small.")
    store.set_starred([3]), store.update_tags(3, ["birds", "table 1"]), store.delete_runs([4])


def describe_run(store, number):
    run, entry = store.load_run(number), store.get_entry(number)
    rows = run.table.frame.iloc[PREDICTED_ROWS]
    prediction = predict_run(run, encode_inputs(run.result.setup.inputs, rows)[0])
    return {
        "summary": summarise_run(run),
        "entry": entry.to_dict() | {"deleted": entry.deleted},
        "findings": sorted(run.analysis_records),
        "types": [str(dtype) for dtype in run.table.frame.dtypes],
        "rows": PREDICTED_ROWS,
        "cells": rows.astype(str).fillna("").to_numpy().tolist(),
        "mean": prediction.mean.tolist(),
        "interval": [bound.tolist() for bound in prediction.interval()],
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        make_runs(store := Store(Path(directory, "sample.sqlite")))
        expected = [describe_run(store, number) for number in (1, 2, 3, 4)]
        for run in expected:
            del run["entry"]["date"]  # local time
        (SAMPLES / f"v{VERSION}.json").write_text(json.dumps(expected) + "\n")
        (SAMPLES / f"v{VERSION}.sqlite").write_bytes(store.path.read_bytes())
