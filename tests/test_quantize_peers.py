"""`quantize` beside the quantisers of transformers and torchao, where those are installed."""
import types

import numpy as np
import pytest

from reference import formats
from support.tensors import Made

torch = pytest.importorskip("torch")


def both(how, dims=(256, 384), **more):
    """The bf16 source as PyTorch's, and our stored parts."""
    made = Made({"w": {"dims": list(dims), "dtype": "bf16", "dist": "normal:spread=3"},
                 "q": {"from": "w", "quantize": how, **more}}, ranks=3)
    return (torch.from_numpy(made["w"]).bfloat16(),
            {name[2:]: items for name, items in made.stored.items() if name != "w"})


def same(theirs, ours):
    return theirs.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes() == ours.tobytes()


@pytest.mark.readers
@pytest.mark.parametrize("dims, block, scale", [((256, 384), (128, 128), "float"),
                                                ((3, 128, 256), (128, 128), "float"),
                                                ((50, 70), None, "float"),
                                                ((256, 384), (128, 128), "ue8m0")])
def test_transformers_block_fp8(dims, block, scale):
    transformers = pytest.importorskip("transformers", minversion="5")
    from transformers.integrations.finegrained_fp8 import Fp8Quantize
    how = {"element": "e4m3fn", "block": block or "tensor"}
    w, ours = (both({**how, "arithmetic": "inverted"}, dims) if scale == "float"
               else both({**how, "scale": "e8m0"}, dims, scale_round="rceil"))
    config = transformers.FineGrainedFP8Config(weight_block_size=block, scale_fmt=scale)
    theirs = Fp8Quantize(types.SimpleNamespace(quantization_config=config)).convert({"l.weight": w})
    assert same(theirs["l.weight"], ours["codes"])
    assert same(theirs["l.weight_scale_inv"], ours["scales"])


def torchao(module):
    """Neither Debian nor conda-forge has it, so these tests run only where someone has added it."""
    return pytest.importorskip(f"torchao.{module}")


@pytest.mark.parametrize("block", [(128, 128), (1, 128), (1, 384), (256, 384)])
def test_torchao_fp8(block):
    ao = torchao("quantization.quant_primitives")
    w, ours = both({"element": "e4m3fn", "block": block})
    scales = ao._choose_scale_float8(w.float(), list(block), torch.float8_e4m3fn)
    assert same(scales, ours["scales"])
    assert same(ao._quantize_affine_float8(w, scales, torch.float8_e4m3fn), ours["codes"])


@pytest.mark.parametrize("element, most, group", [("i8", 127, 384), ("int4", 7, 32)])
def test_torchao_integers(element, most, group):
    ao = torchao("quantization.quant_primitives")
    w, ours = both({"element": element, "block": group, "max": most + 0.5,
                    "arithmetic": "reciprocal"})
    limits = {"quant_min": -most - 1, "quant_max": most}
    scales, zeros = ao.choose_qparams_affine(w.float(), ao.MappingType.SYMMETRIC, (1, group),
                                             torch.int8, **limits)
    codes = ao.quantize_affine(w.float(), (1, group), scales, zeros, torch.int8, **limits)
    assert same(scales, ours["scales"])
    assert np.array_equal(codes.numpy(), formats.decode(ours["codes"], element))


@pytest.mark.parametrize("rule", ["floor", "rceil"])
@pytest.mark.parametrize("format, element", [("mxfp8", "float8_e4m3fn"),
                                             ("mxfp4", "float4_e2m1fn_x2")])
def test_torchao_mx(format, element, rule):
    mx_tensor, utils = (torchao(f"prototype.mx_formats.{name}") for name in ("mx_tensor", "utils"))
    w, ours = both({"format": format, "layout": "swizzled"}, (200, 224), scale_round=rule)
    scales, codes = mx_tensor.to_mx(w, getattr(torch, element), 32,
                                    mx_tensor.ScaleCalculationMode[rule.upper()])
    assert same(codes, ours["codes"])
    assert same(utils.to_blocked(scales.view(torch.uint8)), ours["scales"])


def test_torchao_nvfp4():
    ao, utils = (torchao(f"prototype.mx_formats.{name}") for name in ("nvfp4_tensor", "utils"))
    w, ours = both({"format": "nvfp4", "layout": "swizzled"}, (200, 224), tensor_scale="auto")
    whole = ao.per_tensor_amax_to_scale(w.abs().max())
    scales, codes = ao.nvfp4_quantize(w, 16, whole)
    assert same(whole, ours["tensor_scale"]) and same(codes, ours["codes"])
    assert same(utils.to_blocked(scales.view(torch.uint8)), ours["scales"])
