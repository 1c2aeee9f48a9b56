"""Status 1 says that data differ, so no trouble in starting may give it."""
import os
import resource

import pytest

from support.launch import MPI_ENVIRONMENT, PROGRAM, execute

AS_A_USER = ["env", *(f"--unset={name}" for name in [*MPI_ENVIRONMENT, "OMPI_MCA_orte_tmpdir_base"]
                      if name.startswith("OMPI_"))]


@pytest.fixture
def good(tgen, tmp_path):
    tgen("--dims", "4Mi", "-o", "ok.npy")
    return tmp_path / "ok.npy"


def test_unrelated_runs_share_no_session_folder(tgen, tmp_path):
    """A file stands where the shared one would be, so that no race is needed to show its use."""
    tgen("--dims", "100", "-o", "ok.npy")
    (tmp_path / "temporary").mkdir()
    (tmp_path / f"temporary/ompi.{os.uname().nodename.split('.')[0]}.{os.geteuid()}").touch()
    execute([*AS_A_USER, "sh", "-c", f"seq 40 | xargs -P8 -I@ '{PROGRAM}' verify ok.npy -q"],
            cwd=tmp_path, env={"TMPDIR": str(tmp_path / "temporary")})
    assert len(os.listdir(tmp_path / "temporary")) == 1


def test_mpi_cannot_start(tgen, good):
    tgen("verify", good, env={"OMPI_MCA_pml": "absent"}, status=3)


@pytest.mark.parametrize("ranks", [1, 3])
def test_openmp_cannot_make_a_thread(tgen, good, ranks):
    result = tgen("verify", good, "--threads", 4, ranks=ranks, env={"OMP_STACKSIZE": "1000000G"},
                  status=3)
    assert "Thread creation failed" in result.stderr


def test_no_thread_can_be_made(tgen, good):
    def huge_stacks():
        resource.setrlimit(resource.RLIMIT_STACK, (1 << 40, resource.RLIM_INFINITY))
        resource.setrlimit(resource.RLIMIT_AS, (1 << 36, 1 << 36))

    tgen("verify", good, "--threads", 4, preexec_fn=huge_stacks, status=3)
