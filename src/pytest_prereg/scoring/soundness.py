"""What an entry's measured rate of false passes means for its pass."""

from collections.abc import Iterator
from typing import NamedTuple

from ..errors import listing
from ..rules.clarity import is_own
from ..rules.outcome import Outcome
from ..storage.format import FalsePass
from ..storage.ledger import Ledger, Version

LIMIT = 0.05


class Soundness(NamedTuple):
    measured: FalsePass | None = None
    """None for a draft, a selection, and an entry of an earlier release until it is recorded again."""
    required: bool = False
    """Whether the release that froze the entry measures false passes."""

    @property
    def rate(self) -> float | None:
        return self.measured["rate"] if self.measured else None

    def weakens(self, outcome: Outcome) -> bool:
        """Whether noise passes too often, or a number of the rule's own has had nothing to vouch for it."""
        if not self.measured:
            return False
        unmeasured = self.measured.get("unmeasured", {}) if self.required else {}
        results = (result for result in outcome.results if result.criterion.name in unmeasured)
        own = any(is_own(check) for result in results for check in result.trace.comparisons)
        return self.measured["unsound"] or own


def soundness_of(ledger: Ledger, entry: str, version: Version | None = None) -> Soundness:
    """As a version holds it, by default the one in force. Failing that, as a record made under it does."""
    if (version := version or ledger.current) is None:
        return Soundness()
    found = version.body.get("false_passes", {}).get(entry)
    for record in ledger.records:
        if record.body["plan"] == version.id:
            found = record.body.get("false_passes", {}).get(entry, found)
    first = next((one for one in ledger.versions if entry in one.body["rules"]), version)
    return Soundness(found, required="false_passes" in first.body)


def rate_text(rate: float) -> str:
    return f"{rate:.2f}" if rate >= 0.01 else "<0.01"


def warnings_of(measured: FalsePass) -> Iterator[str]:
    """Why a pass may be worth less than it looks."""
    if measured["unsound"]:
        yield f"false passes of {measured['rate']:.0%} make a pass weak: {measured['criterion']}"
    if unmeasured := measured.get("unmeasured"):
        yield f"no false-pass rate for {listing(unmeasured, 2)}: {next(iter(unmeasured.values()))}"
