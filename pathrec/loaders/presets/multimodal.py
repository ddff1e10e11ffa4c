"""The layouts of LATTICE and MMRec: a fixed split, and item features whose row n is item n."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from pathrec.errors import InputError
from pathrec.loaders.presets.plan import Plan, as_frame, present
from pathrec.loaders.table import Layout
from pathrec.loaders.text import read_text


def lattice(plan: Plan) -> None:
    rows = []
    for part, stem in {"train": "train", "valid": "val", "test": "test"}.items():
        path = plan.folder / plan.find(f"{stem}.json", f"*core/{stem}.json")
        lists = _json_object(path, list, '{"0": [12, 7], ...}')
        rows += [(user, item, part) for user, items in lists.items() for item in items]
        if wrong := next((row for row in rows if type(row[1]) is not int), None):
            raise InputError(f"{path}: the item {wrong[1]!r} of user {wrong[0]} is not a whole number. Correct it.")
    plan.frames["pairs"] = pd.DataFrame(rows, columns=["user", "item", "split"])
    plan.relate("INTERACTED", "pairs", ("User", "user"), ("Item", "item"), columns=["split"])
    _describe(plan)


def mmrec(plan: Plan) -> None:
    table = plan.table(plan.find("*.inter"), Layout(("userID", "itemID", "x_label"), 3, header=True))
    rows = as_frame(table, list(table.header or ()))
    split = table["x_label"].replace({r"^0(\.0)?$": "train", r"^1(\.0)?$": "valid", r"^2(\.0)?$": "test"}, regex=True)
    plan.frames["pairs"] = rows.assign(split=split)
    # Sets that have no ratings or times fill those columns with one value.
    named = present(rows, "rating"), present(rows, "timestamp")
    weight, time = (name if name and rows[name].nunique() > 1 else None for name in named)
    plan.relate(
        "INTERACTED", "pairs", ("User", "userID"), ("Item", "itemID"), weight=weight, time=time, columns=["split"]
    )
    _describe(plan)
    for spec in plan.nodes.values():
        spec["id_type"] = "int"


def _json_object(path: Path, values: type, example: str) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Copy it again.") from None
    if not isinstance(content, dict) or not all(isinstance(value, values) for value in content.values()):
        raise InputError(f"{path} must have the form {example}.")
    return content


def _describe(plan: Plan) -> None:
    """Add the original ids as names, and every modality: vectors, or else a ready neighbour graph."""
    plan.letters(User="U", Item="I")
    for node_type, spec in plan.nodes.items():
        word = node_type.lower()
        if found := plan.matches(f"{word}2id.json"):
            pairs = _json_object(plan.folder / found[0], int, '{"original id": 0, ...}')
            plan.frames[word] = pd.DataFrame(list(pairs.items()), columns=["name", "id"])
            spec.update(file=word, id="id", name="name")
        elif found := plan.matches(f"{word[0]}_id_mapping.csv", f"{word}_list.txt", f"*core/{word}_list.txt"):
            spec.update(file=found[0], id=2, name=1, header="mapping" in found[0])
    graph = {"id": "item", "neighbour": "neighbour", "weight": "weight"}
    plan.nodes["Item"]["features"] = {
        **{file.partition("_knn")[0]: {"graph": file, **graph} for file in plan.matches("*_knn*.tsv")},
        **{file.partition("_feat")[0]: {"file": file} for file in plan.matches("*_feat.npy")},
    }
