#!/usr/bin/env python3
"""Times one core's generation beside numpy and Random123, and its digest beside its bare fill."""
import subprocess
from pathlib import Path
from typing import List

import numpy as np

from common import Row, instruction_sets, median_seconds, options, rates, report

ELEMENTS = 1 << 22
SIZE = 4 * ELEMENTS


def numpy_seconds(method: str) -> float:
    """Of the faster of numpy's default and its quickest generator, into memory that exists."""
    out = np.ones(ELEMENTS, np.float32)
    draws = [getattr(np.random.Generator(bits(0)), method)
             for bits in (np.random.PCG64, np.random.SFC64)]
    return min(median_seconds(lambda: draw(dtype=np.float32, out=out)) for draw in draws)


def main() -> None:
    args = options(__doc__).parse_args()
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
              for name, ours in [("normal", normal), ("uniform", uniform)])]
    models = [line.partition(":")[2].strip()
              for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line]
    report(f"One core of {models[0] if models else 'this CPU'}", rows, args.json)


if __name__ == "__main__":
    main()
