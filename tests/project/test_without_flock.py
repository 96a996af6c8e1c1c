"""Some clusters' file systems have no flock. This test is what holds filelock's lower bound."""

import errno
import fcntl

import pytest

from pytest_prereg import PreregError
from pytest_prereg.project.project import locked


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_commands_work_and_keep_each_other_out(lab, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with locked(lab.root), pytest.raises(PreregError), locked(lab.root, wait=0):
        pass
    lab.prereg("freeze", "demo", status=0)
