"""A register tile for products of unsigned and signed bytes, as Numba intrinsics for AVX2.

A step multiplies 4x4 unsigned bytes by 4x16 signed bytes, at four times the rate of float32.
Each of the 4x16 results is held as two int16 partial sums, which wrap on overflow.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

TILE_ROWS = 4
TILE_COLUMNS = 16
STEP_DEPTH = 4  # products per result and step
STEP_BYTES = TILE_COLUMNS * STEP_DEPTH

_I8, _I16, _I32 = (ir.IntType(width) for width in (8, 16, 32))
_BYTES, _SHORTS, _INTS = ir.VectorType(_I8, 32), ir.VectorType(_I16, 16), ir.VectorType(_I32, 8)
_REGISTERS = ir.ArrayType(_SHORTS, 2 * TILE_ROWS)


class _TileType(types.Type):
    pass


@register_model(_TileType)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _REGISTERS)


_TILE = _TileType("Tile")


def _get_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _load_value(builder: Any, address: Any, value_type: Any) -> Any:
    return builder.load(builder.bitcast(address, value_type.as_pointer()), align=1)


def _call_avx2(builder: Any, name: str, result_type: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(result_type, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.avx2.{name}")
    return builder.call(function, operands)


@intrinsic
def create_tile(_: Any) -> Any:
    return _TILE(), lambda *_: _REGISTERS(None)


@intrinsic
def accumulate_step(
    _: Any, tile: Any, unsigned: Any, index: Any, row_stride: Any, signed: Any, signed_index: Any
) -> Any:
    """Add one step. Indices are flat; `signed` holds each column's 4 bytes consecutively."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        registers, left, index, row_stride, right, right_index = arguments
        left = _get_address(context, builder, unsigned, left, index)
        right = _get_address(context, builder, signed, right, right_index)
        halves = [_load_value(builder, builder.gep(right, [_I32(i)]), _BYTES) for i in (0, 32)]
        for row in range(TILE_ROWS):
            word = builder.insert_element(_INTS(None), _load_value(builder, left, _I32), _I32(0))
            broadcast = builder.bitcast(builder.shuffle_vector(word, word, _INTS(None)), _BYTES)
            for register, half in enumerate(halves, 2 * row):
                products = _call_avx2(builder, "pmadd.ub.sw", _SHORTS, broadcast, half)
                total = builder.add(builder.extract_value(registers, register), products)
                registers = builder.insert_value(registers, total, register)
            left = builder.gep(left, [row_stride])
        return registers

    return _TILE(tile, unsigned, types.intp, types.intp, signed, types.intp), generate_code


@intrinsic
def add_tile(_: Any, tile: Any, output: Any, index: Any, row_stride: Any) -> Any:
    """Add the tile's results to the int32 array `output`, from the flat `index`."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        registers, array, index, row_stride = arguments
        row_address = _get_address(context, builder, output, array, index)
        for register in range(2 * TILE_ROWS):
            address = builder.gep(row_address, [_I32(8 * (register % 2))])
            pairs = builder.extract_value(registers, register)
            results = _call_avx2(builder, "pmadd.wd", _INTS, pairs, _SHORTS([1] * 16))
            total = builder.add(_load_value(builder, address, _INTS), results)
            builder.store(total, builder.bitcast(address, _INTS.as_pointer()), align=1)
            if register % 2:
                row_address = builder.gep(row_address, [row_stride])

    return types.void(tile, output, types.intp, types.intp), generate_code
