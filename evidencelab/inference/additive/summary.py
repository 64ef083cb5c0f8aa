"""A posterior over structures in the user's terms: probabilities, a spec and hyperparameters."""

import math
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass, field

import numpy as np

from evidencelab.arrays import Floats
from evidencelab.inference.additive.posterior import StructurePosterior
from evidencelab.inference.additive.records import InputSummary, StructureSummary, TermSummary
from evidencelab.inference.protocols import SearchRanges
from evidencelab.inference.results import Hyperparameter, PosteriorSamples
from evidencelab.models.spec import PRODUCT, Spec
from evidencelab.models.terms.additive_basis import AdditiveBasis, Block, TermKind
from evidencelab.models.terms.family import Term

MIN_BILINEAR_FRACTION = 0.7
"""A pair is written with `linear` if its straight part has this fraction of its variance."""


def build_structure_spec(
    spec: Spec, basis: AdditiveBasis, blocks: Sequence[Block], curved_pairs: Sequence[Block]
) -> Spec:
    """Write `blocks` as a sum with the shared options of `spec`.

    The numeric inputs of `curved_pairs` are written with `smooth`.
    """

    def build_term(index: int, is_curved: bool) -> Term:
        source = basis.design.inputs[index]
        is_smooth = is_curved and index in basis.curves
        family = "group" if source.is_group else "smooth" if is_smooth else "linear"
        return Term(family).replace_inputs([source.name], spec.log_offsets)

    mains = {block.inputs[0]: False for block in blocks if len(block.inputs) == 1}
    mains |= {block.inputs[0]: True for block in blocks if block.kind is TermKind.CURVE}
    terms = [build_term(index, is_curved) for index, is_curved in sorted(mains.items())]
    for block in blocks:
        if block.kind is TermKind.INTERACTION:
            factors = [build_term(index, block in curved_pairs) for index in block.inputs]
            factors.sort(key=lambda factor: factor.family == "group")
            terms.append(Term(PRODUCT, factors=tuple(factors)))
    return replace(spec, terms=tuple(terms) or (Term("constant"),))


def summarise_structures(
    basis: AdditiveBasis, posterior: StructurePosterior, shares: Floats, spec: Spec
) -> StructureSummary:
    """`shares` has each block's share of the variance, and `spec` is the best structure."""
    names = basis.design.names
    terms = [
        TermSummary(
            block.kind,
            tuple(names[index] for index in block.inputs),
            float(posterior.probabilities[index]),
            float(shares[index]),
            bool(posterior.best_state[index]),
        )
        for index, block in enumerate(basis.blocks)
    ]
    curves = {b.inputs[0]: i for i, b in enumerate(basis.blocks) if b.kind is TermKind.CURVE}
    inputs = []
    for index, name in enumerate(names):  # block `index` is the main effect of input `index`
        curved, straight, share = 0.0, terms[index].probability, terms[index].variance_share
        if index in curves:
            curved = terms[curves[index]].probability
            straight = (1 - curved) * _estimate_line_without_curve(posterior, index, curves[index])
            share += terms[curves[index]].variance_share
        inputs.append(InputSummary(name, max(1 - curved - straight, 0.0), straight, curved, share))
    return StructureSummary(
        spec=str(spec),
        terms=tuple(sorted(terms, key=lambda term: (-term.variance_share, -term.probability))),
        inputs=tuple(sorted(inputs, key=lambda item: (-item.variance_share, item.no_effect))),
        omitted_pair_count=basis.omitted_pair_count,
        probability_error=posterior.estimate_probability_error(),
    )


def _estimate_line_without_curve(posterior: StructurePosterior, line: int, curve: int) -> float:
    """Estimate P(line | no curve). A sweep updates an input's line directly after its curve."""
    chain = posterior.chain
    conditionals, has_no_curve = 1 - chain.conditionals[:, line, 0], chain.states[:, curve] == 0
    overall = conditionals.mean()
    given_no_curve = conditionals[has_no_curve].mean() if has_no_curve.any() else overall
    # Importance weights move `probabilities` away from the chain's own mean.
    return float(np.clip(given_no_curve + posterior.probabilities[line] - overall, 0, 1))


@dataclass
class AdditiveSummary:
    """The `OptimumSummary` of `additive`, which reports only the likelihood's parameters."""

    likelihood_parameters: list[Hyperparameter]
    log_units: Floats
    notes: list[str]
    sigma_w: list[Hyperparameter] = field(default_factory=list)
    shapes: list[Hyperparameter] = field(default_factory=list)

    def list_hyperparameters(
        self, search_ranges: SearchRanges, samples: PosteriorSamples | None = None
    ) -> tuple[Hyperparameter, ...]:
        if samples is None or not self.likelihood_parameters:
            return tuple(self.likelihood_parameters)
        log_draws = samples.likelihood_values - self.log_units
        intervals = np.quantile(log_draws, [0.025, 0.975], axis=0).T
        return tuple(
            item if item.pinned else replace(item, interval=(math.exp(low), math.exp(high)))
            for item, (low, high) in zip(self.likelihood_parameters, intervals, strict=True)
        )

    def get_bandwidths(self) -> dict[str, float]:
        return {}

    def compute_relevance(self) -> dict[str, float]:
        return {}

    def build_notes(self, samples: PosteriorSamples | None = None) -> list[str]:
        return self.notes
