"""Sees to it that git takes a study's record, though many projects ignore runs/, *.csv or *.json."""

from ..errors import PreregError
from ..paths import ID_LENGTH, MANIFEST, RULES, TIMESTAMPS
from ..plan.schema import CONFIRMATORY, Key, combinations
from ..storage.runs import place_of
from .study import Study

MOST_PROBED = 200
_KEEP = "\n# The record of a preregistered study.\n!/{0}/\n!/{0}/**/\n" + "".join(
    f"!/{{0}}/**/*.{kind}\n" for kind in ("csv", "parquet", "npy", "json", "tsr")
)


def _sample_run_files(study: Study, sets: tuple[str, ...]) -> list[str]:
    """A path of each kind that the study will store, from its folder in experiments/."""
    plan, some_id = study.plan, "0" * ID_LENGTH
    levels = combinations(plan.grid)[0]
    places = [place_of(Key(arm, units[0], levels)) for arm, units in plan.units_of(CONFIRMATORY).items()]
    others = (*plan.sets, *plan.candidates, *sets)
    runs = [f"{CONFIRMATORY}/{place}" for place in places[:MOST_PROBED]]
    runs += [f"{name}/{places[0]}" for name in others]
    files = [f"{run}/{some_id}/{MANIFEST}" for run in runs]
    for name, table in plan.outputs.items():
        kinds = ("csv", "parquet") if table.keys else ("csv",)  # a table with keys may be long
        files += [f"{runs[0]}/{some_id}/{name}.{kind}" for kind in kinds]
    return [f"runs/{file}" for file in (*files, f"begun-{some_id}.json", f"files-{some_id}.json")]


def keep_in_git(study: Study, *sets: str) -> list[str]:
    """Add exceptions where git would ignore the record, and give a note for the user on each file edited.

    `sets` are those to be written that the plan may not declare.
    """
    ask, notes = study.repository.ask, []
    for folder, samples in (
        (RULES, [f"ledger/{study.name}/0001.json", f"ledger/{study.name}/{TIMESTAMPS}/0.tsr"]),
        (f"experiments/{study.name}", _sample_run_files(study, sets)),
    ):
        check = ["check-ignore", "--no-index", *(f"{folder}/{sample}" for sample in samples)]
        if not (ignored := ask(*check).splitlines()):
            continue
        pattern = ask("check-ignore", "--no-index", "--verbose", ignored[0]).partition("\t")[0]
        file, top = study.root / folder / ".gitignore", samples[0].partition("/")[0]
        before = file.read_bytes() if file.exists() else None
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("ab") as ignore:
            ignore.write(_KEEP.format(top).encode())
        if ask(*check):  # no exception can reach inside a folder that is itself ignored
            if before is None:
                file.unlink()
            else:
                file.write_bytes(before)
            raise PreregError(
                f"git ignores {folder}/{top}, which must be committed. Mend {pattern}, "
                "or give this project a repository of its own with `git init`."
            )
        notes.append(
            f"Edited {folder}/.gitignore: {pattern} had git ignore {folder}/{top}, which must be committed."
        )
    return notes
