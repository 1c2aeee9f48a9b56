"""The Python package under test: the checkout's, on the build's libtgen."""
import os
import sys

from support.launch import BUILD_DIR, ROOT
from support.tensors import DEVICE

TORCH_DEVICE = "cuda" if DEVICE == "gpu" else "cpu"
PACKAGE_ENVIRONMENT = {"PYTHONPATH": f"{ROOT / 'python'}:{ROOT / 'tests'}",
                       "TGEN_LIBRARY": str(BUILD_DIR / "libtgen.so"), "HF_HUB_OFFLINE": "1"}
os.environ.update({name: PACKAGE_ENVIRONMENT[name] for name in ("TGEN_LIBRARY", "HF_HUB_OFFLINE")})
sys.path.insert(0, str(ROOT / "python"))

import tgen  # noqa: E402

__all__ = ["PACKAGE_ENVIRONMENT", "TORCH_DEVICE", "tgen"]
