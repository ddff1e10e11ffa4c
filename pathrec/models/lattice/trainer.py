"""The training loop: epochs, early stopping and checkpoints."""

import logging
import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from pathrec._progress import track
from pathrec.algorithms.blocks import Threads
from pathrec.errors import InputError, TrainingError
from pathrec.models.lattice import direct, modalities, vectors
from pathrec.models.lattice.adam import Adam
from pathrec.models.lattice.backbones import BUILT_IN, make_backbone
from pathrec.models.lattice.devices import borrowing_torch, choose_device, search_on
from pathrec.models.lattice.interactions import Batches, thinned
from pathrec.models.lattice.item_graph import ItemGraph
from pathrec.models.lattice.network import Network, UserItemGraph
from pathrec.models.lattice.settings import BackboneSettings, LatticeSettings
from pathrec.models.training import Options, State, Training, Validation

log = logging.getLogger(__name__)

_EPOCHS_WITHOUT_VALIDATION = 30


def train(data: Training, settings: BackboneSettings, backbone: str) -> State:
    """What `Network.export` gives, with the modalities' `names` and the number of `epochs`."""
    options, validation = data.options, data.validation
    if not data.interactions.nnz:
        raise InputError("There are no interactions to learn from.")
    device = choose_device(options.device)
    with borrowing_torch(options.threads, device, global_generator=backbone not in BUILT_IN):
        start = partial(Trainer, settings=settings, backbone=backbone, options=replace(options, device=str(device)))
        saved, epochs = options.checkpoints.latest(), settings.epochs
        if saved is not None and not saved["choosing"]:
            epochs = saved["last"]
        elif epochs is None and validation is not None:
            best = start(validation.training).run(settings.max_epochs, validation, saved)
            if not validation.included:
                return best
            log.info("Validation was best after %d epochs. Training for as many with its rows too.", best["epochs"])
            saved, epochs = None, best["epochs"]
            del best
        return start(data).run(epochs or min(settings.max_epochs, _EPOCHS_WITHOUT_VALIDATION), None, saved)


class Trainer:
    def __init__(self, data: Training, *, settings: BackboneSettings, backbone: str, options: Options) -> None:
        self.settings, self.options, self.seen = settings, options, data.interactions
        self.device = choose_device(options.device)
        # A user's backbone knows only torch's global generator.
        initialising = torch.Generator() if backbone in BUILT_IN else torch.default_generator
        dropping = torch.Generator(self.device)
        self._seeders = (
            [initialising.manual_seed, dropping.manual_seed] if backbone in BUILT_IN else [torch.manual_seed]
        )
        self._seeded(0)
        filtering = make_backbone(backbone, settings.dimensions, settings.layers, initialising, dropping)
        self.names, item_graph = [], None
        if isinstance(settings, LatticeSettings):
            found = modalities.gather(settings, data, search_on(self.device))
            start = np.ones(len(found))
            if settings.start_weights == "overlap" and len(found) > 1:
                start = modalities.overlaps(found, self.seen) ** 2 + 1e-5
            self.names = [modality.name for modality in found]
            item_graph = ItemGraph(found, start, settings, self.device, Threads(options.threads), initialising)
        self.network = Network(self.seen, settings, filtering, item_graph, initialising).to(self.device)
        self.adam = Adam(self.network, settings.learning_rate, settings.averaging)
        self.graph = UserItemGraph(self.seen, settings.normalisation, self.device)
        self.batches = Batches(self.seen, settings)
        self._backbone, self._direct = backbone, direct.suits(self.network, backbone)

    def _seeded(self, epoch: int) -> np.random.Generator:
        """Each epoch has its own stream of chance, so a resumed run needs none saved."""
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
            kept = thinned(self.seen, settings.edge_dropout, settings.dropout_by_degree, generator)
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
                item_graph.settle()
        self.adam.average(number)
        mean = float(total) / max(steps, 1)
        if not math.isfinite(mean):
            raise TrainingError(f"The loss became {mean} in epoch {number}. Lower the setting learning_rate.")
        return mean

    def export(self, epochs: int) -> State:
        with self.adam.averaged():
            state = self.network.export(self.graph) | {"names": self.names, "epochs": epochs}
        if isinstance(self.settings, LatticeSettings):
            state["borrows"] = np.zeros(self.seen.shape[1], bool)
            if self.settings.cold_items == "neighbours":
                vectors.borrow_for_cold(state, self.seen.sum(axis=0) > 0, self.settings.temperature is not None)
        return state

    def _checkpoint(self, progress: State) -> State:
        return progress | {"format": vectors.FORMAT, "adam": self.adam.state()}

    def run(self, last: int, validation: Validation | None, saved: State | None) -> State:
        """Train up to epoch `last`. With validation rows, stop when they say so and give the best state."""
        settings = self.settings
        progress: State = {"choosing": validation is not None, "last": last, "done": 0, "best": None, "score": None}
        if saved is not None:
            vectors.check_format(saved)
            self.adam.restore(saved["adam"])
            progress = {key: saved[key] for key in progress}
        done, best, score = (progress[key] for key in ("done", "best", "score"))
        with track("Training", last) as advance:
            advance(done)
            for number in range(done + 1, last + 1):
                point = {"step": number, "loss": self.epoch(number)}
                if validation is None:
                    best = self.export(number) if number == last else None
                elif number % settings.check_every == 0 or number == last:
                    state = self.export(number)
                    point["validation"] = validation.score(partial(vectors.scores, state))
                    if best is None or point["validation"] > score:
                        best, score = state, point["validation"]
                self.options.record(point)
                advance(1)
                if number == last or (best and number - best["epochs"] >= settings.patience * settings.check_every):
                    break
                if best and validation and validation.late:
                    break
                progress |= {"done": number, "best": best, "score": score}
                self.options.checkpoints.offer(partial(self._checkpoint, progress))
        return best
