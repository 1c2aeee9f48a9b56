"""Makes and checks tensors whose bytes depend on their recipe alone, as tgen-mpi's do."""
from ._check import Difference, Report, assert_matches, check
from ._fill import fill_
from ._init import init_
from ._job import Array, Job, job, make, shipped_jobs
from ._library import libtgen as _libtgen

__version__: str = _libtgen.tgen_version().decode()
__all__ = ["Array", "Difference", "Job", "Report", "assert_matches", "check", "fill_", "init_",
           "job", "make", "shipped_jobs"]
