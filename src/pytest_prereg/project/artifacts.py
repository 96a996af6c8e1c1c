"""Checks the files that runs keep outside git against the digests that their manifests hold."""

from typing import NamedTuple

from .inputs import sha256
from .study import Study


class Checked(NamedTuple):
    sound: int
    problems: list[str]


def check(study: Study) -> Checked:
    sound, problems = 0, []
    for run_set in study.sets.values():
        for run in run_set.counted:
            for path, digest in run.manifest.get("artifacts", {}).items():
                file, whose = study.root / path, f"{run_set.name}: {study.plan.name_of(*run.key)}"
                if not file.is_file():
                    problems.append(
                        f"{whose}: its artifact {path} is not here. Copy it from where it was made."
                    )
                elif sha256(file) != digest:
                    problems.append(f"{whose}: its artifact {path} was altered. Restore it from a backup.")
                else:
                    sound += 1
    return Checked(sound, problems)
