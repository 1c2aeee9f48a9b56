#!/usr/bin/env python3
"""Writes a checkpoint of Llama 3 8B's shape, loads it with transformers, and generates tokens."""
import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support.launch import Program  # noqa: E402
from support.models import llama_8b  # noqa: E402
from support.package import tgen  # noqa: E402
from tgen.model import describe  # noqa: E402


def generate(folder: Path, device: str) -> None:
    start = time.perf_counter()
    model, report = AutoModelForCausalLM.from_pretrained(folder, device_map=device,
                                                         output_loading_info=True)
    assert not any(report.values()), report
    print(f"from_pretrained: {time.perf_counter() - start:.1f} s, {model.num_parameters():,} "
          "parameters")
    made = model.generate(torch.arange(100, 116, device=device)[None], min_new_tokens=24,
                          max_new_tokens=24, return_dict_in_generate=True, output_logits=True)
    logits = torch.stack(made.logits)
    assert logits.isfinite().all() and logits.std(-1).min() > 0
    print(f"tokens {made.sequences[0, 16:].tolist()}, from logits of std {logits.std():.2f}")
    with torch.device("meta"):
        twin = AutoModelForCausalLM.from_config(model.config)
    tgen.init_(twin, device=device)
    assert all(map(torch.equal, model.parameters(), twin.parameters()))
    print("init_ makes the same weights")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", default="/dev/shm", help="where files go (default: /dev/shm)")
    parser.add_argument("--gpu", action="store_true", help="run the model on a GPU")
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--ranks", type=int, default=min(len(os.sched_getaffinity(0)), 8))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.dir) as name:
        folder = Path(name)
        llama_8b(num_hidden_layers=args.layers).save_pretrained(folder)
        (folder / "job.yaml").write_text(describe(folder))
        start = time.perf_counter()
        Program(folder)("--job", "job.yaml", "--device", "cpu", "-o", "model/", ranks=args.ranks)
        print(f"tgen-mpi on {args.ranks} ranks: {time.perf_counter() - start:.1f} s,",
              *sorted(os.listdir(folder / "model")))
        generate(folder / "model", "cuda" if args.gpu else "cpu")


if __name__ == "__main__":
    main()
