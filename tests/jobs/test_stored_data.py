"""Jobs on a data set in Neo4j that changes under them."""

import re

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pathrec
from pathrec.runs.catalogue import list_runs
from tests.jobs.own_models import AlongPaths

MANIFEST = {
    "name": "changing",
    "nodes": {"User": {}, "Movie": {}},
    "relations": [
        {
            "type": "RATED",
            "file": "ratings.csv",
            "from": {"node": "User", "column": "user"},
            "to": {"node": "Movie", "column": "item"},
            "weight": "rating",
        }
    ],
}


@pytest.fixture
def load(db, rows):
    frame = pd.DataFrame(rows, columns=["user", "item", "rating"])
    shuffled = frame[frame["user"] != "0"].sample(frac=1, random_state=0)
    return lambda changed=False: db.load(MANIFEST, frames={"RATED": shuffled if changed else frame}, replace=True)


def test_a_run_outlives_its_data(db, load, caplog):
    run = load().train("ease", run="r")
    db.drop("changing")
    assert list_runs()["data"].tolist() == ["dropped"]
    load(changed=True)
    opened = pathrec.open_run("r")
    assert "has changed since the run 'r'" in caplog.text
    assert_frame_equal(opened.recommend(), run.recommend())
    assert_frame_equal(opened.recommend(0), run.recommend("0"))
    saved = [
        np.load(file)["json"].tobytes() if file.suffix == ".npz" else file.read_bytes() for file in run.folder.iterdir()
    ]
    element_id = rb"\d+:[0-9a-f-]{36}:\d+"
    assert len(saved) == 6 and not re.search(element_id, b"".join(saved))


def test_a_job_does_not_mix_two_versions(load):
    class Overtaken(AlongPaths):
        def fit(self, data):
            load(changed=True)
            super().fit(data)

    overtaken = load().train(Overtaken(paths=["UMUM"]), run="r")
    assert list_runs()["data"].tolist() == ["changed"]
    undisturbed = load().train(AlongPaths(paths=["UMUM"]))
    assert overtaken.record["data"] == undisturbed.record["data"] and overtaken.metrics == undisturbed.metrics
    assert_frame_equal(overtaken.recommend(), undisturbed.recommend())


def test_fits_on_workers_need_no_database(load):
    import pickle

    from pathrec.job import Job
    from pathrec.jobs.experiment import Experiment, job_split

    counts, model, job = load()._prepared(Job("", ""), AlongPaths(paths=["U(>=4)MUM"]))
    bench = Experiment(counts, job, type(model), job_split(counts.graph, job, "ranking"))
    travelled = pickle.loads(pickle.dumps(bench._portable))
    there, here = (place.fit_and_test({}, place.split) for place in (travelled, bench))
    assert there == here and there.metrics
