"""The page, as Chromium shows it."""

import pytest

from pytest_prereg.display.verdict_table import firmness_text


@pytest.fixture
def page(eventful, visit):
    return visit(eventful.out / "report.html")


def rows(table):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.replace(/\\s+/g, ' ').trim()))"
    return table.locator("tbody tr").evaluate_all(cells)


def section(page, heading):
    """The text from a heading to the next of its rank."""
    text, level = page.locator("main").inner_text(), page.locator("h3").all_inner_texts()
    following = level[level.index(heading) + 1 :]
    rest = text.split(f"\n{heading}\n")[1]
    return " ".join((rest.split(f"\n{following[0]}\n")[0] if following else rest).split())


@pytest.mark.parametrize("width", [360, 1100])
def test_it_loads_nothing_logs_nothing_and_fits_the_screen(eventful, visit, width):
    page = visit(eventful.out / "report.html", width)
    assert page.trouble == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    images = page.locator("img").evaluate_all("all => all.map(img => [img.alt, img.naturalWidth, img.width])")
    assert len(images) == 8
    assert all(alt and natural >= 1.7 * drawn > 500 for alt, natural, drawn in images)
    targets = page.locator("a").evaluate_all("all => all.map(a => a.getAttribute('href'))")
    assert targets and all(page.locator(f'[id="{target[1:]}"]').count() == 1 for target in targets)


def test_the_findings_come_first_with_standing_and_firmness(page, eventful, awkward):
    recorded = firmness_text(eventful.score().judgements["P1"].firmness)  # it rests on one seed
    assert page.locator("h2").first.inner_text() == "Findings"
    table = page.locator("table").first
    assert rows(table) == [
        ["H1 The new arm is better.", "✓ pass", "confirmatory", "firm 1.00"],
        [f"{awkward['entry']} Claim {awkward['text']}", "✗ fail", "confirmatory", "firm 1.00"],
        ["D1 We keep the base.", "✗ decided: drop (not as expected)", "confirmatory", "firm 1.00"],
        [
            "H2 The base arm is good.",
            "✓ pass under the original rule: fail",
            "changed after results",
            "firm 1.00",
        ],
        ["E1 The best new run is good.", "✓ pass", "exploratory", "firm 1.00"],
        ["P1 Some cost is infinite.", "✓ pass", "post-hoc", recorded],
    ]
    assert table.locator(".good").count() == 1  # of four passes, only H1 confirms


def test_text_from_the_plan_and_the_runs_stays_text(page, awkward):
    text = " ".join(page.locator("main").inner_text().split())
    for lead in ("Title", "About", "Claim", "Crash", "Retraction", "Amendment", "Diverged"):
        assert f"{lead} {awkward['text']}" in text
    assert "``` </pre><script>console.error(2)</script>" in text
    assert page.title() == f"Report: Title {awkward['text']}</title>"
    assert page.locator("script, b, i, img:not([src^='data:image/png'])").count() == 0
    alts = page.locator("img").evaluate_all("all => all.map(img => img.alt)")
    assert f'Loss of "{awkward["arm"]}"' in alts
    assert any(alt.startswith(f"{awkward['text']} is 0.42 > 0.9: does not hold") for alt in alts)


def test_the_parts_are_kept_apart(page):
    parts = {
        "Confirmatory entries": "The new arm is better",
        "Entries changed after results": "The base arm is good",
    }
    parts |= {"Exploratory entries": "The best new run is good", "Post hoc entries": "Some cost is infinite"}
    for heading, own in parts.items():
        assert [claim for claim in parts.values() if claim in section(page, heading)] == [own]


def test_an_entry_has_its_params_each_seed_and_its_rule_with_the_helper(page):
    text = section(page, "Confirmatory entries")
    assert "Expected, as frozen. The new arm is better. Params: min_gain = 0.1" in text
    assert "score: new - base 0.2 ≥ 0.1 0.01826 yes" in text  # 2·√(0.0005/3)·√(1/4 + 1/4)
    assert all(f"score: new - base new {seed} 0.7{seed}" in text for seed in (1, 2, 3, 4))
    rule = page.locator("details", has_text="The rule of H1").inner_text()
    assert "def test_new_is_better" in rule and "def gain" in rule and "test_base_is_good" not in rule


def test_a_changed_entry_shows_what_it_was(page):
    text = section(page, "Entries changed after results")
    assert "Expected, changed after results." in text
    assert "Params: floor = 0.3" in text and "Params: floor = 0.9" in text
    assert "score: base 0.525 > 0.9 0.01291 no" in text


def test_the_history_is_disclosed(page):
    amendments = section(page, "Amendments")
    assert "after 14 registered runs" in amendments and "hypotheses.H2.params.floor: 0.9 -> 0.3" in amendments
    fates = {row[0]: row[-1] for row in rows(page.locator("table", has_text="What happened"))}
    crashed, retracted, excluded = (
        fates.pop(run) for run in ("new seed 1", "base seed 1", max(fates, key=len))
    )
    assert crashed.startswith("failed: RuntimeError: Crash") and "made again as" in crashed
    assert retracted.startswith("retracted on") and "made again as" in retracted
    assert excluded.startswith("excluded by the rule diverged, with score 9") and not fates


def test_digests_and_versions_are_those_on_record(page, eventful):
    study, text = eventful.score().study, section(page, "Digests, versions and devices")
    runs = [run for run_set in study.sets.values() for run in run_set.attempts]
    wanted = [study.ledger.current.body["digest"], *study.ledger.events, *(run.id for run in runs)]
    wanted += [
        runs[0].manifest["plan"],
        f"python {runs[0].manifest['versions']['python']}",
        "Git order checked",
    ]
    assert [fact for fact in wanted if fact not in text] == []


def test_the_run_sets_stand_side_by_side(page):
    table = {row[0]: row[1:] for row in rows(page.locator("table", has_text="Size"))}
    assert table["Standing"] == ["confirmatory", "retrospective"]
    assert table["H1 hypothesis"] == table["P1 post-hoc"] == ["✓ pass", "✗ fail"]
    assert "pilot has no runs of" in section(page, "The run sets side by side")
