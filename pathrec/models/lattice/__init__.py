"""LATTICE (Zhang et al., ACM MM 2021) and its backbones. Training needs torch; answering needs only numpy."""

from pathrec.models.lattice.alone import LightGcn, Mf, Ngcf
from pathrec.models.lattice.model import Lattice

__all__ = ["Lattice", "LightGcn", "Mf", "Ngcf"]
