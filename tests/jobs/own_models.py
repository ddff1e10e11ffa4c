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
