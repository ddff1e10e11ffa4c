"""Runs saved by earlier releases must open, and answer as they did.

A release that changes what runs store adds a folder, and leaves the others as they are:

    python -m tests.jobs.test_released_runs tests/fixtures/runs-VERSION
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import pathrec
from pathrec.job import read_job
from tests.graphs import as_dataset, make_graph

RUNS = sorted(file.parent for file in Path(__file__).parents[1].glob("fixtures/runs-*/*/run.json"))


def answers(run):
    pairs = [("3", "m4"), ("8", "m1"), ("who", "m4"), ("3", "what")]
    return {
        "recommend": run.recommend(["3", "8"], 2, where="year >= 1985").to_dict("list"),
        "history": run.recommend(history={"m1": 5, "m4": 4, "m7": 5}, k=2).to_dict("list"),
        "predict": run.predict(pairs).to_dict("list"),
        "explain": run.explain("3", "m4").parts.set_index("source")["contribution"].to_dict(),
        "evaluate": {"users": run.evaluate(k=3).tested["users"], **run.metrics},
    }


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_released_run_answers_as_it_did(folder):
    run, expected = pathrec.open_run(folder), json.loads(folder.with_suffix(".json").read_text())
    for question, answer in answers(run).items():
        assert answer.keys() >= expected[question].keys()
        for key, values in expected[question].items():
            assert answer[key] == pytest.approx(values, abs=1e-4), (question, key)
    assert type(run.model)(**read_job(folder / "job.toml")["settings"]).name == run.record["model"]
    assert pathrec.compare(run, folder).table["difference"][1] == 0


def test_every_family_has_a_released_run():
    assert {folder.name for folder in RUNS} >= {"semrec", "hoprec", "lattice", "ease", "auto"}


def save_runs(target):
    random = np.random.default_rng(0)
    pairs = np.argwhere(random.random((40, 24)) < np.where(np.arange(40)[:, None] % 3 == np.arange(24) % 3, 0.8, 0.2))
    ratings = [(u, f"m{m}", int(random.integers(1, 4)) + 2 * int(u % 3 == m % 3), 86400 * m) for u, m in pairs]
    relations = {
        "RATED": ("User", "Movie", ratings),
        "IN": ("Movie", "Genre", [(f"m{movie}", movie % 3) for movie in range(24)]),
    }
    years = {"Movie": {"year": {f"m{movie}": 1980 + movie for movie in range(24)}}}
    plots = {("Movie", "plot"): random.normal(size=(24, 4)).astype(np.float32)}
    movies = as_dataset(make_graph(relations, name="movies", properties=years, features=plots))
    for name, model, least in [
        ("semrec", pathrec.SemRec(paths=["U(i)M(j)U|i=j", "U(i)MGM(j)U|i=j"]), None),
        ("hoprec", pathrec.HopRec(dimensions=8, walks=20_000, paths=["UMGM"]), 3),
        ("lattice", pathrec.Lattice(dimensions=8, epochs=5, features=["plot"], paths=["MGM"]), 3),
        ("ease", "ease", 3),
        ("auto", "auto", 3),
        ("auto-ratings", "auto", None),
    ]:
        run = movies.train(model, run=name, min_rating=least, threads=1)
        shutil.copytree(run.folder, target / name)
        (target / f"{name}.json").write_text(json.dumps(answers(run)) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["PATHREC_HOME"]:
        save_runs(Path(sys.argv[1]))
