"""Every config of the installed transformers, and three models' rotations, against its modules."""
import ctypes
import importlib
import json

import numpy as np
import pytest

from support.launch import BUILD_DIR
from support.tensors import DEVICE, Made

pytestmark = pytest.mark.readers
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers", minversion="5")
load_file = pytest.importorskip("safetensors.torch").load_file
rotary = importlib.import_module("reference.rotary")

ROWS = 8
# Their modules can make a table, but RoPE is off, is for images or audio windows, has an odd
# width, or is not as wide as the config's own rotary_dim.
REFUSED = {"granitemoehybrid", "zamba2", "efficientloftr", "eomt_dinov3", "minimax_m3_vl_text",
           "glm4_moe", "glm4v_moe_text", "qwen3_omni_moe_text"}
# These have RoPE with no rotary module: rotary dim and base.
INLINE = {"gptj": (64, 1e4), "codegen": (64, 1e4), "roformer": (64, 1e4)}


def filled(job):
    """The f64 arrays of a job, or None if it is refused. Starting the program takes too long."""
    library, handle = ctypes.CDLL(BUILD_DIR / "libtgen.so"), ctypes.c_void_p
    library.tgen_recipe_array.restype = handle
    library.tgen_array_bytes.restype = ctypes.c_uint64
    recipe, context, arrays = handle(), handle(), []
    status = library.tgen_recipe_parse(json.dumps(job).encode(), ctypes.byref(recipe), None)
    if status == 2:
        return None
    assert status == library.tgen_context_create(-1, 1, ctypes.byref(context), None) == 0
    while array := library.tgen_recipe_array(recipe, ctypes.c_size_t(len(arrays))):
        out = np.empty(library.tgen_array_bytes(handle(array)) // 8)
        assert library.tgen_fill_host(context, handle(array), None, None, handle(out.ctypes.data),
                                      ctypes.c_size_t(out.nbytes), None, None) == 0
        arrays.append(out.reshape(ROWS, -1))
    library.tgen_context_free(context)
    library.tgen_recipe_free(recipe)
    return arrays


def our_rotation(folder, config, layer):
    """A tensor before and after its rotation."""
    (folder / "config.json").write_text(config)
    arrays = filled({
        "params_from": "config", "dtype": "f64",
        "params": {"config": str(folder), "layer": layer or "none",
                   **dict.fromkeys(["rotary_dim", "table", "pairing", "inverse"], "unset")},
        "tensors": {"t": {"dims": [ROWS], "dist": "table"}, "x": {"dims": [ROWS, "rotary_dim"]},
                    "y": {"from": "x", "rotate": {"table": "t", "pairing": "pairing",
                                                  "inverse": "inverse"}}}})
    return arrays[2:]


def our_table(folder, config, layer):
    (folder / "config.json").write_text(config)
    arrays = filled({"dims": [ROWS], "dtype": "f64",
                     "dist": {"name": "rope", "config": str(folder), "layer": layer}})
    return arrays and arrays[0] + 1j * arrays[1]


def agree(a, b):
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=1e-5)


def default_configs():
    for name in transformers.CONFIG_MAPPING.keys():
        if name in ("edgetam", "edgetam_vision_model"):  # these would ask the hub for a backbone
            continue
        try:
            yield name, transformers.CONFIG_MAPPING[name]()
        except Exception:  # it needs arguments, or timm
            pass


def text_part(config):
    config = getattr(config, "thinker_config", config)
    for key in ("text_config", "llm_config", "language_config"):
        config = getattr(config, key, None) or config
    return config


def their_tables(config):
    if config.model_type in INLINE:
        width, base = INLINE[config.model_type]
        return {None: np.exp(1j * np.outer(range(ROWS), base ** -np.arange(0, 1, 2 / width)))}
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") == "axial":
        return {}
    try:
        return rotary.tables(config, ROWS)
    except AttributeError:  # it is only a holder of other configs
        return {}


def test_no_default_config_differs_silently(tmp_path):
    wrong, refused, right, turned = [], set(), 0, 0
    for name, config in default_configs():
        text, saved = text_part(config), config.to_json_string()
        tables = their_tables(text)
        if not tables and our_table(tmp_path, saved, None) is not None:
            wrong.append(f"{name} has no RoPE")
        for layer, theirs in tables.items():
            table = our_table(tmp_path, saved, layer)
            if table is None:
                refused.add(text.model_type)
                continue
            right += 1
            if not agree(table, theirs):
                wrong.append(f"{name} {layer}: table")
            if text is config and name not in INLINE:
                x, y = our_rotation(tmp_path, saved, layer)
                expected = rotary.turned(config, layer, torch.tensor(x, dtype=torch.float32))
                turned += expected is not None
                if expected is not None and not agree(y, expected):
                    wrong.append(f"{name} {layer}: rotation")
    assert not wrong, ", ".join(wrong)
    assert refused <= REFUSED, sorted(refused - REFUSED)
    assert right > 250 and turned > 150


@pytest.mark.parametrize("keys", [{}, {"head_dim": 48}, {"rope_parameters": {"rope_theta": 777.0}}])
def test_keys_that_are_left_out_have_each_models_defaults(tmp_path, keys):
    wrong, right = [], 0
    for name, cls in transformers.CONFIG_MAPPING.items():
        # Without a share in its RoPE object, mistral4's table does not fit its own attention.
        if not hasattr(cls, "rope_parameters") or name == "mistral4":
            continue
        text = json.dumps({"model_type": name, "hidden_size": 3072, "num_attention_heads": 32,
                           **keys})
        try:
            tables = their_tables(transformers.AutoConfig.for_model(**json.loads(text)))
        except Exception:  # these sizes do not suit it
            continue
        for layer, theirs in tables.items():
            table = our_table(tmp_path, text, layer)
            right += table is not None
            if table is not None and not agree(table, theirs):
                wrong.append(f"{name} {layer}")
    assert not wrong and right > 130, wrong


LAYERS = ["full_attention", "sliding_attention"]
SHAPE = {"hidden_size": 1024, "num_attention_heads": 8}
FACTORS = [1 + k / 9 for k in range(64)]


@pytest.mark.parametrize("config", [
    {"model_type": "deepseek_v4", "head_dim": 512, "qk_rope_head_dim": 64, "rope_theta": 20000,
     "compress_rope_theta": 90000,
     "rope_scaling": {"type": "yarn", "factor": 16, "original_max_position_embeddings": 65536}},
    {"model_type": "qwen2_vl", **SHAPE, "rope_theta": 2e6,
     "rope_scaling": {"type": "mrope", "mrope_section": [16, 24, 24]}},
    {"model_type": "modernbert", **SHAPE, "global_rope_theta": 8e4, "local_rope_theta": 3e4,
     "position_embedding_type": "absolute"},
    {"model_type": "hunyuan_v1_dense", **SHAPE, "head_dim": 128, "rope_theta": 1e4,
     "rope_scaling": {"type": "dynamic", "alpha": 1000.0, "factor": 1.0, "beta_fast": 32}},
    {"model_type": "phimoe", **SHAPE, "rope_theta": 1e4, "max_position_embeddings": 131072,
     "original_max_position_embeddings": 4096,
     "rope_scaling": {"type": "longrope", "short_factor": FACTORS, "long_factor": FACTORS[::-1],
                      "short_mscale": 1.25, "long_mscale": 1.25,
                      "original_max_position_embeddings": 4096}},
    {"model_type": "mimo_v2_flash", "head_dim": 192, "rope_theta": 5e6, "swa_rope_theta": 1e4,
     "partial_rotary_factor": 0.334},
    {"model_type": "step3p5", **SHAPE, "num_hidden_layers": 2, "layer_types": LAYERS,
     "rope_theta": [5e6, 2e4], "partial_rotary_factors": [0.5, 1.0],
     "rope_scaling": {"rope_type": "linear", "factor": 2.0}},
], ids=lambda config: config["model_type"])
def test_released_spellings_as_transformers_loads_them(tmp_path, config):
    text = json.dumps(config)
    tables = rotary.tables(text_part(transformers.AutoConfig.for_model(**json.loads(text))), ROWS)
    assert tables
    for layer, theirs in tables.items():
        assert agree(our_table(tmp_path, text, layer), theirs)


def attention_case(tgen, tmp_path, config):
    """The job's tensors as [batch, heads, seq, dim], and the model's own cos and sin."""
    config.save_pretrained(tmp_path / "model")
    tgen("--job", "attention", "--set=config=model", "--set=seq=40", "--set=dtype=f32", "--device",
         DEVICE, "-o", "case.safetensors", ranks=3)
    made = load_file(tmp_path / "case.safetensors")
    return ({name: x.transpose(1, 2) for name, x in made.items() if x.ndim == 4},
            *rotary.embedding_of(config)(made["q"], torch.arange(40)[None]))


def test_the_attention_job_as_llama_3(tgen, tmp_path):
    config = transformers.LlamaConfig(
        num_key_value_heads=8, rope_theta=5e5, max_position_embeddings=131072,
        rope_scaling={"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0,
                      "high_freq_factor": 4.0, "original_max_position_embeddings": 8192})
    made, cos, sin = attention_case(tgen, tmp_path, config)
    assert made["q"].shape == (2, 32, 40, 128) and made["v"].shape == (2, 8, 40, 128)
    theirs = rotary.modules_of(config)[0].apply_rotary_pos_emb(made["q"], made["k"], cos, sin)
    for name, y in zip("qk", theirs):
        torch.testing.assert_close(made[f"{name}_rotated"], y, rtol=0, atol=3e-5)


def test_the_attention_job_as_deepseek_v3(tgen, tmp_path):
    config = transformers.DeepseekV3Config(
        num_attention_heads=4, num_key_value_heads=4, max_position_embeddings=163840,
        rope_scaling={"type": "yarn", "factor": 40.0, "mscale": 1.0, "mscale_all_dim": 1.0,
                      "original_max_position_embeddings": 4096})
    made, cos, sin = attention_case(tgen, tmp_path, config)
    assert made["k"].shape == (2, 4, 40, 192) and made["v"].shape == (2, 4, 40, 128)
    theirs = rotary.modules_of(config)[0].apply_rotary_pos_emb_interleave(
        made["q"][..., 128:], made["k"][..., 128:], cos, sin)
    for name, y in zip("qk", theirs):
        kept, pairs = made[f"{name}_rotated"].split([128, 64], -1)
        assert torch.equal(kept, made[name][..., :128])
        # transformers leaves the pairs' first members in front, and their second behind.
        torch.testing.assert_close(torch.cat([pairs[..., 0::2], pairs[..., 1::2]], -1), y,
                                   rtol=0, atol=3e-5)


@pytest.mark.parametrize("model_type", ["qwen3_vl", "qwen2_vl"])
def test_sections_at_an_images_positions(tmp_path, model_type):
    config = transformers.AutoConfig.for_model(model_type)
    config.save_pretrained(tmp_path)
    text = np.tile(np.arange(5), (3, 1))
    places = np.hstack([text, 5 + np.indices([2, 4, 6]).reshape(3, -1), 11 + text])[:, None]
    made = Made({"q": {"dims": [1, 3, places.shape[-1], 128], "dist": "normal"},
                 "t": {"dims": [16], "dist": f"rope:config={tmp_path}"},
                 "p": {"dims": places.shape, "dtype": "i64",
                       "dist": {"name": "values", "list": places.ravel().tolist()}},
                 "y": {"from": "q", "rotate": {"table": "t", "axis": 2, "positions": "p"}}},
                ranks=3)
    q = torch.tensor(made["q"], dtype=torch.float32)
    cos, sin = rotary.embedding_of(config.text_config)(q, torch.tensor(places))
    theirs, _ = rotary.modules_of(config)[0].apply_rotary_pos_emb(q, q, cos, sin)
    np.testing.assert_allclose(made["y"], theirs, atol=1e-5)
