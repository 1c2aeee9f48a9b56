"""What needs a GPU and PyTorch: filling device memory on a stream, and the real cuRAND."""
import ctypes
import json
from ctypes import byref, c_double, c_float, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest

from support.launch import BUILD_DIR

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")


@pytest.fixture(scope="module")
def library():
    loaded = ctypes.CDLL(str(BUILD_DIR / "libtgen.so"))
    loaded.tgen_recipe_array.restype = c_void_p
    return loaded


@pytest.fixture(scope="module")
def contexts(library):
    cpu, gpu = c_void_p(), c_void_p()
    assert library.tgen_context_create(-1, 0, byref(cpu), None) == 0
    assert library.tgen_context_create(0, 0, byref(gpu), None) == 0
    yield cpu, gpu
    library.tgen_context_free(cpu)
    library.tgen_context_free(gpu)


def array_of(library, **settings):
    recipe, error = c_void_p(), ctypes.create_string_buffer(1024)
    assert library.tgen_recipe_parse(json.dumps(settings).encode(), byref(recipe), error) == 0, \
        error.value
    return c_void_p(library.tgen_recipe_array(recipe, c_size_t(0)))


def on_host(library, context, array, size, start=None, count=None):
    out = np.empty(size, np.uint8)
    assert library.tgen_fill_host(context, array, start, count, c_void_p(out.ctypes.data),
                                  c_size_t(size), None, None) == 0
    return out


def test_queued_fills_on_two_streams_equal_the_cpus(library, contexts):
    """Nothing is awaited between fills, though they share the context's tables and scratch."""
    cpu, gpu = contexts
    streams, queued = [torch.cuda.Stream(), torch.cuda.Stream()], []
    cases = [({"dist": "normal"}, 4), ({"dist": "normal", "dtype": "bf16"}, 2),
             ({"dist": "normal:zeros=0.5"}, 4), ({"dist": "values:list=1 2 3"}, 4),
             ({"engine": "ck"}, 4), ({"engine": "mrg32k3a"}, 4), ({"engine": "philox"}, 4)]
    for settings, item in cases:
        array = array_of(library, dims=[3, 9_000_000], **settings)
        for box, shift in [([1, 0, 2, 9_000_000], 0), ([0, 8, 3, 5_000_000], 0),
                           ([0, 3, 2, 4_500_001], 0), ([1, 0, 1, 9_000_000], 1)]:
            start, count = (c_uint64 * 2)(*box[:2]), (c_uint64 * 2)(*box[2:])
            size = box[2] * box[3] * item
            with torch.cuda.stream(streams[len(queued) % 2]):
                out = torch.full([size + 32], 0x5a, dtype=torch.uint8, device="cuda")
                assert library.tgen_fill_device(
                    gpu, array, start, count, c_void_p(out.data_ptr() + 16 + shift),
                    c_size_t(size), c_void_p(torch.cuda.current_stream().cuda_stream), None) == 0
            queued.append((out, 16 + shift, (array, size, start, count)))
    torch.cuda.synchronize()
    for out, first, block in queued:
        before, made, after = np.split(out.cpu().numpy(), [first, first + block[1]])
        assert np.array_equal(made, on_host(library, cpu, *block))
        assert set(before) == set(after) == {0x5a}


@pytest.mark.skipif(torch.version.cuda is None, reason="cuRAND needs an NVIDIA GPU")
@pytest.mark.parametrize("dist, dtype, function, tolerance, offset", [
    *(("bits", "uint32", "", 0, offset) for offset in (0, 7, 787433, 2**40 + 2)),
    *(("uniform", "float32", "Uniform", 0, offset) for offset in (0, 787433)),
    *(("normal", "float32", "Normal", 2e-5, offset) for offset in (0, 6, 2**40 + 2)),
    ("lognormal", "float32", "LogNormal", 2e-5, 8),
    ("uniform", "float64", "UniformDouble", 0, 0),
    ("normal", "float64", "NormalDouble", 1e-13, 0),
    ("lognormal", "float64", "LogNormalDouble", 1e-13, 0),
])
def test_curand_host_order(library, contexts, dist, dtype, function, tolerance, offset):
    curand, generator = ctypes.CDLL("libcurand.so.10"), c_void_p()
    count, seed, philox = 1_000_000, 0xfedcba9876543210, 161
    out = torch.empty(count, dtype=getattr(torch, dtype), device="cuda")
    real = c_double if dtype == "float64" else c_float
    assert curand.curandCreateGenerator(byref(generator), philox) == 0
    assert curand.curandSetPseudoRandomGeneratorSeed(generator, c_uint64(seed)) == 0
    assert curand.curandSetGeneratorOffset(generator, c_uint64(offset)) == 0
    assert getattr(curand, f"curandGenerate{function}")(
        generator, c_void_p(out.data_ptr()), c_size_t(count),
        *([real(0), real(1)] if "normal" in dist else [])) == 0
    theirs = out.cpu().numpy()
    curand.curandDestroyGenerator(generator)

    array = array_of(library, dims=[count], dist=dist, dtype=dtype, seed=str(seed),
                     engine=f"philox:api=curand,offset={offset}")
    on_cpu, on_gpu = (on_host(library, context, array, theirs.nbytes) for context in contexts)
    assert np.array_equal(on_cpu, on_gpu)
    np.testing.assert_allclose(on_cpu.view(dtype), theirs, rtol=tolerance, atol=tolerance)


def test_a_servers_inputs_equal_the_cpus(library, contexts):
    batch = "batch:sequences=40,decoding=9,tokens=5000,cached=9000,pages=1000,part="
    rotate = {"axis": 0, "positions": "p", "channels": "128:192", "inverse": True}
    recipe = c_void_p()
    assert library.tgen_recipe_parse(json.dumps({"dtype": "bf16", "tensors": {
        "p": {"dims": [5000], "dtype": "i32", "dist": batch + "positions"},
        "k": {"dims": [5000, 5, 192], "dist": batch + "new"},
        "cache": {"dims": [1000, 16, 5, 192], "dist": batch + "cache"},
        "experts": {"dims": [99999, 6], "dtype": "i32", "dist": "choice:n=256"},
        "rope": {"dims": [14000, 64], "dist": "rope"},
        "listed": {"dims": [14000, 64], "dist": "rope-random"},
        "by_{rope,listed}": {"from": "k", "rotate": {"table": "{rope,listed}", **rotate}},
    }}).encode(), byref(recipe), None) == 0
    library.tgen_array_bytes.restype = c_uint64
    for index in range(10):
        array = c_void_p(library.tgen_recipe_array(recipe, c_size_t(index)))
        size = library.tgen_array_bytes(array)
        assert np.array_equal(*(on_host(library, context, array, size) for context in contexts))


@pytest.mark.parametrize("settings", [
    {"quantize": "element=e4m3fn,block=128x128"},
    {"quantize": "element=e5m2,block=3x7,scale=bf16,arithmetic=inverted", "round": "stochastic"},
    {"quantize": "element=i8,block=row,arithmetic=reciprocal", "store_as": "f32"},
    {"quantize": "element=int4,block=32,scale=f16"},
    {"quantize": "element=e4m3fn,block=tensor"},
    {"quantize": "format=mxfp4,layout=swizzled", "scale_round": "rceil"},
    {"quantize": "format=nvfp4,layout=swizzled", "tensor_scale": 0.01},
    {"dtype": "mxfp8"},
], ids=str)
@pytest.mark.parametrize("columns", [4096, 1000])
def test_quantised_arrays_equal_the_cpus(library, contexts, settings, columns):
    """Whole on the host, and queued on a stream from the middle of a block on."""
    cpu, gpu = contexts
    columns -= columns % 32 * ("dtype" in settings)
    recipe = c_void_p()
    assert library.tgen_recipe_parse(json.dumps({
        "dims": [1301, columns], "dtype": "bf16", "dist": "normal:spread=4", **settings,
    }).encode(), byref(recipe), None) == 0
    library.tgen_array_bytes.restype = c_uint64
    library.tgen_array_shape.restype = ctypes.POINTER(c_uint64)
    arrays = [c_void_p(address) for index in range(3)
              if (address := library.tgen_recipe_array(recipe, c_size_t(index)))]
    for array in arrays:
        size = library.tgen_array_bytes(array)
        wanted = on_host(library, cpu, array, size)
        assert np.array_equal(on_host(library, gpu, array, size), wanted)
        if library.tgen_array_ndim(array) < 2:
            continue
        rows, width = library.tgen_array_shape(array)[:2]
        part = wanted.reshape(rows, width, -1)[5:, width // 3:]
        out = torch.empty(part.shape, dtype=torch.uint8, device="cuda")
        assert library.tgen_fill_device(
            gpu, array, (c_uint64 * 2)(5, width // 3), (c_uint64 * 2)(*part.shape[:2]),
            c_void_p(out.data_ptr()), c_size_t(part.size),
            c_void_p(torch.cuda.current_stream().cuda_stream), None) == 0
        assert np.array_equal(out.cpu().numpy(), part)
