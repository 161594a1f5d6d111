"""Compiles numpy code for kernels, by running it on values that emit LLVM instructions.

Tracing takes a small fraction of the time that numba needs to compile a function. A traced function
cannot branch on a value. It may use arithmetic, comparisons, `&`, `|`, `np.where`, `np.minimum`,
`np.maximum`, `np.square`, `np.sqrt`, `np.abs`, `np.rint` and `np.ceil`, and also:

- on float64 scalars, every ufunc that is in the C math library;
- on float32 vectors, the ufunc of every built-in function, and the methods of `TracedValue`.

Unlike numpy's, the traced `np.minimum` and `np.maximum` propagate a NaN only in the second operand.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from skerry.regression.functions.builtin_functions import BUILTIN_FUNCTIONS
from skerry.regression.search import simd
from skerry.regression.search.chunks import BUFFER_BYTES

Cases = Mapping[int, Callable[..., Sequence[Any]]]
"""The function to trace for each opcode. It returns a sequence of results."""

_EXPONENT_BIAS = 127
_MANTISSA_BITS = 23
_INSTRUCTIONS = {
    "add": "fadd",
    "subtract": "fsub",
    "multiply": "fmul",
    "divide": "fdiv",
    "negative": "fneg",
    "bitwise_and": "and_",
    "bitwise_or": "or_",
}
_COMPARISONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_LLVM_INTRINSICS = {"sqrt": "sqrt", "absolute": "fabs", "rint": "rint", "ceil": "ceil"}
_COMPOSITES: dict[str, Callable[..., Any]] = {
    "square": lambda x: x * x,
    "minimum": lambda x, y: np.where(x < y, x, y),
    "maximum": lambda x, y: np.where(y < x, x, y),
}
_VECTOR_FUNCTIONS = {
    function.numpy_function: function.vector_function for function in BUILTIN_FUNCTIONS.values()
}


class TracedValue(np.lib.mixins.NDArrayOperatorsMixin):
    """A float64 scalar, a SIMD vector of float32, or the result of comparing either."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder = builder
        self.value = value
        self._is_vector = isinstance(value.type, ir.VectorType)

    def __bool__(self) -> bool:
        raise TypeError("a traced function cannot branch on a value; use np.where")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> Any:
        name, builder = ufunc.__name__, self.builder
        values = self._unwrap_operands(operands)
        if name in _COMPOSITES:
            return _COMPOSITES[name](*operands)
        if name in _INSTRUCTIONS:
            return self._wrap_value(getattr(builder, _INSTRUCTIONS[name])(*values))
        if name in _COMPARISONS:
            return self._wrap_value(builder.fcmp_ordered(_COMPARISONS[name], *values))
        if name in _LLVM_INTRINSICS:
            suffix = simd.LLVM_VECTOR_SUFFIX if self._is_vector else "f64"
            return self._emit_call(f"llvm.{_LLVM_INTRINSICS[name]}.{suffix}", values)
        if not self._is_vector:
            return self._emit_call(name.replace("arc", "a").replace("power", "pow"), values)
        if vector_function := _VECTOR_FUNCTIONS.get(ufunc):
            return vector_function(*map(self._wrap_value, values))
        return NotImplemented

    def __array_function__(
        self, function: object, _types: object, operands: Sequence[Any], _keywords: object
    ) -> Any:
        if function is not np.where:
            return NotImplemented
        return self._wrap_value(self.builder.select(*self._unwrap_operands(operands)))

    def fma(self, factor: Any, addend: Any) -> "TracedValue":
        """Return `self * factor + addend`, with one rounding where the processor supports that."""
        values = self._unwrap_operands([self, factor, addend])
        return self._emit_call(f"llvm.fmuladd.{simd.LLVM_VECTOR_SUFFIX}", values)

    def compute_power_of_two(self) -> "TracedValue":
        """Return `2**self`, for an integer from -126 to 127."""
        builder, integers = self.builder, simd.LLVM_INTS
        biased = builder.add(builder.fptosi(self.value, integers), integers(_EXPONENT_BIAS))
        bits = builder.shl(biased, integers(_MANTISSA_BITS))
        return self._wrap_value(builder.bitcast(bits, simd.LLVM_FLOATS))

    def extract_exponent(self) -> "TracedValue":
        """Return `floor(log2(self))`, for a positive value."""
        builder, integers = self.builder, simd.LLVM_INTS
        biased = builder.lshr(builder.bitcast(self.value, integers), integers(_MANTISSA_BITS))
        exponent = builder.sub(biased, integers(_EXPONENT_BIAS))
        return self._wrap_value(builder.sitofp(exponent, simd.LLVM_FLOATS))

    def _wrap_value(self, value: ir.Value) -> "TracedValue":
        return TracedValue(self.builder, value)

    def _unwrap_operands(self, operands: Sequence[Any]) -> list[ir.Value]:
        """Return the operands' LLVM values. A Python number becomes a constant."""
        float_type = simd.LLVM_FLOATS if self._is_vector else ir.DoubleType()
        return [
            operand.value if isinstance(operand, TracedValue) else float_type(float(operand))
            for operand in operands
        ]

    def _emit_call(self, name: str, values: Sequence[ir.Value]) -> "TracedValue":
        return self._wrap_value(simd.emit_call(name, self.builder, *values))


def compile_vector_switch(
    cases: Cases,
) -> Callable[[int, simd.Vector, simd.Vector, simd.Vector], tuple[simd.Vector, ...]]:
    """Return `switch(opcode, a, b, c)` for kernels. Operands and the three results are vectors."""

    def emit_code(_: object, builder: ir.IRBuilder, __: object, values: Sequence[ir.Value]) -> Any:
        return _emit_tuple_switch(
            builder, values[0], values[1:], cases, ir.ArrayType(simd.LLVM_FLOATS, 3)
        )

    def infer_signature(
        _: object, opcode: types.Type, a: types.Type, b: types.Type, c: types.Type
    ) -> object:
        return types.UniTuple(a, 3)(types.int64, a, b, c), emit_code

    return intrinsic(infer_signature)  # type: ignore[no-any-return]


def compile_scalar_switch(cases: Cases) -> Callable[[int, tuple[float, ...]], tuple[float, float]]:
    """Return `switch(opcode, operands)` for kernels. Operands and the two results are float64."""
    result_type = types.UniTuple(types.float64, 2)

    def emit_code(
        context: Any, builder: ir.IRBuilder, _: object, values: Sequence[ir.Value]
    ) -> Any:
        operands = cgutils.unpack_tuple(builder, values[1])
        return _emit_tuple_switch(
            builder, values[0], operands, cases, context.get_value_type(result_type)
        )

    def infer_signature(_: object, opcode: types.Type, operands: types.Type) -> object:
        return result_type(types.int64, operands), emit_code

    return intrinsic(infer_signature)  # type: ignore[no-any-return]


def compile_buffer_switch(
    cases: Cases,
) -> Callable[[int, tuple[np.float32, ...], tuple[int, ...], tuple[int, ...]], None]:
    """Return `switch(opcode, scalars, inputs, outputs)` for kernels, with one loop for each case.

    `inputs` and `outputs` are addresses of buffers. A case receives the broadcast `scalars` and one
    vector of each input. Its results are written to the leading `outputs`.
    """

    def emit_body(builder: ir.IRBuilder, values: Sequence[ir.Value]) -> None:
        scalars, inputs, outputs = (cgutils.unpack_tuple(builder, value) for value in values[1:])
        broadcasts = [simd.emit_broadcast(builder, scalar) for scalar in scalars]
        wrap_value = functools.partial(TracedValue, builder)

        def emit_case(opcode: int) -> None:
            loop_range = map(ir.IntType(64), (0, BUFFER_BYTES, simd.VECTOR_BYTES))
            with cgutils.for_range_slice(builder, *loop_range) as (offset, _):
                vectors = [simd.emit_load(builder, builder.add(start, offset)) for start in inputs]
                results = cases[opcode](*map(wrap_value, [*broadcasts, *vectors]))
                for start, result in zip(outputs, results, strict=False):
                    simd.emit_store(builder, builder.add(start, offset), result.value)

        _emit_switch(builder, values[0], list(cases), emit_case)
        builder.ret_void()

    def emit_code(_: object, builder: ir.IRBuilder, __: object, values: Sequence[ir.Value]) -> None:
        # If inlined, the cases' constants take the registers of the caller's own loops.
        function_type = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        function = ir.Function(
            builder.module, function_type, builder.module.get_unique_name("switch")
        )
        function.linkage = "internal"
        function.attributes.add("noinline")
        emit_body(ir.IRBuilder(function.append_basic_block()), function.args)
        builder.call(function, values)

    def infer_signature(
        _: object, opcode: types.Type, scalars: types.Type, inputs: types.Type, outputs: types.Type
    ) -> object:
        return types.none(types.int64, scalars, inputs, outputs), emit_code

    return intrinsic(infer_signature)  # type: ignore[no-any-return]


def _emit_tuple_switch(
    builder: ir.IRBuilder,
    selector: ir.Value,
    operands: Sequence[ir.Value],
    cases: Cases,
    result_type: ir.Type,
) -> ir.Value:
    result = cgutils.alloca_once(builder, result_type)

    def emit_case(opcode: int) -> None:
        results = cases[opcode](*[TracedValue(builder, operand) for operand in operands])
        builder.store(cgutils.pack_array(builder, [traced.value for traced in results]), result)

    _emit_switch(builder, selector, list(cases), emit_case)
    return builder.load(result)


def _emit_switch(
    builder: ir.IRBuilder,
    selector: ir.Value,
    opcodes: Sequence[int],
    emit_case: Callable[[int], None],
) -> None:
    end = builder.append_basic_block("switch.end")
    switch = builder.switch(selector, end)
    for opcode in opcodes:
        block = builder.append_basic_block(f"switch.{opcode}")
        switch.add_case(selector.type(opcode), block)
        builder.position_at_end(block)
        emit_case(opcode)
        builder.branch(end)
    builder.position_at_end(end)
