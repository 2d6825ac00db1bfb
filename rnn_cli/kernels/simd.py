"""The vector machinery: a Numba type of 16 floats, arithmetic on it, and a matrix product.

LLVM maps the type onto whatever the CPU has: one AVX-512 register, two of AVX2, four of SSE or
NEON. Nothing here checks bounds. Every array is two-dimensional, float32, and, unless a docstring
says otherwise, contiguous along a row whose length is a multiple of `LANES`.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_jitable, register_model

LANES = 16
CPU_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# A tile of the product stays in registers: 16 of AVX-512's 32, or 8 of AVX2's 16.
TILE_ROWS, TILE_VECTORS = (8, 2) if "+avx512f" in CPU_FEATURES else (4, 1)
PANEL = TILE_VECTORS * LANES

Vector = Any  # exists in compiled code only
# Without Numba's runtime nothing allocates, and slicing an array counts no references.
inlined = register_jitable(forceinline=True, _nrt=False, error_model="numpy")

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_MAY_FUSE = ("contract",)  # lets a multiplication and an addition become one instruction


class _VectorType(types.Type):
    pass


_vector = _VectorType("float32x16")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _broadcast(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_FLOATS(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _as_vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [
        value
        if kind == _vector
        else _broadcast(builder, context.cast(builder, value, kind, types.float32))
        for kind, value in zip(signature.args, values, strict=True)
    ]


class _Matrix:
    """An array in LLVM IR, with methods that emit its loads and stores."""

    def __init__(self, builder: Any, parts: Sequence[Any]) -> None:
        self.builder = builder
        self.parts = parts
        self.bytes, self.rows, self.columns, self.row_stride, self.column_stride = parts

    @classmethod
    def of(cls, context: Any, builder: Any, kind: Any, value: Any) -> "_Matrix":
        array = context.make_array(kind)(context, builder, value)
        start = builder.bitcast(array.data, ir.IntType(8).as_pointer())
        shape = cgutils.unpack_tuple(builder, array.shape)
        return cls(builder, [start, *shape, *cgutils.unpack_tuple(builder, array.strides)])

    def address(self, row: Any, column: Any, column_stride: Any, element: Any) -> Any:
        builder = self.builder
        offset = builder.add(builder.mul(row, self.row_stride), builder.mul(column, column_stride))
        return builder.bitcast(builder.gep(self.bytes, [offset]), element.as_pointer())

    def scalar(self, row: Any, column: Any) -> Any:
        return self.builder.load(self.address(row, column, self.column_stride, ir.FloatType()))

    def load(self, row: Any, column: Any) -> Any:
        return self.builder.load(self.address(row, column, column.type(4), _FLOATS), align=4)

    def store(self, row: Any, column: Any, value: Any) -> None:
        self.builder.store(value, self.address(row, column, column.type(4), _FLOATS), align=4)


def _define_operator(python_operator: Callable[..., Any], instruction: str) -> None:
    """Overload a Python operator on vectors with an LLVM instruction."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = _as_vectors(context, builder, signature, values)
            return getattr(builder, instruction)(*operands, flags=_MAY_FUSE)

        return _vector(left, right), emit

    @overload(python_operator, jit_options={"forceinline": True}, strict=False)
    def on_vectors(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if _vector in (left, right) else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def zeros(_: Any) -> Any:
    return _vector(), lambda *_: _FLOATS(None)


@intrinsic
def if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Select `then if left < right else otherwise`, lane by lane. A NaN takes `otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right, then, otherwise = _as_vectors(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)

    return _vector(left, right, then, otherwise), emit


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _Matrix.of(context, builder, array, values[0]).load(*values[1:])

    return _vector(array, types.intp, types.intp), emit


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _Matrix.of(context, builder, array, values[0]).store(*values[1:])

    return types.void(array, types.intp, types.intp, _vector), emit


@intrinsic(prefer_literal=True)
def load_each(_: Any, array: Any, row: Any, column: Any, stride: Any, count: Any) -> Any:
    """Load a tuple of `count` vectors from a row, `stride` columns apart."""
    result = types.UniTuple(_vector, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        matrix = _Matrix.of(context, builder, array, values[0])
        (row, column, stride) = values[1:4]
        columns = _steps(builder, column, stride, len(result))
        return context.make_tuple(builder, result, [matrix.load(row, index) for index in columns])

    return result(array, types.intp, types.intp, types.intp, count), emit


@intrinsic
def store_each(_: Any, array: Any, row: Any, column: Any, stride: Any, vectors: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        matrix = _Matrix.of(context, builder, array, values[0])
        (row, column, stride) = values[1:4]
        for index, position in enumerate(_steps(builder, column, stride, len(vectors))):
            matrix.store(row, position, builder.extract_value(values[4], index))

    return types.void(array, types.intp, types.intp, types.intp, vectors), emit


@intrinsic
def prefetch(_: Any, array: Any, row: Any) -> Any:
    """Start loading a row into the cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        matrix = _Matrix.of(context, builder, array, values[0])
        int32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [matrix.bytes.type, int32, int32, int32])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        start = values[1].type(0)
        step = values[1].type(LANES)
        with cgutils.for_range_slice(builder, start, matrix.columns, step) as (column, _):
            address = matrix.address(values[1], column, column.type(4), ir.IntType(8))
            builder.call(hint, [address, int32(0), int32(3), int32(1)])  # read, keep, data

    return types.void(array, types.intp), emit


def _steps(builder: Any, start: Any, stride: Any, count: int) -> list[Any]:
    return [builder.add(start, builder.mul(stride, stride.type(index))) for index in range(count)]


@intrinsic
def add_product(_: Any, out: Any, left: Any, right: Any) -> Any:
    """Compute `out += left @ right`. `left` may have any strides; its row count divides by 8."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = zip(signature.args, values, strict=True)
        parts = [part for array in arrays for part in _Matrix.of(context, builder, *array).parts]
        kind = ir.FunctionType(ir.VoidType(), [part.type for part in parts])
        function = cgutils.get_or_insert_function(builder.module, kind, "rnn_add_product")
        if function.is_declaration:
            _define_product(function)
        builder.call(function, parts)

    return types.void(out, left, right), emit


def _define_product(function: Any) -> None:
    """Emit the LLVM function for the tiled matrix product."""
    # Inlined into a kernel, the innermost loop would find too few free registers.
    function.attributes.add("noinline")
    function.linkage = "linkonce_odr"
    builder = ir.IRBuilder(function.append_basic_block())
    out, left, right = (_Matrix(builder, function.args[index : index + 5]) for index in (0, 5, 10))
    index = out.rows.type
    whole_tiles = builder.sub(out.columns, builder.urem(out.columns, index(PANEL)))
    for start, stop, vectors in (
        (index(0), whole_tiles, TILE_VECTORS),
        (whole_tiles, out.columns, 1),
    ):
        with (
            cgutils.for_range_slice(builder, start, stop, index(vectors * LANES)) as (column, _),
            cgutils.for_range_slice(builder, index(0), out.rows, index(TILE_ROWS)) as (row, _),
        ):
            rows = _steps(builder, row, index(1), TILE_ROWS)
            _add_tile(out, left, right, rows, _steps(builder, column, index(LANES), vectors))
    builder.ret_void()


def _add_tile(out: _Matrix, left: _Matrix, right: _Matrix, rows: list, columns: list) -> None:
    """Emit one tile of the product, with its sums held in registers throughout."""
    builder = out.builder
    sums = [[cgutils.alloca_once_value(builder, out.load(r, c)) for c in columns] for r in rows]
    with cgutils.for_range(builder, right.rows) as loop:
        right_row = [right.load(loop.index, column) for column in columns]
        for row, row_sums in zip(rows, sums, strict=True):
            factor = _broadcast(builder, left.scalar(row, loop.index))
            for vector, total in zip(right_row, row_sums, strict=True):
                product = builder.fmul(factor, vector, flags=_MAY_FUSE)
                builder.store(builder.fadd(builder.load(total), product, flags=_MAY_FUSE), total)
    for row, row_sums in zip(rows, sums, strict=True):
        for column, total in zip(columns, row_sums, strict=True):
            out.store(row, column, builder.load(total))


@inlined
def add_panel_product(out: np.ndarray, left: np.ndarray, panels: np.ndarray) -> None:
    """Compute `out += left @ right`, with `right` laid out by `in_panels`."""
    for panel in range(len(panels)):
        add_product(out[:, panel * PANEL : (panel + 1) * PANEL], left, panels[panel])


@inlined
def clear(array: np.ndarray) -> None:
    for row in range(array.shape[0]):
        for column in range(0, array.shape[1], LANES):
            store(array, row, column, zeros())


@inlined
def tanh(x: Vector) -> Vector:
    """Approximate tanh by the odd rational function that Eigen, and so TensorFlow, uses."""
    saturated = 7.99881172180175781
    x = if_less(x, -saturated, -saturated, x)
    x = if_less(saturated, x, saturated, x)
    s = x * x
    p = (-2.76076847742355e-16 * s + 2.00018790482477e-13) * s - 8.60467152213735e-11
    p = ((p * s + 5.12229709037114e-08) * s + 1.48572235717979e-05) * s + 6.37261928875436e-04
    q = (1.19825839466702e-06 * s + 1.18534705686654e-04) * s + 2.26843463243900e-03
    return x * (p * s + 4.89352455891786e-03) / (q * s + 4.89352518554385e-03)


@inlined
def sigmoid(x: Vector) -> Vector:
    return 0.5 * tanh(0.5 * x) + 0.5


@inlined
def exp_of_negative(x: Vector) -> Vector:
    """Approximate e^x for x <= 0, by squaring a short series for e^(x / 32) five times."""
    x = if_less(x, -32.0, -1.0, x * 0.03125)
    p = ((x * (1 / 5040) + 1 / 720) * x + 1 / 120) * x + 1 / 24
    p = (((p * x + 1 / 6) * x + 0.5) * x + 1) * x + 1
    for _ in range(5):
        p = p * p
    return p


@inlined
def flush(x: Vector) -> Vector:
    """Zero what is vanishing, before it turns denormal and many times slower to compute with."""
    return if_less(x, 1e-20, if_less(-1e-20, x, 0.0, x), x)


def aligned_empty(*shape: int) -> np.ndarray:
    """Allocate float32 on a cache line, so no vector straddles two and TensorFlow adopts it."""
    size = math.prod(shape)
    spare = np.empty(size + LANES, np.float32)
    start = -spare.__array_interface__["data"][0] // 4 % LANES
    return spare[start : start + size].reshape(shape)


def aligned_zeros(*shape: int) -> np.ndarray:
    array = aligned_empty(*shape)
    array.fill(0)
    return array


def whole_vectors(size: int) -> int:
    return -(-size // LANES) * LANES


def pad_columns(array: np.ndarray) -> np.ndarray:
    """Pad the last axis with zeros to whole vectors. An array that needs none is not copied."""
    columns = array.shape[-1]
    if columns % LANES == 0:
        return np.require(array, np.float32, ["C", "W"])
    padded = aligned_zeros(*array.shape[:-1], whole_vectors(columns))
    padded[..., :columns] = array
    return padded


def in_panels(matrix: np.ndarray) -> np.ndarray:
    """Lay a matrix out as (panels, rows, PANEL), so that a product reads contiguous memory.

    Weights that outgrow the nearest caches then stream in as fast as they are used.
    """
    rows, columns = matrix.shape
    whole = columns // PANEL
    panels = aligned_empty(-(-columns // PANEL), rows, PANEL)
    panels[:whole] = matrix[:, : whole * PANEL].reshape(rows, whole, PANEL).swapaxes(0, 1)
    panels[whole:, :, : columns % PANEL] = matrix[:, whole * PANEL :]
    return panels


def spread_out(columns: int) -> int:
    """Return a row length at which a column's numbers do not all compete for one cache set."""
    return columns + LANES if columns % 128 == 0 else columns
