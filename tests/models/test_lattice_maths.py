"""The sparse network against dense versions of the same formulas."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp

torch = pytest.importorskip("torch")

from benchmarks.lattice_dense import DenseLattice  # noqa: E402
from pathrec.algorithms.blocks import Threads  # noqa: E402
from pathrec.algorithms.neighbours import nearest  # noqa: E402
from pathrec.algorithms.path_counts import PathCounts  # noqa: E402
from pathrec.models.lattice import direct  # noqa: E402
from pathrec.models.lattice.backbones import Dropout  # noqa: E402
from pathrec.models.lattice.item_graph import _search  # noqa: E402
from pathrec.models.lattice.sampling import Batches, edge_dropout  # noqa: E402
from pathrec.models.lattice.settings import BackboneSettings, LatticeSettings  # noqa: E402
from pathrec.models.lattice.sparse import SparseMatrix, unit  # noqa: E402
from pathrec.models.lattice.trainer import LatticeTrainer  # noqa: E402
from pathrec.models.torch_training import Adam  # noqa: E402
from pathrec.models.training import Options, Training  # noqa: E402
from tests.graphs import make_graph  # noqa: E402

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
USERS, ITEMS = 12, 20


def small_trainer(seed, device="cpu", backbone="lightgcn", **settings):
    random = np.random.default_rng(seed)
    features = {name: random.normal(size=(ITEMS, 5)).astype(np.float32) for name in "ab"}
    features["a"][:3] = features["b"][2:5] = 0
    pairs = [(f"{u:02}", f"{i:02}") for u, i in np.argwhere(random.random((USERS, ITEMS)) < 0.3)]
    graph = make_graph(
        {"LIKED": ("User", "Item", pairs)},
        nodes={"User": [f"{u:02}" for u in range(USERS)], "Item": [f"{i:02}" for i in range(ITEMS)]},
        features={("Item", name): each for name, each in features.items()},
    )
    data = Training(PathCounts(graph), Options(seed, 1, device))
    settings = LatticeSettings(features=["a", "b"], dimensions=6, projection=6, neighbours=4, **settings)
    trainer = LatticeTrainer(data, settings=settings, backbone=backbone, options=data.options)
    with torch.no_grad():
        trainer.network.item_graph.shifts.normal_()
    trainer.network.item_graph.rebuild()
    return trainer, list(features.values()), next(trainer.batches.epoch(random))


def close(found, expected):
    torch.testing.assert_close(found.cpu(), expected, rtol=1e-3, atol=1e-5 * expected.abs().max().item())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("seed", "item_layers"), [(0, 1), (1, 2), (2, 3)])
def test_published_values_and_gradients_equal_the_dense_version(seed, item_layers, device):
    trainer, features, batch = small_trainer(seed, device, preset="published", item_layers=item_layers, l2=0.01)
    network, item_graph = trainer.network, trainer.network.item_graph
    dense = DenseLattice(trainer.seen, features, dimensions=6, k=4, item_layers=item_layers)
    ours = [network.embeddings, item_graph.shifts, *item_graph.projections.parameters()]
    pairs = list(zip(ours, [dense.embeddings, dense.logits, *dense.projections.parameters()], strict=True))
    for own, other in pairs:
        other.data = own.detach().cpu().clone()

    graph = dense.item_graph()
    close(torch.tensor(item_graph.matrix.to_scipy().toarray()), graph)
    users, items = dense.vectors(graph)
    exported = network.export(trainer.graph)
    close(torch.tensor(exported["users"] @ exported["items"].T), users @ items.T)
    loss = network.loss(trainer.graph, batch, ITEMS)
    expected = dense.loss(graph, batch.users, batch.liked.indices, batch.negatives, l2=0.01)
    close(loss, expected)
    loss.backward()
    expected.backward()
    for own, other in pairs:
        assert other.grad.abs().max() > 0
        close(own.grad, other.grad)


@pytest.mark.parametrize("device", DEVICES)
def test_the_default_loss_and_its_gradient_equal_the_dense_formula(device):
    trainer, _, batch = small_trainer(3, device, layers=1, temperature=0.2, popularity=0.4, negatives=7, batch_size=99)
    network, candidates, normalize = trainer.network, len(trainer.batches.candidates), torch.nn.functional.normalize
    seen, x = torch.tensor(trainer.seen.toarray()), network.embeddings.detach().cpu().clone().requires_grad_()
    edges = seen / (seen.sum(1, keepdim=True) * seen.sum(0)).clamp(min=1).sqrt()
    graph = torch.tensor(network.item_graph.matrix.to_scipy().toarray())
    alike = normalize(graph.matrix_power(network.settings.item_layers) @ x)
    users = edges @ (x + alike)
    items = (x + alike + edges.T @ users) / 2 + alike
    scores = normalize(users) @ normalize(items).T / 0.2 + 0.4 * seen.sum(0).log1p()
    rivals = scores[:, batch.negatives[0]].exp().mean(1, keepdim=True) * candidates
    expected = -(scores.exp() / (scores.exp() + rivals)).log()[seen > 0].mean()
    loss = network.loss(trainer.graph, batch, candidates)
    close(loss, expected)
    close(*(torch.autograd.grad(*pair)[0] for pair in [(loss, network.embeddings), (expected, x)]))


@pytest.mark.parametrize(
    ("backbone", "settings"),
    [
        ("lightgcn", {}),
        ("lightgcn", {"layers": 3, "item_layers": 3, "popularity": 0.5, "l2": 0.1}),
        ("lightgcn", {"layers": 1, "item_layers": 2, "normalisation": "symmetric", "frozen": True, "mutual": True}),
        ("mf", {"l2": 0.1}),
    ],
)
def test_the_direct_loss_and_gradient_equal_those_of_autograd(backbone, settings):
    trainer, _, batch = small_trainer(5, backbone=backbone, preset="published", **settings)
    network = trainer.network
    batch.liked.data[::2] = 0.3
    network.item_graph.detach()
    assert direct.suits(network, backbone)
    expected = network.loss(trainer.graph, batch, ITEMS)
    assert direct.backward(network, backbone, trainer.graph, batch) == pytest.approx(expected.item(), rel=1e-5)
    close(network.embeddings.grad, torch.autograd.grad(expected, network.embeddings)[0].to_dense())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("count", "k"), [(50, 4), (3, 5), (1, 2)])
def test_a_device_finds_the_same_neighbours(monkeypatch, device, count, k):
    monkeypatch.setattr("pathrec.models.lattice.item_graph._BLOCK_FLOATS", 300)
    rows = np.random.default_rng(0).normal(size=(count, 4)).astype(np.float32)
    rows[0] = 0
    search = partial(_search, torch.device(device))
    found, expected = (nearest(rows, k, Threads(1), search=each)[0].toarray() for each in (search, None))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_ngcf_equals_the_dense_formula():
    trainer, _, _ = small_trainer(4, backbone="ngcf", preset="published")
    ngcf, x = trainer.network.backbone.eval(), trainer.network.embeddings
    graph, layer, layers = torch.tensor(trainer.graph.adjacency.to_scipy().toarray()), x, [x]
    for of_sum, of_product in zip(ngcf.sums, ngcf.products, strict=True):
        parts = torch.stack([of_sum(graph @ layer), of_product(layer * (graph @ layer))])
        layer = torch.maximum(parts, 0.01 * parts).sum(0)
        layers.append(layer / layer.norm(dim=1, keepdim=True))
    rows = torch.tensor([5, 0, 20, 5])
    found, expected = ngcf(x, trainer.graph.adjacency, rows), torch.stack(layers).mean(0)[rows]
    close(found, expected)
    gradients = [torch.autograd.grad(y.sin().sum(), [x, *ngcf.parameters()]) for y in (found, expected)]
    for ours, dense in zip(*gradients, strict=True):
        close(ours, dense)


def test_dropout_drops_its_share_of_every_column_and_keeps_the_mean():
    dropped = Dropout(0.1, torch.Generator().manual_seed(0))(torch.ones(20_001, 7))
    np.testing.assert_allclose(dropped.unique(), [0, 1 / 0.9], rtol=1e-6)
    np.testing.assert_allclose((dropped == 0).double().mean(0), 0.1, atol=0.007)


def test_the_kernels_gradients_match_finite_differences():
    pattern = SparseMatrix(sp.random_array((5, 4), density=0.5, format="csr", rng=0), torch.device("cpu"))
    shapes = [(10,), (4, 3), (5, 3)]
    inputs = [torch.tensor(np.random.default_rng(0).normal(size=shape), requires_grad=True) for shape in shapes]

    def everything(values, right, left):
        matrix = pattern.holding(values)
        return matrix[torch.tensor([3, 3, 0])] @ right, matrix.T @ left, matrix.pair_products(unit(left), right)

    assert torch.autograd.gradcheck(everything, inputs)


def test_adam_takes_textbook_steps_and_averages_them():
    layer = torch.nn.Linear(1, 1, bias=False)
    adam, value, mean, square, visited = Adam(layer, 0.1, 0.5), layer.weight.item(), 0, 0, []
    for step, gradient in enumerate([1.0, -3.0, 0.5], 1):
        layer.weight.grad = torch.tensor([[gradient]])
        adam.step()
        adam.average(step)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        value -= 0.1 * mean / (1 - 0.9**step) / (square / (1 - 0.999**step)) ** 0.5
        visited.append(value)
    with adam.averaged():
        assert layer.weight.item() == pytest.approx(np.average(visited, weights=[1, 2, 4]), abs=1e-5)
    assert layer.weight.item() == pytest.approx(value, abs=1e-5)


@pytest.mark.parametrize("sampling", ["interactions", "users"])
@pytest.mark.parametrize("cold_negatives", [False, True])
def test_bpr_negatives_are_uniform_over_the_unseen_items(sampling, cold_negatives):
    rows = np.array([[1, 0, 1, 0, 0, 1], [0, 1, 0, 0, 0, 0], [1, 1, 1, 0, 1, 1], [0] * 6], np.float32)
    settings = BackboneSettings(loss="bpr", sampling=sampling, cold_negatives=cold_negatives)
    seen, counts = np.tile(rows, (2000, 1)), np.zeros((4, 6))
    for batch in Batches(sp.csr_array(seen), settings).epoch(np.random.default_rng(0)):
        assert seen[batch.users, batch.liked.indices].all()
        np.add.at(counts, (batch.users % 4, batch.negatives), 1)
    allowed = (rows == 0) & (rows.any(axis=0) | cold_negatives) & rows.any(axis=1, keepdims=True)
    expected = allowed * (counts.sum(axis=1) / allowed.sum(axis=1).clip(1))[:, None]
    np.testing.assert_allclose(counts, expected, rtol=0.15)
    assert counts[0].sum() / counts[1].sum() == pytest.approx(3 if sampling == "interactions" else 1, rel=0.1)


def test_dropout_by_degree_spares_the_edges_of_quiet_nodes():
    seen = sp.csr_array(sp.block_diag([np.ones((30, 30)), sp.eye_array(900)], dtype=np.float32))
    kept = [edge_dropout(seen, 0.5, by_degree, np.random.default_rng(0)) for by_degree in (False, True)]
    assert [each.nnz for each in kept] == [900, 900]
    assert 400 < kept[0][30:].nnz < 500 and kept[1][30:].nnz > 800
