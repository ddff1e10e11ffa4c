"""Each user's own interactions, as a run keeps them."""

import numpy as np
import pandas as pd

from pathrec._types import Array, Sparse
from pathrec.evaluation.judge import interacted
from pathrec.evaluation.splits import both_ways
from pathrec.graph_schema.edges import pair_keys
from pathrec.graph_schema.graph import Graph
from pathrec.jobs.run_folder import Contents


def seen_by_users(graph: Graph) -> tuple[Sparse, dict[str, Array]]:
    """Every interaction; and for each entry the evaluated relation's rating and time, if it has them."""
    seen, edges = interacted(graph).sorted_indices(), graph.edges(graph.schema.main.name)
    if graph.schema.main.symmetric:
        edges = both_ways(edges, seen.shape[0])
    given = {name: column for name, column in [("rating", edges.weight), ("time", edges.time)] if column is not None}
    values = {name: np.full(seen.nnz, np.nan) for name in given}
    if given:
        places = np.searchsorted(pair_keys(*seen.tocoo().coords), edges.keys)
        for name, column in given.items():
            values[name][places] = column
    return seen, values


def own_items(run: Contents, user: int) -> pd.DataFrame:
    span = slice(*run.seen.indptr[user : user + 2])
    items, values = run.seen.indices[span], {name: column[span] for name, column in run.values.items()}
    rows = pd.DataFrame({"item": run.items.ids[items], "name": run.items.names[items]}, dtype="str")
    rows = rows.assign(rating=np.nan).assign(**values)
    if "time" in rows:
        rows["time"] = pd.to_datetime(rows["time"], unit="s", utc=True)
    return rows.sort_values(list(values), ascending=False, kind="stable", ignore_index=True)
