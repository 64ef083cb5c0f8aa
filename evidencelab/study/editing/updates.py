"""Pure updates to `Settings`, which also adjust dependent fields to keep the study valid."""

from collections.abc import Sequence
from copy import replace
from functools import lru_cache

from msgspec import UNSET

from evidencelab.data.roles import choose_inputs
from evidencelab.data.table import Table
from evidencelab.data.target_type import TargetType
from evidencelab.errors import InputError
from evidencelab.models.spec import parse_spec
from evidencelab.study.defaults.target_resolution import (
    choose_default_target,
    get_implied_type,
    get_required_types,
    resolve_target_type,
)
from evidencelab.study.fitting import build_model
from evidencelab.study.preparation import prepare_study
from evidencelab.study.result import StudySetup
from evidencelab.study.settings import Settings

BASELINE = "constant"


def resolve_roles(
    table: Table, settings: Settings, setup: StudySetup | None = None
) -> tuple[str | None, tuple[str, ...]]:
    """Return the target and the inputs with defaults resolved, even for invalid `settings`.

    Choosing the default inputs scans the table, so they are taken from `setup`. If `setup` is None
    or has a different target, every usable column is returned.
    """
    reserved = settings.reserved_columns
    target = settings.target or _get_default_target(table, reserved, get_required_types(settings))
    if settings.inputs is not None:
        return target, settings.inputs
    if setup and (setup.target, setup.settings.reserved_columns) == (target, reserved):
        return target, setup.settings.inputs or ()
    return target, choose_inputs(table, target or "", None, reserved)


def set_target(table: Table, settings: Settings, name: str) -> Settings:
    """Make column `name` the target, clearing the settings that described the previous one."""
    if name == resolve_roles(table, settings)[0]:
        return settings
    weights = None if settings.weights == name else settings.weights
    updated = replace(
        settings, target=name, weights=weights, errors=None, known_errors=False, noise=None
    )
    updated = replace(updated, target_type=None, trials=UNSET, exposure=UNSET)
    if table.frame[name].dtype.kind != "f":
        updated = replace(updated, weights=None, raw=False)
    target_type = resolve_target_type(table, replace(updated, models=None), name)
    return _remove_input(_remove_incompatible_models(updated, target_type), name)


def get_target_type(
    table: Table, settings: Settings, setup: StudySetup | None = None
) -> TargetType:
    """Return the target's type, even for invalid `settings`. A matching `setup` saves a scan."""
    target = resolve_roles(table, settings)[0]
    if settings.target_type is not None or target is None:
        return settings.get_target_type()
    if setup and setup.target == target and not get_required_types(settings):
        return setup.target_type
    try:
        return resolve_target_type(table, settings, target)
    except InputError:
        return TargetType.CONTINUOUS


def set_target_type(
    table: Table, settings: Settings, target_type: TargetType, size_column: str | None = None
) -> Settings:
    """Set the type and its trials or exposure, and remove what does not apply to that type."""
    updated = replace(
        settings,
        target=resolve_roles(table, settings)[0],
        target_type=str(target_type),
        trials=size_column if size_column and target_type is TargetType.BINARY else UNSET,
        exposure=size_column if size_column and target_type is TargetType.COUNT else UNSET,
    )
    if target_type is not TargetType.CONTINUOUS:
        updated = replace(
            updated, raw=False, weights=None, errors=None, known_errors=False, noise=None
        )
    updated = _remove_incompatible_models(updated, target_type)
    return _remove_input(updated, size_column) if size_column else updated


def set_inputs(table: Table, settings: Settings, names: Sequence[str]) -> Settings:
    """Set the inputs to `names`, in table order. Raises InputError if `names` is empty."""
    if not names:
        raise InputError("A study needs at least one input; select another input first.")
    requested = set(names)
    ordered = tuple(column.name for column in table.columns if column.name in requested)
    groups = settings.groups and tuple(name for name in settings.groups if name in requested)
    return replace(
        settings, target=resolve_roles(table, settings)[0], inputs=ordered, groups=groups
    )


def get_groups(settings: Settings, setup: StudySetup | None) -> tuple[str, ...]:
    """Return the columns with the group role. Detected ones are taken from `setup`."""
    return (setup.settings if setup and settings.groups is None else settings).groups or ()


def set_group_role(
    table: Table, settings: Settings, setup: StudySetup | None, name: str, is_group: bool
) -> Settings:
    """Give column `name` the group role or take it away, keeping the other groups."""
    groups = [group for group in get_groups(settings, setup) if group != name] + [name] * is_group
    logged = tuple(item for item in settings.logged if item not in groups)
    target = resolve_roles(table, settings)[0]
    inputs = settings.inputs and tuple(dict.fromkeys([*settings.inputs, *groups]))
    return replace(settings, target=target, inputs=inputs, groups=tuple(groups), logged=logged)


def set_precision(
    table: Table, settings: Settings, weights: str | None, errors: str | None, known_errors: bool
) -> Settings:
    """Set or clear the `weights` or `errors` column, and remove that column from the inputs."""
    target = resolve_roles(table, settings)[0]
    if target and not (weights or errors) and table.get_column(target).error_column:
        errors = ""  # None would select the target's default errors again.
    updated = replace(
        settings,
        target=target,
        weights=weights,
        errors=errors,
        known_errors=known_errors,
        noise=None if known_errors else settings.noise,
    )
    return _remove_input(updated, name) if (name := weights or errors) else updated


def add_baseline(models: Sequence[str]) -> tuple[str, ...]:
    return (*([] if any(map(is_baseline, models)) else [BASELINE]), *models)


def is_baseline(spec: str) -> bool:
    return parse_spec(spec) == parse_spec(BASELINE)


def set_models(settings: Settings, models: Sequence[str]) -> Settings:
    """Set the deduplicated `models` plus the baseline, and drop the priors of removed models."""
    unique_specs = {parse_spec(spec): spec for spec in add_baseline(models)}
    priors = {
        spec: prior for spec, prior in settings.priors.items() if parse_spec(spec) in unique_specs
    }
    return replace(settings, models=tuple(unique_specs.values()), priors=priors)


def get_prior(settings: Settings, spec: str) -> float:
    priors = {parse_spec(text): prior for text, prior in settings.priors.items()}
    return priors.get(parse_spec(spec), 1.0)


def set_prior(settings: Settings, spec: str, prior: float) -> Settings:
    other_priors = {
        text: value
        for text, value in settings.priors.items()
        if parse_spec(text) != parse_spec(spec)
    }
    return replace(settings, priors=other_priors if prior == 1 else other_priors | {spec: prior})


def validate_model(table: Table, settings: Settings, spec: str) -> None:
    """Raise InputError if `spec` is incompatible with the data, without fitting it."""
    build_model(prepare_study(table, set_models(settings, [spec])), spec)


@lru_cache(maxsize=1)
def _get_default_target(
    table: Table, reserved: tuple[str, ...], required_types: frozenset[TargetType]
) -> str | None:
    try:
        return choose_default_target(table, reserved, required_types)
    except InputError:
        return None


def _remove_incompatible_models(settings: Settings, target_type: TargetType) -> Settings:
    """Keep the models that suit `target_type`, reverting to the defaults if none remain."""
    models = settings.models or ()
    retained = [spec for spec in models if get_implied_type(spec) in (None, target_type)]
    if len(retained) == len(models):
        return settings
    if all(map(is_baseline, retained)):
        return replace(settings, models=None, priors={})
    return set_models(settings, retained)


def _remove_input(settings: Settings, name: str) -> Settings:
    """Remove `name` from the inputs and specs, reverting to the defaults if none remain."""
    inputs = tuple(input_name for input_name in settings.inputs or () if input_name != name) or None
    logged = tuple(input_name for input_name in settings.logged if input_name != name)
    groups = settings.groups and tuple(group for group in settings.groups if group != name)
    settings = replace(settings, inputs=inputs, logged=logged, groups=groups)
    if settings.models is None:
        return settings
    renamed = {spec: _remove_input_from_spec(spec, name) for spec in settings.models}
    priors = {renamed.get(spec) or spec: prior for spec, prior in settings.priors.items()}
    models = [spec for spec in renamed.values() if spec]
    if all(map(is_baseline, models)):
        return replace(settings, models=None, priors={})
    return set_models(replace(settings, priors=priors), models)


def _remove_input_from_spec(text: str, name: str) -> str | None:
    spec = parse_spec(text)
    if name not in spec.named_inputs:
        return text
    for index, term in enumerate(spec.terms):
        if term.inputs == (name,) or any(name in (factor.inputs or ()) for factor in term.factors):
            return None
        if term.inputs:
            spec = spec.replace_term(
                index, inputs=tuple(input_name for input_name in term.inputs if input_name != name)
            )
    return str(spec)
