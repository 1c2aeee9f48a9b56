"""Writes the job for a random checkpoint of a transformers model to standard output.

    python -m tgen.model config.json --set num_hidden_layers=2 > job.yaml
    tgen-mpi --job job.yaml -o checkpoint/
"""
from __future__ import annotations

import argparse
import contextlib
import json
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ._dtypes import BY_NAME
from ._memory import Shape, torch_dtype
from ._patterns import patterns

Tensors = dict[str, tuple[Shape, str]]
MAX_CONFIG_BYTES = 8 << 20


def read_json(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        text = file.read(MAX_CONFIG_BYTES + 1)
    if len(text) > MAX_CONFIG_BYTES:
        raise ValueError(f"a config may have at most {MAX_CONFIG_BYTES >> 20} MiB")
    settings = json.loads(text)
    if not isinstance(settings, dict) or not isinstance(settings.get("model_type"), str):
        raise ValueError("this is no config.json of transformers: it has no model_type")
    return settings


def value_of(text: str) -> Any:
    """JSON, a number or truth value as people type them, or else the text."""
    words = {"none": "null", "null": "null", "true": "true", "false": "false"}
    try:
        value = json.loads(words.get(text.lower(), text))
    except ValueError:
        return text
    return int(value) if isinstance(value, float) and value % 1 == 0 and "." not in text else value


def override(settings: dict[str, Any], config: Any, key: str, value: Any) -> None:
    """Applies one --set. Lists with an entry for each layer follow the number of layers."""
    outer, dot, inner = key.partition(".")
    if dot and (outer in settings or hasattr(config, outer)):
        override(settings.setdefault(outer, {}), getattr(config, outer, None), inner, value)
        return
    aliases = getattr(config, "attribute_map", {})
    key = aliases.get(key, key)
    if key in ("dtype", "torch_dtype"):
        value = BY_NAME[value].long_name if value in BY_NAME else value
        settings.update({name: value for name in ("dtype", "torch_dtype") if name in settings})
    elif key not in settings and not hasattr(config, key) and key != "quantization_config":
        if "text_config" not in settings:
            raise ValueError(f"--set {key}: the config has no such key")
        override(settings, config, f"text_config.{key}", value)
        return
    if key == aliases.get("num_hidden_layers", "num_hidden_layers"):
        if not isinstance(value, int) or value < 0:
            raise ValueError(f"--set {key}: needs a count, not {value!r}")
        for name, each in settings.items():
            if isinstance(each, list) and 0 < len(each) == getattr(config, key) and "layer" in name:
                settings[name] = [each[layer % len(each)] for layer in range(value)]
    settings[key] = value


def build(config: Any, trusted: bool) -> Any:
    """The model that the config names, on the meta device."""
    import torch
    import transformers

    named: Any = getattr(transformers, (config.architectures or [""])[0], None)
    with torch.device("meta"):
        if hasattr(named, "_from_config"):
            return named._from_config(config)
        causal = (type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
                  or "AutoModelForCausalLM" in getattr(config, "auto_map", {}))
        auto = transformers.AutoModelForCausalLM if causal else transformers.AutoModel
        return auto.from_config(config, trust_remote_code=trusted)


def use_block_fp8(model: Any, quantization: Mapping[str, Any]) -> None:
    from transformers import FineGrainedFP8Config
    from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

    dtypes = {name: tensor.dtype for name, tensor in model.named_parameters()}
    quantizer = FineGrainedFP8HfQuantizer(FineGrainedFP8Config.from_dict(dict(quantization)),
                                          pre_quantized=True)
    quantizer._process_model_before_weight_loading(model)
    for name, tensor in model.named_parameters():
        if name.endswith("bias"):  # which the new modules make in f32
            tensor.data = tensor.data.to(dtypes.get(name, tensor.dtype))


def with_mxfp4_experts(tensors: Tensors, quantization: Mapping[str, Any]) -> Tensors:
    """gpt-oss's layout. transformers cannot be asked for it without fetching a GPU kernel."""
    from transformers.quantizers.quantizers_utils import should_convert_module

    result: Tensors = {}
    for name, (shape, dtype) in tensors.items():
        if name.endswith((".experts.gate_up_proj", ".experts.down_proj")) and should_convert_module(
                name.rpartition(".")[0], quantization.get("modules_to_not_convert")):
            experts, inputs, outputs = shape
            if inputs % 32:
                raise ValueError(f"MXFP4 needs a multiple of 32 inputs, and {name} has {inputs}")
            result[f"{name}_blocks"] = (experts, outputs, inputs // 32, 16), "u8"
            result[f"{name}_scales"] = (experts, outputs, inputs // 32), "u8"
        else:
            result[name] = shape, dtype
    return result


def checkpoint_tensors(model: Any, quantization: Mapping[str, Any]) -> Tensors:
    from ._saved import own_tensors, saved_tensors

    method = quantization.get("quant_method")
    if method == "fp8":
        use_block_fp8(model, quantization)
    elif quantization and (method, model.config.model_type) != ("mxfp4", "gpt_oss"):
        raise ValueError(f"quant_method {method!r} is neither block FP8 nor gpt-oss's MXFP4; use "
                         "tgen-mpi --like on the checkpoint, or --set quantization_config=null")
    tensors = {name: (shape, torch_dtype(dtype).name)
               for name, (shape, dtype, _) in saved_tensors(model, own_tensors(model)).items()}
    return with_mxfp4_experts(tensors, quantization) if method == "mxfp4" else tensors


def job_text(title: str, tensors: Tensors, settings: Mapping[str, Any],
             code: Sequence[Path]) -> str:
    dtypes = [dtype for _, dtype in tensors.values()]
    usual = max(sorted(set(dtypes)), key=dtypes.count)
    lines = [f"# A random checkpoint of {title}, in {len(tensors):,} tensors.", "#",
             "#   srun tgen-mpi --job THIS_FILE -o FOLDER/", "dist: weights", f"dtype: {usual}",
             "max_shard_size: 5G", "", "tensors:"]
    for pattern, (shape, dtype) in patterns(tensors):
        name = pattern if re.fullmatch(r"\w[\w.{},-]*", pattern) else json.dumps(pattern)
        lines.append(f"  {name}: {{dims: {list(shape)}{f', dtype: {dtype}' * (dtype != usual)}}}")
    lines += ["", "side_files:", "  config.json: |",
              *(f"    {line}" for line in json.dumps(settings, indent=2).splitlines()),
              *(f"  {json.dumps(path.name)}: {json.dumps(path.read_text(), ensure_ascii=False)}"
                for path in code)]
    return "\n".join(lines) + "\n"


def describe(path: Path, changes: Sequence[str] = (), trust_remote_code: bool = False) -> str:
    """The job for a config.json, or for the folder of one, after changes such as "n_layer=2"."""
    path = path / "config.json" if path.is_dir() else path
    settings = read_json(path)
    import transformers

    if trust_remote_code and "auto_map" in settings:
        kind = type(transformers.AutoConfig.from_pretrained(path.parent, trust_remote_code=True,
                                                            local_files_only=True))
    elif settings["model_type"] in transformers.CONFIG_MAPPING:
        kind = transformers.CONFIG_MAPPING[settings["model_type"]]
    else:
        raise ValueError(f"transformers {transformers.__version__} does not know the model_type "
                         f"{settings['model_type']!r}" + "; --trust-remote-code runs the code "
                         "beside the config" * ("auto_map" in settings))

    def load() -> Any:
        given = kind._decode_special_floats(json.loads(json.dumps(settings)))
        return kind.from_dict({**given, "name_or_path": str(path.parent)})

    unchanged = load()
    for change in changes:
        key, equals, text = change.partition("=")
        if not equals:
            raise ValueError(f"--set needs KEY=VALUE, not {change!r}")
        override(settings, unchanged, key.strip(), value_of(text.strip()))
    quantization = settings.get("quantization_config") or {}
    if not quantization:
        settings.pop("quantization_config", None)
    model = build(load(), trust_remote_code)
    settings["architectures"] = [type(model).__name__]
    code = sorted(path.parent.glob("*.py")) if trust_remote_code and "auto_map" in settings else []
    return job_text(type(model).__name__, checkpoint_tensors(model, quantization), settings, code)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tgen.model", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", type=Path, help="a config.json, or the folder that holds one")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE",
                        help="change the config; an inner key is as in text_config.vocab_size")
    parser.add_argument("--trust-remote-code", action="store_true",
                        help="run the model's own Python files, which lie beside the config")
    args = parser.parse_args()
    try:
        with contextlib.redirect_stdout(sys.stderr):
            text = describe(args.config, args.set, args.trust_remote_code)
    except Exception as problem:  # a model may raise anything at a config that it dislikes
        parser.exit(2, f"tgen.model: {args.config}: {str(problem) or repr(problem)}\n")
    sys.stdout.write(text)


if __name__ == "__main__":
    main()
