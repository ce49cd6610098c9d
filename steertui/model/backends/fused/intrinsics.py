"""Small instructions that the kernels need and that Numba's Python can't express, written as LLVM IR."""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from steertui.model.backends.fused.matrix import BFLOAT16, FLOAT16, FLOAT32

F32, I8, I16, I32, I64 = ir.FloatType(), ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64)


def instruction(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function of a builder and its operands callable from compiled code."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *values)

        # Numba reads the number of operands off this function's parameters.
        typers: dict[int, Any] = {
            1: lambda context, a: (result(*arguments), generate),
            2: lambda context, a, b: (result(*arguments), generate),
            3: lambda context, a, b, c: (result(*arguments), generate),
        }
        return intrinsic(typers[len(arguments)])

    return define


def _pointer_to(element: Any, stored: Any) -> Any:
    define = instruction(types.CPointer(element), types.int64)
    return define(lambda builder, address: builder.inttoptr(address, stored.as_pointer()))


# Each of these turns an address into a pointer that can be indexed.
floats, int64s = _pointer_to(types.float32, F32), _pointer_to(types.int64, I64)
int32s, int8s = _pointer_to(types.int32, I32), _pointer_to(types.int8, I8)


@instruction(types.int64, types.int64, types.int64)
def atomic_add(builder: Any, address: Any, amount: Any) -> Any:
    """Add atomically, and return the earlier value."""
    return builder.atomic_rmw("add", builder.inttoptr(address, I64.as_pointer()), amount, "acq_rel")


@instruction(types.int64, types.int64)
def atomic_load(builder: Any, address: Any) -> Any:
    if llvm.get_process_triple().startswith("x86"):  # Callers spin on this load, so it pauses first.
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    return builder.load_atomic(builder.inttoptr(address, I64.as_pointer()), "acquire", 8)


@instruction(types.float32, types.int32)
def exp2(builder: Any, exponent: Any) -> Any:
    return builder.bitcast(builder.shl(builder.add(exponent, I32(127)), I32(23)), F32)


@instruction(types.none, types.int64, types.int64, types.float32)
def store(builder: Any, kind: Any, address: Any, value: Any) -> Any:
    """Store a value at an address, rounded to the nearest float of the given kind."""
    bits = builder.bitcast(value, I32)
    odd = builder.and_(builder.lshr(bits, I32(16)), I32(1))
    rounded = builder.trunc(builder.lshr(builder.add(builder.add(bits, I32(0x7FFF)), odd), I32(16)), I16)
    for candidate, result in {FLOAT32: value, BFLOAT16: rounded, FLOAT16: None}.items():
        with builder.if_then(builder.icmp_signed("==", kind, I64(candidate))):
            result = builder.fptrunc(value, ir.HalfType()) if result is None else result
            builder.store(result, builder.inttoptr(address, result.type.as_pointer()))
    return cgutils.get_null_value(I8.as_pointer())


def call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)
