"""Synthetic figures that together cover every mark type and axis scale."""

import numpy as np

from evidencelab.figures.elements import (
    Axis,
    Band,
    Bars,
    Figure,
    HeatMap,
    Line,
    Marker,
    Matrix,
    Panel,
    Points,
    Rule,
    Span,
    build_message_figure,
)

MODELS = (
    "Gaussian process, one bandwidth per input",
    "10 RBFs",
    "30 RBFs",
    "Cubic polynomial",
    "Quadratic polynomial",
    "Linear",
    "Constant",
)
INPUTS = ("cement", "slag", "fly ash", "water", "température", "âge")


def make_fit_figure(point_count=200, frequency_offset=0.0, start=0.0, scale="linear", span=60.0):
    rng = np.random.default_rng(1)
    unit_x, grid = rng.uniform(size=point_count), np.linspace(-0.03, 1.03, 400)
    noise = rng.normal(0, 12, point_count)
    mean = 60 * np.sin((7 + frequency_offset) * grid)
    x, grid_x, rows = start + span * unit_x, start + span * grid, np.arange(point_count) + 10
    draws = mean + 6 * np.sin(np.outer([9, 13, 17, 23], grid) + np.arange(4)[:, None])
    marks = (
        Band(grid_x, mean - 25, mean + 25, colour=0, label="95% of new observations"),
        Band(grid_x, mean - 7, mean + 7, colour=0, strong=True, label="95% credible band"),
        Line(grid_x, draws, colour=0, stroke="faint", sets_view=False),
        Points(x, 60 * np.sin(7 * unit_x) + noise, rows=rows, label="Data"),
        Line(grid_x, mean, colour=0, label="Gaussian process"),
        Line(grid_x, 25 - 45 * grid, colour=1, stroke="dashed", label="Linear"),
    )
    x_axis = Axis("Time after impact (ms)", scale)
    residuals = Rule(y=0), Points(x, noise, rows=rows)
    panels = (
        Panel(marks, x_axis, Axis("Accélération (g)"), height=3),
        Panel(residuals, x_axis, Axis("Residual")),
    )
    return Figure("fit", panels, "Acceleration against time", "A smooth fit.", share_x=True)


def make_ranking_figure():
    probabilities = np.array([0.91, 0.06, 0.025, 0.005, 0, 0, np.nan])
    texts = ("91%", "6%", "2.5%", "0.5%", "<0.1%", "<0.1%", "none")
    bars = Bars(
        np.arange(7.0), probabilities, horizontal=True, texts=texts, colours=tuple(range(7))
    )
    panel = Panel((bars,), Axis("Probability", "percent", (0, 1)), Axis(categories=MODELS))
    return Figure("ranking", (panel,), "Which model is most probable?")


def make_grouped_bars_figure():
    values, positions = np.array([42.1, 38.0, 31.5, 12.2, -3.4, -8.0]), np.arange(6.0)
    marks = tuple(
        Bars(
            positions + shift,
            heights,
            width=0.4,
            texts=tuple(f"{x:.0f}" for x in heights),
            label=label,
            pale=pale,
        )
        for shift, heights, label, pale in (
            (-0.2, values, "Evidence", False),
            (0.2, values - 4, "BIC", True),
        )
    )
    return Figure("scores", (Panel(marks, Axis(categories=INPUTS), Axis("Δ log evidence")),))


def make_surface_figure():
    x, y = np.geomspace(1e-2, 1e3, 61), np.geomspace(0.05, 20, 51)
    u, v = np.meshgrid(np.log10(x), np.log10(y))
    values = np.logaddexp(
        -9 * (u - 1) ** 2 - 40 * (v - 0.3 * u) ** 2, -4 - 20 * ((u + 1) ** 2 + v**2)
    )
    marks = (
        HeatMap(x, y, values, limits=(-30, 0), contours=(-20, -10, -5, -2), label="Δ log evidence"),
        Marker(10, 2, "Optimum", shape="star"),
        Marker(0.1, 1, "Rival, −4.0", shape="ring"),
        Marker(100, 0.3, shape="circle", colour=1, handle="setting", label="Current σ_w and σ_y"),
    )
    panel = Panel(marks, Axis("σ_w (g)", "log"), Axis("Bandwidth ℓ (ms)", "log"))
    return Figure("surface", (panel,), "Evidence over σ_w and ℓ")


def make_profiles_figure():
    def make_panel(name, low, high):
        x = np.geomspace(low, high, 120)
        best = np.sqrt(low * high)
        marks = (
            Span(x=(best / 1.5, best * 1.5), colour=0, label="95% credible interval"),
            Line(x, -620 - 30 * np.linspace(-1, 1, 120) ** 2, colour=0),
            Marker(best, -620, f"{best:.3g}", label="Optimum"),
        )
        return Panel(marks, Axis(name, "log"), Axis("Log evidence"))

    panels = make_panel("σ_w", 1e-6, 1e6), make_panel("σ_y", 12, 40), make_panel("ℓ", 0.3, 80)
    message_panel = Panel(message="This model has no period.")
    return Figure("profiles", (*panels, message_panel), columns=2, share_y=True)


def make_inclusion_figure():
    rng = np.random.default_rng(2)
    cells = (rng.uniform(size=(6, 40)) < np.linspace(1, 0.2, 6)[:, None]) * 1.0
    cells[2:4] *= -1
    edges = np.append(0, np.cumsum(0.2 * 0.8 ** np.arange(40)))
    matrix = Matrix(cells, edges=edges, colour=0, label="Raises", negative_label="Lowers")
    mean = np.array([0.8, 0.5, -0.3, -0.6, 0.1, 0.02])
    points = Points(mean, np.arange(6.0), x_interval=(mean - 0.2, mean + 0.2), colour="accent")
    names = Axis(categories=INPUTS)
    panels = (
        Panel((matrix,), Axis("Cumulative probability", "percent"), names, "Top models"),
        Panel((Rule(x=0), points), Axis("Coefficient"), names, "Averaged effects"),
    )
    return Figure("inclusion", panels, columns=2, share_y=True)


GALLERY = {
    "fit": make_fit_figure,
    "dates": lambda: make_fit_figure(2000, start=-4300, scale="date", span=16_000),
    "offset": lambda: make_fit_figure(12, start=1.7e9, span=110),
    "dense": lambda: make_fit_figure(100_000),
    "ranking": make_ranking_figure,
    "grouped": make_grouped_bars_figure,
    "surface": make_surface_figure,
    "profiles": make_profiles_figure,
    "inclusion": make_inclusion_figure,
    "message": lambda: build_message_figure(
        "bic", "A Gaussian process has infinitely many weights, so no BIC."
    ),
}
