"""`rules`: the meta paths that predict a relation, grown from its known pairs and weighted."""

from pathrec.models.rules.model import PathRules

__all__ = ["PathRules"]
