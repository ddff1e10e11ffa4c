"""The layouts of next-item and next-basket papers: each user's items, or baskets, in order."""

import re

import numpy as np

from pathrec.errors import InputError
from pathrec.loaders.lists import ENTRY, OWNER, POSITION
from pathrec.loaders.presets.plan import Plan, derived
from pathrec.loaders.table import Layout
from pathrec.loaders.times import times

_BESIDE = re.compile(r"(?i:^readme|^licen[cs]e)|_times\.|_item2attributes\.")


def sequences(plan: Plan) -> None:
    file = _only(plan, "*.txt", "*.json")
    plan.relate("INTERACTED", file, ("User", OWNER), ("Item", ENTRY), lists=True, position=POSITION)
    _add_attributes(plan, file)


def timed_sequences(plan: Plan) -> None:
    """NAME_times.txt has the time of each event of NAME.txt, in the same place."""
    file = _only(plan, "*.txt")
    items, stamps = (plan.table(name, Layout(lists=True)) for name in (file, plan.find(f"{_stem(file)}_times.txt")))
    if not np.array_equal(items[OWNER], stamps[OWNER]):
        raise InputError(f"{stamps.file} must have the users of {items.file} in order, and a time for each item.")
    seconds = times(stamps[ENTRY], lambda at: stamps.place(stamps.cells.index[at]))
    events = derived(items, {"user": items[OWNER], "item": items[ENTRY]}).assign(time=seconds)
    # Equal times would be one moment, and the file's order lost.
    events["time"] = seconds + events.groupby(["user", "time"]).cumcount().to_numpy() / 1000
    plan.frames[file] = events
    plan.relate("INTERACTED", file, ("User", "user"), ("Item", "item"), time="time", time_format="seconds")
    _add_attributes(plan, file)


def baskets(plan: Plan) -> None:
    file = _only(plan, "*.json")
    keys = {"lists": True, "position": POSITION, "basket": POSITION, "repeats": "count"}
    plan.relate("BOUGHT", file, ("User", OWNER), ("Item", ENTRY), **keys)
    _add_attributes(plan, file)


def _only(plan: Plan, *patterns: str) -> str:
    """The file that was named, or else the folder's only one of events."""
    if plan.chosen:
        return plan.chosen
    files = (name for pattern in patterns for end in ("", ".gz") for name in plan.matches(pattern + end))
    found = [name for name in dict.fromkeys(files) if not _BESIDE.search(name)]
    if len(found) != 1:
        held = ", ".join(found[:10]) or f"no {' or '.join(patterns)}"
        raise InputError(f"{plan.folder} has {held}. Name the one file for the {plan.preset} preset to read.")
    return found[0]


def _stem(file: str) -> str:
    return re.sub(r"\.\w+$", "", file.removesuffix(".gz"))


def _add_attributes(plan: Plan, file: str) -> None:
    plan.letters(User="U", Item="I")
    for found in plan.matches(f"{_stem(file)}_item2attributes.json"):
        plan.letters(Attribute="A")
        plan.relate("HAS_ATTRIBUTE", found, ("Item", OWNER), ("Attribute", ENTRY), lists=True)
