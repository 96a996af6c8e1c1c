"""The latch study's exhibit in the report."""

from collections import Counter

from experiments.anchoring.spill_exhibit import HEADER, draw_spills, spills
from pytest_prereg.report import Sheet, exhibit


@exhibit("The spill, by arm and by the token on the axis", about=["L1", "L3"])
def spill_by_arm(sheet: Sheet) -> None:
    """Each mark is one run. Its row is the syntax token whose embedding lies on the axis, and its place is
    its largest fall in eem on another op under the full projection at every position. The upright strokes
    are medians over all the arms. The plot has every run that was made, also past the look that settled an
    entry.
    """
    arms = [arm for arm in sheet.arms_with("edits") if arm != "control"]
    lanes = {arm: list(spills(sheet.runs, sheet.params("L1"), [arm])) for arm in arms}
    tallies = []
    for arm, runs in lanes.items():
        counts = Counter(run.token for run in runs).most_common()
        tallies.append(f"{arm}: {', '.join(f'{token} {count}' for token, count in counts)}")
    summary = f"Runs by the token on the axis. {'; '.join(tallies)}."
    sheet.highlight(summary)
    draw_spills(sheet, lanes, summary)
    rows = [run for runs in lanes.values() for run in runs]
    sheet.table(f"All {len(rows)} runs", HEADER, rows)
