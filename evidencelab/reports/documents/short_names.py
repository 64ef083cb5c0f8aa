"""Short names for the models of a report, and their substitution for the full titles."""

from collections import Counter
from copy import replace

from evidencelab.figures.elements import Figure
from evidencelab.figures.styling.apply import apply_style, compile_title_pattern
from evidencelab.models.spec import Spec, parse_spec
from evidencelab.models.terms.family import Term
from evidencelab.models.terms.group import GROUP
from evidencelab.models.terms.registry import FAMILIES
from evidencelab.reports.documents.document import Block, Bullets, Callout, Paragraph
from evidencelab.reports.tables.base import Row
from evidencelab.study.figure_style import RunStyle, get_run_style
from evidencelab.study.ranking.verdict import format_model_name
from evidencelab.study.result import ModelResult
from evidencelab.study.run import Run

MAX_NAME_LENGTH = 40


def choose_short_names(run: Run) -> dict[str, str]:
    """Map each spec to the user's name for it, its title, or an abbreviation of a long title.

    The search's titles stay, since an abbreviation would replace "season" by a kernel's name.
    """
    user_names, result = get_run_style(run).model_names, run.result
    titled_specs = {spec for spec, item in result.settings.get_variants().items() if item.title}
    names = {
        fit.spec: user_names.get(fit.spec, fit.title)
        for fit in result.models
        if fit.spec in user_names or fit.spec in titled_specs or len(fit.title) <= MAX_NAME_LENGTH
    }
    use_counts = Counter(names.values())
    # The rows of the ranking come first, so that any numbered name goes to a folded variant.
    for fit in (*result.best_variants, *result.models):
        if fit.spec not in names:
            use_counts[name := _abbreviate_title(fit)] += 1
            names[fit.spec] = name if use_counts[name] == 1 else f"{name} #{use_counts[name]}"
    return names


def _abbreviate_title(fit: ModelResult) -> str:
    """Name each kind of term once, without its inputs, and keep the options if there is room."""
    spec = parse_spec(fit.spec)
    terms = " + ".join(dict.fromkeys(map(_format_term_name, spec.terms)))
    if len(terms) > MAX_NAME_LENGTH:
        terms = terms.replace("Gaussian process", "GP").replace(" process", "")
    options = spec.title.removeprefix(Spec(spec.terms).title)
    return terms + options if len(terms + options) <= MAX_NAME_LENGTH else terms


def _format_term_name(term: Term) -> str:
    if not term.factors:
        return FAMILIES[term.family].format_title(term)
    has_group = any(leaf.family == GROUP.name for leaf in term.factors)
    return "Random slopes" if has_group else "Interaction"


class ModelRenamer:
    """Replaces the titles of the models of `run` by their short names."""

    def __init__(self, run: Run) -> None:
        self._result, names = run.result, choose_short_names(run)
        self._style = RunStyle(model_names=names)
        self._names = {
            text: text if names[fit.spec] == fit.title else names[fit.spec]
            for fit in reversed(run.result.models)
            for text in (fit.title, format_model_name(fit))
        }
        self._pattern = compile_title_pattern(self._names)

    def rename_text(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._names[match[0]], text)

    def rename_block(self, block: Block) -> Block:
        """Rename the models in `block`."""
        match block:
            case Paragraph():
                return replace(block, text=self.rename_text(block.text))
            case Callout():
                return replace(block, details=tuple(map(self.rename_text, block.details)))
            case Bullets():
                return block
            case Figure():
                return apply_style(block, self._style, self._result)
        return replace(
            block,
            title=self.rename_text(block.title),
            rows=tuple(map(self._rename_row, block.rows)),
            footnotes=tuple(map(self.rename_text, block.footnotes)),
        )

    def _rename_row(self, row: Row) -> Row:
        if row.key is None:  # only a row of a model has a key; others hold the user's text
            return row
        cells = (replace(cell, text=self.rename_text(cell.text)) for cell in row.cells)
        return replace(row, cells=tuple(cells))
