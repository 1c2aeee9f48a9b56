"""RoPE tables at 50 digits, and the rotation, as docs/rope.md defines them."""
from typing import Any, List, Mapping, Sequence, Tuple

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 50
Keys = Mapping[str, Any]


def clamp(t: Any) -> Any:
    return min(max(t, 0), 1)


def yarn_shares(keys: Keys, base: Any, d: int) -> List[Any]:
    """How much of each column is slowed down."""
    low, high = (d * mp.log(keys["original_max_position_embeddings"] / (2 * mp.pi * turns))
                 / (2 * mp.log(base))
                 for turns in (keys.get("beta_fast", 32), keys.get("beta_slow", 1)))
    if keys.get("truncate", True):
        low, high = mp.floor(low), mp.ceil(high)
    low, high = mp.mpf(max(low, 0)), mp.mpf(min(high, d - 1))
    return [clamp((i - low) / (high - low or 0.001)) for i in range(d // 2)]


def llama3_share(keys: Keys, frequency: Any) -> Any:
    turns = keys["original_max_position_embeddings"] * frequency / (2 * mp.pi)
    low, high = keys["low_freq_factor"], keys["high_freq_factor"]
    return int(turns < low) if low == high else clamp((high - turns) / (high - low))


def frequencies(keys: Keys, d: int, length: int) -> Tuple[List[Any], Any]:
    """Radians a position for each column, and the attention factor."""
    kind, base = keys.get("type", "default"), mp.mpf(keys.get("base", 10000))
    factor, attention = mp.mpf(keys.get("factor", 1)), mp.mpf(1)
    if kind == "dynamic":
        longest = keys["max_position_embeddings"]
        base *= (factor * max(length, longest) / longest - (factor - 1))**(mp.mpf(d) / (d - 2))
    plain = [base**(mp.mpf(-2 * i) / d) for i in range(d // 2)]
    shares = [int(kind in ("linear", "proportional"))] * len(plain)
    if kind == "yarn":
        shares, attention = yarn_shares(keys, base, d), 1 + mp.log(factor) / 10
    elif kind == "llama3":
        shares = [llama3_share(keys, w) for w in plain]
    elif kind == "proportional":
        plain = [w * (i < int(keys["partial_rotary_factor"] * d / 2)) for i, w in enumerate(plain)]
    elif kind == "longrope":
        original = keys["original_max_position_embeddings"]
        divisors = keys["long_factor" if length > original else "short_factor"]
        plain = [w / divisor for w, divisor in zip(plain, divisors)]
        attention = mp.sqrt(1 + mp.log(factor) / mp.log(original))
    return [w * (1 - t + t / factor) for w, t in zip(plain, shares)], attention


def table(keys: Keys, d: int, length: int,
          positions: Sequence[int]) -> Tuple[np.ndarray, np.ndarray, float]:
    """cos and sin, each [positions, d/2] and rounded once to float64, and the attention factor."""
    columns, attention = frequencies(keys, d, length)
    cos, sin = (np.array([[float(attention * wave(int(p) * f)) for f in columns]
                          for p in positions]) for wave in (mp.cos, mp.sin))
    return cos, sin, float(attention)


def rotate(x: np.ndarray, cos: np.ndarray, sin: np.ndarray, pairing: str, axis: int) -> np.ndarray:
    """Row s of the tables turns position s along `axis`. Each step rounds to x's type."""
    shape = [1] * x.ndim
    shape[axis], shape[-1] = cos.shape
    cos, sin, h = cos.astype(x.dtype).reshape(shape), sin.astype(x.dtype).reshape(shape), shape[-1]
    p, q = (np.s_[..., :h], np.s_[..., h:2 * h]) if pairing == "half" else (
        np.s_[..., 0:2 * h:2], np.s_[..., 1:2 * h:2])
    y = x.copy()
    y[p], y[q] = x[p] * cos - x[q] * sin, x[q] * cos + x[p] * sin
    return y
