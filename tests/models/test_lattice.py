import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import pathrec
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError, TrainingError
from pathrec.jobs.experiment import prepare
from pathrec.models.lattice import Lattice, LightGcn
from pathrec.models.training import Checkpoints, Options, Training, Validation
from pathrec.runs.storage import read_state, write_state
from pathrec.testing import check_model
from tests.graphs import as_dataset, make_graph

torch = pytest.importorskip("torch")

USERS, ITEMS, GROUPS, COLD = 90, 60, 3, 6
EVERYONE = np.arange(USERS)
QUICK = {"dimensions": 16, "neighbours": 5, "epochs": 8}


def planted(features=("text", "noise"), genres=True):
    """User n likes the items of group n % 3, but never the last six. Text and genre tell the group."""
    random = np.random.default_rng(0)
    groups = np.arange(ITEMS) % GROUPS
    liked = (EVERYONE[:, None] % GROUPS == groups) & (random.random((USERS, ITEMS)) < 0.4)
    relations = {"LIKED": ("User", "Item", [(f"{u:02}", f"{i:02}") for u, i in np.argwhere(liked[:, :-COLD])])}
    if genres:
        relations["IN"] = ("Item", "Genre", [(f"{item:02}", group) for item, group in enumerate(groups)])
    vectors = {
        "text": np.eye(8)[groups] + 0.1 * random.normal(size=(ITEMS, 8)),
        "noise": random.normal(size=(ITEMS, 8)),
    }
    return make_graph(
        relations,
        nodes={"Item": [f"{item:02}" for item in range(ITEMS)]},
        features={("Item", name): vectors[name].astype(np.float32) for name in features},
    )


def fitted(graph, **settings):
    model = Lattice(**QUICK | settings)
    model.fit(Training(PathCounts(graph), Options(threads=1)))
    return model


def cold_accuracy(model):
    return np.mean(model.scores(EVERYONE)[:, -COLD:].argmax(axis=1) % GROUPS == EVERYONE % GROUPS)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATHREC_HOME", str(tmp_path_factory.mktemp("home")))
        return fitted(planted())


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "published", "learning_rate": 0.03, "batch_size": 400},
        {"backbone": "ngcf", "frozen": False, "paths": "IGI", "item_layers": 2, "dropout_by_degree": True},
        {"backbone": "mf", "users": "ids", "sampling": "users", "l2": 1e-3},
    ],
)
def test_other_settings_keep_the_contract(settings):
    check_model(Lattice(**QUICK | settings))


def test_given_settings_win_over_the_preset():
    settings = Lattice(preset="published", layers=3).settings
    assert (settings.layers, settings.loss, settings.frozen, settings.learning_rate) == (3, "bpr", False, 5e-4)
    assert LightGcn(preset="published").settings.batch_size == 1024


def test_the_modality_that_tells_taste_gets_the_weight(model):
    table = model.tables()["weights"]
    assert table.columns == ["text", "noise"] and table.values.sum() == pytest.approx(1)
    assert table.values[0, 0] > 0.8
    assert model.summary()[0] == {"modality": "text", "weight": table.values[0, 0]}


@pytest.mark.parametrize("cold_items", ["neighbours", "own"])
def test_items_without_interactions_reach_their_audience(cold_items):
    assert cold_accuracy(fitted(planted(), cold_items=cold_items)) > 0.9


def test_a_new_item_competes_with_a_vector_as_long_as_any(model):
    lengths = np.linalg.norm(model.tables()["item_embeddings"].values[:, :-1], axis=1)
    np.testing.assert_allclose(lengths, 1, atol=1e-5)


def test_with_no_features_paths_are_chosen_and_shown(caplog):
    with caplog.at_level(logging.INFO, "pathrec"):
        model = fitted(planted(features=()))
    assert model.related_by() == ["IGI"] and "IGI" in caplog.text
    assert cold_accuracy(model) > 0.9
    assert fitted(planted(features=(), genres=False), epochs=1).related_by() == ["IUI"]


def test_links_between_items_are_a_modality():
    links = [("a", "b"), ("c", "d")]
    graph = make_graph(
        {"LIKED": ("User", "Item", [(1, "a"), (2, "c")]), "CITES": ("Item", "Item", links)},
        options={"CITES": {"symmetric": True}},
    )
    near = fitted(graph, paths=["II"], epochs=1).related(np.arange(4), "II")
    assert (np.isfinite(near) == np.kron(np.eye(2), np.ones((2, 2)))).all()


@pytest.mark.parametrize("item", [0, 3, ITEMS - 3])
def test_evidence_is_the_history_among_the_neighbours(model, item):
    history, named = planted().adjacency("LIKED"), 0
    for user in range(0, 30, 3):
        parts = {part.source: part for part in model.explain(user, item)}
        assert list(parts) == ["backbone", "text", "noise", "popularity"]
        for name in model.related_by():
            neighbours = set(np.flatnonzero(np.isfinite(model.related(np.array([item]), name)[0]))) - {item}
            rows = {piece.row for piece in parts[name].evidence if piece.kind == "item"}
            assert rows == neighbours & set(history[[user]].indices)
            named += len(rows)
        if item >= ITEMS - COLD:
            assert parts["backbone"].contribution == pytest.approx(0, abs=1e-4)
    assert named


def test_the_modalities_parts_are_the_product_with_a_unit_vector():
    model = fitted(planted(), preset="published", epochs=2)
    users = model.tables()["user_embeddings"].values[:, :-1]
    parts = [sum(part.contribution for part in model.explain(user, 4)[1:]) for user in EVERYONE]
    assert np.linalg.norm(np.linalg.lstsq(users, parts)[0]) == pytest.approx(1, abs=1e-3)


def test_a_new_user_with_a_known_history_scores_much_like_its_owner(model):
    new = model.scores_for(planted().adjacency("LIKED"))
    np.testing.assert_allclose(new, model.scores(EVERYONE), atol=0.3)


@pytest.mark.parametrize("preset", [None, "published"])
def test_zero_and_opposite_vectors_few_items_and_a_user_who_has_all(preset):
    text = np.array([[1, 0], [-1, 0], [0, 0]], np.float32)
    for pairs in ([(1, "a"), (1, "b"), (1, "c")], [(1, "a"), (1, "b"), (1, "c"), (2, "a")]):
        features = {("Item", "text"): text, ("Item", "none"): np.zeros((3, 2), np.float32)}
        model = fitted(make_graph({"LIKED": ("User", "Item", pairs)}, features=features), preset=preset, epochs=3)
        assert np.isfinite(model.scores(np.arange(1))).all()
        assert np.isinf(model.related(np.array([2]), "text")).all()
        assert np.isinf(model.related(np.arange(3), "text")[:, 2]).all()
        assert np.isinf(model.related(np.arange(3), "none")).all()


def test_the_kept_graph_follows_the_features(home):
    def neighbours(graph):
        return np.isfinite(fitted(graph, epochs=1).related(np.arange(ITEMS), "text"))

    graph = planted(["text"])
    before = neighbours(graph)
    assert (neighbours(graph) == before).all() and len(list(home.glob("neighbours/*"))) == 1
    graph.feature_tables["Item", "text"] = np.roll(graph.feature("Item", "text"), 1, axis=0)
    assert (neighbours(graph) == np.roll(before, 1, axis=(0, 1))).all()


def test_a_ready_graph_is_used_as_given():
    graph = planted(["text"])
    ring = sp.csr_array(np.roll(np.eye(ITEMS, dtype=np.float32), GROUPS, axis=1))
    graph.feature_tables["Item", "text"] = ring
    model = fitted(graph, preset="published", epochs=1)
    assert (np.isfinite(model.related(np.arange(ITEMS), "text")) == ring.toarray()).all()


class Interrupting(Checkpoints):
    def __init__(self, file, after):
        self.file, self.left = file, after

    def latest(self):
        return read_state(self.file) if self.file.exists() else None

    def offer(self, state, now=False):
        self.left -= 1
        if self.left == 0:
            write_state(self.file, state())
            raise KeyboardInterrupt


@pytest.mark.parametrize("after", [3, 6], ids=["while choosing", "while learning from validation too"])
def test_a_resumed_fit_gives_the_same_model(tmp_path, after):
    def fit(checkpoints):
        points = []
        options = Options(threads=1, device="cpu", checkpoints=checkpoints, record=points.append)
        data, _ = prepare(PathCounts(planted()), "none", options=options)
        rising = replace(data.validation, score=lambda scores: points[-1]["step"] if points else 0)
        model = Lattice(dimensions=8, backbone="ngcf", frozen=False, max_epochs=5, check_every=2)
        model.fit(replace(data, validation=rising))
        return model.scores(EVERYONE), points

    whole, points = fit(Checkpoints())
    checkpoints = Interrupting(tmp_path / "saved.npz", after)
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoints)
    resumed, rest = fit(checkpoints)
    np.testing.assert_array_equal(resumed, whole)
    assert 0 < len(rest) < len(points) and [p["loss"] for p in rest] == [p["loss"] for p in points[-len(rest) :]]


@pytest.mark.parametrize("included", [False, True])
def test_validation_chooses_the_epochs(included):
    points, marks = [], iter([0.1, 0.5, 0.4, 0.3, 0.9])
    data, _ = prepare(PathCounts(planted()), "none", options=Options(threads=1, record=points.append))
    validation = replace(data.validation, included=included, score=lambda scores: next(marks))
    model, given = Lattice(check_every=1, patience=2), Lattice(epochs=2)
    model.fit(replace(data, validation=validation))
    assert model.settings.epochs == 2
    assert [point["step"] for point in points] == [1, 2, 3, 4] + [1, 2] * included
    given.fit(data if included else validation.training)
    np.testing.assert_array_equal(model.scores(EVERYONE), given.scores(EVERYONE))


@pytest.mark.parametrize("late", ["should_stop", "deadline"])
def test_a_late_fit_keeps_the_best_that_it_measured(monkeypatch, late):
    seen, points = [], []

    def score(scores):
        seen.append(scores(EVERYONE))
        return [0.1, 0.5, 0.4][len(seen) - 1]

    options = Options(threads=1, record=points.append, should_stop=lambda: late == "should_stop" and len(points) == 7)
    data, _ = prepare(PathCounts(planted()), "none", options=options)
    # Only a fit that is told to stop does not train again with the validation rows.
    validation = replace(data.validation, included=late == "should_stop", score=score)
    monkeypatch.setattr(Validation, "late", property(lambda _: late == "deadline" and len(points) == 7))
    model = Lattice(dimensions=8, check_every=2, patience=9)
    model.fit(replace(data, validation=validation))
    assert len(points) == 7 and model.settings.epochs == 4
    np.testing.assert_array_equal(model.scores(EVERYONE), seen[1])


def test_a_fit_that_is_stopped_before_any_check_keeps_its_last_epoch():
    data, _ = prepare(PathCounts(planted()), "none", options=Options(threads=1, should_stop=lambda: True))
    model, given = LightGcn(), LightGcn(epochs=1)
    model.fit(data)
    given.fit(data.validation.training)
    assert model.settings.epochs == 1
    np.testing.assert_array_equal(model.scores(EVERYONE), given.scores(EVERYONE))


class Gated(torch.nn.Module):
    def __init__(self, dimensions, layers):
        super().__init__()
        self.gate = Gated.last = torch.nn.Parameter(torch.zeros(dimensions))

    def forward(self, embeddings, graph, rows):
        return embeddings[rows] + self.gate.sigmoid() * (graph[rows] @ embeddings)


class Careless(Gated):
    def forward(self, embeddings, graph, rows):
        return embeddings


def test_a_users_own_backbone_is_trained():
    assert cold_accuracy(fitted(planted(), backbone=type("MadeOnTheSpot", (Gated,), {}))) > 0.9
    assert Gated.last.abs().min() > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": Careless}, "a vector for each of `rows`"),
        ({"backbone": "json:loads"}, "subclass of torch.nn.Module"),
        ({"backbone": "lightgnc"}, "Did you mean 'lightgcn'"),
        ({"features": ["txt"]}, "Did you mean 'text'"),
        ({"paths": ["UIU"]}, "from Item to Item, such as IGI"),
    ],
)
def test_wrong_settings_name_the_cure(settings, message):
    with pytest.raises(InputError, match=message):
        fitted(planted(), **settings)


@pytest.mark.parametrize("device", ["abacus", "cuda:99", "mps"])
def test_a_device_that_is_not_there_is_refused(device):
    with pytest.raises(InputError, match=device):
        Lattice().fit(Training(PathCounts(planted()), Options(device=device)))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a GPU that does not work")
def test_a_gpu_that_is_available_but_does_not_work_is_passed_over(model, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    np.testing.assert_array_equal(fitted(planted()).scores(EVERYONE), model.scores(EVERYONE))
    assert caplog.text.count("cannot use the GPU") == 1
    checks = pathrec.doctor().set_index("check")
    assert checks.status["gpu"] == "note" and "build of torch" in checks.cure["gpu"]


class Noisy(Gated):
    def forward(self, embeddings, graph, rows):
        return torch.nn.functional.dropout(super().forward(embeddings, graph, rows), 0.3, self.training)


def test_fits_in_threads_equal_the_lone_fits_and_leave_the_global_generator_alone():
    def fit(seed, settings):
        model = Lattice(**QUICK | {"epochs": 3} | settings)
        model.fit(Training(PathCounts(planted()), Options(seed, 1, "cpu")))
        return model.scores(EVERYONE)

    kinds = [{"backbone": "ngcf", "frozen": False}, {"preset": "published"}, {"backbone": Noisy}] * 2
    alone, before = list(map(fit, range(6), kinds)), torch.get_rng_state()
    with ThreadPoolExecutor(6) as pool:
        np.testing.assert_array_equal(list(pool.map(fit, range(6), kinds)), alone)
    assert torch.equal(torch.get_rng_state(), before)
    assert not np.allclose(alone[:3], alone[3:], atol=0.01)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("devices", [("cuda", "cpu"), ("cpu", "cuda")])
def test_training_begun_on_one_device_ends_on_the_other(tmp_path, devices):
    def fit(device, checkpoints):
        model = Lattice(**QUICK | {"frozen": False})
        model.fit(Training(PathCounts(planted()), Options(threads=1, device=device, checkpoints=checkpoints)))
        return model.scores(EVERYONE)

    checkpoints = Interrupting(tmp_path / "saved.npz", 4)
    with pytest.raises(KeyboardInterrupt):
        fit(devices[0], checkpoints)
    np.testing.assert_allclose(fit(devices[1], checkpoints), fit("cpu", Checkpoints()), atol=0.02)


def test_divergence_is_an_error():
    with pytest.raises(TrainingError, match="learning"):
        fitted(planted(), preset="published", learning_rate=1e30)


def test_without_torch_training_gives_the_install_command(monkeypatch):
    monkeypatch.setattr("pathrec.models.lattice.model.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '.\[torch\]'"):
        fitted(planted())


def test_a_newer_state_asks_for_an_upgrade(model):
    with pytest.raises(InputError, match="Upgrade"):
        Lattice().restore(model.state() | {"format": 2})


def test_a_saved_run_answers_without_torch():
    run = as_dataset(planted()).train(pathrec.Lattice(**QUICK), run="saved", threads=1)
    script = (
        "import sys; sys.modules['torch'] = None; import pathrec; run = pathrec.open_run('saved');"
        "print(run.explain('03', '57').score)"
    )
    answer = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert float(answer.stdout) == pytest.approx(run.predict([("03", "57")])["score"][0])
