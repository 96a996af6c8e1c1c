"""The sections and the plots, called as the notebook calls them."""

import io
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image

from pytest_prereg import PreregError
from pytest_prereg.report import canvas, html
from pytest_prereg.report.entries import criterion

pytestmark = pytest.mark.filterwarnings("ignore:a warning from")
HOOK = "experiments/demo/figures.py"
H2 = 'assert runs.mean("score", "other") > params.floor'


class Plot:
    """A plot as a reader sees it, with each mark's value read off the ticks of the axis under it."""

    def __init__(self, drawing):
        self.alt, self.root = drawing.alt, ElementTree.fromstring(drawing.content)
        self.texts = [element.text for element in self.root if element.tag.endswith("text")]
        self._axes = []
        for index, element in enumerate(self.root):
            if element.get("class") == "axis":
                (_, y), *ticks = self._places(element)
                labels = self.root[index + 1 : index + 1 + len(ticks)]
                values = [float(label.text.replace("−", "-")) for label in labels]
                self._axes.append((y, [x for x, _ in ticks], values))

    @staticmethod
    def _places(element):
        return [(float(x), float(y)) for x, y in re.findall(r"M([\d.]+) ([\d.]+)", element.get("d"))]

    def value_at(self, x, y):
        _, xs, values = next(axis for axis in self._axes if axis[0] > y)
        return round(values[0] + (x - xs[0]) / (xs[-1] - xs[0]) * (values[-1] - values[0]), 3)

    def elements(self, kind):
        return [element for element in self.root if element.get("class") == kind]

    def marks(self, kind):
        return [[self.value_at(*place) for place in self._places(path)] for path in self.elements(kind)]


def blocks_of(lab, runs="pilot", entries=("H1", "H2")):
    """What the report shows of some entries' criteria."""
    judgements = map(lab.score(runs).judgements.get, entries)
    return [
        block
        for one in judgements
        for result in one.outcome.results
        for block in criterion("", one.data, result)
    ]


def plots(lab, *which):
    return [Plot(block) for block in blocks_of(lab, *which) if hasattr(block, "alt")]


def words(page):
    return " ".join(re.sub("<[^>]*>", " ", page).split())


def with_h2(lab, rule, **seeds):
    lab.edit("prereg/test_demo.py", H2, rule)
    if "params" not in rule:
        lab.edit("hypotheses.yaml", "params: {floor: 0.35}", "")
    lab.edit("prereg/test_demo.py", "import pytest\n", "import pytest\nfrom pytest_prereg import figure\n")
    # A pilot needs no freeze, which would take most of the time.
    arms = {
        arm: {"seeds": own}
        for arm, own in (dict.fromkeys(("base", "new", "other"), (1, 2, 3)) | seeds).items()
    }
    pilot = json.dumps({"pilot": {"standing": "retrospective", "arms": arms}})
    lab.edit("hypotheses.yaml", "    outputs:", f"    sets: {pilot}\n    outputs:")
    lab.write(
        "hypotheses.yaml",
        (lab.root / "hypotheses.yaml")
        .read_text()
        .replace("{seeds: [1, 2, 3]", "{seeds: {first: 101, last: 106}"),
    )
    lab.fill("pilot")
    return lab


def test_a_plot_has_every_seed_the_means_and_the_bound(lab):
    gain = plots(with_h2(lab, H2))[0]
    assert gain.alt == (
        "score: new - base. 0.2 ≥ 0.1 holds. new: 3 seeds from 0.71 to 0.73. base: 3 seeds from 0.51 to 0.53."
    )
    assert gain.marks("ring") == [[0.71, 0.72, 0.73], [0.51, 0.52, 0.53]]
    assert gain.marks("mean") == [[0.72], [0.52]]
    assert gain.marks("diamond") == [[0.2]] and gain.marks("bound") == [[0.1]]
    [shade] = gain.elements("holds")
    x, y, width = (float(shade.get(name)) for name in ("x", "y", "width"))
    assert gain.value_at(x, y) == 0.1 and gain.value_at(x + width, y) > 0.2


@pytest.mark.parametrize(
    ("rule", "low"), [("above(params.floor)", 0.395), ("above(params.floor, level=0.9)", 0.403)]
)
def test_the_whiskers_are_the_interval_that_the_rule_judged(lab, rule, low):
    other = plots(with_h2(lab, f'assert runs.mean("score", "other").{rule}'))[-1]
    assert other.marks("whiskers") == [[low]]  # 0.42 less t·0.01/√3, with t = 4.303 or 2.920
    [shade] = other.elements("holds")
    x, y, width = (float(shade.get(name)) for name in ("x", "y", "width"))
    assert other.value_at(x, y) == 0.35 and other.value_at(x + width, y) > 0.43


def test_a_figure_that_the_rule_computes_is_plotted_after_the_column_that_it_read(lab):
    with_h2(lab, 'assert figure("best", runs.values("score", "other").max()).within(0.01, of=0.5)')
    *_, read, best = plots(lab)
    assert best.alt.endswith("does not hold.")
    assert read.alt == "score. As the rule read it. other: 3 seeds from 0.41 to 0.43."
    assert read.marks("ring") == [[0.41, 0.42, 0.43]]
    assert best.marks("cross") == [[0.43]] and not best.marks("diamond")
    assert best.marks("bound") == [[0.49, 0.51]]


def test_a_run_far_from_the_others_is_named(lab):
    gain, _, other = plots(with_h2(lab, H2, other=[1, 2, 3, 4, 90]))
    assert [text for text in gain.texts + other.texts if re.fullmatch(r"seed \d+", text)] == ["seed 90"]
    assert other.alt.endswith("with seed 90 far out at 1.3.")


def test_the_consulted_comparisons_are_folded_away_if_they_are_many(lab):
    rule = (
        'best = runs.values("score", "other").max()\n'
        '    below = [figure(f"cell {n}", best) < n / 10 for n in range(1, 13)]\n'
        '    assert figure("cells", sum(below)) > params.floor'
    )
    page = html.fragment(blocks_of(with_h2(lab, rule)))
    in_view, folded = page.split("All 13 comparisons")
    assert ">cells<" in in_view and not re.findall(r">cell \d+<", in_view)
    assert len(re.findall(r">cell \d+<", folded)) == 12


def test_a_statistical_test_is_plotted_with_the_runs_that_it_read(lab, opened, shown):
    lab.edit("prereg/test_demo.py", "import gain", "import gain\nfrom pytest_prereg import stats")
    rule = 'assert stats.welch(runs, "score", "new", "other", alternative="greater").p < 0.05'
    *_, read, p = plots(with_h2(lab, rule, other=[1, 2, 3, 4, 5, 6]))
    assert read.alt.endswith("new: 3 seeds from 0.71 to 0.73. other: 6 seeds from 0.41 to 0.46.")
    assert p.alt.endswith("< 0.05 holds.")
    assert ">101 to 106<" in shown(opened(lab.root)["demo"].design())[0]


def test_a_paired_comparison_names_the_shared_seeds(lab):
    with_h2(lab, 'assert runs.compare("score", "base", "other", paired=True) > 0', other=[2, 3, 4, 5])
    page = html.fragment(blocks_of(lab))
    assert "other seed 3 0.43" in words(page) and "other seed 4" not in words(page)


@pytest.mark.parametrize("value", ["0.0", "1e-300", "1.7e308", "float('inf')", "-float('inf')"])
def test_any_value_can_be_plotted(lab, value):
    with_h2(lab, f'runs.units("other"); assert figure("x", {value}) >= -abs({value})')
    plot = plots(lab)[-1]
    marks = [element for kind in ("diamond", "infinite", "bound") for element in plot.elements(kind)]
    assert len(marks) >= 2 and all(0 < plot._places(mark)[0][0] < 372 for mark in marks)


def test_infinity_is_shown_as_such(eventful):
    [cost] = plots(eventful, None, ["P1"])
    assert cost.alt == "cost: new. +inf > 100 holds. new: 4 seeds from 1 to +inf."
    assert cost.texts.count("+inf") == 2


def test_an_unfinished_entry_shows_no_figure(frozen, opened, shown):
    frozen.fill(skip=[("new", 2)])
    study = opened(frozen.root)["demo"]
    page, pictures = shown(study.entries("confirmatory"))
    assert "It is incomplete." in page and "confirmatory lacks new seed 2" in page
    assert [picture.alt[:12] for picture in pictures] == ["score: other"]
    assert "still lacks new seed 2" in shown(study.provenance())[0]


def test_a_verdict_that_is_not_on_record_has_its_firmness_and_says_so(frozen, opened):
    frozen.fill(levels={"other": 0.1})
    [row] = (line for line in opened(frozen.root).texts()["verdicts.md"].splitlines() if "**H2**" in line)
    assert "not recorded yet" in row and "fail | confirmatory |" in row and "| firm " in row


def test_a_withdrawn_entry_stays_in_the_findings(frozen, opened):
    frozen.fill(levels={"other": 0.1})
    for path, start in (
        ("hypotheses.yaml", "      H2:"),
        ("prereg/test_demo.py", '@pytest.mark.prereg("demo", "H2")'),
    ):
        frozen.write(path, (frozen.root / path).read_text().split(start)[0])
    frozen.prereg("amend", "demo", "--reason", "It missed.", status=0)
    row = "| **H2** The other arm is good. (under its rule: fail) | withdrawn | withdrawn after results |"
    assert row in opened(frozen.root).texts()["verdicts.md"]


def test_a_pilot_is_never_headed_confirmatory_and_says_what_it_lacks(eventful, opened, shown):
    report = opened(eventful.root, runs="pilot")
    assert "They never count as confirmation" in shown(report.findings())[0]
    assert "Confirmatory" not in shown(report["demo"].summary())[0]
    page, pictures = shown(report["demo"].figures())
    assert "Not drawn: the set pilot has no table &#x27;curve&#x27;." in page and not pictures


def test_an_exhibit_names_the_arms_that_it_leaves_out(frozen, opened, shown):
    frozen.fill(skip=[("new", 2)])
    frozen.write(
        HOOK,
        """\
        from pytest_prereg.report import exhibit

        @exhibit("Scores")
        def scores(sheet):
            arms = sheet.arms_with("runs", "score")
            means = [[arm, sheet.runs.values("score", arm).mean()] for arm in arms]
            sheet.table("Means", ["Arm", "Mean"], means)
            sheet.panel("Scores.").subplots().bar(*zip(*means))
        """,
    )
    page, [picture] = shown(opened(frozen.root)["demo"].figures())
    assert "Left out, for want of runs or of data in confirmatory: new." in page
    assert "other 0.42" in words(page) and picture.alt == "Scores."


def test_exhibits_keep_their_order_and_their_warnings_whichever_ends_first(finished):
    finished.write(
        HOOK,
        """\
        import time, warnings
        from pytest_prereg.report import exhibit

        @exhibit("Slow")
        def slow(sheet):
            time.sleep(0.2)
            sheet.table("Arms", {"Arm": 1}.keys(), [["base"]])

        @exhibit("Quick")
        def quick(sheet):
            warnings.warn("Mind the scale.")
        """,
    )
    done = finished.python("-m", "pytest_prereg", "report", "--out", "out")
    assert done.status == 0 and "Mind the scale." in done.text
    page = (finished.root / "out/report.html").read_text(encoding="utf-8")
    assert re.findall(r"Exhibit \d\. \w+", page) == ["Exhibit 1. Slow", "Exhibit 2. Quick"]


def test_a_log_axis_has_plain_numbers():
    with canvas.styled():
        axes = canvas.panel(2).subplots()
        axes.semilogy([0.001, 10])
        canvas.picture(axes.figure, "")
    assert {"0.001", "1", "10"} <= {label.get_text() for label in axes.get_yticklabels()}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def broken(:", "figures.py: SyntaxError: .*line 2"),
        ("import no_such_library", "figures.py:2: ModuleNotFoundError"),
        ("raise SystemExit", "figures.py:2: SystemExit"),
        ("@exhibit\ndef f(sheet): pass", "figures.py:2: an exhibit needs a title"),
        ("@exhibit('T', about='H3')\ndef f(sheet): pass", "demo has no entry 'H3'"),
        ("@exhibit('T')\ndef f(sheet): sheet.panel(' ')", "figures.py:3: a panel needs an alt text"),
        ("@exhibit('T')\ndef f(sheet): sheet.arms_with('run')", "Did you mean 'runs'"),
        ("@exhibit('T')\ndef f(sheet): sheet.arms_with('runs', 'scor')", "Did you mean 'score'"),
        ("@exhibit('T')\ndef f(sheet): sheet.table('t', ['a'], [[1, 2]])", "needs 1 cell"),
    ],
)
def test_a_fault_in_the_hook_is_named(eventful, opened, source, cause):
    study, file = opened(eventful.root)["demo"], eventful.root / HOOK
    before = file.read_bytes()
    try:
        file.write_text(f"from pytest_prereg.report import exhibit\n{source}\n")
        with pytest.raises(PreregError, match=cause):
            study.figures()
    finally:
        file.write_bytes(before)


def test_the_manuals_example_draws(finished, opened, shown):
    manual = (Path(__file__).parents[2] / "docs/how-to/report.md").read_text(encoding="utf-8")
    finished.write(HOOK, manual.split("```python\n")[1].split("```")[0])
    page, [picture] = shown(opened(finished.root)["demo"].figures())
    assert "This docstring is the caption." in page
    assert {"base", "new", "other"} <= set(ElementTree.fromstring(picture.content).itertext())


def test_a_panel_keeps_any_text_and_one_with_very_many_marks_is_pixels():
    with canvas.styled():
        few, many = (canvas.panel(2).subplots() for _ in range(2))
        few.set_title("学习 <b> & $x$ \x00")
        many.scatter(range(5000), range(5000))
        few, many = (canvas.picture(axes.figure, "") for axes in (few, many))
    assert "学习 <b> & $x$ \\x00" in ElementTree.fromstring(few.content).itertext()
    assert many.media_type == "image/png" and Image.open(io.BytesIO(many.content)).size == (744, 384)


def test_an_entry_added_after_the_runs_and_withdrawn_stays_in_the_findings(finished, opened):
    before = {path: (finished.root / path).read_text() for path in ("hypotheses.yaml", "prereg/test_demo.py")}
    finished.append("hypotheses.yaml", "      H3: {kind: hypothesis, claim: Late., params: {floor: 9}}\n")
    finished.append(
        "prereg/test_demo.py", f'@pytest.mark.prereg("demo", "H3")\ndef test_3(runs, params): {H2}'
    )
    finished.prereg("amend", "demo", "--reason", "An idea.", status=0)
    for path, text in before.items():
        finished.write(path, text)
    finished.prereg("amend", "demo", "--reason", "It missed.", status=0)
    assert (
        "| **H3** Late. (under its rule: fail) | withdrawn | withdrawn after results |"
        in opened(finished.root).texts()["verdicts.md"]
    )
