"""Jobs whose tensors share their first axis, for the formats that store rows."""
import random
from pathlib import Path
from typing import Any, Dict, List

import numpy as np

DTYPES = ["f64", "f32", "f16", "bf16", "e4m3fn", "bool", "i8", "i16", "i32", "i64", "u8", "u16",
          "u32", "u64"]


def every_type(rows: int) -> Dict[str, Any]:
    """Each type as a scalar column and as a list, and arrays that are packed or complex."""
    tensors: Dict[str, Any] = {
        f"{dtype}{suffix}": {"dims": dims, "dtype": dtype}
        for dtype in DTYPES for suffix, dims in (("", [rows]), (".list", [rows, 3]))}
    return {**tensors, "one": {"dims": [rows, 1]}, "cube": {"dims": [rows, 2, 5, 7]},
            "int4": {"dims": [rows, 6], "dtype": "int4"},
            "blocks": {"dims": [rows, 64], "dtype": "mxfp4", "dist": "normal"},
            "rope": {"dims": [rows, 8], "dist": "rope:layout=complex"}}


def random_table(seed: int) -> Dict[str, Any]:
    """Lengths lie on both sides of those at which a varint or a list's header grows."""
    chance = random.Random(seed)
    rows = chance.choice([1, 14, 15, 16, 63, 64, 513, 1100])
    shapes: List[List[int]] = [[], [], [1], [2], [64], [65], [127], [128], [9, 11]]
    return {"seed": seed, "row_group": chance.choice([0, 1 + rows // 17, 15, 512, rows + 1]),
            "tensors": {"c" * chance.choice([1, 130]) + str(i): {
                "dims": [rows, *chance.choice(shapes)], "dtype": chance.choice(DTYPES)}
                for i in range(chance.choice([1, 2, 14, 15]))}}


def arrays_of(npz: Path) -> Dict[str, np.ndarray]:
    with np.load(npz) as archive:
        return {name: archive[name] for name in archive if name != "__tgen__"}
