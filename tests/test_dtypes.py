"""Conversions to narrow and block types, against ml_dtypes' and torchao's answers and numpy."""
import numpy as np
import pytest
from scipy import stats

from reference import formats
from support.tensors import Made, from_hex, listed, refusal, same_bits, vectors

CASES = vectors("dtypes")
SCALARS = {case["dtype"]: case for case in CASES if case["kind"] == "scalar"}
BLOCKS = {f"{case['kind']}-{n}": case for n, case in enumerate(CASES) if case["kind"] != "scalar"}
BLOCK_NAMES = {element: name for name, element in formats.MX.items()}
# Fourteen binades either way of 1, and both signs, over several tiles and a ragged end.
WIDE = {"dims": [37, 1120], "key": "wide", "dist": "normal:outliers=0.01,outlier_scale=3000"}
SMALL = {**WIDE, "dist": "normal:std=0.004"}


def floats(patterns):
    bits = from_hex(patterns)
    return bits.view(f"f{bits.itemsize}")


def encodings(case, overflow):
    """Inputs and expected codes. Each list is doubled, so that a packed type has whole bytes."""
    column = 1 if overflow == "ieee" else 2
    rows = [(floats([row[0]])[0], row[column]) for row in case["encode"]]
    rows += [(floats([pattern])[0], code) for pattern, code in case["encode_f64"]]
    return [x for x, _ in rows] * 2, np.array([code for _, code in rows] * 2)


def block_tensor(case):
    tensor = {"dims": [len(case["input"])], "dist": listed(floats(case["input"]))}
    if case["kind"] == "mx":
        return {**tensor, "dtype": BLOCK_NAMES[case["dtype"]], "scale_round": case["scale_rule"]}
    return {**tensor, "dtype": "nvfp4", "tensor_scale": "auto" if case["tensor_scale"] else 1}


@pytest.fixture(scope="module")
def known():
    tensors = {name: block_tensor(case) for name, case in BLOCKS.items()}
    for dtype, case in SCALARS.items():
        for overflow in ("ieee", "saturate"):
            inputs, _ = encodings(case, overflow)
            tensors[f"{dtype}-{overflow}"] = {"dims": [len(inputs)], "dtype": dtype,
                                              "overflow": overflow, "dist": listed(inputs)}
    return Made(tensors, ranks=3)


@pytest.mark.parametrize("dtype", [name for name, case in SCALARS.items() if case["decode"]])
def test_the_reference_decodes_as_ml_dtypes(dtype):
    assert same_bits(formats.table(dtype), np.array([float(x) for x in SCALARS[dtype]["decode"]]))


@pytest.mark.parametrize("overflow", ["ieee", "saturate"])
@pytest.mark.parametrize("dtype", SCALARS)
def test_scalar_vectors(known, dtype, overflow):
    inputs, expected = encodings(SCALARS[dtype], overflow)
    codes = known.stored[f"{dtype}-{overflow}"]
    codes = formats.unpack(codes) if dtype in formats.PACKED else codes
    is_nan = np.isnan(inputs)
    assert codes[~is_nan].tolist() == expected[~is_nan].tolist()
    assert np.isnan(formats.table(dtype)[codes[is_nan]]).all()


@pytest.mark.parametrize("name", BLOCKS)
def test_block_vectors(known, name):
    case = BLOCKS[name]
    codes = bytes.fromhex(case["packed"]) if case["packed"] else bytes(case["codes"])
    assert known.stored[f"{name}/codes"].tobytes() == codes
    assert known.stored[f"{name}/scales"].tolist() == case.get("scales", [case.get("scale")])
    if case.get("tensor_scale"):
        assert known.stored[f"{name}/tensor_scale"].item() == int(case["tensor_scale"], 16)


@pytest.fixture(scope="module")
def twins():
    tensors = {}
    for size, base in (("wide", WIDE), ("small", SMALL)):
        tensors[size] = base
        for dtype in formats.FLOATS:
            tensors[f"{size}-{dtype}"] = {**base, "dtype": dtype, "overflow": "saturate"}
            tensors[f"{size}-{dtype}-stochastic"] = {**tensors[f"{size}-{dtype}"],
                                                     "round": "stochastic"}
        for dtype in formats.MX:
            for rule in ("floor", "rceil"):
                tensors[f"{size}-{dtype}-{rule}"] = {**base, "dtype": dtype, "scale_round": rule}
        for scale in (1, 0.3, "auto"):
            tensors[f"{size}-nvfp4-{scale}"] = {**base, "dtype": "nvfp4", "tensor_scale": scale}
    for dtype in [*formats.FLOATS, *formats.MX, "nvfp4"]:
        for wider in ("bf16", "f32")[dtype in ("f16", "bf16"):]:
            tensors[f"{dtype}-as-{wider}"] = {**WIDE, "dtype": dtype, "store_as": wider,
                                              "overflow": "saturate"}
    return Made(tensors, ranks=3)


@pytest.mark.parametrize("size", ["wide", "small"])
@pytest.mark.parametrize("dtype", formats.FLOATS)
def test_a_narrow_tensor_is_its_f32_twin_rounded_once(twins, dtype, size):
    assert same_bits(twins[f"{size}-{dtype}"], formats.nearest(twins[size], dtype))


@pytest.mark.parametrize("size", ["wide", "small"])
@pytest.mark.parametrize("rule", ["floor", "rceil"])
@pytest.mark.parametrize("dtype", formats.MX)
def test_mx_blocks_of_the_twin(twins, dtype, rule, size):
    elements, scales = formats.mx_blocks(twins[size], formats.MX[dtype], rule)
    assert same_bits(twins[f"{size}-{dtype}-{rule}/scales"], scales)
    assert same_bits(twins[f"{size}-{dtype}-{rule}/codes"], elements)


@pytest.mark.parametrize("size", ["wide", "small"])
@pytest.mark.parametrize("scale", [1, 0.3, "auto"])
def test_nvfp4_blocks_of_the_twin(twins, scale, size):
    name = f"{size}-nvfp4-{scale}"
    if scale == "auto":
        scale = np.float32(np.abs(twins[size]).max()) / np.float32(2688)
    if scale != 1:
        assert twins[f"{name}/tensor_scale"].item() == np.float32(scale)
    elements, scales = formats.nvfp4_blocks(twins[size], scale)
    assert same_bits(twins[f"{name}/scales"], scales)
    assert same_bits(twins[f"{name}/codes"], elements)


@pytest.mark.parametrize("dtype", [*formats.FLOATS, *formats.MX, "nvfp4"])
def test_store_as_widens_the_exact_values(twins, dtype):
    if dtype in formats.FLOATS:
        exact = twins[f"wide-{dtype}"]
    else:
        name, block = ("wide-nvfp4-1", 16) if dtype == "nvfp4" else (f"wide-{dtype}-floor", 32)
        exact = twins[f"{name}/codes"] * twins[f"{name}/scales"].repeat(block, axis=-1)
    for wider in ("bf16", "f32")[dtype in ("f16", "bf16"):]:
        assert same_bits(twins[f"{dtype}-as-{wider}"], exact)


@pytest.mark.parametrize("size", ["wide", "small"])
@pytest.mark.parametrize("dtype", formats.FLOATS)
def test_stochastic_rounding_picks_a_neighbour_in_proportion(twins, dtype, size):
    grid = formats.finite_values(dtype)
    x = np.clip(twins[size].ravel(), grid[0], grid[-1])
    rounded = twins[f"{size}-{dtype}-stochastic"].ravel()
    below, above = grid[np.searchsorted(grid, x, "right") - 1], grid[np.searchsorted(grid, x)]
    assert np.all((rounded == below) | (rounded == above))
    chance = np.divide(x - below, above - below, np.zeros_like(x), where=above > below)
    # Weighted by sign too, as errors toward zero would cancel in the plain sum.
    for weight in (1, np.sign(x), np.sign(chance - 0.5)):
        surplus = np.sum(((rounded > below) - chance) * weight)
        assert abs(surplus) < 5 * np.sqrt(np.sum(chance * (1 - chance)))


def test_stochastic_decisions_are_unbiased_and_uncorrelated():
    count = 1 << 20
    half = {"dims": [2**33], "slice": f"0:{count}", "key": "k", "dtype": "e4m3fnuz",
            "round": "stochastic", "dist": "const:value=1.0625"}
    made = Made({
        "half": half,
        "other_key": {**half, "key": "l"},
        "other_seed": {**half, "seed": 1},
        "wrapped": {**half, "slice": f"{2**32}:{2**32 + count}"},
        "rare": {**half, "dist": "const:value=0x1.0008p0"},
        "subnormal": {**half, "dist": "const:value=-0x1p-13"},
        "tiny": {**half, "dist": "const:value=0x1p-39"},
    })
    signs = (made["half"] - 1.0625) * 16
    assert set(signs) == {-1, 1} and abs(signs.mean()) < 5 / np.sqrt(count)
    at_every_lag = np.fft.irfft(np.abs(np.fft.rfft(signs))**2)[1:count // 2] / count
    assert np.abs(at_every_lag).max() < 6.5 / np.sqrt(count)
    for other in ("other_key", "other_seed", "wrapped"):
        assert abs(np.corrcoef(signs, made[other])[0, 1]) < 5 / np.sqrt(count)
    assert stats.binomtest(int(np.sum(made["rare"] == 1.125)), count, 2**-10).pvalue > 1e-5
    assert stats.binomtest(int(np.sum(made["subnormal"] == -2**-10)), count, 2**-3).pvalue > 1e-5
    assert not made["tiny"].any()


@pytest.fixture(scope="module")
def uniforms():
    ranges = [(0, 1), (-1, 1), (-3, -0.7), (0.3, 2.2)]
    tensors = {f"{dtype}_{low}_{high}_{mode}": {"dims": [1 << 16], "dtype": dtype, "round": mode,
                                                "dist": f"uniform:min={low},max={high}"}
               for dtype in formats.FLOATS for low, high in ranges
               for mode in ("nearest", "stochastic")}
    # Ranges so narrow that the arithmetic itself rounds up to max.
    for dtype, low, high in [("f32", 2**23, 2**23 + 4), ("f32", 0.1, 0.1000001),
                             ("f32", -1e38, 2e38), ("f64", 2**52, 2**52 + 4),
                             ("f64", -8e307, 8e307), ("e8m0", 0.3, 7)]:
        tensors[f"{dtype}_{low}_{high}_"] = {"dims": [1 << 16], "dtype": dtype,
                                             "dist": f"uniform:min={low},max={high}"}
    return Made(tensors)


@pytest.mark.parametrize("dtype", [*formats.FLOATS, "e8m0", "f32", "f64"])
def test_uniform_stays_in_its_half_open_range(uniforms, dtype):
    for name in (name for name in uniforms.tensors if name.startswith(f"{dtype}_")):
        low, high = map(float, name.split("_")[1:3])
        x = uniforms[name]
        assert low <= x.min() < x.max() < high, name
        if dtype in formats.FLOATS:
            grid = formats.finite_values(dtype)
            assert x.max() == grid[grid < high].max(), name


def test_overflow_defaults_and_one_nan_a_type():
    dist = {"name": "values", "list": [1e39, -1e39, "nan", "-nan"]}
    made = Made({dtype: {"dims": [4], "dtype": dtype, "dist": dist}
                 for dtype in ("f32", "f16", "bf16", "e5m2", "e4m3fn", "e4m3fnuz")})
    for dtype, codes in made.stored.items():
        largest = np.inf if codes.itemsize > 1 else formats.FLOATS[dtype][3]
        assert same_bits(made[dtype], np.array([largest, -largest, np.nan, np.nan])), dtype
        assert codes[2] == codes[3], dtype


@pytest.mark.parametrize("flags, cause", [
    ("--dims 4,3 --dtype e2m1", "axis"),
    ("--dims 4,48 --dtype mxfp8", "32"),
    ("--dims 4,24 --dtype nvfp4", "16"),
    ("--dims 4 --dtype e2m1 --dist const:value=nan", "NaN"),
    ("--dims 4 --dtype e3m2 --dist normal:specials=0.1,special=nan", "NaN"),
    ("--dims 32 --dtype mxfp4 --dist const:value=inf", "finite"),
    ("--dims 4 --dtype e8m0 --dist const:value=0", "e8m0"),
    ("--dims 4 --dtype e8m0 --dist normal", "e8m0"),
    ("--dims 4 --dtype e2m1 --dist uniform:min=0.1,max=0.4", "e2m1"),
    ("--dims 4 --dtype f16 --store-as bf16", "bf16"),
    ("--dims 16 --dtype nvfp4 --dist const:value=0 --tensor-scale auto", "scale"),
    ("--dims 4 --dtype i8 --dist int:min=0,max=200", "i8"),
    ("--dims 4 --dtype u8 --dist int:min=-1,max=5", "u8"),
])
def test_what_a_type_cannot_hold_is_refused(tgen, flags, cause):
    assert cause.lower() in refusal(tgen, *flags.split()).lower()
