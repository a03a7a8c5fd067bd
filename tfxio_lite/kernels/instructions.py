"""The LLVM code of `machine`'s operations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

if TYPE_CHECKING:
    from numba.core.base import BaseContext
    from numba.core.typing import Signature

_I1, _I8, _I32, _I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
_BYTES = types.Array(types.uint8, 1, "C")


class _Call:
    """One use of an operation, whose integer arguments have all become int64."""

    def __init__(
        self,
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
        checked: bool,
    ) -> None:
        self.context, self.builder, self.arguments = context, builder, arguments
        self._types, self._checked = signature.args, checked

    def pointer(self, position: int, size: ir.Value, element: ir.Type) -> ir.Value:
        """The address of `size` bytes, from the array at `position` and the place after it."""
        builder, place = self.builder, self.arguments[position + 1]
        array = self.context.make_array(self._types[position])(
            self.context, builder, self.arguments[position]
        )
        if self._checked:
            total = builder.mul(array.nitems, array.itemsize)
            outside = builder.or_(
                builder.icmp_unsigned(">", place, total),
                builder.icmp_unsigned(">", size, builder.sub(total, place)),
            )
            with builder.if_then(outside, likely=False):
                self.context.call_conv.return_user_exc(builder, IndexError, ("out of bounds",))
        start = builder.bitcast(array.data, _I8.as_pointer())
        return builder.bitcast(builder.gep(start, [place], inbounds=True), element.as_pointer())

    def load(self, word: ir.IntType) -> ir.Value:
        value = self.builder.load(self.pointer(0, _I64(word.width // 8), word), align=1)
        return self.builder.zext(value, _I64)

    def store(self, word: ir.IntType) -> None:
        value = self.builder.trunc(self.arguments[2], word)
        self.builder.store(value, self.pointer(0, _I64(word.width // 8), word), align=1)

    def copy(self) -> None:
        size = self.arguments[4]
        target, source = self.pointer(0, size, _I8), self.pointer(2, size, _I8)
        cgutils.raw_memmove(self.builder, target, source, size, 1)

    def read_at(self) -> ir.Value:
        descriptor, _, _, size, position = self.arguments
        signature = ir.FunctionType(_I64, [_I32, _I8.as_pointer(), _I64, _I64])
        function = cgutils.get_or_insert_function(self.builder.module, signature, "pread")
        given = [self.builder.trunc(descriptor, _I32), self.pointer(1, size, _I8), size, position]
        return self.builder.call(function, given)

    def high_bits(self) -> ir.Value:
        vector = ir.VectorType(_I8, 64)
        octets = self.builder.load(self.pointer(0, _I64(64), vector), align=1)
        return self.builder.bitcast(self.builder.icmp_signed("<", octets, vector(None)), _I64)

    def memory(self) -> ir.Value:
        address, size = self.arguments
        array = self.context.make_array(_BYTES)(self.context, self.builder)
        data = self.builder.inttoptr(address, _I8.as_pointer())
        self.context.populate_array(
            array, data=data, shape=[size], strides=[_I64(1)], itemsize=_I64(1), meminfo=None
        )
        return array._getvalue()

    def prefetch(self) -> None:
        address = self.builder.inttoptr(self.arguments[0], _I8.as_pointer())
        signature = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(
            self.builder.module, signature, "llvm.prefetch.p0"
        )
        self.builder.call(function, [address, _I32(0), _I32(3), _I32(1)])  # Data, to read and keep.

    def has_crc32c(self) -> bool:
        try:
            _triple, _processor, features = self.context.codegen().magic_tuple()
        except (AttributeError, ValueError):  # The name is private. A table gives the same sums.
            return False
        return "+crc32" in features.split(",")

    def crc32c(self) -> ir.Value:
        if not self.has_crc32c():
            return _I64(0)
        signature, name = ir.FunctionType(_I64, [_I64, _I64]), "llvm.x86.sse42.crc32.64.64"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, self.arguments)


# Each operation's arguments (an array to read, one to write, or an integer), result and code.
_OPERATIONS: dict[str, tuple[str, types.Type, Callable[[_Call], ir.Value | None]]] = {
    "load_u8": ("ri", types.int64, lambda call: call.load(_I8)),
    "load_u32": ("ri", types.int64, lambda call: call.load(_I32)),
    "load_i64": ("ri", types.int64, lambda call: call.load(_I64)),
    "store_u32": ("wii", types.none, lambda call: call.store(_I32)),
    "store_i64": ("wii", types.none, lambda call: call.store(_I64)),
    "copy_bytes": ("wirii", types.none, _Call.copy),
    "read_at": ("iwiii", types.int64, _Call.read_at),
    "trailing_zeros": ("i", types.int64, lambda call: call.builder.cttz(call.arguments[0], _I1(0))),
    "count_ones": ("i", types.int64, lambda call: call.builder.ctpop(call.arguments[0])),
    "high_bits": ("ri", types.int64, _Call.high_bits),
    "memory_at": ("ii", _BYTES, _Call.memory),
    "prefetch": ("i", types.none, _Call.prefetch),
    "has_crc32c": ("", types.int64, lambda call: _I64(int(call.has_crc32c()))),
    "crc32c_word": ("ii", types.int64, _Call.crc32c),
}


def _fits(kind: str, given: types.Type) -> bool:
    if kind == "i":
        return isinstance(given, types.Integer)
    return isinstance(given, types.Array) and given.layout == "C" and (kind == "r" or given.mutable)


def instruction(name: str, checked: bool) -> object:
    """What compiled code calls in place of the operation `name`."""
    kinds, result, generate = _OPERATIONS[name]

    def code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, packed: list[ir.Value]
    ) -> ir.Value:
        given = signature.args[0]
        wanted = [types.int64 if kind == "i" else t for kind, t in zip(kinds, given, strict=True)]
        values = cgutils.unpack_tuple(builder, packed[0])
        arguments = [
            context.cast(builder, *each) for each in zip(values, given, wanted, strict=True)
        ]
        value = generate(_Call(context, builder, result(*wanted), arguments, checked))
        return context.get_dummy_value() if value is None else value

    def typed(_context: object, *given: types.Type) -> tuple[Signature, object] | None:
        if len(given) != len(kinds) or not all(map(_fits, kinds, given)):
            return None
        return result(types.StarArgTuple.from_types(given)), code

    typed.__name__ = name
    return intrinsic(typed)
