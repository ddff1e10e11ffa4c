"""Run the store's tests on another Neo4j release: `python scripts/test_on_release.py 2026.08.1`. Needs Maven.

Further arguments go to pytest. If the release needs a newer Java, name one in PATHREC_JAVA.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from lock_jars import resolve

from pathrec._files import downloads
from pathrec.store.connection import Connection
from pathrec.store.health import check_server
from pathrec.store.local import jars, launch
from pathrec.store.local.server import LocalServer

# The local server's own tests start the pinned release, so they are left out.
TESTS = [
    "tests/store",
    "--ignore=tests/store/test_local_server.py",
    *(f"tests/paths/test_{name}.py" for name in ("engines", "measures", "path_commands")),
]


def use_release(version: str) -> None:
    """Have this process launch one of the releases that are numbered by year."""
    lock = downloads() / f"jars-{version}.lock"
    if not lock.exists():
        lock.parent.mkdir(parents=True, exist_ok=True)
        lock.write_text("\n".join(resolve(version)) + "\n")
    launch.fetch_library = lambda: jars.fetch_library(lock)
    launch._MAIN_CLASS = "org.neo4j.server.Neo4jCommunity"
    launch._JAVA_OPTIONS += ["--add-opens=java.base/java.util.concurrent=ALL-UNNAMED", "-XX:TieredStopAtLevel=1"]
    # These would announce the server on the network.
    launch._SETTINGS += "dbms.fleet_manager.enabled=false\nserver.fleet_discovery.enabled=false\n"
    # Cypher 25 is what the configuration that ships with these releases selects.
    launch._SETTINGS += "db.query.default_language=CYPHER_25\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", nargs="?", default="2026.08.1")
    arguments, more = parser.parse_known_args()
    use_release(arguments.version)
    with tempfile.TemporaryDirectory() as folder:
        server = LocalServer(Path(folder).resolve())
        try:
            address = server.start()  # a failure must end the run: the tests would start the pinned release
            with closing(Connection(lambda: address)) as connection:
                print(*(f"Neo4j {check.found}" for check in check_server(connection) if check.check == "version"))
            return subprocess.call(
                [sys.executable, "-m", "pytest", *TESTS, *more],
                cwd=Path(__file__).parent.parent,
                env={**os.environ, "PATHREC_TEST_SERVER": folder},
            )
        finally:
            server.stop()


if __name__ == "__main__":
    sys.exit(main())
