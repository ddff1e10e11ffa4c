"""What questions along meta paths return, where that is more than a table."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pathrec._atomic import replacing
from pathrec._row_files import check_destination
from pathrec._types import Array, Sparse

MATRIX_FORMAT = 1


@dataclass(frozen=True, eq=False)
class LabelledMatrix:
    """A scipy CSR array with the id of each row and column."""

    matrix: Sparse
    row_ids: Array
    column_ids: Array

    def save(self, file: str | os.PathLike[str]) -> None:
        """`scipy.sparse.load_npz` reads the matrix back, and `numpy.load` the arrays row_ids and column_ids."""
        check_destination(Path(file), (".npz",))
        matrix = self.matrix
        with replacing(Path(file)) as draft, draft.open("wb") as out:
            np.savez(
                out,
                format=b"csr",
                _is_array=True,
                shape=matrix.shape,
                data=matrix.data,
                indices=matrix.indices,
                indptr=matrix.indptr,
                row_ids=self.row_ids.astype(str),
                column_ids=self.column_ids.astype(str),
                pathrec_format=MATRIX_FORMAT,
            )


@dataclass(frozen=True, eq=False)
class Why:
    """Why two nodes are alike along a path."""

    path: str
    measure: str
    node: str
    other: str
    score: float
    atomic: pd.DataFrame  # path, count: the instances of each atomic path
    through: pd.DataFrame  # type, id, name, count: the nodes in the middle that most instances pass

    def __repr__(self) -> str:
        tables = [table.to_string(index=False) for table in (self.atomic, self.through) if len(table)]
        return "\n\n".join(
            [f"{self.measure} of {self.node} and {self.other} along {self.path}: {self.score:.4g}", *tables]
        )
