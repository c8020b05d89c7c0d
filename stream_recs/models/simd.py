"""Short vectors for kernels: 8 or 16 numbers that the processor treats as one.

Numba vectorises long loops by itself, but not those over an item's factors or a bucket's slots, which are too short.
With these, training takes about a quarter less time. LLVM maps them to whatever instructions the processor has.

`load_16(array, start)` gives a vector and `store(array, start, vector)` writes one back. The array must be contiguous,
with one axis. Vectors of floats can be added and multiplied, with each other or with a number.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FAST = ("contract", "reassoc")


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, length: int) -> None:
        self.dtype, self.length = dtype, length
        super().__init__(f"Vector({dtype}, {length})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.length))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, vector: Vector) -> Any:
    """To the vector at `array[start]`, where those are the first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    start = context.cast(builder, arguments[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(vector.length - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start]), context.get_value_type(vector).as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, its_type: Any, vector: Vector) -> Any:
    """A vector as it is, or a number repeated."""
    if its_type == vector:
        return value
    empty = context.get_value_type(vector)(None)
    first = builder.insert_element(empty, context.cast(builder, value, its_type, vector.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), vector.length)(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments, fastmath=_FAST)


def _loader(length: int) -> Any:
    def load(_: Any, array: Any, start: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_pointer(context, builder, signature, arguments, signature.return_type), align=4)

        return (Vector(array.dtype, length)(array, start), generate) if array.layout == "C" else None

    return intrinsic(load)


def _store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments, vector), align=4)

    return (types.void(array, start, vector), generate) if (array.layout, array.dtype) == ("C", vector.dtype) else None


def _total(_: Any, vector: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{vector.length}f32"
        return _call(builder, name, ir.FloatType(), ir.FloatType()(-0.0), arguments[0])

    return types.float32(vector), generate


def _least(_: Any, vector: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fmin.v{vector.length}f32"
        least = _call(builder, name, ir.FloatType(), arguments[0])
        least.fastmath.add("nnan")
        return least

    return types.float32(vector), generate


def _find(_: Any, vector: Any, number: Any) -> Any:
    """The first place at which the vector holds the number, or else the vector's length."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        compare = builder.fcmp_ordered if vector.dtype == types.float32 else builder.icmp_signed
        equal = compare("==", arguments[0], _as_vector(context, builder, arguments[1], number, vector))
        bits = builder.bitcast(equal, ir.IntType(vector.length))
        return builder.zext(builder.cttz(bits, cgutils.false_bit), cgutils.intp_t)

    return types.intp(vector, number), generate


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Begin to load `array[index]` into the processor's cache, without waiting for it."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        own = context.make_array(array)(context, builder, arguments[0])
        offset = builder.mul(
            context.cast(builder, arguments[1], index, types.intp), builder.extract_value(own.strides, 0)
        )
        address = builder.gep(builder.bitcast(own.data, cgutils.voidptr_t), [offset])
        to_read, into_second_cache, as_data = map(cgutils.int32_t, (0, 2, 1))
        prefetch = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, prefetch, "llvm.prefetch.p0")
        builder.call(function, [address, to_read, into_second_cache, as_data])

    return types.void(array, index), generate


def _lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest bit that is set in a 64-bit word."""
    return types.int64(word), lambda _context, builder, _, arguments: builder.cttz(arguments[0], cgutils.false_bit)


def _define_operator(function: Any, instruction: str) -> None:
    @type_callable(function)  # type: ignore[untyped-decorator]
    def result_type(_: Any) -> Any:
        return lambda a, b: next((each for each in (a, b) if isinstance(each, Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = zip(arguments, signature.args, strict=True)
        a, b = (_as_vector(context, builder, value, its_type, signature.return_type) for value, its_type in operands)
        return getattr(builder, instruction)(a, b, flags=_FAST)

    for operand_types in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operand_types)(generate)


load_8, load_16 = _loader(8), _loader(16)
store, total, least, find = map(intrinsic, (_store, _total, _least, _find))
prefetch, lowest_bit = intrinsic(_prefetch), intrinsic(_lowest_bit)
_define_operator(operator.add, "fadd")
_define_operator(operator.mul, "fmul")
