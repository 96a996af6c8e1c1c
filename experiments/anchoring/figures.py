"""The anchoring study's exhibits for `prereg report`. They are no part of the freeze, and need no torch."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pytest_prereg.report import Check, Sheet, exhibit

from . import spill_exhibit
from .grammar import CLAUSE, DIFFERENCE, OPS, QUERY_EQUALS

INK, GREY, GREEN, ORANGE = "#1b1f23", "#6a737d", "#009e73", "#d55e00"
TOKENS = [*"a?b=y," * 3, *"a?b=y↵"]
SHADES = "Blues"  # darker is more, so it reads in grey too
FRACTIONS = {0.25: "¼", 0.5: "½", 0.75: "¾"}
GATES = {  # the labels that E2's rule gives its figures, and their titles here
    "largest dip": "largest\ndip",
    "share at the last dose": "share at\nlast dose",
    "worst other op": "worst\nother op",
}
FULL_PROJECTION = {"site": "every-position", "operator": "projection", "dose": 1}
NAMED_SEEDS = 5  # a legend of more would not fit under a panel


def _grids(
    sheet: Sheet,
    arms: Sequence[str],
    alt: Callable[[Sequence[str]], str],
    *,
    rows: int,
    shared_y: bool = True,
) -> Iterator[tuple[Figure, dict[str, Axes]]]:
    """Panels of small plots, two abreast, with one plot for each arm."""
    for start in range(0, len(arms), 2 * rows):
        some = arms[start : start + 2 * rows]
        used = (len(some) + 1) // 2
        panel = sheet.panel(alt(some), height=0.7 + 1.15 * used)
        grid = panel.subplots(used, 2, sharey=shared_y, squeeze=False).ravel()
        for spare in grid[len(some) :]:
            spare.remove()
        for arm, axes in zip(some, grid, strict=False):
            axes.set_title(arm)
        yield panel, dict(zip(some, grid, strict=False))


def _legend(panel: Figure, columns: int) -> None:
    named = {line.get_label(): line for axes in panel.axes for line in axes.lines}
    shown = [line for label, line in named.items() if not str(label).startswith("_")]
    if shown:
        panel.legend(handles=shown, loc="outside lower center", ncols=columns)


def _finish(panel: Figure, x: str, y: str, columns: int) -> None:
    for axes in panel.axes[-2:]:
        axes.set_xlabel(x)
    panel.supylabel(y)
    _legend(panel, columns)


def _padded(*arrays: Any) -> tuple[float, float]:
    low, high = min(map(np.min, arrays)), max(map(np.max, arrays))
    return low - (room := 0.08 * (high - low or 1)), high + room


def _numbers(axes: Axes, matrix: np.ndarray, top: float, size: float) -> None:
    """A matrix in shades, with each cell's value written in it."""
    axes.imshow(matrix, cmap=SHADES, vmin=0, vmax=top, aspect="auto", interpolation="none")
    for (row, column), value in np.ndenumerate(matrix):
        text = f"{round(value, 2) + 0:.2f}".replace("0.", ".").replace("-", "−")
        colour = "white" if value > 0.6 * top else INK
        axes.text(column, row, text, ha="center", va="center", size=size, color=colour, in_layout=False)
    axes.set_axis_off()  # its rows and columns are named by texts, which are far quicker to draw than ticks


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    for row, name in enumerate(names):
        axes.text(-0.02, row, name, transform=axes.get_yaxis_transform(), ha="right", va="center", size=7.5)


@exhibit("Learning curves by seed", about=["H1", "S1", "S2"])
def learning_curves(sheet: Sheet) -> None:
    """Expected exact match (eem) on the probe set in training. Each line is one seed, which is drawn the same
    way in every arm.
    """
    table = sheet.runs.table("curve")
    curves = {arm: table.values("eem", arm, by="step") for arm in sheet.arms_with("curve", "eem")}
    seeds = sorted({seed for arm in curves for seed in table.units(arm)})

    def alt(arms: Sequence[str]) -> str:
        ends = (f"{arm} {curves[arm][:, -1].min():.2f} to {curves[arm][:, -1].max():.2f}" for arm in arms)
        return f"Lines of eem against the training step, one for each seed. They end at: {'; '.join(ends)}."

    for panel, grid in _grids(sheet, list(curves), alt, rows=3):
        for arm, axes in grid.items():
            steps = np.array(table.levels("step", arm)) / 1000
            for seed, curve in zip(table.units(arm), curves[arm], strict=True):
                style = sheet.series(seeds.index(seed), markersize=3, markevery=[-1], linewidth=0.9)
                axes.plot(steps, curve, label=str(seed) if len(seeds) <= NAMED_SEEDS else None, **style)
            axes.set(xlim=(0, None), ylim=_padded(*curves.values()))
        _finish(panel, "thousands of steps", "eem", 5)


@exhibit("Alignment by role and slice", about=["E1"])
def alignment(sheet: Sheet) -> None:
    """The cosine between a state and the anchor's axis, as a mean over seeds and held-out contexts. Columns
    are the tokens of a line: three examples, then the query. Rows are slices, from the embeddings (0) upward.
    """
    table, kinds = sheet.runs.table("alignment"), {"difference": "difference", "other_ops": "other ops"}
    arms = sheet.arms_with("alignment", *kinds)
    maps = {arm: [table.values(kind, arm, by=["slice", "role"]).mean(0) for kind in kinds] for arm in arms}
    low = min(0, *map(np.min, maps.values()))
    for some in (arms[start : start + 3] for start in range(0, len(arms), 3)):
        peaks = (f"{arm} {maps[arm][0][-1].max():.2f} at role {maps[arm][0][-1].argmax()}" for arm in some)
        alt = (
            f"Heat maps of alignment. Its peak at the last slice on difference contexts: {'; '.join(peaks)}."
        )
        panel = sheet.panel(alt, height=0.6 + 1.35 * len(some))
        grid = panel.subplots(len(some), squeeze=False).ravel()
        for arm, axes in zip(some, grid, strict=True):
            on, off = maps[arm]
            slices = len(on)
            both = np.ma.masked_invalid([*off, np.full(len(TOKENS), np.nan), *on])
            image = axes.imshow(
                both, SHADES, vmin=low, vmax=1, origin="lower", aspect="auto", interpolation="none"
            )
            axes.vlines(np.arange(CLAUSE, len(TOKENS), CLAUSE) - 0.5, -0.5, 2 * slices + 0.5, "white")
            axes.set_title(arm)
            axes.set_axis_off()
            for base, level in product((0, slices + 1), (0, slices - 1)):
                axes.text(-0.7, base + level, str(level), ha="right", va="center", size=7.5, in_layout=False)
            for role, token in enumerate(TOKENS):
                axes.text(role, -0.8, token, ha="center", va="top", size=7.5, in_layout=not role)
            for row, name in zip((1.5 * slices + 0.5, (slices - 1) / 2), kinds.values(), strict=True):
                axes.text(-1.6, row, name, ha="right", va="center", size=7.5)
        panel.colorbar(
            image, ax=grid, location="bottom", aspect=40, pad=0.02, fraction=0.04, label="alignment"
        )
    rows = [
        [arm, *on[-1, [QUERY_EQUALS, QUERY_EQUALS + 1]], *off[-1, [QUERY_EQUALS, QUERY_EQUALS + 1]]]
        for arm, (on, off) in maps.items()
    ]
    header = ["Arm", *(f"{token}, {kind}" for kind in kinds.values() for token in ("Query's =", "Answer"))]
    sheet.table("The query's = and answer, at the last slice", header, rows)


@exhibit("The syntax embeddings", about=["E1"])
def syntax_embeddings(sheet: Sheet) -> None:
    """The alignment of each syntax token's embedding, as a mean over seeds. A token on the axis carries it
    into every context, whatever the op.
    """
    roles, arms = sheet.params("E1").syntax_roles, sheet.arms_with("alignment", "difference")
    table = sheet.runs.table("alignment").where(slice=0)
    matrix = np.array([table.values("difference", arm, by={"role": roles}).mean(0) for arm in arms])
    names = [TOKENS[role].replace("↵", "line break").replace(",", "comma") for role in roles]
    most = "; ".join(
        f"{arm} {row.max():.2f} ({names[row.argmax()]})" for arm, row in zip(arms, matrix, strict=True)
    )
    axes = sheet.panel(
        f"A shaded table. The highest in each arm: {most}.", height=0.35 + 0.2 * len(arms)
    ).subplots()
    _numbers(axes, matrix, 1, 7.5)
    _name_rows(axes, arms)
    for column, name in enumerate(names):
        axes.text(column, -0.7, name, ha="center", va="bottom", size=7.5)


@exhibit("Alignment against the evidence", about=["E1"])
def evidence(sheet: Sheet) -> None:
    """Alignment at the query's = and the last slice, as a mean over seeds. Contexts are binned by the
    posterior that their examples give to the op difference, and each bin is drawn at its lower edge.
    """
    table = sheet.runs.table("evidence").where(role=QUERY_EQUALS, slice=sheet.params("E1").last_slice)
    kinds = {kind: table.where(contexts=kind) for kind in ("difference", "other_ops")}
    lines = {
        arm: [rows.values("alignment", arm, by="posterior_from").mean(0) for rows in kinds.values()]
        for arm in sheet.arms_with("evidence", "alignment")
    }

    def alt(arms: Sequence[str]) -> str:
        ends = "; ".join(f"{arm} {lines[arm][0][0]:.2f} to {lines[arm][0][-1]:.2f}" for arm in arms)
        return f"Lines of alignment against the posterior. On difference contexts, first bin to last: {ends}."

    for panel, grid in _grids(sheet, list(lines), alt, rows=3):
        for arm, axes in grid.items():
            for index, (kind, rows) in enumerate(kinds.items()):
                style = sheet.series(index, label=f"contexts of {kind.replace('_', ' ')}", markersize=3)
                axes.plot(rows.levels("posterior_from", arm), lines[arm][index], **style)
            axes.set(xticks=[0, 0.5, 1], ylim=_padded(*(line for both in lines.values() for line in both)))
        _finish(panel, "posterior on difference", "alignment", 2)


def _edited_arms(sheet: Sheet) -> list[str]:
    """Those that have edits, in E2's order. Any other comes last."""
    sheet.arms_with("edits", among=["control"])
    params = sheet.params("E2")
    scored = [*params.candidates, *params.references]
    arms = [arm for arm in sheet.arms_with("edits") if arm != "control"]
    return sorted(arms, key=[*scored, *arms].index)


def _role(sheet: Sheet, arm: str) -> str:
    params = sheet.params("E2")
    return (
        "candidate" if arm in params.candidates else "reference" if arm in params.references else "post hoc"
    )


def net_drop(sheet: Sheet, arm: str, by: dict[str, Any], **where: Any) -> tuple[np.ndarray, np.ndarray]:
    """An arm's mean fall in eem less the control's, and the way from its clean eem to the target null's."""
    edits = sheet.runs.table("edits").where(**where)

    def fall(of: str, to: str) -> np.ndarray:
        return (edits.values("eem_clean", of, by=by) - edits.values(to, of, by=by)).mean(0)

    return fall(arm, "eem_edited") - fall("control", "eem_edited"), fall(arm, "eem_null")


def _dose_plot(sheet: Sheet, axes: Axes, arm: str, site: str) -> None:
    """The operators side by side, each with its doses."""
    params = sheet.params("E2")
    ticks: dict[Any, str] = {}
    for operator in sorted(params.doses, key=lambda operator: -len(params.doses[operator])):
        by = {"dose": params.doses[operator], "op": (params.target, *params.other_ops)}
        drop, way = net_drop(sheet, arm, by, site=site, operator=operator)
        target, worst = drop[:, 0], drop[:, 1:].max(1)
        x = max(ticks, default=-2) + 2 + np.arange(len(drop))
        ticks |= {at: FRACTIONS.get(dose, f"{dose:g}") for at, dose in zip(x, by["dose"], strict=True)}
        axes.plot(x, target, **sheet.series(0, label=params.target))
        axes.plot(x, worst, **sheet.series(1, label="worst other op", linestyle="-", mfc="white"))
        axes.text(
            x.mean(), -0.13, f"{operator:.4}.", transform=axes.get_xaxis_transform(), ha="center", va="top"
        )
    null = way[0, 0]  # the same under every edit
    axes.axhline(null, color=INK, linestyle="-", linewidth=0.6, label="target null")
    axes.axhline(params.min_share * null, color=INK, linestyle="--", linewidth=0.9, label="gate: grades")
    axes.axhline(params.max_spill, color=INK, linestyle=":", label="gate: selective")
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(title=f"at {site}", xlim=(-0.6, max(ticks) + 0.8))


@exhibit("Dose against net drop, with both gates", about=["E2", "P2"])
def doses(sheet: Sheet) -> None:
    """The net drop in eem under each edit, weakest dose first. To grade, the line for difference must rise
    and end above the dashed gate, which is a set share of the way to the target null. To be selective, the
    worst other op must stay under the dotted gate.
    """
    sites, plots = sheet.params("E2").sites, []
    for arm in _edited_arms(sheet):
        gists = " ".join(_gist(sheet, arm, site) for site in sites)
        panel = sheet.panel(f"Net drop against dose for {arm}. {gists}", height=2.9)
        panel.suptitle(f"{arm} ({_role(sheet, arm)})", weight="bold")
        grid = panel.subplots(1, len(sites), sharey=True)
        for site, axes in zip(sites, grid, strict=True):
            _dose_plot(sheet, axes, arm, site)
        grid[0].set_ylabel("net drop")
        _legend(panel, 3)
        plots += list(grid)
    heights = [line.get_ydata() for axes in plots for line in axes.lines]
    for axes in plots:
        axes.set_ylim(_padded(*heights))


def _gist(sheet: Sheet, arm: str, site: str) -> str:
    params = sheet.params("E2")
    drop = net_drop(
        sheet, arm, {"op": (params.target, *params.other_ops)}, **FULL_PROJECTION | {"site": site}
    )[0]
    return (
        f"At {site}, the full projection takes {drop[0]:.2f} off {params.target}, and at most "
        f"{drop[1:].max():.3f} off another op."
    )


def _gate_plot(axes: Axes, checks: Sequence[Check | None], limits: tuple[float, float]) -> None:
    """One row for each cell. A cell with one dose has no check of whether it grades."""
    made = {row: check for row, check in enumerate(checks) if check}
    for met, marker, colour in ((True, "o", INK), (False, "x", ORANGE)):
        rows = [row for row, check in made.items() if check.met == met]
        axes.plot([made[row].value for row in rows], rows, marker, color=colour)
    gate = made[min(made)]
    axes.axvspan(gate.bound, limits[gate.op == ">="], color=GREEN, alpha=0.13, linewidth=0)
    axes.axvline(gate.bound, color=GREY, linestyle="--", linewidth=0.9)
    axes.set(xlim=limits, ylim=(len(checks) - 0.5, -0.5))
    axes.locator_params("x", nbins=2)
    axes.xaxis.set_major_formatter(lambda x, _: f"{x:g}".replace("-", "−"))
    axes.tick_params("y", length=0)


def _closest(cells: Sequence[str], checks: dict[str, Check]) -> str:
    """The cell whose worst gate is missed by the least factor. An edit that does nothing is far off."""
    gates = {
        cell: [checks[f"{cell}: {gate}"] for gate in GATES]
        for cell in cells
        if f"{cell}: largest dip" in checks  # a cell with one dose cannot grade
    }

    def shortfall(cell: str) -> float:
        return max(0 if check.met else check.gap / max(check.bound, check.value) for check in gates[cell])

    if both := [cell for cell in gates if shortfall(cell) == 0]:
        return f"these meet every gate: {'; '.join(f'`{cell}`' for cell in both)}."
    cell = min(gates, key=shortfall)
    misses = (
        f"its {gate} is {check.value:.3g}, against a gate of {check.bound:g}"
        for gate, check in zip(GATES, gates[cell], strict=True)
        if not check.met
    )
    return f"`{cell}` came closest to meeting both tests: {', and '.join(misses)}."


@exhibit("The cells of E2", about=["E2"])
def cells(sheet: Sheet) -> None:
    """Each arm, site and operator, with the three figures that E2's rule compared. The shaded side of a gate
    meets it: a dot is within, and a cross is not. A cell grades if it meets the first two, and is selective
    if it meets the third. A star marks one that does both. Grading takes two doses, which reflection lacks.
    """
    params, trace = sheet.params("E2"), sheet.traces("E2")[0]
    checks, rows = {check.label: check for check in trace.checks}, []
    for role, arms in {"candidates": params.candidates, "references": params.references}.items():
        every = [" / ".join(cell) for cell in product(arms, params.sites, params.doses)]
        sheet.highlight(f"Of the cells of the {role}, {_closest(every, checks)}")
    pairs = list(product((*params.candidates, *params.references), params.doses))
    for site in params.sites:
        here = [f"{arm} / {site} / {operator}" for arm, operator in pairs]
        met = np.array(
            [[trace.notes[f"{cell}: {test}"] for test in ("grades", "selective")] for cell in here]
        )
        alt = (
            f"Dot plots of the {len(here)} cells at {site} against their gates: {met[:, 0].sum()} grade, "
            f"{met[:, 1].sum()} are selective, and {met.all(1).sum()} do both."
        )
        panel = sheet.panel(alt, height=0.75 + 0.17 * len(here))
        panel.suptitle(f"at {site}", weight="bold")
        grid = panel.subplots(1, len(GATES), sharey=True)
        columns = [[checks.get(f"{cell}: {gate}") for cell in here] for gate in GATES]
        for (gate, title), column, axes in zip(GATES.items(), columns, grid, strict=True):
            limits = _padded(0, *([c.value, c.bound] for c in trace.checks if c.label.endswith(gate)))
            _gate_plot(axes, column, limits)
            axes.hlines(np.arange(0, len(here), len(params.doses)) - 0.5, *limits, "#ccc", linewidth=0.5)
            axes.set_title(title, size=7.5)
        names = (f"{arm.removeprefix('anchor-')}, {operator}" for arm, operator in pairs)
        grid[0].set_yticks(
            range(len(here)),
            [f"★ {name}" if all(both) else name for both, name in zip(met, names, strict=True)],
        )
        for cell, flags, *found in zip(here, met, *columns, strict=True):
            rows.append([cell, *(check.value if check else "" for check in found), *flags])
    sheet.table(
        f"All {len(rows)} cells",
        ["Cell", "Largest dip", "Share at the last dose", "Worst other op", "Grades", "Selective"],
        rows,
    )


@exhibit("Each other op's drop against its posterior", about=["E2"])
def spill(sheet: Sheet) -> None:
    """The net drop on each other op under the full projection at every position, against the mean posterior
    on difference in that op's contexts. If the spill came of mistaking an op for difference, the two would
    rise together. Mind the range of the posterior, and that each arm has its own scale. The dotted line is
    the gate.
    """
    params = sheet.params("E2")
    by = {"op": params.other_ops}
    control = sheet.arms_with("plausibility", among=["control"])[0]
    posterior = sheet.runs.table("plausibility").values("posterior", control, by=by).mean(0)
    drops = {arm: net_drop(sheet, arm, by, **FULL_PROJECTION)[0] for arm in _edited_arms(sheet)}

    def alt(arms: Sequence[str]) -> str:
        worst = "; ".join(f"{a} {drops[a].max():.3f} ({params.other_ops[drops[a].argmax()]})" for a in arms)
        return (
            f"Scatter plots, with posteriors of {posterior.min():.3f} to {posterior.max():.3f}. The worst "
            f"drop: {worst}."
        )

    for panel, grid in _grids(sheet, list(drops), alt, rows=3, shared_y=False):
        for arm, axes in grid.items():
            for index, op in enumerate(params.other_ops):
                axes.plot(
                    posterior[index],
                    drops[arm][index],
                    **sheet.series(index, label=op, linestyle="none"),
                )
            axes.axhline(params.max_spill, color=INK, linestyle=":")
            axes.set(xlim=_padded(posterior), ylim=_padded(0, params.max_spill, drops[arm]))
            axes.locator_params(nbins=3)
        _finish(panel, "posterior on difference", "net drop", 3)
    rows = [
        [op, posterior[i], *(drop[i] for drop in drops.values())] for i, op in enumerate(params.other_ops)
    ]
    sheet.table("The posteriors and net drops", ["Op", "Posterior", *drops], rows)


@exhibit("The answer matrices (post hoc)", about=["P1"])
def answers(sheet: Sheet) -> None:
    """For contexts of each op (rows), the mass that a predictor puts on each op's answer (columns), as a mean
    over seeds. The first pair is the Bayes predictor, with and without the op difference. Each other pair is
    an arm, clean and with the axis projected out at every position. The box marks the contexts of difference.
    """
    params, table = sheet.params("E2"), sheet.runs.table("answers")
    arms = sheet.arms_with(
        "answers", among=["control", "anchor-no-emb", *params.candidates, *params.references]
    )
    pairs = [
        ("Bayes predictor", arms[0], ("ceiling", "target_null")),
        *((a, a, ("clean", "projected")) for a in arms),
    ]
    for name, arm, columns in pairs:
        matrices = [table.values(column, arm, by={"op": OPS, "answer_op": OPS}).mean(0) for column in columns]
        before, after = (np.diag(matrix) for matrix in matrices)
        alt = (
            f"Two shaded tables for {name}. From {columns[0]} to {columns[1]}, the mass on the true answer "
            f"goes from {before[DIFFERENCE]:.2f} to {after[DIFFERENCE]:.2f} for difference, and from "
            f"{np.delete(before, DIFFERENCE).mean():.2f} to {np.delete(after, DIFFERENCE).mean():.2f} for "
            "the others."
        )
        panel = sheet.panel(alt, height=2.2)
        panel.suptitle(name, weight="bold")
        short = [op.removesuffix("-hsv").replace("difference", "diff.") for op in OPS]
        for column, matrix, axes in zip(columns, matrices, panel.subplots(1, 2), strict=True):
            _numbers(axes, matrix, 0.9, 6.5)
            axes.axhspan(
                DIFFERENCE - 0.5, DIFFERENCE + 0.5, fill=False, edgecolor=INK, linewidth=0.8, clip_on=False
            )
            axes.set_title(column.replace("_", " "))
            for place, op in enumerate(short):
                axes.text(place, len(OPS) - 0.3, op, ha="center", va="top", rotation=90, size=7.5)
        _name_rows(panel.axes[0], short)


spill_by_token = spill_exhibit.spill_by_token  # the report draws the exhibits that this file names, in order
