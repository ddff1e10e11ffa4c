"""Training LATTICE and its backbones with torch, and exporting them as plain arrays."""

import logging
import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, cg

from pathrec._progress import Advance, track
from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import Threads
from pathrec.errors import InputError, TrainingError
from pathrec.models.lattice import direct, modalities
from pathrec.models.lattice.backbones import make_backbone
from pathrec.models.lattice.item_graph import ItemGraph, search_on
from pathrec.models.lattice.network import Network, UserItemGraph
from pathrec.models.lattice.sampling import Batches, edge_dropout, sym_normalise
from pathrec.models.lattice.settings import BACKBONES, FORMAT, BackboneSettings, LatticeSettings
from pathrec.models.torch_training import Adam, borrowing_torch, choose_device
from pathrec.models.training import EarlyStopping, Options, State, Trainer, Training, Validation

log = logging.getLogger(__name__)

_EPOCHS_WITHOUT_VALIDATION = 30
_FOLD_IN_RIDGE = 0.01
_FOLD_IN_ITERATIONS = 20


def train(data: Training, settings: BackboneSettings, backbone: str) -> State:
    """What `Network.export` gives, with the modalities' `names` and the number of `epochs`."""
    options, validation = data.options, data.validation
    if not data.interactions.nnz:
        raise InputError("There are no interactions to learn from.")
    device = choose_device(options.device)
    with borrowing_torch(options.threads, device, global_generator=backbone not in BACKBONES):
        options = replace(options, device=str(device))
        start = partial(LatticeTrainer, settings=settings, backbone=backbone, options=options)
        saved, epochs = options.checkpoints.latest_up_to(FORMAT), settings.epochs
        if saved is not None and not saved["choosing"]:
            epochs = saved["last"]
        elif epochs is None and validation is not None:
            best = start(validation.training).fit(settings.max_epochs, validation, saved)
            if not validation.included or options.should_stop():
                return best
            log.info("Validation was best after %d epochs. Training for as many with its rows too.", best["epochs"])
            saved, epochs = None, best["epochs"]
            del best
        return start(data).fit(epochs or min(settings.max_epochs, _EPOCHS_WITHOUT_VALIDATION), None, saved)


class LatticeTrainer(Trainer):
    """A step is an epoch."""

    _last: int

    def __init__(self, data: Training, *, settings: BackboneSettings, backbone: str, options: Options) -> None:
        self.settings, self.options, self.seen = settings, options, data.interactions
        self.device = choose_device(options.device)
        built_in = backbone in BACKBONES  # a user's backbone knows only torch's global generator
        init_rng = torch.Generator() if built_in else torch.default_generator
        dropout_rng = torch.Generator(self.device)
        self._seeders = [init_rng.manual_seed, dropout_rng.manual_seed] if built_in else [torch.manual_seed]
        self._seeded(0)
        module = make_backbone(backbone, settings.dimensions, settings.layers, init_rng, dropout_rng)
        self.names, item_graph = [], None
        if isinstance(settings, LatticeSettings):
            found = modalities.gather(settings, data, search_on(self.device))
            start = np.ones(len(found))
            if settings.start_weights == "overlap" and len(found) > 1:
                start = modalities.overlaps(found, self.seen) ** 2 + 1e-5
            self.names = [modality.name for modality in found]
            item_graph = ItemGraph(found, start, settings, self.device, Threads(options.threads), init_rng)
        self.network = Network(self.seen, settings, module, item_graph, init_rng).to(self.device)
        self.adam = Adam(self.network, settings.learning_rate, settings.averaging)
        self.graph = UserItemGraph(self.seen, settings.normalisation, self.device)
        self.batches = Batches(self.seen, settings)
        self._backbone, self._direct = backbone, direct.suits(self.network, backbone)

    def _seeded(self, epoch: int) -> np.random.Generator:
        """Each epoch has its own random stream, so a resumed run needs none saved."""
        generator = np.random.default_rng([self.options.seed % 2**64, epoch])
        seed = int(generator.integers(2**63))
        for seeder in self._seeders:
            seeder(seed)
        return generator

    def epoch(self, number: int) -> float:
        """Train for one epoch, and give its mean loss."""
        settings, graph, item_graph = self.settings, self.graph, self.network.item_graph
        generator = self._seeded(number)
        if settings.edge_dropout:
            kept = edge_dropout(self.seen, settings.edge_dropout, settings.dropout_by_degree, generator)
            graph = UserItemGraph(kept, settings.normalisation, self.device)
        if item_graph is not None:
            item_graph.rebuild()
        # A sum, since small tensors that stayed would keep the freed tables between them from being reused.
        total: float | torch.Tensor = 0.0
        steps = 0
        for steps, batch in enumerate(self.batches.epoch(generator), 1):
            # Only the first batch trains the item graph, which takes autograd.
            if steps > 1 and self._direct:
                total += direct.backward(self.network, self._backbone, graph, batch)
            else:
                loss = self.network.loss(graph, batch, len(self.batches.candidates))
                loss.backward()
                total += loss.detach()
            self.adam.step()
            if item_graph is not None and steps == 1:
                item_graph.detach()
        self.adam.average(number)
        mean = float(total) / max(steps, 1)
        if not math.isfinite(mean):
            raise TrainingError(f"The loss became {mean} in epoch {number}. Lower the setting learning_rate.")
        return mean

    def train(self, until: int, advance: Advance) -> float:
        loss = self.epoch(until)
        advance(1)
        return loss

    def snapshot(self) -> State:
        with self.adam.averaged():
            state = self.network.export(self.graph) | {"names": self.names, "epochs": self.done}
        if isinstance(self.settings, LatticeSettings):
            state["borrows"] = np.zeros(self.seen.shape[1], bool)
            if self.settings.cold_items == "neighbours":
                _cold_start(state, self.seen.sum(axis=0) > 0, self.settings.temperature is not None)
        return state

    def checkpoint(self) -> State:
        stopping = self.stopping
        best, score = (stopping.best, stopping.score) if stopping and stopping.best else (None, None)
        progress = {"choosing": stopping is not None, "last": self._last, "done": self.done}
        return progress | {"best": best, "score": score, "format": FORMAT, "adam": self.adam.state()}

    def fit(self, last: int, validation: Validation | None, saved: State | None) -> State:
        """Train up to epoch `last`. With validation rows, stop early and give the best model."""
        settings, self._last = self.settings, last
        if validation is not None:
            self.stopping = EarlyStopping(validation, settings.patience, settings.check_every)
        stopping = self.stopping
        if saved is not None:
            self.adam.restore(saved["adam"])
            self.done = saved["done"]
            if stopping and saved["best"]:
                stopping.best, stopping.score = saved["best"], saved["score"]
                stopping.misses = (self.done - saved["best"]["epochs"]) // settings.check_every
        with track("Training", last) as advance:
            self.run(range(1, last + 1), advance)
        return stopping.best if stopping and stopping.best else self.snapshot()


def _cold_start(state: State, warm: Array, unit: bool) -> None:
    """Give each item without interactions the weighted mean vector and popularity of its neighbours that have some."""
    graph: Sparse = sum(state[f"graph_{number}"] for number in range(len(state["names"])))
    totals = graph @ warm.astype(np.float32)
    cold = np.flatnonzero(~warm & (totals > 0))
    shares = graph[cold].multiply(warm).multiply(1 / totals[cold, None]).tocsr()
    means = shares @ state["items"]
    # A mean of unit vectors is short, and would lose to every other item.
    lengths = np.linalg.norm(means[:, :-1], axis=1).clip(1e-12) if unit else np.ones(len(cold))
    means[:, :-1] /= lengths[:, None]
    state["items"][cold], state["reach"][cold], state["borrows"][cold] = means, 1 / (totals[cold] * lengths), True


def fold_in_vectors(seen: Sparse, users: Array) -> Array:
    """Item vectors whose normalised sums over the histories come closest to the users' own vectors.

    This is ridge regression. It serves any backbone, and a new user then needs no torch.
    """
    edges, shape = sym_normalise(seen), (seen.shape[1], users.shape[1])

    def product(flat: Array) -> Array:
        return (edges.T @ (edges @ flat.reshape(shape))).ravel() + _FOLD_IN_RIDGE * flat

    system = LinearOperator((math.prod(shape),) * 2, product, dtype=users.dtype)
    return cg(system, (edges.T @ users).ravel(), rtol=0, atol=1e-10, maxiter=_FOLD_IN_ITERATIONS)[0].reshape(shape)
