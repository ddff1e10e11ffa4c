"""One fit of another library's model, for peers.py. It runs in the peers' environment, and imports nothing of pathrec.

python peer_models.py FOLDER reads task.json and task.npz there, and writes cost.json and any lists.npy.
"""

import json
import logging
import os
import re
import sys
import time
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

COST = {}


@contextmanager
def timed(stage):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    COST[stage] = [time.perf_counter() - wall, time.process_time() - cpu]


def lenskit_lists(model, settings, pairs, users, k):
    from lenskit import recommend, topn_pipeline
    from lenskit.als import ImplicitMFScorer
    from lenskit.data import from_interactions_df
    from lenskit.knn import ItemKNNScorer, SLIMScorer
    from lenskit.training import TrainingOptions

    scorer = {"slim": SLIMScorer, "itemknn": ItemKNNScorer, "als": ImplicitMFScorer}[model](**settings)
    with timed("fit"):
        pipeline = topn_pipeline(scorer)
        pipeline.train(from_interactions_df(pairs), TrainingOptions(rng=0))
    lists = np.full((len(users), k), -1)
    with timed("lists"):
        for row, user in zip(lists, users.tolist(), strict=True):
            items = recommend(pipeline, user, k).ids()
            row[: len(items)] = items
    return lists


class _First:
    """A data loader's first batches."""

    def __init__(self, loader, batches):
        self.loader, self.batches = loader, batches

    def __iter__(self):
        return islice(self.loader, self.batches)


def recbole_epoch(settings, pairs, batches):
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.model.general_recommender.lightgcn import LightGCN
    from recbole.trainer import Trainer
    from recbole.utils import init_seed

    Path("pairs").mkdir(exist_ok=True)
    pairs.add_suffix(":token").to_csv("pairs/pairs.inter", sep="\t", index=False)
    every_pair = {"split": {"RS": [1, 0, 0]}, "group_by": None}
    given = {"data_path": ".", "use_gpu": False, "eval_args": every_pair, **settings}
    config = Config(LightGCN, "pairs", config_dict=given)
    init_seed(0, True)
    loader = data_preparation(config, create_dataset(config))[0]
    trainer = Trainer(config, LightGCN(config, loader.dataset))
    COST["batches"] = [min(batches or len(loader), len(loader)), len(loader)]
    trainer._train_epoch(_First(loader, 1), 0)  # the first also makes the optimiser's state
    with timed("fit"):
        trainer._train_epoch(_First(loader, batches or None), 1)


def main():
    os.chdir(sys.argv.pop())  # RecBole reads the arguments, and writes its logs here
    logging.disable(logging.WARNING)
    task, arrays = json.loads(Path("task.json").read_text()), np.load("task.npz")
    pairs = pd.DataFrame({"user_id": arrays["source"], "item_id": arrays["target"]})
    if task["model"] == "lightgcn":
        recbole_epoch(task["settings"], pairs, task["batches"])
    else:
        np.save("lists.npy", lenskit_lists(task["model"], task["settings"], pairs, arrays["users"], task["k"]))
    # getrusage's peak would start from the parent's.
    COST["peak"] = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    Path("cost.json").write_text(json.dumps(COST))


if __name__ == "__main__":
    main()
