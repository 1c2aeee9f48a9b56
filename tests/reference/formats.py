"""The narrow float and block formats, by tables of their values instead of bit tricks."""
import functools
from typing import Tuple

import numpy as np

# name: exponent bits, mantissa bits, bias, largest value
FLOATS = {
    "f16": (5, 10, 15, 65504.0),
    "bf16": (8, 7, 127, float.fromhex("0x1.fep127")),
    "e5m2": (5, 2, 15, 57344.0),
    "e4m3fn": (4, 3, 7, 448.0),
    "e4m3fnuz": (4, 3, 8, 240.0),
    "e5m2fnuz": (5, 2, 16, 57344.0),
    "e2m3": (2, 3, 1, 7.5),
    "e3m2": (3, 2, 3, 28.0),
    "e2m1": (2, 1, 1, 6.0),
}
MX = {"mxfp8": "e4m3fn", "mxfp8-e5m2": "e5m2", "mxfp6": "e2m3", "mxfp6-e3m2": "e3m2",
      "mxfp4": "e2m1"}
PACKED = ("e2m1", "int4", "uint4")


@functools.lru_cache(maxsize=None)
def table(dtype: str) -> np.ndarray:
    """The value of every code."""
    if dtype == "e8m0":
        return np.append(2.0 ** np.arange(-127, 128), np.nan)
    if dtype in ("int4", "uint4"):
        return np.r_[0:8, -8:0] * 1.0 if dtype == "int4" else np.arange(16.0)
    exponent_bits, mantissa_bits, bias, largest = FLOATS[dtype]
    exponent, mantissa = np.divmod(np.arange(1 << exponent_bits + mantissa_bits),
                                   1 << mantissa_bits)
    values = (mantissa / 2**mantissa_bits + (exponent > 0)) * 2.0**(np.maximum(exponent, 1) - bias)
    beyond = np.flatnonzero(values > largest)
    values[beyond] = np.nan
    if dtype in ("f16", "bf16", "e5m2"):
        values[beyond[0]] = np.inf
    values = np.concatenate([values, -values])
    if dtype.endswith("fnuz"):
        values[0x80] = np.nan
    return values


def unpack(packed: np.ndarray) -> np.ndarray:
    """Two codes from each byte, the low nibble first."""
    return np.stack([packed & 15, packed >> 4], axis=-1).reshape(*packed.shape[:-1], -1)


def decode(stored: np.ndarray, dtype: str) -> np.ndarray:
    """The numbers that stored items stand for: float64, or an integer type's own."""
    if dtype in ("f32", "f64"):
        return stored.view(f"f{stored.itemsize}").astype(np.float64)
    if dtype in FLOATS or dtype in PACKED or dtype == "e8m0":
        return table(dtype)[unpack(stored) if dtype in PACKED else stored]
    return stored.view(f"i{stored.itemsize}") if dtype[0] == "i" else stored


def finite_values(dtype: str) -> np.ndarray:
    """All of them, ascending."""
    return np.unique(table(dtype)[np.isfinite(table(dtype))])


def nearest(x: np.ndarray, dtype: str, saturate: bool = True) -> np.ndarray:
    """Finite values rounded to nearest, ties to even. f32 and f64 never saturate."""
    if dtype in ("f32", "f64"):
        return x.astype(f"float{dtype[1:]}").astype(np.float64)
    _, mantissa_bits, bias, largest = FLOATS[dtype]
    x = x.astype(np.float64)
    step = 2.0**(np.maximum(np.frexp(x)[1] - 1, 1 - bias) - mantissa_bits)
    beyond = np.inf if np.isinf(table(dtype)).any() else np.nan
    if saturate or np.isfinite(table(dtype)).all():
        beyond = largest
    rounded = np.rint(x / step) * step
    rounded = np.where(np.abs(rounded) > largest, np.copysign(beyond, x), rounded)
    return rounded + 0.0 if dtype.endswith("fnuz") else rounded


def mx_blocks(x: np.ndarray, element: str, rule: str) -> Tuple[np.ndarray, np.ndarray]:
    """The elements' values and the scales, for blocks of 32 along the last axis."""
    blocks = x.reshape(*x.shape[:-1], -1, 32)
    peak, largest = np.abs(blocks).max(axis=-1), FLOATS[element][3]
    if rule == "floor":
        power = np.frexp(peak)[1] - np.frexp(largest)[1]
    else:
        fraction, power = np.frexp(peak.astype(np.float32) * np.float32(1 / largest))
        power = power - (fraction == 0.5)
    scales = 2.0**np.where(peak == 0, -127, np.clip(power, -127, 127))
    return nearest(blocks / scales[..., None], element).reshape(x.shape), scales


def nvfp4_blocks(x: np.ndarray, tensor_scale: float) -> Tuple[np.ndarray, np.ndarray]:
    """The same for blocks of 16, with every step in float32."""
    blocks = x.astype(np.float32).reshape(*x.shape[:-1], -1, 16)
    whole = np.float32(tensor_scale)
    wanted = np.abs(blocks).max(axis=-1) / np.float32(6) / whole
    scales = nearest(np.clip(wanted, 2.0**-6, 448), "e4m3fn")
    factors = np.float32(1) / whole / scales.astype(np.float32)
    return nearest(blocks * factors[..., None], "e2m1").reshape(x.shape), scales
