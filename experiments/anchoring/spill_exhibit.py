"""The exhibit of P3. Unlike those in figures.py, it pools the three sets that suggested the entry."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pytest_prereg import Incomplete, Params, Runs, load
from pytest_prereg.report import Sheet, exhibit

ROOT = Path(__file__).parents[2]
SETS = ("confirmatory", "pilot", "reference")
LINE_BREAK, NO_TOKEN = "line break", "none"
TOKENS = {1: "question mark", 3: "equals sign", 5: "comma"}  # by the first role that each has
HEADER = ("Arm", "Seed", "Token", "Its alignment", "Worst fall")  # of a table of `Spill`s


class Spill(NamedTuple):
    """One run: the syntax token whose embedding lies on the axis, and what the edit costs other ops."""

    arm: str
    seed: int
    token: str
    alignment: float
    worst_fall: float


def spills(runs: Runs, params: Params, arms: Sequence[str]) -> Iterator[Spill]:
    """These arms' runs. Of two tokens on the axis, a run has the nearer."""
    roles = (params.line_break_role, *params.other_syntax_roles)
    tokens = [LINE_BREAK, *(TOKENS[role] for role in params.other_syntax_roles)]
    embeddings = runs.table("alignment").where(slice=0)
    edits = runs.table("edits").where(site=params.site, operator=params.operator, dose=params.dose)
    for arm in arms:
        alignments = embeddings.values("difference", arm, by={"role": roles})  # runs x tokens
        clean, edited = (
            edits.values(eem, arm, by={"op": params.other_ops}) for eem in ("eem_clean", "eem_edited")
        )
        for seed, row, falls in zip(runs.units(arm), alignments, clean - edited, strict=True):
            token = tokens[row.argmax()] if row.max() > params.on_axis_above else NO_TOKEN
            yield Spill(arm, int(seed), token, row.max(), falls.max())


@exhibit("The spill, by the token on the axis (post hoc)", about=["P3"])
def spill_by_token(sheet: Sheet) -> None:
    """Each mark is one run of anchor-whole or anchor-hinge. Its row is the syntax token whose embedding lies
    on the axis, and its place is its largest fall in eem on another op under the full projection at every
    position. The upright strokes are medians. This exhibit pools three sets, whichever set the report
    shows. The pattern was found in these same runs, so they do not test it.
    """
    params = sheet.params("P3")
    lanes: dict[str, list[Spill]] = {}
    for name in SETS:
        try:
            lanes[name] = list(spills(load("anchoring", runs=name, root=ROOT), params, params.arms))
        except Incomplete:
            sheet.say(f"Left out, for want of runs: the set {name}.")
    pooled = [run for runs in lanes.values() for run in runs]
    if not pooled:
        raise Incomplete("no set has the runs of P3")
    line_break = [run.worst_fall for run in pooled if run.token == LINE_BREAK]
    others = [run.worst_fall for run in pooled if run.token != LINE_BREAK]
    summary = f"All {len(pooled)} runs took the same kind of token."
    if line_break and others:
        summary = (
            f"Over the pooled sets, the worst fall has a median of {np.median(line_break):.2f} in the "
            f"{len(line_break)} runs where the token is the line break, and of {np.median(others):.2f} in "
            f"the {len(others)} where it is another."
        )
    sheet.highlight(summary)
    draw_spills(sheet, lanes, summary)
    rows = [(name, *run) for name, runs in lanes.items() for run in runs]
    sheet.table(f"All {len(pooled)} runs", ["Set", *HEADER], rows)


def draw_spills(sheet: Sheet, lanes: Mapping[str, Sequence[Spill]], summary: str) -> None:
    """A dot plot with a row for each token, and in it a lane for each of `lanes`."""
    pooled = [run for runs in lanes.values() for run in runs]
    taken = {run.token for run in pooled}
    rows = [token for token in (LINE_BREAK, *TOKENS.values(), NO_TOKEN) if token in taken]
    alt = f"A dot plot of each run's worst fall, by token. {summary}"
    panel = sheet.panel(alt, height=1.1 + 0.5 * len(rows))
    axes = panel.subplots()
    for index, (name, runs) in enumerate(lanes.items()):
        heights = [rows.index(run.token) + 0.22 * (index - (len(lanes) - 1) / 2) for run in runs]
        style = sheet.series(index, label=name, linestyle="none", markersize=5, markerfacecolor="none")
        axes.plot([run.worst_fall for run in runs], heights, **style)
    counts = []
    for row, token in enumerate(rows):
        falls = [run.worst_fall for run in pooled if run.token == token]
        axes.vlines(np.median(falls), row - 0.38, row + 0.38, color="black", linewidth=1.2, zorder=1)
        counts.append(f"{token}\n(n = {len(falls)})")
    for row in range(1, len(rows)):
        axes.axhline(row - 0.5, color="lightgrey", linewidth=0.5)
    axes.set_yticks(range(len(rows)), counts)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="worst fall in eem on another op")
    axes.tick_params("y", length=0)
    panel.legend(loc="outside lower center", ncols=len(lanes))
