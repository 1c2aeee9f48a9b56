"""Rotation at given positions, a server's batch and a router's choices, against numpy."""
import itertools
import json
import random

import h5py
import numpy as np
import pytest
from scipy import special, stats

from reference import formats
from support.tensors import DEVICE, Made, refusal, same_bits


def turned(x, cos, sin, pairing, first):
    """`cos` and `sin` have one column for each pair, and broadcast against x."""
    pairs = np.arange(cos.shape[-1])
    a, b = (pairs, pairs + len(pairs)) if pairing == "half" else (2 * pairs, 2 * pairs + 1)
    y = x.copy()
    y[..., first + a] = x[..., first + a] * cos - x[..., first + b] * sin
    y[..., first + b] = x[..., first + b] * cos + x[..., first + a] * sin
    return y


# dims, axis, the positions' dims, their shape against x, the first channel, more of `rotate`
PLACED = [
    ([301, 3, 40], 0, [301], [301, 1], 0, {}),
    ([3, 67, 2, 96], 1, [3, 67], [3, 67, 1], 64, {"channels": "64:96", "offset": 7}),
    ([2, 3, 51, 41], 2, [2, 51], [2, 1, 51], 5, {"channels": "5:-4", "inverse": True}),
    ([2, 3, 51, 32], 2, [2, 3, 51], [2, 3, 51], 0, {}),
    ([4, 33, 2, 48], 1, [1, 33], [1, 33, 1], 16, {"channels": "-32:"}),
    ([2, 70, 3, 64], 1, None, [70, 1], 32, {"channels": "32:", "offset": 3}),
    ([2, 70, 3, 32], 1, None, [70, 1], 0, {"inverse": True}),
    ([2, 45, 3, 32], 1, [3, 2, 45], [2, 45, 1], 0, {"sections": [4, 6, 6]}),
    ([99, 2, 48], 0, [3, 99], [99, 1], 0, {"sections": [7, 5, 4], "order": "interleaved"}),
]
SECTIONS = {7: [0] * 4 + [1] * 6 + [2] * 6, 8: [0, 1, 2] * 4 + [0, 1, 0, 0]}
WAYS = list(itertools.product(["rope", "rope-random"], ["half", "interleaved"]))


@pytest.fixture(scope="module")
def placed():
    tensors = {name: {"dims": [500, 32], "dist": name} for name in ("rope", "rope-random")}
    for n, (dims, axis, listed, _, _, more) in enumerate(PLACED):
        tensors[f"x{n}"] = {"dims": dims, "dtype": "bf16", "dist": "normal"}
        if listed:
            tensors[f"p{n}"] = {"dims": listed, "dtype": "i32", "dist": "int:min=9,max=490"}
            more = {**more, "positions": f"p{n}"}
        for table, pairing in WAYS:
            name = f"{n}-{table}-{pairing}"
            tensors[name] = {"from": f"x{n}", "rotate": {"table": table, "pairing": pairing,
                                                         "axis": axis, **more}}
            tensors[f"cut{name}"] = {**tensors[name], "slice": "1:," * (len(dims) - 1) + "3:-2"}
    return Made(tensors, ranks=3)


@pytest.mark.parametrize("n", range(len(PLACED)))
def test_rotation_at_positions_in_channels(placed, n):
    dims, axis, listed, shape, first, more = PLACED[n]
    rows = placed[f"p{n}"].astype(int) if listed else np.arange(dims[axis])
    rows = np.moveaxis(rows[SECTIONS[n]], 0, -1) if n in SECTIONS else rows
    rows = rows.reshape(*shape, -1) + more.get("offset", 0)
    for table, pairing in WAYS:
        cos, sin = (placed[f"{table}/{part}"][rows, np.arange(16)] for part in ("cos", "sin"))
        y = turned(placed[f"x{n}"], cos, -sin if "inverse" in more else sin, pairing, first)
        y, name = formats.nearest(y, "bf16"), f"{n}-{table}-{pairing}"
        assert same_bits(placed[name], y)
        assert same_bits(placed[f"cut{name}"], y[(np.s_[1:],) * (len(dims) - 1)][..., 3:-2])


def rotation_job(folder, rotate, positions=None, dims=(2, 8, 3, 24)):
    (folder / "job.json").write_text(json.dumps({"tensors": {
        "x": {"dims": dims}, "t": {"dims": [20, 16], "dist": "rope"},
        "p": {"dims": [2, 8], "dtype": "i32", "dist": "iota", **(positions or {})},
        "y": {"from": "x", "rotate": {"table": "t", **rotate}}}}))
    return "--job", "job.json"


@pytest.mark.parametrize("rotate, positions, cause", [
    ({"channels": "0:8"}, {}, "as wide as"),
    ({"channels": "16:32"}, {}, "channels"),
    ({"channels": 8}, {}, "a range such as"),
    ({"positions": "absent"}, {}, "absent"),
    ({"positions": "x"}, {}, "integer type"),
    ({"positions": "p"}, {"dims": [2, 7]}, "needs dims [8] or [batch, 8]"),
    ({"positions": "p"}, {"dist": "iota:start=-1"}, "one is -1"),
    ({"positions": "p"}, {"dist": "iota:start=5"}, "21 are needed"),
    ({"positions": "p", "single_row": True}, {}, "single_row"),
    ({"sections": [4, 4]}, {}, "needs `positions`"),
    ({"positions": "p", "sections": [4, 5]}, {}, "add up to 9"),
    ({"positions": "p", "sections": [9, -1]}, {}, "counts of pairs"),
    ({"positions": "p", "sections": [4, 2, 2]}, {}, "each of the 3 sections"),
    ({"positions": "p", "order": "interleaved"}, {}, "there are none"),
])
def test_a_rotation_that_does_not_fit_is_refused(tgen, tmp_path, rotate, positions, cause):
    assert cause in refusal(tgen, *rotation_job(tmp_path, rotate, positions))


@pytest.mark.parametrize("rotate, told", [({}, True), ({"axis": 1}, False)])
def test_three_axes_with_no_axis_get_a_notice(tgen, tmp_path, rotate, told):
    job = rotation_job(tmp_path, rotate, dims=[9, 4, 16])
    assert ("give axis: 0" in tgen(*job, "--digest-only").stderr) == told


def attend(q, k, v):
    """Causal attention of the last len(q) tokens, with grouped queries."""
    k, v = (x.repeat(q.shape[1] // x.shape[1], axis=1) for x in (k, v))
    seen = np.arange(len(k)) <= np.arange(len(k) - len(q), len(k))[:, None]
    scores = np.where(seen, np.einsum("qhd,khd->hqk", q, k), -np.inf)
    return np.einsum("hqk,khd->qhd", special.softmax(scores, axis=-1), v)


@pytest.mark.parametrize("params", [
    {"tokens": 700},
    {"decoding": 4, "tokens": 90, "cached": 800, "max_len": 130, "page": 7, "pad": 0},
    {"decoding": 9, "page": 1, "cached": 300},
])
def test_paged_attention_equals_dense(tgen, tmp_path, params):
    params = {"batch": 9, "heads": 4, "kv_heads": 2, "head_dim": 6, "dtype": "f16", **params}
    tgen("--job", "paged-attention", *(f"--set={k}={v}" for k, v in params.items()), "--device",
         DEVICE, "-o", "batch.h5", ranks=3)
    tgen("verify", "batch.h5")
    with h5py.File(tmp_path / "batch.h5") as file:
        b = {name: item[...] for name, item in file.items() if isinstance(item, h5py.Dataset)}
    page, pad = params.get("page", 16), params.get("pad", -1)
    owned = b["block_table"][b["block_table"] != pad]
    assert len(set(owned)) == len(owned) == sum(-(-b["seq_lens"] // page))
    assert np.all(np.diff(b["cu_seqlens"])[:params.get("decoding", 0)] == 1)
    assert b["cu_seqlens"][-1] == len(b["q"]) and b["cu_seqlens_k"][-1] == len(b["k_dense"])
    for s, length in enumerate(b["seq_lens"]):
        new, old = (slice(*b[name][s:s + 2]) for name in ("cu_seqlens", "cu_seqlens_k"))
        q, t = b["q"][new].astype(float), np.arange(length)
        pages = b["block_table"][s, t // page]
        assert np.array_equal(b["positions"][new], t[-len(q):])
        assert np.array_equal(b["slot_mapping"][new], (pages * page + t % page)[-len(q):])
        paged = attend(q, b["k_cache"][pages, t % page], b["v_cache"][pages, t % page])
        assert np.array_equal(paged, attend(q, b["k_dense"][old], b["v_dense"][old]))
    for name in "kv":
        assert np.array_equal(b[f"{name}_cache"].reshape(-1, 2, 6)[b["slot_mapping"]], b[name])
    both = np.concatenate([b["k_cache"], b["v_cache"]]).reshape(-1, 12)
    assert len(np.unique(both, axis=0)) == len(both)
    assert stats.kstest(both.ravel(), "norm").pvalue > 1e-4


@pytest.mark.sanitize
def test_lengths_keep_their_totals_and_bounds_and_have_a_long_tail():
    draw, cases = random.Random(1), []
    for _ in range(60):
        sequences, most = draw.randint(1, 40), draw.randint(1, 50)
        decoding = draw.randint(0, sequences)
        tokens = draw.randint(sequences, decoding + (sequences - decoding) * most)
        room = sequences * most - tokens
        cases.append({"sequences": sequences, "decoding": decoding, "tokens": tokens,
                      "cached": draw.choice([room, draw.randint(0, room)]), "max_len": most,
                      "sigma": draw.choice([0, 1, 4])})
    cases.append({"sequences": 2000, "tokens": 2_000_000, "cached": 0, "max_len": 10**6})
    made = Made({f"{part}{n}": {"dims": [case["sequences"]], "dtype": "i32",
                                "dist": {"name": "batch", "part": part, **case}}
                 for n, case in enumerate(cases) for part in ("seq_lens", "query_lens")})
    for n, case in enumerate(cases):
        whole, new = made[f"seq_lens{n}"], made[f"query_lens{n}"]
        assert np.all((new >= 1) & (new <= whole) & (whole <= case["max_len"])), case
        assert (new.sum(), whole.sum() - new.sum()) == (case["tokens"], case["cached"]), case
    assert stats.kstest(np.log(whole / 1000) + 0.5, "norm").pvalue > 1e-3


@pytest.mark.parametrize("setting, cause", [
    ("max_len=100", "too short"), ("pages=40", "can take 286"), ("decoding=33", "decoding"),
    ("tokens=31", "tokens"), ("sigma=-1", "sigma"), ("cached=4Mi", "2^22"),
])
def test_a_batch_that_cannot_be_is_refused(tgen, setting, cause):
    assert cause in refusal(tgen, "--job", "paged-attention", "--set", setting)


def test_choices_are_distinct_and_every_order_is_as_likely():
    made = Made({"small": {"dims": [30000, 3], "dtype": "u8", "dist": "choice:n=5"},
                 "all": {"dims": [7, 11, 64], "dtype": "i32", "dist": "choice:n=64"},
                 "wide": {"dims": [3000, 8], "dtype": "i64", "dist": "choice:n=4e9"}}, ranks=3)
    rows, counts = np.unique(made["small"], axis=0, return_counts=True)
    assert rows.tolist() == [list(row) for row in itertools.permutations(range(5), 3)]
    assert stats.chisquare(counts).pvalue > 1e-4
    assert np.all(np.sort(made["all"]) == np.arange(64))
    assert stats.kstest(made["wide"].ravel() / 4e9, "uniform").pvalue > 1e-4


def test_more_choices_than_there_are_is_refused(tgen):
    assert "at most n" in refusal(tgen, "--dims", "4,9", "--dtype", "i32", "--dist", "choice:n=8")
