"""Training the recurrent network with torch, by a sampled softmax over each next moment's items."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import torch
from torch import nn
from torch.nn import functional

from pathrec._progress import Advance, track
from pathrec._types import Array, Sparse
from pathrec.algorithms.sparse import row_shares
from pathrec.errors import InputError, TrainingError
from pathrec.models.sequence.lstm import WINDOW, LstmSettings, user_vectors
from pathrec.models.sequence.ordered import Log
from pathrec.models.torch_training import Adam, borrowing_torch, choose_device
from pathrec.models.training import EarlyStopping, Options, State, Trainer, Training

_MOST_EPOCHS, _USUAL_EPOCHS = 30, 10
_LEARNING_RATE, _WARM_UP, _WEIGHT_DECAY = 6e-3, 30, 0.05
# The model is a moving average of the weights, which does what a falling rate would and needs no planned end.
_AVERAGES_AN_EPOCH, _AVERAGING = 10, 0.9
_MOST_IN_A_BATCH, _LEAST_IN_A_BATCH, _LEAST_BATCHES = 2048, 256, 80
# From sparse to dense data, by the events for each item.
_DENSITY, _DROPOUT, _NEGATIVES = np.log([15, 250]), (0.4, 0.15), (1024, 512)


def train(data: Training, log: Log, settings: LstmSettings) -> State:
    """The `layers`, the `items`' vectors and the number of `epochs`."""
    options, validation, epochs = data.options, data.validation, settings.epochs
    device = choose_device(options.device)
    with borrowing_torch(options.threads, device, global_generator=True):
        if epochs is None and validation is not None:
            inner = Log.of(validation.training) if validation.included else log
            # No fit follows the search unless the rows are included, so all the time is the search's.
            limit = validation if validation.included else replace(validation, deadline=math.inf)
            stopping = EarlyStopping(limit, patience=2, least_gain=1.005)
            best = LstmTrainer(inner, settings, options, device).fit(_MOST_EPOCHS, stopping)
            if not validation.included:
                return best
            epochs = best["epochs"]
        return LstmTrainer(log, settings, options, device).fit(epochs or _USUAL_EPOCHS, None)


class Network(nn.Module):
    """`lstm._read` is the same in numpy."""

    def __init__(self, features: int, items: int, width: int, dropout: float) -> None:
        super().__init__()
        self.features = nn.Parameter(0.02 * torch.randn(features, width))
        self.bias = nn.Parameter(torch.zeros(items))
        self.first, self.middle, self.last = (nn.LayerNorm(width) for _ in range(3))
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.out, self.up, self.down = nn.Linear(width, width), nn.Linear(width, 2 * width), nn.Linear(width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, moments: torch.Tensor, real: torch.Tensor) -> torch.Tensor:
        """From windows by steps by width, the outputs at the `real` steps."""
        inputs = self.dropout(self.first(moments))
        mixed = inputs.flatten(0, 1)[real] + 2 * self.dropout(self.out(self.lstm(inputs)[0].flatten(0, 1)[real]))
        gate, value = self.up(self.middle(mixed)).chunk(2, dim=1)
        return self.last(mixed + self.dropout(self.down(functional.silu(gate) * value)))


class LstmTrainer(Trainer):
    """A step is an epoch."""

    def __init__(self, log: Log, settings: LstmSettings, options: Options, device: torch.device) -> None:
        self.log, self.options, self.device = log, options, device
        moments, histories = log.moments, log.histories
        if not (moments.later > 0).any():
            raise InputError("No user has events at two times, so there is no order to learn.")
        self._inputs = row_shares(moments.events)
        own = histories.kind == 0
        entries = np.ones(own.sum(), bool), (moments.of_event[own], histories.item[own])
        self._targets = sp.csr_array(entries, moments.events.shape)
        pairs, first = np.unique(histories.events().keys, return_index=True)
        self._first = sp.csr_array(
            (1 + moments.of_event[first], (moments.user[moments.of_event[first]], histories.item[first])),
            (len(histories), log.items),
        )
        counts = np.bincount(moments.events.indices, minlength=log.items)
        self._chances = (counts + 1) ** 0.75 / ((counts + 1) ** 0.75).sum()
        density = np.log(len(pairs) / np.count_nonzero(counts))
        self._negatives = int(np.interp(density, _DENSITY, _NEGATIVES))
        kinds = [matrix / math.sqrt(len(log.attributes)) for matrix in log.attributes.values()]
        self._features = sp.hstack([sp.eye_array(log.items), *kinds], format="csr", dtype=np.float32)
        torch.manual_seed(options.seed % 2**63)
        dropout = float(np.interp(density, _DENSITY, _DROPOUT))
        self.network = Network(self._features.shape[1], log.items, settings.dimensions, dropout).to(device)
        self.adam = Adam(self.network, _LEARNING_RATE, _AVERAGING, _WEIGHT_DECAY)
        self._steps = self._averages = 0

    def fit(self, epochs: int, stopping: EarlyStopping | None) -> State:
        self.stopping = stopping
        with track("Training on the order of events", epochs) as advance:
            self.run(range(1, epochs + 1), advance)
        return stopping.best if stopping and stopping.best else self.checkpoint()

    def train(self, until: int, advance: Advance) -> float:
        random, losses = np.random.default_rng([self.options.seed % 2**64, until]), []
        batches = list(self._batches(random))
        for share in np.array_split(random.permutation(len(batches)), min(_AVERAGES_AN_EPOCH, len(batches))):
            for number in share:
                starts, lengths = batches[number]
                (loss := self._loss(starts, lengths, random)).backward()
                self._steps += 1
                self.adam.step(min(1, self._steps / _WARM_UP))
                losses.append(loss.item())
            self._averages += 1
            self.adam.average(self._averages)
            if self.options.should_stop():
                break
        if not np.isfinite(losses).all():
            raise TrainingError("The network's loss is no longer a number.")
        advance(1)
        return float(np.mean(losses))

    def _batches(self, random: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """Windows of about the same length: each one's first moment, and its number of steps."""
        moments = self.log.moments
        steps, sizes = np.flatnonzero(moments.later > 0), np.diff(moments.offsets)
        # Long histories are cut at other places in each epoch.
        shifts = np.where(sizes > WINDOW + 1, random.integers(WINDOW, size=len(sizes)), 0)
        users = moments.user[steps]
        places = steps - moments.offsets[users]
        opens = np.flatnonzero((places == 0) | ((places + shifts[users]) % WINDOW == 0))
        starts, lengths = steps[opens], np.diff(opens, append=len(steps))
        order = np.argsort(lengths * random.uniform(1, 1.3, len(lengths)))
        size = np.clip(len(steps) // _LEAST_BATCHES, _LEAST_IN_A_BATCH, _MOST_IN_A_BATCH)
        for batch in np.split(order, np.flatnonzero(np.diff((lengths[order].cumsum() - 1) // size)) + 1):
            yield starts[batch], lengths[batch]

    def _tensor(self, values: Array) -> torch.Tensor:
        return torch.from_numpy(values).to(self.device)

    def _times(self, matrix: Sparse, table: torch.Tensor) -> torch.Tensor:
        indices, starts = (self._tensor(one.astype(np.int64)) for one in (matrix.indices, matrix.indptr[:-1]))
        return functional.embedding_bag(
            indices, table, starts, mode="sum", per_sample_weights=self._tensor(matrix.data)
        )

    def _loss(self, starts: Array, lengths: Array, random: np.random.Generator) -> torch.Tensor:
        places = np.arange(lengths.max())
        grid = starts[:, None] + np.minimum(places, lengths[:, None] - 1)
        real = np.flatnonzero(places < lengths[:, None])
        following = grid.ravel()[real] + 1
        inputs, targets = self._inputs[grid.ravel()], self._targets[following].tocoo()
        negatives = random.choice(self.log.items, self._negatives, p=self._chances)
        items, at = np.unique(np.r_[inputs.indices, targets.col, negatives], return_inverse=True)
        read, wanted, sampled = np.split(at, [inputs.nnz, inputs.nnz + targets.nnz])
        vectors = self._times(self._features[items], self.network.features)
        # Less the logarithm of how often an item is sampled, which makes this the full softmax in expectation.
        biases = self.network.bias[self._tensor(items)] - self._tensor(
            np.log(self._negatives * self._chances[items]).astype(np.float32)
        )
        moments = self._times(sp.csr_array((inputs.data, read, inputs.indptr), (grid.size, len(items))), vectors)
        outputs = self.network(moments.reshape(*grid.shape, -1), self._tensor(real))
        wanted_at, sampled_at, steps = map(self._tensor, (wanted, sampled, targets.row.astype(np.int64)))
        others = torch.addmm(biases[sampled_at], outputs, vectors.index_select(0, sampled_at).T)
        if not self.options.include_seen:
            # No list holds what the user has, so the network need not learn to avoid it.
            first = self._first[self.log.moments.user[starts]][:, negatives].toarray()
            first = np.where(first > 0, first - 1, len(self.log.moments))[real // len(places)]
            others = others.masked_fill(self._tensor(first <= following[:, None]), -30)
        own = (outputs.index_select(0, steps) * vectors.index_select(0, wanted_at)).sum(dim=1) + biases[wanted_at]
        losses = functional.softplus(others.logsumexp(dim=1)[steps] - own)
        return losses.sum() / max(len(losses), 1)

    def checkpoint(self) -> State:
        with self.adam.averaged():
            layers = {name: one.detach().cpu().numpy().copy() for name, one in self.network.named_parameters()}
        items = np.column_stack([self._features @ layers.pop("features"), layers.pop("bias")])
        return {"layers": layers, "items": items, "epochs": self.done}

    def snapshot(self) -> State:
        assert self.stopping is not None
        state, asked = self.checkpoint(), self.stopping.validation.evaluator().users
        users = np.zeros((len(self.log.histories), state["items"].shape[1]), np.float32)
        users[asked] = user_vectors(self.log, self.log.histories.take(asked), state["layers"], state["items"])
        return state | {"users": users}
