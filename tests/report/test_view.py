"""Every output lays out the same view of an entry."""

import csv
import html
import io
import json
import re

import numpy as np
import pytest
from scipy.stats import ttest_1samp

from pytest_prereg.display.checks import deciding_text
from pytest_prereg.exporting.tables import verdicts_tex
from pytest_prereg.report import plots
from pytest_prereg.scoring.verdicts import further_scores
from pytest_prereg.scoring.view import pooled, view_of

SETS = """\
    sets:
      again: {standing: replication, seeds: [4, 5, 6], arms: {base: {}, other: {}}}
    outputs:"""


def view(lab):
    first = lab.score()
    return view_of(first, further_scores(first))


def letters(text):
    """What is left of a text under any format's escapes and line breaks."""
    return re.sub("[^a-z0-9]", "", re.sub(r"\\[a-z]+(0pt)?", "", text).lower())


@pytest.fixture(scope="module")
def history(new_lab, tmp_path_factory):
    """H1 was recorded, made again and amended. H2 is a weak pass, and its replication an unrecorded miss."""
    lab = new_lab(tmp_path_factory.mktemp("history") / "project")
    lab.edit("hypotheses.yaml", "    outputs:", SETS)
    lab.edit("hypotheses.yaml", "floor: 0.35", "floor: 0.41")
    lab.prereg("freeze", "demo", status=0)
    lab.fill(levels={"new": 0.5})
    lab.prereg("record", "demo", status=0)
    lab.prereg("retract", "demo", "--only", "new", "--reason", "A bug.", status=0)
    lab.fill()
    lab.fill("again", levels={"other": 0.1})
    lab.edit("hypotheses.yaml", "min_gain: 0.1", "min_gain: 0.15")
    lab.prereg("amend", "demo", "--reason", "Stricter.", status=0)
    return lab


def test_every_output_carries_every_caveat(history, tmp_path):
    history.prereg("report", "--out", tmp_path / "report", status=0)
    history.prereg("export", "demo", "--out", tmp_path / "export", status=0)
    done = history.pytest()

    def read(name):
        return (tmp_path / name).read_text(encoding="utf-8-sig")

    def first_table(markup):
        return html.unescape(re.sub("<[^>]*>", "", markup.partition("</table>")[0]))

    cells = json.loads(read("report/report.ipynb"))["cells"]
    outputs = {
        "terminal": done.output,
        "summary": history.prereg("summary", status=0).output,
        "Markdown": read("report/verdicts.md"),
        "HTML": first_table(read("report/report.html")),
        "notebook": first_table(cells[2]["outputs"][0]["data"]["text/html"]),
        "LaTeX": read("export/verdicts.tex"),
        "CSV": read("export/verdicts.csv"),
    }
    first, second = view(history).entries
    assert len(first.caveats) >= 3 and len(second.caveats) == 1
    assert (str(second.verdict), second.replications_text) == ("weak pass", "again: fail")
    for entry in (first, second):
        for fact in (str(entry.verdict), entry.standing, entry.replications_text, *entry.caveats):
            assert [name for name, text in outputs.items() if letters(fact) not in letters(text)] == [], fact
        found = done.entry(entry.name)
        assert (found["remarks"], found["clear"]) == (entry.caveats, entry.verdict.clear)
    assert done.entry("H2")["replications"]["again"]["verdict"] == "fail"

    low, high = ttest_1samp([0.41, 0.42, 0.43], 0).confidence_interval()
    [row] = (
        row
        for row in csv.DictReader(io.StringIO(outputs.pop("CSV")))
        if "0.41" in row.values() and row["set"] == "confirmatory"
    )
    numbers = [float(row[column]) for column in ("estimate", "low", "high", "bound", "n")]
    assert numbers == pytest.approx([0.42, low, high, 0.41, 3])
    for name, text in outputs.items():
        assert all(number in text for number in ("0.42", f"{low:.4g}", f"{high:.4g}", "0.41")), name


@pytest.mark.parametrize(
    ("claim", "between"),
    [
        ("base.between(0.3, 0.6)", (0.3, 0.6)),
        ("base.between(0.45, 0.9)", (0.45, 0.9)),
        ("base.between(0.6, 0.9)", (0.6, 0.9)),
        ("base.above(0.6) or base.below(0.9)", None),
        ("base.above(0.3) and runs.mean('score', 'new').below(0.9)", None),
    ],
)
def test_a_verdict_shows_both_bounds_of_between(lab, claim, between):
    rule = f"def test_range(runs):\n    base = runs.mean('score', 'base')\n    assert {claim}\n"
    marks = "@pytest.mark.prereg('demo', 'H1')\n"
    lab.write("prereg/test_demo.py", f"import pytest\n{marks}{rule}")
    plan = (lab.root / "hypotheses.yaml").read_text().partition("    hypotheses:")[0]
    lab.write("hypotheses.yaml", plan + "    hypotheses: {H1: {kind: hypothesis, claim: It is in range.}}\n")
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    found = view(lab)
    assert found.entry("H1").between == between
    if between:
        words = "wholly between {} and {}".format(*between)
        assert deciding_text(found.entry("H1")).endswith(words)
        assert letters(words) in letters(verdicts_tex(found))
        [plot] = plots.of_entries(found)
        assert plot.facts[0][0][2].holds == between


def test_only_a_clear_pass_confirms_and_only_strict_minds_a_weak_one(lab):
    lab.edit("hypotheses.yaml", "floor: 0.35", "floor: 0.41")
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    done = lab.pytest()
    assert (done.status, done.verdicts()) == (0, {"H1": "pass", "H2": "pass"})
    assert [(done.entry(name)["clear"], done.entry(name)["confirms"]) for name in ("H1", "H2")] == [
        (True, True),
        (False, False),
    ]
    assert lab.score().status(strict=True) == 1


@pytest.mark.parametrize(("level", "tone", "strict"), [(0.4, "good", 0), (0.1, "plain", 1)])
def test_a_replication_of_some_arms_bears_on_the_entries_that_it_covers(lab, level, tone, strict):
    lab.edit("hypotheses.yaml", "    outputs:", SETS)
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    lab.fill("again", levels={"other": level})
    first, second = view(lab).entries
    assert (first.replications_text, first.caveats, first.tone) == ("not replicated", [], "good")
    assert (second.confirms, second.tone) == (True, tone)
    done = lab.pytest("--prereg-strict")
    assert (done.status, done.text.count("not replicated")) == (strict, 1)


def test_a_replication_that_is_cut_down_after_a_miss_still_fails_strict(lab):
    lab.edit("hypotheses.yaml", "    outputs:", SETS.replace("other: {}", "other: {}, new: {}"))
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    lab.fill("again", levels={"new": 0.1})
    lab.prereg("retract", "demo", "--runs", "again", "--only", "new", "--reason", "Odd.", status=0)
    lab.edit("hypotheses.yaml", ", new: {}", "")
    lab.prereg("amend", "demo", "--reason", "Fewer arms.", status=0)
    assert lab.pytest("--prereg-strict").status == 1
    assert any("partial" in caveat for caveat in view(lab).entry("H1").caveats)


def test_the_pooled_estimate_is_that_of_all_the_runs_and_one_click_away(history, visit, tmp_path):
    shown = view(history)
    [result] = pooled(shown.score, shown.entry("H2")).results
    values = [0.41, 0.42, 0.43, 0.14, 0.15, 0.16]
    estimate = result.trace.checks[0].estimate
    assert estimate.figure.value == pytest.approx(np.mean(values))
    assert estimate.ends == pytest.approx(ttest_1samp(values, 0).confidence_interval())
    assert pooled(shown.score, shown.entry("H1")) is None

    history.prereg("report", "--out", tmp_path, status=0)
    page = visit(tmp_path / "report.html", unfolded=False)
    page.get_by_role("link", name="again: fail").click()
    table = page.locator("table", has_text="pooled runs")
    assert 0 < table.bounding_box()["y"] < 800
    values = [cell.split()[0] for cell in table.locator("td").all_inner_texts()[1:]]
    assert values == ["0.42", "0.15", "0.285"]
