"""Derives the coefficients in kernels/elementary.h by the Remez exchange, and prints them.

They are part of stream version 1: this is their provenance, not a step of the build.
"""
import struct
from typing import Any, Callable

import mpmath as mp

Real = Any
Function = Callable[[Real], Real]


def remez(target: Function, weight: Function, low: Real, high: Real, terms: int) -> list[Real]:
    """Coefficients, lowest first, that minimise the largest weight x (polynomial - target)."""
    grid = [low + (high - low) * (1 - mp.cospi((k + mp.mpf(0.5)) / 1500)) / 2 for k in range(1500)]
    nodes = [grid[(2 * k + 1) * len(grid) // (2 * terms + 2)] for k in range(terms + 1)]
    for _ in range(8):
        rows = [[x**p for p in range(terms)] + [(-1)**k / weight(x)] for k, x in enumerate(nodes)]
        found = list(mp.lu_solve(mp.matrix(rows), mp.matrix([target(x) for x in nodes])))[:terms]
        peaks: list[tuple[Real, Real]] = []
        for x in grid:
            error = weight(x) * (mp.polyval(found[::-1], x) - target(x))
            if not peaks or (error > 0) != (peaks[-1][1] > 0):
                peaks.append((x, error))
            elif abs(error) > abs(peaks[-1][1]):
                peaks[-1] = (x, error)
        nodes = [x for x, _ in peaks]
    return found


def show(name: str, coefficients: list[Real], single: bool) -> None:
    """Prints hex floats, highest power first, as Horner's rule takes them."""
    values = [float(c) for c in reversed(coefficients)]
    if single:
        rounded = [struct.unpack("f", struct.pack("f", v))[0].hex() for v in values]
        print(name, ", ".join(text.replace("0000000p", "p") + "f" for text in rounded))
    else:
        print(name, ", ".join(v.hex() for v in values))


def sine(z: Real) -> Real:
    """sin(x pi/2) / x, for z = x^2."""
    return mp.sinpi(mp.sqrt(z) / 2) / mp.sqrt(z)


def cosine(z: Real) -> Real:
    """(cos(x pi/2) - 1) / x^2, for z = x^2."""
    return (mp.cospi(mp.sqrt(z) / 2) - 1) / z


def main() -> None:
    mp.mp.dps = 60
    root, half_ln2 = mp.sqrt(2), mp.log(2) / 2 + mp.mpf("1e-4")
    show("log_f32", remez(lambda f: (mp.log1p(f) - f) / f**2, lambda f: abs(f),
                          1 / root - 1, root - 1, 8), True)
    show("log_f64", remez(lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z, lambda z: z,
                          0, ((root - 1) / (root + 1))**2, 7), False)
    for suffix, single, trig_terms, exp_terms in (("f32", True, 4, 5), ("f64", False, 7, 10)):
        show("sin_" + suffix, remez(sine, lambda z: 1 / sine(z), 0, 0.25, trig_terms), single)
        show("cos_" + suffix, remez(cosine, lambda z: z, 0, 0.25, trig_terms), single)
        show("exp_" + suffix, remez(lambda r: (mp.expm1(r) - r) / r**2, lambda r: mp.exp(-r),
                                    -half_ln2, half_ln2, exp_terms), single)


if __name__ == "__main__":
    main()
