"""The class regions of the Bayes classifiers."""

from copy import replace

import numpy as np

from evidencelab.arrays import Floats, create_rng
from evidencelab.data.design import Design
from evidencelab.figures.builders.panels.axes import build_input_axis
from evidencelab.figures.builders.panels.true_curve import build_true_curve
from evidencelab.figures.elements import (
    Axis,
    Figure,
    Line,
    Panel,
    Points,
    Region,
    build_message_figure,
)
from evidencelab.inference.classifiers.bayes_classifier import (
    BayesClassifier,
    Covariance,
    list_gaussian_inputs,
)
from evidencelab.study.analyses.classifiers import choose_covariances, select_classifier_design
from evidencelab.study.run import Run

NAME = "classifiers"
GRID_STEPS = 100
MAX_POINTS = 2_000


def build_classifiers_figure(run: Run, model: str | None = None) -> Figure:
    """Plot each classifier, refitted to the two continuous inputs that separate classes best."""
    full_design = select_classifier_design(run)
    if not (names := list_gaussian_inputs(full_design)):
        return build_message_figure(NAME, "Class regions need a continuous input.")
    design = full_design.select_inputs(_choose_inputs(full_design, names))
    build_panel = _build_region_panel if len(design.names) == 2 else _build_curve_panel
    panels = tuple(build_panel(design, covariance) for covariance in choose_covariances(design)[0])
    if len(design.names) == 1:
        true_curve = build_true_curve(run, _to_axis_units(design, 0, _build_grid(design, 0)))
        panels = tuple(replace(panel, marks=(*panel.marks, *true_curve)) for panel in panels)
    inputs = " and ".join(design.names)
    caption = f"Each Bayes classifier's prediction of {design.target} from {inputs}."
    if len(design.names) < len(full_design.names):
        caption += " They are refitted without the other inputs; the table's scores use them all."
    title = f"Bayes classifiers on {inputs}"
    return Figure(NAME, panels, title, caption, len(panels), share_y=True)


def _choose_inputs(design: Design, names: list[str]) -> list[str]:
    """Choose up to two of `names` greedily, by the share of variance that is between classes."""
    labels, columns = design.y.astype(np.intp), design.get_column_indices(names)
    row_counts = np.bincount(labels)

    def compute_between_share(values: Floats) -> float:
        between_squares = (np.bincount(labels, values) ** 2 / row_counts).sum()
        return float(between_squares / (values @ values + 1e-9))

    first = max(columns, key=lambda column: compute_between_share(design.z[:, column]))
    chosen, z = [first], design.z[:, first]
    if len(columns) > 1:
        chosen.append(
            max(
                columns[columns != first],
                key=lambda column: compute_between_share(
                    design.z[:, column] - z * (z @ design.z[:, column]) / len(z)
                ),
            )
        )
    return [name for name, column in zip(names, columns, strict=True) if column in chosen]


def _build_grid(design: Design, column: int) -> Floats:
    low, high = design.x[:, column].min(), design.x[:, column].max()
    return np.linspace(low - 0.03 * (high - low), high + 0.03 * (high - low), GRID_STEPS)


def _to_axis_units(design: Design, column: int, values: Floats) -> Floats:
    return np.exp(values) if design.inputs[column].logged else values


def _build_curve_panel(design: Design, covariance: Covariance) -> Panel:
    grid = _build_grid(design, 0)
    probabilities = BayesClassifier(design, covariance).predict_probabilities(grid[:, None])
    lines = tuple(
        Line(_to_axis_units(design, 0, grid), probabilities[index], label=level, colour=index)
        for index, level in enumerate(design.target_levels)
    )
    y_axis = Axis("Probability", "percent", (0, 1))
    return Panel(lines, build_input_axis(design.inputs[0]), y_axis, covariance.capitalize())


def _build_region_panel(design: Design, covariance: Covariance) -> Panel:
    grids = [_build_grid(design, column) for column in range(2)]
    mesh = np.column_stack([grid.ravel() for grid in np.meshgrid(*grids)])
    log_densities = BayesClassifier(design, covariance).compute_joint_log_densities(mesh)
    log_densities = log_densities.reshape(-1, GRID_STEPS, GRID_STEPS)
    rows = create_rng().choice(design.row_count, min(design.row_count, MAX_POINTS), replace=False)
    x_grid, y_grid = (_to_axis_units(design, column, grids[column]) for column in range(2))
    x, y = (_to_axis_units(design, column, design.x[rows, column]) for column in range(2))
    regions, points = [], []
    for index, level in enumerate(design.target_levels):
        margins = log_densities[index] - np.delete(log_densities, index, axis=0).max(axis=0)
        regions.append(Region(x_grid, y_grid, margins, colour=index))
        is_member = design.y[rows] == index
        points.append(Points(x[is_member], y[is_member], label=level, colour=index, size=0.6))
    x_axis, y_axis = map(build_input_axis, design.inputs)
    return Panel((*regions, *points), x_axis, y_axis, covariance.capitalize())
