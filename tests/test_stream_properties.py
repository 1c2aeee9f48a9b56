"""What the native stream promises of keys, prefixes and blocks, and the defects it must lack."""
import itertools
import random

import numpy as np
import pytest
from scipy import stats

from reference import formats
from reference.stream import DRAWS, LANES
from support.tensors import Made

TILE = LANES * DRAWS
BITS = {"dtype": "u32", "dist": "bits"}
RECIPES = [
    ("f32", "uniform"), ("f32", "normal"), ("f64", "normal"), ("f64", "uniform:min=-1,max=1"),
    ("bf16", "normal:zeros=0.2,outliers=0.1,outlier_scale=9"), ("f16", "lognormal"),
    ("e5m2", "exponential"), ("e2m3", "normal"), ("f32", "truncnormal:min=1,max=2"),
    ("f32", "normal:specials=0.1,special=nan+subnormal"), ("u8", "bits"), ("u16", "bits"),
    ("u64", "bits"), ("u8", "bits:compress=2,block=512"), ("i8", "int:min=-3,max=100"),
    ("u32", f"int:min=0,max={2**31 + 1}"), ("i64", f"int:min=0,max={2**62 + 1}"),
    ("i32", "zipf:n=5000,s=1.1"), ("bool", "bernoulli:p=0.4"), ("i64", "iota"),
    ("f32", "trig:fn=cos"), ("i32", "permutation:n=1000000"),
]
# These need whole groups of 32 along the last axis.
GROUPED = [("e2m1", "normal"), ("int4", "int:min=-8,max=8"), ("f16", "normal:sparse=2:4"),
           ("mxfp4", "normal"), ("mxfp8", "uniform"), ("nvfp4", "normal")]


def random_block(rng, group):
    """Dims of a tile or a few, and a block of them that may be empty."""
    dims = [rng.randint(1, 9) for _ in range(rng.randint(0, 3))]
    dims.append(rng.randint(1, rng.choice([1, 4]) * TILE // int(np.prod(dims)) // group) * group)
    steps = [1] * (len(dims) - 1) + [group]
    edges = [sorted(rng.sample(range(0, n + 1, step), 2)) for n, step in zip(dims, steps)]
    if rng.random() < 0.05:
        edges[0][1] = edges[0][0]
    return dims, edges


def cases():
    rng = random.Random(1)
    for n, (dtype, dist) in enumerate((RECIPES + GROUPED) * 3):
        tensor = {"dtype": dtype, "dist": dist, "key": f"k{n}", "seed": str(rng.getrandbits(64))}
        if dtype in formats.FLOATS:
            tensor["round"] = rng.choice(["nearest", "stochastic"])
        yield n, tensor, *random_block(rng, 32 if (dtype, dist) in GROUPED else 1)


@pytest.fixture(scope="module")
def longer():
    """Each recipe as one long row, made on the CPU by one rank."""
    return Made({f"t{n}": {**tensor, "dims": [5 * TILE]} for n, tensor, _, _ in cases()},
                device="cpu")


@pytest.mark.parametrize("ranks, slab", [(3, "4KiB"), (7, "1MiB")])
def test_any_block_of_any_shape_is_cut_from_the_one_long_row(longer, ranks, slab):
    blocks = Made({f"t{n}": {**tensor, "dims": dims,
                             "slice": ",".join(f"{a}:{b}" for a, b in edges)}
                   for n, tensor, dims, edges in cases()}, "--slab", slab, ranks=ranks)
    assert blocks.stored.keys() == longer.stored.keys()
    for n, tensor, dims, edges in cases():
        for name in (name for name in longer.stored if name.split("/")[0] == f"t{n}"):
            row = longer.stored[name]
            per_item = 5 * TILE // row.size
            whole = row[:np.prod(dims) // per_item].reshape(*dims[:-1], -1)
            cut = [slice(*edge) for edge in edges[:-1]] + [slice(*np.array(edges[-1]) // per_item)]
            assert np.array_equal(blocks.stored[name], whole[tuple(cut)]), (tensor, dims, edges)


def test_the_key_defaults_to_the_name_and_other_tensors_play_no_part():
    x = {"dims": [1000], **BITS}
    alone = Made({"q": x})["q"]
    made = Made({"first": x, "q": x, "twin": {**x, "key": "q"}, "Q": x,
                 "pinned": {**x, "key": "q", "engine": "xorshift:version=1", "seed": 0}})
    for name in ("q", "twin", "pinned"):
        assert np.array_equal(made[name], alone)
    assert not np.any(made["Q"] == alone)


def test_near_seeds_keys_and_far_windows_share_nothing():
    x = {"dims": [2**58], "slice": f"0:{2 * TILE}", "key": "a", "dtype": "u64"}
    changes = [{}, *({"seed": str(seed)} for seed in (1, 2, 12345, 2**32, 2**63, 2**64 - 1)),
               *({"key": key} for key in ("b", "aa", "a ", "ab", "ba", "a" * 99, "a" * 100)),
               {"key": "b", "seed": 1},
               *({"slice": f"{2**e}:{2**e + 2 * TILE}"} for e in (31, 32, 37, 38, 40, 45, 46, 57))]
    rows = np.array(list(Made({f"t{n}": {**x, **change}
                               for n, change in enumerate(changes)}).stored.values()))
    assert np.unique(rows).size == rows.size
    correlations = np.corrcoef(rows.astype(float))[np.triu_indices(len(rows), 1)]
    assert np.abs(correlations).max() < 5 / np.sqrt(2 * TILE)


def binary_rank(rows):
    pivots = {}
    for row in (int.from_bytes(row.tobytes(), "little") for row in rows):
        while row and row.bit_length() in pivots:
            row ^= pivots[row.bit_length()]
        pivots[row.bit_length()] = row
    return len(pivots.keys() - {0})


def test_no_xor_of_bits_ties_a_lane_or_its_neighbours_together():
    tiles = 32 * DRAWS // LANES + 1
    made = Made({"ours": {"dims": [tiles, DRAWS, LANES], **BITS},
                 "linear": {"dims": [DRAWS, tiles * LANES], "dtype": "u32",
                            "dist": f"int:min=0,max={2**30}",
                            "engine": f"ck:threads={tiles * LANES}"}})
    lanes = made["ours"].transpose(0, 2, 1).reshape(-1, DRAWS)
    assert binary_rank(lanes) == 32 * DRAWS
    assert binary_rank(made["linear"].T) <= 128  # what the bare recurrence gives
    assert binary_rank(lanes.T) == DRAWS
    assert binary_rank(made["ours"].reshape(-1, LANES) & 1) == LANES


def test_draws_of_a_lane_are_independent_in_threes():
    """The recurrence and the scrambler tie draw j + 4 to draws j, j + 1 and j + 3."""
    words = Made({"x": {"dims": [128, DRAWS, LANES], **BITS}})["x"]
    for (a, b), shift in itertools.product([(1, 2), (1, 4), (3, 4), (4, 5)], (0, 13, 28)):
        nibbles = [words[:, lag::8] >> shift & 15 for lag in (0, a, b)]
        counts = np.bincount((nibbles[0] << 8 | nibbles[1] << 4 | nibbles[2]).ravel())
        assert stats.chisquare(counts).pvalue > 1e-5, (a, b, shift)
