"""Random distributions against scipy's, and the modifiers."""
import numpy as np
import pytest
from scipy import stats

from reference import formats
from support.tensors import Made, refusal, same_bits

COUNT = 1 << 18
UNLIKELY = 1e-5  # the seeds are fixed, so a pass or a failure repeats
CONTINUOUS = {
    "uniform": stats.uniform(),
    "uniform:min=-3,max=1e6": stats.uniform(-3, 1e6 + 3),
    "normal": stats.norm(),
    "normal:mean=-7,std=0.02": stats.norm(-7, 0.02),
    "lognormal": stats.lognorm(1),
    "lognormal:mean=-20,std=9": stats.lognorm(9, scale=np.exp(-20)),
    "exponential": stats.expon(),
    "exponential:rate=250": stats.expon(scale=1 / 250),
    "truncnormal:min=-2,max=2": stats.truncnorm(-2, 2),
    "truncnormal:mean=1,std=0.5,min=0.9,max=4": stats.truncnorm(-0.2, 6, 1, 0.5),
    "truncnormal:min=0,max=1e-3": stats.truncnorm(0, 1e-3),
    "truncnormal:min=1,max=1.5": stats.truncnorm(1, 1.5),
    "truncnormal:min=5,max=100": stats.truncnorm(5, 100),
    "truncnormal:min=-12,max=-11.9": stats.truncnorm(-12, -11.9),
}
# dtype, min, max. A range of 3/4 or 3/8 of a word shows any modulo bias.
INTEGERS = [("i8", -128, 128), ("u8", 0, 192), ("i8", -5, 6), ("i16", -30000, 19152),
            ("u16", 7, 10), ("i32", 0, 3 << 29), ("u32", 0, 3 << 30), ("u32", 0, 2**32),
            ("i32", -2**31, 5), ("i64", -2, 2**32 - 1), ("i64", -2**63, 2**62), ("u64", 0, 2**64),
            ("u64", 2**64 - 3, 2**64), ("int4", -8, 8), ("uint4", 1, 13), ("bool", 0, 2),
            ("f32", -1000, 1000), ("bf16", -256, 257), ("e4m3fn", -3, 4), ("e2m1", -4, 5),
            ("f64", 0, 3 << 50)]
ZIPFS = [(50257, 1.1), (1000, 1), (7, 0.4), (100, 3.5), (2**40, 1.2), (2**31, 0.8), (10, 0)]
CHANCES = [0.5, 0.3, 1e-3, 0.9999]


def assert_fits(counts, chances):
    expected = np.sum(counts) * np.array(chances) / np.sum(chances)
    assert stats.chisquare(counts, expected).pvalue > UNLIKELY


def assert_share(chosen, chance):
    assert stats.binomtest(int(np.sum(chosen)), chosen.size, chance).pvalue > UNLIKELY


def assert_independent(x, y=None):
    """No correlation at any lag, between x and itself or between x and y."""
    spectra = [np.fft.rfft((v.ravel() - v.mean()) / v.std()) for v in (x, x if y is None else y)]
    at_every_lag = np.fft.irfft(spectra[0] * spectra[1].conj()) / x.size
    at_every_lag = at_every_lag[1:x.size // 2] if y is None else at_every_lag
    assert np.abs(at_every_lag).max() < 6.5 / np.sqrt(x.size)


def batch(cases):
    """One run of {case: (dtype, dist)}, giving {case: values}."""
    made = Made({f"t{n}": {"dims": [COUNT], "dtype": dtype, "dist": dist}
                 for n, (dtype, dist) in enumerate(cases.values())}, ranks=3)
    return {case: made[f"t{n}"] for n, case in enumerate(cases)}


@pytest.fixture(scope="module")
def samples():
    return batch({
        **{(dtype, dist): (dtype, dist) for dist in CONTINUOUS for dtype in ("f32", "f64")},
        **{case: (case[0], "int:min={1},max={2}".format(*case)) for case in INTEGERS},
        **{case: ("i64", "zipf:n={},s={}".format(*case)) for case in ZIPFS},
        **{(dtype, p): (dtype, f"bernoulli:p={p}") for p in [0, 1, *CHANCES]
           for dtype in ("bool", "f16")},
        **{dtype: (dtype, "bits") for dtype in ("u8", "u16", "u32", "u64")}})


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("dist", CONTINUOUS)
def test_continuous(samples, dist, dtype):
    x, law = samples[dtype, dist], CONTINUOUS[dist]
    low, high = formats.nearest(np.array(law.support()), dtype)
    assert low <= x.min() and x.max() <= high and np.isfinite(x).all()
    u = law.cdf(x)
    assert stats.kstest(u, "uniform").pvalue > UNLIKELY
    edges = np.r_[0, 1e-4, 1e-3, 0.01:0.995:0.01, 1 - 1e-3, 1 - 1e-4, 1]
    assert_fits(np.histogram(u, edges)[0], np.diff(edges))
    pairs = np.histogram2d(u[0::2], u[1::2], 16, [[0, 1], [0, 1]])[0]
    assert_fits(pairs.ravel(), np.ones(256))
    assert_independent(u)
    assert_independent(np.abs(u - 0.5))


@pytest.mark.parametrize("dist", CONTINUOUS)
def test_f64_has_its_full_precision(samples, dist):
    x = samples["f64", dist]
    assert np.unique(x).size == COUNT
    assert_fits(np.bincount((x.view(np.int64) >> 12) & 255), np.ones(256))


def test_the_tails_of_the_normal():
    size = np.abs(Made({"x": {"dims": [1 << 24], "dist": "normal"}}).stored["x"].view("f4"))
    edges = np.array([3, 3.5, 4, 4.25, 4.5, 4.75, 5, np.inf])
    tail = size[size >= 3]
    assert_fits([size.size - tail.size, *np.histogram(tail, edges)[0]],
                -np.diff(stats.norm.sf([0, *edges])))


@pytest.mark.parametrize("dtype, low, high", INTEGERS)
def test_integers_are_even_over_their_range(samples, dtype, low, high):
    x, span = samples[dtype, low, high], high - low
    assert low <= int(x.min()) and int(x.max()) < high and np.all(x == x // 1)
    x = x.astype(np.int64) if x.dtype.kind == "f" else x
    above = x.astype(np.uint64) - np.uint64(low % 2**64)
    if span < 1000:
        assert_fits(np.bincount(above.astype(int), minlength=span), np.ones(span))
    else:
        assert_fits(np.histogram(above / float(span), 12, (0, 1))[0], np.ones(12))
        # Multiplying without rejecting would favour every third value.
        assert_fits(np.bincount((above % np.uint64(6)).astype(int)),
                    [(span + 5 - k) // 6 * 1.0 for k in range(6)])
    assert_independent(above.astype(float))


def test_int_with_no_bounds_spans_the_type():
    dtypes = {"i8": np.int8, "u32": np.uint32, "i64": np.int64, "u64": np.uint64}
    made = Made({dtype: {"dims": [COUNT], "dtype": dtype, "dist": "int"} for dtype in dtypes})
    for dtype, limits in zip(dtypes, map(np.iinfo, dtypes.values())):
        ends = float(limits.min), limits.max + 1.0
        assert_fits(np.histogram(made[dtype].astype(float), 16, ends)[0], np.ones(16))


def zipf_weight(first, last, s):
    """The sum of k^-s for first <= k < last; far out, by the midpoint rule."""
    if last <= 4096:
        return np.sum(np.arange(first, last, dtype=float)**-s)
    return ((last - 0.5)**(1 - s) - (first - 0.5)**(1 - s)) / (1 - s)


@pytest.mark.parametrize("n, s", ZIPFS)
def test_zipf_gives_ids_from_zero(samples, n, s):
    ids = samples[n, s]
    assert ids.min() == 0 and ids.max() < n
    ranks = [k for k in [*range(1, 8), *(2**e for e in range(3, 41))] if k < n] + [n + 1]
    assert_fits(np.histogram(ids + 1, ranks)[0],
                [zipf_weight(first, last, s) for first, last in zip(ranks, ranks[1:])])
    if n > 2**30:
        assert_fits(np.bincount(ids[ids > 2**26] % 16), np.ones(16))


@pytest.mark.parametrize("dtype", ["bool", "f16"])
def test_bernoulli(samples, dtype):
    assert set(samples[dtype, 0]) == {0} and set(samples[dtype, 1]) == {1}
    for p in CHANCES:
        assert set(samples[dtype, p]) == {0, 1}
        assert_share(samples[dtype, p], p)
    assert_independent(samples[dtype, 0.3])


@pytest.mark.parametrize("dtype", ["u8", "u16", "u32", "u64"])
def test_bits_fill_every_byte(samples, dtype):
    for column in samples[dtype].view(np.uint8).reshape(COUNT, -1).T:
        assert_fits(np.bincount(column), np.ones(256))


def test_permutations_hold_each_value_once_in_no_order():
    sizes = [1, 2, 3, 255, 256, 257, 100003, COUNT]
    made = Made({**{f"n{n}": {"dims": [n], "dtype": "i32", "dist": "permutation"} for n in sizes},
                 "table": {"dims": [7, 11], "dtype": "u8", "dist": "permutation:start=100"},
                 "some": {"dims": [5000], "dtype": "i32", "dist": "permutation:n=8000"},
                 "far": {"dims": [2**41 + 1], "slice": "-100000:", "dtype": "i64",
                         "dist": "permutation"}}, ranks=3)
    for n in sizes:
        assert np.array_equal(np.sort(made[f"n{n}"]), np.arange(n))
    assert sorted(made["table"].ravel()) == list(range(100, 177))
    for name, n in (("some", 8000), ("far", 2**41 + 1)):
        assert np.unique(made[name]).size == made[name].size and made[name].max() < n
        assert stats.kstest(made[name] / n, "uniform").pvalue > UNLIKELY
    order = made[f"n{COUNT}"]
    assert_independent(order)
    assert_fits(np.histogram2d(order, np.arange(COUNT), 32)[0].ravel(), np.ones(1024))
    assert_fits(np.bincount(order % 8 * 8 + np.arange(COUNT) % 8), np.ones(64))


def test_every_order_of_a_short_permutation_is_as_likely():
    made = Made({f"s{seed}": {"dims": [4], "dtype": "u8", "dist": "permutation", "key": "k",
                              "seed": seed} for seed in range(1200)})
    counts = np.unique(list(made.stored.values()), axis=0, return_counts=True)[1]
    assert_fits(counts, np.ones(24))


def test_offsets_rise_from_zero_to_their_total():
    cases = [(2, 9, 0), (9, 4096, 1), (65, 64, 1), (1000, 10, 0), (3001, 2**40, 5),
             (100001, 10**8, 16)]
    made = Made({f"n{n}": {"dims": [n], "dtype": "i64", "dist": f"offsets:total={total},min={gap}"}
                 for n, total, gap in cases}, ranks=3)
    for n, total, gap in cases:
        x = made[f"n{n}"]
        assert x[0] == 0 and x[-1] == total and np.diff(x).min() >= gap
    # Each inner offset falls anywhere in its own equal part of the total.
    parts, places = np.divmod(made["n3001"][1:-1] / 2**40 * 2999, 1)
    assert np.array_equal(parts, np.arange(2999))
    assert stats.kstest(places, "uniform").pvalue > UNLIKELY


@pytest.fixture(scope="module", params=["f32", "f64", "bf16"])
def modified(request):
    keys = {"plain": "", "zeros": "zeros=0.3", "none": "zeros=0", "all": "zeros=1",
            "sparse": "sparse=2:4", "outliers": "outliers=0.01,outlier_scale=64",
            "specials": "specials=0.1,special=nan+inf+subnormal+negzero",
            "infinite": "specials=0.1,special=inf", "integer": "integer=true",
            "both": "zeros=0.3,outliers=0.5,outlier_scale=64"}
    return Made({name: {"dims": [COUNT // 64, 64], "dtype": request.param, "key": "k",
                        "dist": f"normal:std=4,{more}".rstrip(",")}
                 for name, more in keys.items()}, ranks=3)


def test_a_share_of_zeros(modified):
    plain, zeroed = modified["plain"], modified["zeros"] == 0
    assert same_bits(modified["zeros"], np.where(zeroed, 0.0, plain))
    assert_share(zeroed, 0.3)
    assert_independent(zeroed)
    assert_independent(zeroed, np.abs(plain))
    assert same_bits(modified["none"], plain) and not modified["all"].any()


def test_two_of_every_four_are_kept(modified):
    kept = modified["sparse"] != 0
    assert same_bits(modified["sparse"], np.where(kept, modified["plain"], 0.0))
    patterns, counts = np.unique(kept.reshape(-1, 4) @ [1, 2, 4, 8], return_counts=True)
    assert patterns.tolist() == [3, 5, 6, 9, 10, 12]
    assert_fits(counts, np.ones(6))


def test_a_share_of_outliers(modified):
    plain = modified["plain"]
    changed = modified["outliers"] != plain
    assert same_bits(modified["outliers"][changed], 64 * plain[changed])
    assert_share(changed, 0.01)
    assert_share(modified["both"] == 0, 0.3)
    assert_share(modified["both"] == 64 * plain, 0.7 * 0.5)


def test_a_share_of_special_values(modified):
    x, is_f64 = modified["specials"], modified.tensors["specials"]["dtype"] == "f64"
    kinds = [np.isnan(x), np.isinf(x), (x != 0) & (np.abs(x) < 2.0**(-1022 if is_f64 else -126)),
             (x == 0) & np.signbit(x)]
    for kind in kinds:
        assert_share(kind, 0.025)
    assert np.array_equal(np.any(kinds, axis=0), x != modified["plain"])
    assert_share(modified["infinite"] == np.inf, 0.05)
    assert_share(modified["infinite"] == -np.inf, 0.05)


def test_rounding_to_whole_numbers(modified):
    whole = modified["integer"]
    assert np.array_equal(whole, np.rint(whole)) and np.abs(whole - modified["plain"]).max() <= 0.5


def test_subnormals_are_those_of_the_stored_type():
    made = Made({dtype: {"dims": [4096], "dtype": dtype,
                         "dist": "normal:specials=1,special=subnormal"}
                 for dtype in formats.FLOATS})
    for dtype, (_, _, bias, _) in formats.FLOATS.items():
        assert 0 < np.abs(made[dtype]).min() and np.abs(made[dtype]).max() < 2.0**(1 - bias), dtype


@pytest.mark.parametrize("dtype, dist, cause", [
    ("f32", "uniform:min=1,max=1", "max"),
    ("f32", "uniform:max=inf", "max"),
    ("f32", "normal:std=-1", "std"),
    ("f32", "normal:mean=nan", "mean"),
    ("f32", "lognormal:std=-1", "std"),
    ("f32", "exponential:rate=0", "rate"),
    ("f32", "truncnormal:min=2,max=-2", "max"),
    ("f32", "bernoulli:p=1.5", "p"),
    ("i32", "int:min=5,max=5", "max"),
    ("i32", "int:min=0.5,max=5", "min"),
    ("i32", "zipf:n=0,s=1", "n"),
    ("i32", "zipf:n=10,s=-1", "s"),
    ("u8", "zipf:n=257,s=1", "u8"),
    ("i8", "permutation", "i8"),
    ("i32", "permutation:n=100", "n"),
    ("i32", "offsets:total=10,min=1", "total"),
    ("u8", "offsets:total=256", "u8"),
    ("f32", "normal:zeros=1.1", "zeros"),
    ("f32", "normal:sparse=2:4", "4"),
    ("i32", "int:min=0,max=9,specials=0.1,special=nan", "i32"),
    ("f32", "normal:specials=0.1,special=huge", "huge"),
])
def test_settings_that_make_no_sense_are_refused(tgen, dtype, dist, cause):
    assert cause in refusal(tgen, "--dims", 201, "--dtype", dtype, "--dist", dist)
