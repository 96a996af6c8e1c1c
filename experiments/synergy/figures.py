"""The synergy study's exhibits for `prereg report`. They are no part of the freeze, and need no torch."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pytest_prereg import Incomplete, Runs
from pytest_prereg.report import Sheet, exhibit

from .confound import CONFIGURATION, KINDS, POOLED, confound_check
from .inference import ratio_gap, regress
from .metrics import LOG_2, phi

INK, GREY = "#1b1f23", "#6a737d"
MODELS = (INK, "#009e73")  # blue and orange are the kinds'
PLURALS = {"idiom": "idioms", "literal": "literal phrases"}
RISES, FALLS = "more synergy →", "← more synergy"
METRICS = {  # in pairs, which share a panel
    "H": ("H", "← concentrated"),
    "syn_frac": ("syn_frac", RISES),
    "H_u": ("H_u", "H + synergy →"),
    "ratio_u": ("H_u / H", RISES),
    "H_s_log": ("H_s^log", RISES),
    "ratio_s_log": ("H_s^log / H", RISES),
    "H_s_log_signed": ("signed H_s^log", RISES),
    "ratio_s_log_signed": ("signed H_s^log / H", RISES),
    "H_s": ("H_s", FALLS),
    "ratio_s": ("H_s / H", FALLS),
    "H_s_reg": ("H_s^reg", FALLS),
    "ratio_s_reg": ("H_s^reg / H", FALLS),
}


def _primary(sheet: Sheet, table: str) -> dict[str, Runs]:
    """By model: the table's rows in the configuration that the hypotheses are about."""
    if len(sheet.arms_with(table)) < len(KINDS):
        raise Incomplete("it takes the runs of both kinds of phrase")
    params = sheet.params("I1")
    rows = sheet.runs.table(table).where(extent=params.extent, length=params.length)
    models = sorted(map(str, rows.levels("model", KINDS[0])), key=lambda model: _short(model).lower())
    return {_short(model): rows.where(model=model) for model in models}


def _short(model: str) -> str:
    return model.rpartition("/")[2]


def _both(rows: Runs, column: str) -> list[np.ndarray]:
    return [rows.values(column, kind) for kind in KINDS]


def _text(value: float) -> str:
    return "+inf" if value == np.inf else f"{value:.3g}"


def _marks(sheet: Sheet, index: int, **more: Any) -> dict[str, Any]:
    """The first series has filled marks, and the others hollow ones."""
    return sheet.series(index, linestyle="none", markerfacecolor="white" if index else None, **more)


def _intervals(axes: Axes, y: np.ndarray, series: list[np.ndarray], styles: list[dict[str, Any]]) -> None:
    """Each of `series` is [point low high, phrase]. +inf has a column of its own, past the finite values."""
    finite = np.concatenate([values[np.isfinite(values)] for values in series])
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 1.0)
    span = high - low or 1.0
    edge = high + 0.25 * span
    for index, (values, style) in enumerate(zip(series, styles, strict=True)):
        point, start, end = np.minimum(values, edge)
        at, infinite = y + 0.4 * (index - (len(series) - 1) / 2), np.isinf(values[0])
        axes.hlines(at[~infinite], start[~infinite], end[~infinite], style["color"], linewidth=0.6)
        axes.plot(point, at, **style)
    axes.locator_params("x", nbins=3)
    axes.set_xlim(low - 0.06 * span, high + 0.06 * span)
    if any(np.isinf(values).any() for values in series):
        ticks = [tick for tick in axes.get_xticks() if finite.size and low <= tick <= high - 0.03 * span]
        axes.set_xticks([*ticks, edge], [*(f"{tick:g}" for tick in ticks), "+inf"])
        axes.axvspan(high + 0.12 * span, edge + 0.12 * span, color=GREY, alpha=0.12, linewidth=0)
        axes.set_xlim(right=edge + 0.12 * span)


@exhibit("Each metric by phrase and kind", about=["I1", "I2", "I4"])
def metrics(sheet: Sheet) -> None:
    """Each phrase's metrics in the primary configuration, with 95% bootstrap intervals over its contexts. The
    entropies are in nats, and the arrow under each plot gives its direction. H_s is +inf as soon as one
    context has no synergy: such a phrase stands in the grey column, with no interval. Phrases are in the
    order of H_u / H.
    """
    models = _primary(sheet, "metrics")
    first = next(iter(models.values()))
    orders = [np.argsort(-values, kind="stable") for values in _both(first, "ratio_u")]
    phrases = [[str(first.units(kind)[i]) for i in order] for kind, order in zip(KINDS, orders, strict=True)]
    idioms = len(phrases[0])
    y = np.array([*range(idioms), *range(idioms + 1, idioms + 1 + len(phrases[1]))])

    def of(rows: Runs, metric: str) -> np.ndarray:
        columns = (_both(rows, metric + end) for end in ("", "_low", "_high"))
        return np.array([np.concatenate([v[o] for v, o in zip(c, orders, strict=True)]) for c in columns])

    values = {metric: [of(rows, metric) for rows in models.values()] for metric in METRICS}
    means = {
        (m, model): [v.mean() for v in _both(rows, m)] for m in METRICS for model, rows in models.items()
    }
    styles = [
        _marks(sheet, i, color=MODELS[i % 2], markersize=3, markeredgewidth=0.7, label=m)
        for i, m in enumerate(models)
    ]
    for pair in zip(list(METRICS)[::2], list(METRICS)[1::2], strict=True):
        summary = "; ".join(
            f"{METRICS[metric][0]} under {model}, {' and '.join(map(_text, means[metric, model]))}"
            for metric, model in product(pair, models)
        )
        alt = (
            "Dots with intervals, a row for each phrase. The means of idioms and of literal phrases: "
            f"{summary}."
        )
        panel = sheet.panel(alt, height=1 + 0.135 * (len(y) + 2))
        grid = panel.subplots(1, 2)
        for metric, axes in zip(pair, grid, strict=True):
            _intervals(axes, y, values[metric], styles)
            axes.axhline(idioms, color=GREY, linewidth=0.6, linestyle="-")
            axes.set(title=METRICS[metric][0], xlabel=METRICS[metric][1], ylim=(y[-1] + 0.8, -1.3), yticks=[])
        labels = [(-1, "IDIOMS"), (idioms, "LITERAL"), *zip(y, phrases[0] + phrases[1], strict=True)]
        for index, (row, label) in enumerate(labels):
            weight, longest = (
                "bold" if index < 2 else "normal",
                len(label) >= max(len(t) for _, t in labels) - 3,
            )
            place = {"transform": grid[0].get_yaxis_transform(), "ha": "right", "va": "center"}
            grid[0].text(-0.04, row, label, size=7, weight=weight, in_layout=longest, **place)
        panel.legend(handles=grid[0].lines[: len(models)], loc="outside upper right", ncols=2)

    header = [f"{model}, {PLURALS[kind]}" for model in models for kind in KINDS]
    rows = [
        [name, direction, *(mean for model in models for mean in means[metric, model])]
        for metric, (name, direction) in METRICS.items()
    ]
    sheet.table("The mean of each kind", ["Metric", "Direction", *header], rows)
    metrics = [f"{name}{end}" for name, _ in METRICS.values() for end in ("", ", low", ", high")]
    for index, model in enumerate(models):
        columns = [column for by_model in values.values() for column in by_model[index]]
        named = [(phrase, kind) for kind, some in zip(KINDS, phrases, strict=True) for phrase in some]
        rows = [[*phrase, *row] for phrase, *row in zip(named, *columns, strict=True)]
        sheet.table(f"Each phrase under {model}", ["Phrase", "Kind", *metrics], rows)


@exhibit("The φ curve over the spread of s", about=["I4", "V1"])
def phi_curve(sheet: Sheet) -> None:
    """Below is the log synergy s of every context, in the primary configuration. Above is what a context adds
    to each of two metrics: max(0, s) to H_s^log, and φ(s) = −log(1 − e^−s) to H_s. They cross at s = log 2.
    In the grey part φ is +inf, so one context there makes its phrase's H_s infinite.
    """
    spreads = {model: _log_synergy(rows) for model, rows in _primary(sheet, "scores").items()}
    every = np.concatenate([s for both in spreads.values() for s in both])
    edges = np.arange(np.floor(10 * min(every.min(), -0.5)), np.ceil(10 * max(every.max(), 2)) + 1) / 10
    for model, both in spreads.items():
        shares = [
            f"{PLURALS[kind]}: s ≤ 0 in {np.mean(s <= 0):.0%}" for kind, s in zip(KINDS, both, strict=True)
        ]
        alt = (
            f"The falling curve φ(s) above histograms of s under {model}. Of the contexts of "
            f"{'; of '.join(shares)}."
        )
        top, bottom = sheet.panel(alt, height=3.3).subplots(2, sharex=True)
        s = np.geomspace(0.01, edges[-1], 200)
        top.plot(s, phi(s), color=INK, linestyle="-", label="φ(s)")
        top.plot([edges[0], 0, edges[-1]], [0, 0, edges[-1]], color=GREY, linestyle="--", label="max(0, s)")
        top.plot(LOG_2, LOG_2, "o", color=INK)
        top.annotate("φ = +inf", (0, 3.6), (-4, 0), textcoords="offset points", ha="right", va="top")
        top.set(title=model, ylabel="nats", ylim=(-0.15, 4), xlim=(edges[0], edges[-1]))
        top.legend(loc="upper right")
        for index, (spread, label) in enumerate(zip(both, shares, strict=True)):
            style = {name: sheet.series(index)[name] for name in ("color", "linestyle")}
            bottom.stairs(np.histogram(spread, edges)[0], edges, label=label, linewidth=1.2, **style)
        bottom.set(
            xlabel="s = log p − log max(q, r)", ylabel="contexts", ylim=(0, 1.45 * bottom.get_ylim()[1])
        )
        bottom.legend(loc="upper right")
        for axes in (top, bottom):
            axes.axvspan(edges[0], 0, color=GREY, alpha=0.12, linewidth=0)


def _log_synergy(scores: Runs) -> list[np.ndarray]:
    columns = ([np.concatenate(scores.rows(f"log_{x}", kind)) for x in "pqr"] for kind in KINDS)
    return [p - np.maximum(q, r) for p, q, r in columns]


@exhibit("Synergy against H: the ANCOVA", about=["I1", "I2"])
def ancova(sheet: Sheet) -> None:
    """Each mark is a phrase, in the primary configuration. The parallel lines are the fit of H_s^log on kind
    and H, and the height between them is the idiom effect that I1 tests.
    """
    models = _primary(sheet, "metrics")
    sheet.traces("I1")  # without a verdict there is no fit
    for model, rows in models.items():
        synergy, entropy = _both(rows, "H_s_log"), _both(rows, "H")
        y, h = np.concatenate(synergy), np.concatenate(entropy)
        idiom = np.repeat([1.0, 0.0], list(map(len, synergy)))
        effect, slope = regress(y, idiom, h), regress(y, h, idiom).estimate
        title = f"{model}: effect {effect.estimate:+.3f}, p = {effect.p:.2g}"
        panel = sheet.panel(f"H_s^log against H, with a fitted line for each kind. {title}.", height=2.9)
        axes, ends = panel.subplots(), np.array([h.min(), h.max()])
        for index, (kind, x, heights) in enumerate(zip(KINDS, entropy, synergy, strict=True)):
            axes.plot(x, heights, **_marks(sheet, index, label=PLURALS[kind]))
            axes.plot(
                ends,
                heights.mean() + slope * (ends - x.mean()),
                **sheet.series(index, marker="", label="their fit"),
            )
        axes.set(title=title, xlabel="H (nats)", ylabel="H_s^log (nats)")
        panel.legend(loc="outside lower center", ncols=2)

    table = confound_check(pd.concat(_frames(sheet)))
    names = [POOLED if row[0] == POOLED else _named(*row) for row in table[list(CONFIGURATION)].to_numpy()]
    figures = table[["effect", "effect_given_H", "effect_given_H_p", "attenuation"]].to_numpy()
    sheet.table(
        "Every configuration, and all pooled with errors clustered by phrase",
        ["Configuration", "Effect alone", "Effect given H", "Its p", "Attenuation"],
        [[name, *row] for name, row in zip(names, figures, strict=True)],
    )


def _named(model: str, extent: str, length: str) -> str:
    return f"{_short(model)}, {extent} · {length}"


def _configurations(sheet: Sheet) -> list[dict[str, Any]]:
    table = sheet.runs.table("metrics")
    levels = product(*(table.levels(key, KINDS[0]) for key in CONFIGURATION))
    return [dict(zip(CONFIGURATION, chosen, strict=True)) for chosen in levels]


def _frames(sheet: Sheet) -> Iterator[pd.DataFrame]:
    for configuration, kind in product(_configurations(sheet), KINDS):
        rows = sheet.runs.table("metrics").where(configuration)
        columns = {column: rows.values(column, kind) for column in ("H", "H_s", "H_s_log")}
        yield pd.DataFrame({**configuration, "phrase": rows.units(kind), "kind": kind, **columns})


@exhibit("The split of the ratio gap", about=["I3"])
def gap(sheet: Sheet) -> None:
    """The gap in H_s^log / H between idioms and literal phrases is the sum of two parts: one from the
    numerator, the synergy, and one from the denominator, H. I3 is about the primary configuration, in bold.
    """
    params, rows = sheet.params("I3"), []
    for model in _primary(sheet, "metrics"):
        gaps = {}
        for configuration in _configurations(sheet):
            if _short(configuration["model"]) != model:
                continue
            synergy, entropy = (
                _both(sheet.runs.table("metrics").where(configuration), column) for column in ("H_s_log", "H")
            )
            gaps[f"{configuration['extent']} · {configuration['length']}"] = ratio_gap(
                synergy[0], entropy[0], synergy[1], entropy[1]
            )
        primary = f"{params.extent} · {params.length}"
        names = sorted(gaps, key=lambda name: name != primary)
        total, numerator, denominator = np.array([gaps[name] for name in names]).T
        alt = (
            f"Bars of the gap's two parts under {model}. In {primary} the gap is {total[0]:.3g}: "
            f"{numerator[0]:.3g} from the numerator and {denominator[0]:.3g} from the denominator."
        )
        panel, y = sheet.panel(alt, height=1.1 + 0.3 * len(names)), np.arange(len(names))
        axes = panel.subplots()
        axes.barh(y, numerator, 0.55, color=sheet.series(0)["color"], label="numerator")
        # Parts of opposite sign both start at zero.
        start = np.where(numerator * denominator > 0, numerator, 0)
        hatched = {
            "color": "white",
            "edgecolor": sheet.series(1)["color"],
            "hatch": "//////",
            "linewidth": 0.7,
        }
        axes.barh(y, denominator, 0.55, start, label="denominator", **hatched)
        axes.plot(total, y, "D", color=INK, markeredgecolor="white", markersize=6, label="whole gap")
        axes.axvline(0, color=GREY, linewidth=0.6, linestyle="-")
        axes.set_yticks(y, names)
        axes.get_yticklabels()[0].set_fontweight("bold")
        axes.use_sticky_edges = False
        axes.set(title=model, xlabel="idioms less literal phrases", ylim=(len(names) - 0.5, -0.5))
        axes.locator_params("x", nbins=5)
        panel.legend(loc="outside lower center", ncols=3)
        rows += [[f"{model}, {name}", *gaps[name]] for name in names]
    sheet.table("The gaps and their parts", ["Configuration", "Gap", "Numerator", "Denominator"], rows)
