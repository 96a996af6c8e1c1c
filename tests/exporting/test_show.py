"""`--show`: a benchmark's table and plots, against direct computation and through a real LaTeX."""

import json
import math
import re
import shutil
import sys

import numpy as np
import pytest
from pypdf import PdfReader
from scipy import stats

from pytest_prereg import Project, start_run
from pytest_prereg.report import plots
from pytest_prereg.report.shown import Show, Shown
from pytest_prereg.scoring.view import view_of
from tests.exporting.test_export import compiled, export, read, sheet

ARMS = {
    "ours": 0.84,
    "random_forest": 0.80,
    "gradient_boosting": 0.805,
    "mlp": 0.76,
    "knn": 0.72,
    "linear": 0.7,
}
DATA = ["adult", "breast_cancer", "covertype", "digits", "higgs", "wine"]
SEEDS, STEPS = [1, 2, 3], range(100, 1600, 100)
STUDY = {
    "frozen": ["prereg/test_demo.py"],
    "seeds": SEEDS,
    "grid": {"data": DATA},
    "arms": {arm: {"settings": {"level": level}} for arm, level in ARMS.items()},
    "outputs": {
        "runs": {"values": {"accuracy": "number"}},
        "curve": {"keys": {"step": "number"}, "values": {"loss": "number"}},
    },
    "hypotheses": {
        "H1": {"kind": "hypothesis", "claim": "Ours beats the forest.", "params": {"gain": 0.01}},
        "H2": {"kind": "hypothesis", "claim": "Boosting and the forest are alike.", "params": {"gap": 0.002}},
        "E1": {"kind": "exploratory", "claim": "The network beats the neighbours.", "params": {"p": 0.05}},
    },
}
RULES = """\
import pytest
from pytest_prereg import stats

@pytest.mark.prereg("demo", "H1")
def test_gain(runs, params):
    assert runs.compare("accuracy", "ours", "random_forest").above(params.gain)

@pytest.mark.prereg("demo", "H2")
def test_alike(runs, params):
    assert runs.compare("accuracy", "gradient_boosting", "random_forest").within(params.gap)

@pytest.mark.prereg("demo", "E1")
def test_network(runs, params):
    assert stats.welch(runs, "accuracy", "mlp", "knn", alternative="greater").p < params.p
"""
PAPER = r"""
\documentclass[LAYOUT]{article}
\usepackage{booktabs,graphicx}
\usepackage{hyperref}
\input{out/macros}
\newcommand\plot[1]{\begin{figure}\centering
  \includegraphics{out/#1}
  \caption{\preregcaption{demo}{#1}}\end{figure}}
\begin{document}
\section{Results}
Ours leads by \preregvalue[points, digits=1]{demo}{H1}{accuracy: ours - random_forest} points
\prereginterval[points, digits=1]{demo}{H1}{accuracy: ours - random_forest}, so H1 is a
\preregverdict{demo}{H1}. E1 is a \preregverdict{demo}{E1}.
\begin{table}\caption{Accuracy.}\input{out/accuracy}\end{table}
\begin{table}\caption{Verdicts.}\input{out/verdicts}\end{table}
\plot{loss-curves}\plot{accuracy-ranks}\plot{accuracy-profile}\plot{intervals}
\section*{Preregistration}\input{out/statement}
\appendix\section{The record}\input{out/appendix}\input{out/checks}
\end{document}
"""
SHOW = ["--show", "accuracy=highest,percent,digits=1", "--show", "loss=lowest"]

random = np.random.RandomState(1)
ACCURACY = {
    arm: level
    + np.linspace(-0.2, 0.1, 6)[:, None]
    + random.normal(0, 0.015, (6, 1))
    + random.normal(0, 0.01, (6, 3))
    for arm, level in ARMS.items()
}
"""Data sets × seeds."""


def loss(accuracy, step):
    return (1 - accuracy) * (1 + 2 * math.exp(-step / 400))


@pytest.fixture(scope="module")
def bench(new_lab, tmp_path_factory):
    lab = new_lab(tmp_path_factory.mktemp("bench") / "project")
    lab.write("hypotheses.yaml", json.dumps({"studies": {"demo": STUDY}}))
    lab.write("prereg/test_demo.py", RULES)
    lab.prereg("freeze", "demo", status=0)
    for arm, seed, levels in Project(lab.root).study("demo").run_set("confirmatory").missing:
        accuracy = ACCURACY[arm][DATA.index(levels[0][1]), seed - 1]
        with start_run("demo", arm, seed=seed, levels=dict(levels), root=lab.root) as run:
            run.log("runs", accuracy=accuracy)
            run.log("curve", step=STEPS, loss=[loss(accuracy, step) for step in STEPS])
    export(lab, *SHOW)
    return lab


@pytest.fixture
def copy(bench, tmp_path):
    return bench.at(shutil.copytree(bench.root, tmp_path / "project"))


def shown(lab, option, runs=None):
    return Shown(view_of(lab.score(runs)), Show.parse(option))


def pilot(lab, table, text, *options, **study):
    """A draft with the arms a, b and c, and this file imported as the set pilot."""
    plan = {"frozen": ["prereg/test_demo.py"], "arms": {arm: {} for arm in "abc"}, "outputs": {"t": table}}
    plan |= {"hypotheses": {"H1": {"kind": "hypothesis", "claim": "It holds."}}} | (study or {"seeds": [99]})
    lab.write("hypotheses.yaml", json.dumps({"studies": {"demo": plan}}))
    rule = "def test_it(runs):\n    assert runs.compare('x', 'a', 'b') > 0\n"
    lab.write("prereg/test_demo.py", f"import pytest\n@pytest.mark.prereg('demo', 'H1')\n{rule}")
    lab.write("t.csv", text)
    lab.prereg("import", "demo", "t.csv", "--as", "pilot", *options, status=0)
    return lab


@pytest.mark.parametrize("layout", ["onecolumn", "twocolumn"])
def test_a_paper_has_the_table_and_the_plots_with_no_overfull_box(bench, layout):
    text, log = compiled(bench, PAPER.replace("LAYOUT", layout))
    assert text and "Overfull" not in log and "too large" not in log, log
    assert "standard deviation over 3 seeds" in read(bench, "accuracy.tex")
    printed = "".join(text.split())
    for arm, values in ACCURACY.items():
        assert arm.replace("_", "") in printed.replace("_", "")
        assert all(f"{100 * row.mean():.1f}±{100 * row.std(ddof=1):.1f}" in printed for row in values)
    assert f"leads by {100 * (ACCURACY['ours'] - ACCURACY['random_forest']).mean():.1f} points" in text
    bold = [f"{100 * mean:.1f}" for mean in np.max([values.mean(axis=1) for values in ACCURACY.values()], 0)]
    assert set(re.findall(r"\\mathbf{(.*?)}", read(bench, "accuracy.tex"))) == set(bold)


def test_the_plots_that_apply_are_vector_graphics_of_one_column(bench):
    files = {file.stem: PdfReader(file).pages[0] for file in bench.root.glob("out/*.pdf")}
    kinds = {"accuracy-ranks", "accuracy-profile", "loss-curves", "loss-ranks", "loss-profile", "intervals"}
    assert files.keys() == kinds
    for page in files.values():
        assert page.mediabox.width == 3.125 * 72 and not page.images
        assert {font["/Subtype"] for font in page["/Resources"]["/Font"].values()} == {"/Type0"}
    for entry in view_of(bench.score()).entries:
        assert f"{entry.name}: {entry.verdict}" in files["intervals"].extract_text()


@pytest.mark.parametrize("levels", [4, 5])
def test_too_few_levels_are_named_as_why_there_are_no_ranks_and_one_seed_has_no_spread(lab, levels):
    rows = (f"{arm},1,task{task},{task + ord(arm) / 7}\n" for arm in "abc" for task in range(levels))
    pilot(lab, {"keys": {"task": "text"}, "values": {"x": "number"}}, "arm,seed,task,x\n" + "".join(rows))
    said = export(lab, "--show", "x=highest").text
    for kind in ("ranks", "profile"):
        assert (lab.root / f"out/x-{kind}.pilot.pdf").exists() == (levels == 5)
        assert (f"No {kind} of x: the arms share {levels} levels" in said) == (levels == 4)
    assert "deviation" not in read(lab, "x.pilot.tex") and "A band" not in read(lab, "macros.csv")


def test_ranks_and_groups_are_demsars(bench):
    means = np.array([values.mean(axis=1) for values in ACCURACY.values()])
    ranks = shown(bench, "accuracy=highest").ranks
    assert ranks.means == pytest.approx(dict(zip(ARMS, stats.rankdata(-means, axis=0).mean(1), strict=True)))
    assert ranks.friedman_p == pytest.approx(stats.friedmanchisquare(*means).pvalue)
    # His table 5 has 2.850 for six classifiers.
    assert ranks.critical_difference == pytest.approx(2.850 * math.sqrt(6 * 7 / (6 * 6)), abs=1e-3)
    for a, b in ((a, b) for a in ARMS for b in ARMS if a != b):
        joined = any({a, b} <= set(group) for group in ranks.groups)
        assert joined == (abs(ranks.means[a] - ranks.means[b]) <= ranks.critical_difference)
    assert len(ranks.groups) > 1
    assert shown(bench, "loss=lowest").ranks.means == ranks.means


def test_a_profile_is_the_share_of_runs_that_beat_each_threshold(bench):
    band = shown(bench, "accuracy=highest").profiles["mlp"]
    beaten = ACCURACY["mlp"][..., None] > band.x
    assert band.y == pytest.approx(beaten.mean(axis=(0, 1)))
    shares = beaten.mean(axis=1)
    for place in range(0, len(band.x), 7):  # within a data set, the runs above are binomial
        chances = [1.0]
        for share in shares[:, place]:
            chances = np.convolve(chances, stats.binom.pmf(range(4), 3, share))
        exact = np.searchsorted(np.cumsum(chances), [0.025, 0.975]) / 18
        assert [band.low[place], band.high[place]] == pytest.approx(exact, abs=1.01 / 18)
    assert max(np.subtract(band.high, band.low)) > 0.1
    lowest = shown(bench, "loss=lowest").profiles["mlp"]
    assert (lowest.y[0], lowest.y[-1]) == pytest.approx((0, 1))


def test_a_curve_has_a_t_band_and_its_table_the_last_step(bench):
    found = shown(bench, "loss=lowest")
    band, first = found.curves["wine",]["knn"], loss(ACCURACY["knn"][5], 100)
    assert band.x == list(STEPS)
    assert (band.low[0], band.high[0]) == pytest.approx(stats.ttest_1samp(first, 0).confidence_interval())
    assert found.cells["wine",]["knn"].mean == pytest.approx(loss(ACCURACY["knn"][5], 1500).mean())
    whole = shown(bench, "loss=lowest,by=,along=").cells[()]["knn"]
    assert whole.mean == pytest.approx(np.mean([loss(ACCURACY["knn"], step) for step in STEPS]))


def test_each_interval_is_drawn_against_the_side_that_meets_its_bound(bench):
    [plot] = plots.of_entries(view := view_of(bench.score()))
    rows = {title.partition(":")[0]: comparison for title, _, comparison in plot.facts[0]}
    assert rows["H1"].holds == (0.01, math.inf) and rows["H2"].holds == (-0.002, 0.002)
    assert rows["H1"].ends == view.entry("H1").deciding.estimate.ends
    assert (rows["E1"].holds, rows["E1"].ends) == ((-math.inf, 0.05), ())  # a p-value has no interval


def test_check_remembers_the_options_and_draws_nothing(copy, monkeypatch):
    before = {file.name: file.read_bytes() for file in copy.root.glob("out/*")}
    export(copy)
    assert before == {file.name: file.read_bytes() for file in copy.root.glob("out/*")}
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    export(copy, "--check")
    assert "`report` extra" in export(copy, status=10).text
    said = export(copy, "--check", *SHOW[2:], "--show", "accuracy=lowest", status=1).text
    assert "accuracy-ranks.pdf is out of date" in said and "loss-ranks" not in said
    copy.prereg("retract", "demo", "--only", "knn", "--reason", "a bug", status=0)
    assert "loss-curves.pdf is out of date" in export(copy, "--check", status=1).text
    assert shown(copy, "loss=lowest").left_out == ["knn"]
    export(copy, "--show", "none")
    assert not list(copy.root.glob("out/*.pdf")) and not (copy.root / "out/accuracy.tex").exists()


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("accuracy", "COLUMN=highest"),
        ("acuracy=highest", "Did you mean 'accuracy'?"),
        ("accuracy=highest,bold", "no 'bold'"),
        ("accuracy=highest,by=step", "cannot go by 'step'"),
        ("loss=lowest,along=data", "cannot go by 'data'"),
    ],
)
def test_a_slip_in_the_option_is_refused(bench, option, cause):
    assert cause in export(bench, "--show", option, status=10).text


def test_the_report_shows_the_same_exhibits(bench, tmp_path):
    bench.prereg("report", "--out", tmp_path, *SHOW[:2], status=0)
    page = (tmp_path / "report.html").read_text("utf-8").replace("&#x27;", "'")
    captions = {row["macro"]: row["prints"] for row in sheet(bench, "macros.csv")}
    for name in ("accuracy-ranks", "accuracy-profile", "intervals"):
        caption = captions[rf"\preregcaption{{demo}}{{{name}}}"]
        assert f'alt="{caption}' in page
    best = ACCURACY["ours"][0]
    assert f"<strong>{100 * best.mean():.1f}</strong> ± {100 * best.std(ddof=1):.1f}" in page
    assert "accuracy=highest" in (tmp_path / "report.ipynb").read_text("utf-8")


def test_a_run_that_lasted_longer_does_not_flatter_its_arm(lab):
    rows = "arm,seed,step,x\na,1,1,1\na,1,2,2\na,1,3,9\na,2,1,3\na,2,2,4\nb,1,1,5\nb,1,2,6\nb,1,3,7\n"
    found = shown(pilot(lab, {"keys": {"step": "number"}, "values": ["x"]}, rows), "x=highest", "pilot")
    assert {arm: band.y for arm, band in found.curves[()].items()} == {"a": [2, 3], "b": [5, 6, 7]}
    assert {arm: cell.mean for arm, cell in found.cells[()].items()} == {"a": 3, "b": 6}
    assert "its last value before" not in found.table_note


def test_runs_that_log_at_steps_of_their_own_count_with_their_latest_values(lab):
    rows = "a,1,10,1\na,1,21,2\na,1,32,3\na,2,12,10\na,2,25,20\na,2,31,30\nb,1,5,7\nb,1,40,8\n"
    pilot(lab, {"keys": {"step": "number"}, "values": ["x"]}, "arm,seed,step,x\n" + rows)
    found = shown(lab, "x=highest", "pilot")
    band = found.curves[()]["a"]
    assert dict(zip(band.x, band.y, strict=True)) == {12: 5.5, 21: 6, 25: 11, 31: 16}
    assert {arm: cell.mean for arm, cell in found.cells[()].items()} == {"a": 16, "b": 7}
    assert "its last value before" in found.table_note
    lab.write("t.csv", "arm,seed,step,x\nc,1,99,1\n")
    lab.prereg("import", "demo", "t.csv", "--as", "pilot", status=0)
    assert "reach no step in common" in export(lab, "--show", "x=highest", status=10).text


def test_trials_are_averaged_and_an_unscored_one_has_its_planned_value(lab):
    table = {"keys": {"question": "number"}, "values": {"x": "flag"}, "missing": {"x": 0}}
    pilot(lab, table, "arm,seed,question,x\na,1,1,1\na,1,2,\nb,1,1,1\nb,1,2,1\n")
    found = shown(lab, "x=highest", "pilot")
    assert {arm: cell.mean for arm, cell in found.cells[()].items()} == {"a": 0.5, "b": 1}
    assert not list(plots.of_column(found))


def test_a_log_that_has_a_flag_still_gives_curves(lab):
    table = {"keys": {"step": "number"}, "values": {"x": "number", "clipped": "flag"}}
    pilot(lab, table, "arm,seed,step,x,clipped\n" + "".join(f"{a},1,1,9,1\n{a},1,2,3,0\n" for a in "abc"))
    found = shown(lab, "x=lowest", "pilot")
    assert (found.along, found.cells[()]["a"].mean) == ("step", 3)


def test_every_column_of_a_table_of_trials_is_averaged_and_can_be_ranked_by_subject(lab):
    table = {"keys": {"subject": "text", "question": "text"}, "values": {"x": "flag", "seconds": "time"}}
    rows = (f"{arm},1,s{q % 5},q{q},{q % 2},{i + q % 2}\n" for i, arm in enumerate("abc") for q in range(600))
    pilot(lab, table, "arm,seed,subject,question,x,seconds\n" + "".join(rows))
    for column, means in (("x", [0.5, 0.5, 0.5]), ("seconds", [0.5, 1.5, 2.5])):
        found = shown(lab, f"{column}=lowest", "pilot")
        assert [cell.mean for cell in found.cells[()].values()] == means
        ranks, _, advice = found.not_drawn
        assert "one mean, averaged over subject, question" in ranks and "`,by=subject`" in advice
    found = shown(lab, "seconds=lowest,by=subject", "pilot")
    assert (found.ranks.means, found.not_drawn) == ({"a": 1, "b": 2, "c": 3}, [])


def test_ranks_go_over_items_and_tie_what_only_rounding_parts(lab):
    rows = "".join(f"a,{item},{0.1 + 0.2}\nb,{item},0.3\nc,{item},0.3\n" for item in "uvwxy")
    pilot(lab, {"values": ["x"]}, "arm,item,x\n" + rows, items=["z"])
    ranks = shown(lab, "x=highest", "pilot").ranks
    assert ranks.means == dict.fromkeys("abc", 2) and ranks.groups == [["a", "b", "c"]]


def test_a_pilots_exhibits_say_so_and_any_name_stays_text(lab):
    tasks = [r"\input{secret} $x$", "50%", "_hidden", "学习", "a_very_long_name_" * 6, *map(str, range(50))]
    rows = (
        f"{arm},{seed},{task},{seed + i}\n"
        for i, arm in enumerate("abc")
        for seed in (1, 2)
        for task in tasks
    )
    pilot(lab, {"keys": {"task": "text"}, "values": ["x"]}, "arm,seed,task,x\n" + "".join(rows))
    export(lab, "--show", "x=lowest")
    for file in ("x-ranks.pilot.pdf", "x-profile.pilot.pdf", "intervals.pilot.pdf"):
        assert "They never count" in PdfReader(lab.root / "out" / file).pages[0].extract_text()
    body = (
        PAPER.partition(r"\section")[0].replace("LAYOUT", "twocolumn") + r"\input{out/x.pilot}\end{document}"
    )
    text, log = compiled(lab, body)
    assert text and "Overfull" not in log, log
    assert r"\input{secret}" in text and "They never count" in text
