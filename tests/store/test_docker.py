"""What can be checked of docker/ without an engine."""

import json
import logging
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from pathrec.store.local.jars import LOCK
from tests.neo4j_fixtures import IMAGE

COMPOSE = Path(__file__).parents[2] / "docker/compose.yaml"
SERVICES = yaml.safe_load(COMPOSE.read_text())["services"]


def test_ports_are_on_loopback_and_workers_hold_no_secret():
    assert {port.split(":")[0] for service in SERVICES.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert not {"environment", "volumes"} & {*SERVICES["scheduler"], *SERVICES["worker"]}


def test_a_worker_is_not_held_to_one_cores_share_of_the_memory():
    memory = pytest.importorskip("distributed.worker_memory")
    words = SERVICES["worker"]["entrypoint"]
    limit = words[words.index("--memory-limit") + 1]
    assert memory.parse_memory_limit(limit, 1, 64, logger=logging.getLogger()) is None


def test_the_images_are_the_release_that_pathrec_runs_itself():
    [release] = [line.split(":")[-1] for line in LOCK.read_text().splitlines() if " org.neo4j:neo4j:" in line]
    assert SERVICES["neo4j"]["image"] == IMAGE == f"neo4j:{release}-community"


def test_compose_takes_the_file_only_with_a_password():
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(compose[0]) or subprocess.run([*compose, "version"], capture_output=True).returncode:
        pytest.skip("Docker Compose is not installed")
    command = [*compose, "-f", COMPOSE, "--env-file", os.devnull, "--profile", "*", "config", "--format", "json"]
    assert "Choose a password" in subprocess.run(command, capture_output=True, text=True).stderr
    services = json.loads(subprocess.check_output(command, env={**os.environ, "NEO4J_PASSWORD": "chosen"}))["services"]
    assert services.keys() == SERVICES.keys()
    assert services["neo4j"]["environment"]["NEO4J_AUTH"] == "neo4j/chosen"
    assert services["pathrec"]["environment"]["NEO4J_PASSWORD"] == "chosen"
