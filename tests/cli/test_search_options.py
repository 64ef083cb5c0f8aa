import json
import shlex

import numpy as np
import pandas as pd
import pytest

import evidencelab as el
from evidencelab.cli.main import run_command
from evidencelab.study import compare

pytestmark = pytest.mark.search


@pytest.fixture(autouse=True)
def data_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x = np.exp(rng.uniform(0, 7, 30))
    pd.DataFrame({"x": x, "y": 3 + np.log(x) + rng.normal(0, 0.3, 30)}).to_csv("d.csv", index=False)


@pytest.fixture
def interrupt_second_round(monkeypatch):
    plan_round = compare._plan_round

    def plan_first_round(run):
        if run.result.settings.variants:
            raise KeyboardInterrupt
        return plan_round(run)

    monkeypatch.setattr(compare, "_plan_round", plan_first_round)


def capture_output(capsys, *arguments, status=0):
    assert run_command(arguments) == status
    return capsys.readouterr().out


def test_searched_run_is_listed_rerun_and_scripted(capsys):
    summary = json.loads(capture_output(capsys, "compare", "d.csv", "--json"))
    candidates, specs = summary["candidates"], [model["spec"] for model in summary["models"]]
    assert summary["search"] and summary["run"] == 1 and "log(x)" in specs[0]
    assert sum(item["probability"] for item in candidates) == pytest.approx(1)
    assert max(step["gain"] or 0 for step in summary["trail"]) > 10

    def list_printed_names(*options):
        text = capture_output(capsys, "history", "show", "1", *options)
        return [line.partition("  ")[0] for line in text.split("\n\n")[1].splitlines()[2:]]

    titles = {model["spec"]: model["title"] for model in summary["models"]}
    assert list_printed_names() == [titles[item["models"][0]] for item in candidates]
    assert list_printed_names("--all-models") == specs
    trail_text = capture_output(capsys, "history", "show", "1", "--trail")
    assert all(step["change"] in trail_text for step in summary["trail"])
    capture_output(capsys, "history", "rerun", "1")
    capture_output(capsys, "script", "1", "--out", "s.py")
    namespace = {"__file__": "s.py"}
    with open("s.py", encoding="utf-8") as script:
        exec(script.read(), namespace)
    result = namespace["result"]
    expected = {item["name"]: item["probability"] for item in candidates}
    assert result.candidates()["probability"].to_dict() == pytest.approx(expected)
    assert list(result.trail()["spec"]) == [step["spec"] for step in summary["trail"]]
    assert (len(result.table("ranking")), len(result.table("variants"))) == (
        len(candidates),
        len(specs),
    )


def test_no_search_gives_first_stage(capsys):
    summary = json.loads(capture_output(capsys, "compare", "d.csv", "--no-search", "--json"))
    result = el.compare("d.csv", search=False)
    assert (summary["search"], summary["trail"]) == (False, [])
    assert [model["spec"] for model in summary["models"]] == list(result.to_frame()["spec"])
    assert result.trail().empty


@pytest.mark.usefixtures("interrupt_second_round")
def test_interrupt_keeps_last_round(capsys):
    summary = json.loads(capture_output(capsys, "compare", "d.csv", "--json", status=130))
    assert summary["run"] == 1
    assert {step["round_index"] for step in summary["trail"]} == {1}
    rounds = []
    with pytest.warns(UserWarning, match="search was stopped"):
        result = el.compare("d.csv", on_round=rounds.append)
    assert [len(item.trail()) for item in rounds] == [0, len(summary["trail"])]
    assert result.run is rounds[-1].run


def test_failed_check_names_same_cures_as_python(capsys):
    lines = capture_output(capsys, "compare", "d.csv", "--model", "linear").splitlines()
    specs = [shlex.split(line.partition("--model ")[2])[0] for line in lines if "--model " in line]
    assert "linear(log(x))" in specs
    assert specs == el.compare("d.csv", models=["linear"]).checks()["cures"].sum()


@pytest.mark.parametrize("variant", [{"spec": "gp"}, {"spec": "gp", "candidate": "a", "prior": -1}])
def test_invalid_variant_is_refused(variant):
    with pytest.raises(el.InputError, match="variants"):
        el.compare("d.csv", models=["gp"], variants=[variant])
