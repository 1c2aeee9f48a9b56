"""The test nodes show the faults of a shared file system, or test_nodes.py would prove nothing."""
import shlex
import sys

import pytest

# Both ranks open the file, write 100 bytes of its first page and close it, in step.
SHARE_A_PAGE = """
import fcntl, os, sys, time
rank, locks = int(os.uname().nodename[1]) - 1, sys.argv[2] == "locked"
def meet(step):
    open(f"{sys.argv[1]}/{step}{rank}", "w").close()
    while not os.path.exists(f"{sys.argv[1]}/{step}{1 - rank}"):
        time.sleep(0.001)
with open("page", "r+b", buffering=0) as file:
    meet("opened")
    if locks:
        fcntl.lockf(file, fcntl.LOCK_EX, 100, 100 * rank)
    os.pwrite(file.fileno(), b"x" * 100, 100 * rank)
"""


@pytest.mark.parametrize("how, kept", [("plain", 100), ("locked", 200)])
def test_two_nodes_that_write_one_page_lose_data_unless_they_lock(nodes, tmp_path, how, kept):
    folder = nodes.new_folder()
    (folder / "page").write_bytes(bytes(4096))
    nodes.mpiexec(sys.executable, "-c", SHARE_A_PAGE, tmp_path, how, ranks=2, cwd=folder)
    assert (folder / "page").read_bytes().count(b"x") == kept


def test_a_node_remembers_an_absent_name_until_it_opens_the_folder(nodes):
    folder = nodes.new_folder()
    late = shlex.quote(str(folder / "late"))
    nodes.on("n1", f"test -e {late}", status=1)
    nodes.on("n2", f"mkdir {late}")
    nodes.on("n3", f"test -e {late}")
    nodes.on("n1", f"test -e {late}", status=1)
    nodes.on("n1", f"ls {late}/../late", status=2)
    nodes.on("n1", f"ls {shlex.quote(str(folder))} && test -e {late}")


def test_each_node_has_its_own_name_and_address(nodes):
    found = nodes.mpiexec("sh", "-c", "echo $(hostname) $(hostname -I | cut -d ' ' -f 1)").stdout
    assert sorted(found.splitlines()) == [f"n{i} 10.77.0.{i}" for i in (1, 2, 3)]
