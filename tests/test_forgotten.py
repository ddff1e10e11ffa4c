"""Over random graphs and commands: a forgotten person is nowhere, and everyone else is still served."""

import shutil

import numpy as np
import pandas as pd
import pytest

import pathrec
from pathrec.models import semrec
from tests.jobs.own_models import Stepper, interrupt
from tests.web.serving import answer, client_of

MODELS = ["semrec", "bias", "ease", "rp3beta", "pathscore", "factors"]


def relation(name, file, end, column, **more):
    ends = {"from": {"node": "User", "column": "user"}, "to": {"node": end, "column": column}}
    return {"type": name, "file": file, **ends, **more}


MANIFEST = {
    "name": "shop",
    "nodes": {"User": {"file": "users.csv", "id": "user", "name": "name"}, "Movie": {}},
    "relations": [
        relation("RATED", "ratings.csv", "Movie", "movie", weight="rating"),
        relation("KNOWS", "friends.csv", "User", "friend", symmetric=True),
    ],
}


def everything_in(home):
    files = [file for file in home.rglob("*") if file.is_file()]
    compressed = [pd.read_feather(file).to_csv().encode() for file in files if file.suffix == ".arrow"]
    return b"".join([*compressed, *(bytes(file) + file.read_bytes() for file in files)])


def learned_bytes(run, id):
    """The person's vector and bias, where the run has such."""
    row, state = run.current().users.rows([id])[0], run.current().state
    own = [state["fallback"]["user_part"][row]] if row >= 0 else []
    if own and "user_embeddings" in run.model.tables():
        own.append(run.weights([id], table="user_embeddings").iloc[0, 2:].to_numpy(np.float32))
    return [values.tobytes() for values in own if np.any(values)]


class Shop:
    def __init__(self, db, random, patch):
        self.db, self.random, self.patch = db, random, patch
        self.names = {
            f"id-{random.bytes(5).hex()}": f"Name {random.bytes(5).hex()}" for _ in range(random.integers(14, 22))
        }
        self.people, self.traces, self.runs = list(self.names), [], {}
        pairs = np.argwhere(random.random((len(self.people), random.integers(12, 22))) < 0.5)
        ratings = [(self.people[u], f"m{m}", str(random.integers(1, 6))) for u, m in pairs]
        self.frames = {
            "User": pd.DataFrame(self.names.items(), columns=["user", "name"]),
            "RATED": pd.DataFrame(
                [*ratings, *((id, "m0", "bad") for id in self.people)], columns=["user", "movie", "rating"]
            ),
            "KNOWS": pd.DataFrame({"user": self.people, "friend": np.roll(self.people, 1)}),
        }
        self.load()

    def load(self):
        self.db.load(MANIFEST, frames=self.frames, skip_bad_rows=True)

    def train(self, data=None):
        name, model = f"r{self.random.integers(4)}", str(self.random.choice(MODELS))
        settings = {"sweeps": 3} if model == "factors" else {}
        self.runs[name] = (data or self.db.dataset("shop")).train(model, run=name, settings=settings, threads=1)

    def train_on_files(self):
        frames = {name: frame[~frame.isin(self.gone()).any(axis=1)] for name, frame in self.frames.items()}
        frames["RATED"] = frames["RATED"].query("rating != 'bad'")
        self.train(pathrec.read(MANIFEST, frames=frames))

    def gone(self):
        return [id for id in self.names if id not in self.people]

    def _stepping(self, name, meanwhile):
        data = self.db.dataset("shop")
        with self.patch.context() as patch:
            patch.setattr(Stepper, "stop", ((data._graph.edge_count("RATED"), 2), meanwhile))
            self.runs[name] = data.train(Stepper(), run=name, split="none")

    def interrupt_training(self):
        with pytest.raises(KeyboardInterrupt):
            self._stepping("cut", interrupt)

    def forget_while_training(self):
        self._stepping("meanwhile", self.forget)

    def explore(self):
        self.db.dataset("shop").similar("UMU", self.people[0])

    def forget(self):
        id = self.people.pop(self.random.integers(len(self.people)))
        self.traces += [id.encode(), self.names[id].encode()]
        self.traces += [values for run in self.runs.values() for values in learned_bytes(run, id)]
        outcome = self.db.forget("shop", self.names[id] if self.random.random() < 0.5 else id)
        assert outcome["id"] == id and not outcome["failed"]


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_forgotten_person_is_gone_and_the_others_are_served(db, home, monkeypatch, seed):
    random = np.random.default_rng(seed)
    shop, client = Shop(db, random, monkeypatch), client_of(trust=["tests.jobs.own_models:Stepper"])
    others = [shop.train, shop.train_on_files, shop.interrupt_training, shop.explore, shop.load]
    for command in [shop.train, *random.permutation([*others, shop.forget_while_training, *[shop.forget] * 3])]:
        command()
        kept = everything_in(home)
        assert not [trace for trace in shop.traces if trace in kept], command.__name__
        assert shop.people[0].encode() in kept
        for name, run in shop.runs.items():
            lists = run.recommend(k=2, include_seen=True)
            assert lists["user"].unique().tolist() == sorted(shop.people) and np.isfinite(lists["score"]).all()
            answer(client.get(f"/runs/{name}/recommend", params={"user": shop.people[0]}))
            for id in shop.gone()[-1:]:
                answer(client.get(f"/runs/{name}/history", params={"user": id}), 404)
    assert sorted(db.dataset("shop")._graph.nodes("User").ids) == sorted(shop.people)


def test_a_training_that_still_has_paths_to_count_is_saved_without_them(db, home, monkeypatch):
    shop = Shop(db, np.random.default_rng(0), monkeypatch)
    shutil.rmtree(home / "copies")
    step = semrec.model.learn_weights

    def forgetting_first(*given):
        if not shop.gone():
            shop.forget()
        return step(*given)

    monkeypatch.setattr(semrec.model, "learn_weights", forgetting_first)
    with pathrec.connect() as own:
        own.dataset("shop").train("semrec", run="r")
    assert pathrec.open_run("r").recommend(k=1, include_seen=True)["user"].tolist() == sorted(shop.people)
    assert not [trace for trace in shop.traces if trace in everything_in(home)]


def test_counts_of_the_data_from_before_are_not_kept_afterwards(db, home, monkeypatch):
    shop = Shop(db, np.random.default_rng(0), monkeypatch)
    before = db.dataset("shop")._counts()
    before.count(before.path("UUM").chain)
    assert list(home.glob("copies/**/*.npz"))
    shop.forget()
    before.kept(before.path("UM").chain, False, lambda: before.graph.adjacency("RATED"))
    assert not list(home.glob("copies/**/*.npz"))
