"""transformers itself, where it is installed, beside our tables, rotation and weights."""
import importlib

import numpy as np
import pytest

from support.launch import ROOT
from support.tensors import DEVICE, Made

pytestmark = pytest.mark.readers
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers", minversion="5")

ROWS = 64
# model_type: its classes' prefix, and the layout of its table
MODELS = {"llama": ("Llama", "concat"), "gpt_oss": ("GptOss", "half"),
          "gpt_neox": ("GPTNeoX", "concat"), "cohere": ("Cohere", "interleave"),
          "apertus": ("Apertus", "concat")}


def modeling(model_type):
    return importlib.import_module(f"transformers.models.{model_type}.modeling_{model_type}")


def test_tables_from_saved_configs(tmp_path):
    configs = {name: transformers.AutoConfig.for_model(name) for name in MODELS}
    for name, config in configs.items():
        config.save_pretrained(tmp_path / name)
    made = Made({name: {"dims": [ROWS],
                        "dist": f"rope:config={tmp_path / name}/config.json,layout={layout}"}
                 for name, (_, layout) in MODELS.items()})
    for name, (prefix, _) in MODELS.items():
        embedding = getattr(modeling(name), f"{prefix}RotaryEmbedding")(configs[name])
        for part, theirs in zip(("cos", "sin"), embedding(torch.ones(1), torch.arange(ROWS)[None])):
            np.testing.assert_allclose(made[f"{name}/{part}"], theirs[0], atol=2e-5, err_msg=name)


def test_llamas_rotation_in_f64_rounds_to_ours():
    made = Made({"q": {"dims": [1, 3, ROWS, 32], "dist": "normal"},
                 "t": {"dims": [ROWS, 32], "dist": "rope:layout=concat"},
                 "y": {"from": "q", "rotate": {"table": "t", "pairing": "half", "axis": 2}}})
    q, cos, sin = (torch.tensor(made[name]) for name in ("q", "t/cos", "t/sin"))
    theirs, _ = modeling("llama").apply_rotary_pos_emb(q, q, cos[None], sin[None])
    assert np.array_equal(made["y"], theirs.float())


def test_a_small_llama_loads_and_gives_finite_logits(tgen, tmp_path):
    params = {"layers": 2, "hidden": 64, "intermediate": 96, "heads": 4, "kv_heads": 2,
              "vocab": 301}
    tgen("--job", ROOT / "jobs" / "llama-weights.yaml", "--device", DEVICE,
         *(f"--set={key}={value}" for key, value in params.items()), "-o", "model.safetensors",
         ranks=3)
    transformers.LlamaConfig(num_hidden_layers=2, hidden_size=64, intermediate_size=96,
                             num_attention_heads=4, num_key_value_heads=2,
                             vocab_size=301).save_pretrained(tmp_path)
    model, loading = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path, local_files_only=True, output_loading_info=True)
    assert not any(loading.values())  # no weight is missing, left over or of another shape
    logits = model(torch.arange(20)[None]).logits
    assert logits.shape == (1, 20, 301) and logits.dtype == torch.bfloat16
    assert logits.isfinite().all() and logits.std() > 0.01
