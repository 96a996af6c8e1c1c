"""The page that a reviewer opens first in a bundle."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version

from ..errors import listing
from ..project import timestamps, witness
from ..project.study import Study
from ..report import markdown
from ..report.blocks import Block, Bullets, Code, Heading, Mono, Paragraph, Table, Text
from ..report.words import prose, sentence
from ..scoring.results import Results

NAME = "REVIEWING.md"


def _commands(studies: list[Study]) -> str:
    verify = "prereg verify"
    if any(study.plan.timestamp for study in studies):
        verify += " --roots ROOTS.pem    # the authority's certificates, which you fetch yourself"
    lines = [
        "# That nothing was changed since it was frozen or stored. This runs none of the authors' code.",
        verify,
        "# The verdicts, from the frozen rules. This and what follows run the authors' code.",
        "pytest prereg/",
    ]
    if looking := [study for study in studies if study.ledger.looks]:
        lines.append("# That each entry which stopped early was settled by its runs.")
        lines += [f"prereg look {study.name} --check" for study in looking]
    if runnable := [one for one in studies if one.plan.makes_its_runs and one.run_set("confirmatory").runs]:
        lines.append("# A stored run, drawn at random, made again and compared.")
        lines += [f"prereg reproduce {study.name} --sample 1" for study in runnable]
    return "\n".join(lines)


def _versions(studies: list[Study]) -> Iterator[list[Text]]:
    for study in studies:
        found = {
            f"{name} {number}"
            for run_set in study.sets.values()
            for run in run_set.counted
            for name, number in (run.manifest["versions"] or {}).items()
        }
        yield [study.name, listing(sorted(found), 40) if found else "not known", listing(study.plan.inputs)]


def _blocks(results: Results, left_out: Mapping[str, str], cleaned: list[str]) -> Iterator[Block]:
    studies = list(results.studies.values())
    yield Heading(1, "For the reviewer")
    yield Paragraph(
        prose(
            "This folder holds the plan of some preregistered experiments, the rules that score them, "
            "every run "
            "on record, and the code. `report/report.html` has the findings. To check them yourself, install "
            f"pytest-prereg {version('pytest-prereg')} or later, and run these commands here. They need no "
            "git."
        )
    )
    yield Code(_commands(studies), "sh")
    yield Heading(2, "What the runs were made with")
    yield Table("versions", ["Study", "Versions", "Input data"], list(_versions(studies)))
    yield Heading(2, "The order of plan and runs")
    stamped = [f"{study.name}: {line}" for study in studies for line in timestamps.order(study)]
    if stamped:
        yield Bullets(list(map(sentence, stamped)))
    yield Paragraph("A bundle has no git history. For what git showed, you have only the authors' word:")
    told = [f"{study.name}: {witness.order(study)}" for study in studies if study.frozen]
    yield Bullets([sentence(line) for line in (*told, *results.notes)] or ["No study is frozen."])
    if left_out or cleaned:
        yield Heading(2, "What was left out")
        items: list[Text] = [(Mono(path), f" {why}.") for path, why in left_out.items()]
        items += [(Mono(path), " lost comments or outputs that could name the authors.") for path in cleaned]
        yield Bullets(items)


def guide(results: Results, left_out: Mapping[str, str], cleaned: list[str]) -> bytes:
    return markdown.document(_blocks(results, left_out, cleaned)).encode()
