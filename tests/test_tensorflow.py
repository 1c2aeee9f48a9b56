"""TensorFlow reads from TFRecord the values that the npz of the same recipe has."""
import pytest

from support.files import write_job
from support.tables import arrays_of, every_type, random_table

tf = pytest.importorskip("tensorflow")
pytestmark = pytest.mark.tensorflow


def check(tfrecord, index, npz):
    """TensorFlow checks both checksums of each record."""
    arrays = arrays_of(npz)
    records = list(tf.data.TFRecordDataset(str(tfrecord)).as_numpy_iterator())
    assert {len(array) for array in arrays.values()} == {len(records)}
    offset, lines = 0, ""
    for row, record in enumerate(records):
        rows = {name: array[row].tobytes() for name, array in arrays.items()}
        features = {name: {"bytes_list": {"value": [data]}} for name, data in rows.items()}
        features.setdefault("size", {"int64_list": {"value": [sum(map(len, rows.values()))]}})
        expected = tf.train.Example(features={"feature": features})
        assert tf.train.Example.FromString(record) == expected
        assert len(record) == expected.ByteSize()
        lines += f"{offset} {len(record) + 16}\n"
        offset += len(record) + 16
    assert (index.read_text(), tfrecord.stat().st_size) == (lines, offset)
    return records


@pytest.mark.parametrize("job, ranks", [
    ({"tensors": every_type(300)}, 3), ({"dims": [0, 5]}, 3), ({"dims": [2, 700001]}, 5),
    ({"tensors": {"size": {"dims": [9]}, "x": {"dims": [9, 2]}}}, 1),
    *((random_table(seed), 1) for seed in range(6))])
def test_one_file(tgen, tmp_path, job, ranks):
    write_job(tmp_path, job)
    tgen("--job", "job.json", "-o", "t.tfrecord", ranks=ranks)
    tgen("--job", "job.json", "-o", "t.npz")
    check(tmp_path / "t.tfrecord", tmp_path / "t.tfrecord.idx", tmp_path / "t.npz")


@pytest.mark.parametrize("job, samples, size", [("mlperf-resnet50", 20, 338**2),
                                                ("mlperf-cosmoflow", 1, 2828486)])
def test_shipped_jobs_parse_as_dlio_parses_them(tgen, tmp_path, job, samples, size):
    tgen("--job", job, "--set=files=2", "--set=valid_files=1", "--set=subfolders=2",
         f"--set=samples={samples}", "-o", "a", ranks=3)
    (tmp_path / "job.json").write_text(tgen("info", "a", "--as-job").stdout)
    tgen("--job", "job.json", "--format", "npz", "-o", "b")
    for folder, name in (("train/1", "img_1_of_2"), ("valid", "img_0_of_1")):
        records = check(tmp_path / f"a/{folder}/{name}.tfrecord",
                        tmp_path / f"a/index/{folder[:5]}/{name}.tfrecord.idx",
                        tmp_path / f"b/{folder}/{name}.npz")
        parsed = tf.io.parse_example(records, {"image": tf.io.FixedLenFeature([], tf.string),
                                               "size": tf.io.FixedLenFeature([], tf.int64)})
        assert list(map(len, parsed["image"].numpy())) == list(parsed["size"].numpy())
        assert parsed["size"].numpy() == pytest.approx(size, rel=0.1)
