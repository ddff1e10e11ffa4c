import io
import tomllib

from pathrec.api import doctor
from tests.store.comparing import full


def test_datasets_and_schema(db, cli):
    assert cli("datasets", "--json").json == []
    version = db._write(full()).version
    listed = {"name": "test", "kind": "loaded", "nodes": 9, "edges": 8, "version": version}
    assert cli("datasets", "--json").json == [listed]
    schema = cli("schema", "test", "--json").json
    assert [(kind["letter"], kind["count"]) for kind in schema["node_types"]] == [("U", 4), ("M", 5), ("G", 0)]
    text = cli("schema", "test").out
    assert all(piece in text for piece in ("price (float)", "plot (3), near (graph)", "User -- User", "1, 2, 3.5"))
    assert "Did you mean 'test'" in cli("schema", "tset").err


def test_drop_shows_what_will_go_and_asks(db, cli, monkeypatch):
    db._write(full())
    for answer, status, left in [("", 2, 1), ("n\n", 2, 1), ("y\n", 0, 0)]:
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        done = cli("drop", "test")
        assert "4 User, 5 Movie, 0 Genre, 6 RATED" in done.err
        assert (done.status, len(db.datasets())) == (status, left)


def test_a_configured_server_is_reported_and_never_stopped(db, cli, neo4j_address):
    assert cli("db", "start", "--json").json == {"running": True, "uri": neo4j_address.uri, "local": False}
    assert cli("db", "stop").status == 2
    assert cli("db", "status", "--json").json["running"]


def test_doctor_checks_the_server_and_gives_cures(db, cli, monkeypatch):
    monkeypatch.setattr(doctor, "find_spec", lambda module: module == "matplotlib")
    checks = {row["check"]: row for row in cli("doctor", "--json").json}
    assert {checks[name]["status"] for name in ("server", "version", "rights", "extra plots")} == {"ok"}
    assert "GiB of heap" in checks["server memory"]["found"]
    assert "[torch]" in checks["extra torch"]["cure"]
    monkeypatch.setenv("NEO4J_USERNAME", "nobody")
    done = cli("doctor")
    assert done.status == 1
    assert "Check NEO4J_USERNAME" in done.out


def test_doctor_checks_java_and_starts_nothing(cli, home, monkeypatch):
    monkeypatch.setattr(doctor, "find_spec", lambda module: None)
    checks = {row["check"]: row["status"] for row in cli("doctor", "--json").json}
    assert (checks["java"], checks["server"]) == ("ok", "note")
    monkeypatch.setenv("PATHREC_JAVA", str(home / "absent"))
    assert "PATHREC_JAVA to a Java 17 or 21" in cli("doctor").out
    assert not list(home.iterdir())


def test_doctor_knows_every_extra(request):
    project = tomllib.loads((request.config.rootpath / "pyproject.toml").read_text())["project"]
    assert doctor.EXTRAS.keys() == project["optional-dependencies"].keys()
