import gc
import json
import os
import signal
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.neo4j_fixtures", "tests.scheduling"]

# Tests start their own server, and must never reach one that the environment names.
for name in [name for name in os.environ if name.startswith("NEO4J_")]:
    del os.environ[name]

# A shell's background job ignores Ctrl-C, and so would every process that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The usual threshold has the collector walk the large libraries' objects again and again.
gc.set_threshold(100_000)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def _homes(tmp_path_factory):
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def home(_homes, monkeypatch):
    folder = Path(tempfile.mkdtemp(dir=_homes))  # `mktemp` would list all the earlier ones
    monkeypatch.setenv("PATHREC_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    return folder if folder.is_dir() else pytest.skip("the real data is not here")


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command in this process."""
    import logging

    from pathrec.cli import output
    from pathrec.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["pathrec", *map(str, arguments)])
        logger = logging.getLogger("pathrec")
        before = logger.handlers, logger.propagate, logger.level
        output.mode.debug = False
        try:
            main()
            status = 0
        except SystemExit as stop:
            status = stop.code or 0
        finally:
            logger.handlers, logger.propagate = before[:2]
            logger.setLevel(before[2])
            gc.unfreeze()  # a command expects its process to end
        return Finished(status, *capsys.readouterr())

    return run
