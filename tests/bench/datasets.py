#!/usr/bin/env python3
"""Times sets of files beside plain pwrite and pread of the same files, by as many processes.

Both sides reserve each file, and sync the file system at the end. Start-up is left out of both.
It needs only the standard library, so it runs wherever tgen-mpi does.
"""
import argparse
import ctypes
import json
import multiprocessing
import os
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Dict, List, Sequence, Tuple

PIECE = 4 << 20
LARGE_TARGET = 0.85  # of plain pwrite
SMALL_TARGET = 3000  # files a second a rank
Share = List[Tuple[Path, int]]  # a rank's files and their sizes


def write_plainly(share: Share, buffer: memoryview) -> None:
    for path, size in share:
        fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
        os.posix_fallocate(fd, 0, size)
        done = 0
        while done < size:
            done += os.pwrite(fd, buffer[:size - done], done)
        os.close(fd)
    fd = os.open(share[0][0].parent, os.O_RDONLY)
    if ctypes.CDLL(None).syncfs(fd):
        raise OSError("syncfs failed")
    os.close(fd)


def read_plainly(share: Share, buffer: memoryview) -> None:
    for path, _ in share:
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def time_plainly(work: Callable[[Share, memoryview], None], shares: Sequence[Share]) -> float:
    """The seconds of the slowest of one process a share."""
    context = multiprocessing.get_context("fork")
    start, seconds = context.Barrier(len(shares)), context.Array("d", len(shares))

    def rank(index: int) -> None:
        buffer = memoryview(bytearray(os.urandom(PIECE)))
        start.wait()
        began = time.perf_counter()
        work(shares[index], buffer)
        seconds[index] = time.perf_counter() - began

    processes = [context.Process(target=rank, args=(i,)) for i in range(len(shares))]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    if any(process.exitcode for process in processes):
        raise SystemExit("the plain peer failed")
    return max(float(seconds[i]) for i in range(len(shares)))


def tgen(options: argparse.Namespace, ranks: int, *args: object) -> Dict[str, Any]:
    launcher = [*shlex.split(options.mpiexec), "-n", str(ranks)] if ranks > 1 else []
    command = [*launcher, *shlex.split(options.program), *map(str, args), "--device",
               options.device, "--json", "--quiet"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def one_round(options: argparse.Namespace, job: Path, ranks: int) -> Dict[str, float]:
    folder = job.parent / "set"
    written = tgen(options, ranks, "--job", job, "-o", folder)
    on_cpu = written["per_rank"][0]["device"].startswith("CPU")
    start_up = 0 if on_cpu else tgen(options, ranks, "--dims", 1, "--digest-only")["seconds"]
    files = [(path, path.stat().st_size) for path in sorted(folder.glob("file_*"))]
    shares = [files[begin:end] for rank in written["per_rank"]
              for begin, end in rank["share"]["files"]]
    seconds = {"write": written["seconds"] - start_up,
               "verify": tgen(options, ranks, "verify", folder)["seconds"] - start_up,
               "pread": time_plainly(read_plainly, shares)}
    shutil.rmtree(folder)
    folder.mkdir()
    seconds["pwrite"] = time_plainly(write_plainly, shares)
    shutil.rmtree(folder)
    return seconds


def measure(options: argparse.Namespace, extension: str, count: int, size: int,
            ranks: int) -> Dict[str, Any]:
    with tempfile.TemporaryDirectory(dir=options.dir) as scratch:
        job = Path(scratch) / "job.json"
        job.write_text(json.dumps({"files": {"count": count, "format": extension},
                                   "tensors": {"x": {"dims": [size], "dtype": "u8"}}}))
        rounds = [one_round(options, job, ranks) for _ in range(options.rounds)]
    seconds = {key: statistics.median(one[key] for one in rounds) for key in rounds[0]}
    return {"format": extension, "files": count, "file_bytes": size, "ranks": ranks,
            "seconds": seconds, "write_ratio": seconds["pwrite"] / seconds["write"],
            "verify_ratio": seconds["pread"] / seconds["verify"],
            "files_a_second_a_rank": count / ranks / seconds["write"]}


def show(row: Dict[str, Any], target: str, met: bool) -> None:
    rate = row["files"] * row["file_bytes"] / row["seconds"]["write"] / 1e6
    print(f"| {row['files']} x {row['file_bytes'] >> 10} KiB {row['format']} | {row['ranks']} "
          f"| {rate:.0f} | {row['files_a_second_a_rank']:.0f} | {row['write_ratio']:.2f} "
          f"| {row['verify_ratio']:.2f} | {target}: {'met' if met else 'MISSED'} |", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--program", default="build/tgen-mpi", help="the command that runs it")
    parser.add_argument("--mpiexec", default="mpiexec --bind-to none", help="the launcher")
    parser.add_argument("--dir", default="/dev/shm", help="where the files go")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--formats", nargs="+", default=["npy", "hdf5", "npz"])
    parser.add_argument("--large-mib", type=int, default=128, help="the size of a large file")
    parser.add_argument("--large-files", type=int, default=8, help="a rank")
    parser.add_argument("--small-files", type=int, default=20000, help="a rank")
    parser.add_argument("--rounds", type=int, default=5, help="the median counts")
    parser.add_argument("--json", type=Path, help="also save the figures here")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    print("| Files | Ranks | MB/s | Files/s a rank | x pwrite | Verify, x pread | Target |")
    print("|---" * 7 + "|")
    rows = []
    for ranks in options.ranks:
        for extension in options.formats:
            rows.append(measure(options, extension, options.large_files * ranks,
                                options.large_mib << 20, ranks))
            show(rows[-1], f"{LARGE_TARGET} x pwrite", rows[-1]["write_ratio"] >= LARGE_TARGET)
        rows.append(measure(options, "npy", options.small_files * ranks, 4096, ranks))
        show(rows[-1], f"{SMALL_TARGET} files/s", rows[-1]["files_a_second_a_rank"] >= SMALL_TARGET)
    if options.json:
        options.json.write_text(json.dumps(rows, indent=2) + "\n")


if __name__ == "__main__":
    main()
