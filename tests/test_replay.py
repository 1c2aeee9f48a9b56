"""The replay engines against what Composable Kernel and rocRAND themselves gave."""
import hashlib

import numpy as np
import pytest

from reference import formats, rope
from support.tensors import (Made, from_hex, listed, refusal, rocrand_settings, rocrand_tensor,
                             vectors)

FILLS, ROCRAND = vectors("ck_fill"), vectors("rocrand")
ROUNDINGS = vectors("ck_stochastic_round")
TABLES = [case for case in vectors("ck_rotary") if case["kind"] == "table"]
ROTATIONS = [case for case in vectors("ck_rotary") if case["kind"] == "apply"]
OUR_NAME = {"e4m3": "e4m3fn", "pk_i4": "int4", "f4x2": "e2m1"}


def dtype_of(case):
    return OUR_NAME.get(case["dtype"], case["dtype"])


def window(case, tensor):
    """The tensor, cut to the case's values, or to its prefix, which they then begin."""
    per_item = 2 if tensor["dtype"] in formats.PACKED else 1
    start = case["offset"] * per_item
    end = start + (case["prefix"]["count"] if "prefix" in case else len(case["values"])) * per_item
    return {**tensor, "dims": [end + 2], "slice": f"{start}:{end}"}


def check(case, stored, dtype):
    expected = from_hex(case["values"])
    got = stored[:len(expected)]
    if case["compare"] == "exact":
        assert got.tolist() == expected.tolist()
    else:
        np.testing.assert_allclose(formats.decode(got, dtype), formats.decode(expected, dtype),
                                   rtol=case["rel_tol"], atol=case["abs_tol"])
    if "prefix" in case:
        prefix = stored[:case["prefix"]["count"]]
        assert hashlib.sha256(prefix.tobytes()).hexdigest() == case["prefix"]["sha256"]


def fill_tensor(case):
    if case["kind"] == "normal":
        dist = {"name": "normal", "mean": case["mean"], "std": case["sigma"]}
    else:
        name = "int" if case["kind"] == "uniform_int" else "uniform"
        dist = {"name": name, "min": case["min"], "max": case["max"]}
    return window(case, {"dtype": dtype_of(case), "dist": dist,
                         "engine": f"ck:threads={case['grid'] * case['block']}"})


def rounding_tensor(case):
    inputs = formats.decode(from_hex(case["inputs"]), case["input_dtype"])
    # The list repeats from index 0, and the window must begin with its first value.
    dist = listed(np.roll(inputs, case["offset"] % len(inputs)))
    mode = f"ck-stochastic:seed={case['seed']},from={case['input_dtype']}"
    return window(case, {"dtype": dtype_of(case), "dist": dist, "round": mode})


def table_tensor(case):
    layout = "angle" if case["table"] == "angle" else "half"
    tensor = {"dims": [2 * case["seqlen"], case["rotary_dim"]], "dtype": case["dtype"],
              "seed": case["seed"], "engine": "ck", "dist": f"rope-random:layout={layout}"}
    if "slice_offset" in case:
        tensor["slice"] = f"{case['slice_offset']}:{case['slice_offset'] + case['slice_rows']}"
    return tensor


def rotation_tensors(n, case):
    x, *table = (formats.decode(from_hex(case[key]), case["dtype"])
                 for key in ("input", "cos", "sin"))
    fused = np.hstack([part.reshape(-1, case["rotary_dim"] // 2) for part in table])
    how = {"pairing": case["mode"].replace("_rotated", ""), "axis": 1,
           "offset": case["slice_offset"], "single_row": case["single_row"]}
    return {
        f"given{n}": {"dims": [case["batch"], case["seqlen"], case["head_dim"]],
                      "dtype": case["dtype"], "dist": listed(x)},
        f"own{n}": {"dims": fused.shape, "dtype": case["dtype"], "dist": listed(fused.ravel())},
        f"answer{n}": {"from": f"given{n}",
                       "rotate": {"table": f"own{n}", "arithmetic": "ck", **how}},
        f"x{n}": {"dims": [3, 50, 40], "dtype": case["dtype"], "dist": "normal"},
        f"table{n}": {"dims": [100, 24], "dtype": case["dtype"], "engine": "ck",
                      "dist": "rope-random"},
        f"y{n}": {"from": f"x{n}", "rotate": {"table": f"table{n}", **how}},
    }


def ck_rotation(case, x, cos, sin):
    rows = case["slice_offset"] + np.arange(x.shape[1]) * (not case["single_row"])
    y = rope.rotate(x.astype(np.float32), cos[rows], sin[rows],
                    case["mode"].replace("_rotated", ""), 1)
    if case["dtype"] == "bf16":
        return y.view("u4") >> 16
    return y.view("u4") if case["dtype"] == "f32" else y.astype("f2").view("u2")


def batch(cases, tensor_of):
    @pytest.fixture(scope="module")
    def made():
        return Made({f"t{n}": tensor_of(case) for n, case in enumerate(cases)}, ranks=3)
    return made


fills = batch(FILLS, fill_tensor)
rocrand = batch(ROCRAND, lambda case: window(case, rocrand_tensor(rocrand_settings(case))))
roundings = batch(ROUNDINGS, rounding_tensor)
tables = batch(TABLES, table_tensor)


@pytest.fixture(scope="module")
def rotations():
    return Made({name: tensor for n, case in enumerate(ROTATIONS)
                 for name, tensor in rotation_tensors(n, case).items()}, ranks=3)


@pytest.mark.parametrize("n", range(len(FILLS)))
def test_ck_fill(fills, n):
    check(FILLS[n], fills.stored[f"t{n}"], dtype_of(FILLS[n]))


@pytest.mark.parametrize("n", range(len(ROCRAND)))
def test_rocrand(rocrand, n):
    check(ROCRAND[n], rocrand.stored[f"t{n}"], ROCRAND[n]["dist"][-3:])


@pytest.mark.parametrize("n", range(len(ROUNDINGS)))
def test_ck_stochastic_round(roundings, n):
    check(ROUNDINGS[n], roundings.stored[f"t{n}"], dtype_of(ROUNDINGS[n]))


@pytest.mark.parametrize("n", range(len(TABLES)))
def test_ck_rotary_table(tables, n):
    case = TABLES[n]
    stored = tables.stored[f"t{n}" if case["table"] == "angle" else f"t{n}/{case['table']}"]
    assert stored.shape == (case.get("slice_rows", 2 * case["seqlen"]), case["rotary_dim"] // 2)
    check(case, stored.ravel()[case["offset"]:], case["dtype"])


@pytest.mark.parametrize("n", range(len(ROTATIONS)))
def test_ck_rotation(rotations, n):
    """The case itself, and then a larger one on a seeded table, against numpy."""
    case = ROTATIONS[n]
    check(case, rotations.stored[f"answer{n}"].ravel(), case["dtype"])
    inputs = (rotations[name] for name in (f"x{n}", f"table{n}/cos", f"table{n}/sin"))
    assert np.array_equal(rotations.stored[f"y{n}"], ck_rotation(case, *inputs))


def ck_words(threads, seed, draws):
    """CK's recurrence, stepped plainly: [draws, threads]."""
    g = np.arange(threads, dtype=np.uint32)
    a, b, c, d = (np.uint32(factor) * x + np.uint32(start) for factor, x, start in [
        (8912741, g, 2313212 + seed), (5013829, np.uint32(threads) - g, 6012697),
        (3412309, g, 2912479), (1001447, np.uint32(threads) - g, 9912307)])
    words = []
    for _ in range(20 + draws):
        t = d ^ (d << 11)
        a, b, c, d = t ^ (t >> 8) ^ a ^ (a >> 19), a, b, c
        words.append(a)
    return np.array(words[20:])


@pytest.mark.parametrize("threads, seed", [(65536, 0), (65536, 77), (672, 5), (3, 0), (20001, 1)])
def test_ck_over_many_draws_and_with_a_seed(threads, seed):
    words = ck_words(threads, seed, min(2000, 400000 // threads)).ravel()
    made = Made({"x": {"dims": [words.size], "dtype": "i32", "seed": seed,
                       "engine": f"ck:threads={threads}", "dist": "int:min=-7,max=1000000000"}})
    assert np.array_equal(made["x"], words.astype(np.int64) % 1000000007 - 7)


def test_curand_host_order_interleaves_philox_subsequences():
    bits = {"dtype": "u32", "seed": 42}
    subsequences = (0, 1, 4097, 65535)
    made = Made({"host": {**bits, "dims": [3, 65536, 4], "engine": "philox:api=curand"},
                 **{f"s{s}": {**bits, "dims": [3, 4],
                              "engine": f"philox:api=device,subsequence={s}"}
                    for s in subsequences}})
    for s in subsequences:
        assert np.array_equal(made["host"][:, s], made[f"s{s}"])


@pytest.mark.parametrize("flags, cause", [
    ("--engine ck --dist lognormal", "lognormal"),
    ("--engine ck --dist bits --dtype u32", "bits"),
    ("--engine ck --dist int:min=0,max=1 --dtype i32", "max"),
    ("--engine ck --dist int:min=0,max=4 --dtype e2m1", "e2m1"),
    ("--engine ck --dist uniform --dtype int4", "int4"),
    ("--engine ck --dist uniform --dtype mxfp4", "mxfp4"),
    ("--engine ck --dist normal --dtype e3m2", "e3m2"),
    ("--engine ck --dist normal:zeros=0.5", "zeros"),
    ("--engine ck:threads=0", "threads"),
    ("--engine philox --dist zipf:n=10,s=1.1 --dtype i32", "zipf"),
    ("--engine philox --dist normal --dtype bf16", "bf16"),
    ("--engine xorwow --dist int:min=0,max=9 --dtype i32", "int"),
    ("--engine xorwow:api=curand", "curand"),
    ("--engine mrg32k3a:api=host,subsequence=3", "subsequence"),
    ("--engine mrg32k3a --dist rope-random", "rope-random"),
    ("--round ck-stochastic --dtype bf16", "bf16"),
])
def test_what_upstream_lacks_is_refused_by_name(tgen, flags, cause):
    assert cause in refusal(tgen, "--dims", "4,32", *flags.split())
