"""How runs and checkpoints hold their contents: JSON and arrays, never a pickle."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array
from pathrec.errors import InputError, TrainingError


def check_format(found: object, newest: int, what: str) -> None:
    if not isinstance(found, int) or found > newest:
        raise InputError(f"{what} has format {found!r}, and this pathrec reads up to {newest}. Upgrade pathrec.")


def write_state(path: Path, state: dict[str, Any]) -> None:
    """One .npz file. Its member "json" holds the state, with a reference in place of each array."""
    text, arrays = _packed(state)
    np.savez(path, json=np.frombuffer(text, np.uint8), **arrays)


def read_state(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return _unpacked(arrays["json"].tobytes(), arrays)


def copied(state: dict[str, Any]) -> dict[str, Any]:
    """As it would be read back."""
    text, arrays = _packed(state)
    return _unpacked(text, {name: array.copy() for name, array in arrays.items()})


def _packed(state: dict[str, Any]) -> tuple[bytes, dict[str, Any]]:
    arrays: dict[str, Any] = {}

    def reference(value: object) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if sp.issparse(value):
            csr = sp.csr_array(value)
            return {"$csr": [csr.data, csr.indices, csr.indptr], "shape": csr.shape}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            arrays[name := str(len(arrays))] = value
            return {"$array": name}
        raise TrainingError(
            f"A model's state cannot hold this {type(value).__name__}: only numeric numpy arrays, "
            "scipy sparse arrays and what JSON can hold."
        )

    return json.dumps(state, default=reference).encode(), arrays


def _unpacked(text: bytes, arrays: Mapping[str, Array]) -> dict[str, Any]:
    def resolved(entry: dict[str, Any]) -> Array | dict[str, Any]:
        if "$csr" in entry:
            matrix: Any = sp.csr_array(tuple(entry["$csr"]), shape=tuple(entry["shape"]))
            # Kernels index with these numbers unchecked.
            matrix.check_format(full_check=True)
            return matrix
        return arrays[entry["$array"]] if "$array" in entry else entry

    return json.loads(text, object_hook=resolved)
