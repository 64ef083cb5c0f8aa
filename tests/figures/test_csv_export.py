import csv
import io

import numpy as np

from benchmarks import gallery
from evidencelab.figures.csv_export import format_figure_csv
from evidencelab.figures.elements import Axis, Bars, Figure, Panel, Points


def read_csv_rows(figure):
    return list(csv.DictReader(io.StringIO(format_figure_csv(figure).removeprefix("\ufeff"))))


def test_round_trips_points_exactly():
    figure = gallery.make_fit_figure(6000)
    points = figure.panels[0].marks[3]
    lines = [line for line in read_csv_rows(figure) if line["series"] == "Data"]
    for name, values in (("x", points.x), ("y", points.y), ("row", points.rows)):
        assert [float(line[name]) for line in lines] == values.tolist()


def test_exports_heat_map_values_with_coordinates():
    heat_map = gallery.make_surface_figure().panels[0].marks[0]
    line = read_csv_rows(gallery.make_surface_figure())[2 * len(heat_map.x) + 5]
    assert [float(line[k]) for k in ("x", "y", "value")] == [
        heat_map.x[5],
        heat_map.y[2],
        heat_map.values[2, 5],
    ]


def test_formats_dates_categories_nan_and_formulas():
    bars = Bars(np.arange(2), np.array([-1.5, np.nan]), horizontal=True, label="@a")
    panels = (
        Panel((bars,), Axis("=1+1"), Axis(categories=("+b", "c,d"))),
        Panel((Points(np.array([-1.0, 0.5]), np.ones(2)),), Axis(scale="date")),
    )
    lines = read_csv_rows(Figure("mixed", panels))
    assert [(line["x"], line["y"]) for line in lines] == [
        ("-1.5", "'+b"),
        ("", "c,d"),
        ("1969-12-31", "1.0"),
        ("1970-01-01T12:00", "1.0"),
    ]
    assert (lines[0]["series"], lines[0]["x_label"]) == ("'@a", "'=1+1")
