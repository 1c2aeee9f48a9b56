"""Signals, kill -9 and --resume. TGEN_KILL_ROUNDS sets the length of the kill-and-resume loop."""
import json
import os
import random
import signal
import time

import pytest

from support.faults import (JOB, JOB_BYTES, OMPIO, ROMIO, SLOWLY, contents, flip_bit, messages,
                            saved_progress, signal_ranks, wait_for, wait_for_checkpoint)
from support.launch import Program, rank_pids


def bytes_made(report):
    return sum(rank["share"]["bytes"] for rank in report["per_rank"])


@pytest.fixture
def uninterrupted(tmp_path_factory):
    def files(*args):
        folder = tmp_path_factory.mktemp("uninterrupted")
        Program(folder)(*args)
        return contents(folder)
    return files


@pytest.fixture
def interrupt(tgen, tmp_path):
    def run(name, *args, number=signal.SIGTERM, which=slice(-1, None), **options):
        """Starts a job, and sends a signal to its last rank after a checkpoint."""
        before = saved_progress(tmp_path / name)
        with tgen.start(*args, "-o", name, *SLOWLY, **options) as process:
            wait_for_checkpoint(process, tmp_path / name, before)
            signal_ranks(process, number, which)
            stdout, stderr = process.communicate(timeout=60)
        assert process.returncode != 0 and (process.returncode == 75 or number == signal.SIGKILL)
        return stdout, stderr
    return run


@pytest.mark.parametrize("name, number, ranks, later_ranks", [
    ("a.h5", signal.SIGTERM, 3, 4), ("a.safetensors", signal.SIGUSR1, 4, 1),
    ("a.npy", signal.SIGINT, 1, 3), ("a.raw", signal.SIGTERM, 3, 7)])
@pytest.mark.mpich
@pytest.mark.sanitize
def test_a_signal_loses_nothing(tgen, tmp_path, interrupt, uninterrupted, name, number, ranks,
                                later_ranks):
    stdout, stderr = interrupt(name, *JOB, "--json", number=number, ranks=ranks)
    [message] = messages(stderr)
    assert number.name in message and "--resume" in message
    stopped = json.loads(stdout)
    assert stopped["status"] == 75 and "digest" not in stopped
    assert not (tmp_path / name).exists()

    report = tgen.json(*JOB, "-o", name, "--resume", ranks=later_ranks)
    assert report["resumed_bytes"] == bytes_made(stopped) == JOB_BYTES - bytes_made(report)
    assert contents(tmp_path) == uninterrupted(*JOB, "-o", name)


@pytest.mark.parametrize("how", ["dtype: mxfp8", "quantize: 'element=i8,block=64'"])
def test_all_ranks_share_the_scales_and_can_stop_among_them(tgen, tmp_path, tmp_path_factory,
                                                            interrupt, uninterrupted, how):
    """The scales are the file's last bytes in one case, and its first in the other."""
    job = tmp_path_factory.mktemp("job") / "job.yaml"
    job.write_text(f"{{dims: [2001, 4096], dist: normal, {how}}}")
    args = ["--job", job]
    plan = tgen.json(*args, "-o", "a.safetensors", "--dry-run", "--ranks", 3)["plan"]["shards"]
    [cut] = plan["cuts"]
    scales = 2001 * 4096 // (32 if "mx" in how else 16)
    assert scales <= min(cut, plan["size"] - cut) < scales + 8192
    for ranks in (3, 2):
        interrupt("a.safetensors", *args, "--resume", ranks=ranks)
    assert tgen.json(*args, "-o", "a.safetensors", "--resume", ranks=4)["resumed_bytes"] > 0
    assert contents(tmp_path) == uninterrupted(*args, "-o", "a.safetensors")
    tgen("verify", "a.safetensors", ranks=3)


@pytest.mark.parametrize("name, flags", [("a.h5", []), ("a.h5", ["--chunks", "16,100"]),
                                         ("a", ["--format", "npy"])])
def test_many_stops_at_other_splits(tgen, tmp_path, tmp_path_factory, interrupt, uninterrupted,
                                    name, flags):
    job = tmp_path_factory.mktemp("job") / "job.yaml"
    job.write_text("""
        tensors:
          small{0..3}: {dims: [30, 50]}
          large{0..1}: {dims: [1000, 2000], dist: normal}
          scaled: {dims: [900, 320], dtype: nvfp4, dist: normal, tensor_scale: auto}
    """)
    args = ["--job", job, *flags]
    for ranks, grid in (4, ["--grid", "2,2"]), (3, []), (2, ["--grid", "1,2"]):
        interrupt(name, *args, "--resume", *grid, ranks=ranks, which=slice(None))
    assert tgen.json(*args, "-o", name, "--resume", ranks=5)["resumed_bytes"] > 0
    assert contents(tmp_path) == uninterrupted(*args, "-o", name)


@pytest.mark.parametrize("aggregate", ["on", "off"])
def test_stop_among_many_small_tensors(tgen, tmp_path, tmp_path_factory, interrupt, uninterrupted,
                                       aggregate):
    job = tmp_path_factory.mktemp("job") / "job.yaml"
    job.write_text("""
        tensors:
          a{1..500}: {dims: [40, 70], dist: normal}
          empty: {dims: [0]}
          b{1..500}: {dims: [3001], dist: normal}
    """)
    interrupt("a.h5", "--job", job, "--aggregate", aggregate, ranks=3)
    assert tgen.json("--job", job, "-o", "a.h5", "--resume", ranks=4)["resumed_bytes"] > 0
    assert contents(tmp_path) == uninterrupted("--job", job, "-o", "a.h5")


def test_kill_loses_at_most_one_checkpoint(tgen, tmp_path, interrupt, uninterrupted):
    interrupt("a.raw", *JOB, number=signal.SIGKILL, ranks=3)
    whole = uninterrupted(*JOB, "-o", "a.raw")
    partial = (tmp_path / "a.raw.partial").read_bytes()
    written = 4 * sum(partial[i:i + 4] != bytes(4) for i in range(0, JOB_BYTES, 4))
    resumed = tgen.json(*JOB, "-o", "a.raw", "--resume")["resumed_bytes"]
    assert 0 < resumed <= written <= resumed + (384 << 10)
    assert contents(tmp_path) == whole


def wait_until_written(process, output, part):
    """Until the job is at work and has saved this part of JOB, where it saves any, or has ended."""
    def reached():
        if output.exists():
            return True
        if not rank_pids(process) or not os.path.exists(f"{output}.progress"):
            return False
        progress = saved_progress(output)
        if not progress:
            return part == 0 or output.suffix == ".npz"
        return 4 * sum(end - begin for *_, begin, end in progress["left"]) <= (1 - part) * JOB_BYTES
    wait_for(process, reached)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TGEN_KILL_ROUNDS", 8))))
def test_kill_and_resume(tgen, tmp_path, uninterrupted, record_property, seed):
    """Kills a random rank at a random moment, twice, from taking the lock to renaming."""
    draw = random.Random(seed)
    env, aggregate = [OMPIO, ROMIO][seed % 2], ["on", "off"][seed // 2 % 2]
    name = draw.choice(["a.h5", "a.h5", "a.h5", "a.safetensors", "a.npy", "a.npz", "a.raw"])
    args = [*JOB, "-o", name, "--resume", "--aggregate", aggregate]
    whole = uninterrupted(*JOB, "-o", name)
    for goal in sorted(draw.choice([0, draw.random(), draw.random(), 0.95]) for _ in range(2)):
        ranks = draw.choice([3, 4, 5])
        grid = draw.choice([[], ["--grid", f"1,{ranks}"]])
        with tgen.start(*args, *grid, "--slab", "64Ki", "--checkpoint", "512Ki", ranks=ranks,
                        env=env) as process:
            wait_until_written(process, tmp_path / name, goal)
            time.sleep(draw.expovariate(1 / 0.02))
            victim = draw.randrange(ranks)
            signal_ranks(process, signal.SIGKILL, slice(victim, victim + 1))
            process.communicate(timeout=60)
        record_property("killed", process.returncode != 0)
        if process.returncode == 0 or (tmp_path / name).exists():
            assert (tmp_path / name).read_bytes() == whole[name]
            break
    record_property("resumed", tgen.json(*args, ranks=3, env=env)["resumed_bytes"])
    assert contents(tmp_path) == whole


@pytest.mark.parametrize("name", ["a.h5", "a.safetensors", "a.npy", "a.npz", "a.raw"])
def test_resume_needs_no_branch(tgen, tmp_path, name):
    job = ["--dims", "100,100", "-o", name, "--resume"]
    first = tgen.json(*job)
    os.utime(tmp_path / name, (1, 1))
    again = tgen.json(*job, ranks=3)
    assert (first["resumed_bytes"], again["resumed_bytes"]) == (0, 40000)
    assert again["tensors"] == first["tensors"] and again["digest"] == first["digest"]
    tgen(*job, "--force")
    tgen(*job, "--expect", "0" * 16, status=1)
    tgen(*job, "--seed", 1, status=2)
    assert (tmp_path / name).stat().st_mtime == 1
    os.truncate(tmp_path / name, 30000)
    tgen(*job, status=2)


def test_a_finished_file_of_another_layout_is_not_done(tgen):
    job = ["--dims", "4,6", "--resume"]
    tgen(*job, "-o", "plain.h5")
    tgen(*job, "-o", "plain.h5", "--chunks", "2,2", status=2)
    for _ in range(2):
        tgen(*job, "-o", "chunked.h5", "--chunks", "9,2")
    tgen(*job, "-o", "chunked.h5", "--chunks", "9,3", status=2)
    tgen(*job, "-o", "chunked.h5", status=2)


def test_unfinished_work_is_guarded(tgen, tmp_path, interrupt, uninterrupted):
    interrupt("a.h5", *JOB)
    left = contents(tmp_path)
    for flags, cause in [([], "--resume continues it"), (["--resume", "--seed", 1], "recipe"),
                         (["--resume", "--chunks", "9,999"], "--chunks"),
                         (["--resume", "--format", "npz"], "format")]:
        assert cause in tgen(*JOB, "-o", "a.h5", *flags, status=2).stderr
    for name in "a.h5", "a.h5.partial":
        assert "unfinished" in tgen("verify", name, status=1).stderr
    assert contents(tmp_path) == left
    tgen(*JOB, "-o", "a.h5", "--seed", 1, "--resume", "--force")
    assert contents(tmp_path) == uninterrupted(*JOB, "-o", "a.h5", "--seed", 1)


def alter_progress(folder):
    path = folder / "a.h5.progress"
    flip_bit(path, path.read_text().index('"digests":["') + 15)


@pytest.mark.parametrize("harm", [
    pytest.param(lambda folder: (folder / "a.h5.progress").unlink(), id="progress-lost"),
    pytest.param(alter_progress, id="progress-altered"),
    pytest.param(lambda folder: (folder / "a.h5.partial").unlink(), id="partial-lost"),
    pytest.param(lambda folder: os.truncate(folder / "a.h5.partial", 99999), id="partial-cut")])
@pytest.mark.sanitize
def test_doubtful_progress_is_not_trusted(tgen, tmp_path, interrupt, uninterrupted, harm):
    interrupt("a.h5", *JOB)
    harm(tmp_path)
    assert tgen.json(*JOB, "-o", "a.h5", "--resume", ranks=3)["resumed_bytes"] == 0
    assert contents(tmp_path) == uninterrupted(*JOB, "-o", "a.h5")


def test_two_phase_writes_of_an_earlier_run_are_read_back(tgen, tmp_path, interrupt):
    interrupt("a.raw", *JOB, "--aggregate", "on", ranks=3)
    flip_bit(tmp_path / "a.raw.partial", 0)
    assert "reads back wrong" in tgen(*JOB, "-o", "a.raw", "--resume", status=3).stderr
    assert os.listdir(tmp_path) == []


@pytest.mark.sanitize
def test_repair_finishes_a_partial_file(tgen, tmp_path, interrupt, uninterrupted):
    interrupt("a.h5", *JOB)
    tgen("verify", "a.h5.partial", "--repair", ranks=3)
    assert tgen.json(*JOB, "-o", "a.h5", "--resume")["resumed_bytes"] == JOB_BYTES
    assert contents(tmp_path) == uninterrupted(*JOB, "-o", "a.h5")


def test_a_report_does_not_blame_its_run_for_resumed_bytes(tgen, tmp_path, interrupt):
    interrupt("a.raw", *JOB)
    tgen(*JOB, "-o", "a.raw", "--resume", "--report", "r.json", ranks=3)
    flip_bit(tmp_path / "a.raw", 0)
    flip_bit(tmp_path / "a.raw", JOB_BYTES - 1)
    report = tgen.json("verify", "a.raw", "--written-by", "r.json", status=1)
    assert [(w["rank"], w["bad_elements"]) for w in report["written_by"]] == [(2, 1), (None, 1)]


def test_stopping_what_cannot_be_resumed(tgen, tmp_path):
    name, flags = "a.h5", ["--deflate", 9]
    with tgen.start("--dims", "64Mi", "--slab", "64Ki", "-o", name, *flags, ranks=3) as process:
        wait_for(process, (tmp_path / f"{name}.partial").exists)
        signal_ranks(process, signal.SIGTERM)
        _, stderr = process.communicate(timeout=60)
    assert process.returncode == 75 and "afresh" in stderr and os.listdir(tmp_path) == []
