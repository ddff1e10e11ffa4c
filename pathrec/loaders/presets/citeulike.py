"""CiteULike's lists: line n, from 0, belongs to id n, and starts with the number of its entries."""

import pandas as pd

from pathrec.errors import InputError
from pathrec.loaders.presets.plan import Plan
from pathrec.loaders.text import read_text


def citeulike(plan: Plan) -> None:
    plan.letters(User="U", Article="A", Tag="T")
    _add_lists(plan, "SAVED", "users.dat", "User", "Article")
    tag_file = plan.find("tag-item.dat", "item-tag.dat")
    _add_lists(plan, "TAGGED", tag_file, "Article", "Tag", reverse=tag_file.startswith("tag"))
    articles = _add_lists(plan, "CITATION", "citations.dat", "Article", "Article", symmetric=True)
    tags = _lines(plan, "tags.dat")
    plan.frames["tags"] = pd.DataFrame({"id": range(len(tags)), "text": tags})
    plan.frames["articles"] = pd.DataFrame({"id": range(articles)})
    plan.nodes["Tag"].update(file="tags", id="id", name="text")
    plan.nodes["Article"].update(file="articles", id="id")


def _lines(plan: Plan, file: str) -> list[str]:
    return read_text(plan.folder / plan.find(file)).removesuffix("\n").split("\n")


def _add_lists(
    plan: Plan, name: str, file: str, source: str, target: str, *, reverse: bool = False, symmetric: bool = False
) -> int:
    """Add the relation that a file of lists holds, and give its number of lines."""
    lines = _lines(plan, file)
    pairs: list[tuple[int, str]] = []
    for owner, line in enumerate(lines):
        count, *entries = line.split() or ["0"]
        if count != str(len(entries)):
            raise InputError(
                f"{plan.folder / file}, line {owner + 1}: it starts with {count[:20]!r} but lists "
                f"{len(entries)} ids. The file is cut short or is not CiteULike's."
            )
        pairs += [(owner, entry) for entry in entries]
    plan.frames[file] = pd.DataFrame(pairs, columns=["to", "from"] if reverse else ["from", "to"])
    plan.relate(name, file, (source, "from"), (target, "to"), symmetric=symmetric)
    return len(lines)
