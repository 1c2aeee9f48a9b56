#!/usr/bin/env python3
"""Runs dieharder on the native stream, read in four orders, and prints a Markdown table.

Exits 1 if any test fails. Each test reads a stream of its own seed.
"""
import argparse
import collections
import contextlib
import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, NamedTuple

import h5py
import numpy as np
from scipy import stats

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from reference.stream import DRAWS, LANES  # noqa: E402
from support.launch import Program, command, started  # noqa: E402

# Every test that dieharder calls good, but for the slowest (13, 17, 203, 204) and those that must
# be run once for each of many sizes (200 to 202).
QUICK = [0, 1, 2, 3, 4, 8, 9, 10, 11, 12, 15, 16, 100, 101, 102, 205, 206, 207, 208, 209]
TENSORS, WORDS = 256, 1 << 17
Settings = Dict[str, Any]
Words = Iterator[np.ndarray]


class Result(NamedTuple):
    test: str
    p: float
    verdict: str


def file_order(settings: Settings, seed: int) -> Words:
    argv = command("--dims", "1Ti", *(f"--{key}={value}" for key, value in settings.items()),
                   "--seed", seed, "--quiet", "--device", "cpu", "--threads", 1, "-o", "-")
    with started(argv, text=False, stderr=None) as process:
        assert process.stdout
        while block := process.stdout.read(4 * 4 * DRAWS * LANES):
            yield np.frombuffer(block, np.uint32)


def lane_order(settings: Settings, seed: int) -> Words:
    """All of one lane's draws, then the next lane's: the order that shows a linear generator."""
    for words in file_order(settings, seed):
        yield words.reshape(-1, DRAWS, LANES).transpose(0, 2, 1)


def across(settings: Settings, neighbour: Callable[[int], Dict[str, Any]]) -> Words:
    """Word 0 of 256 neighbours, then their word 1, and so on; then the next 256 neighbours."""
    for first in itertools.count(0, TENSORS):
        tensors = {f"t{n}": {"dims": [WORDS], **settings, **neighbour(n)}
                   for n in range(first, first + TENSORS)}
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "job.json").write_text(json.dumps({"tensors": tensors}))
            Program(folder)("--job", "job.json", "--device", "cpu", "--threads", 1, "-o", "out.h5")
            with h5py.File(folder / "out.h5") as file:
                rows = np.array([file[tensor][:] for tensor in tensors])
        for columns in np.split(rows, 512, axis=1):
            yield columns.copy().T  # the copy keeps the transposition within the cache


def seed_order(settings: Settings, seed: int) -> Words:
    return across(settings, lambda n: {"key": "data", "seed": seed * 10**6 + n})


def name_order(settings: Settings, seed: int) -> Words:
    return across(settings, lambda n: {"key": f"layers.{n}.weight", "seed": seed})


ORDERS = {"file": file_order, "lane": lane_order, "seeds": seed_order, "names": name_order}


def dieharder(test: int, blocks: Words) -> List[Result]:
    """A weak result is tried on more data (-Y 1) until it passes or fails; that last one counts."""
    argv = ["dieharder", "-g", "200", "-d", str(test), "-k", "2", "-Y", "1"]
    with tempfile.TemporaryFile("w+") as output:
        with contextlib.suppress(BrokenPipeError):
            with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=output) as process:
                assert process.stdin
                for words in blocks:
                    process.stdin.write(words.tobytes())
                sys.exit("the stream ended before dieharder did")
        output.seek(0)
        rows = [[cell.strip() for cell in line.split("|")] for line in output]
    rows = [row for row in rows if row[-1] in ("PASSED", "WEAK", "FAILED")]
    if not rows:
        sys.exit(f"dieharder gave no result for test {test}")
    return [Result(row[0], float(row[4]), row[5]) for row in rows if row[3] == rows[-1][3]]


def table_row(order: str, results: List[Result]) -> str:
    verdicts = collections.Counter(result.verdict for result in results)
    # One test's p-values come from the same data, so only its first is independent of the rest.
    firsts = [next(group).p for _, group in itertools.groupby(results, lambda r: r.test)]
    return (f"| {order} | {verdicts['PASSED']} | {verdicts['WEAK']} | {verdicts['FAILED']} "
            f"| {min(result.p for result in results):.4f} "
            f"| {stats.kstest(firsts, 'uniform').pvalue:.2f} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", nargs="+", choices=ORDERS, default=list(ORDERS))
    parser.add_argument("--tests", nargs="+", type=int, default=QUICK, help="see dieharder -l")
    parser.add_argument("--dist", default="bits", help="of u32; int:max=4e9 shows a failure")
    parser.add_argument("--pipe", choices=ORDERS, metavar="ORDER",
                        help="only write the words in this order to standard output, without end")
    parser.add_argument("--version", type=int, default=1, help="of the stream")
    parser.add_argument("--seed", type=int, default=0, help="for --pipe")
    options = parser.parse_args()
    settings = {"dtype": "u32", "dist": options.dist,
                "engine": f"xorshift:version={options.version}"}
    if options.pipe:
        with contextlib.suppress(BrokenPipeError), open(1, "wb") as out:
            for words in ORDERS[options.pipe](settings, options.seed):
                out.write(words.tobytes())
        return 0
    print("| Order | Passed | Weak | Failed | Smallest p | p that the tests' p are uniform |")
    print("|---|---|---|---|---|---|", flush=True)
    failed = False
    for order in options.orders:
        results = []
        for test in options.tests:
            for result in dieharder(test, ORDERS[order](settings, test)):
                print(order, *result, file=sys.stderr)
                results.append(result)
        print(table_row(order, results), flush=True)
        failed |= any(result.verdict == "FAILED" for result in results)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
