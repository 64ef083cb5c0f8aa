"""The curve from which a simulated example was generated."""

from evidencelab.arrays import Floats
from evidencelab.data.examples.registry import find_example
from evidencelab.figures.elements import Line
from evidencelab.study.run import Run


def has_true_curve(run: Run) -> bool:
    """Return whether `run` models a simulated example's own target from its own input."""
    example, setup = find_example(run.table), run.result.setup
    if example is None or example.simulation is None:
        return False
    names = (*(item.name for item in setup.inputs), setup.target)
    simulation = example.simulation
    return names == simulation.columns and (setup.target_levels or ()) == simulation.classes


def build_true_curve(run: Run, grid: Floats) -> list[Line]:
    """Return the true mean, or the positive class's probability, at `grid`; empty if unknown."""
    example = find_example(run.table)
    if not (example and example.simulation and has_true_curve(run)):
        return []
    y = example.simulation.compute_true_mean(grid)
    return [Line(grid, y, stroke="dashed", colour="ink", label="True curve", sets_view=False)]
