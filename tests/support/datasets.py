"""Small sets of files for the tests."""
from pathlib import Path
from typing import Any, List

from support.files import write_job
from support.launch import ROOT

MANIFEST = "tgen-manifest.json"


def dlio(workload: str = "unet3d", **params: int) -> List[str]:
    """The flags of a shipped DLIO job, with tiny files."""
    job = ROOT / "jobs" / f"dlio-{workload}.yaml"
    settings = {"files": 7, "side": 40, "side_std": 9, **params}
    return ["--job", str(job), *(f"--set={key}={value}" for key, value in settings.items())]


def plain_set(folder: Path, count: int, size: int, dist: str = "bits", **files: Any) -> List[str]:
    """The flags of `count` files of `size` bytes, raw unless `files` says otherwise."""
    job = {"files": {"count": count, "format": "raw", **files},
           "tensors": {"x": {"dims": [size], "dtype": "u8", "dist": dist}}}
    return ["--job", str(write_job(folder, job))]
