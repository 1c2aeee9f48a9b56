"""libtgen fills with threads in the child of a fork, as in a DataLoader's workers."""
import sys

import pytest

from support.launch import PROGRAM, execute

SCRIPT = """
import ctypes, os, signal, sys
library, parent_uses = sys.argv[1:]

def open_library():
    global tgen, context
    tgen, context = ctypes.CDLL(library), ctypes.c_void_p()
    tgen.tgen_recipe_array.restype = ctypes.c_void_p
    assert tgen.tgen_context_create(-1, 3, ctypes.byref(context), None) == 0

def print_digests():
    for job in (b"{dims: [1Mi], dist: normal}", b"{dims: [1Mi], engine: ck}"):
        recipe, digest = ctypes.c_void_p(), ctypes.c_uint64()
        assert tgen.tgen_recipe_parse(job, ctypes.byref(recipe), None) == 0
        array = ctypes.c_void_p(tgen.tgen_recipe_array(recipe, ctypes.c_size_t(0)))
        assert tgen.tgen_fill_host(context, array, None, None, None, ctypes.c_size_t(0),
                                   ctypes.byref(digest), None) == 0
        print(f"{digest.value:016x}", flush=True)

if parent_uses == "libtgen":
    open_library()
    print_digests()
else:
    nothing = ctypes.cast(ctypes.CDLL(None).getpid, ctypes.c_void_p)
    ctypes.CDLL("libgomp.so.1").GOMP_parallel(nothing, None, 3, 0)
if os.fork() == 0:
    signal.alarm(60)
    if parent_uses != "libtgen":
        open_library()
    print_digests()
    os._exit(0)
sys.exit(os.wait()[1] != 0)
"""


@pytest.mark.parametrize("parent_uses", ["libtgen", "OpenMP alone"])
def test_a_child_fills_after_its_parent_has_used_threads(tgen, parent_uses):
    printed = execute([sys.executable, "-c", SCRIPT, PROGRAM.parent / "libtgen.so", parent_uses])
    expected = [tgen.json("--dims", "1Mi", *flags, "--digest-only")["tensors"][0]["digest"]
                for flags in (["--dist", "normal"], ["--engine", "ck"])]
    assert printed.stdout.split() == expected * (2 if parent_uses == "libtgen" else 1)
