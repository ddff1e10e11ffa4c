"""The few users or items that an explanation names, and the rest in one."""

from collections.abc import Callable

from pathrec._types import Array
from pathrec.models.base import Evidence

_LISTED = 5


def leading(
    order: Array, shares: Array, piece: Callable[[int], Evidence], whole: float | None = None
) -> list[Evidence]:
    """The pieces at the first places of `order`, each with its share, and then the rest.

    Give the part's `whole` contribution if the shares may not add up to it.
    """
    listed, others = order[:_LISTED], order[_LISTED:]
    evidence = [piece(at)._replace(contribution=float(shares[at])) for at in listed.tolist()]
    if evidence and (len(others) or whole is not None):
        rest = shares[others].sum() if whole is None else whole - shares[listed].sum()
        evidence.append(Evidence("rest", None, contribution=float(rest)))
    return evidence
