"""Margins between int64 and float64, in one vectorised pass. NumPy's casts do not vectorise."""

import numpy as np

from cwfast._kernels.compile import Floats, OutInts, kernel, range_kernel
from cwfast._kernels.numeric.elementary import as_float, as_int, bits_of


@range_kernel(0.3)
def convert_to_float_bits(start: int, stop: int, margins: OutInts) -> None:
    """Overwrite each of ``margins`` with the bits of its float64 value."""
    for i in range(np.uint64(start), np.uint64(stop)):
        margins[i] = bits_of(as_float(margins[i]))


@kernel
def convert_to_integers(values: Floats, minimum: float, maximum: float, out: OutInts) -> bool:
    """Fill ``out``, and tell whether all ``values`` are integers within limits of at most 2^51."""
    invalid_count = 0
    for i in range(len(values)):
        value = values[i]
        out[i] = integer = as_int(value)
        invalid_count += not (
            (as_float(integer) == value) & (minimum <= value) & (value <= maximum)
        )
    return invalid_count == 0
