"""The innermost loop: one tile of weights times a few rows, as LLVM IR that compiles for any processor."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from steertui.model.backends.fused.intrinsics import F32, I8, I16, I32, I64, call, instruction
from steertui.model.backends.fused.matrix import BFLOAT16, FLOAT16, FLOAT32, GROUP, INT4, INT8, KINDS, TILE

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
_WIDE = "+avx512f" in _FEATURES
# The rows × span sums are as many as stay in registers.
MOST_ROWS, _SPAN = (8, TILE) if _WIDE else (4, TILE // 2)
_VNNI = ("+avx512vnni" if _WIDE else "+avxvnni") in _FEATURES
BYTE_DOTS = "vnni" if _VNNI else "avx2" if "+avx2" in _FEATURES and not _WIDE else ""
"""The instructions that multiply bytes here, if any do. Quantized weights then take their inputs in 8 bits."""
BYTEWISE = 2
"""This is added to the kind of a quantized matrix that is laid out for those instructions."""
ROUNDED_BYTES = GROUP + 12
"""The bytes of a group of such inputs, which is followed by two floats and two 16-bit integers."""

_FLOATS, _INTEGERS = ir.VectorType(F32, _SPAN), ir.VectorType(I32, _SPAN)
_STORED = {FLOAT32: (F32, 4), BFLOAT16: (I16, 2), FLOAT16: (ir.HalfType(), 2), INT8: (I8, 1), INT4: (I8, 1)}


def byte_dots(quantized: bool, round_inputs: bool) -> tuple[str, int]:
    """Name the arithmetic for the log, and return the `side` that it needs of a `Matrix`."""
    if BYTE_DOTS and round_inputs and (quantized or _VNNI):
        return f"fused {BYTE_DOTS}", 4
    return "fused", 1


@instruction(types.none, types.UniTuple(types.int64, 11))
def multiply(builder: Any, operands: Any) -> Any:
    """The operands are (kind, rows, values, ranges, upcoming, depth, source, its stride, target, its stride, add).

    Addresses and strides are in bytes. `upcoming` is fetched into the processor's cache at the pace at which `values`
    is read. Rows come in 1, 4 or MOST_ROWS, so a few past the last may be read and written.
    """
    kind, rows, *rest = (builder.extract_value(operands, index) for index in range(11))
    builder.function.attributes.add("noinline")
    variants = [(candidate, False) for candidate in KINDS] + ([(INT8, True), (INT4, True)] if BYTE_DOTS else [])
    above = 0
    for count in sorted({1, 4, MOST_ROWS}):
        fits = builder.and_(builder.icmp_signed(">", rows, I64(above)), builder.icmp_signed("<=", rows, I64(count)))
        for candidate, bytewise in variants:
            is_kind = builder.icmp_signed("==", kind, I64(candidate + BYTEWISE if bytewise else candidate))
            with builder.if_then(builder.and_(fits, is_kind)):
                _Tile(builder, candidate, bytewise, count).emit(*rest)
        above = count
    return cgutils.get_null_value(I8.as_pointer())


class _Tile:
    """Emits the loop. Each output is one chain of multiply-adds in input order, however many rows there are."""

    def __init__(self, builder: Any, kind: int, bytewise: bool, rows: int) -> None:
        self._builder, self._kind, self._bytewise, self._rows = builder, kind, bytewise, rows
        self._itemsize = _STORED[kind][1]
        self._block = GROUP if kind >= INT8 else TILE
        self._lines = GROUP // 2 if kind == INT4 else self._block
        self._sums = {
            column: [cgutils.alloca_once_value(builder, _FLOATS(None)) for _ in range(rows)]
            for column in range(0, TILE, _SPAN)
        }

    def emit(self, values: Any, ranges: Any, upcoming: Any, depth: Any, source: Any, stride: Any, *output: Any) -> None:
        builder, bytewise = self._builder, self._bytewise
        accumulate = self._in_bytes if bytewise else self._in_floats
        with cgutils.for_range(builder, builder.sdiv(depth, I64(self._block))) as block:
            start = self._at(source, block.index, ROUNDED_BYTES if bytewise else 4 * self._block)
            inputs = [self._at(start, stride, row) for row in range(self._rows)]
            weights = self._at(values, block.index, self._lines * TILE * self._itemsize)
            ahead = self._at(upcoming, block.index, self._lines * TILE * self._itemsize)
            if self._kind >= INT8:
                self._prefetch(self._at(ranges, builder.add(block.index, I64(8)), 4 * TILE), 4 * TILE)
            for column in self._sums:
                scaling = self._scaling(self._at(ranges, block.index, 4 * TILE), column) if self._kind >= INT8 else ()
                accumulate(weights, ahead, scaling, inputs, column)
        self._finish(*output)

    def _in_floats(self, weights: Any, ahead: Any, scaling: tuple[Any, ...], inputs: list[Any], column: int) -> None:
        builder, line = self._builder, TILE * self._itemsize
        with cgutils.for_range(builder, I64(self._lines // 2)) as pair:
            self._prefetch(self._at(ahead, pair.index, 2 * line), 2 * line if column == 0 else 0)
            for number in (self._at(I64(offset), pair.index, 2) for offset in range(2)):
                address = self._at(self._at(weights, number, line), I64(column), self._itemsize)
                if scaling:
                    levels = self._halves(builder.zext(self._load(address, ir.VectorType(I8, _SPAN)), _INTEGERS), 15)
                    parts = [self._fma(builder.sitofp(level, _FLOATS), *scaling) for level in levels]
                else:
                    parts = [self._load_floats(address, self._kind)]
                for half, part in enumerate(parts):
                    for source, total in zip(inputs, self._sums[column], strict=True):
                        value = self._broadcast(self._at(source, self._at(number, I64(half), self._lines), 4), _FLOATS)
                        builder.store(self._fma(part, value, builder.load(total)), total)

    def _in_bytes(self, weights: Any, ahead: Any, scaling: tuple[Any, ...], inputs: list[Any], column: int) -> None:
        """A weight is level × step + lowest, and an input is level × scale. The levels' products sum exactly."""
        builder = self._builder
        dots = (self._vnni_dots if _VNNI else self._avx2_dots)(weights, ahead, inputs, column)
        step, lowest = scaling
        if not _VNNI:
            lowest = self._fma(step, _FLOATS([8 if self._kind == INT4 else 8 * 16 + 8] * _SPAN), lowest)
        for source, sums, total in zip(inputs, dots, self._sums[column], strict=True):
            scale = self._broadcast(self._at(source, I64(GROUP), 1), _FLOATS)
            input_sum = self._broadcast(self._at(source, I64(GROUP + 4), 1), _FLOATS)
            dot = builder.sitofp(builder.shuffle_vector(*sums, _INTEGERS(list(range(_SPAN)))), _FLOATS)
            result = self._fma(builder.fmul(dot, step), scale, self._fma(lowest, input_sum, builder.load(total)))
            builder.store(result, total)

    def _vnni_dots(self, weights: Any, ahead: Any, inputs: list[Any], column: int) -> list[list[Any]]:
        """Sum a group's products for each row, in two registers of 32-bit integers."""
        register = ir.VectorType(I32, _SPAN // 2)
        dots = [[register(None)] * 2 for _ in inputs]
        for word in range(self._lines // 4):
            self._prefetch(self._at(ahead, I64(word), 4 * TILE), 4 * TILE if column == 0 else 0)
            addresses = [self._at(weights, I64(word * TILE + column + side * _SPAN // 2), 4) for side in range(2)]
            sides = [self._halves(self._load(address, register), 0x0F0F0F0F) for address in addresses]
            for half, both in enumerate(zip(*sides, strict=True)):
                for source, sums in zip(inputs, dots, strict=True):
                    four = self._broadcast(self._at(source, I64(4 * word + half * self._lines), 1), register)
                    sums[:] = (self._dot(total, levels, four) for total, levels in zip(sums, both, strict=True))
        return dots

    def _avx2_dots(self, weights: Any, ahead: Any, inputs: list[Any], column: int) -> list[list[Any]]:
        """Compute the same sums without VNNI, but with each level counted from the middle of its range.

        AVX2 adds products of bytes in 16 bits, which two whole bytes could overflow. So int8 is summed four bits at a
        time. Counted from 8, the 32 products that share a sum just fit. The sums start at -8 times their inputs and
        may wrap around on the way.
        """
        builder, words, shorts = self._builder, ir.VectorType(I32, 8), ir.VectorType(I16, 16)
        int4 = self._kind == INT4
        dots = [[words(None)] * 2 for _ in inputs]
        # Each row keeps two sums in registers: one for each side in int4, and one for each half of a byte in int8.
        for sides in [(0, 1)] if int4 else [(0,), (1,)]:
            starts = [self._broadcast(self._at(source, I64(GROUP + 8), 1), words) for source in inputs]
            sums = [[builder.bitcast(start, shorts)] * 2 for start in starts]
            for word in range(self._lines // 4):
                if int4 or word % 2 == 0:  # The cache lines are asked for in their order, and at an even pace.
                    line = column // 2 + word if int4 else column + 8 * sides[0] + word // 2
                    self._prefetch(self._at(ahead, I64(line), 64), 64)
                addresses = [self._at(weights, I64(word * TILE + column + 8 * side), 4) for side in sides]
                nibbles = [self._nibbles(self._load(address, words), 0x0F0F0F0F) for address in addresses]
                for half, pair in enumerate(zip(*nibbles, strict=True) if int4 else nibbles):
                    for source, row_sums in zip(inputs, sums, strict=True):
                        four = self._broadcast(self._at(source, I64(4 * word + half * self._lines), 1), words)
                        row_sums[:] = map(self._add_products, row_sums, pair, (four, four))
            for row_dots, row_sums in zip(dots, sums, strict=True):
                for side, total, factor in zip(sides * 2, row_sums, (1, 1 if int4 else 16), strict=False):
                    widened = call(builder, "llvm.x86.avx2.pmadd.wd", words, total, shorts([factor] * 16))
                    row_dots[side] = builder.add(row_dots[side], widened)
        return dots

    def _add_products(self, total: Any, unsigned: Any, signed: Any) -> Any:
        builder = self._builder
        operands = (builder.bitcast(vector, ir.VectorType(I8, 32)) for vector in (unsigned, signed))
        total = builder.add(total, call(builder, "llvm.x86.avx2.pmadd.ub.sw", total.type, *operands))
        # This empty instruction keeps LLVM from reordering the sum, which would spill its terms out of the registers.
        return builder.asm(ir.FunctionType(total.type, [total.type]), "", "=x,0", [total], side_effect=True)

    def _finish(self, target: Any, stride: Any, add: Any) -> None:
        builder = self._builder
        for column, totals in self._sums.items():
            for row, total in enumerate(totals):
                address, result = self._at(self._at(target, stride, row), I64(column), 4), builder.load(total)
                added = builder.fadd(self._load(address, _FLOATS), result)
                result = builder.select(builder.icmp_signed("!=", add, I64(0)), added, result)
                builder.store(result, builder.inttoptr(address, _FLOATS.as_pointer()), align=4)

    def _halves(self, packed: Any, mask: int) -> list[Any]:
        return self._nibbles(packed, mask) if self._kind == INT4 else [packed]

    def _nibbles(self, packed: Any, mask: int) -> list[Any]:
        four, low = (packed.type([number] * packed.type.count) for number in (4, mask))
        return [self._builder.and_(half, low) for half in (packed, self._builder.lshr(packed, four))]

    def _scaling(self, address: Any, column: int) -> tuple[Any, ...]:
        return tuple(self._load_floats(self._at(address, I64(column + part), 2), BFLOAT16) for part in (0, TILE))

    def _load_floats(self, address: Any, kind: int) -> Any:
        builder, stored = self._builder, self._load(address, ir.VectorType(_STORED[kind][0], _SPAN))
        if kind == BFLOAT16:
            return builder.bitcast(builder.shl(builder.zext(stored, _INTEGERS), _INTEGERS([16] * _SPAN)), _FLOATS)
        return builder.fpext(stored, _FLOATS) if kind == FLOAT16 else stored

    def _broadcast(self, address: Any, vector: Any) -> Any:
        first = self._builder.insert_element(vector(ir.Undefined), self._load(address, vector.element), I32(0))
        return self._builder.shuffle_vector(first, first, ir.VectorType(I32, vector.count)(None))

    def _load(self, address: Any, value_type: Any) -> Any:
        return self._builder.load(self._builder.inttoptr(address, value_type.as_pointer()), align=1)

    def _at(self, base: Any, index: Any, size: int) -> Any:
        return self._builder.add(base, self._builder.mul(index, I64(size)))

    def _fma(self, *operands: Any) -> Any:
        return call(self._builder, f"llvm.fmuladd.v{_SPAN}f32", _FLOATS, *operands)

    def _dot(self, total: Any, unsigned: Any, signed: Any) -> Any:
        return call(self._builder, f"llvm.x86.avx512.vpdpbusd.{16 * _SPAN}", total.type, total, unsigned, signed)

    def _prefetch(self, address: Any, length: int) -> None:
        for offset in range(0, length, 64):
            pointer = self._builder.inttoptr(self._at(address, I64(offset), 1), I8.as_pointer())
            call(self._builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))
