"""What the scripts that store a project with a past release have in common.

Run such a script from this repository's root, with the Python of an environment that has the release:

    python -m tests.released.format-2.make_project

The result is committed, and is never made again to get a test to pass.

A project is kept as a git bundle, which `git clone` opens. That keeps its history for the git witness, and
keeps its rules and its folders such as `aux.1`, which Windows forbids, out of this repository's checkout.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


def edit(path, old, new):
    text = Path(path).read_text(encoding="utf-8")
    assert text.count(old) == 1, old
    write(path, text.replace(old, new))


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], check=True)


def prereg(*arguments, status=0, program=("-m", "pytest_prereg"), **variables):
    """One command, and a commit of what it stored."""
    done = subprocess.run(
        [sys.executable, "-B", *program, *arguments], stdin=subprocess.DEVNULL, env=os.environ | variables
    )
    assert done.returncode == status, arguments
    git("add", "-A")
    git("commit", "-q", "--allow-empty", "-m", " ".join(["prereg", *arguments]))


@contextmanager
def new_project(kept_in, sets):
    """Works in an empty repository, then keeps it in a folder, beside what pytest says of each set."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        git("init", "-q", "-b", "main")
        write(".gitignore", "__pycache__/\n.pytest_cache/\n")
        yield
        prereg("verify")

        history = subprocess.run(["git", "log", "-p"], capture_output=True, text=True, check=True).stdout
        for place in (folder, sys.prefix, sys.base_prefix):
            assert place not in history, f"the project names {place}"
        git("bundle", "create", "-q", kept_in / "project.bundle", "HEAD", "main")
        for name in sets:
            options = ["--prereg-runs", name, f"--prereg-json={kept_in / 'verdicts' / name}.json"]
            subprocess.run([sys.executable, "-B", "-m", "pytest", "prereg", *options], check=True)
