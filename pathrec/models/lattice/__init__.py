"""LATTICE (Zhang et al., ACM MM 2021) and its backbones. Training needs torch; answering needs only numpy."""

from pathrec.models.lattice.model import Lattice, LightGcn, Mf, Ngcf

__all__ = ["Lattice", "LightGcn", "Mf", "Ngcf"]
