"""A SIMD vector of 16 float32 lanes for kernels, loaded and stored by address.

LLVM's loop vectorizer adds aliasing checks and a scalar remainder loop, which on 128 rows cost as
much as the loop itself. Explicit vectors avoid both, and LLVM splits them to suit the processor.

Only this module and `tracing.py` use llvmlite or numba's low-level API.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from skerry.shared.jit import inline_kernel_helper
from skerry.shared.population import Array

LANE_COUNT = 16
FLOAT32_BYTES = 4
VECTOR_BYTES = FLOAT32_BYTES * LANE_COUNT

LLVM_VECTOR_SUFFIX = f"v{LANE_COUNT}f32"
LLVM_FLOATS = ir.VectorType(ir.FloatType(), LANE_COUNT)
LLVM_INTS = ir.VectorType(ir.IntType(32), LANE_COUNT)


class Vector(Protocol):
    """The static type of a vector. Its values exist only in compiled code."""

    def __add__(self, other: "Operand") -> "Vector": ...
    def __sub__(self, other: "Operand") -> "Vector": ...
    def __rsub__(self, other: "Operand") -> "Vector": ...
    def __mul__(self, other: "Operand") -> "Vector": ...
    def __truediv__(self, other: "Operand") -> "Vector": ...
    def __rtruediv__(self, other: "Operand") -> "Vector": ...


Operand = Vector | float | np.float32
"""A vector, or a scalar that is broadcast to every lane."""

_Emitter = Callable[..., ir.Value]
"""Takes an IR builder and one LLVM vector per operand, and emits the operation."""
_Lowering = Callable[[BaseContext, ir.IRBuilder, Signature, Sequence[ir.Value]], ir.Value | None]
_IntrinsicDefinition = tuple[Signature, _Lowering]


class _VectorType(types.Type):  # type: ignore[misc]
    """The numba type of a vector."""


_VECTOR = _VectorType("skerry_float32x16")
register_model(_VectorType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, LLVM_FLOATS)
)


def allocate_aligned(*shape: int) -> Array:
    """Return a float32 array of zeros that starts on a cache line."""
    padded = np.zeros(int(np.prod(shape)) + LANE_COUNT, np.float32)
    start = -padded.ctypes.data % VECTOR_BYTES // FLOAT32_BYTES
    return padded[start : start - LANE_COUNT].reshape(shape)


@inline_kernel_helper
def get_address(array: Array) -> int:
    return np.int64(array.ctypes.data)  # type: ignore[return-value]


def _create_lowering(emit_operation: _Emitter) -> _Lowering:
    """Return a lowering that broadcasts the scalar operands and then calls `emit_operation`."""

    def emit_code(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        vectors = []
        for value, value_type in zip(values, signature.args, strict=True):
            if value_type != _VECTOR:
                scalar = context.cast(builder, value, value_type, types.float32)
                value = emit_broadcast(builder, scalar)
            vectors.append(value)
        return emit_operation(builder, *vectors)

    return emit_code


def emit_broadcast(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    first_lane = builder.insert_element(LLVM_FLOATS(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first_lane, first_lane, LLVM_INTS(None))


def emit_load(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.load(builder.inttoptr(address, LLVM_FLOATS.as_pointer()), align=FLOAT32_BYTES)


def emit_store(builder: ir.IRBuilder, address: ir.Value, vector: ir.Value) -> None:
    builder.store(vector, builder.inttoptr(address, LLVM_FLOATS.as_pointer()), align=FLOAT32_BYTES)


def emit_call(name: str, builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic or a C function whose arguments and result have one type."""
    function_type = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


def _emit_llvm_intrinsic(name: str, builder: ir.IRBuilder, *vectors: ir.Value) -> ir.Value:
    return emit_call(f"llvm.{name}.{LLVM_VECTOR_SUFFIX}", builder, *vectors)


def _register_operator(python_operator: Callable[..., object], instruction: str) -> None:
    """Compile a binary operator to an LLVM instruction if either operand is a vector."""

    def infer_type(a: types.Type, b: types.Type) -> types.Type | None:
        return _VECTOR if _VECTOR in (a, b) else None

    type_callable(python_operator)(lambda _: infer_type)
    emit_code = _create_lowering(lambda builder, a, b: getattr(builder, instruction)(a, b))
    lower_builtin(python_operator, _VectorType, _VectorType)(emit_code)
    lower_builtin(python_operator, _VectorType, types.Number)(emit_code)
    lower_builtin(python_operator, types.Number, _VectorType)(emit_code)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")


def _create_unary_intrinsic(emit_operation: _Emitter) -> Callable[[Operand], Vector]:
    function: Callable[[Operand], Vector] = intrinsic(
        lambda _, x: (_VECTOR(x), _create_lowering(emit_operation))
    )
    return function


splat = _create_unary_intrinsic(lambda builder, x: x)
"""Broadcast a scalar to every lane."""
sqrt = _create_unary_intrinsic(lambda builder, x: _emit_llvm_intrinsic("sqrt", builder, x))
absolute = _create_unary_intrinsic(lambda builder, x: _emit_llvm_intrinsic("fabs", builder, x))


# Each definition takes numba's typing context and the argument types.


def _define_fma(_: object, a: types.Type, b: types.Type, c: types.Type) -> _IntrinsicDefinition:
    def emit_operation(builder: ir.IRBuilder, *vectors: ir.Value) -> ir.Value:
        return _emit_llvm_intrinsic("fmuladd", builder, *vectors)

    return _VECTOR(a, b, c), _create_lowering(emit_operation)


def _define_select_if_less(
    _: object, a: types.Type, b: types.Type, if_true: types.Type, if_false: types.Type
) -> _IntrinsicDefinition:
    def emit_operation(
        builder: ir.IRBuilder, left: ir.Value, right: ir.Value, *cases: ir.Value
    ) -> ir.Value:
        return builder.select(builder.fcmp_ordered("<", left, right), *cases)

    return _VECTOR(a, b, if_true, if_false), _create_lowering(emit_operation)


def _define_sum_lanes(_: object, x: types.Type) -> _IntrinsicDefinition:
    def emit_operation(builder: ir.IRBuilder, sums: ir.Value) -> ir.Value:
        for stride in (8, 4, 2, 1):  # butterfly reduction
            mask = LLVM_INTS([lane ^ stride for lane in range(LANE_COUNT)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, mask))
        return builder.fpext(builder.extract_element(sums, ir.IntType(32)(0)), ir.DoubleType())

    return types.float64(x), _create_lowering(emit_operation)


def _define_load(_: object, address: types.Type) -> _IntrinsicDefinition:
    def emit_code(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        return emit_load(builder, values[0])

    return _VECTOR(types.int64), emit_code


def _define_store(_: object, address: types.Type, x: types.Type) -> _IntrinsicDefinition:
    def emit_code(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> None:
        emit_store(builder, *values)

    return types.none(types.int64, _VECTOR), emit_code


def _define_call_c_function(
    _: object, function: types.Type, a: types.Type, b: types.Type, out: types.Type
) -> _IntrinsicDefinition:
    def emit_code(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> None:
        float_pointer = ir.FloatType().as_pointer()
        function_pointer = ir.FunctionType(ir.VoidType(), [float_pointer] * 3).as_pointer()
        arguments = [builder.inttoptr(value, float_pointer) for value in values[1:]]
        builder.call(builder.inttoptr(values[0], function_pointer), arguments)

    return types.none(types.int64, types.int64, types.int64, types.int64), emit_code


fma: Callable[[Operand, Operand, Operand], Vector] = intrinsic(_define_fma)
"""Return a * b + c."""
select_if_less: Callable[[Operand, Operand, Operand, Operand], Vector] = intrinsic(
    _define_select_if_less
)
"""Return `if_true` in the lanes where a < b, and `if_false` in the others."""
sum_lanes: Callable[[Vector], float] = intrinsic(_define_sum_lanes)
"""Return the sum of the lanes, converted to float64."""
load: Callable[[int], Vector] = intrinsic(_define_load)
store: Callable[[int, Vector], None] = intrinsic(_define_store)
call_c_function: Callable[[int, int, int, int], None] = intrinsic(_define_call_c_function)
"""Call `void function(float *a, float *b, float *out)`. All four arguments are addresses."""
