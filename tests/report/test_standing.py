"""Whatever keeps an entry from confirming shows wherever its verdict does."""

import hashlib
import html
import re
import shutil
import sys

import pytest

from pytest_prereg import start_run
from pytest_prereg.project.timestamps import token_of
from pytest_prereg.report.document import Section
from pytest_prereg.report.entries import PARTS

REPLICATION = "    sets:\n      again: {standing: replication, seeds: [4, 5, 6]}\n    outputs:"


def words(section, shown):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", shown(section)[0])).split())


def amend(lab):
    lab.prereg("amend", "demo", "--reason", "Why not.", status=0)


def rerun(lab):
    lab.fill(levels={"other": 0.1})
    lab.prereg("retract", "demo", "--only", "other", "--reason", "Unlucky.", status=0)
    lab.fill()


def mix_the_code(lab):
    bug = '    assert (run.arm, run.seed) != ("other", 3)\n'
    lab.edit("experiments/demo.py", "    return", f"{bug}    return")
    lab.prereg("run", "demo")
    lab.edit("experiments/demo.py", bug, "")
    amend(lab)
    lab.prereg("run", "demo", status=0)


def exclude_too_many(lab):
    for seed, score in {1: 0.4, 2: 9, 3: 9}.items():
        with start_run("demo", "other", seed=seed, root=lab.root) as run:
            run.log(score=score)
    lab.fill()


def move_the_bound(lab):
    lab.fill(levels={"other": 0.2})
    lab.edit("hypotheses.yaml", "floor: 0.35", "floor: 0.15")
    amend(lab)


@pytest.fixture(scope="module")
def template(new_lab, tmp_path_factory):
    lab = new_lab(tmp_path_factory.mktemp("planned") / "project")
    exclusion = "    exclusions:\n      wild: {column: score, above: 5, reason: Wild.}\n"
    lab.edit("hypotheses.yaml", "    outputs:", exclusion + REPLICATION)
    lab.prereg("freeze", "demo", status=0)
    return lab


@pytest.fixture
def planned(template, tmp_path):
    """A frozen study with a replication, and with a rule that excludes runs."""
    return template.at(shutil.copytree(template.root, tmp_path / "project"))


@pytest.mark.parametrize(
    ("history", "label"),
    [
        (rerun, "rerun after results"),
        (mix_the_code, "mixed code"),
        (exclude_too_many, "too many excluded"),
        (move_the_bound, "changed after results"),
    ],
)
def test_a_label_and_its_remarks_go_with_the_verdict(planned, opened, shown, history, label):
    history(planned)
    score = planned.score()
    standing = score.judgements["H2"].standing
    assert str(score.judgements["H2"].outcome) == "pass" and standing.labels == [label] and standing.remarks
    report, of_the_replication = opened(planned.root), opened(planned.root, runs="again")
    study = report["demo"]
    sections = [report.findings(), study.entries("changed"), of_the_replication.findings()]
    sections.append(Section(*(of_the_replication["demo"].entries(part).blocks for part in PARTS)))
    for text in (*(words(section, shown) for section in sections), report.texts()["verdicts.md"]):
        assert all(fact in text for fact in (label, *standing.remarks))
    assert f"“ {label} ” means" in words(report.findings(), shown)
    assert f"H2 (hypothesis, {label})" in of_the_replication.texts()["registration.md"]
    assert "The other arm" not in words(study.entries("confirmatory"), shown)
    green = sum(map(score.confirms, score.judgements.values()))
    assert [shown(section)[0].count('good">✓') for section in sections] == [green, 0, 0, green]


def test_changed_code_is_named_by_file_and_by_batch(planned, opened, shown, assert_whole):
    planned.commit()
    mix_the_code(planned)
    text = words(opened(planned.root)["demo"].provenance(), shown)
    runs = planned.score().run_set.runs
    old, new = (runs["other", seed, ()].manifest["code"]["experiments/demo.py"] for seed in (1, 3))
    assert "It accepts, in confirmatory, runs whose code differs in these files: experiments/demo.py" in text
    assert f"experiments/demo.py {old} 1" in text and f"experiments/demo.py {new} 2" in text
    assert "batch 2, of other," in text
    planned.prereg("report", "--out", "out", status=0)
    assert_whole(planned.root / "out/report.html", 390)


def test_a_replication_that_is_pending_is_in_the_findings(planned, opened):
    planned.fill()
    assert opened(planned.root).texts()["verdicts.md"].count("again: pending") == 2


def test_a_withdrawn_replication_keeps_its_verdicts(planned, opened):
    planned.fill()
    planned.fill("again", levels={"other": 0.1})
    planned.edit("hypotheses.yaml", REPLICATION, "    outputs:")
    amend(planned)
    text = opened(planned.root).texts()["verdicts.md"]
    assert "the registered set again was withdrawn after results. It gave: H1 pass; H2 fail" in text


def test_a_retired_study_keeps_its_line(finished):
    finished.prereg("retire", "demo", "--reason", "Enough.", status=0)
    finished.prereg("report", "--out", "out", status=0)
    for name in ("report.html", "verdicts.md"):
        text = (finished.root / "out" / name).read_text(encoding="utf-8")
        assert re.search(r"demo was retired on .*H1 pass; H2 pass.*Enough\.", text)


def test_a_lost_run_is_listed(finished, opened, shown):
    run = finished.score().run_set.runs["other", 2, ()]
    (finished.root / run.path / "run.json").write_text("{}")
    finished.prereg("retract", "demo", "--lost", "--reason", "The disk failed.", status=0)
    text = words(opened(finished.root)["demo"].provenance(), shown)
    assert re.search(f"{run.id} lost, and retracted on [-0-9]+: The disk failed", text)


def test_the_harness_finds_what_an_amendment_touches_whatever_its_reason_says(finished, opened, shown):
    finished.edit("hypotheses.yaml", "    runner:", "    title: A title\n    runner:")
    amend(finished)
    finished.edit("prereg/helpers.py", '"new", "base"', '"new", "other"')
    finished.prereg("amend", "demo", "--reason", "No rule changed.", status=0)
    _, harmless, harmful = words(opened(finished.root)["demo"].provenance(), shown).split(
        "The author's reason."
    )
    assert "What the harness finds. It changes no entry's" in harmless
    assert harmful.startswith(" No rule changed. What the harness finds. It changes H1 ")


def test_the_design_has_the_grid_the_shared_seeds_the_code_and_each_allowance(lab, opened, shown):
    lab.edit("hypotheses.yaml", "other: {seeds: [1, 2, 3], ", "other: {")
    keys = """\
    seeds: [7, 8]
    grid: {data: [iris, wine]}
    code: ["models/**"]
    exclusions:
      wild: {column: score, above: 5, at_most: 0.25, reason: Wild.}
      lost: {diverged: true, at_most: 2, reason: Lost.}
    outputs:"""
    lab.edit("hypotheses.yaml", "    outputs:", keys)
    lab.write("models/net.py", "")
    text = words(opened(lab.root)["demo"].design(), shown)
    facts = [
        "base 6 1, 2, 3",
        "other 4 7, 8",
        "data : iris , wine",
        "models/**",
        "25% of an arm",
        "2 runs of an arm",
    ]
    assert [fact for fact in facts if fact not in text] == []


def test_the_timeline_has_each_token_and_says_what_it_proves(lab, authority, opened, shown):
    lab.write("hypotheses.yaml", (lab.root / "hypotheses.yaml").read_text().replace("[1, 2, 3]", "{draw: 2}"))
    lab.edit("hypotheses.yaml", "    runner:", f"    timestamp: {authority.url}\n    runner:")
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    report, study = opened(lab.root), lab.score().study
    text = words(report["demo"].provenance(), shown)
    assert f"timestamp token: {token_of(study.ledger.current).time:%Y-%m-%d %H:%M:%S} UTC" in text
    assert "prereg verify --roots roots.pem" in text
    for place in (text, report.texts()["verdicts.md"], report.texts()["registration.md"]):
        assert "the seeds of 6 runs in confirmatory derive from the token" in place
        assert "came with the project and proves nothing by itself" in place
    assert "{}, {}".format(*study.run_set().units["new"]) in words(report["demo"].design(), shown)


def test_a_command_is_shown_with_its_inputs_and_artifacts(lab, opened, shown):
    command = f"command: [{sys.executable!r}, train.py, '{{out}}']"
    keys = f"{command}\n    inputs: [data.txt]\n    artifacts: [model.pt]"
    lab.edit("hypotheses.yaml", "runner: experiments.demo:run", keys)
    lab.edit("hypotheses.yaml", "{values: [score]}", "{from: out.csv, values: [score]}")
    script = "import os, sys; os.chdir(sys.argv[1]); open('model.pt', 'w')\n"
    lab.write("train.py", script + "open('out.csv', 'w').write('score\\n1')\n")
    lab.write("data.txt", "old")
    lab.prereg("freeze", "demo", status=0)
    lab.write("data.txt", "new")
    amend(lab)
    lab.commit()
    lab.prereg("run", "demo", "--only", "new", status=0)
    study = opened(lab.root)["demo"]
    design, origins = words(study.design(), shown), words(study.provenance(), shown)
    assert all(fact in design for fact in ("train.py '{out}'", "data.txt", "model.pt", 'from = "out.csv"'))
    old, new = (version.body["inputs"]["data.txt"] for version in lab.score().study.ledger.versions)
    assert f"the input data.txt {old} {new}" in origins
    assert origins.count(f"model.pt {hashlib.sha256(b'').hexdigest()}") == 3
    assert f"{lab.git('rev-parse', 'HEAD').strip()}, with nothing uncommitted" in origins


def test_a_rehearsal_is_never_shown_as_confirmatory(lab):
    lab.edit("hypotheses.yaml", "    outputs:", "    rehearsal: {seeds: [8, 9]}\n    outputs:")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", "--rehearse", status=0)
    lab.prereg("report", "--runs", "rehearsal", "--out", "out", status=0)
    page = (lab.root / "out/report.html").read_text(encoding="utf-8")
    assert 'plain">✓' in page and 'good">✓' not in page and "Confirmatory entries" not in page
    assert "No run is on record." in (lab.root / "out/registration.md").read_text(encoding="utf-8")
