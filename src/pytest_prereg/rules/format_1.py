"""The entries that keep the methods of release 0.1.0, whose ledgers have format 1.

That release took a seed band of zero for a band, did not studentise a permutation test, and tested zeros and
ones like any other values. An entry that it froze must give the same verdict and figures until someone
changes that entry.
"""

from ..storage.essence import essence
from ..storage.ledger import Ledger
from ..storage.snapshot import Snapshot


def unchanged_entries(ledger: Ledger, snapshot: Snapshot, rules_now: dict[str, list[str]]) -> frozenset[str]:
    """The entries of a snapshot whose params and rules are those of a version in format 1."""
    unchanged = set()
    for version in ledger.versions:
        if version.body["format"] != 1:
            continue
        earlier = version.snapshot
        for name, entry in snapshot.plan.hypotheses.items():
            if name not in earlier.plan.hypotheses or entry.params != earlier.plan.hypotheses[name].params:
                continue
            rules = version.body["rules"][name]
            if earlier.sources == snapshot.sources or essence(earlier.sources, rules) == essence(
                snapshot.sources, rules_now[name]
            ):
                unchanged.add(name)
    return frozenset(unchanged)
