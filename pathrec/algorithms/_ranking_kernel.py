"""HOP-Rec's gradient steps, with a whole embedding held as one machine vector.

LLVM's loop vectoriser spends more on a row's prologue and remainder than on its 120 floats. A vector of fixed
length needs no loop and stays in registers. Its type is defined here, beside its user, because numba's cache
notices changes in one file only.
"""

import operator
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, models, overload, register_model

from pathrec._compiled import compiled
from pathrec._types import Array

LINE = 16  # floats in a cache line

_INT, _BYTE, _POINTER = ir.IntType(32), ir.IntType(8), ir.PointerType()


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
    # By way of an integer: numba's pointers may still be typed, and llvmlite skips a cast from those to opaque ones.
    start = builder.inttoptr(builder.ptrtoint(data, args[1].type), _POINTER)
    return builder.gep(start, [args[1]], source_etype=ir.ArrayType(_BYTE, signature.args[0].dtype.size))


def _pick(builder: Any, vector: Any, places: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(places))(list(places)))


@intrinsic
def _load(typing: Any, table: Any, number: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4, typ=_row_of(table).vector)

    return _row_of(table)(table, types.intp), code


@intrinsic
def _store(typing: Any, table: Any, number: Any, row: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(table, types.intp, row), code


@intrinsic
def _prefetch(typing: Any, table: Any, number: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_POINTER, _INT, _INT, _INT])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        start = _address(context, builder, signature, args)
        for offset in range(0, table.dtype.size, 4 * LINE):
            builder.call(prefetch, [builder.gep(start, [_INT(offset)], source_etype=_BYTE), _INT(0), _INT(3), _INT(1)])

    return types.void(table, types.intp), code


@intrinsic
def _dot(typing: Any, left: Any, right: Any) -> Any:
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


@njit(inline="always")
def _sigmoid_of_minus(lead: np.float32) -> np.float32:
    """sigmoid(-lead) to within 1e-5, from a Padé form of exp(lead / 8). A call would spill every register."""
    x = min(max(lead, np.float32(-16)), np.float32(16))
    even, odd = np.float32(768) + x * x, np.float32(48) * x
    up, down = (even + odd) ** 8, (even - odd) ** 8
    return down / (up + down)


@compiled(error_model="numpy", fastmath={"contract"})
def sgd(
    users: Array,
    items: Array,
    walkers: Array,
    positives: Array,
    negatives: Array,
    confidences: Array,
    rate: float,
    margin: float,
    user_decay: float,
    item_decay: float,
) -> None:
    """Rank each positive above its negatives, in place and without locks.

    `users` and `items` come from `rows`, and are whole cache lines wide. Route r led the user `walkers[w]` to
    `positives[w, r]` (-1 for nowhere), which is ranked against `negatives[w, r]`.
    """
    walks, routes, count = negatives.shape
    positives, negatives = positives.reshape(-1), negatives.reshape(-1)
    scores = np.empty(count, np.float32)
    zero, one = np.float32(0), np.float32(1)
    for walk in range(walks):
        _prefetch(users, walkers[min(walk + 1, walks - 1)])
        for route in range(routes):
            here = walk * routes + route
            positive = positives[np.uintp(here)]
            if positive < 0:
                continue
            step, gate = np.float32(rate) * confidences[route], np.float32(margin) * confidences[route]
            keep = one - step * np.float32(item_decay)
            ahead = min(here + 1, len(positives) - 1)
            _prefetch(items, max(positives[np.uintp(ahead)], 0))
            user = _load(users, walkers[walk])
            score, square = _dot(user, _load(items, positive)), _dot(user, user)

            # Mark the negatives that can be inside the margin, with no branch to mispredict. Updates only
            # widen a lead, but for the decay of the positive, which `reach` allows for.
            reach = score - gate - abs(score) * (one - keep) * np.float32(count)
            near = 0
            for n in range(count):
                _prefetch(items, negatives[np.uintp(ahead * count + n)])
                negative = negatives[np.uintp(here * count + n)]
                scores[n] = rival = _dot(user, _load(items, negative))
                near |= np.int64((rival >= reach) & (negative != positive)) << n

            # The user stands still until the end, so the positive p is always p_own * p + p_user * user
            # and its score follows from scalars: it is written once, not once for each negative.
            p_own, p_user, u_positive, u_own, active = one, zero, zero, zero, zero
            pull, moved = zero * user, 0
            while near:
                n = trailing_zeros(near)
                near &= near - 1
                negative, rival = negatives[np.uintp(here * count + n)], scores[np.uintp(n)]
                if moved >> (negative & 63) & 1:  # perhaps drawn twice, and its score is out of date
                    rival = _dot(user, _load(items, negative))
                if score - rival > gate:
                    continue
                moved |= 1 << (negative & 63)
                push, row = step * _sigmoid_of_minus(score - rival), _load(items, negative)
                pull = pull + -push * row
                _store(items, negative, keep * row + -push * user)
                u_positive, u_own, active = u_positive + push * p_own, u_own + push * p_user, active + one
                score, p_own, p_user = keep * score + push * square, keep * p_own, keep * p_user + push
            if active > 0:
                row, mean = _load(items, positive), one / active
                u_own = one - step * np.float32(user_decay) + mean * u_own
                _store(users, walkers[walk], u_own * user + mean * u_positive * row + mean * pull)
                _store(items, positive, p_own * row + p_user * user)
