#!/usr/bin/env python3
"""Times folders of safetensors shards: beside one large file, with 150,000 tensors, and beside
transformers' from_config and save_pretrained. Start-up counts on both sides."""
import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import List, NamedTuple, Sequence

from common import ROOT

# DeepSeek-V3's experts, in 150,156 tensors. `side` is 16 at their real size.
EXPERTS = """
params: {layers: 97, experts: 258, side: 16, rows: side*128, columns: 56*128*side//16}
dist: weights
max_shard_size: 5G
tensors:
  model.layers.{1..layers}.mlp.experts.{1..experts}.{gate,up,down}_proj.weight:
    {dims: [rows, columns], dtype: e4m3fn}
  model.layers.{1..layers}.mlp.experts.{1..experts}.{gate,up,down}_proj.weight_scale_inv:
    {dims: [side, (columns+127)//128], dtype: f32}
"""
SAVE = """
import sys, torch, transformers
config = transformers.LlamaConfig(num_hidden_layers=int(sys.argv[1]), hidden_size=4096,
    intermediate_size=14336, num_attention_heads=32, num_key_value_heads=8, vocab_size=32000)
model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
model.save_pretrained(sys.argv[2], max_shard_size="1GB")
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float  # of the largest process


def measure(command: Sequence[object]) -> Cost:
    began = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL,
                               stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), process.args)
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime,
                usage.ru_maxrss / 1024)


def show(case: str, costs: List[Cost], size: int = 0) -> None:
    cost = sorted(costs)[len(costs) // 2]
    rate = f"{size / cost.seconds / 1e9:.2f}" if size else ""
    print(f"| {case} | {cost.seconds:.2f} | {cost.cpu_seconds:.2f} | {rate} "
          f"| {cost.mebibytes:.0f} |", flush=True)


def run(args: argparse.Namespace, folder: Path) -> None:
    tgen = [*shlex.split(args.launcher), args.program]
    device = ["--device", args.device]
    job, out = folder / "experts.yaml", folder / "out"
    job.write_text(EXPERTS)

    def write(case: str, command: Sequence[object], verify: bool = False) -> None:
        costs = []
        for _ in range(args.runs):
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir()
            costs.append(measure(command))
        size = sum(path.stat().st_size for path in out.rglob("*.safetensors"))
        show(case, costs, size)
        if verify:
            show("... verify", [measure([*tgen, "verify", *device, out / "m"])], size)

    def beside_one_file(case: str, flags: Sequence[object], dtype: str) -> None:
        size = json.loads(subprocess.check_output(
            [args.program, *map(str, flags), "--dry-run", "--json"],
            stderr=subprocess.DEVNULL))["bytes"]
        write(case, [*tgen, *device, *flags, "--max-shard-size", "1G", "-o", out / "m"])
        write("... one tensor of that size in one file",
              [*tgen, *device, "--dims", size // (2 if dtype == "bf16" else 1), "--dtype", dtype,
               "--dist", "normal", "-o", out / "one.safetensors"])

    print("| Case | Seconds | CPU seconds | GB/s | MiB a process |\n|---|--:|--:|--:|--:|")
    show("Dry run of 150,156 tensors, 1.1 TB",
         [measure([args.program, "--job", job, "--dry-run", "-o", out]) for _ in range(args.runs)])
    write("150,156 tensors, of 56 KiB and less",
          [*tgen, *device, "--job", job, "--set", "side=1", "-o", out / "m"], verify=True)
    beside_one_file(f"{args.experts} experts of DeepSeek-V3",
                    ["--job", job, "--set", "layers=1", "--set", f"experts={args.experts}"],
                    "e4m3fn")
    beside_one_file(f"Llama, {args.layers} layers",
                    ["--job", ROOT / "jobs/llama-weights.yaml", "--set", f"layers={args.layers}",
                     "--set", "vocab=32000"], "bf16")
    if args.transformers:
        write("... from_config and save_pretrained", [sys.executable, "-c", SAVE, args.layers, out])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default=str(ROOT / "build/tgen-mpi"))
    parser.add_argument("--launcher", default="", help="such as 'mpirun -n 4'")
    parser.add_argument("--dir", default="/dev/shm", help="where files go (default: /dev/shm)")
    parser.add_argument("--layers", type=int, default=4, help="of Llama 3 8B, at 436 MB each")
    parser.add_argument("--experts", type=int, default=96, help="at 44 MB each")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--transformers", action="store_true", help="which must be installed")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.dir) as folder:
        run(args, Path(folder))


if __name__ == "__main__":
    main()
