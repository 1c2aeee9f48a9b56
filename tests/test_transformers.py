"""transformers itself, where it is installed, beside our tables, rotation and weights."""
import importlib

import numpy as np
import pytest

from support.tensors import Made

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


def test_llamas_rotation_gives_the_same_bits():
    made = Made({"q": {"dims": [1, 3, ROWS, 32], "dist": "normal"},
                 "t": {"dims": [ROWS, 32], "dist": "rope:layout=concat"},
                 "y": {"from": "q", "rotate": {"table": "t", "pairing": "half", "axis": 2}}})
    q, cos, sin = (torch.tensor(made[name]).float() for name in ("q", "t/cos", "t/sin"))
    theirs, _ = modeling("llama").apply_rotary_pos_emb(q, q, cos[None], sin[None])
    assert np.array_equal(made["y"], theirs)
