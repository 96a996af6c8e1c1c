"""False passes, firmness and power in words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..errors import listing
from ..project import disclosures
from ..resampling.effects import Effect
from ..resampling.estimates import LEVEL
from ..resampling.firmness import FIRM
from ..rules.intervals import counted
from ..scoring.soundness import rate_text, warnings_of
from ..scoring.verdicts import Score
from ..scoring.view import heading
from ..storage.format import FalsePass
from .checks import firmness_text, number, share_text
from .lines import Line, aligned, bullet, wrapped


def _replaced_text(share: float) -> str:
    return f"in {share_text(share)} the rule erred on predicted runs, and whole runs stood in"


def _method_remarks(found: Mapping[str, Any]) -> Iterator[str]:
    """What is out of the ordinary in how an entry was simulated, for its firmness or its power."""
    if "over" in found:
        yield f"drawn anew: {' and '.join(found['over'])}"
    if "pseudo_runs" in found:
        yield (
            f"it rests on there being no counterexample among the values of "
            f"{listing(found['pseudo_runs'], 3)}, so a new experiment is given the chance of one"
        )
    if "reason" in found:
        yield f"drawn as whole runs, since {found['reason']}"


def remarks(firmness: Mapping[str, Any], unit_name: str) -> Iterator[str]:
    """What there is to say of an entry's firmness, beyond its agreement."""
    if firmness["agreement"] is None:
        yield firmness["reason"]
    if "verdict_agreement" in firmness:
        yield f"the verdict alone, whatever is found, recurs in {share_text(firmness['verdict_agreement'])}"
    for other in firmness.get("others", ()):
        example = f", such as: {other['example']}" if "example" in other else ""
        yield f"instead, in {share_text(other['share'])}: {other['outcome']}{example}"
    removals: dict[tuple[str, str], list[str]] = {}
    for removal in firmness.get("deciding", ()):
        removals.setdefault((removal.get("of", unit_name), removal["outcome"]), []).append(
            number(unit) if isinstance(unit := removal["unit"], float) else repr(unit)
        )
    for (noun, outcome), units in removals.items():
        if len(units) == 1:
            which = noun
        else:
            which = f"any one of the {noun}s" if noun == unit_name else f"any one of these levels of {noun},"
        yield f"without {which} {listing(units)}: {outcome}"
    if "replaced" in firmness:
        yield _replaced_text(firmness["replaced"])
    if firmness["agreement"] is not None:
        yield from _method_remarks(firmness)


def false_pass_lines(found: Mapping[str, FalsePass], study: str) -> Iterator[Line]:
    """What a freeze or an amendment measured."""
    rates = [f"{name} {rate_text(rate)}" for name, one in found.items() if (rate := one["rate"]) is not None]
    if rates:
        yield from wrapped(f"False passes, where a claim is just false: {', '.join(rates)}", hang=2)
    for name, one in found.items():
        for warning in warnings_of(one):
            yield from wrapped(f"{name}: {warning}.", 0, "yellow", hang=2)
    if any(one["unsound"] for one in found.values()):
        yield from wrapped(
            "Noise passes a rule that picks arms, steps or rows by the values that it tests, that has a lax "
            "level, or that uses a number with no interval, even within `stats.best`. The manual's page on "
            f"false passes has a remedy for each. `prereg amend {study} --dry-run --reason ...` says whether "
            "mending it costs any standing."
        )
    if any("unmeasured" in one for one in found.values()):
        yield from wrapped("With no rate, a pass on a number of the rule's own is weak.")


def firmness_lines(score: Score, found: Mapping[str, Mapping[str, Any]]) -> Iterator[Line]:
    unit = score.study.plan.unit_name
    yield Line(heading(score), bold=True)
    new = "" if any("over" in firmness for firmness in found.values()) else f", each with new {unit}s,"
    yield from wrapped(
        f"Agreement is the share of simulated experiments{new} that come out as this one did. "
        f"Firm means {FIRM} or more. No verdict is changed by it."
    )
    cells = (
        [name, str(judgement.verdict), firmness_text(found.get(name)), score.standing_text(judgement)]
        for name, judgement in score.judgements.items()
    )
    header, *rows = aligned([["entry", "verdict", "agreement", "standing"], *cells])
    yield Line(f"\n{header}")
    for row, (name, judgement) in zip(rows, score.judgements.items(), strict=True):
        firmness, colour = found.get(name), None
        if firmness and firmness["agreement"] is not None:
            colour = "green" if firmness["firm"] else "yellow"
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


def _size_text(design: Mapping[str, Any], planned: Mapping[str, Any], unit: str) -> str:
    """A design by what sets it apart from the planned one."""
    levels = design.get("levels", {})
    other = [key for key in levels if levels[key] != planned["levels"][key]]
    if other:
        return counted([levels[other[0]]], other[0])
    if design is planned and levels:
        return "as planned"
    least, most = min(design["units"].values()), max(design["units"].values())
    text = counted([most], unit) if least == most else f"{least} to {counted([most], unit)}"
    return f"{text}, planned" if design is planned else text


def _design_lines(designs: Sequence[Mapping[str, Any]], unit: str, *, decides: bool) -> Iterator[Line]:
    """A column for each size, three abreast, and a row for each outcome that any size may well give."""
    every = [one for design in designs for one in design["outcomes"]]
    outcomes = dict.fromkeys(one["outcome"] for one in every if one["interval"][1] >= 0.005)
    never, columns = {"chance": 0, "interval": (0, 0)}, []
    for design in designs:
        chances = {one["outcome"]: one for one in design["outcomes"]}
        column = {"": _size_text(design, designs[0], unit)}
        column |= {outcome: _chance_text(chances.get(outcome, never)) for outcome in outcomes}
        if decides:
            column["as expected"] = _chance_text(design["all_met"])
        if runs := design.get("runs"):
            column["runs, on average"] = f"{runs['expected']:,.1f} of {runs['most']:,}"
        columns.append(column)
    for start in range(0, len(columns), 3):
        for row in columns[0]:
            cells = " ".join(f"{column[row]:<23}" for column in columns[start : start + 3])
            if len(row) > 26:
                yield from wrapped(row, 2, hang=2)
                row = ""
            yield Line(f"  {row:<26} {cells}".rstrip())
    examples = {one["outcome"]: one["example"] for one in reversed(every) if "example" in one}
    for outcome in sorted(outcomes.keys() & examples.keys()):
        yield from wrapped(f"{outcome}, such as: {examples[outcome]}", 2, hang=2)


def _needed_text(needed: Mapping[str, Any], designs: Sequence[Mapping[str, Any]], unit: str) -> str:
    noun, goal = needed["of"], f"a chance of {needed['chance']:g} that all its criteria are met"
    each = " an arm" if noun == unit else ""
    if needed["units"] is None:
        return f"no number up to {counted([needed['searched']], noun)}{each} gives {goal}"

    def size(design: Mapping[str, Any]) -> int:
        return int(min(design["units"].values()) if noun == unit else design["levels"][noun])

    text = f"{counted([needed['units']], noun)}{each} give {goal}"
    # A design that varies something else says nothing of this.
    along = [design for design in designs if design["planned"] or size(design) != size(designs[0])]
    larger = [design for design in along if size(design) > needed["units"]]
    if any(design["all_met"]["chance"] < needed["chance"] - 0.03 for design in larger):
        return f"{text}, but more lower it"
    return text


def _power_remarks(power: Mapping[str, Any], unit: str, stated: bool) -> Iterator[str]:
    planned = power["designs"][0]
    if "levels" in planned:
        sizes = [counted([number], key) for key, number in planned["levels"].items()]
        if unit in power["over"]:
            sizes.insert(0, counted(sorted(set(planned["units"].values())), unit))
        yield f"planned: {' and '.join(sizes)}"
    for needed in [power["needed"], *power.get("also_needed", ())]:
        yield _needed_text(needed, power["designs"], unit)
    if planned["replaced"]:
        yield _replaced_text(planned["replaced"])
    if stated and not power["effects"]:
        yield "the stated effects do not touch what it reads"
    yield from _method_remarks(power)
    if "reason" in power and power["effects"]:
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
        if measured := power.get("false_pass"):
            if measured["rate"] is not None:
                yield Line(f"  false passes, where its claim is just false: {rate_text(measured['rate'])}")
            for text in warnings_of(measured):
                yield from wrapped(f"! {text}", 2, "red", hang=2)
        if not power["designs"]:
            lack = "too few units" if judgement.outcome.reached else "no verdict on the pilot"
            yield from wrapped(f"{lack}: {power['reason']}", 2, hang=2)
            continue
        yield from _design_lines(power["designs"], unit, decides=bool(judgement.entry.options))
        for remark in _power_remarks(power, unit, bool(effects)):
            yield from wrapped(remark, 2, hang=2)
        for warning in power["warnings"]:
            text = f"! cannot {warning['cannot']} under any shift tried: {warning['criterion']}"
            yield from wrapped(text, 2, "red", hang=2)
