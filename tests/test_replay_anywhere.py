"""The replay engines at seeded random settings and far indices, against a plain Python model."""
import itertools
import random

import numpy as np
import pytest

from reference import formats, replay
from support.tensors import Made, from_hex, rocrand_settings, rocrand_tensor, same_bits, vectors

ROCRAND_KINDS = list(itertools.product(
    ["philox", "xorwow", "mrg32k3a"], ["host", "device"],
    ["bits-u32", "uniform-f32", "uniform-f64", "normal-f32", "normal-f64", "lognormal-f32",
     "lognormal-f64"]))
CK_KINDS = ["int-i32", "int-i8", "int-bf16", "int-int4", "uniform-f32", "uniform-f64",
            "uniform-f16", "uniform-e5m2fnuz", "uniform-e2m1", "normal-f32", "normal-e2m1"]
FP8 = ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz"]
LENGTH = 40002


def starts(rng):
    """A window near the start, one across 2^32, one across 2^40, and one anywhere."""
    return [2 * rng.randrange(150000), 2**32 - 20000, 2**40 - 2 * rng.randrange(LENGTH // 2),
            2 * rng.getrandbits(57)]


def window(start, length=LENGTH):
    return {"dims": [2**59], "slice": f"{start}:{start + length}"}


def samples(rng):
    return [0, 1, LENGTH - 1, *rng.sample(range(LENGTH), 5)]


def assert_close(got, expected, settings):
    if "normal" in settings["dist"]:
        # A device f64 normal is cut to f32 in every second place, where a tie may go either way.
        is_f64 = settings["dtype"] == "f64" and settings["api"] == "host"
        np.testing.assert_allclose(got, expected, *[1e-12 if is_f64 else 4e-6] * 2)
    else:
        assert list(got) == expected


def test_the_model_gives_rocrands_own_answers():
    for case in vectors("rocrand"):
        settings = rocrand_settings(case)
        theirs = formats.decode(from_hex(case["values"]), settings["dtype"])
        ours = [replay.rocrand(case["offset"] + k, **settings) for k in range(len(theirs))]
        assert_close(theirs, ours, settings)


def rocrand_cases(engine, api, kind):
    rng = random.Random(engine + api + kind)
    dist, dtype = kind.split("-")
    for start in starts(rng):
        settings = {"engine": engine, "api": api, "dist": dist, "dtype": dtype,
                    "seed": rng.getrandbits(rng.choice([8, 64])),
                    "offset": rng.getrandbits(rng.choice([3, 20, 62])),
                    "subsequence": rng.getrandbits(rng.choice([4, 64])) * (api == "device")}
        if "normal" in dist:
            settings.update(mean=0.25, std=0.75)
        yield f"{engine}-{api}-{kind}-{start}", settings, start + start % 3, samples(rng)


@pytest.fixture(scope="module")
def rocrand():
    return Made({name: {**rocrand_tensor(settings), **window(start)} for kind in ROCRAND_KINDS
                 for name, settings, start, _ in rocrand_cases(*kind)}, ranks=3)


@pytest.mark.parametrize("engine, api, kind", ROCRAND_KINDS)
def test_rocrand_jumps_to_any_index(rocrand, engine, api, kind):
    for name, settings, start, places in rocrand_cases(engine, api, kind):
        expected = [replay.rocrand(start + k, **settings) for k in places]
        assert_close(rocrand[name][places], expected, settings)


def ck_cases(kind):
    rng = random.Random(kind)
    for start in starts(rng):
        threads, seed = rng.choice([65536, 65536, 1, 7, 4160, 10**6 + 3]), rng.getrandbits(32)
        yield f"{kind}-{start}", threads, seed, start, samples(rng)


def ck_value(kind, threads, seed, index):
    dist, dtype = kind.split("-")
    unit, half = divmod(index, 2) if dtype in formats.PACKED else (index, 0)
    turn, thread = divmod(unit, threads)
    draw = 2 * turn + half if dtype in formats.PACKED else turn
    if dist == "normal":
        words = [replay.ck_word(threads, seed, thread, draw // 2 * 2 + k) for k in (0, 1)]
        return replay.ck_normal_pair(words, 0.5, 2)[draw % 2]
    word = replay.ck_word(threads, seed, thread, draw)
    return word % 12 - 5 if dist == "int" else replay.fma_f32(replay.f32(word) / 2**32, 12, -5)


@pytest.fixture(scope="module")
def ck():
    dists = {"int": "int:min=-5,max=7", "uniform": "uniform:min=-5,max=7",
             "normal": "normal:mean=0.5,std=2"}
    return Made({name: {**window(start), "engine": f"ck:threads={threads}", "seed": seed,
                        "dist": dists[kind.split("-")[0]], "dtype": kind.split("-")[1]}
                 for kind in CK_KINDS for name, threads, seed, start, _ in ck_cases(kind)}, ranks=3)


@pytest.mark.parametrize("kind", CK_KINDS)
def test_ck_jumps_to_any_index(ck, kind):
    dtype = kind.split("-")[1]
    for name, threads, seed, start, places in ck_cases(kind):
        expected = np.array([ck_value(kind, threads, seed, start + k) for k in places])
        got = ck[name]
        if dtype == "int4":  # CK's packing: value + 8, and the high nibble first
            got = formats.unpack(ck.stored[name]).reshape(-1, 2)[:, ::-1].ravel() - 8.0
        if dtype in formats.FLOATS:
            expected = formats.nearest(expected, dtype)
        np.testing.assert_allclose(got[places], expected, *[4e-6 * ("normal" in kind)] * 2)


def test_ck_replay_keeps_its_closed_range_and_its_infinite_normal():
    made = Made({"one": {**window(16608267, 1), "engine": "ck"},
                 "infinite": {**window(16813414364, 1), "engine": "ck", "dist": "normal"}})
    assert made["one"] == 1 and np.isinf(made["infinite"])


def test_ck_tables_are_numpys_mt19937():
    table = {"dims": [3001, 70], "engine": "ck", "seed": 2**32 - 5, "slice": "17:"}
    made = Made({"angle": {**table, "dist": "rope-random:layout=angle"},
                 **{dtype: {**table, "dtype": dtype, "dist": "rope-random"}
                    for dtype in ("f32", "f16", "bf16")}}, ranks=3)
    words = np.random.RandomState(2**32 - 5).randint(0, 2**32, (3001, 35), np.uint32)[17:]
    unit = np.minimum(words.astype(np.float32) / np.float32(2**32), np.float32(1 - 2**-24))
    assert same_bits(made["angle"], formats.nearest(2 * np.pi * unit.astype(np.float64), "f32"))
    for part, wave in (("cos", np.cos), ("sin", np.sin)):
        np.testing.assert_allclose(made[f"f32/{part}"], wave(made["angle"]), 2e-7, 1e-12)
        assert same_bits(made[f"f16/{part}"], formats.nearest(made[f"f32/{part}"], "f16"))
        assert np.array_equal(made.stored[f"bf16/{part}"], made.stored[f"f32/{part}"] >> 16)


def test_ck_stochastic_rounding_of_random_tensors_across_2_to_the_32():
    start = 2**32 - 20000
    x = {**window(start), "key": "x", "dist": "normal:std=0.02,outliers=0.3,outlier_scale=9000"}
    made = Made({"x": x, **{
        f"{dtype}-{source}": {**x, "dtype": dtype, "round": f"ck-stochastic:seed=99,from={source}"}
        for dtype in FP8 for source in ("f32", "f16")}}, ranks=3)
    for dtype, source in itertools.product(FP8, ("f32", "f16")):
        _, mantissa_bits, bias, _ = formats.FLOATS[dtype]
        inputs = made["x"].astype(f"float{source[1:]}")
        inputs = inputs if dtype.endswith("fnuz") else inputs.astype(np.float32)
        rounded = replay.ck_stochastic(inputs, start + np.arange(LENGTH), 99, mantissa_bits, bias)
        assert same_bits(made[f"{dtype}-{source}"], formats.nearest(rounded, dtype)), dtype
