"""Meta-path similarity and explainable recommendation on a network in Neo4j.

The names in `__all__`, and `pathrec.testing`, are the public interface. Every other module is private.
"""

from importlib import import_module
from typing import Any

# Each name is imported on first use, so that a command pays only for the libraries that it needs.
_MODULES = {
    "errors": "InputError NotFoundError PathrecError ServerError TrainingError",
    "api.database": "Database connect",
    "api.dataset": "Dataset",
    "api.files": "init read",
    "api.run": "Run open_run",
    "models.base": "Evidence Model Part Prediction Range Settings Table",
    "models.training": "Training",
    "models.semrec": "SemRec",
    "models.hoprec": "HopRec",
    "models.lattice": "Lattice",
}
_HOME_OF = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'pathrec' has no attribute {name!r}")
    return getattr(import_module(f"pathrec.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
