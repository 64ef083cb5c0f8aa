import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from evidencelab.data.readers.load import load_frame
from evidencelab.study.editing.settings_transfer import remap_rows, transfer_settings
from evidencelab.study.settings import Settings


def make_table(values, **extra_columns):
    return load_frame(pd.DataFrame({"x": values, "y": np.square(values) + 0.5, **extra_columns}))


@given(st.permutations(range(8)), st.sets(st.integers(0, 7)))
def test_remaps_rows_after_permutation(order, excluded):
    old_table, new_table = make_table(range(8), id=range(8)), make_table([50, *order], id=range(9))
    remapped = remap_rows(sorted(excluded), old_table, new_table)
    assert set(new_table.frame["x"][list(remapped)]) == excluded


def test_deleted_row_is_not_remapped_to_its_duplicate():
    old_table = make_table([1, 2, 2, 3])
    assert remap_rows([2], old_table, make_table([0, 1, 2, 2, 3])) == (3,)
    assert remap_rows([1], old_table, make_table([1, 2, 3])) == ()


def test_reports_settings_dropped_for_non_numeric_column():
    old_table, new_table = (
        make_table([1, 2, 3], se=[1.0, 2, 1]),
        make_table([1, 2, 3], se=list("aba")),
    )
    settings = Settings(target="y", errors="se", known_errors=True, logged=("x", "se"))
    transferred, notes = transfer_settings(settings, old_table, new_table)
    assert transferred == Settings(target="y", logged=("x",))
    assert notes == ["The settings for “se” no longer apply."]
