"""Cuts the tests off from the network: mpiexec and Slurm listen on every address they find."""
import ctypes
import functools
import os
import shutil
import socket
import subprocess
from typing import Optional

CLONE_NEWUTS, CLONE_NEWNET = 0x04000000, 0x40000000


@functools.lru_cache(maxsize=None)
def keep_to_loopback() -> Optional[str]:
    """Moves this process to a network of loopback alone, or returns why it cannot."""
    if not shutil.which("ip"):
        return "iproute2 is not installed"
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWUTS | CLONE_NEWNET):
        return f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}"
    socket.sethostname("localhost")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # Slurm resolves no name, not even 127.0.0.1, unless the machine has some other address too.
    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    return None
