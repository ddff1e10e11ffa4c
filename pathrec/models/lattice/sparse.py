"""Sparse products with gradients. Neither kernel makes anything dense."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pathrec._types import Array, Sparse
from pathrec.algorithms.sparse import with_values

# For good, since `catch_warnings` is not safe among threads.
warnings.filterwarnings("ignore", "Sparse (CSR tensor support is in beta|invariant checks)", module=__name__)


class SparseMatrix:
    """A sparse matrix on a device: `matrix @ dense`, `matrix[rows]` and `matrix.T`.

    `values` replaces the entries of `matrix`, in its order, and may need gradients.
    """

    def __init__(
        self, matrix: Sparse, device: torch.device, values: Tensor | None = None, symmetric: bool = False
    ) -> None:
        self._matrix, self.device, self._values, self._symmetric = matrix, device, values, symmetric

    @property
    def shape(self) -> tuple[int, int]:
        return self._matrix.shape

    @cached_property
    def values(self) -> Tensor:
        return self._tensor(self._matrix.data, np.float32) if self._values is None else self._values

    @cached_property
    def columns(self) -> Tensor:
        """The column of each entry."""
        return self._tensor(self._matrix.indices)

    @cached_property
    def rows(self) -> Tensor:
        """The row of each entry."""
        return self._tensor(np.repeat(np.arange(self.shape[0]), np.diff(self._matrix.indptr)), np.int64)

    @cached_property
    def _starts(self) -> Tensor:
        return self._tensor(self._matrix.indptr)

    def _tensor(self, array: Array, kind: type = np.int32) -> Tensor:
        return torch.from_numpy(array.astype(kind, copy=False)).to(self.device)

    def holding(self, values: Tensor, symmetric: bool = False) -> "SparseMatrix":
        return SparseMatrix(self._matrix, self.device, values, symmetric)

    def to_scipy(self) -> Sparse:
        return with_values(self._matrix, self.values.detach().cpu().numpy())

    def _rearranged(self, move: Any) -> "SparseMatrix":
        if self._values is None:
            return SparseMatrix(move(self._matrix), self.device)
        places = move(with_values(self._matrix, np.arange(self._matrix.nnz, dtype=np.int32)))
        return SparseMatrix(places, self.device, self._values.index_select(0, self._tensor(places.data, np.int64)))

    @property
    def T(self) -> "SparseMatrix":
        return self if self._symmetric else self._transposed

    @cached_property
    def _transposed(self) -> "SparseMatrix":
        return self._rearranged(lambda matrix: matrix.T.tocsr())

    @cached_property
    def looped(self) -> "SparseMatrix":
        """This constant matrix plus the identity."""
        matrix = self._matrix + sp.eye_array(self.shape[0], dtype=np.float32, format="csr")
        return SparseMatrix(matrix, self.device, symmetric=self._symmetric)

    def __getitem__(self, rows: Tensor) -> "SparseMatrix":
        return self._rearranged(lambda matrix: matrix[rows.cpu().numpy()])

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(self, self.values, dense)

    def rows_times(self, rows: Tensor, dense: Tensor) -> Tensor:
        """`(self @ dense)[rows]`. A GPU multiplies every row sooner than the CPU picks some."""
        return self[rows] @ dense if self.device.type == "cpu" else (self @ dense)[rows]

    def pair_products(self, left: Tensor, right: Tensor) -> Tensor:
        """`left[row] . right[column]` for each entry."""
        return _PairProducts.apply(self, left, right)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: SparseMatrix, values: Tensor, dense: Tensor) -> Tensor:
        context.matrix = matrix
        context.save_for_backward(dense if values.requires_grad else None)
        # A weighted bag of embeddings is a CSR product, and several times faster than torch.sparse's.
        weights, table = values.detach().to(dense.dtype).contiguous(), dense.detach().contiguous()
        return torch.nn.functional.embedding_bag(
            matrix.columns, table, matrix._starts, mode="sum", per_sample_weights=weights, include_last_offset=True
        )

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        matrix, (dense,) = context.matrix, context.saved_tensors
        return (
            None,
            None if dense is None else matrix.pair_products(gradient, dense),
            matrix.T @ gradient if context.needs_input_grad[2] else None,
        )


class _PairProducts(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: SparseMatrix, left: Tensor, right: Tensor) -> Tensor:
        context.matrix = matrix
        context.save_for_backward(left, right)
        zeros = left.new_zeros(len(matrix.columns))
        pattern = torch.sparse_csr_tensor(matrix._starts, matrix.columns, zeros, matrix.shape)
        return torch.sparse.sampled_addmm(pattern, left, right.T).values().clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        (left, right), spread = context.saved_tensors, context.matrix.holding(gradient)
        return None, spread @ right, spread.T @ left


class _Unit(torch.autograd.Function):
    """torch's `normalize` passes over the matrix several times more, which is a third of a training step."""

    @staticmethod
    def forward(context: Any, vectors: Tensor) -> Tensor:
        scale = inverse_lengths(vectors)
        units = vectors * scale
        context.save_for_backward(units, scale)
        return units

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        units, scale = context.saved_tensors
        along = (gradient * units).sum(1, keepdim=True)
        return torch.addcmul(gradient, units, along, value=-1).mul_(scale)


def inverse_lengths(vectors: Tensor) -> Tensor:
    """A column of 1 / length, with 0 for a zero row."""
    lengths = torch.linalg.vector_norm(vectors, dim=1, keepdim=True)
    return torch.where(lengths < 1e-12, 0, 1 / lengths)


def unit(vectors: Tensor) -> Tensor:
    """Rows of length 1. A zero row stays zero, and passes no gradient."""
    return _Unit.apply(vectors)
