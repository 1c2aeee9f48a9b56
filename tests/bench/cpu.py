#!/usr/bin/env python3
"""Times one core's generation beside numpy, Random123 and MKL, and beside its own simpler cases."""
import ctypes
import ctypes.util
import os
import subprocess
from pathlib import Path
from typing import Any, Dict, List, Sequence, Tuple

import numpy as np

from common import Row, instruction_sets, median_seconds, options, rates, report

ELEMENTS = 1 << 22
SIZE = 4 * ELEMENTS
MKL_ENGINES = {"MT19937": 8, "SFMT19937": 13, "ARS5": 15, "Philox": 16}  # VSL_BRNG_* over 2^20
# Each with the least share of bf16 normals' elements a second that it should reach.
COSTLIER: List[Tuple[str, Dict[str, Any], float]] = [
    ("normal mxfp4, codes and scales", {"dist": "normal", "dtype": "mxfp4"}, 1 / 1.6),
    ("normal f32, zeros=0.5", {"dist": "normal:zeros=0.5"}, 1 / 2),
    ("truncnormal f32", {"dist": "truncnormal"}, 0.29),
    ("zipf i32", {"dist": "zipf:n=50000,s=1.1", "dtype": "i32"}, 0.115),
    ("rotated bf16", {"tensors": {
        "x": {"dims": [1, ELEMENTS // 4096, 32, 128], "dtype": "bf16", "dist": "normal"},
        "table": {"dims": [ELEMENTS // 4096, 128], "dist": "rope"},
        "y": {"from": "x", "rotate": {"table": "table"}}}}, 0.147)]


def numpy_seconds(method: str) -> float:
    """Of the faster of numpy's default and its quickest generator, into memory that exists."""
    out = np.ones(ELEMENTS, np.float32)
    draws = [getattr(np.random.Generator(bits(0)), method)
             for bits in (np.random.PCG64, np.random.SFC64)]
    return min(median_seconds(lambda: draw(dtype=np.float32, out=out)) for draw in draws)


def mkl_best(library: str, function: str, methods: Sequence[int]) -> Tuple[float, str]:
    """The seconds of its quickest engine of a long period, by its quickest method."""
    os.environ["MKL_THREADING_LAYER"] = "SEQUENTIAL"
    mkl, out, found = ctypes.CDLL(library), np.ones(ELEMENTS, np.float32), []
    for name, number in MKL_ENGINES.items():
        stream = ctypes.c_void_p()
        if mkl.vslNewStream(ctypes.byref(stream), number << 20, 1) != 0:
            continue  # ARS5 needs AES instructions
        for method in methods:
            seconds = median_seconds(lambda: mkl[function](
                method, stream, ELEMENTS, ctypes.c_void_p(out.ctypes.data), ctypes.c_float(0),
                ctypes.c_float(1)))
            assert abs(out.std() - (1 if "Gaussian" in function else 12**-0.5)) < 0.01
            found.append((seconds, f"MKL {name}"))
        mkl.vslDeleteStream(ctypes.byref(stream))
    return min(found)


def costlier_rows(programs: Path, isa: str) -> List[Row]:
    """Their rates count elements, not bytes."""
    recipes = [recipe if "tensors" in recipe else {"dims": [ELEMENTS], **recipe}
               for recipe in [{"dist": "normal", "dtype": "bf16"}, *(row[1] for row in COSTLIER)]]
    plain, *others = rates(programs, isa, 1, "time", recipes)
    return [Row(f"{isa} {name}, in elements", "our bf16 normals", ELEMENTS, ours["fill_seconds"],
                plain["fill_seconds"], target)
            for (name, _, target), ours in zip(COSTLIER, others)]


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--mkl", default=ctypes.util.find_library("mkl_rt"),
                        help="the path of libmkl_rt.so (default: the installed one, if any)")
    args = parser.parse_args()
    recipes = [{"dims": [ELEMENTS], "dist": "normal"}, {"dims": [ELEMENTS], "dist": "uniform"},
               {"dims": [ELEMENTS], "dtype": "u32", "engine": "philox"}]
    peer = f"numpy {np.__version__}"
    buffer = np.ones(SIZE, np.uint8)
    rows: List[Row] = []
    for isa in instruction_sets():
        normal, uniform, philox = rates(args.programs, isa, 1, "time", recipes)
        scalar = float(subprocess.check_output([args.programs / "plain_philox", str(ELEMENTS)]))
        rows += [
            Row(f"{isa} normal f32", peer, SIZE, normal["fill_seconds"],
                numpy_seconds("standard_normal"), 12),
            Row(f"{isa} uniform f32", peer, SIZE, uniform["fill_seconds"],
                numpy_seconds("random"), 6),
            Row(f"{isa} uniform f32", "memset", SIZE, uniform["fill_seconds"],
                median_seconds(lambda: buffer.fill(1))),
            Row(f"{isa} Philox bits", "Random123", SIZE, philox["fill_seconds"], scalar, 2.5),
            *(Row(f"{isa} digest-only {name}", "our bare fill", SIZE, ours["digest_seconds"],
                  ours["fill_seconds"], 0.75)
              for name, ours in [("normal", normal), ("uniform", uniform)]),
            *costlier_rows(args.programs, isa)]
    if args.mkl:  # it picks its own instruction set, so it meets our best
        for name, ours, function, methods in [("normal", normal, "vsRngGaussian", [0, 1, 2]),
                                              ("uniform", uniform, "vsRngUniform", [0])]:
            seconds, engine = mkl_best(args.mkl, function, methods)
            rows.append(Row(f"{isa} {name} f32", engine, SIZE, ours["fill_seconds"], seconds))
    models = [line.partition(":")[2].strip()
              for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line]
    report(f"One core of {models[0] if models else 'this CPU'}", rows, args.json)


if __name__ == "__main__":
    main()
