"""RecBole's atomic files: tables with headers of the form name:type. The names are each data set's own."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pathrec.errors import InputError
from pathrec.loaders import words
from pathrec.loaders.presets.plan import Plan, as_frame
from pathrec.loaders.table import Layout, positions

_ROLES = {"User": words.USERS, "Item": words.ITEMS}


def recbole(plan: Plan) -> None:
    plan.letters(User="U", Item="I")
    keys = _add_interactions(plan)
    for node_type, key in keys.items():
        if files := plan.matches(f"*.{node_type.lower()}"):
            _add_attributes(plan, node_type, files[0], key)
    if plan.matches("*.net"):
        plan.frames["net"] = _fields(plan, plan.find("*.net"))[0]
        plan.relate("FOLLOWS", "net", ("User", "source_id"), ("User", "target_id"))
    if plan.matches("*.kg"):
        plan.letters(Entity="E")
        plan.frames["link"], types = _fields(plan, plan.find("*.link"))
        item = _id_field(plan.folder / plan.find("*.link"), "Item", types, [keys["Item"], "item_id"])
        plan.relate("LINKED_TO", "link", ("Item", item), ("Entity", "entity_id"))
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


def _id_field(
    file: Path, node_type: str, types: dict[str, str], known: Sequence[str], spare: Sequence[str] = ()
) -> str:
    """The field that identifies users or items: by name, else by meaning, else the first of the `spare` ones."""
    for wanted in known:
        if found := positions(list(types), wanted):
            return list(types)[found[0]]
    subjects = {name: set(words.nouns(name)) - words.IDS for name, kind in types.items() if kind == "token"}
    meant = [name for name, subject in subjects.items() if subject and subject <= _ROLES[node_type]]
    meant = [name for name in meant if "id" in words.nouns(name)] or meant or list(spare[:1])
    if len(meant) != 1:
        raise InputError(
            f"Cannot tell which of the fields {', '.join(types)[:200]} in {file} identifies the {node_type.lower()}. "
            f"Call it {node_type.lower()}_id:token, or draft a manifest with `pathrec init`."
        )
    return meant[0]


def _ends(plan: Plan, file: str, types: dict[str, str]) -> dict[str, str]:
    """The fields of the interactions that identify users and items. A node file starts with its own."""
    ends: dict[str, str] = {}
    for node_type, other in [("User", words.ITEMS), ("Item", words.USERS | words.BASKETS)]:
        free = {name: kind for name, kind in types.items() if name not in ends.values()}
        listed = [next(iter(_fields(plan, found)[1])) for found in plan.matches(f"*.{node_type.lower()}")[:1]]
        known = [f"{node_type}_id", *(name for name in listed if free.get(name) == "token" and name != "id")]
        spare = [n for n, kind in free.items() if kind == "token" and not (other | {"review"}) & set(words.nouns(n))]
        ends[node_type] = _id_field(plan.folder / file, node_type, free, known, spare)
    return ends


def _add_interactions(plan: Plan) -> dict[str, str]:
    """Give the fields that identify users and items."""
    parts, types = plan.splits("*.{}.inter"), {}
    files = list(parts.values()) or [plan.find("*.inter")]
    for file in files:
        plan.frames[file], types[file] = _fields(plan, file)
    ends = _ends(plan, files[0], types[files[0]])

    def field(*patterns: str) -> str | None:
        names = (name for pattern in patterns for name in types[files[0]] if re.fullmatch(pattern, name.lower()))
        return next(names, None)

    keys: dict[str, str | None] = {"time": field("time_?stamp", "time|(.*_)?(date|timestamp)")}
    if rating := field("rating", "stars"):
        keys.update(weight=rating)
    elif signal := field("label"):
        keys.update(weight=signal, feedback="implicit")
    elif amount := field("weight|amount|quantity|(play_?)?(count|hours)"):
        keys.update(weight=amount, feedback="implicit", repeats="sum", empty_weight="keep")
    name = "RATED" if rating else "INTERACTED"
    plan.relate(name, parts or files[0], ("User", ends["User"]), ("Item", ends["Item"]), **keys)
    return ends


def _add_attributes(plan: Plan, node_type: str, file: str, key: str) -> None:
    """Lists and shared tokens become nodes; single values are properties too."""
    plan.frames[file], types = _fields(plan, file)
    key = _id_field(plan.folder / file, node_type, types, [key, f"{node_type}_id", "id"])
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
