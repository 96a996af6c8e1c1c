"""The page, as Chromium shows it."""

import csv
import io
import shlex

import pytest

from pytest_prereg.display.checks import firmness_text


@pytest.fixture(scope="module")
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


@pytest.mark.parametrize("medium", [360, 390, 810, 1280, "A4", "Letter"])
def test_nothing_overflows_and_nothing_is_missing(eventful, assert_whole, medium):
    assert_whole(eventful.out / "report.html", medium)


def test_each_image_has_its_words_and_each_link_its_target(page):
    images = page.locator("img").evaluate_all("all => all.map(img => [img.alt, img.naturalWidth, img.width])")
    assert len(images) == 1 and all(alt and natural == 372 < drawn for alt, natural, drawn in images)
    assert page.locator("svg[aria-label]").count() == 7
    targets = page.locator("a:not([download])").evaluate_all("all => all.map(a => a.getAttribute('href'))")
    assert targets and all(page.locator(f'[id="{target[1:]}"]').count() == 1 for target in targets)


def test_the_way_back_up_is_in_view_at_the_end_of_the_page(page):
    page.locator("h4").last.scroll_into_view_if_needed()
    link = page.locator("nav a").first
    assert page.evaluate("scrollY") > 3000 and 0 <= link.bounding_box()["y"] < 20
    link.click()
    assert page.evaluate("scrollY") == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_both_themes_can_be_read(page, scheme):
    def luminance(selector, part):
        colour = page.locator(selector).first.evaluate(f"element => getComputedStyle(element).{part}")
        red, green, blue = (((int(n) / 255 + 0.055) / 1.055) ** 2.4 for n in colour[4:-1].split(","))
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    page.emulate_media(color_scheme=scheme)
    paper = luminance("body", "backgroundColor")
    assert (paper < 0.1) == (scheme == "dark")
    for selector in ("td", "td a", "td .good", "td .bad", "svg text", "pre .gi"):
        ink = luminance(selector, "color")
        assert max(ink / paper, paper / ink) >= 4.5, selector  # WCAG's least contrast for text


def test_the_verdicts_open_the_page_and_the_key_follows(eventful, visit):
    page = visit(eventful.out / "report.html", unfolded=False)
    assert page.locator("table").first.bounding_box()["y"] < 200
    assert page.locator("h2").all_inner_texts()[:3] == ["Key", "Disclosures", "Contents"]
    key = page.locator("main").inner_text().split("\nKey\n")[1].split("\nDisclosures\n")[0]
    assert all(term in key for term in ("partial", "weak", "fragile", "“changed after results”"))
    assert "Seed band" not in key  # no rule here uses one


def test_printing_gives_a_short_form_unless_everything_is_asked_for(eventful, visit, on_paper):
    def printed():
        text = on_paper(page, "A4")
        return text.count("\f"), " ".join(text.split())

    page = visit(eventful.out / "report.html", unfolded=False)
    few, short = printed()
    page.get_by_label("Print everything").check()
    many, whole = printed()
    assert 2 * few <= many
    for part in ("Contents", "The new arm is better.", "under the original rule", "Params:"):
        assert part in short
    for part in ("def test_new_is_better", "Added in commit"):
        assert part in whole and part not in short


def download(page, name):
    with page.expect_download() as started:
        page.locator(f'a[download^="{name}"]').first.click()
    return list(csv.reader(io.StringIO(started.value.path().read_text(encoding="utf-8-sig"))))


def test_each_table_can_be_downloaded_with_its_numbers_in_full(page, eventful):
    assert page.locator("table").count() == page.locator("a[download]").count()
    [check] = eventful.score().judgements["H1"].outcome.results[0].trace.checks
    header, row = download(page, "demo-H1-test_new_is_better-comparisons")
    assert float(row[header.index("value")]) == pytest.approx(check.value, rel=1e-9)
    header, *entries = download(page, "demo-verdicts")
    [second] = (dict(zip(header, row, strict=True)) for row in entries if "H2" in row)
    numbers = [float(second[column]) for column in ("estimate", "low", "high", "bound", "n")]
    assert numbers == pytest.approx([0.525, 0.5045, 0.5455, 0.3, 4], abs=1e-4)


def test_the_findings_come_first_with_standing_and_firmness(page, eventful, awkward):
    claim, first = awkward["text"].replace("`x`", "x"), "on the first attempts: "
    recorded = firmness_text(eventful.score().judgements["P1"].firmness)  # it rests on one seed
    table = page.locator("table").first
    assert [row[:3] for row in rows(table)[:-1]] == [
        ["P1 Some cost is infinite.", "○ weak pass", "post-hoc"],
        [f"H1 The new arm is better. {first}pass", "✓ pass", "confirmatory"],
        [
            f"H2 The base arm is good. under the original rule: fail {first}pass",
            "✓ pass",
            "changed after results",
        ],
        [f"{awkward['entry']} Claim {claim}", "✗ fail", "confirmatory"],
        [f"D1 We keep the base. {first}decided: drop", "✗ decided: drop (not as expected)", "confirmatory"],
    ]
    assert rows(table)[-1][1:3] == ["○ weak pass", "exploratory"]  # the best of four runs passes on noise
    assert rows(table)[0][4].startswith(recorded)
    assert table.locator(".good").count() == 1  # of four passes, only H1 confirms


def test_text_from_the_plan_and_the_runs_stays_text(page, awkward):
    text = " ".join(page.locator("main").inner_text().split())
    typed = awkward["text"].replace("`x`", "x")  # a name between backticks is set as code
    assert page.locator("h1 code").inner_text() == "x"
    for lead in ("Title", "About", "Claim", "Retraction", "Amendment", "Diverged"):
        assert f"{lead} {typed}" in text
    assert "``` </pre><script>console.error(2)</script>" in text
    assert page.title() == f"Report: Title {awkward['text']}</title>"
    assert page.locator("script, b, i, img:not([src^='data:image/'])").count() == 0
    alts = page.locator("img, svg.plot").evaluate_all("all => all.map(image => image.alt || image.ariaLabel)")
    assert f'Loss of "{awkward["arm"]}"' in alts
    assert any(alt.startswith(f"{awkward['text']}. 0.42 > 0.9 does not hold") for alt in alts)


def test_the_parts_are_kept_apart(page):
    parts = {
        "Confirmatory entries": "The new arm is better",
        "Entries that no longer confirm": "The base arm is good",
    }
    parts |= {"Exploratory entries": "The best new run is good", "Post hoc entries": "Some cost is infinite"}
    for heading, its_claim in parts.items():
        assert [claim for claim in parts.values() if claim in section(page, heading)] == [its_claim]


def test_an_entry_has_its_params_each_seed_and_its_rule_with_the_helper(page):
    text = section(page, "Confirmatory entries")
    assert "Expected, as frozen. The new arm is better. Params: min_gain = 0.1" in text
    assert "over 4 paired seeds ≥ 0.1 yes" in text and "seed band" not in text
    assert all(f"new seed {seed} 0.7{seed}" in text for seed in (1, 2, 3, 4))
    rule = page.locator("details", has_text="The rule of H1").inner_text()
    assert "def test_new_is_better" in rule and "def gain" in rule and "test_base_is_good" not in rule


def test_a_changed_entry_shows_what_it_was(page):
    text = section(page, "Entries that no longer confirm")
    assert "Expected, changed after results." in text
    assert "Params: floor = 0.3" in text and "Params: floor = 0.9" in text
    assert "score: base 0.525 (95%: 0.5045 to 0.5455) over 4 seeds > 0.9 no" in text


def test_the_history_is_disclosed(page):
    amendments = section(page, "Amendments")
    assert "after 14 registered runs" in amendments
    assert "It changes H2 (now changed after results)." in amendments
    assert page.locator("td del, td ins").all_inner_texts() == ["0.9", "0.3"]
    old, new = (page.locator(f"pre .{kind}").last.inner_text() for kind in ("gd", "gi"))
    assert (old[0], new[0]) == ("-", "+") and new[1:] == old[1:].replace(">", ">=")
    fates = {
        row[0]: row[-1]
        for row in rows(page.locator("table", has_text="Attempt").filter(has_text="What happened"))
    }
    crashed, retracted, excluded = (
        fates.pop(run) for run in ("new seed 1", "base seed 1", max(fates, key=len))
    )
    assert crashed.startswith("failed: crashed") and "made again as" in crashed
    assert retracted.startswith("retracted on") and "made again as" in retracted
    assert excluded.startswith("excluded by the rule diverged, with score 9") and not fates


def test_digests_and_versions_are_those_on_record(page, eventful):
    study, text = eventful.score().study, section(page, "Timeline") + section(page, "Digests")
    runs = [run for run_set in study.sets.values() for run in run_set.attempts]
    wanted = [study.ledger.current.body["digest"], *(run.id for run in runs)]
    wanted += [
        runs[0].manifest["plan"],
        f"python {runs[0].manifest['versions']['python']}",
    ]
    assert [fact for fact in wanted if fact not in text] == []


def test_the_timeline_explains_each_digest_and_its_commands_check_it(page, eventful):
    study, timeline = eventful.score().study, rows(page.locator("table", has_text="Added in commit"))
    frozen, amended = (version.body["digest"][:12] for version in study.ledger.versions)
    *_, git_log = commands = [
        shlex.split(line) for line in page.locator("pre", has_text="git log").inner_text().splitlines()[1::2]
    ]
    first, second = (line[:12] for line in eventful.git(*git_log[1:]).splitlines())
    expected = [
        ("6 runs made for the retrospective set pilot", f"{frozen} as first frozen", first),
        ("Freeze", f"{frozen} as first frozen", first),
        ("14 runs made for the confirmatory set, of which 1 failed", f"{frozen} as first frozen", second),
        ("Retraction of 1 run from confirmatory", "", second),
        ("Amendment 1", f"{amended} as of amendment 1", second),
        ("Record of", f"{amended} as of amendment 1", second),
    ]
    assert [
        (row[1][: len(what)], *row[2:]) for row, (what, *_) in zip(timeline, expected, strict=True)
    ] == expected
    assert all(event in section(page, "Timeline") for event in study.ledger.events)
    assert commands[:2] == [["prereg", "verify"], ["pytest", "prereg/"]]


def test_an_entry_has_its_verdict_and_its_figures_on_each_other_set(page):
    text = section(page, "Confirmatory entries")
    assert "pilot: ✗ fail · retrospective" in text and "pilot has no runs of" in text
    table = page.locator("table", has=page.locator("th", has_text="pilot")).first
    assert table.locator("th").all_inner_texts() == ["Figure", "confirmatory", "pilot"]
    assert [[cell.split()[0] for cell in row[1:]] for row in rows(table)] == [["0.2", "0"]]
