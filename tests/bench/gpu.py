#!/usr/bin/env python3
"""Times libtgen on a GPU beside memset, cuRAND or rocRAND, PyTorch and a plain CK launch.

Every side fills the same buffer, and is timed by events on one stream. It needs PyTorch.
"""
import ctypes
import json
import statistics
import subprocess
import tempfile
from ctypes import byref, c_float, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Tuple

import torch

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
        self.context = c_void_p()
        self.call("tgen_context_create", 0, 0, byref(self.context))

    def call(self, name: str, *arguments: object) -> None:
        error = ctypes.create_string_buffer(1024)
        if getattr(self.library, name)(*arguments, error):
            raise RuntimeError(error.value.decode())

    def arrays(self, **settings: Any) -> List[c_void_p]:
        recipe = c_void_p()
        self.call("tgen_recipe_parse", json.dumps({"dims": [ELEMENTS], **settings}).encode(),
                  byref(recipe))
        found = (self.library.tgen_recipe_array(recipe, c_size_t(i)) for i in range(3))
        return [c_void_p(array) for array in found if array]

    def seconds(self, out: torch.Tensor, **settings: Any) -> float:
        return sum(gpu_seconds(lambda: self.call(
            "tgen_fill_device", self.context, array, None, None, c_void_p(out.data_ptr()),
            c_size_t(out.nbytes), None)) for array in self.arrays(**settings))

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
              ours.seconds(out, dist="normal", dtype="mxfp4"),
              gpu_seconds(lambda: quantise_mxfp4(out.normal_()), runs=3, calls=1), 3)

    positions = torch.arange(1 << 20, dtype=torch.float32, device="cuda")
    frequencies = 1e4 ** (-torch.arange(0, 128, 2, device="cuda") / 128)

    def rope() -> Tuple[torch.Tensor, torch.Tensor]:
        angles = torch.outer(positions, frequencies)
        return angles.cos(), angles.sin()
    yield Row("RoPE 1Mi x 128", "PyTorch, in f32", 4 * 128 << 20,
              ours.seconds(out, dist="rope", dims=[1 << 20, 128]), gpu_seconds(rope), 1)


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
    args = parser.parse_args()
    ours, out = Ours(args.library), torch.empty(ELEMENTS, device="cuda")
    rows = [row for group in (wide_rows, narrow_rows, host_rows) for row in group(ours, out)]
    report(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", rows, args.json)


if __name__ == "__main__":
    main()
