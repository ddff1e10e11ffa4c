"""The `auto` model: a blend of members, and its answers."""

from typing import Any

import numpy as np

from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.errors import InputError, choices
from pathrec.models.auto.blend import Blend, standardised
from pathrec.models.auto.candidates import candidates
from pathrec.models.auto.explaining import as_one_part, weighted_parts
from pathrec.models.auto.members import member_class, restored, stored, unreached
from pathrec.models.auto.settings import AutoSettings
from pathrec.models.base import Model, Part, Prediction, Table
from pathrec.models.erasure import Erasure
from pathrec.models.training import State, Training

FORMAT = 2


class Auto(Model):
    """Trains the models and meta paths that suit the data, and blends those that help on validation rows."""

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
        from pathrec.models.auto.examples import counts_of
        from pathrec.models.auto.search import Search, carried_over, trained

        if chosen := data.options.chosen:
            self._members, self._summary = {}, chosen["summary"]
            with track("Training the kept members on all rows", len(chosen["members"])) as advance:
                for name, kind, settings in chosen["members"]:
                    self._members[name] = trained(kind, settings, data)
                    advance(1)
            blend = Blend.restored(chosen["blend"])
        else:
            search = Search(data, self.task, candidates(data, self.task, self.settings), 60 * self.settings.minutes)
            self._members, blend = search.run()
            self._summary = search.rows()
        self._blend = carried_over(blend, data)
        self._user_counts, self._item_counts = counts_of(data)
        ratings = np.asarray(data.ratings.weight)
        self._scale = [float(ratings.min()), float(ratings.max())] if self.task == "rating" else None

    def chosen(self) -> State:
        members = [[name, one.name, one.settings.model_dump(mode="json")] for name, one in self._members.items()]
        return {"members": members, "blend": self._blend._asdict(), "summary": self._summary}

    def defect(self) -> str | None:
        if self._blend.falls(self._user_counts, self._item_counts):
            return "for some users or items, its blend counts a member's higher score, or popularity, against an item"
        return None

    def memory(self, data: Training) -> tuple[int, str]:
        found = candidates(data, self.task, self.settings)
        needed = sum(one.model().memory(data)[0] for one in found if not one.obstacle)
        return needed, "Name fewer members, or lower --minutes."

    def scores(self, users: Array) -> Array:
        scores = (member.scores(users) for member in self._members.values())
        return self._blend.total(scores, self._user_counts[users, None], self._item_counts)

    def scores_for(self, history: Sparse) -> Array:
        blend, scores, silent = self._blend, [], []
        for number, member in enumerate(self._members.values(), 1):
            try:
                scores.append(member.scores_for(history))
            except InputError:  # a path that begins with an edge which a new user lacks, such as a friendship
                scores.append(np.zeros(history.shape, np.float32))
                silent.append(number)
                if len(silent) == len(self._members) and not blend.weights[0].any():
                    raise
        bands = blend.bands._replace(alone=[0 if number in silent else number for number in blend.bands.alone])
        return blend._replace(bands=bands).total(scores, np.diff(history.indptr)[:, None], self._item_counts)

    def predict(self, users: Array, items: Array) -> Prediction:
        counts, members = self._user_counts[users], self._members.values()
        if self._scale is not None:
            scores = (member.predict(users, items).score for member in members)
            score = self._blend.total(scores, counts, self._item_counts[items])
            return Prediction(score, None, score.clip(self._scale[0], self._scale[1]))
        return Prediction(super().predict(users, items).score, unreached(members, users, counts))

    def explain(self, user: int, item: int) -> list[Part]:
        blend, users = self._blend, np.array([user])
        counts = self._user_counts[users], self._item_counts[[item]]
        if self._scale is not None:
            members = enumerate(self._members.values(), 1)
            weighted = [(blend.term(at, np.ones(1), *counts).item(), m.explain(user, item)) for at, m in members]
            return weighted_parts(self.predict(users, np.array([item])).score.item(), weighted)
        parts = []
        for number, (name, member) in enumerate(self._members.items(), 1):
            values, factor = standardised(member.scores(users))
            share, value = blend.term(number, values[:, item], *counts).item(), values[0, item].item()
            parts.append(as_one_part(name, share, value and factor.item() * share / value, member.explain(user, item)))
        parts.sort(key=lambda part: -abs(part.contribution))
        return [*parts, Part("popularity", blend.base(*counts).item())]

    def related_by(self) -> list[str]:
        return [name for name, member in self._members.items() if type(member).related is not Model.related]

    def related(self, items: Array, by: str | None = None) -> Array:
        """By the best member that has a notion of it, or by the one named."""
        names = self.related_by()
        if not names:
            return super().related(items)
        if by is not None and by not in names:
            raise InputError(f"This run has no member {by!r} that relates items. {choices(by, names)}")
        return self._members[by or names[0]].related(items)

    def tables(self) -> dict[str, Table]:
        """Each user's weights: the members' terms for a usual item whose value is 1."""
        usual, ones = np.expm1([self._blend.items.usual]), np.ones(len(self._user_counts), np.float32)
        weights = [self._blend.term(at + 1, ones, self._user_counts, usual) for at in range(len(self._members))]
        return {"weights": Table("user", list(self._members), np.column_stack(weights))}

    def summary(self) -> list[dict[str, Any]]:
        return self._summary

    def state(self) -> State:
        return {
            "format": FORMAT,
            "members": [[name, stored(member)] for name, member in self._members.items()],
            "blend": self._blend._asdict(),
            "counts": [self._user_counts, self._item_counts],
            "scale": self._scale,
            "summary": self._summary,
        }

    def restore(self, state: State) -> None:
        if state["format"] > FORMAT:
            raise InputError("This model was saved by a newer version. Upgrade pathrec to open it.")
        self._members = {name: restored(member) for name, member in state["members"]}
        self._blend = Blend.restored(state["blend"])
        self._user_counts, self._item_counts = state["counts"]
        self._scale, self._summary = state["scale"], state["summary"]

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        for _, member in state["members"]:
            member_class(member["kind"]).forget(member["state"], node)
        node.erase(state["counts"][0], node.user)
        node.erase(state["counts"][1], node.item)
