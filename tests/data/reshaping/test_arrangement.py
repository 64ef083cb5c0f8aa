import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import evidencelab as el
from evidencelab.data.censoring import get_censoring
from evidencelab.data.readers.load import load_text
from evidencelab.study.editing.updates import set_precision
from evidencelab.study.preparation import prepare_study
from evidencelab.study.settings import Settings

DOSES = np.arange(12) * 2.5


def make_replicates(column_count):
    noise = np.random.default_rng(0).normal(0, 0.5, (len(DOSES), column_count))
    return (4 + DOSES[:, None] + noise).round(2)


def format_csv(header, *columns):
    rows = pd.DataFrame(np.column_stack([DOSES, *columns]))
    return f"{header}\n{rows.to_csv(index=False, header=False)}"


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Dose,Response,,,", ["Dose", "Response"]),
        ("Dose,OD,OD,OD,OD", ["Dose", "OD"]),
        ("Dose,Rep1,Rep2,Rep3,Rep4", ["Dose", "Value"]),
        ("Dose,Trial 1,Trial 2,Trial 3,Trial 4", ["Dose", "Value"]),
        ("Dose,Control,,Treated,", ["Dose", "Group", "Value"]),
        ("Dose,WT,WT,KO,KO", ["Dose", "Group", "Value"]),
        ("Dose,A:Y1,A:Y2,B:Y1,B:Y2", ["Dose", "Group", "Value"]),
        ("Dose,wt_rep1,wt_rep2,ko_rep1,ko_rep2", ["Dose", "Group", "Value"]),
        ("Dose,Control 1,Control 2,Treated 1,Treated 2", ["Dose", "Group", "Value"]),
    ],
)
def test_replicates_are_stacked(tmp_path, header, names):
    values, path = make_replicates(4), tmp_path / "data.csv"
    path.write_text(format_csv(header, values))
    table = el.load(path)
    assert list(table.frame) == names
    np.testing.assert_allclose(table.frame.groupby("Dose")[names[-1]].sum(), values.sum(axis=1))
    assert any("stacked into 48 rows" in note for note in table.notes)
    assert el.load(path, stack=False).frame.shape == (12, 5)


@pytest.mark.parametrize(
    "header",
    [
        "t,x1,x2,x3,x4",
        "t,Q1,Q2,Q3,Q4",
        "x,Y1,Y2,Y3,Y4",
        "t,x_1,x_2,y_1,y_2",
        "t,item_1,item_2,item_3,item_4",
        "t,sensor 1,sensor 2,sensor 3,sensor 4",
        "t,sbp1,sbp2,dbp1,dbp2",
        "t,sales 2019,sales 2020,costs 2019,costs 2020",
        "t,a,a,a,outcome",
        "t,Mass (g),,Length (mm),",
    ],
)
def test_ordinary_columns_are_not_stacked(header):
    assert load_text(format_csv(header, make_replicates(4))).frame.shape == (12, 5)


@pytest.mark.parametrize("transform", [np.log, lambda y: y + 10, lambda y: y, lambda y: 3 * y - 35])
def test_unnamed_derived_column_is_not_stacked(transform):
    values = make_replicates(1)
    assert load_text(format_csv("Dose,y,", values, transform(values))).frame.shape == (12, 3)


def test_merged_workbook_header_is_stacked(tmp_path):
    values = make_replicates(6) * [1, 1, 1, 2, 2, 2]
    with xlsxwriter.Workbook(path := tmp_path / "data.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write(0, 0, "Dose")
        sheet.merge_range(0, 1, 0, 3, "Control")
        sheet.merge_range(0, 4, 0, 6, "Treated")
        for index, row in enumerate(np.column_stack([DOSES, values]), 1):
            sheet.write_row(index, 0, row)
    sums = el.load(path).frame.groupby("Group").Value.sum().to_dict()
    assert sums == pytest.approx({"Control": values[:, :3].sum(), "Treated": values[:, 3:].sum()})


def test_stacking_keeps_detection_limits_and_drops_blanks():
    table = load_text("x,rep 1,rep 2,Mean\n1,0.7,<0.5,0.6\n2,,2.1,2.1\n3,3.2,2.9,3\n4,4,4.2,4.1\n")
    assert table.frame.Value.tolist() == [0.7, 0.5, 2.1, 3.2, 2.9, 4, 4.2]
    assert get_censoring(table, "Value").tolist() == [0, -1, 0, 0, 0, 0, 0]


SDS, COUNTS = np.linspace(0.5, 2, 12).round(2), np.tile([3, 4, 9], 4)


@pytest.mark.parametrize("header", ["Dose,Mean,SD,N", "Dose,od_mean,od_sd,n"])
def test_mean_is_target_with_standard_errors(header):
    table = load_text(format_csv(header, make_replicates(1), SDS, COUNTS))
    study = prepare_study(table, Settings())
    assert (study.setup.target, study.design.names) == (header.split(",")[1], ("Dose",))
    precisions = COUNTS / SDS**2
    np.testing.assert_allclose(
        study.design.weights / study.design.weights[0], precisions / precisions[0]
    )
    unweighted = prepare_study(table, set_precision(table, Settings(), None, None, False))
    assert unweighted.design.weights is None
    assert unweighted.design.names == ("Dose",)


def test_row_without_sd_takes_pooled_value():
    table = load_text("x,Mean,SD,N\n1,2.5,3,4\n2,3.5,0,4\n3,4.1,,1\n4,6.2,3,9\n")
    assert table.frame.SE.tolist() == [1.5, 1.5, 3, 1]


@pytest.mark.parametrize(
    "header", [",Control,,,Treated,,\nDose,Mean,SD,N,Mean,SD,N", "Dose,Mean,SD,N,Mean,SD,N"]
)
def test_groups_of_means_are_stacked(header):
    means = make_replicates(2)
    table = load_text(format_csv(header, means[:, 0], SDS, COUNTS, means[:, 1], SDS, COUNTS))
    study = prepare_study(table, Settings())
    assert (study.design.names, study.setup.settings.errors) == (("Dose", "Group"), "SE")
    np.testing.assert_array_equal(study.design.y, means.T.ravel())


def test_mean_of_covariate_is_not_target():
    values = make_replicates(2)
    table = load_text(format_csv("t,age_mean,age_sd,effect", values[:, 0], SDS, values[:, 1]))
    assert prepare_study(table, Settings()).setup.target == "effect"


def test_other_group_mean_is_not_input():
    means = make_replicates(2)
    text = format_csv("Dose,a mean,a SD,b mean,b SD", means[:, 0], SDS, means[:, 1], SDS)
    study = prepare_study(load_text(text), Settings())
    assert (study.setup.settings.errors, study.design.names) == ("b SD", ("Dose",))


@pytest.mark.parametrize(
    ("name", "keys"), [("Diet", ["oat", "rye", "soy", "nut"]), ("", [0, 5, 10, 20])]
)
def test_key_with_one_row_per_value_becomes_input(name, keys):
    frame = pd.DataFrame(make_replicates(3)[:4], keys, ["Rep 1", "Rep 2", "Rep 3"])
    table = load_text(frame.to_csv(index_label=name))
    assert table.columns[0].exclusion_reason == ""
    assert len(table.frame) == 12


def test_stacking_keeps_missing_codes():
    values = make_replicates(3)
    values[4, 1] = -999
    table = load_text(format_csv("Dose,y,,", values))
    assert (len(table.frame), table.get_column("y").missing_codes) == (35, (-999,))
