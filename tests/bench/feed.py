#!/usr/bin/env python3
"""Times one rank writing f32 normals to HDF5, beside numpy or PyTorch feeding h5py.

Both sides sync the file, and start-up is left out of both: ours is timed by its own clock, less
that of a tiny run.
"""
import json
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median
from typing import Callable

import h5py
import numpy as np

from common import ROOT, Row, median_seconds, options, report

SLAB = 1 << 22
Draw = Callable[[], np.ndarray]  # gives the next slab


def numpy_draw() -> Draw:
    generator, slab = np.random.Generator(np.random.SFC64(0)), np.empty(SLAB, np.float32)
    return lambda: generator.standard_normal(dtype=np.float32, out=slab)


def torch_draw() -> Draw:
    import torch
    made, pinned = torch.randn(SLAB, device="cuda"), torch.empty(SLAB, pin_memory=True)
    return lambda: pinned.copy_(made.normal_()).numpy()


def feed(path: Path, elements: int, draw: Draw) -> None:
    with h5py.File(path, "w") as file:
        data = file.create_dataset("data", [elements], np.float32)
        for start in range(0, elements, SLAB):
            data[start:start + SLAB] = draw()
        file.flush()
        os.fsync(file.id.get_vfd_handle())


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--program", default=ROOT / "build/tgen-mpi")
    parser.add_argument("--dir", default=".", help="where the files go")
    parser.add_argument("--gib", type=int, default=2, help="each file's size")
    parser.add_argument("--gpu", action="store_true")
    args = parser.parse_args()
    elements, rows = args.gib << 28, []
    peers = [("cpu", "numpy", numpy_draw), ("gpu", "PyTorch", torch_draw)][:1 + args.gpu]
    for device, peer, start in peers:
        ours, theirs, draw = [], [], start()
        for _ in range(3):
            with tempfile.TemporaryDirectory(dir=args.dir) as folder:
                tiny, whole = (json.loads(subprocess.check_output([
                    args.program, "--dims", str(size), "--dist", "normal", "--device", device,
                    "--threads", "1", "--json", "--quiet", "-o", f"{folder}/{size}.h5"]))["seconds"]
                    for size in (1, elements))
                ours.append(whole - tiny)
                path = Path(folder, "peer.h5")
                theirs.append(median_seconds(lambda: feed(path, elements, draw), runs=1))
        rows.append(Row(f"normal f32 to HDF5, {device}", f"{peer} and h5py", 4 * elements,
                        median(ours), median(theirs)))
    report(f"One rank, in {args.dir}", rows, args.json)


if __name__ == "__main__":
    main()
