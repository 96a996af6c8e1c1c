"""verdicts.md and registration.md, as a CommonMark parser with GitHub's tables reads them."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pytest_prereg.report import markdown
from pytest_prereg.report.blocks import Bullets, Code, Heading, Mono, Paragraph, Strong, Table, visible

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_{}[]()<>#+-.!|$&~=:@ a1\n\r\x00\u202e", "```", "&amp;", "<b>", "1. ", "---", "://", "$$"]


def read(document):
    """The kinds of block, and the text of each. Nothing but bold type and code may be marked up."""
    tokens = PARSER.parse(document)
    spans = [token.children for token in tokens if token.type == "inline"]
    for span in (span for own in spans for span in own):
        assert span.type in ("text", "code_inline", "strong_open", "strong_close")
        assert span.type == "code_inline" or "$" not in span.content
    kinds = [token.tag for token in tokens if token.level == 0 and token.nesting >= 0]
    return kinds, [" ".join("".join(span.content for span in own).split()) for own in spans]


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
        Table("abcd", [row]),
    ]
    kinds, texts = read(markdown.document([*blocks, Code(text, "python"), Paragraph("end")]))
    plain = " ".join(visible(text).split())
    assert kinds == ["h2", "p", "blockquote", "ul", "table", "code", "p"]
    assert texts == [*[plain] * 4, *"abcd", *[plain] * 3, f"x {plain}", "end"]


def test_the_verdict_table_keeps_its_cells(eventful, awkward):
    kinds, texts = read((eventful.out / "verdicts.md").read_text(encoding="utf-8"))
    assert kinds == ["h2", "p", "table", "ul"]
    at = texts.index(f"{awkward['entry']} Claim {awkward['text']}")
    assert texts[at + 1 : at + 4] == ["✗ fail", "confirmatory", "firm 1.00"]
    assert any(text.endswith(f"Amendment {awkward['text']}.") for text in texts)


def test_a_later_registration_discloses_what_was_seen_and_holds_no_result(eventful, awkward):
    document = (eventful.out / "registration.md").read_text(encoding="utf-8")
    text = "\n".join(read(document)[1])
    assert (
        "12 runs in the confirmatory set, and 2 failed or retracted; 6 runs in the retrospective set" in text
    )
    assert "H2 (hypothesis, changed after results)" in text and "floor: 0.9 -> 0.3" in document
    assert f"Expected. Claim {awkward['text']}" in text and "if its score is above 5." in text
    assert not any(result in document for result in ("0.525", "✓", "✗", "firm 1"))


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
