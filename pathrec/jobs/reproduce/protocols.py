"""What each paper trains and measures, and where this product departs from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pathrec.errors import InputError
from pathrec.graph_schema.graph import Graph
from pathrec.jobs.reproduce import papers
from pathrec.jobs.reproduce.papers import Published
from pathrec.models.lattice.settings import BACKBONES

_WALKS_EACH = 100  # for each interaction, where the paper names no number: about what it makes on MovieLens 1M
# The most epochs, and what is tuned.
_TUNED = {
    "als": (32, ["alpha", "regularisation"]),
    "bpr": (512, ["regularisation", "learning_rate"]),
    "warp": (128, ["regularisation", "learning_rate", "max_sampled"]),
    "kos": (128, ["regularisation", "learning_rate", "max_sampled"]),
}


class Contender(NamedTuple):
    label: str
    model: str
    settings: Mapping[str, Any]
    baseline: bool
    tuned: Sequence[str] = ()  # settings to choose on validation rows, in this order
    shares: bool = False  # whether it may go on from the checkpoint of a contender that is listed after it


@dataclass(frozen=True)
class Protocol:
    contenders: list[Contender]  # baselines first
    metrics: list[str]
    lead: str  # the metric whose gain is printed
    splits: Mapping[str, str]  # each split to run, and the paper's split that it stands for
    departures: list[str]
    min_rating: float | None = None
    core: int | None = None


def _semrec(graph: Graph, data: Published | None) -> Protocol:
    shared = {"preset": "published", **(data.settings if data else {})}
    # A checkpoint holds the paths' features, which are the same for all. The last variant's also has similar users,
    # over whom the personal weights must not be smoothed.
    own: dict[str, dict[str, Any]] = {v: {"variant": v} for v in papers.VARIANTS}
    own["personal"]["smoothing"] = 0
    variants = [Contender(f"semrec {v}", "semrec", shared | own[v], False, shares=True) for v in papers.VARIANTS]
    splits = data.figures if data else ["random:0.8", "random:0.6", "random:0.4", "random:0.2"]
    departures = [
        "A training rating is left out of its own similarities and predictions; the paper is silent on this.",
        "A path with no similar rater gives the bias estimate, where the authors' code gives one star. "
        "A user without ratings gets the unified weights.",
        "The single path is chosen without the test rows.",
        "The baselines are the mean and the bias estimate. The paper's own baselines are not run.",
    ]
    baselines = [Contender(name, name, {}, True) for name in ("mean", "bias")]
    return Protocol(baselines + variants, ["rmse", "mae"], "rmse", {split: split for split in splits}, departures)


def _hoprec(graph: Graph, data: Published | None) -> Protocol:
    main = graph.schema.main
    walks = data.settings["walks"] if data else _WALKS_EACH * graph.edge_count(main.name)
    contenders = [
        Contender(name, name, {"dimensions": 120, "epochs": epochs, "patience": 2}, True, tuned)
        for name, (epochs, tuned) in _TUNED.items()
    ]
    contenders.append(Contender("rp3beta", "rp3beta", {}, True))
    contenders += [
        Contender(f"hoprec K={k}", "hoprec", {"preset": "published", "walks": walks, "orders": k}, False)
        for k in (1, 2, 3)
    ]
    departures = [
        "The paper takes the mean of 20 splits and tunes on their test rows. Here HOP-Rec has the paper's settings, "
        "and rp3beta chooses alpha and beta on each split's validation rows.",
        "als (the paper's MF), bpr, warp and kos have 120 dimensions, and are tuned once, on the first seed's "
        "validation rows. Some of those are other seeds' test rows, which can only favour these baselines.",
        "The loss and the uniform choice of the next node follow the authors' code, not the paper's text.",
        "The paper has one figure for HOP-Rec, which stands beside the K that it found best.",
    ]
    if data is None:
        departures.append(f"HOP-Rec makes {_WALKS_EACH} walks for each interaction.")
    metrics, splits = ["precision@10", "recall@10", "map@10"], {papers.HOPREC_SPLIT: papers.HOPREC_SPLIT}
    return Protocol(contenders, metrics, "map@10", splits, departures, 4 if main.feedback == "rating" else None, 5)


def _lattice(graph: Graph, data: Published | None) -> Protocol:
    main = graph.schema.main
    features = graph.schema.node_types[main.target].features
    if not features:
        raise InputError(
            f"LATTICE needs item features, and {main.target} has none in {graph.name}. Put image_feat.npy and "
            "text_feat.npy in the folder, or name features in the manifest."
        )
    shared = {"preset": "published"}
    contenders = [Contender(name, name, shared, True) for name in BACKBONES]
    contenders += [Contender(f"lattice {b}", "lattice", shared | {"backbone": b}, False) for b in BACKBONES]
    departures = [
        "NDCG's ideal list has min(k, relevant) hits. The paper's has only the hits found, which inflates it.",
        "An item without a modality has no neighbours in it. The authors' code makes all such items neighbours.",
    ]
    if ready := [name for name, feature in features.items() if feature.kind == "graph"]:
        departures.append(f"No graph is learned for {' and '.join(ready)}: the data has neighbours, not vectors.")
    split = "column:split" if "split" in main.columns else papers.LATTICE_SPLIT
    departures.append(
        "The split is the data's own, which is the paper's only if the data came from its authors."
        if "split" in main.columns
        else "The data names no split, so a tenth of each user's interactions is tested."
    )
    return Protocol(contenders, ["recall@20", "ndcg@20"], "recall@20", {split: papers.LATTICE_SPLIT}, departures)


PROTOCOLS: dict[str, Callable[[Graph, Published | None], Protocol]] = {
    "semrec": _semrec,
    "hoprec": _hoprec,
    "lattice": _lattice,
}
