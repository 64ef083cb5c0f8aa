import numpy as np
import pandas as pd
import pytest

import evidencelab as el


def make_table(**inputs):
    table = pd.DataFrame({name: np.resize(values, 60) for name, values in inputs.items()})
    effect = 0.4 * pd.factorize(table.iloc[:, 0])[0]
    return table.assign(y=effect + np.random.default_rng(0).normal(size=60))


def get_probabilities(table, models, **options):
    result = el.compare(table, target="y", models=models, **options).run.result
    return {model.spec: (model.probability, model.bic_probability) for model in result.models}


@pytest.mark.parametrize(
    ("inputs", "first", "second"),
    [
        ({"a": list("pqr"), "b": list("uv")}, "linear", "poly:2"),
        ({"a": list("pqr"), "b": [0, 1]}, "linear", "poly:3"),
        ({"a": list("pqrs")}, "linear", "gp"),
        ({"x": [0, 1]}, "linear", "poly:2"),
        ({"x": [0, 1]}, "linear", "rbf:10"),
        ({"x": [1, 2, 5]}, "poly:2", "poly:3"),
        ({"x": range(7)}, "linear", "poly:1"),
        ({"x": range(7)}, "gp", "gp:ard"),
        ({"x": range(3), "w": range(4)}, "rbf:20", "rbf:50"),
    ],
)
def test_equivalent_model_has_zero_probability(inputs, first, second):
    table = make_table(**inputs)
    probabilities = get_probabilities(table, [first, second])
    assert not any(probabilities.pop(second))
    assert probabilities == get_probabilities(table, [first])


@pytest.mark.parametrize(
    ("inputs", "models"),
    [
        ({"x": [0, 1], "w": [0, 0, 1]}, ["linear", "poly:2"]),
        ({"x": [1, 2, 5]}, ["linear", "poly:2", "gp", "gp:matern52", "rbf:10", "rbf:30"]),
        ({"x": range(5), "w": range(4)}, ["linear", "linear:ard", "gp", "gp:ard"]),
    ],
)
def test_different_models_each_keep_a_probability(inputs, models):
    assert all(
        probability > 0
        for probability, _ in get_probabilities(make_table(**inputs), models).values()
    )


def test_equal_evidence_on_different_inputs_is_not_equivalence():
    a, b = np.indices((5, 5)).reshape(2, -1)
    table = pd.DataFrame({"a": a, "b": b, "y": a + b + a * b % 3 + 0.5})
    probabilities = get_probabilities(table, ["linear(a)", "linear(b)"])
    assert probabilities["linear(a)"] == pytest.approx(probabilities["linear(b)"])


def test_model_with_the_highest_prior_represents_its_class():
    probabilities = get_probabilities(
        make_table(x=[0, 1]), ["linear", "poly:2"], priors={"linear": 0}
    )
    assert probabilities["linear"][0] == 0 < probabilities["poly:2"][0]


def test_verdict_and_notes_count_equivalent_models_once():
    result = el.compare(make_table(a=list("pqrst")), target="y").run.result
    assert "Linear is the most probable of 2 models" in result.verdict.headline
    assert "same model as Linear" in result.get_model("poly:2").notes[0]
