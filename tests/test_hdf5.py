"""What is particular to HDF5: layouts, attributes, and files that were tampered with."""
import json

import h5py
import numpy as np
import pytest

from reference import formats
from support.files import flip_bit, write_job

IOTA = ["--dims", "50,1001", "--dtype", "i32", "--dist", "iota"]
VALUES = np.arange(50 * 1001, dtype="i4").reshape(50, -1)


def text(attribute):
    return attribute.decode() if isinstance(attribute, bytes) else attribute


def test_attributes_hold_the_record(tgen, tmp_path):
    report = tgen.json(*IOTA, "--seed", 7, "-o", "a.h5", ranks=3)
    with h5py.File(tmp_path / "a.h5") as file:
        record = {key: text(value) for key, value in file.attrs.items()}
        recipe = record.pop("recipe")
        assert record == {"format_version": 1, "stream_version": 1, "complete": 1,
                          "digest": report["digest"]}
        assert {key: text(value) for key, value in file["data"].attrs.items()} == {
            "dtype": "i32", "digest": report["tensors"][0]["digest"]}
        assert file["data"].chunks is None
    tgen("--job", write_job(tmp_path, json.loads(recipe)), "-o", "again.h5")
    assert (tmp_path / "again.h5").read_bytes() == (tmp_path / "a.h5").read_bytes()


@pytest.mark.mpich
def test_chunked_files_do_not_depend_on_ranks(tgen, tmp_path):
    tgen(*IOTA, "--chunks", "16,300", "-o", "a.h5")
    tgen(*IOTA, "--chunks", "16,300", "-o", "b.h5", "--grid", "1,5", ranks=5)
    whole = (tmp_path / "a.h5").read_bytes()
    assert (tmp_path / "b.h5").read_bytes() == whole
    with h5py.File(tmp_path / "b.h5") as file:
        assert file["data"].chunks == (16, 300)
        np.testing.assert_array_equal(file["data"], VALUES)
        offset = file["data"].id.get_chunk_info(15).byte_offset
    flip_bit(tmp_path / "b.h5", offset)
    assert tgen.json("verify", "b.h5", status=1)["mismatches"][0]["index"] == [48, 900]
    tgen("verify", "b.h5", "--repair", ranks=3)
    assert (tmp_path / "b.h5").read_bytes() == whole


@pytest.mark.parametrize("ranks, chunks", [(1, []), (3, []), (4, ["--chunks", "20,1001"])])
@pytest.mark.mpich
def test_deflate(tgen, tmp_path, ranks, chunks):
    tgen(*IOTA, "--deflate", 4, *chunks, "-o", "a.h5", ranks=ranks)
    with h5py.File(tmp_path / "a.h5") as file:
        assert (file["data"].compression, file["data"].compression_opts) == ("gzip", 4)
        np.testing.assert_array_equal(file["data"], VALUES)
        chunk = file["data"].id.get_chunk_info(0)
    assert (tmp_path / "a.h5").stat().st_size < VALUES.nbytes / 2
    tgen("verify", "a.h5", ranks=3)
    flip_bit(tmp_path / "a.h5", chunk.byte_offset + chunk.size // 2)
    assert "HDF5-DIAG" not in tgen("verify", "a.h5", status=1).stderr
    assert "deflated" in tgen("verify", "a.h5", "--repair", status=2).stderr


@pytest.mark.mpich
def test_align(tgen, tmp_path):
    job = write_job(tmp_path, {"tensors": {name: {"dims": [300001]} for name in "abc"}})
    tgen("--job", job, "--align", "1Mi", "-o", "a.h5", ranks=3)
    with h5py.File(tmp_path / "a.h5") as file:
        assert [file[name].id.get_offset() % 2**20 for name in "abc"] == [0, 0, 0]


@pytest.mark.mpich
def test_codes_come_with_their_meaning(tgen, tmp_path):
    names = ["e4m3fn", "e4m3fnuz", "e5m2fnuz", "e2m3", "e3m2", "e2m1", "e8m0", "int4", "uint4"]
    tensors = {name: {"dims": [3, 8], "dtype": name, "dist": "const:value=2"} for name in names}
    tgen("--job", write_job(tmp_path, {"tensors": tensors}), "-o", "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        for name in names:
            codes, attributes = file[name][...], file[name].attrs
            assert (codes.dtype, text(attributes["dtype"])) == (np.uint8, name)
            np.testing.assert_array_equal(attributes["decode"], formats.table(name))
            if name in formats.PACKED:
                assert text(attributes["nibble_order"]) == "low-first"
                assert list(attributes["logical_shape"]) == [3, 8]
                codes = formats.unpack(codes)
            np.testing.assert_array_equal(attributes["decode"][codes], np.full((3, 8), 2))


@pytest.mark.parametrize("dtype, dist, packing", [("int4", "int:min=-3,max=4", "pk_i4"),
                                                  ("e2m1", "uniform:min=-6,max=6", "f4x2")])
def test_attributes_decode_cks_packed_types(tgen, tmp_path, dtype, dist, packing):
    recipe = ["--dims", "4,64", "--engine", "ck", "--dist", dist, "--dtype", dtype]
    tgen(*recipe, "-o", "packed.h5")
    tgen(*recipe, "--store-as", "f32", "-o", "wide.h5")
    with h5py.File(tmp_path / "packed.h5") as packed, h5py.File(tmp_path / "wide.h5") as wide:
        codes, attributes = packed["data"][...], packed["data"].attrs
        assert text(attributes["packing"]) == packing
        step = {"low-first": 1, "high-first": -1}[text(attributes["nibble_order"])]
        nibbles = np.stack([codes & 15, codes >> 4][::step], axis=-1).reshape(4, 64)
        np.testing.assert_array_equal(attributes["decode"][nibbles], wide["data"])


def replace_data(path, **dataset):
    with h5py.File(path, "r+") as file:
        attributes = dict(file["data"].attrs)
        del file["data"]
        file.create_dataset("data", **dataset).attrs.update(attributes)


@pytest.mark.parametrize("dataset, cause", [
    ({"data": VALUES.reshape(1001, 50)}, "shape"),
    ({"data": VALUES.view("u4")}, "type"),
    ({"shape": VALUES.shape, "dtype": "i4"}, "no data"),
    ({"shape": VALUES.shape, "dtype": "i4", "external": "other.bin"}, "another file"),
], ids=["shape", "type", "unwritten", "external"])
@pytest.mark.mpich
def test_another_dataset_never_passes(tgen, tmp_path, dataset, cause):
    tgen(*IOTA, "-o", "a.h5")
    VALUES.tofile(tmp_path / "other.bin")
    replace_data(tmp_path / "a.h5", **dataset)
    assert cause in tgen("verify", "a.h5", status=1).stderr


def test_a_link_to_another_file_is_not_followed(tgen, tmp_path):
    tgen(*IOTA, "-o", "a.h5")
    (tmp_path / "b.h5").write_bytes((tmp_path / "a.h5").read_bytes())
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        del file["data"]
        file["data"] = h5py.ExternalLink("b.h5", "data")
    assert "'data'" in tgen("verify", "a.h5", status=1).stderr
