"""Compares a caller's tensor with a recipe."""
from __future__ import annotations

import ctypes
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from . import _dtypes
from ._fill import Source, add, pair
from ._job import Array
from ._library import CPU, MAX_LISTED, RawDifference, RawReport, call, libtgen
from ._memory import Memory, Shape


class Difference(NamedTuple):
    """One element. `at` indexes the tensor that was checked."""

    at: Shape
    expected: float
    actual: float
    error: float

    def __str__(self) -> str:
        return f"{list(self.at)} is {self.actual!r} and should be {self.expected!r}"


@dataclass(frozen=True)
class Report:
    """What `check` found. It is true when no element is bad."""

    name: str
    elements: int
    bad_elements: int
    first: list[Difference]  # up to 8 of the bad elements, in order
    worst: Difference | None  # the largest error, bad or not

    def __bool__(self) -> bool:
        return self.bad_elements == 0

    def __str__(self) -> str:
        lines = [f"{self.name}: {self.bad_elements:,} of {self.elements:,} elements differ",
                 *map(str, self.first)]
        if self.worst:
            lines.append(f"the largest error is {self.worst.error:.6g}: {self.worst}")
        return "\n  ".join(lines)


def dense_blocks(parts: list[tuple[Memory, Shape]]) -> Iterator[tuple[Memory, Shape]]:
    for memory, start in parts:
        if memory.dense:
            yield memory, start
        else:
            for index in memory.pieces():
                yield memory.copy(index, values=True), add(start, [cut.start for cut in index])


def compare(array: Array, data: Memory, start: Shape, rtol: float, atol: float) -> RawReport:
    report = RawReport()
    function, stream = ((libtgen.tgen_check_host, []) if data.device == CPU
                        else (libtgen.tgen_check_device, [data.stream]))
    call(function, data.device, *array._block(start, data.shape), data.address,
         math.prod(data.shape) * data.dtype.size, rtol, atol, *stream, ctypes.byref(report))
    return report


def check(x: Any, dist: Source = None, *, rtol: float = 0, atol: float = 0, seed: int | None = None,
          key: str | None = None, dims: Sequence[int] | None = None,
          start: Sequence[int] | None = None, **settings: object) -> Report:
    """Compares `x` with what `fill_` would put there. Of a DTensor, each rank checks its shard.

    With no tolerance the bits must be equal. Otherwise an error may be up to
    atol + rtol * |expected|, and a NaN matches any NaN.
    """
    array, origin, parts = pair(x, dist, seed, key, dims, start, settings)
    per_item = 2 if _dtypes.BY_NAME[array.dtype].packed or "complex" in array.dtype else 1
    elements = bad = 0
    listed: list[Difference] = []
    worst: list[Difference] = []
    for data, first in dense_blocks(parts):
        def located(raw: RawDifference) -> Difference:
            at = add(first, list(map(int, np.unravel_index(raw.index // per_item, data.shape))))
            return Difference(add(at, [-k for k in origin]), raw.expected, raw.actual, raw.error)

        report = compare(array, data, first, rtol, atol)
        elements += math.prod(data.shape) * per_item
        bad += report.bad_elements
        listed += map(located, report.first[:report.listed])
        worst += [located(report.worst)] if report.worst.error else []
    return Report(array.name, elements, bad, sorted(listed, key=lambda one: one.at)[:MAX_LISTED],
                  min(worst, key=lambda one: (-one.error, one.at)) if worst else None)


def assert_matches(x: Any, dist: Source = None, **options: Any) -> None:
    """`check`, which raises an AssertionError with its report if any element is bad."""
    __tracebackhide__ = True  # so pytest shows the caller's line
    report = check(x, dist, **options)
    if not report:
        raise AssertionError(str(report))
