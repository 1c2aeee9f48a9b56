"""safetensors, PyTorch, ml_dtypes and transformers read what we write. Each is optional."""
import json

import numpy as np
import pytest

from reference import formats
from support.launch import Program
from support.tensors import DEVICE, listed, same_bits

pytestmark = pytest.mark.readers

# Our name: ml_dtypes' or numpy's, which is also PyTorch's where it has the type.
NAMES = {"f16": "float16", "bf16": "bfloat16", "e4m3fn": "float8_e4m3fn", "e5m2": "float8_e5m2",
         "e4m3fnuz": "float8_e4m3fnuz", "e5m2fnuz": "float8_e5m2fnuz", "e8m0": "float8_e8m0fnu",
         "e2m3": "float6_e2m3fn", "e3m2": "float6_e3m2fn", "e2m1": "float4_e2m1fn",
         "int4": "int4", "uint4": "uint4"}
PLAIN = {"f64": "float64", "f32": "float32", "bool": "bool",
         **{f"{sign[0]}{bits}": f"{sign}{bits}" for sign in ("int", "uint")
            for bits in (8, 16, 32, 64)}}
CODES_IN_PYTORCH = ("e2m3", "e3m2", "int4", "uint4")
NORMALS = {"dims": [33, 64], "key": "normals", "dist": "normal:std=3"}


def values_of(dtype):
    """Every finite value of a narrow type (a spread of them at 16 bits), or a type's extremes."""
    if dtype in NAMES:
        finite = formats.table(dtype)[np.isfinite(formats.table(dtype))]
        return np.tile(finite[::1 + finite.size // 300], 2)
    if dtype == "bool":
        return np.array([0, 1, 1])
    limits = (np.finfo if dtype[0] == "f" else np.iinfo)(PLAIN[dtype])
    return np.array([limits.min, 1, limits.max], PLAIN[dtype])


def tensor_of(dtype):
    values = values_of(dtype)
    whole = {"name": "values", "list": [str(int(x)) for x in values]}
    return {"dims": [3, values.size], "dtype": dtype,
            "dist": listed(values) if dtype[0] in "fe" or dtype == "bf16" else whole}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """written(ARGS) runs one job of every type, and gives the folder."""
    folder = tmp_path_factory.mktemp("readers")
    tensors = {dtype: tensor_of(dtype) for dtype in [*NAMES, *PLAIN]}
    tensors.update({"normals": NORMALS, "rope": {"dims": [9, 8], "dist": "rope:layout=complex"},
                    "empty": {"dims": [0, 4], "dtype": "bf16"}})
    for dtype in [*formats.FLOATS, *formats.MX, "nvfp4"]:
        tensors[f"normals-{dtype}"] = {**NORMALS, "dtype": dtype}
    (folder / "job.json").write_text(json.dumps({"tensors": tensors}))

    def write(name, *flags):
        Program(folder)("--job", "job.json", "--device", DEVICE, "-o", name, *flags, ranks=3)
        return folder / name
    return write


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def loaded(written, torch):
    return pytest.importorskip("safetensors.torch").load_file(written("all.safetensors"))


@pytest.fixture(scope="module")
def ml_dtypes():
    return pytest.importorskip("ml_dtypes", minversion="0.5")


@pytest.fixture(scope="module")
def arrays(ml_dtypes, written):
    folder = written("all", "--format", "npy")
    return {path.stem: np.load(path) for path in folder.glob("*.npy")}


def torch_values(torch, tensor, dtype):
    if dtype == "e2m1":  # PyTorch has the type, but no conversion from it
        assert tensor.dtype == torch.float4_e2m1fn_x2
        return formats.decode(tensor.view(torch.uint8).numpy(), dtype)
    if dtype in CODES_IN_PYTORCH:
        assert tensor.dtype == torch.uint8
        return formats.decode(tensor.numpy(), dtype)
    assert tensor.dtype == getattr(torch, {**NAMES, **PLAIN}[dtype])
    return tensor.numpy() if dtype in PLAIN else tensor.double().numpy()


@pytest.mark.parametrize("dtype", [*NAMES, *PLAIN])
def test_pytorch_reads_the_values_asked_for(torch, loaded, dtype):
    assert same_bits(torch_values(torch, loaded[dtype], dtype), np.tile(values_of(dtype), (3, 1)))


@pytest.mark.parametrize("dtype", ["f16", "bf16", "e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz"])
def test_pytorch_rounds_the_twin_to_the_same_bits(torch, loaded, dtype):
    theirs = loaded["normals"].to(getattr(torch, NAMES[dtype]))
    assert torch.equal(theirs.view(torch.uint8), loaded[f"normals-{dtype}"].view(torch.uint8))


@pytest.mark.parametrize("dtype", [*formats.MX, "nvfp4"])
def test_pytorch_decodes_blocks(torch, loaded, dtype):
    x, element = loaded["normals"].double().numpy(), formats.MX.get(dtype, "e2m1")
    codes, scales = (formats.nvfp4_blocks(x, 1) if dtype == "nvfp4"
                     else formats.mx_blocks(x, element, "floor"))
    assert same_bits(torch_values(torch, loaded[f"normals-{dtype}/codes"], element), codes)
    assert same_bits(torch_values(torch, loaded[f"normals-{dtype}/scales"],
                                  "e4m3fn" if dtype == "nvfp4" else "e8m0"), scales)


def test_pytorch_reads_complex_and_empty_tensors(torch, loaded):
    angles = torch.arange(9.0)[:, None] * 10000**(-torch.arange(4) / 4)
    torch.testing.assert_close(loaded["rope"], torch.polar(torch.ones(9, 4), angles))
    assert loaded["empty"].shape == (0, 4)


@pytest.mark.parametrize("dtype", NAMES)
def test_ml_dtypes_reads_npy_codes(ml_dtypes, arrays, dtype):
    def theirs(name):
        codes = formats.unpack(arrays[name]) if dtype in formats.PACKED else arrays[name]
        return codes.view(getattr(ml_dtypes, NAMES[dtype], np.float16))

    assert same_bits(theirs(dtype).astype(np.float64), np.tile(values_of(dtype), (3, 1)))
    if dtype in formats.FLOATS:
        ours = theirs(f"normals-{dtype}")
        assert arrays["normals"].astype(ours.dtype).tobytes() == ours.tobytes()
