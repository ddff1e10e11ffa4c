"""Side relations that were made from the same rows as the interactions give no held-out pair away."""

from functools import cache
from itertools import cycle

import numpy as np
import pandas as pd
import pytest

import pathrec
from pathrec.jobs.experiment import make_split
from pathrec.models.registry import BUILT_IN
from tests.models.test_contract import NEEDS, SMALL


def relation(name, source, target, file="rows", **more):
    ends = [{"node": node, "column": column} for node, column in (source, target)]
    return {"type": name, "file": file, "from": ends[0], "to": ends[1], **more}


def manifest(timed=False, tags="rows", user="user", item="item", repeats="latest"):
    likes = relation("LIKES", ("User", "user"), ("Item", "item"), **({"time": "time"} if timed else {}))
    used = relation("USED", ("User", user), ("Tag", "tag"), tags, repeats=repeats)
    return {"name": "tags", "relations": [likes, used, relation("HAS", ("Item", item), ("Tag", "tag"), tags)]}


def random_rows(seed, users=12, items=10, tags=8, size=150):
    random = np.random.default_rng(seed)
    columns = {"user": users, "item": items, "tag": tags}
    rows = pd.DataFrame(
        {key: [f"{key[0]}{n}" for n in random.integers(most, size=size)] for key, most in columns.items()}
    )
    return rows.assign(time=1_700_000_000 + random.integers(10**7, size=size))


def edges(graph, name):
    kind, found = graph.schema.relations[name], graph.edges(name)
    pairs = zip(graph.nodes(kind.source).ids[found.source], graph.nodes(kind.target).ids[found.target], strict=True)
    return dict(zip(pairs, np.ones(len(found)) if found.weight is None else found.weight, strict=True))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("spec", ["random:0.3", "last:2", "cold-items:0.2", "time:1707000000"])
def test_an_edge_stays_only_as_far_as_visible_rows_support_it(seed, spec):
    rows = random_rows(seed)
    split = make_split(pathrec.read(manifest(timed=True, repeats="count"), frames={"rows": rows})._graph, spec, seed)
    for view in split.graph, split.inner:
        visible = rows[[pair in edges(view, "LIKES") for pair in zip(rows["user"], rows["item"], strict=True)]]
        if spec.startswith("time"):
            visible = rows[rows["time"] <= view.edges("LIKES").time.max()]
        assert len(visible) < len(rows)
        assert edges(view, "USED") == visible.groupby(["user", "tag"]).size().to_dict()
        assert edges(view, "HAS").keys() == set(zip(visible["item"], visible["tag"], strict=True))


@cache
def without_signal(layout):
    """Random likes and ratings. Nearly every row has a tag of its own, which would lead straight to its item."""
    rows = random_rows(0, users=150, items=200, tags=5000, size=1500)
    rows["stars"] = np.random.default_rng(1).integers(1, 6, len(rows))
    renamed = rows.rename(columns={"user": "who", "item": "what"})
    content, tags = {
        "one file": (manifest(), None),
        "timed": (manifest(timed=True), None),
        "two files": (manifest(tags="tags"), rows),
        "other headers": (manifest(tags="tags", user="who", item="what"), renamed),
    }[layout]
    content["relations"][0]["weight"] = "stars"
    content["relations"].append(relation("SCORED", ("Item", "item"), ("Stars", "stars")))
    return pathrec.read(content, frames={"rows": rows} | ({} if tags is None else {"tags": tags}))


@pytest.mark.parametrize("layout", ["one file", "two files", "other headers", "timed"])
def test_tags_lead_to_no_held_out_item(layout):
    run = without_signal(layout).train("pathscore", settings={"paths": ["UTI"]}, refit=False)
    assert run.metrics["recall@10"] < 2 * 10 / 190


@pytest.mark.parametrize(("name", "layout"), list(zip(BUILT_IN, cycle(["one file", "timed"]))))
def test_on_data_without_signal_every_model_is_at_chance(name, layout):
    if name in NEEDS:
        pytest.importorskip(NEEDS[name])
    cheap = {"auto": {"task": "ranking", "members": ["rp3beta", "pathscore", "ease"]}}
    metrics = without_signal(layout).train(name, settings=(SMALL | cheap).get(name), refit=False, threads=1).metrics
    # Five equally likely ratings have a deviation of 1.41.
    assert metrics["rmse"] > 1.3 if "rmse" in metrics else metrics["recall@10"] < 2 * 10 / 190


def test_rows_of_other_relations_in_one_file_name_no_pair():
    rows = pd.DataFrame([("a", "x", "likes"), ("a", "b", "knows"), ("x", "g", "in")], columns=["s", "t", "kind"])
    kinds = [("likes", "User", "Item"), ("knows", "User", "User"), ("in", "Item", "Genre")]
    relations = [relation(name, (a, "s"), (b, "t"), where={"kind": name}) for name, a, b in kinds]
    schema = pathrec.read({"relations": relations}, frames={"rows": rows})._graph.schema
    assert not any(kind.has_provenance for kind in schema.relations.values())


def test_the_database_appends_and_dumps_keep_the_rows_behind_an_edge(db, tmp_path):
    rows, content = random_rows(0), manifest(timed=True, repeats="count")
    whole = pathrec.read(content, frames={"rows": rows})._graph
    db.load(content, frames={"rows": rows[:90]})
    stored = db.load(content, frames={"rows": rows[90:]}, append=True)
    stored.dump(tmp_path / "dump")
    for graph in stored._graph, pathrec.read(tmp_path / "dump" / "manifest.toml")._graph:
        for spec in "random:0.3", "time:1707000000":
            for name in "USED", "HAS":
                assert edges(make_split(graph, spec).graph, name) == edges(make_split(whole, spec).graph, name)
