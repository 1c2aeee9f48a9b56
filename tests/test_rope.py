"""RoPE tables against transformers' configs and mpmath, and rotations against numpy."""
import json

import numpy as np
import pytest
from scipy import stats

from reference import formats, rope
from support.tensors import DEVICE, Made, refusal, same_bits, vectors

MODELS = {case["name"]: case for case in vectors("rope")}
ORIGINAL = "original_max_position_embeddings"
LLAMA3 = {"type": "llama3", "base": 5e5, "factor": 8, "low_freq_factor": 1, ORIGINAL: 8192}
TYPES = {
    "default": {},
    "linear": {"type": "linear", "base": 1e6, "factor": 3.3},
    "dynamic": {"type": "dynamic", "factor": 2.5, "max_position_embeddings": 3000},
    "yarn": {"type": "yarn", "factor": 40, ORIGINAL: 4096},
    "yarn-smooth": {"type": "yarn", "base": 150000, "factor": 32, "truncate": False,
                    ORIGINAL: 4096},
    "llama3": {**LLAMA3, "high_freq_factor": 4},
    "llama3-step": {**LLAMA3, "high_freq_factor": 1},
    "longrope": {"type": "longrope", "factor": 32, ORIGINAL: 4096, "short_factor": [1] * 48,
                 "long_factor": [1 + 0.37 * i for i in range(48)]},
    "proportional": {"type": "proportional", "partial_rotary_factor": 0.3, "factor": 2},
}
LENGTH = 2**40
WINDOWS = [0, 131000, 2**24 - 6, 2**32 - 3, LENGTH - 6]


def config_dist(folder, name, config, layer=None):
    (folder / f"{name}.json").write_text(json.dumps(config))
    return f"rope:config={folder / name}.json" + (f",layer={layer}" if layer else "")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, tensors = tmp_path_factory.mktemp("configs"), {}
    for name, case in MODELS.items():
        dist = config_dist(folder, name, case["config"], case["layer_type"])
        for p in case["positions"]:
            tensors[f"{name}-{p}"] = {"dims": [case["seq_len"]], "slice": f"{p}:{p + 1}",
                                      "dtype": "f64", "dist": dist}
    return Made(tensors)


@pytest.mark.parametrize("name", MODELS)
def test_model_vectors(models, name):
    case = MODELS[name]
    cos, sin = (np.concatenate([models[f"{name}-{p}/{part}"] for p in case["positions"]])
                for part in ("cos", "sin"))
    assert cos.shape[1] == case["rotary_dim"] // 2
    np.testing.assert_allclose(cos[:, case["columns"]], case["cos"], rtol=0, atol=1e-14)
    np.testing.assert_allclose(sin[:, case["columns"]], case["sin"], rtol=0, atol=1e-14)
    np.testing.assert_allclose(cos[0], case["attention_factor"], rtol=1e-15)
    np.testing.assert_allclose(np.arctan2(sin[1], cos[1]), case["inv_freq_f32"], rtol=1e-6)


@pytest.fixture(scope="module")
def far():
    return Made({f"{name}-{dtype}-{p}": {"dims": [LENGTH, 96], "slice": f"{p}:{p + 6}",
                                         "dtype": dtype, "dist": {"name": "rope", **keys}}
                 for name, keys in TYPES.items() for dtype in ("f32", "f64") for p in WINDOWS})


@pytest.mark.parametrize("name", TYPES)
def test_accuracy_near_and_far(far, name):
    for p in WINDOWS:
        *exact, attention = rope.table(TYPES[name], 96, LENGTH, range(p, p + 6))
        for part, values in zip(("cos", "sin"), exact):
            assert np.abs(far[f"{name}-f32-{p}/{part}"] - values).max() <= 6e-8 * attention
            assert np.abs(far[f"{name}-f64-{p}/{part}"] - values).max() <= 1e-12


def test_accuracy_over_a_long_run_of_positions():
    """Angle sums of exact rows give every row, to a few roundings of a double."""
    first, side = 2**24 - 128 * 128, 128
    table = {"dims": [2**24, 32], "slice": f"{first}:", "dist": "rope"}
    made = Made({dtype: {**table, "dtype": dtype} for dtype in ("f64", "f32", "bf16", "f16")})
    coarse, fine = (cos + 1j * sin for cos, sin, _ in (
        rope.table({}, 32, 2**24, rows) for rows in (range(first, 2**24, side), range(side))))
    exact = (coarse[:, None] * fine).reshape(-1, 16)
    for part, values in (("cos", exact.real), ("sin", exact.imag)):
        assert np.abs(made[f"f64/{part}"] - values).max() <= 1e-12
        assert np.abs(made[f"f32/{part}"] - values).max() <= 6e-8
        for dtype in ("bf16", "f16"):
            assert same_bits(made[f"{dtype}/{part}"], formats.nearest(made[f"f64/{part}"], dtype))


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_layouts_arrange_the_same_values(dtype):
    made = Made({layout: {"dims": [701, 96], "dtype": dtype, "dist": f"rope:layout={layout}"}
                 for layout in ("half", "concat", "interleave", "fused", "complex")}, ranks=3)
    cos, sin = made["half/cos"], made["half/sin"]
    assert cos.shape == (701, 48)
    for part, values in (("cos", cos), ("sin", sin)):
        assert same_bits(made[f"concat/{part}"], np.tile(values, 2))
        assert same_bits(made[f"interleave/{part}"], values.repeat(2, axis=1))
    assert same_bits(made["fused"], np.hstack([cos, sin]))
    pairs = made.stored["complex"]
    assert pairs.shape == (701, 48)
    assert np.array_equal(pairs.view(f"c{pairs.itemsize}"), cos + 1j * sin)


def test_start_and_slices_pick_rows_and_start_counts_toward_the_length():
    made = Made({f"{name}-{cut}": {"dist": {"name": "rope", **TYPES[name], "start": start},
                                   "dims": [rows, 96], "slice": window}
                 for name in ("default", "dynamic", "longrope")
                 for cut, start, rows, window in [("whole", 0, 4097, ":"), ("late", 4000, 97, ":"),
                                                  ("cut", 0, 4097, "5:300")]}, ranks=3)
    for name in ("default", "dynamic", "longrope"):
        whole = made[f"{name}-whole/sin"]
        assert np.abs(whole[9] - rope.table(TYPES[name], 96, 4097, [9])[1][0]).max() < 1e-7
        assert same_bits(made[f"{name}-late/sin"], whole[4000:])
        assert same_bits(made[f"{name}-cut/sin"], whole[5:300])
    assert set(made["default-whole/cos"][0]) == {1} and set(made["default-whole/sin"][0]) == {0}


def test_random_angles_are_uniform_on_the_circle():
    table = {"dims": [2000, 64], "key": "k"}
    made = Made({"t": {**table, "dist": "rope-random"},
                 "angle": {**table, "dist": "rope-random:layout=angle"}})
    assert stats.kstest(made["angle"].ravel(), stats.uniform(0, 2 * np.pi).cdf).pvalue > 1e-5
    assert np.abs(made["t/cos"] + 1j * made["t/sin"] - np.exp(1j * made["angle"])).max() < 1e-6


# dims, the axis of positions, rotary_dim, dtype, the table's dtype and layout, more of `rotate`
ROTATIONS = [
    ([2, 67, 3, 128], 1, 128, "f32", "f32", "half", {}),
    ([2, 3, 101, 96], 2, 96, "f32", "f32", "fused", {}),
    ([301, 2, 80], 0, 32, "bf16", "f32", "concat", {}),
    ([3, 97, 96], 1, 24, "f16", "f16", "interleave", {"offset": 1000}),
    ([5, 33, 7, 21], 1, 6, "f64", "f64", "half", {"offset": 5}),
    ([3, 50, 192], 1, 192, "bf16", "bf16", "half", {"offset": 77, "single_row": True}),
    ([2, 9, 4100], 1, 4096, "f32", "f64", "half", {}),
    ([2, 150, 64], 1, 64, "e4m3fn", "f32", "half", {}),
]


@pytest.fixture(scope="module")
def rotated():
    tensors = {}
    for n, (dims, axis, width, dtype, table_dtype, layout, more) in enumerate(ROTATIONS):
        table = {"dims": [dims[axis] + more.get("offset", 0), width], "dtype": table_dtype}
        tensors[f"x{n}"] = {"dims": dims, "dtype": dtype, "dist": "normal"}
        tensors[f"half{n}"] = {**table, "dist": "rope"}
        tensors[f"table{n}"] = {**table, "dist": f"rope:layout={layout}"}
        for pairing in ("half", "interleaved"):
            tensors[f"y{n}-{pairing}"] = {"from": f"x{n}", "rotate": {
                "table": f"table{n}", "pairing": pairing, "axis": axis, **more}}
            tensors[f"cut{n}-{pairing}"] = {**tensors[f"y{n}-{pairing}"],
                                            "slice": "1:," * (len(dims) - 1) + "3:-2"}
    return Made(tensors, ranks=3)


@pytest.mark.parametrize("pairing", ["half", "interleaved"])
@pytest.mark.parametrize("n", range(len(ROTATIONS)))
def test_rotation_of_the_stored_values(rotated, n, pairing):
    dims, axis, _, dtype, _, _, more = ROTATIONS[n]
    rows = more.get("offset", 0) + np.arange(dims[axis]) * (not more.get("single_row"))
    table = (rotated[f"half{n}/{part}"][rows] for part in ("cos", "sin"))
    y = formats.nearest(rope.rotate(rotated[f"x{n}"], *table, pairing, axis), dtype)
    assert same_bits(rotated[f"y{n}-{pairing}"], y)
    assert same_bits(rotated[f"cut{n}-{pairing}"], y[(np.s_[1:],) * (len(dims) - 1)][..., 3:-2])


def test_scores_of_rotated_vectors_depend_on_distance_alone():
    row = {"name": "values", "list": list(np.linspace(-1, 2, 64))}
    y = Made({"x": {"dims": [500, 64], "dtype": "f64", "dist": row},
              "t": {"dims": [500, 64], "dtype": "f64", "dist": "rope"},
              "y": {"from": "x", "rotate": {"table": "t", "pairing": "half", "axis": 0}}})["y"]
    scores = y @ y.T
    assert np.ptp(np.diagonal(scores, 17)) < 1e-11 < 1 < abs(scores[0, 17] - scores[0, 1])


@pytest.mark.parametrize("table, rotate, cause", [
    ({"dims": [7, 16]}, {}, "rows"),
    ({"dims": [8, 16]}, {"offset": 1}, "rows"),
    ({"dims": [8, 32]}, {}, "32"),
    ({"dims": [8, 16]}, {"axis": 2}, "axis"),
    ({"dims": [8, 16], "dist": "normal"}, {}, "table"),
])
def test_a_table_that_does_not_fit_is_refused(tgen, tmp_path, table, rotate, cause):
    (tmp_path / "job.json").write_text(json.dumps({"tensors": {
        "x": {"dims": [2, 8, 16]}, "t": {"dist": "rope", **table},
        "y": {"from": "x", "rotate": {"table": "t", "pairing": "half", "axis": 1, **rotate}}}}))
    assert cause in refusal(tgen, "--job", "job.json")


@pytest.mark.parametrize("dims, keys, cause", [
    ("8,7", "base=10000", "even"),
    ("8,8", "base=0", "base"),
    ("8,8", "base=1e-300", "frequency"),
    ("8,8", "factor=2", "factor"),
    ("8,8", "type=linear", "factor"),
    ("8,8", "type=linear,factor=-1", "positive"),
    ("8,8", "type=linear,factor=2,beta_fast=3", "beta_fast"),
    ("8,8", "type=axial", "axial"),
    ("8,2", "type=dynamic,factor=2,max_position_embeddings=4", "above 2"),
    ("8,8", "type=yarn,factor=2", ORIGINAL),
    ("8,8", f"type=yarn,base=1,factor=2,{ORIGINAL}=4", "base"),
    ("8,8", f"type=llama3,factor=2,{ORIGINAL}=4,high_freq_factor=0.5", "below"),
    ("8,8", f"type=longrope,factor=2,{ORIGINAL}=4,short_factor=1;1,long_factor=1;1", "needs 4"),
    ("8,8", "type=proportional,partial_rotary_factor=1.5", "at most 1"),
    ("8", "config=absent.json", "absent.json"),
])
def test_bad_keys_are_refused(tgen, dims, keys, cause):
    assert cause in refusal(tgen, "--dims", dims, "--dist", f"rope:{keys}")


@pytest.mark.parametrize("config, layer, cause", [
    ({"head_dim": 64, "rope_scaling": {"type": "mrope"}}, None, "'mrope' is not supported"),
    ({"head_dim": 64, "rope_scaling": {"type": "su"}}, None, "'su' is not supported"),
    ({"head_dim": 64, "rope_scaling": {"type": "longrope", "long_mscale": 1.2}}, None, "mscale"),
    ({"head_dim": 64, "rope_scaling": {"type": "llama3", "factor": 8}}, None, "low_freq_factor"),
    ({"head_dim": 64, "rope_theta": "big"}, None, "rope_theta"),
    ({"head_dim": 64, "rope_theta": np.inf}, None, "rope_theta"),
    ({"head_dim": 64, "rope_scaling": {"type": '"NaN'}}, None, "'\"NaN' is not supported"),
    ({"head_dim": 64, "rope_scaling": 4}, None, "rope_scaling"),
    ({"head_dim": 64}, "full_attention", "leave layer= out"),
    ({"head_dim": 100, "partial_rotary_factor": 0.25}, None, "even"),
    ({"hidden_size": 64}, None, "num_attention_heads"),
    ({"model_type": "gpt_oss"}, None, "rope_parameters"),
    ([], None, "object"),
    (MODELS["gemma-3-27b-full"]["config"], None, "full_attention, sliding_attention"),
    (MODELS["gemma-4-full"]["config"], "global", "full_attention, sliding_attention"),
])
def test_bad_configs_are_refused(tgen, tmp_path, config, layer, cause):
    message = refusal(tgen, "--dims", 8, "--dist", config_dist(tmp_path, "model", config, layer))
    assert cause in message and "model.json" in message


@pytest.mark.parametrize("config, layer, shown", [
    ({"model_type": "gemma3", "text_config": {"hidden_size": 2560}}, "full_attention",
     ["head_dim=256 (default)", "base=1000000 (default)"]),
    ({"model_type": "gemma3_text", "rope_theta": 1e6}, "sliding_attention",
     ["base=10000 (default)"]),
    ({"model_type": "stablelm", "hidden_size": 2560, "num_attention_heads": 32}, None,
     ["rotary_dim=20,", "partial_rotary_factor=0.25 (default)"]),
    ({"time_step_limit": [-np.inf, np.inf, np.nan], "head_dim": 64}, None, ["rotary_dim=64,"]),
    (MODELS["qwen2.5-7b-yarn"]["config"], None,
     ["base=1000000,", "beta_fast=32 (default)", "attention_factor=1.1386"]),
])
def test_resolved_values_are_shown_with_the_models_own_defaults(tgen, tmp_path, config, layer,
                                                                shown):
    dist = config_dist(tmp_path, "model", config, layer)
    message = tgen("--dims", 8, "--dist", dist, "--digest-only").stderr
    assert [text for text in shown if text not in message] == []


@pytest.mark.parametrize("name", ["phi-3.5-mini-long", "yarn-mscale-ratio"])
def test_a_file_verifies_without_its_config(tgen, tmp_path, name):
    dist = config_dist(tmp_path, "model", MODELS[name]["config"])
    made = tgen.json("--dims", 5000, "--dist", dist, "--device", DEVICE, "-o", "rope.h5")
    (tmp_path / "model.json").rename(tmp_path / "config.json")
    tgen("--dims", 5000, "--dist", "rope:config=.", "--digest-only", "--expect", made["digest"])
    (tmp_path / "config.json").unlink()
    tgen("verify", "rope.h5")
