"""Firmness and power in words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..errors import count, listing
from ..project import disclosures
from ..resampling.effects import Effect
from ..resampling.firmness import FIRM
from ..resampling.power import LEVEL
from ..rules.outcome import DECIDED
from ..scoring.verdicts import Score
from .checks import firmness_text, number, share_text
from .lines import Line, bullet, wrapped
from .verdict_table import heading


def _replaced_text(share: float) -> str:
    return f"in {share_text(share)} the rule erred on a blend, and whole runs stood in"


def _whole_runs_text(reason: str) -> str:
    return f"drawn as whole runs, since {reason}; no resample holds a run unlike those made"


def remarks(firmness: Mapping[str, Any], unit_name: str) -> Iterator[str]:
    """What there is to say of an entry's firmness, beyond its agreement."""
    if firmness["agreement"] is None:
        yield firmness["reason"]
    if "verdict_agreement" in firmness:
        yield f"the verdict alone, whatever is found, recurs in {share_text(firmness['verdict_agreement'])}"
    for other in firmness.get("others", ()):
        example = f", such as: {other['example']}" if "example" in other else ""
        yield f"instead, in {share_text(other['share'])}: {other['outcome']}{example}"
    by_outcome: dict[str, list[str]] = {}
    for removal in firmness.get("deciding", ()):
        by_outcome.setdefault(removal["outcome"], []).append(repr(removal["unit"]))
    for outcome, units in by_outcome.items():
        which = f"any one of the {unit_name}s" if len(units) > 1 else unit_name
        yield f"without {which} {listing(units)}: {outcome}"
    for limit in firmness.get("allowed", ()):
        way = "high" if limit["largest"] > limit["value"] else "low"
        yield (
            f"{limit['label']} is {number(limit['value'])}, with a seed band of {number(limit['band'])}; "
            f"the runs allow a true value as {way} as {number(limit['largest'])}"
        )
    if "replaced" in firmness:
        yield _replaced_text(firmness["replaced"])
    if firmness["agreement"] is not None and "reason" in firmness:
        yield _whole_runs_text(firmness["reason"])


def firmness_lines(score: Score, found: Mapping[str, Mapping[str, Any]], resamples: int) -> Iterator[Line]:
    unit = score.study.plan.unit_name
    yield Line(heading(score), bold=True)
    yield from wrapped(
        f"Agreement is the share of {resamples:,} simulated experiments, each with new {unit}s, that come "
        f"out as this one did. Firm means {FIRM} or more. No verdict is changed by it."
    )
    width = min(20, max(len("entry"), *map(len, score.judgements)))
    yield Line(f"\n{'entry':<{width}}  {'verdict':<24}  {'agreement':<13}  standing")
    for name, judgement in score.judgements.items():
        firmness, colour = found.get(name), None
        agreement = firmness_text(firmness)
        if firmness and firmness["agreement"] is not None:
            colour = "green" if firmness["firm"] else "yellow"
        row = f"{name:<{width}}  {judgement.outcome!s:<24}  {agreement:<13}  {score.standing_of(judgement)}"
        yield Line("")
        yield from (line._replace(bold=True) for line in wrapped(row, 0, colour, hang=2))
        if firmness is None:
            yield from wrapped(f"no verdict: {judgement.outcome.reason}", 2, hang=2)
            continue
        if len(firmness.get("met", ())) > 1:
            for criterion, share in firmness["met"].items():
                yield from wrapped(f"met in {share_text(share)}: {criterion}", 2, hang=2)
        for remark in remarks(firmness, unit):
            yield from wrapped(remark, 2, hang=2)


def _chance_text(estimate: Mapping[str, Any]) -> str:
    low, high = estimate["interval"]
    return f"{estimate['chance']:.2f} ({low:.2f} to {high:.2f})"


def _design_lines(designs: Sequence[Mapping[str, Any]], unit: str) -> Iterator[Line]:
    """A column for each size, three abreast, and a row for each outcome."""
    columns = []
    for design in designs:
        least, most = min(design["units"].values()), max(design["units"].values())
        head = count(most, unit) if least == most else f"{least} to {count(most, unit)}"
        if design["planned"]:
            head += ", planned"
        columns.append(
            (head, {chances["outcome"]: chances for chances in design["outcomes"]}, design["all_met"])
        )
    rows = {
        outcome: 0
        for _, chances, _ in columns
        for outcome in chances
        if chances[outcome]["interval"][1] >= 0.005
    }
    never = {"chance": 0, "interval": (0, 0)}
    for start in range(0, len(columns), 3):
        part = columns[start : start + 3]
        table = {"": [head for head, _, _ in part]}
        table |= {row: [_chance_text(chances.get(row, never)) for _, chances, _ in part] for row in rows}
        if any(row.startswith(DECIDED) for row in rows):
            table["as expected"] = [_chance_text(met) for _, _, met in part]
        for row, cells in table.items():
            if len(row) > 26:
                yield from wrapped(row, 2, hang=2)
                row = ""
            yield Line(f"  {row:<26} {' '.join(f'{c:<23}' for c in cells)}".rstrip())
    examples = {
        o["outcome"]: o["example"] for d in reversed(designs) for o in d["outcomes"] if "example" in o
    }
    for outcome in sorted(rows.keys() & examples.keys()):
        yield from wrapped(f"{outcome}, such as: {examples[outcome]}", 2, hang=2)


def _power_remarks(power: Mapping[str, Any], unit: str, stated: bool) -> Iterator[str]:
    needed = power["needed"]
    goal = f"a chance of {needed['chance']:g} that all its criteria are met"
    if needed["units"] is None:
        yield f"no number of {unit}s up to {needed['searched']} an arm gives {goal}"
    else:
        larger = [design for design in power["designs"] if min(design["units"].values()) > needed["units"]]
        falls = any(design["all_met"]["chance"] < needed["chance"] - 0.03 for design in larger)
        text = f"{count(needed['units'], unit)} an arm give {goal}"
        yield f"{text}, but more {unit}s lower it" if falls else text
    if replaced := power["designs"][0]["replaced"]:
        yield _replaced_text(replaced)
    if stated and not power["effects"]:
        yield "the stated effects do not touch what it reads"
    if "reason" in power:
        yield _whole_runs_text(power["reason"])
        if power["effects"]:
            yield "an effect moves one column alone, so it breaks any identity between that and others"


def power_lines(
    score: Score, found: Mapping[str, Mapping[str, Any]], effects: Sequence[Effect]
) -> Iterator[Line]:
    unit = score.study.plan.unit_name
    yield Line(heading(score), bold=True)
    but = f", but for these true means: {'; '.join(map(str, effects))}" if effects else ""
    yield from wrapped(
        f"The chance of each outcome, if the truth has this pilot's means and spreads{but}. In brackets, an "
        f"{LEVEL:.0%} interval for how far off the pilot may be."
    )
    for note in (*disclosures.of_set(score.study, score.run_set), *disclosures.of_code(score.study)):
        yield from bullet(note, 0, "yellow")
    for name, power in found.items():
        judgement = score.judgements[name]
        yield Line("")
        yield from (line._replace(bold=True) for line in wrapped(f"{name}  {judgement.entry.claim}", hang=2))
        if not power["designs"]:
            lack = "too few units" if judgement.outcome.reached else "no verdict on the pilot"
            yield from wrapped(f"{lack}: {power['reason']}", 2, hang=2)
            continue
        yield from _design_lines(power["designs"], unit)
        for remark in _power_remarks(power, unit, bool(effects)):
            yield from wrapped(remark, 2, hang=2)
        for warning in power["warnings"]:
            text = f"! cannot {warning['cannot']} under any shift tried: {warning['criterion']}"
            yield from wrapped(text, 2, "red", hang=2)
