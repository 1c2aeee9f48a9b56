#!/usr/bin/env python3
"""Times libtgen on a GPU beside memset, cuRAND or rocRAND, PyTorch, JAX and a plain CK launch.

Every side but JAX fills the same buffer, and is timed by events on one stream. It needs PyTorch.
The targets are for an H100.
"""
import ctypes
import functools
import importlib.util
import json
import os
import statistics
import subprocess
import tempfile
from ctypes import byref, c_double, c_float, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

import torch

from catalogue import recipe
from common import ROOT, Row, median_seconds, options, report

ELEMENTS = 1 << 30
AMD = torch.version.hip is not None
VENDOR = "rocRAND" if AMD else "cuRAND"
ENGINES = ({"XORWOW": 401, "MRG32k3a": 402, "MTGP32": 403, "Philox": 404, "MT19937": 405} if AMD
           else {"XORWOW": 101, "MRG32k3a": 121, "MTGP32": 141, "MT19937": 142, "Philox": 161})
ORDERINGS = {"best": 100, "default": 101, "legacy": 103, "dynamic": 104}


def gpu_seconds(work: Callable[[], object], runs: int = 5, calls: int = 4) -> float:
    """Several calls to a timing keep the queue full, so that launching is not counted."""
    def once() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        work()
        start.record()
        for _ in range(calls):
            work()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1e3 / calls
    return statistics.median(once() for _ in range(runs))


class Ours:
    """libtgen on GPU 0, through its public interface."""

    def __init__(self, path: Path) -> None:
        self.library = ctypes.CDLL(str(path))
        self.library.tgen_recipe_array.restype = c_void_p
        self.library.tgen_array_bytes.restype = c_uint64
        self.context = c_void_p()
        self.call("tgen_context_create", 0, 0, byref(self.context))

    def call(self, name: str, *arguments: object) -> None:
        error = ctypes.create_string_buffer(1024)
        if getattr(self.library, name)(*arguments, error):
            raise RuntimeError(error.value.decode())

    def arrays(self, **settings: Any) -> List[c_void_p]:
        parsed = c_void_p()
        self.call("tgen_recipe_parse", json.dumps({"dims": [ELEMENTS], **settings}).encode(),
                  byref(parsed))
        found = (self.library.tgen_recipe_array(parsed, c_size_t(i)) for i in range(8))
        return [c_void_p(array) for array in found if array]

    def filler(self, out: torch.Tensor, array: c_void_p) -> Callable[[], object]:
        """Its arguments are prepared, so that a small fill's time is not Python's."""
        arguments = (self.context, array, None, None, c_void_p(out.data_ptr()),
                     c_size_t(out.nbytes), None)
        self.call("tgen_fill_device", *arguments)
        return functools.partial(self.library.tgen_fill_device, *arguments, None)

    def seconds(self, out: torch.Tensor, **settings: Any) -> float:
        return sum(gpu_seconds(self.filler(out, array)) for array in self.arrays(**settings))

    def scaled_seconds(self, out: torch.Tensor, **settings: Any) -> float:
        """Of a block format's codes and scales together."""
        codes, buffers = self.arrays(**settings)[0], [
            value for half in out.chunk(2)
            for value in (c_void_p(half.data_ptr()), c_size_t(half.nbytes))]
        return gpu_seconds(lambda: self.call(
            "tgen_fill_device_scaled", self.context, codes, None, None, *buffers, None))

    def host_seconds(self, address: int, size: int, **settings: Any) -> float:
        array, digest = self.arrays(**settings)[0], c_uint64()
        return median_seconds(lambda: self.call(
            "tgen_fill_host", self.context, array, None, None, c_void_p(address), c_size_t(size),
            byref(digest)), runs=3)


def vendor_seconds(out: torch.Tensor, kind: str, engines: Dict[str, int]) -> Tuple[str, float]:
    """The name and time of the fastest of these engines, in whichever ordering suits it."""
    library = ctypes.CDLL("librocrand.so" if AMD else "libcurand.so.10")

    def function(name: str) -> Any:
        return getattr(library, f"rocrand_{name}" if AMD
                       else "curand" + name.title().replace("_", ""))

    times = {}
    extra = [c_float(0), c_float(1)] if kind == "generate_normal" else []
    for engine, number in engines.items():
        for ordering, code in ORDERINGS.items():
            generator = c_void_p()
            arguments = [generator, c_void_p(out.data_ptr()), c_size_t(ELEMENTS), *extra]
            if (function("create_generator")(byref(generator), number) == 0
                    and function("set_ordering" if AMD else "set_generator_ordering")(
                        generator, code) == 0 and function(kind)(*arguments) == 0):
                times[f"{VENDOR} {engine}, {ordering} ordering"] = gpu_seconds(
                    lambda: function(kind)(*arguments), runs=3)
            function("destroy_generator")(generator)
    return min(times.items(), key=lambda item: item[1])


def memset_seconds(out: torch.Tensor) -> float:
    runtime = ctypes.CDLL("libamdhip64.so" if AMD else f"libcudart.so.{torch.version.cuda[:2]}")
    memset = runtime.hipMemsetAsync if AMD else runtime.cudaMemsetAsync
    return gpu_seconds(lambda: memset(c_void_p(out.data_ptr()), 0x5a, c_size_t(out.nbytes), None))


def plain_ck_seconds(out: torch.Tensor) -> float:
    """Also checks that `out` held the same values."""
    ours = out.clone()
    with tempfile.TemporaryDirectory() as folder:
        compiler = (["hipcc", "-fPIC"] if AMD
                    else ["nvcc", "-x", "cu", "-arch=native", "-Xcompiler=-fPIC"])
        subprocess.run([*compiler, "-O3", "-shared", f"-I{ROOT}", "-o", f"{folder}/ck.so",
                        str(ROOT / "tests/bench/plain_ck.hip")], check=True)
        fill = ctypes.CDLL(f"{folder}/ck.so").plain_ck
    out.zero_()
    seconds = gpu_seconds(lambda: fill(c_void_p(out.data_ptr()), c_uint64(ELEMENTS)))
    if not torch.equal(out, ours):
        raise RuntimeError("the plain CK launch and our replay differ")
    return seconds


def wide_rows(ours: Ours, out: torch.Tensor) -> Iterator[Row]:
    size, memset = out.nbytes, memset_seconds(out)
    uniform, normal = (ours.seconds(out, dist=dist) for dist in ("uniform", "normal"))
    yield Row("bits", "memset", size, ours.seconds(out, dist="bits"), memset, 0.97)
    yield Row("uniform f32", "memset", size, uniform, memset, 0.97)
    yield Row("normal f32", "memset", size, normal, memset, 0.97)
    yield Row("uniform f32", "PyTorch", size, uniform, gpu_seconds(out.uniform_))
    yield Row("normal f32", "PyTorch", size, normal, gpu_seconds(out.normal_))
    peer, seconds = vendor_seconds(out, "generate_uniform", ENGINES)
    yield Row("uniform f32", peer, size, uniform, seconds)
    peer, seconds = vendor_seconds(out, "generate_normal", ENGINES)
    yield Row("normal f32", peer, size, normal, seconds, 1.2)
    peer, seconds = vendor_seconds(out, "generate", {"Philox": ENGINES["Philox"]})
    yield Row("Philox bits", peer, size, ours.seconds(out, dist="bits", engine="philox"), seconds,
              0.95)
    replay = ours.seconds(out, engine="ck")
    yield Row("CK uniform f32", "plain 256 x 256 launch", size, replay, plain_ck_seconds(out), 1)


def quantise_mxfp4(x: torch.Tensor) -> Tuple[torch.Tensor, torch.Tensor]:
    """PyTorch has no cast to fp4, so this takes the fewest passes that its operators allow."""
    blocks = x.view(-1, 32)
    exponents = torch.frexp(blocks.abs().amax(dim=1, keepdim=True))[1] - 3
    scaled = torch.ldexp(blocks, -exponents)
    midpoints = torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5], device=x.device)
    codes = torch.bucketize(scaled.abs(), midpoints, out_int32=True).to(torch.uint8)
    codes |= torch.signbit(scaled).view(torch.uint8) << 3
    return codes[:, ::2] | codes[:, 1::2] << 4, (exponents + 127).to(torch.uint8)


def narrow_rows(ours: Ours, out: torch.Tensor) -> Iterator[Row]:
    for name, dtype in [("bf16", torch.bfloat16), ("f16", torch.float16)]:
        half = out.view(dtype)[:ELEMENTS]
        yield Row(f"normal {name}", "PyTorch", half.nbytes,
                  ours.seconds(out, dist="normal", dtype=name), gpu_seconds(half.normal_), 2)
    yield Row("normal e4m3fn", "PyTorch, through f16", ELEMENTS,
              ours.seconds(out, dist="normal", dtype="e4m3fn"),
              gpu_seconds(lambda: half.normal_().to(torch.float8_e4m3fn)), 3)
    yield Row("normal mxfp4", "PyTorch, then quantised", ELEMENTS * 17 // 32,
              ours.scaled_seconds(out, dist="normal", dtype="mxfp4"),
              gpu_seconds(lambda: quantise_mxfp4(out.normal_()), runs=3, calls=1), 3)

    positions = torch.arange(1 << 20, dtype=torch.float32, device="cuda")
    frequencies = 1e4 ** (-torch.arange(0, 128, 2, device="cuda") / 128)

    def rope() -> Tuple[torch.Tensor, torch.Tensor]:
        angles = torch.outer(positions, frequencies)
        return angles.cos(), angles.sin()
    yield Row("RoPE 1Mi x 128", "PyTorch, in f32", 4 * 128 << 20,
              ours.seconds(out, dist="rope", dims=[1 << 20, 128]), gpu_seconds(rope), 1)


def memory_bound_rows(ours: Ours, out: torch.Tensor) -> Iterator[Row]:
    memset = memset_seconds(out)
    for dist, dtype in [("const", "f32"), ("iota", "f32"), ("int:max=50000", "i32"), ("int", "i32"),
                        ("exponential", "f32"), ("uniform", "f64")]:
        dims = [out.nbytes * 8 // int(dtype[1:])]
        yield Row(f"{dist} {dtype}", "memset", out.nbytes,
                  ours.seconds(out, dist=dist, dtype=dtype, dims=dims), memset, 0.95)


def distribution_rows(ours: Ours, out: torch.Tensor) -> Iterator[Row]:
    flags, small = (out.view(dtype)[:ELEMENTS] for dtype in (torch.bool, torch.int8))
    peers: List[Tuple[str, str, torch.Tensor, Callable[[torch.Tensor], object]]] = [
        ("bernoulli", "bool", flags, lambda x: x.bernoulli_(0.5)),
        ("lognormal", "f32", out, lambda x: x.log_normal_(0, 1)),
        ("int:min=-100,max=100", "i8", small, lambda x: x.random_(-100, 100)),
        ("truncnormal", "f32", out, torch.nn.init.trunc_normal_),
        ("normal", "f64", out.view(torch.float64), lambda x: x.normal_())]
    for dist, dtype, tensor, peer in peers:
        yield Row(f"{dist} {dtype}", "PyTorch", tensor.nbytes,
                  ours.seconds(out, dist=dist, dtype=dtype, dims=[len(tensor)]),
                  gpu_seconds(lambda: peer(tensor), runs=3), 1.3)


def rotation_rows(ours: Ours, out: torch.Tensor) -> Iterator[Row]:
    dims = [32, 4096, 32, 128]
    q = out.view(torch.bfloat16)[:ELEMENTS // 2].view(dims)
    cos, sin = torch.rand(2, 4096, 1, 128, dtype=q.dtype, device="cuda")

    def rotate() -> torch.Tensor:
        q.normal_()
        return q * cos + torch.cat((-q[..., 64:], q[..., :64]), dim=-1) * sin
    rotated = ours.arrays(dims=dims, tensors={
        "q": {"dist": "normal", "dtype": "bf16"}, "table": {"dims": [4096, 128], "dist": "rope"},
        "rotated": {"from": "q", "rotate": {"table": "table"}}})[-1]
    yield Row("rotated bf16 Q", "PyTorch, drawn and rotated", q.nbytes,
              gpu_seconds(ours.filler(out, rotated)), gpu_seconds(rotate), 3)


def shard_rows(ours: Ours, out: torch.Tensor) -> Iterator[Row]:
    """Columns of bf16 normals. A lane must pass over the draws before them, so position matters."""
    def seconds(width: int, columns: int, first: int) -> float:
        return ours.seconds(out, dist="normal", dtype="bf16", dims=[size // 2 // columns, width],
                            slice=f":, {first}:{first + columns}")

    size = ELEMENTS // 2
    peer = gpu_seconds(out.view(torch.bfloat16)[:size // 2].normal_)
    yield Row("4096 of 32768 columns, slowest shard", "PyTorch", size,
              max(seconds(32768, 4096, first) for first in range(0, 32768, 4096)), peer, 1)
    yield Row("4096 of 32768 columns, slowest position", "PyTorch", size,
              max(seconds(32768, 4096, first) for first in range(8192, 16384, 349)), peer, 1)
    for columns, rate in [(512, 300), (128, 150)]:
        mean = statistics.mean(seconds(32768, columns, first) for first in range(0, 16384, 512))
        yield Row(f"{columns} of 32768 columns, mean", f"{rate} GB/s", size, mean,
                  size / rate / 1e9, 1)
    yield Row("512 of 4096 columns", "PyTorch", size, seconds(4096, 512, 3584), peer)


def small_rows(ours: Ours, out: torch.Tensor) -> Iterator[Row]:
    for elements in (1 << 16, 1 << 18, 1 << 20):
        fill = ours.filler(out, ours.arrays(dist="normal", dims=[elements])[0])
        ours_seconds, peer = (gpu_seconds(work, calls=200)
                              for work in (fill, out[:elements].normal_))
        yield Row(f"{elements >> 10} Ki normal f32, {ours_seconds * 1e6:.1f} us",
                  f"PyTorch, {peer * 1e6:.1f} us", 4 * elements, ours_seconds, peer, 1)


def stream_rows(ours: Ours, out: torch.Tensor) -> Iterator[Row]:
    for dtype, item in [("f32", 4), ("bf16", 2)]:
        first, second = (ours.seconds(out, dist="normal", dtype=dtype,
                                      engine=f"xorshift:version={version}") for version in (1, 2))
        yield Row(f"normal {dtype}, stream 2", "stream 1", item * ELEMENTS, second, first, 0.95)


def check_rows(ours: Ours, out: torch.Tensor) -> Iterator[Row]:
    """With a tolerance, every element is a little off."""
    read = gpu_seconds(out.sum)
    for dist, dtype, rtol in [("normal", "f32", 0), ("uniform", "f32", 0), ("normal", "f32", 1e-5),
                              ("normal", "bf16", 0)]:
        array = ours.arrays(dist=dist, dtype=dtype)[0]
        size = ours.library.tgen_array_bytes(array)
        ours.filler(out, array)
        if rtol:
            out *= 1 + rtol / 10
        seconds = median_seconds(lambda: ours.call(
            "tgen_check_device", ours.context, array, None, None, c_void_p(out.data_ptr()),
            c_size_t(size), c_double(rtol), c_double(0), None, None))
        yield Row(f"check {dist} {dtype}{' within a tolerance' if rtol else ''}", "PyTorch's sum",
                  size, seconds, read * size / out.nbytes,
                  0.8 if dtype == "f32" else None)


def jax_rows(ours: Ours, out: torch.Tensor) -> Iterator[Row]:
    """JAX's values, like ours, do not depend on how a tensor is split. It fills its own buffer."""
    if not importlib.util.find_spec("jax"):
        return
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax = importlib.import_module("jax")
    jax.config.update("jax_threefry_partitionable", True)
    key = jax.random.key(0)
    for name, dtype, item in [("f32", "float32", 4), ("bf16", "bfloat16", 2)]:
        draw = jax.jit(functools.partial(jax.random.normal, shape=[ELEMENTS], dtype=dtype))
        yield Row(f"normal {name}", f"JAX {jax.__version__}", item * ELEMENTS,
                  ours.seconds(out, dist="normal", dtype=name),
                  median_seconds(lambda: draw(key).block_until_ready()))


def earlier_rows(ours: Ours, out: torch.Tensor, earlier: Optional[Ours]) -> Iterator[Row]:
    """The targets are against version 1.0, which made a block format's two arrays apart."""
    if not earlier:
        return
    for dtype, bits in [("mxfp4", 4.25), ("mxfp8", 8.25), ("nvfp4", 4.5)]:
        yield Row(f"normal {dtype}", "earlier", int(ELEMENTS * bits / 8),
                  ours.scaled_seconds(out, dist="normal", dtype=dtype),
                  earlier.seconds(out, dist="normal", dtype=dtype), 1.7)
    faster = ["normal bf16 round=stochastic", "normal e4m3fn round=stochastic",
              *(f"normal:{modifier} f32" for modifier in
                ("zeros=0.5", "sparse=2:4", "outliers=0.01", "specials=0.01", "integer=1")),
              "normal f32 engine=ck", "normal f32 engine=xorwow"]
    same = ["bits u32", "uniform f32", "normal f32", "normal bf16", "normal f16", "normal e4m3fn",
            "bits u32 engine=philox", "uniform f32 engine=ck", "rope f32"]
    for case in faster + same:
        settings = recipe(case, ELEMENTS)
        size = sum(map(ours.library.tgen_array_bytes, ours.arrays(**settings)))
        yield Row(case, "earlier", size, ours.seconds(out, **settings),
                  earlier.seconds(out, **settings), 2.5 if case in faster else None)


def host_rows(ours: Ours, out: torch.Tensor) -> Iterator[Row]:
    pinned = torch.empty(ELEMENTS // 4, pin_memory=True)
    seconds = ours.host_seconds(pinned.data_ptr(), pinned.nbytes, dist="normal", dims=[len(pinned)])
    yield Row("normal f32 to the host, with its digest", "pinned copy", pinned.nbytes, seconds,
              gpu_seconds(lambda: pinned.copy_(out[:len(pinned)], non_blocking=True), calls=1), 0.9)
    yield Row("digest of 1 TiB of normal f32", "1 second", 1 << 40,
              ours.host_seconds(0, 0, dist="normal", dims=[1 << 38]), 1, 1)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--library", type=Path, default=ROOT / "build/libtgen.so")
    parser.add_argument("--earlier", type=Path, help="an earlier libtgen, to compare with")
    parser.add_argument("groups", nargs="*", help="of rows, such as wide or shard; by default, all")
    args = parser.parse_args()
    ours, out = Ours(args.library), torch.empty(ELEMENTS, device="cuda")
    groups: Dict[str, Callable[[Ours, torch.Tensor], Iterator[Row]]] = {
        "wide": wide_rows, "narrow": narrow_rows, "memory": memory_bound_rows,
        "distribution": distribution_rows, "rotation": rotation_rows, "shard": shard_rows,
        "small": small_rows, "stream": stream_rows, "check": check_rows, "host": host_rows,
        "jax": jax_rows,
        "earlier": functools.partial(earlier_rows, earlier=args.earlier and Ours(args.earlier))}
    if unknown := set(args.groups) - set(groups):
        parser.error(f"{min(unknown)} is not one of {', '.join(groups)}")
    rows = [row for name in args.groups or groups for row in groups[name](ours, out)]
    report(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", rows, args.json)


if __name__ == "__main__":
    main()
