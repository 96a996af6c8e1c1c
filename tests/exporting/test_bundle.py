"""`prereg bundle`: what it takes, what it leaves, and what the anonymous form refuses."""

import json
import shutil
import zipfile
from contextlib import suppress

import pytest

from pytest_prereg import Failed, Project, start_run
from pytest_prereg.exporting import anonymity
from pytest_prereg.exporting.contents import Choices, gather
from pytest_prereg.exporting.scanning import scan, why_secret
from pytest_prereg.files import document_id
from pytest_prereg.project.code import digest_file
from pytest_prereg.storage.git import Repository

RUNNER = """\
# Written by Zoë Quillfeather, at the Institute of Examples
import importlib
import pathlib


def run(run):
    scale = importlib.import_module("experiments.hidden").SCALE  # keep this comment
    offset = float(pathlib.Path("experiments/offset.txt").read_text())
    return {"runs": {"score": run.settings["level"] + run.seed / scale + offset}}
"""
TOKEN = "hf_" + "a1" * 17


def sign(lab):
    """Give the project an author and a remote."""
    lab.commit()
    lab.git(
        "commit", "-q", "--allow-empty", "-m", "more", "--author", "Zoë Quillfeather <zq@lab.example.test>"
    )
    lab.git("remote", "add", "origin", "git@git.campus.test:deep-owls/study.git")
    return lab


def bundle(lab, *arguments, status=0):
    target = lab.root.parent / "bundle.zip"
    done = lab.prereg("bundle", "--out", target, *arguments, status=status)
    assert target.exists() == (status == 0)
    return done, target


def taken(lab, **options):
    return gather(Project(lab.root), Choices(**options))


def test_an_anonymous_bundle_is_whole_nameless_and_the_same_each_time(lab, tmp_path):
    lab.write("experiments/demo.py", RUNNER)
    lab.write("experiments/hidden.py", "SCALE = 100")
    lab.write("experiments/offset.txt", "0")
    lab.write("README.md", "By someone whom git does not know.")
    lab.write("prepare.sh", "No run reads this.")
    lab.edit("hypotheses.yaml", "rate: 0.1}", "rate: 0.1, tag: '#1'}  # as zq@lab.example.test has it")
    sign(lab).prereg("freeze", "demo", status=0)
    lab.commit()
    lab.prereg("run", "demo", status=0)
    ran_at = lab.git("rev-parse", "HEAD").strip()
    lab.commit()
    done, target = bundle(lab, "--anonymous")
    assert f"The stored runs name the commits that they were made at ({ran_at:.10})" in done.text
    assert "prepare.sh" in done.text
    with zipfile.ZipFile(target) as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
        archive.extractall(tmp_path / "review")
    assert sorted(name for name in files if "/runs/" not in name and "/ledger/" not in name) == [
        *("REVIEWING.md", "experiments/demo.py", "experiments/hidden.py", "experiments/offset.txt"),
        *("hypotheses.yaml", "prereg/helpers.py", "prereg/test_demo.py"),
        *("report/registration.md", "report/report.html", "report/report.ipynb", "report/verdicts.md"),
    ]
    whole = "".join(files.values())
    later_commit = lab.git("rev-parse", "HEAD")[:10]
    for telling in (
        "Quillfeather",
        "Institute",
        "zq@",
        "campus",
        str(tmp_path),
        "prereg-bundle-",
        later_commit,
    ):
        assert telling not in whole
    assert "# keep this comment" in whole and "git order checked" in files["REVIEWING.md"]
    review = lab.at(tmp_path / "review")
    review.prereg("verify", status=0)
    assert review.score().status(strict=True) == 0
    assert "base seed 1 identical same same" in review.prereg("reproduce", "demo", status=0).text
    first = target.read_bytes()
    moved = lab.at(shutil.copytree(lab.root, tmp_path / "elsewhere", copy_function=shutil.copyfile))
    assert bundle(moved, "--anonymous")[1].read_bytes() == first


def test_a_name_that_cannot_be_removed_is_told_and_may_be_allowed(lab):
    lab.append("prereg/helpers.py", "# Thanks to ZOË_QUILLFEATHER\n")
    lab.append("experiments/demo.py", "DATA = '/home/someone/data'\n")
    sign(lab).prereg("freeze", "demo", status=0)
    lab.fill()
    done, _ = bundle(lab, "--anonymous", "--hide", "Other ARM", status=10)
    assert "'ZOË_QUILLFEATHER' is an author's name, in prereg/ledger/demo/0001-freeze-" in done.text
    assert "(frozen or stored)" in done.text and "cannot be altered" in done.text
    assert "'/home/someone' is a path on some machine, in experiments/demo.py:3" in done.text
    assert "'other arm' is a text given with --hide, in hypotheses.yaml" in done.text
    lab.write("requirements-quillfeather.txt", "numpy")
    lab.write("requirements.txt", "-e /scratch/abc/tools")
    allowed = ["--allow", "zoë_quillfeather", "--allow", "experiments/demo.py"]
    _, target = bundle(
        lab, "--anonymous", *allowed, "--hide", "quillfeather.txt", "--exclude", "requirements*"
    )
    with zipfile.ZipFile(target) as archive:
        assert "requirements.txt" not in archive.namelist()
        guide = archive.read("REVIEWING.md").decode()
    assert "`requirements.txt` was excluded" in guide and "withheld" in guide and "quill" not in guide


@pytest.mark.parametrize("given_up", [False, True])
def test_a_message_that_an_earlier_release_stored_stays_out_of_an_anonymous_bundle(lab, tmp_path, given_up):
    lab.append("hypotheses.yaml", "    exclusions: {blew-up: {diverged: true, reason: Unstable.}}\n")
    sign(lab).prereg("freeze", "demo", status=0)
    with suppress(Exception), start_run("demo", "other", seed=1, root=lab.root):
        raise Failed() if given_up else OSError()
    [file] = lab.root.glob("experiments/demo/runs/*/*/*/run.json")
    old = json.loads(file.read_bytes()) | {"format": 2, "error": f"no /home/quillfeather/x for {TOKEN}"}
    file.write_text(json.dumps(old))
    file.parent.rename(file.parent.with_name(document_id(old)))
    shutil.rmtree(lab.root / ".git/prereg-journal")  # it knows the attempt by its first id
    lab.fill()
    lab.prereg("record", "demo", status=0)  # it names the run that was given up
    lab.commit()
    with zipfile.ZipFile(bundle(lab, "--anonymous")[1]) as archive:
        whole = b"".join(map(archive.read, archive.namelist())).decode()
        archive.extractall(tmp_path / "review")
    assert "quillfeather" not in whole.lower() and TOKEN not in whole
    review = lab.at(tmp_path / "review")
    assert "lost the error's text" in review.prereg("verify", status=0).text
    [failed] = [run for run in Project(review.root).study("demo").run_set().attempts if run.failed]
    assert (failed.id, failed.given_up) == (document_id(old), given_up)
    assert review.score().status() == lab.score().status()


def test_a_full_disk_is_told_with_the_files_name(finished):
    limited = (
        "import resource, pytest_prereg.cli as cli; resource.setrlimit(resource.RLIMIT_FSIZE, [300] * 2)"
    )
    for command, name in (("bundle", "demo"), ("export", "out"), ("report", "out")):
        study = ["demo"] if command == "export" else []
        done = finished.python("-c", f"{limited}; cli.main()", command, *study, "--out", "out")
        assert done.status == 10 and "File too large" in done.text and name in done.text


def test_a_fault_or_a_file_that_the_report_lacks_stops_it(finished):
    finished.write("experiments/demo/figures.py", "open('experiments/' + 'colours.txt').close()")
    finished.write("experiments/colours.txt", "red")
    done, target = bundle(finished, status=10)
    assert "--include PATH" in done.text and "colours.txt" in done.text
    target.write_text("my notes")
    assert "is no zip file" in finished.prereg("bundle", "--out", target, status=10).text
    target.unlink()
    finished.commit()
    # With no git, the bundle could not show that these runs had been there.
    shutil.rmtree(finished.root / "experiments/demo/runs/confirmatory/other.1")
    assert "was committed and is now gone" in bundle(finished, status=10)[0].text


@pytest.mark.parametrize("with_git", [True, False])
def test_it_takes_nothing_ignored_or_secret(finished, tmp_path, with_git):
    finished.write(".gitignore", "*.ckpt\n")
    for name, text in {"a.ckpt": "", "b.yaml": "rate: 1", "c.yaml": f"t: {TOKEN}", "prod.env": ""}.items():
        finished.write(f"extra/{name}", text)
    (tmp_path / "outside").write_text("private")
    (finished.root / "extra/link").symlink_to(tmp_path / "outside")
    run = next(finished.root.glob("experiments/demo/runs/confirmatory/*/*"))
    (run / "stray.txt").write_text("no part of the run")
    finished.write("LICENSE", "MIT")
    if with_git:
        finished.commit()
    contents = taken(finished, include=["./extra/"])
    assert [path for path in contents.files if "extra" in path or "stray" in path] == ["extra/b.yaml"]
    assert contents.left_out == {
        "extra/a.ckpt": "is ignored by git",
        "extra/c.yaml": "seems to hold an access token on line 1",
        "extra/link": "is a link to a file outside the project, or to one that git ignores",
        "extra/prod.env": "has the name of a file of secrets",
    }
    assert "LICENSE" in contents.files and "LICENSE" not in taken(finished, anonymous=True).files
    assert "extra/a.ckpt" in taken(finished, include=["extra"], allow=["extra/a.ckpt"]).files
    assert "names no file of the project" in bundle(finished, "--include", "../outside", status=10)[0].text


def test_a_long_table_is_bundled_exported_and_reproduced(lab):
    curve = "      curve: {keys: {step: number}, values: [loss], arms: [base]}\n    hypotheses:"
    lab.edit("hypotheses.yaml", "    hypotheses:", curve)
    lab.edit("experiments/demo.py", "}}", "}, 'curve': {'step': range(20_000), 'loss': 0.5}}")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", "--only", "base", status=0)
    contents = taken(lab)
    assert sum(path.endswith("/curve.parquet") for path in contents.files) == 3
    assert not list(anonymity.cautions(Project(lab.root), contents))
    assert "1 identical" in lab.prereg("reproduce", "demo", "--sample", 1, status=0).text
    lab.prereg("export", "demo", "--out", "out", status=0)
    assert (lab.root / "out/rows.confirmatory.curve.csv").read_bytes().count(b'"0.5"') == 60_000


def test_a_secret_in_the_record_is_refused_and_not_repeated(lab):
    lab.edit("hypotheses.yaml", "rate: 0.1", f"hub: {TOKEN}")
    done, _ = bundle(lab, status=10)
    assert "hypotheses.yaml seems to hold an access token on line 5" in done.text and TOKEN not in done.text


def test_a_branch_a_host_and_a_packed_file_are_pointed_out(frozen):
    frozen.commit()
    frozen.git("switch", "-qc", "first-try")
    frozen.fill()
    frozen.commit()
    frozen.git("switch", "-q", "main")
    frozen.prereg("run", "demo", "--only", "base", status=0)
    frozen.write("requirements.txt", "--index-url https://mirror.campus.test/simple")
    frozen.write("data.npz", "PK\0")
    said = " ".join(anonymity.cautions(Project(frozen.root), taken(frozen, include=["data.npz"])))
    assert "(on the branch first-try)" in said
    assert "mirror.campus.test (in requirements.txt)" in said and "not searched: data.npz" in said


def test_a_notebook_loses_its_outputs_and_keeps_its_digest(lab, clues):
    cell = {"cell_type": "code", "source": ["print(1)"], "outputs": [{"text": "/home/zquill/x"}]}
    lab.write("loop.ipynb", json.dumps({"cells": [cell, {"cell_type": "markdown", "source": ["by zquill"]}]}))
    contents, digest = taken(lab, include=["loop.ipynb"]), digest_file(lab.root, "loop.ipynb")
    assert not list(anonymity.clean(contents, ["loop.ipynb"], clues, ()))  # as if it were frozen
    assert list(anonymity.clean(contents, (), clues, ())) == ["loop.ipynb"]
    (lab.root / "clean.ipynb").write_bytes(cleaned := contents.files["loop.ipynb"])
    assert b"zquill" not in cleaned and digest_file(lab.root, "clean.ipynb") == digest


@pytest.fixture(scope="module")
def clues(tmp_path_factory, new_lab):
    lab = sign(new_lab(tmp_path_factory.mktemp("clues")))
    lab.git(
        "commit",
        "-q",
        "--allow-empty",
        "-m",
        "x\n\nCo-authored-by: 李小雨 <1+rainy@users.noreply.github.com>",
    )
    lab.write("pyproject.toml", '[project]\nauthors = [{name = "Ann Long"}]')
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOGNAME", "zquill")
        patch.setattr("socket.gethostname", lambda: "gpu17.campus.test")
        return anonymity.clues_to_authors(Repository(lab.root), [])


@pytest.mark.parametrize(
    ("path", "content", "found"),
    [
        ("a.txt", "by Quillfeather, Z.", "Quillfeather"),
        ("a.txt", "Zoe\u0308 Quillfeather", "Zoë Quillfeather"),
        ("a.json", json.dumps("first\n作者李小雨写"), "李小雨"),
        ("a.json", json.dumps("C:\\Users\\tom\\x"), "C:\\Users\\tom"),
        ("a.txt", "on the branch rainy/fix", "rainy"),
        ("a.txt", "entity='deep-owls'", "deep-owls"),
        ("a.txt", "https://git.campus.test/x", "git.campus.test"),
        ("a.txt", "https://tsa.lab.example.test/", "lab.example.test"),
        ("a.txt", "gpu17: out of memory", "gpu17"),
        ("a.txt", "ask someone@elsewhere.org.", "someone@elsewhere.org"),
        ("a.txt", "root: /scratch/abc12/imagenet", "/scratch/abc12"),
        ("a.txt", "annlong", "annlong"),
        ("a.txt", "zquillfeather/project", "quillfeather"),
        ("a.txt", "ZoeQuillfeather", "Quillfeather"),
        ("a.bib", "@article{long2024ridge,", "long2024r"),
        ("a.npy", "\0\1zquill\0", "zquill"),
        ("logs/zquill.txt", "", "zquill"),
        ("a.py", "@pytest.mark.prereg\ny = x@w.mean() + q@self.wk  # a long test of the root user", None),
        ("a.yaml", "from: '{out}/data/pass@1.csv'\ninputs: [./data/x, a/home/b]", None),
    ],
)
def test_what_gives_an_author_away(clues, path, content, found):
    assert next((one.text for one in scan(path, content.encode(), clues)), None) == found


def test_an_allowed_word_lets_a_name_pass_only_within_it(clues):
    text = b"Quillfeathering\nquillfeather"
    assert [one.line for one in scan("a.txt", text, clues, ["quillfeathering"])] == [2]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_hidden_text_is_found_over_a_line_break_and_in_utf_16(lab, encoding):
    clues = anonymity.clues_to_authors(Repository(lab.root), ["Universita\u0308t Wurm"])
    content = "a: 1\n# at the Universität\n# Wurm".encode(encoding)
    assert [(one.line, one.what) for one in scan("a.log", content, clues)] == [
        (2, "a text given with --hide")
    ]


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("-----BEGIN OPENSSH " + "PRIVATE KEY-----", True),
        ("os.environ['WANDB_API_KEY'] = '" + "0f" * 20 + "'", True),
        ("postgres://me:" + "hunter2@db/x", True),
        ("api_key = os.environ['WANDB_API_KEY_2']", False),
        ("eos_token = '<|endoftext|>'; password = settings.password_2024", False),
        ("https://user:${TOKEN}@example.org task-" + "Ab" * 20, False),
    ],
)
def test_what_looks_like_a_secret(text, secret):
    assert bool(why_secret("train.py", text.encode())) == secret


@pytest.mark.parametrize(
    "spelt",
    [
        rb"author = {M{\"u}llerov{\'a}, Ren{\'e}e}",
        rb"M\"{u}llerov\'a",
        rb"Dvo\v{r}{\'a}k and Gro{\ss}kreutz",
        rb"M&uuml;llerov&#225;",
        rb'"M\xFCllerov\xE1"',
        rb"b'M\xc3\xbcllerov\xc3\xa1'",
        rb"M\303\274llerov\303\241",
        rb"M\u00fcllerov\u00e1",
        rb"people/M%C3%BCllerov%C3%A1",
        "Müllerová".encode("latin-1"),
    ],
)
def test_a_name_is_found_in_its_escaped_forms(lab, spelt):
    lab.commit()
    for name in ("Renée Müllerová", "Jan Dvořák"):
        lab.git("commit", "-q", "--allow-empty", "-m", "more", "--author", f"{name} <a@example.org>")
    clues = anonymity.clues_to_authors(Repository(lab.root), [])
    assert {found.line for found in scan("notes.txt", b"50%0a &#10; \\x0a\n" + spelt, clues)} == {2}
    assert not list(scan("notes.txt", spelt.replace(b"M", b"T").replace(b"Dv", b"N"), clues))


KEY = "5d41402abc4b2a76b9719d911017c592a94a8fe5"


@pytest.mark.parametrize(
    "line",
    [
        f"wandb login {KEY}",
        f"export WANDB_KEY={KEY}",
        f"python eval.py --api-key {KEY[:32]}",
        f'    api_key: str = "{KEY[:20]}"',
        f"curl -H 'Authorization: Bearer {KEY[:34].title()}'",
        f"K={KEY}",
    ],
)
def test_a_key_is_found_by_its_shape(line):
    why = why_secret("run.sh", f"#!/bin/sh\n{line}\n".encode())
    assert why.endswith("on line 2") and KEY[:20] not in why


@pytest.mark.parametrize(
    "text",
    [
        f'from_pretrained("gpt2", revision="{KEY}")',
        f"tools @ git+https://example.org/tools@{KEY}",
        f"tokenizer_sha: {KEY}",
        f"git checkout {KEY}",
        f"data/{KEY}.png",
        "\n".join(f"{number}{KEY[1:]},a stimulus" for number in range(9)),
        "wandb login $WANDB_KEY",
        f'{{"token": "the", "id": "{KEY[:32]}"}}',
    ],
)
def test_a_commit_or_a_list_of_ids_is_no_key(text):
    assert why_secret("run.sh", text.encode()) is None


def test_a_script_that_no_run_read_is_listed(finished):
    finished.write("tools/prepare.sh", "echo 1 > data.txt")
    finished.write("a_plot.py", "")
    finished.write("requirements.txt", "")
    finished.append("tools/prepare.sh", "\npip install -r requirements.txt")
    assert taken(finished).other_scripts[:2] == ["tools/prepare.sh", "a_plot.py"]
    assert "tools/prepare.sh" not in taken(finished, include=["tools"]).other_scripts
