"""Every format, as its real readers see it."""
import io
import json
import os
import zipfile

import h5py
import numpy as np
import pytest

from support.files import flip_bit, read_arrays, safetensors_header, snapshot, write_job

# Shards are uneven at 3 and 4 ranks, and some are empty.
TENSORS = {
    "bytes": {"dims": [7], "dtype": "u8", "dist": "iota"},
    "layers/0/w": {"dims": [5, 70001], "dtype": "i32", "dist": "iota"},
    "empty": {"dims": [3, 0], "dtype": "f32"},
    "one": {"dims": [1], "dtype": "f64", "dist": "const:value=2.5"},
    "half": {"dims": [2, 3], "dtype": "f16", "dist": "iota"},
}
EXPECTED = {
    "bytes": np.arange(7, dtype="u1"),
    "layers/0/w": np.arange(5 * 70001, dtype="i4").reshape(5, -1),
    "empty": np.zeros((3, 0), "f4"),
    "one": np.array([2.5]),
    "half": np.arange(6, dtype="f2").reshape(2, 3),
}
OUTPUTS = ["out.h5", "out.safetensors", "out.npz", "out.npy", "out.raw"]
IOTA = ["--dims", "5,1001", "--dtype", "i32", "--dist", "iota"]
IOTA_ARRAYS = {"data": np.arange(5005, dtype="i4").tobytes()}


@pytest.fixture
def job(tmp_path):
    return ["--job", write_job(tmp_path, {"tensors": TENSORS})]


@pytest.mark.parametrize("name", OUTPUTS)
@pytest.mark.mpich
def test_arrays_read_back_and_bytes_do_not_depend_on_ranks(tgen, tmp_path, job, name):
    tgen(*job, "-o", name, ranks=3)
    assert read_arrays(tmp_path / name) == {key: a.tobytes() for key, a in EXPECTED.items()}
    first = snapshot(tmp_path / name)
    tgen(*job, "-o", name, "--force")
    assert snapshot(tmp_path / name) == first
    tgen(*job, "-o", name, "--force", "--slab", "100k", "--aggregate", "on", ranks=4)
    assert snapshot(tmp_path / name) == first
    assert sorted(os.listdir(tmp_path)) == ["job.json", name]
    tgen("verify", name, ranks=3)


@pytest.mark.parametrize("name", ["out.h5", "out.npz"])
def test_shapes_and_types(tgen, tmp_path, job, name):
    tgen(*job, "-o", name)
    with (h5py.File if name == "out.h5" else np.load)(tmp_path / name) as file:
        for key, expected in EXPECTED.items():
            assert (file[key].shape, file[key].dtype) == (expected.shape, expected.dtype)


@pytest.mark.parametrize("io_component", ["ompio", "romio321"])
@pytest.mark.parametrize("aggregate", ["on", "off"])
@pytest.mark.parametrize("name", ["out.h5", "out.safetensors"])
def test_column_split(tgen, tmp_path, name, aggregate, io_component):
    tgen(*IOTA, "-o", name, "--grid", "1,3", "--aggregate", aggregate, ranks=3,
         env={"OMPI_MCA_io": io_component})
    assert read_arrays(tmp_path / name) == IOTA_ARRAYS


@pytest.mark.parametrize("io_component", ["ompio", "romio321"])
@pytest.mark.parametrize("folder", ["a: b", "long" * 60 + "/" + "x" * 100], ids=["colon", "long"])
def test_paths_that_mpi_io_cannot_take(tgen, tmp_path, folder, io_component):
    (tmp_path / folder).mkdir(parents=True)
    tgen(*IOTA, "-o", f"{folder}/o:1.h5", "--hint", "cb_nodes=2", ranks=3,
         env={"OMPI_MCA_io": io_component})
    assert os.listdir(tmp_path / folder) == ["o:1.h5"]
    assert read_arrays(tmp_path / folder / "o:1.h5") == IOTA_ARRAYS


def test_a_size_in_a_hint_may_have_a_unit(tgen):
    """Read as 16 bytes, this buffer would need minutes."""
    tgen("--dims", "2048,1024", "--grid", "1,3", "--aggregate", "on", "--hint",
         "cb_buffer_size=16Mi", "-o", "a.h5", ranks=3)


def test_a_file_that_cannot_fit_is_not_allocated(tgen, small_disk):
    disk = small_disk(1 << 20)
    assert "4.00 GiB, as only" in tgen("--dims", "1Gi", "-o", disk / "a.h5", status=3).stderr
    assert not os.listdir(disk)


def test_npy_is_what_numpy_saves(tgen, tmp_path):
    report = tgen.json(*IOTA, "-o", "a.npy", ranks=3)
    saved = io.BytesIO()
    np.save(saved, np.arange(5005, dtype="i4").reshape(5, -1))
    assert (tmp_path / "a.npy").read_bytes() == saved.getvalue()
    record = json.loads((tmp_path / "a.npy.tgen.json").read_text())
    assert (record["complete"], record["digest"]) == (1, report["digest"])


def test_standard_output_is_raw(tgen):
    result = tgen(*IOTA, "-o", "-", "--slab", "1000", ranks=3, text=False)
    assert result.stdout == np.arange(5005, dtype="i4").tobytes()


def test_safetensors_has_no_gaps_and_aligns_every_array(tgen, tmp_path, job):
    report = tgen.json(*job, "-o", "a.safetensors")
    header, data = safetensors_header(tmp_path / "a.safetensors")
    metadata = header.pop("__metadata__")
    assert all(isinstance(value, str) for value in metadata.values())
    assert (metadata["format"], metadata["digest"]) == ("pt", report["digest"])
    assert list(json.loads(metadata["recipe"])["tensors"]) == list(TENSORS)
    start, reached = (tmp_path / "a.safetensors").stat().st_size - len(data), 0
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        expected = EXPECTED[name]
        assert entry == {"dtype": f"{expected.dtype.kind.upper()}{8 * expected.itemsize}",
                         "shape": list(expected.shape),
                         "data_offsets": [reached, reached + expected.nbytes]}
        assert (start + reached) % expected.itemsize == 0
        reached += expected.nbytes
    assert reached == len(data)


def test_npz_is_stored_zip64_with_right_crcs(tgen, tmp_path, job):
    tgen(*job, "-o", "a.npz")
    with zipfile.ZipFile(tmp_path / "a.npz") as archive:
        assert archive.testzip() is None
        assert {entry.compress_type for entry in archive.infolist()} == {zipfile.ZIP_STORED}
    assert b"PK\6\6" in (tmp_path / "a.npz").read_bytes()[-200:]
    with np.load(tmp_path / "a.npz") as arrays:
        assert list(json.loads(arrays["__tgen__"].tobytes())["recipe"]["tensors"]) == list(TENSORS)


@pytest.mark.parametrize("name", OUTPUTS)
def test_damage_is_found_and_repaired(tgen, tmp_path, name):
    tgen(*IOTA, "-o", name)
    path = tmp_path / name
    whole = path.read_bytes()
    flip_bit(path, len(whole) // 2)
    assert tgen.json("verify", name, status=1)["bad_elements"] == 1
    tgen("verify", name, "--repair", ranks=3)
    assert path.read_bytes() == whole

    path.write_bytes(whole + b"junk")
    assert "too long" in tgen("verify", name, status=1).stderr
    tgen("verify", name, "--repair")
    assert path.read_bytes() == whole

    path.write_bytes(whole[:-5000])
    assert "truncated" in tgen("verify", name, status=1).stderr
    if name != "out.npz":
        tgen("verify", name, "--repair")
        assert path.read_bytes() == whole


@pytest.mark.parametrize("name", ["out.h5", "out.safetensors", "out.npz", "out.npy"])
@pytest.mark.sanitize
def test_damaged_headers_give_one_message(tgen, tmp_path, name):
    tgen("--dims", "4", "-o", name)
    whole = (tmp_path / name).read_bytes()
    random = np.random.default_rng(1)
    for _ in range(6):
        content, start = bytearray(whole), random.integers(100)
        content[start:start + 24] = random.bytes(24)
        (tmp_path / name).write_bytes(content)
        result = tgen("verify", name, "--quiet", status=None)
        assert result.returncode in (1, 2) and "HDF5-DIAG" not in result.stderr, result.stderr


def test_other_programs_files_have_no_recipe(tgen, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"] = np.arange(4)
    np.savez(tmp_path / "a.npz", data=np.arange(4))
    np.save(tmp_path / "a.npy", np.arange(4))
    (tmp_path / "a.bin").touch()
    for name in ["a.h5", "a.npz", "a.npy", "a.bin"]:
        assert "no recipe" in tgen("verify", name, status=2).stderr


def test_a_folder_with_other_files_is_never_replaced(tgen, tmp_path, job):
    tgen(*job, "-o", "out.npy")
    (tmp_path / "out.npy" / "layers" / "notes.txt").write_text("mine")
    before = snapshot(tmp_path)
    assert "notes.txt" in tgen(*job, "-o", "out.npy", "--force", status=2).stderr
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("name", ["a.npy", "a.h5"])
def test_another_programs_file_under_the_records_name(tgen, tmp_path, name):
    (tmp_path / f"{name}.tgen.json").write_text("mine")
    assert "--force" in tgen(*IOTA, "-o", name, status=2).stderr
    assert snapshot(tmp_path) == {f"{name}.tgen.json": b"mine"}
    tgen(*IOTA, "-o", name, "--force")
    (tmp_path / name).unlink()
    tgen(*IOTA, "-o", name)


@pytest.mark.parametrize("names", [["a.npy/b/c", "a"], ["tgen.json/a", "b"]])
def test_a_path_cannot_be_both_file_and_folder(tgen, tmp_path, names):
    job = write_job(tmp_path, {"tensors": {name: {"dims": [2]} for name in names}})
    assert "needs the folder" in tgen("--job", job, "-o", "out.npy", status=2).stderr


@pytest.mark.parametrize("args, cause", [
    (["-o", "a.xyz"], "extension"),
    (["-o", "a", "--format", "tiff"], "unknown format"),
    (["-o", "a.npy", "--chunks", "2,2"], "for hdf5"),
    (["-o", "a.h5", "--chunks", "2,2,2"], "3 axes"),
    (["-o", "a.h5", "--hint", "striping_factor"], "KEY=VALUE"),
    (["-o", "a.h5", "--hint", "cb_buffer_size=16"], "cb_buffer_size"),
    (["-o", "-", "--format", "npy"], "only raw"),
    (["-o", "a.h5/"], "folder"),
    (["-o", "a.npz", "--name", "__tgen__"], "reserves"),
    (["-o", "a.safetensors", "--name", "__metadata__"], "reserves"),
])
def test_refusals_leave_nothing(tgen, tmp_path, args, cause):
    assert cause in tgen(*IOTA, *args, status=2).stderr
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", ["out.h5", "out.safetensors", "out.npz"])
def test_thousands_of_small_tensors(tgen, tmp_path, name):
    job = write_job(tmp_path, {"tensors": {"t{0..1999}": {"dims": [3], "dist": "iota"}}})
    tgen("--job", job, "-o", name, ranks=3)
    item = np.arange(3, dtype="f4").tobytes()
    assert read_arrays(tmp_path / name) == {f"t{i}": item for i in range(2000)}


@pytest.mark.parametrize("name, aggregate", [("o:1.h5", "off"), ("out.safetensors", "on")])
def test_across_nodes_nothing_else_appears_beside_the_output(slurm, tmp_path, name, aggregate):
    result = slurm("srun", "-N", 3, "-n", 4, "tgen-mpi", *IOTA, "-o", name, "--aggregate",
                   aggregate, "--quiet", cwd=tmp_path)
    assert (result.stderr, os.listdir(tmp_path)) == ("", [name])
    assert read_arrays(tmp_path / name) == IOTA_ARRAYS
