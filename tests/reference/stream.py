"""The stream and the digest, written from docs/stream.md alone."""
import ctypes
import ctypes.util
from typing import Any, Callable, List, Mapping, NamedTuple, Sequence, Tuple

import numpy as np

LANES, DRAWS = 256, 64
G = 0x9e3779b97f4a7c15
u32, u64, f32, f64 = np.uint32, np.uint64, np.float32, np.float64
Array = np.ndarray
LIBM = ctypes.CDLL(ctypes.util.find_library("m"))
FMA = {real: np.vectorize(ctypes.CFUNCTYPE(*[c_type] * 4)((name, LIBM)), [real])
       for real, c_type, name in [(f32, ctypes.c_float, "fmaf"), (f64, ctypes.c_double, "fma")]}
COEFFICIENTS = {
    ("log", 4): """1.6fcd4cp-4 -1.277668p-3 1.30d15ap-3 -1.52fb0ap-3 1.98da1ep-3 -1.0006c6p-2
        1.5556e8p-2 -1.fffff4p-2""",
    ("exp", 4): "1.6a55a2p-10 1.1208ecp-7 1.5557b6p-5 1.5554e0p-3 1.fffffep-2 1 1",
    ("sin", 4): "-1.2d9302p-8 1.465e92p-4 -1.4abbbap-1 1.921fb6p+0",
    ("cos", 4): "1.d9f7bcp-11 -1.55c664p-6 1.03c1dep-2 -1.3bd3ccp+0 1",
    ("log", 8): """1.2f0562faa464bp-3 1.39a1bac48dcfcp-3 1.74663ee7f0ed9p-3 1.c71c52095f506p-3
        1.24924941f1229p-2 1.999999997fdb8p-2 1.5555555555592p-1""",
    ("exp", 8): """1.ad3b9d500d5d5p-26 1.2890a214512bfp-22 1.71df20683d57fp-19 1.a019b9e970c74p-16
        1.a01a0144fe375p-13 1.6c16c178492d6p-10 1.111111111dbe7p-7 1.5555555553e31p-5
        1.5555555555537p-3 1.0000000000001p-1 1 1""",
    ("sin", 8): """1.e3eed5d12a096p-25 -1.e30063a025fd2p-19 1.50782fca38a37p-13 -1.32d2cce2d535dp-8
        1.466bc67758700p-4 -1.4abbce625be41p-1 1.921fb54442d18p+0""",
    ("cos", 8): """-1.b26fe883bdae4p-28 1.f9cc6ad04ea1ep-22 -1.a6d1ecb740caap-16
        1.e1f50683b42d9p-11 -1.55d3c7e3c95bcp-6 1.03c1f081b5ab0p-2 -1.3bd3cc9be45dep+0 1""",
}
hexf = float.fromhex


class Key(NamedTuple):
    number: int
    version: int = 1


def mix64(x: int) -> int:
    x %= 2**64
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9 % 2**64
    x = (x ^ x >> 27) * 0x94d049bb133111eb % 2**64
    return x ^ x >> 31


def mix32(x: int) -> int:
    x = (x ^ x >> 16) * 0x85ebca6b % 2**32
    x = (x ^ x >> 13) * 0xc2b2ae35 % 2**32
    return x ^ x >> 16


def key_of(seed: int, text: str, version: int = 1) -> Key:
    k = mix64(seed + G)
    for byte in text.encode():
        k = mix64((k ^ byte) + G)
    return Key(k, version)


def philox(key: Key, n: Array, stream: int, attempt: int) -> Sequence[Array]:
    c = [n.astype(u32), (n >> u64(32)).astype(u32), np.full(n.shape, stream, u32),
         np.full(n.shape, attempt, u32)]
    for turn in range(10):
        k0 = u32((key.number + turn * 0x9E3779B9) % 2**32)
        k1 = (key.number >> 32) + turn * 0xBB67AE85
        p, q = c[0].astype(u64) * u64(0xD2511F53), c[2].astype(u64) * u64(0xCD9E8D57)
        c = [(q >> u64(32)).astype(u32) ^ c[1] ^ k0, q.astype(u32),
             (p >> u64(32)).astype(u32) ^ c[3] ^ u32(k1 % 2**32), p.astype(u32)]
    return c


def words(key: Key, numbers: Array, stream: int = 0) -> Array:
    tile, place = np.divmod(numbers.astype(u64), u64(LANES * DRAWS))
    a, b, c, d = philox(key, tile * u64(LANES) + place % u64(LANES), stream, 0)
    draws = []
    for _ in range(DRAWS):
        t = a ^ a << 11
        a, b, c, d = b, c, d, t ^ t >> 8 ^ d ^ d >> 19
        draws.append(d * u32({1: 1, 2: 0x9e3779bb}[key.version]) + c)
    return np.array(draws)[place // u64(LANES), np.arange(numbers.size)]


def join(low: Array, high: Array) -> Array:
    return low.astype(u64) | high.astype(u64) << u64(32)


def draw(key: Key, index: Array, wide: bool) -> Array:
    """An element's one word, or its two joined."""
    return join(words(key, 2 * index), words(key, 2 * index + 1)) if wide else words(key, index)


def fma(a: Array, b: Any, c: Any) -> Array:
    return FMA[a.dtype.type](a, b, c)


def poly(name: str, x: Array) -> Array:
    first, *rest = map(hexf, COEFFICIENTS[name, x.itemsize].split())
    p = np.full_like(x, first)
    for c in rest:
        p = fma(p, x, c)
    return p


def log(x: Array) -> Array:
    if x.dtype == f32:
        n = x.view(u32) - u32(0x3f3504f3) & u32(0xff800000)
        f = (x.view(u32) - n).view(f32) - 1
        return fma(n.view(np.int32).astype(f32), hexf("1.62e43p-24"), fma(poly("log", f) * f, f, f))
    e = (x.view(np.int64) + 0x00095f619980c433 >> 52) - 1023
    f = (x.view(np.int64) - (e << 52)).view(f64) - 1
    s = f / (2 + f)
    z = s * s
    return fma(e.astype(f64), hexf("1.62e42fefa39efp-1"), fma(s, fma(poly("log", z), z, -f), f))


def exp(x: Array) -> Array:
    ends, constants = ((-105, 89), "1.715476p0 1.05c61p-29 -1.62e43p-1") if x.dtype == f32 else (
        (-750, 710), "1.71547652b82fep0 -1.abc9e3b39803fp-56 -1.62e42fefa39efp-1")
    factor, low, high = (x.dtype.type(hexf(c)) for c in constants.split())
    x = np.clip(x, *ends)
    n = np.rint(x * factor)
    with np.errstate(over="ignore"):
        return np.ldexp(poly("exp", fma(n, low, fma(n, high, x))), n.astype(np.int32))


def open_unit(w: Array) -> Array:
    if w.dtype == u32:
        return fma((w >> 1).astype(f32), hexf("1.fffffep-32"), 2.0**-32)
    return (w >> u64(12)) * 2.0**-52 + 2.0**-53


def normal_pair(v: Array, w: Array, mean: float, std: float) -> Tuple[Array, Array]:
    wide = w.dtype == u64
    r = np.sqrt(-log(open_unit(v))) * (f64 if wide else f32)(std * hexf("1.6a09e667f3bcdp0"))
    top = w >> w.dtype.type(8 * w.itemsize - 2)
    r = np.where(top >= 2, -r, r)
    x = ((w % u64(2**52) | u64(0x3ff0000000000001)).view(f64) if wide
         else (w & u32(0x7fffff) | u32(0x3f800001)).view(f32)) - 1.5
    cos, sin = fma(r, poly("cos", x * x), mean), fma(r, x * poly("sin", x * x), mean)
    return np.where(top % 2, sin, cos), np.where(top % 2, cos, sin)


def normal(key: Key, index: Array, wide: bool, mean: float, std: float) -> Array:
    even = index // 2 * 2
    first, second = normal_pair(draw(key, even, wide), draw(key, even + 1, wide), mean, std)
    return np.where(index % 2, second, first)


def lognormal(key: Key, index: Array, wide: bool, mean: float, std: float) -> Array:
    return exp(normal(key, index, wide, mean, std))


def exponential(key: Key, index: Array, wide: bool, rate: float) -> Array:
    return -log(open_unit(draw(key, index, wide))) * (f64 if wide else f32)(1 / rate)


def unit(w: Array) -> Array:
    return (w >> u64(11)) * 2.0**-53 if w.dtype == u64 else (w >> 8).astype(f32) * f32(2**-24)


def within(wide: bool, low: float, high: float) -> Tuple[Any, Any]:
    """The least and the greatest value in [low, high] of the precision that is drawn."""
    real: Any = f64 if wide else f32
    least, greatest = real(low), real(high)
    return (np.nextafter(least, real(np.inf)) if float(least) < low else least,
            np.nextafter(greatest, real(-np.inf)) if float(greatest) > high else greatest)


def uniform(key: Key, index: Array, wide: bool, min: float, max: float) -> Array:
    ends = within(wide, min, float(np.nextafter(max, -np.inf)))
    return np.clip(fma(unit(draw(key, index, wide)), max - min, min), *ends)


def accepted(key: Key, index: Array, count: int,
             attempt: Callable[..., Tuple[Array, Array]]) -> Array:
    """`attempt` takes `count` pairs of words, joined, and gives values and which are accepted."""
    values, good = attempt(*(draw(key, count * index + k, True) for k in range(count)))
    number = 0
    while (again := np.flatnonzero(~good)).size:
        number += 1
        w = philox(key, index[again].astype(u64), 0, number)
        values[again], good[again] = attempt(*[join(*w[:2]), join(*w[2:])][:count])
    return values


def zipf(key: Key, index: Array, n: int, s: float) -> Array:
    s = 1 if abs(s - 1) < 1e-6 else s

    def area(x: Array) -> Array:
        return log(x) if s == 1 else (exp((1 - s) * log(x)) - 1) / (1 - s)

    def inverse(a: Array) -> Array:
        return exp(a if s == 1 else log(np.clip(fma(a, 1 - s, 1), 2.0**-1000, 2.0**1000)) / (1 - s))

    def floor(k: Array) -> Array:
        return area(k + 0.5) - exp(-s * log(k))

    def attempt(w: Array) -> Tuple[Array, Array]:
        first = floor(np.ones(1))
        a = fma(unit(w), area(np.array([n + 0.5])) - first, first)
        x = inverse(a)
        k = np.clip(np.rint(x), 1, n)
        return k - 1, (k - x <= 2 - inverse(floor(np.array([2.0])))) | (a >= floor(k))

    return accepted(key, index, 1, attempt)


def truncnormal(key: Key, index: Array, wide: bool, mean: float, std: float,
                min: float = -np.inf, max: float = np.inf) -> Array:
    a, b = (min - mean) / std, (max - mean) / std
    a, b, std = (-b, -a, -std) if b <= 0 else (a, b, std)
    r, p = (a + np.sqrt(a * a + 4)) / 2 if a >= 0 else 0, np.maximum(a, 0)

    def attempt(v: Array, w: Array) -> Tuple[Array, Array]:
        e = -2 * log(open_unit(w))
        if a < 0 and b - a >= 2:
            first, second = normal_pair(v, w, 0, 1)
            z = np.where((a <= first) & (first <= b), first, second)
            return z, (a <= z) & (z <= b)
        if a >= 0 and (b - a) * r >= 1.25:
            z = a - log(open_unit(v)) / r
            return z, (z <= b) & ((z - r) * (z - r) <= e)
        z = fma(unit(v), b - a, a)
        return z, (z - p) * (z + p) <= e

    values = fma(accepted(key, index, 2, attempt), std, mean)
    return np.clip(values, *within(wide, min, max)).astype(f64 if wide else f32)


def choices(key: Key, row: int, n: int, count: int) -> List[int]:
    entries = list(range(n))
    for i in range(count):
        other = i + (mix64(mix64(key.number ^ mix64(row)) + (i + 1) * G) * (n - i) >> 64)
        entries[i], entries[other] = entries[other], entries[i]
    return entries[:count]


def shared_out(key: Key, d: int, tokens: int, rooms: Array, first: int, sigma: float) -> Array:
    """What each of a batch's sequences gets of `tokens`; those before `first` get none."""
    w = philox(key, np.arange(len(rooms), dtype=u64), d, 0)
    z = normal_pair(join(*w[:2]), join(*w[2:]), 0, sigma)[0]
    weights, shares = np.ceil(np.minimum(4096 * exp(z), 2**30)), np.zeros_like(rooms)
    turns = sorted(range(first, len(rooms)), key=lambda i: rooms[i] / weights[i])
    for turn, i in enumerate(turns):
        share = round(tokens * (weights[i] / weights[turns[turn:]].sum()))
        shares[i] = max(min(share, rooms[i]), tokens - rooms[turns[turn + 1:]].sum())
        tokens -= shares[i]
    return shares


def shuffled_pages(key: Key, count: int, pad: int) -> List[int]:
    pages = [page for page in range(count) if page != pad]
    for c, x in enumerate(join(*philox(key, np.arange(len(pages), dtype=u64), 2, 0)[:2]).tolist()):
        pages[c], pages[x % (c + 1)] = pages[x % (c + 1)], pages[c]
    return pages


def integers(key: Key, index: Array, min: int, max: int) -> Array:
    n = max - min
    size = 2**64 if n > 2**24 else 2**32
    x, attempt = draw(key, index, n > 2**24).astype(object), 0
    while (rejected := x * n % size < size % n).any():
        attempt += 1
        again = philox(key, index[rejected].astype(u64), 0, attempt)
        x[rejected] = join(*again[:2]).astype(object) % size
    return min + x * n // size


def chosen(key: Key, index: Array, share: float, stream: int = 0) -> Array:
    return words(key, index, stream) < round(share * 2**32)


def offsets(key: Key, count: int, total: int, gap: int) -> Array:
    i, slack = np.arange(1, count - 1), total - (count - 1) * gap
    cuts = np.floor((i - 1 + uniform(key, i, True, 0, 1)) * ((slack + 1) / (count - 2)))
    return np.r_[0, i * gap + np.minimum(cuts, slack).astype(int), total]


def permuted(key: Key, i: int, n: int) -> int:
    width = max(8, (n - 1).bit_length())
    low_size, high_size = 2**(width // 2), 2**(width - width // 2)
    keys = np.transpose(philox(key, np.arange(2, dtype=u64), 0, 1)).reshape(4, 2).tolist()
    while True:
        high, low = divmod(i, low_size)
        for first, second in keys:
            low ^= mix32((high + first) % 2**32) % low_size
            high ^= mix32((low + second) % 2**32) % high_size
        if (i := high * low_size + low) < n:
            return i


def reducible(key: Key, size: int, compress: float, dedupe: float, block: int) -> Array:
    blocks = -(-size // block)
    copied = np.arange(blocks) % max(round(blocks / dedupe), 1)
    quads = np.add.outer(copied * block // 16, np.arange(block // 16)).astype(u64)
    data = np.stack(philox(key, quads, 6, 0), axis=-1).view(np.uint8).reshape(blocks, block)
    data[:, round(block / compress):] = 0
    return data.ravel()[:size]


def special_entries(key: Key, index: Array, count: int) -> Array:
    return np.array([(mix32(w) >> 16) * count >> 16 for w in words(key, index, 5).tolist()])


def kept_by_sparsity(key: Key, index: Array) -> Array:
    w = words(key, index // 4 * 4, 3).astype(int)
    return 0xca9653 >> 4 * ((w >> 8) * 6 >> 24) >> index % 4 & 1


def stochastic(key: Key, index: Array, x: Array, mantissa_bits: int, bias: int) -> Array:
    w, d, step = words(key, index, 1), 23 - mantissa_bits, 2.0**(1 - bias - mantissa_bits)
    normals = (np.abs(x).view(u32) + (w >> 32 - d) >> d << d).view(f32)
    steps, fraction = np.divmod(np.abs(x).astype(f64) / step, 1)
    subnormals = (steps + ((w >> 8) * 2.0**-24 < fraction)) * step
    return np.copysign(np.where(np.abs(x) < 2.0**(1 - bias), subnormals, normals), x)


def digest(data: bytes) -> int:
    b, p = np.frombuffer(data, np.uint8).astype(u64), np.arange(len(data))
    columns = np.array([mix32(k + 1) | 1 for k in range(256)], u64)
    rows = np.array([mix64(k + G) | 1 for k in range(len(data) // 1024 + 1)], u64)
    return int(np.sum((b + 1 << (p % 4 * 8).astype(u64)) * columns[p // 4 % 256] * rows[p // 1024]))


def digest_of_all(arrays: Mapping[str, bytes]) -> int:
    return sum(mix64(digest(data) + key_of(0, name).number)
               for name, data in arrays.items()) % 2**64
