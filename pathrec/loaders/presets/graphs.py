"""Published graphs for link prediction: Hetionet, triples with a fixed split, and LightGCN's lists."""

import pandas as pd

from pathrec.errors import InputError
from pathrec.loaders.lists import ENTRY, OWNER
from pathrec.loaders.presets.plan import Plan, as_frame
from pathrec.loaders.table import Layout

_TRIPLES = Layout(least_width=3, header=False)
_METAEDGE = ["source", "metaedge", "target"]
_UNDIRECTED = ("CrC", "DrD", "GcG", "GiG")
# Hetionet's own abbreviations.
_LETTERS = {
    "Anatomy": "A",
    "Biological Process": "BP",
    "Cellular Component": "CC",
    "Compound": "C",
    "Disease": "D",
    "Gene": "G",
    "Molecular Function": "MF",
    "Pathway": "PW",
    "Pharmacologic Class": "PC",
    "Side Effect": "SE",
    "Symptom": "S",
}


def triples(plan: Plan) -> None:
    plan.find("train.txt", "train.tsv")
    plan.letters(Entity="E")
    ends = {"from": {"node": "Entity", "column": 1}, "to": {"node": "Entity", "column": 3}}
    plan.relations.append({"type_column": 2, "splits": plan.splits("{}.txt", "{}.tsv"), **ends})


def lightgcn(plan: Plan) -> None:
    plan.find("train.txt")
    plan.letters(User="U", Item="I")
    plan.relate("INTERACTED", plan.splits("{}.txt", "{}.tsv"), ("User", OWNER), ("Item", ENTRY), lists=True)


def hetionet(plan: Plan) -> None:
    """Files of triples that end in train, dev and test mark the parts of a split among the edges."""
    plan.letters(**_LETTERS)
    plan.node_files.append({"file": plan.find("*nodes.tsv"), "id": "id", "name": "name", "type_column": "kind"})
    file = plan.find("*edges.sif", "edges.tsv", "*[-_.]edges.tsv")
    table = plan.table(file, Layout(tuple(_METAEDGE), 3, header=True))
    edges = as_frame(table).assign(split="")
    known = pd.MultiIndex.from_arrays([table[column] for column in _METAEDGE])
    for part, name in plan.splits("*{}.txt", "*{}.tsv").items():
        rows = plan.table(name, _TRIPLES)
        listed = pd.MultiIndex.from_arrays([rows[1], rows[2], rows[3]])
        if not (found := listed.isin(known)).all():
            raise InputError(f"{rows.place(rows.cells.index[found.argmin()])}: {file} has no such edge.")
        edges.loc[known.isin(listed), "split"] = part
    plan.frames[file], present = edges, set(table["metaedge"].unique())
    plan.relations.append(
        {
            "type_column": "metaedge",
            "file": file,
            "from": {"column": "source"},
            "to": {"column": "target"},
            "symmetric": [name for name in _UNDIRECTED if name in present],
            "columns": ["split"],
        }
    )
    plan.interactions = "CtD" if "CtD" in present else None
