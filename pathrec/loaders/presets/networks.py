"""The heterogeneous networks of Shi et al.: one file without a header for each relation."""

from typing import Any

from pathrec.loaders.presets.plan import Plan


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
