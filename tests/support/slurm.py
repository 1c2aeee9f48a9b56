"""A private Slurm cluster of emulated nodes, each with two dummy GPUs.

It runs only where the tests have a network of their own, so its ports are free and nothing outside
can reach its daemons or its ranks.
"""
import contextlib
import os
import re
import shutil
import stat
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, Optional

from support.launch import PROGRAM, execute, started
from support.network import keep_to_loopback

NODES = ["n1", "n2", "n3"]

CONFIGURATION = """\
ClusterName=tgen
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n/spool
TmpFS={folder}/%n/tmp
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n/pid
SlurmctldLogFile={folder}/controller.log
SlurmdLogFile={folder}/%n/log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
MpiDefault=pmix
KillWait=5
GresTypes=gpu
PartitionName=all Nodes=ALL Default=YES State=UP
"""
NODE = ("NodeName={name} NodeHostname=localhost NodeAddr=127.0.0.1 Port={port} CPUs=16 "
        "Gres=gpu:2\n")


def why_unavailable() -> Optional[str]:
    if os.geteuid() != 0:
        return "only root can start a private Slurm"
    missing = [tool for tool in ("munged", "slurmctld", "slurmd", "srun") if not shutil.which(tool)]
    if missing:
        return f"not installed: {', '.join(missing)}"
    return keep_to_loopback()


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)


class Cluster:
    def __init__(self, folder: Path):
        self.folder = folder
        self.env = {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}",
            # Open MPI's shared memory crashes between nodes that are one machine.
            "OMPI_MCA_btl": "self,tcp",
            "OMPI_MCA_btl_tcp_if_include": "lo",
            # Here the default, a tree, lets a node leave MPI_Init before the others are ready, and
            # its first message can crash them.
            "SLURM_PMIX_FENCE": "ring",
        }

    def __call__(self, *argv: object, env: Optional[Dict[str, str]] = None,
                 **options: Any) -> "subprocess.CompletedProcess[Any]":
        """Runs a command, such as srun, against this cluster, with tgen-mpi on PATH."""
        return execute(argv, env={**self.env, **(env or {})}, **options)

    def submit(self, *args: object, **options: Any) -> str:
        """Calls sbatch and returns the job's number."""
        return str(self("sbatch", "--parsable", *args, **options).stdout.strip())

    def job(self, number: str) -> Dict[str, str]:
        return dict(re.findall(r"(\w+)=(\S*)", self("scontrol", "show", "job", number).stdout))

    def finish(self, number: str) -> int:
        """Waits for a job to end, and returns its script's exit status."""
        wait_until(lambda: self.job(number)["JobState"] in ("COMPLETED", "FAILED"), f"job {number}")
        return int(self.job(number)["ExitCode"].split(":")[0])

    def configure(self) -> None:
        settings, gpus = CONFIGURATION.format(folder=self.folder), ""
        for port, name in enumerate(NODES, 6821):
            settings += NODE.format(name=name, port=port)
            gpus += f"NodeName={name} Name=gpu File={self.folder}/{name}/gpu[0-1]\n"
            for part in ("spool", "tmp"):
                (self.folder / name / part).mkdir(parents=True)
            for gpu in ("gpu0", "gpu1"):  # Slurm wants device files; these are /dev/null's twins
                os.mknod(self.folder / name / gpu, stat.S_IFCHR | 0o600, os.makedev(1, 3))
        (self.folder / "slurm.conf").write_text(settings)
        (self.folder / "gres.conf").write_text(gpus)
        (self.folder / "state").mkdir()
        self.folder.chmod(0o755)
        execute(["mungekey", "--create", f"--keyfile={self.folder}/munge.key-file"])

    def daemon(self, *argv: str) -> "contextlib.AbstractContextManager[Any]":
        return started(argv, self.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def is_idle(self) -> bool:
        states = self("sinfo", "--noheader", "--Node", "--format=%T", status=None).stdout
        return bool(states.split() == ["idle"] * len(NODES))

    def cancel_jobs(self) -> None:
        """A job's processes leave their daemon's session, so Slurm itself must end them."""
        self("scancel", "--partition=all")
        wait_until(self.is_idle, "the cancelled jobs to end")


@contextlib.contextmanager
def private_cluster() -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        # Not pytest's folder: munged wants everyone able to reach its socket, by a short path.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tgen-slurm-")))
        cluster = Cluster(folder)
        cluster.configure()
        files = ("socket", "key-file", "pid-file", "log-file", "seed-file")
        stack.enter_context(cluster.daemon(
            "munged", "--foreground", *(f"--{name}={folder}/munge.{name}" for name in files)))
        wait_until((folder / "munge.pid-file").exists, "munged", 30)
        stack.enter_context(cluster.daemon("slurmctld", "-D", "-c"))
        for name in NODES:
            stack.enter_context(cluster.daemon("slurmd", "-D", "-N", name))
        wait_until(cluster.is_idle, "the nodes to come up", 60)
        stack.callback(cluster.cancel_jobs)
        yield cluster
