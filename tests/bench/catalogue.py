#!/usr/bin/env python3
"""Lists elements a second for the main dtypes, distributions and engines on each back end.

With --gpu, each of the GPU's tensors is also compared with the CPU's, by digest.
"""
import json
import sys
from typing import Any, Dict, List

from common import instruction_sets, options, rates

WIDTH = 128
FLOATS = "f64 f32 f16 bf16 e4m3fn e5m2 e4m3fnuz e5m2fnuz e2m3 e3m2 e2m1".split()
BLOCKS = "mxfp8 mxfp8-e5m2 mxfp6 mxfp6-e3m2 mxfp4 nvfp4".split()
MAIN_CASES = [  # dist, dtype, then other keys
    "bits u32", "normal f64", "normal bf16", "normal e4m3fn", "normal mxfp4",
    "normal bf16 round=stochastic", "normal:zeros=0.5 f32", "truncnormal f32",
    "int:max=7 i32", "zipf:n=50000,s=1.1 i32", "permutation i32", "bits:compress=2,dedupe=2 u32",
    "rope f32", "normal bf16 rotate=half", "normal f32 engine=philox", "normal f32 engine=ck",
    "normal f32 engine=mrg32k3a",
]
CASES = [
    *(f"normal {dtype}" for dtype in FLOATS + BLOCKS),
    *(f"uniform {dtype}" for dtype in "f64 f32 bf16 e4m3fn e8m0 mxfp4".split()),
    *(f"int:max=7 {dtype}" for dtype in "i64 u64 i32 u32 i16 u16 i8 u8 int4 uint4 bf16".split()),
    "int:max=1e15 i64", "bits u32", "bits:compress=2,dedupe=2 u32", "bernoulli bool",
    "lognormal f32", "exponential f32", "truncnormal f32", "truncnormal:min=3 f32",
    "zipf:n=50000,s=1.1 i32", "permutation i32", "offsets:total=1e12 i64", "const f32",
    "values:list=1;2;3 f32", "iota f32", "index f32", "identity f32", "checkerboard f32",
    "trig f32", "rope f32", "rope bf16", "rope-random f32", "normal:zeros=0.5 f32",
    "normal:sparse=2:4 f32", "normal:outliers=0.01 f32", "normal:specials=0.01 f32",
    "normal i8", "normal bf16 round=stochastic", "normal e4m3fn round=ck-stochastic",
    "normal mxfp4 store_as=bf16", "normal bf16 rotate=half",
    "int:max=7 i8 engine=ck", "uniform f32 engine=ck", "normal f32 engine=ck",
    *(f"{dist} engine={engine}" for engine in ("philox", "xorwow", "mrg32k3a")
      for dist in ("bits u32", "normal f32", "normal f64")),
    "bits u32 engine=philox:api=curand", "bits u32 engine=xorwow:api=device",
    "bits u32 engine=mrg32k3a:api=device",
]


def recipe(case: str, elements: int) -> Dict[str, Any]:
    dist, dtype, *others = case.split()
    tensor = {"dims": [elements // WIDTH, WIDTH], "dist": dist, "dtype": dtype,
              **dict(other.split("=", 1) for other in others)}
    pairing = tensor.pop("rotate", None)
    if not pairing:
        return tensor
    return {"tensors": {"x": tensor, "table": {"dims": tensor["dims"], "dist": "rope"},
                        "y": {"from": "x", "rotate": {"table": "table", "pairing": pairing}}}}


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--all", action="store_true",
                        help="every case, and the reference back end, to show any scalar code")
    args = parser.parse_args()
    cases, sizes = (CASES, {"reference": 1 << 17}) if args.all else (MAIN_CASES, {})
    sizes.update(dict.fromkeys(instruction_sets(), 1 << 22))
    if args.gpu:
        sizes["gpu"] = 1 << 28
    columns: Dict[str, List[float]] = {}
    different: List[str] = []
    for device, elements in sizes.items():
        recipes = [recipe(case, elements) for case in cases]
        results = rates(args.programs, device, 1, "time", recipes)
        columns[device] = [elements / result["fill_seconds"] / 1e9 for result in results]
        if device == "gpu":
            expected = rates(args.programs, "cpu", 0, "digest", recipes)
            different = [case for case, ours, theirs in zip(cases, results, expected)
                         if ours["digest"] != theirs["digest"]]
    print("| Billions of elements a second |", " | ".join(columns).replace("reference", "scalar"),
          "|\n|---|" + "--:|" * len(columns))
    for case, *values in zip(cases, *columns.values()):
        print(f"| `{case}` |", *(f"{x:.0f} |" if x >= 10 else f"{x:.2f} |" for x in values))
    if args.json:
        args.json.write_text(json.dumps({"cases": cases, "rates": columns}))
    if different:
        sys.exit(f"the GPU and the CPU differ on: {', '.join(different)}")


if __name__ == "__main__":
    main()
