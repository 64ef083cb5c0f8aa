from copy import replace

import matplotlib as mpl
import pytest
from matplotlib.font_manager import fontManager

from evidencelab.figures.elements import Axis, Figure, Panel
from evidencelab.figures.rendering.render import render_figure

SCRIPT_G = "\u210a"  # in matplotlib's STIX fonts, and not in DejaVu Sans


@pytest.fixture(autouse=True)
def use_bundled_fonts(monkeypatch):
    bundled = [font for font in fontManager.ttflist if font.fname.startswith(mpl.get_data_path())]
    monkeypatch.setattr(fontManager, "ttflist", bundled)


def make_figure(text):
    return Figure("test", (Panel(x=Axis(label=text)),), title=text)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", [f"mass {SCRIPT_G}", f"σ_w ({SCRIPT_G})"])
def test_uses_fallback_font_for_missing_glyph(text):
    content = render_figure(make_figure(text), "pdf")
    assert b"STIX" in content
    assert b"LastResort" not in content
    assert render_figure(make_figure(text), "png").startswith(b"\x89PNG")


def test_covered_text_uses_no_fallback():
    assert b"STIX" not in render_figure(make_figure("σ_w é ≥ Ж"), "svg")


def test_skips_removed_font_file(tmp_path):
    removed = replace(fontManager.ttflist[0], name="A Sans", fname=str(tmp_path / "removed.ttf"))
    fontManager.ttflist.append(removed)
    assert b"STIX" in render_figure(make_figure(SCRIPT_G), "svg")
