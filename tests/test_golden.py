"""Files of earlier releases still verify, and the same commands still make them."""
import pytest

from support.files import read_arrays, snapshot
from support.launch import PROGRAM, ROOT, execute

GOLDEN = ROOT / "tests" / "golden"
NAMES = ["v1.h5", "v1.safetensors", "v1.npz", "v1.npy", "v1.raw", "v1-folder", "v1-chunked.h5",
         "v1-deflated.h5", "v1-dataset", "stream-2.safetensors", "v1.parquet", "v1.tfrecord",
         "v1.indexed_binary", "v1-dlio-tfrecord", "v1-dlio-mmap_indexed_binary", "v1-dlio-jpeg",
         "v1-dlio-png", "v1-dlio-parquet", "v1-shards"]


@pytest.mark.parametrize("name", NAMES)
def test_verifies(tgen, name):
    tgen("verify", GOLDEN / name, ranks=3)


def test_is_made_again(tmp_path):
    """What surrounds the arrays in HDF5 and ZIP may differ with the version of their library."""
    execute([GOLDEN / "make.sh", PROGRAM], cwd=tmp_path)
    for made in (path for path in tmp_path.rglob("*") if path.is_file()):
        read = read_arrays if made.suffix in (".h5", ".npz") else snapshot
        assert read(made) == read(GOLDEN / made.relative_to(tmp_path)), made.name
    assert set(NAMES) <= {path.name for path in tmp_path.iterdir()}
