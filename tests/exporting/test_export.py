"""`prereg export`, through a real LaTeX."""

import csv
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_prereg.exporting import latex
from pytest_prereg.scoring.verdicts import further_scores
from pytest_prereg.scoring.view import view_of

PAPER = r"""
\documentclass{article}
\usepackage{booktabs}
\input{out/macros}
\begin{document}
%s
\end{document}
"""
EVERYTHING = r"\input{out/verdicts}\input{out/checks}\input{out/statement}\input{out/appendix}"
NASTY = r"50% a_b \input{secret} $x^2$ #1 & ~ ^^5cinput [*] --x 学习 Привет é ą α " + "\u202eabc"
NASTY_RULES = """\
import pytest

from pytest_prereg import figure, found, note


@pytest.mark.prereg("demo", "=1+1")
@pytest.mark.parametrize("case", [1, 2])
def test_labels(runs, params, case):
    gain = runs.compare("score", params.arm, "base")
    for place, label in enumerate(["a - b", "a / b", "a-b", "A-B", "a  - b", "a@@b", "@61;", "学习", "a%"]):
        note(label, place)
    note("twice", "a text")
    found("things", ["+cmd", params.arm])
    assert figure("shared", case) > 0
    assert figure("again", 7) > 0 and figure("again", 8) > 0
    assert gain > 0
"""


def typeset(lab, body):
    return compiled(lab, PAPER % body)


def compiled(lab, paper):
    """The paper's text, and LaTeX's log."""
    assert shutil.which("pdflatex"), "these tests need pdflatex, with booktabs, and pdftotext"
    lab.write("paper.tex", paper)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=lab.root, capture_output=True, text=True, errors="replace")
    if done.returncode:
        return None, done.stdout.replace("\n", "")
    text = subprocess.run(
        ["pdftotext", "-raw", "paper.pdf", "-"], cwd=lab.root, capture_output=True, check=True
    )
    return " ".join(text.stdout.decode().split()), done.stdout


def export(lab, *arguments, status=0):
    return lab.prereg("export", "demo", "--out", "out", *arguments, status=status)


def sheet(lab, name):
    with (lab.root / "out" / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read(lab, name):
    return (lab.root / "out" / name).read_text("utf-8")


@pytest.fixture(scope="module")
def exploratory(new_lab, tmp_path_factory):
    lab = new_lab(tmp_path_factory.mktemp("exploratory") / "project")
    for kind in ("post-hoc", "exploratory"):
        lab.edit("hypotheses.yaml", "kind: hypothesis", f"kind: {kind}")
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    export(lab)
    return lab


def test_a_paper_compiles_with_the_right_numbers(finished):
    finished.prereg("record", "demo", status=0)
    export(finished)
    base = "{demo}{H1}{score: base}"
    body = (
        rf"\section{{H1 is a \preregverdict{{demo}}{{H1}}}} A $m = \preregvalue{base}$, \pregint{base}, "
        rf"\preregn{base}, \preregover{base}, \preregparam{{demo}}{{H1}}{{floor}} Z \par {EVERYTHING}"
    )
    text, log = typeset(finished, body.replace("pregint", "prereginterval"))
    assert "Overfull" not in log, log
    # Three scores a hundredth apart: t(2) = 4.303, and the standard error is 0.01 / sqrt(3).
    assert "H1 is a pass A m = 0.52, [0.4952, 0.5448], 3, 3 seeds, 0.3 Z" in text
    assert re.search(r"H2 pass confirmatory The other arm is good.*? Firmness: \w+ [\d.]+", text)
    rate = view_of(finished.score()).entry("H1").false_pass_text
    assert float(rate.removeprefix("<")) <= 0.05
    assert f"False pass: {rate}." in text and f"{rate} for H1" in text
    assert {"macro": r"\preregfalsepass{demo}{H1}", "prints": rate} in sheet(finished, "macros.csv")
    assert "score: other 0.42 (95%: 0.3952 to 0.4448) over 3 seeds" in text
    [row] = (row for row in sheet(finished, "figures.csv") if row["label"] == "score: base")
    assert float(row["low"]) == pytest.approx(0.52 - 4.302653 * 0.01 / 3**0.5)
    assert sheet(finished, "rows.confirmatory.runs.csv")[0] == {"arm": "base", "seed": "1", "score": "0.51"}
    text, log = typeset(finished, r"\preregvalue{demo}{H1}{score: bass}")
    assert text is None and "The export has no value for {demo}{H1}{score: bass}" in log


def test_a_number_takes_a_format(finished):
    finished.edit("hypotheses.yaml", "min_gain: 0.1", "min_gain: -0.00004")
    finished.prereg("amend", "demo", "--reason", "tiny", status=0)
    export(finished)
    base, tiny = "{demo}{H1}{score: base}", r"{demo}{H1}{min_gain}"
    wanted = {
        rf"\preregvalue[percent]{base}": "52%",
        rf"\preregvalue[percent, digits=1]{base}": "52.0%",
        rf"\preregvalue[digits=0]{base}": "1",
        rf"\preregvalue[points, sign]{base}": "+52",
        rf"$\prereglow[digits=6]{base}$": "0.495159",  # more digits than it has with no format
        rf"\prereginterval[percent, digits=1]{base}": "[49.5%,54.5%]",
        rf"\preregvalue[test_base_works][digits=3]{base}": "0.520",
        rf"\preregparam[digits=2, sign]{tiny}": "−0.00",
        rf"\preregparam[percent]{tiny}": "−0.004%",
        rf"{{\preregformat{{percent}}\preregvalue{base}}}": "52%",
        rf"\preregvalue{base}": "0.52",
    }
    again = r"\input{out/macros}\renewcommand\preregmark[1]{}\begin{document}"  # as for a second study
    text, log = compiled(finished, PAPER.replace(r"\begin{document}", again) % " Z ".join([*wanted, ""]))
    assert text, log
    assert "".join(text.split()).split("Z")[:-1] == list(wanted.values())
    assert "percnt is no criterion" in typeset(finished, rf"\preregvalue[percnt]{base}")[1]


@pytest.mark.parametrize(
    "place",
    [
        r"\section{%s} Text.",
        r"\[ %s \]",
        r"\begin{tabular}{p{2cm}} %s \end{tabular}",
        r"Text. \par \begin{table}\caption{%s}\end{table}",
        r"\begin{minipage}{3cm} %s \end{minipage}",
    ],
)
def test_a_sign_has_its_footnote_wherever_it_stands(exploratory, place):
    text, log = typeset(exploratory, place % r"\preregverdict{demo}{H2}")
    assert text and re.search("pass ?†", text), log
    assert len(re.findall("† ?exploratory", text)) == 1


def test_each_standing_has_a_sign_which_is_explained_on_each_page(exploratory):
    first, second = r"\preregverdict{demo}{H2} \par ", r"\preregverdict{demo}{H1} \par "
    text, _ = typeset(exploratory, rf"{first}{second}{first}\newpage {first}")
    assert re.findall(r"([†‡]) ?(exploratory|post.hoc)", text) == [
        ("†", "exploratory"),
        ("‡", exploratory.score().standing_text(exploratory.score().judgements["H1"])),
        ("†", "exploratory"),
    ]


def test_the_statement_is_short_and_with_its_appendix_says_everything_once(lab):
    sets = "    sets: {again: {standing: replication, seeds: [4, 5, 6]}}\n    outputs:"
    lab.edit("hypotheses.yaml", "    outputs:", sets)
    lab.edit("hypotheses.yaml", "floor: 0.35", "floor: 0.41")
    lab.prereg("freeze", "demo", status=0)
    lab.fill(levels={"new": 0.5})
    lab.prereg("record", "demo", status=0)
    lab.prereg("retract", "demo", "--only", "new", "--reason", "A bug. " * 30, status=0)
    lab.fill()
    lab.fill("again", levels={"other": 0.1})
    lab.edit("hypotheses.yaml", "min_gain: 0.1", "min_gain: 0.15")
    lab.prereg("amend", "demo", "--reason", "Stricter.", status=0)
    export(lab)
    statement, appendix = read(lab, "statement.txt"), read(lab, "appendix.txt")
    assert len(statement.split()) <= 150
    assert "H2 weak pass" in statement and re.search("replication again: .*H2 fail", statement)
    macros = {row["macro"]: row["prints"] for row in sheet(lab, "macros.csv")}
    assert macros[r"\preregverdict{demo}{H2}"] == "weak pass (fail in the replication again)"
    assert "caveats on H1, H2" in statement and "holds no failed" not in statement
    entries = view_of(first := lab.score(), further_scores(first)).entries
    for entry in entries:
        assert f"{entry.name} {entry.verdict}" in statement and entry.standing in statement.lower()
        assert entry.caveats
        for one in (entry, *entry.replications):
            assert all(caveat in appendix and caveat not in statement for caveat in one.own_caveats)
    assert "Stricter." in appendix and "A bug." in appendix
    assert not set(re.split(r"\.\s+", statement.strip())) & set(re.split(r"\.\s+", appendix.strip()))


def test_any_text_stays_text_and_no_names_collide(lab):
    entry = {"kind": "hypothesis", "claim": NASTY, "params": {"arm": NASTY}}
    study = {
        "frozen": ["prereg/test_demo.py"],
        "seeds": [1, 2, 3],
        "arms": {
            "base": {"settings": {"level": 0.5}},
            NASTY: {"settings": {"level": 0.7}},
            "=1+1": {"settings": {"level": 0}},
        },
        "outputs": {"runs": {"values": ["score"]}},
        "hypotheses": {"=1+1": entry},
    }
    lab.write("hypotheses.yaml", json.dumps({"studies": {"demo": study}}))
    lab.write("prereg/test_demo.py", NASTY_RULES)
    lab.write("secret.tex", "LEAKED")
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    export(lab)
    macros = sheet(lab, "macros.csv")
    text, log = typeset(lab, "\\par ".join(f"A {row['macro']} Z" for row in macros) + EVERYTHING)
    assert text, log
    assert "LEAKED" not in text
    printed = "".join(text.split())
    assert "\\input{secret}$x" in printed and "[*]--x[U+5B66][U+4E60][U+041F]" in printed
    assert "[U+0105]α\\u202eabc" in printed and "50%" in printed
    values = [row["prints"] for row in macros if row["macro"].startswith(r"\preregvalue")]
    assert set("012345678") <= set(values)
    assert all(f"A{value}Z" in printed for value in values if value.isdigit())
    calls = {row["macro"]: row["prints"] for row in macros}
    assert calls[r"\preregvalue[{test_labels[2]}]{demo}{=1+1}{shared}"] == "2"
    assert calls[r"\preregvalue[{test_labels[2]}]{demo}{=1+1}{again@2}"] == "8"
    assert "Several figures have the label shared" in typeset(lab, r"\preregvalue{demo}{=1+1}{shared}")[1]
    names = re.findall(r"^\\preregdefine((?:{[^{}]*}){5})", read(lab, "macros.tex"), re.MULTILINE)
    assert len(names) == len(set(names)) > len(macros)
    for file in (lab.root / "out").iterdir():
        assert "\u202e" not in file.read_text("utf-8")
    cells = [
        cell for file in lab.root.glob("out/*.csv") for row in sheet(lab, file.name) for cell in row.values()
    ]
    assert "'=1+1" in cells and any("学习 Привет" in cell for cell in cells)
    assert not [cell for cell in cells if re.match(r"\s*([=+@]|-\D)", cell)]


@given(st.text(), st.text(alphabet=" @;^a41%{}\\\n"))
def test_a_name_can_be_read_back(one, other):
    name = latex.name(one + other)
    assert re.sub("@([0-9A-F]+);", lambda code: chr(int(code[1], 16)), name) == one + other
    assert not re.search(r"[%#{}\\~$&\n]|\^\^|  |@@|@$|^ | $", name)


def test_check_fails_once_a_verdict_changes_and_the_label_reaches_every_macro(finished):
    assert "is missing" in export(finished, "--check", status=1).text
    assert not (finished.root / "out").exists()
    export(finished)
    names = [row["macro"] for row in sheet(finished, "macros.csv")]
    finished.commit()
    (finished.root / "out/macros.tex").write_bytes(
        read(finished, "macros.tex").replace("\n", "\r\n").encode()
    )
    export(finished, "--check")
    finished.edit("hypotheses.yaml", "floor: 0.35", "floor: 0.45")
    export(finished, "--check", status=10)
    finished.prereg("amend", "demo", "--reason", "stricter", status=0)
    assert "macros.tex is out of date" in export(finished, "--check", status=1).text
    export(finished)
    export(finished, "--check")
    macros = {row["macro"]: row["prints"] for row in sheet(finished, "macros.csv")}
    assert list(macros) == names
    calls = [call for call in macros if "{H2}" in call]
    body = "".join(f"{call} NEXT " for call in calls) + r"\preregverdict{demo}{H1} END"
    *parts, last = typeset(finished, body)[0].split("NEXT")
    assert all("†" in part or "changed after results" in part for part in parts)
    assert len(parts) == len(calls) > 8
    assert re.match(" pass END † ?changed after results", last)
    for name in ("verdicts.csv", "figures.csv", "checks.csv"):
        standings = {(row["entry"], row["standing"]) for row in sheet(finished, name)}
        assert standings == {("H1", "confirmatory"), ("H2", "changed after results")}
    assert [row["confirms"] for row in sheet(finished, "verdicts.csv")] == ["true", "false"]
    assert "under the original rule: pass" in read(finished, "verdicts.tex")
    statement = read(finished, "statement.tex")
    assert "Confirmatory: H1 pass. Changed after results: H2 fail." in statement
    assert "1 amendment" in statement and "not been amended" not in statement
    assert "stricter" in read(finished, "appendix.tex")


def test_a_draft_and_its_preview_claim_nothing(lab):
    pilot = "    preview: pilot\n    sets: {pilot: {standing: retrospective, seeds: [8, 9]}}\n    outputs:"
    lab.edit("hypotheses.yaml", "    outputs:", pilot)
    lab.fill("pilot")
    export(lab)
    macros = {row["macro"]: row["prints"] for row in sheet(lab, "macros.csv")}
    assert macros[r"\preregverdict{demo}{H1}"] == "pending (draft)"
    assert macros[r"\preregvalue{demo/pilot}{H1}{score: base}"] == "0.585 (retrospective preview)"
    assert r"\preregvalue{demo}{H1}{score: base}" not in macros
    statement = read(lab, "statement.txt")
    assert "is not preregistered" in statement and "was frozen" not in statement
    assert typeset(lab, EVERYTHING + r"\input{out/verdicts.pilot}\input{out/checks.pilot}")[0]


def test_a_replication_and_a_withdrawn_entry_stay_in_view(lab):
    lab.edit(
        "hypotheses.yaml",
        "    outputs:",
        "    sets: {again: {standing: replication, seeds: [4, 5, 6]}}\n    outputs:",
    )
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    lab.fill("again", levels={"new": 0.5})
    plan, rules = lab.root / "hypotheses.yaml", lab.root / "prereg/test_demo.py"
    plan.write_text(plan.read_text().partition("      H2:")[0])
    rules.write_text(rules.read_text().partition('@pytest.mark.prereg("demo", "H2")')[0])
    lab.prereg("amend", "demo", "--reason", "dull", status=0)
    export(lab)
    for name in ("verdicts.tex", "statement.txt"):
        assert "partial" in read(lab, name) and "withdrawn after results" in read(lab, name).lower()
    [row] = (line for line in read(lab, "verdicts.tex").splitlines() if "H1 &" in line)
    assert "pass" in row and "again: partial" in row
    assert typeset(lab, r"\preregverdict{demo}{H2}, \preregverdict{demo/again}{H1}")[0].startswith(
        "withdrawn after results, partial"
    )


def test_the_registration_is_the_reports_and_no_extra_is_needed(finished):
    finished.prereg("report", "demo", "--out", "out", status=0)
    registration = read(finished, "registration.md")
    without = "import sys; sys.modules.update(dict.fromkeys(['matplotlib', 'pandas', 'IPython']))"
    command = f"{without}; from pytest_prereg.cli import main; main()"
    done = finished.python("-c", command, "export", "demo", "--out", "out")
    assert done.status == 0, done.output
    assert read(finished, "registration.md") == registration


def test_no_file_of_the_users_is_lost_and_old_ones_go(finished):
    finished.write("out/macros.tex", "mine")
    assert "out/macros.tex, which no export wrote" in export(finished, status=10).text
    assert read(finished, "macros.tex") == "mine"
    (finished.root / "out/macros.tex").rename(finished.root / "out/mine.tex")
    export(finished)
    finished.append("out/statement.tex", "And more.")
    assert "statement.tex was edited" in export(finished, "--check", status=1).text
    export(finished, status=10)
    (finished.root / "out/statement.tex").unlink()
    finished.prereg("retract", "demo", "--only", "base", "new", "other", "--reason", "a bug", status=0)
    assert "runs.csv is no longer part" in export(finished, "--check", status=1).text
    export(finished)
    assert not list(finished.root.glob("out/rows.*")) and read(finished, "mine.tex") == "mine"
    assert (
        "would lie in the record"
        in finished.prereg("export", "demo", "--out", "prereg/ledger/x", status=10).text
    )
    finished.edit("out/export.json", '"demo"', '"another"')
    assert "holds the export of another" in export(finished, status=10).text


def test_the_manuals_examples_work(finished):
    page = (Path(__file__).parents[2] / "docs/how-to/paper.md").read_text("utf-8")
    paper, _, formats, mark, script = re.findall(r"```(?:latex|python)\n(.*?)```", page, re.DOTALL)
    paper = paper.replace(r"\end{document}", formats + r"\end{document}")
    finished.prereg("export", "demo", "--out", "demo", status=0)
    text, log = compiled(finished, paper.replace(r"\begin{document}", mark + r"\begin{document}"))
    assert text and "H1 is a pass. The base arm scores 0.52 (95% interval [0.4952, 0.5448], n = 3)" in text, (
        log
    )
    assert "52.0%" in text and "+20" in text
    finished.write("script.py", script)
    assert "base 0.52 new 0.72" in finished.python("script.py").text
