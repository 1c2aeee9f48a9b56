/* Flags and jobs, and the recipes or messages that they come to. */
#include "base/size.h"
#include "recipe/job.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* `flags` and `set` are JSON objects. Any of the three may be NULL. */
typedef struct {
    const char *job, *flags, *set;
} request;

static tgen_status build(request r, tgen_recipe **recipe, tgen_error *err) {
    tgen_request asked = {.flags = r.flags ? json_loads(r.flags, 0, NULL) : NULL,
                          .params = r.set ? json_loads(r.set, 0, NULL) : NULL};
    assert_true(!r.flags == !asked.flags && !r.set == !asked.params);
    tgen_status status = tgen_recipe_of_text(&asked, r.job ? "job" : NULL, r.job,
                                             r.job ? strlen(r.job) : 0, recipe, err);
    json_decref(asked.flags);
    json_decref(asked.params);
    return status;
}

/* The recipe's JSON, once that has been seen to resolve to itself. Caller frees. */
static char *resolve(request r) {
    tgen_recipe *recipe, *stored;
    tgen_error err;
    if (build(r, &recipe, &err) != TGEN_OK)
        fail_msg("%s: %s", r.job ? r.job : r.flags, err.message);
    char *text = tgen_recipe_json(recipe);
    if (tgen_recipe_load(text, strlen(text), &stored, &err) != TGEN_OK)
        fail_msg("%s: %s", text, err.message);
    char *again = tgen_recipe_json(stored);
    assert_string_equal(again, text);
    free(again);
    tgen_recipe_free(recipe);
    tgen_recipe_free(stored);
    return text;
}

static void expect_part(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("%s\nlacks %s", text, part);
}

static void expect_refusal(request r, const char *message) {
    tgen_recipe *recipe;
    tgen_error err = {"accepted"};
    tgen_status status = build(r, &recipe, &err);
    expect_part(err.message, message);
    assert_int_equal(status, TGEN_BAD_REQUEST);
    assert_null(recipe);
}

#define FLAGS(...)                                                                                 \
    { .flags = #__VA_ARGS__ }

static void spellings_give_one_recipe(void **state) {
    (void)state;
    static const request same[] = {
        FLAGS({"dims" : "8,4096", "dtype" : "bf16", "dist" : "normal:std=0.5", "seed" : "255"}),
        FLAGS({
            "dims" : "8x4Ki",
            "dtype" : "torch.bfloat16",
            "dist" : " Normal: STD = 5e-1, ",
            "seed" : "0xff"
        }),
        FLAGS({
            "dims" : "(8, 4_096)",
            "dtype" : " BF16 ",
            "dist" : "normal:mean=0,std=1/2",
            "seed" : "255",
            "slice" : ":,...",
            "name" : "/data"
        }),
        {.job = "{dims: [8, 4096], dtype: bf16, dist: {std: .5, name: normal}, seed: 255}"},
        {.job = "\xef\xbb\xbf---\r\nDims: 8, 4096 # two\r\nDTYPE: bf16\r\ndist: "
                "normal:std=0.5\r\nseed: "
                "255\r\n"},
        {.job =
             "{\"seed\":255,\n\t\"dims\":[8,4096],\"dtype\":\"bf16\",\"dist\":\"normal:std=0.5\","
             "\"slice\":null}"},
        {.job =
             "params: {n: 2*m, m: 4, t: bf16, s: 0.5}\nseed: 255\ntensors:\n"
             "  data: {<<: &base {dtype: f64, dims: [n, n*512]}, dtype: t, dist: 'normal:std=s'}"},
        {.job = "params: {m: 1, n: 2*m}\ndims: [n, 4Ki]\nseed: 1\ndist: normal:std=0.5\ndtype: f16",
         .flags = "{\"seed\": \"255\", \"dtype\": \"bf16\"}",
         .set = "{\"m\": \"4\"}"}};
    char *first = resolve(same[0]);
    for (size_t i = 1; i < TGEN_COUNT_OF(same); i++) {
        char *text = resolve(same[i]);
        assert_string_equal(text, first);
        free(text);
    }
    free(first);
}

typedef struct {
    request asked;
    const char *part;
} example;

static void settings_are_recorded(void **state) {
    (void)state;
    static const example examples[] = {
        {{.job = "{dims: 4, seed: 0xffffffffffffffff}"}, "\"seed\":\"18446744073709551615\""},
        {{.job = "{dims: 4, dist: 'const:value=-inf'}"}, "\"value\":\"-inf\""},
        {{.job = "{dims: 4, dist: 'const:value=nan'}"}, "\"value\":\"nan\""},
        {{.job = "{dims: 4, dist: 'values:list=1,2.5,3'}"}, "\"list\":[1,2.5,3]"},
        {{.job = "{dims: 4Ei, dtype: u8}"}, "\"dims\":[\"4611686018427387904\"]"},
        {{.job = "{dims: 4, dtype: u64, dist: 'int:min=3'}"}, "\"max\":\"18446744073709551616\""},
        {{.job = "{dims: '0,5'}"}, "\"dims\":[0,5]"},
        {{.job = "{dims: 9x9x9, slice: '-2:, ..., 4'}"}, "\"slice\":\"7:9,0:9,4:5\""},
        {{.job = "{dims: 9x9, slice: ['5:2', ':100']}"}, "\"slice\":\"5:5,0:9\""},
        {{.job = "{dims: 4, name: 'no \"2:4\" \xc3\xa9'}"}, "\"no \\\"2:4\\\" \xc3\xa9\":{"},
        {{.job = "{dims: 4, tensors: {'<<': {}}}"}, "\"<<\":{"},
        {{.job = "{dims: 4, tensors: {'b{1..2}': {key: 'a{1..2}'}}}"}, "\"key\":\"a2\""},
        {{.job = "{dims: 2x4, tensors: {'r{a,b}': {from: '{a,b}', rotate: {table: t, axis: 0}},"
                 " '{a,b}': {}, t: {dist: rope}}}"},
         "\"rb\":{\"from\":\"b\""}};
    for (size_t i = 0; i < TGEN_COUNT_OF(examples); i++) {
        char *text = resolve(examples[i].asked);
        expect_part(text, examples[i].part);
        free(text);
    }
}

static void names_expand_in_order(void **state) {
    (void)state;
    static const char *const names[] = {"09.q", "09.k", "10.q", "10.k", "last9"};
    tgen_recipe *recipe;
    request r = {.job = "params: {n: 10}\ndims: 1\ntensors:\n  '{09..n}.{q, k}':\n"
                        "  none{0..n-11}:\n  last{n-1}:"};
    assert_int_equal(build(r, &recipe, NULL), TGEN_OK);
    assert_int_equal(recipe->tensor_count, TGEN_COUNT_OF(names));
    for (size_t i = 0; i < TGEN_COUNT_OF(names); i++) {
        assert_string_equal(recipe->tensors[i].name, names[i]);
        assert_string_equal(recipe->tensors[i].key, names[i]);
    }
    tgen_recipe_free(recipe);
}

static void mistakes_are_located(void **state) {
    (void)state;
    static const example mistakes[] = {
        {FLAGS({}), "--dims: is required"},
        {FLAGS({"dims" : "4,,4"}), "--dims: a number is missing"},
        {FLAGS({"dims" : "1,000"}), "commas part axes, not thousands"},
        {FLAGS({"dims" : "4GB"}), "is a size in bytes"},
        {FLAGS({"dims" : "-4"}), "--dims: -4 is too small"},
        {FLAGS({"dims" : "2.5"}), "not a whole number"},
        {FLAGS({"dims" : "4Gi,4Gi"}), "more than 2^63 elements"},
        {FLAGS({"dims" : "4", "slice" : "::2"}), "--slice: the step must be 1"},
        {FLAGS({"dims" : "4", "slice" : "4"}), "index 4 is outside an axis of 4"},
        {FLAGS({"dims" : "4", "slice" : ":,:"}), "has 2 ranges, but the tensor has only 1 axis"},
        {FLAGS({"dims" : "4", "dist" : "nromal"}),
         "--dist: unknown name 'nromal'; did you mean 'normal'?"},
        {FLAGS({"dims" : "4", "dist" : "normal:std=1,std=2"}), "std is given twice"},
        {FLAGS({"dims" : "4", "dist" : "normal(0,1)"}), "as NAME:KEY=VALUE"},
        {FLAGS({"dims" : "4", "name" : "a/../b"}), "--name: the name 'a/../b'"},
        {FLAGS({"dims" : "4", "key" : "\u009b"}), "--key: may not hold a control character"},
        {{.job = ""}, "job: a job is a mapping"},
        {{.job = "dims: 4\nsede: 1"}, "job:2: unknown key 'sede'; did you mean 'seed'?"},
        {{.job = "dims: 4\nsede:"}, "job:2: unknown key 'sede'"},
        {{.job = "dims: 4\n\ndims: 5"}, "job:3: duplicate key 'dims'"},
        {{.job = "dims: 4\nDIMS: 5"}, "job:2: dims: is given twice"},
        {{.job = "dims: [4\nseed: 1"}, "job:2: not valid YAML"},
        {{.job = "dims: 4\nname: \xe9"}, "job:2: not UTF-8"},
        {{.job = "tensors:\n\ta: {}"}, "line 2 is indented with a tab"},
        {{.job = "seed: 1\ndims:\xc2\xa0[4]\nkey: k"}, "line 2 has a no-break space"},
        {{.job = "dims: 4\ndtype: i4"}, "'i4' is ambiguous"},
        {{.job = "dims: 4\ndtype: \"\\e[2J\""}, "unknown type '?[2J'"},
        {{.job = "dims: 4\n---\ndims: 5"}, "job:3: a job is one YAML document"},
        {{.job = "{dims: 4,4}"}, "quote text that holds a comma"},
        {{.job = "dims: !include other"}, "the tag '!include'"},
        {{.job = "dims: &a [*a]"}, "no finished anchor"},
        {{.job = "tensors:\n  a:\n    dims: 4\n    dist:\n      name: normal\n      sdt: 1"},
         "job:6: tensor a: dist normal: unknown key 'sdt'; did you mean 'std'?"},
        {{.job = "dtype: bf17\ntensors:\n  a: {dims: 4}"},
         "job:1: tensor a: dtype: unknown type 'bf17'"},
        {{.job = "tensors:\n  a: {dims: 4}\n  b: {}"}, "job:3: tensor b: dims: is required"},
        {{.job = "params: {seq: 4}\ndims: [sqe]"},
         "job:2: dims: unknown param 'sqe'; did you mean 'seq'?"},
        {{.job = "params: {seq: 4}\ndims: [seq/3]"}, "not seq/3 = 1.33"},
        {{.job = "params: {a: b, b: a}\ndims: [a]"}, "param a is not a number"},
        {{.job = "params: {seq: ~}\ndims: [seq]"}, "give --set seq=VALUE"},
        {{.job = "params: {seq: 4}\ndims: [seq]", .set = "{\"sq\": \"1\"}"},
         "--set: unknown param 'sq'"},
        {{.job = "params: {seq: 4}\ndims: [seq]", .set = "{\"seq\": \"1,5\"}"},
         "--set seq: '1,5' is not"},
        {{.job = "dims: 4\ntensors:\n  a{0..2}:  {}\n  a2: {}"},
         "job:4: tensor a2: there are two tensors"},
        {{.job = "dims: 4\ntensors:\n  a: {}\n  a/b: {}"},
         "job:4: tensor a/b lies inside the tensor a"},
        {{.job = "dims: 4\ntensors:\n  a{3..1}: {}"}, "a range must ascend"},
        {{.job = "dims: 4\ntensors:\n  a{0..2}: {key: 'b{0..1}'}"},
         "key stands for 2 tensors, not 1 or 3"},
        {{.job = "dims: 4\ntensors:\n  a: {from: a, rotate: {table: a}}"}, "cannot be chained"},
        {{.job = "dims: 4\ntensors: {}"}, "the job has no tensors"},
        {{.job = "dims: 4\nstream_version: 2"}, "upgrade tgen-mpi"},
        {{.job = "dims: 4\nformats: [npy]"}, "job:2: formats: applies only to a job with `files`"}};
    for (size_t i = 0; i < TGEN_COUNT_OF(mistakes); i++)
        expect_refusal(mistakes[i].asked, mistakes[i].part);
}

static void limits_hold(void **state) {
    (void)state;
    expect_refusal((request){.job = "dims: [[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]"},
                   "nested more than 16");
    expect_refusal((request){.job = "{dims: 1, name: '{0..999}.{0..999}'}"},
                   "at most 200000 tensors");
    expect_refusal((request){.job = "{dims: 8Ei, dtype: u8, name: '{a,b}'}"}, "over 2^63 bytes");

    char job[1024] = "a0: &a0 [1,1,1,1,1,1,1,1,1]\n";
    for (int level = 1; level < 12; level++)
        snprintf(job + strlen(job), 80, "a%d: &a%d [*a%d,*a%d,*a%d,*a%d]\n", level, level,
                 level - 1, level - 1, level - 1, level - 1);
    expect_refusal((request){.job = job}, "more than 4000000 values, with its aliases expanded");

    snprintf(job, sizeof job, "dims: 1");
    for (int axis = 1; axis < TGEN_MAX_AXES; axis++)
        snprintf(job + strlen(job), 3, ",1");
    free(resolve((request){.job = job}));
    snprintf(job + strlen(job), 3, ",1");
    expect_refusal((request){.job = job}, "more than 32 axes");
}

static void a_stored_recipe_is_not_trusted(void **state) {
    (void)state;
#define STORED(rest) "{\"stream_version\":1,\"format_version\":1," rest "}"
    static const char *const cases[][2] = {
        {STORED("\"dims\":[4],\"dist\":\"rope:config=config.json\""), "may name no other file"},
        {STORED("\"dims\":[4],\"dist\":{\"NAME\":\"Rope\",\"Config\":\"c\"}"), "no other file"},
        {STORED("\"tensors\":{\"../up\":{\"dims\":[4]}}"), "'.' or '..'"},
        {STORED("\"dims\":[4],\"name\":\"{1..200000}\""), "may not hold"},
        {STORED("\"dims\":[4],\"params\":{}"), "unknown key 'params'"},
        {STORED("\"dims\":[4],\"dims\":[5]"), "not valid JSON"},
        {"{\"dims\":[4]}", "stream_version: is required"},
        {"[]", "a job is a mapping"}};
    for (size_t i = 0; i < TGEN_COUNT_OF(cases); i++) {
        tgen_recipe *recipe;
        tgen_error err;
        assert_int_equal(tgen_recipe_load(cases[i][0], strlen(cases[i][0]), &recipe, &err),
                         TGEN_BAD_REQUEST);
        expect_part(err.message, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(spellings_give_one_recipe),
                                       cmocka_unit_test(settings_are_recorded),
                                       cmocka_unit_test(names_expand_in_order),
                                       cmocka_unit_test(mistakes_are_located),
                                       cmocka_unit_test(limits_hold),
                                       cmocka_unit_test(a_stored_recipe_is_not_trusted)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
