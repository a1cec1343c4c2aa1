"""What differs between processors: the size of a vector, and instructions that LLVM would miss."""

from llvmlite import ir
from numba.core import cgutils

from toolchain.support.kernels import PROCESSOR
from toolchain.support.lanes import BUILDER, Value, counting, where

FEATURES: str = PROCESSOR[2]

VECTOR_BYTES = 64 if "+avx512bw" in FEATURES else 32
"""Arm has twice AVX2's registers at half the size, so the same blocks suit both."""

_DOT_PRODUCTS = {  # by the bits and the number of the lanes
    (8, 32): ("+avx2", "avx2.pmadd.ub.sw"),
    (16, 16): ("+avx2", "avx2.pmadd.wd"),
    (8, 64): ("+avx512bw", "avx512.pmaddubs.w.512"),
    (16, 32): ("+avx512bw", "avx512.pmaddw.d.512"),
}


def _x86(name: str, bits: int, lanes: int, *operands: Value) -> Value:
    builder, given = BUILDER.get(), [operand.llvm for operand in operands]
    signature = ir.FunctionType(ir.VectorType(ir.IntType(bits), lanes), [operand.type for operand in given])
    return Value(
        builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.{name}"), given)
    )


def dot_pairs(values: Value, weights: Value) -> Value:
    """The dot product of each two neighbouring lanes, in one of twice the width.

    Values of 8 bits must not be negative, and their product with any weight must be below 2**14.
    """
    bits, lanes = 2 * values.bits, values.lanes // 2
    feature, name = _DOT_PRODUCTS[values.bits, values.lanes]
    if feature in FEATURES:
        return _x86(name, bits, lanes, values, weights)
    products = values.to(bits) * weights.to(bits)
    return products.take(range(0, 2 * lanes, 2)) + products.take(range(1, 2 * lanes, 2))


def pick(vector: Value, indices: Value) -> Value:
    """`vector[indices]`, for 8 lanes of 32 bits."""
    if "+avx2" in FEATURES:
        return _x86("avx2.permd", 32, 8, vector, indices)
    picked = vector
    for lane in range(8):
        picked = where(counting(32, 8) == lane, vector.lane(indices.lane(lane)), picked)
    return picked
