from copy import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from evidencelab.data.design import make_design
from evidencelab.data.input_encoding import Input
from evidencelab.data.table import Kind
from evidencelab.inference.classifiers.bayes_classifier import (
    BayesClassifier,
    Covariance,
    list_gaussian_inputs,
)
from evidencelab.inference.classifiers.gaussian_inputs import GaussianDensity
from evidencelab.inference.classifiers.input_density import WITHIN_CLASS_SHARES

each_covariance = pytest.mark.parametrize("covariance", Covariance)


def create_design(x, labels, inputs=None):
    inputs = inputs or [Input(f"x{index}") for index in range(x.shape[1])]
    design = make_design(x, labels.astype(float), inputs)
    return replace(design, target_levels=tuple("abcd"[: labels.max() + 1]))


def create_mixed_design(row_count=24):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.r_[2, 2, np.arange(row_count - 2) % 2])
    numbers = rng.normal(size=(row_count, 3)) @ rng.normal(size=(3, 3)) + labels[:, None]
    levels = np.eye(3)[(labels + rng.integers(2, size=row_count)) % 3]
    x = np.column_stack((numbers[:, 0], levels, numbers[:, 1:], rng.choice([5, 7], row_count)))
    category = Input("g", Kind.CATEGORY, levels=("u", "v", "w"))
    return create_design(x, labels, [Input("p"), category, Input("q"), Input("r"), Input("flag")])


def sample_classes(covariance, row_count):
    rng = np.random.default_rng(1)
    labels = rng.integers(2, size=row_count)
    factors = {
        "shared": [[[1, 0.8], [0, 0.6]]] * 2,
        "diagonal": [[[1, 0], [0, 0.5]], [[0.5, 0], [0, 1]]],
        "separate": [[[1, 0.8], [0, 0.6]], [[1, -0.8], [0, 0.6]]],
    }[covariance]
    noise = np.einsum("ni,nij->nj", rng.normal(size=(row_count, 2)), np.array(factors)[labels])
    return noise + labels[:, None], labels


@each_covariance
def test_evidence_equals_chain_rule_product(covariance):
    design = create_mixed_design()
    log_densities = [
        BayesClassifier(design, covariance, slice(row)).compute_joint_log_densities(
            design.x[[row]]
        )[int(label), 0]
        for row, label in enumerate(design.y)
    ]
    assert BayesClassifier(design, covariance).log_evidence == pytest.approx(
        sum(log_densities), abs=1e-8
    )


@each_covariance
def test_leave_one_out_equals_refits(covariance):
    design = create_mixed_design()
    rows = np.arange(design.row_count)
    expected = [
        BayesClassifier(design, covariance, np.delete(rows, row)).predict_probabilities(
            design.x[[row]]
        )[int(label), 0]
        for row, label in enumerate(design.y)
    ]
    actual = BayesClassifier(design, covariance).compute_held_out_log_probabilities()
    assert actual == pytest.approx(np.log(expected), abs=1e-8)


def test_single_class_evidence_equals_sequential_student_densities():
    z, log_evidences = np.random.default_rng(2).normal(size=(8, 3)), []
    for share in WITHIN_CLASS_SHARES:
        mean, scatter, kappa, total = np.zeros(3), share * np.eye(3), share / (1 - share), 0.0
        for df, row in enumerate(z, start=3):
            total += stats.multivariate_t.logpdf(row, mean, scatter * (1 + 1 / kappa) / df, df)
            scatter = scatter + kappa / (kappa + 1) * np.outer(row - mean, row - mean)
            mean, kappa = (kappa * mean + row) / (kappa + 1), kappa + 1
        log_evidences.append(total)
    density = GaussianDensity(z, np.zeros(8, int), 1, lambda x: x, is_shared=False)
    assert density.log_evidence == pytest.approx(logsumexp(log_evidences) - np.log(5))


@pytest.mark.parametrize(
    ("covariance", "reference"),
    [
        ("shared", LinearDiscriminantAnalysis),
        ("diagonal", GaussianNB),
        ("separate", QuadraticDiscriminantAnalysis),
    ],
)
def test_true_covariance_wins_and_approaches_maximum_likelihood(covariance, reference):
    x, labels = sample_classes(covariance, 10_000)
    classifiers = {key: BayesClassifier(create_design(x, labels), key) for key in Covariance}
    assert max(classifiers, key=lambda key: classifiers[key].log_evidence) == covariance
    expected = reference().fit(x, labels).predict_proba(x[:200]).T
    assert classifiers[covariance].predict_probabilities(x[:200]) == pytest.approx(
        expected, abs=0.01
    )


@each_covariance
def test_results_are_invariant_to_units(covariance):
    design = create_mixed_design()
    x = design.x.copy()
    x[:, [0, 4, 6]] = x[:, [0, 4, 6]] * [1e9, -1e-9, -3] + [1e11, 0, 2]
    original = BayesClassifier(design, covariance)
    rescaled = BayesClassifier(create_design(x, design.y.astype(int), design.inputs), covariance)
    assert rescaled.log_evidence == pytest.approx(original.log_evidence)
    assert rescaled.predict_probabilities(x) == pytest.approx(
        original.predict_probabilities(design.x)
    )


@each_covariance
def test_singular_scatter_gives_finite_results(covariance):
    x, labels = np.random.default_rng(3).normal(size=(9, 30)), np.arange(9) % 3
    x[:, 1], x[:, 2] = x[:, 0], labels
    classifier = BayesClassifier(create_design(x, labels), covariance)
    assert np.isfinite(classifier.log_evidence)
    assert np.isfinite(classifier.compute_held_out_log_probabilities()).all()
    assert classifier.predict_probabilities(1e200 * x).sum(axis=0) == pytest.approx(1)


def test_categories_and_two_valued_numbers_are_not_gaussian():
    assert list_gaussian_inputs(create_mixed_design()) == ["p", "q", "r"]
