"""A small recurrent network over a history's moments: a member of `auto`. A saved one answers with numpy alone."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.special import expit

from pathrec._types import Array
from pathrec.algorithms.blocks import row_blocks
from pathrec.algorithms.sparse import row_shares
from pathrec.graph_schema.history import Histories
from pathrec.models.base import Evidence, Part, Settings, Term, Who, leading
from pathrec.models.built_in import ITEM, Layout
from pathrec.models.change import Change
from pathrec.models.peers import cosines, peers_of, unlearned
from pathrec.models.sequence.ordered import Log, Ordered
from pathrec.models.training import Training

WINDOW = 48  # moments that it reads
_LEFT_OUT = 12  # the latest items, each of which an explanation tries to do without


class LstmSettings(Settings):
    dimensions: int = Field(128, ge=2)
    epochs: int | None = Field(None, ge=1, description="Default: by early stopping")


class Lstm(Ordered):
    """A moment is the mean of its items' vectors, and the next item is scored by the same vectors and a bias."""

    name = "lstm"
    settings: LstmSettings
    _layout: ClassVar[Layout] = {"_layers": (), "_items": (ITEM,)}

    def fit(self, data: Training) -> None:
        # Imported here: torch is optional, and slow to load.
        from pathrec.models.sequence.lstm_trainer import train

        log = Log.of(data)
        learned = train(data, log, self.settings)
        self.settings = self.settings.model_copy(update={"epochs": learned["epochs"]})
        self.log, self._layers, self._items = replace(log, attributes={}), learned["layers"], learned["items"]

    def refresh(self, data: Training, change: Change) -> None:
        items, peers = change.items.carried(self._items), peers_of(data, change.items)
        items[change.items.new, -1] = self._items[:, -1].min()
        placed = unlearned(data, change.items) & (np.diff(peers.indptr) > 0)
        items[placed] = peers[placed] @ items
        self.log, self._items = Log.of(data, attributes=False), items

    def _scores(self, histories: Histories) -> Array:
        scores = user_vectors(self.log, histories, self._layers, self._items) @ self._items.T
        scores -= scores.mean(axis=1, keepdims=True)
        return scores

    def _losses(self, who: Who, items: Array) -> tuple[Array, Array, Array]:
        """These items' scores; the history's latest items; and what the scores lose without each of those."""
        moments = self.log.moments_of(history := self._history(who))
        history = history.where(moments.later[moments.of_event] < WINDOW)
        latest = np.array(list(dict.fromkeys(history.item[::-1].tolist()))[:_LEFT_OUT], int)
        each = history.take(np.zeros(1 + len(latest), int))
        each = each.where(each.item != np.r_[-1, latest].repeat(len(history.item)))
        vectors = user_vectors(self.log, each, self._layers, self._items)
        scores = vectors @ (self._items[items] - self._items.mean(axis=0, dtype=float)).T
        return scores[0], latest, scores[0] - scores[1:]

    def terms(self, who: Who, items: Array) -> list[Term]:
        _, latest, losses = self._losses(who, items)
        return [Term("order", losses, latest)]

    def _explained(self, who: Who, item: int) -> list[Part]:
        (score,), latest, losses = self._losses(who, np.array([item]))
        shares = losses[:, 0]
        order = np.argsort(-shares, kind="stable")
        evidence = leading(order, shares, lambda at: Evidence("item", int(latest[at])), float(score))
        helps = evidence and shares.max() > 0 and evidence[0].row != item
        reason = "it often follows histories like yours, above all after {item}" if helps else None
        return [Part("order", float(score), evidence, reason)]

    def related(self, items: Array, by: str | None = None) -> Array:
        taken = np.bincount(self.log.histories.item, minlength=self.log.items) > 0
        return np.where(taken[items, None] & taken, cosines(self._items[:, :-1])(items), -np.inf)

    def memory(self, data: Training) -> tuple[int, str]:
        return 28 * self.settings.dimensions * data.shape[1] + 2**29, "Leave lstm out of the members."


def user_vectors(log: Log, histories: Histories, layers: dict[str, Array], items: Array) -> Array:
    """The network's output after each history, and a 1 for the bias in the last column of `items`."""
    vectors, users = np.ones((len(histories), items.shape[1]), np.float32), np.arange(len(histories))
    for block in row_blocks(len(users), 1, most=256):
        vectors[block, :-1] = _read(log, histories.take(users[block]), layers, items)
    return vectors


def _read(log: Log, histories: Histories, layers: dict[str, Array], items: Array) -> Array:
    def linear(name: str, values: Array) -> Array:
        return values @ layers[f"{name}.weight"].T + layers[f"{name}.bias"]

    def normalised(name: str, values: Array) -> Array:
        centred = values - values.mean(axis=1, keepdims=True)
        centred /= np.sqrt(np.square(centred).mean(axis=1, keepdims=True) + 1e-5)
        return centred * layers[f"{name}.weight"] + layers[f"{name}.bias"]

    moments = log.moments_of(histories)
    later = moments.later
    read = np.flatnonzero(later < WINDOW)
    read = read[np.argsort(-later[read], kind="stable")]  # step by step, so that all histories end together
    inputs = normalised("first", (row_shares(moments.events[read]) @ items)[:, :-1])
    gates = inputs @ layers["lstm.weight_ih_l0"].T + (layers["lstm.bias_ih_l0"] + layers["lstm.bias_hh_l0"])
    last, hidden, cell = np.zeros((3, len(histories), inputs.shape[1]), np.float32)
    for step in np.split(np.arange(len(read)), np.flatnonzero(np.diff(later[read])) + 1):
        users = moments.user[read[step]]
        opened = (gates[step] + hidden[users] @ layers["lstm.weight_hh_l0"].T).reshape(len(step), 4, hidden.shape[1])
        into, kept, _, out = (np.tanh(opened / 2) / 2 + 0.5).transpose(1, 0, 2)
        cell[users] = now = kept * cell[users] + into * np.tanh(opened[:, 2])
        hidden[users], last[users] = out * np.tanh(now), inputs[step]
    mixed = last + 2 * linear("out", hidden)
    gate, value = np.split(linear("up", normalised("middle", mixed)), 2, axis=1)
    return normalised("last", mixed + linear("down", gate * expit(gate) * value))
