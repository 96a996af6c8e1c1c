import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from pytest_prereg import Project


@pytest.fixture(autouse=True)
def no_false_passes(monkeypatch):
    """Most of a freeze's time goes to them, and nothing here is about the rules."""
    monkeypatch.setattr("pytest_prereg.resampling.false_passes_of", lambda *_, **__: {})


@pytest.fixture
def stored():
    """The set of a lab's study, as it is on disk now."""
    return lambda lab, name="confirmatory": Project(lab.root).study("demo").run_set(name)


@pytest.fixture
def launch():
    """Starts Python in a lab without waiting for it. Whatever is left at the end is killed."""
    started = []

    def launch(lab, *arguments, **variables):
        process = subprocess.Popen(
            [sys.executable, "-B", *arguments],
            cwd=lab.root,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            # A shell has its background jobs ignore Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        started.append(process)
        return process

    yield launch
    for process in started:
        process.kill()
        process.stdout.close()
        process.wait()


@pytest.fixture
def wait_until():
    def wait_until(condition):
        end = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < end
            time.sleep(0.05)

    return wait_until


@pytest.fixture
def is_running():
    def is_running(process_id):
        try:
            return psutil.Process(int(process_id)).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return is_running
