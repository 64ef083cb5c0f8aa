"""Planning of the search, one round of fits at a time."""

from copy import replace

from evidencelab.inference.numerics.blas_threads import limit_blas_threads
from evidencelab.study.run import Run
from evidencelab.study.search import likelihood_proposals, proposals
from evidencelab.study.search.state import SearchState
from evidencelab.study.settings import Settings

STAGES = (
    proposals.propose_scales,
    proposals.propose_candidates,
    proposals.propose_runner_up_scale,
    proposals.propose_curves,
    proposals.propose_other_scales,
    proposals.propose_extensions,
    likelihood_proposals.propose_likelihoods,
    likelihood_proposals.propose_rivals,
    likelihood_proposals.propose_cures,
)
"""A round is the first of these that proposes a model which is new and within the budget."""


def plan_round(run: Run) -> Settings | None:
    """Return the settings of `run` with the next specs appended, or None if the search is over.

    The plan depends only on the data and the fits, so neither `rank_by`, the user's priors nor the
    number of workers changes it.
    """
    settings = run.result.settings
    if settings.raw:
        return None
    with limit_blas_threads():
        state = SearchState(run)
        for stage in STAGES if state.trials else ():
            if admitted := state.admit_proposals(stage(state)):
                models = (*(settings.models or ()), *(variant.spec for variant in admitted))
                return replace(settings, models=models, variants=(*state.variants, *admitted))
    if settings.variants or not state.variants:
        return None
    return replace(settings, variants=state.variants)
