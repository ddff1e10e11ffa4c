"""Published heterogeneous networks: those of Shi et al., with a file for each relation, and CiteULike."""

from typing import Any

import pandas as pd

from pathrec.errors import InputError
from pathrec.loaders.presets.plan import Plan
from pathrec.loaders.text import read_text


def _relate(plan: Plan, name: str, source: str, target: str, **keys: Any) -> None:
    plan.relate(name, plan.find(f"{source}_{target}.dat".lower()), (source, 1), (target, 2), **keys)


def yelp(plan: Plan) -> None:
    plan.letters(User="U", Business="B", Category="Ca", City="Ci", Compliment="Co")
    _relate(plan, "RATED", "User", "Business", weight=3)
    _relate(plan, "FRIEND_OF", "User", "User", symmetric=True)
    _relate(plan, "COMPLIMENTED", "User", "Compliment")
    _relate(plan, "IN_CATEGORY", "Business", "Category")
    _relate(plan, "IN_CITY", "Business", "City")


def douban(plan: Plan) -> None:
    plan.letters(User="U", Movie="M", Group="G", Actor="A", Director="D", Type="T")
    _relate(plan, "RATED", "User", "Movie", weight=3)
    _relate(plan, "IN_GROUP", "User", "Group")
    _relate(plan, "FOLLOWS", "User", "User")
    _relate(plan, "HAS_ACTOR", "Movie", "Actor")
    _relate(plan, "DIRECTED_BY", "Movie", "Director")
    _relate(plan, "OF_TYPE", "Movie", "Type")


def amazon(plan: Plan) -> None:
    plan.letters(User="U", Item="I", Brand="B", Category="C", View="V")
    _relate(plan, "RATED", "User", "Item", weight=3, time=4)
    _relate(plan, "OF_BRAND", "Item", "Brand")
    _relate(plan, "IN_CATEGORY", "Item", "Category")
    _relate(plan, "ALSO_VIEWED", "Item", "View")


def movielens(plan: Plan) -> None:
    """Without the two kNN files: they were computed from all ratings, and would leak the test rows."""
    plan.letters(User="U", Movie="M", Genre="G", Age="A", Occupation="O")
    _relate(plan, "RATED", "User", "Movie", weight=3, time=4)
    _relate(plan, "IN_GENRE", "Movie", "Genre")
    _relate(plan, "OF_AGE", "User", "Age")
    _relate(plan, "WORKS_AS", "User", "Occupation")


def citeulike(plan: Plan) -> None:
    """Line n of a list, from 0, belongs to id n, and starts with the number of its entries."""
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
