"""Tables as files and on the page, and the marking of changed words."""

import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_prereg.report import html
from pytest_prereg.report.blocks import Added, Mono, Removed, Table
from pytest_prereg.report.history import marked
from pytest_prereg.report.spreadsheet import as_csv


def read(table):
    return list(csv.reader(io.StringIO(as_csv(table.header, table.rows).decode("utf-8-sig"))))


@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1+1", "\t=1+1", '=HYPERLINK("a")'])
def test_a_text_that_would_be_a_formula_stays_text(text):
    assert read(Table("", [text, "b"], [[text, Mono(text)]])) == [[f"'{text}", "b"], [f"'{text}"] * 2]


def test_numbers_stay_numbers_and_other_text_stays_as_it_is():
    cells = [-1 / 3, -float("inf"), '学习, "50%"', "a;=1+1"]
    assert read(Table("", "abcd", [cells]))[1] == ["-0.3333333333333333", "'-inf", *cells[2:]]
    assert as_csv(["a;=1+1"], []) == b'\xef\xbb\xbf"a;=1+1"\r\n'


def test_a_wide_table_is_split_and_each_part_names_its_rows():
    values = [f"{1000.5 + column:.9f}" for column in range(12)]
    table = Table("", ["Run", *"abcdefghijkl"], [["first", *values]], range(1, 13))
    parts = re.findall("(?s)<tbody>.*?</tbody>", html.fragment([table]))
    assert len(parts) == 3 and all(">first<" in part for part in parts)
    assert all("".join(parts).count(value) == 1 for value in values)


def test_a_long_table_says_that_its_download_has_the_rest():
    table = Table("", ["Run"], [[n] for n in range(1000)], most_shown=3)
    page = html.fragment([table])
    assert page.count("<td") == 3 and "the first 3 of 1,000 rows" in page and len(read(table)) == 1001


TEXTS = st.lists(st.sampled_from(["the ", "a ", "0.5", "_x", ", ", "\n", "-", "学"]), max_size=25).map(
    "".join
)


@given(TEXTS, TEXTS)
def test_the_marked_pieces_spell_both_texts(old, new):
    for text, left_out in ((old, Added), (new, Removed)):
        pieces = [piece for piece in marked(old, new) if not isinstance(piece, left_out)]
        assert "".join(getattr(piece, "text", piece) for piece in pieces) == text


def test_only_the_changed_words_are_marked():
    assert marked("It gains 0.15 on all the sets.", "It gains 0.12 on all the data.") == [
        *("It gains ", Removed("0.15 "), Added("0.12 ")),
        *("on all the ", Removed("sets"), Added("data"), "."),
    ]
