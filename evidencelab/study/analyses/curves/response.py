"""The left side of a fitted equation."""

from evidencelab.data.target_type import TargetType
from evidencelab.study.result import StudySetup


def format_response(setup: StudySetup, log_target: bool) -> str:
    """Write the target on the scale on which a model's terms add up."""
    target, settings = setup.target, setup.settings
    if setup.target_type is TargetType.BINARY:
        return f"logit P({target}{'' if settings.trials else f' = {setup.positive_class}'})"
    if setup.target_type is TargetType.COUNT:
        return f"log(mean {target}{f'/{settings.exposure}' if settings.exposure else ''})"
    return f"log({target})" if log_target else target
