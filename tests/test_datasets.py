"""Sets of files: their layout, their contents, and what they may replace."""
import json
import os
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest

from support.datasets import MANIFEST, dlio, plain_set
from support.files import read_arrays, snapshot, write_job
from support.launch import ROOT, command, execute


def sample_and_labels(path):
    """As DLIO's readers do, with the sample axis first."""
    if path.suffix == ".hdf5":
        with h5py.File(path) as file:
            assert sorted(file) == ["labels", "records_0"] and file["records_0"].chunks is None
            return file["records_0"][...], file["labels"][...]
    if path.suffix == ".npz":
        with np.load(path) as file:
            assert list(file) == ["x", "y"]
            return np.moveaxis(file["x"], 2, 0), file["y"]
    return np.moveaxis(np.load(path), 2, 0), np.zeros(2, "i8")


@pytest.mark.parametrize("extension", ["hdf5", "npz", "npy"])
def test_dlio_layout_at_any_rank_count(tgen, tmp_path, extension):
    job = [*dlio(files=10, samples=2), "--format", extension]
    report = tgen.json(*job, "-o", "a", ranks=3)
    names = [f"train/img_{i:02}_of_10.{extension}" for i in range(10)]
    assert sorted(snapshot(tmp_path / "a")) == [MANIFEST, "train", *names, "valid"]
    shapes = set()
    for name in names:
        samples, labels = sample_and_labels(tmp_path / "a" / name)
        assert (samples.dtype, len(samples)) == (np.uint8, 2)
        assert (labels.dtype, labels.tolist()) == (np.int64, [0, 0])
        shapes.add(samples.shape)
    assert len(shapes) > 5
    arrays = [sample_and_labels(tmp_path / "a" / name) for name in names]
    sizes = [sum(each[i].nbytes for each in arrays) for i in range(1 if extension == "npy" else 2)]
    assert [tensor["bytes"] for tensor in report["tensors"]] == sizes
    digests = [int(tensor["digest"], 16) for tensor in report["tensors"]]
    assert sum(digests) % 2**64 == int(report["digest"], 16)

    manifest = json.loads((tmp_path / "a" / MANIFEST).read_text())
    assert [manifest[key] for key in ("complete", "files", "bytes", "digest")] == [
        1, 10, report["bytes"], report["digest"]]
    tgen(*job, "-o", "b", "--slab", "1000")
    assert snapshot(tmp_path / "b") == snapshot(tmp_path / "a")
    assert tgen(*job, "--digest-only", ranks=4).stdout.strip() == report["digest"]


@pytest.mark.parametrize("workload", ["cosmoflow", "resnet50"])
def test_subfolders_and_splits(tgen, tmp_path, workload):
    tgen(*dlio(workload, files=12, valid_files=2, subfolders=10, samples=2), "--format", "npy",
         "-o", "a")
    found = sorted(str(path.relative_to(tmp_path / "a")) for path in tmp_path.rglob("*.npy"))
    assert found == sorted([f"train/{i % 10:02}/img_{i:02}_of_12.npy" for i in range(12)]
                           + [f"valid/{i:02}/img_{i}_of_2.npy" for i in range(2)])


def test_sides_follow_their_distribution(tgen, tmp_path):
    tgen(*dlio(files=400, side=50, side_std=8), "--format", "npy", "-o", "a")
    sides = np.array([np.load(path).shape[:2] for path in tmp_path.rglob("*.npy")])
    assert np.allclose(sides.mean(axis=0), 49.5, atol=1.5)
    assert np.allclose(sides.std(axis=0), 8, atol=1.2)
    assert abs(np.corrcoef(sides.T)[0, 1]) < 0.2


def test_h5bench_particles(tgen, tmp_path):
    tgen("--job", ROOT / "jobs" / "h5bench-particles.yaml", "--set", "particles=1001", "--set",
         "timesteps=2", "-o", "a.h5", ranks=3)
    with h5py.File(tmp_path / "a.h5") as file:
        assert sorted(file) == ["Timestep_0", "Timestep_1"]
        assert {name: (data.dtype, data.shape) for name, data in file["Timestep_1"].items()} == {
            name: ("i4" if name == "id_1" else "f4", (1001,))
            for name in "x y z px py pz id_1 id_2".split()}


def test_a_file_depends_on_its_number_alone(tgen, tmp_path):
    tgen(*plain_set(tmp_path, 2, 100), "-o", "few", ranks=4)
    tgen(*plain_set(tmp_path, 9, 100, subfolders=2, format="safetensors"), "-o", "many")
    tgen("--dims", 100, "--dtype", "u8", "--key", "x#1", "-o", "alone.raw")
    alone = (tmp_path / "alone.raw").read_bytes()
    assert (tmp_path / "few" / "file_1.raw").read_bytes() == alone
    assert read_arrays(tmp_path / "many" / "1" / "file_1.safetensors") == {"x": alone}


def test_ranks_share_the_files_by_bytes(tgen, tmp_path):
    job = write_job(tmp_path, {
        "files": {"count": 40, "format": "raw", "draw": {"n": "normal:mean=100,std=400"}},
        "tensors": {"x": {"dims": ["n", 1000], "dtype": "u8"}}})
    shares = [rank["share"] for rank in tgen.json("--job", job, "-o", "a", ranks=3)["per_rank"]]
    sizes = [path.stat().st_size for path in sorted((tmp_path / "a").glob("*.raw"))]
    ranges = [range(*share["files"][0]) for share in shares]
    assert [file for files in ranges for file in files] == list(range(40))
    for share, files in zip(shares, ranges):
        assert share["bytes"] == sum(sizes[file] for file in files)
        assert abs(share["bytes"] - sum(sizes) / 3) <= max(sizes)
    plan = tgen.json("--job", job, "--dry-run", "--ranks", 3)
    assert [rank["share"] for rank in plan["per_rank"]] == shares


def test_dry_run_of_ten_million_files(tgen, tmp_path):
    plan = tgen.json(*dlio(files=10**7, side=1000, side_std=10), "-o", "a", "--dry-run", "--ranks",
                     100000)
    assert (plan["files"], plan["ranks"]) == (10**7, 100000)
    assert plan["bytes"] == pytest.approx(999.5**2 * 10**7, rel=1e-4)
    assert not os.listdir(tmp_path)


@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="a sanitizer needs memory of its own")
def test_memory_does_not_follow_a_files_size(tgen, tmp_path):
    measure = ("import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
               "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)")
    job = command(*plain_set(tmp_path, 1, 300 << 20, format="npz"), "-o", "a", "--device", "cpu")
    peak_kib = int(execute([sys.executable, "-c", measure, *job], cwd=tmp_path).stdout)
    shutil.rmtree(tmp_path / "a")
    assert peak_kib < 256 << 10


def test_hdf5_layouts_apply_to_each_file(tgen, tmp_path):
    tgen(*plain_set(tmp_path, 3, 5000, format="hdf5"), "--chunks", 1024, "--deflate", 1, "-o", "a",
         ranks=3)
    (tmp_path / "a" / "file_1.hdf5").unlink()
    tgen("verify", "a", "--repair")
    for path in (tmp_path / "a").glob("*.hdf5"):
        with h5py.File(path) as file:
            assert (file["x"].chunks, file["x"].compression) == ((1024,), "gzip")
    tgen("verify", "a")


def contents(folder):
    return b"".join(path.read_bytes() for path in sorted(folder.glob("*.raw")))


def compression(data):
    if not shutil.which("zstd"):
        pytest.skip("zstd is not installed")
    return len(data) / len(subprocess.run(["zstd", "--long"], input=data, capture_output=True,
                                          check=True).stdout)


def blocks(data, size):
    return [data[start:start + size] for start in range(0, len(data), size)]


def test_default_data_neither_compresses_nor_deduplicates(tgen, tmp_path):
    tgen(*plain_set(tmp_path, 64, 256 << 10), "-o", "a", ranks=3)
    data = contents(tmp_path / "a")
    assert compression(data) <= 1
    assert len(set(blocks(data, 512))) == len(data) // 512


@pytest.mark.parametrize("compress, dedupe, block", [
    (2, 1, 4096), (1, 2, 4096), (1.5, 3, 8192), (4, 1.25, 65536), (1, 4, 512), (10, 1, 4096)])
def test_chosen_ratios(tgen, tmp_path, compress, dedupe, block):
    dist = f"bits:compress={compress},dedupe={dedupe},block={block}"
    tgen(*plain_set(tmp_path, 4, 4 << 20, dist), "-o", "a")
    every = blocks(contents(tmp_path / "a"), block)
    unique = dict.fromkeys(every)
    assert len(every) / len(unique) == pytest.approx(dedupe, rel=0.05)
    assert compression(b"".join(unique)) == pytest.approx(compress, rel=0.05)


def test_force_replaces_our_files_and_no_others(tgen, tmp_path):
    tgen(*dlio(files=9, subfolders=3), "-o", "a")
    mine = ["notes.txt", "train/1/img_9_of_9.npz", "train/img_00_of_12.npz.bak"]
    for name in mine:
        (tmp_path / "a" / name).write_text("mine")
    before = snapshot(tmp_path / "a")
    assert "--force" in tgen(*dlio(files=12), "-o", "a", status=2).stderr
    assert "another recipe" in tgen(*dlio(files=12), "-o", "a", "--resume", status=2).stderr
    assert snapshot(tmp_path / "a") == before

    tgen(*dlio(files=12), "-o", "fresh")
    for seed in (1, 0):
        tgen(*dlio(files=12), "--seed", seed, "-o", "a", "--force", ranks=3)
    assert snapshot(tmp_path / "a") == {**snapshot(tmp_path / "fresh"), "train/1": None,
                                        **dict.fromkeys(mine, b"mine")}


@pytest.mark.parametrize("over_a_dataset", [False, True])
def test_a_name_that_is_taken_is_refused_even_with_force(tgen, tmp_path, over_a_dataset):
    if over_a_dataset:
        tgen(*dlio(files=3), "-o", "a")
    (tmp_path / "a" / "train").mkdir(parents=True, exist_ok=True)
    (tmp_path / "a" / "train" / "img_6_of_7.npz").write_text("mine")
    before = snapshot(tmp_path)
    assert "img_6_of_7" in tgen(*dlio(), "-o", "a", "--force", ranks=3, status=2).stderr
    assert snapshot(tmp_path) == before


def test_a_link_does_not_lead_out_of_the_folder(tgen, tmp_path):
    tgen(*dlio(), "-o", "a")
    (tmp_path / "a" / "train").rename(tmp_path / "elsewhere")
    (tmp_path / "a" / "train").symlink_to(tmp_path / "elsewhere")
    before = snapshot(tmp_path)
    assert "link" in tgen(*plain_set(tmp_path / "a", 2, 8), "-o", "a", "--force", status=2).stderr
    (tmp_path / "a" / "job.json").unlink()
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("name", ["../x{index}", "/x{index}", "a/../../{index}"])
def test_a_pattern_cannot_leave_the_folder(tgen, tmp_path, name):
    tgen(*plain_set(tmp_path, 2, 8, name=name), "-o", "a", status=2)
    assert os.listdir(tmp_path) == ["job.json"]


@pytest.mark.parametrize("args, cause", [
    ([], "-o DIR"),
    (["-o", "-"], "folder"),
    (["-o", "a.h5"], "--format hdf5"),
    (["-o", "no/such"], "does not exist"),
    (["-o", "job.json"], "not a folder"),
    (["-o", "a", "--grid", "1"], "--grid"),
    (["-o", "a", "--deflate", "1"], "for hdf5"),
])
def test_refusals_leave_nothing(tgen, tmp_path, args, cause):
    assert cause in tgen(*plain_set(tmp_path, 2, 8), *args, status=2).stderr
    assert os.listdir(tmp_path) == ["job.json"]
