"""Three nodes on this machine, each with its own network, name and cache of one shared folder.

They and their head node live in namespaces of their own, which nothing outside can reach.
tests/nodes/cachefs.c says how the folder is cached. The tests see it as the server does.
"""
import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Dict, Iterator, List, Optional

from support.launch import BUILD_DIR, MPIEXEC, PROGRAM, ROOT, execute, started
from support.network import keep_to_loopback

NAMES = ["n1", "n2", "n3"]
CACHEFS = BUILD_DIR / "cachefs"
ON = ROOT / "tests/nodes/on.sh"


def why_no_nodes() -> Optional[str]:
    if os.geteuid() != 0:
        return "only root can make nodes"
    if not CACHEFS.exists() or not Path("/dev/fuse").exists():
        return f"nodes need /dev/fuse and {CACHEFS}, which is built where libfuse 3 is found"
    return keep_to_loopback()


class Nodes:
    def __init__(self, folder: Path, head: int):
        self.folder = folder
        self.shared = folder / "shared"
        self.head = head
        self.env = {
            "TGEN_NODES": str(folder),
            "TMPDIR": str(folder),
            "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}",
            "OMPI_MCA_plm": "rsh",
            "OMPI_MCA_plm_rsh_agent": str(ON),
            "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
            "OMPI_MCA_oob_tcp_if_include": "10.77.0.0/24",
            "OMPI_MCA_btl": "self,vader,tcp",
            "OMPI_MCA_rtc": "^hwloc",
        }

    def on_head(self, *argv: object, cwd: Optional[Path] = None) -> List[object]:
        spaces = (f"--{kind}=/proc/{self.head}/ns/{name}" for kind, name in
                  (("net", "net"), ("uts", "uts"), ("mount", "mnt"), ("pid", "pid_for_children")))
        return ["nsenter", *spaces, "env", "-C", cwd or self.folder, *argv]

    def __call__(self, *argv: object, cwd: Optional[Path] = None,
                 env: Optional[Dict[str, str]] = None,
                 **options: Any) -> "subprocess.CompletedProcess[Any]":
        """Runs a command on the head node, with tgen-mpi on PATH."""
        return execute(self.on_head(*argv, cwd=cwd), env={**self.env, **(env or {})}, **options)

    def on(self, name: str, script: str, **options: Any) -> "subprocess.CompletedProcess[Any]":
        """Runs a line of shell on one node."""
        return self(ON, name, script, **options)

    def mpiexec(self, *argv: object, ranks: int = 3, env: Optional[Dict[str, str]] = None,
                **options: Any) -> "subprocess.CompletedProcess[Any]":
        """Deals the ranks out to the nodes in turn, so that neighbours never share a cache."""
        settings = (f"{name}={value}" for name, value in (env or {}).items())
        return self(MPIEXEC, "--host", ",".join(f"{name}:{ranks}" for name in NAMES), "--map-by",
                    "node", "-n", ranks, "env", *settings, *argv, **options)

    def new_folder(self) -> Path:
        """An empty folder within the shared one, of which no node knows anything yet."""
        return Path(tempfile.mkdtemp(dir=self.shared))


@contextlib.contextmanager
def private_nodes() -> Iterator[Nodes]:
    # Not pytest's folder: munged wants everyone able to reach its socket, by a short path.
    folder = Path(tempfile.mkdtemp(prefix="tgen-nodes-"))
    folder.chmod(0o755)
    (folder / "shared").mkdir()
    try:
        with started(["unshare", "--net", "--uts", "--mount", "--pid", "--kill-child",
                      "--mount-proc", ROOT / "tests/nodes/start.sh", folder, CACHEFS],
                     stdin=subprocess.PIPE) as head:
            assert head.stdout and head.stdout.readline() == "ready\n", head.communicate()
            yield Nodes(folder, head.pid)
            head.communicate()
    finally:
        shutil.rmtree(folder)
