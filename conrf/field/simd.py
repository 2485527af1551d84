"""What the CPU kernels are built from: a 16-lane float vector for numba, and threads to run them on.

LLVM splits the vector to suit the processor. The kernels are serial and release the GIL, so that they can be
called from several threads and after a fork, which numba's own threading layers cannot. Numba infers
their types, so they are annotated `Any`.
"""

import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic
from numba.extending import models, overload, register_model

from .jit import inline, note_source
from .jit import kernel as kernel

LANES = 16
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)

LANE_NUMBERS = np.arange(LANES, dtype=np.float32)


def intrinsic(function: Callable[..., Any]) -> Any:
    return _intrinsic(note_source(function))


def thread_count() -> int:
    return torch.get_num_threads()


def in_parallel(work: Callable[[int, slice], object], count: int) -> None:
    """Call `work(thread, span)` on equal spans of `count` items."""
    threads = thread_count()
    first, *others = (slice(*span) for span in pairwise(count * i // threads for i in range(threads + 1)))
    with ThreadPoolExecutor(threads) as pool:
        running = [pool.submit(work, thread, span) for thread, span in enumerate(others, 1)]
        work(0, first)
        for future in running:
            future.result()


def aligned_zeros(*shape: int) -> np.ndarray:
    """Float zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    memory = np.zeros(size + LANES, np.float32)
    return memory[-memory.ctypes.data // 4 % LANES :][:size].reshape(shape)


class Vector(types.Type):
    pass


vector = Vector("Vector")
register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any = _FLOATS) -> Any:
    """Of element `args[1]` of the contiguous array `args[0]`, counted flat."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), pointee.as_pointer())


def _lanes(indices: Any) -> Any:
    return ir.Constant(ir.VectorType(_INT, len(indices)), list(indices))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == vector:
        return value
    one = builder.insert_element(ir.Constant(_FLOATS, None), context.cast(builder, value, kind, types.float32), _INT(0))
    return builder.shuffle_vector(one, one, _lanes([0] * LANES))


def _fold(builder: Any, value: Any, width: int) -> Any:
    """Add the upper half of the lanes to the lower until `width` are left."""
    while (half := value.type.count // 2) >= width:
        low, high = (builder.shuffle_vector(value, value, _lanes(range(i, i + half))) for i in (0, half))
        value = builder.fadd(low, high)
    return value


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Sixteen floats, or sixteen bytes as floats."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if array.dtype == types.uint8:
            address = _address(context, builder, signature, args, ir.VectorType(ir.IntType(8), LANES))
            return builder.uitofp(builder.load(address, align=1), _FLOATS)
        return builder.load(_address(context, builder, signature, args), align=4)

    return vector(array, types.intp), build


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Sixteen floats, which an array of 32-bit integers truncates."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        lanes = _spread(context, builder, args[2], value)
        lanes = lanes if array.dtype == types.float32 else builder.fptosi(lanes, _INTS)
        builder.store(lanes, _address(context, builder, signature, args, lanes.type), align=4)

    return types.none(array, types.intp, value), build


@intrinsic
def item(typing: Any, array: Any, index: Any) -> Any:
    """One element, counted flat, without the test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, context.get_data_type(array.dtype)))

    return array.dtype(array, types.intp), build


@intrinsic
def put(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type))

    return types.none(array, types.intp, array.dtype), build


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.none(array, types.intp), build


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    return vector(value), lambda context, builder, signature, args: _spread(context, builder, args[0], value)


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of all lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(_fold(builder, args[0], 1), _INT(0))

    return types.float32(vector), build


@intrinsic
def total_by_four(typing: Any, value: Any) -> Any:
    """The sum of four RGBA pixels."""
    result = types.UniTuple(types.float32, 4)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = _fold(builder, args[0], 4)
        return context.make_tuple(builder, result, [builder.extract_element(sums, _INT(i)) for i in range(4)])

    return result(vector), build


@intrinsic
def if_positive(typing: Any, test: Any, then: Any, otherwise: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        test, then, otherwise = (_spread(context, builder, *pair) for pair in zip(args, signature.args, strict=True))
        return builder.select(builder.fcmp_ordered(">", test, ir.Constant(_FLOATS, None)), then, otherwise)

    return vector(test, then, otherwise), build


@intrinsic
def running_total(typing: Any, value: Any) -> Any:
    """Each lane plus all the lanes before it."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        for shift in (1, 2, 4, 8):
            earlier = _lanes(range(LANES - shift, 2 * LANES - shift))
            value = builder.fadd(value, builder.shuffle_vector(ir.Constant(_FLOATS, None), value, earlier))
        return value

    return vector(vector), build


@intrinsic
def _power_of_two(typing: Any, whole: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        biased = builder.add(builder.fptosi(args[0], _INTS), _lanes([127] * LANES))
        return builder.bitcast(builder.shl(biased, _lanes([23] * LANES)), _FLOATS)

    return vector(vector), build


def _elementwise(name: str) -> Any:
    """An LLVM function of one vector or one float."""

    def typer(typing: Any, value: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind, suffix = ir.FunctionType(args[0].type, [args[0].type]), "v16f32" if value == vector else "f32"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}"), args)

        return value(value), build

    typer.__name__ = name
    return intrinsic(typer)


root, floor, magnitude = _elementwise("sqrt"), _elementwise("floor"), _elementwise("fabs")


def _choice(comparison: str) -> Any:
    """The larger or the smaller of two vectors or floats."""

    def typer(typing: Any, a: Any, b: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if vector in (a, b):
                args = [_spread(context, builder, *pair) for pair in zip(args, signature.args, strict=True)]
            return builder.select(builder.fcmp_ordered(comparison, *args), *args)

        return (vector if vector in (a, b) else a)(a, b), build

    return intrinsic(typer)


larger, smaller = _choice(">"), _choice("<")


@inline
def exp(x: Any) -> Any:
    """Of a vector with |x| < 80, good to 4e-6."""
    whole = floor(x * 1.44269504 + 0.5)
    r = x - whole * 0.69314718
    return _power_of_two(whole) * (1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120))))))


def _define(operators: tuple[Any, ...], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = (_spread(context, builder, *pair) for pair in zip(args, signature.args, strict=True))
            return getattr(builder, instruction)(*operands, flags=["fast"])

        return vector(a, b), build

    for symbol in operators:
        overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if vector in (a, b) else None)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")
