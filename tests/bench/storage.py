#!/usr/bin/env python3
"""Direct I/O on a disk beside fio, small files beside a plain loop, and npz beside npy.

Each figure is the median of rounds in which the contenders take turns. Seconds are each program's
own, without its start-up; CPU seconds are those of the whole process.
"""
import argparse
import json
import resource
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Callable, Dict, NamedTuple, Sequence, Tuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support import launch  # noqa: E402

MIB = 1 << 20
SET_FILES = 8


class Cost(NamedTuple):
    seconds: float
    cpu: float


Contender = Callable[[Path], Tuple[Cost, Cost]]  # writes in an empty folder, and then reads


def measure(argv: Sequence[object], seconds_in: Callable[[str], float]) -> Cost:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = launch.execute(argv, timeout=3600, env={"OMPI_MCA_mpi_yield_when_idle": "0"}).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(seconds_in(output),
                after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def ours(name: str, size: int, *flags: str, files: int = 0, ranks: int = 1) -> Contender:
    def run(*args: object) -> Cost:
        command = launch.command(*args, *flags, "--device", "cpu", "--json", "--quiet", ranks=ranks)
        return measure(command, lambda output: float(json.loads(output)["seconds"]))

    def contend(folder: Path) -> Tuple[Cost, Cost]:
        job: Dict[str, object] = {"tensors": {"x": {"dims": [size], "dtype": "u8"}}}
        if files:
            job["files"] = {"count": files, "format": name}
        (folder / "job.json").write_text(json.dumps(job))
        output = folder / ("set" if files else f"a.{name}")
        return run("--job", folder / "job.json", "-o", output), run("verify", output)

    return contend


def fio(size: int, files: int, ranks: int) -> Contender:
    """Eight requests of 4 MiB in flight for each writer, as tgen-mpi has."""
    def run(folder: Path, verb: str) -> Cost:
        share = size * max(files, 1) // ranks
        where = ([
            f"--nrfiles={files // ranks}", "--file_service_type=sequential", "--fsync_on_close=1"
        ] if files else ["--filename=a", f"--offset_increment={share}"])
        return measure([
            "fio", "--name=a", f"--directory={folder}", f"--rw={verb}", "--direct=1", "--bs=4m",
            "--ioengine=libaio", "--iodepth=8", "--end_fsync=1", f"--numjobs={ranks}",
            f"--size={share}", *where, "--group_reporting", "--output-format=json"
        ], lambda output: float(json.loads(output)["jobs"][0][verb]["runtime"]) / 1000)

    return lambda folder: (run(folder, "write"), run(folder, "read"))


def loop(files: int, size: int) -> Contender:
    def run(folder: Path, verb: str) -> Cost:
        return measure([launch.BUILD_DIR / "bench/plain_files", verb, folder, files, size], float)

    return lambda folder: (run(folder, "write"), run(folder, "read"))


def race(parent: str, rounds: int, **contenders: Contender) -> Dict[str, Tuple[Cost, ...]]:
    def once(contender: Contender) -> Tuple[Cost, Cost]:
        with tempfile.TemporaryDirectory(dir=parent, prefix="tgen-bench-") as folder:
            return contender(Path(folder))

    def median(costs: Sequence[Cost]) -> Cost:
        return Cost(statistics.median(cost.seconds for cost in costs),
                    statistics.median(cost.cpu for cost in costs))

    results = [{name: once(each) for name, each in contenders.items()} for _ in range(rounds)]
    return {name: tuple(median([each[name][way] for each in results]) for way in (0, 1))
            for name in contenders}


def show(case: str, amount: float, unit: str, own: Sequence[Cost], peer: Sequence[Cost],
         target: float) -> None:
    for verb, mine, theirs in zip(("write", "verify"), own, peer):
        ratio = theirs.seconds / mine.seconds
        print(f"| {case}, {verb} | {amount / mine.seconds:.3g} {unit} | {ratio:.2f} "
              f"| {mine.cpu:.2f} | {theirs.cpu:.2f} "
              f"| {target}: {'met' if ratio >= target else 'MISSED'} |", flush=True)


def on_disk(options: argparse.Namespace, ranks: int, files: int) -> None:
    size = options.mib * MIB // max(files, 1)
    costs = race(options.disk, options.rounds, fio=fio(size, files, ranks),
                 direct=ours("npy", size, files=files, ranks=ranks),
                 cached=ours("npy", size, "--direct", "off", files=files, ranks=ranks))
    case = f"{files or 1} npy, {ranks} ranks"
    show(f"{case} / fio", options.mib * MIB / 1e9, "GB/s", costs["direct"], costs["fio"], 0.95)
    direct, cached = costs["direct"][0].cpu, costs["cached"][0].cpu
    print(f"| {case}, write, CPU / that of --direct off | | {direct / cached:.2f} "
          f"| {direct:.2f} | {cached:.2f} | at most 0.5 |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--disk", default=".", help="a folder on a disk")
    parser.add_argument("--memory", default="/dev/shm", help="a folder on tmpfs")
    parser.add_argument("--mib", type=int, default=4096, help="of the large outputs")
    parser.add_argument("--small-files", type=int, default=200_000)
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=["disk", "small", "npz"])
    options = parser.parse_args()
    print("| Case | Rate | x peer | CPU s | Peer's CPU s | Target |\n" + "|---" * 6 + "|")
    if "disk" in options.only and not shutil.which("fio"):
        print("the disk: skipped, as fio is not installed")
    for ranks in options.ranks if "disk" in options.only and shutil.which("fio") else []:
        on_disk(options, ranks, 0)
        on_disk(options, ranks, SET_FILES)
    for name, header in [("raw", 0), ("npy", 128), ("npz", 352)] if "small" in options.only else []:
        count = options.small_files
        costs = race(options.memory, options.rounds, loop=loop(count, 4096 + header),
                     set=ours(name, 4096, files=count))
        show(f"4 KiB {name} / loop", count / 1000, "thousand files/s", costs["set"], costs["loop"],
             0.7)
    if "npz" in options.only:
        size = options.mib * MIB
        costs = race(options.memory, options.rounds, npy=ours("npy", size), npz=ours("npz", size))
        show("npz / npy", size / 1e9, "GB/s", costs["npz"], costs["npy"], 0.85)


if __name__ == "__main__":
    main()
