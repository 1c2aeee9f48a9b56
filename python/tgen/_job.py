"""Jobs, and their arrays, which are made only when and where they are asked for."""
from __future__ import annotations

import ctypes
import importlib
import itertools
import json
import math
import operator
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _dtypes
from ._library import CPU, call, counts, libtgen, new_error, raise_failure
from ._memory import Memory, Shape, memory_of

Dist = str | Mapping[str, Any]


def plain(value: Any) -> object:
    """What JSON can hold of a numpy number, a path or a type."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, type):
        return np.dtype(value).name
    return value.tolist() if hasattr(value, "tolist") else str(value)


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=plain)


def c_text(text: str | bytes | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError("a job or a param may not hold a NUL character")
    return encoded


def texts(function: Any, *arguments: object) -> list[str]:
    found = (function(*arguments, index) for index in itertools.count())
    return [text.decode() for text in itertools.takewhile(lambda text: text is not None, found)]


class Recipe:
    """Owns what libtgen parsed, for as long as a job or an array refers to it."""

    def __init__(self, is_text: bool, source: bytes, params: Mapping[str, object]):
        self.arguments = is_text, source, params
        reader = libtgen.tgen_recipe_parse_with if is_text else libtgen.tgen_recipe_open
        pairs = [c_text(f"{name}={value if isinstance(value, (str, int, float)) else plain(value)}")
                 for name, value in params.items()]
        self.handle, error = ctypes.c_void_p(), new_error()
        raise_failure(reader(source, (ctypes.c_char_p * (len(pairs) + 1))(*pairs),
                             ctypes.byref(self.handle), error), error)
        weakref.finalize(self, libtgen.tgen_recipe_free, self.handle).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe, self.arguments


class Array:
    """A stored array of a job, or a block of one. Slicing costs nothing, at any size.

    `shape` is as stored: the last axis of a 4-bit type counts bytes.
    """

    def __init__(self, recipe: Recipe, handle: int, name: str):
        self._recipe, self._handle, self.name = recipe, handle, name
        self.dtype: str = libtgen.tgen_array_dtype(handle).decode()
        ndim = libtgen.tgen_array_ndim(handle)
        self.shape: Shape = tuple(libtgen.tgen_array_shape(handle)[:ndim])
        self._start: Shape = (0,) * ndim
        self._axes: Shape = tuple(range(ndim))  # those of the stored array that no index has taken

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * _dtypes.BY_NAME[self.dtype].size

    def __repr__(self) -> str:
        return f"<tgen.Array {self.name}: {self.dtype} {self.shape} from {self._start}>"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The handle that was pickled is another recipe's, or another process's."""
        vars(self).update(state)
        self._handle = libtgen.tgen_recipe_find(self._recipe.handle, self.name.encode())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __getitem__(self, index: Any) -> Array:
        items = list(index) if isinstance(index, tuple) else [index]
        gaps = [at for at, item in enumerate(items) if item is ...] or [len(items)]
        left = len(self.shape) - sum(item is not ... for item in items)
        if left < 0 or len(gaps) > 1:
            raise IndexError(f"too many indices for the shape {self.shape}")
        items[gaps[0]:gaps[0] + 1] = [slice(None)] * left
        start, kept = list(self._start), {}
        for axis, length, item in zip(self._axes, self.shape, items):
            if isinstance(item, slice):
                first, end, step = item.indices(length)
                if step != 1:
                    raise IndexError(f"a block has steps of 1, not {step}")
                kept[axis] = max(end - first, 0)
            elif -length <= operator.index(item) < length:
                first = operator.index(item) % length
            else:
                raise IndexError(f"index {item} is beyond an axis of {length}")
            start[axis] += first
        block = Array(self._recipe, self._handle, self.name)
        block._start, block._axes, block.shape = tuple(start), tuple(kept), tuple(kept.values())
        return block

    def _block(self, start: Shape, shape: Shape) -> tuple[object, ...]:
        """libtgen's array, start and count for a part of this block."""
        if len(self._axes) == len(self._start) and not any(self._start):
            return self._handle, counts(start), counts(shape)
        first, count = list(self._start), [1] * len(self._start)
        for axis, offset, length in zip(self._axes, start, shape):
            first[axis] += offset
            count[axis] = length
        return self._handle, counts(tuple(first)), counts(tuple(count))

    def _write(self, out: Memory, start: Shape) -> None:
        call(libtgen.tgen_fill_host if out.device == CPU else libtgen.tgen_fill_device, out.device,
             *self._block(start, out.shape), out.address, math.prod(out.shape) * out.dtype.size,
             out.stream)  # which on the host is None, for no digest

    def numpy(self) -> np.ndarray[Any, Any]:
        """A new array. A type that numpy lacks is ml_dtypes' if it can be, or else its codes."""
        dtype: Any = _dtypes.BY_NAME[self.dtype].long_name
        if self.dtype in _dtypes.CODES:
            try:
                dtype = getattr(importlib.import_module("ml_dtypes"), dtype)
            except (ImportError, AttributeError):
                dtype = _dtypes.CODES[self.dtype].long_name
        out = np.empty(self.shape, dtype)
        self._write(memory_of(out), (0,) * out.ndim)
        return out

    def _empty_tensor(self, device: Any) -> Any:
        torch = importlib.import_module("torch")
        dtype = getattr(torch, _dtypes.BY_NAME[self.dtype].long_name, torch.uint8)
        return torch.empty(self.shape, dtype=dtype, device=device)

    def torch(self, device: Any = None) -> Any:
        """A new tensor, made on `device`. A type that PyTorch lacks is its codes."""
        out = self._empty_tensor(device)
        self._write(memory_of(out), (0,) * out.ndim)
        return out

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.asarray(self.numpy(), dtype)

    def digest(self) -> int:
        """The block's digest, made on the CPU with nothing stored."""
        digest = ctypes.c_uint64()
        call(libtgen.tgen_fill_host, CPU, *self._block((0,) * len(self.shape), self.shape), None, 0,
             ctypes.byref(digest))
        return digest.value


class Job(Mapping[str, Array]):
    """A job's arrays by name, in file order. A tensor's parts are "rope/cos" and "rope/sin"."""

    def __init__(self, recipe: Recipe):
        self._recipe = recipe
        self._handles: dict[str, int] = {}
        while handle := libtgen.tgen_recipe_array(recipe.handle, len(self._handles)):
            self._handles[libtgen.tgen_array_name(handle).decode()] = handle

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self._recipe,)

    def __getitem__(self, name: str) -> Array:
        if name not in self._handles:
            names = [other for other in self if other.startswith(f"{name}/")] or list(self)
            raise KeyError(f"the job has no array {name!r}, but has {', '.join(names[:20])}"
                           + ", ..." * (len(names) > 20))
        return Array(self._recipe, self._handles[name], name)

    def __contains__(self, name: object) -> bool:
        return name in self._handles

    def __iter__(self) -> Iterator[str]:
        return iter(self._handles)

    def __len__(self) -> int:
        return len(self._handles)

    def __repr__(self) -> str:
        return f"<tgen.Job of {len(self)} arrays: {', '.join(itertools.islice(self, 8))}>"

    @property
    def notes(self) -> list[str]:
        """What tgen-mpi would say about how the job was resolved."""
        return texts(libtgen.tgen_recipe_note, self._recipe.handle)

    def digest(self) -> int:
        """The run's digest, which `tgen-mpi --expect` takes in hex."""
        digests = (ctypes.c_uint64 * len(self))(*(array.digest() for array in self.values()))
        return int(libtgen.tgen_recipe_digest(self._recipe.handle, digests))


def job(source: str | bytes | os.PathLike[str] | Mapping[str, Any], /, **params: object) -> Job:
    """Opens a shipped job, a job file, a dict, or a job's text such as a stored recipe.

    `params` override the job's own, as --set does.
    """
    text = c_text(to_json(source) if isinstance(source, Mapping) else source)
    is_text = not isinstance(source, os.PathLike) and (text.lstrip().startswith(b"{")
                                                       or b"\n" in text)
    return Job(Recipe(is_text, text, params))


def shipped_jobs() -> list[str]:
    """The names that `job` knows without a file."""
    return texts(libtgen.tgen_shipped_job)


def one_tensor(dims: object, dist: Dist | None, key: str, settings: Mapping[str, object]) -> Job:
    if not isinstance(key, str) or "{" in key:
        raise ValueError(f"a key is text without braces, not {key!r}")
    return job({"name": key, "dims": dims, "dist": dist, **settings})


def new_tensors(arrays: list[Array], device: Any, block_format: bool) -> list[Any]:
    """A GPU makes a block format's first two arrays, its codes and scales, in one pass."""
    tensors = [array._empty_tensor(device) for array in arrays]
    left = list(zip(arrays, map(memory_of, tensors)))
    if block_format and tensors[0].is_cuda:
        (codes, out), (scales, beside), *left = left
        call(libtgen.tgen_fill_device_scaled, out.device, codes._handle, None, None, out.address,
             codes.nbytes, beside.address, scales.nbytes, out.stream)
    for array, out in left:
        array._write(out, (0,) * len(out.shape))
    return tensors


def make(dims: int | Sequence[int], dist: Dist | None = None, *, dtype: Any = "f32", seed: int = 0,
         key: str = "data", device: Any = None, **settings: object) -> Any:
    """A new numpy array or, given a `device`, a PyTorch tensor.

    A tensor with parts, as a block format is, gives a dict of them. `settings` are a job's other
    keys, such as `engine` and `round`.
    """
    arrays = list(one_tensor(dims, dist, key, {"dtype": dtype, "seed": seed, **settings}).values())
    made = ([array.numpy() for array in arrays] if device is None else
            new_tensors(arrays, device, len(arrays) > 1 and str(dtype).startswith(("mx", "nv"))))
    if len(made) == 1:
        return made[0]
    return {array.name.rpartition("/")[2]: part for array, part in zip(arrays, made)}
