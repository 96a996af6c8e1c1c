"""Stores tables made elsewhere as a retrospective run set."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from . import audit
from .errors import PreregError, listing
from .files import digest_bytes
from .outputs import encode, illegal_values
from .schema import RETROSPECTIVE, SLUG
from .stamps import stamp
from .store import StoredRun, new_run, write_import
from .study import Study, refuse_on


def import_runs(study: Study, folder: Path, name: str) -> list[StoredRun]:
    """Store all the runs in `folder`, which has a file per table, or none of them."""
    plan = study.plan
    if not re.fullmatch(SLUG, name) or plan.standing_of(name) != RETROSPECTIVE:
        raise PreregError(f"an import is retrospective, and {name!r} cannot name such a set. Try --as pilot.")
    refuse_on(audit.record_faults(study))
    outputs: dict[Any, dict[str, Any]] = defaultdict(dict)
    for table, spec in plan.outputs.items():
        if (folder / f"{table}.csv").is_file():
            texts = ["arm", *(key for key, kind in spec.keys.items() if kind == "text")]
            texts += [plan.unit_name] * (not plan.seeded)
            frame = pd.read_csv(
                folder / f"{table}.csv",
                dtype=dict.fromkeys(texts, str),
                keep_default_na=False,
                na_values={column: [""] for column in spec.values},
                float_precision="round_trip",
            )
            for (arm, unit), rows in frame.groupby(["arm", plan.unit_name]):
                rows = rows.drop(columns=["arm", plan.unit_name]).dropna(axis=1, how="all")
                outputs[arm, int(unit) if plan.seeded else unit][table] = rows  # type: ignore[call-overload]
    runs = []
    files = {file.name: digest_bytes(file.read_bytes()) for file in sorted(folder.glob("*.csv"))}
    for (arm, unit), tables in outputs.items():
        run = new_run(
            stamp(study, name, arm, imported=True), arm, unit, encode(plan, arm, tables, whole=False)
        )
        if illegal := illegal_values(plan, run["tables"]):
            raise PreregError(f"{plan.name_of(arm, unit)} has {listing(illegal)}.")
        runs.append(run)
    write_import(study.root / study.folder_of(name), runs, {"study": study.name, "set": name, "files": files})
    return runs
