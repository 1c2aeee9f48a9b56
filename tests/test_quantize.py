"""`quantize`, `parts`, `spread`, scalars, and the notice of data that has collapsed.

TGEN_TEST_DEVICE=gpu makes all the values here on the GPU.
"""
import json
import random

import h5py
import numpy as np
import pytest

from reference import formats
from reference.quantize import largest_of_blocks, quantize, spread_out, swizzle
from support.tensors import DEVICE, Made, refusal

SPREAD = "normal:spread=3,spread_block=7x20"


def source(dims, **more):
    return {"dims": dims, "dtype": "bf16", "dist": SPREAD, **more}


def parts(made, name, element, scale):
    return (formats.decode(made.stored[f"{name}/codes"], element),
            formats.decode(made.stored[f"{name}/scales"], scale))


def draw_case(rng):
    element = rng.choice(["e4m3fn", "e5m2", "e4m3fnuz", "e2m1", "e3m2", "i8", "int4"])
    scale = rng.choice(["f32", "f32", "bf16", "f16"] + ["e8m0"] * (element[0] == "e")
                       + ["e4m3fn"] * 3 * (element == "e2m1"))
    dims = [rng.randint(1, 3) for _ in range(rng.randint(0, 2))]
    dims += [rng.choice([1, 5, 64, 131]), rng.choice([2, 16, 96, 300, 2080])]
    how = {"element": element, "scale": scale, "layout": rng.choice(["plain", "plain", "swizzled"]),
           "block": [rng.choice([1, 1, 3, 32, 128, "all"]), rng.choice([1, 7, 16, 32, 128, "all"])]}
    if scale[0] != "e":
        how["arithmetic"] = rng.choice(["divide", "reciprocal", "inverted"])
    return dims, how


@pytest.mark.parametrize("ranks, flags", [(1, []), (3, ["--slab", "4KiB"]), (4, ["--grid", "2,2"])])
def test_any_blocks_on_any_split(ranks, flags):
    rng = random.Random(ranks)
    cases = [draw_case(rng) for _ in range(15 if "--slab" in flags else 40)]
    if "--grid" in flags:
        cases = [(dims[-2:], how) for dims, how in cases]
    tensors = {}
    for i, (dims, how) in enumerate(cases):
        tensors[f"w{i}"] = source(dims)
        tensors[f"q{i}"] = {"from": f"w{i}", "quantize": how}
        tensors[f"v{i}"] = {**tensors[f"q{i}"], "store_as": "f32"}
    made = Made(tensors, *flags, ranks=ranks)
    for i, (dims, how) in enumerate(cases):
        block = [dims[axis] if n == "all" else n for axis, n in zip((-2, -1), how["block"])]
        codes, scales = quantize(made[f"w{i}"], how["element"], *block, how["scale"],
                                 how.get("arithmetic", "divide"))
        assert np.array_equal(parts(made, f"q{i}", how["element"], how["scale"])[0], codes), how
        stored, known = made.stored[f"q{i}/scales"], np.ones_like(scales)
        wanted = scales
        if how["layout"] == "swizzled":
            wanted, known = swizzle(scales), swizzle(known)
        assert np.array_equal(formats.decode(stored, how["scale"]) * known, wanted), how
        assert not stored[known == 0].any()
        assert np.array_equal(made[f"v{i}"],
                              (codes * spread_out(scales, *block, codes)).astype(np.float32)), how


def test_the_input_is_the_stored_source():
    how = {"element": "e4m3fn", "block": [128, 128], "scale": "f32"}
    made = Made({"w": source([200, 300]), "w8": {"from": "w", "quantize": how},
                 "exact": source([200, 300], dtype="f32", key="w"),
                 "own": source([200, 300], key="w", quantize=how)}, ranks=3)
    codes, scales = parts(made, "w8", "e4m3fn", "f32")
    assert scales.shape == (2, 3)
    largest = largest_of_blocks(made["w"], 128, 128).astype("f4")
    assert np.array_equal(scales, largest / np.float32(448))
    assert not np.array_equal(codes, quantize(made["exact"], "e4m3fn", 128, 128)[0])
    for part in ("codes", "scales"):
        assert np.array_equal(made.stored[f"own/{part}"], made.stored[f"w8/{part}"])


def test_rows_tensors_zeros_and_given_values():
    made = Made({
        "w": source([3, 50, 48]),
        "row": {"from": "w", "quantize": "element=i8,block=row,max=127.5"},
        "all": {"from": "w", "quantize": {"Element": "E4M3FN", "block": " Tensor "}},
        "fixed": {"from": "w", "quantize": {"element": "e4m3fn", "block": "tensor", "largest": 7}},
        "line": {"dims": [100], "dist": "const:value=0", "quantize": "element=int4,block=64"},
        "empty": {"dims": [0, 64], "quantize": "element=i8,block=128x128"},
    }, ranks=3)
    w = made["w"]
    assert all(map(np.array_equal, parts(made, "row", "i8", "f32"),
                   quantize(w, "i8", 1, 48, most=127.5)))
    codes, scales = quantize(w.reshape(150, 48), "e4m3fn", 150, 48)
    assert np.array_equal(parts(made, "all", "e4m3fn", "f32")[0], codes.reshape(w.shape))
    assert parts(made, "all", "e4m3fn", "f32")[1] == scales.item()
    assert np.array_equal(parts(made, "fixed", "e4m3fn", "f32")[0],
                          formats.nearest(w * 64, "e4m3fn"))
    assert [part.tolist() for part in parts(made, "line", "int4", "f32")] == [[0] * 100, [1, 1]]
    assert made.stored["empty/scales"].shape == (0, 1)


@pytest.mark.parametrize("format, more", [("mxfp4", {"scale_round": "rceil"}), ("mxfp8", {}),
                                          ("nvfp4", {"tensor_scale": "auto"})])
def test_formats_equal_the_block_types(format, more):
    given = {"dims": [130, 96], "dist": SPREAD, "key": "w", **more}
    made = Made({"type": {**given, "dtype": format}, "plain": {**given, "quantize": format},
                 "tiled": {**given, "quantize": {"format": format, "layout": "swizzled"}}}, ranks=3)
    for name, items in made.stored.items():
        wanted = made.stored["type/" + name.split("/")[1]]
        wanted = swizzle(wanted) if name == "tiled/scales" else wanted
        assert np.array_equal(items.ravel(), wanted.ravel())


def test_slices_and_rotated_sources():
    how = {"element": "e4m3fn", "block": [128, 128]}
    made = Made({
        "w": source([300, 400]), "q": {"from": "w", "quantize": how},
        "cut": {"from": "w", "quantize": how, "slice": "128:290,130:200"},
        "tiled": {"from": "w", "quantize": "format=nvfp4,layout=swizzled"},
        "band": {"from": "w", "quantize": "format=nvfp4,layout=swizzled", "slice": "128:"},
        "k8": {"from": "k", "quantize": "element=e4m3fn,block=row"},
        "k": {"from": "w", "rotate": {"table": "t", "axis": 0}},
        "t": {"dims": [300, 64], "dist": "rope"}}, ranks=3)
    stored = made.stored
    assert np.array_equal(stored["cut/codes"], stored["q/codes"][128:290, 130:200])
    assert np.array_equal(stored["cut/scales"], stored["q/scales"][1:, 1:2])
    assert np.array_equal(stored["band/scales"], stored["tiled/scales"][128:])
    assert all(map(np.array_equal, parts(made, "k8", "e4m3fn", "f32"),
                   quantize(made["k"], "e4m3fn", 1, 400)))


def test_more_blocks_than_one_table_holds():
    made = Made({"w": source([2, 600_000]), "q": {"from": "w", "quantize": "element=i8,block=1"}})
    assert all(map(np.array_equal, parts(made, "q", "i8", "f32"), quantize(made["w"], "i8", 1, 1)))


def test_ranks_share_the_pass_over_a_large_tensor(tgen, tmp_path):
    (tmp_path / "job.yaml").write_text("{dims: [8Ki, 16Ki], slice: ':2,:4', dist: 'iota:step=-1',"
                                       " quantize: {element: i8, block: tensor}}")
    tgen("--job", "job.yaml", "--device", DEVICE, "-o", "a.h5", ranks=3)
    assert tgen.json("info", "a.h5")["recipe"]["tensors"]["data"]["quantize"]["largest"] == 2**27
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["data/scales"][()] == np.float32(2**27) / np.float32(127)
    tgen("verify", "a.h5", "--device", DEVICE)


def test_parts_are_renamed_and_stored_as_bytes(tgen, tmp_path):
    def write(more):
        job = {"dist": "normal",
               "tensors": {"l.{0..1}": {"dims": [4, 32], "dtype": "nvfp4", **more}}}
        (tmp_path / "job.json").write_text(json.dumps(job))
        tgen("--job", "job.json", "--device", DEVICE, "-o", "a.safetensors", "--force", ranks=3)
        data = (tmp_path / "a.safetensors").read_bytes()
        size = int.from_bytes(data[:8], "little")
        header = json.loads(data[8:8 + size])
        del header["__metadata__"]
        shapes = {name: (entry["dtype"], entry["shape"]) for name, entry in header.items()}
        return shapes, data[8 + size:]

    _, plain = write({})
    arrays, data = write({"parts": {"codes": {"name": "*.weight", "store_as": "u8"},
                                    "scales": "*.weight_scale"}})
    assert data == plain
    assert arrays == {**{f"l.{i}.weight": ("U8", [4, 16]) for i in (0, 1)},
                      **{f"l.{i}.weight_scale": ("F8_E4M3", [4, 2]) for i in (0, 1)}}
    tgen("verify", "a.safetensors", ranks=2)
    tgen("info", "a.safetensors", "--stats")
    arrays, data = write({"store_as": "u8"})
    assert data == plain and {dtype for dtype, _ in arrays.values()} == {"U8"}


@pytest.mark.parametrize("tensor, words", [
    ("from: w, quantize: {element: e4m3fn}", "block: is required"),
    ("from: w, quantize: e4m3fn", "has no blocks"),
    ("from: w, quantize: {element: f16, block: 4}", "at most 8 bits"),
    ("from: w, quantize: {element: i8, block: 4, scale: e8m0}", "floats"),
    ("from: w, quantize: {element: i8, block: [1, 2, 3]}", "[ROWS, COLUMNS]"),
    ("from: w, quantize: {element: i8, block: 0}", "from 1 to"),
    ("from: w, quantize: {element: i8, block: 4}, slice: ':,2:6'", "multiple of 4"),
    ("from: w, quantize: {element: i8, block: 4}, store_as: bf16", "times its scale"),
    ("from: w, quantize: mxfp4, dtype: f16", "does not apply"),
    ("from: w, quantize: mxfp4, rotate: {table: w}", "in another"),
    ("from: q, quantize: mxfp4", "cannot be a source"),
    ("dims: [8, 32], dist: 'normal:specials=0.1', quantize: mxfp4", "finite"),
    ("from: w, quantize: mxfp4, parts: {codes: w}", "two arrays called 'w'"),
    ("from: w, quantize: mxfp4, parts: {codes: ../x}", "'..'"),
    ("from: w, quantize: mxfp4, parts: {codes: w/x}", "inside the array w"),
    ("from: w, quantize: mxfp4, parts: {scale: x}", "did you mean 'scales'"),
    ("dims: [], slice: '0:1'", "a scalar has no axis"),
    ("dims: [sqrt(-4)]", "root of -4"),
])
def test_refusals(tgen, tmp_path, tensor, words):
    (tmp_path / "job.yaml").write_text("tensors: {w: {dims: [8, 32]}, q: {%s}}" % tensor)
    assert words in refusal(tgen, "--job", "job.yaml")


@pytest.mark.parametrize("dtype, block", [("f32", (1, 32)), ("f64", (5, 7))])
def test_spread_gives_each_block_a_power_of_two(dtype, block):
    given = {"dims": [3, 131, 300], "dtype": dtype, "key": "w"}
    spread = {"name": "normal", "spread": 4, **({"spread_block": block} if dtype == "f64" else {})}
    made = Made({"w": {**given, "dist": "normal"}, "s": {**given, "dist": spread}}, ranks=3)
    powers = np.log2(made["s"] / made["w"])
    corners = powers[:, ::block[0], ::block[1]]
    assert np.array_equal(powers, spread_out(corners, *block, powers))
    values, counts = np.unique(corners, return_counts=True)
    assert values.tolist() == list(range(-4, 5)) and counts.min() > 0.8 * corners.size / 9
    for axis in range(3):
        assert 0.08 < np.mean(np.diff(corners, axis=axis) == 0) < 0.14


@pytest.mark.parametrize("flags, words", [
    ("--dtype nvfp4 --dist normal:std=0.02", "--tensor-scale auto"),
    ("--dtype nvfp4 --dist normal:std=1e5", "clamped to the largest"),
    ("--dtype e4m3fn --dist uniform:min=-1e-3,max=1e-3", "make them larger"),
    ("--dtype i8 --dist normal:std=0.02", "make them larger"),
    ("--dtype e2m1 --dist normal:std=1000", "make them smaller"),
    ("--dtype bf16 --dist normal:mean=1,std=1e-4", "vary more"),
    ("--dtype mxfp4 --dist uniform", "spread=4"),
    ("--dtype nvfp4 --dist normal:std=0.02 --tensor-scale auto", None),
    ("--dtype mxfp4 --dist uniform:spread=4", None),
    ("--dtype e4m3fn --dist normal:std=0.02", None),
    ("--dtype e4m3fn --dist normal:zeros=0.99", None),
    ("--dtype bf16 --dist const:value=0", None),
])
def test_collapsed_data_gets_a_notice(tgen, flags, words):
    said = tgen("--dims", "320,320", *flags.split(), "--digest-only", "--device", "cpu").stderr
    assert words in said if words else "tensor data:" not in said


def test_gemm_job_with_a_tensor_scale(tgen, tmp_path):
    tgen("--job", "gemm-mxfp4", "--set", "m=8", "--set", "n=4", "--set", "k=64", "--set",
         "dtype=nvfp4", "--tensor-scale", "auto", "--device", DEVICE, "-o", "g.h5", ranks=3)
    with h5py.File(tmp_path / "g.h5") as file:
        for name in "ab":
            scales = formats.decode(file[f"{name}/scales"][:], "e4m3fn")
            values = formats.decode(file[f"{name}/codes"][:], "e2m1") * scales.repeat(16, axis=1)
            assert scales.max() == 448
            assert np.array_equal(file[f"{name}_values"],
                                  values.astype("f4") * file[f"{name}/tensor_scale"][0])


def test_square_roots():
    made = Made({"x": {"dims": ["sqrt(3*3+16)"], "dtype": "f64", "dist": "const:value=1/SQRT (2)"}})
    assert made["x"].tolist() == [1 / np.sqrt(2)] * 5
