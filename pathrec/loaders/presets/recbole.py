"""RecBole's atomic files: tables with headers of the form name:type."""

import re

import pandas as pd

from pathrec.errors import InputError
from pathrec.loaders.presets.plan import Plan, as_frame, present
from pathrec.loaders.table import Layout

_PARTS = ("train", "valid", "test")


def recbole(plan: Plan) -> None:
    plan.letters(User="U", Item="I")
    _add_interactions(plan)
    for node_type in ("User", "Item"):
        if files := plan.matches(f"*.{node_type.lower()}"):
            _add_attributes(plan, node_type, files[0])
    if plan.matches("*.net"):
        plan.frames["net"] = _fields(plan, plan.find("*.net"))[0]
        plan.relate("FOLLOWS", "net", ("User", "source_id"), ("User", "target_id"))
    if plan.matches("*.kg"):
        plan.letters(Entity="E")
        plan.frames["link"] = _fields(plan, plan.find("*.link"))[0]
        plan.relate("LINKED_TO", "link", ("Item", "item_id"), ("Entity", "entity_id"))
        triples = _fields(plan, plan.find("*.kg"), "relation_id")[0]
        for relation, rows in triples.groupby("relation_id"):
            name = str(relation)
            name = f"kg_{name}" if name.isdigit() or any(name == r["type"] for r in plan.relations) else name
            plan.frames[f"kg {name}"] = rows
            plan.relate(name, f"kg {name}", ("Entity", "head_id"), ("Entity", "tail_id"))


def _fields(plan: Plan, file: str, *required: str) -> tuple[pd.DataFrame, dict[str, str]]:
    """A file's columns by name, and their types."""
    table = plan.table(file, Layout(header=True))
    header = table.header or ()
    types = {name: kind.lower() for name, _, kind in (cell.rpartition(":") for cell in header) if name}
    if len(types) < table.cells.shape[1] or not set(required) <= set(types):
        raise InputError(
            f"{table.file} has the headers {', '.join(header)[:200]}. RecBole's are distinct and typed, as in "
            f"{(*required, 'user_id')[0]}:token. For userID, itemID and x_label, use --preset mmrec."
        )
    return as_frame(table, list(types)), types


def _add_interactions(plan: Plan) -> None:
    parts = {part: plan.matches(f"*.{part}.inter") for part in _PARTS}
    split = [_fields(plan, files[0])[0].assign(split=part) for part, files in parts.items() if files]
    plan.frames["inter"] = rows = pd.concat(split) if split else _fields(plan, plan.find("*.inter"))[0]
    weight, time = (present(rows, name) for name in ("rating", "timestamp"))
    name = "RATED" if weight else "INTERACTED"
    plan.relate(name, "inter", ("User", "user_id"), ("Item", "item_id"), weight=weight, time=time)


def _add_attributes(plan: Plan, node_type: str, file: str) -> None:
    """Lists and shared tokens become nodes; single values are properties too."""
    key = f"{node_type.lower()}_id"
    plan.frames[file], types = _fields(plan, file, key)
    properties: dict[str, str] = {}
    spec = plan.nodes[node_type]
    spec.update(file=file, id=key, properties=properties)
    for name, kind in types.items():
        cells = plan.frames[file][name]
        if name == key or kind == "float_seq":
            continue
        if re.search("title|name", name) and "name" not in spec:
            spec["name"] = name
            continue
        if kind != "token_seq":
            whole = cells.str.fullmatch("(0|-?[1-9][0-9]{0,14})?").all()
            properties[name] = "float" if kind == "float" else "int" if whole else "str"
        if kind == "token_seq" or (kind == "token" and 1 < cells.nunique() <= len(cells) / 2):
            target = name.title().replace("_", "")
            target = node_type + target if target in plan.nodes else target
            plan.nodes[target] = {}
            relation = "HAS_" + re.sub("(?<=.)(?=[A-Z])", "_", target).upper()
            plan.relate(relation, file, (node_type, key), (target, name), split=" " if kind == "token_seq" else None)
