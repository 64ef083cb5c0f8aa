"""Edits to a list of models in which the automatic search has grouped variants by candidate."""

from collections.abc import Collection, Iterable
from copy import replace

from msgspec import UNSET

from evidencelab.study.editing.updates import BASELINE, set_models
from evidencelab.study.result import Result
from evidencelab.study.settings import Settings

ROLE_FIELDS = ("target", "inputs", "groups", "logged", "target_type", "trials", "exposure")
"""The settings for which the search chose its variants."""


def group_specs(settings: Settings, specs: Iterable[str]) -> dict[str, list[str]]:
    """Group `specs` by candidate. Each key is the first spec that the candidate has had."""
    variants = settings.get_variants()
    first_specs: dict[str, str] = {}
    for variant in variants.values():
        first_specs.setdefault(variant.candidate, variant.spec)
    groups: dict[str, list[str]] = {}
    for spec in specs:
        key = first_specs[variants[spec].candidate] if spec in variants else spec
        groups.setdefault(key, []).append(spec)
    return groups


def list_searched_specs(settings: Settings) -> list[str]:
    """List the specs that the search added to the first stage."""
    return [variant.spec for variant in settings.variants or () if variant.round_index]


def list_reported_failures(result: Result) -> dict[str, str]:
    """Return `result.failures` without the search's own proposals, which only the trail lists."""
    searched_specs = set(list_searched_specs(result.settings))
    return {spec: reason for spec, reason in result.failures.items() if spec not in searched_specs}


def keep_models(settings: Settings, specs: Collection[str]) -> Settings:
    """Remove the models and variants that are not in `specs`."""
    variants = tuple(variant for variant in settings.variants or () if variant.spec in specs)
    models = tuple(spec for spec in settings.models or () if spec in specs)
    return replace(settings, models=models, variants=variants or UNSET)


def restore_search(resolved: Settings) -> Settings:
    """Return settings that search again if the search chose all of `resolved.models`."""
    is_unedited = resolved.get_variants().keys() ^ set(resolved.models or ()) <= {BASELINE}
    if not (resolved.variants and is_unedited):
        return resolved
    return replace(resolved, models=None, variants=UNSET)


def update_variants(old: Settings, new: Settings, resolved: Settings | None) -> Settings:
    """Return `new`, an edit of `old`, with the variants that still apply.

    The first edit of the default models adopts the variants of `resolved`. A later change of the
    columns' roles removes the searched models, whose specs name the previous inputs.
    """
    if new.models is None:
        return replace(new, variants=UNSET)
    if old.models is None:
        return replace(new, variants=new.variants or resolved.variants) if resolved else new
    searched_specs = list_searched_specs(old)
    has_new_roles = any(
        getattr(new, name) not in (getattr(old, name), getattr(resolved or old, name))
        for name in ROLE_FIELDS
    )
    if not (searched_specs and has_new_roles):
        return new
    models = [spec for spec in new.models if spec in old.models and spec not in searched_specs]
    return set_models(replace(new, variants=UNSET), models)
