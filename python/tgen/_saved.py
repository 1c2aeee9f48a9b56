"""A model's tensors as its checkpoint has them: tied ones once, and fused ones apart again."""
from __future__ import annotations

import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from ._memory import Shape

# Each name that is saved, with its tensor and any that should be tied to it but are not.
Own = dict[str, list[Any]]


class Place(NamedTuple):
    """Where a saved tensor lies in one of the model's own."""

    tensor: Any
    start: Shape  # along the model's axes
    axes: tuple[int | None, ...]  # the model's axis for each saved one; None for a length of 1


class Saved(NamedTuple):
    shape: Shape
    dtype: Any
    places: list[Place]  # none, if the conversion is more than a cut and a transposition


class KeepViews(torch.overrides.TorchFunctionMode):
    """Without its copies, a conversion gives views, which show where they came from."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (),
                           kwargs: Any = None) -> Any:
        return args[0] if function is torch.Tensor.contiguous else function(*args, **kwargs or {})


def converts(model: object) -> bool:
    """Since version 5, transformers may save a model's tensors under other names and shapes."""
    return "transformers.core_model_loading" in sys.modules and isinstance(
        model, sys.modules["transformers"].PreTrainedModel)


def own_tensors(model: Any) -> Own:
    tied = getattr(model, "all_tied_weights_keys", None) or {}
    left_out = getattr(model, "_keys_to_ignore_on_save", None) or ()
    state = {name.replace("_orig_mod.", ""): tensor
             for name, tensor in model.state_dict(keep_vars=True).items()
             if isinstance(tensor, torch.Tensor) and name not in left_out}
    seen: set[int] = set()
    found: Own = {}
    for name in sorted(state, key=tied.__contains__):
        tensor = state[name]
        if id(tensor) not in seen:
            seen.add(id(tensor))
            twins = found.get(tied.get(name, ""))
            (twins if twins and twins[0].shape == tensor.shape
             else found.setdefault(name, [])).append(tensor)
    return found


def whole(tensors: list[Any]) -> Saved:
    shape = tuple(tensors[0].shape)
    start, axes = (0,) * len(shape), tuple(range(len(shape)))
    return Saved(shape, tensors[0].dtype, [Place(tensor, start, axes) for tensor in tensors])


def places_of(view: Any, base: Any, tensors: list[Any]) -> list[Place]:
    start = tuple(view.storage_offset() // step % length
                  for step, length in zip(base.stride(), base.shape))
    by_step = {step: axis for axis, step in enumerate(base.stride()) if base.shape[axis] > 1}
    axes = tuple(by_step.get(step) if length > 1 else None
                 for step, length in zip(view.stride(), view.shape))
    fits = all(length == 1 if axis is None else start[axis] + length <= base.shape[axis]
               for axis, length in zip(axes, view.shape))
    return [Place(tensor, start, axes) for tensor in tensors if fits]


def as_saved(model: Any, tensors: dict[str, Any]) -> dict[str, Any]:
    from transformers.core_model_loading import revert_weight_conversion

    return dict(revert_weight_conversion(model, dict(tensors)))


def saved_tensors(model: Any, own: Own) -> dict[str, Saved]:
    """What save_pretrained would write, or for any other module its state_dict. Nothing is read."""
    if not converts(model):
        return {name: whole(tensors) for name, tensors in own.items()}
    stand_ins = {name: torch.empty(tensors[0].shape, dtype=tensors[0].dtype, device="meta")
                 for name, tensors in own.items()}
    sources = {id(stand_ins[name]): tensors for name, tensors in own.items()}
    with KeepViews():
        converted = as_saved(model, stand_ins)
    return {name: whole(sources[id(view)]) if id(view) in sources else Saved(
        tuple(view.shape), view.dtype,
        places_of(view, view._base, sources[id(view._base)]) if id(view._base) in sources else [])
        for name, view in converted.items()}


def shuffled_tensors(model: Any, own: Own,
                     saved: dict[str, Saved]) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    """The model's tensors that `saved` does not place, as after an interleaving.

    With each come, by saved name, the number of every saved element in it, or -1 if it is another
    tensor's. They are found by converting the numbers themselves, a layer at a time.
    """
    placed: Counter[int] = Counter()
    for shape, _, places in saved.values():
        for place in places:
            placed[id(place.tensor)] += math.prod(shape)
    layers: defaultdict[str, Own] = defaultdict(dict)
    for name, tensors in own.items():
        if placed[id(tensors[0])] < tensors[0].numel():
            layers[re.split(r"(?<=\d)\.", name)[0]][name] = tensors
    for layer in layers.values():
        numbers, spans, end = {}, [], 0
        for name, tensors in layer.items():
            shape, device = tensors[0].shape, tensors[0].device
            first, end = end, end + math.prod(shape)
            numbers[name] = torch.arange(first, end, device=device).view(shape)
            spans.append((tensors, first, end))
        converted = as_saved(model, numbers)
        for tensors, first, end in spans:
            yield tensors, {name: torch.where((first <= at) & (at < end), at - first, -1)
                            for name, at in converted.items()}
