"""Stops the program at a chosen rename, unlink or sync, with tests/faulty/crash.c."""
import os
import signal
from pathlib import Path
from typing import Dict, List

import pytest

from support.launch import BUILD_DIR

LIBRARY = BUILD_DIR / "libcrash.so"


def crash_at(number: int, folder: Path, log: Path, match: str = "*",
             how: signal.Signals = signal.SIGKILL) -> Dict[str, str]:
    """The environment of a run that gets a signal before that call on `folder`; 0 only logs."""
    if not LIBRARY.exists():
        pytest.skip(f"{LIBRARY} is not built: configure with -DTGEN_TESTS=ON")
    log.write_text("")
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": str(LIBRARY), "ASAN_OPTIONS": sanitizer, "CRASH_FOLDER": str(folder),
            "CRASH_LOG": str(log), "CRASH_MATCH": match, "CRASH_AT": str(number),
            "CRASH_SIGNAL": str(int(how))}


def calls(log: Path) -> List[str]:
    """Such as "rename ./a.npy", which names the target, and "fsync ."."""
    return [line.rstrip() for line in log.read_text().splitlines()]
