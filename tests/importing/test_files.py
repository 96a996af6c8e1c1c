"""The same table, saved in many ways, gives the same runs or a message that names the cause."""

import datetime
import io
import math
import sys
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_prereg import PreregError, load
from pytest_prereg.importing import delimited, sheets
from pytest_prereg.importing.numbers import Numbers
from pytest_prereg.importing.options import Options

CLEAN = "arm,seed,score,val_loss\nbase,1,0.5,1234.5\ncafé,2,-0.25,1e-05\n"
ROWS = [["arm", "seed", "score", "val_loss"], ["base", 1, 0.5, 1234.5], ["café", 2, -0.25, 1e-5]]
STORED = {
    ("base", 1, "runs"): "score,val_loss\n0.5,1234.5\n",
    ("café", 2, "runs"): "score,val_loss\n-0.25,1e-05\n",
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def workbook(**tabs):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in tabs.items():
        tab = book.create_sheet(name)
        for row in rows:
            tab.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), out := io.BytesIO())
    return out.getvalue()


SAME = {
    "clean": ("runs.csv", CLEAN),
    "byte-order mark": ("runs.csv", CLEAN.encode("utf-8-sig")),
    "Excel's Unicode text": ("runs.txt", CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16")),
    "German Excel": ("runs.csv", ("sep=;\n" + GERMAN).replace("\n", "\r\n").encode("utf-8-sig")),
    "a note that is not UTF-8": ("runs.csv", CLEAN.encode().replace(b"\n", b",\xe9\n")),
    "UTF-16 with no mark": ("runs.csv", CLEAN.encode("utf-16-le")),
    "old Mac line ends": ("runs.csv", CLEAN.replace("\n", "\r")),
    "accents apart": ("runs.csv", CLEAN.replace("é", "e\u0301")),
    "capitals": ("RUNS.CSV", CLEAN.upper()),
    "words": ("runs.csv", CLEAN.replace("val_loss", "Val Loss ")),
    "tabs": ("runs.tsv", CLEAN.replace(",", "\t")),
    "bars": ("runs.csv", CLEAN.replace(",", " | ")),
    "quotes after spaces": ("runs.csv", CLEAN.replace("base,1", 'base, "1"')),
    "aligned": ("runs.txt", CLEAN.replace(",", "   ")),
    "title": ("runs.csv", "Score by arm and seed, March\narm,all\n\n,,,\n" + CLEAN),
    "empty rows": ("runs.csv", CLEAN.replace("\n", "\n\n,,,\n  \n")),
    "empty last column": ("runs.csv", CLEAN.replace("\n", ",\n")),
    "note beside": ("runs.csv", CLEAN.replace("\n", ",\n").replace("1234.5,", "1234.5,check this")),
    "long note": (
        "runs.csv",
        "note," + CLEAN.replace("base", "x" * 200_000 + ",base").replace("caf", ",caf"),
    ),
    "index of pandas": ("runs.csv", "," + CLEAN.replace("base", "0,base").replace("café", "1,café")),
    "joined files": ("runs.csv", CLEAN.replace("café", "arm,seed,score,val_loss\ncafé")),
    "seed as a float": ("runs.csv", CLEAN.replace(",1,", ",1.0,").replace(",2,", ",002,")),
    "thousands": ("runs.csv", CLEAN.replace("1234.5", '"1,234.5"')),
    "German thousands": ("runs.csv", GERMAN.replace("1234", "1.234")),
    "French thousands": ("runs.csv", GERMAN.replace("1234", "1\u202f234").replace("-0", "−0")),
    "quoted commas": ("runs.csv", '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1]),
    "JSON Lines": (
        "runs.jsonl",
        '{"arm":"base","seed":1,"score":0.5,"val_loss":1234.5,"tags":[1]}\n\n'
        '{"seed":2.0,"arm":"caf\\u00e9","score":"-0.25","val_loss":1e-5}',
    ),
    "nested JSON": (
        "runs.jsonl",
        '{"config":{"arm":"base","seed":1},"summary":{"score":0.5,"val_loss":1234.5}}\n'
        '{"config":{"arm":"café","seed":2},"summary":{"score":-0.25,"val_loss":1e-5}}\n',
    ),
    "Parquet": (
        "runs.parquet",
        parquet(
            arm=pa.array(["base", "café"]).dictionary_encode(),
            seed=[1.0, 2.0],
            score=[Decimal("0.50"), Decimal("-0.25")],
            summary=pa.array([{"val_loss": 1234.5}, {"val_loss": 1e-5}], pa.struct({"val_loss": "float32"})),
            at=pa.array([1, 2], pa.timestamp("ns")),
        ),
    ),
    "workbook": ("runs.xlsx", workbook(Notes=[["Made in March"]], Data=[["Results"], [], *ROWS])),
    "sheet by name": ("all.xlsx", workbook(Old=ROWS[:2], Runs=ROWS)),
}


@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_same_runs_whether_python_or_pyarrow_parses_it(desk, monkeypatch, form):
    assert desk.put(*SAME[form]).imports() == STORED
    monkeypatch.setattr(delimited, "LONG", 0)
    assert desk.imports(into="long") == STORED


def test_a_long_file_as_programs_write_it_is_not_parsed_by_python(desk, monkeypatch):
    monkeypatch.setattr(delimited, "_take_rows", None)
    rows = [f'new,{1 + row % 2},"q{row // 2}, ""a""",{row / 8}\r\n' for row in range(2 * delimited.LONG)]
    desk.put("parts.csv", "".join(["A title\r\narm,seed,part,size\r\n", *rows, "new,2,z,1 kg"]))
    assert f"parts.csv:{len(rows) + 3}: '1 kg'" in desk.refuses()
    assert desk.run("--without", "parts:part=z").status == 0
    runs = load("demo", runs="pilot", root=desk.lab.root)
    assert runs.where(part='q7, "a"').values("size", "new").tolist() == [14 / 8, 15 / 8]


HEAD = "arm,seed,score\n"
REFUSED = [
    (HEAD + "base,1,0.5\nbase,2\n", "runs.csv:3: this row has 2 cells"),
    (HEAD + "base,1,0,5\n", "runs.csv:2: this row has 4 cells, and the header names 3"),
    ("arm,seed,score,\nbase,1,0,5\n", "decimal comma"),
    ('arm,seed,score,note\nbase,1,1,"open\nbase,2,1,x\n', "runs.csv:2: this row cannot be read"),
    ('arm,seed,score,note\nbase,1,1,"a\nb"\n\nbase,2,x,\n', "runs.csv:5: 'x' in 'score' is not a number"),
    ("arm,seed,score,score\nbase,1,1,2\n", "runs.csv:1: both 'score' (no. 3) and 'score' (no. 4)"),
    ("arm,seed,Score,metrics.score\nbase,1,1,2\n", "could be 'score'"),
    (HEAD + 'base,1,"1,234"\n', "runs.csv:2: '1,234' in 'score' is ambiguous"),
    (HEAD + 'base,1,0.5\nbase,2,"1,234"\n', "runs.csv:3: '1,234' in 'score' is ambiguous"),
    ("arm;seed;score\nbase;1;1.234\n", "--decimal comma to read it as 1234"),
    ("arm;seed;score\nbase;1;0,5\nbase;2;1.234\n", "runs.csv:3: '1.234' in 'score' is ambiguous"),
    ("arm;seed;score\nbase;1;0,5\nbase;2;0.5\n", "runs.csv:3: '0.5' in 'score' fits only a decimal point"),
    ("arm;seed;score\nbase;1;01. Mai\n", "into a date"),
    (HEAD + "base,1,1.5.2024\n", "into a date"),
    (HEAD + 'base,1,1\nbase,2,"0.5', "runs.csv:3: this row cannot be read"),
    (HEAD + "base,1,55%\n", "percentage"),
    (HEAD + "base,1,#DIV/0!\n", "spreadsheet's error"),
    (HEAD + "base,1,1_0\n", "is not a number"),
    (HEAD + "base,1,1 2\n", "is not a number"),
    (HEAD + "base,1,1e999\n", "too large"),
    (HEAD + "base,3.5,1\n", "'3.5' in 'seed' is not a whole number"),
    (HEAD + "base,TRUE,1\n", "not a whole number"),
    (HEAD + "base,1.23457E+11,1\n", "has been rounded"),
    (HEAD + "base,9007199254740993,1\n", "too large to store exactly"),
    (HEAD + "base,,1\n", "runs.csv:2: '' in 'seed' is empty"),
    (HEAD + "base,1,1\n,2,1\n", "runs.csv:3: '' in 'arm' is empty"),
    (HEAD + "bsae,1,1\n", "runs.csv:2: 'bsae' in 'arm' is no arm of the plan. Did you mean 'base'?"),
    (HEAD + "01,1,1\n", "'01' in 'arm' is no arm"),
    (HEAD + "base,1,1\narm,seed,score,val_loss\n", "runs.csv:3: this is a header"),
    ("amr,seed,score\nbase,1,1\n", "runs.csv:1: there is no column 'arm'. Did you mean 'amr'?"),
    ("arm,seed,points\nbase,1,1\n", "there is no column 'score'"),
    (HEAD + "base,1,\n", "every value in runs.csv is empty"),
    (HEAD, "no rows of data"),
    ("", "is empty"),
    (CLEAN.encode("cp1252"), "is not UTF-8 text. Give --encoding"),
    (workbook(runs=ROWS), "is not text"),
]
RECORD = '{"arm":"base","seed":1,"score":1}\n'
OTHERS = [
    ("runs.jsonl", RECORD + '{"arm":"base","seed":2,"score":1,"score":2}', "'score' is given twice"),
    ("runs.jsonl", RECORD + RECORD[:20], "runs.jsonl:2: this JSON cannot be read"),
    ("runs.jsonl", "[1, 2]", "runs.jsonl:1: this JSON cannot be read"),
    ("runs.jsonl", "[" * 100_000, "runs.jsonl:1: this JSON cannot be read"),
    ("runs.jsonl", RECORD.replace(":1}", ":[1,2]}"), "Each cell holds one number"),
    ("runs.jsonl", RECORD.replace(":1}", ":NaN}"), "has nan in runs.score"),
    ("runs.jsonl", '{"arm":"base","seed":1,"score":1e999}', "has inf in runs.score"),
    ("runs.jsonl", RECORD.replace('"base"', "1"), "could be any of 001, 1"),
    (
        "runs.xlsx",
        workbook(a=[ROWS[0], [1, 1, 0.5]]),
        "runs.xlsx#a, row 2: '1' in 'arm' could be any of 001, 1",
    ),
    ("runs.xlsx", workbook(a=[[], ROWS[0], ["base", 1, datetime.date(2024, 5, 1)]]), "row 3: '2024-05-01'"),
    (
        "parts.xlsx",
        workbook(a=[["arm", "seed", "part", "size"], ["base", 1, datetime.date.max, 1]]),
        "a date",
    ),
    ("runs.xlsx", workbook(a=ROWS, b=ROWS), "--file runs='runs.xlsx#SHEET'"),
    ("runs.xlsx", CLEAN, "cannot be read as an Excel workbook"),
    ("runs.parquet", SAME["Parquet"][1][:-20], "cannot be read as Parquet"),
    ("runs.parquet", parquet(arm=["base"], seed=[1], score=[math.nan]), "runs.parquet, row 1: base seed 1"),
    ("runs.parquet", parquet(arm=pa.array([], "string"), score=pa.array([], "double")), "no rows of data"),
    ("runs.xls", CLEAN, "It has: runs.xls"),
    ("parts.csv", "arm,seed,part,size\nbase,1,é,1\n".encode("cp1252"), "in 'part' is not UTF-8"),
]
CASES = [("runs.csv", *case) for case in REFUSED] + OTHERS


@pytest.mark.parametrize(("name", "content", "cause"), CASES, ids=[case[2] for case in CASES])
def test_a_refusal_names_the_cause(desk, monkeypatch, name, content, cause):
    assert cause in desk.put(name, content).refuses()
    monkeypatch.setattr(delimited, "LONG", 0)
    assert cause in desk.refuses()


def test_arms_that_look_like_other_things_are_kept(desk):
    arms = ["None", "NA", "null", "001", "1", "0.10"]
    desk.put("runs.csv", HEAD + "".join(f"{arm},1,{i}\n" for i, arm in enumerate(arms)))
    assert desk.imports() == {(arm, 1, "runs"): f"score\n{i}\n" for i, arm in enumerate(arms)}
    assert ("1", 1, "runs") in desk.imports("--without", "arm=001", into="other")


def test_a_number_in_a_workbook_finds_the_one_arm_that_it_can_be(desk):
    assert list(desk.put("runs.xlsx", workbook(a=[ROWS[0], [0.1, 1, 2]])).imports()) == [("0.10", 1, "runs")]


def test_json_cells_that_python_takes_for_equal_stay_apart():
    cells = [1, True, "1", 0, False, 0.0, -0.0, "", None, "None", [1], [True]]
    assert repr(sheets.Column.of("x", cells * 2).cells()) == repr(cells * 2)


def test_text_keys_stay_text(desk):
    keys = ["001", "1", "1.10", "2-Sep", "Mix", "NA", "None", "mix"]
    desk.put("parts.csv", "arm,seed,part,size\n" + "".join(f"base,1,{key},1\n" for key in keys))
    assert desk.imports()["base", 1, "parts"].split() == ["part,size", *(f"{key},1" for key in keys)]
    assert "'Mix', 'mix', which stay distinct" in desk.said
    assert "'2-Sep', which counts like any other key" in desk.said


@pytest.mark.parametrize(
    ("cell", "option", "value"),
    [
        ("1,234", "point", 1234),
        ("1,234", "comma", 1.234),
        ("1.234", "point", 1.234),
        ("1.234", "comma", 1234),
    ],
)
def test_the_option_settles_an_ambiguous_number(desk, cell, option, value):
    desk.put("runs.csv", f"arm;seed;score\nbase;1;{cell}\n")
    assert desk.imports("--decimal", option) == {("base", 1, "runs"): f"score\n{value}\n"}


def test_the_option_does_not_override_a_plain_number(desk):
    assert "another decimal mark" in desk.put("runs.csv", CLEAN).refuses("--decimal", "comma")


@pytest.mark.parametrize(("encoding", "text"), [("cp1251", "часть"), ("cp1252", "é"), ("gbk", "学习")])
def test_a_stated_encoding_is_final(desk, encoding, text):
    desk.put("parts.csv", f"arm,seed,part,size\nbase,1,{text},1\n".encode(encoding))
    assert desk.imports("--encoding", encoding) == {("base", 1, "parts"): f"part,size\n{text},1\n"}


STYLES = st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), ("\u00a0", ","), ("'", ".")])


@given(
    st.lists(st.integers(-(10**7), 10**7), min_size=1, max_size=4), st.integers(0, 4), STYLES, st.booleans()
)
def test_a_number_in_any_locale_is_read_right_or_refused(wholes, places, style, trimmed):
    numbers = [Decimal(whole).scaleb(-places) for whole in wholes]
    marks = str.maketrans({",": style[0], ".": style[1]})
    cells = [format(n.normalize() if trimmed else n, ",f").translate(marks) for n in numbers]
    sheet = sheets.Worksheet("f", [], np.arange(len(cells)), from_program=False)
    column, right = sheets.Column.of("x", cells), list(map(float, numbers))

    def read(**options):
        return Numbers(sheet, [column], Options(**options)).read(column)[0].tolist()

    assert read(decimal="point" if style[1] == "." else "comma") == right
    try:
        assert read() == right
    except PreregError as error:
        assert "ambiguous" in str(error)


def test_a_mark_before_an_exponent_never_marks_thousands(desk):
    desk.put("runs.csv", "arm;seed;score\nbase;1;0,5\nbase;2;1.234e-05\n")
    assert "'1.234e-05' in 'score' fits only a decimal point" in desk.refuses()
    stored = desk.put("runs.csv", "arm;seed;score\nbase;1;1,234E-02\n").imports()
    assert stored == {("base", 1, "runs"): "score\n0.01234\n"}


@pytest.mark.parametrize("form", ["clean", "JSON Lines", "Parquet", "workbook"])
@pytest.mark.parametrize(("limit", "most"), [("bytes", 40), ("rows", 1), ("cells", 7)])
def test_each_limit_holds_for_each_format(desk, monkeypatch, form, limit, most):
    monkeypatch.setitem(sheets.LIMITS, limit, most)
    assert f"over the limit of {most}" in desk.put(*SAME[form]).refuses()


def test_a_stray_cell_in_a_far_corner_is_refused_before_the_sheet_is_laid_out(desk):
    book = openpyxl.load_workbook(io.BytesIO(workbook(runs=ROWS)))
    book.active["XFD1048576"] = "x"
    book.save(desk.folder / "runs.xlsx")
    assert "as far as XFD1048576" in desk.refuses()


def test_a_missing_reader_is_named(desk, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    assert "pip install python-calamine" in desk.put(*SAME["workbook"]).refuses()


def test_a_workbook_that_holds_no_table_does_not_get_in_the_way(desk):
    assert desk.put("runs.csv", CLEAN).put("budget.xlsx", "locked").imports() == STORED
    assert "ignored budget.xlsx" in desk.said


def test_joined_files_with_their_columns_in_another_order_are_refused(desk):
    first, second = "arm,seed,score,val_loss,status\n", "arm,seed,val_loss,score,status\n"
    desk.put("runs.csv", f"{first}new,1,0.7,12,finished\n{second}base,1,13,0.5,finished\n")
    assert "runs.csv:3: this is a header" in desk.refuses("--where", "status=finished")


def test_a_space_at_the_end_of_a_line_hides_no_missing_cell(desk):
    desk.put("runs.txt", "arm seed score val_loss \nbase 1 0.5 12 \nbase 2  13 \n")
    assert "runs.txt:3: this row has 3 cells" in desk.refuses()
    desk.put("runs.txt", "arm seed score val_loss \nbase 1 0.5 12 \n")
    assert desk.imports() == {("base", 1, "runs"): "score,val_loss\n0.5,12\n"}


def test_a_nan_is_kept_where_the_plan_excludes_runs_that_diverge(desk):
    desk.lab.edit(
        "hypotheses.yaml", "    outputs:", "    exclusions: {x: {diverged: true, reason: r}}\n    outputs:"
    )
    assert desk.put("runs.csv", "arm,seed,score\nbase,1,nan\n").imports() == {
        ("base", 1, "runs"): "score\nnan\n"
    }
