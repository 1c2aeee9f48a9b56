"""`dims: []` in every format."""
import json

import h5py
import numpy as np
import pytest

from support.files import flip_bit, read_arrays, safetensors_header, write_job

TENSORS = {"x": {"dims": [], "dist": "const:value=2.5"}, "line": {"dims": [1], "dist": "iota"},
           "q": {"dims": [3, 2], "dist": "iota", "quantize": "element=i8,block=tensor"}}
SHAPES = {"x": (), "line": (1,), "q/codes": (3, 2), "q/scales": ()}


def shapes_of(path):
    if path.suffix == ".safetensors":
        return {name: tuple(safetensors_header(path)[0][name]["shape"]) for name in SHAPES}
    if path.suffix == ".npy":
        return {name: np.load(path / f"{name}.npy").shape for name in SHAPES}
    if path.suffix == ".raw":
        arrays = json.loads((path / "tgen.json").read_text())["arrays"]
        return {array["name"]: tuple(array["shape"]) for array in arrays}
    with (h5py.File if path.suffix == ".h5" else np.load)(path) as file:
        return {name: file[name].shape for name in SHAPES}


@pytest.mark.parametrize("name, flags", [
    *((f"a.{extension}", "") for extension in ("h5", "safetensors", "npz", "npy", "raw")),
    ("a.h5", "--aggregate on"), ("a.h5", "--chunks 1"), ("a.h5", "--deflate 1")])
def test_a_scalar_has_no_axis(tgen, tmp_path, name, flags):
    write_job(tmp_path, {"tensors": TENSORS})
    report = tgen.json("--job", "job.json", "-o", name, *flags.split(), ranks=3)
    assert shapes_of(tmp_path / name) == SHAPES
    assert read_arrays(tmp_path / name)["x"] == np.float32(2.5).tobytes()
    assert report["tensors"][0]["dims"] == report["tensors"][0]["arrays"][0]["shape"] == []
    tgen("verify", name, ranks=3)


def test_one_scalar_from_flags(tgen, tmp_path):
    tgen("--dims", "[]", "--dist", "normal", "-o", "a.npy")
    tgen("--dims", "1", "--dist", "normal", "-o", "b.npy")
    np.save(tmp_path / "theirs.npy", np.load(tmp_path / "b.npy")[0])
    assert (tmp_path / "a.npy").read_bytes() == (tmp_path / "theirs.npy").read_bytes()
    assert tgen.json("info", "a.npy", "--stats")["recipe"]["tensors"]["data"]["dims"] == []
    flip_bit(tmp_path / "a.npy", -1)
    assert tgen.json("verify", "a.npy", status=1)["bad_elements"] == 1
    tgen("verify", "a.npy", "--repair", "--force")
    assert (tmp_path / "a.npy").read_bytes() == (tmp_path / "theirs.npy").read_bytes()


@pytest.mark.parametrize("format", ["hdf5", "npz", "safetensors"])
def test_scalars_in_a_set_of_files(tgen, tmp_path, format):
    write_job(tmp_path, {"files": {"count": 4, "format": format}, "tensors": TENSORS})
    tgen("--job", "job.json", "-o", "set", ranks=3)
    path = next((tmp_path / "set").glob("file_3.*"))
    assert shapes_of(path.rename(path.with_suffix(".h5") if format == "hdf5" else path)) == SHAPES
