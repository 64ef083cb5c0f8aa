import io
import subprocess
import sys
from copy import replace
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from PIL import Image

from benchmarks.gallery import GALLERY, make_fit_figure
from evidencelab.errors import InputError
from evidencelab.figures import elements
from evidencelab.figures.csv_export import format_figure_csv
from evidencelab.figures.export_options import PRESETS, ExportOptions
from evidencelab.figures.palette import LIGHT, parse_rgb
from evidencelab.figures.rendering.render import (
    render_figure,
    save_figure,
    to_matplotlib,
)

COLUMN_PRESET = PRESETS["One column"]
SVG = "{http://www.w3.org/2000/svg}"


def make_figure(*marks, **panel):
    return elements.Figure("test", (elements.Panel(marks, **panel),))


def render_image(figure, options=COLUMN_PRESET):
    return Image.open(io.BytesIO(render_figure(figure, "png", options)))


def extract_svg_texts(figure, options=COLUMN_PRESET):
    root = ElementTree.fromstring(render_figure(figure, "svg", options))
    return [
        "".join(span.text for span in text) if len(text) else text.text
        for text in root.iter(f"{SVG}text")
    ]


def get_pixel_colour(figure, x, y):
    rendered = to_matplotlib(figure, COLUMN_PRESET)
    pixel_x, pixel_y = rendered.axes[0].transData.transform((x, y))
    return render_image(figure).getpixel((int(pixel_x), int(rendered.bbox.height - pixel_y)))[:3]


def test_one_column_is_1004_pixels_and_records_its_dpi_and_run():
    png = render_image(make_fit_figure(), replace(COLUMN_PRESET, metadata={"run": "12"}))
    assert png.width == 1004
    assert png.info["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert png.info["Description"] == "run: 12"
    assert png.getpixel((0, 0)) == (255, 255, 255, 255)
    assert (
        render_image(make_fit_figure(), replace(COLUMN_PRESET, transparent=True)).getpixel((0, 0))[
            3
        ]
        == 0
    )


def test_vector_files_embed_text_and_no_images():
    options = replace(COLUMN_PRESET, metadata={"run": "12"}, title="New")
    assert {"New", "Residual", "Accélération (g)"} <= set(
        extract_svg_texts(make_fit_figure(), options)
    )
    svg, pdf = (
        render_figure(make_fit_figure(), file_format, options) for file_format in ("svg", "pdf")
    )
    assert b"run: 12" in svg and b"<image" not in svg
    assert b"run: 12" in pdf and b"/FontFile2" in pdf and b"/Subtype /Image" not in pdf


@pytest.mark.parametrize(
    ("point_count", "file_format"), [(10**6, "svg"), (10**6, "pdf"), (11_000, "svg")]
)
def test_limits_file_size_for_many_points(point_count, file_format):
    assert len(render_figure(make_fit_figure(point_count), file_format, PRESETS["Slide"])) < 2e6


@pytest.mark.parametrize("preset", ["One column", "Slide"])
@pytest.mark.parametrize("name", GALLERY)
def test_no_text_is_clipped_or_overlaps(name, preset):
    rendered = to_matplotlib(GALLERY[name](), PRESETS[preset])
    FigureCanvasAgg(rendered).draw()
    texts = [text for text in rendered.findobj(Text) if text.get_visible() and text.get_text()]
    boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in texts]
    assert boxes
    for label, box in boxes:
        assert rendered.bbox.contains(*box.min) and rendered.bbox.contains(*box.max), label
    for (first_label, box), (other_label, other_box) in combinations(boxes, 2):
        assert not box.overlaps(other_box), (first_label, other_label)
    for text in (artist for artist in rendered.artists if isinstance(artist, Text)):
        assert not any(text.get_window_extent().overlaps(axes.bbox) for axes in rendered.axes)


@pytest.mark.parametrize("name", ["$a_%", "$a$ and $b$", "<b>x</b> & y", r"\$x\frac{", "a_w^2"])
def test_escapes_markup_in_names(name):
    marks = (
        elements.Bars(np.zeros(1), np.ones(1), label=name, texts=(name,)),
        elements.Marker(0, 0.5, name),
    )
    figure = make_figure(
        *marks, x=elements.Axis(categories=(name,)), y=elements.Axis(f"σ_w of {name}"), title=name
    )
    texts = [text.replace("\xa0", " ") for text in extract_svg_texts(figure)]
    assert texts.count(name) == 5
    assert sorted(f"σw of {name}") in [sorted(text) for text in texts]


def test_control_characters_do_not_break_svg():
    assert "a b c" in extract_svg_texts(replace(make_fit_figure(), title="a\x00b\nc"))


def test_preserves_coordinates_with_large_offset():
    x = 1.7e9 + 10 * np.arange(10.0)
    axes = to_matplotlib(make_figure(elements.Points(x, np.arange(10.0))), COLUMN_PRESET).axes[0]
    assert axes.lines[0].get_xdata() == pytest.approx(x, rel=0, abs=1e-4)
    assert np.diff(axes.get_xlim())[0] < 100


def test_orients_heat_map_and_colour_bar_on_log_axes():
    grid, values = np.geomspace(1, 1e4, 5), np.zeros((5, 5))
    values[3:, :2] = 1
    figure = make_figure(
        elements.HeatMap(grid, grid, values),
        x=elements.Axis(scale="log"),
        y=elements.Axis(scale="log"),
    )
    low, high = (pytest.approx(parse_rgb(LIGHT.sequential[end]), abs=6) for end in (0, -1))
    assert get_pixel_colour(figure, 3, 3000) == high
    assert get_pixel_colour(figure, 3, 3) == low and get_pixel_colour(figure, 3000, 3000) == low
    bar = to_matplotlib(figure, COLUMN_PRESET).artists[0].get_window_extent()
    png = render_image(figure)
    assert png.getpixel((int(bar.x0) + 5, png.height - int(bar.y1) + 3))[:3] == high


def test_aligns_density_image_with_points():
    x, y = np.random.default_rng(0).uniform((1, 7), (3, 9), (60_000, 2)).T
    figure = make_figure(
        elements.Points(x, y), x=elements.Axis(limits=(0, 10)), y=elements.Axis(limits=(0, 10))
    )
    assert max(get_pixel_colour(figure, 2.5, 8.5)) < 200
    assert min(get_pixel_colour(figure, 2.5, 1.5)) == min(get_pixel_colour(figure, 7.5, 8.5)) == 255


def test_colours_matrix_cells_by_sign():
    matrix = elements.Matrix(np.array([[1, 0], [0, -1]]), colour=2)
    figure = make_figure(matrix, y=elements.Axis(categories=("top", "bottom")))
    colours = [get_pixel_colour(figure, x, y) for x, y in ((0.1, 0), (1.1, 0), (1.1, 1))]
    assert colours == [
        parse_rgb(colour) for colour in (LIGHT.models[2], LIGHT.grid, LIGHT.models[1])
    ]
    assert to_matplotlib(figure).axes[0].yaxis_inverted()


def test_ignores_and_preserves_user_rc_params():
    default_svg = render_figure(make_fit_figure(), "svg")
    with matplotlib.rc_context({"savefig.bbox": "tight", "text.usetex": True, "font.size": 30}):
        user_params = matplotlib.rcParams.copy()
        assert render_figure(make_fit_figure(), "svg") == default_svg
        assert dict.items(matplotlib.rcParams) == dict.items(user_params)


def test_imports_matplotlib_lazily():
    code = "import sys, evidencelab.figures.rendering.render; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("a.jpg", {}, "end its name in"),
        ("a.png", {"width_mm": float("nan")}, "width"),
        ("a.png", {"dpi": 0}, "resolution"),
        ("a.png", {"width_mm": 1200, "dpi": 2400}, "megapixels"),
        ("a.pdf", {"width_mm": 30, "font_size": 40}, "no room"),
    ],
)
def test_rejected_export_preserves_existing_file(tmp_path, name, settings, message):
    path = tmp_path / name
    path.write_text("old")
    with pytest.raises(InputError, match=message):
        save_figure(make_fit_figure(), path, ExportOptions(**settings))
    assert path.read_text() == "old"


EXTREME_VALUES = st.sampled_from([0, 1, -1, 1e-300, 1e300, -1e300, 1.7e9, np.nan, np.inf, -np.inf])
SCALES = st.sampled_from(["linear", "log", "date", "count", "percent"])


@given(st.lists(st.tuples(EXTREME_VALUES, EXTREME_VALUES), max_size=4), SCALES, SCALES)
def test_renders_extreme_and_non_finite_values(pairs, x_scale, y_scale):
    x, y = np.array(pairs, dtype=float).reshape(-1, 2).T
    marks = (
        elements.Points(x, y, y_interval=(x, y), label="points"),
        elements.Line(x, y),
        elements.Band(x, x, y),
        elements.Bars(np.arange(len(y)), y, texts=("t",) * len(y)),
        elements.HeatMap(
            np.arange(1.0, 3), np.arange(1.0, 3), np.resize(y, (2, 2)), contours=(0.5,)
        ),
        *(
            mark
            for a, b in pairs
            for mark in (elements.Marker(a, b, "m"), elements.Rule(x=a), elements.Span(y=(a, b)))
        ),
    )
    figure = make_figure(*marks, x=elements.Axis(scale=x_scale), y=elements.Axis(scale=y_scale))
    assert render_image(figure, ExportOptions(width_mm=254, dpi=30)).width == 300
    assert format_figure_csv(figure).count(",points,") == len(pairs)


def test_every_year_is_labelled_in_a_panel_without_a_margin():
    years = np.arange(2007.0, 2010)
    panel = elements.Panel(
        (elements.Points(years, years),),
        elements.Axis("year", "count"),
        elements.Axis("mass", "percent"),
    )
    figure = elements.Figure("test", (panel,) * 3, columns=3, share_y=True)
    assert extract_svg_texts(figure, PRESETS["Slide"]).count("2007") == 3


def test_panel_row_shares_y_label_and_aligns_x_labels():
    marks, y_axis = (elements.Points(np.arange(2.0), np.arange(2.0)),), elements.Axis("Score")
    long_label_axis = elements.Axis(
        "b", categories=("occasional smoker by choice", "never smoked at all")
    )
    panels = (
        elements.Panel(marks, elements.Axis("a"), y_axis),
        elements.Panel(marks, long_label_axis, y_axis),
    )
    left, right = to_matplotlib(elements.Figure("test", panels, columns=2)).axes
    assert "\n" in right.get_xticklabels()[0].get_text()
    assert (left.get_ylabel(), right.get_ylabel()) == ("Score", "")
    assert left.xaxis.label.get_position()[1] == right.xaxis.label.get_position()[1]


def test_limits_thickness_of_single_bar():
    bar = elements.Bars(np.zeros(1), np.ones(1), horizontal=True)
    rendered = to_matplotlib(make_figure(bar, y=elements.Axis(categories=("x",))), PRESETS["Slide"])
    assert rendered.axes[0].patches[0].get_window_extent().height < rendered.bbox.height / 8
