"""SemRec: ratings predicted by similar users along several meta paths, with learned weights for the paths."""

from pathrec.models.semrec.model import SemRec

__all__ = ["SemRec"]
