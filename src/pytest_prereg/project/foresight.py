"""Refuses the unregistered runs that would show how registered ones come out."""

from collections.abc import Iterable
from typing import Any

from ..errors import PreregError, listing
from ..plan.schema import CONFIRMATORY, REHEARSAL, Key
from .study import Study


def refuse_foreseen(study: Study, name: str, runs: Iterable[tuple[Key, Any]]) -> None:
    """Refuse runs of the unregistered set `name`, each a key and its settings, that are also registered."""
    plan = study.plan
    registered = {key for run_set in plan.registered_sets for key in plan.keys_of(run_set)}
    if name == REHEARSAL:  # it leaves no record, so no settings make it safe
        units = {key.unit for key in registered}
        for version in study.ledger.versions:
            earlier = version.snapshot.plan
            units.update(
                *(arm for run_set in earlier.registered_sets for arm in earlier.units_of(run_set).values())
            )
        if shared := dict.fromkeys(repr(key.unit) for key, _ in runs if key.unit in units):
            raise PreregError(
                f"the rehearsal would show how the registered {plan.unit_name}s {listing(shared, 3)} come "
                "out, "
                f"and it leaves no record. Give it other {plan.unit_name}s."
            )
        return
    settings = {arm: plan.settings_of(CONFIRMATORY, arm) for arm in plan.arms}
    if same := [
        plan.name_of(*key) for key, given in runs if key in registered and given == settings[key.arm]
    ]:
        raise PreregError(
            f"the set {name} has the very runs that are registered ({listing(dict.fromkeys(same), 3)}), "
            f"so these could confirm nothing. Give one of the two other {plan.unit_name}s."
        )
