"""What the benchmarks of generation share: our rates, and a table of ratios and targets."""
import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence

ROOT = Path(__file__).resolve().parents[2]


def options(description: Optional[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--programs", type=Path, default=ROOT / "build/bench",
                        help="the folder of the benchmarks' programs, which ./dev test builds")
    parser.add_argument("--json", type=Path, help="also write the results here")
    return parser


def rates(programs: Path, device: str, threads: int, mode: str,
          recipes: Sequence[Dict[str, Any]]) -> List[Dict[str, Any]]:
    command = [str(programs / "rates"), device, str(threads), mode, *map(json.dumps, recipes)]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def instruction_sets() -> List[str]:
    flags = Path("/proc/cpuinfo").read_text().split()
    found = [isa for isa, flag in [("avx2", "avx2"), ("avx512", "avx512vl")] if flag in flags]
    return found or ["baseline"]


def median_seconds(work: Callable[[], object], runs: int = 7) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start
    return statistics.median(once() for _ in range(runs))


class Row(NamedTuple):
    case: str
    peer: str
    size: int  # the bytes that each side makes
    our_seconds: float
    peer_seconds: float
    target: Optional[float] = None  # for how many times faster we are


def report(device: str, rows: Sequence[Row], path: Optional[Path]) -> None:
    print(f"{device}\n\n| Case | GB/s | Peer | GB/s | Ratio | Target |\n|---|--:|---|--:|--:|--:|")
    for row in rows:
        ratio = row.peer_seconds / row.our_seconds
        target = f"{row.target}{'' if ratio >= row.target else ' missed'}" if row.target else ""
        print(f"| {row.case} | {row.size / row.our_seconds / 1e9:.4g} | {row.peer} "
              f"| {row.size / row.peer_seconds / 1e9:.4g} | {ratio:.2f} | {target} |")
    if path:
        path.write_text(json.dumps({"device": device, "rows": [row._asdict() for row in rows]}))
