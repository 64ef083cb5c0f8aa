"""The error for a file that has more than one valid interpretation."""

from copy import replace
from dataclasses import dataclass
from typing import Any

from evidencelab.data.table import ImportSettings
from evidencelab.errors import InputError
from evidencelab.formatting import capitalise_first


@dataclass(frozen=True)
class Choice:
    label: str
    settings: ImportSettings
    """The user's settings, with the ambiguous option set to this choice."""


class AmbiguousFileError(InputError):
    """The window shows `question` and `choices`; the message names the CLI option."""

    def __init__(self, message: str, question: str, choices: tuple[Choice, ...]) -> None:
        super().__init__(message, question, choices)  # Pickling rebuilds it from `args`.
        self.question = question
        self.choices = choices

    def __str__(self) -> str:
        return str(self.args[0])


def create_ambiguity_error(
    subject: str, settings: ImportSettings, option: str, labels_by_value: dict[Any, str]
) -> AmbiguousFileError:
    """`labels_by_value` maps each value of the setting `option` to the meaning of `subject`."""
    choices = tuple(
        Choice(label, replace(settings, **{option: value}))
        for value, label in labels_by_value.items()
    )
    flag = "--" + option.replace("_", "-")
    interpretations = " or ".join(labels_by_value.values())
    options = " or ".join(f"“{flag} {value}”" for value in labels_by_value)
    return AmbiguousFileError(
        f"{capitalise_first(subject)} could be {interpretations}; say which with {options}.",
        f"Is {subject} {interpretations}?",
        choices,
    )
