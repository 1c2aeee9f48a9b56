"""Composable Kernel's and rocRAND's generators, one value at a time, at any index."""
import functools
import math
from fractions import Fraction
from typing import Callable, List, Tuple

import numpy as np

WORD = 2**32 - 1
M1, M2 = 4294967087, 4294944443
HOST_ENGINES = 131072
TWO_PI_F32 = float(np.float32(2 * math.pi))
State = List[int]


def f32(x: float) -> float:
    return float(np.float32(x))


def fma_f32(a: float, b: float, c: float) -> float:
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    if exact == 0:
        return 0.0
    step = Fraction(2)**(max(math.frexp(exact)[1], -125) - 24)
    return float(round(exact / step) * step)


def ck_step(state: State) -> State:
    a, b, c, d = state
    t = (d ^ d << 11) & WORD
    return [t ^ t >> 8 ^ a ^ a >> 19, a, b, c]


def xorwow_step(x: State) -> State:
    t = x[0] ^ x[0] >> 2
    return x[1:] + [(x[4] ^ x[4] << 4 ^ t ^ t << 1) & WORD]


def to_bits(state: State) -> np.ndarray:
    return np.unpackbits(np.array(state, np.uint32).view(np.uint8))


def to_words(bits: np.ndarray) -> State:
    return np.packbits(bits.astype(np.uint8)).view(np.uint32).tolist()


@functools.lru_cache(maxsize=None)
def bit_matrix(step: Callable[[State], State], words: int, doublings: int) -> np.ndarray:
    """2^doublings steps of a generator that is linear over GF(2)."""
    if doublings == 0:
        return np.array([to_bits(step(to_words(unit))) for unit in np.eye(32 * words)], np.uint8)
    half = bit_matrix(step, words, doublings - 1)
    return half @ half & 1


def jump(step: Callable[[State], State], state: State, steps: int) -> State:
    bits = to_bits(state)
    for k in range(steps.bit_length()):
        if steps >> k & 1:
            bits = np.bitwise_xor.reduce(bit_matrix(step, len(state), k)[bits == 1])
    return to_words(bits)


def ck_word(threads: int, seed: int, thread: int, draw: int) -> int:
    g, rest = thread, threads - thread
    state = [8912741 * g + 2313212 + seed, 5013829 * rest + 6012697, 3412309 * g + 2912479,
             1001447 * rest + 9912307]
    return jump(ck_step, [x & WORD for x in state], 21 + draw)[0]


def ck_normal_pair(words: List[int], mean: float, sigma: float) -> Tuple[float, float]:
    radius = f32(sigma) * math.sqrt(-2 * math.log(f32(words[0]) * 2.0**-32))
    angle = f32(TWO_PI_F32 * f32(words[1]) * 2.0**-32)
    return radius * math.cos(angle) + f32(mean), radius * math.sin(angle) + f32(mean)


def ck_stochastic(x: np.ndarray, index: np.ndarray, seed: int, mantissa_bits: int,
                  bias: int) -> np.ndarray:
    """Finite float32 or float16 values rounded by CK's software path, before saturation."""
    bits = x.view(f"u{x.itemsize}").astype(np.uint32)
    folded = bits & 0xFFFF ^ bits >> 16
    mixed = ((folded & 31) << 11 | folded >> 5) * np.uint32(0x07000149) ^ np.uint32(0x13371337)
    random = mixed ^ index.astype(np.uint32) * np.uint32(229791) ^ np.uint32(seed)
    source_bits = np.finfo(x.dtype).nmant
    dropped, size = 2.0**(source_bits - mantissa_bits), np.abs(x).astype(np.float64)
    power = np.maximum(np.frexp(size)[1] - 1, 1 - bias)
    steps = (np.floor(size * 2.0**(source_bits - power)) + random % dropped) // dropped
    return np.copysign(steps * 2.0**(power - mantissa_bits), x)


def philox(seed: int, subsequence: int, n: int) -> int:
    c = [n >> 2 & WORD, n >> 34 & WORD, subsequence & WORD, subsequence >> 32]
    k0, k1 = seed & WORD, seed >> 32
    for _ in range(10):
        p, q = 0xD2511F53 * c[0], 0xCD9E8D57 * c[2]
        c = [q >> 32 ^ c[1] ^ k0, q & WORD, p >> 32 ^ c[3] ^ k1, p & WORD]
        k0, k1 = k0 + 0x9E3779B9 & WORD, k1 + 0xBB67AE85 & WORD
    return c[n % 4]


def xorwow(seed: int, subsequence: int, n: int) -> int:
    a, b = 1228688033 * (seed & WORD ^ 0x2C7F967F), 2073658381 * (seed >> 32 ^ 0xA03697CB)
    state = [123456789 + a, 362436069 ^ a, 521288629 + b, 88675123 ^ b, 5783321 + a]
    steps = (subsequence << 67) + n + 1
    newest = jump(xorwow_step, [x & WORD for x in state], steps)[4]
    return newest + 6615241 + a + b + 362437 * steps & WORD


@functools.lru_cache(maxsize=None)
def mrg_matrix(modulus: int, doublings: int) -> np.ndarray:
    if doublings == 0:
        newest = [-810728, 1403580, 0] if modulus == M1 else [-1370589, 0, 527612]
        return np.array([[0, 1, 0], [0, 0, 1], newest], object)
    half = mrg_matrix(modulus, doublings - 1)
    return half.dot(half) % modulus


def mrg_newest(modulus: int, state: State, steps: int) -> int:
    vector = np.array(state, object)
    for k in range(steps.bit_length()):
        if steps >> k & 1:
            vector = mrg_matrix(modulus, k).dot(vector) % modulus
    return vector[2]


def mrg32k3a(seed: int, subsequence: int, n: int) -> int:
    def fold(p: int) -> int:
        total = 209 * (p >> 32) + (p & WORD)
        return total - M1 * (total >= M1)

    def seeded(v: int) -> Tuple[int, int]:
        high, low = (v >> 17) * seed % 2**64, (v & 0x1FFFF) * seed % 2**64
        return fold((fold(high) * 2**17 + fold(low)) % 2**64) & WORD, (high * 2**17 + low) % M2

    seed = seed or 12345
    (x1, x2), (y1, y2) = seeded(seed & WORD ^ 0x55555555), seeded(seed >> 32 ^ 0xAAAAAAAA)
    steps = (subsequence << 76) + n + 1
    p, q = mrg_newest(M1, [x1, y1, x1], steps), mrg_newest(M2, [y2, x2, y2], steps)
    return p - q + M1 * (p <= q)


def group_words(engine: str, dist: str, dtype: str) -> int:
    return (2 if "normal" in dist else 1) * (2 if dtype == "f64" and engine != "mrg32k3a" else 1)


def uniform(engine: str, dtype: str, words: List[int]) -> float:
    if engine == "mrg32k3a":
        return words[0] * (1 / M1) if dtype == "f64" else f32(words[0] * (1 / M1))
    if dtype == "f64":
        return (words[0] + (words[1] >> 11 << 32) + 1) * 2.0**-53
    return fma_f32(f32(words[0]), 2.0**-32, 2.0**-32)


def normal_pair(engine: str, dtype: str, words: List[int]) -> Tuple[float, float]:
    if engine == "mrg32k3a":
        u, turn = (uniform(engine, "f32", [word]) for word in words)
        angle = 2 * math.pi * turn if dtype == "f64" else f32(turn * TWO_PI_F32)
    elif dtype == "f64":
        u, turn = (((x ^ y << 21) + 1) * 2.0**-53 for x, y in (words[:2], words[2:]))
        angle = 2 * math.pi * turn
    else:
        step = TWO_PI_F32 * 2.0**-32
        u, angle = uniform(engine, dtype, words), fma_f32(f32(words[1]), step, step)
    radius = math.sqrt(-2 * math.log(u))
    return radius * math.sin(angle), radius * math.cos(angle)


def rocrand(index: int, *, engine: str, api: str, seed: int, subsequence: int, offset: int,
            dist: str, dtype: str, mean: float = 0, std: float = 1) -> float:
    """Output `index`: exact for bits and uniform, and to the type's last few bits for the rest."""
    size = group_words(engine, dist, dtype)
    group = index // 2 if "normal" in dist else index
    first = offset + size * group
    if api == "host" and engine != "philox":
        subsequence = (offset + group) % HOST_ENGINES
        first = offset // HOST_ENGINES + (subsequence < offset % HOST_ENGINES)
        first += size * (group // HOST_ENGINES)
    word = {"philox": philox, "xorwow": xorwow, "mrg32k3a": mrg32k3a}[engine]
    words = [word(seed, subsequence, first + k) for k in range(size)]
    if dist == "bits":
        return int((words[0] - 1) * (WORD / (M1 - 1))) if engine == "mrg32k3a" else words[0]
    if dist == "uniform":
        return uniform(engine, dtype, words)
    value = normal_pair(engine, dtype, words)[index % 2]
    value = (f32(value) if api == "device" and index % 2 else value) * std + mean
    return math.exp(value) if dist == "lognormal" else value
