"""What the Python package does only on a GPU: streams, graphs, and other libraries' arrays."""
import numpy as np
import pytest

from support.package import tgen

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")

DIMS = (300, 1001)
DISTS = ["normal", "values:list=1 2 3", "normal:zeros=0.5"]
PAUSE = 500_000_000  # clock cycles


def test_work_takes_its_turn_on_the_current_stream():
    x, stream = torch.zeros(DIMS, device="cuda"), torch.cuda.Stream()
    tgen.fill_(x, "normal").clone().fill_(5)  # loading a kernel may wait for every stream
    assert tgen.check(x, "normal")
    with torch.cuda.stream(stream):
        torch.cuda._sleep(PAUSE)
        x.fill_(5)
        tgen.fill_(x, "normal")
        assert not stream.query()
        copy = x.clone()
        torch.cuda._sleep(PAUSE)
        x[7, 9] = torch.ones((), device="cuda")
        assert [one.at for one in tgen.check(x, "normal").first] == [(7, 9)]
    assert np.array_equal(copy.cpu(), tgen.make(DIMS, "normal"))


def test_fills_are_captured_in_a_graph():
    dense, strided = torch.zeros(3, *DIMS, device="cuda"), torch.zeros(DIMS[::-1], device="cuda").T

    def fills():
        for x, dist in zip(dense, DISTS):
            tgen.fill_(x, dist)
        tgen.fill_(strided, "uniform")

    fills()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        fills()
    for seed in range(2000):  # which drive the graph's recipes out of the cache
        tgen.fill_(dense[0, 0], "values:list=7 8", seed=seed)
    for _ in range(2):
        dense.zero_(), strided.zero_()
        graph.replay()
        for x, dist in zip([*dense, strided], [*DISTS, "uniform"]):
            assert np.array_equal(x.cpu(), tgen.make(DIMS, dist))


def test_cupy_on_its_own_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        for x in (cupy.zeros(DIMS, "f4"), cupy.zeros((1001, 600), "f4").T[::-2]):
            tgen.fill_(x, "normal")
            assert np.array_equal(x.get(), tgen.make(DIMS, "normal"))
            x[7, 9] += 1
            assert [one.at for one in tgen.check(x, "normal").first] == [(7, 9)]


def test_jaxs_arrays_are_checked_and_never_changed(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    x = pytest.importorskip("jax").device_put(tgen.make(DIMS, "normal"))
    assert tgen.check(x, "normal") and not tgen.check(x, "uniform")
    with pytest.raises(ValueError, match="read-only"):
        tgen.fill_(x, "uniform")
