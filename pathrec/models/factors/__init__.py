"""A Bayesian factor model of ratings, with priors from the rest of the graph."""

from pathrec.models.factors.model import Factors

__all__ = ["Factors"]
