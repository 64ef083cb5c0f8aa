"""The kind of value that a study predicts."""

from enum import StrEnum

from evidencelab.errors import InputError


class TargetType(StrEnum):
    """A probability mass cannot be ranked against a density, so a study has one target type."""

    CONTINUOUS = "continuous"
    BINARY = "binary"
    COUNT = "count"
    CATEGORY = "category"


def parse_target_type(text: str) -> TargetType:
    """Convert `text` to a `TargetType`, or raise InputError."""
    try:
        return TargetType(str(text).lower())
    except ValueError:
        raise InputError(
            f"target_type must be one of {', '.join(TargetType)}, not “{text}”."
        ) from None
