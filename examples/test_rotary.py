"""Checks a rotary kernel against exact results, with no reference code: pytest test_rotary.py"""
import pytest
import torch

import tgen

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def rotary(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    """The kernel under test. x is [batch, seq, heads, dim], and the tables [seq, dim / 2]."""
    a, b = x.float().chunk(2, dim=-1)
    cos, sin = cos[:, None], sin[:, None]
    return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1).to(x.dtype)


@pytest.mark.parametrize("first", [0, 1_000_000])
def test_rotary(first: int) -> None:
    job = tgen.job("attention", seq=1 << 20)  # of whose 16 GiB of queries it makes 2 MiB
    positions = slice(first, first + 128)
    q = job["q"][:, positions].torch(DEVICE)
    cos, sin = (job[name][positions].torch(DEVICE) for name in ("rope/cos", "rope/sin"))
    tgen.assert_matches(rotary(q, cos, sin), job["q_rotated"][:, positions], rtol=1e-2, atol=1e-3)
