"""Models that read the order of a history: a weighted sum of paths, and a recurrent network."""

from pathrec.models.sequence.model import SequencePaths

__all__ = ["SequencePaths"]
