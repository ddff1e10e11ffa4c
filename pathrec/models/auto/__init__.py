"""`auto`: an ensemble of models and meta paths, chosen and stacked on validation rows."""

from pathrec.models.auto.model import Auto

__all__ = ["Auto"]
