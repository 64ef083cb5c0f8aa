"""The search and the sampler on an analytic objective with a likelihood parameter."""

import numpy as np
import pytest
from scipy import integrate, stats

from evidencelab.api.design import build_design
from evidencelab.inference.results import Evaluation
from evidencelab.inference.search.base_objective import BaseObjective
from evidencelab.inference.search.multistart import MultistartSearch
from evidencelab.models.model import Model
from evidencelab.models.spec import parse_spec
from evidencelab.models.terms.base import ShapeParameter

SD = 0.3
DISPERSION = ShapeParameter("dispersion", -9.0, 7.0, prior_sd=1.0)


class QuadraticObjective(BaseObjective):
    """A Gaussian bump at `centre`, whose last coordinate is a likelihood parameter."""

    def __init__(self, model, design, centre, seconds_per_row):
        super().__init__(model, design, [DISPERSION])
        self.centre, self.seconds_per_row = np.array(centre), seconds_per_row

    def evaluate_unrestricted(self, position, with_gradient=False):
        deviations = (position - self.centre) / SD
        value = -0.5 * float(deviations @ deviations)
        return Evaluation(value, -deviations / SD, self.to_point(position), position[0], 1.0)

    def estimate_seconds(self, point):
        return self.seconds_per_row * self.design.row_count

    estimate_draw_seconds = estimate_seconds


def integrate_bump(centre, prior):
    def compute_integrand(x):
        return np.exp(-0.5 * ((x - centre) / SD) ** 2) * prior.pdf(x)

    return np.log(integrate.quad(compute_integrand, centre - 3, centre + 3)[0])


@pytest.mark.parametrize("seconds_per_row", [1e-7, 5e-6], ids=["all rows", "subsample"])
@pytest.mark.parametrize(
    ("spec", "centre"), [("constant", [0.5]), ("linear", [1, 0.5]), ("gp", [1, -0.7, 0.5])]
)
def test_trailing_coordinate_is_maximised_and_integrated(spec, centre, seconds_per_row):
    x, y = np.random.default_rng(0).normal(size=(2, 1000))
    model, row_counts = Model(parse_spec(spec), build_design(x, y)[1]), []

    def create_objective(design):
        row_counts.append(design.row_count)
        return QuadraticObjective(model, design, centre, seconds_per_row)

    search = MultistartSearch(create_objective(model.design), create_objective)
    assert row_counts[-1] == (1000 if seconds_per_row == 1e-7 else 300)
    assert search.maxima[0].position == pytest.approx(centre, abs=0.01)
    assert search.optimum.value == pytest.approx(0, abs=1e-3)
    assert search.is_strict()

    priors = [stats.logistic()] * len(model.components)
    priors += [stats.norm(shape.midpoint, shape.prior_sd) for shape in (*model.shapes, DISPERSION)]
    integral = search.integrate_evidence()
    expected = sum(map(integrate_bump, centre, priors, strict=True))
    assert integral.log_evidence == pytest.approx(expected, abs=0.1)
    posterior_mean = (centre[-1] / SD**2 + DISPERSION.midpoint) / (1 / SD**2 + 1)
    assert integral.samples.likelihood_values.mean() == pytest.approx(posterior_mean, abs=0.04)
    assert integral.samples.log_ratios.shape[1] == len(model.components)
