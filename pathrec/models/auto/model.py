"""The `auto` model: an ensemble of members, and its answers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.errors import InputError, choices
from pathrec.models.auto.candidates import AutoSettings, candidates
from pathrec.models.auto.ensemble import Ensemble, standardised
from pathrec.models.auto.members import member_class, restored, stored
from pathrec.models.base import (
    CAPABILITIES,
    Evidence,
    FoldsIn,
    Model,
    Part,
    Prediction,
    RelatesItems,
    Table,
    largest_first,
    leading,
    require,
    unreached,
)
from pathrec.models.erasure import Erasure
from pathrec.models.training import State, Training

FORMAT = 2


class Auto(Model):
    """Trains the models and meta paths that suit the data, and stacks those that help on validation rows."""

    name = "auto"
    settings: AutoSettings

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.task = self.settings.task or "ranking"

    def suited(self, rated: bool) -> Model:
        if self.settings.task is not None:
            return self
        return type(self)(**self.settings.model_dump(exclude_unset=True) | {"task": "rating" if rated else "ranking"})

    def fit(self, data: Training) -> None:
        # Imported here: a saved model answers without them.
        from pathrec.models.auto.search import Search, carried_over, trained
        from pathrec.models.auto.stacking import counts_of

        if chosen := data.options.chosen:
            self._members, self._summary = {}, chosen["summary"]
            with track("Training the kept members on all rows", len(chosen["members"])) as advance:
                for name, kind, settings in chosen["members"]:
                    self._members[name] = trained(kind, settings, data)
                    advance(1)
            ensemble = Ensemble.restored(chosen["blend"])
        else:
            search = Search(data, self.task, candidates(data, self.task, self.settings), 60 * self.settings.minutes)
            self._members, ensemble = search.run()
            self._summary = search.rows()
        self._ensemble = carried_over(ensemble, data)
        self._user_counts, self._item_counts = counts_of(data)
        ratings = np.asarray(data.ratings.weight)
        self._scale = [float(ratings.min()), float(ratings.max())] if self.task == "rating" else None

    def chosen(self) -> State:
        members = [[name, one.name, one.settings.model_dump(mode="json")] for name, one in self._members.items()]
        return {"members": members, "blend": self._ensemble._asdict(), "summary": self._summary}

    def defect(self) -> str | None:
        if self._ensemble.falls(self._user_counts, self._item_counts):
            return (
                "for some users or items, its ensemble counts a member's higher score, or popularity, against an item"
            )
        return None

    def memory(self, data: Training) -> tuple[int, str]:
        found = candidates(data, self.task, self.settings)
        needed = sum(one.untrained().memory(data)[0] for one in found if not one.note)
        return needed, "Name fewer members, or lower --minutes."

    def scores(self, users: Array) -> Array:
        scores = (member.scores(users) for member in self._members.values())
        return self._ensemble.total(scores, self._user_counts[users, None], self._item_counts)

    def lacks(self, capability: type) -> str | None:
        reasons = [member.lacks(capability) for member in self._members.values()]
        if all(reasons) and capability is RelatesItems:
            return CAPABILITIES[capability].format(self.name)
        # Popularity alone is an answer to a history, if it has a weight.
        if all(reasons) and not self._ensemble.weights[0].any():
            return reasons[-1]
        return None

    def scores_for(self, history: Sparse) -> Array:
        """Without the paths that begin with an edge which a new user lacks, such as a friendship."""
        require(self, FoldsIn)
        ensemble, members = self._ensemble, self._members.values()
        unable = {number for number, member in enumerate(members, 1) if member.lacks(FoldsIn)}
        scores = (
            np.zeros(history.shape, np.float32) if number in unable else require(member, FoldsIn).scores_for(history)
            for number, member in enumerate(members, 1)
        )
        bands = ensemble.bands._replace(alone=[0 if number in unable else number for number in ensemble.bands.alone])
        return ensemble._replace(bands=bands).total(scores, np.diff(history.indptr)[:, None], self._item_counts)

    def predict(self, users: Array, items: Array) -> Prediction:
        counts, members = self._user_counts[users], self._members.values()
        if self._scale is not None:
            scores = (member.predict(users, items).score for member in members)
            score = self._ensemble.total(scores, counts, self._item_counts[items])
            return Prediction(score, None, score.clip(self._scale[0], self._scale[1]))
        return Prediction(super().predict(users, items).score, unreached(members, users, counts))

    def explain(self, user: int, item: int) -> list[Part]:
        ensemble, users = self._ensemble, np.array([user])
        counts = self._user_counts[users], self._item_counts[[item]]
        if self._scale is not None:
            members = enumerate(self._members.values(), 1)
            weighted = [(ensemble.term(at, np.ones(1), *counts).item(), m.explain(user, item)) for at, m in members]
            return _weighted_parts(self.predict(users, np.array([item])).score.item(), weighted)
        parts = []
        for number, (name, member) in enumerate(self._members.items(), 1):
            values, factor = standardised(member.scores(users))
            share, value = ensemble.term(number, values[:, item], *counts).item(), values[0, item].item()
            parts.append(_as_one_part(name, share, value and factor.item() * share / value, member.explain(user, item)))
        parts.sort(key=lambda part: -abs(part.contribution))
        return [*parts, Part("popularity", ensemble.base(*counts).item())]

    def related_by(self) -> list[str]:
        return [name for name, member in self._members.items() if not member.lacks(RelatesItems)]

    def related(self, items: Array, by: str | None = None) -> Array:
        """By the best member that has a notion of it, or by the one named."""
        require(self, RelatesItems)
        names = self.related_by()
        if by is not None and by not in names:
            raise InputError(f"This run has no member {by!r} that relates items. {choices(by, names)}")
        return require(self._members[by or names[0]], RelatesItems).related(items)

    def tables(self) -> dict[str, Table]:
        """Each user's weights: the members' terms for a usual item whose value is 1."""
        usual, ones = np.expm1([self._ensemble.items.usual]), np.ones(len(self._user_counts), np.float32)
        weights = [self._ensemble.term(at + 1, ones, self._user_counts, usual) for at in range(len(self._members))]
        return {"weights": Table("user", list(self._members), np.column_stack(weights))}

    def summary(self) -> list[dict[str, Any]]:
        return self._summary

    def state(self) -> State:
        return {
            "format": FORMAT,
            "members": [[name, stored(member)] for name, member in self._members.items()],
            "blend": self._ensemble._asdict(),
            "counts": [self._user_counts, self._item_counts],
            "scale": self._scale,
            "summary": self._summary,
        }

    def restore(self, state: State) -> None:
        if state["format"] > FORMAT:
            raise InputError("This model was saved by a newer version. Upgrade pathrec to open it.")
        self._members = {name: restored(member) for name, member in state["members"]}
        self._ensemble = Ensemble.restored(state["blend"])
        self._user_counts, self._item_counts = state["counts"]
        self._scale, self._summary = state["scale"], state["summary"]

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        for _, member in state["members"]:
            member_class(member["kind"]).forget(member["state"], node)
        node.erase(state["counts"][0], node.user)
        node.erase(state["counts"][1], node.item)


def _as_one_part(name: str, contribution: float, factor: float, parts: Sequence[Part]) -> Part:
    """A ranking member's term. `factor` is what the term gains for each unit of the member's own score."""
    shares: dict[tuple[Literal["user", "item", "rest"], int], float] = defaultdict(float)
    for piece in (piece for part in parts for piece in part.evidence):
        if piece.row is not None and piece.contribution:
            shares[piece.kind, piece.row] += factor * piece.contribution
    keys, values = list(shares), np.array(list(shares.values()))
    evidence = leading(largest_first(values), values, lambda at: Evidence(*keys[at]), contribution)
    return Part(name, contribution, evidence)


def _weighted_parts(score: float, members: Iterable[tuple[float, Sequence[Part]]]) -> list[Part]:
    """The rating members' parts, each times its member's weight. Those that several have, like biases, are joined."""
    found = {"mean": Part("mean", 0.0)}
    for weight, parts in members:
        for source, contribution, evidence, _ in parts:
            scaled = [
                piece._replace(contribution=piece.contribution and weight * piece.contribution) for piece in evidence
            ]
            before = found.get(source, Part(source, 0.0))
            found[source] = Part(source, before.contribution + weight * contribution, [*before.evidence, *scaled])
    others = [part for source, part in found.items() if source != "mean"]
    return [Part("mean", score - sum(part.contribution for part in others)), *others]
