"""Gives a PyTorch model the weights of its random checkpoint, in place."""
from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from ._fill import fill_
from ._job import Dist, Job, job
from ._memory import Shape, torch_dtype
from ._shards import is_dtensor, local_blocks

if TYPE_CHECKING:
    from ._saved import Place

Model = TypeVar("Model")


def materialise(model: Any, device: Any) -> bool:
    """Gives memory to whatever is on the meta device, if anything is. It keeps ties."""
    import torch

    owners: dict[int, list[tuple[Any, str]]] = {}
    for module in model.modules():
        for name, tensor in itertools.chain(module._parameters.items(), module._buffers.items()):
            if tensor is not None and tensor.is_meta:
                owners.setdefault(id(tensor), []).append((module, name))
                if device is None and is_dtensor(tensor):
                    device = tensor.device_mesh.device_type
    if not owners:
        return False
    device = torch.device(torch.get_default_device() if device is None else device)
    if device.type == "meta":
        raise ValueError("the default device is meta, so give init_ a `device`")
    model._apply(lambda x: torch.empty_like(x, device=device) if x.is_meta else x)
    for first, *others in owners.values():
        for module, name in others:
            if getattr(module, name) is not getattr(*first):
                setattr(module, name, getattr(*first))
    return True


def restore_buffers(module: Any, init_weights: Any, lost: bool) -> bool:
    """Has the model work out the buffers that no checkpoint holds, such as RoPE's frequencies.

    Returns whether there are any. In transformers, any module around one may be what sets it.
    """
    if hasattr(type(module), "_init_weights") and hasattr(type(module), "tie_weights"):
        init_weights = module._init_weights
    for parameter in module._parameters.values() if init_weights else ():
        if parameter is not None:
            parameter._is_hf_initialized = True  # so that transformers passes over it
    own = module._non_persistent_buffers_set
    inner = [restore_buffers(child, init_weights, lost)
             for child in module._modules.values() if child is not None]
    if init_weights and (own or any(inner)):
        init_weights(module)
    elif own and hasattr(module, "reset_parameters"):
        module.reset_parameters()
    elif own and lost:
        warnings.warn(f"{type(module).__name__} has no reset_parameters, so its buffers "
                      f"{sorted(own)} may have no values")
    return bool(own) or any(inner)


def blocks_of(tensor: Any) -> list[tuple[Any, Shape]]:
    return local_blocks(tensor) if is_dtensor(tensor) else [(tensor.detach(), (0,) * tensor.ndim)]


def local_views(place: Place, shape: Shape) -> Iterator[tuple[Any, Shape]]:
    """This rank's blocks of a saved tensor, as views of the model's, each with its start."""
    tensor, lengths = place.tensor, dict(zip(place.axes, shape))
    for block, origin in blocks_of(tensor):
        first = [max(pair) for pair in zip(origin, place.start)]
        count = [min(origin[axis] + block.shape[axis], place.start[axis] + lengths.get(axis, 1))
                 - first[axis] for axis in range(tensor.ndim)]
        if min(count, default=1) > 0:
            offset = sum((a - b) * step for a, b, step in zip(first, origin, block.stride()))
            yield (block.as_strided([1 if k is None else count[k] for k in place.axes],
                                    [1 if k is None else block.stride(k) for k in place.axes],
                                    block.storage_offset() + offset),
                   tuple(0 if k is None else first[k] - place.start[k] for k in place.axes))


def scatter(tensors: list[Any], numbers: Mapping[str, Any], weights: Job) -> None:
    """Fills alike tensors from saved ones whose elements go to the places that `numbers` gives."""
    import torch

    shape, device = tensors[0].shape, tensors[0].device
    whole = torch.empty(shape.numel(), dtype=tensors[0].dtype, device=device)
    for name, at in numbers.items():
        whole[at[at >= 0]] = weights[name].torch(device)[at >= 0]
    for tensor in tensors:
        for block, start in blocks_of(tensor):
            block.copy_(whole.view(shape)[tuple(slice(first, first + length)
                                                for first, length in zip(start, block.shape))])


def init_(model: Model, *, seed: int = 0, device: Any = None,
          rules: Mapping[str, Dist] | None = None) -> Model:
    """Fills every tensor of a module's checkpoint by its name, shape and type, and returns it.

    The bytes are those of tgen-mpi's checkpoint with this seed, however the model is sharded. What
    is on the meta device moves to `device`: by default its mesh's, or else PyTorch's default.
    `rules` maps patterns of names, such as "*.bias", to distributions that override libtgen's.
    """
    from ._saved import own_tensors, saved_tensors, shuffled_tensors

    restore_buffers(model, None, lost=materialise(model, device))
    uncompiled = getattr(model, "_orig_mod", model)
    own = own_tensors(uncompiled)
    saved = saved_tensors(uncompiled, own)
    if not saved:
        return model
    weights = job({"seed": seed, "dist": {"name": "weights", "rules": rules}, "tensors": {
        name: {"dims": shape, "dtype": torch_dtype(dtype).name}
        for name, (shape, dtype, _) in saved.items()}})
    for name, (shape, _, places) in saved.items():
        for place in places:
            if place.tensor.shape == shape and place.axes == tuple(range(len(shape))):
                fill_(place.tensor, weights[name])
            else:
                for view, start in local_views(place, shape):
                    fill_(view, weights[name], start=start)
    for tensors, numbers in shuffled_tensors(uncompiled, own, saved):
        scatter(tensors, numbers, weights)
    for note in weights.notes:
        if "no rule" in note:
            warnings.warn(note, stacklevel=2)
    return model
