"""HOP-Rec: embeddings that rank the items along random walks above the rest."""

from pathrec.models.hoprec.model import HopRec

__all__ = ["HopRec"]
