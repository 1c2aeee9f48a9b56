"""--like: a random checkpoint from another one's headers."""
import json
import struct

import numpy as np
import pytest

from support.tensors import DEVICE, refusal

BITS = {"BF16": 16, "F32": 32, "F8_E4M3": 8, "I64": 64, "F4": 4, "F6_E2M3": 6}
SHARDS = {
    "a-1.safetensors": {"embed.weight": ("BF16", [301, 64]), "norm.weight": ("F32", [64]),
                        "up.weight": ("F8_E4M3", [200, 300]), "none.weight": ("F32", [0, 3])},
    "b-2.safetensors": {"up.weight_scale_inv": ("F32", [2, 3]), "up.input_scale": ("F32", []),
                        "w.weight": ("F4", [6, 32]), "odd \"é\"": ("I64", [3])}}
CONFIG = '\ufeff{"model_type": "é\\n",\r\n "auto_map": NaN}'.encode()
INDEX = "model.safetensors.index.json"


def write_headers(folder, shards):
    folder.mkdir()
    for file, tensors in shards.items():
        header, end = {}, 0
        for name, (dtype, shape) in tensors.items():
            start, end = end, end + int(np.prod(shape)) * BITS[dtype] // 8
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
        text = json.dumps(header).encode()
        (folder / file).write_bytes(struct.pack("<Q", len(text)) + text)
    (folder / INDEX).write_text(json.dumps({"weight_map": {
        name: file for file, tensors in shards.items() for name in tensors}}))
    (folder / "config.json").write_bytes(CONFIG)


def read(path):
    """Each tensor's type and shape, and its bytes."""
    data = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    return ({name: (entry["dtype"], entry["shape"]) for name, entry in header.items()},
            {name: data[start:][slice(*entry["data_offsets"])] for name, entry in header.items()})


def test_the_split_the_shapes_and_the_config_are_kept(tgen, tmp_path):
    write_headers(tmp_path / "real", SHARDS)
    (tmp_path / "real/tokenizer.model").write_bytes(b"\xff\0")
    (tmp_path / "real/tokenizer.json").symlink_to("absent")
    (tmp_path / "real/modeling.py").write_text("code")
    ran = tgen("--like", "real", "--device", DEVICE, "-o", "out/", ranks=3)
    assert all(f"tokenizer.{end} is not carried along" in ran.stderr for end in ("model", "json"))
    assert "no rule knows odd" in ran.stderr and "own code" in ran.stderr
    out = tmp_path / "out"
    assert {path.name: read(path)[0] for path in out.glob("*.safetensors")} == SHARDS
    assert (out / "config.json").read_bytes() == CONFIG and not (out / "modeling.py").exists()
    assert (json.loads((out / INDEX).read_text())["weight_map"] ==
            json.loads((tmp_path / "real" / INDEX).read_text())["weight_map"])
    (tmp_path / "real").rename(tmp_path / "gone")
    tgen("verify", "out", ranks=2)


def test_another_split_has_the_same_bytes_and_a_job_gives_settings(tgen, tmp_path):
    write_headers(tmp_path / "real", SHARDS)
    (tmp_path / "mine.yaml").write_text(
        'seed: 5\ndist: {name: weights, rules: {"norm.*": "const:value=2"}}\n'
        'side_files: {config.json: "{}"}')
    tgen("--like", "real", "--job", "mine.yaml", "--max-shard-size", "30k", "-o", "out/", ranks=3)
    tgen("--like", f"real/{INDEX}", "--seed", 5, "-o", "one.safetensors")
    parts = [read(path)[1] for path in sorted((tmp_path / "out").glob("model-*-of-*"))]
    assert len(parts) == 4 and (tmp_path / "out/config.json").read_text() == "{}"
    assert {name: data for part in parts for name, data in part.items()} == {
        **read(tmp_path / "one.safetensors")[1], "norm.weight": np.full(64, 2, "f4").tobytes()}


@pytest.mark.sanitize
@pytest.mark.parametrize("file, content, cause", [
    (INDEX, b'{"weight_map": {"x": "../other.safetensors"}}', "outside its folder"),
    ("a-1.safetensors", struct.pack("<Q", 2**40) + bytes(20), "the limit is"),
    ("a-1.safetensors", struct.pack("<Q", 10) + b'{"a": [1, ', "damaged"),
    ("config.json", "{}".encode("utf-16"), "UTF-8"),
])
def test_a_damaged_checkpoint_is_refused(tgen, tmp_path, file, content, cause):
    write_headers(tmp_path / "real", SHARDS)
    (tmp_path / "real" / file).write_bytes(content)
    message = refusal(tgen, "--like", "real")
    assert cause in message and file in message


@pytest.mark.parametrize("tensors, cause", [
    ({"w{0..9}": ("F32", [1])}, "'{'"), ({"w": ("F6_E2M3", [4])}, "F6_E2M3")])
def test_what_a_job_cannot_say_is_refused(tgen, tmp_path, tensors, cause):
    write_headers(tmp_path / "real", {"a.safetensors": tensors})
    assert cause in refusal(tgen, "--like", "real")


@pytest.mark.parametrize("output", ["real/", "link/", "./real/a-1.safetensors"])
def test_the_checkpoint_itself_is_never_replaced(tgen, tmp_path, output):
    write_headers(tmp_path / "real", SHARDS)
    (tmp_path / "link").symlink_to("real")
    ran = tgen("--like", "real", "--force", "-o", output, status=2)
    assert "would replace the checkpoint" in ran.stderr


def test_a_job_beside_it_may_have_no_tensors(tgen, tmp_path):
    write_headers(tmp_path / "real", SHARDS)
    assert "--like gives the tensors" in refusal(tgen, "--like", "real", "--job", "tokens")


@pytest.mark.readers
def test_transformers_loads_it(tgen, tmp_path):
    torch, transformers = (pytest.importorskip(name) for name in ("torch", "transformers"))
    transformers.MixtralForCausalLM(transformers.MixtralConfig(
        num_hidden_layers=2, hidden_size=64, intermediate_size=96, num_attention_heads=4,
        num_key_value_heads=2, vocab_size=301)).save_pretrained(tmp_path / "real",
                                                                max_shard_size="500KB")
    for path in (tmp_path / "real").glob("*.safetensors"):
        data = path.read_bytes()
        path.write_bytes(data[:8 + struct.unpack_from("<Q", data)[0]])
    tgen("--like", "real", "--device", DEVICE, "-o", "out/", ranks=3)
    model, loading = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "out", local_files_only=True, output_loading_info=True)
    assert not any(loading.values())
    assert 0.8 < model(torch.arange(20)[None]).logits.std() < 1.2
