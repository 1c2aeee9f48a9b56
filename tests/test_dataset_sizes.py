"""Sets of files: drawn sizes, expressions in them, repeats across files, and trees of folders."""
import json
import random

import numpy as np
import pytest
from scipy import stats

from support.datasets import MANIFEST, plain_set
from support.files import snapshot, write_job


def make(tgen, tmp_path, files, dims, ranks=1, out="set", **more):
    """Makes a raw set of bytes, and gives its files in order."""
    job = write_job(tmp_path, {"files": {"format": "raw", **files}, "dims": dims, "dtype": "u8",
                               **more})
    report = tgen.json("--job", job, "-o", out, ranks=ranks)
    paths = sorted((tmp_path / out).rglob("*.raw"))
    assert report["bytes"] == sum(path.stat().st_size for path in paths)
    return paths


def sizes(paths):
    return np.array([path.stat().st_size for path in paths])


def test_lognormal_sizes(tgen, tmp_path):
    drawn = sizes(make(tgen, tmp_path, {"count": 1500, "draw": {
        "n": "lognormal:median=1Ki,sigma=0.7"}}, "n"))
    assert stats.kstest(drawn + 0.5, stats.lognorm(0.7, scale=1024).cdf).pvalue > 0.01


@pytest.mark.parametrize("draw, values, weights", [
    ("uniform:min=7,max=41,multiple=8", [8, 16, 24, 32, 40], [1] * 5),
    ("list:values=5,1Ki,30", [5, 1024, 30], [1] * 3),
    ({"name": "list", "values": [4, 9, "1Ki", 2], "weights": [7, 0, 1, 2.5]}, [4, 1024, 2],
     [7, 1, 2.5])])
def test_uniform_and_listed_sizes(tgen, tmp_path, draw, values, weights):
    drawn = sizes(make(tgen, tmp_path, {"count": 1500, "draw": {"n": draw}}, "n"))
    counts = [np.sum(drawn == value) for value in values]
    assert sum(counts) == 1500
    assert stats.chisquare(counts, 1500 * np.array(weights) / sum(weights)).pvalue > 0.01


def test_expressions_follow_python(tgen, tmp_path):
    chance = random.Random(11)
    forms = ["n*k", "(n+m)*{}", "n*m//{}+1", "900-n-{}", "-(-n//{})", "n/4+m*{}", "(m-50)//{}+50"]
    texts = [form.format(chance.randrange(2, 9)) for form in forms]
    job = write_job(tmp_path, {
        "params": {"k": 3},
        "files": {"count": 20, "format": "npz",
                  "draw": {"n": "uniform:max=200,multiple=4", "m": "normal:mean=9,std=3"}},
        "tensors": {f"t{i}": {"dims": [text]} for i, text in enumerate(["n", "m", *texts])}})
    report = tgen.json("--job", job, "-o", "set", ranks=3)
    total = 0
    for path in (tmp_path / "set").glob("*.npz"):
        with np.load(path) as file:
            n, m, *lengths = (len(file[name]) for name in file)
        assert lengths == [eval(text, {"n": n, "m": m, "k": 3}) for text in texts]
        total += 4 * (n + m + sum(lengths))
    assert report["bytes"] == total
    stored = json.loads(tgen("info", "set", "--as-job").stdout)
    assert stored["tensors"]["t2"]["dims"] == ["n*3"]
    tgen("verify", "set")


@pytest.mark.parametrize("ratio, draw", [(4, "list:values=4Ki"), (2.5, "list:values=4Ki"),
                                         (4, "lognormal:median=9000")])
def test_dedupe_spans_files(tgen, tmp_path, ratio, draw):
    paths = make(tgen, tmp_path, {"count": 200, "dedupe": ratio, "draw": {"n": draw}}, "n", ranks=3)
    blocks = [data[at:at + 4096] for data in (path.read_bytes() for path in paths)
              for at in range(0, len(data), 4096)]
    assert len(blocks) / len(set(blocks)) == pytest.approx(ratio, rel=0.01)
    tgen("verify", "set")


@pytest.mark.parametrize("count, size, dist, files, notice", [
    (9, 4096, "bits:dedupe=4", {}, "dedupe=4 comes to 1, as a file has too few blocks"),
    (9, 1024, "bits:compress=2", {}, "compress=2 comes to 1,"),
    (5, 4096, "bits", {"dedupe": 4}, "dedupe=4 comes to 2.5, as there are too few files"),
    (8, 65536, "bits:dedupe=4,compress=2", {"dedupe": 2}, None)])
def test_a_ratio_out_of_reach_gets_a_notice(tgen, tmp_path, count, size, dist, files, notice):
    result = tgen(*plain_set(tmp_path, count, size, dist, **files), "-o", "set")
    said = result.stdout + result.stderr
    assert notice in said if notice else "comes to" not in said


@pytest.mark.parametrize("ranks, draw", [(3, "list:values=16"), (5, "lognormal:median=9000")])
def test_ranks_share_no_folder_of_a_tree(tgen, tmp_path, ranks, draw):
    files = {"splits": {"train": 101, "valid": 30}, "folders": {"files": 7}, "draw": {"n": draw}}
    job = write_job(tmp_path, {"files": {"format": "raw", **files}, "dims": "n", "dtype": "u8"})
    report = tgen.json("--job", job, "-o", "set", ranks=ranks)
    paths = sorted((tmp_path / "set").rglob("*.raw"))
    folders = [{path.parent for begin, end in rank["share"]["files"] for path in paths[begin:end]}
               for rank in report["per_rank"]]
    assert all(folders) and sum(map(len, folders)) == len(set.union(*folders)) == 15 + 5


def test_a_tree_of_folders_at_any_rank_count(tgen, tmp_path):
    files = {"count": 130, "folders": {"files": 4, "levels": 3, "fanout": 3}}
    paths = make(tgen, tmp_path, files, [16], ranks=3)
    assert [str(path.relative_to(tmp_path / "set")) for path in paths] == [
        f"{i // 36}/{i // 12 % 3}/{i // 4 % 3}/file_{i:03}.raw" for i in range(130)]
    make(tgen, tmp_path, files, [16], out="alone")
    assert snapshot(tmp_path / "alone") == snapshot(tmp_path / "set")
    assert (tmp_path / "set" / MANIFEST).exists()
