"""A config gives the right table or a refusal: released spellings, and keys that we do not know."""
import json

import numpy as np
import pytest

from support.tensors import Made, refusal

SHAPE = {"hidden_size": 4096, "num_attention_heads": 32}
LLAMA = {"model_type": "llama", **SHAPE}
CHATGLM = {"model_type": "chatglm", **SHAPE, "kv_channels": 128}
V4 = {"model_type": "deepseek_v4", "head_dim": 512, "qk_rope_head_dim": 64, "rope_theta": 10000,
      "compress_rope_theta": 160000,
      "rope_scaling": {"type": "yarn", "factor": 16, "original_max_position_embeddings": 65536}}
QWEN2_VL = {"model_type": "qwen2_vl", "hidden_size": 3584, "num_attention_heads": 28,
            "rope_theta": 1e6, "rope_scaling": {"type": "mrope", "mrope_section": [16, 24, 24]}}
QWEN = {"model_type": "qwen", **SHAPE, "kv_channels": 128, "rotary_emb_base": 10000,
        "rotary_pct": 1.0, "use_dynamic_ntk": True, "seq_length": 8}
BY_LAYER = {"model_type": "granite_swa", **SHAPE, "layer_rope_theta": [0, 5e5, 2e4],
            "layer_types": ["full_attention", "full_attention", "sliding_attention"]}

# config, layer, rotary dim, base
RIGHT = [
    ({"model_type": "minimax_m2", "head_dim": 128, "rotary_dim": 64, "rope_theta": 5e6},
     None, 64, 5e6),
    ({**CHATGLM, "rope_ratio": 50, "original_rope": True}, None, 64, 5e5),
    (CHATGLM, None, 64, 1e4),
    (V4, "main", 64, 1e4),
    (V4, "compress", 64, 1.6e5),
    (QWEN2_VL, None, 128, 1e6),
    (QWEN, None, 128, 1e4),
    (BY_LAYER, "full_attention", 128, 5e5),
    ({"model_type": "gptj", "n_embd": 4096, "n_head": 16, "rotary": True}, None, 64, 1e4),
    ({"model_type": "dbrx", "d_model": 6144, "n_heads": 48, "attn_config": {"rope_theta": 5e5}},
     None, 128, 5e5),
    ({"model_type": "stablelm_epoch", **SHAPE, "rope_pct": 0.25}, None, 32, 1e4),
    ({"model_type": "llava", "text_config": {"model_type": "llama"}}, None, 128, 1e4),
    ({"model_type": "internvl_chat", "llm_config": {**LLAMA, "rope_theta": 1e6}}, None, 128, 1e6),
    ({"model_type": "esm", **SHAPE, "position_embedding_type": "rotary"}, None, 128, 1e4),
    ({"model_type": "new", **SHAPE, "rope_theta": 7e4, "properties": 3}, None, 128, 7e4),
    ({"model_type": "qwen2", **SHAPE, "use_mrope": False}, None, 128, 1e4),
    ({"model_type": "baichuan", **SHAPE}, None, 128, 1e4),
    ({"model_type": "openelm", "head_dim": 64, "rope_freq_constant": 2e4, "rope_max_length": 4096},
     None, 64, 2e4),
    ({"model_type": "phi-msft", "n_embd": 2560, "n_head": 32, "rotary_dim": 32,
      "flash_rotary": False}, None, 32, 1e4),
    ({"model_type": "phi3_v", "head_dim": 4, "max_position_embeddings": 4096,
      "rope_scaling": {"type": "su", "short_factor": [1, 1], "long_factor": [2, 2]}}, None, 4, 1e4),
    ({**LLAMA, "rope_interleaved": False, "rope_other": None}, None, 128, 1e4),
]


def written(folder, name, config, layer=None):
    (folder / f"{name}.json").write_text(json.dumps(config))
    return f"rope:config={folder / name}.json" + (f",layer={layer}" if layer else "")


@pytest.mark.sanitize
def test_released_spellings_give_their_tables(tmp_path):
    made = Made({str(n): {"dims": [2], "dtype": "f64", "dist": written(tmp_path, str(n), *case[:2])}
                 for n, case in enumerate(RIGHT)})
    for n, (config, _, width, base) in enumerate(RIGHT):
        assert made[f"{n}/cos"].shape == (2, width // 2), config
        assert made[f"{n}/cos"][1, 1] == pytest.approx(np.cos(base ** (-2 / width)), 1e-13), config


@pytest.mark.parametrize("config, cause", [
    ({"model_type": "opt", **SHAPE}, "nothing shows that the model opt has RoPE"),
    (SHAPE, "nothing shows"),
    ({**LLAMA, "rope_ratio": 50}, "rope_ratio"),
    ({**LLAMA, "Rotary_Stretch": 2}, "Rotary_Stretch"),
    ({**LLAMA, "compress_rope_theta": 2}, "compress_rope_theta"),
    ({**LLAMA, "rope_scaling": {"type": "linear", "factor": 2, "stretch": 2}}, "stretch"),
    ({**LLAMA, "per_layer_config": {"3": {"rope_theta": 5}}}, "rope_theta"),
    ({**LLAMA, "rotary_dim": 64, "partial_rotary_factor": 0.25}, "rotary_dim is 64"),
    ({**LLAMA, "rope_theta": 1e4, "rotary_base": 1e6}, "disagree"),
    ({"model_type": "falcon", **SHAPE, "rope_theta": 1e4, "alibi": True}, "alibi"),
    ({"model_type": "esm", **SHAPE, "rope_theta": 1e4}, "position_embedding_type"),
    ({"model_type": "new", **SHAPE, "rope_theta": 100, "patch_size": 16}, "one-dimensional"),
    ({"model_type": "kimi_linear", "qk_rope_head_dim": 64}, "one-dimensional"),
    ({"model_type": "baichuan", "hidden_size": 5120, "num_attention_heads": 40}, "hidden_size"),
    ({**CHATGLM, "position_encoding_2d": True}, "position_encoding_2d"),
    ({**QWEN, "seq_length": 7}, "use_dynamic_ntk"),
    (BY_LAYER, "layer_rope_theta"),
])
def test_what_is_not_understood_is_refused_by_name(tgen, tmp_path, config, cause):
    message = refusal(tgen, "--dims", 8, "--dist", written(tmp_path, "model", config))
    assert cause in message and "by hand" in message


def test_a_configs_sections_are_shown_and_reach_the_rotation(tgen, tmp_path):
    dist = written(tmp_path, "model", QWEN2_VL)
    assert "sections=[16,24,24], order=chunked" in tgen("--dims", 8, "--dist", dist,
                                                        "--digest-only").stderr
    rotate = {"table": "t", "axis": 0, "positions": "p"}
    made = Made({"x": {"dims": [9, 2, 128]}, "t": {"dims": [40], "dist": dist},
                 "p": {"dims": [3, 9], "dtype": "i64", "dist": "iota"},
                 "lent": {"from": "x", "rotate": rotate},
                 "given": {"from": "x", "rotate": {**rotate, "sections": [16, 24, 24]}}}, ranks=3)
    assert np.array_equal(made["lent"], made["given"])


@pytest.mark.parametrize("config, settings, cause", [
    ({"model_type": "new", **SHAPE, "num_key_value_heads": 8, "rope_theta": 1e4}, [],
     "add --set pairing="),
    ({"model_type": "mistral", **SHAPE}, [], "add --set kv_heads="),
    (LLAMA, ["--set", "base=5"], "comes from the config"),
])
def test_the_attention_job_guesses_nothing(tgen, tmp_path, config, settings, cause):
    written(tmp_path, "config", config)
    assert cause in refusal(tgen, "--job", "attention", "--set", "config=.", *settings)
