import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evidencelab.data.readers.load import load_frame
from evidencelab.errors import InputError
from evidencelab.study.editing import updates
from evidencelab.study.preparation import prepare_study
from evidencelab.study.settings import Settings

NAMES = ["a", "b", "c", "y"]
TABLE = load_frame(pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (12, 4)), columns=NAMES))


def test_default_inputs_stay_unset_after_target_change():
    settings = updates.set_target(TABLE, Settings(), "a")
    assert (settings.inputs, settings.models) == (None, None)
    assert updates.resolve_roles(TABLE, settings) == ("a", ("b", "c", "y"))


def test_new_target_is_removed_from_inputs_models_and_priors():
    before = Settings(
        inputs=("a",),
        logged=("a",),
        models=("linear(a)", "linear(a,b)", "gp"),
        priors={"linear(a)": 2, "linear(a,b)": 3},
        noise=0.5,
    )
    assert updates.set_target(TABLE, before, "a") == Settings(
        target="a", models=("constant", "linear(b)", "gp"), priors={"linear(b)": 3}
    )


def test_setting_same_target_preserves_noise():
    assert updates.set_target(TABLE, Settings(noise=2.0), "y") == Settings(noise=2.0)


def test_rejects_empty_inputs():
    with pytest.raises(InputError, match="at least one input"):
        updates.set_inputs(TABLE, Settings(), [])


def test_validates_model_without_fitting():
    updates.validate_model(TABLE, Settings(), "gp(a):periodic")
    with pytest.raises(InputError, match="periodic"):
        updates.validate_model(TABLE, Settings(), "gp:periodic")


@given(st.lists(st.tuples(st.sampled_from("TIWEM"), st.sampled_from(NAMES)), max_size=10))
def test_any_update_sequence_yields_valid_settings(steps):
    settings = Settings()
    for step, name in steps:
        reserved_names = (
            updates.resolve_roles(TABLE, settings)[0],
            settings.weights,
            settings.errors,
        )
        if step == "T":
            settings = updates.set_target(TABLE, settings, name)
        elif name in reserved_names:
            continue
        elif step == "I":
            settings = updates.set_inputs(TABLE, settings, [name])
        elif step == "M":
            spec = f"linear({name})"
            settings = updates.set_prior(updates.set_models(settings, [spec]), spec, 2)
        else:
            columns = (name, None) if step == "W" else (None, name)
            settings = updates.set_precision(TABLE, settings, *columns, known_errors=step == "E")
        resolved = prepare_study(TABLE, settings).setup.settings
        assert (resolved.target, resolved.inputs) == updates.resolve_roles(TABLE, settings)
        assert set(settings.priors) <= set(resolved.models)
