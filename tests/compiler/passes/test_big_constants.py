"""Arithmetic on constants that passes 64 bits."""

import pytest

from support import assert_same_as_cpython

pytestmark = pytest.mark.usefixtures("drafts")

LOOP = "x = 1.0\nfor i in range(30):\n    x = x / 2 + ({})\nx"


@pytest.mark.parametrize("constant", ["1.989 * 10**30", "-2 * 10**30 / 7", "1 / 10**300", "(1 << 70) % 9"])
def test_it_is_folded(constant):
    assert_same_as_cpython(LOOP.format(constant), fully_native=True)


@pytest.mark.parametrize("constant", ["1.5 * 10**320", "10**30 // 0", "10**30 & 1.5", "10**30 @ 2"])
def test_what_fails_still_fails(constant):
    assert_same_as_cpython(LOOP.format(f"{constant} if i > 20 else 1"))


def test_an_exponent_whose_modulus_overflows_is_no_error_until_it_is_reached():
    assert_same_as_cpython(LOOP.format("2 ** (1.7e308 + 1.7e308j) if i > 50 else 1"))
