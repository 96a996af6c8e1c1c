"""The report of this repository's studies, with their exhibits."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from experiments.anchoring import figures as anchoring
from experiments.synergy import figures as synergy
from pytest_prereg import Project
from pytest_prereg.report import Sheet, canvas, html
from pytest_prereg.report.exhibits import draw
from pytest_prereg.scoring.verdicts import score
from pytest_prereg.scoring.view import view_of

ROOT = Path(__file__).parents[2]
WITHOUT_TORCH = "raise ImportError('a report needs no torch')"


@pytest.fixture(scope="module")
def project():
    return Project(ROOT)


@pytest.fixture(scope="module")
def scored_on(project):
    return cache(lambda study, run_set=None: score(project.study(study), run_set))


@pytest.fixture(scope="module")
def page(built, visit):
    return visit(built, unfolded=False)


def drawn(scored, exhibit):
    sheet = Sheet(scored)
    with canvas.styled():
        exhibit.draw(sheet)
    return [panel for panel, _ in sheet._panels]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    (folder / "torch.py").write_text(WITHOUT_TORCH)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
    command = [sys.executable, "-m", "pytest_prereg", "report", "--out", folder / "out"]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
    return folder / "out/report.html"


def test_the_studies_make_one_page_without_torch(project, scored_on, page):
    for name in project.studies:
        for index, verdict in enumerate(scored_on(name).judgements.values(), 1):
            assert str(verdict.verdict) in page.locator(f'[id="{name}.entry.{index}"]').inner_text()
    assert page.locator('[id*=".exhibit."]').count() == 14
    alts = page.locator("img, svg.plot").evaluate_all("all => all.map(image => image.alt || image.ariaLabel)")
    assert len(alts) > 70 and min(map(len, alts)) > 25 and not any("nan" in alt.split() for alt in alts)


@pytest.mark.parametrize("medium", [390, 1280, "A4"])
def test_nothing_overflows_and_nothing_is_missing(built, assert_whole, medium):
    assert_whole(built, medium)


def test_what_decides_a_verdict_is_in_plain_view(page):
    assert "seed 703" in page.locator("svg.plot").first.text_content()
    row = page.locator("tr", has_text="H2 The anchor").inner_text()
    assert "weak pass" in row and "new-seeds: fail" in row
    entry = page.locator("main").inner_text().split("\nExploratory entries\n")[1].split("The rule of E2")[0]
    assert "anchor-hinge / every-position / repulsion came closest" in entry


@pytest.mark.parametrize(("width", "screens"), [(1280, 2 * 800), (390, 3 * 844)])
def test_all_verdicts_fit_the_first_screens_each_with_its_plot(page, width, screens):
    page.set_viewport_size({"width": width, "height": 800})
    rows = page.locator(".verdicts tbody tr")
    last = rows.last.bounding_box()
    assert rows.count() == rows.locator(".spark").count() == 18 and last["y"] + last["height"] < screens


def test_no_two_tables_share_the_name_of_a_download(page):
    links = page.locator("a[download]").evaluate_all("all => all.map(a => [a.download, a.href])")
    assert len(links) > 100 and len({name for name, _ in links}) == len(set(map(tuple, links)))


def test_the_net_drop_that_is_drawn_is_the_one_that_the_rule_judged(scored_on):
    scored = scored_on("anchoring", "reference")
    trace = scored.judgements["E2"].outcome.results[0].trace
    checks = {check.label: check.value for check in trace.checks}
    axes = drawn(scored, anchoring.doses)[0].axes[1]
    target, other, *_, null, grades, selective = axes.lines
    cell = "anchor-whole / every-position / projection"
    assert target.get_ydata() / null.get_ydata()[0] == pytest.approx(
        trace.notes[f"{cell}: share of the way to the null"]
    )
    assert max(other.get_ydata()) == pytest.approx(checks[f"{cell}: worst other op"])
    assert (grades.get_ydata()[0] / null.get_ydata()[0], selective.get_ydata()[0]) == (0.5, 0.02)


def test_all_thirty_cells_are_drawn(scored_on):
    panels = drawn(scored_on("anchoring", "reference"), anchoring.cells)
    spill = [line for panel in panels for line in panel.axes[2].lines if line.get_marker() in "ox"]
    assert sum(len(line.get_xdata()) for line in spill) == 30
    assert all(
        (line.get_xdata() <= 0.02).all() == (line.get_marker() == "o")
        for line in spill
        if len(line.get_xdata())
    )


def test_the_imported_runs_say_which_tables_they_lack(scored_on):
    exhibits = draw(view_of(scored_on("anchoring", "reference")), ())
    page = html.fragment([block for one in exhibits.values() for block in one.blocks])
    assert page.count("Not drawn") == 3
    assert all(
        f"reference has no table &#x27;{t}&#x27;" in page for t in ("evidence", "plausibility", "answers")
    )


def test_each_infinite_h_s_stands_in_its_column(scored_on):
    scored = scored_on("synergy")
    axes = next(
        a for panel in drawn(scored, synergy.metrics) for a in panel.axes if a.get_title("left") == "H_s"
    )
    assert axes.get_xticklabels()[-1].get_text() == "+inf"
    finite = [int((line.get_xdata() < axes.get_xticks()[-1]).sum()) for line in axes.lines[:2]]
    counts = [result.trace.checks[0] for result in scored.judgements["I4"].outcome.results]
    assert finite == [check.value + check.bound for check in counts]


def test_the_ancovas_lines_lie_apart_by_the_effect_that_was_tested(scored_on):
    scored = scored_on("synergy")
    for panel, result in zip(
        drawn(scored, synergy.ancova), scored.judgements["I1"].outcome.results, strict=True
    ):
        _, idioms, _, literals = panel.axes[0].lines
        assert np.subtract(idioms.get_ydata(), literals.get_ydata()) == pytest.approx(
            result.trace.checks[0].value
        )
