"""Sees to it that git takes a study's record, though many projects ignore runs/, *.csv or *.json."""

from ..errors import PreregError
from ..paths import ID_LENGTH, MANIFEST, RULES
from ..plan.schema import CONFIRMATORY
from ..storage.runs import place_of
from .study import Study

MOST_PROBED = 200
_KEEP = "\n# The record of a preregistered study.\n!/{0}/\n!/{0}/**/\n!/{0}/**/*.csv\n!/{0}/**/*.json\n"


def keep_in_git(study: Study, *sets: str) -> None:
    """`sets` are those to be written that the plan may not declare."""
    plan, git = study.plan, study.witness.git
    places = [place_of(name, arm.units[0]) for name, arm in plan.arms.items()]
    runs = [f"runs/{name}/{places[0]}" for name in (CONFIRMATORY, *plan.sets, *sets)]
    runs += [f"runs/{CONFIRMATORY}/{place}" for place in places[1:MOST_PROBED]]
    files = [f"{run}/{'0' * ID_LENGTH}/{MANIFEST}" for run in runs]
    files += [files[0].replace(MANIFEST, f"{table}.csv") for table in plan.outputs]
    for folder, samples in (
        (RULES, [f"ledger/{study.name}/0001.json"]),
        (f"experiments/{study.name}", files),
    ):
        check = ["check-ignore", "--no-index", *(f"{folder}/{sample}" for sample in samples)]
        if git(*check):
            file, top = study.root / folder / ".gitignore", samples[0].partition("/")[0]
            lines = _KEEP.format(top).encode()
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("ab+") as ignore:
                ignore.seek(0)
                ignore.write(lines * (lines not in ignore.read()))
            if git(*check):
                pattern = str(git(*check, "--verbose")).partition("\t")[0]
                raise PreregError(
                    f"git ignores {folder}/{top}, which must be committed. Mend {pattern}, "
                    "or give this project a repository of its own with `git init`."
                )
