import sys
import warnings
from importlib.resources import files
from types import SimpleNamespace

import pytest

from jaxnb import cli


@pytest.fixture
def run(capfd, monkeypatch, tmp_path):
    """Runs a command in this process, in a folder that holds the example tables."""
    monkeypatch.chdir(tmp_path)
    for name in ("votes.csv", "penguins.csv"):
        (tmp_path / name).write_bytes((files("jaxnb") / "data" / name).read_bytes())

    def run(command, status=0):
        monkeypatch.setattr(sys, "argv", ["jaxnb", *command.split()])
        with pytest.raises(SystemExit) as ended, warnings.catch_warnings():
            warnings.simplefilter("default")
            cli.main()
        out, err = capfd.readouterr()
        assert ended.value.code == status, err
        return SimpleNamespace(out=out, err=err)

    return run
