"""The dtype of returned margins: float64, unless the caller asks for another that is exact.

float64 holds every margin up to 1e15 exactly, and its powers do not wrap around as int64's do.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.numeric.conversion import convert_to_float_bits
from cwfast._support import blocks

_FLOAT64 = np.dtype(np.float64)


def check_margin_dtype(dtype: DTypeLike | None, observed: ArrayLike) -> np.dtype[Any]:
    """Return ``dtype``, or float64 for None, if it holds every margin of ``observed`` votes."""
    if dtype is None:
        return _FLOAT64
    try:
        checked: np.dtype[Any] = np.dtype(dtype)
    except TypeError:
        raise TypeError(f"dtype must be a NumPy type, got {dtype!r:.80}") from None
    if checked.kind not in "if":
        raise TypeError(f"margins need a dtype that is a signed integer or a float, got {checked}")
    limit = np.iinfo(checked).max if checked.kind == "i" else 2 ** (np.finfo(checked).nmant + 1)
    if (maximum := int(np.asarray(observed).max(initial=0))) > limit:
        raise ValueError(
            f"dtype {checked} holds margins up to {limit:,}, and these reach {maximum:,}"
        )
    return checked


def cast_to_floats_in_place(margins: Ints, workers: int | None) -> Floats:
    """Overwrite contiguous int64 ``margins`` with their float64 values, and return that view."""
    blocks.run(convert_to_float_bits, margins.size, margins.reshape(-1), workers=workers)
    return margins.view(np.float64)


def cast_margins(margins: Ints, dtype: np.dtype[Any], workers: int | None) -> NDArray[Any]:
    """Convert contiguous int64 ``margins``, whose memory the result may reuse, to ``dtype``."""
    if dtype == _FLOAT64:
        return cast_to_floats_in_place(margins, workers)
    return margins.astype(dtype, copy=False)
