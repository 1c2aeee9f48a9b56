"""The blocks of a tensor that this rank holds: all of it, or its shard of a DTensor."""
from __future__ import annotations

import itertools
import sys
from typing import Any

from ._memory import Shape

Runs = list[range]  # of indices along one axis


def is_dtensor(x: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(x, module.DTensor)


def chunk(runs: Runs, chunks: int, number: int) -> Runs:
    """What torch.chunk keeps of the runs, laid end to end. Late chunks may be empty."""
    size = -(-sum(map(len, runs)) // chunks)
    first, kept = number * size, []
    for run in runs:
        kept.append(run[max(first, 0):max(first + size, 0)])
        first -= len(run)
    return [run for run in kept if run]


def held_runs(x: Any, place: list[int]) -> list[Runs]:
    axes = [[range(length)] for length in x.shape]
    for ranks, rank, placement in zip(x.device_mesh.shape, place, x.placements):
        if placement.is_replicate():
            continue
        if not hasattr(placement, "dim"):
            raise ValueError(f"tgen needs a DTensor that is sharded or replicated, not {placement}")
        # FSDP2 over tensor parallelism takes a share of each of the later split's parts.
        parts, runs = getattr(placement, "split_factor", 1), axes[placement.dim]
        axes[placement.dim] = [run for part in range(parts)
                               for run in chunk(chunk(runs, parts, part), ranks, rank)]
    return axes


def local_blocks(x: Any) -> list[tuple[Any, Shape]]:
    """Views of a DTensor's local memory, each with its start in the whole tensor."""
    place = x.device_mesh.get_coordinate()
    if place is None:
        return []
    local, axes = x.detach().to_local(), held_runs(x, place)
    shape = tuple(sum(map(len, runs)) for runs in axes)
    if shape != tuple(local.shape) and (local.numel() or 0 not in shape):
        raise ValueError(f"a shard of {tuple(x.shape)} placed as {x.placements} should have the "
                         f"shape {shape}, not {tuple(local.shape)}")
    cuts = [[(slice(end - len(run), end), run.start)
             for run, end in zip(runs, itertools.accumulate(map(len, runs)))] for runs in axes]
    return [(local[tuple(cut for cut, _ in block)], tuple(first for _, first in block))
            for block in itertools.product(*cuts)]
