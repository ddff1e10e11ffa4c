import threading

import neo4j
import numpy as np
import pytest

import pathrec
from pathrec.models.base import Table
from pathrec.models.embeddings import Embeddings
from pathrec.store import publishing
from tests.graphs import make_graph
from tests.store.comparing import ITEMS, RATINGS, assert_same, count, from_neo4j, published, small

EVERYTHING = ["recommendations", "weights", "similar", "embeddings"]
USERS = sorted({row[0] for row in RATINGS})


class Drawn(Embeddings):
    """Has everything that can be published, and takes no time to train."""

    per = "user"

    def fit(self, data):
        draw = np.random.default_rng(data.options.seed)
        self._keep(*(draw.integers(1, 999, (size, 3)) / 64 for size in data.shape))  # exact in any order of sums

    def tables(self):
        values = self._users[:, :2] if self.per == "user" else self._users[0, :2]
        return {**super().tables(), "weights": Table(self.per, ["UMU", "U(i)M(j)U|i=j"], values)}


@pytest.fixture
def run(db):
    return db._write(small()).train(Drawn(), run="first", split="none")


def listed(run, user, k=10, **options):
    rows = run.recommend([user], k, **options)[["item", "name", "rank", "score", "fallback"]]
    return list(rows.itertuples(index=False, name=None))


def leftovers(db):
    return db._connection.read("MATCH ()-[r]->() WHERE r.publication IS NOT NULL RETURN DISTINCT r.publication")


def test_the_printed_cypher_reads_what_the_run_answers(db, run, monkeypatch):
    monkeypatch.setattr(publishing, "BATCH_VALUES", 20)
    done = db.publish(run, EVERYTHING, k=2)
    assert done["edges"] == {
        "recommendations": 6,
        "weights": 3,
        "similar": 10,
        "user_embeddings": 3,
        "item_embeddings": 5,
    }
    for row, user in enumerate(USERS):
        assert published(db, "first", user) == listed(run, user, 2)
        assert dict(published(db, "first", user, "weights")) == run.weights(user).iloc[0, 2:].to_dict()
        assert published(db, "first", user, "user_embeddings") == [(run.model._users[row].tolist(),)]
    # These ids are one number to a spreadsheet, and five items here.
    for row, item in enumerate(ITEMS):
        assert published(db, "first", item, "item_embeddings") == [(run.model._items[row].tolist(),)]
        assert [found[0] for found in published(db, "first", item, "similar")] == run.related(item, 2)["item"].tolist()
    rules = {"deny": ITEMS[:2], "diversity": 0.9}
    db.publish(run, k=2, **rules)
    assert published(db, "first", USERS[0]) == listed(run, USERS[0], 2, **rules) != listed(run, USERS[0], 2)
    monkeypatch.setattr(Drawn, "per", "model")
    db.publish(run, "weights")
    assert [weight for _, weight in published(db, "first", None, "weights")] == run.model._users[0, :2].tolist()
    assert len(leftovers(db)) == 1


def test_the_commands_publish_list_and_remove(db, cli):
    db._write(small(properties={"Movie": {"year": {"NA": 2001, "7.0": 1990}}})).train("bias", run="r", split="none")
    before = count(db, "()"), count(db, "()-->()")
    tag = "it's `live` \\u0027"
    done = cli("publish", "r", "--tag", tag, "--where", "year > 2000", "--json").json
    [(item, _, rank, _, _, rating)] = db._connection.read(done["cypher"]["recommendations"], id="ann")
    assert (item, rank, rating) == ("NA", 1, pathrec.open_run("r").predict([("ann", "NA")])["rating"][0])
    assert done["cypher"]["recommendations"] in cli("published", tag).out
    assert "recommendations: 6 edges\nMATCH" in cli("publish", "r", "-k", 2).out
    assert [row["tag"] for row in cli("published", "--json").json] == [tag, "r"]
    assert cli("runs", "remove", "r", "--yes").status == 0
    assert cli("unpublish", "r", "--json").json == {"tag": "r", "dataset": "test"}
    assert len(published(db, tag, "ann")) == 1
    assert (cli("unpublish", "r").status, cli("unpublish", tag).status) == (2, 0)
    assert (count(db, "()"), count(db, "()-->()")) == before


def test_what_cannot_be_published_is_refused_before_any_write(db, cli):
    db._write(small(properties={"Movie": {"year": {"NA": 2001}}})).train("popular", run="r", split="none")
    db._write(small("other", [("x", "y", 1)]))
    commit = db._connection.last_commit()
    for arguments, message in {
        ("--what", "recommendations,embeddings"): "popular has no embeddings",
        ("--what", "similar"): "no related items",
        ("--what", "wieghts"): "Did you mean 'weights'",
        ("--where", "year < 1900"): "No item fits",
        ("--at-most", "yaer:1"): "Did you mean 'year'",
        ("--dataset", "other"): "none of the run's User nodes",
        ("--tag", "a\nb"): "cannot be a tag",
    }.items():
        done = cli("publish", "r", *arguments)
        assert (done.status, message in done.err) == (2, True), done.err
    assert db._connection.last_commit() == commit
    with pytest.raises(pathrec.InputError, match="hold published runs"):
        db._write(make_graph({"PATHREC_SIMILAR": ("User", "Movie", [("a", "x")])}))


def test_a_tag_belongs_to_one_data_set(db, run):
    db._write(small("other"))
    db.publish(run)
    query = db.publish(run, dataset="other", k=1)["cypher"]["recommendations"]
    with pytest.raises(pathrec.InputError, match="other and test"):
        db.unpublish(run)
    db.unpublish(run, dataset="test")
    assert db._connection.read(query, id="ann") == listed(run, "ann", 1)


def test_after_every_write_readers_see_the_old_run_or_the_new(db, run, monkeypatch):
    second = db.dataset("test").train(Drawn(), run="second", split="none", seed=1)
    db.publish(run, tag="live")
    commit, seen = db._connection.commit, []

    def watched(work):
        rows = commit(work)
        seen.append([published(db, "live", user) for user in USERS])
        return rows

    monkeypatch.setattr(publishing, "BATCH_VALUES", 10)
    monkeypatch.setattr(db._connection, "commit", watched)
    db.publish(second, tag="live")
    old, new = ([listed(each, user) for user in USERS] for each in (run, second))
    assert old != new
    assert seen.count(old) > 5
    assert seen == [old] * seen.count(old) + [new] * max(1, seen.count(new))


def test_a_reader_that_began_before_the_switch_finishes_on_the_old_run(db, run, neo4j_address):
    query = db.publish(run)["cypher"]["recommendations"].replace("AS current", "AS current UNWIND $ids AS id")
    query = query.replace("$id}", "id}").removesuffix("ORDER BY rank")
    auth = neo4j_address.username, neo4j_address.password
    with neo4j.GraphDatabase.driver(neo4j_address.uri, auth=auth) as driver, driver.session(fetch_size=1) as session:
        slow = session.run(query, ids=USERS)
        rows = [next(slow)]
        remover = threading.Thread(target=pathrec.connect().unpublish, args=["first"])
        remover.start()
        while remover.is_alive() and len(db.published()):
            remover.join(0.02)
        remover.join(1)
        rows += slow
    remover.join()
    assert sorted(map(tuple, rows)) == sorted(row for user in USERS for row in listed(run, user))
    assert not leftovers(db)


def test_published_edges_feed_nothing(db, run, tmp_path):
    def answers():
        from_neo4j("test")
        dataset = pathrec.connect().dataset("test")
        trained = dataset.train("itemknn", split="random:0.3").recommend(include_seen=True)
        similar = [dataset.similar("MUM", "7", measure=measure) for measure in ("pathsim", "pcrw", "hetesim")]
        return dataset.version, [table.to_dict() for table in (trained, *similar, dataset.paths())]

    before = answers()
    db.publish(run, EVERYTHING)
    assert answers() == before
    assert_same(from_neo4j("test"), small())
    assert_same(pathrec.read(db.dataset("test").dump(tmp_path / "dump"))._graph, small())
    assert list(db.attach("seen")._graph.schema.relations) == ["RATED"]
    commit = db._connection.last_commit()
    db._write(small())
    assert db._connection.last_commit() == commit


def test_a_forgotten_node_leaves_the_publication_and_does_not_come_back(db, run):
    db.publish(run, EVERYTHING)
    db.forget("test", "bob")
    db.forget("test", "NA", node_type="Movie")
    assert [row[0] for row in published(db, "first", "ann")] == [r[0] for r in listed(run, "ann") if r[0] != "NA"]
    assert db.publish(run, EVERYTHING)["edges"]["user_embeddings"] == 2
    assert published(db, "first", "ann") == listed(run, "ann", deny=["NA"])
    assert count(db, "({id: 'bob'})") == 0


def test_a_new_load_keeps_the_publication_and_a_drop_deletes_it(db, run, cli):
    db.publish(run, EVERYTHING)
    parts = {"weights": "ann", "user_embeddings": "ann", "item_embeddings": "7"}
    before = [published(db, "first", id, part) for part, id in parts.items()]
    db._write(small(ratings=[("al", "0", 1, 1), *RATINGS[:-1]]))
    assert [published(db, "first", id, part) for part, id in parts.items()] == before
    assert published(db, "first", "ann") == [row for row in listed(run, "ann") if row[0] != "NA"]
    assert count(db, "()-[:PATHREC_SIMILAR]->()") == 4 * 3
    assert "goes too: first" in cli("drop", "test", "--yes").err
    assert count(db, "()") == 0


def test_an_attached_graph_is_written_to_only_with_the_flag(db, cli):
    db._connection.write(
        "CREATE (:Fan {no: 1})-[:LIKES]->(:`Hit Song` {no: 5}), (:Fan {no: 2})-[:LIKES]->(:`Hit Song` {no: 6})"
    )
    theirs = "MATCH (n) RETURN labels(n), properties(n), COUNT { (n)--() } ORDER BY n.no"
    before, songs = db._connection.read(theirs), db.attach("songs")
    run, version, commit = songs.train("popular", run="r", split="none"), songs.version, db._connection.last_commit()
    assert "--write-attached" in cli("publish", "r").err
    assert db._connection.last_commit() == commit
    db.publish(run, write_attached=True)
    assert [row[0] for row in published(db, "r", 1)] == [6]
    assert db.attach("songs").version == version
    assert "stays until" in cli("drop", "songs", "--yes").err
    assert (cli("unpublish", "r").status, cli("unpublish", "r", "--write-attached").status) == (2, 0)
    assert db._connection.read(theirs) == before
