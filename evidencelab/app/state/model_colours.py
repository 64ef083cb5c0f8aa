"""Stable colour indices for the models of the open table."""

from collections import Counter
from collections.abc import Sequence

from evidencelab.figures.palette import LIGHT
from evidencelab.models.spec import Spec, parse_spec
from evidencelab.study.editing.candidates import group_specs
from evidencelab.study.result import Result
from evidencelab.study.settings import Settings

COLOUR_COUNT = len(LIGHT.models)


class ModelColours:
    """Colour assignments, initialised from `result` if one is passed."""

    def __init__(self, result: Result | None = None) -> None:
        self._assigned_colours: dict[Spec, int] = {}
        if result:
            groups = group_specs(result.settings, result.settings.models or ())
            for spec, colour in result.colours.items():
                self._assigned_colours[parse_spec(spec)] = colour
            for index, (key, specs) in enumerate(groups.items()):
                self._assigned_colours[parse_spec(key)] = result.colours.get(specs[0], index)

    def assign_model_colours(self, settings: Settings) -> dict[str, int]:
        """Return the colour index of each of `settings.models`; variants share one."""
        groups = group_specs(settings, settings.models or ())
        colours = self.assign_colours(list(groups))
        return {spec: colours[key] for key, specs in groups.items() for spec in specs}

    def assign_colours(self, models: Sequence[str]) -> dict[str, int]:
        """Return the colour index of each spec in `models`.

        A new spec gets the colour least used in `models`; ties go to the least used overall.
        """
        specs = {text: parse_spec(text) for text in models}
        for spec in specs.values():
            if spec not in self._assigned_colours:
                current_usage = Counter(
                    self._assigned_colours[other_spec] % COLOUR_COUNT
                    for other_spec in specs.values()
                    if other_spec in self._assigned_colours
                )
                total_usage = Counter(
                    colour % COLOUR_COUNT for colour in self._assigned_colours.values()
                )
                self._assigned_colours[spec] = min(
                    (current_usage[index], total_usage[index], index)
                    for index in range(COLOUR_COUNT)
                )[-1]
        return {text: self._assigned_colours[spec] for text, spec in specs.items()}
