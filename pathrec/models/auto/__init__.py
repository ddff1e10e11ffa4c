"""`auto`: several models and meta paths, chosen and blended on validation rows."""

from pathrec.models.auto.model import Auto

__all__ = ["Auto"]
