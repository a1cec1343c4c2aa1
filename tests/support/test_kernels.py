import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolchain.support import reals
from toolchain.support.kernels import kernel, stretches
from toolchain.support.lanes import loop


@kernel
def add_to_rows(table, row):
    for index in loop(0, table.shape[1]):
        target = table[1, index].flat
        for at, lanes in stretches(row.length, 8):
            target[at] = target.load(at, lanes) + row.flat.load(at, lanes)
    return table[1, 0, 0]


@kernel
def calculate(pair, results):
    x, y = pair
    functions = reals.sqrt(x), reals.exp(y), reals.acos(1 / x), reals.atan2(y, x), reals.power(x, y)
    for index, result in enumerate([*functions, 2 - x / y, reals.floor(y), reals.ceil(y), y.whole()]):
        results[index] = result


@given(st.integers(1, 4), st.integers(1, 40))
def test_vectors_and_the_items_left_over_reach_just_the_part_that_is_indexed(rows, length):
    table = np.random.default_rng(length).integers(-99, 99, (3, rows, length), np.int32)
    row, expected = np.arange(length, dtype=np.int32), table.copy()
    expected[1] += row
    assert add_to_rows(table, row) == expected[1, 0, 0]
    np.testing.assert_array_equal(table, expected)


@given(st.floats(1, 9), st.floats(-9, -0.1))
def test_real_numbers_are_pythons(x, y):
    calculate((x, y), results := np.empty(9))
    functions = math.sqrt(x), math.exp(y), math.acos(1 / x), math.atan2(y, x), x**y
    assert results.tolist() == [*functions, 2 - x / y, math.floor(y), math.ceil(y), int(y)]


def test_an_array_with_gaps_is_refused():
    with pytest.raises(TypeError, match="C order"):
        calculate((1.0, 1.0), np.empty(18)[::2])
