"""A private Slurm cluster on the test nodes, each with two dummy GPUs."""
import os
import re
import shutil
import stat
import subprocess
import time
from typing import Any, Callable, Dict, Optional

from support.nodes import NAMES, Nodes

CONFIGURATION = """\
ClusterName=tgen
SlurmctldHost=head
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
NodeName=n[1-3] CPUs=16 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def why_no_slurm() -> Optional[str]:
    missing = [tool for tool in ("munged", "slurmctld", "slurmd", "srun") if not shutil.which(tool)]
    return f"not installed: {', '.join(missing)}" if missing else None


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)


class Cluster:
    """Its daemons and jobs end with the nodes."""

    def __init__(self, nodes: Nodes):
        self.nodes = nodes
        self.folder = nodes.folder
        self.env = {
            "SLURM_CONF": str(self.folder / "slurm.conf"),
            "PATH": nodes.env["PATH"],
            # The default, a tree, lets a node leave MPI_Init before the others are ready, and its
            # first message can crash them.
            "SLURM_PMIX_FENCE": "ring",
        }

    def __call__(self, *argv: object, env: Optional[Dict[str, str]] = None,
                 **options: Any) -> "subprocess.CompletedProcess[Any]":
        """Runs a command, such as srun, against this cluster, with tgen-mpi on PATH."""
        return self.nodes(*argv, env={**self.env, **(env or {})}, **options)

    def submit(self, *args: object, **options: Any) -> str:
        """Calls sbatch and returns the job's number. Its script must choose the fence itself."""
        return str(self("env", "--unset=SLURM_PMIX_FENCE", "sbatch", "--parsable", *args,
                        **options).stdout.strip())

    def job(self, number: str) -> Dict[str, str]:
        return dict(re.findall(r"(\w+)=(\S*)", self("scontrol", "show", "job", number).stdout))

    def finish(self, number: str) -> int:
        """Waits for a job to end, and returns its script's exit status."""
        wait_until(lambda: self.job(number)["JobState"] in ("COMPLETED", "FAILED"), f"job {number}")
        return int(self.job(number)["ExitCode"].split(":")[0])

    def is_idle(self) -> bool:
        states = self("sinfo", "--noheader", "--Node", "--format=%T", status=None).stdout
        return bool(states.split() == ["idle"] * len(NAMES))

    def start(self) -> None:
        folder = self.folder
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
        for minor, gpu in ((3, "gpu0"), (5, "gpu1")):  # Slurm wants devices: null and zero
            os.mknod(folder / gpu, stat.S_IFCHR | 0o600, os.makedev(1, minor))
        (folder / "state").mkdir()
        self("mungekey", "--create", f"--keyfile={folder}/munge.key-file")
        files = ("socket", "key-file", "pid-file", "log-file", "seed-file")
        self("munged", *(f"--{name}={folder}/munge.{name}" for name in files))
        self("slurmctld", "-c")
        for name in NAMES:
            (folder / name / "spool").mkdir()
            self.nodes.on(name, "slurmd", env=self.env)
        wait_until(self.is_idle, "the nodes to come up", 60)
