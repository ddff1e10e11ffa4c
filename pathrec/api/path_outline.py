"""What an editor of paths needs to know."""

import re
from typing import Any

from pathrec.api.dataset import Dataset
from pathrec.graph_schema.levels import spelled_level
from pathrec.graph_schema.scanner import spelled_name
from pathrec.graph_schema.spelling import spelled_step


def levels(dataset: Dataset) -> dict[str, list[str]]:
    """Each relation's levels, as a path names them."""
    relations = dataset._graph.schema.relations
    return {name: [spelled_level(level, relation) for level in relation.levels] for name, relation in relations.items()}


def outline(dataset: Dataset, path: str) -> dict[str, Any]:
    """A path's stops, its steps with what stands in their brackets, and its conditions."""
    parsed = dataset._counts().path(path)
    rest, stops, steps = parsed.long, [], []
    for stop, step in zip(parsed.chain.stops, [*parsed.chain.steps, None], strict=True):
        where = str(stop.where) if stop.where else None
        stops.append({"type": stop.type, "where": where})
        rest = rest.removeprefix(spelled_name(stop.type) + (f"{{{where}}}" if where else ""))
        if step:
            before, _, after = spelled_step(step, "\0").rpartition("\0")
            found = re.match(rf"{re.escape(before)}(?:\(([^()]*)\))?{re.escape(after)}", rest)
            assert found
            steps.append({"relation": step.relation, "direction": step.direction, "selector": found[1]})
            rest = rest[found.end() :]
    return {"stops": stops, "steps": steps, "conditions": rest.removeprefix("|") or None}
