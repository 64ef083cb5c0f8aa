"""The evidence and term probabilities of `additive`, against exact and brute-force values."""

import math
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, gammaln, log_expit, logit, logsumexp, softmax
from scipy.stats import qmc

import evidencelab as el
from evidencelab.inference.additive.prior import StructurePrior
from evidencelab.models.terms import additive_basis
from evidencelab.models.terms.additive_basis import TermKind


def compute_class_log_prior(present_count, class_size, shape):
    absent_count = class_size - present_count
    log_beta = gammaln(1 + present_count) + gammaln(shape + absent_count)
    return log_beta - gammaln(1 + shape + class_size) + math.log(shape)


def get_block_probabilities(result):
    basis = result.run.get_engine("additive").model.components[0].component
    terms = result.terms("additive").set_index(["kind", "inputs"])["probability"].to_dict()
    keys = [(b.kind, tuple(basis.design.names[i] for i in b.inputs)) for b in basis.blocks]
    return basis, np.array([terms[key] for key in keys])


def integrate_gaussian_structure(blocks, y):
    """Integrate over a continuous logistic log g for each of `blocks`, by Sobol sampling."""
    y, dof = y - y.mean(), len(y) - 1
    constant = gammaln(dof / 2) - math.log(2) - 0.5 * math.log(len(y))
    if not blocks:
        return constant - dof / 2 * math.log(math.pi * y @ y)
    features = np.vstack(blocks)
    features = features - features.mean(axis=1, keepdims=True)
    signals = np.exp(logit(qmc.Sobol(len(blocks), rng=0).random(512)))
    signals = signals.repeat([len(block) for block in blocks], axis=1)
    precisions = features @ features.T + np.eye(len(features)) / signals[:, None]
    projections = features @ y
    forms = y @ y - np.linalg.solve(precisions, projections) @ projections
    determinants = np.linalg.slogdet(precisions)[1] + np.log(signals).sum(axis=1)
    log_evidences = constant - dof / 2 * np.log(math.pi * forms) - determinants / 2
    return logsumexp(log_evidences) - math.log(len(signals))


@pytest.mark.parametrize("seed", [1, 4])
def test_gaussian_posterior_matches_enumeration(seed):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=45)
    b = 0.8 * a + 0.6 * rng.normal(size=45)
    y = 0.5 * a + 0.35 * b**2 + rng.normal(size=45)
    result = el.compare({"a": a, "b": b, "y": y}, "y", models=["additive"])
    basis, probabilities = get_block_probabilities(result)
    features = basis.compute_unit_features(basis.design.z)
    blocks = [features[block_slice] for block_slice in basis.slices]
    assert [block.var(axis=1).sum() for block in blocks] == pytest.approx([1] * 5)
    subsets = np.array(list(product((0, 1), repeat=5)))
    log_joints = [
        integrate_gaussian_structure([blocks[i] for i in np.flatnonzero(subset)], y)
        + compute_class_log_prior(subset[:2].sum(), 2, 1)
        + compute_class_log_prior(subset[2:4].sum(), 2, 2)
        + compute_class_log_prior(subset[4], 1, 3)
        for subset in subsets
    ]
    weights = softmax(log_joints)
    assert result["additive"].log_evidence == pytest.approx(logsumexp(log_joints), abs=0.1)
    assert probabilities == pytest.approx(weights @ subsets, abs=0.03)
    expected_straight = weights @ (subsets[:, :2] * (1 - subsets[:, 2:4]))
    straight = result.input_terms().loc[["a", "b"], "straight"]
    assert straight.tolist() == pytest.approx(expected_straight, abs=0.03)


def test_logistic_posterior_matches_enumeration():
    rng = np.random.default_rng(3)
    a, b = rng.integers(0, 2, (2, 120)).astype(float)
    y = (rng.random(120) < expit(0.9 * a + 0.8 * a * b - 0.6)).astype(float)
    result = el.compare({"a": a, "b": b, "y": y}, "y", models=["additive"], keep_copies=True)
    basis, probabilities = get_block_probabilities(result)
    cells, codes = np.unique(basis.design.z, axis=0, return_inverse=True)
    features = basis.compute_unit_features(cells)
    successes, failures = np.bincount(codes, y), np.bincount(codes, 1 - y)
    weights = np.exp(rng.logistic(size=(20_000, 3)) / 2) * rng.normal(size=(20_000, 3))
    intercepts = np.linspace(-1.2, 1.2, 13)
    subsets, log_joints = np.array(list(product((0, 1), repeat=3))), []
    for subset in subsets:
        latent = math.pi / 3**0.5 * (weights * subset) @ features + intercepts[:, None, None]
        log_likelihoods = log_expit(latent) @ successes + log_expit(-latent) @ failures
        log_prior = compute_class_log_prior(subset[:2].sum(), 2, 1)
        log_prior += compute_class_log_prior(subset[2], 1, 3)
        log_joints.append(logsumexp(log_likelihoods, b=0.2 / len(weights)) + log_prior)
    assert result["additive"].log_evidence == pytest.approx(logsumexp(log_joints), abs=0.15)
    assert probabilities == pytest.approx(softmax(log_joints) @ subsets, abs=0.03)


@pytest.mark.parametrize(
    ("option", "settings"),
    [
        (":target=log", {}),
        ("", {"weights": "w"}),
        ("", {"noise": 0.6}),
        (":likelihood=student", {}),
        (":likelihood=heteroscedastic", {}),
        (":likelihood=negbin", {"target_type": "count"}),
        ("", {"target_type": "category"}),
    ],
)
def test_one_indicator_averages_the_constant_and_linear_models(option, settings):
    rng = np.random.default_rng(1)
    x = np.arange(60.0) % 2
    y = np.exp(0.3 * x + 0.45 * rng.normal(size=60))
    match settings.get("target_type"):
        case "count":
            y = rng.poisson(4 * y)
        case "category":
            y = np.array(["p", "q", "r"])[np.digitize(y, [0.9, 1.4])]
    table = {"x": x, "w": rng.uniform(0.7, 1.4, 60), "y": y}
    specs = [name + option for name in ("additive", "linear", "constant")]
    result = el.compare(table, "y", ["x"], specs, keep_copies=True, **settings)
    actual, *parts = (result[spec].log_evidence for spec in specs)
    assert actual == pytest.approx(logsumexp(parts) - math.log(2), abs=0.2)
    assert result.terms()["probability"].item() == pytest.approx(softmax(parts)[0], abs=0.05)


@pytest.mark.parametrize("input_count", [1, 10, 1000])
def test_expected_number_of_terms_is_bounded(input_count):
    kinds = [TermKind.LINEAR, TermKind.CURVE] * input_count
    prior = StructurePrior(kinds, math.comb(input_count, 2))
    assert (prior.class_sizes / (1 + prior.exclusion_shapes) < [3, 2, 1]).all()


def create_interaction_table(row_count, input_count):
    rng = np.random.default_rng(5)
    x = rng.normal(size=(row_count, input_count))
    y = x[:, 0] + np.cos(2 * x[:, 1]) + 0.8 * x[:, 2] * x[:, 3] + 0.7 * rng.normal(size=row_count)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def test_result_is_independent_of_units_and_column_order():
    table = create_interaction_table(120, 4)
    changed = table.assign(x1=7 - 1e4 * table["x1"], x2=table["x2"] / 1e3).iloc[::-1, ::-1]
    results = [el.compare(data, "y", models=["additive:sweeps=60"]) for data in (table, changed)]
    first, second = (
        {(term.kind, frozenset(term.inputs)): term.probability for term in r.best.structure.terms}
        for r in results
    )
    assert first == pytest.approx(second, abs=1e-6)
    assert results[0].best.log_evidence == pytest.approx(results[1].best.log_evidence, abs=1e-6)
    assert results[0].most_probable_structure() == "linear(x0)+smooth(x1)+linear(x2)*linear(x3)"


def test_screening_keeps_a_pair_without_main_effects(monkeypatch):
    monkeypatch.setattr(additive_basis, "MAX_PAIRS", 3)
    result = el.compare(create_interaction_table(200, 8), "y", models=["additive:sweeps=48"])
    pairs = result.terms().query("kind == 'interaction'").set_index("inputs")["probability"]
    assert len(pairs) == 3
    assert pairs.to_dict()["x2", "x3"] > 0.99
    assert result.best.structure.omitted_pair_count == 25
