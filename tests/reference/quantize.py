"""Quantisation in blocks of any shape, on whole arrays at once."""
from typing import Optional, Tuple

import numpy as np

from reference import formats

INTEGERS = {"i8": 127, "int4": 7}


def largest_of_blocks(x: np.ndarray, rows: int, columns: int) -> np.ndarray:
    down = np.maximum.reduceat(np.abs(x), np.arange(0, x.shape[-2], rows), axis=-2)
    return np.maximum.reduceat(down, np.arange(0, x.shape[-1], columns), axis=-1)


def spread_out(scales: np.ndarray, rows: int, columns: int, like: np.ndarray) -> np.ndarray:
    """Each element's scale."""
    down = scales.take(np.arange(like.shape[-2]) // rows, axis=-2)
    return down.take(np.arange(like.shape[-1]) // columns, axis=-1)


def quantize(x: np.ndarray, element: str, rows: int, columns: int, scale: str = "f32",
             arithmetic: str = "divide",
             most: Optional[float] = None) -> Tuple[np.ndarray, np.ndarray]:
    """The elements' values and the scales, with every step in float32. No block is all zeros."""
    x = x.astype(np.float32)
    peak = largest_of_blocks(x, rows, columns)
    top = np.float32(most or INTEGERS.get(element) or formats.FLOATS[element][3])
    one = np.float32(1)
    if scale == "e8m0":
        scales = 2.0**np.where(peak == 0, -127, np.frexp(peak)[1] - np.frexp(top)[1])
    elif scale == "e4m3fn":
        scales = formats.nearest(np.clip(peak / top, 2.0**-6, 448), scale)
        arithmetic = "reciprocal"
    else:
        inverse = one / peak * top
        scales = formats.nearest(one / inverse if arithmetic == "inverted" else peak / top, scale)
    each = spread_out(scales.astype(np.float32), rows, columns, x)
    if arithmetic == "inverted":
        scaled = x * spread_out(inverse, rows, columns, x)
    else:
        scaled = x / each if arithmetic == "divide" else x * (one / each)
    if element in INTEGERS:
        return np.clip(np.rint(scaled), -INTEGERS[element] - 1, INTEGERS[element]), scales
    return formats.nearest(scaled, element), scales


def swizzle(scales: np.ndarray) -> np.ndarray:
    """Each matrix padded with zeros, in tiles of 128 x 4 that interleave four bands of 32 rows."""
    *outer, rows, columns = scales.shape
    padded = np.pad(scales, [(0, 0)] * len(outer) + [(0, -rows % 128), (0, -columns % 4)])
    tiles = padded.reshape(-1, 4, 32, padded.shape[-1] // 4, 4)
    return tiles.transpose(0, 3, 2, 1, 4).reshape(padded.shape)
