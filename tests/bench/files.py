#!/usr/bin/env python3
"""Writing and verifying one HDF5 file beside plain pwrite and pread, and how runs scale.

Rates leave start-up aside: each is from the program's own clock, less that of a tiny run.
Each figure is the median of rounds in which the contenders take turns. Reads come from the page
cache, if the file fits in it.
"""
import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Callable, Dict, List, Sequence

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support import launch  # noqa: E402

MIB = 1 << 20
RUN_BYTES = 32 << 10  # of a column split
Contender = Callable[[], float]  # runs once, and gives its seconds


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path):
        self.options, self.file, self.log = options, folder / "bench.h5", folder / "peaks"
        self.bytes = options.mib * MIB
        self.rows: List[Dict[str, object]] = []

    def run(self, ranks: int, *argv: object) -> str:
        result = launch.execute([self.options.mpiexec, "-n", ranks, *argv], timeout=3600,
                                env={"OMPI_MCA_mpi_yield_when_idle": "0"})
        return str(result.stdout)

    def seconds(self, ranks: int, *args: object, prefix: Sequence[object] = ()) -> float:
        output = self.run(ranks, *prefix, self.options.program, "--device", self.options.device,
                          *args, *self.options.flags.split(), "--json", "--quiet")
        return float(json.loads(output)["seconds"])

    def plain(self, ranks: int, verb: str) -> float:
        if verb == "write":
            self.file.unlink(missing_ok=True)
        return float(self.run(ranks, self.options.peer, verb, self.file, self.bytes, 4 * MIB))

    def write(self, ranks: int, size: int, *flags: object, prefix: Sequence[object] = ()) -> float:
        self.file.unlink(missing_ok=True)
        row = RUN_BYTES * ranks
        return self.seconds(ranks, "--dims", f"{size // row},{row // 4}", "--dist", "normal",
                            "-o", self.file, *flags, prefix=prefix)

    def medians(self, **contenders: Contender) -> Dict[str, float]:
        rounds = [{name: run() for name, run in contenders.items()}
                  for _ in range(self.options.rounds)]
        return {name: statistics.median(each[name] for each in rounds) for name in contenders}

    def show(self, case: str, ours: float, peer: float, unit: str, target: str) -> None:
        self.rows.append({"case": case, "ours": ours, "peer": peer, "unit": unit,
                          "ratio": ours / peer, "target": target})
        print(f"{case:52}{ours:9.2f}{peer:9.2f} {unit:5}{ours / peer:7.2f}  {target}", flush=True)

    def show_rates(self, case: str, ours: float, peer: float, target: str) -> None:
        self.show(case, self.bytes / ours / 1e9, self.bytes / peer / 1e9, "GB/s", target)

    def files(self, ranks: int) -> None:
        def verify() -> float:
            return self.seconds(ranks, "verify", self.file)

        columns = {"columns": lambda: self.write(ranks, self.bytes, "--grid", f"1,{ranks}")}
        took = self.medians(
            tiny=lambda: self.write(ranks, RUN_BYTES * ranks), tiny_verify=verify,
            pwrite=lambda: self.plain(ranks, "write"), **(columns if ranks > 1 else {}),
            rows=lambda: self.write(ranks, self.bytes), verify=verify,
            pread=lambda: self.plain(ranks, "read"))
        self.show_rates(f"write / pwrite, {ranks} ranks", took["rows"] - took["tiny"],
                        took["pwrite"], ">= 0.95")
        if ranks > 1:
            self.show_rates(f"column split, 32 KiB runs / pwrite, {ranks} ranks",
                            took["columns"] - took["tiny"], took["pwrite"], ">= 0.75")
        self.show_rates(f"verify / pread, {ranks} ranks", took["verify"] - took["tiny_verify"],
                        took["pread"], ">= 0.85")

    def growth(self) -> None:
        timer = shutil.which("time")
        prefix = [timer, "-o", self.log, "-f", "%M"] if timer else []
        tiny = self.write(1, RUN_BYTES)
        seconds, peaks = [], []
        for size in self.bytes // 5, self.bytes * 2:
            seconds.append(self.write(1, size, prefix=prefix) - tiny)
            peaks.append(int(self.log.read_text()) / 1024 if timer else 0)
        self.file.unlink()
        self.show("time, ten times the size / once", seconds[1], seconds[0], "s", "about 10")
        if timer:
            self.show("memory, ten times the size / once", peaks[1], peaks[0], "MiB", "about 1")
        else:
            print("peak memory: skipped, as GNU time is not installed")

    def digests(self) -> None:
        def rate(ranks: int, threads: int) -> float:
            size = self.bytes * ranks * threads
            return size / 1e9 / self.medians(run=lambda: self.seconds(
                ranks, "--dims", size // 4, "--dist", "normal", "--digest-only", "--device", "cpu",
                "--threads", threads))["run"]

        cores, one = self.options.cores, rate(1, 1)
        target = f">= {0.75 * cores:g}"
        self.show(f"CPU digest, {cores} threads / one", rate(1, cores), one, "GB/s", target)
        self.show(f"CPU digest, {cores} ranks / one", rate(cores, 1), one, "GB/s", target)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--program", default=launch.PROGRAM, help="tgen-mpi")
    add("--peer", default=launch.BUILD_DIR / "bench/plain_io", help="built from plain_io.c")
    add("--mpiexec", default=launch.MPIEXEC)
    add("--dir", default=".", help="where the file goes; it needs twice --mib")
    add("--mib", type=int, default=1024, help="the file's size")
    add("--ranks", type=int, nargs="+", default=[1, 4])
    add("--rounds", type=int, default=3)
    add("--cores", type=int, default=len(os.sched_getaffinity(0)), help="for the digests")
    add("--device", default="auto", help="for writing and verifying")
    add("--flags", default="", help="more for tgen-mpi, such as --flags='--slab 4Mi'")
    add("--only", nargs="+", choices=["files", "growth", "digests"])
    add("--json", type=Path, help="also save the table in this file")
    return parser.parse_args()


def main() -> None:
    options = parse()
    print(f"{'':52}{'ours':>9}{'peer':>9}{'ratio':>13}  target")
    with tempfile.TemporaryDirectory(dir=options.dir, prefix="tgen-bench-") as folder:
        bench = Bench(options, Path(folder))
        parts = options.only or ["files", "growth", "digests"]
        for ranks in options.ranks if "files" in parts else []:
            bench.files(ranks)
        if "growth" in parts:
            bench.growth()
        if "digests" in parts:
            bench.digests()
    if options.json:
        options.json.write_text(json.dumps(bench.rows, indent=2) + "\n")


if __name__ == "__main__":
    main()
