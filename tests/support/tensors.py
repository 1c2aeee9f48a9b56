"""Makes many tensors in one run of the program, for the tests of values.

TGEN_TEST_DEVICE (default cpu) says where they are made.
"""
import json
import os
import tempfile
from pathlib import Path
from typing import Any, Dict, List, Mapping, Sequence

import h5py
import numpy as np

from reference import formats
from support.launch import ROOT, Program

DEVICE = os.environ.get("TGEN_TEST_DEVICE", "cpu")
Tensor = Mapping[str, Any]


def vectors(name: str) -> List[Dict[str, Any]]:
    return json.loads((ROOT / "tests" / "vectors" / f"{name}.json").read_text())["cases"]


def from_hex(patterns: Sequence[str]) -> np.ndarray:
    """Bit patterns as unsigned integers of their own width."""
    return np.array([int(pattern, 16) for pattern in patterns], f"u{len(patterns[0]) // 2}")


def listed(numbers: Any) -> Dict[str, Any]:
    """The `values` distribution of exactly these floats."""
    return {"name": "values", "list": [("-" if np.signbit(x) else "") + abs(float(x)).hex()
                                       for x in numbers]}


def rocrand_settings(case: Mapping[str, Any]) -> Dict[str, Any]:
    """A case of rocrand.json in our own words."""
    dist, _, dtype = case["dist"].rpartition("_")
    shape = {"mean": case["mean"], "std": case["stddev"]} if "stddev" in case else {}
    return {"engine": case["engine"].replace("4x32_10", ""), "api": case["api"],
            "seed": case["seed"], "subsequence": case.get("subsequence", 0),
            "offset": case["engine_offset"], "dist": dist.replace("_", "") or "bits",
            "dtype": dtype, **shape}


def rocrand_tensor(settings: Mapping[str, Any]) -> Dict[str, Any]:
    engine = "{engine}:api={api},offset={offset}".format(**settings)
    if settings["api"] == "device":
        engine += f",subsequence={settings['subsequence']}"
    shape = {key: settings[key] for key in ("mean", "std") if key in settings}
    return {"engine": engine, "seed": str(settings["seed"]), "dtype": settings["dtype"],
            "dist": {"name": settings["dist"], **shape}}


def same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    """Equal floats, where the sign of a zero counts and all NaNs are alike."""
    return a.shape == b.shape and bool(
        np.all((a == b) & (np.signbit(a) == np.signbit(b)) | np.isnan(a) & np.isnan(b)))


def stored_items(dataset: h5py.Dataset) -> np.ndarray:
    """The file's own bytes, as unsigned integers an item wide."""
    file_type = dataset.id.get_type()
    size = file_type.get_size()
    items = np.empty(dataset.shape, f"u{size}" if size <= 8 else f"V{size}")
    if items.size:
        dataset.id.read(h5py.h5s.ALL, h5py.h5s.ALL, items, mtype=file_type)
    return items


class Made:
    """One run's arrays. made[name] gives numbers, and made.stored[name] the items as stored."""

    def __init__(self, tensors: Mapping[str, Tensor], *flags: object, **options: Any):
        self.tensors = tensors
        self.stored: Dict[str, np.ndarray] = {}
        device = options.pop("device", DEVICE)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "job.json").write_text(json.dumps({"tensors": tensors}))
            self.report = Program(folder).json("--job", "job.json", "--device", device, "-o",
                                               "out.h5", *flags, **options)
            with h5py.File(folder / "out.h5") as file:
                file.visititems(self._keep)

    def _keep(self, name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            self.stored[name] = stored_items(item)

    def __getitem__(self, name: str) -> np.ndarray:
        owner, _, part = name.partition("/")
        tensor = self.tensors[owner]
        tensor = {**self.tensors.get(tensor.get("from", owner), {}), **tensor}
        dtype = tensor.get("store_as", tensor.get("dtype", "f32"))
        if dtype == "nvfp4":
            dtype = {"codes": "e2m1", "scales": "e4m3fn", "tensor_scale": "f32"}[part]
        elif dtype in formats.MX:
            dtype = {"codes": formats.MX[dtype], "scales": "e8m0"}[part]
        return formats.decode(self.stored[name], dtype)


def refusal(tgen: Program, *args: object) -> str:
    """The message of a request that must be refused."""
    return tgen(*args, "--digest-only", "--device", "cpu", status=2).stderr
