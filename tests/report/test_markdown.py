"""verdicts.md and registration.md, as a CommonMark parser with GitHub's tables reads them."""

import re
from itertools import pairwise

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pytest_prereg.report import markdown
from pytest_prereg.report.blocks import (
    Bullets,
    Code,
    Heading,
    Mono,
    Paragraph,
    Strong,
    Table,
    plain,
    prose,
    visible,
)

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_{}[]()<>#+-.!|$&~=:@ a1\n\r\x00\u202e", "```", "&amp;", "<b>", "1. ", "---", "://", "$$"]


def read(document):
    """The kinds of block, and the text of each. Nothing but bold type and code may be marked up."""
    tokens = PARSER.parse(document)
    spans = [token.children for token in tokens if token.type == "inline"]
    for span in (span for children in spans for span in children):
        assert span.type in ("text", "code_inline", "strong_open", "strong_close")
        assert span.type == "code_inline" or "$" not in span.content
    kinds = [token.tag for token in tokens if token.level == 0 and token.nesting >= 0]
    return kinds, [" ".join("".join(span.content for span in children).split()) for children in spans]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.split))
@example("`$`")
@example(" - a")
@example("a\\|b")
def test_any_text_comes_back_as_it_was(text):
    row = [text, Strong(text), Mono(text), ("x ", text)]
    blocks = [
        Heading(2, text),
        Paragraph(text),
        Paragraph(text, "notice"),
        Bullets([text]),
        Table("", "abcd", [row]),
    ]
    kinds, texts = read(markdown.document([*blocks, Code(text, "python"), Paragraph("end")]))
    words = " ".join(visible(text).split())
    assert kinds == ["h2", "p", "blockquote", "ul", "table", "code", "p"]
    assert texts == [*[words] * 4, *"abcd", *[words] * 3, f"x {words}", "end"]


def test_the_verdict_table_keeps_its_cells(eventful, awkward):
    kinds, texts = read((eventful.out / "verdicts.md").read_text(encoding="utf-8"))
    assert kinds == ["h2", "p", "table", "h2", "ul"]
    typed = awkward["text"].replace("`x`", "x")
    at = texts.index(f"{awkward['entry']} Claim {typed}")
    verdict, standing, false_pass, firmness = texts[at + 1 : at + 5]
    assert (verdict, standing, firmness) == ("✗ fail", "confirmatory", "firm 1.00")
    assert float(false_pass.lstrip("<")) <= 0.05
    assert any(text.endswith(f"Amendment {typed}.") for text in texts)


def test_a_later_registration_discloses_what_was_seen_and_holds_no_result(eventful, awkward):
    document = (eventful.out / "registration.md").read_text(encoding="utf-8")
    text = "\n".join(read(document)[1])
    assert (
        "12 runs in the confirmatory set, and 2 failed or retracted; 6 runs in the retrospective set" in text
    )
    assert "Yes. Registered runs had begun" in text
    assert "H2 (hypothesis, changed after results)" in text and "[-0.9-]{+0.3+}" in text
    assert (
        f"(hypothesis). Claim {awkward['text'].replace('`x`', 'x')}" in text
        and "if its score is above 5." in text
    )
    assert not any(result in document for result in ("0.525", "✓", "✗", "firm 1", "rule: fail"))


def test_the_registration_answers_under_the_headings_of_both_forms(frozen, opened):
    kinds, _ = read(document := opened(frozen.root).texts()["registration.md"])
    answers = dict(re.findall(r"(?m)^#{3,4} (.*)(?=\n\n(.*))", document))
    assert "The other arm is good." in document.split("#### Hypotheses")[1].split("###")[0]
    assert answers["Existing data"] == answers["Question 1: Data collection"] == "No run is on record."
    assert answers["Sample size"] == answers["Question 7: Sample size"]
    assert answers["Sample size"] == "The plan fixes 9 runs in the set confirmatory, for 3 arms."
    assert answers["Data exclusion"] == answers["Question 6: Outliers and exclusions"]
    assert ("h4", "h4") not in pairwise(kinds) and ("h3", "h3") not in pairwise(kinds)  # none is left empty


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*"`$ a*", "`b`"]), max_size=8).map("".join))
def test_backticks_make_code_and_no_other_markup(text):
    parts = prose(f"{text}a")
    [shown] = read(markdown.document([Paragraph(parts)]))[1]
    assert shown.replace(" ", "") == plain(parts).replace(" ", "")


@pytest.mark.parametrize("frozen", [False, True])
def test_before_any_run_the_report_is_the_registration(lab, opened, shown, frozen):
    if frozen:
        lab.prereg("freeze", "demo", status=0)
        lab.append("prereg/helpers.py", "# a later comment\n")
    report = opened(lab.root)
    document, study = report.texts()["registration.md"], lab.score().study
    assert report.title == "Registration: demo" and "No run is on record." in document
    assert ("Frozen on" in document, "is a draft" in document) == (frozen, not frozen)
    wanted = ["The other arm is good.", "`min_gain = 0.1`", "| **new** | 3 | 1, 2, 3 | `level = 0.7` |"]
    assert all(part in document for part in [*wanted, study.snapshot.digest, "def gain(runs):"])
    assert "a later comment" not in document
    page, pictures = shown(report["demo"].entries("confirmatory"))
    assert "The rule of H2" in page and "Seen." not in page and not pictures
