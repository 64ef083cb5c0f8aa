import base64
import re
import runpy

import numpy as np
import pytest

import evidencelab as el
from evidencelab.cli.main import run_command
from evidencelab.errors import InputError
from evidencelab.history.store import Store
from evidencelab.reports.exporting import build_named_figure
from evidencelab.study.figure_style import RunStyle, get_run_style

STYLE = {
    "hide": ["grid"],
    "x_scale": "log",
    "y_limits": (0, 40),
    "y_label": "Yield <t>",
    "colours": {"Mean": "#123456"},
    "panel_letters": "B",
    "font": "dejavu serif",
    "model_names": {"linear": r'Straight "line" \1'},
}


@pytest.fixture
def result():
    x = np.arange(1.0, 13)
    return el.compare(
        {"x": x, "y": 2.1 * x + np.sin(3 * x)}, "y", models=["linear", "linear+poly:2"]
    )


def test_style_is_saved_without_a_new_run_and_the_latest_wins(result):
    store = Store()
    assert store.save_run(result.run) == 1
    stale_copy = store.load_run(1)
    result.style_figure("fit", **STYLE)
    assert store.save_run(result.run) == 1
    assert get_run_style(store.load_run(1)) == get_run_style(result.run) != RunStyle()
    type(result)(stale_copy).style_figure("fit", hide=["legend"])
    assert store.save_run(stale_copy) == 1
    assert get_run_style(store.load_run(1)).figures["fit"].hidden == ("legend",)


def test_renaming_leaves_other_models_with_a_similar_title(result):
    result.style_figure(model_names={"linear": "Line"})
    names = build_named_figure(result.run, "ranking").panels[0].y.categories
    assert set(names) == {"Line", result["linear+poly:2"].title, "Constant"}
    assert build_named_figure(result.run, "fit", "linear").title == "Line: y against x"


def test_report_and_script_apply_the_style(result, tmp_path):
    result.style_figure("fit", **STYLE)
    html = result.save_report(tmp_path / "report.html").read_text("utf-8")
    images = [base64.b64decode(text) for text in re.findall(r'svg\+xml;base64,([^"]+)', html)]
    assert any(b"#123456" in image and b"Yield &lt;t&gt;" in image for image in images)
    assert all(b"DejaVu Serif" in image for image in images)
    namespace = runpy.run_path(str(result.save_script(tmp_path / "run.py")))
    assert get_run_style(namespace["result"].run) == get_run_style(result.run)
    assert b"DejaVuSerif" in (tmp_path / "run-fit.pdf").read_bytes()


def test_invalid_value_changes_nothing(result):
    with pytest.raises(InputError, match=r"not installed; choose from .*DejaVu Sans"):
        result.style_figure("fit", hide=["grid"], font="No Such Font")
    with pytest.raises(InputError, match="no numeric y axis"):
        result.style_figure("ranking", y_scale="log", font="DejaVu Serif")
    assert get_run_style(result.run) == RunStyle()


def test_command_line_stores_the_same_style(result, tmp_path):
    Store().save_run(result.run)
    result.style_figure("fit", **STYLE)
    command = ["figure", "1", "fit", "--out", str(tmp_path / "fit.eps")]
    options = "--hide grid --x-scale log --y-limits 0 40 --colours Mean=#123456 --panel-letters B"
    texts = ["--y-label", STYLE["y_label"], "--font", STYLE["font"]]
    texts += ["--model-names", f"linear={STYLE['model_names']['linear']}"]
    assert run_command([*command, *options.split(), *texts]) == 0
    assert get_run_style(Store().load_run(1)) == get_run_style(result.run)
    assert run_command([*command, "--reset"]) == 0
    assert not get_run_style(Store().load_run(1)).figures
