"""A CPU kernel that multiplies a few float32 rows by a weight matrix just as its file stores it.

Generating is bound by reading the weights. PyTorch reads them once for one row, but is several times slower for four,
and has no product of float32 with 16 bits. This kernel needs no copy of the weights, so they stay mapped from their
file. It is written in LLVM IR, which compiles in a fraction of a second and takes less memory than Numba would.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm
import numpy as np
import torch
from llvmlite import ir
from torch import Tensor

from steertui.model.backends import threads

_I16, _I32, _I64, _F32 = ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
STORED = {torch.float32: _F32, torch.bfloat16: _I16, torch.float16: ir.HalfType()}
INPUT_MULTIPLE = 16
"""The kernel takes only matrices whose number of inputs is a multiple of this."""
_TOKENS, _OUTPUTS = 4, 3
"""The innermost loop keeps the sums of this many tokens and outputs in registers."""
_OUTPUTS_PER_TASK = 96
_PREFETCH_BYTES = 1024


def multiply(source: Tensor, weight: Tensor) -> Tensor:
    """Compute `source @ weight.T` in float32. Both are contiguous, and `source` is in float32."""
    outputs, inputs = weight.shape
    target = torch.empty((*source.shape[:-1], outputs), dtype=torch.float32)
    tokens = source.numel() // inputs
    job = np.array([0, weight.data_ptr(), source.data_ptr(), target.data_ptr(), tokens, inputs, outputs], np.int64)
    threads.run(_compiled(weight.dtype)[0], job.ctypes.data)
    return target


@functools.cache
def _compiled(dtype: torch.dtype) -> tuple[int, object]:
    """Return the kernel's address, and the engine that has to stay alive for it."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(llvm.get_host_cpu_name(), features.flatten(), opt=2, jit=True)
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [_I64.as_pointer()]), "work")
    _Kernel(function, dtype, width=16 if features.get("avx512f") else 8).emit()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), machine)
    engine.finalize_object()
    return engine.get_function_address("work"), engine


class _Kernel:
    """Emits the function that each thread runs. The job's first word counts the outputs that have been taken."""

    def __init__(self, function: Any, dtype: torch.dtype, width: int) -> None:
        self._builder = builder = ir.IRBuilder(function.append_basic_block())
        self._dtype, self._width, self._vector = dtype, width, ir.VectorType(_F32, width)
        self._job = function.args[0]
        words = [builder.load(builder.gep(self._job, [_I64(index)])) for index in range(1, 7)]
        self._weight, self._source, self._target, self._tokens, self._inputs, self._outputs = words

    def emit(self) -> None:
        builder = self._builder
        take, run, done = (builder.append_basic_block() for _ in range(3))
        builder.branch(take)
        builder.position_at_end(take)
        first = builder.atomic_rmw("add", self._job, _I64(_OUTPUTS_PER_TASK), "monotonic")
        builder.cbranch(builder.icmp_signed("<", first, self._outputs), run, done)
        builder.position_at_end(run)
        end = self._least(builder.add(first, _I64(_OUTPUTS_PER_TASK)), self._outputs)
        # A task's rows are read as a few separate streams, which memory serves about a tenth faster than one.
        stream = builder.sdiv(builder.add(builder.sub(end, first), _I64(_OUTPUTS - 1)), _I64(_OUTPUTS))
        with (
            self._loop(_I64(0), self._tokens, _TOKENS) as token,
            self._loop(first, builder.add(first, stream), 1) as output,
        ):
            tokens = self._clamped(token, _I64(1), _TOKENS, self._tokens)
            self._block(tokens, self._clamped(output, stream, _OUTPUTS, end))
        builder.branch(take)
        builder.position_at_end(done)
        builder.ret_void()

    def _block(self, tokens: list[Any], outputs: list[Any]) -> None:
        """Multiply some tokens by some rows of the weights, and store the results."""
        builder, itemsize = self._builder, self._dtype.itemsize
        sources = [self._at(self._source, builder.mul(token, self._inputs), 4) for token in tokens]
        rows = [self._at(self._weight, builder.mul(output, self._inputs), itemsize) for output in outputs]
        before = builder.block
        with self._loop(_I64(0), self._inputs, INPUT_MULTIPLE) as start:
            carried = [[builder.phi(self._vector) for _ in rows] for _ in sources]
            sums = [list(row_sums) for row_sums in carried]
            for row in rows:
                self._prefetch(builder.add(self._at(row, start, itemsize), _I64(_PREFETCH_BYTES)))
            for offset in range(0, INPUT_MULTIPLE, self._width):
                index = builder.add(start, _I64(offset))
                weights = [self._floats(self._at(row, index, itemsize)) for row in rows]
                for source, row_sums in zip(sources, sums, strict=True):
                    values = self._load(self._at(source, index, 4), self._vector)
                    for number, weight in enumerate(weights):
                        row_sums[number] = self._call("fmuladd", self._vector, weight, values, row_sums[number])
            for phis, row_sums in zip(carried, sums, strict=True):
                for phi, total in zip(phis, row_sums, strict=True):
                    phi.add_incoming(self._vector(None), before)
                    phi.add_incoming(total, builder.block)
        for token, row_sums in zip(tokens, sums, strict=True):
            for output, total in zip(outputs, row_sums, strict=True):
                address = self._at(self._target, builder.add(builder.mul(token, self._outputs), output), 4)
                result = self._call("vector.reduce.fadd", _F32, _F32(0), total, fastmath=("reassoc",))
                builder.store(result, builder.inttoptr(address, _F32.as_pointer()))

    @contextmanager
    def _loop(self, start: Any, end: Any, step: int) -> Iterator[Any]:
        """Emit a loop that runs at least once, and return its index."""
        builder = self._builder
        before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        index = builder.phi(_I64)
        index.add_incoming(start, before)
        yield index
        following = builder.add(index, _I64(step))
        index.add_incoming(following, builder.block)
        builder.cbranch(builder.icmp_signed("<", following, end), body, after)
        builder.position_at_end(after)

    def _clamped(self, first: Any, step: Any, count: int, end: Any) -> list[Any]:
        """Emit `count` indices from `first` on, `step` apart. Those past the end repeat the last one."""
        last = self._builder.sub(end, _I64(1))
        return [self._least(self._at(first, step, number), last) for number in range(count)]

    def _least(self, one: Any, other: Any) -> Any:
        return self._builder.select(self._builder.icmp_signed("<", one, other), one, other)

    def _floats(self, address: Any) -> Any:
        builder, stored = self._builder, self._load(address, ir.VectorType(STORED[self._dtype], self._width))
        if self._dtype == torch.bfloat16:
            words = ir.VectorType(_I32, self._width)
            return builder.bitcast(builder.shl(builder.zext(stored, words), words([16] * self._width)), self._vector)
        return builder.fpext(stored, self._vector) if self._dtype == torch.float16 else stored

    def _load(self, address: Any, value_type: Any) -> Any:
        return self._builder.load(self._builder.inttoptr(address, value_type.as_pointer()), align=1)

    def _at(self, base: Any, index: Any, size: int) -> Any:
        return self._builder.add(base, self._builder.mul(index, _I64(size)))

    def _prefetch(self, address: Any) -> None:
        pointer = self._builder.inttoptr(address, ir.IntType(8).as_pointer())
        self._call("prefetch", ir.VoidType(), pointer, _I32(0), _I32(3), _I32(1), suffix="p0")

    def _call(self, name: str, result: Any, *operands: Any, suffix: str = "", **options: Any) -> Any:
        module, name = self._builder.module, f"llvm.{name}.{suffix or f'v{self._width}f32'}"
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        return self._builder.call(module.globals.get(name) or ir.Function(module, signature, name), operands, **options)
