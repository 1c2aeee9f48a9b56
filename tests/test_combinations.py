"""Every source of values into every type: each must be its wide twin, rounded once."""
import numpy as np
import pytest

from reference import formats, rope
from support.tensors import Made, same_bits

DIMS = [5, 7, 96]
# The distribution, and the type of the twin that it rounds from.
SOURCES = {
    "normal": ("normal:mean=1,std=300", "f32"),
    "lognormal": ("lognormal:mean=-2,std=7", "f32"),
    "exponential": ("exponential:rate=0.4", "f32"),
    "truncnormal": ("truncnormal:std=3,min=-1,max=7", "f32"),
    "modified": ("normal:std=2,integer=true,zeros=0.1,sparse=2:4,outliers=0.1", "f32"),
    "tiny": ("normal:std=1e-39", "f32"),
    "iota": ("iota:start=-20.5,step=0.0156251", "f64"),
    "trig": ("trig:step=0.37", "f64"),
    "bernoulli": ("bernoulli", "f64"),
    "int": ("int:min=0,max=4", "f64"),
}
INTEGERS = {"int4": (-8, 7), "uint4": (0, 15), "i8": (-128, 127), "u8": (0, 255),
            "i16": (-2**15, 2**15 - 1), "u16": (0, 2**16 - 1)}
BLOCKS = [*formats.MX, "nvfp4"]


def blocks_of(x, dtype):
    """Each element's code as a number, and its block's scale."""
    codes, scales = (formats.nvfp4_blocks(x, 1) if dtype == "nvfp4"
                     else formats.mx_blocks(x, formats.MX[dtype], "floor"))
    return codes, scales.repeat(x.shape[-1] // scales.shape[-1], axis=-1)


@pytest.fixture(scope="module")
def made():
    tensors = {}
    for name, (dist, twin) in SOURCES.items():
        x = {"dims": DIMS, "key": name, "dist": dist}
        tensors.update({name: {**x, "dtype": twin}, f"{name}-f32": x})
        for dtype in [*formats.FLOATS, *INTEGERS]:
            for overflow in ("ieee", "saturate"):
                tensors[f"{name}-{dtype}-{overflow}"] = {**x, "dtype": dtype, "overflow": overflow}
        for dtype in BLOCKS:
            tensors[f"{name}-{dtype}"] = {**x, "dtype": dtype}
            tensors[f"{name}-{dtype}-wide"] = {**x, "dtype": dtype, "store_as": "f32"}
    return Made(tensors, ranks=3)


@pytest.mark.parametrize("name", SOURCES)
def test_into_floats(made, name):
    for dtype in formats.FLOATS:
        assert same_bits(made[f"{name}-{dtype}-saturate"], formats.nearest(made[name], dtype))
        assert same_bits(made[f"{name}-{dtype}-ieee"], formats.nearest(made[name], dtype, False))


@pytest.mark.parametrize("name", SOURCES)
def test_into_integers(made, name):
    whole = np.rint(made[name])
    for dtype, (low, high) in INTEGERS.items():
        assert np.array_equal(made[f"{name}-{dtype}-saturate"], np.clip(whole, low, high))
        assert np.array_equal(made[f"{name}-{dtype}-ieee"], (whole - low) % (high - low + 1) + low)


@pytest.mark.parametrize("name", SOURCES)
def test_into_blocks(made, name):
    for dtype in BLOCKS:
        codes, scales = blocks_of(made[f"{name}-f32"], dtype)
        assert same_bits(made[f"{name}-{dtype}/codes"], codes), dtype
        assert same_bits(made[f"{name}-{dtype}-wide"], codes * scales), dtype


def test_stochastic_rounding_in_blocks_and_to_integers():
    x = {"dims": [512, 128], "key": "x", "dist": "normal:std=2"}
    dithered = {**x, "round": "stochastic"}
    made = Made({"x": x, "i8": {**dithered, "dtype": "i8"},
                 **{dtype: {**dithered, "dtype": dtype} for dtype in BLOCKS},
                 **{f"{dtype}-wide": {**dithered, "dtype": dtype, "store_as": "f32"}
                    for dtype in BLOCKS}}, ranks=3)
    errors = {"i8": made["i8"] - made["x"]}
    for dtype in BLOCKS:
        _, scales = blocks_of(made["x"], dtype)
        assert same_bits(made[f"{dtype}-wide"], made[f"{dtype}/codes"] * scales), dtype
        largest = formats.FLOATS[formats.MX.get(dtype, "e2m1")][3]
        errors[dtype] = made[f"{dtype}/codes"] - np.clip(made["x"] / scales, -largest, largest)
    for dtype, error in errors.items():
        for weighted in (error, error * np.sign(made["x"])):
            assert abs(weighted.mean()) < 5 * error.std() / np.sqrt(error.size), dtype


def test_rotation_from_and_into_other_types():
    def rotated(source, table, **more):
        return {"from": source, "rotate": {"table": table, "pairing": "half", "axis": 1}, **more}

    x, table = {"dims": DIMS, "dist": "normal"}, {"dims": [7, 64]}
    made = Made({"x": {**x, "dtype": "bf16", "round": "stochastic"},
                 "blocks": {**x, "dtype": "mxfp4"},
                 "t": {**table, "dist": "rope:start=99,type=yarn,factor=4,"
                                        "original_max_position_embeddings=64"},
                 "random": {**table, "dist": "rope-random", "dtype": "f16"},
                 "wider": rotated("x", "t", dtype="f32"),
                 "by_random": rotated("x", "random", dtype="f64"),
                 "of_blocks": rotated("blocks", "t", dtype="f32"),
                 "to_blocks": rotated("x", "t", dtype="mxfp8")}, ranks=3)

    def expected(x, table):
        return rope.rotate(x, made[f"{table}/cos"], made[f"{table}/sin"], "half", 1)

    assert same_bits(made["wider"], formats.nearest(expected(made["x"], "t"), "f32"))
    assert same_bits(made["by_random"], expected(made["x"], "random"))
    values = made["blocks/codes"] * made["blocks/scales"].repeat(32, axis=-1)
    assert same_bits(made["of_blocks"], formats.nearest(expected(values, "t"), "f32"))
    assert same_bits(made["to_blocks/codes"], blocks_of(made["wider"], "mxfp8")[0])
