"""A whole embedding as one machine vector, for compiled kernels.

LLVM's loop vectoriser spends more on a row's prologue and remainder than on its 120 floats. A vector of fixed
length needs no loop and stays in registers. numba's cache watches only a kernel's own file: after a change here,
delete the `__pycache__` folders.
"""

import operator
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from pathrec._types import Array

LINE = 16  # floats in a cache line

_INT = ir.IntType(32)


class _Row(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(f"pathrec_row{width}")
        self.vector = ir.VectorType(ir.FloatType(), width)

    def __reduce__(self) -> Any:
        return _Row, (self.vector.count,)


@register_model(_Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Row) -> None:
        super().__init__(manager, kind, kind.vector)


def rows(matrix: Array) -> Array:
    """A float32 matrix as one record for each row, which makes its width a constant to the compiler."""
    return matrix.view([("row", np.float32, matrix.shape[1])])[:, 0]


def _row_of(table: Any) -> _Row:
    return _Row(table.dtype.size // 4)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _row_of(signature.args[0]).vector.as_pointer())


def _pick(builder: Any, vector: Any, places: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(places))(list(places)))


@intrinsic
def load(typing: Any, table: Any, number: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _row_of(table)(table, types.intp), code


@intrinsic
def store(typing: Any, table: Any, number: Any, row: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(table, types.intp, row), code


@intrinsic
def prefetch(typing: Any, table: Any, number: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        start = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        for offset in range(0, table.dtype.size, 4 * LINE):
            builder.call(prefetch, [builder.gep(start, [_INT(offset)]), _INT(0), _INT(3), _INT(1)])

    return types.void(table, types.intp), code


@intrinsic
def dot(typing: Any, left: Any, right: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lines = [range(at, at + LINE) for at in range(0, left.vector.count, LINE)]
        products = [builder.fmul(*(_pick(builder, a, line) for a in args), flags=["contract"]) for line in lines]
        total = reduce(lambda a, b: builder.fadd(a, b, flags=["contract"]), products)
        while half := total.type.count // 2:
            total = builder.fadd(_pick(builder, total, range(half)), _pick(builder, total, range(half, 2 * half)))
        return builder.extract_element(total, _INT(0))

    return types.float32(left, right), code


@intrinsic
def _scale(typing: Any, factor: Any, row: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        single = builder.insert_element(row.vector(None), args[0], _INT(0))
        return builder.fmul(_pick(builder, single, [0] * row.vector.count), args[1], flags=["contract"])

    return row(types.float32, row), code


@intrinsic
def _add(typing: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda context, builder, signature, args: builder.fadd(*args, flags=["contract"])


overload(operator.mul)(lambda a, b: (lambda a, b: _scale(a, b)) if isinstance(b, _Row) else None)
overload(operator.add)(lambda a, b: (lambda a, b: _add(a, b)) if isinstance(b, _Row) else None)
