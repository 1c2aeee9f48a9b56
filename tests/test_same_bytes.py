"""A file's bytes depend on its recipe alone, and memory does not depend on its size."""
import random
import shutil

import h5py
import numpy as np
import pytest

from support.faults import contents, every_stack
from support.launch import MPIEXEC, PROGRAM, execute

JOB = """
seed: 5
tensors:
  weights: {dims: [5, 301, 211], dist: normal}
  few_rows: {dims: [2, 3, 1], dtype: i64, dist: "int:min=-7,max=1000"}
  empty: {dims: [0, 4, 2]}
  flat: {dims: [100003], dtype: bf16}
  blocks: {dims: [3, 7, 96], dtype: mxfp4, dist: normal}
  scaled: {dims: [3, 50, 48], dtype: nvfp4, dist: normal, tensor_scale: auto}
  rope: {dims: [77, 32], dist: rope}
"""
FORMATS = ["hdf5", "safetensors", "npy", "npz", "raw"]


@pytest.fixture
def make(tgen, tmp_path):
    """make(flags..., ranks=) gives the files that the job makes, and its digest."""
    (tmp_path / "job.yaml").write_text(JOB)

    def run(*flags, form="hdf5", **options):
        (tmp_path / "made").mkdir()
        report = tgen.json("--job", "job.yaml", "--format", form, "-o", "made/out", *flags,
                           **options)
        files = contents(tmp_path / "made")
        shutil.rmtree(tmp_path / "made")
        return report["digest"], {name: hash(data) for name, data in files.items()}
    return run


@pytest.mark.parametrize("form", FORMATS)
def test_rank_counts(make, form):
    alone = make(form=form)
    for ranks in (2, 3, 4, 7) if form == "hdf5" else (3, 7):
        assert make(form=form, ranks=ranks) == alone, ranks


def test_digest_only_agrees(make, tgen):
    digest, _ = make()
    for ranks, flags in (1, []), (7, ["--slab", "10000"]), (4, ["--grid", "1,2,2"]):
        tgen("--job", "job.yaml", "--digest-only", "--expect", digest, *flags, ranks=ranks)


@every_stack
def test_grids(make, env, aggregate):
    for form, grid, ranks in ("hdf5", "1,1,3", 3), ("hdf5", "2,2", 4), ("safetensors", "1,3", 3):
        assert make("--grid", grid, *aggregate, form=form, ranks=ranks, env=env) == make(form=form)


def test_slabs_and_threads(make):
    plain = make()
    for flags in ["--slab", 97], ["--slab", "4Ki"], ["--slab", "1Ti"], ["--checkpoint", "100k"]:
        assert make(*flags) == plain, flags
    for threads in 1, 2, 5:
        assert make("--threads", threads, "--device", "cpu") == plain, threads


@pytest.mark.parametrize("isa", ["reference", "baseline", "avx2", "avx512"])
def test_instruction_sets(make, tgen, isa):
    probe = tgen("--dims", 1, "--digest-only", "--isa", isa, "--json", status=None)
    if probe.returncode and isa.startswith("avx"):
        pytest.skip(probe.stderr.strip())
    assert isa in probe.stdout
    assert make("--isa", isa) == make()


def test_gpu(make, tgen):
    probe = tgen("--dims", 1, "--digest-only", "--device", "gpu", status=None)
    if "no GPU" in probe.stderr:
        pytest.skip(probe.stderr.strip())
    assert make("--device", "gpu", ranks=3) == make("--device", "cpu")


def test_chunks_and_alignment(make):
    layout = ["--chunks", "2,64,50", "--align", "8Ki"]
    alone = make(*layout)
    assert alone[0] == make()[0]
    assert make(*layout, "--slab", "30k", ranks=3) == alone
    assert make(*layout, "--grid", "1,2,2", ranks=4) == alone


@pytest.mark.parametrize("seed", range(8))
def test_any_split_puts_each_element_in_its_place(tgen, tmp_path, seed):
    draw = random.Random(seed)
    dims = [draw.choice([1, 2, 5, 13, 64]) for _ in range(draw.randint(1, 4))]
    ranks, grid = draw.choice([3, 4, 6]), [1] * len(dims)
    for factor in {3: [3], 4: [2, 2], 6: [2, 3]}[ranks]:
        grid[draw.randrange(len(dims))] *= factor
    flags = ["--slab", draw.choice([1000, 5000, "1Mi"])]
    flags += draw.choice([[], ["--grid", "x".join(map(str, grid))]])
    flags += draw.choice([[], ["--chunks", ",".join(str(draw.randint(3, 9)) for _ in dims)]])
    flags += draw.choice([[], [], ["--deflate", 1]])
    tgen("--dims", ",".join(map(str, dims)), "--dtype", "u32", "--dist", "iota", *flags,
         "-o", "a.h5", ranks=ranks)
    with h5py.File(tmp_path / "a.h5") as file:
        assert np.array_equal(file["data"], np.arange(np.prod(dims)).reshape(dims))
    tgen("verify", "a.h5")


@pytest.mark.parametrize("edge", [2**32, 2**40, 2**59])
def test_far_windows(tgen, edge):
    def window(dims, block, *recipe, ranks=1):
        return tgen("--dims", dims, "--slice", block, *recipe, "-o", "-", ranks=ranks,
                    text=False).stdout

    across = f"{edge - 30000}:{edge + 30000}"
    indices = window(2 * edge, across, "--dtype", "i64", "--dist", "iota:start=0", ranks=3)
    assert indices == np.arange(edge - 30000, edge + 30000, dtype="<i8").tobytes()

    normals = window(2 * edge, across, "--dist", "normal", ranks=3)
    beyond = window(f"2,{edge}", "1:2,0:30000", "--dist", "normal")
    assert beyond == normals[4 * 30000:] != window(30000, ":", "--dist", "normal")


def peak_mib(tmp_path, *args, ranks=1):
    """The most memory that any rank held."""
    timer = shutil.which("time") or pytest.skip("GNU time is not installed")
    log = tmp_path / "peaks"
    log.write_text("")
    execute([MPIEXEC, "-n", ranks, timer, "-a", "-o", log, "-f", "%M", PROGRAM, *args,
             "--device", "cpu"], cwd=tmp_path)
    return max(map(int, log.read_text().split())) / 1024


def test_memory_is_flat_even_when_one_row_is_huge(tmp_path):
    def writing(dims, *flags):
        return peak_mib(tmp_path, "--dims", dims, "-o", "a.h5", "--threads", 1, "--force", *flags)

    small = writing("1,16Mi")
    assert writing("1,160Mi", "--direct", "off") < small + 16
    # From 256 MiB on, the default takes direct I/O's buffers too.
    assert writing("1,208Mi") < writing("1,64Mi") + 16
    assert peak_mib(tmp_path, "verify", "a.h5", "--slab", "1Ti") < 256
    assert peak_mib(tmp_path, "--dims", "1,160Mi", "-o", "a.h5", "--force", "--slab", "1Ti",
                    "--aggregate", "on", ranks=3) < 256
    assert peak_mib(tmp_path, "--dims", "1,1Gi", "--digest-only", "--threads", 1) < small + 16
    (tmp_path / "a.h5").unlink()
