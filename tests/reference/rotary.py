"""The RoPE of a transformers config, as that model's own modules compute it."""
import importlib
import inspect
from pathlib import Path
from types import ModuleType
from typing import Any, Dict, List, Optional

import numpy as np
import torch


def modules_of(config: Any) -> List[ModuleType]:
    """The modeling files beside the config's class that speak of a rotary embedding."""
    package = type(config).__module__.rpartition(".")[0]
    return [importlib.import_module(f"{package}.{path.stem}")
            for path in Path(inspect.getfile(type(config))).parent.glob("modeling_*.py")
            if "compute_default_rope_parameters" in path.read_text()]


def embedding_of(config: Any) -> Optional[Any]:
    """The one that is declared for this config's class, or else the one for text."""
    if not getattr(config, "rope_parameters", None):
        return None
    found = [cls for module in modules_of(config) for cls in vars(module).values()
             if inspect.isclass(cls) and hasattr(cls, "compute_default_rope_parameters")]
    found.sort(key=lambda cls: (
        type(config).__name__ not in str(inspect.signature(cls).parameters["config"].annotation),
        "Vision" in cls.__name__))
    return found[0](config) if found else None


def waves(embedding: Any, layer: Optional[str], positions: torch.Tensor) -> np.ndarray:
    """cos + i sin for each position, in the model's own layout."""
    made = embedding(torch.ones(1), positions, *([layer] if layer else []))
    whole = torch.complex(*made) if isinstance(made, tuple) else made
    return whole.numpy().reshape(positions.shape[-1], -1)


def distinct(rows: np.ndarray) -> np.ndarray:
    """One column for each pair, from a layout that may hold each twice."""
    half = rows.shape[1] // 2
    if np.array_equal(rows[:, :half], rows[:, half:]):
        return rows[:, :half]
    return rows[:, ::2] if np.array_equal(rows[:, ::2], rows[:, 1::2]) else rows


def layers_of(config: Any) -> List[Optional[str]]:
    nested = getattr(config, "rope_parameters", None) or {}
    return [name for name, keys in nested.items() if isinstance(keys, dict)] or [None]


def tables(config: Any, rows: int) -> Dict[Optional[str], np.ndarray]:
    """For each layer type in use, the table at a text's positions."""
    embedding, found = embedding_of(config), {}
    for layer in layers_of(config) if embedding else []:
        prefix = f"{layer}_" if layer else ""
        if not hasattr(embedding, f"{prefix}inv_freq"):
            continue
        axes = [3, 1] if hasattr(embedding, "mrope_section") else [1]
        try:
            found[layer] = distinct(waves(embedding, layer, torch.arange(rows).expand(*axes, rows)))
        except (RuntimeError, TypeError, IndexError):  # its default sections do not fit its head
            angles = np.outer(np.arange(rows), getattr(embedding, f"{prefix}inv_freq"))
            found[layer] = getattr(embedding, f"{prefix}attention_scaling", 1) * np.exp(1j * angles)
    return found


def turned(config: Any, layer: Optional[str], x: torch.Tensor) -> Optional[np.ndarray]:
    """x[seq, rotary_dim] rotated as the model does it, or None if it has no common function."""
    embedding = embedding_of(config)
    assert embedding
    module = inspect.getmodule(embedding)
    apply = getattr(module, "apply_rotary_pos_emb", None)
    if not apply or hasattr(module, "apply_rotary_pos_emb_interleave"):
        return None
    axes = [3, 1] if hasattr(embedding, "mrope_section") else [1]
    q = x[None, None]
    try:
        table = embedding(x, torch.arange(len(x)).expand(*axes, -1), *([layer] if layer else []))
    except (RuntimeError, TypeError, IndexError):
        return None
    y = apply(q, q, *table)[0] if "k" in inspect.signature(apply).parameters else apply(q, *table)
    return y[0, 0].numpy()
