"""The layouts of LATTICE and MMRec: a fixed split, and item features whose row n is item n."""

from pathrec.loaders.lists import ENTRY, OWNER
from pathrec.loaders.presets.plan import Plan, as_frame
from pathrec.loaders.table import Layout, holds


def lattice(plan: Plan) -> None:
    stems = {"train": "train", "valid": "val", "test": "test"}
    splits = {part: plan.find(f"{stem}.json", f"*core/{stem}.json") for part, stem in stems.items()}
    plan.relate("INTERACTED", splits, ("User", OWNER), ("Item", ENTRY), lists=True)
    _describe(plan)
    plan.nodes["Item"]["id_type"] = "int"


def mmrec(plan: Plan) -> None:
    table = plan.table(plan.find("*.inter"), Layout(("userID", "itemID", "x_label"), 3, header=True))
    split = table["x_label"].replace({r"^0(\.0)?$": "train", r"^1(\.0)?$": "valid", r"^2(\.0)?$": "test"}, regex=True)
    plan.frames["pairs"] = as_frame(table).assign(split=split)
    # Sets that have no ratings or times fill those columns with one value.
    weight, time = (
        table.labels[table.position(name)] if holds(table.header or (), [name]) and table[name].nunique() > 1 else None
        for name in ("rating", "timestamp")
    )
    plan.relate(
        "INTERACTED", "pairs", ("User", "userID"), ("Item", "itemID"), weight=weight, time=time, columns=["split"]
    )
    _describe(plan)
    for spec in plan.nodes.values():
        spec["id_type"] = "int"


def _describe(plan: Plan) -> None:
    """Add the original ids as names, and every modality: vectors, or else a ready neighbour graph."""
    plan.letters(User="U", Item="I")
    for node_type, spec in plan.nodes.items():
        word = node_type.lower()
        if found := plan.matches(f"{word}2id.json"):
            spec.update(file=found[0], lists=True, id=ENTRY, name=OWNER)
        elif found := plan.matches(f"{word[0]}_id_mapping.csv", f"{word}_list.txt", f"*core/{word}_list.txt"):
            spec.update(file=found[0], id=2, name=1, header="mapping" in found[0])
    graph = {"id": "item", "neighbour": "neighbour", "weight": "weight"}
    plan.nodes["Item"]["features"] = {
        **{file.partition("_knn")[0]: {"graph": file, **graph} for file in plan.matches("*_knn*.tsv")},
        **{file.partition("_feat")[0]: {"file": file} for file in plan.matches("*_feat.npy")},
    }
