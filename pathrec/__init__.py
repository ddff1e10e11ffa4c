"""Meta-path similarity and explainable recommendation on a network in Neo4j.

The names in `__init__.pyi`, and `pathrec.testing`, are the public interface. Every other module is private.
"""

import lazy_loader

# Each name is imported on first use, so that a command pays only for the libraries that it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
