#!/usr/bin/env python3
"""Times the Python package beside PyTorch and transformers, on one core or on a GPU."""
import argparse
import ctypes
import os
import sys
import time
import timeit
from pathlib import Path
from typing import Any, Callable, Iterator

from common import Row, median_seconds, report

os.environ["OMP_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import torch  # noqa: E402
from transformers import AutoModelForCausalLM  # noqa: E402

from support.models import llama_8b  # noqa: E402
from support.package import tgen  # noqa: E402


def seconds(work: Callable[[], object], device: str, runs: int, calls: int = 1) -> float:
    """By the host's clock, so Python's share counts."""
    def finished() -> None:
        for _ in range(calls):
            work()
        if device == "cuda":
            torch.cuda.synchronize()
    finished()
    return median_seconds(finished, runs) / calls


def fill_rows(device: str, target: float) -> Iterator[Row]:
    for dtype in (torch.float32, torch.bfloat16):
        x = torch.empty(1 << (30 if device == "cuda" else 24), dtype=dtype, device=device)
        ours, theirs = (seconds(work, device, 3, 20 if device == "cuda" else 1)
                        for work in (lambda: tgen.fill_(x, "normal"), x.normal_))
        yield Row(f"fill_, {dtype}", "normal_", x.nbytes, ours, theirs, target)


def init_rows(device: str, target: float) -> Iterator[Row]:
    config = llama_8b() if device == "cuda" else llama_8b(num_hidden_layers=1, vocab_size=4096)
    runs = 5 if device == "cuda" else 1

    def build(on: str) -> Any:
        with torch.device(on):
            return AutoModelForCausalLM.from_config(config)

    def theirs_again() -> None:
        for part in parts:
            part._is_hf_initialized = False
        model.initialize_weights()

    model = tgen.init_(build("meta"), device=device)
    parts, size = [*model.modules(), *model.parameters()], 2 * model.num_parameters()
    print(f"The model has {size / 2e9:.2f} billion parameters")
    yield Row("init_, in place", "initialize_weights", size,
              seconds(lambda: tgen.init_(model), device, runs), seconds(theirs_again, device, runs),
              target)
    yield Row("from_config on meta, then init_", "from_config", size,
              seconds(lambda: tgen.init_(build("meta"), device=device), device, runs),
              seconds(lambda: build(device), device, runs), target)


def print_call_costs(device: str) -> None:
    def microseconds(work: Callable[[], object]) -> float:
        return min(timeit.repeat(work, timer=time.thread_time, number=1000, repeat=9)) * 1e3

    x, library = torch.empty(4, 4, device=device), tgen._library.libtgen
    array, context = tgen.job({"dims": x.shape, "dist": "normal"})["data"], ctypes.c_void_p()
    assert library.tgen_context_create(x.get_device(), 0, ctypes.byref(context), None) == 0
    fill = library.tgen_fill_device if x.is_cuda else library.tgen_fill_host
    arguments = context, array._handle, None, None, x.data_ptr(), x.nbytes, None, None
    assert fill(*arguments) == 0
    bare = microseconds(lambda: fill(*arguments))
    whole = microseconds(lambda: tgen.fill_(x, "normal", seed=7, key="w"))
    block = microseconds(lambda: tgen.fill_(x, "normal", dims=(64, 4), start=(8, 0)))
    turns = microseconds(lambda: (tgen.fill_(x, "normal", key="a"), tgen.fill_(x, "normal"))) / 2
    print(f"\nlibtgen fills 16 elements in {bare:.1f} us. fill_ adds {whole - bare:.1f} us, "
          f"{block - bare:.1f} for a block, and {turns - bare:.1f} when two recipes take turns. "
          "The target is 15.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    device, target = ("cuda", 2) if parser.parse_args().gpu else ("cpu", 8)
    report(torch.cuda.get_device_name() if device == "cuda" else "One core",
           [*fill_rows(device, target), *init_rows(device, target)], None)
    print_call_costs(device)


if __name__ == "__main__":
    main()
