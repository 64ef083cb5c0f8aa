from collections import Counter
from itertools import combinations, product

import pytest

from benchmarks.datasets import load_r_dataset
from evidencelab.api.tables import to_table
from evidencelab.study.preparation import prepare_study
from evidencelab.study.search.space import Options, SearchSpace
from evidencelab.study.settings import Settings

TABLES = [
    ("datasets", "trees", "Volume"),
    ("datasets", "Puromycin", "rate"),
    ("datasets", "DNase", "density"),
    ("datasets", "Nile", "value"),
    ("MASS", "quine", "Days"),
]


def list_points(space):
    items = list(space.loggable.items())
    subsets = [subset for size in range(len(items) + 1) for subset in combinations(items, size)]
    return {
        space.create_point(form, Options(*options))
        for form in space.forms
        for options in product(subsets, space.target_scales, ("", *space.list_likelihoods(form)))
    }


@pytest.fixture(params=TABLES, ids=lambda source: source[1])
def space(request):
    table = to_table(load_r_dataset(*request.param))
    return SearchSpace(prepare_study(table, Settings(target=request.param[2])).design)


def test_every_candidate_has_one_prior_over_all_its_variants(space):
    totals = Counter()
    for point in list_points(space):
        totals[point.form.candidate] += space.compute_prior(point)
    # The rest of a time series' prior belongs to the periods that it does not have.
    assert totals.pop("Time series", 0) <= 1
    for name in list(totals):
        if "conc" in space.loggable and name.endswith(("RBFs", "process")):
            assert totals.pop(name) == pytest.approx(0.5005)
    assert totals == pytest.approx(dict.fromkeys(totals, 1.0))


def test_each_point_is_recovered_from_its_spec(space):
    for point in sorted(list_points(space), key=space.format_spec)[::7]:
        assert space.find_point(space.format_spec(point)) == point
    assert space.find_point("poly:9") is None
