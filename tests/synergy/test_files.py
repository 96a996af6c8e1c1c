import json
import re
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from experiments.synergy.contexts import fit_members
from experiments.synergy.files import read_contexts

FORMS = {"cut": {"VBD": "cut", "VBN": "cut"}, "eat": {"VBD": "ate", "VBN": "eaten"}, "dye": {"VBD": "dyed"}}
ROW = {"id": "a", "phrase": "cut it", "form": "VBD", "left": "We ", "span": "cut it", "right": " up."}
POOLS = {"cut it": {"same_verb": ["cut that"], "same_noun": ["eat it"]}}


def read(folder, rows=(ROW,), pools=POOLS, **options):
    (folder / "c.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "p.json").write_text(json.dumps({"pools": pools, "forms": FORMS}))
    return read_contexts(folder / "c.jsonl", folder / "p.json", **options)


@pytest.mark.parametrize(
    ("phrase", "span", "form", "member", "expected"),
    [
        ("cut it", "cut it", "VBN", "eat it", "eaten it"),
        ("cut it", "Cut it", "VB", "eat it", "Eat it"),
        ("eat it", "ate it", "", "cut it", "cut it"),
        ("spill it", "spilt it", "VBD", "spill that", "spilt that"),
        ("cut one's hair", "cut her hair", "VBD", "dye one's hair", "dyed her hair"),
        (
            "cut one's hair",
            "cut the old man's hair",
            "VB",
            "cut one's own toenails",
            "cut the old man's own toenails",
        ),
    ],
)
def test_a_member_takes_the_spans_verb_form_and_possessive(phrase, span, form, member, expected):
    assert fit_members(phrase, span, form, [member], FORMS) == (expected,)


@pytest.mark.parametrize(
    "edges", [{"left": "We", "span": " cut it"}, {"span": "cut it ", "right": "up."}, {"left": "We\xa0"}]
)
def test_the_spaces_around_a_span_may_be_typed_on_either_side(tmp_path, edges):
    assert read(tmp_path, [ROW | edges]) == read(tmp_path)


@pytest.mark.parametrize("name", ["07e890", "057368", "NA", 12])
def test_an_id_stays_as_typed(tmp_path, name):
    assert read(tmp_path, [ROW | {"id": name}])[0].id == str(name)


@pytest.mark.parametrize(
    ("delimiter", "encoding", "top"), [(",", "utf-8", ""), (";", "utf-8-sig", "Mine\r\n\r\n")]
)
def test_spreadsheets_give_what_json_gives(tmp_path, example, example_files, delimiter, encoding, top):
    listed = json.loads(example_files[1].read_text())
    tables = {
        "contexts": pd.read_json(example_files[0], lines=True),
        "pools": pd.DataFrame(listed["pools"])
        .T.explode(["same_verb", "same_noun"])
        .reset_index(names="phrase"),
        "forms": pd.DataFrame(listed["forms"]).T.reset_index(names="verb"),
    }
    for name, table in tables.items():
        text = table.rename(columns=str.title).to_csv(sep=delimiter, index=False, lineterminator="\r\n")
        (tmp_path / f"{name}.csv").write_bytes((top + text + delimiter * 2).encode(encoding))
    found = read_contexts(tmp_path / "contexts.csv", tmp_path / "pools.csv", forms=tmp_path / "forms.csv")
    assert found == example


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", 'phrase,form,left,span,right\ncut it,VBD,"""So,"" we ",cut it, up; yes.\n'),
        (
            "c.csv",
            'Mine;;;;\n"Phrase"; "Form"; "Left"; "Span"; "Right"\n'
            'cut it;VBD;"""So,"" we ";cut it; up, yes.\n',
        ),
        (
            "c.tsv",
            "phrase\tform\tleft\tspan\tright\tnotes, if any\n"
            'cut it\tVBD\t"""So,"" we "\tcut it\t up, yes.\t\n',
        ),
    ],
)
def test_a_sentences_quotes_commas_and_spaces_survive_a_table(tmp_path, name, text):
    read(tmp_path)
    (tmp_path / name).write_text(text)
    (context,) = read_contexts(tmp_path / name, tmp_path / "p.json")
    assert (context.left, context.span, context.right[:3]) == ('"So," we ', "cut it", " up")


@pytest.mark.parametrize("contexts", ["c.jsonl", "c.json", "c.csv"])
@pytest.mark.parametrize("pools", ["p.json", "bare.json", "p.csv"])
def test_files_in_the_wrong_order_are_named_as_such(tmp_path, contexts, pools):
    expected = read(tmp_path)
    (tmp_path / "c.json").write_text(json.dumps([ROW]))
    pd.DataFrame([ROW]).to_csv(tmp_path / "c.csv", index=False)
    (tmp_path / "bare.json").write_text(json.dumps(POOLS))
    (tmp_path / "p.csv").write_text("phrase,same_verb,same_noun\ncut it,cut that,eat it\n")
    (forms := tmp_path / "f.csv").write_text("Verb forms\nverb,VBD\neat,ate\ncut,cut\n")
    contexts, pools = tmp_path / contexts, tmp_path / pools
    assert read_contexts(contexts, pools, forms=forms) == expected
    with pytest.raises(
        ValueError, match=f"{contexts.name} holds contexts, not pools: give the file of contexts first"
    ):
        read_contexts(pools, contexts)
    with pytest.raises(ValueError, match=f"{pools.name} holds pools, not contexts"):
        read_contexts(pools, pools)


def test_a_split_can_be_picked(tmp_path):
    rows = [ROW | {"split": "pilot"}, ROW | {"id": "b", "left": "I ", "split": "main"}]
    assert [context.id for context in read(tmp_path, rows, split="main")] == ["b"]
    with pytest.raises(ValueError, match=re.escape("no split 'mian'; it has ['main', 'pilot']")):
        read(tmp_path, rows, split="mian")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"span": " "}, "empty span"),
        ({"phrase": "cut off"}, "'cut off': the phrase has no pools"),
        ({"left": "They"}, "run together as 'Theycut it up.'"),
        ({"right": "up."}, "run together"),
        ({"span": " cut it"}, "two spaces"),
        ({"form": None}, "may be VB or VBD or VBN, which differ for 'eat'"),
        ({"form": "VBG", "span": "cutting it"}, "lack the VBG of 'eat'"),
        ({"form": "VB", "span": "cutting it"}, "its form is VB, which is 'cut'"),
        ({"form": "", "span": "cutting it"}, "no listed form of 'cut'"),
        ({"span": "then cut it"}, "its form is VBD, which is 'cut', but its span has 'then'"),
        ({"left": "They \0"}, r"left holds the character '\\x00'"),
        ({"right": " up \ud83d"}, "right holds the character"),
        ({"kind": "idiomatic"}, "idiom or literal, not 'idiomatic'"),
        ({"kind": "idiom"}, "unlike the phrase's earlier"),
        ({"id": "a"}, "repeats the id of .*line 1"),
        ({"left": "We "}, "repeats the sentence of .*line 1"),
        ({"left": float("nan")}, "left must be text, not nan"),
    ],
)
def test_a_bad_context_is_refused_with_its_line(tmp_path, change, message):
    with pytest.raises(ValueError, match=rf"c\.jsonl, line 2: .*{message}"):
        read(tmp_path, [ROW, ROW | {"id": "b", "left": "They "} | change])


@pytest.mark.parametrize(
    ("pools", "message"),
    [
        ({"cut it": {"same_verb": ["cut that"], "same_noun": []}}, "same_noun pool of 'cut it' is empty"),
        ({"cut it": {"same_verb": ["Cut it"], "same_noun": ["eat it"]}}, "holds the phrase itself"),
        ({"cut it": {"same_verb": ["cut that"], "same_noun": ["eat it"] * 2}}, "'eat it' twice"),
        ({"cut it": {"same_verb": ["cut one's hair"], "same_noun": ["eat it"]}}, "no possessive"),
        (POOLS | {"cut off": POOLS["cut it"]}, "'cut off' has pools .* but no contexts"),
        ({"cut it": ["cut that"]}, "must be a record"),
    ],
)
def test_bad_pools_are_refused_by_name(tmp_path, pools, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, pools=pools)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.jsonl", b"", "has no contexts"),
        ("c.jsonl", b'{"left": "a", "left": "b"}', "line 1 .*'left' is given twice"),
        ("c.jsonl", b'\n{"phrase": "cut it"}', "line 2: the context has no left, span, right"),
        ("c.csv", b"phrase,left,span\n", "header line with the columns phrase, left, span, right"),
        ("c.csv", b"phrase,left,span,right\ncut it,Well, we ,cut it,.", "line 2 has 5 cells"),
        ("c.csv", b'phrase,left,span,right\ncut it,"We ,cut it,.', "check its quotes"),
        ("c.csv", "phrase,left,span,right\ncut it,Zoë ,cut it,.".encode("cp1252"), "not UTF-8"),
        ("c.xlsx", b"PK\3\4\0\xff", "must end in"),
    ],
)
def test_a_malformed_file_is_refused_with_the_cause(tmp_path, example_files, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_contexts(tmp_path / name, example_files[1])


def test_the_studys_two_kinds_are_matched(example):
    folder = Path(__file__).parents[2] / "experiments/synergy/stimuli"
    contexts = read_contexts(folder / "contexts.jsonl", folder / "pools.json")
    rows = pd.read_json(folder / "contexts.jsonl", lines=True)
    assert {(len(c.same_verb), len(c.same_noun)) for c in contexts} == {(4, 4)}
    assert all(c.left.strip() and len(c.right.split()) > 2 for c in contexts)
    assert not {c.phrase for c in contexts} & {c.phrase for c in example}
    for context in contexts:
        assert {member.split()[0] for member in context.same_verb} == {context.span.split()[0]}
        assert {member.partition(" ")[2] for member in context.same_noun} == {context.span.partition(" ")[2]}

    rows["frame"] = rows.phrase.str.split().str[1:-1].str.join(" ")
    idioms, literals = (rows[rows.kind == kind] for kind in ("idiom", "literal"))
    assert idioms.phrase.nunique() == literals.phrase.nunique() == 18
    assert set(rows.phrase.value_counts()) == {12}
    assert Counter(idioms.frame + idioms.form) == Counter(literals.frame + literals.form)
    for side in ("left", "right"):
        assert (
            abs(idioms[side].str.split().str.len().mean() - literals[side].str.split().str.len().mean()) < 1
        )
