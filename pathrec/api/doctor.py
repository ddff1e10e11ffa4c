"""Checking that everything pathrec needs is there, with a cure for what is not."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from importlib.util import find_spec

import pandas as pd

from pathrec._files import home
from pathrec._machine import free_memory, total_memory
from pathrec.api.server import local_server
from pathrec.errors import PathrecError, missing_extra, missing_lightfm
from pathrec.store.address import configured_address
from pathrec.store.connection import Connection
from pathrec.store.health import Check, check_java, check_server
from pathrec.store.local.jars import library_folder

# What each extra is for, and the modules that it brings.
EXTRAS = {
    "torch": ("LATTICE", ["torch"]),
    "encoders": ("Encoding text and images", ["sentence_transformers", "timm", "PIL"]),
    "baselines": ("Comparing with ALS, BPR, WARP and k-OS", ["implicit"]),
    "plots": ("Plotting", ["matplotlib"]),
    "dask": ("Working on several machines", ["distributed"]),
    "mcp": ("Answering an assistant", ["mcp"]),
}
_GIB = 2**30


def doctor() -> pd.DataFrame:
    """A row for each `check`, with its `status` (ok, note or problem), what was `found`, and the `cure`."""
    return pd.DataFrame([asdict(check) for check in (*_server(), *_machine(), *_extras(), _gpu())])


def _server() -> Iterator[Check]:
    try:
        address = configured_address()
    except PathrecError as error:
        yield Check("server", "problem", "cannot be used", str(error))
        return
    if address is None:
        yield check_java()
        address = local_server().running()
    if address is None:
        fetched = "stopped" if library_folder().exists() else "not fetched yet (130 MB)"
        yield Check("server", "note", fetched, "It starts when needed. To check it now, run `pathrec db start` first.")
        return
    with closing(Connection(lambda: address)) as connection:
        yield from check_server(connection)


def _machine() -> Iterator[Check]:
    memory = free_memory()
    found = f"{memory / _GIB:.1f} of {total_memory() / _GIB:.1f} GiB free"
    if memory < 2 * _GIB:
        yield Check("memory", "note", found, "Close other programs, or set NEO4J_URI to a server on another machine.")
    else:
        yield Check("memory", "ok", found)
    folder = next(folder for folder in (home(), *home().parents) if folder.exists())
    free = shutil.disk_usage(folder).free
    found = f"{home()}, {free / _GIB:.1f} GiB free"
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        yield Check("home", "problem", f"{home()} cannot be written", "Set PATHREC_HOME to a folder of your own.")
    elif free < _GIB:
        yield Check(
            "home",
            "note" if free > 2**20 else "problem",
            found,
            "Free some space, or set PATHREC_HOME to a larger disk.",
        )
    else:
        yield Check("home", "ok", found)


def _extras() -> Iterator[Check]:
    for extra, (need, modules) in EXTRAS.items():
        if all(map(find_spec, modules)):
            yield Check(f"extra {extra}", "ok", "installed")
        else:
            yield Check(f"extra {extra}", "note", "not installed", str(missing_extra(need, extra)))
    if find_spec("implicit") and not find_spec("lightfm"):
        yield Check("lightfm", "note", "not installed", str(missing_lightfm("Training WARP or k-OS")))


def _gpu() -> Check:
    if not find_spec("torch"):
        return Check("gpu", "note", "unknown", "Only the torch extra uses one.")
    import torch

    from pathrec._gpu import CURE, device_problem

    if torch.cuda.is_available():
        if problem := device_problem("cuda"):
            return Check("gpu", "note", f"one that torch cannot use: {problem}", f"The CPU is used. {CURE}")
        return Check("gpu", "ok", torch.cuda.get_device_name())
    cure = "LATTICE trains on the CPU. With an NVIDIA card, install its driver and a CUDA build of torch."
    return Check("gpu", "note", "none that torch can use", cure)
