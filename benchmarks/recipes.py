"""Takes each recipe of docs/how-to/recipes.md from a freeze to a verdict, with the real tool.

    python -m benchmarks.recipes [NAME ...] [--tools VENV/bin ...] [--keep]

The tools must be on the PATH, or in the folders given. The script for each is in tests/importing/recipes, and
--keep replaces the output that the tests read there. lm-evaluation-harness downloads two small models.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from .timing import PREREG, PYTEST

ROOT = Path(__file__).parents[1]
SCRIPTS = ROOT / "tests/importing/recipes"
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_DATASETS_OFFLINE": "1", "DO_NOT_TRACK": "1"}
ARMS: dict[str, dict[str, Any]] = {
    "hydra": {"sgd": {}},
    "inspect": {"mock": {"settings": {"model": "mockllm/model"}}},
    "lm-evaluation-harness": {
        "gpt2": {"settings": {"model": "openai-community/gpt2"}},
        "smollm2": {"settings": {"model": "HuggingFaceTB/SmolLM2-135M"}},
    },
}
RULE = """\
import pytest


@pytest.mark.prereg("recipe", "H1")
def test_claim(runs, params):
    assert {}
"""
CLUSTERED = 'runs.over("question", clusters="passage").compare("acc", "smollm2", "gpt2").above(params.floor)'
NAMES = ["Anna", "Ben", "Clara", "David", "Emma", "Frank", "Grace", "Henry"]
TOPICS = {
    "lives in": ["Paris", "London", "Rome", "Berlin", "Madrid", "Vienna"],
    "plays the": ["piano", "violin", "flute", "guitar", "trumpet", "cello"],
    "works as a": ["doctor", "teacher", "farmer", "lawyer", "nurse", "pilot"],
}


def recipes() -> dict[str, dict[str, Any]]:
    """The lines of plan under each of the page's headings."""
    sections = re.findall(
        r"(?ms)^## ([^\n]*)\n(?:(?!^## ).)*?```yaml\n(.*?)```", (ROOT / "docs/how-to/recipes.md").read_text()
    )
    return {title.lower().replace(" ", "-"): YAML(typ="safe").load(lines) for title, lines in sections}


def reading_quiz(passages: int = 30) -> str:
    """Passages that each say one thing of four people, with a question on each person."""
    rng, lines = random.Random(0), []
    for passage in range(passages):
        verb = rng.choice(list(TOPICS))
        people, things = rng.sample(NAMES, 4), rng.sample(TOPICS[verb], 4)
        text = " ".join(f"{person} {verb} {thing}." for person, thing in zip(people, things, strict=True))
        for answer, person in enumerate(people):
            question = f"As we have read, {person} {verb}"
            row = {"passage": f"p{passage}", "text": text, "question": question, "choices": things}
            lines.append(json.dumps(row | {"answer": answer}) + "\n")
    return "".join(lines)


def write_project(root: Path, name: str, lines: dict[str, Any]) -> None:
    shutil.copytree(SCRIPTS / name, root, ignore=shutil.ignore_patterns("output"), dirs_exist_ok=True)
    arms = ARMS.get(name, {"only": {}})
    table, spec = next(iter(lines["outputs"].items()))
    column = next(iter(spec["values"]))
    claim = f"The mean {column} is positive."
    check = f"runs.table({table!r}).mean({column!r}, {next(iter(arms))!r}) > params.floor"
    if name == "lm-evaluation-harness":
        claim, check = "SmolLM2 answers more questions than GPT-2, on other passages too.", CLUSTERED
        (root / "tasks/reading.jsonl").write_text(reading_quiz())
    entry = {"kind": "hypothesis", "claim": claim, "params": {"floor": 0}}
    study = {"frozen": ["prereg/test_recipe.py"], "seeds": [1], "arms": arms, "hypotheses": {"H1": entry}}
    (root / "hypotheses.yaml").write_text(json.dumps({"studies": {"recipe": study | lines}}, indent=1))
    (root / "prereg").mkdir()
    (root / "prereg/test_recipe.py").write_text(RULE.format(check))


def keep_output(root: Path, name: str, lines: dict[str, Any]) -> None:
    """Copy the files that the recipe reads from one run's folder, with nothing that names the machine."""
    out, kept = sorted(root.glob(".prereg/recipe/out/confirmatory/*/*/"))[0], SCRIPTS / name / "output"
    shutil.rmtree(kept, ignore_errors=True)
    for spec in lines["outputs"].values():
        for file in out.glob(re.sub(r"\{.*?\}", "*", spec["from"])):
            content = file.read_bytes()
            if file.suffix == ".jsonl":
                content = b"".join(content.splitlines(keepends=True)[:8])
            copy = kept / re.sub(r"(tfevents\.\d+)\..*", r"\1.host", file.relative_to(out).as_posix())
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content.replace(os.fsencode(out), b"out").replace(os.fsencode(root), b"."))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(recipes()))
    parser.add_argument("--tools", nargs="+", default=[], help="folders that hold the tools' programs")
    parser.add_argument("--keep", action="store_true")
    options = parser.parse_args()
    environment = os.environ | QUIET | {"PATH": os.pathsep.join([*options.tools, os.environ["PATH"]])}
    for name in options.names:
        print(f"\n## {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder).resolve()
            write_project(root, name, recipes()[name])
            for verb in ("freeze", "run", "record"):
                subprocess.run([*PREREG, verb, "recipe"], cwd=root, env=environment, check=True)
            subprocess.run([*PYTEST, "prereg"], cwd=root, env=environment, check=True)
            if options.keep:
                keep_output(root, name, recipes()[name])


if __name__ == "__main__":
    main()
