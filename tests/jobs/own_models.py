"""Models of the kind that a researcher would write."""

import os
import signal

import numpy as np

import pathrec


class Steps(pathrec.Settings):
    steps: int | None = 4
    value: float = 1.0


class Stepper(pathrec.Model):
    """Adds seeded noise in steps. `stop` is a place (rows in training, step) and what happens there."""

    settings: Steps
    stop = None
    taken = []  # noqa: RUF012

    def fit(self, data):
        saved = data.options.checkpoints.latest() or {"step": 0, "sum": np.zeros(data.shape[1])}
        self.sum = saved["sum"]
        for step in range(saved["step"], self.settings.steps or 1):
            if self.stop and self.stop[0] == (data.interactions.nnz, step):
                self.stop[1]()
            self.taken.append(step)
            self.sum = self.sum + np.random.default_rng([data.options.seed, step]).random(len(self.sum))
            data.options.record({"step": step, "loss": 1 / (step + 1)})
            data.options.checkpoints.offer(lambda step=step: {"step": step + 1, "sum": self.sum}, now=True)

    def scores(self, users):
        return np.tile(self.sum * self.settings.value, (len(users), 1))

    def tables(self):
        return {"weights": pathrec.Table("item", ["sum"], self.sum[:, None])}

    def state(self):
        return {"sum": self.sum}

    def restore(self, state):
        self.sum = state["sum"]


class Diverges(Stepper):
    def scores(self, users):
        return super().scores(users) * np.nan


class Greedy(Stepper):
    def memory(self, data):
        return 2**60, "Lower the setting steps."


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def interrupt():
    raise KeyboardInterrupt


class Knobs(pathrec.Settings):
    favourite: int = 0
    skill: float = 0.5
    paths: list[str] | None = None


class Favours(pathrec.Model):
    """Ranks one item first for everyone. Its learning curve is its `skill`."""

    settings: Knobs
    search_space = {"skill": pathrec.Range(0.0, 1.0)}  # noqa: RUF012
    before_fit = None

    def fit(self, data):
        if self.before_fit:
            type(self).before_fit(self, data)
        for step in range(4):
            data.options.record({"step": step, "validation": self.settings.skill})
        self.items = data.shape[1]

    def scores(self, users):
        return np.tile(np.arange(self.items) == self.settings.favourite, (len(users), 1)).astype(float)

    def state(self):
        return {"items": self.items}

    def restore(self, state):
        self.items = state["items"]


class AlongPaths(Favours):
    """Adds up the counts of its paths from users to items."""

    def fit(self, data):
        paths = [data.counts.path(text) for text in self.settings.paths]
        self.counts = sum(data.counts.count(path.chain).toarray() for path in paths) + np.zeros(data.shape)

    def scores(self, users):
        return self.counts[users] * self.settings.skill

    def state(self):
        return {"counts": self.counts}

    def restore(self, state):
        self.counts = state["counts"]
