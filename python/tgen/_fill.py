"""Pairs a caller's tensor with a block of a recipe, and fills it."""
from __future__ import annotations

import json
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar

from . import _dtypes
from ._job import Array, Dist, one_tensor, to_json
from ._memory import Memory, Shape, memory_of, torch_dtype
from ._shards import is_dtensor, local_blocks

Tensor = TypeVar("Tensor")
Source = Dist | Array | None


def add(a: Sequence[int], b: Sequence[int]) -> Shape:
    return tuple(map(operator.add, a, b))


@lru_cache(maxsize=1024)
def cached_array(dims: Shape, dtype: str, dist: str | None, seed: int, key: str,
                 settings: str) -> Array:
    found = one_tensor(dims, dist, key,
                       {"dtype": dtype, "seed": seed, **json.loads(settings or "{}")})
    if len(found) > 1:
        raise ValueError(f"this tensor is stored as {' and '.join(found)}; use tgen.make, or "
                         "take one of them from tgen.job")
    return next(iter(found.values()))


def pair(x: Any, source: Source, seed: int | None, key: str | None, dims: Sequence[int] | None,
         start: Sequence[int] | None,
         settings: dict[str, object]) -> tuple[Array, Shape, list[tuple[Memory, Shape]]]:
    """The array that `x` is a block of, the block's start, and this rank's parts with theirs."""
    if sharded := is_dtensor(x):
        shape, dtype = tuple(x.shape), torch_dtype(x.dtype)
    else:
        memory = memory_of(x)
        shape, dtype = memory.shape, memory.dtype
    if isinstance(source, Array):
        if settings or (seed, key, dims) != (None, None, None):
            raise TypeError("an array of a job has its own seed, key, dims and settings")
        array = source
    else:
        if dims is None:
            dims = (*shape[:-1], 2 * shape[-1]) if dtype.packed else shape
        if not isinstance(source, (str, type(None))):
            settings, source = {**settings, "dist": source}, None
        array = cached_array(tuple(dims), dtype.name, source, 0 if seed is None else seed,
                             "data" if key is None else key, to_json(settings) if settings else "")
    if dtype.name != array.dtype and dtype is not _dtypes.CODES.get(array.dtype):
        raise TypeError(f"{array.name} is {array.dtype}, but the tensor is {dtype.name}")
    if start is None:
        first = (0,) * len(shape)
        if shape != array.shape:
            raise ValueError(f"{array.name} has the shape {array.shape}, and the tensor {shape}; "
                             "give `start` if it is a block")
    else:
        first = tuple(map(operator.index, start))
        if not (len(first) == len(shape) == len(array.shape) and min(first, default=0) >= 0
                and all(map(operator.le, add(first, shape), array.shape))):
            raise ValueError(f"a block of {shape} from {first} does not lie within {array.name}, "
                             f"which has the shape {array.shape}")
    if sharded:
        return array, first, [(memory_of(view), add(first, at)) for view, at in local_blocks(x)]
    return array, first, [(memory, first)]


def write(array: Array, memory: Memory, start: Shape) -> None:
    if not memory.writable:
        raise ValueError("the tensor is read-only")
    if memory.dense:
        array._write(memory, start)
        return
    if any(length > 1 and not step for length, step in zip(memory.shape, memory.strides())):
        raise ValueError("the tensor's elements share memory, as after expand or broadcast_to")
    for index in memory.pieces():
        dense = memory.copy(index, values=False)
        array._write(dense, add(start, [cut.start for cut in index]))
        memory.paste(index, dense)


def fill_(x: Tensor, dist: Source = None, *, seed: int | None = None, key: str | None = None,
          dims: Sequence[int] | None = None, start: Sequence[int] | None = None,
          **settings: object) -> Tensor:
    """Fills `x` in place with the bytes that tgen-mpi makes for the same recipe, and returns it.

    `dist` is a distribution, such as "normal:std=0.02", or an array of a job. `seed` is 0 by
    default, and `key`, the tensor's name, "data". With `dims` and `start`, `x` is a block of a
    larger tensor. `settings` are a job's other keys, such as `engine` and `round`.
    """
    array, _, parts = pair(x, dist, seed, key, dims, start, settings)
    for memory, first in parts:
        write(array, memory, first)
        memory.changed()
    return x
