"""Starts tgen-mpi, alone or at N ranks, on this machine's loopback only.

TGEN_BUILD_DIR (default build/), TGEN_PROGRAM (default tgen-mpi in it) and TGEN_MPIEXEC (default
mpiexec) say what is tested.
"""
import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path
from typing import Any, Dict, Iterator, List, Mapping, Optional, Sequence

ROOT = Path(__file__).resolve().parents[2]
BUILD_DIR = Path(os.environ.get("TGEN_BUILD_DIR", ROOT / "build")).resolve()
PROGRAM = Path(os.environ.get("TGEN_PROGRAM", BUILD_DIR / "tgen-mpi")).resolve()
MPIEXEC = os.environ.get("TGEN_MPIEXEC", "mpiexec")
TIMEOUT = 120.0

Environment = Optional[Mapping[str, str]]

# Many ranks on few cores, started quickly, with no network. None of this suits a cluster.
MPI_ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "HWLOC_PLUGINS_PATH": "/nonexistent",
    "HWLOC_COMPONENTS": "-x86,-linuxio",
    "HYDRA_IFACE": "lo",
    "HYDRA_LAUNCHER": "fork",
    "UCX_TLS": "self,sm",
    "FI_PROVIDER": "shm",
    "OMP_WAIT_POLICY": "passive",
}


def environment(extra: Environment = None) -> Dict[str, str]:
    return {**os.environ, **MPI_ENVIRONMENT, **(extra or {})}


def command(*args: object, ranks: int = 1, program: Path = PROGRAM) -> List[str]:
    """The program's command line. One rank runs with no launcher."""
    launcher = [MPIEXEC, "-n", str(ranks)] if ranks > 1 else []
    return [*launcher, str(program), *map(str, args)]


def session_members(leader: int) -> List[int]:
    """The session that `leader` began, and its descendants: MPICH gives each rank a new session."""
    parents, members = {}, []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            _state, parent, _group, session = (
                (entry / "stat").read_bytes().rpartition(b")")[2].split()[:4])
            if int(session) == leader:
                members.append(int(entry.name))
            else:
                parents[int(entry.name)] = int(parent)
    for member in members:  # which grows meanwhile
        members += [pid for pid, parent_pid in parents.items() if parent_pid == member]
    return members


def rank_pids(process: "subprocess.Popen[Any]") -> List[int]:
    """The running ranks of a process from `started`, for tests that send signals."""
    ranks = []
    for pid in session_members(process.pid):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/exe").readlink() == PROGRAM:
                ranks.append(pid)
    return sorted(ranks)


@contextlib.contextmanager
def started(argv: Sequence[object], env: Environment = None,
            **popen: Any) -> Iterator["subprocess.Popen[Any]"]:
    """Runs `argv` in a session of its own, and on leaving ends whatever is left of that session."""
    defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
                "text": True}
    options: Dict[str, Any] = {**defaults, **popen}
    with subprocess.Popen(list(map(str, argv)), env=environment(env), start_new_session=True,
                          **options) as process:
        try:
            yield process
        finally:
            for pid in session_members(process.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def execute(argv: Sequence[object], status: Optional[int] = 0, timeout: float = TIMEOUT,
            **options: Any) -> "subprocess.CompletedProcess[Any]":
    """Runs any command to its end, and asserts its exit status unless `status` is None."""
    with started(argv, **options) as process:
        stdout, stderr = process.communicate(timeout=timeout)
    assert status in (None, process.returncode), (
        f"{' '.join(map(str, argv))}\nexited {process.returncode}, not {status}\n"
        f"{stdout[-4000:] if isinstance(stdout, str) else ''}{stderr}")
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


class Program:
    """tgen-mpi, run in one folder.

    Every method takes the program's arguments, `ranks`, `env` and Popen's options, such as
    `text=False` for bytes.
    """

    def __init__(self, folder: Path, path: Path = PROGRAM):
        self.folder = folder
        self.path = path

    def __call__(self, *args: object, ranks: int = 1,
                 **options: Any) -> "subprocess.CompletedProcess[Any]":
        """Runs it to the end. Also takes `status` (0; None for any) and `timeout`."""
        options.setdefault("cwd", self.folder)
        return execute(command(*args, ranks=ranks, program=self.path), **options)

    def json(self, *args: object, **options: Any) -> Any:
        """Runs it with --json and returns the object."""
        return json.loads(self(*args, "--json", **options).stdout)

    def start(self, *args: object, ranks: int = 1,
              **options: Any) -> "contextlib.AbstractContextManager[subprocess.Popen[Any]]":
        """For `with tgen.start(...) as process:`."""
        options.setdefault("cwd", self.folder)
        return started(command(*args, ranks=ranks, program=self.path), **options)
