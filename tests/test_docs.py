"""The manual's examples work, and the README is true. `make docs` checks the manual's own links."""

import re
from pathlib import Path

from pytest_prereg import Project
from pytest_prereg.display.checks import firmness_text
from pytest_prereg.scoring.verdicts import score
from pytest_prereg.scoring.view import view_of

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")
TRAIN = """
def train(seed, steps, rate, method):
    return [(1.0 if method == "sgd" else 0.8) * (1 + seed % 7 / 1000)] * min(steps, 3)
"""
S1 = "      S1: {kind: decision, claim: c, options: [sgd, adam], params: {%s}}\n"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_examples_of_plan_rules_and_running_make_one_study(lab):
    runner, _, loop, _ = blocks("how-to/running.md", "python")
    criterion, _, decision = blocks("reference/rules.md", "python")
    lab.write(
        "hypotheses.yaml", blocks("reference/plan.md", "yaml")[0] + S1 % "candidates: [adam], expected: sgd"
    )
    lab.write("prereg/test_optimisers.py", criterion + decision)
    lab.write("experiments/optimisers/runner.py", runner + TRAIN)
    lab.write("loop.py", TRAIN + loop)
    lab.prereg("run", "optimisers", "--rehearse", status=0)
    lab.prereg("freeze", "optimisers", status=0)
    assert lab.python("loop.py").status == 0
    lab.prereg("run", "optimisers", "--as", "again", status=0)
    outcomes = {name: str(v.outcome) for name, v in lab.score(study="optimisers").judgements.items()}
    assert outcomes == {"H1": "pass", "S1": "decided: adam"}


def test_the_readmes_links_lead_somewhere():
    links = re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", README)
    assert links
    for path, anchor in links:
        assert (ROOT / path).exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", (ROOT / path).read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_harness_imports_nothing_of_the_studies():
    from pytest_prereg.storage.syntax import imports, parse

    files = list(ROOT.glob("src/**/*.py"))
    found = {
        name.partition(".")[0]
        for f in files
        for name, level, _ in imports(parse(f.read_text(), ""))
        if not level
    }
    assert "numpy" in found
    assert not found & {"experiments", "prereg", "benchmarks", "torch", "transformers", "pandas"}


def test_the_readmes_verdicts_are_those_of_the_studies():
    rows = re.findall(r"^\| (\w*) ?\| ([A-Z]\d+) \| .* \| (.*) \| (.*) \| (.*) \|$", README, re.MULTILINE)
    studies, name, shown = Project(ROOT).studies, None, set()
    views = {name: view_of(score(study)) for name, study in studies.items()}
    for study, entry, *cells in rows:
        name = study or name
        found = views[name].entry(entry)
        assert cells == [str(found.verdict), found.false_pass_text, firmness_text(found.firmness)]
        shown.add((name, entry))
    for name, study in studies.items():
        assert {(name, entry) for entry, spec in study.plan.hypotheses.items() if spec.confirms} <= shown
