"""Fixtures for the end-to-end tests."""
import subprocess
from pathlib import Path
from typing import Callable, Iterator, List

import pytest

from support.launch import BUILD_DIR, PROGRAM, Program
from support.network import keep_to_loopback
from support.slurm import Cluster, private_cluster, why_unavailable


def pytest_report_header() -> str:
    return f"program: {PROGRAM}; network: {keep_to_loopback() or 'private, loopback only'}"


def pytest_configure() -> None:
    keep_to_loopback()


@pytest.fixture
def tgen(tmp_path: Path) -> Program:
    """The program, run in `tmp_path`: tgen("--dims", "4,4", "-o", "a.h5", ranks=3)."""
    assert PROGRAM.exists(), f"{PROGRAM} is not built: run ./dev build, or set TGEN_PROGRAM"
    return Program(tmp_path)


@pytest.fixture
def faulty(tmp_path: Path) -> Program:
    """The same, built with the faults of tests/faulty/faults.c."""
    path = BUILD_DIR / "faulty/tgen-mpi"
    if not path.exists():
        pytest.skip(f"{path} is not built: configure with -DTGEN_TESTS=ON")
    return Program(tmp_path, path)


@pytest.fixture
def small_disk(tmp_path: Path) -> Iterator[Callable[[int], Path]]:
    """small_disk(bytes) is a folder on a new file system of that size, for filling up."""
    mounted: List[Path] = []

    def mount(size: int) -> Path:
        folder = tmp_path / f"disk{len(mounted)}"
        folder.mkdir()
        result = subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder],
                                capture_output=True, text=True)
        if result.returncode:
            pytest.skip(f"cannot mount a small tmpfs: {result.stderr.strip()}")
        mounted.append(folder)
        return folder

    yield mount
    for folder in mounted:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture(scope="module")
def slurm() -> Iterator[Cluster]:
    """A private Slurm: slurm("srun", "-n", 4, "tgen-mpi", ..., cwd=tmp_path)."""
    reason = why_unavailable()
    if reason:
        pytest.skip(reason)
    with private_cluster() as cluster:
        yield cluster
