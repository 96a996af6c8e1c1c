"""The exhibit of P3. Unlike those in figures.py, it pools the study's three sets of runs."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pytest_prereg import Incomplete, Params, Runs, load
from pytest_prereg.report import Sheet, exhibit

ROOT = Path(__file__).parents[2]
SETS = ("confirmatory", "pilot", "reference")
LINE_BREAK = "line break"
TOKENS = {1: "question mark", 3: "equals sign", 5: "comma"}  # by the first role that each has


class Spill(NamedTuple):
    """One run: the syntax token whose embedding is nearest the axis, and what the edit costs other ops."""

    set: str
    arm: str
    seed: int
    token: str
    alignment: float
    worst_fall: float


def spills(name: str, runs: Runs, params: Params) -> Iterator[Spill]:
    """The runs of one set that P3 reads."""
    roles = (params.line_break_role, *params.other_syntax_roles)
    tokens = [LINE_BREAK, *(TOKENS[role] for role in params.other_syntax_roles)]
    embeddings = runs.table("alignment").where(slice=0)
    edits = runs.table("edits").where(site=params.site, operator=params.operator, dose=params.dose)
    for arm in params.arms:
        alignments = embeddings.values("difference", arm, by={"role": roles})  # runs x tokens
        clean, edited = (
            edits.values(eem, arm, by={"op": params.other_ops}) for eem in ("eem_clean", "eem_edited")
        )
        for seed, row, falls in zip(runs.units(arm), alignments, clean - edited, strict=True):
            yield Spill(name, arm, int(seed), tokens[row.argmax()], row.max(), falls.max())


@exhibit("The spill, by the token on the axis (post hoc)", about=["P3"])
def spill_by_token(sheet: Sheet) -> None:
    """Each mark is one run of anchor-whole or anchor-hinge. Its row is the syntax token whose embedding lies
    on the axis, and its place is its largest fall in eem on another op under the full projection at every
    position. The upright strokes are medians. This exhibit pools three sets, whichever set the report
    shows. The pattern was found in these same runs, so they do not test it.
    """
    pooled: list[Spill] = []
    for name in SETS:
        try:
            pooled += list(spills(name, load("anchoring", runs=name, root=ROOT), sheet.params("P3")))
        except Incomplete:
            sheet.say(f"Left out, for want of runs: the set {name}.")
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
    _draw(sheet, pooled, f"A dot plot of each run's worst fall, by token. {summary}")
    header = ["Set", "Arm", "Seed", "Token", "Its alignment", "Worst fall"]
    sheet.table(f"All {len(pooled)} runs", header, pooled)


def _draw(sheet: Sheet, pooled: list[Spill], alt: str) -> None:
    rows = [token for token in (LINE_BREAK, *TOKENS.values()) if any(run.token == token for run in pooled)]
    panel = sheet.panel(alt, height=1.1 + 0.5 * len(rows))
    axes = panel.subplots()
    for index, name in enumerate(SETS):
        runs = [run for run in pooled if run.set == name]
        heights = [rows.index(run.token) + 0.22 * (index - 1) for run in runs]  # a lane for each set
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
    panel.legend(loc="outside lower center", ncols=len(SETS))
