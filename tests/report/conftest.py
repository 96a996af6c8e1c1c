"""A study with an eventful history and awkward text, its report, and a browser to read it in."""

import json
import re
import shutil
import subprocess
import unicodedata
from collections import Counter
from contextlib import chdir, suppress

import pytest
from playwright.sync_api import sync_playwright

from pytest_prereg import start_run
from pytest_prereg.report import Report, html

AWKWARD = '<script>console.error(1)</script> `x` $\\frac{a$ | **b** [l](u) <img src=x> &amp; \'""" {0} %s'
ARM = "_$\\bad{$ <b>|`'"
ENTRY = "H'\")\\ <i>$a$|"
PLAN = {
    "title": f"Title {AWKWARD}</title>",
    "description": f"About {AWKWARD}",
    "frozen": ["prereg/test_demo.py", "prereg/helpers.py"],
    "arms": {arm: {"seeds": [1, 2, 3, 4]} for arm in ("base", "new", ARM)},
    "sets": {"pilot": {"standing": "retrospective", "seeds": [11, 12, 13], "arms": {"base": {}, "new": {}}}},
    "exclusions": {"diverged": {"column": "score", "above": 5, "reason": f"Diverged {AWKWARD}"}},
    "outputs": {
        "runs": {"values": ["score", "cost"], "infinite": ["cost"]},
        "curve": {"keys": {"step": "number"}, "values": ["loss"], "arms": [ARM]},
    },
    "hypotheses": {
        "P1": {"kind": "post-hoc", "claim": "Some cost is infinite."},
        "H1": {"kind": "hypothesis", "claim": "The new arm is better.", "params": {"min_gain": 0.1}},
        "H2": {"kind": "hypothesis", "claim": "The base arm is good.", "params": {"floor": 0.9}},
        ENTRY: {"kind": "hypothesis", "claim": f"Claim {AWKWARD}", "params": {"arm": ARM, "text": AWKWARD}},
        "D1": {"kind": "decision", "claim": "We keep the base.", "options": ["keep", "drop"]},
        "E1": {"kind": "exploratory", "claim": "The best new run is good."},
    },
}
RULES = f"""\
import pytest

from prereg.helpers import gain
from pytest_prereg import decide, figure, note


@pytest.mark.prereg("demo", "H1")
def test_new_is_better(runs, params):
    assert gain(runs) >= params.min_gain


@pytest.mark.prereg("demo", "H2")
def test_base_is_good(runs, params):
    assert runs.mean("score", "base") > params.floor


@pytest.mark.prereg("demo", {ENTRY!r})
def test_the_awkward_arm(runs, params):
    # ``` </pre><script>console.error(2)</script>
    note(params.text, params.text)
    assert runs.mean("score", params.arm).named(params.text) > 0.9, params.text


@pytest.mark.prereg("demo", "D1")
def test_we_keep_the_base(runs):
    assert decide("drop" if gain(runs) > 0 else "keep", because="the new arm gains") == "keep"


@pytest.mark.prereg("demo", "E1")
def test_the_best_is_good(runs):
    assert figure("best new score", runs.values("score", "new").max()) > 0.5


@pytest.mark.prereg("demo", "P1")
def test_the_cost_is_infinite(runs):
    assert runs.mean("cost", "new") > 100
"""
FIGURES = '''\
import warnings

from pytest_prereg.report import exhibit


@exhibit("Loss <curves>", about=["H1"])
def curves(sheet):
    """A caption."""
    warnings.warn(f"a warning from {__file__}")
    for arm in sheet.arms_with("curve"):
        axes = sheet.panel(f'Loss of "{arm}"').subplots()
        axes.plot(sheet.runs.table("curve").values("loss", arm, by="step").T)
        axes.set(title=arm, yscale="log")
'''
LEVELS = {"base": 0.5, "new": 0.7, ARM: 0.4}
FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def make(lab, arm, seed, runs="confirmatory", score=None):
    with start_run("demo", arm, seed=seed, runs=runs, root=lab.root) as run:
        run.log(score=score or LEVELS[arm] + seed / 100, cost=float("inf") if seed == 2 else seed)
        if arm == ARM:
            run.log("curve", step=[1, 2], loss=[10, 0.01 * seed])


@pytest.fixture(scope="session")
def awkward():
    return {"text": AWKWARD, "arm": ARM, "entry": ENTRY}


@pytest.fixture(scope="session")
def eventful(new_lab, tmp_path_factory):
    """A pilot, a failure, a retraction, an exclusion, a rule changed after results, and the report."""
    lab = new_lab(tmp_path_factory.mktemp("eventful") / "project")
    lab.write("hypotheses.yaml", json.dumps({"studies": {"demo": PLAN}}, indent=1))
    lab.write("prereg/test_demo.py", RULES)
    lab.write("experiments/demo/figures.py", FIGURES)
    for arm, seed in ((arm, seed) for arm in ("base", "new") for seed in (11, 12, 13)):
        make(lab, arm, seed, "pilot", score=0.6 + seed / 1000)
    lab.prereg("freeze", "demo", status=0)
    lab.commit()
    with suppress(RuntimeError), start_run("demo", "new", seed=1, root=lab.root):
        raise RuntimeError(f"Crash {AWKWARD}")
    make(lab, "base", 1, score=0.512)
    lab.prereg("retract", "demo", "--only", "base", "--reason", f"Retraction {AWKWARD}", status=0)
    for arm, seed in ((arm, seed) for arm in LEVELS for seed in (1, 2, 3, 4)):
        make(lab, arm, seed, score=9.0 if (arm, seed) == (ARM, 4) else None)
    lab.edit("hypotheses.yaml", '"floor": 0.9', '"floor": 0.3')
    lab.edit("prereg/test_demo.py", '"base") > params.floor', '"base") >= params.floor')
    lab.prereg("amend", "demo", "--reason", f"Amendment {AWKWARD}", status=0)
    lab.prereg("record", "demo", status=0)
    lab.commit()
    lab.built = lab.python("-m", "pytest_prereg", "report", "--out", "out/report")
    assert lab.built.status == 0, lab.built.output
    lab.out = lab.root / "out/report"
    lab.commit()
    return lab


@pytest.fixture(scope="session")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        pytest.fail("These tests need Chromium or Google Chrome on PATH.", pytrace=False)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=found, args=FLAGS.split())
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def visit(browser):
    """Opens a file, by default with every fold open. Whatever else it asks for is noted, and not fetched."""
    context = browser.new_context(offline=True)

    def visit(path, width=1280, unfolded=True):
        page, url = context.new_page(), path.as_uri()
        page.set_viewport_size({"width": width, "height": 800})
        page.trouble = trouble = []
        page.on("request", lambda r: r.url.startswith((url, "data:")) or trouble.append(r.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.goto(url)
        if unfolded:
            page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        return page

    yield visit
    context.close()


OVERFLOW = """() => {
    const edge = document.querySelector('main').getBoundingClientRect().right + 1, found = [];
    for (const element of document.querySelectorAll('main :is(div, table, td, th, pre, p, li, h1, h2, h3, h4, h5, nav)'))
        if (element.scrollWidth > element.clientWidth + 1 || element.getBoundingClientRect().right > edge)
            found.push(element.innerText.slice(0, 80));
    for (const text of document.querySelectorAll('svg text')) {
        const box = text.getBBox();
        if (box.x < 0 || box.x + box.width > text.ownerSVGElement.viewBox.baseVal.width) found.push(text.textContent);
    }
    if (document.documentElement.scrollWidth > innerWidth) found.push('the page');
    return found;
}"""  # noqa: E501
TEXTS = """() => {
    const walker = document.createTreeWalker(document.querySelector('main'), NodeFilter.SHOW_TEXT), found = [];
    while (walker.nextNode())
        if (!walker.currentNode.parentElement.closest('nav, .download, thead, .print-switch') && walker.currentNode.data.trim())
            found.push([walker.currentNode.data, walker.currentNode.parentElement.checkVisibility()]);
    return JSON.stringify(found);  // Playwright would take seconds to hand over so many values one by one
}"""  # noqa: E501
PRINTED_WIDTHS = {"A4": 680, "Letter": 702}  # CSS pixels, less the style sheet's margins of 15 mm


def letters(text):
    return Counter(re.findall("[A-Za-z0-9]", unicodedata.normalize("NFKC", text)))


@pytest.fixture
def on_paper():
    """The text that a page prints, with a form feed after each sheet."""

    def on_paper(page, paper):
        command = ["pdftotext", "-raw", "-", "-"]
        return subprocess.run(
            command, input=page.pdf(format=paper), capture_output=True, check=True
        ).stdout.decode()

    return on_paper


@pytest.fixture
def assert_whole(visit, on_paper):
    """Holds a page to fit a screen of some width, or a paper, with nothing hidden or lost."""

    def assert_whole(path, medium):
        page = visit(path, PRINTED_WIDTHS.get(medium, medium), unfolded=medium not in PRINTED_WIDTHS)
        if medium in PRINTED_WIDTHS:
            page.get_by_label("Print everything").check()
            page.emulate_media(media="print")
        texts = json.loads(page.evaluate(TEXTS))
        assert page.trouble == [] and page.evaluate(OVERFLOW) == []
        assert [text for text, visible in texts if not visible] == []
        if medium in PRINTED_WIDTHS:
            printed = on_paper(page, medium)
            wanted = " ".join(text for text, _ in texts)
            assert letters(wanted) - letters(printed) == Counter()
            digests, unbroken = set(re.findall("[0-9a-f]{64}", wanted)), "".join(printed.split())
            assert digests and [digest for digest in digests if digest not in unbroken] == []
        page.close()

    return assert_whole


@pytest.fixture
def opened():
    """The notebook's first cell, in this process."""

    def opened(root, *arguments, **options):
        with chdir(root):
            return Report(*arguments, **options)

    return opened


@pytest.fixture
def shown():
    """A section's text as HTML, and its pictures."""

    def shown(section):
        pictures = [block for block in section.blocks if hasattr(block, "alt")]
        return html.fragment([block for block in section.blocks if block not in pictures]), pictures

    return shown
