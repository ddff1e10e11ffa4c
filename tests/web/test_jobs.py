"""Training over HTTP: what a job may name, the queue, and the jobs' own processes."""

import json
import logging
import os
import sys
from contextlib import suppress

import psutil
import pytest

import pathrec
from pathrec.api import job_queue
from pathrec.job import Job, Tune
from pathrec.jobs.untrusted import offered_models, untrusted_job
from pathrec.models.registry import make_model
from pathrec.runs.storage import run_names
from tests.web.names import DATASET
from tests.web.serving import answer, client_of, until

ENDLESS = {"model": "hoprec", "settings": {"walks": 10**13}, "split": "none"}
CODE = "planted:Thing"


@pytest.fixture
def client(module_db, stored, monkeypatch):
    monkeypatch.setattr(job_queue, "NICENESS", 1)  # the other tests must leave the jobs some time
    with client_of(module_db, allow_writes=True) as client:
        yield client


def start(client, **job):
    response = client.post("/jobs", json={"dataset": DATASET, "model": "popular"} | job)
    assert response.status_code == 202, response.text
    return response.json()["run"]


def reached(client, run, condition):
    for _ in range(4):  # `until` is too impatient for a process on a busy machine
        with suppress(pytest.fail.Exception):
            until(lambda: condition(client.app.state.service.jobs.job(run)))
            return answer(client.get(f"/jobs/{run}"))
    pytest.fail(client.get(f"/jobs/{run}").text)


def ended(client, run):
    return reached(client, run, lambda job: job["status"] in ("done", "failed", "cancelled"))


def job_process():
    def found():
        with suppress(psutil.Error):
            return [one for one in psutil.Process().children() if "pathrec.api.job_process" in one.cmdline()]

    until(found)
    (process,) = found()
    return process


def test_jobs_need_allow_writes_and_pass_the_guards_of_writes():
    job, token = {"dataset": "d", "model": "popular"}, "0123456789abcdef"
    routes = [
        ("post", "/jobs", job),
        ("post", "/jobs/a/cancel", None),
        ("get", "/jobs", None),
        ("get", "/models", None),
    ]
    closed, guarded = client_of(), client_of(allow_writes=True, token=token)
    bearer = {"Authorization": f"Bearer {token}"}
    for method, route, body in routes:
        assert "--allow-writes" in answer(closed.request(method, route, json=body), 403)
        answer(guarded.request(method, route, json=body), 401)
        for other in ({"Origin": "http://other.example"}, {"Sec-Fetch-Site": "cross-site"}):
            assert "other sites" in answer(guarded.request(method, route, json=body, headers=bearer | other), 403)
    as_text = guarded.post("/jobs", content=json.dumps(job), headers=bearer | {"Content-Type": "text/plain"})
    assert "application/json" in answer(as_text, 400)


def test_a_job_names_no_code_file_or_scheduler(client, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(tmp_path)
    lattice, deep = {"model": "lattice"}, json.loads("[" * 400 + "]" * 400)
    refused = [
        ({"model": CODE}, "cannot name the model"),
        (lattice | {"settings": {"backbone": CODE}}, "cannot set backbone"),
        (lattice | {"tune": {"space": {"backbone": ["mf", CODE]}}}, "cannot set backbone"),
        (lattice | {"tune": {"space": {"layers": {"low": CODE, "high": 3}}}}, "takes no text"),
        ({"model": "auto", "settings": {"members": ["ease", CODE]}}, "cannot set members"),
        ({"settings": {"baselines": [CODE]}}, "no setting 'baselines'"),
        ({"tune": {"space": {"encoder": [CODE]}}}, "no setting 'encoder'"),
        *(({"split": f"{kind}:~nobody/a,b"}, "cannot have a split") for kind in ("files", " files ", "FILES")),
        *(({"run": name}, "cannot name a run") for name in ("../x", "/tmp/x", ".work", "a/b", "", "x" * 300)),
        *(({"device": name}, "cannot name the device") for name in ("/dev/null", "meta", "cuda:0\n")),
        ({"engine": "tcp://127.0.0.1:1"}, "cannot name the engine"),
        *(({key: "x"}, "no such parameter") for key in ("scheduler", "config", "resume", "trust", "baselines")),
        ({"tune": {"scheduler": "x"}}, "no such parameter"),
        ({"threads": 1024}, "cores"),
        ({"seed": -1}, "must be from 0"),
        ({"target": "../x"}, "no relation"),
        ({"model": "ease", "settings": {"penalty": -1}}, "penalty=-1"),
        ({"model": "ease", "tune": {"space": {"penalty": [float("nan")]}}}, "finite numbers"),
        ({"model": "ease", "tune": {"space": {"penalty": deep}}}, "nested at most"),
        ({"model": "semrec", "settings": {"paths": ["\ud800"]}}, "valid Unicode"),
        ({"model": "semrec", "settings": {"paths": ["UMU"] * 20_000}}, "the limit is"),
    ]
    for job, complaint in refused:
        body = json.dumps({"dataset": DATASET, "model": "popular"} | job)
        assert complaint in answer(
            client.post("/jobs", content=body, headers={"Content-Type": "application/json"}), 400
        )
    answer(client.post("/jobs", json={"dataset": "../../x", "model": "popular"}), 404)
    assert "planted" not in sys.modules and answer(client.get("/jobs")) == run_names() == []
    with pytest.raises(pathrec.InputError, match="cannot have the key 'scheduler'"):
        untrusted_job({"dataset": "d", "model": "ease", "scheduler": "x"})


def test_every_built_in_model_may_be_asked_for_with_its_settings():
    for model in offered_models():
        with suppress(pathrec.InputError):  # its library is missing
            make_model(model["name"], {})
            settings = {one["name"]: one["default"] for one in model["settings"]}
            assert untrusted_job({"dataset": "d", "model": model["name"], "settings": settings}).settings == settings
    job = {"dataset": "d", "model": "lattice", "split": "last:2", "device": "cuda:1"}
    job["settings"] = {"backbone": "ngcf", "paths": ["MGM"], "preset": "published"}
    tune = {"space": {"loss": ["bpr", "softmax"]}}
    assert untrusted_job(job | {"tune": tune}) == Job(**job, tune=Tune(**tune))


def test_a_job_trains_apart_and_replaces_a_run_only_if_asked(client, stored, neo4j_address, monkeypatch):
    monkeypatch.delenv("NEO4J_URI")
    monkeypatch.delenv("NEO4J_PASSWORD")
    monkeypatch.setattr(job_queue, "MOST_WAITING", 3)
    old = stored.train("popular", run="shop").record["id"]
    assert "already" in answer(client.post("/jobs", json={"dataset": DATASET, "model": "ease", "run": "shop"}), 400)

    start(client, **ENDLESS, run="shop", replace=True)
    process = job_process()
    waiting = [start(client), start(client, run="late"), start(client, model="ease", run="new", min_rating=3)]
    assert "are waiting" in answer(client.post("/jobs", json={"dataset": DATASET, "model": "ease"}), 503)
    assert answer(client.post(f"/jobs/{waiting[0]}/cancel"))["status"] == "cancelled"
    again = {"dataset": DATASET, "model": "ease", "run": "new", "replace": True}
    assert "waits to be" in answer(client.post("/jobs", json=again), 400)
    late = stored.train("popular", run="late").record["id"]

    reached(client, "shop", lambda job: any(stage["done"] for stage in job["stages"]))
    assert process.nice() > os.nice(0)
    assert neo4j_address.password not in str([process.cmdline(), process.environ()])
    assert len(answer(client.get("/runs/shop/recommend", params={"user": "1", "k": 2}))["recommendations"]) == 2
    assert [job["status"] for job in answer(client.get("/jobs"))] == ["queued", "queued", "cancelled", "running"]
    assert answer(client.post("/jobs/shop/cancel"))["status"] == "cancelling"
    assert ended(client, "shop")["status"] == "cancelled" and not process.is_running()

    assert "made meanwhile" in ended(client, "late")["error"]
    done, run = ended(client, "new"), pathrec.open_run("new")
    assert done["status"] == "done" and done["curves"] == run.record["curves"] != []
    assert run.metrics == stored.train("ease", min_rating=3, run="local").metrics
    assert answer(client.post("/jobs/new/cancel"))["status"] == "done"
    assert [pathrec.describe_run(name)["id"] for name in ("shop", "late")] == [old, late]
    assert run_names() == ["late", "local", "new", "shop"] and set(pathrec.list_runs()["status"]) == {"done"}
    answer(client.get("/jobs/other"), 404)


def test_a_killed_job_fails_and_a_stopping_server_leaves_no_process(client, caplog):
    killed = start(client, **ENDLESS)
    job_process().kill()
    assert "lack of memory" in ended(client, killed)["error"]

    running, waiting = start(client, **ENDLESS, run="running"), start(client)
    process = job_process()
    reached(client, running, lambda job: any(stage["done"] for stage in job["stages"]))
    with caplog.at_level(logging.WARNING):
        client.app.state.service.jobs.close()
    assert not process.is_running() and f"{waiting!r} was stopped" in caplog.text
    assert pathrec.list_runs()[["run", "status"]].to_numpy().tolist() == [["running", "dead"]]
