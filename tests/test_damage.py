"""Damage outside the arrays' data is found, and a repair neither lies nor touches others' files."""
import json
import random
import zipfile

import h5py
import numpy as np
import pytest

from support.datasets import plain_set
from support.files import flip_bit, snapshot, write_job

TENSORS = {"w": {"dims": [8, 32], "dtype": "mxfp4", "dist": "normal"}, "x": {"dims": [3]}}


def all_of_hdf5(path):
    """What a reader gets, or None if it fails."""
    found = {}

    def note(name, item):
        data = item[()].tobytes() if isinstance(item, h5py.Dataset) else None
        found[name] = data, {key: np.asarray(value).tolist() for key, value in item.attrs.items()}

    try:
        with h5py.File(path) as file:
            file.visititems(note)
    except (OSError, KeyError, RuntimeError, ValueError, TypeError):
        return None
    return repr(found)


@pytest.mark.parametrize("extension", ["npz", "npy", "safetensors"])
@pytest.mark.sanitize
def test_every_byte_of_a_file_counts(tgen, tmp_path, extension):
    tgen(*plain_set(tmp_path, 1, 5, format=extension), "-o", "one")
    size = next((tmp_path / "one").glob("file_*")).stat().st_size
    tgen(*plain_set(tmp_path, size, 5, format=extension), "-o", "a")
    whole = snapshot(tmp_path / "a")
    for offset, path in enumerate(sorted((tmp_path / "a").glob("file_*"))):
        flip_bit(path, offset)
    report = tgen.json("verify", "a", ranks=3, status=1)
    assert (report["damaged_files"], report["altered_files"]) == (size - 5, 5)
    tgen("verify", "a", "--repair")
    assert snapshot(tmp_path / "a") == whole


@pytest.mark.parametrize("flags", [[], ["--chunks", "2,16"]])
def test_a_bit_of_hdf5_that_verify_passes_changes_nothing_for_a_reader(tgen, tmp_path, flags):
    job = write_job(tmp_path, {"files": {"count": 200, "format": "hdf5"}, "tensors": TENSORS})
    tgen("--job", job, *flags, "-o", "a")
    paths = sorted((tmp_path / "a").glob("file_*"))
    whole = [path.read_bytes() for path in paths]
    used = [
        offset for offset in range(len(whole[0])) if any(whole[0][max(offset - 7, 0):offset + 1])
    ]
    for path, offset in zip(paths, random.Random(1).sample(used, len(paths))):
        flip_bit(path, offset)
    tgen("verify", "a", "--repair")
    left = [(path, good) for path, good in zip(paths, whole) if path.read_bytes() != good]
    assert len(left) < len(paths) / 2
    for path, good in left:
        (tmp_path / "good.h5").write_bytes(good)
        assert all_of_hdf5(path) == all_of_hdf5(tmp_path / "good.h5")


@pytest.mark.parametrize("key, value", [
    ("decode", np.zeros(16, "f4")), ("nibble_order", np.bytes_("high-first")),
    ("logical_shape", np.array([4, 64], "u8")), ("decode", None)])
def test_an_altered_attribute(tgen, tmp_path, key, value):
    tgen("--job", write_job(tmp_path, {"tensors": TENSORS}), "-o", "a.h5")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        attributes = file["w/codes"].attrs
        del attributes[key]
        if value is not None:
            attributes[key] = value
    assert key in tgen("verify", "a.h5", status=1).stderr
    assert key in tgen("verify", "a.h5", "--repair", status=1).stderr


@pytest.mark.sanitize
def test_a_damaged_zip_directory(tgen, tmp_path):
    path = tmp_path / "a.npz"
    tgen("--job", write_job(tmp_path, {"tensors": TENSORS}), "-o", path)
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        start = archive.start_dir
    for offset in start, start + 16, start + 42, start + 47:  # mark, CRC, offset and name
        flip_bit(path, offset)
        assert f"byte {offset}" in tgen("verify", path, status=1).stderr
        tgen("verify", path, "--repair", ranks=3)
        assert path.read_bytes() == whole


def test_a_damaged_chunk_index_is_never_made_worse(tgen, tmp_path):
    path = tmp_path / "a.h5"
    tgen("--dims", "8,32", "--chunks", "2,32", "-o", path)
    whole, good = path.read_bytes(), all_of_hdf5(path)
    with h5py.File(path) as file:
        address = next(iter(file.values())).id.get_chunk_info(1).byte_offset
    entry = whole.index(address.to_bytes(8, "little"), whole.index(b"TREE"))
    for offset, bit in [(0, 0), (0, 4), (1, 0), (1, 1), (1, 3), (2, 0), (-24, 1), (-32, 0),
                        (-28, 0)]:
        damaged = bytearray(whole)
        damaged[entry + offset] ^= 1 << bit
        path.write_bytes(damaged)
        if tgen("verify", path, "--repair", status=None).returncode == 0:
            assert all_of_hdf5(path) == good
            tgen("verify", path)
        else:
            assert path.read_bytes() == damaged


@pytest.mark.parametrize("name, theirs", [("m.npy", np.arange(5000, dtype="f4")),
                                          ("m.npy", np.arange(7)),
                                          ("m.npy", np.zeros((50, 100), "f4")),
                                          ("m.npy", np.ones(9000)),
                                          ("m.bin", np.arange(5000, dtype="f4")),
                                          ("m.bin", np.arange(3.0))])
def test_repair_spares_an_array_that_was_saved_over_ours(tgen, tmp_path, name, theirs):
    tgen("--dims", 5000, "-o", name)
    ours = snapshot(tmp_path)
    np.save(tmp_path / name, theirs) if name.endswith("npy") else theirs.tofile(tmp_path / name)
    before = snapshot(tmp_path)
    assert "--force" in tgen("verify", name, "--repair", ranks=3, status=2).stderr
    assert snapshot(tmp_path) == before
    tgen("verify", name, "--repair", "--force")
    assert snapshot(tmp_path) == ours


@pytest.mark.parametrize("theirs", [
    {"version": "1.0.0", "name": "a package"}, {"version": "1.0.0", "status": 0, "owner": "x"}])
def test_a_report_replaces_only_a_report(tgen, tmp_path, theirs):
    (tmp_path / "r.json").write_text(json.dumps(theirs, indent=2))
    assert "is no report" in tgen("--dims", 4, "--digest-only", "--report", "r.json",
                                  status=2).stderr
    assert json.loads((tmp_path / "r.json").read_text()) == theirs


def test_a_report_inside_the_output(tgen, tmp_path):
    job = plain_set(tmp_path, 3, 10)
    for flag in "--resume", "--force":
        tgen(*job, "-o", "ds", "--report", "ds/r.json", flag)
        assert json.loads((tmp_path / "ds/r.json").read_text())["files"] == 3
    for name, cause in ("file_0.raw", "the set's files"), ("tgen-manifest.json", "records"):
        assert cause in tgen(*job, "-o", "new", "--report", f"new/{name}", status=2).stderr
    assert "nothing but" in tgen("--dims", 4, "-o", "a.npy/", "--report", "a.npy/r.json",
                                 status=2).stderr


def test_threads_share_a_crc(tgen, tmp_path):
    tgen("--dims", 5_000_001, "--threads", 3, "-o", "a.npz")
    with zipfile.ZipFile(tmp_path / "a.npz") as archive:
        assert archive.testzip() is None
